//! `cuobjdump -elf`: the records of `.nv.info` and `.nv.compat`.

use std::io::Write;

use cubin::raw::{Cubin, Record, Section, Value, attribute, names};

use super::dump::Trouble;
use crate::binaries::Output;

pub fn section(cubin: &Cubin, section: &Section, out: &mut Output) -> Result<(), Trouble> {
    let names = if section.name == ".nv.compat" { names::COMPAT } else { names::ATTRIBUTES };
    writeln!(out, "\n\n{}", section.name)?;
    for (number, record) in (1..).zip(cubin.records_in(section)?) {
        let label = names.label(record.id.into());
        let (format, value) = match record.value {
            Value::Flag => ('N', None),
            Value::Byte(value) => ('B', Some(format!("{value:#x}"))),
            Value::Half(value) if label.contains("ISA") && label.ends_with("VERSION") => {
                ('H', Some(format!("{}.{}", value >> 8, value & 0xff)))
            }
            Value::Half(value) => ('H', Some(format!("{value:#x}"))),
            Value::Sized(_) => {
                let named = explain(cubin, &record).filter(|_| section.name != ".nv.compat");
                let plain = || record.words().iter().map(|word| format!("{word:#x} ")).collect();
                ('S', Some(named.unwrap_or_else(plain)))
            }
        };
        // NVIDIA's tool counts in decimal, despite the prefix.
        writeln!(out, "\t<0x{number}>\n\tAttribute:\t{label}\n\tFormat:\tEIFMT_{format}VAL")?;
        value.map_or(Ok(()), |value| writeln!(out, "\tValue:\t{value}"))?;
    }
    Ok(())
}

/// The fields of a record by their names, if they have any.
fn explain(cubin: &Cubin, record: &Record) -> Option<String> {
    let symbol = |index: u32| Some(format!("{}({index:#x})", cubin.symbol(index).ok()?.name));
    let place = |index: u32, place: u32, size: u32| {
        let (ordinal, offset) = (place & 0xffff, place >> 16);
        format!(
            "Index : {index:#x}\tOrdinal : {ordinal:#x}\tOffset  : {offset:#x}\tSize    : {size:#x}"
        )
    };
    let pointee = |align: u32, space: u32| {
        format!("\n\t\tPointee's logAlignment : {:#x}\tSpace : {:#x}\t", align & 0xff, space & 0xf)
    };
    Some(match (record.id, &record.words()[..]) {
        (attribute::REGISTERS, &[function, count]) => {
            format!("function: {}\tregister count: {count}", symbol(function)?)
        }
        (attribute::FRAME_SIZE, &[function, bytes]) => {
            format!("function: {}\tframe size: {bytes:#x}", symbol(function)?)
        }
        (attribute::MIN_STACK_SIZE, &[function, bytes]) => {
            format!("function: {}\tmin stack size: {bytes:#x}", symbol(function)?)
        }
        (attribute::PARAM, &[index, at, rest]) => {
            let (bank, space) =
                (rest >> 12 & 0x1f, if rest >> 17 & 1 == 0 { "CBANK" } else { "SMEM" });
            let tail = format!("cbank : {bank:#x}\tParameter Space : {space}\t");
            place(index, at, rest >> 18) + &pointee(rest, rest >> 8) + &tail
        }
        (attribute::LARGE_PARAM, &[index, at, rest]) => {
            place(index, at, rest & 0xffff) + &pointee(rest >> 16, rest >> 24)
        }
        (attribute::EXTERNS, symbols) => {
            let names = symbols.iter().map(|&index| Some(symbol(index)? + "\t"));
            format!("externs:\t{}", names.collect::<Option<String>>()?)
        }
        _ => return None,
    })
}
