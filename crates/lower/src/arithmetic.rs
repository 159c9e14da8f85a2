//! Integer sums, products, extremes and carries.

use ir::{Builder, Op, Operand};
use ptx::{Flag, Mode, Opcode as Ptx, Type};
use sass::mods::{Compare, DotMode, Extended, Packed, Relu, SignedB};
use sass::{Mods, Opcode};

use crate::lowerer::{Lowerer, Statement};
use crate::words::{A, B, C, Pair, Words, ZERO, imm, signedness, single};

impl Lowerer<'_> {
    pub fn arithmetic(&mut self, s: Statement) {
        let mut sources = [[ZERO; 2]; 3];
        for (source, operand) in sources.iter_mut().zip(&s.operands[1..]) {
            *source = self.source(operand);
        }
        let carries =
            s.modifiers.has(Flag::Cc) || matches!(s.opcode, Ptx::Addc | Ptx::Subc | Ptx::Madc);
        let result =
            if carries { self.carrying(s, sources) } else { compute(&mut self.b, s, sources) };
        self.write(&s.operands[0], result);
    }

    /// As in the hardware, a subtraction's flag is the carry of `a + !b + 1`: set if nothing is borrowed.
    fn carrying(&mut self, s: Statement, [mut x, mut y, addend]: [Pair; 3]) -> Pair {
        let ty = s.modifiers.ty();
        if matches!(s.opcode, Ptx::Mad | Ptx::Madc) {
            // Both halves come from the whole product, which a `.lo` and a `.hi` can then share.
            let half = usize::from(s.modifiers.mode() == Some(Mode::Hi));
            x = match ty.bits() {
                64 => product128(&mut self.b, ty.is_signed(), x, y)[half],
                32 => single(self.b.mul_wide(ty.is_signed(), x[0], y[0])[half]),
                _ => single(multiply(&mut self.b, s, x, y, [ZERO; 2])[0]),
            };
            y = addend;
        }
        let subtracts = matches!(s.opcode, Ptx::Sub | Ptx::Subc);
        let mut carry = match s.opcode {
            Ptx::Addc | Ptx::Subc | Ptx::Madc => self.active.carry,
            _ => Operand::boolean(subtracts),
        };
        let mut sum = [ZERO; 2];
        for i in 0..ty.bits().div_ceil(32) as usize {
            (sum[i], carry) = self.b.add_carrying(x[i], y[i].negated_if(subtracts), carry);
        }
        if s.modifiers.has(Flag::Cc) {
            self.assign(self.active.carry, carry);
        }
        sum
    }
}

fn compute(b: &mut Builder, s: Statement, [x, y, z]: [Pair; 3]) -> Pair {
    let ty = s.modifiers.ty();
    let (bits, signed) = (ty.bits(), ty.is_signed());
    let packed = matches!(ty, Type::U16x2 | Type::S16x2);
    let word = match s.opcode {
        Ptx::Add if bits == 64 => return b.add64(x, y),
        Ptx::Sub if bits == 64 => return b.sub64(x, y),
        Ptx::Neg if bits == 64 => return b.sub64([ZERO; 2], x),
        Ptx::Add | Ptx::Sub if s.modifiers.has(Flag::Sat) => {
            saturating(b, s.opcode == Ptx::Sub, x[0], y[0])
        }
        Ptx::Add if packed => b.word(Opcode::Viadd, Mods::of(Packed), &[x[0], y[0]]),
        Ptx::Add => b.add(x[0], y[0]),
        Ptx::Sub => b.sub(x[0], y[0]),
        Ptx::Neg => b.sub(ZERO, x[0]),
        Ptx::Abs if bits == 64 => return abs64(b, x),
        Ptx::Abs => {
            let x = b.extend(x[0], bits, true);
            b.unary(Opcode::Iabs, x)
        }
        Ptx::Min | Ptx::Max if bits == 64 => {
            return b.extreme64(s.opcode == Ptx::Min, signed, x, y);
        }
        Ptx::Min | Ptx::Max => {
            let [x, y] = [x, y].map(|source| b.extend(source[0], bits, signed));
            let mods = signedness(signed)
                .with_if(packed, Packed)
                .with_if(s.modifiers.has(Flag::Relu), Relu);
            b.word(Opcode::Vimnmx, mods, &[x, y, Operand::boolean(s.opcode == Ptx::Min)])
        }
        Ptx::Sad if bits == 64 => {
            let less = b.compare64(Compare::Lt, signed, x, y);
            let (greater, lesser) = (b.select64(less, y, x), b.select64(less, x, y));
            let difference = b.sub64(greater, lesser);
            return b.add64(difference, z);
        }
        Ptx::Sad => {
            let [x, y] = [x, y].map(|source| b.extend(source[0], bits, signed));
            b.word(Opcode::Vabsdiff, signedness(signed), &[x, y, z[0]])
        }
        Ptx::Dp4a | Ptx::Dp2a => {
            let mode = match s.modifiers.mode() {
                Some(Mode::Lo) => DotMode::TwoLow,
                Some(Mode::Hi) => DotMode::TwoHigh,
                _ => DotMode::Four,
            };
            let mods = signedness(signed)
                .with(mode)
                .with_if(s.modifiers.source_type().is_signed(), SignedB);
            b.word(Opcode::Idp, mods, &[x[0], y[0], z[0]])
        }
        _ => return multiply(b, s, x, y, z),
    };
    single(word)
}

/// `mul`, `mad` and their 24-bit forms. Without an addend, `z` is zero.
fn multiply(b: &mut Builder, s: Statement, x: Pair, y: Pair, z: Pair) -> Pair {
    let (bits, signed) = (s.modifiers.ty().bits(), s.modifiers.ty().is_signed());
    let adds = matches!(s.opcode, Ptx::Mad | Ptx::Mad24);
    let mode = s.modifiers.mode().unwrap_or(Mode::Lo);
    if bits == 64 || (bits == 32 && mode == Mode::Wide) {
        let product = match mode {
            Mode::Wide => b.mul_wide(signed, x[0], y[0]),
            Mode::Hi => product128(b, signed, x, y)[1],
            _ => b.wide(Op::Mul64, Mods::NONE, &[x[0], x[1], y[0], y[1]]),
        };
        return if adds { b.add64(product, z) } else { product };
    }
    let is_24 = matches!(s.opcode, Ptx::Mul24 | Ptx::Mad24);
    let [x, y] = [x[0], y[0]].map(|factor| match mode {
        _ if is_24 => b.word(Opcode::Sgxt, signedness(signed), &[factor, imm(24)]),
        Mode::Lo => factor,
        _ => b.extend(factor, bits, signed),
    });
    if mode != Mode::Hi {
        return single(b.mad(x, y, z[0]));
    }
    let high = if is_24 {
        let product = b.mul_wide(signed, x, y);
        b.permute(product[0], product[1], 0x5432)
    } else if bits == 16 {
        let product = b.mad(x, y, ZERO);
        b.shr(signed, product, imm(16))
    } else {
        b.word(Opcode::ImadHi, signedness(signed), &[x, y, ZERO, ZERO])
    };
    single(match adds {
        false => high,
        true if s.modifiers.has(Flag::Sat) => saturating(b, false, high, z[0]),
        true => b.add(high, z[0]),
    })
}

/// The low and high halves of the product of two 64-bit numbers.
fn product128(b: &mut Builder, signed: bool, x: Pair, y: Pair) -> [Pair; 2] {
    let lowest = b.mul_wide(false, x[0], y[0]);
    let cross = b.mul_wide(false, x[1], y[0]);
    let (middle, overflow) = (b.pair(), b.pred());
    b.emit(
        Opcode::ImadWide,
        Mods::NONE,
        &[middle[0], middle[1], overflow],
        &[x[0], y[1], cross[0], cross[1]],
    );
    let top = b.select(overflow, imm(1), ZERO);
    let (second, carry) = b.add_carrying(lowest[1], middle[0], Operand::FALSE);
    let mut high =
        b.wide(Opcode::ImadWide, Mods::of(Extended), &[x[1], y[1], middle[1], top, carry]);
    if signed {
        // Read as unsigned, a negative factor is 2^64 too large.
        for (factor, other) in [(x, y), (y, x)] {
            let sign = b.shr(true, factor[1], imm(31));
            let excess = other.map(|word| b.and(word, sign));
            high = b.sub64(high, excess);
        }
    }
    [[lowest[0], second], high]
}

pub(crate) fn abs64(b: &mut Builder, x: Pair) -> Pair {
    let negative = b.compare(Compare::Lt, true, x[1], ZERO);
    let negated = b.sub64([ZERO; 2], x);
    b.select64(negative, negated, x)
}

/// A signed sum or difference, clamped to 32 bits.
pub(crate) fn saturating(b: &mut Builder, subtracts: bool, x: Operand, y: Operand) -> Operand {
    let wrapped = if subtracts { b.sub(x, y) } else { b.add(x, y) };
    let can_overflow = if subtracts { A ^ B } else { !(A ^ B) };
    let overflow = b.logic(can_overflow & (A ^ C), x, y, wrapped);
    let overflows = b.compare(Compare::Lt, true, overflow, ZERO);
    let sign = b.shr(true, x, imm(31));
    let limit = b.logic(A ^ B, sign, imm(i32::MAX as u32), ZERO);
    b.select(overflows, limit, wrapped)
}
