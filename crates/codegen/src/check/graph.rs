//! Checks the shape of the control-flow graph, and finds its dominators afresh.

use ir::{BlockId, Function, Op};

use super::{Checked, Fault, Stage};
use crate::cfg::Structure;

/// Checks that edges, terminators and predecessor lists agree.
pub(super) fn check_edges(function: &Function, stage: Stage) -> Checked {
    let mut sources = vec![Vec::new(); function.blocks.len()];
    for id in function.block_ids() {
        let block = &function[id];
        let fault = |problem: &str| Err(Fault::in_block(id, problem));
        for succ in &block.succs {
            match sources.get_mut(succ.index()) {
                None => return fault("leads to a block that does not exist"),
                Some(known) if known.last() == Some(&id) && stage < Stage::LaidOut => {
                    return fault("has the same successor twice");
                }
                Some(known) => known.push(id),
            }
        }
        if stage < Stage::LaidOut
            && block.insts.iter().rev().skip(1).any(|inst| inst.is_terminator())
        {
            return fault("goes on after a terminator");
        }
        match block.insts.last().filter(|inst| inst.is_terminator()) {
            Some(last) if last.is_guarded() => return fault("has a guarded terminator"),
            Some(last) if last.op == Op::Branch && block.succs.len() != 2 => {
                return fault("ends in a branch, but has not two successors");
            }
            Some(last) if last.op == Op::Return && !block.succs.is_empty() => {
                return fault("returns, but has a successor");
            }
            Some(last) if last.op == Op::Switch => {
                let entries = function.table_of(last);
                if entries.is_none_or(|all| all.iter().any(|&at| at as usize >= block.succs.len()))
                {
                    return fault("ends in a switch whose table does not match its successors");
                }
            }
            None if block.succs.len() > 1 && stage < Stage::LaidOut => {
                return fault("has several successors, but no terminator");
            }
            _ => {}
        }
    }
    if stage == Stage::Lowered {
        return Ok(());
    }
    for (id, sources) in function.block_ids().zip(sources) {
        let block = &function[id];
        let mut preds = block.preds.clone();
        preds.sort_unstable();
        if preds[..] != sources[..] {
            return Err(Fault::in_block(id, "lists other predecessors than lead to it"));
        }
        let takes_phis = preds.len() > 1 && (Stage::Ssa..Stage::Allocated).contains(&stage);
        if block.phis.iter().any(|phi| !takes_phis || phi.args.len() != preds.len()) {
            return Err(Fault::in_block(id, "has a phi that does not match its edges"));
        }
    }
    Ok(())
}

/// The dominator tree, as each block's range in a preorder walk.
pub(super) struct Dominators(Vec<std::ops::Range<u32>>);

impl Dominators {
    /// Needs every block but the entry to have an earlier predecessor. Edges that go back are left
    /// out, which is right if each leads to a block that dominates its source.
    fn new(function: &Function) -> Dominators {
        let count = function.blocks.len();
        // Skew-binary jump pointers make each common ancestor cost a logarithm.
        let (mut parent, mut jump, mut depth) = (vec![0; count], vec![0; count], vec![0; count]);
        for block in 1..count {
            let preds = function.blocks[block].preds.iter().map(|pred| pred.index());
            let meet = |a: usize, b: usize| {
                let (mut deep, mut other) = if depth[a] < depth[b] { (b, a) } else { (a, b) };
                while depth[deep] > depth[other] {
                    deep =
                        if depth[jump[deep]] >= depth[other] { jump[deep] } else { parent[deep] };
                }
                while deep != other {
                    let up = if jump[deep] == jump[other] { &parent } else { &jump };
                    (deep, other) = (up[deep], up[other]);
                }
                deep
            };
            let above = preds.filter(|&pred| pred < block).reduce(meet).unwrap_or(0);
            let (near, far) = (jump[above], jump[jump[above]]);
            let is_even = depth[above] - depth[near] == depth[near] - depth[far];
            jump[block] = if is_even { far } else { above };
            (parent[block], depth[block]) = (above, depth[above] + 1u32);
        }
        let mut size = vec![1; count];
        (1..count).rev().for_each(|block| size[parent[block]] += size[block]);
        let mut ranges = vec![0..count as u32; count];
        let mut next = vec![1; count];
        for block in 1..count {
            let start = next[parent[block]];
            next[parent[block]] += size[block];
            (ranges[block], next[block]) = (start..start + size[block], start + 1);
        }
        Dominators(ranges)
    }

    pub fn dominates(&self, above: BlockId, below: BlockId) -> bool {
        self.0[above.index()].contains(&self.0[below.index()].start)
    }
}

/// Checks what `cfg::normalize` promises, and that `structure` still describes the graph.
pub(super) fn check_normal_form(function: &Function, structure: &Structure) -> Checked<Dominators> {
    if !function[BlockId::ENTRY].preds.is_empty() {
        return Err(Fault::in_block(BlockId::ENTRY, "is the entry, but has a predecessor"));
    }
    if structure.scope(BlockId::ENTRY).len() != function.blocks.len() {
        return Err(Fault::in_block(BlockId::ENTRY, "has a scope of another graph's size"));
    }
    let dominators = Dominators::new(function);
    for id in function.block_ids().skip(1) {
        let preds = &function[id].preds;
        let latch = preds.iter().copied().find(|&pred| pred >= id);
        let parent = structure.parent(id);
        let problem = if preds.iter().all(|&pred| pred >= id) {
            "is not reached from an earlier block"
        } else if preds.len() > 1 && preds.iter().any(|&pred| function[pred].succs.len() > 1) {
            "is a join that a fork leads straight to"
        } else if latch.is_some_and(|latch| !dominators.dominates(id, latch)) {
            "heads a loop that has another entry"
        } else if latch.is_some() && preds.len() != 2 {
            "heads a loop without a single entry edge and a single back edge"
        } else if latch != structure.is_header(id).then(|| structure.latch(id)) {
            "disagrees with the scope tree about its loop"
        } else if !dominators.dominates(parent, id) || !structure.encloses(parent, id) {
            "is not dominated by its parent in the scope tree"
        } else {
            continue;
        };
        return Err(Fault::in_block(id, problem));
    }
    Ok(dominators)
}
