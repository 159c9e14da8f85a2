//! Support for warpsmith's tests: finding the oracles, and running kernels against known results.
//!
//! Failures are plain messages, since all that a test does with one is show it.

mod buffer;
mod case;
mod form;
mod machine;
mod oracle;

use std::path::Path;

pub use case::Case;
pub use form::Form;
pub use oracle::{Assembler, cuda_tool, has_program, has_python_module, shared_folder};

/// What a run that passed used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// The largest register count among the kernels launched.
    pub registers: u32,
    /// The largest stack among them.
    pub stack_bytes: u32,
    pub warp_instructions: u64,
    pub stall_cycles: u64,
}

fn read_file(path: &Path) -> Result<Vec<u8>, String> {
    std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
}
