//! Has one thread do an atomic addition for its whole warp.
//!
//! Applies where address and addend are the same for a whole block whatever path leads there, as
//! for a counter. The memory system would take such additions one at a time. Needs SSA. Linear.

use ir::{Effect, File, Function, Inst, Op, Operand};
use sass::mods::{AtomOp, AtomType, Compare, Lut, ShflMode, VoteMode};
use sass::sm90::abi;
use sass::{Mods, Opcode, SpecialReg};

use crate::truth_table;

const ZERO: Operand = Operand::ZERO;

fn is_addition(inst: &Inst) -> bool {
    matches!(inst.op, Op::Hw(Opcode::Atomg | Opcode::Red | Opcode::Atoms))
        && inst.mods.has(AtomOp::Add)
        && matches!(inst.mods.get(), AtomType::U32 | AtomType::S32)
        && inst.dst_count() <= 1
}

pub fn aggregate_atomics(function: &mut Function) {
    if !function.blocks.iter().flat_map(|block| &block.insts).any(is_addition) {
        return;
    }
    let mut is_common = vec![false; function.value_count()];
    for id in function.block_ids() {
        let mut writer = Writer { output: Vec::new(), origin: 0, function };
        for inst in std::mem::take(&mut writer.function[id].insts) {
            let operands = &writer.function.operands;
            let reads_common = operands
                .srcs(&inst)
                .iter()
                .all(|src| src.value().is_none_or(|value| is_common[value.index()]));
            if reads_common && is_addition(&inst) {
                writer.aggregate(&inst);
                continue;
            }
            if reads_common
                && !inst.is_guarded()
                && !inst.is(Opcode::S2r)
                && operands.effect(&inst) == Effect::Pure
            {
                operands
                    .dsts(&inst)
                    .iter()
                    .filter_map(|dst| dst.value())
                    .for_each(|value| is_common[value.index()] = true);
            }
            writer.output.push(inst);
        }
        function[id].insts = writer.output;
    }
}

struct Writer<'a> {
    function: &'a mut Function,
    output: Vec<Inst>,
    origin: u32,
}

impl Writer<'_> {
    fn emit(&mut self, opcode: Opcode, mods: Mods, dsts: &[Operand], srcs: &[Operand]) {
        self.output.push(self.function.operands.make(opcode, mods, dsts, srcs, self.origin));
    }

    fn compute(&mut self, file: File, opcode: Opcode, mods: Mods, srcs: &[Operand]) -> Operand {
        let dst = self.function.new_value(file);
        self.emit(opcode, mods, &[dst], srcs);
        dst
    }

    fn word(&mut self, opcode: Opcode, srcs: &[Operand]) -> Operand {
        self.compute(File::Gpr, opcode, Mods::NONE, srcs)
    }

    fn aggregate(&mut self, inst: &Inst) {
        self.origin = inst.origin;
        let operands = &self.function.operands;
        let (guard, addend) = (operands.guard(inst), operands.srcs(inst)[ir::address::DATA]);
        let result = operands.dsts(inst).first().copied().filter(|result| result.is_value());
        let old = operands.olds(inst).first().copied().unwrap_or(Operand::UNDEF);

        let takers = self.compute(File::Gpr, Opcode::Vote, Mods::of(VoteMode::Any), &[guard]);
        let (leader, count) =
            (self.word(Opcode::Flo, &[takers]), self.word(Opcode::Popc, &[takers]));
        let lane = self.word(Opcode::S2r, &[Operand::imm(SpecialReg::LaneId as u32)]);
        let leads = self.compute(File::Pred, Opcode::Isetp, Mods::of(Compare::Eq), &[lane, leader]);
        let total = self.word(Opcode::Imad, &[count, addend, ZERO]);
        let before = result.map_or(Operand::UNDEF, |_| self.function.new_value(File::Gpr));

        let operands = &mut self.function.operands;
        let mut atomic = operands.duplicate(inst);
        operands.dsts_mut(&atomic).fill(before);
        operands.srcs_mut(&atomic)[ir::address::DATA] = total;
        operands.set_guard(&mut atomic, leads, &[Operand::UNDEF][..inst.dst_count()]);
        self.output.push(atomic);

        let Some(result) = result else { return };
        let lower_lanes = self.word(Opcode::S2r, &[Operand::imm(SpecialReg::LtMask as u32)]);
        let ahead = self.compute(
            File::Gpr,
            Opcode::Lop3,
            Mods::of(Lut(truth_table::AND)),
            &[takers, lower_lanes, ZERO],
        );
        let rank = self.word(Opcode::Popc, &[ahead]);
        let whole_warp = Operand::imm(abi::WARP_SIZE - 1);
        let base = self.compute(
            File::Gpr,
            Opcode::Shfl,
            Mods::of(ShflMode::Idx),
            &[before, leader, whole_warp],
        );
        let own = self.word(Opcode::Imad, &[rank, addend, base]);
        self.emit(Opcode::Sel, Mods::NONE, &[result], &[own, old, guard]);
    }
}
