//! Internal to warpsmith: runs cubins on a GPU, through the CUDA driver, which is loaded at run time.
//!
//! Only cubins reach the driver, except through [`Current::link`]. After a kernel faults, the driver
//! refuses every call on that [`Gpu`]: drop it and open another.

#![allow(unsafe_code, reason = "the driver is a C library")]
#![deny(clippy::undocumented_unsafe_blocks)]

mod context;
mod current;
mod driver;
mod module;
mod tensor_map;

pub use context::{Gpu, Memory, architectures};
pub use current::{Current, JitInput, Loaded};
pub use module::{Launch, Module};

/// What the driver refused, or why there is no driver.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

type Result<T = ()> = std::result::Result<T, Error>;
