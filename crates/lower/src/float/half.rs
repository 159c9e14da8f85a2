//! Arithmetic on f16 and bf16, alone or in pairs.

use ir::{Builder, Operand};
use ptx::{Flag, Instruction, Modifiers, Type};
use sass::mods::{Bf16, DstType, MufuOp, OutOfBounds, PropagateNan, Relu, Round, Sat, SrcType};
use sass::{Mods, Opcode, Swizzle};

use super::basic::extreme_parts;
use super::math::Number;
use super::{flushing, rounding};

pub(super) fn is_bfloat(ty: Type) -> bool {
    matches!(ty, Type::Bf16 | Type::Bf16x2)
}

/// `x` as the source of a two-lane instruction: a single half stands in both lanes.
pub(super) fn lanes(ty: Type, x: Number) -> Operand {
    match x[0].as_imm() {
        _ if ty.bits() == 32 => x[0],
        Some(bits) => Operand::imm((bits & 0xffff) * 0x1_0001),
        None => x[0].swizzled(Swizzle::H0H0),
    }
}

pub(super) fn lower(
    b: &mut Builder,
    inst: &Instruction,
    srcs: &[Number],
    fusable: bool,
) -> Option<Operand> {
    use ptx::Opcode as Ptx;
    let (modifiers, ty) = (inst.modifiers, inst.modifiers.ty());
    if let &[x, y, z] = srcs
        && rounding(modifiers) != Round::Rn
    {
        return Some(directed_fma(b, modifiers, [x[0], y[0], z[0]]));
    }
    let mods = flushing(modifiers)
        .with_if(is_bfloat(ty), Bf16)
        .with_if(modifiers.has(Flag::Sat), Sat)
        .with_if(modifiers.has(Flag::Oob), OutOfBounds)
        .with_if(modifiers.has(Flag::Relu), Relu);
    let read = |x| lanes(ty, x);
    let minus_zero = Operand::ZERO.negated();
    let (opcode, operands, fusable) = match (inst.opcode, srcs) {
        (Ptx::Add, &[x, y]) => (Opcode::Hadd2, [read(x), read(y)], fusable),
        (Ptx::Sub, &[x, y]) => (Opcode::Hadd2, [read(x), read(y).negated()], fusable),
        (Ptx::Mul, &[x, y]) => (Opcode::Hmul2, [read(x), read(y)], fusable),
        // Before Hopper, bf16 has no addition.
        (Ptx::Neg | Ptx::Abs, &[x]) if is_bfloat(ty) && b.chip().is_before_hopper() => {
            let x = if inst.opcode == Ptx::Neg { read(x).negated() } else { read(x).absolute() };
            return Some(b.word(Opcode::Hfma2, mods, &[minus_zero, Operand::ZERO, x]));
        }
        (Ptx::Neg, &[x]) => (Opcode::Hadd2, [read(x).negated(), minus_zero], false),
        (Ptx::Abs, &[x]) => (Opcode::Hadd2, [read(x).absolute(), minus_zero], false),
        (Ptx::Fma, &[x, y, z]) => return Some(b.word(Opcode::Hfma2, mods, &[x, y, z].map(read))),
        (Ptx::Min | Ptx::Max, &[x, y]) => {
            let (mods, srcs) = extreme_parts(modifiers, inst.opcode == Ptx::Min, read(x), read(y));
            return Some(b.word(Opcode::Hmnmx2, mods.with_if(is_bfloat(ty), Bf16), &srcs));
        }
        (Ptx::Ex2, &[x]) => return Some(estimate(b, MufuOp::Ex2, ty, x[0])),
        (Ptx::Tanh, &[x]) => return Some(estimate(b, MufuOp::Tanh, ty, x[0])),
        _ => return None,
    };
    let result = b.gpr();
    b.emit(opcode, mods, &[result], &operands).fusable = fusable;
    Some(result)
}

/// The machine's bf16 arithmetic rounds only to nearest. Rounding twice in one direction, first to
/// f32, is the same as rounding once.
fn directed_fma(b: &mut Builder, modifiers: Modifiers, srcs: [Operand; 3]) -> Operand {
    let round = rounding(modifiers);
    let mut lane = |selector: u32| {
        let singles = srcs
            .map(|x| b.word(Opcode::Prmt, Mods::NONE, &[x, Operand::imm(selector), Operand::ZERO]));
        let single = b.word(Opcode::Ffma, Mods::of(round), &singles);
        b.word(Opcode::F2f, Mods::of(DstType::Bf16).with(SrcType::F32).with(round), &[single])
    };
    let low = lane(0x1044);
    let high = if modifiers.ty() == Type::Bf16x2 { lane(0x3244) } else { low };
    let result = b.word(Opcode::Prmt, Mods::NONE, &[low, Operand::imm(0x5410), high]);
    if !modifiers.has(Flag::Relu) {
        return result;
    }
    let mods = Mods::of(Bf16).with(PropagateNan);
    b.word(Opcode::Hmnmx2, mods, &[result, Operand::ZERO, Operand::FALSE])
}

/// The function unit takes one half at a time.
fn estimate(b: &mut Builder, function: MufuOp, ty: Type, x: Operand) -> Operand {
    let mods = Mods::of(function).with(if is_bfloat(ty) { SrcType::Bf16 } else { SrcType::F16 });
    let low = b.word(Opcode::Mufu, mods, &[x]);
    if ty.bits() == 16 {
        return low;
    }
    let upper_half = x.as_imm().map_or(x.swizzled(Swizzle::H1), |bits| Operand::imm(bits >> 16));
    let high = b.word(Opcode::Mufu, mods, &[upper_half]);
    b.word(Opcode::Prmt, Mods::NONE, &[low, Operand::imm(0x5410), high])
}
