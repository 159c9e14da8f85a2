//! Comparisons and classification of floats.

use ir::{Builder, Operand};
use ptx::{Mode, Modifiers, Operation, Type};
use sass::mods::{Bf16, BoolFloat, BoolOp, Compare};
use sass::{ArrayVec, Mods, Opcode};

use super::flushing;
use super::half::{is_bfloat, lanes};
use super::math::{Math, Number, absolute, narrow};

fn relation(modifiers: Modifiers) -> Option<Compare> {
    use ptx::Compare as Ptx;
    Some(match modifiers.compare()? {
        Ptx::Eq => Compare::Eq,
        Ptx::Ne => Compare::Ne,
        Ptx::Lt => Compare::Lt,
        Ptx::Le => Compare::Le,
        Ptx::Gt => Compare::Gt,
        Ptx::Ge => Compare::Ge,
        Ptx::Equ => Compare::Equ,
        Ptx::Neu => Compare::Neu,
        Ptx::Ltu => Compare::Ltu,
        Ptx::Leu => Compare::Leu,
        Ptx::Gtu => Compare::Gtu,
        Ptx::Geu => Compare::Geu,
        Ptx::Num => Compare::Num,
        Ptx::Nan => Compare::Nan,
    })
}

/// A `set` or `setp` of `ty` as the hardware takes it.
struct Comparison {
    /// The instruction that gives predicates.
    opcode: Opcode,
    mods: Mods,
    srcs: ArrayVec<Operand, 5>,
}

impl Comparison {
    fn new(modifiers: Modifiers, ty: Type, srcs: &[Number]) -> Option<Comparison> {
        let (&[a, b], other) = srcs.split_first_chunk()?;
        let (opcode, words): (_, &[Operand]) = match ty {
            Type::F32 => (Opcode::Fsetp, &[a[0], b[0]]),
            Type::F64 => (Opcode::Dsetp, &[a[0], a[1], b[0], b[1]]),
            _ if ty.is_float() => (Opcode::Hsetp2, &[lanes(ty, a), lanes(ty, b)]),
            _ => return None,
        };
        let combine = match modifiers.operation() {
            Some(Operation::Or) => BoolOp::Or,
            Some(Operation::Xor) => BoolOp::Xor,
            _ => BoolOp::And,
        };
        let mods = if ty == Type::F64 { Mods::NONE } else { flushing(modifiers) };
        let mods = mods.with(relation(modifiers)?).with(combine).with_if(is_bfloat(ty), Bf16);
        let srcs = words.iter().copied().chain(other.first().map(|other| other[0])).collect();
        Some(Comparison { opcode, mods, srcs })
    }
}

pub(super) fn setp(b: &mut Builder, modifiers: Modifiers, srcs: &[Number]) -> Option<Number> {
    let Comparison { opcode, mods, srcs: words } =
        Comparison::new(modifiers, modifiers.ty(), srcs)?;
    if matches!(modifiers.ty(), Type::F16x2 | Type::Bf16x2) {
        let results = [b.pred(), b.pred()];
        b.emit(opcode, mods, &results, &words);
        return Some(results);
    }
    let holds = b.test(opcode, mods, &words);
    if modifiers.operation().is_none() {
        return Some([holds, holds.negated()]);
    }
    // The partner is seldom used, so it is an instruction of its own that can be dropped. The
    // hardware lists the relations so that opposites mirror each other.
    let opposite = Compare::ALL[Compare::T as usize - mods.get::<Compare>() as usize];
    Some([holds, b.test(opcode, mods.with(opposite), &words)])
}

pub(super) fn set(b: &mut Builder, modifiers: Modifiers, srcs: &[Number]) -> Option<Number> {
    let (to, from) = (modifiers.ty(), modifiers.source_type());
    let Comparison { opcode, mods, srcs } = Comparison::new(modifiers, from, srcs)?;
    let is_mask = to.is_integer() && to.bits() == from.bits();
    Some(narrow(match opcode {
        Opcode::Fsetp if to == Type::F32 => b.word(Opcode::Fset, mods, &srcs),
        Opcode::Hsetp2 if to == from || is_mask => {
            b.word(Opcode::Hset2, mods.with_if(!is_mask, BoolFloat), &srcs)
        }
        _ => {
            let truth = match to {
                Type::F32 => 1f32.to_bits(),
                Type::Bf16 => 1f32.to_bits() >> 16,
                Type::F16 => 0x3c00,
                _ => u32::MAX,
            };
            let holds = b.test(opcode, mods, &srcs);
            b.word(Opcode::Sel, Mods::NONE, &[Operand::imm(truth), Operand::ZERO, holds])
        }
    }))
}

pub(super) fn slct(b: &mut Builder, modifiers: Modifiers, srcs: &[Number]) -> Option<Number> {
    let (&[first, second, selector], Type::F32) = (srcs, modifiers.source_type()) else {
        return None;
    };
    let mods = flushing(modifiers).with(Compare::Ge);
    let nonnegative = b.test(Opcode::Fsetp, mods, &[selector[0], Operand::ZERO]);
    let width = if modifiers.ty().bits() == 64 { Type::F64 } else { Type::F32 };
    Some(Math::new(b, width).select(nonnegative, first, second))
}

pub(super) fn testp(math: &mut Math, class: Mode, a: Number) -> Option<Operand> {
    let (magnitude, infinity) = (absolute(a), math.constant(f64::INFINITY));
    let subnormal = |math: &mut Math| {
        let least = math.constant(math.by_precision(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE));
        let nonzero = math.compare(a, Compare::Ne, math.constant(0.0));
        math.compare_with(Mods::of(Compare::Lt), magnitude, least, nonzero)
    };
    Some(match class {
        Mode::Finite => math.compare(magnitude, Compare::Lt, infinity),
        Mode::Infinite => math.compare(magnitude, Compare::Eq, infinity),
        Mode::Number => math.compare(a, Compare::Num, a),
        Mode::NotANumber => math.compare(a, Compare::Nan, a),
        Mode::Subnormal => subnormal(math),
        // PTX counts zero as normal.
        Mode::Normal => {
            let subnormal = subnormal(math);
            math.compare_with(Mods::of(Compare::Lt), magnitude, infinity, subnormal.negated())
        }
        _ => return None,
    })
}
