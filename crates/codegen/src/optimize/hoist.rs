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

/// Returns whether anything may have changed.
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
}

impl Hoister {
    fn hoist(
        &mut self,
        function: &mut Function,
        structure: &Structure,
        header: BlockId,
        mut room: usize,
    ) {
        let pinned = self.pinned_moves(function, structure, header);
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
                        dst.kind == Kind::Gpr && pinned.binary_search(&dst.data).is_err()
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
        function[structure.parent(header)].insts.extend(hoisted);
    }

    /// The values that exist to be in one particular register: those that a phi takes, that a
    /// guarded instruction overwrites, or that complete a tuple. Hoisted, they would need a copy.
    fn pinned_moves(
        &self,
        function: &Function,
        structure: &Structure,
        header: BlockId,
    ) -> Vec<u32> {
        let operands = &function.operands;
        let blocks = &function.blocks[structure.scope(header)];
        let is_constant_move = |inst: &&Inst| inst.is(sass::Opcode::Mov);
        let mut moves: Vec<u32> = blocks
            .iter()
            .flat_map(|block| &block.insts)
            .filter(is_constant_move)
            .map(|inst| operands.dsts(inst)[0].data)
            .collect();
        moves.sort_unstable();
        let is_move = |operand: &Operand| {
            operand.kind == Kind::Gpr && moves.binary_search(&operand.data).is_ok()
        };
        let mut pinned = Vec::new();
        for block in blocks {
            pinned.extend(
                block
                    .phis
                    .iter()
                    .flat_map(|phi| &phi.args)
                    .filter(|arg| is_move(arg))
                    .map(|arg| arg.data),
            );
            for inst in &block.insts {
                pinned.extend(
                    operands.olds(inst).iter().filter(|old| is_move(old)).map(|old| old.data),
                );
                for tuple in inst
                    .groups()
                    .map(|range| &operands.all(inst)[range])
                    .filter(|tuple| !tuple.iter().all(is_move))
                {
                    pinned.extend(tuple.iter().filter(|word| is_move(word)).map(|word| word.data));
                }
            }
        }
        pinned.sort_unstable();
        pinned
    }
}
