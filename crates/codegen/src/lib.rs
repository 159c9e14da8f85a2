//! Internal to warpsmith: the optimising back end.
//!
//! [`compile`] takes lowered kernels through the passes that `pipeline.rs` lists.

mod analysis;
mod cfg;
mod check;
mod converge;
mod demote;
mod explain;
mod huge;
mod machine;
mod meetings;
mod occupancy;
mod optimize;
pub mod parallel;
mod pipeline;
mod regalloc;
mod register_limits;
mod schedule;
mod select;
mod ssa;
mod truth_table;
mod uniform;

use std::time::Duration;

pub use explain::RegisterUse;
pub use pipeline::{PassInfo, compile, passes};

/// How to compile one kernel.
#[derive(Clone, Debug)]
pub struct Options {
    /// The most registers that the kernel may declare, at least 24.
    pub max_registers: u32,
    /// The most threads in a block, if the source says.
    pub block_threads: Option<u32>,
    /// How many threads may work on this one kernel. The code does not depend on it.
    pub threads: usize,
    /// Whether to run the optional passes.
    pub optimize: bool,
    /// Optional passes to skip, by name.
    pub disabled_passes: Vec<String>,
    /// Passes after which to print the IR, by name, or `all`.
    pub dump_after: Vec<String>,
    pub time_passes: bool,
    /// Lets every instruction finish before the next starts. For debugging.
    pub serialize: bool,
    /// Checks the program after each pass.
    pub verify: bool,
    /// Allows only the registers and predicates that the largest instruction needs. For debugging.
    pub force_spills: bool,
    /// Whether to fill in [`Code::origins`].
    pub list_origins: bool,
    /// Whether to fill in [`Code::register_use`].
    pub explain_registers: bool,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            max_registers: sass::sm90::abi::MAX_REGISTERS,
            block_threads: None,
            threads: 1,
            optimize: true,
            disabled_passes: Vec::new(),
            dump_after: Vec::new(),
            time_passes: false,
            serialize: false,
            verify: false,
            force_spills: false,
            list_origins: false,
            explain_registers: false,
        }
    }
}

/// A compiled kernel. Offsets are in bytes from the start of its code.
#[derive(Clone, Debug, Default)]
pub struct Code {
    /// The instructions, with the closing branch and padding.
    pub bytes: Vec<u8>,
    /// The register count to declare.
    pub registers: u32,
    /// Local memory per thread: variables and spills.
    pub frame_bytes: u32,
    /// Whether the back end itself uses block barrier 0.
    pub uses_barrier: bool,
    /// The kernel's static shared memory, if spills have added to it.
    pub shared_bytes: Option<u32>,
    pub spill_store_bytes: u32,
    pub spill_load_bytes: u32,
    /// The part of the frame that holds spills, and the instructions that reach into it.
    pub spill_area: std::ops::Range<u32>,
    pub spill_offsets: Vec<u32>,
    pub exit_offsets: Vec<u32>,
    pub relocations: Vec<cubin::CodeRelocation>,
    pub nearby_relocations: Vec<NearbyRelocation>,
    /// Functions that the code needs in its module. Those of one name are alike, and must be merged.
    pub subroutines: Vec<cubin::Function>,
    /// The contents of the kernel's own constant bank.
    pub jump_table: Vec<u32>,
    /// The offset of each indirect branch, with those of its targets.
    pub indirect_branches: Vec<(u32, Vec<u32>)>,
    /// Each offset at which the origin of the instructions changes, with the new origin.
    pub origins: Vec<(u32, u32)>,
    pub register_use: Option<RegisterUse>,
    /// The byte offset of a PTX statement that has to wait for `wgmma` where the PTX does not.
    pub serialized_at: Option<u32>,
    /// What the cubin must declare.
    pub uses: cubin::Uses,
    /// How long the passes took.
    pub time: Duration,
    /// Each pass that ran, in order, if [`Options::time_passes`] is set.
    pub timings: Vec<(&'static str, Duration)>,
    /// The text that [`Options::dump_after`] asked for.
    pub dumps: String,
}

/// A [`cubin::CodeRelocation`] whose target gets its symbol only when the module is put together.
#[derive(Clone, Copy, Debug)]
pub struct NearbyRelocation {
    pub offset: u32,
    pub field: cubin::CodeField,
    pub target: Nearby,
    pub addend: i64,
}

#[derive(Clone, Copy, Debug)]
pub enum Nearby {
    /// The kernel or function that has the relocation.
    Itself,
    /// One of [`Code::subroutines`].
    Subroutine(usize),
}

/// Why a kernel could not be compiled.
#[derive(Clone, Debug)]
pub struct Error {
    pub message: String,
    /// The byte offset of the PTX statement at fault, if there is one.
    pub origin: Option<u32>,
    /// The dumps made before the failure.
    pub dumps: String,
}

impl Error {
    fn new(message: String, origin: Option<u32>) -> Error {
        Error { message, origin, dumps: String::new() }
    }
}
