//! Which of the table's opcodes, modifiers and operands a chip other than Hopper lacks.

use crate::Chip::{self, *};
use crate::Opcode::{self, *};
use crate::mods::{
    Absolute, Addressing, AtomOp, Bf16, BranchMode, CacheOp, DstType, Exclusive, Extended,
    MmaShape, Order, OutOfBounds, Prefetch, PropagateNan, Relu, Space, SrcType, Stride, XorSign,
};
use crate::{Instruction, Mods, Operand, OperandKind, URZ};

/// Whether the opcode exists on `chip`, as far as the table knows.
pub(crate) fn has_opcode(chip: Chip, opcode: Opcode) -> bool {
    let chips = match opcode {
        Hmma884 => Sm75..=Sm75,
        Imnmx | Uldc | Bmma => Sm75..=Sm90,
        Hfma2Mma => return matches!(chip, Sm80 | Sm90),
        Qmma => return matches!(chip, Sm89 | Sm120),
        Hmnmx2 | F2fp | Redux | Dmma | Ldgsts | Ldgdepbar | Arrives => Sm80..=Sm120,
        I2fp | F2ip => Sm86..=Sm120,
        Vabsdiff | Vabsdiff4 => Sm75..=Sm100,
        Vimnmx3 | Viaddmnmx | Vhmnmx => Sm90..=Sm100,
        Viadd | Vimnmx | Uiadd3Wide | Cgaerrbar | Stsm | SyncsArrive | SyncsPhasechk
        | SyncsExch | SyncsInvalidate | Stas | Redas | Fence | Ublkcp | Ublkred | Ublkpf
        | Utmaldg | Utmastg | Utmaredg | Utmapf | Utmacctl | Utmacmdflush | Usetmaxreg | Elect
        | Endcollective | UcgabarArv | UcgabarWait | Preexit | Acqbulk | Usetshmsz => Sm90..=Sm120,
        Hgmma | Qgmma | Igmma | Bgmma | WarpgroupArrive | WarpgroupDepbar | Ulepc => Sm90..=Sm90,
        // The other chips have these in layouts that the table lacks.
        Tex | Tld | Tld4 | Txd | Txq | Suld | Sust | Sured => Sm75..=Sm90,
        Suatom | Ldgmc => Sm90..=Sm90,
        _ => Sm75..=Sm120,
    };
    chips.contains(&chip)
}

/// Whether `chip` takes an instruction that fits one of its forms.
pub(in crate::sm90) fn takes(chip: Chip, instruction: &Instruction) -> bool {
    takes_modifiers(chip, instruction.opcode, instruction.mods)
        && !has_odd_operand(chip, instruction)
}

fn takes_modifiers(chip: Chip, opcode: Opcode, mods: Mods) -> bool {
    let has_bf16 = mods.has(SrcType::Bf16) || mods.has(DstType::Bf16);
    match opcode {
        Hadd2 | Hmul2 | Hset2 | Hsetp2 | Hfma2Mma if mods.has(Bf16) => chip >= Sm90,
        Hfma2 if mods.has(OutOfBounds) => chip >= Sm90,
        Hfma2 if mods.has(Bf16) || mods.has(Relu) => chip >= Sm80,
        Fmnmx | Hmnmx2 if mods.has(XorSign) => chip >= Sm86,
        Fmnmx if mods.has(PropagateNan) => chip >= Sm80,
        F2f if has_bf16 && mods.has(SrcType::F32) => chip >= Sm80,
        F2f | F2i | I2f | Frnd if has_bf16 => chip >= Sm90,
        Ldg | Ld if mods.has(Prefetch::B256) => chip >= Sm80,
        Atomg | Atom | Red | Sured if mods.has(Order::Mmio) => chip >= Sm80,
        Cctl if mods.get::<CacheOp>() as u8 > CacheOp::Reset as u8 => chip >= Sm80,
        Qspc if mods.has(Space::Cluster) => chip >= Sm90,
        Warpsync if mods.has(Exclusive) => chip >= Sm80,
        Dmma => mods.has(MmaShape::M8n8k4),
        Imma if mods.has(MmaShape::M8n8k16) => chip <= Sm90,
        _ => true,
    }
}

/// Whether an operand is one that `chip` refuses, or whose text there is not known.
fn has_odd_operand(chip: Chip, instruction: &Instruction) -> bool {
    let Instruction { opcode, mods, ref srcs, control, .. } = *instruction;
    let is = |index: usize, operand: Operand| srcs.get(index) == Some(&operand);
    let is_negative = |index: usize| match srcs.get(index).map(|source| source.kind) {
        Some(OperandKind::Imm(value)) => (value as i32) < 0,
        Some(OperandKind::Target(offset)) => offset < 0,
        _ => false,
    };
    let is_special = |number: u32| is(0, Operand::imm(number));
    let is_zero = |index: usize| srcs.get(index).is_some_and(|src| src.kind == Operand::RZ.kind);
    match opcode {
        S2r | S2ur | Cs2r | Cs2ur if chip.is_blackwell() => is_special(134) || is_special(135),
        S2r | S2ur | Cs2r => is_special(65) || (134..=139).any(is_special),
        // Hopper's bit for the negation is part of the wider register number here.
        Bra if chip.is_blackwell() => {
            let is_high = |mask: &Operand| matches!(mask.kind, OperandKind::UReg(at) if (64..URZ).contains(&at));
            mods.get::<BranchMode>() != BranchMode::Uniform
                && srcs.get(2).is_some_and(|mask| mask.neg || is_high(mask))
        }
        Dadd | Dmul | Dfma | Dsetp | Dmma => chip == Sm120 && control.reuse != 0,
        Hmma if chip == Sm75 => control.reuse & 1 != 0,
        Hmma | Imma | Qmma => chip == Sm120 && control.reuse & 1 != 0,
        _ if chip.is_blackwell() => false,
        Lds | Sts | Atoms => is_zero(0) && !mods.has(Stride::X1),
        Atomg | Atom if chip >= Sm80 => is_zero(0),
        Atomg if mods.has(AtomOp::Cas) => is_zero(3),
        Ldg | Stg | Ld | St | Atomg | Atom | Red | Qspc => {
            is_zero(0) && mods.has(Addressing::UniformPlus32)
        }
        Ldsm => chip == Sm75 && is_zero(0) && is_negative(2),
        Isetp => chip == Sm75 && mods.has(Extended) && (srcs.len() < 4 || is(3, Operand::PT)),
        Bar => is_zero(1),
        P2r => is_negative(1),
        Call => mods.has(Absolute) && is_negative(0),
        _ => false,
    }
}
