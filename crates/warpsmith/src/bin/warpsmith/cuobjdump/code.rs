//! `cuobjdump -sass`: machine code, with the two halves of each word beside it.

use std::io::{self, Write};

use cubin::raw::{Cubin, Resources};
use sass::Chip;

use crate::binaries::Output;

pub fn listing(
    chip: Chip,
    cubin: &Cubin,
    functions: &[&Resources],
    out: &mut Output,
) -> io::Result<()> {
    let arch = cubin.arch;
    writeln!(out, "\n\tcode for {arch}\n\t.target\t{arch}\n")?;
    let exact = if arch.suffix() == "a" { "EF_CUDA_ACCELERATORS " } else { "" };
    let number = arch.number;
    let source = cubin.ptx_target().unwrap_or(number);
    let options = listing::Options { encodings: true, ..listing::Options::default() };
    let dump =
        listing::Dump::new(chip, functions.iter().map(|function| function.code.data), 0, &options);
    for (index, function) in functions.iter().enumerate() {
        writeln!(out, "\t\tFunction : {}", function.name)?;
        writeln!(
            out,
            "\t.headerflags\t@\"{exact}EF_CUDA_SM{number} EF_CUDA_VIRTUAL_SM(EF_CUDA_SM{source})\""
        )?;
        dump.write(index, out)?;
        writeln!(out, "\t\t..........\n\n")?;
    }
    Ok(())
}
