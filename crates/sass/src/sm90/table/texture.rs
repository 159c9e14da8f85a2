//! Textures and surfaces. Each names its header by uniform registers and a small index.

use super::memory::{EVICTION, INTEGER_OP, ORDER, REDUCING_OP, WIDTH, legal_atomic, writable};
use super::*;
use crate::Mods;
use crate::Opcode::*;
use crate::mods::{
    AtomType as Type, Border, ByFormat, ByteAddress, Channel, ClampCoordinates, Components,
    DepthCompare, DstType, Formatted, Geometry, Level, Multisample, NoDependents, TexelOffset,
    TextureQuery, Width,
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

fn parameters(mods: Mods) -> u8 {
    let has_level = matches!(mods.get(), Level::Bias | Level::Given);
    let flags = [has_level, mods.has(TexelOffset), mods.has(DepthCompare), mods.has(Multisample)];
    flags.into_iter().map(u8::from).sum::<u8>().max(1)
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
const PARAMETERS: Slot = reg(32).span(Span::Of(parameters)).or(Operand::RZ).quiet();
const HEADER: Slot = slot(Place::NonzeroUReg(40));
const INDEX: Slot = unsigned(46, 8);
const SAMPLED: &[Slot] = &[COORDINATES, PARAMETERS, HEADER.pair(), INDEX];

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
const WRITTEN: &[Slot] = &[COORDINATES, reg(32).span(Span::Width), HEADER, INDEX];
const COMBINED: &[Slot] = &[COORDINATES, reg(32).span(Span::AtomType), HEADER, INDEX];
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

#[rustfmt::skip]
pub(super) const FORMS: &[Form] = &[
    texture(Tex, 0xf60).mods(&[
        HALVES,
        field!(87: [Level::Automatic] 0 "", [Level::Zero] 1 ".LZ", [Level::Bias] 2 ".LB", [Level::Given] 3 ".LL"),
        AOFFI, DC, EVICTION, NODEP, GEOMETRY, MASK,
    ]),
    texture(Tld, 0xf66).only_if(is_flat).mods(&[
        HALVES,
        field!(87: [Level::Zero] 1 ".LZ", [Level::Given] 3 ".LL"),
        AOFFI, EVICTION, flag!(78: Multisample, ".MS"), flag!(77: ClampCoordinates, ".CL"), NODEP, GEOMETRY, MASK,
    ]),
    texture(Tld4, 0xf63).only_if(has_planes).mods(&[
        field!(87: [Channel::Red] 0 ".R", [Channel::Green] 1 ".G", [Channel::Blue] 2 ".B", [Channel::Alpha] 3 ".A"),
        HALVES, AOFFI, DC, EVICTION, NODEP, GEOMETRY, MASK,
    ]),
    texture(Txd, 0xf6c).only_if(|mods| is_flat(mods) && !mods.has(Geometry::D3))
        .mods(&[HALVES, AOFFI, EVICTION, NODEP, GEOMETRY, MASK])
        .operands(RESULTS, &[
            // An offset shares the word of an array's index.
            SOURCE.span(Span::Of(|mods| {
                coordinates(mods) + u8::from(mods.has(TexelOffset) && matches!(mods.get(), Geometry::D1 | Geometry::D2))
            })),
            reg(32).span(Span::Of(gradients)),
            HEADER.pair(),
            INDEX,
        ]),
    form(Txq, 0xf6f).fixed(91, 1).syntax("d1 d0 s0 m0 s1 s2 m1")
        .operands(&[FIRST, SECOND], &[reg(24), HEADER.pair(), INDEX])
        .mods(&[
            NODEP,
            field!(62:
                [TextureQuery::Size] 0 "TEX_HEADER_DIMENSION", [TextureQuery::Type] 1 "TEX_HEADER_TEXTURE_TYPE",
                [TextureQuery::SamplePosition] 2 "TEX_HEADER_SAMPLER_POS",
            ).apart(),
            mask!("0xf"),
        ]),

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
