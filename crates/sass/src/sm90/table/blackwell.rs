//! Where Blackwell differs from Hopper. On its chips, a form here replaces all of Hopper's for its
//! opcode. Beyond these, its uniform registers take eight bits and only loads read constants.

use super::control::{BARRIER, IF, SOURCE, SPECIAL, unconditional};
use super::convert::{F2I, I2F, NEAREST_OR_ZERO, SATURATED};
use super::float::{COMPARE, FA, FB, FC, FMUL, NAN, XORSIGN, single};
use super::integer::*;
use super::memory::*;
use super::tensor::*;
use super::*;
use crate::Chip::*;
use crate::Mods;
use crate::Opcode::*;
use crate::mods::{
    AtomOp as Op, AtomType as Type, Broadcast, Bypass, Bytewise, Convergence, Packed, ReduxOp,
    SharedUniform, Signed, SrcType as From, Transaction, TryWait, Width, ZeroFill,
};
use crate::sm90::form::layout::*;
use crate::sm90::form::{Number, Span, alu, form, suffix};

const CARRIES: &[Slot] = &[D, OPTIONAL_P, Q];
const LONG: &[Slot] = &[unsigned(24, 32), unsigned(56, 32)];
const WIDE_TYPE: Field = field!(73: [] 0 ".U64", [Signed] 1 ".S64");
const WIDE_COMPARISON: &[Field] = &[INTEGER_COMPARE, WIDE_TYPE, BOOL_OP];
const NAMED_TYPE: Field = field!(72:
    [] 0 ".U32", [Signed] 1 ".S32", [Packed] 2 ".U16x2", [Signed, Packed] 3 ".S16x2",
    [Bytewise] 4 ".U8x4", [Signed, Bytewise] 5 ".S8x4",
);
const CONVERGENCE: &[Field] = &[field!(72:
    [Convergence::Plain] 0 "", [Convergence::Reliable] 1 ".RELIABLE", [Convergence::Reconvergent] 2 ".RECONVERGENT",
)];
const DESCRIBED: &[Slot] =
    &[BASE64, descriptor(64), slot(Place::Signed { at: 40, bits: 23 }), DATA];

fn single_words(mods: Mods) -> bool {
    Span::DstType.registers(mods) == 1 && matches!(mods.get(), From::F32 | From::U32 | From::S32)
}

/// An atomic through the descriptor that the bit `enable` brings into use.
const fn described_atomic(opcode: Opcode, code: u16, enable: u8) -> Form {
    let form = atomic(opcode, code).fixed(63, 1).fixed(enable, 1).fixed(91, 1);
    form.operands(ATOMIC_RESULTS, DESCRIBED)
}

const fn reduction(code: u16) -> Form {
    atomic(Red, code).fixed(81, 1).fixed(90, 3).syntax("[] s3").operands(&[], ATOMIC)
}

const fn uniform_single(opcode: Opcode, code: u16, layouts: u8) -> Form {
    ualu(opcode, code, layouts).only(Sm120).number(Number::F32)
}

macro_rules! copy {
    ($code:literal $(, $field:expr)?) => {
        form(Ldgsts, $code).fixed(91, 1).fixed(76, 1).fixed(83, 1).syntax("[shared] [] s5")
            .only_if(asynchronous::legal_copy).operands(&[], asynchronous::COPIED)
            .mods(&[
                field!(81: [] 1 ".E", [Bypass] 0 ".E.BYPASS"), EVICTION, PREFETCH.at(72),
                field!(74: [Width::B32] 0 "", [Width::B64] 1 ".64", [Width::B128] 2 ".128"),
                flag!(82: ZeroFill, ".ZFILL"), $($field)?
            ])
    };
}

#[rustfmt::skip]
pub(super) const FORMS: &[Form] = &[
    alu(Iadd3, 0x010, ANY_B).mods(&[X]).number(Number::Signed)
        .operands(CARRIES, &[NEG_A, NEG_B, NEG_C, CARRY, SECOND_CARRY]),
    alu(Viadd, 0x036, ANY_B).only(Sm120).operands(&[D], &[A, NEG_B]).mods(&[field!(73:
        [] 0 ".32", [Packed] 1 ".16x2", [Bytewise] 4 ".U8x4", [Signed, Sat] 0x82 ".S32.ISAT",
    )]),
    alu(Vimnmx, 0x048, ANY_B).only(Sm100).mods(MIN_MAX).number(Number::Signed)
        .operands(CARRIES, &[A, B, CONDITION]),
    alu(Vimnmx, 0x048, ANY_B).only(Sm120).fixed(81, 0x3f).mods(&[NAMED_TYPE, RELU.at(76)])
        .number(Number::Signed).operands(&[D], &[A, B, CONDITION]),
    single(Fmnmx3, 0x076, ANY_B).only(Sm100).mods(&[FTZ, NAN]).operands(&[D], &[FA, FB, FC, CONDITION]),

    alu(Iadd64, 0x035, ANY_B).only(Sm120).fixed(73, 1).mods(&[X]).number(Number::Signed)
        .operands(&[D.pair(), QUIET_P], &[NEG_A.pair(), NEG_B.pair(), CARRY]),
    alu(Imnmx64, 0x017, ANY_B).only(Sm120).fixed(74, 1).mods(&[WIDE_TYPE]).number(Number::Signed)
        .syntax("d1 d2 d0 s0 s1 s2 s3")
        .operands(&[D.pair(), OPTIONAL_P, Q], &[A.pair(), B.pair(), CONDITION, pred(77)]),
    alu(Isetp64, 0x00c, ANY_B).only(Sm120).fixed(68, 7).fixed(80, 1).mods(WIDE_COMPARISON)
        .number(Number::Signed).operands(&[P, Q], &[A.pair(), B.pair(), ACCUMULATE]),
    alu(Mov64, 0x002, 1 << REGISTERS | 1 << B_UNIFORM).only(Sm120).fixed(72, 0xf).fixed(80, 1)
        .operands(&[D.pair()], &[B.pair()]),
    form(Mov64, 0x402).only(Sm120).syntax("d0 long").operands(&[D.pair()], LONG),
    form(Sel64, 0x607).only(Sm120).operands(&[D.pair()], &[A.pair(), reg(32).reuse(123).pair(), CONDITION]),
    form(Sel64, 0xe07).only(Sm120).fixed(91, 1).operands(&[D.pair()], &[A.pair(), ureg(32).pair(), CONDITION]),
    form(Sel64, 0x407).only(Sm120)
        .operands(&[D.pair()], &[A.pair(), slot(Place::Signed { at: 32, bits: 33 }), CONDITION]),

    ualu(Uiadd3, 0x090, IMM_B).mods(&[X]).number(Number::Signed)
        .operands(uniform![D, OPTIONAL_P, Q], uniform![NEG_A, NEG_B, NEG_C, CARRY, SECOND_CARRY]),
    ualu(Uiadd3Wide, 0x097, IMM_B).mods(&[X]).number(Number::Signed).operands(
        uniform![D.pair(), OPTIONAL_P, Q],
        uniform![NEG_A.pair(), NEG_B.pair(), NEG_C.pair(), CARRY, SECOND_CARRY],
    ),
    ualu(UimadHi, 0x0a6, IMM_B).only(Sm120).mods(&[SIGNED, X]).number(Number::Signed)
        .operands(uniform![D, QUIET_P], uniform![A, B, NEG_C.pair(), CARRY]),
    ualu(Uimnmx64, 0x085, IMM_B).only(Sm120).fixed(74, 1).mods(&[WIDE_TYPE]).number(Number::Signed)
        .syntax("d1 d2 d0 s0 s1 s2 s3")
        .operands(uniform![D.pair(), OPTIONAL_P, Q], uniform![A.pair(), B.pair(), CONDITION, pred(77)]),
    ualu(Uisetp64, 0x08c, IMM_B).only(Sm120).fixed(68, 7).fixed(80, 1).mods(WIDE_COMPARISON)
        .number(Number::Signed).operands(uniform![P, Q], uniform![A.pair(), B.pair(), ACCUMULATE]),
    form(Umov64, 0xc82).only(Sm120).uniform().fixed(91, 1).fixed(80, 1)
        .operands(uniform![D.pair()], &[ureg(32).pair()]),
    form(Umov64, 0x482).only(Sm120).uniform().fixed(91, 1).syntax("d0 long").operands(uniform![D.pair()], LONG),
    form(Usel64, 0xc87).only(Sm120).uniform().fixed(91, 1)
        .operands(uniform![D.pair()], uniform![A.pair(), reg(32).pair(), CONDITION]),
    ualu(Uvimnmx, 0x04a, IMM_B).only(Sm120).fixed(81, 0x3f).number(Number::Signed)
        .mods(&[field!(72: [] 0 ".U32", [Signed] 1 ".S32")]).operands(uniform![D], uniform![A, B, CONDITION]),
    ualu(Uiabs, 0x04d, IMM_B).only(Sm120).number(Number::Signed).operands(uniform![D], uniform![B]),
    uniform_single(Ufadd, 0x054, 1 << REGISTERS | 1 << C_IMM).mods(&[FTZ, ROUND, SAT])
        .operands(uniform![D], uniform![FA, FC]),
    uniform_single(Ufmul, 0x056, IMM_B).mods(FMUL).operands(uniform![D], uniform![FA, FB]),
    uniform_single(Uffma, 0x055, IMM_B_OR_C).mods(&[FTZ, ROUND, SAT]).operands(uniform![D], uniform![FA, FB, FC]),
    uniform_single(Ufsel, 0x051, IMM_B).mods(&[FTZ]).operands(uniform![D], uniform![FA, FB, CONDITION]),
    uniform_single(Ufmnmx, 0x050, IMM_B).mods(&[FTZ, NAN, XORSIGN])
        .operands(uniform![D], uniform![FA, FB, CONDITION]),
    uniform_single(Ufsetp, 0x053, IMM_B).mods(&[COMPARE, FTZ, BOOL_OP])
        .operands(uniform![P, Q], uniform![FA, FB, ACCUMULATE]),
    uniform_single(Uf2i, 0x05c, IMM_B).mods(F2I).only_if(single_words).operands(uniform![D], uniform![FB]),
    ualu(Ui2f, 0x05a, IMM_B).only(Sm120).number(Number::Converted).mods(I2F).only_if(single_words)
        .operands(uniform![D], uniform![B]),
    ualu(Ui2fp, 0x05e, IMM_B).only(Sm120).number(Number::Converted).fixed(75, 2).fixed(84, 2)
        .mods(&[field!(74: [From::S32] 1 ".F32.S32", [From::U32] 0 ".F32.U32"), NEAREST_OR_ZERO])
        .operands(uniform![D], uniform![B]),
    ualu(Ui2i, 0x04e, IMM_B).only(Sm120).number(Number::Signed).mods(SATURATED).operands(uniform![D], uniform![B]),

    form(Ldcu, 0x7ac).uniform().fixed(91, 1).mods(&[WIDTH]).syntax("d0 c[]")
        .operands(uniform![LOADED], &[slot(Place::LongConst), ureg(24)]),
    described_atomic(Atomg, 0x9a8, 76).mods(INTEGER_ATOMIC),
    described_atomic(Atomg, 0x9a3, 90).mods(FLOAT_ATOMIC),
    atomic(Atomg, 0x3a8).mods(INTEGER_ATOMIC).operands(ATOMIC_RESULTS, BARE_ATOMIC),
    atomic(Atomg, 0x3a3).mods(FLOAT_ATOMIC).operands(ATOMIC_RESULTS, BARE_ATOMIC),
    GLOBAL_COMPARISON,
    described_atomic(Atom, 0x98a, 76).mods(INTEGER_ATOMIC),
    described_atomic(Atom, 0x9a2, 90).mods(FLOAT_ATOMIC),
    atomic(Atom, 0x38a).mods(INTEGER_ATOMIC).operands(ATOMIC_RESULTS, BARE_ATOMIC),
    atomic(Atom, 0x3a2).mods(FLOAT_ATOMIC).operands(ATOMIC_RESULTS, BARE_ATOMIC),
    GENERIC_COMPARISON,
    reduction(0x98e).mods(&[E, REDUCING_OP, EVICTION, INTEGER_TYPE, ORDER]),
    reduction(0x9a6).mods(FLOAT_ATOMIC),
    SHARED_ATOMICS[0],
    SHARED_ATOMICS[1],
    SHARED_ATOMICS[2],
    SHARED_ATOMICS[3],
    shared_atomic(0x58d).syntax("d1 [] s3 s4")
        .mods(&[field!(87: [Op::Cast] 1 ".CAST", [Op::CastSpin] 3 ".CAST.SPIN"), flag!(74: Type::U64, ".64")])
        .operands(&[implied(Operand::RZ), P], &[BASE, NO_UREG, OFFSET, DATA, NEW]),
    form(Qspc, 0x3aa).mods(&[E, SPACE]).syntax("d0 d1 []").operands(QUERIED, &[BASE64, NO_UREG, OFFSET]),
    form(Qspc, 0x9aa).fixed(91, 1).mods(&[E, SPACE, undescribed(90)]).syntax("d0 d1 []")
        .operands(QUERIED, &[INDEX, ureg(32).pair(), OFFSET]),
    copy!(0xfae),
    copy!(0xdae, suffix!("", SharedUniform)),
    form(Arrives, 0x9b0).fixed(91, 1).fixed(73, 5).syntax("[]").operands(&[], asynchronous::MBARRIER)
        .mods(&[field!(76: [] 1 ".ARVCNT", [Transaction] 2 ".TRANSCNT")]),
    form(SyncsPhasechk, 0x5a7).fixed(91, 1).fixed(76, 1).mods(&[flag!(72: TryWait, ".TRYWAIT")])
        .syntax("d0 [] s3").operands(&[P], asynchronous::MBARRIER_AND_WORD),
    form(SyncsInvalidateAll, 0x9b1),
    asynchronous::STAS.fixed(70, 3),
    asynchronous::REDAS.fixed(70, 3),

    form(Cs2ur, 0x8cb).only(Sm120).uniform().mods(&[field!(80: [Width::B32] 0 ".32", [Width::B64] 1 "")])
        .operands(uniform![D.span(Span::Width)], &[SPECIAL]),
    form(R2ur, 0x2ca).mods(&[flag!(87: Broadcast, ".BROADCAST")]).syntax("d1 d0 s0")
        .operands(&[ureg(16), QUIET_P], &[A]),
    form(R2ur, 0x2ca).mods(&[field!(84: [BoolOp::Or] 1 ".OR")]).syntax("d1 d0 s0")
        .operands(&[ureg(16), OPTIONAL_P], &[A]),
    form(Credux, 0x2cc).only(Sm100).operands(&[ureg(16)], &[SOURCE.reuse(122)])
        .mods(&[field!(79: [ReduxOp::Max] 0 ".MAX", [ReduxOp::Min] 1 ".MIN"), flag!(73: Signed, ".S32")]),
    unconditional(Bssy, 0x945).mods(CONVERGENCE)
        .operands(&[], &[BARRIER, slot(Place::Target { at: 34, bits: 30, shift: 2 })]),
    unconditional(Bsync, 0x941).mods(CONVERGENCE).operands(&[], &[BARRIER]),
    form(Break, 0x942).mods(&[flag!(72: Convergence::Reliable, ".RELIABLE")]).syntax("s1 s0")
        .operands(&[], &[BARRIER, IF]),

    form(MovmWiden, 0x23a).fixed(75, 9).operands(&[D.pair()], &[reg(24)]),
    DENSE_QMMA,
    SPARSE_QMMA,
];
