//! `cuobjdump -sass`: machine code, with the two halves of each word beside it.

use std::io::{self, Write};

use cubin::raw::{Cubin, Resources};
use sass::sm90;

use crate::binaries::Output;

/// The architecture whose instructions we can name.
pub const KNOWN: u32 = 90;

pub fn listing(cubin: &Cubin, functions: &[&Resources], out: &mut Output) -> io::Result<()> {
    let arch = cubin.arch;
    writeln!(out, "\n\tcode for {arch}\n\t.target\t{arch}\n")?;
    let exact = if arch.suffix() == "a" { "EF_CUDA_ACCELERATORS " } else { "" };
    let source = cubin.ptx_target().unwrap_or(KNOWN);
    for function in functions {
        writeln!(out, "\t\tFunction : {}", function.name)?;
        writeln!(
            out,
            "\t.headerflags\t@\"{exact}EF_CUDA_SM90 EF_CUDA_VIRTUAL_SM(EF_CUDA_SM{source})\""
        )?;
        for (offset, word) in (0..).step_by(16).zip(function.code.data.as_chunks().0) {
            let word = u128::from_le_bytes(*word);
            let (low, high) = (word as u64, (word >> 64) as u64);
            let text = match sm90::decode(word) {
                Ok(instruction) => format!("{} ;", sm90::print(&instruction, offset)),
                Err(_) => format!(".dword {low:#018x}, {high:#018x} ;"),
            };
            writeln!(out, "        /*{offset:04x}*/ {:18}{text:<48} /* {low:#018x} */", "")?;
            writeln!(out, "{:84}/* {high:#018x} */", "")?;
        }
        writeln!(out, "\t\t..........\n\n")?;
    }
    Ok(())
}
