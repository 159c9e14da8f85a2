//! The file to run: compiling or linking it, and finding what its kernels take.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::ArgMatches;
use launch::{Parameter, Signature};
use warpsmith::{Arch, Input, LoadOptions, Options};

use super::{options, read, shown};
use crate::{complain, ptxas};

/// A file with device code.
pub struct Program {
    pub name: String,
    pub bytes: Vec<u8>,
}

/// What `--ptxas-options` asks for.
pub fn compile_options(matches: &ArgMatches, arch: Arch) -> Result<Options, String> {
    let given = ptxas_words(matches);
    let words = [format!("-arch={arch}").into()].into_iter().chain(given.map(OsString::from));
    ptxas::compile_options(words.collect()).map_err(|error| format!("--ptxas-options: {error}"))
}

fn ptxas_words(matches: &ArgMatches) -> impl Iterator<Item = &str> {
    options::strings(matches, "ptxas-options").into_iter().flat_map(str::split_whitespace)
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

    /// The cubin for `run`, and its kernels. With no `arch`, the compiling is left to the driver.
    pub fn build(
        &self,
        matches: &ArgMatches,
        arch: Option<Arch>,
    ) -> Result<(Vec<u8>, Vec<Signature>), String> {
        let others = Vec::from_iter(matches.get_many::<PathBuf>("link").into_iter().flatten());
        let format = fatbin::find(&self.bytes).map(|binary| binary.format);
        // The compiler has the best words for what is wrong with a text.
        let is_ptx =
            format.map_or(!self.bytes.contains(&0), |format| format == fatbin::Format::Ptx);
        if let Some(arch) = arch.filter(|_| is_ptx && others.is_empty()) {
            let kernels = self.kernels()?;
            return Ok((self.compile(&compile_options(matches, arch)?)?, kernels));
        }
        let failed = |error| format!("cannot load {}\n{error}", self.name);
        let own = Ok(Input::bytes(&self.name, &self.bytes));
        let inputs = [own].into_iter().chain(others.iter().map(Input::file));
        let inputs = inputs.collect::<Result<Vec<_>, _>>().map_err(failed)?;
        let mut options = LoadOptions::default();
        options.link.compiler.ptxas = ptxas_words(matches).map(str::to_owned).collect();
        (options.link.target, options.driver_jit) = (arch, arch.is_none());
        let linked = match options.driver_jit {
            true => warpsmith::load(&inputs, &options).map(|module| module.linked().clone()),
            false => warpsmith::link(&inputs, &options.link),
        };
        let linked = linked.map_err(failed)?;
        let mut images = linked.choices.iter().flat_map(|choice| &choice.images);
        let has_ptx = images.any(|image| image.is_taken && image.kind == warpsmith::ImageKind::Ptx);
        if matches.contains_id("ptxas-options") && !has_ptx {
            return Err(format!("--ptxas-options needs PTX; {} is a cubin", self.name));
        }
        // Only PTX tells the types of parameters.
        let typed = if is_ptx { self.kernels()? } else { Vec::new() };
        let signature = |kernel: &cubin::Kernel| {
            typed.iter().find(|it| it.name == kernel.name).cloned().unwrap_or_else(|| kernel.into())
        };
        let kernels =
            cubin::raw::interfaces(&linked.cubin).map_err(|why| format!("{}: {why}", self.name))?;
        Ok((linked.cubin, kernels.iter().map(signature).collect()))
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
