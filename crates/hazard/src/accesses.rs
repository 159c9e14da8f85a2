//! The registers that an instruction reads and writes, from its operands alone.

use emu::latency::{Pipe, Unit};
use emu::{Register, RegisterSet};
use sass::{Instruction, Opcode, Operand, OperandKind, PT, RZ, sm90};

#[derive(Clone, Copy, Default)]
pub struct Accesses {
    pub reads: RegisterSet,
    /// The guard and the condition of a branch, which all threads read early.
    pub conditions: RegisterSet,
    pub writes: RegisterSet,
}

/// The register that `operand` names, `word` places on.
pub fn register(operand: Operand, word: u8) -> Option<Register> {
    let within = |first: u8, end: u8| first.checked_add(word).filter(|&number| number < end);
    match operand.kind {
        OperandKind::Reg(first) => within(first, RZ).map(Register::General),
        OperandKind::UReg(first) => {
            within(first, sm90::abi::UNIFORM_REGISTERS).map(Register::Uniform)
        }
        OperandKind::Pred(first) => within(first, PT).map(Register::Predicate),
        OperandKind::UPred(first) => within(first, PT).map(Register::UniformPredicate),
        _ => None,
    }
}

fn insert(set: &mut RegisterSet, operand: Operand, width: u8) {
    (0..width).filter_map(|word| register(operand, word)).for_each(|named| set.insert(named));
}

impl Accesses {
    pub fn of(instruction: &Instruction, unit: Unit) -> Self {
        let Instruction { opcode, mods, .. } = *instruction;
        let is_control = unit == Unit::Fixed(Pipe::Control);
        let mut all = Self::default();
        insert(&mut all.conditions, instruction.guard, 1);
        for (index, &source) in instruction.srcs.iter().enumerate() {
            match source.kind {
                OperandKind::Pred(_) | OperandKind::UPred(_) if is_control => {
                    insert(&mut all.conditions, source, 1)
                }
                _ => insert(&mut all.reads, source, sm90::src_width(opcode, mods, index)),
            }
        }
        for (index, &result) in instruction.dsts.iter().enumerate() {
            insert(&mut all.writes, result, sm90::dst_width(opcode, mods, index));
        }
        if sass::sm90::effects::is_warpgroup_product(opcode)
            && register(instruction.srcs[0], 0).is_some()
        {
            // With A in registers, the first of the two descriptors means nothing.
            let mut unused = RegisterSet::default();
            insert(&mut unused, instruction.srcs[1], 2);
            all.reads = all.reads - unused;
        }
        let (set, file): (_, fn(u8) -> Register) = match opcode {
            Opcode::P2r => (&mut all.reads, Register::Predicate),
            Opcode::R2p => (&mut all.writes, Register::Predicate),
            Opcode::Up2ur => (&mut all.reads, Register::UniformPredicate),
            Opcode::Ur2up => (&mut all.writes, Register::UniformPredicate),
            _ => return all,
        };
        let mask = if let OperandKind::Imm(mask) = instruction.srcs[1].kind { mask } else { !0 };
        (0..PT).filter(|n| mask >> n & 1 != 0).for_each(|n| set.insert(file(n)));
        all
    }
}
