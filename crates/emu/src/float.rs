//! IEEE arithmetic on bit patterns, in every format and rounding direction, with the GPU's NaNs.
//!
//! Rounding to nearest in f32 and f64 uses the host's arithmetic; the rest is done in software.

use rustc_apfloat::ieee::{BFloat, Double, Float8E4M3FN, Float8E5M2, Half, Single};
use rustc_apfloat::{Float, FloatConvert};
use sass::mods::{Compare, Round};

const F64_QUIET_BIT: u64 = 1 << 51;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    E4m3,
    E5m2,
    F16,
    Bf16,
    F32,
    F64,
}

/// Evaluates `$body` with `$float` naming the software type of `$format`.
macro_rules! in_software {
    ($format:expr, $float:ident => $body:expr) => {
        in_software!($format, $float, $body;
            E4m3 Float8E4M3FN, E5m2 Float8E5M2, F16 Half, Bf16 BFloat, F32 Single, F64 Double)
    };
    ($format:expr, $float:ident, $body:expr; $($name:ident $type:ty),*) => {
        match $format {
            $(Format::$name => {
                type $float = $type;
                $body
            })*
        }
    };
}

fn direction(round: Round) -> rustc_apfloat::Round {
    match round {
        Round::Rn => rustc_apfloat::Round::NearestTiesToEven,
        Round::Rm => rustc_apfloat::Round::TowardNegative,
        Round::Rp => rustc_apfloat::Round::TowardPositive,
        Round::Rz => rustc_apfloat::Round::TowardZero,
    }
}

fn soft<F: Float>(bits: u64) -> F {
    F::from_bits(bits.into())
}

fn single(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

impl Format {
    pub fn bits(self) -> u32 {
        in_software!(self, F => F::BITS as u32)
    }

    pub fn sign(self) -> u64 {
        1 << (self.bits() - 1)
    }

    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// The NaN that an invalid operation gives.
    pub fn nan(self) -> u64 {
        if self == Self::F64 { 0xfff8 << 48 } else { self.sign() - 1 }
    }

    pub fn largest(self) -> f64 {
        self.value(in_software!(self, F => F::largest().to_bits() as u64))
    }

    /// The exact value.
    pub fn value(self, bits: u64) -> f64 {
        match self {
            Self::F64 => f64::from_bits(bits),
            Self::F32 => single(bits).into(),
            Self::Bf16 => single(bits << 16).into(),
            _ => {
                let wide: Double =
                    in_software!(self, F => soft::<F>(bits).convert(&mut false).value);
                f64::from_bits(wide.to_bits() as u64)
            }
        }
    }

    pub fn is_nan(self, bits: u64) -> bool {
        self.value(bits).is_nan()
    }

    pub fn round(self, value: f64, round: Round) -> u64 {
        match (self, round) {
            _ if value.is_nan() => self.nan(),
            (Self::F64, _) => value.to_bits(),
            (Self::F32, Round::Rn) => (value as f32).to_bits().into(),
            _ => in_software!(self, F => {
                let wide = soft::<Double>(value.to_bits());
                let narrow: F = wide.convert_r(direction(round), &mut false).value;
                narrow.to_bits() as u64
            }),
        }
    }

    pub fn round_integer(self, value: i128, round: Round) -> u64 {
        in_software!(self, F => F::from_i128_r(value, direction(round)).value.to_bits() as u64)
    }

    /// Converts from `source`. Only between f32 and f64 does a NaN keep its sign and payload.
    pub fn convert(self, source: Self, bits: u64, round: Round) -> u64 {
        match (source, self, source.is_nan(bits)) {
            (Self::F32, Self::F64, true) => {
                bits >> 31 << 63 | 0x7ff8 << 48 | (bits & 0x7f_ffff) << 29
            }
            (Self::F64, Self::F32, true) => bits >> 63 << 31 | 0x7fc0_0000 | bits >> 29 & 0x7f_ffff,
            _ => self.round(source.value(bits), round),
        }
    }

    /// With `ftz`, a subnormal becomes a zero of its sign.
    pub fn flush(self, ftz: bool, bits: u64) -> u64 {
        let smallest_normal = in_software!(self, F => 1 << (F::PRECISION - 1));
        if ftz && bits & !self.sign() < smallest_normal { bits & self.sign() } else { bits }
    }

    /// With `ftz`, the hardware also flushes a result that only the coarser rounding of subnormals
    /// makes normal. `doubled` computes twice the result, which has all its digits.
    pub fn flush_if_tiny(self, ftz: bool, bits: u64, doubled: impl FnOnce() -> u64) -> u64 {
        let smallest_normal = in_software!(self, F => 1 << (F::PRECISION - 1));
        let is_tiny = ftz
            && bits & !self.sign() == smallest_normal
            && doubled() & !self.sign() < 2 * smallest_normal;
        if is_tiny { bits & self.sign() } else { bits }
    }

    /// Clamps to [0, 1]; NaN gives 0.
    pub fn saturate(self, bits: u64) -> u64 {
        match self.value(bits) {
            value if value > 1.0 => self.round(1.0, Round::Rn),
            value if value > 0.0 => bits,
            _ => 0,
        }
    }

    pub fn relu(self, bits: u64) -> u64 {
        if bits & self.sign() != 0 && !self.is_nan(bits) { 0 } else { bits }
    }

    /// Only f64 passes an operand's NaN on.
    pub fn settle_nan(self, result: u64, operands: &[u64]) -> u64 {
        if !self.is_nan(result) {
            return result;
        }
        let passed = operands.iter().find(|&&bits| self == Self::F64 && self.is_nan(bits));
        passed.map_or(self.nan(), |bits| bits | F64_QUIET_BIT)
    }

    pub fn add(self, a: u64, b: u64, round: Round) -> u64 {
        let result = match (self, round) {
            (Self::F32, Round::Rn) => (single(a) + single(b)).to_bits().into(),
            (Self::F64, Round::Rn) => (f64::from_bits(a) + f64::from_bits(b)).to_bits(),
            _ => in_software!(self, F => {
                soft::<F>(a).add_r(soft(b), direction(round)).value.to_bits() as u64
            }),
        };
        self.settle_nan(result, &[a, b])
    }

    pub fn mul(self, a: u64, b: u64, round: Round) -> u64 {
        // The product of two narrower values is exact in f64.
        let result = if self != Self::F64 || round == Round::Rn {
            self.round(self.value(a) * self.value(b), round)
        } else {
            soft::<Double>(a).mul_r(soft(b), direction(round)).value.to_bits() as u64
        };
        self.settle_nan(result, &[a, b])
    }

    pub fn fma(self, a: u64, b: u64, c: u64, round: Round) -> u64 {
        let result = match (self, round) {
            (Self::F32, Round::Rn) => single(a).mul_add(single(b), single(c)).to_bits().into(),
            (Self::F64, Round::Rn) => self.value(a).mul_add(self.value(b), self.value(c)).to_bits(),
            _ => in_software!(self, F => {
                soft::<F>(a).mul_add_r(soft(b), soft(c), direction(round)).value.to_bits() as u64
            }),
        };
        self.settle_nan(result, &[a, b, c])
    }

    /// Whether a minimum (or maximum) is `a`. A number beats a NaN, and -0 is below +0.
    pub fn picks_first(self, a: u64, b: u64, minimum: bool) -> bool {
        let (a, b) = (self.value(a), self.value(b));
        if a.is_nan() || b.is_nan() {
            return !a.is_nan();
        }
        if minimum { a.total_cmp(&b).is_le() } else { a.total_cmp(&b).is_ge() }
    }

    pub fn min_max(self, a: u64, b: u64, minimum: bool) -> u64 {
        self.settle_nan(if self.picks_first(a, b, minimum) { a } else { b }, &[a, b])
    }
}

/// Compares two floats or two integers.
pub fn compare<T: PartialOrd>(how: Compare, a: T, b: T) -> bool {
    use Compare::*;
    use std::cmp::Ordering::*;
    match a.partial_cmp(&b) {
        Some(Less) => matches!(how, Lt | Le | Ne | Num | Ltu | Leu | Neu | T),
        Some(Equal) => matches!(how, Eq | Le | Ge | Num | Equ | Leu | Geu | T),
        Some(Greater) => matches!(how, Gt | Ne | Ge | Num | Gtu | Neu | Geu | T),
        None => matches!(how, Nan | Ltu | Equ | Leu | Gtu | Neu | Geu | T),
    }
}

pub fn round_to_integral(value: f64, round: Round) -> f64 {
    match round {
        Round::Rn => value.round_ties_even(),
        Round::Rm => value.floor(),
        Round::Rp => value.ceil(),
        Round::Rz => value.trunc(),
    }
}
