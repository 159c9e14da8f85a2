//! Conversions. Those with a 64-bit side have a code of their own.

use super::*;
use crate::Mods;
use crate::Opcode::*;
use crate::mods::{DstType as To, FourBits, Merge, Ntz, SatFinite, SrcType as From, TwoBits};
use crate::sm90::form::layout::*;
use crate::sm90::form::{Number, Span, Swizzles, alu, suffix};

const RESULT: Slot = D.span(Span::DstType);
const INTEGER: Slot = SLOW_B.span(Span::SrcType).swizzle(60, Swizzles::OfSrcType);
const FLOAT: Slot = INTEGER.neg(63).abs(62);
pub(super) const NO_OPERAND: Slot = implied(Operand::RZ);
pub(super) const MERGED: Slot = reg(64).reuse(124).or(Operand::RZ).swizzle(72, Swizzles::HighHalf);

const TO_INTEGRAL: Field = field!(78:
    [Round::Rn] 0 "", [Round::Rm] 1 ".FLOOR", [Round::Rp] 2 ".CEIL", [Round::Rz] 3 ".TRUNC",
);
pub(super) const NEAREST_OR_ZERO: Field = field!(78: [Round::Rn] 0 "", [Round::Rz] 3 ".RZ");
const NTZ: Field = flag!(77: Ntz, ".NTZ");
pub(super) const SATFINITE: Field = flag!(77: SatFinite, ".SATFINITE");
const ALWAYS_SATFINITE: Field = field!(77: [SatFinite] 1 ".SATFINITE");
const TO_HALF: Field = field!(76: [To::F16] 0 ".F16", [To::Bf16] 1 ".BF16");
const TO_FP8: Field = field!(76: [To::E5m2] 0x800 ".E5M2", [To::E4m3] 0x801 ".E4M3");
pub(super) const SATURATED: &[Field] = &[
    field!(76: [To::U8] 0 ".U8", [To::S8] 1 ".S8", [To::U16] 2 ".U16", [To::S16] 3 ".S16"),
    suffix!(".S32.SAT"),
];

const F2F: &[Field] = &[
    FTZ,
    field!(75: [To::F32] 2 ".F32", [To::F16] 1 ".F16", [To::F64] 3 ".F64", [To::Bf16] 4 ".BF16"),
    field!(84:
        [From::F32] 2 ".F32", [From::F16] 1 ".F16", [From::F64] 3 ".F64", [From::Bf16] 4 ".BF16",
    ),
    ROUND,
];
pub(super) const F2I: &[Field] = &[
    FTZ,
    field!(72:
        [To::S32] 0x11 "", [To::U32] 0x10 ".U32", [To::S64] 0x19 ".S64", [To::U64] 0x18 ".U64",
        [To::S16] 0x09 ".S16", [To::U16] 0x08 ".U16", [To::S8] 0x01 ".S8", [To::U8] 0x00 ".U8",
    ),
    field!(84: [From::F32] 2 "", [From::F16] 1 ".F16", [From::F64] 3 ".F64", [From::Bf16] 4 ".BF16"),
    TO_INTEGRAL,
    NTZ,
];
pub(super) const I2F: &[Field] = &[
    field!(75: [To::F32] 2 "", [To::F16] 1 ".F16", [To::F64] 3 ".F64", [To::Bf16] 4 ".BF16"),
    field!(74:
        [From::S32] 0x801 "", [From::U32] 0x800 ".U32",
        [From::S64] 0xc01 ".S64", [From::U64] 0xc00 ".U64",
        [From::S16] 0x401 ".S16", [From::U16] 0x400 ".U16",
        [From::S8] 0x001 ".S8", [From::U8] 0x000 ".U8",
    ),
    ROUND,
];
/// The type is given twice, as the result's and the source's.
const FRND: &[Field] = &[
    FTZ,
    field!(75:
        [From::F32] 0x402 "", [From::F16] 0x201 ".F16",
        [From::F64] 0x603 ".F64", [From::Bf16] 0x804 ".BF16",
    ),
    TO_INTEGRAL,
];

fn wide(mods: Mods) -> bool {
    Span::DstType.registers(mods) == 2 || Span::SrcType.registers(mods) == 2
}

fn narrow(mods: Mods) -> bool {
    !wide(mods)
}

fn from_whole_words(mods: Mods) -> bool {
    matches!(mods.get(), From::U32 | From::S32 | From::U64 | From::S64)
}

fn changes_type(mods: Mods) -> bool {
    mods.get::<To>() as u8 != mods.get::<From>() as u8
}

const fn convert(opcode: Opcode, code: u16) -> Form {
    alu(opcode, code, ANY_B).number(Number::Converted)
}

/// `F2FP` with the bits from 78 up that say what it packs.
pub(super) const fn pack(mode: u128) -> Form {
    alu(F2fp, 0x03e, ANY_B).number(Number::F32).fixed(78, mode)
}

/// `I2IP` to less than a byte, with the bits that say how much of `c` is kept.
pub(super) const fn pack_narrow(kept: u128) -> Form {
    alu(I2ip, 0x039, ANY_B)
        .number(Number::Signed)
        .fixed(72, kept)
        .operands(&[D], const { &[A, B, reg(64).reuse(124)] })
}

#[rustfmt::skip]
pub(super) const FORMS: &[Form] = &[
    convert(F2f, 0x104).mods(F2F).only_if(|mods| narrow(mods) && changes_type(mods))
        .operands(&[RESULT], &[FLOAT]),
    convert(F2f, 0x110).mods(F2F).only_if(|mods| wide(mods) && changes_type(mods))
        .operands(&[RESULT], &[FLOAT]),
    convert(F2i, 0x105).mods(F2I).only_if(narrow).operands(&[RESULT], &[FLOAT]),
    convert(F2i, 0x111).mods(F2I).only_if(wide).operands(&[RESULT], &[FLOAT]),
    convert(I2f, 0x106).mods(I2F).only_if(|mods| narrow(mods) && from_whole_words(mods))
        .operands(&[RESULT], &[INTEGER]),
    convert(I2f, 0x112).mods(I2F).only_if(|mods| wide(mods) && from_whole_words(mods))
        .operands(&[RESULT], &[INTEGER]),
    alu(I2f, 0x106, NO_IMM_B).mods(I2F).only_if(|mods| narrow(mods) && !from_whole_words(mods))
        .operands(&[RESULT], &[INTEGER]),
    alu(I2f, 0x112, NO_IMM_B).mods(I2F).only_if(|mods| wide(mods) && !from_whole_words(mods))
        .operands(&[RESULT], &[INTEGER]),
    convert(Frnd, 0x107).mods(FRND).only_if(narrow).operands(&[D], &[FLOAT]),
    convert(Frnd, 0x113).mods(FRND).only_if(wide).operands(&[D.pair()], &[FLOAT]),
    convert(I2fp, 0x045).fixed(75, 2).fixed(84, 2).operands(&[D], &[B])
        .mods(&[field!(74: [From::S32] 1 ".F32.S32", [From::U32] 0 ".F32.U32"), NEAREST_OR_ZERO]),

    pack(0).fixed(64, 0xff).operands(&[D], &[A, B, NO_OPERAND])
        .mods(&[SATFINITE, RELU, TO_HALF, suffix!(".F32.PACK_AB"), NEAREST_OR_ZERO.at(79)]),
    pack(1).fixed(24, 0xff).operands(&[D], &[NO_OPERAND, B, MERGED])
        .mods(&[SATFINITE, RELU, TO_HALF, suffix!(".F32.MERGE_C", Merge), NEAREST_OR_ZERO.at(79)]),
    pack(0x1001).operands(&[D], &[A, B, MERGED])
        .mods(&[ALWAYS_SATFINITE, RELU, TO_FP8, suffix!(".F32.PACK_AB_MERGE_C")]),
    pack(0x1000).fixed(24, 0xff).operands(&[D], &[NO_OPERAND, B, MERGED])
        .mods(&[ALWAYS_SATFINITE, RELU, TO_FP8, field!(73: [From::F16] 1 ".F16.UNPACK_B_MERGE_C")]),
    pack(0x800).fixed(24, 0xff).fixed(64, 0xff)
        .operands(&[D], &[NO_OPERAND, B.swizzle(88, Swizzles::HighHalf), NO_OPERAND])
        .mods(&[
            RELU,
            suffix!(".F16", To::F16),
            field!(73: [From::E4m3] 3 ".E4M3.UNPACK_B", [From::E5m2] 2 ".E5M2.UNPACK_B"),
        ]),
    pack(0x801).fixed(24, 0xff).fixed(64, 0xff).operands(&[D], &[NO_OPERAND, B, NO_OPERAND])
        .mods(&[RELU, field!(76: [To::Tf32] 0x401 ".TF32.F32.PACK_B"), NEAREST_OR_ZERO.at(79)]),

    alu(F2ip, 0x043, ANY_B).number(Number::F32).operands(&[D], &[A, B, MERGED]).mods(&[
        field!(76: [To::U8] 0 ".U8.F32", [To::S8] 1 ".S8.F32"),
        field!(78: [Round::Rn] 0 "", [Round::Rz] 3 ".TRUNC"),
        NTZ.at(74),
        RELU,
    ]),
    alu(I2i, 0x038, ANY_B).number(Number::Signed).mods(SATURATED).operands(&[D], &[B]),
    alu(I2ip, 0x039, ANY_B).number(Number::Signed).fixed(74, 1).mods(SATURATED)
        .operands(&[D], &[A, B, MERGED]),
    pack_narrow(6).syntax("d0 s0 s1 s2.24")
        .mods(&[field!(76: [To::U8, FourBits] 6 ".U4.S32.SAT", [To::S8, FourBits] 7 ".S4.S32.SAT")]),
    pack_narrow(7).syntax("d0 s0 s1 s2.28")
        .mods(&[field!(76: [To::U8, TwoBits] 4 ".U2.S32.SAT", [To::S8, TwoBits] 5 ".S2.S32.SAT")]),
];
