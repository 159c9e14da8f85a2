//! Keeps a burst of asynchronous copies from getting in the way of other warps' products.
//!
//! Needs laid-out code with scoreboards, and only adds waits. In a block with warpgroup products, a
//! pair of copies starts once the pair before has been taken up. On an H100 that gains 2% where two
//! thread blocks share a multiprocessor. One that has it alone would only be held up. Linear.

use ir::{Function, Inst};
use sass::sm90::abi;
use sass::{Control, Opcode};

const BURST: usize = 2;

/// A thread block has at most `threads` threads, with `registers` each.
pub fn pace_copies(
    function: &Function,
    mut controls: &mut [Control],
    threads: u32,
    registers: u32,
) {
    if threads > abi::REGISTERS_PER_SM / 2 / registers.next_multiple_of(abi::REGISTER_GRANULE) {
        return;
    }
    for block in &function.blocks {
        let own;
        (own, controls) = controls.split_at_mut(block.insts.len());
        let Some(last) = block.insts.iter().rposition(Inst::is_warpgroup_product) else { continue };
        let after = block.insts.iter().zip(own).skip(last);
        let mut previous: Option<u8> = None;
        for (count, (_, control)) in after.filter(|(inst, _)| inst.is(Opcode::Ldgsts)).enumerate() {
            if let Some(board) = previous.filter(|_| count % BURST == 0) {
                control.wait_mask |= 1 << board;
            }
            previous = control.read_scoreboard;
        }
    }
}
