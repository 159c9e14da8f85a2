//! Asynchronous copies and the mbarriers that they signal.
//!
//! An mbarrier's address is `base, ur, offset`, as in any access to shared memory. `Ldgsts` has its
//! global address first, though a listing has it second. A bulk copy's sources are all uniform: the
//! destination or the block of coordinates, the origin or the tensor map, a word of sizes and masks,
//! and last the cache policy.

use super::memory::{
    BASE, BASE64, DATA, EVICTION, INDEX, NO_UREG, OFFSET, PREFETCH, REDUCING_OP, STORED,
    descriptor, legal_atomic, undescribed,
};
use super::*;
use crate::Mods;
use crate::Opcode::*;
use crate::mods::{
    Arrival, AtomOp, AtomType as Type, Bypass, CacheOp, Im2col, Multicast, NoComplete, NoResult,
    OptOut, Rank, Route, SharedUniform, Space, Transaction, TryWait, Width, ZeroFill,
};
use crate::sm90::form::{Span, form, suffix};

pub(super) const SIZE: Field =
    field!(73: [Width::B32] 4 "", [Width::B64] 5 ".64", [Width::B128] 6 ".128");

/// `LDGSTS` with the slots of its global base and its uniform pair.
macro_rules! copy {
    ($code:literal, $base:expr, $pair:expr $(, $field:expr)?) => {
        form(Ldgsts, $code).fixed(91, 1).syntax("[shared] [] s5").only_if(legal_copy)
            .mods(&[
                field!(81: [] 1 ".E", [Bypass] 0 ".E.BYPASS"),
                EVICTION,
                PREFETCH.at(71),
                SIZE,
                flag!(82: ZeroFill, ".ZFILL"),
                $($field)?
            ])
            .operands(&[], &[
                $base,
                $pair,
                slot(Place::Signed { at: 32, bits: 12 }),
                reg(16),
                slot(Place::Signed { at: 44, bits: 20 }),
                ACCUMULATE.quiet(),
            ])
    };
}

/// The sources of a copy through a descriptor.
pub(super) const COPIED: &[Slot] = copy!(0xfae, BASE64, descriptor(64)).srcs;

pub(super) fn legal_copy(mods: Mods) -> bool {
    mods.has(Width::B128) || !mods.has(Bypass)
}

pub(super) const MBARRIER: &[Slot] = &[BASE, ureg(64), OFFSET];
pub(super) const MBARRIER_AND_WORD: &[Slot] = &[BASE, ureg(64), OFFSET, reg(32)];
const ADDRESS_AND_MBARRIER: Slot = slot(Place::NonzeroReg(24)).pair();

const POLICY: Slot =
    slot(Place::OptionalUReg { at: 40, enable: 76 }).pair().or(Operand::URZ).quiet();
const GLOBAL: Slot = ureg(24).pair();
const ORIGIN: Slot = ureg(24).span(Span::Of(|mods| 1 + u8::from(mods.has(Route::GlobalToShared))));
const BULK: &[Slot] = &[ureg(32).pair(), ORIGIN, ureg(64), POLICY];
const LOAD_BLOCK: Slot = ureg(32).span(Span::Of(|mods| mods.get::<Rank>().dimensions() + 2));
const STORE_BLOCK: Slot = ureg(32).span(Span::Of(|mods| mods.get::<Rank>().dimensions() + 1));
const COORDINATES: Slot = ureg(32).span(Span::Of(|mods| mods.get::<Rank>().dimensions()));

const RANK: Field = field!(79:
    [Rank::D1] 0 ".1D", [Rank::D2] 1 ".2D", [Rank::D3] 2 ".3D", [Rank::D4] 3 ".4D", [Rank::D5] 4 ".5D",
);
const IM2COL: Field = flag!(82: Im2col, ".IM2COL");
const MULTICAST: Field = flag!(75: Multicast, ".MULTICAST");

fn legal_rank(mods: Mods) -> bool {
    !mods.has(Im2col) || mods.get::<Rank>().dimensions() >= 3
}

fn has_extra(mods: Mods) -> bool {
    legal_rank(mods) && (mods.has(Im2col) || mods.has(Multicast))
}

fn legal_bulk_reduction(mods: Mods) -> bool {
    let is_integer = matches!(mods.get(), Type::U32 | Type::S32 | Type::U64 | Type::S64);
    let is_arithmetic = matches!(mods.get(), AtomOp::Add | AtomOp::Min | AtomOp::Max);
    legal_atomic(mods.without(Ftz))
        && (is_integer || is_arithmetic && mods.has(Route::SharedToGlobal))
}

/// A form on the uniform datapath.
const fn uniform(opcode: Opcode, code: u16) -> Form {
    form(opcode, code).uniform().fixed(91, 1)
}

const fn bulk(opcode: Opcode, code: u16) -> Form {
    uniform(opcode, code).syntax("[s0] [s1] s2 desc[s3]")
}

#[rustfmt::skip]
pub(super) const STAS: Form =
    form(Stas, 0xdbd).fixed(64, 0x3f).fixed(90, 3).mods(&[SIZE]).syntax("[.64] s3")
        .operands(&[], &[ADDRESS_AND_MBARRIER, NO_UREG, OFFSET, STORED]);

#[rustfmt::skip]
pub(super) const REDAS: Form =
    form(Redas, 0xdbe).fixed(64, 0x3f).fixed(72, 1).fixed(91, 1).only_if(legal_atomic).syntax("[.64] s3")
        .mods(&[REDUCING_OP, field!(73: [Type::U32] 0 "", [Type::S32] 1 ".S32", [Type::U64] 2 ".64")])
        .operands(&[], &[ADDRESS_AND_MBARRIER, NO_UREG, OFFSET, DATA]);

#[rustfmt::skip]
pub(super) const FORMS: &[Form] = &[
    copy!(0xfae, BASE64, descriptor(64)).fixed(70, 1).fixed(76, 1),
    copy!(0xdae, BASE64, descriptor(64), suffix!("", SharedUniform)).fixed(70, 1).fixed(76, 1),
    copy!(0xfae, INDEX, descriptor(64), undescribed(70)),
    form(Ldgdepbar, 0x9af),
    form(Arrives, 0x9b0).fixed(91, 1).fixed(73, 5).syntax("[]").operands(&[], MBARRIER)
        .mods(&[field!(70: [] 1 ".ARVCNT", [Transaction] 2 ".TRANSCNT")]),

    form(SyncsArrive, 0x9a7).fixed(91, 1).syntax("d0 [] s3").operands(&[D.pair()], MBARRIER_AND_WORD)
        .mods(&[
            field!(73: [] 0 "", [NoComplete] 1 ".TMASK", [NoResult] 2 ".RED"),
            flag!(75: OptOut, ".OPTOUT"),
            field!(84:
                [Arrival::A1tr] 0 "", [Arrival::A1t0] 1 ".A1T0", [Arrival::A0t1] 2 ".A0T1",
                [Arrival::A0tr] 3 ".A0TR", [Arrival::A0tx] 4 ".A0TX", [Arrival::Art0] 5 ".ART0",
            ),
        ]),
    form(SyncsPhasechk, 0x5a7).fixed(91, 1).fixed(70, 1).mods(&[flag!(72: TryWait, ".TRYWAIT")])
        .syntax("d0 [] s3").operands(&[P], MBARRIER_AND_WORD),
    uniform(SyncsExch, 0x5b2).fixed(72, 1).syntax("d0 [] s3")
        .operands(&[ureg(16).pair()], &[implied(Operand::RZ), ureg(24), OFFSET, ureg(32).pair()]),
    form(SyncsInvalidate, 0x9b1).fixed(91, 1).syntax("[]").operands(&[], MBARRIER),
    STAS,
    REDAS,
    form(Fence, 0x3c6).mods(&[field!(72: [Space::Shared] 0 ".S", [Space::Global] 1 ".G")]),

    bulk(Ublkcp, 0x3ba).operands(&[], BULK).mods(&[field!(73:
        [Route::GlobalToShared] 1 ".S.G", [Route::GlobalToShared, Multicast] 5 ".S.G.MULTICAST",
        [Route::SharedToGlobal] 2 ".G.S", [Route::SharedToShared] 3 ".S.S",
    )]),
    bulk(Ublkred, 0x3bb).only_if(legal_bulk_reduction).operands(&[], BULK).mods(&[
        field!(73: [Route::SharedToGlobal] 2 ".G.S", [Route::SharedToShared] 3 ".S.S"),
        REDUCING_OP,
        field!(81:
            [Type::U32] 0 "", [Type::S32] 1 ".S32", [Type::U64] 2 ".U64", [Type::S64] 3 ".S64",
            [Type::F16x2] 4 ".F16.RN", [Type::F32] 5 ".F32.RN", [Type::F32, Ftz] 6 ".F32.FTZ.RN",
            [Type::F64] 7 ".F64.RN", [Type::Bf16x2] 8 ".BF16.RN",
        ),
    ]),
    uniform(Ublkpf, 0x3bc).syntax("[s0] s1 desc[s2]").operands(&[], &[GLOBAL, ureg(64), POLICY]),
    bulk(Utmaldg, 0x5b4).mods(&[RANK]).operands(&[], &[LOAD_BLOCK, GLOBAL, NO_UREG, POLICY]),
    bulk(Utmaldg, 0x3b4).mods(&[RANK, IM2COL, MULTICAST]).only_if(has_extra)
        .operands(&[], &[LOAD_BLOCK, GLOBAL, ureg(64), POLICY]),
    bulk(Utmastg, 0x3b5).mods(&[RANK, IM2COL]).only_if(legal_rank)
        .operands(&[], &[STORE_BLOCK, GLOBAL, NO_UREG, POLICY]),
    bulk(Utmaredg, 0x3b6).mods(&[RANK, IM2COL, REDUCING_OP]).only_if(legal_rank)
        .operands(&[], &[STORE_BLOCK, GLOBAL, NO_UREG, POLICY]),
    bulk(Utmapf, 0x5b8).mods(&[RANK]).operands(&[], &[COORDINATES, GLOBAL, NO_UREG, POLICY]),
    bulk(Utmapf, 0x3b8).mods(&[RANK, IM2COL]).only_if(has_extra)
        .operands(&[], &[COORDINATES, GLOBAL, ureg(64), POLICY]),
    uniform(Utmacctl, 0x9b9).syntax("[s0]").operands(&[], &[GLOBAL])
        .mods(&[field!(82: [CacheOp::Invalidate] 0 ".IV", [CacheOp::PrefetchL1] 1 ".PF")]),
    form(Utmacmdflush, 0x9b7).uniform(),
];
