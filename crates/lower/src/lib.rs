//! Internal to warpsmith: lowering of checked PTX to the IR.
//!
//! [`Plan`] decides what is inlined, and [`Layout`] places a module's variables. [`lower_kernel`]
//! then turns each kernel, and each function that has code of its own, into IR. Those are
//! independent, so threads can share the layout.
//!
//! An 8- or 16-bit register lives in the low bits of a word whose other bits are unspecified: the
//! instructions that care extend it.

mod address;
mod arithmetic;
mod asynchronous;
mod atomic;
mod bits;
mod call_graph;
mod calls;
mod compare;
mod convention;
mod divide;
mod float;
mod kernel;
mod layout;
mod linkage;
mod lowerer;
mod memory;
mod moves;
mod plan;
mod registers;
mod shared;
mod special;
mod summary;
mod sync;
mod tensor;
mod texture;
mod video;
mod warp;
mod words;

pub use kernel::{Kernel, lower_kernel};
pub use layout::Layout;
pub use plan::{Inlining, Plan};

/// The options that lowering depends on.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// `--fmad`: a multiply and an add that name no rounding may be fused.
    pub fmad: bool,
    /// `-arch`.
    pub target: cubin::Target,
}

/// The instruction set of a target.
pub fn chip_of(target: cubin::Target) -> sass::Chip {
    sass::Chip::from_number(target.number().into()).expect("each target has a chip")
}

impl Default for Options {
    fn default() -> Options {
        Options { fmad: true, target: cubin::Target::default() }
    }
}
