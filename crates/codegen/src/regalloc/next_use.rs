//! How far off each value's next use is.

use ir::{BlockId, File, Function, Value};

use crate::analysis::Liveness;
use crate::cfg::Structure;

/// The next use of a value that has none.
pub const DEAD: u32 = u32::MAX;
/// Added for leaving a loop, so that what the loop uses is nearer than all that it does not.
pub const LOOP_EXIT: u32 = 1 << 24;
const FAR: u32 = 1 << 31;
/// Enough to carry distances around a loop and the one outside it; deeper ones stay far.
const SWEEPS: usize = 3;

pub struct NextUses {
    /// For each live value, the instructions from the start of the current block to its next use.
    pub distance: Vec<u32>,
    /// The distance that follows each operand of the current block, the first operand's on top.
    upcoming: Vec<u32>,
    /// The distances of each block's live-in values. Empty when nothing will be spilled.
    at_entry: Vec<u32>,
    file: File,
}

impl NextUses {
    pub fn new(
        function: &Function,
        structure: &Structure,
        liveness: &Liveness,
        file: File,
        across_blocks: bool,
    ) -> NextUses {
        let mut next = NextUses {
            distance: vec![DEAD; function.value_count()],
            upcoming: Vec::new(),
            at_entry: Vec::new(),
            file,
        };
        if across_blocks && function.blocks.len() > 1 {
            next.at_entry = vec![FAR; liveness.total_len()];
            let has_loops = function.block_ids().any(|id| structure.is_header(id));
            for id in
                (0..if has_loops { SWEEPS } else { 1 }).flat_map(|_| function.block_ids().rev())
            {
                next.enter(function, structure, liveness, id);
                for (slot, value) in liveness.span(id).zip(liveness.live_in(id)) {
                    next.at_entry[slot] =
                        std::mem::replace(&mut next.distance[value.index()], DEAD);
                }
                function[id]
                    .phis
                    .iter()
                    .filter_map(|phi| phi.dst.value_in(file))
                    .for_each(|phi| next.distance[phi.index()] = DEAD);
            }
        }
        next
    }

    /// Sets the distances as they are at the top of `block`. Every value must be dead before.
    pub fn enter(
        &mut self,
        function: &Function,
        structure: &Structure,
        liveness: &Liveness,
        block: BlockId,
    ) {
        let insts = &function[block].insts;
        let length = insts.len() as u32;
        for &succ in &function[block].succs {
            let to_succ =
                length + if structure.depth(succ) < structure.depth(block) { LOOP_EXIT } else { 0 };
            for (slot, value) in liveness.span(succ).zip(liveness.live_in(succ)) {
                let distance =
                    self.at_entry.get(slot).map_or(FAR, |&beyond| (to_succ + beyond).min(FAR));
                self.distance[value.index()] = self.distance[value.index()].min(distance);
            }
        }
        liveness.phi_args(function, block).for_each(|arg| self.distance[arg.index()] = length);
        self.upcoming.clear();
        for (inst, index) in insts.iter().zip(0..length).rev() {
            for value in
                function.operands.dsts(inst).iter().rev().filter_map(|dst| dst.value_in(self.file))
            {
                self.upcoming.push(std::mem::replace(&mut self.distance[value.index()], DEAD));
            }
            let uses = || {
                function
                    .operands
                    .uses(inst)
                    .iter()
                    .rev()
                    .filter_map(|used| used.value_in(self.file))
            };
            self.upcoming.extend(uses().map(|value| self.distance[value.index()]));
            uses().for_each(|value| self.distance[value.index()] = index);
        }
    }

    /// Steps past one operand: an instruction's uses in order, then its results.
    /// Returns whether the value lives on.
    pub fn pass(&mut self, value: Value) -> bool {
        self.distance[value.index()] = self.upcoming.pop().unwrap_or(DEAD);
        self.distance[value.index()] != DEAD
    }

    /// Forgets the values that are live out of `block`, whose instructions have all been passed.
    pub fn leave(&mut self, function: &Function, liveness: &Liveness, block: BlockId) {
        liveness.live_out(function, block).for_each(|value| self.distance[value.index()] = DEAD);
    }
}
