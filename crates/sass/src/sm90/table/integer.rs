//! Integer, logic and move instructions, on the vector and the uniform datapath.

use super::*;
use crate::Mods;
use crate::Opcode::*;
use crate::mods::{
    Accumulate, BytePosition, Compare, Conjoin, DotMode, Extended, High, Lut, Modifier, Packed,
    PrmtMode, Right, SecondLut, ShiftAmount, ShiftType, SignExtend, Signed, SignedB, Wrap,
};
use crate::sm90::form::layout::*;
use crate::sm90::form::{Number, Swizzles, alu, form, suffix};

pub(super) const NEG_A: Slot = A.neg(72);
pub(super) const NEG_B: Slot = B.neg(63);
pub(super) const NEG_C: Slot = C.neg(63).upper(75, 0, 0);
const FALSE: Operand = Operand::PT.negated();
pub(super) const CARRY: Slot = CONDITION.or(FALSE).when(Extended.mods(), Mods::NONE);
pub(super) const SECOND_CARRY: Slot = pred(77).or(FALSE).when(Extended.mods(), Mods::NONE);
const LOW_COMPARISON: Slot = pred(68).or(Operand::PT).when(Extended.mods(), Mods::NONE);
const LEA_HIGH: Slot = C.or(Operand::RZ).when(High.mods(), SignExtend.mods());

pub(super) const SIGNED: Field = field!(73: [] 0 ".U32", [Signed] 1 "");
pub(super) const X: Field = flag!(74: Extended, ".X");
const HI: Field = flag!(80: High, ".HI");
const WRAP: Field = flag!(75: Wrap, ".W");
const BYTE: Field = field!(76:
    [BytePosition::B0] 0 "", [BytePosition::B1] 1 ".B1",
    [BytePosition::B2] 2 ".B2", [BytePosition::B3] 3 ".B3",
);
const LEA: &[Field] = &[HI, X, flag!(73: SignExtend, ".SX32")];
const LOP3: &[Field] =
    &[suffix!(".LUT"), Field::copied(72, Lut::MASK), flag!(80: Conjoin, ".PAND")];
const SECOND_LUT: Field = Field::copied(16, SecondLut::MASK);
const LUT_LOW_BITS: u64 = 7 << Lut::MASK.trailing_zeros();
const PLOP3: &[Field] = &[
    suffix!(".LUT"),
    Field::copied(64, LUT_LOW_BITS),
    Field::copied(72, Lut::MASK & !LUT_LOW_BITS),
    SECOND_LUT,
];
const ON_SIGNS: &[Field] = &[suffix!(".LUT"), Field::copied(72, Lut::MASK), SECOND_LUT];
const SHF: &[Field] = &[
    field!(76: [] 0 ".L", [Right] 1 ".R"),
    WRAP,
    field!(73:
        [ShiftType::U32] 3 ".U32", [ShiftType::S32] 2 ".S32",
        [ShiftType::U64] 1 ".U64", [ShiftType::S64] 0 ".S64",
    ),
    HI,
];
pub(super) const INTEGER_COMPARE: Field = field!(76:
    [Compare::Ne] 5 ".NE", [Compare::Ge] 6 ".GE", [Compare::Lt] 1 ".LT", [Compare::Eq] 2 ".EQ",
    [Compare::Gt] 4 ".GT", [Compare::Le] 3 ".LE", [Compare::F] 0 ".F", [Compare::T] 7 ".T",
);
const ISETP: &[Field] = &[INTEGER_COMPARE, SIGNED, BOOL_OP, flag!(72: Extended, ".EX")];
pub(super) const MIN_MAX: &[Field] = &[
    field!(72: [] 0 ".U32", [Signed] 1 "", [Packed] 2 ".U16x2", [Signed, Packed] 3 ".S16x2"),
    RELU.at(76),
];
const FLO: &[Field] = &[SIGNED, flag!(74: ShiftAmount, ".SH")];

fn sign_extension_is_high(mods: Mods) -> bool {
    mods.has(High) || !mods.has(SignExtend)
}

/// An arithmetic form of the uniform datapath.
pub(super) const fn ualu(opcode: Opcode, code: u16, layouts: u8) -> Form {
    alu(opcode, code, layouts).uniform().fixed(91, 1)
}

#[rustfmt::skip]
pub(super) const FORMS: &[Form] = &[
    alu(Iadd3, 0x010, ANY_B).mods(&[X]).number(Number::Signed)
        .operands(&[D, QUIET_P, Q.quiet()], &[NEG_A, NEG_B, NEG_C, CARRY, SECOND_CARRY]),
    alu(Viadd, 0x036, ANY_B).mods(&[flag!(73: Packed, ".16x2")]).operands(&[D], &[A, NEG_B]),
    alu(Imad, 0x024, ANY).fixed(81, 7).mods(&[SIGNED, X]).number(Number::Signed)
        .operands(&[D], &[A, B, NEG_C, CARRY]),
    alu(ImadWide, 0x025, ANY & !(1 << C_IMM)).mods(&[SIGNED, X]).number(Number::Signed)
        .operands(&[D.pair(), QUIET_P], &[A, B, NEG_C.pair(), CARRY]),
    alu(ImadHi, 0x027, ANY & !(1 << C_IMM)).mods(&[SIGNED, X]).number(Number::Signed)
        .operands(&[D, QUIET_P], &[A, B, NEG_C.pair(), CARRY]),
    alu(Lea, 0x011, ANY_B).mods(LEA).only_if(sign_extension_is_high)
        .operands(&[D, QUIET_P], &[NEG_A, NEG_B, LEA_HIGH, unsigned(75, 5), CARRY]),
    alu(Lop3, 0x012, ANY_B).mods(LOP3).syntax("d1 d0 s0 s1 s2 lut s3")
        .operands(&[D, QUIET_P], &[A, B, C, CONDITION.or(FALSE)]),
    form(Plop3, 0x81c).mods(PLOP3).syntax("d0 d1 s0 s1 s2 lut lut2")
        .operands(&[P, Q], &[CONDITION, pred(77), slot(Place::AnyPred(68)).neg(71)]),
    alu(Plop3Sign, 0x01f, NO_IMM_B).syntax("d0 d1 s0 s1 s2 lut lut2").mods(ON_SIGNS)
        .operands(&[P, Q], &[A, B, C]),
    alu(Shf, 0x019, ANY).mods(SHF).operands(&[D], &[A, B, C]),
    alu(Prmt, 0x016, ANY).operands(&[D], &[A, B, C]).mods(&[field!(72:
        [PrmtMode::Index] 0 "", [PrmtMode::F4e] 1 ".F4E", [PrmtMode::B4e] 2 ".B4E",
        [PrmtMode::Rc8] 3 ".RC8", [PrmtMode::Ecl] 4 ".ECL", [PrmtMode::Ecr] 5 ".ECR",
        [PrmtMode::Rc16] 6 ".RC16",
    )]),
    alu(Sel, 0x007, ANY_B).operands(&[D], &[A, B, CONDITION]),
    alu(Mov, 0x002, ANY_B).fixed(72, 0xf).operands(&[D], &[B]),
    alu(Isetp, 0x00c, ANY_B).mods(ISETP).number(Number::Signed)
        .operands(&[P, Q], &[A, B, ACCUMULATE, LOW_COMPARISON]),
    alu(Vimnmx, 0x048, ANY_B).fixed(81, 0x3f).mods(MIN_MAX).number(Number::Signed)
        .operands(&[D], &[A, B, CONDITION]),
    alu(Imnmx, 0x017, ANY_B).mods(&[SIGNED]).number(Number::Signed).operands(&[D], &[A, B, CONDITION]),
    alu(Vimnmx3, 0x00f, ANY_B).mods(MIN_MAX).operands(&[D], &[A, B, C, CONDITION]),
    alu(Viaddmnmx, 0x046, ANY).mods(MIN_MAX)
        .operands(&[D], &[A, NEG_B.upper(75, 0, 0), C, CONDITION]),
    alu(Iabs, 0x013, ANY_B).number(Number::Signed).operands(&[D], &[B]),
    alu(Vabsdiff, 0x014, ANY).mods(&[SIGNED]).operands(&[D, QUIET_P], &[A, B, C]),
    alu(Vabsdiff4, 0x015, ANY).operands(&[D, QUIET_P], &[A, B, C])
        .mods(&[field!(73: [] 0 ".U8", [Signed] 1 ""), flag!(75: Accumulate, ".ACC")]),
    alu(Popc, 0x109, ANY_B).operands(&[D], &[SLOW_B.neg(63)]),
    alu(Flo, 0x100, ANY_B).mods(FLO).operands(&[D, QUIET_P], &[SLOW_B.neg(63)]),
    alu(Brev, 0x101, ANY_B).operands(&[D], &[SLOW_B]),
    alu(Sgxt, 0x01a, ANY_B).mods(&[WRAP, SIGNED]).operands(&[D], &[A, B]),
    alu(Bmsk, 0x01b, ANY_B).mods(&[WRAP]).operands(&[D], &[A, B]),
    alu(Idp, 0x026, NO_IMM_B).operands(&[D], &[A, B, NEG_C]).mods(&[
        field!(73:
            [DotMode::Four] 0x00 ".4A.U8", [DotMode::Four, Signed] 0x01 ".4A.S8",
            [DotMode::TwoLow] 0x08 ".2A.LO.U16", [DotMode::TwoLow, Signed] 0x09 ".2A.LO.S16",
            [DotMode::TwoHigh] 0x18 ".2A.HI.U16", [DotMode::TwoHigh, Signed] 0x19 ".2A.HI.S16",
        ),
        field!(74: [] 0 ".U8", [SignedB] 1 ".S8"),
    ]),
    alu(P2r, 0x003, ANY_B).mods(&[BYTE]).syntax("d0 PR s0 s1").operands(&[D], &[A, B]),
    alu(R2p, 0x004, ANY_B).syntax("PR s0 s1").operands(&[], &[A.swizzle(76, Swizzles::Bytes), B]),

    ualu(Uiadd3, 0x090, IMM_B).mods(&[X]).number(Number::Signed)
        .operands(uniform![D, QUIET_P, Q.quiet()], uniform![NEG_A, NEG_B, NEG_C, CARRY, SECOND_CARRY]),
    ualu(Uiadd3Wide, 0x097, IMM_B).fixed(77, 0x3fff).number(Number::Signed)
        .operands(uniform![D.pair()], uniform![NEG_A.pair(), NEG_B.pair(), NEG_C.pair()]),
    ualu(Uimad, 0x0a4, IMM_B_OR_C).fixed(81, 7).mods(&[SIGNED, X]).number(Number::Signed)
        .operands(uniform![D], uniform![A, B, NEG_C, CARRY]),
    ualu(UimadWide, 0x0a5, IMM_B).mods(&[SIGNED, X]).number(Number::Signed)
        .operands(uniform![D.pair(), QUIET_P], uniform![A, B, NEG_C.pair(), CARRY]),
    ualu(Ulea, 0x091, IMM_B).mods(LEA).only_if(sign_extension_is_high)
        .operands(uniform![D, QUIET_P], uniform![NEG_A, NEG_B, LEA_HIGH, unsigned(75, 5), CARRY]),
    ualu(Ulop3, 0x092, IMM_B).mods(LOP3).syntax("d1 d0 s0 s1 s2 lut s3")
        .operands(uniform![D, QUIET_P], uniform![A, B, C, CONDITION.or(FALSE)]),
    form(Uplop3, 0x89c).uniform().mods(PLOP3).syntax("d0 d1 s0 s1 s2 lut lut2")
        .operands(uniform![P, Q], uniform![CONDITION, pred(77), pred(68)]),
    ualu(Uplop3Sign, 0x09f, 1 << REGISTERS).syntax("d0 d1 s0 s1 s2 lut lut2").mods(ON_SIGNS)
        .operands(uniform![P, Q], uniform![A, B, C]),
    ualu(Ushf, 0x099, IMM_B_OR_C).mods(SHF).operands(uniform![D], uniform![A, B, C]),
    ualu(Uprmt, 0x096, IMM_B).operands(uniform![D], uniform![A, B, C]),
    ualu(Usel, 0x087, IMM_B).operands(uniform![D], uniform![A, B, CONDITION]),
    alu(Umov, 0x082, 1 << B_IMM | 1 << B_UNIFORM).uniform().operands(uniform![D], &[SLOW_B]),
    ualu(Uisetp, 0x08c, IMM_B).mods(ISETP).number(Number::Signed)
        .operands(uniform![P, Q], uniform![A, B, ACCUMULATE, LOW_COMPARISON]),
    ualu(Upopc, 0x0bf, IMM_B).operands(uniform![D], uniform![NEG_B]),
    ualu(Uflo, 0x0bd, IMM_B).mods(FLO).operands(uniform![D, QUIET_P], uniform![NEG_B]),
    ualu(Ubrev, 0x0be, IMM_B).operands(uniform![D], uniform![B]),
    ualu(Usgxt, 0x09a, IMM_B).mods(&[WRAP, SIGNED]).operands(uniform![D], uniform![A, B]),
    ualu(Ubmsk, 0x09b, IMM_B).mods(&[WRAP]).operands(uniform![D], uniform![A, B]),
    ualu(Up2ur, 0x083, 1 << B_IMM | 1 << B_UNIFORM).mods(&[BYTE]).syntax("d0 UPR s0 s1")
        .operands(uniform![D], &[A.uniform(), SLOW_B]),
    ualu(Ur2up, 0x084, 1 << B_IMM | 1 << B_UNIFORM).syntax("UPR s0 s1")
        .operands(&[], &[A.uniform().swizzle(76, Swizzles::Bytes), SLOW_B]),
];
