//! The video instructions, which work on selected bytes and halves of words.

use ptx::{Flag, Mode, Opcode, Operand, Operation, Selector};

use super::compare::holds;
use super::{Step, extend, saturate};
use crate::error::Result;
use crate::thread::low;

fn insert(word: u128, part: i128, index: u32, bits: u32) -> u128 {
    let field = low(u128::MAX, bits) << (index * bits);
    word & !field | (part as u128) << (index * bits) & field
}

impl Step<'_, '_, '_> {
    fn selector(&self, operand: usize) -> Option<Selector> {
        match self.operands[operand] {
            Operand::Selected { selector, .. } if selector.part_bits < 32 => Some(selector),
            _ => None,
        }
    }

    /// Whether the result and the two sources are signed. That of a comparison is not.
    fn signs(&self) -> [bool; 3] {
        let [first, second, third, _] =
            self.modifiers.types().map(|ty| ty.map(|ty| ty.is_signed()));
        let signs = if third.is_some() { [first, second, third] } else { [None, first, second] };
        signs.map(|sign| sign == Some(true))
    }

    /// The position and width of the part that a scalar operand names.
    fn part(&self, operand: usize) -> (u32, u32) {
        self.selector(operand).map_or((0, 32), |s| (s.digits.into(), s.part_bits.into()))
    }

    fn selected(&self, operand: usize) -> Result<i128> {
        let ((index, bits), value) = (self.part(operand), self.read(self.operands[operand])?);
        Ok(extend(value >> (index * bits), bits, self.signs()[operand]))
    }

    fn video_operation(&self, a: i128, b: i128, bits: u32) -> i128 {
        use Opcode::*;
        let shift = if self.modifiers.has(Flag::Clamp) { b.min(32) } else { b & 31 };
        let result = match self.opcode {
            Vadd | Vadd2 | Vadd4 => a + b,
            Vsub | Vsub2 | Vsub4 => a - b,
            Vabsdiff | Vabsdiff2 | Vabsdiff4 => (a - b).abs(),
            Vmin | Vmin2 | Vmin4 => a.min(b),
            Vmax | Vmax2 | Vmax4 => a.max(b),
            Vavrg2 | Vavrg4 => (a + b + i128::from(a + b >= 0)) >> 1,
            // The intermediate result has 34 bits.
            Vshl => extend((a << shift) as u128, 34, true),
            Vshr => a >> shift,
            _ => holds(self.modifiers.compare(), Some(a.cmp(&b))).into(),
        };
        if self.modifiers.has(Flag::Sat) { saturate(result, bits, self.signs()[0]) } else { result }
    }

    pub(super) fn video(&self) -> Result<u128> {
        let ([_, _, c], (index, bits)) = (self.sources()?, self.part(0));
        let result = self.video_operation(self.selected(1)?, self.selected(2)?, bits);
        let other = extend(c, 32, self.signs()[0]);
        Ok(match self.modifiers.operation() {
            Some(Operation::Min) => result.min(other) as u128,
            Some(Operation::Max) => result.max(other) as u128,
            Some(_) => (result + other) as u128,
            None => insert(c, result, index, bits),
        })
    }

    pub(super) fn video_multiply(&self) -> Result<u128> {
        let [minus_a, minus_b, minus_c] =
            [1, 2, 3].map(|i| matches!(self.operands[i], Operand::Selected { negated: true, .. }));
        let ([_, a_signed, b_signed], [_, _, c]) = (self.signs(), self.sources()?);
        let signed = a_signed || b_signed || minus_a != minus_b || minus_c;
        let (product, c) = (self.selected(1)? * self.selected(2)?, extend(c, 32, signed));
        let sum = (if minus_a == minus_b { product } else { -product })
            + (if minus_c { -c } else { c })
            + i128::from(self.modifiers.has(Flag::PlusOne));
        let scaled = match self.modifiers.mode() {
            Some(Mode::Shr7) => sum >> 7,
            Some(Mode::Shr15) => sum >> 15,
            _ => sum,
        };
        Ok((if self.modifiers.has(Flag::Sat) { saturate(scaled, 32, signed) } else { scaled })
            as u128)
    }

    pub(super) fn video_lanes(&self, lanes: u32) -> Result<u128> {
        let ([a, b, c], bits) = (self.sources()?, 32 / lanes);
        let digit = |selector: Selector, place: u32| u32::from(selector.digits) >> (4 * place) & 15;
        let source = |operand: usize, lane: u32| {
            let usual = lane + lanes * (operand as u32 - 1);
            let index = self.selector(operand).map_or(usual, |selector| digit(selector, lane));
            extend((b << 32 | a) >> (index * bits), bits, self.signs()[operand])
        };
        let is_written = |&lane: &u32| {
            self.selector(0)
                .is_none_or(|s| (0..s.count.into()).any(|place| digit(s, place) == lane))
        };
        Ok((0..lanes).filter(is_written).fold(c, |word, lane| {
            let result = self.video_operation(source(1, lane), source(2, lane), bits);
            match self.modifiers.operation() {
                Some(_) => word.wrapping_add_signed(result),
                None => insert(word, result, lane, bits),
            }
        }))
    }
}
