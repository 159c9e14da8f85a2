//! Loads, stores, atomics, fences and cache control.

use super::*;
use crate::Mods;
use crate::Opcode::*;
use crate::mods::{
    Addressing, AtomOp as Op, AtomType as Type, CacheOp, Eviction, Order, Prefetch, Scope, SeqCst,
    Space, Width,
};
use crate::sm90::form::{Span, form, suffix};

pub(super) const BASE: Slot = reg(24);
pub(super) const BASE64: Slot = BASE.pair();
pub(super) const NO_UREG: Slot = implied(Operand::URZ);
pub(super) const OFFSET: Slot = slot(Place::Signed { at: 40, bits: 24 });
pub(super) const LONG_OFFSET: Slot = slot(Place::Signed { at: 32, bits: 32 });
pub(super) const LOADED: Slot = D.span(Span::Width);
pub(super) const STORED: Slot = reg(32).span(Span::Width);
pub(super) const OLD: Slot = D.span(Span::AtomType);
pub(super) const DATA: Slot = reg(32).span(Span::AtomType);
pub(super) const NEW: Slot = reg(64).span(Span::AtomType);

pub(super) const fn added(at: u8) -> Slot {
    slot(Place::NonzeroUReg(at))
}

pub(super) const fn descriptor(at: u8) -> Slot {
    added(at).pair()
}

pub(super) const INDEX: Slot = slot(Place::Index(24)).span(Span::Of(index_registers));

fn index_registers(mods: Mods) -> u8 {
    if mods.has(Addressing::UniformPlus32) { 1 } else { 2 }
}

/// The bit that widens the base beside a uniform address.
pub(super) const fn undescribed(at: u8) -> Field {
    field!(0: [Addressing::UniformPlus32] 0 "", [Addressing::UniformPlus64] 1 "").at(at)
}

pub(super) const ATOMIC_RESULTS: &[Slot] = &[OLD, OPTIONAL_P];
pub(super) const ATOMIC: &[Slot] = &[BASE64, descriptor(64), OFFSET, DATA];
pub(super) const BARE_ATOMIC: &[Slot] = &[BASE64, NO_UREG, OFFSET, DATA];
const UNIFORM_ATOMIC: &[Slot] = &[INDEX, ureg(64).pair(), OFFSET, DATA];
pub(super) const COMPARING: &[Slot] =
    &[BASE64, slot(Place::IgnoredUReg).pair().or(Operand::URZ).quiet(), OFFSET, DATA, NEW];

pub(super) const E: Field = field!(72: [] 1 ".E");
pub(super) const WIDTH: Field = field!(73:
    [Width::B32] 4 "", [Width::B64] 5 ".64", [Width::B128] 6 ".128",
    [Width::U8] 0 ".U8", [Width::S8] 1 ".S8", [Width::U16] 2 ".U16", [Width::S16] 3 ".S16",
);
pub(super) const EVICTION: Field = field!(84:
    [Eviction::Normal] 1 "", [Eviction::First] 0 ".EF", [Eviction::Last] 2 ".EL",
    [Eviction::LastUse] 3 ".LU", [Eviction::Unchanged] 4 ".EU", [Eviction::NoAllocate] 5 ".NA",
);
/// A block lives on one multiprocessor, so the two scopes share a code.
pub(super) const ORDER: Field = field!(77:
    [Order::Weak] 0 "", [Order::Constant] 4 ".CONSTANT",
    [Order::Strong, Scope::Cta] 5 ".STRONG.SM", [Order::Strong, Scope::Sm] 5 ".STRONG.SM",
    [Order::Strong, Scope::Gpu] 7 ".STRONG.GPU", [Order::Strong, Scope::Sys] 10 ".STRONG.SYS",
    [Order::Mmio, Scope::Gpu] 8 ".MMIO.GPU", [Order::Mmio, Scope::Sys] 12 ".MMIO.SYS",
);
pub(super) const PREFETCH: Field = field!(68:
    [Prefetch::None] 0 "", [Prefetch::B64] 1 ".LTC64B",
    [Prefetch::B128] 2 ".LTC128B", [Prefetch::B256] 3 ".LTC256B",
);
const LOAD: &[Field] = &[E, EVICTION, PREFETCH, WIDTH, ORDER];
const STORE: &[Field] = &[E, EVICTION, WIDTH, ORDER];
const UNIFORM_LOAD: &[Field] = &[E, EVICTION, PREFETCH, WIDTH, ORDER, undescribed(90)];
const UNIFORM_STORE: &[Field] = &[E, EVICTION, WIDTH, ORDER, undescribed(90)];

macro_rules! integer_operations {
    ($($more:tt)*) => {
        field!(87:
            [Op::Add] 0 ".ADD", [Op::Min] 1 ".MIN", [Op::Max] 2 ".MAX", [Op::Inc] 3 ".INC",
            [Op::Dec] 4 ".DEC", [Op::And] 5 ".AND", [Op::Or] 6 ".OR", [Op::Xor] 7 ".XOR", $($more)*
        )
    };
}

pub(super) const INTEGER_OP: Field = integer_operations!([Op::Exch] 8 ".EXCH");
pub(super) const INTEGER_TYPE: Field = field!(73:
    [Type::U32] 0 "", [Type::S32] 1 ".S32", [Type::U64] 2 ".64", [Type::S64] 3 ".S64",
    [Type::B128] 4 ".128",
);
pub(super) const INTEGER_ATOMIC: &[Field] = &[E, INTEGER_OP, EVICTION, INTEGER_TYPE, ORDER];
const FLOAT_OP: Field = field!(88: [Op::Add] 0 ".ADD", [Op::Min] 1 ".MIN", [Op::Max] 2 ".MAX");
const FLOAT_TYPE: Field = field!(73:
        [Type::F32] 9 ".F32.FTZ.RN", [Type::F32x2] 10 ".F32x2.FTZ.RN",
        [Type::F32x4] 11 ".F32x4.FTZ.RN", [Type::F64] 15 ".F64.RN",
        [Type::F16x2] 0 ".F16x2.RN", [Type::F16x4] 1 ".F16x4.RN", [Type::F16x8] 2 ".F16x8.RN",
        [Type::Bf16x2] 3 ".BF16x2.RN", [Type::Bf16x4] 4 ".BF16x4.RN", [Type::Bf16x8] 5 ".BF16x8.RN",
);
pub(super) const FLOAT_ATOMIC: &[Field] = &[E, FLOAT_OP, EVICTION, FLOAT_TYPE, ORDER];
const UNIFORM_INTEGER_ATOMIC: &[Field] =
    &[E, INTEGER_OP, EVICTION, INTEGER_TYPE, ORDER, undescribed(70)];
const UNIFORM_FLOAT_ATOMIC: &[Field] = &[E, FLOAT_OP, EVICTION, FLOAT_TYPE, ORDER, undescribed(70)];
pub(super) const REDUCING_OP: Field = integer_operations!();
const WHOLE_SYSTEM: Field = field!(77: [] 10 ".STRONG.SYS");
pub(super) const COMPARING_OP: Field =
    field!(87: [Op::Cas] 0 ".CAS", [Op::Cast] 1 ".CAST", [Op::CastSpin] 3 ".CAST.SPIN");

pub(super) const SPACE: Field = field!(73:
    [Space::Global] 0 ".G", [Space::Local] 1 ".L", [Space::Shared] 2 ".S",
    [Space::Cluster] 3 ".D",
);

pub(super) const QUERIED: &[Slot] = &[P, D.or(Operand::RZ)];

pub(super) fn writable(mods: Mods) -> bool {
    !mods.has(Order::Constant)
}

fn at_most_64_bits(mods: Mods) -> bool {
    !mods.has(Width::B128)
}

pub(super) fn legal_atomic(mods: Mods) -> bool {
    let op = mods.get::<Op>();
    writable(mods)
        && match mods.get() {
            Type::U32 => true,
            Type::S32 | Type::U64 => !matches!(op, Op::Inc | Op::Dec),
            Type::S64 => matches!(op, Op::Min | Op::Max),
            Type::B128 => matches!(op, Op::Exch | Op::Cas),
            Type::F32 | Type::F32x2 | Type::F32x4 | Type::F64 => op == Op::Add,
            _ => true,
        }
}

fn legal_in_shared(mods: Mods) -> bool {
    let swaps = matches!(mods.get(), Op::Exch | Op::Cas | Op::Cast | Op::CastSpin);
    legal_atomic(mods) && (swaps || mods.get::<Type>().registers() == 1)
}

/// A load or store through a descriptor.
const fn described(opcode: Opcode, code: u16) -> Form {
    form(opcode, code).fixed(76, 1).fixed(90, 3)
}

pub(super) const fn atomic(opcode: Opcode, code: u16) -> Form {
    form(opcode, code).only_if(legal_atomic).syntax("d1 d0 [] s3")
}

/// An atomic with a result, through a descriptor.
const fn described_atomic(opcode: Opcode, code: u16) -> Form {
    atomic(opcode, code).fixed(70, 3).fixed(91, 1).operands(ATOMIC_RESULTS, ATOMIC)
}

/// An atomic with a result, at a uniform address.
const fn uniform_atomic(opcode: Opcode, code: u16) -> Form {
    atomic(opcode, code).fixed(91, 1).operands(ATOMIC_RESULTS, UNIFORM_ATOMIC)
}

const fn uniform_reduction(code: u16) -> Form {
    atomic(Red, code).fixed(91, 1).syntax("[] s3").operands(&[], UNIFORM_ATOMIC)
}

const fn multimem(code: u16) -> Form {
    form(Ldgmc, code)
        .fixed(91, 1)
        .syntax("d0 []")
        .operands(&[OLD], const { &[INDEX, ureg(64).pair(), OFFSET] })
}

const fn reduction(code: u16) -> Form {
    atomic(Red, code).fixed(71, 1).fixed(90, 3).syntax("[] s3").operands(&[], ATOMIC)
}

pub(super) const fn shared_atomic(code: u16) -> Form {
    form(Atoms, code).only_if(legal_in_shared).syntax("d0 [] s3")
}

#[rustfmt::skip]
pub(super) const GLOBAL_COMPARISON: Form =
    atomic(Atomg, 0x3a9).mods(&[E, suffix!(".CAS", Op::Cas), EVICTION, INTEGER_TYPE, ORDER])
        .syntax("d1 d0 [] s3 s4").operands(ATOMIC_RESULTS, COMPARING);

#[rustfmt::skip]
pub(super) const GENERIC_COMPARISON: Form =
    atomic(Atom, 0x38b).mods(&[E, COMPARING_OP, EVICTION, INTEGER_TYPE, ORDER])
        .syntax("d1 d0 [] s3 s4").operands(ATOMIC_RESULTS, COMPARING);

#[rustfmt::skip]
pub(super) const SHARED_ATOMICS: [Form; 4] = [
    shared_atomic(0x38c).mods(&[INTEGER_OP, INTEGER_TYPE])
        .operands(&[OLD], &[BASE, NO_UREG, OFFSET, DATA]),
    shared_atomic(0x98c).fixed(91, 1).mods(&[INTEGER_OP, INTEGER_TYPE])
        .operands(&[OLD], &[BASE, added(64), OFFSET, DATA]),
    shared_atomic(0x38d).mods(&[COMPARING_OP, INTEGER_TYPE]).syntax("d0 [] s3 s4")
        .operands(&[OLD], &[BASE, NO_UREG, OFFSET, DATA, NEW]),
    shared_atomic(0xf8c).fixed(91, 1).mods(&[field!(87: [Op::PopcInc] 11 ".POPC.INC.32")])
        .syntax("d0 []").operands(&[OLD], &[BASE, ureg(64), OFFSET]),
];

#[rustfmt::skip]
pub(super) const FORMS: &[Form] = &[
    form(Ldc, 0xb82).mods(&[WIDTH]).only_if(at_most_64_bits).syntax("d0 c[]")
        .operands(&[LOADED], &[BASE, slot(Place::Const)]),
    form(Uldc, 0xab9).uniform().mods(&[WIDTH]).only_if(at_most_64_bits)
        .operands(&[LOADED.uniform()], &[slot(Place::Const), NO_UREG]),
    form(Uldc, 0xabb).uniform().fixed(91, 1).mods(&[WIDTH]).only_if(at_most_64_bits)
        .syntax("d0 c[]").operands(&[LOADED.uniform()], &[slot(Place::Const), added(24)]),

    described(Ldg, 0x981).fixed(81, 7).mods(LOAD).syntax("d0 []")
        .operands(&[LOADED], &[BASE64, descriptor(32), OFFSET]),
    form(Ldg, 0x381).fixed(81, 7).mods(LOAD).syntax("d0 []")
        .operands(&[LOADED], &[BASE64, NO_UREG, OFFSET]),
    form(Ldg, 0x981).fixed(81, 7).fixed(91, 1).mods(UNIFORM_LOAD).syntax("d0 []")
        .operands(&[LOADED], &[INDEX, ureg(32).pair(), OFFSET]),
    described(Stg, 0x986).mods(STORE).only_if(writable).syntax("[] s3")
        .operands(&[], &[BASE64, descriptor(64), OFFSET, STORED]),
    form(Stg, 0x386).mods(STORE).only_if(writable).syntax("[] s3")
        .operands(&[], &[BASE64, NO_UREG, OFFSET, STORED]),
    form(Stg, 0x986).fixed(91, 1).mods(UNIFORM_STORE).only_if(writable).syntax("[] s3")
        .operands(&[], &[INDEX, ureg(64).pair(), OFFSET, STORED]),
    described(Ld, 0x980).mods(LOAD).syntax("d0 []")
        .operands(&[LOADED], &[BASE64, descriptor(32), OFFSET]),
    form(Ld, 0x980).mods(LOAD).syntax("d0 []").operands(&[LOADED], &[BASE64, NO_UREG, LONG_OFFSET]),
    form(Ld, 0x980).fixed(91, 1).mods(UNIFORM_LOAD).syntax("d0 []")
        .operands(&[LOADED], &[INDEX, ureg(32).pair(), OFFSET]),
    described(St, 0x985).mods(STORE).only_if(writable).syntax("[] s3")
        .operands(&[], &[BASE64, descriptor(64), OFFSET, STORED]),
    form(St, 0x385).mods(STORE).only_if(writable).syntax("[] s3")
        .operands(&[], &[BASE64, NO_UREG, LONG_OFFSET, reg(64).span(Span::Width)]),
    form(St, 0x985).fixed(91, 1).mods(UNIFORM_STORE).only_if(writable).syntax("[] s3")
        .operands(&[], &[INDEX, ureg(64).pair(), OFFSET, STORED]),

    form(Lds, 0x984).mods(&[WIDTH]).syntax("d0 []").operands(&[LOADED], &[BASE, NO_UREG, OFFSET]),
    form(Lds, 0x984).fixed(91, 1).mods(&[WIDTH]).syntax("d0 []")
        .operands(&[LOADED], &[BASE, added(32), OFFSET]),
    form(Sts, 0x388).mods(&[WIDTH]).syntax("[] s3").operands(&[], &[BASE, NO_UREG, OFFSET, STORED]),
    form(Sts, 0x988).fixed(91, 1).mods(&[WIDTH]).syntax("[] s3")
        .operands(&[], &[BASE, added(64), OFFSET, STORED]),
    form(Ldl, 0x983).mods(&[EVICTION, WIDTH]).syntax("d0 []")
        .operands(&[LOADED], &[BASE, NO_UREG, OFFSET]),
    form(Ldl, 0x983).fixed(91, 1).mods(&[EVICTION, WIDTH]).syntax("d0 []")
        .operands(&[LOADED], &[BASE, added(32), OFFSET]),
    form(Stl, 0x387).mods(&[EVICTION, WIDTH]).syntax("[] s3")
        .operands(&[], &[BASE, NO_UREG, OFFSET, STORED]),
    form(Stl, 0x987).fixed(91, 1).mods(&[EVICTION, WIDTH]).syntax("[] s3")
        .operands(&[], &[BASE, added(64), OFFSET, STORED]),

    described_atomic(Atomg, 0x9a8).mods(INTEGER_ATOMIC),
    described_atomic(Atomg, 0x9a3).mods(FLOAT_ATOMIC),
    atomic(Atomg, 0x3a8).mods(INTEGER_ATOMIC).operands(ATOMIC_RESULTS, BARE_ATOMIC),
    atomic(Atomg, 0x3a3).mods(FLOAT_ATOMIC).operands(ATOMIC_RESULTS, BARE_ATOMIC),
    uniform_atomic(Atomg, 0x9a8).mods(UNIFORM_INTEGER_ATOMIC),
    uniform_atomic(Atomg, 0x9a3).mods(UNIFORM_FLOAT_ATOMIC),
    GLOBAL_COMPARISON,
    described_atomic(Atom, 0x98a).mods(INTEGER_ATOMIC),
    described_atomic(Atom, 0x9a2).mods(FLOAT_ATOMIC),
    atomic(Atom, 0x38a).mods(INTEGER_ATOMIC).operands(ATOMIC_RESULTS, BARE_ATOMIC),
    atomic(Atom, 0x3a2).mods(FLOAT_ATOMIC).operands(ATOMIC_RESULTS, BARE_ATOMIC),
    uniform_atomic(Atom, 0x98a).mods(UNIFORM_INTEGER_ATOMIC),
    uniform_atomic(Atom, 0x9a2).mods(UNIFORM_FLOAT_ATOMIC),
    GENERIC_COMPARISON,
    reduction(0x98e).mods(&[E, REDUCING_OP, EVICTION, INTEGER_TYPE, ORDER]),
    reduction(0x9a6).mods(FLOAT_ATOMIC),
    uniform_reduction(0x98e).mods(&[E, REDUCING_OP, EVICTION, INTEGER_TYPE, ORDER, undescribed(90)]),
    uniform_reduction(0x9a6).mods(&[E, FLOAT_OP, EVICTION, FLOAT_TYPE, ORDER, undescribed(90)]),
    multimem(0x9a4).mods(&[
        E,
        field!(87:
            [Op::Add] 0 ".ADD", [Op::Min] 1 ".MIN", [Op::Max] 2 ".MAX",
            [Op::And] 5 ".AND", [Op::Or] 6 ".OR", [Op::Xor] 7 ".XOR",
        ),
        field!(73: [Type::U32] 0 ".32", [Type::S32] 1 ".S32", [Type::U64] 2 ".64", [Type::S64] 3 ".S64"),
        WHOLE_SYSTEM,
        undescribed(70),
    ]).only_if(legal_atomic),
    multimem(0x9a5).mods(&[
        E,
        field!(88:
            [Op::Add] 0 ".ADD", [Op::Min] 1 ".MIN", [Op::Max] 2 ".MAX", [Op::AddInF32] 3 ".F32ADD",
        ),
        field!(73:
            [Type::F32] 12 ".F32.RN", [Type::F32x2] 13 ".F32x2.RN", [Type::F32x4] 14 ".F32x4.RN",
            [Type::F64] 15 ".F64.RN", [Type::F16x2] 0 ".F16x2.RN", [Type::F16x4] 1 ".F16x4.RN",
            [Type::F16x8] 2 ".F16x8.RN", [Type::Bf16x2] 3 ".BF16x2.RN",
            [Type::Bf16x4] 4 ".BF16x4.RN", [Type::Bf16x8] 5 ".BF16x8.RN",
        ),
        WHOLE_SYSTEM,
        undescribed(70),
    ]).only_if(legal_atomic),
    SHARED_ATOMICS[0],
    SHARED_ATOMICS[1],
    SHARED_ATOMICS[2],
    SHARED_ATOMICS[3],

    form(Qspc, 0x3aa).syntax("d0 d1 []").operands(QUERIED, &[BASE64, NO_UREG, OFFSET])
        .mods(&[E, SPACE]),
    form(Cctl, 0x98f).syntax("[]").operands(&[], &[BASE64, NO_UREG, LONG_OFFSET])
        .mods(&[E, field!(87:
            [CacheOp::PrefetchL1] 0 ".PF1", [CacheOp::PrefetchL2] 1 ".PF2",
            [CacheOp::WriteBack] 2 ".WB", [CacheOp::Invalidate] 3 ".IV", [CacheOp::Reset] 5 ".RS",
            [CacheOp::PromoteL2] 9 ".PML2", [CacheOp::DemoteL2] 10 ".DML2",
            [CacheOp::DiscardL2] 11 ".RML2",
        )]),
    form(Cctll, 0x990).syntax("[]").operands(&[], &[BASE, NO_UREG, OFFSET]),
    form(CctlIvall, 0x98f).fixed(24, 0xff).fixed(87, 4),
    form(Membar, 0x992).mods(&[
        field!(79: [] 1 ".ALL", [SeqCst] 0 ".SC"),
        field!(76:
            [Scope::Cta] 0 ".CTA", [Scope::Sm] 1 ".SM", [Scope::Gpu] 2 ".GPU",
            [Scope::Sys] 3 ".SYS", [Scope::Vc] 5 ".VC",
        ),
    ]),
    form(Errbar, 0x9ab),
    form(Cgaerrbar, 0x5ab),
];
