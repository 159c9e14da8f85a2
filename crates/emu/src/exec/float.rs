//! Floating-point arithmetic and comparison: f32, f64, and pairs of halves.

use sass::mods::{
    Bf16, BoolFloat, BothHalves, Compare, Ftz, OutOfBounds, PropagateNan, Relu, Round, Sat, Scale,
    XorSign,
};
use sass::{Opcode, OperandKind, RZ, Swizzle};

use super::Step;
use super::convert::select_part;
use crate::error::{Result, fail};
use crate::float::{Format, compare};
use crate::registers::{Lanes, has_lane, lanes_where};

/// What a tensor copy writes for a 16-bit element that is out of bounds.
const OUT_OF_BOUNDS_NAN: u64 = 0x7ff7;

impl Step<'_> {
    /// The format that the opcode works in.
    fn format(&self) -> Format {
        use Opcode::*;
        match self.instruction.opcode {
            Dadd | Dmul | Dfma | Dsetp => Format::F64,
            Hadd2 | Hmul2 | Hfma2 | Hfma2Mma | Hmnmx2 | Vhmnmx | Hset2 | Hsetp2 | Hadd2F32 => {
                if self.has(Bf16) {
                    Format::Bf16
                } else {
                    Format::F16
                }
            }
            _ => Format::F32,
        }
    }

    /// Applies a source's `abs` and `neg`, and the instruction's `Ftz`.
    pub(super) fn modify(&self, index: usize, format: Format, values: Lanes<u64>) -> Lanes<u64> {
        let (operand, ftz) = (self.src(index), self.has(Ftz) && format != Format::F64);
        let keep = if operand.abs { format.mask() >> 1 } else { format.mask() };
        let flip = if operand.neg { format.sign() } else { 0 };
        let values = values.map(|bits| bits & keep ^ flip);
        if ftz { values.map(|bits| format.flush(true, bits)) } else { values }
    }

    /// A float source; of a packed one, the value for the low lane.
    pub(super) fn float(&mut self, index: usize, format: Format) -> Lanes<u64> {
        let operand = self.src(index);
        let values = match (format, operand.kind) {
            (Format::F64, OperandKind::Imm(high)) => [u64::from(high) << 32; 32],
            (Format::F64, _) => self.raw64(index),
            _ => self.raw(index).map(|word| select_part(word, operand.swizzle).into()),
        };
        self.modify(index, format, values)
    }

    /// How the hardware rounds a source with the swizzle `F32` is not known.
    pub(super) fn require_exact_halves(&mut self) -> Result {
        let instruction = self.instruction;
        for index in (0..2).filter(|&index| instruction.srcs[index].swizzle == Swizzle::F32) {
            let words = self.raw(index);
            let is_exact = |word: u32| {
                Format::F16.value(select_part(word, Swizzle::F32).into())
                    == Format::F32.value(word.into())
            };
            if lanes_where(self.lanes(), |lane| !is_exact(words[lane])) != 0 {
                fail!(Unsupported, "the rounding of a source marked .F32 is not modelled");
            }
        }
        Ok(())
    }

    /// The value of a packed source for the high lane.
    fn high_half(&mut self, index: usize, format: Format) -> Lanes<u64> {
        if self.src(index).swizzle == Swizzle::F32 {
            return self.float(index, format);
        }
        let position = if self.src(index).swizzle == Swizzle::H0H0 { 0 } else { 16 };
        let values = self.raw(index).map(|word| (word >> position).into());
        self.modify(index, format, values)
    }

    /// Writes `function` of the first `N` sources, for each half if they are packed.
    fn map_floats<const N: usize>(&mut self, function: impl Fn(usize, [u64; N]) -> u64) {
        let format = self.format();
        let low: [Lanes<u64>; N] = std::array::from_fn(|index| self.float(index, format));
        let apply = |sources: &[Lanes<u64>; N], lane| {
            function(lane, std::array::from_fn(|index| sources[index][lane]))
        };
        if format.bits() == 16 {
            let high = std::array::from_fn(|index| self.high_half(index, format));
            self.set(|lane| (apply(&high, lane) << 16 | apply(&low, lane)) as u32);
        } else {
            self.set_wide(format == Format::F64, |lane| apply(&low, lane));
        }
    }

    /// What `Ftz`, `Sat` and `Relu` do to a result.
    fn finisher(&self, format: Format) -> impl Fn(u64) -> u64 + use<> {
        let (ftz, sat, relu) = (self.has(Ftz), self.has(Sat), self.has(Relu));
        move |bits| match format.flush(ftz, bits) {
            bits if sat => format.saturate(bits),
            bits if relu => format.relu(bits),
            bits => bits,
        }
    }

    pub(super) fn float_arithmetic(&mut self) {
        use Opcode::*;
        let (format, round) = (self.format(), self.get());
        let (finish, ftz) = (self.finisher(format), self.has(Ftz));
        let twice = |x| format.add(x, x, round);
        let fused = |[a, b, c]: [u64; 3]| {
            let doubled = || format.fma(twice(a), b, twice(c), round);
            finish(format.flush_if_tiny(ftz, format.fma(a, b, c, round), doubled))
        };
        match self.instruction.opcode {
            Fadd | Dadd | Hadd2 => self.map_floats(|_, [a, b]| finish(format.add(a, b, round))),
            Dmul | Hmul2 => self.map_floats(|_, [a, b]| {
                let doubled = || format.mul(twice(a), b, round);
                finish(format.flush_if_tiny(ftz, format.mul(a, b, round), doubled))
            }),
            Fmul => {
                let scale = match self.get() {
                    Scale::One => 1.0,
                    Scale::D2 => 0.5,
                    Scale::D4 => 0.25,
                    Scale::D8 => 0.125,
                    Scale::M2 => 2.0,
                    Scale::M4 => 4.0,
                    Scale::M8 => 8.0,
                };
                // Exact in f64, so there is one rounding.
                let product = |a, b| format.value(a) * format.value(b) * scale;
                self.map_floats(|_, [a, b]| {
                    let doubled = || format.round(2.0 * product(a, b), round);
                    finish(format.flush_if_tiny(ftz, format.round(product(a, b), round), doubled))
                });
            }
            Hfma2 if self.has(OutOfBounds) => self.map_floats(|_, [a, b, c]| {
                let is_marked = [a, b].iter().any(|x| x & !format.sign() == OUT_OF_BOUNDS_NAN);
                if is_marked { 0 } else { fused([a, b, c]) }
            }),
            _ => self.map_floats(|_, sources| fused(sources)),
        }
    }

    pub(super) fn hadd2_f32(&mut self) {
        let (half, finish) = (self.format(), self.finisher(Format::F32));
        let (a, b) = (self.float(0, half), self.float(1, half));
        let sum = |lane: usize| half.value(a[lane]) + half.value(b[lane]);
        self.set(|lane| finish(Format::F32.round(sum(lane), Round::Rn)) as u32);
    }

    pub(super) fn fsel(&mut self) {
        let first = self.predicate(2);
        self.map_floats(|lane, [a, b]| if has_lane(first, lane) { a } else { b });
    }

    pub(super) fn float_min_max(&mut self) {
        let (format, minimum) = (self.format(), self.predicate(2));
        let (propagate, xor_sign) = (self.has(PropagateNan), self.has(XorSign));
        // XORSIGN takes the signs from before `abs`.
        let [a, b] = [0, 1].map(|index| {
            let swizzle = self.src(index).swizzle;
            self.raw(index).map(|word| match swizzle {
                Swizzle::H0H0 => (word & 0xffff) * 0x1_0001,
                Swizzle::H1H1 => (word >> 16) * 0x1_0001,
                _ => word,
            })
        });
        self.map_floats(|lane, [a, b]| {
            let poisoned = propagate && (format.is_nan(a) || format.is_nan(b));
            if poisoned { format.nan() } else { format.min_max(a, b, has_lane(minimum, lane)) }
        });
        if xor_sign
            && let OperandKind::Reg(number) = self.instruction.dsts[0].kind
            && number != RZ
        {
            let results = self.warp.registers.general[usize::from(number)];
            self.set(|lane| {
                (0..32).step_by(format.bits() as usize).fold(results[lane], |word, at| {
                    let sign = (format.sign() as u32) << at;
                    let is_nan = format.is_nan(u64::from(word >> at) & format.mask());
                    if is_nan { word } else { word & !sign | (a[lane] ^ b[lane]) & sign }
                })
            });
        }
    }

    pub(super) fn half_min_max3(&mut self) {
        let (format, minimum, propagate) =
            (self.format(), self.predicate(3), self.has(PropagateNan));
        self.map_floats(|lane, [a, b, c]| {
            let pick = |x, y| format.min_max(x, y, has_lane(minimum, lane));
            let poisoned = propagate && [a, b, c].iter().any(|&bits| format.is_nan(bits));
            if poisoned { format.nan() } else { pick(pick(a, b), c) }
        });
    }

    /// The lanes in which the comparison holds, for the low or only value and for the high half.
    fn compare_floats(&mut self) -> (u32, u32) {
        let (format, how, lanes) = (self.format(), self.get(), self.lanes());
        let held = |a: Lanes<u64>, b: Lanes<u64>| {
            lanes_where(lanes, |lane| compare(how, format.value(a[lane]), format.value(b[lane])))
        };
        let low = held(self.float(0, format), self.float(1, format));
        let is_packed = format.bits() == 16;
        (
            low,
            if is_packed { held(self.high_half(0, format), self.high_half(1, format)) } else { 0 },
        )
    }

    pub(super) fn fsetp(&mut self) {
        let (format, how, lanes) = (self.format(), self.get(), self.lanes());
        if format == Format::F64 && matches!(how, Compare::F | Compare::T) {
            let (a, b) = (self.float(0, format), self.float(1, format));
            let first = lanes_where(lanes, |l| format.picks_first(a[l], b[l], how == Compare::F));
            let both_nan = lanes_where(lanes, |l| format.is_nan(a[l]) && format.is_nan(b[l]));
            self.set_comparison(first, both_nan);
        } else {
            let (held, _) = self.compare_floats();
            self.set_comparison(held, !held);
        }
    }

    pub(super) fn hsetp2(&mut self) {
        match self.compare_floats() {
            (low, high) if self.has(BothHalves) => self.set_comparison(low & high, !(low & high)),
            (low, high) => self.set_comparison(low, high),
        }
    }

    pub(super) fn fset(&mut self) {
        let (format, (low, high)) = (self.format(), self.compare_floats());
        let as_float = format == Format::F32 || self.has(BoolFloat);
        let truth = if as_float { format.round(1.0, Round::Rn) } else { format.mask() } as u32;
        let low = self.accumulate(low);
        let high = if format == Format::F32 { 0 } else { self.accumulate(high) };
        self.set(|lane| truth * (low >> lane & 1) + (truth << 16) * (high >> lane & 1));
    }

    /// True unless the operands, the reciprocal, the quotient and the residual all stay normal.
    pub(super) fn fchk(&mut self) {
        let (a, b) = (self.raw(0), self.raw(1));
        self.set_predicate(0, |lane| {
            let [a, b] = [a[lane], b[lane]].map(|bits| (bits >> 23 & 0xff) as i32 - 127);
            !((-102..128).contains(&a)
                && (-125..125).contains(&b)
                && (-124..127).contains(&(a - b)))
        });
    }
}
