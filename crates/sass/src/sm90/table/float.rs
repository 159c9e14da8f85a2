//! Floating-point arithmetic: single, double and packed half precision.

use super::*;
use crate::Mods;
use crate::Opcode::*;
use crate::mods::{
    Bf16, BoolFloat, BothHalves, Compare, MufuOp, OutOfBounds, PropagateNan, Scale, SrcType,
    XorSign,
};
use crate::sm90::form::layout::*;
use crate::sm90::form::{Number, Swizzles, alu, suffix};

/// Operand B or C with `neg` and `abs`.
pub(super) const fn signed(slot: Slot) -> Slot {
    slot.neg(63).abs(62).upper(75, 74, 0)
}

/// Operand B or C of a packed operation.
pub(super) const fn half(slot: Slot) -> Slot {
    signed(slot).swizzle(60, Swizzles::Lanes).upper(84, 83, 81)
}

pub(super) const FA: Slot = A.neg(72).abs(73);
pub(super) const FB: Slot = signed(B);
pub(super) const FC: Slot = signed(C);
pub(super) const HA: Slot = FA.swizzle(74, Swizzles::Lanes);

macro_rules! comparisons {
    ($never:literal, $always:literal) => {
        field!(76:
            [Compare::F] 0 $never, [Compare::Lt] 1 ".LT", [Compare::Eq] 2 ".EQ",
            [Compare::Le] 3 ".LE", [Compare::Gt] 4 ".GT", [Compare::Ne] 5 ".NE",
            [Compare::Ge] 6 ".GE", [Compare::Num] 7 ".NUM", [Compare::Nan] 8 ".NAN",
            [Compare::Ltu] 9 ".LTU", [Compare::Equ] 10 ".EQU", [Compare::Leu] 11 ".LEU",
            [Compare::Gtu] 12 ".GTU", [Compare::Neu] 13 ".NEU", [Compare::Geu] 14 ".GEU",
            [Compare::T] 15 $always,
        )
    };
}

pub(super) const COMPARE: Field = comparisons!(".F", ".T");
pub(super) const NAN: Field = flag!(81: PropagateNan, ".NAN");
pub(super) const XORSIGN: Field = flag!(82: XorSign, ".XORSIGN");
const BF16: Field = flag!(85: Bf16, ".BF16_V2");
/// `.RELU` brings a predicate into use, which is always PT.
const HALF_RELU: Field = field!(79: [] 0 "", [Relu] 0x701 ".RELU");
const HFMA2: &[Field] =
    &[BF16, field!(76: [] 0 "", [Ftz] 0x10 ".FTZ", [OutOfBounds] 0x11 ".OOB"), SAT, HALF_RELU];

fn legal_half(mods: Mods) -> bool {
    let bf16_conflict = mods.has(Bf16) && (mods.has(Ftz) || mods.has(Sat));
    !(bf16_conflict || mods.has(Sat) && mods.has(Relu))
}

pub(super) fn legal_mufu(mods: Mods) -> bool {
    mods.has(SrcType::F32) || matches!(mods.get(), MufuOp::Ex2 | MufuOp::Tanh)
}

pub(super) const fn single(opcode: Opcode, code: u16, layouts: u8) -> Form {
    alu(opcode, code, layouts).number(Number::F32)
}

const fn double(opcode: Opcode, code: u16, layouts: u8) -> Form {
    alu(opcode, code, layouts).number(Number::F64)
}

pub(super) const fn packed(opcode: Opcode, code: u16, layouts: u8) -> Form {
    alu(opcode, code, layouts).number(Number::HalfPair).only_if(legal_half)
}

pub(super) const FMUL: &[Field] = &[
    FTZ,
    field!(84:
        [Scale::One] 4 "", [Scale::D2] 3 ".D2", [Scale::D4] 2 ".D4", [Scale::D8] 1 ".D8",
        [Scale::M2] 5 ".M2", [Scale::M4] 6 ".M4", [Scale::M8] 7 ".M8",
    ),
    ROUND,
    SAT,
];

pub(super) const MUFU_OP: Field = field!(74:
    [MufuOp::Cos] 0 ".COS", [MufuOp::Sin] 1 ".SIN", [MufuOp::Ex2] 2 ".EX2",
    [MufuOp::Lg2] 3 ".LG2", [MufuOp::Rcp] 4 ".RCP", [MufuOp::Rsq] 5 ".RSQ",
    [MufuOp::Rcp64h] 6 ".RCP64H", [MufuOp::Rsq64h] 7 ".RSQ64H",
    [MufuOp::Sqrt] 8 ".SQRT", [MufuOp::Tanh] 9 ".TANH",
);

pub(super) const MUFU_SOURCE: Slot = signed(SLOW_B).swizzle(60, Swizzles::OfSrcType);

#[rustfmt::skip]
pub(super) const FORMS: &[Form] = &[
    single(Fadd, 0x021, ANY_C).mods(&[FTZ, ROUND, SAT]).operands(&[D], &[FA, signed(LONE_C)]),
    single(Fmul, 0x020, ANY_B).operands(&[D], &[FA, FB]).mods(FMUL),
    single(Ffma, 0x023, ANY).mods(&[FTZ, ROUND, SAT]).operands(&[D], &[FA, FB, FC]),
    single(Fsel, 0x008, ANY_B).mods(&[FTZ]).operands(&[D], &[FA, FB, CONDITION]),
    single(Fsetp, 0x00b, ANY_B).mods(&[COMPARE, FTZ, BOOL_OP])
        .operands(&[P, Q], &[FA, FB, ACCUMULATE]),
    single(Fset, 0x00a, ANY_B).mods(&[suffix!(".BF"), COMPARE, FTZ, BOOL_OP])
        .operands(&[D], &[FA, FB, ACCUMULATE]),
    single(Fmnmx, 0x009, ANY_B).mods(&[FTZ, NAN, XORSIGN]).operands(&[D], &[FA, FB, CONDITION]),
    single(Fchk, 0x102, ANY_B).operands(&[P], &[FA.reuse(0), signed(SLOW_B)]),
    alu(Mufu, 0x108, ANY_B).number(Number::Converted).only_if(legal_mufu)
        .operands(&[D], &[MUFU_SOURCE])
        .mods(&[
            MUFU_OP,
            field!(72: [SrcType::F32] 0 "", [SrcType::F16] 1 ".F16", [SrcType::Bf16] 2 ".BF16"),
        ]),

    double(Dadd, 0x029, ANY_C).mods(&[ROUND]).operands(&[D.pair()], &[FA.pair(), FC.pair()]),
    double(Dmul, 0x028, ANY_B).mods(&[ROUND]).operands(&[D.pair()], &[FA.pair(), FB.pair()]),
    double(Dfma, 0x02b, ANY).mods(&[ROUND])
        .operands(&[D.pair()], &[FA.pair(), FB.pair(), FC.pair()]),
    double(Dsetp, 0x02a, ANY_C).mods(&[comparisons!(".MIN", ".MAX"), BOOL_OP])
        .operands(&[P, Q], &[FA.pair(), signed(LONE_C).pair(), ACCUMULATE]),

    packed(Hadd2, 0x030, ANY_C).mods(&[BF16, FTZ, SAT]).operands(&[D], &[HA, half(LONE_C)]),
    // The hardware ignores operand A, which is always -RZ.
    packed(Hadd2F32, 0x030, ANY_C & !(1 << C_IMM)).fixed(78, 1).fixed(24, 0xff).fixed(72, 1)
        .mods(&[FTZ, SAT])
        .operands(&[D], &[slot(Place::Implied).or(Operand::RZ.negated()), half(LONE_C)]),
    packed(Hmul2, 0x032, ANY_B).mods(&[BF16, FTZ, SAT]).operands(&[D], &[HA, half(B)]),
    packed(Hfma2, 0x031, ANY).mods(HFMA2).operands(&[D], &[HA, half(B), half(C)]),
    packed(Hfma2Mma, 0x035, ANY).mods(&[BF16, FTZ, SAT, HALF_RELU])
        .operands(&[D], &[FA, FB.upper(84, 83, 0), FC.upper(84, 83, 0)]),
    packed(Hmnmx2, 0x040, ANY_B).mods(&[BF16, FTZ, NAN, XORSIGN])
        .operands(&[D], &[HA, half(B), CONDITION]),
    packed(Vhmnmx, 0x047, 1 << REGISTERS).mods(&[BF16, FTZ, NAN, XORSIGN])
        .operands(&[D], &[HA, half(B), FC.upper(84, 83, 0), CONDITION]),
    packed(Hset2, 0x033, ANY_C)
        .mods(&[BF16.at(65), flag!(71: BoolFloat, ".BF"), COMPARE, FTZ, BOOL_OP.at(69)])
        .operands(&[D], &[HA, half(LONE_C), ACCUMULATE]),
    packed(Hsetp2, 0x034, ANY_C)
        .mods(&[BF16.at(65), COMPARE, flag!(71: BothHalves, ".H_AND"), FTZ, BOOL_OP.at(69)])
        .operands(&[P, Q], &[HA, half(LONE_C), ACCUMULATE]),
];
