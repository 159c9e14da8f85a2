//! What a successful compilation gives.

use std::time::Duration;

use crate::Diagnostic;

/// A cubin, and facts about it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// An ELF image for `cuModuleLoadData`.
    pub cubin: Vec<u8>,
    /// One for each kernel, in the order of the source.
    pub kernels: Vec<KernelReport>,
    /// The size of the `.global` variables.
    pub global_bytes: u64,
    /// What was accepted, but deserves a look.
    pub warnings: Vec<Diagnostic>,
    /// The time in each stage, summed over kernels, if [`Debugging`](crate::Debugging) asks for it.
    pub timings: Vec<(&'static str, Duration)>,
    /// The text that [`Debugging::dump_after`](crate::Debugging::dump_after) asks for.
    pub dumps: String,
}

/// The resources that one kernel uses.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelReport {
    /// As in the PTX.
    pub name: String,
    /// Registers for each thread.
    pub registers: u32,
    /// Block barriers.
    pub barriers: u32,
    /// Static shared memory for each block.
    pub shared_bytes: u32,
    /// Local memory for each thread: variables and spills.
    pub stack_bytes: u32,
    /// The bytes that the spill stores in the code write, each counted once.
    pub spill_store_bytes: u32,
    /// The bytes that the spill loads in the code read, each counted once.
    pub spill_load_bytes: u32,
    /// What is live where the most registers are in use, and where spills are, by line, if
    /// [`Options::explain_registers`](crate::Options::explain_registers) asks. It is for people to
    /// read, and may change in any release.
    pub register_use: String,
    /// How long this kernel took to compile.
    pub compile_time: Duration,
    /// Its share of [`Output::timings`].
    pub timings: Vec<(&'static str, Duration)>,
}
