//! Puts a linked program on the GPU.

use std::ffi::c_void;
use std::time::Instant;

use gpu::{Current, JitInput};

use crate::linking::{Dialect, Form, Job};
use crate::{Arch, CompilerOptions, DebugInfo, Error, ErrorKind, Input, LinkOptions, Linked};

/// How to load. Start from the default and set fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LoadOptions {
    /// What to make of the inputs.
    pub link: LinkOptions,
    /// On a GPU that warpsmith does not compile for, lets the driver compile and link. On any other
    /// it changes nothing.
    pub driver_jit: bool,
}

/// A program in a CUDA context. Dropping it unloads the program, so it must outlive the launches
/// of its kernels, and the context must outlive it.
#[derive(Debug)]
pub struct Module {
    loaded: gpu::Loaded,
    linked: Linked,
}

impl Module {
    /// The cubin, with the log, the choice of images, and the time that the whole load took.
    pub fn linked(&self) -> &Linked {
        &self.linked
    }

    /// The driver's `CUmodule`.
    pub fn as_raw(&self) -> *mut c_void {
        self.loaded.handle()
    }

    /// A kernel's `CUfunction`.
    ///
    /// # Errors
    /// If there is no kernel of that name.
    pub fn function(&self, name: &str) -> Result<*mut c_void, Error> {
        self.loaded.function(name).map_err(from_driver)
    }
}

fn from_driver(error: gpu::Error) -> Error {
    Error::new(ErrorKind::Driver, error.to_string())
}

pub fn load(inputs: &[Input], options: &LoadOptions) -> Result<Module, Error> {
    let (started, context) = (Instant::now(), Current::get().map_err(from_driver)?);
    let own = Arch::of_gpu(context.architecture());
    let job =
        Job::new(inputs, &options.link, Dialect::Library, options.link.target.unwrap_or(own))?;
    let (mut linked, _) = if own.is_supported() || job.is_finished() {
        job.run()?
    } else if options.driver_jit {
        let cubin = link_in_driver(&context, &job, &options.link)?;
        job.finish_with(cubin)?
    } else {
        let message =
            format!("The {} is {own}, which warpsmith does not compile for", context.name());
        let mut error = Error::new(ErrorKind::Target, message);
        error.diagnostics[0].note =
            Some("give a finished cubin for it, or allow the driver's JIT".to_owned());
        return Err(error);
    };
    let loaded = context.load(&linked.cubin).map_err(from_driver)?;
    linked.wall_time = started.elapsed();
    Ok(Module { loaded, linked })
}

fn link_in_driver(context: &Current, job: &Job, options: &LinkOptions) -> Result<Vec<u8>, Error> {
    let refuse =
        |what| Error::new(ErrorKind::Target, format!("The driver's JIT cannot be given {what}"));
    if !options.kernels.is_empty() {
        return Err(refuse("a list of kernels"));
    }
    let mut inputs = Vec::new();
    for (module, code) in job.modules.iter().filter_map(|it| Some((it, it.code.as_ref()?))) {
        let is_ptx = code.form == Form::Ptx;
        let CompilerOptions { max_registers, optimize, fmad, debug_info, ptxas } =
            job.options_for(module);
        if is_ptx && (fmad == Some(false) || !ptxas.is_empty()) {
            return Err(refuse("options of ptxas, or fmad turned off"));
        }
        // What the fatbin stores counts here too, as far as the driver has options for it.
        let typed = CompilerOptions { max_registers, optimize, debug_info, ..Default::default() };
        let request = typed
            .request(code.options, Arch::SM_90)
            .map_err(|why| Error::new(ErrorKind::Compile, why))?;
        if is_ptx && !request.options.fmad {
            return Err(refuse("--fmad=false, which the fatbin asks for"));
        }
        inputs.push(JitInput {
            name: module.name(),
            bytes: &code.bytes,
            is_ptx,
            max_registers: request.options.max_registers,
            optimize: request.options.optimize,
            line_info: matches!(request.options.debug_info, DebugInfo::Lines | DebugInfo::Debugger),
        });
    }
    context.link(&inputs).map_err(from_driver)
}
