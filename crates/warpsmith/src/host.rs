//! How a caller follows a long compilation, and shares the machine with it.

use std::fmt::Debug;

/// The program that runs the compiler. Any of the compiler's threads may call it.
pub trait Host: Debug + Send + Sync {
    /// How many of `wanted` threads, beyond the caller's own, may run until the compilation ends.
    fn grant_threads(&self, wanted: usize) -> usize {
        wanted
    }

    /// A stage is about to start.
    fn progress(&self, _progress: &Progress) {}
}

/// Where a compilation stands.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// `parse`, `lower`, the name of a pass, or `write`.
    pub stage: &'static str,
    /// The kernel that the stage works on, unless it works on the module.
    pub kernel: Option<&'a str>,
    /// The kernels that are finished.
    pub kernels_done: usize,
    /// The kernels to compile; 0 until the input is parsed.
    pub kernels: usize,
}
