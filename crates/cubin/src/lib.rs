//! The cubin file format: a plain description of a module, and its ELF form.
//!
//! [`write()`] lays a module out as ptxas 13.0 does (ELF ABI 8). [`read()`] takes whole-program
//! cubins from either assembler; it drops debug sections and attributes that only tools use.
//! [`raw`] is a view of everything in any cubin, of any architecture.
//!
//! Limits: 65,279 sections (three to five for each kernel), 32,764 bytes of parameters, 64 KiB
//! in a constant bank, 16,380 targets for one indirect branch, and 2 GiB of initialised data.

mod arch;
mod calls;
pub mod container;
mod demangle;
pub mod format;
mod graph;
mod info;
mod model;
pub mod raw;
mod read;
mod write;

pub use arch::{Arch, Features};
pub use calls::prototype_sizes;
pub use demangle::demangle;
pub use graph::Graph;
pub use info::Records;
pub use model::*;
pub use read::read;
pub use write::{MAX_INITIALISED_BYTES, write};

/// Why a module could not be written, or a file read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// Returns an [`Error`] with a formatted message.
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::Error(format!($($message)*))) };
}
use refuse;
