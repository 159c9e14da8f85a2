//! Compiles NVIDIA's PTX to cubins, links them and loads them, with no NVIDIA tool involved.
//!
//! ```
//! let ptx = ".version 8.0 .target sm_90 .address_size 64 .visible .entry nothing() { ret; }";
//! let output = warpsmith::compile(ptx, &warpsmith::Options::default())?;
//! assert_eq!(output.kernels[0].name, "nothing");
//! assert!(output.cubin.starts_with(b"\x7fELF"));
//! # Ok::<(), warpsmith::Error>(())
//! ```
//!
//! | To | Call |
//! |---|---|
//! | Compile or check PTX | [`compile`], [`check`] |
//! | Make one cubin of any inputs | [`link()`] |
//! | Do that, and put it on the GPU | [`load`] |
//! | Look into binaries, or bundle them | [`read_fatbins`], [`write_fatbin`], [`disassemble`] |
//!
//! Any number of threads may call these at once. The library reads only the files that it is given,
//! writes none and prints nothing. The same input and options give the same bytes.

#![warn(missing_docs)]

mod binaries;
mod bounds;
mod diagnostic;
mod driver;
mod explain;
mod functions;
mod host;
#[doc(hidden)]
#[allow(missing_docs, reason = "it is not part of the API")]
pub mod internal;
mod kernels;
mod linking;
mod loading;
mod options;
mod output;
mod tracing;

pub use binaries::{Compression, Image, ImageKind, disassemble, read_fatbins, write_fatbin};
pub use diagnostic::{Diagnostic, Error, ErrorKind, Location, Severity};
pub use host::{Host, Progress};
pub use linking::{Candidate, Choice, CompilerOptions, Input, LinkOptions, Linked, LinkedKernel};
pub use loading::{LoadOptions, Module};
pub use options::{Arch, DebugInfo, Debugging, Options};
pub use output::{FunctionReport, KernelReport, Output};

/// Compiles one PTX module.
///
/// # Errors
/// If the PTX is invalid, exceeds a limit, or uses something that warpsmith cannot compile.
pub fn compile(ptx: impl AsRef<[u8]>, options: &Options) -> Result<Output, Error> {
    compile_files(&[ptx.as_ref()], options)
}

/// Compiles the texts of several PTX files, which share one namespace, into one cubin.
///
/// # Errors
/// As for [`compile`].
pub fn compile_files(files: &[&[u8]], options: &Options) -> Result<Output, Error> {
    driver::compile(&driver::Sources::new(files), options)
}

/// Checks that PTX files are valid for `arch`, which may be any architecture, and gives the warnings.
///
/// # Errors
/// If they are not.
pub fn check(files: &[&[u8]], arch: Arch) -> Result<Vec<Diagnostic>, Error> {
    driver::check(&driver::Sources::new(files), arch)
}

/// Makes one cubin of inputs of any kind: takes an image of each module, compiles those that are
/// PTX, and links. A finished cubin that comes alone is passed on as it is.
///
/// ```
/// use warpsmith::{CompilerOptions, Input, LinkOptions};
///
/// let header = ".version 8.0 .target sm_90 .address_size 64";
/// let kernel = format!("{header} .extern .func f(); .visible .entry k() {{ call f; ret; }}");
/// let library = format!("{header} .visible .func f() {{ bar.sync 2; ret; }}");
///
/// let mut options = LinkOptions::default();
/// options.compiler.max_registers = Some(64);
/// let mut plain = CompilerOptions::default();
/// plain.optimize = Some(false);
/// let inputs = [
///     Input::bytes("kernel", kernel.as_bytes()),
///     Input::bytes("library", library.as_bytes()).with_options(plain),
/// ];
/// let linked = warpsmith::link(&inputs, &options)?;
/// assert_eq!(linked.kernels[0].barriers, 3);
/// # Ok::<(), warpsmith::Error>(())
/// ```
///
/// # Errors
/// If an input is damaged or has no code for the target, PTX does not compile, or the parts do not
/// fit together.
pub fn link(inputs: &[Input], options: &LinkOptions) -> Result<Linked, Error> {
    Ok(linking::link_as(inputs, options, linking::Dialect::Library)?.0)
}

/// As [`link()`], for the GPU of this thread's current CUDA context, and loads the result there.
///
/// The driver gets only a cubin, so the PTX may be newer than it is. `examples/cudarc.rs` launches
/// a kernel that was loaded so.
///
/// ```
/// use warpsmith::{ErrorKind, Input, LoadOptions};
///
/// let ptx = ".version 9.0 .target sm_90 .address_size 64 .visible .entry k() { ret; }";
/// match warpsmith::load(&[Input::bytes("k.ptx", ptx.as_bytes())], &LoadOptions::default()) {
///     Ok(module) => println!("{:?}\n{}", module.function("k")?, module.linked().log()),
///     // No context is current here.
///     Err(error) => assert_eq!(error.kind, ErrorKind::Driver),
/// }
/// # Ok::<(), warpsmith::Error>(())
/// ```
///
/// # Errors
/// As for [`link()`], and if there is no context, warpsmith does not compile for its GPU, or the
/// driver refuses the cubin.
pub fn load(inputs: &[Input], options: &LoadOptions) -> Result<Module, Error> {
    loading::load(inputs, options)
}
