//! Conversions between number formats.

use sass::mods::{DstType, FourBits, Ftz, Merge, Ntz, Relu, Round, SatFinite, SrcType, TwoBits};
use sass::{Opcode, Swizzle};

use super::Step;
use super::integer::extend;
use crate::error::{Result, fail};
use crate::float::{Format, round_to_integral};
use crate::registers::Lanes;

/// The bits of an f32 that tf32 lacks.
const TF32_DROPPED: u64 = 0x1fff;

/// Moves the part of `word` that `swizzle` names to the bottom.
pub fn select_part(word: u32, swizzle: Swizzle) -> u32 {
    match swizzle {
        Swizzle::None | Swizzle::H0H0 => word,
        Swizzle::B1 => word >> 8,
        Swizzle::H1 | Swizzle::H1H1 | Swizzle::B2 => word >> 16,
        Swizzle::B3 => word >> 24,
        Swizzle::F32 => Format::F16.round(Format::F32.value(word.into()), Round::Rn) as u32,
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Type {
    Float(Format),
    Integer { bits: u32, signed: bool },
}

macro_rules! type_of {
    ($group:ident, $value:expr $(, $other:ident => $format:ident)?) => {{
        let integer = |bits, signed| Type::Integer { bits, signed };
        match $value {
            $group::E4m3 => Type::Float(Format::E4m3),
            $group::E5m2 => Type::Float(Format::E5m2),
            $group::F16 => Type::Float(Format::F16),
            $group::Bf16 => Type::Float(Format::Bf16),
            $group::F32 => Type::Float(Format::F32),
            $group::F64 => Type::Float(Format::F64),
            $group::U8 => integer(8, false),
            $group::S8 => integer(8, true),
            $group::U16 => integer(16, false),
            $group::S16 => integer(16, true),
            $group::U32 => integer(32, false),
            $group::S32 => integer(32, true),
            $group::U64 => integer(64, false),
            $group::S64 => integer(64, true),
            $($group::$other => Type::Float(Format::$format),)?
        }
    }};
}

impl Type {
    pub fn of_source(source: SrcType) -> Self {
        type_of!(SrcType, source, Tf32 => F32)
    }

    fn of_result(result: DstType) -> Self {
        type_of!(DstType, result, Tf32 => F32)
    }

    pub fn float(self) -> Result<Format> {
        match self {
            Self::Float(format) => Ok(format),
            Self::Integer { .. } => fail!(Illegal, "an integer type where a float is needed"),
        }
    }

    fn integer(self) -> Result<(u32, bool)> {
        match self {
            Self::Integer { bits, signed } => Ok((bits, signed)),
            Self::Float(_) => fail!(Illegal, "a float type where an integer is needed"),
        }
    }
}

fn saturate(value: i128, (bits, signed): (u32, bool)) -> i128 {
    let lowest = if signed { -(1 << (bits - 1)) } else { 0 };
    value.clamp(lowest, lowest + (1 << bits) - 1)
}

impl Step<'_> {
    fn integers(&mut self, index: usize, (bits, signed): (u32, bool)) -> Lanes<i128> {
        let swizzle = self.src(index).swizzle;
        match bits {
            64 => self.raw64(index).map(|value| extend(value, bits, signed)),
            _ => self.raw(index).map(|word| extend(select_part(word, swizzle), bits, signed)),
        }
    }

    /// A float source, rounded and saturated to an integer type.
    fn floats_as_integers(&mut self, index: usize, format: Format, to: (u32, bool)) -> Lanes<i128> {
        let round = self.get();
        let for_nan = if self.has(Ntz) { 0 } else { extend(1u64 << (to.0 - 1), to.0, to.1) };
        self.float(index, format).map(|bits| match format.value(bits) {
            value if value.is_nan() => for_nan,
            value => saturate(round_to_integral(value, round) as i128, to),
        })
    }

    pub(super) fn convert(&mut self) -> Result {
        let (from, to) = (Type::of_source(self.get()), Type::of_result(self.get()));
        let (round, ftz) = (self.get(), self.has(Ftz));
        match self.instruction.opcode {
            Opcode::F2f => {
                let (from, to) = (from.float()?, to.float()?);
                let (b, ftz) = (self.float(0, from), ftz && to == Format::F32);
                self.set_wide(to == Format::F64, |l| to.flush(ftz, to.convert(from, b[l], round)));
            }
            Opcode::Frnd => {
                let format = from.float()?;
                let b = self.float(0, format);
                self.set_wide(format == Format::F64, |lane| {
                    let integral = round_to_integral(format.value(b[lane]), round);
                    format.settle_nan(format.round(integral, Round::Rn), &[b[lane]])
                });
            }
            Opcode::F2i => {
                let to = to.integer()?;
                let b = self.floats_as_integers(0, from.float()?, to);
                self.set_wide(to.0 == 64, |lane| b[lane] as u64);
            }
            Opcode::I2i => {
                let (b, to) = (self.integers(0, (32, true)), to.integer()?);
                self.set(|lane| extend(saturate(b[lane], to) as u64, to.0, false) as u32);
            }
            _ => {
                let (b, to) = (self.integers(0, from.integer()?), to.float()?);
                self.set_wide(to == Format::F64, |lane| to.round_integer(b[lane], round));
            }
        }
        Ok(())
    }

    pub(super) fn f2fp(&mut self) -> Result {
        let from = Type::of_source(self.get()).float()?;
        let to = Type::of_result(self.get()).float()?;
        let (round, relu, finite) = (self.get(), self.has(Relu), self.has(SatFinite));
        let is_tf32 = self.has(DstType::Tf32);
        let largest = if is_tf32 { to.value(0x7f7f_e000) } else { to.largest() };
        let convert = |bits: u64| {
            let value = from.value(bits & from.mask());
            let mut bits =
                to.round(if finite { value.clamp(-largest, largest) } else { value }, round);
            if is_tf32 {
                let rounds = round == Round::Rn && !value.is_nan();
                bits += if rounds { TF32_DROPPED / 2 + (bits >> 13 & 1) } else { 0 };
                bits &= !TF32_DROPPED;
            }
            (if relu { to.relu(bits) } else { bits }) as u32
        };
        let (high, low) = if from == Format::F32 {
            (self.float(0, from), self.float(1, from))
        } else {
            let swizzle = self.src(1).swizzle;
            let pair = self.raw(1).map(|word| u64::from(select_part(word, swizzle)));
            (pair.map(|pair| pair >> from.bits()), pair)
        };
        let (c, merges) = (self.raw(2), self.has(Merge));
        self.set(|lane| match to.bits() {
            32 => convert(low[lane]),
            16 if merges => c[lane] << 16 | convert(low[lane]),
            16 => convert(high[lane]) << 16 | convert(low[lane]),
            _ => c[lane] << 16 | convert(high[lane]) << 8 | convert(low[lane]),
        });
        Ok(())
    }

    pub(super) fn pack_bytes(&mut self) -> Result {
        let (mut to, relu) = (Type::of_result(self.get()).integer()?, self.has(Relu));
        to.0 >>= u32::from(self.has(FourBits)) + 2 * u32::from(self.has(TwoBits));
        let [a, b] = [0, 1].map(|index| match self.instruction.opcode {
            Opcode::F2ip => self.floats_as_integers(index, Format::F32, to),
            _ => self.integers(index, (32, true)),
        });
        let (c, bits) = (self.raw(2).map(|word| select_part(word, self.src(2).swizzle)), to.0);
        let field = |value: i128| {
            extend(saturate(if relu { value.max(0) } else { value }, to) as u64, bits, false) as u64
        };
        self.set(|l| ((u64::from(c[l]) << bits | field(a[l])) << bits | field(b[l])) as u32);
        Ok(())
    }
}
