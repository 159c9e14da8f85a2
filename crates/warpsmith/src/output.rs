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
    /// One for each device function that has code of its own, rather than only inlined copies.
    pub functions: Vec<FunctionReport>,
    /// The size of the `.global` variables.
    pub global_bytes: u64,
    /// What was accepted, but deserves a look.
    pub warnings: Vec<Diagnostic>,
    /// The time in each stage, summed over kernels, if [`Debugging`](crate::Debugging) asks for it.
    pub timings: Vec<(&'static str, Duration)>,
    /// The text that [`Debugging::dump_after`](crate::Debugging::dump_after) asks for.
    pub dumps: String,
}

/// The resources that one kernel uses, with all that it may call.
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
    /// Local memory for each thread: variables and spills, along the deepest chain of calls.
    /// What recursion and `alloca` add is left to the context's stack limit.
    pub stack_bytes: u32,
    /// The part of that which is the kernel's own.
    pub frame_bytes: u32,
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

/// The resources that one device function uses itself.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FunctionReport {
    /// As in the PTX.
    pub name: String,
    /// Registers for each thread.
    pub registers: u32,
    /// Local memory for each call: variables, spills and saved registers.
    pub frame_bytes: u32,
    /// The bytes that spills and the saving of registers write, each store counted once.
    pub spill_store_bytes: u32,
    /// The bytes that they read back, each load counted once.
    pub spill_load_bytes: u32,
    /// How long this function took to compile.
    pub compile_time: Duration,
}
