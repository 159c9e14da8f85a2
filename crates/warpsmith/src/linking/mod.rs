//! From inputs of any kind to one cubin: choose images, compile the PTX among them, and link.

mod choose;
mod input;

use std::fmt::Write;
use std::num::NonZeroUsize;
use std::thread;
use std::time::{Duration, Instant};

use cubin::raw::Cubin;

use crate::{Arch, Diagnostic, Error, ErrorKind, Output, Severity};
pub use choose::{Candidate, Choice};
pub(crate) use choose::{Form, Module};
pub use input::{CompilerOptions, Input, LinkOptions};

/// The PTX that it takes to repay the start of a thread.
const PTX_BYTES_PER_THREAD: usize = 64 << 10;

/// A program that the driver can load, and how it came about.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Linked {
    /// An ELF image for `cuModuleLoadData`.
    pub cubin: Vec<u8>,
    /// In the order of the cubin.
    pub kernels: Vec<LinkedKernel>,
    /// One for each module that went into it, in the order of the inputs.
    pub choices: Vec<Choice>,
    /// What was accepted, but deserves a look.
    pub warnings: Vec<Diagnostic>,
    /// How long it all took.
    pub wall_time: Duration,
}

/// What a kernel needs, with all that it may call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LinkedKernel {
    /// As the driver knows it.
    pub name: String,
    /// Registers for each thread.
    pub registers: u32,
    /// Block barriers.
    pub barriers: u32,
    /// Static shared memory for each block.
    pub shared_bytes: u32,
    /// Local memory for each thread. None if a link found recursion, which leaves the size to the
    /// context's stack limit.
    pub stack_bytes: Option<u32>,
}

impl Linked {
    /// The warnings, the choices and the kernels, for people to read.
    pub fn log(&self) -> String {
        let mut log = String::new();
        self.warnings.iter().for_each(|warning| _ = writeln!(log, "{warning}"));
        self.choices.iter().for_each(|choice| _ = write!(log, "{choice}"));
        for LinkedKernel { name, registers, barriers, shared_bytes, stack_bytes } in &self.kernels {
            let stack =
                stack_bytes.map_or("unbounded".to_owned(), |bytes| format!("{bytes} bytes"));
            let name = link::quoted(name);
            let _ = writeln!(
                log,
                "{name}: used {registers} registers, {barriers} barriers, {shared_bytes} bytes smem, {stack} stack"
            );
        }
        log
    }
}

/// Whose habits a link follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// The API's.
    Library,
    /// Prototypes that disagree do not stop it.
    JitLink,
    /// It links only relocatable code, of which there may be none.
    Nvlink,
}

/// What only the command and the C library ask of a link.
#[derive(Debug, Default)]
pub struct Details {
    /// For each module that the host must register, its input and its id.
    pub modules: Vec<(usize, Option<Vec<u8>>)>,
    /// For each PTX module, the kernels that were compiled.
    pub compiled: Vec<usize>,
    /// The linker's own warnings, which are among the others too.
    pub mismatches: Vec<String>,
    /// The size of the global variables.
    pub global_bytes: u64,
    /// That of the constant ones.
    pub constant_bytes: u64,
}

/// A link whose images are chosen.
pub(crate) struct Job<'a> {
    inputs: &'a [Input<'a>],
    options: &'a LinkOptions,
    dialect: Dialect,
    target: Arch,
    started: Instant,
    /// Each has code.
    pub modules: Vec<Module<'a>>,
    warnings: Vec<Diagnostic>,
    details: Details,
}

/// As [`link`](crate::link()), in any dialect.
pub fn link_as(
    inputs: &[Input],
    options: &LinkOptions,
    dialect: Dialect,
) -> Result<(Linked, Details), Error> {
    Job::new(inputs, options, dialect, options.target.unwrap_or(Arch::SM_90))?.run()
}

impl<'a> Job<'a> {
    pub fn new(
        inputs: &'a [Input],
        options: &'a LinkOptions,
        dialect: Dialect,
        target: Arch,
    ) -> Result<Self, Error> {
        let (started, mut modules) = (Instant::now(), choose::modules(inputs, dialect)?);
        modules.iter_mut().try_for_each(|module| module.choose(target, false))?;
        modules.retain(|module| module.code.is_some() || !module.is_optional);
        let (warnings, details) = Default::default();
        let mut job = Job { inputs, options, dialect, target, started, modules, warnings, details };
        match dialect {
            Dialect::Nvlink => job.leave_out_what_cannot_be_linked()?,
            _ => job.insist_on_every_module()?,
        }
        Ok(job)
    }

    fn leave_out_what_cannot_be_linked(&mut self) -> Result<(), Error> {
        for module in std::mem::take(&mut self.modules) {
            let (name, target) = (module.name(), self.target);
            let warning = match module.form() {
                Some(Form::Ptx | Form::Object) => {
                    self.modules.push(module);
                    continue;
                }
                Some(_) => format!("'{name}' is a finished program, and is left out"),
                None if module.needs_lto(target) => return Err(module.lack(target)),
                None => format!("SM Arch ('{target}') not found in '{name}'"),
            };
            // Its host code still announces it.
            self.details.modules.extend(module.id.map(|id| (module.input, Some(id.to_vec()))));
            self.warnings.push(Diagnostic::new(Severity::Warning, warning));
        }
        Ok(())
    }

    fn insist_on_every_module(&mut self) -> Result<(), Error> {
        if self.modules.iter().any(|it| it.form() != Some(Form::Empty) && !it.is_optional) {
            self.modules.retain(|module| module.form() != Some(Form::Empty));
        } else {
            self.modules.truncate(1);
        }
        let is_alone = self.modules.iter().filter(|module| !module.is_optional).count() == 1;
        if is_alone && self.modules.iter().any(|module| module.form() == Some(Form::Finished)) {
            self.modules.retain(|module| !module.is_optional);
        }
        for module in &mut self.modules {
            if !is_alone && module.form() == Some(Form::Finished) {
                module.choose(self.target, true)?;
            }
            module.code.as_ref().ok_or_else(|| module.lack(self.target))?;
        }
        match self.modules.is_empty() {
            true => Err(Error::new(ErrorKind::Input, "The inputs hold no device code".to_owned())),
            false => Ok(()),
        }
    }

    /// Whether the result is there already.
    pub fn is_finished(&self) -> bool {
        self.modules
            .iter()
            .any(|module| matches!(module.form(), Some(Form::Finished | Form::Empty)))
    }

    pub fn options_for(&self, module: &Module) -> CompilerOptions {
        self.inputs[module.input].options.over(&self.options.compiler)
    }

    pub fn run(mut self) -> Result<(Linked, Details), Error> {
        if self.is_finished() {
            let code = self.modules[0].code.take().expect("each module has code");
            return self.finish_with(code.bytes.into_owned());
        }
        if !self.target.is_supported() {
            let message = format!("warpsmith does not compile or link for {}", self.target);
            return Err(Error::new(ErrorKind::Target, message));
        }
        // Alone, a module needs no linker, and its functions may all be inlined.
        let is_whole = matches!(&self.modules[..], [only] if only.form() == Some(Form::Ptx))
            && self.dialect != Dialect::Nvlink
            && self.options.kernels.is_empty();
        let mut compiled = self.compile_all(!is_whole)?;
        if is_whole && let Some(cubin) = compiled[0].take() {
            return self.finish_with(cubin);
        }
        let objects = self.modules.iter().zip(&compiled).map(|(module, compiled)| {
            let given = module.code.as_ref().map(|code| &*code.bytes);
            let bytes = compiled.as_deref().or(given).unwrap_or_default();
            link::Object { name: module.name(), bytes, is_optional: module.is_optional }
        });
        let options = link::Options {
            arch: self.target.for_images(),
            kernels: &self.options.kernels,
            tolerates_prototypes: self.dialect == Dialect::JitLink,
        };
        let linked =
            link::link(&Vec::from_iter(objects), &options).map_err(|link::Error(causes)| {
                let diagnostics =
                    causes.into_iter().map(|cause| Diagnostic::new(Severity::Error, cause));
                Error {
                    kind: ErrorKind::Link,
                    diagnostics: diagnostics.collect(),
                    dumps: String::new(),
                }
            })?;

        let mut used = linked.used.iter();
        self.modules.retain(|_| used.next() == Some(&true));
        self.warnings.extend(
            linked.warnings.iter().map(|it| Diagnostic::new(Severity::Warning, it.clone())),
        );
        self.details.mismatches = linked.warnings;
        (self.details.global_bytes, self.details.constant_bytes) =
            (linked.global_bytes, linked.constant_bytes);
        let kernels = linked.kernels.into_iter().map(|kernel| {
            let link::Kernel { name, registers, barriers, stack_bytes, shared_bytes } = kernel;
            LinkedKernel { name, registers, barriers, shared_bytes, stack_bytes }
        });
        Ok(self.finish(linked.cubin, kernels.collect()))
    }

    /// A cubin for each module whose code is PTX.
    fn compile_all(&mut self, relocatable: bool) -> Result<Vec<Option<Vec<u8>>>, Error> {
        let size = |module: &Module| match &module.code {
            Some(code) if code.form == Form::Ptx => code.bytes.len(),
            _ => 0,
        };
        let threads = match (
            self.options.threads,
            self.modules.iter().map(size).sum::<usize>() / PTX_BYTES_PER_THREAD,
        ) {
            (Some(threads), _) => threads.get(),
            (None, 0 | 1) => 1,
            (None, repaid) => {
                thread::available_parallelism().map_or(1, NonZeroUsize::get).min(repaid)
            }
        };
        let outcomes = codegen::parallel::map(&self.modules, threads, size, |it| {
            self.compile(it, relocatable)
        });
        let mut cubins = Vec::new();
        for outcome in outcomes {
            cubins.push(outcome?.map(|output| {
                self.details.compiled.push(output.kernels.len());
                self.warnings.extend(output.warnings);
                output.cubin
            }));
        }
        Ok(cubins)
    }

    fn compile(&self, module: &Module, relocatable: bool) -> Result<Option<Output>, Error> {
        let Some(code) = module.code.as_ref().filter(|code| code.form == Form::Ptx) else {
            return Ok(None);
        };
        let blame = |diagnostics: &mut [Diagnostic]| {
            diagnostics.iter_mut().for_each(|it| it.input = Some(module.name().to_owned()));
        };
        let attempt = || {
            let request = self.options_for(module).request(code.options, self.target);
            let mut request = request.map_err(|why| Error::new(ErrorKind::Compile, why))?;
            request.options.relocatable = relocatable;
            request.options.threads = self.options.threads.or(request.options.threads);
            let mut output = crate::compile(&code.bytes, &request.options)?;
            output.warnings.retain(|_| !request.no_warnings);
            if request.warnings_are_errors && !output.warnings.is_empty() {
                output.warnings.iter_mut().for_each(|warning| warning.severity = Severity::Error);
                return Err(Error {
                    kind: ErrorKind::Compile,
                    diagnostics: output.warnings,
                    dumps: output.dumps,
                });
            }
            Ok(output)
        };
        let mut outcome = attempt();
        match &mut outcome {
            Ok(output) => blame(&mut output.warnings),
            Err(error) => blame(&mut error.diagnostics),
        }
        outcome.map(Some)
    }

    /// Ends with a cubin that our linker did not make.
    pub fn finish_with(self, cubin: Vec<u8>) -> Result<(Linked, Details), Error> {
        let kernels = kernels_of(&cubin).map_err(|why| {
            Error::new(ErrorKind::Input, format!("Cannot use '{}': {why}", self.modules[0].name()))
        })?;
        Ok(self.finish(cubin, kernels))
    }

    fn finish(mut self, cubin: Vec<u8>, kernels: Vec<LinkedKernel>) -> (Linked, Details) {
        self.details
            .modules
            .extend(self.modules.iter().map(|it| (it.input, it.id.map(<[u8]>::to_vec))));
        let choices = self.modules.into_iter().map(|module| module.choice).collect();
        let (warnings, wall_time) = (self.warnings, self.started.elapsed());
        (Linked { cubin, kernels, choices, warnings, wall_time }, self.details)
    }
}

fn kernels_of(bytes: &[u8]) -> Result<Vec<LinkedKernel>, cubin::Error> {
    let cubin = Cubin::parse(bytes)?;
    let kernels = cubin.resources()?.into_iter().filter(|routine| routine.is_kernel);
    let describe = |kernel: cubin::raw::Resources| LinkedKernel {
        name: kernel.name.to_owned(),
        registers: kernel.registers,
        barriers: kernel.barriers,
        shared_bytes: kernel.shared_bytes.saturating_sub(link::reserved_shared(cubin.arch)) as u32,
        stack_bytes: kernel.stack_bytes,
    };
    Ok(kernels.map(describe).collect())
}
