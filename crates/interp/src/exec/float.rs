//! Floating-point arithmetic, one element at a time.

use ptx::{Flag, Mode, Opcode};

use super::Step;
use crate::error::Result;
use crate::format::{Exact, Format, direction};

/// The NaN with which tensor copies fill what lies outside a tensor of halves.
const OUT_OF_BOUNDS: u64 = 0x7ff7;

/// The smaller or the larger. A NaN loses to a number, and -0 is less than +0.
pub(super) fn extreme(a: f64, b: f64, wants_larger: bool) -> f64 {
    let takes_second = !b.is_nan() && a.total_cmp(&b).is_lt() == wants_larger;
    if a.is_nan() || takes_second { b } else { a }
}

impl Step<'_, '_, '_> {
    pub(super) fn float(&mut self) -> Result<u128> {
        let (ty, mut sources) = (self.modifiers.ty(), self.sources()?);
        let (format, flushes) = (Format::of(ty), self.flushes_operands());
        if format == Format::F64 && flushes {
            // These approximations read only the upper word.
            sources[0] &= !0 << 32;
        }
        let element = |index| {
            let sources = sources.map(|x| format.flush(format.element(x, index), flushes));
            u128::from(self.scalar_float(format, sources)) << (index * format.bits())
        };
        Ok((0..ty.bits() / format.bits()).map(element).sum())
    }

    /// `.ftz` means nothing to a correctly rounded double.
    fn flushes_operands(&self) -> bool {
        self.modifiers.has(Flag::Ftz)
            && (self.modifiers.ty() != ptx::Type::F64 || self.modifiers.has(Flag::Approx))
    }

    fn scalar_float(&mut self, format: Format, bits: [u64; 3]) -> u64 {
        use Opcode::*;
        let ([a, b, c], sign) = (bits.map(|x| format.value(x)), format.sign());
        let is_approximate = self.modifiers.has(Flag::Approx);
        let exact = match self.opcode {
            Abs | Neg if a.is_nan() && format != Format::F64 => return format.canonical_nan(),
            Abs => return bits[0] & !sign,
            Neg => return bits[0] ^ sign,
            Copysign => return bits[0] & sign | bits[1] & !sign,
            Testp => return self.classify(a, format.is_subnormal(bits[0])).into(),
            Add => Exact::Sum(a, b),
            Sub => Exact::Sum(a, -b),
            Mul => Exact::Product(a, b),
            Fma if self.modifiers.has(Flag::Oob)
                && bits[..2].iter().any(|factor| factor & !sign == OUT_OF_BOUNDS) =>
            {
                return 0;
            }
            Fma | Mad => Exact::Fused(a, b, c),
            // The reciprocal of such a divisor is subnormal, and `div.approx` flushes it.
            Div if is_approximate && b.abs() > 2f64.powi(126) => {
                Exact::Product(a, 0f64.copysign(b))
            }
            Div => Exact::Quotient(a, b),
            Rcp => Exact::Quotient(1.0, a),
            Sqrt => Exact::Root(a),
            Rsqrt => Exact::Value(1.0 / a.sqrt()),
            Sin => Exact::Value(libm::sin(a)),
            Cos => Exact::Value(libm::cos(a)),
            Lg2 => Exact::Value(libm::log2(a)),
            Ex2 => Exact::Value(libm::exp2(a)),
            Tanh => Exact::Value(libm::tanh(a)),
            _ => Exact::Value(self.min_max(a, b)),
        };
        let instruction = (self.opcode, self.modifiers, format);
        let exact = self.grid.choices.vary(instruction, a, exact, &mut self.thread.products);
        let (round, flushes) = (direction(self.modifiers.rounding()), self.flushes_operands());
        self.limit(format, format.round_and_flush(exact, round, flushes))
    }

    fn min_max(&self, a: f64, b: f64) -> f64 {
        let wants_larger = self.opcode == Opcode::Max;
        if self.modifiers.has(Flag::NaN) && (a.is_nan() || b.is_nan()) {
            return f64::NAN;
        }
        if !self.modifiers.has(Flag::XorSign) {
            return extreme(a, b, wants_larger);
        }
        let magnitude = extreme(a.abs(), b.abs(), wants_larger);
        if a.is_sign_negative() == b.is_sign_negative() { magnitude } else { -magnitude }
    }

    fn classify(&self, value: f64, is_subnormal: bool) -> bool {
        match self.modifiers.mode() {
            Some(Mode::Finite) => value.is_finite(),
            Some(Mode::Infinite) => value.is_infinite(),
            Some(Mode::Number) => !value.is_nan(),
            Some(Mode::NotANumber) => value.is_nan(),
            // PTX counts the zeros as normal.
            Some(Mode::Normal) => value.is_finite() && !is_subnormal,
            _ => is_subnormal,
        }
    }

    /// Applies `.sat` and `.relu`.
    pub(super) fn limit(&self, format: Format, bits: u64) -> u64 {
        let (saturates, rectifies) =
            (self.modifiers.has(Flag::Sat), self.modifiers.has(Flag::Relu));
        if !saturates && !rectifies {
            return bits;
        }
        match format.value(bits) {
            value if value <= 0.0 || saturates && value.is_nan() => 0,
            value if saturates && value > 1.0 => format.nearest(1.0),
            _ => bits,
        }
    }
}
