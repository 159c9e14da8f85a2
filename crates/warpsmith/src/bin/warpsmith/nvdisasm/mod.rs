//! `warpsmith nvdisasm`: the command line and the output of NVIDIA's nvdisasm.

pub mod options;

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::io::Write;
use std::path::Path;

use cubin::raw::Cubin;
use fatbin::{Arch, Format, Kind};
use listing::{Chip, Dump, KNOWN, Listing};

use crate::binaries::{self, File, Output, Stop};
use crate::{arguments, complain, print};
use options::Request;

const FAILURE: i32 = 1;

/// Runs the command, and gives its exit status.
pub fn run(arguments: Vec<OsString>) -> i32 {
    let outcome = Request::parse(arguments).and_then(|request| match &request.files[..] {
        _ if request.wants_version => Ok(print(&arguments::banner("nvdisasm", "disassembler"))),
        files if request.wants_help || files.is_empty() => Ok(print(&options::help())),
        [path] => binaries::with_output(|out| show(&request, path, out)).map(|()| 0),
        files => Err(format!("Expected one input file, not {}", files.len())),
    });
    outcome.unwrap_or_else(|message| {
        tell("fatal", &message);
        FAILURE
    })
}

fn tell(severity: &str, message: &str) {
    complain(&format!("nvdisasm {severity:<8}: {message}\n"));
}

fn show(request: &Request, path: &Path, out: &mut Output) -> Result<(), Stop> {
    let file = File::open(path)?;
    if let Some(arch) = request.binary {
        return bare(request, &file, arch, out);
    }
    let binary = file.device_code()?;
    let is_cubin = binary.format == Format::Cubin;
    let cubins: Vec<_> = binary.images().filter(|image| image.kind == Kind::Cubin).collect();
    if !cubins.iter().any(|image| Chip::from_number(image.arch.number).is_some()) {
        let others: BTreeSet<_> = cubins.iter().map(|image| image.arch.to_string()).collect();
        return Err(Stop::Failed(file.blame(match Vec::from_iter(others).join(", ") {
            none if none.is_empty() => {
                "it holds no cubin; for bare instructions, use -b SM90".into()
            }
            others => format!("the code is for {others}; only {KNOWN} are known"),
        })));
    }
    let mut unmatched: HashSet<_> = request.functions.iter().collect();
    for (number, image) in
        (1..).zip(cubins).filter(|(_, image)| Chip::from_number(image.arch.number).is_some())
    {
        let blame = |error: &dyn std::fmt::Display| match is_cubin {
            true => file.blame(error),
            false => file.blame(format!("in cubin {number}, {error}")),
        };
        let bytes = image.contents().map_err(|error| file.blame(error))?;
        let cubin = Cubin::parse(&bytes).map_err(|error| blame(&error))?;
        let mut options = request.options.clone();
        for wanted in &request.functions {
            let before = options.functions.len();
            options.functions.extend(symbols_for(&cubin, wanted));
            if options.functions.len() > before {
                unmatched.remove(wanted);
            }
        }
        if options.functions.is_empty() != request.functions.is_empty()
            || is_cubin && !unmatched.is_empty()
        {
            continue;
        }
        options.only_code |= request.wants_graph;
        let listing = Listing::new(&cubin, &options).map_err(|error| blame(&error))?;
        if !is_cubin {
            writeln!(
                out,
                "\n//===================== cubin {number}, {} =====================",
                cubin.arch
            )?;
        }
        if request.wants_graph {
            listing.write_graph(request.graph, out)
        } else {
            listing.write(out)
        }?;
    }
    match request.functions.iter().find(|wanted| unmatched.contains(wanted)) {
        Some(wanted) => {
            Err(file.blame(format!("no function has the name or index {wanted:?}")).into())
        }
        None => Ok(()),
    }
}

/// The symbols in code that have this index or this name.
fn symbols_for<'a>(cubin: &'a Cubin, wanted: &'a str) -> impl Iterator<Item = u32> + 'a {
    let number = options::number(wanted);
    (0..).zip(&cubin.symbols).filter_map(move |(index, symbol)| {
        let is_code = cubin.sections.get(symbol.section as usize)?.is_code();
        (is_code && (number == Some(index.into()) || symbol.name == wanted)).then_some(index)
    })
}

fn bare(request: &Request, file: &File, arch: Arch, out: &mut Output) -> Result<(), Stop> {
    let number = arch.number;
    let chip = Chip::from_number(number).ok_or(format!("{arch} is not known; only {KNOWN} are"))?;
    if request.wants_graph || request.options.life_ranges.is_some() {
        return Err(
            String::from("graphs and life ranges need a cubin, not bare instructions").into()
        );
    }
    if !file.bytes().len().is_multiple_of(16) {
        return Err(file.blame("it ends inside an instruction, each of which has 16 bytes").into());
    }
    let exact = if arch.suffix() == "a" { " EF_CUDA_ACCELERATORS" } else { "" };
    let flags = format!(
        "EF_CUDA_64BIT_ADDRESS{exact} EF_CUDA_SM{number} EF_CUDA_VIRTUAL_SM(EF_CUDA_SM{number})"
    );
    // NVIDIA's tool says it twice.
    out.write_all(format!("\t.headerflags\t@\"{flags}\"\n").repeat(2).as_bytes())?;
    Ok(Dump::new(chip, [file.bytes()], request.base_address, &request.options).write(0, out)?)
}
