//! Integer operations on words, pairs and predicates, in the forms that the back end expects.

use ir::{Builder, Op, Operand};
use sass::mods::{Compare, DstType, Extended, High, Lut, Right, ShiftType, Signed};
use sass::{Chip, Mods, Opcode, SpecialReg, Swizzle};

/// A value of up to 64 bits, low word first. A narrower one leaves the second word unused.
pub(crate) type Pair = [Operand; 2];

pub(crate) const ZERO: Operand = Operand::ZERO;
pub(crate) const ONES: Operand = Operand::imm(u32::MAX);

/// The truth tables of the three inputs of a logic operation.
pub(crate) const A: u8 = 0xf0;
pub(crate) const B: u8 = 0xcc;
pub(crate) const C: u8 = 0xaa;

pub(crate) const fn imm(bits: u32) -> Operand {
    Operand::imm(bits)
}

/// A word or a predicate in the shape of a pair.
pub(crate) const fn single(word: Operand) -> Pair {
    [word, Operand::UNDEF]
}

/// A word whose low `bits` are set.
pub(crate) fn low_mask(bits: u32) -> u32 {
    u32::MAX.checked_shr(32 - bits.min(32)).unwrap_or(0)
}

pub(crate) fn signedness(signed: bool) -> Mods {
    Mods::NONE.with_if(signed, Signed)
}

/// The two words of constant memory at `offset`.
pub(crate) fn constant_pair(bank: u8, offset: u16) -> Pair {
    [Operand::constant(bank, offset), Operand::constant(bank, offset + 4)]
}

pub(crate) trait Words {
    fn builder(&mut self) -> &mut Builder;

    fn add(&mut self, a: Operand, b: Operand) -> Operand {
        self.builder().word(Opcode::Iadd3, Mods::NONE, &[a, b, ZERO])
    }

    fn sub(&mut self, a: Operand, b: Operand) -> Operand {
        self.add(a, b.as_imm().map_or(b.negated(), |bits| imm(bits.wrapping_neg())))
    }

    /// `a + b + carry`, and the carry out. A negated `b` is inverted.
    fn add_carrying(&mut self, a: Operand, b: Operand, carry: Operand) -> (Operand, Operand) {
        let builder = self.builder();
        let (sum, carry_out) = (builder.gpr(), builder.pred());
        if carry == Operand::FALSE && !b.neg {
            builder.emit(Opcode::Iadd3, Mods::NONE, &[sum, carry_out], &[a, b, ZERO]);
        } else {
            let b = if b.neg { b.bare().as_imm().map_or(b, |bits| imm(!bits)) } else { b };
            builder.emit(
                Opcode::Iadd3,
                Mods::of(Extended),
                &[sum, carry_out],
                &[a, b, ZERO, carry],
            );
        }
        (sum, carry_out)
    }

    fn add64(&mut self, a: Pair, b: Pair) -> Pair {
        self.builder().wide(Op::Add64, Mods::NONE, &[a[0], a[1], b[0], b[1]])
    }

    fn sub64(&mut self, a: Pair, b: Pair) -> Pair {
        match (b[0].as_imm(), b[1].as_imm()) {
            (Some(low), Some(high)) => self
                .add64(a, Operand::imm64((u64::from(high) << 32 | u64::from(low)).wrapping_neg())),
            _ => self.add64(a, [b[0].negated(), b[1]]),
        }
    }

    fn mad(&mut self, a: Operand, b: Operand, c: Operand) -> Operand {
        self.builder().word(Opcode::Imad, Mods::NONE, &[a, b, c])
    }

    fn mul_wide(&mut self, signed: bool, a: Operand, b: Operand) -> Pair {
        self.builder().wide(Opcode::ImadWide, signedness(signed), &[a, b, ZERO, ZERO])
    }

    fn logic(&mut self, table: u8, a: Operand, b: Operand, c: Operand) -> Operand {
        self.builder().word(Opcode::Lop3, Mods::of(Lut(table)), &[a, b, c])
    }

    fn and(&mut self, a: Operand, b: Operand) -> Operand {
        self.logic(A & B, a, b, ZERO)
    }

    /// The bits of `inside` where `mask` is set, and those of `outside` elsewhere.
    fn merge(&mut self, inside: Operand, mask: Operand, outside: Operand) -> Operand {
        self.logic(A & B | C & !B, inside, mask, outside)
    }

    fn pred_logic(&mut self, table: u8, a: Operand, b: Operand) -> Operand {
        self.builder().test(Opcode::Plop3, Mods::of(Lut(table)), &[a, b, Operand::TRUE])
    }

    fn select(&mut self, condition: Operand, then: Operand, otherwise: Operand) -> Operand {
        self.builder().word(Opcode::Sel, Mods::NONE, &[then, otherwise, condition])
    }

    fn select64(&mut self, condition: Operand, then: Pair, otherwise: Pair) -> Pair {
        [0, 1].map(|i| self.select(condition, then[i], otherwise[i]))
    }

    fn compare(&mut self, compare: Compare, signed: bool, a: Operand, b: Operand) -> Operand {
        self.builder().test(Opcode::Isetp, signedness(signed).with(compare), &[a, b])
    }

    fn equal(&mut self, a: Operand, b: Operand) -> Operand {
        self.compare(Compare::Eq, false, a, b)
    }

    fn nonzero(&mut self, a: Operand) -> Operand {
        self.compare(Compare::Ne, false, a, ZERO)
    }

    fn compare64(&mut self, compare: Compare, signed: bool, a: Pair, b: Pair) -> Operand {
        let low = self.compare(compare, false, a[0], b[0]);
        let mods = signedness(signed).with(compare).with(Extended);
        self.builder().test(Opcode::Isetp, mods, &[a[1], b[1], Operand::TRUE, low])
    }

    /// The lesser of two words if `minimum`, else the greater.
    fn extreme(&mut self, minimum: bool, signed: bool, a: Operand, b: Operand) -> Operand {
        self.builder().word(Opcode::Vimnmx, signedness(signed), &[a, b, Operand::boolean(minimum)])
    }

    fn extreme64(&mut self, minimum: bool, signed: bool, a: Pair, b: Pair) -> Pair {
        let pick_a = self.compare64(if minimum { Compare::Lt } else { Compare::Gt }, signed, a, b);
        self.select64(pick_a, a, b)
    }

    /// Clamps a signed word to an integer type of fewer than 32 bits.
    fn saturate(&mut self, a: Operand, bits: u32, signed: bool) -> Operand {
        let most = low_mask(bits - u32::from(signed));
        let raised = self.extreme(false, true, a, imm(if signed { !most } else { 0 }));
        self.extreme(true, true, raised, imm(most))
    }

    fn shl(&mut self, a: Operand, count: Operand) -> Operand {
        self.builder().word(Opcode::Shf, Mods::NONE, &[a, count, ZERO])
    }

    fn shr(&mut self, signed: bool, a: Operand, count: Operand) -> Operand {
        let mods = Mods::of(Right).with(High).with_if(signed, ShiftType::S32);
        self.builder().word(Opcode::Shf, mods, &[ZERO, count, a])
    }

    fn shl64(&mut self, a: Pair, count: Operand) -> Pair {
        match count.as_imm() {
            Some(64..) => [ZERO; 2],
            Some(_) => self.builder().wide(Op::Shl64, Mods::NONE, &[a[0], a[1], count]),
            None => {
                let low = self.shl(a[0], count);
                [
                    low,
                    self.builder().word(
                        Opcode::Shf,
                        Mods::of(High).with(ShiftType::U64),
                        &[a[0], count, a[1]],
                    ),
                ]
            }
        }
    }

    fn shr64(&mut self, signed: bool, a: Pair, count: Operand) -> Pair {
        if let Some(bits @ 32..) = count.as_imm() {
            let low =
                if bits == 32 { a[1] } else { self.shr(signed, a[1], imm((bits - 32).min(32))) };
            return [low, self.widen(signed, a[1])[1]];
        }
        let mods = Mods::of(Right).with(if signed { ShiftType::S64 } else { ShiftType::U64 });
        let low = self.builder().word(Opcode::Shf, mods, &[a[0], count, a[1]]);
        [low, self.shr(signed, a[1], count)]
    }

    /// Picks bytes of `b:a`, as `prmt` does.
    fn permute(&mut self, a: Operand, b: Operand, selector: u32) -> Operand {
        self.builder().word(Opcode::Prmt, Mods::NONE, &[a, imm(selector), b])
    }

    /// Extends the low 8 or 16 bits of a word; a wider value is left as it is.
    fn extend(&mut self, a: Operand, bits: u32, signed: bool) -> Operand {
        if bits >= 32 { a } else { self.field(a, 0, bits / 8, signed) }
    }

    /// Extends the one or two bytes of a word that start at byte `first`.
    fn field(&mut self, a: Operand, first: u32, bytes: u32, signed: bool) -> Operand {
        let (shift, spare) = (8 * first, 32 - 8 * bytes);
        if let Some(bits) = a.as_imm() {
            let top = bits >> shift << spare;
            return imm(if signed { (top as i32 >> spare) as u32 } else { top >> spare });
        }
        if first == 0 && !signed {
            return self.and(a, imm(u32::MAX >> spare));
        }
        if shift == spare {
            return self.shr(signed, a, imm(shift));
        }
        // Selector 4 is a byte of zero; adding 8 to a selector spreads that byte's sign.
        let fill = if signed { 8 + first + bytes - 1 } else { 4 };
        self.permute(
            a,
            ZERO,
            (0..4).map(|i| if i < bytes { first + i } else { fill } << (4 * i)).sum(),
        )
    }

    /// Replaces the one or two bytes of `word` that start at byte `first`.
    fn insert(&mut self, word: Operand, part: Operand, first: u32, bytes: u32) -> Operand {
        let source = |i: u32| if (first..first + bytes).contains(&i) { 4 + i - first } else { i };
        self.permute(word, part, (0..4).map(|i| source(i) << (4 * i)).sum())
    }

    /// Joins up to four parts of 8 bits, or two of 16, lowest first.
    fn pack(&mut self, parts: &[Operand], bits: u32) -> Operand {
        match *parts {
            [low, high] => self.permute(low, high, if bits == 8 { 0x0040 } else { 0x5410 }),
            [a, b, c, d] => {
                let halves = [self.pack(&[a, b], 8), self.pack(&[c, d], 8)];
                self.pack(&halves, 16)
            }
            _ => parts[0],
        }
    }

    fn widen(&mut self, signed: bool, a: Operand) -> Pair {
        [a, if signed { self.shr(true, a, imm(31)) } else { ZERO }]
    }

    /// Converts a word to f32. `I2fp` runs at four times the rate of `I2f`, and at a fixed latency.
    fn to_single(&mut self, mods: Mods, a: Operand) -> Operand {
        let has_quick = self.builder().chip().has(Opcode::I2fp);
        self.builder().word(if has_quick { Opcode::I2fp } else { Opcode::I2f }, mods, &[a])
    }

    /// The f32 value of the f16 that a swizzle has picked.
    fn widen_half(&mut self, half: Operand) -> Operand {
        let zero = ZERO.negated();
        let sources = match self.builder().chip() {
            Chip::Sm75 => [half, zero.swizzled(Swizzle::H0H0)],
            _ => [zero, half],
        };
        self.builder().word(Opcode::Hadd2F32, Mods::NONE, &sources)
    }

    /// Rounds two f32 to the nearest f16, and packs them.
    fn to_half_pair(&mut self, high: Operand, low: Operand) -> Operand {
        let mods = Mods::of(DstType::F16);
        if self.builder().chip().has(Opcode::F2fp) {
            return self.builder().word(Opcode::F2fp, mods, &[high, low]);
        }
        let halves = [low, high].map(|word| self.builder().word(Opcode::F2f, mods, &[word]));
        self.pack(&halves, 16)
    }

    fn unary(&mut self, opcode: Opcode, a: Operand) -> Operand {
        self.builder().word(opcode, Mods::NONE, &[a])
    }

    fn special(&mut self, register: SpecialReg) -> Operand {
        self.unary(Opcode::S2r, imm(register as u32))
    }
}

impl Words for Builder {
    #[inline]
    fn builder(&mut self) -> &mut Builder {
        self
    }
}
