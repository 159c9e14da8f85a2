//! What an instruction touches and where it may lead, for tools that walk finished code.

use super::abi::INSTRUCTION_BYTES;
use super::{dst_width, is_uniform, src_width};
use crate::OperandKind::{Imm, Pred, Reg, Target, UPred, UReg};
use crate::mods::{Absolute, BranchMode};
use crate::{Instruction, Opcode, Operand, OperandKind, PT, RZ, URZ};

/// A register file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum File {
    General,
    Predicate,
    Uniform,
    UniformPredicate,
}

/// One register of any file, in one dense numbering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register {
    pub file: File,
    pub number: u8,
}

impl Register {
    /// [`Register::index`] is below this.
    pub const COUNT: usize = 352;

    pub fn index(self) -> usize {
        let first = match self.file {
            File::General => 0,
            File::Uniform => 256,
            File::Predicate => 336,
            File::UniformPredicate => 344,
        };
        first + usize::from(self.number)
    }
}

/// How an instruction touches a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touch {
    Guard,
    Read,
    Write,
}

/// Calls `visit` for each register that the instruction reads, then for each that it writes.
pub fn visit_registers(instruction: &Instruction, mut visit: impl FnMut(Register, Touch)) {
    let Instruction { opcode, mods, guard, ref dsts, ref srcs, .. } = *instruction;
    let mut tuple = |kind: OperandKind, width: &dyn Fn() -> u8, touch| {
        let (file, first, end) = match kind {
            Reg(first) => (File::General, first, RZ),
            UReg(first) => (File::Uniform, first, URZ),
            Pred(first) => (File::Predicate, first, PT),
            UPred(first) => (File::UniformPredicate, first, PT),
            _ => return,
        };
        let numbers = first..first.saturating_add(width()).min(end);
        numbers.for_each(|number| visit(Register { file, number }, touch));
    };
    tuple(guard.kind, &|| 1, Touch::Guard);
    for (index, source) in srcs.iter().enumerate() {
        tuple(source.kind, &|| src_width(opcode, mods, index), Touch::Read);
    }
    if matches!(opcode, Opcode::P2r | Opcode::Up2ur | Opcode::R2p | Opcode::Ur2up) {
        let predicate = if is_uniform(opcode) { UPred } else { Pred };
        let touch = if dsts.is_empty() { Touch::Write } else { Touch::Read };
        let mask = if let Some(Imm(mask)) = srcs.get(1).map(|mask| mask.kind) { mask } else { !0 };
        (0..PT).filter(|n| mask >> n & 1 != 0).for_each(|n| tuple(predicate(n), &|| 1, touch));
    }
    for (index, result) in dsts.iter().enumerate() {
        tuple(result.kind, &|| dst_width(opcode, mods, index), Touch::Write);
    }
}

/// The address that the instruction at `address` names relative to itself. It may lie anywhere.
pub fn target(instruction: &Instruction, address: u64) -> Option<u64> {
    instruction.srcs.iter().find_map(|operand| match operand.kind {
        Target(offset) if !instruction.mods.has(Absolute) => {
            Some(address.wrapping_add(INSTRUCTION_BYTES.into()).wrapping_add_signed(offset))
        }
        _ => None,
    })
}

/// How an instruction leaves the straight line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Jump {
    /// To its [`target`].
    Direct,
    /// To an address in a register.
    Indirect,
    Call,
    Return,
    /// The thread ends.
    End,
}

pub fn jump(instruction: &Instruction) -> Option<Jump> {
    Some(match instruction.opcode {
        Opcode::Bra => Jump::Direct,
        Opcode::Brx | Opcode::Brxu => Jump::Indirect,
        Opcode::Call => Jump::Call,
        Opcode::Ret => Jump::Return,
        Opcode::Exit => Jump::End,
        Opcode::Bpt if instruction.srcs.first().is_none_or(|&code| code == Operand::imm(1)) => {
            Jump::End
        }
        _ => return None,
    })
}

/// Whether some thread may reach the next instruction, be it after a call.
pub fn falls_through(instruction: &Instruction) -> bool {
    let may_fail = |operand: &Operand| match operand.kind {
        Pred(number) | UPred(number) => number != PT || operand.neg,
        _ => false,
    };
    match jump(instruction) {
        None | Some(Jump::Call) => true,
        Some(Jump::Direct) if !instruction.mods.has(BranchMode::Plain) => true,
        Some(_) => may_fail(&instruction.guard) || instruction.srcs.iter().any(may_fail),
    }
}

pub fn is_warpgroup_product(opcode: Opcode) -> bool {
    matches!(opcode, Opcode::Hgmma | Opcode::Qgmma | Opcode::Igmma | Opcode::Bgmma)
}
