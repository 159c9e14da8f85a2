//! Floating-point formats. Every value of each is exactly an `f64`, which is how it is passed.

use ptx::{Rounding, Type};
use rustc_apfloat::ieee::{BFloat, Double, Float8E4M3FN, Float8E5M2, Half, Quad, Single};
use rustc_apfloat::{Float, FloatConvert, Round};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    E4m3,
    E5m2,
    F16,
    Bf16,
    F32,
    F64,
}

/// An operation that rounds once.
#[derive(Clone, Copy)]
pub enum Exact {
    Sum(f64, f64),
    Product(f64, f64),
    Quotient(f64, f64),
    Fused(f64, f64, f64),
    Root(f64),
    Integer(i128),
    Value(f64),
}

pub fn direction(rounding: Option<Rounding>) -> Round {
    match rounding {
        Some(Rounding::Rz | Rounding::Rzi) => Round::TowardZero,
        Some(Rounding::Rm | Rounding::Rmi) => Round::TowardNegative,
        Some(Rounding::Rp | Rounding::Rpi) => Round::TowardPositive,
        Some(Rounding::Rna) => Round::NearestTiesToAway,
        _ => Round::NearestTiesToEven,
    }
}

fn convert<From: FloatConvert<To>, To: Float>(value: From, round: Round) -> To {
    value.convert_r(round, &mut false).value
}

fn double(value: f64) -> Double {
    Double::from_bits(value.to_bits().into())
}

fn widen<F: FloatConvert<Double>>(value: F) -> f64 {
    f64::from_bits(convert::<F, Double>(value, Round::TowardZero).to_bits() as u64)
}

/// A quad that rounds to any narrower format as the true root of `value` does.
fn root(value: f64) -> Quad {
    let [square, near]: [Quad; 2] =
        [value, value.sqrt()].map(|x| convert(double(x), Round::TowardZero));
    match (near * near).value.partial_cmp(&square) {
        Some(std::cmp::Ordering::Less) => near.next_up().value,
        Some(std::cmp::Ordering::Greater) => near.next_down().value,
        _ => near,
    }
}

fn in_software<F: Float>(exact: Exact, round: Round) -> u64
where
    Double: FloatConvert<F>,
    Quad: FloatConvert<F>,
{
    let own = |value: f64| convert::<Double, F>(double(value), round);
    let result = match exact {
        Exact::Sum(a, b) => own(a).add_r(own(b), round).value,
        Exact::Product(a, b) => own(a).mul_r(own(b), round).value,
        Exact::Quotient(a, b) => own(a).div_r(own(b), round).value,
        Exact::Fused(a, b, c) => own(a).mul_add_r(own(b), own(c), round).value,
        Exact::Root(a) => convert(root(a), round),
        Exact::Integer(a) => F::from_i128_r(a, round).value,
        Exact::Value(a) => own(a),
    };
    result.to_bits() as u64
}

impl Format {
    /// The format of a float type's elements.
    pub fn of(ty: Type) -> Self {
        match ty {
            Type::E4m3 | Type::E4m3x2 => Self::E4m3,
            Type::E5m2 | Type::E5m2x2 => Self::E5m2,
            Type::F16 | Type::F16x2 => Self::F16,
            Type::Bf16 | Type::Bf16x2 => Self::Bf16,
            Type::F64 => Self::F64,
            _ => Self::F32,
        }
    }

    pub fn bits(self) -> u32 {
        [8, 8, 16, 16, 32, 64][self as usize]
    }

    pub fn sign(self) -> u64 {
        1 << (self.bits() - 1)
    }

    pub fn canonical_nan(self) -> u64 {
        self.sign() - 1
    }

    pub fn largest(self) -> f64 {
        let bf16 = f32::from_bits(0x7f7f_0000).into();
        [448.0, 57344.0, 65504.0, bf16, f32::MAX.into(), f64::MAX][self as usize]
    }

    pub fn is_subnormal(self, bits: u64) -> bool {
        let fraction_bits = [3, 2, 10, 7, 23, 52][self as usize];
        (1..1 << fraction_bits).contains(&(bits & !self.sign()))
    }

    /// Replaces a subnormal by the zero of its sign, if `enabled`.
    pub fn flush(self, bits: u64, enabled: bool) -> u64 {
        if enabled && self.is_subnormal(bits) { bits & self.sign() } else { bits }
    }

    /// Element `index` of a packed value.
    pub fn element(self, packed: u128, index: u32) -> u64 {
        crate::thread::low(packed >> (index * self.bits()), self.bits()) as u64
    }

    pub fn value(self, bits: u64) -> f64 {
        match self {
            Self::E4m3 => widen(Float8E4M3FN::from_bits(bits.into())),
            Self::E5m2 => widen(Float8E5M2::from_bits(bits.into())),
            Self::F16 => widen(Half::from_bits(bits.into())),
            Self::Bf16 => f32::from_bits((bits as u32) << 16).into(),
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::F64 => f64::from_bits(bits),
        }
    }

    pub fn nearest(self, value: f64) -> u64 {
        self.round_to_nearest(Exact::Value(value))
    }

    pub fn round_to_nearest(self, exact: Exact) -> u64 {
        self.round(exact, Round::NearestTiesToEven)
    }

    pub fn round(self, exact: Exact, round: Round) -> u64 {
        let on_host = (round == Round::NearestTiesToEven).then(|| self.on_host(exact)).flatten();
        let bits = on_host.unwrap_or_else(|| match self {
            Self::E4m3 => in_software::<Float8E4M3FN>(exact, round),
            Self::E5m2 => in_software::<Float8E5M2>(exact, round),
            Self::F16 => in_software::<Half>(exact, round),
            Self::Bf16 => in_software::<BFloat>(exact, round),
            Self::F32 => in_software::<Single>(exact, round),
            Self::F64 => in_software::<Double>(exact, round),
        });
        if self.value(bits).is_nan() { self.canonical_nan() } else { bits }
    }

    /// A result is flushed if it would be subnormal with all its digits, even where the coarser
    /// rounding of subnormals makes it the least normal number.
    pub fn round_and_flush(self, exact: Exact, round: Round, flushes: bool) -> u64 {
        let bits = self.round(exact, round);
        let least = if self == Self::F16 { 2f64.powi(-14) } else { f32::MIN_POSITIVE.into() };
        if flushes && self.value(bits).abs() == least {
            let doubled = 2.0 * f64::from_bits(Self::F64.round(exact, round));
            if self.value(self.round(Exact::Value(doubled), round)).abs() < 2.0 * least {
                return bits & self.sign();
            }
        }
        self.flush(bits, flushes)
    }

    /// The nearest result, where the host has it. A double has over twice the digits of a single,
    /// so rounding twice is harmless except after a fused operation.
    fn on_host(self, exact: Exact) -> Option<u64> {
        let value = match (exact, self) {
            (Exact::Sum(a, b), _) => a + b,
            (Exact::Product(a, b), _) => a * b,
            (Exact::Quotient(a, b), _) => a / b,
            (Exact::Root(a), _) => a.sqrt(),
            (Exact::Value(a), _) => a,
            (Exact::Fused(a, b, c), Self::F32) => (a as f32).mul_add(b as f32, c as f32).into(),
            (Exact::Fused(a, b, c), _) => a.mul_add(b, c),
            (Exact::Integer(_), _) => return None,
        };
        match self {
            Self::F32 => Some((value as f32).to_bits().into()),
            Self::F64 => Some(value.to_bits()),
            _ => None,
        }
    }
}
