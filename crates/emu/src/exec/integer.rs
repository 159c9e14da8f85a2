//! Integer and logic instructions, on either datapath.

use std::array::from_fn;

use sass::mods::{
    Accumulate, BytePosition, Compare, Conjoin, DotMode, Extended, High, Lut, Packed, PrmtMode,
    Relu, Right, SecondLut, ShiftAmount, ShiftType, SignExtend, Signed, SignedB, Wrap,
};
use sass::{Opcode, Operand, OperandKind, PT};

use super::Step;
use super::convert::select_part;
use crate::error::Result;
use crate::float::compare;
use crate::registers::{Lanes, has_lane, lanes_where};

/// The low `bits` of `value`, 1 to 64 of them, as a number.
pub fn extend(value: impl Into<u64>, bits: u32, signed: bool) -> i128 {
    let top = value.into() << (64 - bits);
    if signed { (top as i64 >> (64 - bits)).into() } else { (top >> (64 - bits)).into() }
}

fn truth_table(table: u8, a: u32, b: u32, c: u32) -> u32 {
    let pick = |value: u32, wanted: u8| if wanted != 0 { value } else { !value };
    let rows = (0..8).filter(|row| table >> row & 1 != 0);
    rows.fold(0, |result, row| result | pick(a, row & 4) & pick(b, row & 2) & pick(c, row & 1))
}

fn low_mask(bits: u32) -> u32 {
    ((1u64 << bits.min(32)) - 1) as u32
}

/// Builds a word from fields of `bits` each; `field` gets the position of each.
fn pack(bits: u32, field: impl Fn(u32) -> i128) -> u32 {
    (0..32)
        .step_by(bits as usize)
        .fold(0, |word, at| word | (field(at) as u32 & low_mask(bits)) << at)
}

impl Step<'_> {
    /// Turns a value into what the adder gets from source `index`. Negation is a complement plus one,
    /// so it can carry; the further words of a wide sum take the complement alone.
    fn addend(&self, index: usize) -> impl Fn(u32) -> u64 + use<> {
        let negate = self.src(index).neg;
        let (flip, one) = (if negate { u32::MAX } else { 0 }, negate && !self.has(Extended));
        move |value| u64::from(value ^ flip) + u64::from(one)
    }

    fn addends(&mut self, index: usize) -> Lanes<u64> {
        self.raw(index).map(self.addend(index))
    }

    fn carry_in(&mut self, index: usize) -> impl Fn(usize) -> u64 + use<> {
        let present = self.has(Extended) && index < self.instruction.srcs.len();
        let mask = if present { self.predicate(index) } else { 0 };
        move |lane| has_lane(mask, lane).into()
    }

    /// A source on which `neg` is a complement.
    fn bits(&mut self, index: usize) -> Lanes {
        let flip = if self.src(index).neg { u32::MAX } else { 0 };
        self.raw(index).map(|value| value ^ flip)
    }

    /// A source on which `neg` negates each field of `bits`.
    fn fields(&mut self, index: usize, bits: u32) -> Lanes {
        let (values, negate) = (self.raw(index), self.src(index).neg);
        if negate { values.map(|value| pack(bits, |at| -i128::from(value >> at))) } else { values }
    }

    fn field_bits(&self) -> u32 {
        if self.has(Packed) { 16 } else { 32 }
    }

    pub(super) fn iadd3_wide(&mut self) {
        let terms = [0, 1, 2].map(|index| match self.src(index) {
            Operand { kind: OperandKind::Imm(value), .. } => value as i32 as u64,
            Operand { neg: true, .. } => self.raw64(index)[0].wrapping_neg(),
            _ => self.raw64(index)[0],
        });
        self.set_wide(true, |_| terms.into_iter().fold(0, u64::wrapping_add));
    }

    pub(super) fn unary(&mut self, function: fn(u32) -> u32) {
        let b = self.bits(0);
        self.set(|lane| function(b[lane]));
    }

    pub(super) fn iadd3(&mut self) {
        let (a, b, c) = (self.addends(0), self.addends(1), self.addends(2));
        let (first, second) = (self.carry_in(3), self.carry_in(4));
        let sum = |lane: usize| a[lane] + b[lane] + c[lane] + first(lane) + second(lane);
        self.set(|lane| sum(lane) as u32);
        self.set_predicate(1, |lane| sum(lane) >> 32 >= 1);
        self.set_predicate(2, |lane| sum(lane) >> 32 >= 2);
    }

    pub(super) fn viadd(&mut self) {
        let bits = self.field_bits();
        let (a, b) = (self.fields(0, bits), self.fields(1, bits));
        self.set(|lane| pack(bits, |at| i128::from(a[lane] >> at) + i128::from(b[lane] >> at)));
    }

    pub(super) fn imad(&mut self) {
        let (a, b, c) = (self.fields(0, 32), self.fields(1, 32), self.addends(2));
        let carry = self.carry_in(3);
        self.set(|lane| (u64::from(a[lane].wrapping_mul(b[lane])) + c[lane] + carry(lane)) as u32);
    }

    pub(super) fn imad_wide(&mut self) {
        let (signed, negate, extended) = (self.has(Signed), self.src(2).neg, self.has(Extended));
        let (a, b, carry) = (self.raw(0), self.raw(1), self.carry_in(3));
        let c = match self.src(2).kind {
            OperandKind::Imm(value) => [extend(value, 32, signed) as u64; 32],
            _ => self.raw64(2),
        };
        let sum = |lane: usize| {
            let product = (extend(a[lane], 32, signed) * extend(b[lane], 32, signed)) as u64;
            let c =
                if negate { u128::from(!c[lane]) + u128::from(!extended) } else { c[lane].into() };
            u128::from(product) + c + u128::from(carry(lane))
        };
        if self.instruction.opcode == Opcode::ImadHi {
            self.set(|lane| (sum(lane) >> 32) as u32);
        } else {
            self.set_wide(true, |lane| sum(lane) as u64);
        }
        self.set_predicate(1, |lane| sum(lane) >> 64 != 0);
    }

    pub(super) fn lea(&mut self) {
        let (a, b, shift) = (self.raw(0), self.addends(1), self.raw(3)[0] & 31);
        let high =
            if self.has(SignExtend) { a.map(|a| (a as i32 >> 31) as u32) } else { self.raw(2) };
        let (addend, carry) = (self.addend(0), self.carry_in(4));
        let position = if self.has(High) { 32 } else { 0 };
        let sum = |lane: usize| {
            let shifted = (u64::from(high[lane]) << 32 | u64::from(a[lane])) << shift;
            addend((shifted >> position) as u32) + b[lane] + carry(lane)
        };
        self.set(|lane| sum(lane) as u32);
        self.set_predicate(1, |lane| sum(lane) >> 32 != 0);
    }

    pub(super) fn lop3(&mut self) {
        let (a, b, c, other) = (self.raw(0), self.raw(1), self.raw(2), self.predicate(3));
        let (Lut(table), conjoins) = (self.get(), self.has(Conjoin));
        let result = |lane: usize| truth_table(table, a[lane], b[lane], c[lane]);
        self.set(result);
        self.set_predicate(1, |lane| match conjoins {
            true => result(lane) != 0 && has_lane(other, lane),
            false => result(lane) != 0 || has_lane(other, lane),
        });
    }

    pub(super) fn plop3(&mut self) {
        let [a, b, c] = from_fn(|index| {
            if !matches!(self.instruction.opcode, Opcode::Plop3Sign | Opcode::Uplop3Sign) {
                return self.predicate(index);
            }
            let values = self.raw(index);
            lanes_where(u32::MAX, |lane| values[lane] >> 31 != 0)
        });
        let (Lut(first), SecondLut(second)) = (self.get(), self.get());
        for (index, table) in [first, second].into_iter().enumerate() {
            let result = truth_table(table, a, b, c);
            self.set_predicate(index, |lane| has_lane(result, lane));
        }
    }

    pub(super) fn shf(&mut self) {
        let (low, count, high) = (self.raw(0), self.raw(1), self.raw(2));
        let (right, wrap, position) =
            (self.has(Right), self.has(Wrap), 32 * u32::from(self.has(High)));
        let (limit, signed) = match self.get() {
            ShiftType::U32 => (32, false),
            ShiftType::S32 => (32, true),
            ShiftType::U64 => (64, false),
            ShiftType::S64 => (64, true),
        };
        self.set(|lane| {
            let count = if wrap { count[lane] % limit } else { count[lane].min(limit) };
            let value = extend(u64::from(high[lane]) << 32 | u64::from(low[lane]), 64, signed);
            (if right { value >> count } else { value << count } >> position) as u32
        });
    }

    pub(super) fn prmt(&mut self) {
        let (a, selector, b, mode) = (self.raw(0), self.raw(1), self.raw(2), self.get());
        self.set(|lane| {
            let (bytes, n) = (u64::from(b[lane]) << 32 | u64::from(a[lane]), selector[lane] & 3);
            pack(8, |at| {
                let i = at / 8;
                let choice = match mode {
                    PrmtMode::Index => selector[lane] >> (4 * i) & 15,
                    PrmtMode::F4e => n + i,
                    PrmtMode::B4e => (8 + n - i) % 8,
                    PrmtMode::Rc8 => n,
                    PrmtMode::Ecl => i.max(n),
                    PrmtMode::Ecr => i.min(n),
                    PrmtMode::Rc16 => n % 2 * 2 + i % 2,
                };
                let byte = (bytes >> (8 * (choice & 7))) as i8;
                (if choice & 8 != 0 { byte >> 7 } else { byte }).into()
            })
        });
    }

    pub(super) fn sel(&mut self) {
        let (a, b, first) = (self.raw(0), self.raw(1), self.predicate(2));
        self.set(|lane| if has_lane(first, lane) { a[lane] } else { b[lane] });
    }

    pub(super) fn isetp(&mut self) {
        let (a, b, signed, how) = (self.raw(0), self.raw(1), self.has(Signed), self.get());
        let low = self.has(Extended).then(|| self.predicate(3));
        let held = lanes_where(self.lanes(), |lane| match low {
            Some(low) if a[lane] == b[lane] && !matches!(how, Compare::F | Compare::T) => {
                has_lane(low, lane)
            }
            _ => compare(how, extend(a[lane], 32, signed), extend(b[lane], 32, signed)),
        });
        self.set_comparison(held, !held);
    }

    pub(super) fn integer_min_max(&mut self) {
        let (opcode, bits, signed) = (self.instruction.opcode, self.field_bits(), self.has(Signed));
        let (a, b, relu) = (self.fields(0, bits), self.fields(1, bits), self.has(Relu));
        let has_third = !matches!(opcode, Opcode::Vimnmx | Opcode::Imnmx);
        let c = if has_third { self.fields(2, bits) } else { b };
        let minimum = self.predicate(2 + usize::from(has_third));
        self.set(|lane| {
            let pick = if has_lane(minimum, lane) { i128::min } else { i128::max };
            pack(bits, |at| {
                let [a, b, c] = [a[lane], b[lane], c[lane]].map(|x| extend(x >> at, bits, signed));
                let is_sum = opcode == Opcode::Viaddmnmx;
                let result =
                    pick(if is_sum { extend((a + b) as u32, bits, signed) } else { pick(a, b) }, c);
                if relu { result.max(0) } else { result }
            })
        });
    }

    pub(super) fn absolute_difference(&mut self) -> Result {
        self.refuse_predicate_result()?;
        let (a, b, c, signed) = (self.raw(0), self.raw(1), self.raw(2), self.has(Signed));
        let bits = if self.instruction.opcode == Opcode::Vabsdiff4 { 8 } else { 32 };
        let sums = bits == 32 || self.has(Accumulate);
        self.set(|lane| {
            let field = |value: u32, at: u32| extend(value >> at, bits, signed);
            let difference = |at| (field(a[lane], at) - field(b[lane], at)).abs();
            let total = || (0..32).step_by(bits as usize).map(difference).sum::<i128>() as u32;
            if sums { c[lane].wrapping_add(total()) } else { pack(bits, difference) }
        });
        Ok(())
    }

    pub(super) fn flo(&mut self) -> Result {
        self.refuse_predicate_result()?;
        let (b, signed, from_top) = (self.bits(0), self.has(Signed), self.has(ShiftAmount));
        self.set(|lane| {
            let value = if signed && b[lane] >> 31 != 0 { !b[lane] } else { b[lane] };
            value.checked_ilog2().map_or(u32::MAX, |bit| if from_top { 31 - bit } else { bit })
        });
        Ok(())
    }

    /// A bit count or position, wrapped or clamped.
    fn bit_counts(&mut self, index: usize) -> Lanes {
        let wrap = self.has(Wrap);
        self.raw(index).map(|count| if wrap { count % 32 } else { count.min(32) })
    }

    pub(super) fn sgxt(&mut self) {
        let (a, bits, signed) = (self.raw(0), self.bit_counts(1), self.has(Signed));
        self.set(
            |lane| if bits[lane] == 0 { 0 } else { extend(a[lane], bits[lane], signed) as u32 },
        );
    }

    pub(super) fn bmsk(&mut self) {
        let (position, length) = (self.bit_counts(0), self.bit_counts(1));
        self.set(|lane| (u64::from(low_mask(length[lane])) << position[lane]) as u32);
    }

    pub(super) fn idp(&mut self) {
        let (a, b, c) = (self.raw(0), self.raw(1), self.fields(2, 32));
        let (a_signed, b_signed) = (self.has(Signed), self.has(SignedB));
        let (bits, first_byte) = match self.get() {
            DotMode::Four => (8, 0),
            DotMode::TwoLow => (16, 0),
            DotMode::TwoHigh => (16, 2),
        };
        self.set(|lane| {
            let term = |i: u32| {
                let byte = extend(b[lane] >> (8 * (first_byte + i)), 8, b_signed);
                extend(a[lane] >> (bits * i), bits, a_signed) * byte
            };
            c[lane].wrapping_add((0..32 / bits).map(term).sum::<i128>() as u32)
        });
    }

    pub(super) fn p2r(&mut self) {
        let (a, mask) = (self.raw(0), self.raw(1));
        let position = 8 * self.get::<BytePosition>() as u32;
        let file =
            if self.instruction.opcode == Opcode::P2r { Operand::pred } else { Operand::upred };
        let wanted = mask.iter().fold(0, |all, mask| all | mask);
        let predicates: [u32; PT as usize] =
            from_fn(|n| if wanted >> n & 1 != 0 { self.read_predicate(file(n as u8)) } else { 0 });
        self.set(|lane| {
            let byte = predicates.iter().rev().fold(0, |byte, p| byte << 1 | p >> lane & 1);
            let mask = (mask[lane] & 0xff) << position;
            a[lane] & !mask | byte << position & mask
        });
    }

    pub(super) fn r2p(&mut self) {
        let (a, mask, swizzle) = (self.raw(0), self.raw(1), self.src(0).swizzle);
        let file =
            if self.instruction.opcode == Opcode::R2p { Operand::pred } else { Operand::upred };
        for n in 0..PT {
            let chosen = lanes_where(self.lanes(), |lane| mask[lane] >> n & 1 != 0);
            let old = self.truth(file(n)).0;
            let new = lanes_where(chosen, |lane| select_part(a[lane], swizzle) >> n & 1 != 0);
            if chosen != 0 {
                self.write_predicate(file(n).kind, |lane| has_lane(old & !chosen | new, lane));
            }
        }
    }
}
