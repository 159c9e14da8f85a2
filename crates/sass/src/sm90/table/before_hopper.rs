//! Where Turing, Ampere and Ada differ from Hopper. On its chips, a form here replaces all of
//! Hopper's for its opcode.

use super::control::{BAR_ID, BAR_THREADS, IF, NO_PREDICATE, SOURCE, TARGET, unconditional};
use super::convert::{
    MERGED, NEAREST_OR_ZERO, NO_OPERAND, SATFINITE, SATURATED, pack, pack_narrow,
};
use super::float::{HA, MUFU_OP, MUFU_SOURCE, half, legal_mufu, packed};
use super::memory::*;
use super::tensor::*;
use super::*;
use crate::Chip::*;
use crate::Mods;
use crate::Opcode::*;
use crate::mods::{
    AtomOp as Op, AtomType as Type, BarMode, Blocking, BranchMode, Bypass, DstType as To,
    Exclusive, FilledC, FourBits, Merge, MmaShape as Shape, Nibbles, Order, PerThread, Policy,
    Scope, SecondType, SharedUniform, SrcType as From, Step, Stride, TransposeA, TransposeB,
    TwoBits, Xor, ZeroFill,
};
use crate::sm90::form::layout::*;
use crate::sm90::form::{Number, Span, Swizzles, alu, form, suffix};

/// Ampere and Ada name a descriptor only when it is not the default one.
const POLICY: Field = flag!(101: Policy, "");
pub(super) const TURING_ORDER: Field = field!(77:
    [Order::Weak] 7 ".SYS", [Order::Constant] 3 ".CONSTANT.SYS",
    [Order::Strong, Scope::Cta] 8 ".STRONG.CTA", [Order::Strong, Scope::Sm] 9 ".STRONG.SM",
    [Order::Strong, Scope::Gpu] 10 ".STRONG.GPU", [Order::Strong, Scope::Sys] 11 ".STRONG.SYS",
    [Order::Mmio, Scope::Gpu] 14 ".MMIO.GPU", [Order::Mmio, Scope::Sys] 15 ".MMIO.SYS",
);
/// Turing has no descriptors, and a uniform address may stand alone.
const ANY_INDEX: Slot = reg(24).span(INDEX.span);
const TYPE: Field = field!(73:
    [Type::U32] 0 "", [Type::S32] 1 ".S32", [Type::U64] 2 ".64", [Type::F32] 3 ".F32.FTZ.RN",
    [Type::F16x2] 4 ".F16x2.RN", [Type::S64] 5 ".S64", [Type::F64] 6 ".F64.RN",
);
const SHARED_TYPE: Field = field!(73: [Type::U32] 0 "", [Type::S32] 1 ".S32", [Type::U64] 2 ".64");
const STRIDE: Field =
    field!(78: [Stride::X1] 0 "", [Stride::X4] 1 ".X4", [Stride::X8] 2 ".X8", [Stride::X16] 3 ".X16")
        .apart();
const WARP_WIDE_LOAD: Field = field!(76: [] 1 ".U", [PerThread] 0 "");

fn legal_global_atomic(mods: Mods) -> bool {
    legal_atomic(mods) && (mods.has(Op::Add) || !mods.has(Type::F16x2))
}

/// The forms of a load: with a descriptor, with one register, and with a uniform address.
macro_rules! load {
    (described $base:expr) => {
        $base
            .since(Sm80)
            .fixed(76, 1)
            .fixed(90, 3)
            .mods(&[E, EVICTION, PREFETCH, WIDTH, ORDER, POLICY])
            .syntax("d0 []")
            .operands(&[LOADED], &[BASE64, descriptor(32), OFFSET])
    };
    (bare $base:expr, $order:expr, $offset:expr) => {
        $base
            .mods(&[E, EVICTION, PREFETCH, WIDTH, $order])
            .syntax("d0 []")
            .operands(&[LOADED], &[BASE64, NO_UREG, $offset])
    };
    (uniform $base:expr) => {
        $base
            .only(Sm75)
            .fixed(91, 1)
            .mods(&[E, EVICTION, PREFETCH, WIDTH, TURING_ORDER, undescribed(90)])
            .syntax("d0 []")
            .operands(&[LOADED], &[ANY_INDEX, ureg(32).pair(), OFFSET])
    };
}

macro_rules! store {
    (described $base:expr) => {
        $base
            .since(Sm80)
            .fixed(76, 1)
            .fixed(90, 3)
            .mods(&[E, EVICTION, WIDTH, ORDER, POLICY])
            .only_if(writable)
            .syntax("[] s3")
            .operands(&[], &[BASE64, descriptor(64), OFFSET, STORED])
    };
    (bare $base:expr, $order:expr, $offset:expr, $data:literal) => {
        $base
            .mods(&[E, EVICTION, WIDTH, $order])
            .only_if(writable)
            .syntax("[] s3")
            .operands(&[], &[BASE64, NO_UREG, $offset, reg($data).span(Span::Width)])
    };
    (uniform $base:expr) => {
        $base
            .only(Sm75)
            .fixed(91, 1)
            .mods(&[E, EVICTION, WIDTH, TURING_ORDER, undescribed(90)])
            .only_if(writable)
            .syntax("[] s3")
            .operands(&[], &[ANY_INDEX, ureg(64).pair(), OFFSET, STORED])
    };
}

macro_rules! atomic {
    ($opcode:ident $code:literal, $srcs:expr, $op:expr, $($field:expr),*) => {
        atomic($opcode, $code).only_if(legal_global_atomic).operands(ATOMIC_RESULTS, $srcs)
            .mods(&[E, $op, EVICTION, TYPE, $($field),*])
    };
}

macro_rules! comparing {
    ($opcode:ident $code:literal, $op:expr, $order:expr) => {
        atomic($opcode, $code).syntax("d1 d0 [] s3 s4").operands(ATOMIC_RESULTS, COMPARING).mods(&[
            E,
            $op,
            EVICTION,
            SHARED_TYPE,
            $order,
        ])
    };
}

const CAS: Field = suffix!(".CAS", Op::Cas);
const AT_UNIFORM: &[Slot] = &[ANY_INDEX, ureg(64).pair(), OFFSET, DATA];

const fn reduction(fields: &'static [Field], srcs: &'static [Slot]) -> Form {
    let form = form(Red, 0x98e).named("RED").only_if(legal_global_atomic);
    form.syntax("[] s3").mods(fields).operands(&[], srcs)
}

macro_rules! copy {
    ($code:literal $(, $field:expr)?) => {
        form(Ldgsts, $code).fixed(91, 1).fixed(70, 1).fixed(76, 1).syntax("[shared] [] s5")
            .only_if(asynchronous::legal_copy).operands(&[], asynchronous::COPIED)
            .mods(&[
                field!(81: [] 1 ".E", [Bypass] 0 ".E.BYPASS"), EVICTION, PREFETCH.at(71),
                asynchronous::SIZE, flag!(82: ZeroFill, ".ZFILL"), POLICY, $($field)?
            ])
    };
}

const BAR_WAITING: &[Field] = &[field!(77:
    [BarMode::Sync] 8 ".SYNC.DEFER_BLOCKING", [BarMode::Sync, Blocking] 0 ".SYNC", [BarMode::Arrive] 1 ".ARV",
)];
const BAR_REDUCING: &[Field] = &[
    field!(74:
        [BarMode::RedPopc] 0x10 ".RED.POPC", [BarMode::RedAnd] 0x11 ".RED.AND", [BarMode::RedOr] 0x12 ".RED.OR",
    ),
    field!(80: [] 1 ".DEFER_BLOCKING", [Blocking] 0 ""),
];

const TO_HALF: Field = field!(76: [To::F16] 0 "", [To::Bf16] 1 ".BF16");
const SPARSE_SOURCES: &[Slot] = &[MA, MB, MC, METADATA.reuse(50), SELECTOR];
const NIBBLE_A: Field = field!(76: [From::U8, Nibbles] 0x80 ".U4", [From::S8, Nibbles] 0x81 ".S4");
const NIBBLE_B: Field = field!(78: [SecondType::U8] 0x40 ".U4", [SecondType::S8] 0x41 ".S4");
const SPARSE_ROW_COL: &str = "d0 s0.ROW s1.COL s2 s3 s4";

const fn integer_product(fields: &'static [Field]) -> Form {
    form(Imma, 0x237).fixed(74, 1).syntax(ROW_COL).operands(MD, &[MA, MB, MC]).mods(fields)
}

#[rustfmt::skip]
pub(super) const FORMS: &[Form] = &[
    alu(Mufu, 0x108, ANY_B).number(Number::Converted).only_if(legal_mufu).operands(&[D], &[MUFU_SOURCE])
        .mods(&[MUFU_OP, field!(73: [From::F32] 0 "", [From::F16] 1 ".F16")]),
    packed(Hadd2, 0x030, ANY_C).only(Sm75).mods(&[FTZ, SAT]).operands(&[D], &[
        HA.swizzle(74, Swizzles::LanesOrF32), half(LONE_C).swizzle(60, Swizzles::LanesOrF32),
    ]),
    packed(Hadd2F32, 0x030, ANY_C & !(1 << C_IMM)).only(Sm75).fixed(78, 1).mods(&[FTZ, SAT])
        .operands(&[D], &[HA, half(LONE_C)]),

    pack(0).until(Sm86).fixed(64, 0xff).operands(&[D], &[A, B, NO_OPERAND])
        .mods(&[SATFINITE, RELU, TO_HALF, suffix!(".PACK_AB"), NEAREST_OR_ZERO.at(79)]),
    pack(1).until(Sm86).fixed(24, 0xff).operands(&[D], &[NO_OPERAND, B, MERGED])
        .mods(&[SATFINITE, RELU, TO_HALF, suffix!(".MERGE_C", Merge), NEAREST_OR_ZERO.at(79)]),
    alu(I2ip, 0x039, ANY_B).number(Number::Signed).mods(SATURATED).operands(&[D], &[A, B, MERGED]),
    pack_narrow(2).syntax("d0 s0 s1 s2.24")
        .mods(&[field!(76: [To::U8, FourBits] 6 ".U4.S32.SAT", [To::S8, FourBits] 7 ".S4.S32.SAT")]),
    pack_narrow(3).syntax("d0 s0 s1 s2.28")
        .mods(&[field!(76: [To::U8, TwoBits] 4 ".U2.S32.SAT", [To::S8, TwoBits] 5 ".S2.S32.SAT")]),

    load!(described form(Ldg, 0x981).fixed(81, 7)),
    load!(bare form(Ldg, 0x381).fixed(81, 7).since(Sm80), ORDER, OFFSET),
    load!(bare form(Ldg, 0x381).fixed(81, 7).only(Sm75), TURING_ORDER, OFFSET),
    load!(uniform form(Ldg, 0x981).fixed(81, 7)),
    load!(described form(Ld, 0x980)),
    load!(bare form(Ld, 0x980).since(Sm80), ORDER, LONG_OFFSET),
    load!(bare form(Ld, 0x980).only(Sm75), TURING_ORDER, LONG_OFFSET),
    load!(uniform form(Ld, 0x980)),
    store!(described form(Stg, 0x986)),
    store!(bare form(Stg, 0x386).since(Sm80), ORDER, OFFSET, 32),
    store!(bare form(Stg, 0x386).only(Sm75), TURING_ORDER, OFFSET, 32),
    store!(uniform form(Stg, 0x986)),
    store!(described form(St, 0x985)),
    store!(bare form(St, 0x385).since(Sm80), ORDER, LONG_OFFSET, 64),
    store!(bare form(St, 0x385).only(Sm75), TURING_ORDER, LONG_OFFSET, 64),
    store!(uniform form(St, 0x985)),

    form(Lds, 0x984).since(Sm80).mods(&[WIDTH, STRIDE]).syntax("d0 []")
        .operands(&[LOADED], &[BASE, NO_UREG, OFFSET]),
    form(Lds, 0x984).since(Sm80).fixed(91, 1).mods(&[WIDTH, STRIDE]).syntax("d0 []")
        .operands(&[LOADED], &[BASE, added(32), OFFSET]),
    form(Lds, 0x984).only(Sm75).mods(&[WARP_WIDE_LOAD, WIDTH, STRIDE]).syntax("d0 []")
        .operands(&[LOADED], &[BASE, NO_UREG, OFFSET]),
    form(Lds, 0x984).only(Sm75).fixed(91, 1).mods(&[WARP_WIDE_LOAD, WIDTH, STRIDE]).syntax("d0 []")
        .operands(&[LOADED], &[BASE, added(32), OFFSET]),
    form(Sts, 0x388).mods(&[WIDTH, STRIDE]).syntax("[] s3").operands(&[], &[BASE, NO_UREG, OFFSET, STORED]),
    form(Sts, 0x988).fixed(91, 1).mods(&[WIDTH, STRIDE]).syntax("[] s3")
        .operands(&[], &[BASE, added(64), OFFSET, STORED]),

    atomic!(Atomg 0x9a8, ATOMIC, INTEGER_OP, ORDER, POLICY).since(Sm80).fixed(70, 3).fixed(91, 1),
    comparing!(Atomg 0x3a9, CAS, ORDER).since(Sm80),
    atomic!(Atomg 0x3a8, BARE_ATOMIC, INTEGER_OP, TURING_ORDER).only(Sm75).fixed(64, 0xff),
    atomic!(Atomg 0x9a8, AT_UNIFORM, INTEGER_OP, TURING_ORDER, undescribed(70)).only(Sm75).fixed(91, 1),
    comparing!(Atomg 0x3a9, CAS, TURING_ORDER).only(Sm75),
    atomic!(Atom 0x98a, ATOMIC, INTEGER_OP, ORDER, POLICY).since(Sm80).fixed(70, 3).fixed(91, 1),
    comparing!(Atom 0x38b, COMPARING_OP, ORDER).since(Sm80),
    atomic!(Atom 0x38a, BARE_ATOMIC, INTEGER_OP, TURING_ORDER).only(Sm75).fixed(64, 0xff),
    atomic!(Atom 0x98a, AT_UNIFORM, INTEGER_OP, TURING_ORDER, undescribed(70)).only(Sm75).fixed(91, 1),
    comparing!(Atom 0x38b, COMPARING_OP, TURING_ORDER).only(Sm75),
    reduction(&[E, REDUCING_OP, EVICTION, TYPE, ORDER, POLICY], ATOMIC).since(Sm80).fixed(71, 1).fixed(90, 3),
    reduction(&[E, REDUCING_OP, EVICTION, TYPE, TURING_ORDER], BARE_ATOMIC).only(Sm75),
    reduction(&[E, REDUCING_OP, EVICTION, TYPE, TURING_ORDER, undescribed(90)], AT_UNIFORM).only(Sm75).fixed(91, 1),
    shared_atomic(0x38c).operands(&[OLD], &[BASE, NO_UREG, OFFSET, DATA])
        .mods(&[INTEGER_OP, SHARED_TYPE, STRIDE, field!(64: [] 0 "", [FilledC] 0xff ".C_RZ").hidden()]),
    shared_atomic(0x98c).fixed(91, 1).mods(&[INTEGER_OP, SHARED_TYPE, STRIDE])
        .operands(&[OLD], &[BASE, added(64), OFFSET, DATA]),
    shared_atomic(0x38d).mods(&[COMPARING_OP, SHARED_TYPE, STRIDE]).syntax("d0 [] s3 s4")
        .operands(&[OLD], &[BASE, NO_UREG, OFFSET, DATA, NEW]),
    shared_atomic(0xf8c).since(Sm80).fixed(91, 1).mods(&[field!(87: [Op::PopcInc] 10 ".POPC.INC.32"), STRIDE])
        .syntax("d0 []").operands(&[OLD], &[BASE, ureg(64), OFFSET]),
    form(Atoms, 0xf8c).since(Sm80).fixed(91, 1).fixed(73, 2)
        .mods(&[field!(87: [Op::Arrive, Type::U64] 9 ".ARRIVE.64"), STRIDE])
        .syntax("d0 []").operands(&[OLD], &[BASE, ureg(64), OFFSET]),
    form(Qspc, 0x3aa).mods(&[E, SPACE]).syntax("d0 d1 []").operands(QUERIED, &[BASE64, NO_UREG, OFFSET]),
    form(Qspc, 0x9aa).only(Sm75).fixed(91, 1).mods(&[E, SPACE, undescribed(90)]).syntax("d0 d1 []")
        .operands(QUERIED, &[ANY_INDEX, ureg(32).pair(), OFFSET]),
    copy!(0xfae),
    copy!(0xdae, suffix!("", SharedUniform)),
    form(Arrives, 0x9b0).fixed(91, 1).fixed(73, 5).syntax("[]").operands(&[], asynchronous::MBARRIER),

    form(R2ur, 0x3c2).syntax("d1 d0 s0").operands(&[ureg(16), QUIET_P], &[SOURCE]),
    form(Bar, 0xb1d).mods(BAR_WAITING).operands(&[], &[BAR_ID, BAR_THREADS, NO_PREDICATE]),
    form(Bar, 0x91d).mods(BAR_WAITING).operands(&[], &[BAR_ID, reg(32), NO_PREDICATE]),
    form(Bar, 0x51d).mods(BAR_WAITING).operands(&[], &[reg(32), BAR_THREADS, NO_PREDICATE]),
    form(Bar, 0x31d).mods(BAR_WAITING).operands(&[], &[reg(32), slot(Place::SameReg(32)), NO_PREDICATE]),
    form(Bar, 0xb1d).mods(BAR_REDUCING).operands(&[], &[BAR_ID, BAR_THREADS, ACCUMULATE]),
    form(Bar, 0x91d).mods(BAR_REDUCING).operands(&[], &[BAR_ID, reg(32), ACCUMULATE]),
    form(Bar, 0x51d).mods(BAR_REDUCING).operands(&[], &[reg(32), BAR_THREADS, ACCUMULATE]),
    form(Bar, 0x31d).mods(BAR_REDUCING).operands(&[], &[reg(32), slot(Place::SameReg(32)), ACCUMULATE]),
    unconditional(Warpsync, 0x948).operands(&[], &[unsigned(32, 32)]),
    unconditional(Warpsync, 0x348).mods(&[flag!(86: Exclusive, ".EXCLUSIVE")]).operands(&[], &[reg(32)]),
    form(Bra, 0x947).syntax("s1 s0").operands(&[], &[TARGET, IF, implied(Operand::URZ)])
        .mods(&[field!(32:
            [BranchMode::Plain] 0 "", [BranchMode::Uniform] 1 ".U",
            [BranchMode::Diverged] 2 ".DIV", [BranchMode::Converged] 3 ".CONV",
        )]),
    form(Bra, 0x947).since(Sm80).fixed(91, 1).syntax("s1 s2 s0")
        .operands(&[], &[TARGET, IF, slot(Place::NonzeroUReg(24)).neg(30)])
        .mods(&[field!(32: [BranchMode::Diverged] 2 ".DIV", [BranchMode::Converged] 3 ".CONV")]),
    form(Lepc, 0x34e).operands(&[D.pair()], &[]),
    alu(Nanosleep, 0x15d, ANY_B).only(Sm75).fixed(87, 7).operands(&[], &[SLOW_B])
        .mods(&[field!(85: [] 1 ".WARP", [PerThread] 0 "")]),
    alu(Nanosleep, 0x15d, ANY_B).since(Sm80).fixed(87, 7).operands(&[], &[SLOW_B]),

    form(Hmma, 0x23c).only(Sm75).operands(MD, &[MA.neg(72), MB.neg(63), MC])
        .mods(&[suffix!(".1688", Shape::M16n8k8, From::F16), RESULT_TYPE]),
    DENSE_HMMA.since(Sm80),
    SPARSE_HMMA.since(Sm80).operands(MD, &[MA.neg(72), MB.neg(63), MC, METADATA.reuse(50), SELECTOR]),
    form(Hmma884, 0x236).syntax("d0 s0m0 s1m1 s2")
        .operands(&[D.pair()], &[A.pair(), reg(32).reuse(123).pair(), reg(64).pair()])
        .only_if(|mods| mods.has(To::F32) || mods.has(From::F16) && (mods.get::<Step>() as u8) < 2)
        .mods(&[
            RESULT_TYPE,
            field!(78: [From::F16] 0 ".F16", [From::F32] 1 ".F32"),
            field!(79: [Step::S0] 0 ".STEP0", [Step::S1] 1 ".STEP1", [Step::S2] 2 ".STEP2", [Step::S3] 3 ".STEP3"),
            field!(73: [] 0 ".ROW", [TransposeA] 1 ".COL").apart(),
            field!(74: [] 1 ".COL", [TransposeB] 0 ".ROW").apart(),
        ]),
    integer_product(&[suffix!(".8816", Shape::M8n8k16), BYTE_A, BYTE_B, SAT.at(82)]).only(Sm75),
    integer_product(&[field!(85: [Shape::M8n8k32] 1 ".8832"), NIBBLE_A, NIBBLE_B, SAT.at(82)]),
    DENSE_IMMA.since(Sm80),
    SPARSE_IMMA.since(Sm80).operands(MD, SPARSE_SOURCES),
    integer_product(&[
        field!(75: [Shape::M16n8k32] 0x801 ".16832", [Shape::M16n8k64] 0xc00 ".16864"),
        NIBBLE_A, NIBBLE_B, SAT.at(82),
    ]).since(Sm80),
    integer_product(&[
        SPARSE.at(72),
        field!(75: [Shape::M16n8k64] 0xc00 ".16864", [Shape::M16n8k128] 0xc01 ".168128"),
        NIBBLE_A, NIBBLE_B, SAT.at(82),
    ]).since(Sm80).syntax(SPARSE_ROW_COL).operands(MD, SPARSE_SOURCES),
    form(Bmma, 0x23d).only(Sm75).fixed(74, 1).syntax(ROW_COL).operands(MD, &[MA, MB, MC])
        .mods(&[suffix!(".88128", Shape::M8n8k128), field!(80: [Xor] 1 ".XOR.POPC")]),
    form(Bmma, 0x23d).since(Sm80).fixed(74, 1).syntax(ROW_COL).operands(MD, &[MA, MB, MC])
        .mods(&[BIT_SHAPE, field!(78: [] 5 ".AND.POPC", [Xor] 4 ".XOR.POPC")]),
    form(Dmma, 0x23f).operands(MD, DOUBLE_SOURCES).mods(&[suffix!(".884", Shape::M8n8k4), ROUND]),
    DENSE_QMMA.syntax(ROW_COL),
    SPARSE_QMMA.syntax(SPARSE_ROW_COL).operands(MD, SPARSE_SOURCES),
];
