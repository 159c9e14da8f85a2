//! The f32 and f64 arithmetic that the hardware does in one step.

use ir::Operand;
use ptx::{Flag, Instruction, Modifiers};
use sass::mods::{Compare, PropagateNan, Sat, XorSign};
use sass::{Mods, Opcode};

use super::math::{Math, Number, absolute, narrow, negated};
use super::{flushing, rounding};

/// Adding it changes nothing, not even the sign of a zero.
pub(super) const MINUS_ZERO: Number = [Operand::ZERO.negated(), Operand::ZERO];

pub(super) fn lower(
    math: &mut Math,
    inst: &Instruction,
    srcs: &[Number],
    fusable: bool,
) -> Option<Number> {
    use ptx::Opcode as Ptx;
    const ADD: [Opcode; 2] = [Opcode::Fadd, Opcode::Dadd];
    let modifiers = inst.modifiers;
    let mods = flushing(modifiers).with(rounding(modifiers)).with_if(modifiers.has(Flag::Sat), Sat);
    let (opcodes, operands) = match (inst.opcode, srcs) {
        (Ptx::Add, &[a, b]) => (ADD, [a, b]),
        (Ptx::Sub, &[a, b]) => (ADD, [a, negated(b)]),
        (Ptx::Mul, &[a, b]) => ([Opcode::Fmul, Opcode::Dmul], [a, b]),
        (Ptx::Fma | Ptx::Mad, &[a, b, c]) => return Some(math.fma_with(mods, a, b, c)),
        (Ptx::Neg, &[a]) => return Some(math.emit(ADD, mods, &[negated(a), MINUS_ZERO]).0),
        (Ptx::Abs, &[a]) => return Some(math.emit(ADD, mods, &[absolute(a), MINUS_ZERO]).0),
        (Ptx::Copysign, &[sign, magnitude]) => return Some(math.copy_sign(magnitude, sign)),
        (Ptx::Min, &[a, b]) => return Some(extreme(math, modifiers, true, a, b)),
        (Ptx::Max, &[a, b]) => return Some(extreme(math, modifiers, false, a, b)),
        _ => return None,
    };
    let (result, emitted) = math.emit(opcodes, mods, &operands);
    emitted.fusable = fusable;
    Some(result)
}

fn extreme(math: &mut Math, modifiers: Modifiers, minimum: bool, a: Number, b: Number) -> Number {
    if math.is_double() {
        let first = math.compare(a, if minimum { Compare::F } else { Compare::T }, b);
        return math.select(first, a, b);
    }
    let (mods, srcs) = extreme_parts(modifiers, minimum, a[0], b[0]);
    narrow(math.b.word(Opcode::Fmnmx, mods, &srcs))
}

/// The modifiers and sources of a minimum or maximum, which f32 and the halves share.
pub(super) fn extreme_parts(
    modifiers: Modifiers,
    minimum: bool,
    a: Operand,
    b: Operand,
) -> (Mods, [Operand; 3]) {
    let mods = flushing(modifiers)
        .with_if(modifiers.has(Flag::NaN), PropagateNan)
        .with_if(modifiers.has(Flag::XorSign), XorSign);
    let [a, b] = [a, b].map(|x| if modifiers.has(Flag::Abs) { x.absolute() } else { x });
    (mods, [a, b, Operand::boolean(minimum)])
}
