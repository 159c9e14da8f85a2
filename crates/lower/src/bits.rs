//! Logic, shifts, bit fields and bit counts.

use ir::{Builder, Operand};
use ptx::{Flag, Mode, Opcode as Ptx, Operation, Type};
use sass::mods::{Compare, High, PrmtMode, Right, ShiftAmount, Wrap};
use sass::{Mods, Opcode};

use crate::lowerer::{Lowerer, Statement};
use crate::words::{A, B, ONES, Pair, Words, ZERO, imm, low_mask, signedness, single};

/// The truth table of `.and`, `.or` or `.xor`.
pub(crate) fn table_of(operation: Operation) -> u8 {
    match operation {
        Operation::And => A & B,
        Operation::Or => A | B,
        _ => A ^ B,
    }
}

impl Lowerer<'_> {
    pub fn logic(&mut self, s: Statement) {
        let ty = s.modifiers.ty();
        let table = match s.opcode {
            Ptx::And => A & B,
            Ptx::Or => A | B,
            Ptx::Xor => A ^ B,
            _ => !A,
        };
        let (x, y) = (&s.operands[1], s.operands.get(2).unwrap_or(&ptx::Operand::Imm(0)));
        let mut result = [Operand::UNDEF; 2];
        if ty == Type::Pred {
            let (x, y) = (self.predicate(x), self.predicate(y));
            result[0] =
                if s.opcode == Ptx::Not { x.negated() } else { self.b.pred_logic(table, x, y) };
        } else if s.opcode == Ptx::Cnot {
            let [low, high] = self.extended(x, ty);
            let any = if ty.bits() == 64 { self.b.logic(A | B, low, high, ZERO) } else { low };
            let nonzero = self.b.nonzero(any);
            result = [self.b.select(nonzero, ZERO, imm(1)), ZERO];
        } else {
            let (x, y) = (self.source(x), self.source(y));
            result[0] = self.b.logic(table, x[0], y[0], ZERO);
            if ty.bits() == 64 {
                result[1] = self.b.logic(table, x[1], y[1], ZERO);
            }
        }
        self.write(&s.operands[0], result);
    }

    pub fn lop3(&mut self, s: Statement) {
        let [x, y, z, table] = [1, 2, 3, 4].map(|i| self.word(&s.operands[i]));
        let result = self.b.logic(table.data as u8, x, y, z);
        let Some(operation) = s.modifiers.operation() else {
            return self.write(&s.operands[0], single(result));
        };
        let (nonzero, other) = (self.b.nonzero(result), self.predicate(&s.operands[5]));
        let combined = self.b.pred_logic(table_of(operation), nonzero, other);
        self.write_both(&s.operands[0], [result, combined]);
    }

    pub fn bits(&mut self, s: Statement) {
        let mut sources = [[ZERO; 2]; 4];
        for (source, operand) in sources.iter_mut().zip(&s.operands[1..]) {
            *source = self.source(operand);
        }
        let result = match s.modifiers.ty().bits() {
            64 => on_pairs(&mut self.b, s, sources),
            _ => single(on_words(&mut self.b, s, sources.map(|source| source[0]))),
        };
        self.write(&s.operands[0], result);
    }
}

fn on_words(b: &mut Builder, s: Statement, [x, y, z, w]: [Operand; 4]) -> Operand {
    let (ty, mode) = (s.modifiers.ty(), s.modifiers.mode());
    let signed = ty.is_signed();
    let wraps = s.modifiers.has(Flag::Wrap);
    match s.opcode {
        Ptx::Shl => b.shl(x, y),
        Ptx::Shr => {
            let x = b.extend(x, ty.bits(), signed);
            b.shr(signed, x, y)
        }
        Ptx::Shf => {
            let direction = if mode == Some(Mode::Left) { Mods::of(High) } else { Mods::of(Right) };
            b.word(Opcode::Shf, direction.with_if(wraps, Wrap), &[x, z, y])
        }
        Ptx::Popc => b.unary(Opcode::Popc, x),
        Ptx::Brev => b.unary(Opcode::Brev, x),
        Ptx::Clz => {
            let highest = b.unary(Opcode::Flo, x);
            b.sub(imm(31), highest)
        }
        Ptx::Bfind => b.word(
            Opcode::Flo,
            signedness(signed).with_if(s.modifiers.has(Flag::ShiftAmt), ShiftAmount),
            &[x],
        ),
        Ptx::Szext => b.word(Opcode::Sgxt, signedness(signed).with_if(wraps, Wrap), &[x, y]),
        Ptx::Bmsk => b.word(Opcode::Bmsk, Mods::NONE.with_if(wraps, Wrap), &[x, y]),
        Ptx::Fns => find_nth_set(b, x, y, z),
        Ptx::Bfe => {
            let [position, length] = [y, z].map(|operand| b.extend(operand, 8, false));
            let shifted = b.shr(signed, x, position);
            match length.as_imm() {
                Some(length) if !signed => b.and(shifted, imm(low_mask(length))),
                _ => b.word(Opcode::Sgxt, signedness(signed), &[shifted, length]),
            }
        }
        Ptx::Bfi => {
            let [position, length] = [z, w].map(|operand| b.extend(operand, 8, false));
            let mask = match (position.as_imm(), length.as_imm()) {
                (Some(position), Some(length)) => {
                    imm(low_mask(length).checked_shl(position).unwrap_or(0))
                }
                _ => b.word(Opcode::Bmsk, Mods::NONE, &[position, length]),
            };
            let shifted = b.shl(x, position);
            b.merge(shifted, mask, y)
        }
        _ => {
            let mode = match mode {
                Some(Mode::F4e) => PrmtMode::F4e,
                Some(Mode::B4e) => PrmtMode::B4e,
                Some(Mode::Rc8) => PrmtMode::Rc8,
                Some(Mode::Ecl) => PrmtMode::Ecl,
                Some(Mode::Ecr) => PrmtMode::Ecr,
                Some(Mode::Rc16) => PrmtMode::Rc16,
                _ => PrmtMode::Index,
            };
            b.word(
                Opcode::Prmt,
                Mods::of(mode),
                &[x, z.as_imm().map_or(z, |selector| imm(selector & 0xffff)), y],
            )
        }
    }
}

fn on_pairs(b: &mut Builder, s: Statement, [x, y, z, w]: [Pair; 4]) -> Pair {
    let signed = s.modifiers.ty().is_signed();
    match s.opcode {
        Ptx::Shl => b.shl64(x, y[0]),
        Ptx::Shr => b.shr64(signed, x, y[0]),
        Ptx::Brev => [x[1], x[0]].map(|word| b.unary(Opcode::Brev, word)),
        Ptx::Popc => {
            let [low, high] = x.map(|word| b.unary(Opcode::Popc, word));
            single(b.add(low, high))
        }
        Ptx::Clz => {
            let highest = highest_bit64(b, x);
            single(b.sub(imm(63), highest))
        }
        Ptx::Bfind => {
            let sign = signed.then(|| b.shr(true, x[1], imm(31)));
            let magnitude =
                x.map(|word| sign.map_or(word, |sign| b.logic(A ^ B, word, sign, ZERO)));
            let highest = highest_bit64(b, magnitude);
            if !s.modifiers.has(Flag::ShiftAmt) {
                return single(highest);
            }
            let (is_missing, amount) = (b.equal(highest, ONES), b.sub(imm(63), highest));
            single(b.select(is_missing, ONES, amount))
        }
        Ptx::Bfe => {
            let [position, length] = [y[0], z[0]].map(|operand| b.extend(operand, 8, false));
            let shifted = b.shr64(signed, x, position);
            let spare = match length.as_imm() {
                Some(length) if !signed => {
                    let masks = [low_mask(length), low_mask(length.saturating_sub(32))];
                    return [0, 1].map(|i| b.and(shifted[i], imm(masks[i])));
                }
                Some(length) => imm(64 - length.min(64)),
                None => {
                    let length = b.extreme(true, false, length, imm(64));
                    b.sub(imm(64), length)
                }
            };
            let at_top = b.shl64(shifted, spare);
            b.shr64(signed, at_top, spare)
        }
        _ => {
            let [position, length] = [z[0], w[0]].map(|operand| b.extend(operand, 8, false));
            let ones = b.shl64([ONES; 2], length).map(|word| b.logic(!A, word, ZERO, ZERO));
            let (mask, shifted) = (b.shl64(ones, position), b.shl64(x, position));
            [0, 1].map(|i| b.merge(shifted[i], mask[i], y[i]))
        }
    }
}

/// The position of the highest set bit, or -1.
fn highest_bit64(b: &mut Builder, x: Pair) -> Operand {
    let in_high = b.nonzero(x[1]);
    let (word, base) = (b.select(in_high, x[1], x[0]), b.select(in_high, imm(32), ZERO));
    let position = b.unary(Opcode::Flo, word);
    b.add(position, base)
}

/// `fns`: a binary search for the shortest run from `base` that holds `offset` set bits.
fn find_nth_set(b: &mut Builder, mask: Operand, base: Operand, offset: Operand) -> Operand {
    let downwards = b.compare(Compare::Lt, true, offset, ZERO);
    let (reversed, mirrored) = (b.unary(Opcode::Brev, mask), b.sub(imm(31), base));
    let (mask, start) = (b.select(downwards, reversed, mask), b.select(downwards, mirrored, base));
    // An offset of zero asks only about the base itself.
    let searches = b.nonzero(offset);
    let reach = b.select(searches, ONES, imm(1));
    let reach = b.shl(reach, start);
    let candidates = b.and(mask, reach);
    let distance = b.unary(Opcode::Iabs, offset);
    let wanted = b.select(searches, distance, imm(1));
    let mut position = ZERO;
    for step in [16, 8, 4, 2, 1] {
        let further = b.add(position, imm(step));
        let below = b.word(Opcode::Sgxt, Mods::NONE, &[candidates, further]);
        let count = b.unary(Opcode::Popc, below);
        let too_few = b.compare(Compare::Lt, false, count, wanted);
        position = b.select(too_few, further, position);
    }
    let mirrored = b.sub(imm(31), position);
    let position = b.select(downwards, mirrored, position);
    let total = b.unary(Opcode::Popc, candidates);
    let is_missing = b.compare(Compare::Lt, false, total, wanted);
    b.select(is_missing, ONES, position)
}
