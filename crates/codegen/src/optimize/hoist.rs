//! Moves what an innermost loop computes anew each time to its preheader.
//!
//! Needs legalised SSA, so that it also sees the moves of constants into registers. A hoisted
//! value holds a register through the whole loop, so each loop takes only as many as fit without
//! costing occupancy. Linear.

use ir::{BlockId, Effect, Function, Inst, Kind, Operand};

use crate::analysis::{Demand, use_counts};
use crate::cfg::Structure;
use crate::occupancy::Budget;
use crate::register_limits::limits_at_entry;

/// Registers that stay free for the scheduler.
const HEADROOM: u32 = 6;

/// Returns whether anything changed.
pub fn hoist_invariants(
    function: &mut Function,
    structure: &Structure,
    budget: Budget,
    demand: &Demand,
) -> bool {
    let is_innermost = |id: BlockId| {
        structure.is_header(id)
            && !structure.scope(id).skip(1).any(|at| structure.is_header(BlockId::new(at)))
    };
    let mut headers: Vec<BlockId> = function.block_ids().filter(|&id| is_innermost(id)).collect();
    if !function.calls.is_empty() {
        // Few registers outlast a call.
        let has_call = |block: &ir::Block| block.insts.iter().any(Inst::is_boundary);
        headers.retain(|&id| !function.blocks[structure.scope(id)].iter().any(has_call));
    }
    if headers.is_empty() {
        return false;
    }
    let target = budget.step_with_slack(demand.peak(), HEADROOM / 2);
    let mut hoister = Hoister {
        uses: use_counts(function),
        varies_in: vec![BlockId::NONE; function.value_count()],
        hoisted_from: vec![BlockId::NONE; function.value_count()],
        same_as: vec![None; function.value_count()],
        in_tuple: tuple_members(function),
        moves: vec![Move::None; function.value_count()],
        has_changed: false,
    };
    let limits = limits_at_entry(function, budget.cap);
    for header in headers {
        let target = limits.as_ref().map_or(target, |limits| limits[header.index()]);
        let pressure = demand.pressures[structure.scope(header)].iter().max().unwrap_or(&0);
        hoister.hoist(
            function,
            structure,
            header,
            target.saturating_sub(pressure + HEADROOM) as usize,
        );
    }
    if !hoister.has_changed {
        return false;
    }
    let Function { blocks, operands, .. } = function;
    let rename = |uses: &mut [Operand]| {
        for used in uses.iter_mut().filter(|used| used.is_value()) {
            *used =
                hoister.same_as[used.data as usize].map_or(*used, |other| used.replaced_by(other));
        }
    };
    for block in blocks {
        block.phis.iter_mut().for_each(|phi| rename(&mut phi.args));
        block.insts.iter().for_each(|inst| rename(operands.uses_mut(inst)));
    }
    true
}

fn tuple_members(function: &Function) -> Vec<bool> {
    let mut is_member = vec![false; function.value_count()];
    for inst in function
        .blocks
        .iter()
        .flat_map(|block| &block.insts)
        .filter(|i| i.joined != 0 || i.accumulates())
    {
        let words = inst.groups().filter(|group| group.len() > 1).flatten();
        let values = words.filter_map(|at| function.operands.all(inst)[at].value());
        values.for_each(|value| is_member[value.index()] = true);
    }
    is_member
}

struct Hoister {
    uses: Vec<u32>,
    /// The loop whose iterations change each value.
    varies_in: Vec<BlockId>,
    hoisted_from: Vec<BlockId>,
    same_as: Vec<Option<Operand>>,
    /// Two of these never become one value, which could not have both their places.
    in_tuple: Vec<bool>,
    moves: Vec<Move>,
    has_changed: bool,
}

/// Whether a value is the result of a move in the loop at hand.
#[derive(Clone, Copy, PartialEq)]
enum Move {
    None,
    Free,
    Pinned,
}

impl Hoister {
    fn hoist(
        &mut self,
        function: &mut Function,
        structure: &Structure,
        header: BlockId,
        mut room: usize,
    ) {
        self.pin_moves(function, structure, header);
        let mut hoisted: Vec<Inst> = Vec::new();
        let Function { blocks, operands, .. } = function;
        for block in &mut blocks[structure.scope(header)] {
            block.phis.iter().for_each(|phi| self.varies_in[phi.dst.data as usize] = header);
            block.insts.retain(|inst| {
                let (dsts, uses) = (operands.dsts(inst), operands.uses(inst));
                let values = || uses.iter().filter_map(|used| used.value());
                let is_movable = !block.cold
                    && operands.effect(inst) == Effect::Pure
                    && dsts.iter().all(|dst| {
                        dst.kind == Kind::Gpr && self.moves[dst.data as usize] != Move::Pinned
                    })
                    && values().all(|value| self.varies_in[value.index()] != header);
                if is_movable {
                    let is_twin = |other: &&Inst| {
                        (other.op, other.mods, dsts.len()) == (inst.op, inst.mods, 1)
                            && operands.uses(other) == uses
                            && !(self.in_tuple[dsts[0].data as usize]
                                && self.in_tuple[operands.dsts(other)[0].data as usize])
                    };
                    if let Some(twin) = hoisted.iter().rev().take(64).find(is_twin) {
                        self.same_as[dsts[0].data as usize] = Some(operands.dsts(twin)[0]);
                        let kept = operands.dsts(twin)[0].data as usize;
                        self.uses[kept] += 1;
                        self.in_tuple[kept] |= self.in_tuple[dsts[0].data as usize];
                        return false;
                    }
                    let freed = values()
                        .filter(|value| {
                            self.hoisted_from[value.index()] == header
                                && self.uses[value.index()] == 1
                        })
                        .count();
                    if let Some(left) = (room + freed).checked_sub(dsts.len()) {
                        room = left;
                        dsts.iter().for_each(|dst| self.hoisted_from[dst.data as usize] = header);
                        hoisted.push(*inst);
                        return false;
                    }
                }
                dsts.iter()
                    .filter_map(|dst| dst.value())
                    .for_each(|value| self.varies_in[value.index()] = header);
                true
            });
        }
        for dst in hoisted.iter().flat_map(|inst| operands.dsts(inst)) {
            self.moves[dst.data as usize] = Move::None;
        }
        self.has_changed |= !hoisted.is_empty();
        function[structure.parent(header)].insts.extend(hoisted);
    }

    /// Marks the values that exist to be in one particular register: those that a phi takes, that a
    /// guarded instruction overwrites, or that complete a tuple. Hoisted, they would need a copy.
    fn pin_moves(&mut self, function: &Function, structure: &Structure, header: BlockId) {
        let (operands, moves) = (&function.operands, &mut self.moves);
        let blocks = &function.blocks[structure.scope(header)];
        let insts = || blocks.iter().flat_map(|block| &block.insts);
        for inst in insts().filter(|inst| inst.is(sass::Opcode::Mov)) {
            operands.dsts(inst)[0].value().inspect(|value| moves[value.index()] = Move::Free);
        }
        let is_move = |moves: &[Move], word: &Operand| {
            word.kind == Kind::Gpr && moves[word.data as usize] != Move::None
        };
        let pin = |moves: &mut [Move], words: &[Operand]| {
            for word in words {
                if is_move(moves, word) {
                    moves[word.data as usize] = Move::Pinned;
                }
            }
        };
        blocks.iter().flat_map(|block| &block.phis).for_each(|phi| pin(moves, &phi.args));
        for inst in insts() {
            pin(moves, operands.olds(inst));
            if inst.joined == 0 && !inst.accumulates() {
                continue;
            }
            for tuple in inst.groups().map(|range| &operands.all(inst)[range]) {
                if !tuple.iter().all(|word| is_move(moves, word)) {
                    pin(moves, tuple);
                }
            }
        }
    }
}
