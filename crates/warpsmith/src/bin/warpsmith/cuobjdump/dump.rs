//! Prints each image: its header, and then its PTX, resources, machine code or symbols.

use std::collections::BTreeSet;
use std::io::{self, Write};

use cubin::raw::{Cubin, Resources, Symbol};
use fatbin::{Arch, Compression, Image, Kind, printable};

use super::options::{Dump, Request};
use super::{Job, code, sections, tell};
use crate::binaries::{Output, Stop};

const SECTION_SYMBOL: u8 = 3;

/// Why a cubin was not printed.
pub enum Trouble {
    Damaged(cubin::Error),
    Output(io::Error),
}

impl From<cubin::Error> for Trouble {
    fn from(error: cubin::Error) -> Self {
        Trouble::Damaged(error)
    }
}

impl From<io::Error> for Trouble {
    fn from(error: io::Error) -> Self {
        Trouble::Output(error)
    }
}

/// What was asked for and not printed.
#[derive(Default)]
struct Unmet<'r> {
    functions: Vec<&'r String>,
    listings: BTreeSet<Arch>,
    has_listed: bool,
}

pub fn all(job: &Job, out: &mut Output) -> Result<(), Stop> {
    let request = job.request;
    let mut unmet = Unmet { functions: request.functions.iter().collect(), ..Unmet::default() };
    let reads_cubins = request.dumps.iter().any(|&dump| dump != Dump::Ptx);
    job.each_image(out, |image, out| {
        if !job.is_bare() {
            header(image, out)?;
        }
        let contents = || image.contents().map_err(|error| job.file.blame(error));
        match image.kind {
            Kind::Ptx if request.dumps.contains(&Dump::Ptx) => {
                out.write_all(&contents()?)?;
                Ok(writeln!(out)?)
            }
            Kind::Cubin if reads_cubins => match cubin(&contents()?, request, &mut unmet, out) {
                Ok(()) => Ok(()),
                Err(Trouble::Damaged(error)) => Err(job.blame(image, error).into()),
                Err(Trouble::Output(error)) => Err(error.into()),
            },
            _ => Ok(()),
        }
    })?;
    for name in unmet.functions.into_iter().filter(|_| reads_cubins) {
        let name = printable(name.as_bytes());
        tell("warning", &format!("Function listed in --function '{name}' not found"));
    }
    if !unmet.listings.is_empty() {
        let names: Vec<_> = unmet.listings.iter().map(Arch::to_string).collect();
        let message =
            format!("Only {} can be disassembled, not {}", listing::KNOWN, names.join(", "));
        if !unmet.has_listed {
            return Err(message.into());
        }
        tell("warning", &message);
    }
    Ok(())
}

fn header(image: &Image, out: &mut Output) -> io::Result<()> {
    let title = format!("Fatbin {} code:", image.kind.name());
    writeln!(out, "\n{title}\n{}\narch = {}", "=".repeat(title.len()), image.arch)?;
    writeln!(out, "code version = [{},{}]", image.version.0, image.version.1)?;
    writeln!(out, "host = {}", image.host())?;
    writeln!(out, "compile_size = {}bit", if image.is_64_bit() { 64 } else { 32 })?;
    if image.is_debug() {
        writeln!(out, "has debug info")?;
    }
    if image.compression() != Compression::Plain {
        writeln!(out, "compressed")?;
    }
    if !image.name.is_empty() {
        writeln!(out, "identifier = {}", printable(image.name))?;
    }
    match image.kind {
        Kind::Ptx => writeln!(out, "ptxasOptions = {}", printable(image.options)),
        Kind::Lto => writeln!(out, "nvvmOptions = {}", printable(image.options)),
        _ => Ok(()),
    }
}

fn cubin(
    bytes: &[u8],
    request: &Request,
    unmet: &mut Unmet,
    out: &mut Output,
) -> Result<(), Trouble> {
    let cubin = Cubin::parse(bytes)?;
    let mut functions = cubin.resources()?;
    let is_named = |function: &Resources| {
        request.functions.iter().any(|name| name == function.name)
            || request.function_index == Some(function.code.function_symbol())
    };
    if !request.functions.is_empty() || request.function_index.is_some() {
        functions.retain(is_named);
        unmet.functions.retain(|&name| functions.iter().all(|function| function.name != name));
    }
    for dump in &request.dumps {
        match dump {
            Dump::Ptx => {}
            Dump::Elf => sections::all(&cubin, out)?,
            Dump::Resources => resources(&cubin, &functions, out)?,
            Dump::Sass => {
                let Ok(chip) = listing::chip_of(&cubin) else {
                    unmet.listings.insert(cubin.arch);
                    continue;
                };
                let mut order: Vec<_> = functions.iter().collect();
                if request.sorts_functions {
                    order.sort_by_key(|function| function.name);
                }
                code::listing(chip, &cubin, &order, out)?;
                unmet.has_listed = true;
            }
            Dump::Symbols => symbols(&cubin, out)?,
        }
    }
    Ok(())
}

fn resources(cubin: &Cubin, functions: &[Resources], out: &mut Output) -> io::Result<()> {
    let size = |name| cubin.section(name).map_or(0, |section| section.size);
    let global = size(".nv.global").saturating_add(size(".nv.global.init"));
    write!(out, "\nResource usage:\n Common:\n  GLOBAL:{global}")?;
    for section in &cubin.sections {
        if let Some((number, None)) = section.bank() {
            write!(out, " CONSTANT[{number}]:{}", section.size)?;
        }
    }
    writeln!(out)?;
    for function in functions {
        let Resources { name, shared_bytes, local_bytes, .. } = function;
        // NVIDIA's tool shows 0 for a function from sm_90 on.
        let registers =
            if function.is_kernel { function.registers } else { function.code.header_registers() };
        let stack = function.stack_bytes.map_or("UNKNOWN".to_owned(), |bytes| bytes.to_string());
        write!(out, " Function {name}:\n  REG:{registers} STACK:{stack}")?;
        write!(out, " SHARED:{shared_bytes} LOCAL:{local_bytes}")?;
        for (number, section) in &function.banks {
            write!(out, " CONSTANT[{number}]:{}", section.size)?;
        }
        // These count bound slots, and no GPU since sm_30 binds any.
        writeln!(out, " TEXTURE:0 SURFACE:0 SAMPLER:0")?;
    }
    Ok(())
}

fn symbols(cubin: &Cubin, out: &mut Output) -> io::Result<()> {
    writeln!(out, "\nsymbols:")?;
    for symbol in cubin.symbols.iter().skip(1).filter(|symbol| symbol.kind != SECTION_SYMBOL) {
        let (kind, binding, place) = describe(symbol);
        let undefined = if symbol.section == 0 { 'U' } else { ' ' };
        let name = symbol.name;
        writeln!(out, "STT_{kind:<12} STB_{binding:<6} {place:<12} {undefined} {name}")?;
    }
    Ok(())
}

fn describe(symbol: &Symbol) -> (&'static str, &'static str, &'static str) {
    let kind = match symbol.kind {
        1 => "OBJECT",
        2 => "FUNC",
        10 => "CUDA_TEXTURE",
        11 => "CUDA_SAMPLER",
        12 => "CUDA_SURFACE",
        13 => "CUDA_OBJECT",
        _ => "?",
    };
    let binding = match symbol.binding {
        0 => "LOCAL",
        1 => "GLOBAL",
        2 => "WEAK",
        _ => "?",
    };
    let place = match symbol.other {
        0 | 1 => "STV_DEFAULT",
        0x10 => "STO_ENTRY",
        0x20 => "STO_GLOBAL",
        0x40 => "STO_SHARED",
        0x60 => "STO_LOCAL",
        0x80 => "STO_CONSTANT",
        0xa0 => "STO_RESERVED_SHARED",
        _ => "STO_?",
    };
    (kind, binding, place)
}
