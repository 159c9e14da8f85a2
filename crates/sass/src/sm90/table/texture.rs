//! Textures and surfaces. Each names its header by uniform registers and a small index.
//!
//! Before Hopper the handle is a word of a constant bank or, with `Bindless`, one more source word:
//! the first for `Txd` and `Txq`, the one after the coordinates for the other textures, and the last
//! for a surface.

use super::before_hopper::TURING_ORDER;
use super::memory::{
    DATA, EVICTION, INTEGER_OP, ORDER, REDUCING_OP, STORED, WIDTH, legal_atomic, writable,
};
use super::*;
use crate::Chip::{Sm75, Sm80};
use crate::Mods;
use crate::Opcode::*;
use crate::mods::{
    AtomType as Type, Bindless, Border, ByFormat, ByteAddress, Channel, ClampCoordinates,
    Components, DepthCompare, DstType, Formatted, Geometry, Level, Multisample, NoDependents,
    Scattered, TexelOffset, TextureQuery, Width,
};
use crate::sm90::form::{Span, form, suffix};

fn result_registers(mods: Mods) -> u8 {
    let components = mods.get::<Components>().0.count_ones() as u8;
    if mods.has(DstType::F16) { components.div_ceil(2) } else { components }
}

/// Each destination holds two components.
fn in_each_result(mods: Mods) -> u8 {
    if mods.has(DstType::F16) { 1 } else { 2 }
}

fn coordinates(mods: Mods) -> u8 {
    mods.get::<Geometry>().coordinates()
}

fn handle(mods: Mods) -> u8 {
    mods.has(Bindless).into()
}

/// The words of the two sources of `Tex`, `Tld` and `Tld4`.
fn sampled_words(mods: Mods) -> [u8; 2] {
    let has_level = matches!(mods.get(), Level::Bias | Level::Given);
    let flags = [has_level, mods.has(TexelOffset), mods.has(DepthCompare), mods.has(Multisample)];
    let (first, second) =
        (coordinates(mods), flags.into_iter().map(u8::from).sum::<u8>() + handle(mods));
    if mods.has(Scattered) {
        [(first + second).div_ceil(2), (first + second) / 2]
    } else {
        [first, second]
    }
}

/// An offset shares the word of an array's index.
fn graded_words(mods: Mods) -> u8 {
    let has_offset = mods.has(TexelOffset) && matches!(mods.get(), Geometry::D1 | Geometry::D2);
    handle(mods) + coordinates(mods) + u8::from(has_offset)
}

fn gradients(mods: Mods) -> u8 {
    if matches!(mods.get(), Geometry::D1 | Geometry::Array1d) { 2 } else { 4 }
}

const FIRST: Slot = D.span(Span::Of(|mods| result_registers(mods).clamp(1, in_each_result(mods))));
const SECOND: Slot = reg(64)
    .span(Span::Of(|mods| result_registers(mods).saturating_sub(in_each_result(mods)).max(1)));
const RESULTS: &[Slot] = &[FIRST, SECOND, QUIET_P];
const SOURCE: Slot = slot(Place::NonzeroReg(24));
const COORDINATES: Slot = SOURCE.span(Span::Of(coordinates));
const POSITION: Slot = SOURCE.span(Span::Of(|mods| sampled_words(mods)[0]));
const PARAMETERS: Slot =
    reg(32).span(Span::Of(|mods| sampled_words(mods)[1].max(1))).or(Operand::RZ).quiet();
const GRADED: Slot = SOURCE.span(Span::Of(graded_words));
const GRADIENTS: Slot = reg(32).span(Span::Of(gradients));
const QUERIED: Slot = reg(24).span(Span::Of(|mods| 1 + handle(mods)));
const HEADER: Slot = slot(Place::NonzeroUReg(40));
const INDEX: Slot = unsigned(46, 8);
const SAMPLED: &[Slot] = &[POSITION, PARAMETERS, HEADER.pair(), INDEX];

const HALVES: Field = flag!(79: DstType::F16, ".F16.RN");
const AOFFI: Field = flag!(76: TexelOffset, ".AOFFI");
const DC: Field = flag!(78: DepthCompare, ".DC");
const NODEP: Field = flag!(90: NoDependents, ".NODEP");

/// The field of components, with the text for all four.
macro_rules! mask {
    ($all:literal) => {
        field!(72:
            [Components(15)] 15 $all, [Components(1)] 1 "0x1", [Components(2)] 2 "0x2",
            [Components(3)] 3 "0x3", [Components(4)] 4 "0x4", [Components(5)] 5 "0x5",
            [Components(6)] 6 "0x6", [Components(7)] 7 "0x7", [Components(8)] 8 "0x8",
            [Components(9)] 9 "0x9", [Components(10)] 10 "0xa", [Components(11)] 11 "0xb",
            [Components(12)] 12 "0xc", [Components(13)] 13 "0xd", [Components(14)] 14 "0xe",
        )
        .apart()
    };
}

const MASK: Field = mask!("");
const GEOMETRY: Field = field!(61:
    [Geometry::D1] 0 "1D", [Geometry::D2] 1 "2D", [Geometry::D3] 2 "3D", [Geometry::Cube] 3 "CUBE",
    [Geometry::Array1d] 4 "ARRAY_1D", [Geometry::Array2d] 5 "ARRAY_2D",
    [Geometry::ArrayCube] 7 "ARRAY_CUBE",
)
.apart();

const SURFACE: Field = field!(61:
    [Geometry::D1] 0 ".1D", [Geometry::Buffer] 1 ".1D_BUFFER", [Geometry::Array1d] 2 ".1D_ARRAY",
    [Geometry::D2] 3 ".2D", [Geometry::Array2d] 4 ".2D_ARRAY", [Geometry::D3] 5 ".3D",
);
const BORDER: Field =
    field!(59: [Border::Clamp] 1 "", [Border::Zero] 0 ".IGN", [Border::Trap] 2 ".TRAP");
const RAW: Field = field!(72: [] 0 ".D", [ByteAddress] 1 ".D.BA");
const FORMATTED: Field = suffix!(".P", Formatted);
const CHANNELS: Field = field!(72: [Width::B32] 1 ".R", [Width::B64] 3 ".RG", [Width::B128] 15 "");
const TEXEL: &[Slot] = &[D.span(Span::Width), QUIET_P];
const WRITTEN: &[Slot] = &[COORDINATES, STORED, HEADER, INDEX];
const COMBINED: &[Slot] = &[COORDINATES, DATA, HEADER, INDEX];
const TYPE: Field = field!(73:
    [Type::U32] 0 "", [Type::S32] 1 ".S32", [Type::U64] 2 ".U64", [Type::S64] 5 ".S64",
    [Type::U32, ByFormat] 6 ".SD32", [Type::U64, ByFormat] 7 ".SD64",
);

fn is_flat(mods: Mods) -> bool {
    !matches!(mods.get(), Geometry::Cube | Geometry::ArrayCube)
}

fn has_planes(mods: Mods) -> bool {
    !matches!(mods.get(), Geometry::D1 | Geometry::Array1d | Geometry::D3)
}

const fn texture(opcode: Opcode, code: u16) -> Form {
    form(opcode, code).fixed(91, 1).syntax("d2 d1 d0 s0 s1 s2 s3 m0 m1").operands(RESULTS, SAMPLED)
}

const fn surface_load(code: u16) -> Form {
    form(Suld, code)
        .fixed(91, 1)
        .syntax("d1 d0 [s0] s1 s2")
        .operands(TEXEL, &[COORDINATES, HEADER, INDEX])
}

const fn surface_store(opcode: Opcode, code: u16) -> Form {
    form(opcode, code).fixed(91, 1).only_if(writable).syntax("[s0] s1 s2 s3").operands(&[], WRITTEN)
}

const TEX_LEVEL: Field = field!(87:
    [Level::Automatic] 0 "", [Level::Zero] 1 ".LZ", [Level::Bias] 2 ".LB", [Level::Given] 3 ".LL",
);
const TLD_LEVEL: Field = field!(87: [Level::Zero] 1 ".LZ", [Level::Given] 3 ".LL");
const MS: Field = flag!(78: Multisample, ".MS");
const CL: Field = flag!(77: ClampCoordinates, ".CL");
const CHANNEL: Field = field!(87:
    [Channel::Red] 0 ".R", [Channel::Green] 1 ".G", [Channel::Blue] 2 ".B", [Channel::Alpha] 3 ".A",
);
const QUERY: Field = field!(62:
    [TextureQuery::Size] 0 "TEX_HEADER_DIMENSION", [TextureQuery::Type] 1 "TEX_HEADER_TEXTURE_TYPE",
    [TextureQuery::SamplePosition] 2 "TEX_HEADER_SAMPLER_POS",
)
.apart();
const QUERY_MASK: Field = mask!("0xf");

fn takes_gradients(mods: Mods) -> bool {
    is_flat(mods) && !mods.has(Geometry::D3)
}

#[rustfmt::skip]
pub(super) const FORMS: &[Form] = &[
    texture(Tex, 0xf60).mods(&[HALVES, TEX_LEVEL, AOFFI, DC, EVICTION, NODEP, GEOMETRY, MASK]),
    texture(Tld, 0xf66).only_if(is_flat)
        .mods(&[HALVES, TLD_LEVEL, AOFFI, EVICTION, MS, CL, NODEP, GEOMETRY, MASK]),
    texture(Tld4, 0xf63).only_if(has_planes)
        .mods(&[CHANNEL, HALVES, AOFFI, DC, EVICTION, NODEP, GEOMETRY, MASK]),
    texture(Txd, 0xf6c).only_if(takes_gradients).mods(&[HALVES, AOFFI, EVICTION, NODEP, GEOMETRY, MASK])
        .operands(RESULTS, &[GRADED, GRADIENTS, HEADER.pair(), INDEX]),
    form(Txq, 0xf6f).fixed(91, 1).syntax("d1 d0 s0 m0 s1 s2 m1").mods(&[NODEP, QUERY, QUERY_MASK])
        .operands(&[FIRST, SECOND], &[QUERIED, HEADER.pair(), INDEX]),

    surface_load(0xf99).mods(&[RAW, SURFACE, EVICTION, WIDTH, ORDER, BORDER]),
    surface_load(0xf97).mods(&[FORMATTED, SURFACE, EVICTION, ORDER, CHANNELS, BORDER]),
    surface_store(Sust, 0xf9d).mods(&[RAW, SURFACE, EVICTION, WIDTH, ORDER, BORDER]),
    surface_store(Sust, 0xf9b).mods(&[FORMATTED, SURFACE, EVICTION, ORDER, CHANNELS, BORDER]),
    surface_store(Sured, 0xf9f).only_if(legal_atomic).operands(&[], COMBINED)
        .mods(&[RAW, SURFACE, REDUCING_OP, EVICTION, TYPE, ORDER, BORDER]),
    surface_store(Suatom, 0xf93).only_if(legal_atomic).syntax("d1 d0 [s0] s1 s2 s3")
        .operands(&[D.span(Span::AtomType), QUIET_P], COMBINED)
        .mods(&[RAW, SURFACE, INTEGER_OP, EVICTION, TYPE, ORDER, BORDER]),
];

const SCR: Field = flag!(60: Scattered, ".SCR");
const BINDLESS: Field = field!(59: [Bindless] 1 ".B");
const BANK: Slot = unsigned(54, 5);
/// In words.
const PLACE: Slot = unsigned(40, 14);
const HANDLE: Slot = slot(Place::NonzeroReg(64));

/// Only a few words can be scattered.
fn is_legal_sampling(mods: Mods) -> bool {
    !mods.has(Scattered) || sampled_words(mods)[0] <= 2
}

/// A texture's form with a handle in a register, or in a bank.
macro_rules! sampling {
    (bindless $opcode:ident $code:literal, $first:expr, $second:expr) => {
        form($opcode, $code)
            .syntax("d2 d1 d0 s0 s1 m0 m1")
            .operands(RESULTS, &[$first, slot(Place::NonzeroReg(32)).span($second.span)])
    };
    (banked $opcode:ident $code:literal, $first:expr, $second:expr) => {
        form($opcode, $code)
            .syntax("d2 d1 d0 s0 s1 s2 s3 m0 m1")
            .operands(RESULTS, &[$first, $second, BANK, PLACE])
    };
}

/// Every form of the textures, from pairs of forms that differ in where the handle is.
macro_rules! earlier_forms {
    ($($opcode:ident $bindless:literal $banked:literal ($first:expr, $second:expr) $legal:expr,
       [$($before:expr),*] [$($after:expr),*];)*
     $(@ $surface:ident $by_register:literal $by_bank:literal $syntax:literal $more:literal
       ($dsts:expr; $($src:expr),*) $allowed:expr, [$($early:expr),*] [$($late:expr),*];)*) => {&[
        $(
            sampling!(bindless $opcode $bindless, $first, $second).only_if($legal)
                .mods(&[$($before,)* BINDLESS, $($after,)* GEOMETRY, MASK]),
            sampling!(banked $opcode $banked, $first, $second).only_if($legal)
                .mods(&[$($before,)* $($after,)* GEOMETRY, MASK]),
        )*
        form(Txq, 0x370).syntax("d1 d0 s0 m0 m1").mods(&[BINDLESS, NODEP, QUERY, QUERY_MASK])
            .operands(&[FIRST, SECOND], &[SOURCE.span(QUERIED.span)]),
        form(Txq, 0xb6f).syntax("d1 d0 s0 m0 s1 s2 m1").mods(&[NODEP, QUERY, QUERY_MASK])
            .operands(&[FIRST, SECOND], &[QUERIED, BANK, PLACE]),
        $(
            form($surface, $by_register).only(Sm75).only_if($allowed).syntax($syntax)
                .operands($dsts, &[$($src,)* HANDLE])
                .mods(&[suffix!("", Bindless), $($early,)* TURING_ORDER, $($late),*]),
            form($surface, $by_register).since(Sm80).only_if($allowed).syntax($syntax)
                .operands($dsts, &[$($src,)* HANDLE])
                .mods(&[suffix!("", Bindless), $($early,)* ORDER, $($late),*]),
            form($surface, $by_bank).only(Sm75).only_if($allowed).syntax(concat!($syntax, $more))
                .operands($dsts, &[$($src,)* BANK, PLACE]).mods(&[$($early,)* TURING_ORDER, $($late),*]),
            form($surface, $by_bank).since(Sm80).only_if($allowed).syntax(concat!($syntax, $more))
                .operands($dsts, &[$($src,)* BANK, PLACE]).mods(&[$($early,)* ORDER, $($late),*]),
        )*
    ]};
}

#[rustfmt::skip]
pub(super) const BEFORE_HOPPER: &[Form] = earlier_forms! {
    Tex 0x361 0xb60 (POSITION, PARAMETERS) is_legal_sampling,
        [SCR] [HALVES, TEX_LEVEL, AOFFI, DC, EVICTION, NODEP];
    Tld 0x367 0xb66 (POSITION, PARAMETERS) |mods| is_legal_sampling(mods) && is_flat(mods),
        [SCR] [HALVES, TLD_LEVEL, AOFFI, EVICTION, MS, CL, NODEP];
    Tld4 0x364 0xb63 (POSITION, PARAMETERS) |mods| is_legal_sampling(mods) && has_planes(mods),
        [SCR, CHANNEL] [HALVES, AOFFI, DC, EVICTION, NODEP];
    Txd 0x36d 0xb6c (GRADED, GRADIENTS) takes_gradients, [] [HALVES, AOFFI, EVICTION, NODEP];
    @ Suld 0x99a 0xb99 "d1 d0 [s0] s1" " s2" (TEXEL; COORDINATES) writable,
        [RAW, SURFACE, EVICTION, WIDTH] [BORDER];
    @ Sust 0x99e 0xb9d "[s0] s1 s2" " s3" (&[]; COORDINATES, STORED) writable,
        [RAW, SURFACE, EVICTION, WIDTH] [BORDER];
    @ Sust 0x99c 0xb9b "[s0] s1 s2" " s3" (&[]; COORDINATES, STORED) writable,
        [FORMATTED, SURFACE, EVICTION] [CHANNELS, BORDER];
    @ Sured 0x3a0 0x59f "[s0] s1 s2" " s3" (&[]; COORDINATES, DATA) legal_atomic,
        [RAW, SURFACE, REDUCING_OP, EVICTION, TYPE] [BORDER];
};
