//! `cuobjdump -elf`: the tables of a cubin, then each of its sections.
//!
//! Sections are in the order of the file. One whose format has no printer here is shown as words.

use std::io::{self, Write};

use cubin::raw::{Cubin, Section, Tool, names, until_nul};
use fatbin::printable;

use super::attributes;
use super::dump::Trouble;
use crate::binaries::Output;

const TOOL_NOTE: u32 = 2000;

pub fn all(cubin: &Cubin, out: &mut Output) -> Result<(), Trouble> {
    header(cubin, out)?;
    section_table(cubin, out)?;
    symbol_table(cubin, out)?;
    for section in cubin.sections.iter().skip(1) {
        let name = section.name;
        match names::section_kind(section.kind).unwrap_or_default() {
            "STRTAB" | "SYMTAB" | "SYMTAB_SHNDX" => {}
            // The second form of sm_100 has tables of the same kinds, for symbols of its own.
            _ if name.starts_with(".nv.merc.") => words(cubin, section, out)?,
            kind @ ("REL" | "RELA") => relocations(cubin, section, kind, out)?,
            "NOTE" => notes(cubin, section, out)?,
            "CUDA_INFO" | "CUDA_COMPAT_INFO" => attributes::section(cubin, section, out)?,
            "CUDA_CALLGRAPH" => {
                writeln!(out, "\n\n{name}")?;
                for row in section.data.as_chunks::<8>().0 {
                    let row = u64::from_le_bytes(*row);
                    writeln!(out, " <{},{}>", row as i32, (row >> 32) as i32)?;
                }
            }
            _ if name == ".debug_str" || name.starts_with(".nv_debug_ptx_txt") => {
                writeln!(out, "\n.section {name}")?;
                for line in section.data.split_inclusive(|&byte| byte == 0).map(until_nul) {
                    let fields: Vec<_> = line.split(|&byte| byte == b'\t').map(printable).collect();
                    writeln!(out, "{}", fields.join("\t"))?;
                }
            }
            _ => words(cubin, section, out)?,
        }
    }
    Ok(())
}

fn header(cubin: &Cubin, out: &mut Output) -> io::Result<()> {
    let (kind, abi, flags) = (cubin.header.kind, cubin.header.abi_version, cubin.header.flags);
    let sm = format!("{}{}", cubin.arch.number, cubin.arch.suffix());
    let toolkit = cubin.toolkit().unwrap_or(0);
    if abi == 7 {
        write!(out, "\n64bit elf: type={kind}, abi={abi}, sm={sm}, ")?;
        return writeln!(out, "toolkit={toolkit}, flags = {flags:#x}");
    }
    let kind = if cubin.is_object() { "ET_REL" } else { "ET_EXEC" };
    write!(out, "\n64-bit ELF: type={kind}, ABI={abi}, sm={sm}, ")?;
    writeln!(out, "toolkit={}.{}, flags={flags:#x}", toolkit / 10, toolkit % 10)
}

fn section_table(cubin: &Cubin, out: &mut Output) -> io::Result<()> {
    writeln!(out, "Sections:")?;
    writeln!(out, "Index Offset   Size ES Align {:>25}    Flags Link     Info Name", "Type")?;
    for section in cubin.sections.iter().skip(1) {
        let &Section { index, offset, size, entry_size, align, flags, link, info, name, .. } =
            section;
        let number = format!("{:#x}", section.kind);
        let kind = names::section_kind(section.kind).unwrap_or(&number);
        write!(out, "{index:5x} {offset:6x} {size:6x} {entry_size:2x} {align:2x} {kind:>28}")?;
        writeln!(out, " {flags:8x} {link:4x} {info:8x} {name}")?;
    }
    Ok(())
}

/// As C's `%#x`.
fn hex(value: impl Into<u64>) -> String {
    match value.into() {
        0 => "0".to_owned(),
        value => format!("{value:#x}"),
    }
}

fn symbol_table(cubin: &Cubin, out: &mut Output) -> io::Result<()> {
    writeln!(out, "\n.section .strtab\n\n.section .shstrtab\n\n.section .symtab")?;
    writeln!(out, " index           value           size      info    other  shndx    name  ")?;
    for (index, symbol) in (0u32..).zip(&cubin.symbols) {
        let (index, value, size) = (hex(index), hex(symbol.value), hex(symbol.size));
        let (info, other) = (hex(symbol.binding << 4 | symbol.kind), hex(symbol.other));
        let name = if symbol.name.is_empty() { "(null)" } else { symbol.name };
        write!(out, " {index:>3} {value:>15} {size:>15} {info:>8} {other:>8}")?;
        writeln!(out, " {:>6}     {name}", hex(symbol.section))?;
    }
    Ok(())
}

fn words(cubin: &Cubin, section: &Section, out: &mut Output) -> io::Result<()> {
    writeln!(out, "\n\n{}", section.name)?;
    if let Some(function) = section.name.strip_prefix(".text.") {
        if cubin.header.abi_version == 7 {
            let (barriers, registers) = (section.header_barriers(), section.header_registers());
            write!(out, "bar = {barriers}\treg = {registers}\t")?;
        }
        let size = |space| cubin.section(&format!(".nv.{space}.{function}")).map_or(0, |s| s.size);
        writeln!(out, "lmem={}\tsmem={}", size("local"), size("shared"))?;
    }
    if section.data.is_empty() {
        return writeln!(out, "   No data to be dumped. ");
    }
    let (words, bytes) = section.data.as_chunks::<4>();
    for (index, word) in words.iter().enumerate() {
        let after = if index % 4 == 3 { '\n' } else { ' ' };
        write!(out, "{:#010x}{after}", u32::from_le_bytes(*word))?;
    }
    bytes.iter().try_for_each(|byte| write!(out, "{byte:#04x} "))?;
    writeln!(out)
}

fn relocations(
    cubin: &Cubin,
    section: &Section,
    kind: &str,
    out: &mut Output,
) -> Result<(), Trouble> {
    writeln!(out, "\n.section {}\t{kind}", section.name)?;
    for entry in cubin.relocations_in(section)? {
        write!(out, "{:#x}    {}    ", entry.offset, cubin.symbol(entry.symbol)?.name)?;
        write!(out, "{}", names::RELOCATIONS.label(entry.kind))?;
        if let Some(addend) = entry.addend {
            write!(out, "    {addend:#x}")?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn notes(cubin: &Cubin, section: &Section, out: &mut Output) -> io::Result<()> {
    writeln!(out, "\n\n.section {}", section.name)?;
    for (number, note) in (1..).zip(section.notes()) {
        writeln!(out, "Entry: {number}\n  Owner                  Data size        Description")?;
        write!(out, "  {:<22} {:<16} ", printable(note.owner), note.data.len())?;
        let version = note.data.first().copied().unwrap_or(0);
        let tool = Tool::parse(note.data).filter(|_| note.kind == TOOL_NOTE);
        if let Some(tool) = tool {
            writeln!(out, "NVIDIA CUDA Toolkit Information\n\tNote Version: {version}")?;
            writeln!(out, "\tTool Name: {}", printable(tool.name))?;
            writeln!(out, "\tTool Version: {}", printable(tool.version))?;
            writeln!(out, "\tTool Branch: {}", printable(tool.build))?;
            writeln!(out, "\tTool Command Line Arguments: {}", printable(tool.options))?;
        } else if let (".note.nv.cuinfo", Some(sm), Some(toolkit)) =
            (section.name, cubin.ptx_target(), cubin.toolkit())
        {
            writeln!(out, "NVIDIA CUDA Information\n\tNote Version: {version}")?;
            writeln!(out, "\tCUDA Virtual SM: sm_{sm}")?;
            writeln!(out, "\tCUDA Tool Kit Version: {}.{}", toolkit / 10, toolkit % 10)?;
        } else {
            writeln!(out, "Type {}\n\t{:02x?}", note.kind, note.data)?;
        }
    }
    Ok(())
}
