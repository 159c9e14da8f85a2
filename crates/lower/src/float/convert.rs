//! `cvt` with a float on either side.

use ir::{Builder, Operand};
use ptx::{Flag, Modifiers, Rounding, Type};
use sass::mods::{Bf16, Compare, DstType, Ftz, Lut, Ntz, Relu, Round, Sat, SatFinite, SrcType};
use sass::{Mods, Opcode};

use super::basic::MINUS_ZERO;
use super::half::lanes;
use super::math::{Math, Number, absolute, narrow};
use super::{flushing, rounding};
use crate::words::Words;

pub(super) fn lower(b: &mut Builder, modifiers: Modifiers, srcs: &[Number]) -> Option<Number> {
    let (to, from) = (modifiers.ty(), modifiers.source_type());
    let a = *srcs.first()?;
    if !to.is_float() {
        return to_integer(b, modifiers, a);
    }
    let result = match (to, srcs) {
        (_, &[high, low]) => narrow(pack(b, modifiers, high[0], low[0])?),
        (Type::Tf32, _) if modifiers.rounding() == Some(Rounding::Rna) => {
            narrow(to_tf32_ties_away(b, a[0], modifiers.has(Flag::SatFinite)))
        }
        (Type::Tf32 | Type::F16x2 | Type::E4m3x2 | Type::E5m2x2, _) => {
            narrow(pack(b, modifiers, Operand::ZERO, a[0])?)
        }
        _ if !from.is_float() => from_integer(b, modifiers, a)?,
        _ if to == from => within_type(b, modifiers, a)?,
        _ => between_floats(b, modifiers, a)?,
    };
    Some(if modifiers.has(Flag::Sat) { saturate(b, modifiers, result) } else { result })
}

/// The hardware's names for `ty`, or for one element of it, as a result and as a source.
fn formats(ty: Type) -> Option<(DstType, SrcType)> {
    Some(match ty {
        Type::U8 => (DstType::U8, SrcType::U8),
        Type::S8 => (DstType::S8, SrcType::S8),
        Type::U16 => (DstType::U16, SrcType::U16),
        Type::S16 => (DstType::S16, SrcType::S16),
        Type::U32 => (DstType::U32, SrcType::U32),
        Type::S32 => (DstType::S32, SrcType::S32),
        Type::U64 => (DstType::U64, SrcType::U64),
        Type::S64 => (DstType::S64, SrcType::S64),
        Type::F16 | Type::F16x2 => (DstType::F16, SrcType::F16),
        Type::Bf16 | Type::Bf16x2 => (DstType::Bf16, SrcType::Bf16),
        Type::Tf32 => (DstType::Tf32, SrcType::F32),
        Type::F32 => (DstType::F32, SrcType::F32),
        Type::F64 => (DstType::F64, SrcType::F64),
        Type::E4m3x2 => (DstType::E4m3, SrcType::E4m3),
        Type::E5m2x2 => (DstType::E5m2, SrcType::E5m2),
        _ => return None,
    })
}

/// Both types and the rounding.
fn conversion(modifiers: Modifiers) -> Option<Mods> {
    let (to, from) = (formats(modifiers.ty())?.0, formats(modifiers.source_type())?.1);
    Some(Mods::of(to).with(from).with(rounding(modifiers)))
}

/// Emits a conversion whose operands are as wide as the instruction's types.
fn emit(b: &mut Builder, opcode: Opcode, mods: Mods, modifiers: Modifiers, a: Number) -> Number {
    let srcs = &a[..modifiers.source_type().bits().div_ceil(32) as usize];
    if modifiers.ty().bits() == 64 {
        b.wide(opcode, mods, srcs)
    } else {
        narrow(b.word(opcode, mods, srcs))
    }
}

/// Flushes an f32 source if `.ftz` asks for it, for the 64-bit conversions that cannot.
fn flush_source(b: &mut Builder, modifiers: Modifiers, a: Number) -> Number {
    if !modifiers.has(Flag::Ftz) || modifiers.source_type() != Type::F32 {
        return a;
    }
    let math = &mut Math::new(b, Type::F32);
    math.mul_with(Mods::of(Ftz), a, math.constant(1.0))
}

fn to_integer(b: &mut Builder, modifiers: Modifiers, a: Number) -> Option<Number> {
    let mods = conversion(modifiers)?;
    if modifiers.ty().bits() == 64 || modifiers.source_type() == Type::F64 {
        let a = flush_source(b, modifiers, a);
        return Some(emit(b, Opcode::F2i, mods, modifiers, a));
    }
    let mods = mods.with(Ntz).with_if(modifiers.has(Flag::Ftz), Ftz);
    Some(emit(b, Opcode::F2i, mods, modifiers, a))
}

fn from_integer(b: &mut Builder, modifiers: Modifiers, a: Number) -> Option<Number> {
    let round = rounding(modifiers);
    let (source, mods) = match (modifiers.ty(), modifiers.source_type()) {
        (Type::F32, ty @ (Type::U32 | Type::S32)) if matches!(round, Round::Rn | Round::Rz) => {
            (a[0], Mods::of(formats(ty)?.1).with(round))
        }
        (Type::F32, ty @ (Type::U8 | Type::U16)) if b.chip().has(Opcode::I2fp) => {
            (mask(b, a[0], (1 << ty.bits()) - 1), Mods::of(SrcType::U32))
        }
        _ => return Some(emit(b, Opcode::I2f, conversion(modifiers)?, modifiers, a)),
    };
    Some(narrow(b.to_single(mods, source)))
}

fn within_type(b: &mut Builder, modifiers: Modifiers, a: Number) -> Option<Number> {
    let (ty, mods) = (modifiers.ty(), flushing(modifiers));
    let to_integral = matches!(
        modifiers.rounding(),
        Some(Rounding::Rni | Rounding::Rzi | Rounding::Rmi | Rounding::Rpi)
    );
    Some(if to_integral {
        emit(b, Opcode::Frnd, mods.with(formats(ty)?.1).with(rounding(modifiers)), modifiers, a)
    } else if modifiers.has(Flag::Ftz) && !modifiers.has(Flag::Sat) {
        flush_source(b, modifiers, a)
    } else {
        a
    })
}

fn between_floats(b: &mut Builder, modifiers: Modifiers, a: Number) -> Option<Number> {
    let (round, flush) = (rounding(modifiers), modifiers.has(Flag::Ftz));
    let packs = matches!(round, Round::Rn | Round::Rz) && b.chip().has(Opcode::F2fp);
    let mods = conversion(modifiers)?;
    Some(narrow(match (modifiers.ty(), modifiers.source_type()) {
        (Type::F32, Type::F64) => double_to_single(b, a, round, flush),
        (Type::F64, _) => {
            let a = flush_source(b, modifiers, a);
            return Some(emit(b, Opcode::F2f, mods.with(Round::Rn), modifiers, a));
        }
        (Type::F32, Type::F16) => b.widen_half(lanes(Type::F16, a)),
        (Type::F32, Type::Bf16) if flush => {
            b.word(Opcode::F2f, mods.with(Round::Rn).with(Ftz), &[a[0]])
        }
        (Type::F32, Type::Bf16) => {
            b.word(Opcode::Shf, Mods::NONE, &[a[0], Operand::imm(16), Operand::ZERO])
        }
        (Type::Bf16, Type::F32) if flush => b.word(Opcode::F2f, mods.with(Ftz), &[a[0]]),
        // Like ptxas, we let `.ftz` change nothing on the way to f16.
        (_, Type::F32) if packs => pack(b, modifiers, Operand::ZERO, a[0])?,
        _ => return Some(emit(b, Opcode::F2f, mods, modifiers, a)),
    }))
}

/// Rounds an f64 to f32. A result is flushed if it is subnormal when rounded to all 24 bits.
pub(super) fn double_to_single(b: &mut Builder, a: Number, round: Round, flush: bool) -> Operand {
    let result = b.word(Opcode::F2f, Mods::of(DstType::F32).with(SrcType::F64).with(round), &a);
    if !flush {
        return result;
    }
    // The coarser subnormal grid lets some such values round up to the least normal number.
    const LAST_BELOW_NORMAL: u64 = 0x380f_ffff_e000_0000;
    const MIDPOINT: u64 = 0x380f_ffff_f000_0000;
    let one = Operand::imm(1f32.to_bits());
    let mut zero_if = |relation, bound| {
        let tiny = Math::new(b, Type::F64).compare(absolute(a), relation, Operand::imm64(bound));
        b.word(Opcode::Sel, Mods::NONE, &[Operand::ZERO, one, tiny])
    };
    let factor = match round {
        Round::Rz => one,
        Round::Rn => zero_if(Compare::Lt, MIDPOINT),
        Round::Rm | Round::Rp => zero_if(Compare::Le, LAST_BELOW_NORMAL),
    };
    b.word(Opcode::Fmul, Mods::of(Ftz), &[result, factor])
}

fn pack(b: &mut Builder, modifiers: Modifiers, high: Operand, low: Operand) -> Option<Operand> {
    let mods = conversion(modifiers)?
        .with_if(modifiers.has(Flag::Relu), Relu)
        .with_if(modifiers.has(Flag::SatFinite), SatFinite);
    Some(b.word(Opcode::F2fp, mods, &[high, low]))
}

/// The hardware lacks this rounding: add half a unit to the bits and cut the rest off.
fn to_tf32_ties_away(b: &mut Builder, a: Operand, finite_only: bool) -> Operand {
    const UNIT: u32 = 1 << 13;
    let sum = |b: &mut Builder, x: Operand, amount: u32| {
        b.word(Opcode::Iadd3, Mods::NONE, &[x, Operand::imm(amount), Operand::ZERO])
    };
    let if_finite = |b: &mut Builder, x: Operand, then: Operand, otherwise: Operand| {
        let infinity = Operand::imm(f32::INFINITY.to_bits());
        let finite = b.test(Opcode::Fsetp, Mods::of(Compare::Lt), &[x.absolute(), infinity]);
        b.word(Opcode::Sel, Mods::NONE, &[then, otherwise, finite])
    };
    // Doubling keeps an infinity, and gives a NaN a payload that survives the cut.
    let (raised, doubled) = (sum(b, a, UNIT / 2), b.word(Opcode::Fadd, Mods::NONE, &[a, a]));
    let biased = if_finite(b, a, raised, doubled);
    let rounded = mask(b, biased, !(UNIT - 1));
    if !finite_only {
        return rounded;
    }
    let lowered = sum(b, rounded, UNIT.wrapping_neg());
    if_finite(b, rounded, rounded, lowered)
}

/// Clamps to [0, 1], with NaN giving zero.
fn saturate(b: &mut Builder, modifiers: Modifiers, x: Number) -> Number {
    match modifiers.ty() {
        Type::F64 => {
            let math = &mut Math::new(b, Type::F64);
            let (zero, one) = (math.constant(0.0), math.constant(1.0));
            let [positive, excessive] = [zero, one].map(|end| math.compare(x, Compare::Gt, end));
            let x = math.select(positive, x, zero);
            math.select(excessive, one, x)
        }
        Type::F32 => {
            narrow(b.word(Opcode::Fadd, flushing(modifiers).with(Sat), &[x[0], Operand::ZERO]))
        }
        ty => {
            let mods = Mods::of(Sat).with_if(ty == Type::Bf16, Bf16);
            narrow(b.word(Opcode::Hadd2, mods, &[lanes(ty, x), MINUS_ZERO[0]]))
        }
    }
}

fn mask(b: &mut Builder, x: Operand, bits: u32) -> Operand {
    b.word(Opcode::Lop3, Mods::of(Lut(0xf0 & 0xcc)), &[x, Operand::imm(bits), Operand::ZERO])
}
