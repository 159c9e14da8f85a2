//! Builds a function block by block, before SSA form: a value may be written any number of times.

use std::collections::BTreeMap;

use sass::mods::{Absolute, Compare};
use sass::{Mods, Opcode, sm90::abi};

use crate::{BlockId, File, Function, Inst, Op, Operand};

/// The most targets that a cubin can list for one branch.
const MAX_TABLE: usize = 16_380;

/// Appends instructions to a current block. A block that is never ended ends the thread, and
/// blocks that cannot be reached are harmless.
pub struct Builder {
    pub function: Function,
    /// The source offset given to new instructions.
    pub origin: u32,
    current: BlockId,
}

impl Builder {
    pub fn new(name: &str) -> Builder {
        let mut function = Function { name: name.to_owned(), ..Function::default() };
        let current = function.new_block();
        Builder { function, origin: 0, current }
    }

    pub fn chip(&self) -> sass::Chip {
        self.function.chip
    }

    pub fn finish(self) -> Function {
        self.function
    }

    pub fn gpr(&mut self) -> Operand {
        self.function.new_value(File::Gpr)
    }

    pub fn pair(&mut self) -> [Operand; 2] {
        [self.gpr(), self.gpr()]
    }

    pub fn pred(&mut self) -> Operand {
        self.function.new_value(File::Pred)
    }

    /// All sources are read before any destination is written.
    pub fn emit(
        &mut self,
        op: impl Into<Op>,
        mods: Mods,
        dsts: &[Operand],
        srcs: &[Operand],
    ) -> &mut Inst {
        self.emit_if(Operand::TRUE, op, mods, dsts, srcs)
    }

    /// Emits an instruction that leaves its destinations alone where `guard` fails.
    ///
    /// This is for memory accesses and exits. Arithmetic is better computed into fresh values
    /// and selected, which the optimiser can see through.
    pub fn emit_if(
        &mut self,
        guard: Operand,
        op: impl Into<Op>,
        mods: Mods,
        dsts: &[Operand],
        srcs: &[Operand],
    ) -> &mut Inst {
        let mut inst = self.function.operands.make(op, mods, dsts, srcs, self.origin);
        if guard != Operand::TRUE {
            self.function.operands.set_guard(&mut inst, guard, dsts);
        }
        let insts = &mut self.function[self.current].insts;
        let at = insts.len();
        insts.push(inst);
        &mut insts[at]
    }

    /// Emits an instruction that adds to `olds`, in the registers of its results.
    pub fn accumulate(
        &mut self,
        opcode: Opcode,
        mods: Mods,
        dsts: &[Operand],
        srcs: &[Operand],
        olds: &[Operand],
    ) {
        let mut inst = self.function.operands.make(opcode, mods, dsts, srcs, self.origin);
        self.function.operands.set_accumulator(&mut inst, olds);
        self.function[self.current].insts.push(inst);
    }

    /// Emits an instruction whose result is a fresh word.
    pub fn word(&mut self, op: impl Into<Op>, mods: Mods, srcs: &[Operand]) -> Operand {
        let dst = self.gpr();
        self.emit(op, mods, &[dst], srcs);
        dst
    }

    /// Emits an instruction whose result is a fresh pair of words.
    pub fn wide(&mut self, op: impl Into<Op>, mods: Mods, srcs: &[Operand]) -> [Operand; 2] {
        let dsts = self.pair();
        self.emit(op, mods, &dsts, srcs);
        dsts
    }

    /// Emits an instruction whose result is a fresh predicate.
    pub fn test(&mut self, op: impl Into<Op>, mods: Mods, srcs: &[Operand]) -> Operand {
        let dst = self.pred();
        self.emit(op, mods, &[dst], srcs);
        dst
    }

    pub fn copy(&mut self, dst: Operand, src: Operand) {
        self.emit(Op::Copy, Mods::NONE, &[dst], &[src]);
    }

    pub fn new_block(&mut self) -> BlockId {
        self.function.new_block()
    }

    pub fn new_cold_block(&mut self) -> BlockId {
        let block = self.new_block();
        self.function[block].cold = true;
        block
    }

    pub fn current_block(&self) -> BlockId {
        self.current
    }

    pub fn continue_in(&mut self, block: BlockId) {
        self.current = block;
    }

    pub fn jump(&mut self, target: BlockId) {
        self.function[self.current].succs = [target][..].into();
    }

    pub fn branch(&mut self, condition: Operand, taken: BlockId, not_taken: BlockId) {
        match condition.as_boolean() {
            Some(holds) => self.jump(if holds { taken } else { not_taken }),
            None if taken == not_taken => self.jump(taken),
            None => {
                self.emit(Op::Branch, Mods::NONE, &[], &[condition]);
                self.function[self.current].succs = [taken, not_taken][..].into();
            }
        }
    }

    /// Goes to `targets[index]`.
    pub fn switch(&mut self, index: Operand, targets: &[BlockId]) {
        self.switch_from(index, 0, targets);
    }

    /// Goes to `targets[index - first]`: by one table, after halving what is too long for one.
    fn switch_from(&mut self, index: Operand, first: u32, targets: &[BlockId]) {
        if targets.iter().all(|&target| target == targets[0]) {
            self.function[self.current].succs = targets.first().into_iter().copied().collect();
            return;
        }
        if targets.len() > MAX_TABLE || !self.function.has_own_bank() {
            let (low, high) = targets.split_at(targets.len() / 2);
            let (middle, sides) = (first + low.len() as u32, [self.new_block(), self.new_block()]);
            let is_low =
                self.test(Opcode::Isetp, Mods::of(Compare::Lt), &[index, Operand::imm(middle)]);
            self.branch(is_low, sides[0], sides[1]);
            for (side, (first, targets)) in sides.into_iter().zip([(first, low), (middle, high)]) {
                self.continue_in(side);
                self.switch_from(index, first, targets);
            }
            return;
        }
        let is_banked =
            (self.function.jump_table.len() + targets.len()) * 4 <= abi::BANK_BYTES as usize;
        let table =
            if is_banked { &mut self.function.jump_table } else { &mut self.function.ladder };
        let start = table.len();
        let mut succs = Vec::new();
        let mut positions = BTreeMap::new();
        for &target in targets {
            let position = *positions.entry(target).or_insert_with(|| {
                succs.push(target);
                succs.len() as u32 - 1
            });
            table.push(position);
        }
        let step = if is_banked { 4 } else { abi::INSTRUCTION_BYTES };
        let skipped = Operand::imm(first.wrapping_mul(step).wrapping_neg());
        let mut offset = self.word(Opcode::Imad, Mods::NONE, &[index, Operand::imm(step), skipped]);
        if is_banked {
            offset = self.word(
                Opcode::Ldc,
                Mods::NONE,
                &[offset, Operand::constant(abi::KERNEL_BANK, start as u16 * 4)],
            );
        }
        let entries = [Operand::imm(start as u32), Operand::imm(targets.len() as u32)];
        self.emit(
            Op::Switch,
            Mods::NONE.with_if(is_banked, Absolute),
            &[],
            &[offset, Operand::ZERO, entries[0], entries[1]],
        );
        self.function[self.current].succs = succs.into();
    }
}
