//! Integer division, which the hardware lacks: by multiplication with a reciprocal.
//!
//! Every estimate errs downwards, so remainders never wrap and corrections only add. Division by
//! zero gives all ones, as quotient and as remainder; when two 64-bit operands fit 32 bits, that is
//! 32 ones.

use ir::{Builder, Op, Operand};
use sass::mods::{
    Compare, DstType, Extended, High, Lut, MufuOp, Ntz, Right, Round, ShiftType, Signed, SrcType,
};
use sass::{Mods, Opcode};

use crate::words::Words as _;

/// An integer's words, lowest first. A 32-bit one does not use the second.
type Int = [Operand; 2];

const ZERO: Operand = Operand::ZERO;
const AND: u8 = 0xf0 & 0xcc;
const OR: u8 = 0xf0 | 0xcc;
const XOR: u8 = 0xf0 ^ 0xcc;

/// The truncated quotient of `a` and `d`, which have 32 or 64 `bits`, or else its remainder.
pub(crate) fn div_rem(
    b: &mut Builder,
    signed: bool,
    bits: u32,
    want_remainder: bool,
    a: [Operand; 2],
    d: [Operand; 2],
) -> [Operand; 2] {
    let mut division = Division { b, signed, bits, want_remainder };
    match division.known(d) {
        Some(divisor) if divisor != 0 => division.by_constant(a, d, divisor),
        _ if bits == 32 => division.by_variable(a, d),
        _ => division.by_wide_variable(a, d),
    }
}

struct Division<'a> {
    b: &'a mut Builder,
    signed: bool,
    bits: u32,
    want_remainder: bool,
}

impl Division<'_> {
    fn by_constant(&mut self, a: Int, d: Int, divisor: i128) -> Int {
        let magnitude = divisor.unsigned_abs() as u64;
        let shift = magnitude.ilog2();
        let quotient = match (magnitude.is_power_of_two(), self.signed) {
            (true, false) if self.want_remainder => {
                return self.logic(AND, a, Operand::imm64(magnitude - 1));
            }
            (true, false) => self.shift_right(a, shift),
            (true, true) => {
                // Shifts round down, so a negative dividend is raised first.
                let sign = self.sign(a);
                let bias = self.logic(AND, sign, Operand::imm64(magnitude - 1));
                let raised = self.add(a, bias);
                self.shift_right(raised, shift)
            }
            (false, _) => self.by_multiplier(a, Multiplier::new(magnitude, self.bits, self.signed)),
        };
        let quotient = if divisor < 0 { self.subtract([ZERO; 2], quotient) } else { quotient };
        if self.want_remainder { self.remainder(a, d, quotient) } else { quotient }
    }

    fn by_multiplier(&mut self, a: Int, multiplier: Multiplier) -> Int {
        let factor = Operand::imm64(multiplier.factor);
        let addend = if multiplier.rounded_down { factor } else { [ZERO; 2] };
        if !self.signed {
            let product = self.high_product(a, factor, addend);
            return self.shift_right(product, multiplier.shift);
        }
        let sign = self.sign(a);
        let product = if self.bits == 32 {
            // Read as signed, a factor with its top bit set is 2^32 too small.
            let missing = if multiplier.factor >> 31 == 0 { ZERO } else { a[0] };
            [self.b.word(Opcode::ImadHi, Mods::of(Signed), &[a[0], factor[0], ZERO, missing]), ZERO]
        } else {
            // Read as unsigned, a negative dividend is 2^64 too large.
            let product = self.high_product(a, factor, addend);
            let excess = self.logic(AND, sign, factor);
            self.subtract(product, excess)
        };
        let floor = self.shift_right(product, multiplier.shift);
        self.subtract(floor, sign)
    }

    /// Branches around the long routine when both operands fit 32 bits, as indices mostly do.
    fn by_wide_variable(&mut self, a: Int, d: Int) -> Int {
        let result = self.b.pair();
        let high_bits = self.b.word(Opcode::Lop3, Mods::of(Lut(OR)), &[a[1], d[1], ZERO]);
        let fits = self.b.test(Opcode::Isetp, Mods::of(Compare::Eq), &[high_bits, ZERO]);
        let (short, long, join) = (self.b.new_block(), self.b.new_cold_block(), self.b.new_block());
        self.b.branch(fits, short, long);
        for (block, bits, signed) in [(short, 32, false), (long, 64, self.signed)] {
            self.b.continue_in(block);
            let want_remainder = self.want_remainder;
            let value = Division { b: self.b, signed, bits, want_remainder }.by_variable(a, d);
            self.b.copy(result[0], value[0]);
            self.b.copy(result[1], value[1]);
            self.b.jump(join);
        }
        self.b.continue_in(join);
        result
    }

    fn by_variable(&mut self, a: Int, d: Int) -> Int {
        let [dividend, divisor] = [a, d].map(|x| self.magnitude(x));
        let mut result = if self.bits == 32 {
            [self.divide_words(dividend[0], divisor[0]), ZERO]
        } else {
            self.divide_pairs(dividend, divisor)
        };
        if self.signed {
            let signs = if self.want_remainder { a } else { self.logic(XOR, a, d) };
            result = self.with_sign_of(result, signs);
        }
        let by_zero = self.compare(d, Compare::Eq, [ZERO; 2]);
        self.select(by_zero, Operand::imm64(u64::MAX), result)
    }

    /// Divides magnitudes. All that depends on `d` alone comes first, to be shared and hoisted.
    fn divide_words(&mut self, a: Operand, d: Operand) -> Operand {
        // The three float steps err by under 2^-22 together, so a scale that is short by 2^-21
        // keeps the seed below 2^32 / d, and within 2^-20 of it.
        const SCALE: f32 = 4_294_965_248.0;
        let b = &mut *self.b;
        let float = b.to_single(Mods::of(SrcType::U32), d);
        let reciprocal = b.word(Opcode::Mufu, Mods::of(MufuOp::Rcp), &[float]);
        let scaled = b.word(Opcode::Fmul, Mods::NONE, &[reciprocal, Operand::imm(SCALE.to_bits())]);
        let seed = b.word(Opcode::F2i, Mods::of(DstType::U32).with(Round::Rz).with(Ntz), &[scaled]);
        // After a Newton step it is short by at most 1 + 2^-7.
        let minus_d = b.word(Opcode::Iadd3, Mods::NONE, &[ZERO, d.negated(), ZERO]);
        let error = b.word(Opcode::Imad, Mods::NONE, &[seed, minus_d, ZERO]);
        let inverse = b.word(Opcode::ImadHi, Mods::NONE, &[seed, error, ZERO, seed]);

        // So the quotient is short by at most two, or by one if `a` is at most 2^31.
        let quotient = b.word(Opcode::ImadHi, Mods::NONE, &[a, inverse, ZERO, ZERO]);
        let mut remainder = b.word(Opcode::Imad, Mods::NONE, &[quotient, minus_d, a]);
        let mut carries = [Operand::FALSE; 2];
        for carry in &mut carries[..if self.signed { 1 } else { 2 }] {
            *carry = b.test(Opcode::Isetp, Mods::of(Compare::Ge), &[remainder, d]);
            // A difference that wraps is the larger one.
            remainder = if b.chip().has(Opcode::Viaddmnmx) {
                let reduce = [remainder, minus_d, remainder, Operand::TRUE];
                b.word(Opcode::Viaddmnmx, Mods::NONE, &reduce)
            } else {
                let less = b.word(Opcode::Iadd3, Mods::NONE, &[remainder, minus_d, ZERO]);
                b.word(Opcode::Vimnmx, Mods::NONE, &[less, remainder, Operand::TRUE])
            };
        }
        if self.want_remainder {
            return remainder;
        }
        b.word(Opcode::Iadd3, Mods::of(Extended), &[quotient, ZERO, ZERO, carries[0], carries[1]])
    }

    /// Divides 64-bit magnitudes in two rounds of f64 arithmetic.
    ///
    /// The roundings add up to under 2^-50, and the reciprocal is lowered by 2^-49. So the first
    /// round is short by at most 2^16 + 1, and the second by at most one.
    fn divide_pairs(&mut self, a: Int, d: Int) -> Int {
        let to_float = Mods::of(DstType::F64).with(SrcType::U64);
        let fma = |b: &mut Builder, x: Int, y: Int, z: Int| {
            b.wide(Opcode::Dfma, Mods::NONE, &[x[0], x[1], y[0], y[1], z[0], z[1]])
        };
        let float = self.b.wide(Opcode::I2f, to_float, &d);
        let seed = [ZERO, self.b.word(Opcode::Mufu, Mods::of(MufuOp::Rcp64h), &[float[1]])];
        let error = fma(self.b, negated(float), seed, Operand::imm64(1f64.to_bits()));
        let series = fma(self.b, error, error, error);
        let reciprocal = fma(self.b, seed, series, seed);
        let lowering = Operand::imm64((-1.0 / (1u64 << 49) as f64).to_bits());
        let reciprocal = fma(self.b, reciprocal, lowering, reciprocal);

        let estimate = |b: &mut Builder, x: Int| {
            let [low, high] = b.wide(Opcode::I2f, to_float, &x);
            b.wide(Opcode::Dmul, Mods::NONE, &[low, high, reciprocal[0], reciprocal[1]])
        };
        let truncate = Mods::of(SrcType::F64).with(Round::Rz);
        let first = estimate(self.b, a);
        let first = self.b.wide(Opcode::F2i, truncate.with(DstType::U64), &first);
        let remainder = self.remainder(a, d, first);
        let second = estimate(self.b, remainder);
        let second = [self.b.word(Opcode::F2i, truncate.with(DstType::U32), &second), ZERO];
        let remainder = self.remainder(remainder, d, second);

        let short = self.compare(remainder, Compare::Ge, d);
        if self.want_remainder {
            let reduced = self.subtract(remainder, d);
            return self.select(short, reduced, remainder);
        }
        let rest = [second[0], ZERO, ZERO, short, Operand::FALSE];
        let rest = self.b.word(Opcode::Iadd3, Mods::of(Extended), &rest);
        self.add(first, [rest, ZERO])
    }
}

/// Arithmetic at the width of the division.
impl Division<'_> {
    fn known(&self, [low, high]: Int) -> Option<i128> {
        let low = low.as_imm()?;
        if self.bits == 32 {
            return Some(if self.signed { (low as i32).into() } else { low.into() });
        }
        let bits = u64::from(high.as_imm()?) << 32 | u64::from(low);
        Some(if self.signed { (bits as i64).into() } else { bits.into() })
    }

    fn each_word(&mut self, opcode: Opcode, mods: Mods, x: Int, y: Int, third: Operand) -> Int {
        let mut word = |i: usize| self.b.word(opcode, mods, &[x[i], y[i], third]);
        [word(0), if self.bits == 32 { ZERO } else { word(1) }]
    }

    fn logic(&mut self, table: u8, x: Int, y: Int) -> Int {
        self.each_word(Opcode::Lop3, Mods::of(Lut(table)), x, y, ZERO)
    }

    fn select(&mut self, condition: Operand, x: Int, y: Int) -> Int {
        self.each_word(Opcode::Sel, Mods::NONE, x, y, condition)
    }

    /// An unsigned comparison.
    fn compare(&mut self, x: Int, relation: Compare, y: Int) -> Operand {
        let mods = Mods::of(relation);
        let low = self.b.test(Opcode::Isetp, mods, &[x[0], y[0]]);
        if self.bits == 32 {
            return low;
        }
        self.b.test(Opcode::Isetp, mods.with(Extended), &[x[1], y[1], Operand::TRUE, low])
    }

    fn add(&mut self, x: Int, y: Int) -> Int {
        if self.bits == 32 {
            return [self.b.word(Opcode::Iadd3, Mods::NONE, &[x[0], y[0], ZERO]), ZERO];
        }
        self.b.wide(Op::Add64, Mods::NONE, &[x[0], x[1], y[0], y[1]])
    }

    fn subtract(&mut self, x: Int, y: Int) -> Int {
        self.add(x, negated(y))
    }

    /// `a - quotient * d`.
    fn remainder(&mut self, a: Int, d: Int, quotient: Int) -> Int {
        let minus_d = self.subtract([ZERO; 2], d);
        if self.bits == 32 {
            return [self.b.word(Opcode::Imad, Mods::NONE, &[quotient[0], minus_d[0], a[0]]), ZERO];
        }
        let factors = [quotient[0], quotient[1], minus_d[0], minus_d[1]];
        let product = self.b.wide(Op::Mul64, Mods::NONE, &factors);
        self.add(a, product)
    }

    /// The upper half of the unsigned `x * y + z`.
    fn high_product(&mut self, x: Int, y: Int, z: Int) -> Int {
        let lowest = self.b.word(Opcode::ImadHi, Mods::NONE, &[x[0], y[0], z[0], ZERO]);
        if self.bits == 32 {
            return [lowest, ZERO];
        }
        // A product of words leaves room for two more words.
        let carried = self.add([lowest, ZERO], [z[1], ZERO]);
        let left = self.b.wide(Opcode::ImadWide, Mods::NONE, &[x[1], y[0], carried[0], carried[1]]);
        let right = self.b.word(Opcode::ImadHi, Mods::NONE, &[x[0], y[1], left[0], ZERO]);
        let carried = self.add([left[1], ZERO], [right, ZERO]);
        self.b.wide(Opcode::ImadWide, Mods::NONE, &[x[1], y[1], carried[0], carried[1]])
    }

    fn shift_word(&mut self, x: Operand, count: u32) -> Operand {
        let mods = Mods::of(Right).with(High).with_if(self.signed, ShiftType::S32);
        self.b.word(Opcode::Shf, mods, &[ZERO, Operand::imm(count), x])
    }

    fn shift_right(&mut self, x: Int, count: u32) -> Int {
        match count {
            0 => x,
            _ if self.bits == 32 => [self.shift_word(x[0], count), ZERO],
            1..32 => {
                let funnel = [x[0], Operand::imm(count), x[1]];
                let low = self.b.word(Opcode::Shf, Mods::of(Right).with(ShiftType::U64), &funnel);
                [low, self.shift_word(x[1], count)]
            }
            _ if self.signed => [self.shift_word(x[1], count - 32), self.sign(x)[1]],
            _ => [self.shift_word(x[1], count - 32), ZERO],
        }
    }

    /// All ones if the signed `x` is negative, else zero.
    fn sign(&mut self, x: Int) -> Int {
        [self.shift_word(x[self.bits as usize / 64], 31); 2]
    }

    /// `x`, negated if `signs` is negative.
    fn with_sign_of(&mut self, x: Int, signs: Int) -> Int {
        let sign = self.sign(signs);
        let flipped = self.logic(XOR, x, sign);
        self.subtract(flipped, sign)
    }

    fn magnitude(&mut self, x: Int) -> Int {
        match (self.signed, self.bits) {
            (false, _) => x,
            (true, 32) => [self.b.word(Opcode::Iabs, Mods::NONE, &[x[0]]), ZERO],
            (true, _) => self.with_sign_of(x, x),
        }
    }
}

fn negated([low, high]: Int) -> Int {
    [low.negated(), high]
}

/// `2^(bits + shift) / divisor`, rounded, for a divisor that is no power of two.
#[derive(Clone, Copy)]
struct Multiplier {
    factor: u64,
    shift: u32,
    /// The dividend must be raised by one to make up for the rounding.
    rounded_down: bool,
}

impl Multiplier {
    /// A rounding error is harmless while no dividend magnifies it to a whole unit. At the largest
    /// shift that is so in one direction or the other, and for signed dividends, which are half as
    /// large, in both.
    fn new(divisor: u64, bits: u32, signed: bool) -> Multiplier {
        let largest = divisor.ilog2();
        let divisor = u128::from(divisor);
        let floor = |shift: u32| (1u128 << (bits + shift)) / divisor;
        let harmless_upwards = |&shift: &u32| {
            let excess = (floor(shift) + 1) * divisor - (1 << (bits + shift));
            excess <= 1 << (shift + u32::from(signed))
        };
        match (0..=largest).find(harmless_upwards) {
            Some(shift) => {
                Multiplier { factor: floor(shift) as u64 + 1, shift, rounded_down: false }
            }
            None => {
                Multiplier { factor: floor(largest) as u64, shift: largest, rounded_down: true }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Multiplier;

    #[test]
    fn multipliers_divide_every_ten_bit_number() {
        const BITS: u32 = 10;
        for (signed, dividends) in [(false, 0i64..1 << BITS), (true, -512..512)] {
            for divisor in (3..dividends.end).filter(|divisor| divisor.count_ones() > 1) {
                let multiplier = Multiplier::new(divisor as u64, BITS, signed);
                assert!(multiplier.factor < 1 << BITS && !(signed && multiplier.rounded_down));
                for a in dividends.clone() {
                    let product =
                        (a + i64::from(multiplier.rounded_down)) * multiplier.factor as i64;
                    let quotient = (product >> (BITS + multiplier.shift)) + i64::from(a < 0);
                    assert_eq!(quotient, a / divisor, "{a} / {divisor}");
                }
            }
        }
    }
}
