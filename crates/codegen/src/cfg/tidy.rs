//! Removes blocks and branches that do nothing. Each function is linear in the graph.

use ir::{BlockId, Function, Op};
use sass::{Mods, Opcode};

use super::remove_predecessor;

/// Sends edges past empty blocks, and turns a branch to a bare exit into a guarded exit, which
/// keeps blocks long and needs no reconvergence. Needs a function without phis.
pub fn bypass_empty_blocks(function: &mut Function) {
    let forward = final_targets(function);
    for id in function.block_ids() {
        let is_exit = |function: &Function, block| {
            let block: &ir::Block = &function[block];
            let only_exits = |inst: &ir::Inst| inst.is(Opcode::Exit);
            block.succs.is_empty() && block.insts.iter().all(only_exits)
        };
        let branch = function[id].insts.last().filter(|inst| inst.op == Op::Branch).copied();
        match (&function[id].succs[..], branch) {
            (&[only], _) => {
                let target = forward[only.index()];
                function[id].succs =
                    (!is_exit(function, target)).then_some(target).into_iter().collect();
            }
            (&[taken, untaken], Some(branch)) => {
                let (taken, untaken) = (forward[taken.index()], forward[untaken.index()]);
                let (taken_exits, untaken_exits) =
                    (is_exit(function, taken), is_exit(function, untaken));
                if taken != untaken && !taken_exits && !untaken_exits {
                    function[id].succs = [taken, untaken][..].into();
                    continue;
                }
                function[id].insts.pop();
                function[id].succs = [if taken_exits { untaken } else { taken }][..].into();
                if taken_exits != untaken_exits {
                    let leaves = function.operands.srcs(&branch)[0].negated_if(untaken_exits);
                    let mut exit =
                        function.operands.make(Opcode::Exit, Mods::NONE, &[], &[], branch.origin);
                    function.operands.set_guard(&mut exit, leaves, &[]);
                    function[id].insts.push(exit);
                }
            }
            _ => {}
        }
    }
    // Nothing may branch to the entry, since it has no edge on which phis could get a first value.
    if function.blocks.iter().any(|block| block.succs.contains(&BlockId::ENTRY)) {
        let moved = function.new_block();
        function.blocks.swap(0, moved.index());
        let succs = function.blocks.iter_mut().flat_map(|block| &mut block.succs);
        succs.filter(|succ| **succ == BlockId::ENTRY).for_each(|succ| *succ = moved);
        function[BlockId::ENTRY].succs = [moved][..].into();
    }
}

/// For each block, the first one with work to do that control reaches from it.
pub fn final_targets(function: &Function) -> Vec<BlockId> {
    let mut forward = vec![BlockId::NONE; function.blocks.len()];
    let mut chain = Vec::new();
    for mut at in function.block_ids() {
        while forward[at.index()] == BlockId::NONE {
            forward[at.index()] = at;
            let block = &function[at];
            if block.insts.is_empty() && block.succs.len() == 1 && !block.keep_rolled {
                chain.push(at);
                at = block.succs[0];
            }
        }
        let target = forward[at.index()];
        chain.drain(..).for_each(|block| forward[block.index()] = target);
    }
    forward
}

/// Whether the branch that ends `block` is always taken, if that is known.
fn known_outcome(function: &Function, block: BlockId) -> Option<bool> {
    let branch = function[block].insts.last().filter(|inst| inst.op == Op::Branch)?;
    function.operands.srcs(branch)[0].as_boolean()
}

pub fn has_constant_branch(function: &Function) -> bool {
    function.block_ids().any(|id| known_outcome(function, id).is_some())
}

pub fn fold_constant_branches(function: &mut Function) {
    let mut dropped = vec![BlockId::NONE; function.blocks.len()];
    for id in function.block_ids() {
        let Some(holds) = known_outcome(function, id) else { continue };
        function[id].insts.pop();
        dropped[id.index()] = function[id].succs.remove(holds as usize);
    }
    // Each list of predecessors is searched once: a join may have very many.
    for id in function.block_ids() {
        for position in (0..function[id].preds.len()).rev() {
            if dropped[function[id].preds[position].index()] == id {
                remove_predecessor(function, id, position);
            }
        }
    }
}

/// Joins each block to its only successor where it is the only predecessor, and turns the phis of
/// other blocks with one predecessor into copies. Leaves the absorbed blocks unreachable.
pub fn merge_straight_lines(function: &mut Function) {
    for id in function.block_ids() {
        if function[id].preds.len() == 1 && !function[id].phis.is_empty() {
            let origin = function[id].insts.first().map_or(0, |inst| inst.origin);
            let phis = std::mem::take(&mut function[id].phis);
            let copies = phis.iter().map(|phi| {
                function.operands.make(Op::Copy, Mods::NONE, &[phi.dst], &phi.args, origin)
            });
            function.blocks[id.index()].insts.splice(0..0, copies);
        }
    }
    // Predecessor lists are mended once at the end: a join may have very many.
    let mut absorbed_by: Vec<BlockId> = function.block_ids().collect();
    for id in function.block_ids() {
        while let [next] = function[id].succs[..]
            && function[next].preds.len() == 1
        {
            let mut tail = std::mem::take(&mut function[next]);
            function[id].insts.append(&mut tail.insts);
            function[id].succs = tail.succs;
            function[id].keep_rolled |= tail.keep_rolled;
            absorbed_by[next.index()] = id;
        }
    }
    for pred in function.blocks.iter_mut().flat_map(|block| &mut block.preds) {
        *pred = absorbed_by[pred.index()];
    }
}
