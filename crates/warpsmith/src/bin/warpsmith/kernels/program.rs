//! The file to run: compiling it, and finding what its kernels take.

use std::ffi::OsString;
use std::path::Path;

use clap::ArgMatches;
use launch::{Parameter, Signature};
use warpsmith::{Arch, Options};

use super::{options, read, shown};
use crate::{complain, ptxas};

/// A file of PTX or a cubin.
pub struct Program {
    pub name: String,
    pub bytes: Vec<u8>,
}

/// What `--ptxas-options` asks for. The architecture suits any PTX that the chip can run.
pub fn compile_options(matches: &ArgMatches) -> Result<Options, String> {
    let given =
        options::strings(matches, "ptxas-options").into_iter().flat_map(str::split_whitespace);
    let words =
        [format!("-arch={}", Arch::SM_90A).into()].into_iter().chain(given.map(OsString::from));
    ptxas::compile_options(words.collect()).map_err(|error| format!("--ptxas-options: {error}"))
}

impl Program {
    pub fn read(path: &Path) -> Result<Self, String> {
        Ok(Self { name: shown(path), bytes: read(path, ptxas::MOST_INPUT_BYTES)? })
    }

    pub fn named_by(matches: &ArgMatches) -> Result<Self, String> {
        Self::read(options::path(matches, "file").expect("it is required"))
    }

    pub fn is_cubin(&self) -> bool {
        self.bytes.starts_with(b"\x7fELF")
    }

    fn refusal(&self, error: warpsmith::Error) -> String {
        format!("cannot compile {}\n{error}", self.name)
    }

    pub fn compile(&self, options: &Options) -> Result<Vec<u8>, String> {
        let output = warpsmith::compile(&self.bytes, options).map_err(|e| self.refusal(e))?;
        complain(&output.dumps);
        Ok(output.cubin)
    }

    fn parse(&self) -> Result<ptx::Module<'_>, String> {
        // The library words the errors.
        ptx::parse(&self.bytes).map_err(|_| match warpsmith::check(&[&self.bytes], Arch::SM_90A) {
            Err(error) => self.refusal(error),
            Ok(_) => format!("{} is not valid PTX", self.name),
        })
    }

    pub fn kernels(&self) -> Result<Vec<Signature>, String> {
        if !self.is_cubin() {
            let module = self.parse()?;
            return Ok(module.kernels().map(|id| signature(&module[id])).collect());
        }
        let module = cubin::read(&self.bytes).map_err(|e| format!("{}: {e}", self.name))?;
        Ok(module.kernels.iter().map(Signature::from).collect())
    }
}

fn signature(kernel: &ptx::Function<'_>) -> Signature {
    let parameter = |param: &ptx::Param| {
        let (ty, bytes) = match *param {
            ptx::Param::Reg(id) => (kernel[id], kernel[id].bytes() as usize),
            ptx::Param::Local(id) => (kernel[id].ty, kernel[id].size as usize),
        };
        Parameter { bytes, is_float: (!ty.is_bits()).then_some(ty.is_float()) }
    };
    Signature {
        name: kernel.name.to_owned(),
        parameters: kernel.params.iter().map(parameter).collect(),
        block: kernel.directives.reqntid,
    }
}
