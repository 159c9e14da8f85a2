//! The instructions that move a word within a file, and between a file and the next.

use ir::{File, Inst, Op, Operand, Operands};
use sass::mods::{Compare, Lut};
use sass::{Mods, Opcode};

use crate::truth_table::{INPUTS, XOR};

/// Makes the moves of one file.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub file: File,
    pub origin: u32,
}

impl Transfer {
    pub fn spill_file(self) -> File {
        if self.file == File::Pred { File::Gpr } else { File::Slot }
    }

    pub fn register(self, number: u8) -> Operand {
        Operand::new(self.file.into(), number.into())
    }

    pub fn copy(self, operands: &mut Operands, dst: Operand, src: Operand) -> Inst {
        match self.file {
            File::Pred => operands.make(
                Opcode::Plop3,
                Mods::of(Lut(INPUTS[0])),
                &[dst],
                &[src, Operand::TRUE, Operand::TRUE],
                self.origin,
            ),
            _ => operands.make(Opcode::Mov, Mods::NONE, &[dst], &[src], self.origin),
        }
    }

    /// Exchanges two registers without a third.
    pub fn swap(self, operands: &mut Operands, a: Operand, b: Operand) -> [Inst; 3] {
        let (opcode, filler) = if self.file == File::Pred {
            (Opcode::Plop3, Operand::TRUE)
        } else {
            (Opcode::Lop3, Operand::ZERO)
        };
        [a, b, a].map(|dst| {
            operands.make(opcode, Mods::of(Lut(XOR)), &[dst], &[a, b, filler], self.origin)
        })
    }

    pub fn spill(self, operands: &mut Operands, twin: Operand, register: Operand) -> Inst {
        match self.file {
            File::Pred => operands.make(
                Opcode::Sel,
                Mods::NONE,
                &[twin],
                &[Operand::ZERO, Operand::imm(1), register.negated()],
                self.origin,
            ),
            _ => operands.make(Op::Spill, Mods::NONE, &[twin], &[register], self.origin),
        }
    }

    /// `source` is a twin in the next file, or the constant that the value is.
    pub fn reload(self, operands: &mut Operands, register: Operand, source: Operand) -> Inst {
        match self.file {
            File::Pred => operands.make(
                Opcode::Isetp,
                Mods::of(Compare::Ne),
                &[register],
                &[source, Operand::ZERO],
                self.origin,
            ),
            _ if source.is_value() => {
                operands.make(Op::Reload, Mods::NONE, &[register], &[source], self.origin)
            }
            _ => self.copy(operands, register, source),
        }
    }
}
