//! Integer arithmetic, done on numbers wide enough not to overflow.

use ptx::{Flag, Mode, Opcode, Type};

use super::{Step, extend, number, saturate};
use crate::error::Result;
use crate::thread::low;

impl Step<'_, '_, '_> {
    pub(super) fn integer(&mut self) -> Result<u128> {
        let (ty, [a, b, c]) = (self.modifiers.ty(), self.sources()?);
        let half = match ty {
            Type::U16x2 => Type::U16,
            Type::S16x2 => Type::S16,
            _ => return Ok(self.scalar_integer(ty, a, b, c)),
        };
        let [first, second] =
            [0, 16].map(|at| low(self.scalar_integer(half, a >> at, b >> at, 0), 16));
        Ok(first | second << 16)
    }

    fn scalar_integer(&mut self, ty: Type, a: u128, b: u128, c: u128) -> u128 {
        use Opcode::*;
        let (x, y, bits) = (number(a, ty), number(b, ty), ty.bits());
        let result = match self.opcode {
            Add | Addc | Sub | Subc => self.sum(ty, a, b),
            Mul | Mad | Madc => match self.modifiers.mode() {
                Some(Mode::Wide) => (x * y).wrapping_add(c as i128),
                Some(Mode::Hi) => self.sum(ty, (x.wrapping_mul(y) >> bits) as u128, c),
                _ => self.sum(ty, x.wrapping_mul(y) as u128, c),
            },
            Mul24 | Mad24 => {
                let product = extend(a, 24, ty.is_signed()) * extend(b, 24, ty.is_signed());
                let dropped = if self.modifiers.mode() == Some(Mode::Hi) { 16 } else { 0 };
                self.sum(ty, (product >> dropped) as u128, c)
            }
            Sad => (x - y).abs() + number(c, ty),
            // PTX leaves the result of a division by zero to the machine, which sets every bit.
            Div => x.checked_div(y).unwrap_or(-1),
            Rem => x.checked_rem(y).unwrap_or(-1),
            Abs => x.abs(),
            Neg => -x,
            Min => x.min(y),
            _ => x.max(y),
        };
        (if self.modifiers.has(Flag::Relu) { result.max(0) } else { result }) as u128
    }

    /// Adds or subtracts, with whatever carry and saturation the instruction has.
    fn sum(&mut self, ty: Type, a: u128, b: u128) -> i128 {
        use Opcode::*;
        let sign = if matches!(self.opcode, Sub | Subc) { -1 } else { 1 };
        if self.modifiers.has(Flag::Sat) {
            return saturate(number(a, ty) + sign * number(b, ty), ty.bits(), true);
        }
        // The flag is clear after a borrow, which shows where additions and subtractions mix.
        let carry = matches!(self.opcode, Addc | Subc | Madc) && self.thread.carry == (sign > 0);
        let [a, b] = [a, b].map(|value| extend(value, ty.bits(), false));
        let sum = a + sign * (b + i128::from(carry));
        if self.modifiers.has(Flag::Cc) {
            self.thread.carry = (sum >> ty.bits() != 0) == (sign > 0);
        }
        sum
    }

    pub(super) fn dot_product(&self) -> Result<u128> {
        let [a, b, c] = self.sources()?;
        let [a_signed, b_signed] =
            [self.modifiers.ty(), self.modifiers.source_type()].map(Type::is_signed);
        let a_bits = if self.opcode == Opcode::Dp4a { 8 } else { 16 };
        let b = if self.modifiers.mode() == Some(Mode::Hi) { b >> 16 } else { b };
        let product = |i: u32| {
            extend(a >> (i * a_bits), a_bits, a_signed) * extend(b >> (i * 8), 8, b_signed)
        };
        Ok(c.wrapping_add_signed((0..32 / a_bits).map(product).sum()))
    }
}
