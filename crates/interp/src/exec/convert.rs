//! Conversions between types.

use ptx::{Flag, Rounding, Type};

use super::{Step, number, saturate};
use crate::error::Result;
use crate::format::{Exact, Format, direction};
use crate::thread::low;

/// The bits of a single that a tf32 lacks.
const TF32_DROPPED: u64 = 0x1fff;

impl Step<'_, '_, '_> {
    pub(super) fn convert(&self) -> Result<u128> {
        let (to, from, [a, b]) =
            (self.modifiers.ty(), self.modifiers.source_type(), self.sources()?);
        if !to.is_float() {
            return Ok(number(self.integer_result(to, from, a) as u128, to) as u128);
        }
        let format = Format::of(to);
        let element = |packed, index| {
            let exact = match from.is_float() {
                true => Exact::Value(self.float_source(from, packed, index)),
                false => Exact::Integer(number(packed, from)),
            };
            u128::from(self.float_result(to, exact))
        };
        Ok(match (to.bits() / format.bits(), self.operands.len()) {
            (1, _) => element(a, 0),
            (_, 3) => element(b, 0) | element(a, 0) << format.bits(),
            _ => element(a, 0) | element(a, 1) << format.bits(),
        })
    }

    /// `.ftz` concerns singles only.
    fn flushes(&self, format: Format) -> bool {
        format == Format::F32 && self.modifiers.has(Flag::Ftz)
    }

    /// The source, made integral if the rounding asks for that.
    fn float_source(&self, ty: Type, packed: u128, index: u32) -> f64 {
        let format = Format::of(ty);
        // On hardware, a subnormal still rounds away from zero to the least half.
        let flushes = self.flushes(format) && self.modifiers.ty() != Type::F16;
        let value = format.value(format.flush(format.element(packed, index), flushes));
        match self.modifiers.rounding() {
            Some(Rounding::Rni) => value.round_ties_even(),
            Some(Rounding::Rzi) => value.trunc(),
            Some(Rounding::Rmi) => value.floor(),
            Some(Rounding::Rpi) => value.ceil(),
            _ => value,
        }
    }

    fn integer_result(&self, to: Type, from: Type, source: u128) -> i128 {
        let value = match from.is_float().then(|| self.float_source(from, source, 0)) {
            None if !self.modifiers.has(Flag::Sat) => return number(source, from),
            None => number(source, from),
            Some(value) if value.is_nan() && (from == Type::F64 || to.bits() == 64) => {
                return 1 << (to.bits() - 1);
            }
            Some(value) => value as i128,
        };
        saturate(value, to.bits(), to.is_signed())
    }

    fn float_result(&self, to: Type, exact: Exact) -> u64 {
        let format = Format::of(to);
        let exact = match exact {
            Exact::Value(value) if self.modifiers.has(Flag::SatFinite) => {
                Exact::Value(value.clamp(-format.largest(), format.largest()))
            }
            other => other,
        };
        let round = direction(self.modifiers.rounding());
        let bits = self.limit(format, format.round_and_flush(exact, round, self.flushes(format)));
        if to == Type::Tf32 { self.round_to_tf32(bits) } else { bits }
    }

    fn round_to_tf32(&self, single: u64) -> u64 {
        let is_finite = |bits| Format::F32.value(bits).is_finite();
        let increment = match self.modifiers.rounding() {
            _ if !is_finite(single) => 0,
            Some(Rounding::Rna) => TF32_DROPPED / 2 + 1,
            Some(Rounding::Rn) => TF32_DROPPED / 2 + (single >> 13 & 1),
            _ => 0,
        };
        let rounded = single + increment;
        let keeps_finite = self.modifiers.has(Flag::SatFinite) && !is_finite(rounded);
        (if keeps_finite { single } else { rounded }) & !TF32_DROPPED
    }

    pub(super) fn pack(&self) -> Result<u128> {
        let (ty, [a, b, c]) = (self.modifiers.ty(), self.sources()?);
        let bits = ty.bits();
        let part = |x| low(saturate(number(x, Type::S32), bits, ty.is_signed()) as u128, bits);
        Ok((c << bits | part(a)) << bits | part(b))
    }
}
