//! The video instructions, computed part by part on extended values.

use ir::{Builder, Op, Operand};
use ptx::{Flag, Mode, Opcode as Ptx, Operation, Selector, Type};
use sass::mods::Accumulate;
use sass::{Mods, Opcode};

use crate::arithmetic::abs64;
use crate::compare::integer_comparison;
use crate::lowerer::{Lowerer, Statement};
use crate::moves::clamp;
use crate::words::{Pair, Words, ZERO, imm, signedness, single};

fn selector(operand: &ptx::Operand) -> Option<Selector> {
    match *operand {
        ptx::Operand::Selected { selector, .. } if selector.part_bits < 32 => Some(selector),
        _ => None,
    }
}

/// The signedness of the result and of the two sources. A comparison has an unsigned result.
fn signs(s: Statement) -> [bool; 3] {
    match s.modifiers.types().map(|ty| ty.map(Type::is_signed)) {
        [Some(d), Some(a), Some(b), _] => [d, a, b],
        [a, b, ..] => [false, a == Some(true), b == Some(true)],
    }
}

impl Lowerer<'_> {
    fn selected_part(&mut self, operand: &ptx::Operand, signed: bool) -> Pair {
        let mut word = self.word(operand);
        if let Some(part) = selector(operand) {
            let bytes = u32::from(part.part_bits / 8);
            word = self.b.field(word, u32::from(part.digits) * bytes, bytes, signed);
        }
        self.b.widen(signed, word)
    }

    pub fn vmad(&mut self, s: Statement) {
        let signs = signs(s);
        let [x, y] = [1, 2].map(|i| self.selected_part(&s.operands[i], signs[i]));
        let [minus_x, minus_y, subtracts] = [1, 2, 3]
            .map(|i| matches!(s.operands[i], ptx::Operand::Selected { negated: true, .. }));
        let (negates, saturates) = (minus_x != minus_y, s.modifiers.has(Flag::Sat));
        let signed = signs[1] || signs[2] || negates || subtracts;
        let addend = self.word(&s.operands[3]);
        let b = &mut self.b;
        let addend = b.widen(signed, addend);
        let mut product = b.wide(Op::Mul64, Mods::NONE, &[x[0], x[1], y[0], y[1]]);
        if saturates && signed && !signs[1] && !signs[2] {
            // Only this product can overflow a signed sum, and one so large saturates anyway.
            product[1] = b.extreme(true, false, product[1], imm(1 << 30));
        }
        let mut sum = match (negates, subtracts) {
            (true, _) => b.sub64(addend, product),
            (false, true) => b.sub64(product, addend),
            (false, false) => b.add64(product, addend),
        };
        if s.modifiers.has(Flag::PlusOne) {
            sum = b.add64(sum, [imm(1), ZERO]);
        }
        if let Some(scale) = s.modifiers.mode() {
            sum = b.shr64(signed, sum, imm(if scale == Mode::Shr7 { 7 } else { 15 }));
        }
        if saturates {
            let (from, to) = if signed { (Type::S64, Type::S32) } else { (Type::U64, Type::U32) };
            sum = clamp(b, sum, from, to);
        }
        self.write(&s.operands[0], single(sum[0]));
    }

    /// Works in 64 bits, since the sources have 33 once extended.
    pub fn scalar_video(&mut self, s: Statement) {
        let signs = signs(s);
        let [x, y] = [1, 2].map(|i| self.selected_part(&s.operands[i], signs[i]));
        let other = s.operands.get(3).map_or(ZERO, |operand| self.word(operand));
        let (b, part) = (&mut self.b, selector(&s.operands[0]));
        let mut value = scalar_operation(b, s, x, y);
        if s.modifiers.has(Flag::Sat) {
            let types = match part.map(|part| part.part_bits) {
                Some(8) => [Type::U8, Type::S8],
                Some(_) => [Type::U16, Type::S16],
                None => [Type::U32, Type::S32],
            };
            value = clamp(b, value, Type::S64, types[usize::from(signs[0])]);
        }
        let result = match (s.modifiers.operation(), part) {
            (Some(Operation::Add), _) => b.add(value[0], other),
            (Some(operation), _) => {
                let other = b.widen(signs[0], other);
                b.extreme64(operation == Operation::Min, true, value, other)[0]
            }
            (None, Some(part)) => {
                let bytes = u32::from(part.part_bits / 8);
                b.insert(other, value[0], u32::from(part.digits) * bytes, bytes)
            }
            (None, None) => value[0],
        };
        self.write(&s.operands[0], single(result));
    }

    pub fn simd_video(&mut self, s: Statement, lanes: u32) {
        let signs = signs(s);
        let [x, y, other] = [1, 2, 3].map(|i| self.word(&s.operands[i]));
        let selectors = [0, 1, 2].map(|i| selector(&s.operands[i]));
        let (b, bytes) = (&mut self.b, 4 / lanes);
        let (sums, saturates) = (s.modifiers.operation().is_some(), s.modifiers.has(Flag::Sat));
        if s.opcode == Ptx::Vabsdiff4
            && selectors == [None; 3]
            && signs[1] == signs[2]
            && !saturates
        {
            let mods = signedness(signs[1]).with_if(sums, Accumulate);
            let result = b.word(Opcode::Vabsdiff4, mods, &[x, y, if sums { other } else { ZERO }]);
            return self.write(&s.operands[0], single(result));
        }
        let digit =
            |selector: Selector, position: u32| u32::from(selector.digits) >> (4 * position) & 0xf;
        let is_written = |lane: &u32| {
            selectors[0].is_none_or(|mask| (0..mask.count.into()).any(|i| digit(mask, i) == *lane))
        };
        let mut result = other;
        for lane in (0..lanes).filter(is_written) {
            // A selector counts the parts of the first source, then those of the second.
            let [x, y] = [1, 2].map(|i| {
                let part = selectors[i]
                    .map_or(lane + (i as u32 - 1) * lanes, |selector| digit(selector, lane));
                b.field(if part < lanes { x } else { y }, part % lanes * bytes, bytes, signs[i])
            });
            let mut value = lane_operation(b, s, x, y);
            if saturates {
                value = b.saturate(value, 8 * bytes, signs[0]);
            }
            result = if sums {
                b.add(result, value)
            } else {
                b.insert(result, value, lane * bytes, bytes)
            };
        }
        self.write(&s.operands[0], single(result));
    }
}

fn scalar_operation(b: &mut Builder, s: Statement, x: Pair, y: Pair) -> Pair {
    match s.opcode {
        Ptx::Vadd => b.add64(x, y),
        Ptx::Vsub => b.sub64(x, y),
        Ptx::Vmin | Ptx::Vmax => b.extreme64(s.opcode == Ptx::Vmin, true, x, y),
        Ptx::Vabsdiff => {
            let difference = b.sub64(x, y);
            abs64(b, difference)
        }
        Ptx::Vshl | Ptx::Vshr => {
            let count = if s.modifiers.has(Flag::Wrap) {
                b.and(y[0], imm(31))
            } else {
                b.extreme(true, false, y[0], imm(32))
            };
            if s.opcode == Ptx::Vshr {
                return b.shr64(true, x, count);
            }
            // PTX keeps 34 bits of the result.
            let [low, high] = b.shl64(x, count);
            [low, b.word(Opcode::Sgxt, signedness(true), &[high, imm(2)])]
        }
        _ => {
            let holds = b.compare64(integer_comparison(s), true, x, y);
            [b.select(holds, imm(1), ZERO), ZERO]
        }
    }
}

fn lane_operation(b: &mut Builder, s: Statement, x: Operand, y: Operand) -> Operand {
    match s.opcode {
        Ptx::Vadd2 | Ptx::Vadd4 => b.add(x, y),
        Ptx::Vsub2 | Ptx::Vsub4 => b.sub(x, y),
        Ptx::Vmin2 | Ptx::Vmin4 => b.extreme(true, true, x, y),
        Ptx::Vmax2 | Ptx::Vmax4 => b.extreme(false, true, x, y),
        Ptx::Vabsdiff2 | Ptx::Vabsdiff4 => {
            b.word(Opcode::Vabsdiff, signedness(true), &[x, y, ZERO])
        }
        Ptx::Vavrg2 | Ptx::Vavrg4 => {
            // Halves round away from zero.
            let sum = b.add(x, y);
            let sign = b.shr(true, sum, imm(31));
            let rounded = b.word(Opcode::Iadd3, Mods::NONE, &[sum, imm(1), sign]);
            b.shr(true, rounded, imm(1))
        }
        _ => {
            let holds = b.compare(integer_comparison(s), true, x, y);
            b.select(holds, imm(1), ZERO)
        }
    }
}
