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
            let inside = first_uses(function, liveness, file);
            let has_loops = function.block_ids().any(|id| structure.is_header(id));
            for id in
                (0..if has_loops { SWEEPS } else { 1 }).flat_map(|_| function.block_ids().rev())
            {
                next.note_exits(function, structure, liveness, id);
                for (slot, value) in liveness.span(id).zip(liveness.live_in(id)) {
                    next.at_entry[slot] = inside[slot].min(next.distance[value.index()]);
                }
                next.leave(function, liveness, id);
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
        self.note_exits(function, structure, liveness, block);
        self.upcoming.clear();
        let (insts, kind) = (&function[block].insts, self.file.into());
        for (index, inst) in insts.iter().enumerate().rev() {
            for dst in function.operands.dsts(inst).iter().rev().filter(|dst| dst.kind == kind) {
                self.upcoming.push(std::mem::replace(&mut self.distance[dst.data as usize], DEAD));
            }
            let uses = || function.operands.uses(inst).iter().filter(|used| used.kind == kind);
            uses().rev().for_each(|used| self.upcoming.push(self.distance[used.data as usize]));
            uses().for_each(|used| self.distance[used.data as usize] = index as u32);
        }
    }

    /// Sets the distances of the values that are live out of `block`, as if it did not use them.
    fn note_exits(
        &mut self,
        function: &Function,
        structure: &Structure,
        liveness: &Liveness,
        block: BlockId,
    ) {
        let length = function[block].insts.len() as u32;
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

/// For each value that is live into a block, the first of its instructions that uses it, or `DEAD`.
fn first_uses(function: &Function, liveness: &Liveness, file: File) -> Vec<u32> {
    let spare = function.value_count();
    let (mut first, mut found) = (vec![DEAD; spare + 1], Vec::with_capacity(liveness.total_len()));
    for id in function.block_ids() {
        liveness.live_in(id).iter().for_each(|value| first[value.index()] = DEAD);
        for (index, inst) in function[id].insts.iter().enumerate().rev() {
            let uses = function.operands.uses(inst).iter();
            uses.for_each(|used| first[used.index_in_or(file, spare)] = index as u32);
        }
        found.extend(liveness.live_in(id).iter().map(|value| first[value.index()]));
    }
    found
}
