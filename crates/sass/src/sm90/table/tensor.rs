//! Matrix instructions of a warp and of a warpgroup.
//!
//! A multiplication's sources are A, B and C, then a warpgroup's `accumulate`, then a sparse matrix's
//! metadata and selector. A warpgroup's B is its block of descriptors, which also describes A when
//! source A is RZ.

use super::memory::{BASE, LOADED, NO_UREG, OFFSET, STORED, added};
use super::*;
use crate::Mods;
use crate::Opcode::*;
use crate::mods::{
    ColumnTiles, DstType, EndsGroup, MmaShape as Shape, NegateA, NegateB, Nibbles, SecondType,
    Sparse, SrcType, Transpose, TransposeA, TransposeB, Width,
};
use crate::sm90::form::{Choice, Span, UNLISTED_REUSE, form, suffix};

/// The bits in an element of A and B, which only the shape tells for f64 and single bits.
fn element_bits(mods: Mods) -> u16 {
    match mods.get() {
        SrcType::F16 | SrcType::Bf16 => 16,
        SrcType::Tf32 => 32,
        SrcType::U8 | SrcType::S8 if mods.has(Nibbles) => 4,
        SrcType::U8 | SrcType::S8 | SrcType::E4m3 | SrcType::E5m2 => 8,
        _ if mods.get::<Shape>().rows_and_depth().1 >= 128 => 1,
        _ => 64,
    }
}

/// The registers in each thread for a matrix of this many bits.
fn fragment(bits: u16) -> u8 {
    (bits / (32 * 32)).max(1) as u8
}

const WARP_A: Span = Span::Of(|mods| {
    let (rows, depth) = mods.get::<Shape>().rows_and_depth();
    fragment((rows * depth * element_bits(mods)) >> u8::from(mods.has(Sparse)))
});
const WARP_B: Span =
    Span::Of(|mods| fragment(8 * mods.get::<Shape>().rows_and_depth().1 * element_bits(mods)));
const WARP_C: Span = Span::Of(|mods| {
    let bits = if mods.has(DstType::F16) { 16 } else { element_bits(mods).max(32) };
    fragment(8 * mods.get::<Shape>().rows_and_depth().0 * bits)
});
const GROUP_C: Span = Span::Of(|mods| {
    mods.get::<ColumnTiles>().0.saturating_mul(if mods.has(DstType::F16) { 2 } else { 4 })
});
const QUAD: Span = Span::Of(|_| 4);

pub(super) const MD: &[Slot] = &[D.span(WARP_C)];
pub(super) const MA: Slot = A.span(WARP_A);
pub(super) const MB: Slot = reg(32).reuse(123).span(WARP_B);
pub(super) const MC: Slot = reg(64).span(WARP_C);
pub(super) const METADATA: Slot = reg(40);
pub(super) const SELECTOR: Slot = unsigned(48, 2);

pub(super) const SPARSE: Field = field!(73: [Sparse] 1 ".SP");
pub(super) const RESULT_TYPE: Field = field!(76: [DstType::F16] 0 ".F16", [DstType::F32] 1 ".F32");
const FACTOR_TYPE: Field =
    field!(82: [SrcType::F16] 0 "", [SrcType::Bf16] 1 ".BF16", [SrcType::Tf32] 2 ".TF32");
pub(super) const BYTE_A: Field = field!(76: [SrcType::U8] 0 ".U8", [SrcType::S8] 1 ".S8");
pub(super) const BYTE_B: Field = field!(78: [SecondType::U8] 0 ".U8", [SecondType::S8] 1 ".S8");
const AND_POPC: Field = field!(78: [] 5 ".AND.POPC");
pub(super) const ROW_COL: &str = "d0 s0.ROW s1.COL s2";
const MATRICES: &[Field] = &[
    field!(78: [] 0 ".16.M88", [Transpose] 1 ".16.MT88"),
    field!(72: [Width::B32] 0 "", [Width::B64] 1 ".2", [Width::B128] 2 ".4"),
];

pub(super) const BIT_SHAPE: Field = field!(75: [Shape::M8n8k128] 0 ".88128", [Shape::M16n8k128] 1 ".168128", [Shape::M16n8k256] 2 ".168256");

pub(super) const DOUBLE_SOURCES: &[Slot] =
    &[MA.neg(72).abs(73), MB.neg(63).abs(62), MC.neg(75).abs(74)];

fn legal_result(mods: Mods) -> bool {
    mods.has(DstType::F32) || mods.has(SrcType::F16)
}

fn legal_hmma(mods: Mods) -> bool {
    legal_result(mods) && matches!(WARP_A.registers(mods), 2 | 4)
}

fn legal_hgmma(mods: Mods) -> bool {
    legal_result(mods)
        && !(mods.has(SrcType::Tf32) && (mods.has(TransposeA) || mods.has(TransposeB)))
}

const COLUMN_NAMES: [&str; 32] = [
    ".64x8", ".64x16", ".64x24", ".64x32", ".64x40", ".64x48", ".64x56", ".64x64", ".64x72",
    ".64x80", ".64x88", ".64x96", ".64x104", ".64x112", ".64x120", ".64x128", ".64x136", ".64x144",
    ".64x152", ".64x160", ".64x168", ".64x176", ".64x184", ".64x192", ".64x200", ".64x208",
    ".64x216", ".64x224", ".64x232", ".64x240", ".64x248", ".64x256",
];

/// The values of N, coded `first`, `first + step` and so on. Integers have 18: past 32, they skip
/// every other one.
const fn columns<const COUNT: usize>(first: u32, step: u32) -> [Choice; COUNT] {
    let mut choices = [Choice { mods: 0, code: 0, text: "" }; COUNT];
    let mut index = 0;
    while index < COUNT {
        let tiles = if COUNT == 32 || index < 4 { index + 1 } else { 2 * index - 2 };
        choices[index] = Choice {
            mods: ColumnTiles(tiles as u8).mods().bits(),
            code: first + step * index as u32,
            text: COLUMN_NAMES[tiles - 1],
        };
        index += 1;
    }
    choices
}

const COLUMNS: Field = Field::new(53, &columns::<32>(0, 1));

const GD: &[Slot] = &[D.span(GROUP_C)];
const GC: Slot = reg(64).span(GROUP_C);
const SCALE_C: Slot = slot(Place::InvertedUPred(87)).neg(90).or(Operand::UPT).quiet();
const NO_A: Slot = implied(Operand::RZ);
const GA: Slot = slot(Place::NonzeroReg(24)).span(QUAD);
const BOTH_DESCRIBED: Slot = ureg(24).span(QUAD);
const B_DESCRIBED: Slot = ureg(32).span(QUAD);
const QUIET_SELECTOR: Slot = SELECTOR.or(Operand::imm(0)).quiet();

const ENDS_GROUP: Field = field!(84: [] 7 "", [EndsGroup] 0 "gsb0").apart();
const NEG_A: Field = flag!(72: NegateA, ".negA").apart();
const NEG_B: Field = flag!(63: NegateB, ".negB").apart();
const TNSP_A: Field = flag!(61: TransposeA, ".tnspA").apart();
const TNSP_B: Field = flag!(62: TransposeB, ".tnspB").apart();
const GROUP_RESULT: Field = RESULT_TYPE.at(75);
const FP8_A: Field = field!(76: [SrcType::E4m3] 0 ".E4M3", [SrcType::E5m2] 1 ".E5M2");
const FP8_B: Field = field!(77: [SecondType::E4m3] 0 ".E4M3", [SecondType::E5m2] 1 ".E5M2");

/// A warpgroup's multiplication with A in shared memory, or else in the registers `$a`.
macro_rules! warpgroup {
    ($opcode:ident $code:literal, [$($field:expr),*] $(, $more:expr)*) => {
        form($opcode, 0x900 | $code).fixed(91, 1).mods(&[ENDS_GROUP, $($field),*])
            .operands(GD, &[NO_A, BOTH_DESCRIBED, GC, SCALE_C $(, $more)*])
    };
    ($opcode:ident $code:literal $a:expr, [$($field:expr),*] $(, $more:expr)*) => {
        form($opcode, 0xd00 | $code).fixed(91, 1).mods(&[ENDS_GROUP, $($field),*])
            .operands(GD, &[$a, B_DESCRIBED, GC, SCALE_C $(, $more)*])
    };
}

/// K follows from the type, so these share a field.
const HALF_DEPTH: Field = field!(58:
    [SrcType::F16, DstType::F16] 0x00000 "x16.F16", [SrcType::F16] 0x20000 "x16.F32",
    [SrcType::Bf16] 0x60000 "x16.F32.BF16", [SrcType::Tf32] 0xa0001 "x8.F32.TF32",
);
const SPARSE_HALF_DEPTH: Field = field!(58:
    [SrcType::F16, DstType::F16] 0x00002 "x32.F16", [SrcType::F16] 0x20002 "x32.F32",
    [SrcType::Bf16] 0x60002 "x32.F32.BF16", [SrcType::Tf32] 0xa0000 "x16.F32.TF32",
);
const FP8_DEPTH: Field = suffix!("x32");
const SPARSE_FP8_DEPTH: Field = field!(58: [] 1 "x64");
const BYTE_COLUMNS: Field = Field::new(53, &columns::<18>(0, 3));
const SPARSE_BYTE_COLUMNS: Field = Field::new(53, &columns::<18>(1, 3));
const BIT_COLUMNS: Field = Field::new(53, &columns::<18>(0, 1));
const GROUP_BYTE_B: Field = BYTE_B.at(82);
const GROUP_SAT: Field = SAT.at(75);

const DENSE: &str = "d0 s0 gdesc[s1]m1m2m3m4 s2 s3 m0";
const WITH_METADATA: &str = "d0 s0 gdesc[s1]m1m2m3m4 s2 s3 s4 s5 m0";

#[rustfmt::skip]
pub(super) const DENSE_HMMA: Form =
    form(Hmma, 0x23c).only_if(legal_hmma).operands(MD, &[MA.neg(72), MB.neg(63), MC]).mods(&[
        field!(75: [Shape::M16n8k8] 0 ".1688", [Shape::M16n8k16] 1 ".16816", [Shape::M16n8k4] 8 ".1684"),
        RESULT_TYPE,
        FACTOR_TYPE,
    ]);

#[rustfmt::skip]
pub(super) const SPARSE_HMMA: Form =
    form(Hmma, 0x23c).only_if(legal_hmma)
        .operands(MD, &[MA.neg(72), MB.neg(63), MC, METADATA.reuse(UNLISTED_REUSE), SELECTOR])
        .mods(&[
            SPARSE,
            field!(75: [Shape::M16n8k8] 0 ".1688", [Shape::M16n8k16] 1 ".16816", [Shape::M16n8k32] 9 ".16832"),
            RESULT_TYPE,
            FACTOR_TYPE,
        ]);

#[rustfmt::skip]
pub(super) const DENSE_IMMA: Form =
    form(Imma, 0x237).fixed(74, 1).syntax(ROW_COL).operands(MD, &[MA, MB, MC]).mods(&[
        field!(75: [Shape::M8n8k16] 0 ".8816", [Shape::M16n8k16] 0x800 ".16816", [Shape::M16n8k32] 0x801 ".16832"),
        BYTE_A,
        BYTE_B,
        SAT.at(82),
    ]);

#[rustfmt::skip]
pub(super) const SPARSE_IMMA: Form =
    form(Imma, 0x237).fixed(74, 1).syntax("d0 s0.ROW s1.COL s2 s3 s4")
        .operands(MD, &[MA, MB, MC, METADATA.reuse(UNLISTED_REUSE), SELECTOR])
        .mods(&[
            SPARSE.at(72),
            field!(75: [Shape::M16n8k32] 0x801 ".16832", [Shape::M16n8k64] 0xc00 ".16864"),
            BYTE_A,
            BYTE_B,
            SAT.at(82),
        ]);

/// Hopper has no `Qmma`, but the chips before and after it do.
#[rustfmt::skip]
pub(super) const DENSE_QMMA: Form =
    form(Qmma, 0x27a).fixed(74, 1).operands(MD, &[MA, MB, MC]).mods(&[
        field!(75: [Shape::M16n8k16] 0 ".16816", [Shape::M16n8k32] 1 ".16832"),
        RESULT_TYPE.at(77), FP8_A.at(78), FP8_B.at(79),
    ]);

#[rustfmt::skip]
pub(super) const SPARSE_QMMA: Form =
    form(Qmma, 0x27a).fixed(74, 1).operands(MD, &[MA, MB, MC, METADATA, SELECTOR]).mods(&[
        SPARSE.at(80), field!(76: [Shape::M16n8k64] 1 ".16864"),
        RESULT_TYPE.at(77), FP8_A.at(78), FP8_B.at(79),
    ]);

#[rustfmt::skip]
pub(super) const FORMS: &[Form] = &[
    DENSE_HMMA,
    SPARSE_HMMA,
    DENSE_IMMA,
    SPARSE_IMMA,
    form(Bmma, 0x23d).fixed(74, 1).syntax(ROW_COL).operands(MD, &[MA.reuse(0), MB.reuse(0), MC]).mods(&[
        BIT_SHAPE,
        AND_POPC,
    ]),
    form(Dmma, 0x23f).operands(MD, DOUBLE_SOURCES).mods(&[
        field!(76:
            [Shape::M8n8k4] 0 ".8x8x4", [Shape::M16n8k4] 1 ".16x8x4",
            [Shape::M16n8k8] 2 ".16x8x8", [Shape::M16n8k16] 3 ".16x8x16",
        ),
        ROUND,
    ]),

    form(Ldsm, 0x83b).mods(MATRICES).syntax("d0 []").operands(&[LOADED], &[BASE, NO_UREG, OFFSET]),
    form(Ldsm, 0x83b).fixed(91, 1).mods(MATRICES).syntax("d0 []")
        .operands(&[LOADED], &[BASE, added(32), OFFSET]),
    form(Stsm, 0x844).mods(MATRICES).syntax("[] s3").operands(&[], &[BASE, NO_UREG, OFFSET, STORED]),
    form(Stsm, 0x844).fixed(91, 1).mods(MATRICES).syntax("[] s3")
        .operands(&[], &[BASE, added(64), OFFSET, STORED]),
    form(Movm, 0x23a).operands(&[D], &[reg(24)]),

    warpgroup!(Hgmma 0xf0, [COLUMNS, HALF_DEPTH, NEG_A, NEG_B, TNSP_A, TNSP_B])
        .only_if(legal_hgmma).syntax(DENSE),
    warpgroup!(Hgmma 0xf0 GA.neg(72), [COLUMNS, HALF_DEPTH, NEG_B, TNSP_B])
        .only_if(legal_hgmma).syntax(DENSE),
    warpgroup!(Hgmma 0xf0, [SPARSE, COLUMNS, SPARSE_HALF_DEPTH, NEG_A, NEG_B, TNSP_A, TNSP_B], METADATA, SELECTOR)
        .only_if(legal_hgmma).syntax(WITH_METADATA),
    warpgroup!(Hgmma 0xf0 GA.neg(72), [SPARSE, COLUMNS, SPARSE_HALF_DEPTH, NEG_B, TNSP_B], METADATA, SELECTOR)
        .only_if(legal_hgmma).syntax(WITH_METADATA),
    warpgroup!(Qgmma 0xf3, [COLUMNS, FP8_DEPTH, GROUP_RESULT, FP8_A, FP8_B, NEG_A, NEG_B]).syntax(DENSE),
    warpgroup!(Qgmma 0xf3 GA.neg(72), [COLUMNS, FP8_DEPTH, GROUP_RESULT, FP8_A, FP8_B, NEG_B]).syntax(DENSE),
    warpgroup!(Qgmma 0xf3, [SPARSE, COLUMNS, SPARSE_FP8_DEPTH, GROUP_RESULT, FP8_A, FP8_B, NEG_A, NEG_B], METADATA, QUIET_SELECTOR)
        .syntax(WITH_METADATA),
    warpgroup!(Qgmma 0xf3 GA.neg(72), [SPARSE, COLUMNS, SPARSE_FP8_DEPTH, GROUP_RESULT, FP8_A, FP8_B, NEG_B], METADATA, QUIET_SELECTOR)
        .syntax(WITH_METADATA),
    warpgroup!(Igmma 0xf1, [BYTE_COLUMNS, suffix!("x32"), BYTE_A, GROUP_BYTE_B, GROUP_SAT]).syntax(DENSE),
    warpgroup!(Igmma 0xf1 GA, [BYTE_COLUMNS, suffix!("x32"), BYTE_A, GROUP_BYTE_B, GROUP_SAT]).syntax(DENSE),
    warpgroup!(Igmma 0xf1, [SPARSE, SPARSE_BYTE_COLUMNS, suffix!("x64"), BYTE_A, GROUP_BYTE_B, GROUP_SAT], METADATA, QUIET_SELECTOR)
        .syntax(WITH_METADATA),
    warpgroup!(Igmma 0xf1 GA, [SPARSE, SPARSE_BYTE_COLUMNS, suffix!("x64"), BYTE_A, GROUP_BYTE_B, GROUP_SAT], METADATA, QUIET_SELECTOR)
        .syntax(WITH_METADATA),
    warpgroup!(Bgmma 0xf2, [BIT_COLUMNS, suffix!("x256"), AND_POPC]).syntax(DENSE),
    warpgroup!(Bgmma 0xf2 GA, [BIT_COLUMNS, suffix!("x256"), AND_POPC]).syntax(DENSE),
    form(WarpgroupArrive, 0x9c5),
    form(WarpgroupDepbar, 0x9c5).fixed(80, 1).fixed(47, 1).without_waits().syntax("gsb0 s0")
        .operands(&[], &[unsigned(72, 3)]),
];
