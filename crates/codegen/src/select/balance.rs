//! Spreads moves, additions and shifts over the two pipes that can do them.
//!
//! The integer pipe and the multiplier each take a warp every other cycle, so code that keeps to
//! one of them runs at half the rate. Needs legal instructions. Linear.

use ir::{Function, Inst, Kind, Op, Operand, Operands};
use sass::sm90::timing::{self, Pipe};
use sass::{Chip, Mods, Opcode};

use super::Sources;

const ZERO: Operand = Operand::ZERO;

/// The cycles for which each pipe is busy.
#[derive(Default)]
pub struct Load {
    pub integer: i64,
    pub multiplier: i64,
}

impl Load {
    pub fn add(&mut self, chip: Chip, inst: &Inst) {
        let Op::Hw(opcode) = inst.op else { return };
        match timing::pipe(opcode, inst.mods) {
            Pipe::Alu => self.integer += 2,
            Pipe::Imad | Pipe::Half => self.multiplier += 2,
            // By the counters of an H100, the integer pipe loses a turn to it too.
            Pipe::ImadWide => {
                (self.multiplier, self.integer) = (self.multiplier + 4, self.integer + 2)
            }
            // Up to sm_80 floats have no pipe beside the multiplier.
            Pipe::Fma => self.multiplier += i64::from(chip.issue_interval(Pipe::Fma)),
            _ => {}
        }
    }
}

pub fn balance_pipes(function: &mut Function) {
    let has_viadd = function.chip.has(Opcode::Viadd);
    let other_form = |operands: &Operands, inst: &Inst| {
        other_form(operands, inst).filter(|&(opcode, _)| has_viadd || opcode != Opcode::Viadd)
    };
    let chip = function.chip;
    let Function { blocks, operands, .. } = function;
    for block in blocks {
        // The load is of what only one pipe can do.
        let (mut load, mut flexible) = (Load::default(), 0i64);
        for inst in &block.insts {
            match other_form(operands, inst) {
                Some(_) => flexible += 1,
                None => load.add(chip, inst),
            }
        }
        let for_multiplier =
            ((load.integer + 2 * flexible - load.multiplier) / 4).clamp(0, flexible);
        let mut owed = flexible / 2;
        for inst in &mut block.insts {
            let Some((opcode, srcs)) = other_form(operands, inst) else { continue };
            owed += for_multiplier;
            let wants_multiplier = owed >= flexible;
            owed -= if wants_multiplier { flexible } else { 0 };
            if wants_multiplier == matches!(opcode, Opcode::Imad | Opcode::Viadd) {
                operands.rewrite(inst, opcode, Mods::NONE, &srcs);
            }
        }
    }
}

/// The same work on the other pipe.
fn other_form(operands: &Operands, inst: &Inst) -> Option<(Opcode, Sources)> {
    if inst.mods != Mods::NONE || inst.dst_count() != 1 || inst.is_guarded() {
        return None;
    }
    let is_register = |operand: Operand| operand.kind == Kind::Gpr || operand == ZERO;
    let one = Operand::imm(1);
    let (opcode, srcs): (_, &[Operand]) = match (inst.op, operands.srcs(inst)) {
        (Op::Hw(Opcode::Mov), &[src]) if src.kind != Kind::Undef => {
            (Opcode::Imad, &[ZERO, ZERO, src])
        }
        (Op::Hw(Opcode::Iadd3), &[a, b, ZERO]) if is_register(b) && !a.neg => {
            (Opcode::Imad, &[a, one, b])
        }
        (Op::Hw(Opcode::Iadd3), &[a, b, ZERO]) if is_register(b) && !b.neg => {
            (Opcode::Imad, &[b, one, a])
        }
        (Op::Hw(Opcode::Iadd3), &[a, b, ZERO]) if !a.neg && !b.neg => (Opcode::Viadd, &[a, b]),
        (Op::Hw(Opcode::Imad), &[ZERO, ZERO, src]) if !src.neg => (Opcode::Mov, &[src]),
        (Op::Hw(Opcode::Imad), &[a, factor, c]) if factor == one => (Opcode::Iadd3, &[a, c, ZERO]),
        (Op::Hw(Opcode::Imad), &[a, factor, c]) => {
            let factor = factor.as_imm().filter(|factor| factor.is_power_of_two())?;
            (Opcode::Lea, &[a, c, ZERO, Operand::imm(factor.trailing_zeros())])
        }
        (Op::Hw(Opcode::Lea), &[a, b, ZERO, count]) if is_register(b) && !a.neg => {
            (Opcode::Imad, &[a, Operand::imm(1 << count.data), b])
        }
        _ => return None,
    };
    Some((opcode, srcs.iter().copied().collect()))
}
