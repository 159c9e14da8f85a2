//! The products that a chip has no instruction for, made of those that it has.
//!
//! A sum does not depend on the order of its terms, so the columns of A may be dealt out to several
//! products in any way, as long as the rows of B are dealt out alike.

use ir::{Builder, Operand};
use ptx::{Layout, Matrix, Modifiers, Type};
use sass::mods::{DstType, ShflMode, SrcType};
use sass::{Mods, Opcode, SpecialReg, Swizzle};

use super::Fragment;
use super::mma::Product;
use crate::arithmetic::saturating;
use crate::words::{A, B, C, Words, ZERO, imm};

/// Sums the products of two pairs of factors onto `product.c`.
fn chain(b: &mut Builder, product: Product, factors: [[Fragment; 2]; 2]) -> Fragment {
    factors
        .iter()
        .fold(product.c.to_vec(), |c, [x, y]| Product { a: x, b: y, c: &c, ..product }.compute(b))
}

fn each(words: &[Operand], change: impl FnMut(Operand) -> Operand) -> Fragment {
    words.iter().copied().map(change).collect()
}

/// One product for each half of the depth.
pub(super) fn in_two_steps(b: &mut Builder, product: Product) -> Fragment {
    let [(a0, a1), (b0, b1)] = [product.a, product.b].map(|words| words.split_at(words.len() / 2));
    let factors = [[a0.to_vec(), b0.to_vec()], [a1.to_vec(), b1.to_vec()]];
    chain(b, Product { depth: product.depth / 2, ..product }, factors)
}

/// One product for each eight rows, where those have one word of A.
pub(super) fn by_eight_rows(b: &mut Builder, product: Product) -> Fragment {
    let parts = product.a.chunks(1).zip(product.c.chunks(2));
    parts.flat_map(|(a, c)| Product { rows: 8, a, c, ..product }.compute(b)).collect()
}

pub(super) fn of_differing_bits(b: &mut Builder, product: Product) -> Fragment {
    let [not_a, not_b] =
        [product.a, product.b].map(|words| each(words, |word| b.logic(!A, word, ZERO, ZERO)));
    chain(
        b,
        Product { is_xor: false, ..product },
        [[product.a.to_vec(), not_b], [not_a, product.b.to_vec()]],
    )
}

/// Each nibble becomes the top of a byte, which keeps its sign and scales each term by 256.
pub(super) fn of_nibbles(b: &mut Builder, product: Product) -> Fragment {
    let factors = [4, 0].map(|shift| {
        [product.a, product.b].map(|words| {
            each(words, |word| {
                let raised = b.shl(word, imm(shift));
                b.and(raised, imm(0xf0f0_f0f0))
            })
        })
    });
    let of_bytes = Product {
        depth: product.depth / 2,
        factors: product.factors.map(|ty| if ty == Type::S4 { Type::S8 } else { Type::U8 }),
        c: &[ZERO; 4][..product.c.len()],
        saturates: false,
        ..product
    };
    let scaled = chain(b, of_bytes, factors);
    let finish = |(&scaled, &c)| {
        let sum = b.shr(true, scaled, imm(8));
        if product.saturates { saturating(b, false, c, sum) } else { b.add(c, sum) }
    };
    scaled.iter().zip(product.c).map(finish).collect()
}

/// Every fp8 number is an f16 one. C is added last, which rounds as NVIDIA's assembler does.
pub(super) fn of_fp8(b: &mut Builder, product: Product) -> Fragment {
    let zeros = &[ZERO; 4][..product.c.len()];
    let sums = match product.sparsity {
        None => widened(b, Product { c: zeros, ..product }),
        Some([metadata, _]) => (0..2).fold(zeros.to_vec(), |c, half| {
            let [x, y] = densified(b, product, metadata, half);
            widened(b, Product { depth: 32, a: &x, b: &y, c: &c, sparsity: None, ..product })
        }),
    };
    let add = if product.sum == Type::F16 { Opcode::Hadd2 } else { Opcode::Fadd };
    sums.iter().zip(product.c).map(|(&sum, &c)| b.word(add, Mods::NONE, &[sum, c])).collect()
}

fn widened(b: &mut Builder, product: Product) -> Fragment {
    let factors = [0, 16].map(|shift| {
        [0, 1].map(|at| {
            let from =
                if product.factors[at] == Type::E4m3 { SrcType::E4m3 } else { SrcType::E5m2 };
            each([product.a, product.b][at], |word| {
                let bytes = b.shr(false, word, imm(shift));
                b.word(Opcode::F2fp, Mods::of(DstType::F16).with(from), &[ZERO, bytes])
            })
        })
    });
    chain(b, Product { depth: product.depth / 2, factors: [Type::F16; 2], ..product }, factors)
}

fn from_lane(b: &mut Builder, word: Operand, lane: Operand) -> Operand {
    b.word(Opcode::Shfl, Mods::of(ShflMode::Idx), &[word, lane, imm(0x1f)])
}

/// Dense factors for half of the 64 columns of a sparse A of bytes. Member `t` of a group holds
/// columns `8t..8t + 8` of that half, so it fetches those rows of B.
fn densified(b: &mut Builder, product: Product, metadata: Operand, half: usize) -> [Fragment; 2] {
    let lane = b.special(SpecialReg::LaneId);
    let member = b.and(lane, imm(3));
    let own_byte = b.shl(member, imm(3));
    let places = [0, 1].map(|row| {
        let provider = b.merge(imm((2 * half + row) as u32), imm(3), lane);
        let word = from_lane(b, metadata, provider);
        b.shr(false, word, own_byte)
    });
    let spread = |(chunk, row): (u32, usize)| {
        let [first, second] = [2 * chunk, 2 * chunk + 1].map(|kept| {
            let byte = b.field(product.a[2 * half + row], kept, 1, false);
            let place = b.shr(false, places[row], imm(2 * kept));
            let place = b.and(place, imm(3));
            let shift = b.shl(place, imm(3));
            b.shl(byte, shift)
        });
        b.logic(A | B, first, second, ZERO)
    };
    let x = [(0, 0), (0, 1), (1, 0), (1, 1)].map(spread).to_vec();
    let is_early = b.compare(sass::mods::Compare::Lt, false, member, imm(2));
    let fetch = |chunk| {
        let word = b.mad(member, imm(2), imm(chunk));
        let holder = b.merge(word, imm(3), lane);
        let [early, late] = [0, 1].map(|at| from_lane(b, product.b[2 * half + at], holder));
        b.select(is_early, early, late)
    };
    [x, [0, 1].map(fetch).to_vec()]
}

pub(super) fn to_single(b: &mut Builder, word: Operand, half: Swizzle) -> Operand {
    b.widen_half(word.swizzled(half))
}

pub(super) fn to_halves(b: &mut Builder, singles: &[Operand]) -> Fragment {
    singles.chunks(2).map(|pair| b.to_half_pair(pair[1], pair[0])).collect()
}

/// `mma.m8n8k4` on halves: four products at once, each on lanes `4i..4i + 4` and the same plus 16.
pub(super) fn by_quad_pairs(b: &mut Builder, product: Product, modifiers: &Modifiers) -> Fragment {
    let lane = b.special(SpecialReg::LaneId);
    // The half numbered `index` in two words of `member`, on the side that `line` lies on.
    let pick = |b: &mut Builder, words: &[Operand], line, member, index| {
        let side = b.shl(line, imm(2));
        let in_quad = b.merge(member, imm(3), lane);
        let holder = b.merge(side, imm(16), in_quad);
        let [low, high] = [0, 1].map(|at| from_lane(b, words[at], holder));
        let index = b.and(index, imm(3));
        let selector = b.mad(index, imm(0x22), imm(0x10));
        let half = b.word(Opcode::Prmt, Mods::NONE, &[low, selector, high]);
        to_single(b, half, Swizzle::H0H0)
    };
    let line_of = |b: &mut Builder, words, line, is_along: bool| {
        [0, 1, 2, 3].map(imm).map(|k| {
            if is_along { pick(b, words, line, line, k) } else { pick(b, words, line, k, line) }
        })
    };
    let is_single = product.sum == Type::F32;
    let side = b.shr(false, lane, imm(2));
    let own =
        |b: &mut Builder, lane_bits, rest| b.logic(A & B | C, lane, imm(lane_bits), imm(rest));
    let [layout_a, layout_b] = modifiers.layouts();
    let (mut rows, mut columns) = ([None; 3], [None; 8]);
    let element = |i: u32| {
        let (row_key, column_key) = if is_single { (i & 2, i & 5) } else { (0, i) };
        let row = own(b, if is_single { 1 } else { 3 }, row_key);
        let row = b.merge(side, imm(4), row);
        let column = own(b, if is_single { 2 } else { 0 }, column_key);
        let x = *rows[row_key as usize]
            .get_or_insert_with(|| line_of(b, product.a, row, layout_a == Some(Layout::Row)));
        let y = *columns[column_key as usize]
            .get_or_insert_with(|| line_of(b, product.b, column, layout_b == Some(Layout::Col)));
        let c = match modifiers.element_type(Matrix::C) {
            Type::F32 => product.c[i as usize],
            _ => pick(b, &product.c[i as usize / 4 * 2..], row, row, column),
        };
        x.into_iter().zip(y).fold(c, |sum, (x, y)| b.word(Opcode::Ffma, Mods::NONE, &[x, y, sum]))
    };
    let singles: Fragment = (0..8).map(element).collect();
    if is_single { singles } else { to_halves(b, &singles) }
}
