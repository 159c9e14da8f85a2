//! Drops the taking of turns in code that only one thread of a warp can reach.
//!
//! Needs simplified SSA, after if-conversion: what a warp runs once for all its threads must keep
//! its branch. A bulk copy loops until `Elect` has chosen each thread. Behind a test for one lane,
//! or for the leader of an `elect.sync`, the first round is the last. Such a leader changes only
//! when it has exited, unlike the lowest active lane. Linear.

use ir::{Function, Inst, Op, Operand};
use sass::mods::{Compare, Lut, Signed};
use sass::{Mods, Opcode, SpecialReg};

use crate::analysis::{Definitions, reads_position};
use crate::cfg::Structure;
use crate::truth_table::INPUTS;

/// How many steps of logic may lie between the test and the branch.
const MAX_DEPTH: u32 = 3;

/// Returns whether anything changed.
pub fn drop_lone_elections(function: &mut Function, structure: &Structure) -> bool {
    if !function.takes_turns {
        return false;
    }
    let mut definitions = Definitions::new(function);
    let (mut ends_lone, mut has_changed) = (vec![false; function.blocks.len()], false);
    for id in function.block_ids() {
        let mut is_lone = match function[id].preds[..] {
            [] => false,
            [pred] => {
                let branch = function[pred].insts.last().filter(|inst| inst.op == Op::Branch);
                ends_lone[pred.index()]
                    || branch.is_some_and(|branch| {
                        let is_other_side = function[pred].succs[0] != id;
                        let holds = function.operands.srcs(branch)[0].negated_if(is_other_side);
                        Lanes { function, definitions: &definitions }.is_one(holds, MAX_DEPTH)
                    })
            }
            // Each way in may bring another thread.
            _ => ends_lone[structure.parent(id).index()],
        };
        for at in 0..function[id].insts.len() {
            let inst = function[id].insts[at];
            definitions.record(&function.operands, inst, id);
            if inst.is(Opcode::Exit) && inst.is_guarded() {
                let stays = function.operands.guard(&inst).negated();
                is_lone |= Lanes { function, definitions: &definitions }.is_one(stays, MAX_DEPTH);
            } else if inst.is(Opcode::Elect) && is_lone {
                let inst = &mut function.blocks[id.index()].insts[at];
                function.operands.rewrite(inst, Op::Copy, Mods::NONE, &[Operand::TRUE]);
                has_changed = true;
            }
        }
        ends_lone[id.index()] = is_lone;
    }
    has_changed
}

struct Lanes<'a> {
    function: &'a Function,
    definitions: &'a Definitions,
}

impl Lanes<'_> {
    /// Whether `holds` is only ever true for one living thread of a warp.
    fn is_one(&self, holds: Operand, depth: u32) -> bool {
        let Some(inst) = self.definitions.of(holds).filter(|it| it.dst_count() == 1) else {
            return false;
        };
        match (inst.op, self.function.operands.srcs(&inst)) {
            (Op::Hw(Opcode::Isetp), &[a, b]) => {
                let equality = if holds.neg { Compare::Ne } else { Compare::Eq };
                inst.mods.without(Signed) == Mods::of(equality)
                    && [(a, b), (b, a)].iter().any(|&(lane, fixed)| self.names_lane(lane, fixed))
            }
            (Op::Hw(Opcode::Plop3), srcs) if depth > 0 => {
                let table = inst.mods.get::<Lut>().0 ^ if holds.neg { u8::MAX } else { 0 };
                srcs.iter().zip(INPUTS).any(|(&src, input)| {
                    (table & !input == 0 && self.is_one(src, depth - 1))
                        || (table & input == 0 && self.is_one(src.negated(), depth - 1))
                })
            }
            _ => false,
        }
    }

    /// Whether `own` differs in each lane, and `fixed` picks the same one every time.
    fn names_lane(&self, own: Operand, fixed: Operand) -> bool {
        let operands = &self.function.operands;
        let Some(read) = self.made_by(own, Opcode::S2r) else { return false };
        let is_lane = operands.srcs(&read)[0].data == SpecialReg::LaneId as u32;
        let is_position = self.function.warps_lie_in_rows && reads_position(operands, &read);
        let is_leader = || {
            self.made_by(fixed, Opcode::Flo)
                .and_then(|find| self.made_by(operands.srcs(&find)[0], Opcode::Brev))
                .and_then(|reverse| self.made_by(operands.srcs(&reverse)[0], Opcode::Vote))
                .is_some_and(|vote| self.function.elections.contains(&vote.origin))
        };
        if fixed.as_imm().is_some() { is_lane || is_position } else { is_lane && is_leader() }
    }

    fn made_by(&self, word: Operand, opcode: Opcode) -> Option<Inst> {
        self.definitions.of(word).filter(|inst| inst.is(opcode) && word.is_bare())
    }
}
