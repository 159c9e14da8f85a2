//! Keeps a block's warps in step through huge code, so that they share each fetched instruction.
//!
//! Adds a block-wide barrier at intervals. That cannot deadlock where warps wait for each other in
//! no other way: each then either exits or reaches another of these barriers, and a barrier opens
//! once all that have not exited are at one. So it is done only in kernels with no barrier, fence,
//! ordered load or atomic result of their own, and only in blocks that a warp runs whole. Linear.

use ir::{Effect, Function, Inst, Op, Operand};
use sass::{Mods, Opcode};

use super::is_huge;

const INTERVAL: usize = 256;

/// Returns whether barrier 0 is now in use.
pub fn keep_warps_in_step(function: &mut Function) -> bool {
    let Function { blocks, operands, .. } = function;
    let is_wanted = |block: &ir::Block| is_huge(block) && block.is_converged;
    let is_solitary = |inst: &Inst| match operands.effect(inst) {
        Effect::Pure | Effect::ReadOnly | Effect::Load(_) => true,
        Effect::Store(_) => inst.dst_count() == 0,
        _ => {
            inst.is_exchange()
                || matches!(
                    inst.op,
                    Op::Branch
                        | Op::Switch
                        | Op::Fence
                        | Op::Hw(Opcode::Exit | Opcode::Bpt | Opcode::Warpsync)
                )
        }
    };
    if !blocks.iter().any(is_wanted)
        || !blocks.iter().flat_map(|block| &block.insts).all(is_solitary)
    {
        return false;
    }
    for block in blocks.iter_mut().filter(|block| is_wanted(block)) {
        // Working from the end makes room in place.
        let (length, insts) = (block.insts.len(), &mut block.insts);
        let added = (length - 1) / INTERVAL;
        insts.extend_from_within(..added);
        for stretch in (1..=added).rev() {
            let start = stretch * INTERVAL;
            let origin = insts[start].origin;
            insts.copy_within(start..length.min(start + INTERVAL), start + stretch);
            insts[start + stretch - 1] = operands.make(
                Opcode::Bar,
                Mods::NONE,
                &[],
                &[Operand::ZERO, Operand::ZERO],
                origin,
            );
        }
    }
    true
}
