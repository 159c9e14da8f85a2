//! Lowers the instructions that have a floating-point type.

mod approximate;
mod basic;
mod compare;
mod convert;
mod half;
mod math;
mod quotient;
mod root;

use ir::{Builder, Operand};
use ptx::{Flag, Instruction, Modifiers, Opcode, Rounding, Type};
use sass::Mods;
use sass::mods::{Ftz, Round};

use crate::Options;
use math::{Math, Number, narrow};

/// Computes `inst` from its sources, and gives the result or the reason why it is unsupported.
///
/// Each source and the result are two words, of which only a 64-bit type uses the second. `setp`
/// gives its predicate and the partner after the `|`.
pub(crate) fn lower(
    b: &mut Builder,
    inst: &Instruction,
    srcs: &[[Operand; 2]],
    options: Options,
) -> Result<[Operand; 2], String> {
    let modifiers = inst.modifiers;
    let ty = modifiers.ty();
    let fusable = options.fmad && modifiers.rounding().is_none() && !modifiers.has(Flag::Sat);
    let result = match (inst.opcode, ty) {
        (Opcode::Cvt, _) => convert::lower(b, modifiers, srcs),
        (Opcode::Setp, _) => compare::setp(b, modifiers, srcs),
        (Opcode::Set, _) => compare::set(b, modifiers, srcs),
        (Opcode::Slct, _) => compare::slct(b, modifiers, srcs),
        (_, Type::F16 | Type::F16x2 | Type::Bf16 | Type::Bf16x2) => {
            half::lower(b, inst, srcs, fusable).map(narrow)
        }
        (_, Type::F32 | Type::F64) => lower_scalar(&mut Math::new(b, ty), inst, srcs, fusable),
        _ => None,
    };
    result.ok_or_else(|| {
        format!("this form of `{}.{}` is not supported", inst.opcode.name(), ty.name())
    })
}

fn lower_scalar(
    math: &mut Math,
    inst: &Instruction,
    srcs: &[Number],
    fusable: bool,
) -> Option<Number> {
    let modifiers = inst.modifiers;
    if modifiers.has(Flag::Approx) || modifiers.has(Flag::Full) {
        return approximate::lower(math, inst, srcs);
    }
    let (round, flush) = (rounding(modifiers), modifiers.has(Flag::Ftz) && !math.is_double());
    match (inst.opcode, srcs) {
        (Opcode::Div, &[a, d]) => Some(quotient::divide(math, a, d, round, flush)),
        (Opcode::Rcp, &[d]) => Some(quotient::divide(math, math.constant(1.0), d, round, flush)),
        (Opcode::Sqrt, &[a]) => Some(root::square_root(math, a, round, flush)),
        (Opcode::Testp, &[a]) => compare::testp(math, modifiers.mode()?, a).map(narrow),
        _ => basic::lower(math, inst, srcs, fusable),
    }
}

/// The direction of rounding, be it to the type or to an integer.
fn rounding(modifiers: Modifiers) -> Round {
    match modifiers.rounding() {
        Some(Rounding::Rz | Rounding::Rzi) => Round::Rz,
        Some(Rounding::Rm | Rounding::Rmi) => Round::Rm,
        Some(Rounding::Rp | Rounding::Rpi) => Round::Rp,
        Some(Rounding::Rn | Rounding::Rni | Rounding::Rna) | None => Round::Rn,
    }
}

fn flushing(modifiers: Modifiers) -> Mods {
    Mods::NONE.with_if(modifiers.has(Flag::Ftz), Ftz)
}
