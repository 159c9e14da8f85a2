//! Compiles NVIDIA's PTX to cubins that the CUDA driver loads, with no NVIDIA tool involved.
//!
//! ```
//! let ptx = ".version 8.0 .target sm_90 .address_size 64 .visible .entry nothing() { ret; }";
//! let output = warpsmith::compile(ptx, &warpsmith::Options::default())?;
//! assert_eq!(output.kernels[0].name, "nothing");
//! assert!(output.cubin.starts_with(b"\x7fELF"));
//! # Ok::<(), warpsmith::Error>(())
//! ```
//!
//! The library reads and writes no files and prints nothing. The same input and options give the
//! same bytes, at any number of threads.

#![warn(missing_docs)]

mod bounds;
mod diagnostic;
mod driver;
mod explain;
mod functions;
mod host;
mod options;
mod output;
mod tracing;

pub use diagnostic::{Diagnostic, Error, Location, Severity};
pub use host::{Host, Progress};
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
