//! Passes for generated code: blocks of tens of thousands to hundreds of millions of instructions.
//!
//! Such a block is bound by spill traffic and by instruction fetch, not by latency, so it gets these
//! passes in place of list scheduling. Each does nothing to a function of ordinary blocks.

mod bands;
mod compact;
mod dependences;
mod lockstep;
mod logic_map;
mod reorder;

pub use compact::compact;
pub use lockstep::keep_warps_in_step;
pub use logic_map::map_logic;
pub use reorder::reorder_for_locality;

/// From this many instructions, a block is well past what the instruction caches hold.
const HUGE_BLOCK: usize = 16 * 1024;

pub fn is_huge(block: &ir::Block) -> bool {
    block.insts.len() >= HUGE_BLOCK
}
