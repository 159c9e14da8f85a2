//! Correctly rounded square roots.
//!
//! From `y ≈ 1/sqrt(a)` come `g = a y` and `h = y/2`. When they have over half the digits right,
//! the unrounded `g + (a - g²) h` is within a small fraction of an ulp of the root.
//!
//! - To nearest, the answer is one of its two roundings, and the upper one exactly if `a` exceeds
//!   their product (Tuckerman's test), whose sign a fused multiply-add gets right.
//! - In a directed mode, its rounding to nearest is a neighbour of the root, or the root itself.
//!   A second step, rounded as asked, adds less than an ulp with the right sign.

use ir::Operand;
use sass::mods::{Compare, Ftz, Round};
use sass::{Mods, Opcode};

use super::math::{Math, Number, absolute, negated, power_of_two};

/// `sqrt(a)`. Only f32 can `flush` subnormals.
pub(super) fn square_root(math: &mut Math, a: Number, round: Round, flush: bool) -> Number {
    let (usual, near) = refine(math, a, round);
    // A smaller root's residual could lose digits. Zero, infinite and negative inputs give NaN.
    let least = power_of_two(math.by_precision(-50, -450));
    let valid = math.reaches(near, least, Operand::TRUE);
    math.or_else(valid, usual, |math| {
        let exponent = math.by_precision(32, 128);
        let mods = Mods::NONE.with_if(flush, Ftz);
        let large = math.mul_with(mods, a, math.constant(power_of_two(2 * exponent)));
        let (root, _) = refine(math, large, round);
        let root = math.mul(root, math.constant(power_of_two(-exponent)));
        // True of both zeros and of positive infinity.
        let own_root = math.compare_with(mods.with(Compare::Eq), absolute(large), a, Operand::TRUE);
        math.select(own_root, large, root)
    })
}

/// The rounded root, and a neighbour of it that is ready sooner.
fn refine(math: &mut Math, a: Number, round: Round) -> (Number, Number) {
    let (estimate, half_reciprocal) = estimates(math, a);
    let step = |math: &mut Math, from, residual, round| {
        math.fma_with(Mods::of(round), residual, half_reciprocal, from)
    };
    let residual = math.fma(negated(estimate), estimate, a);
    if round != Round::Rn {
        let near = step(math, estimate, residual, Round::Rn);
        let residual = math.fma(negated(near), near, a);
        return (step(math, near, residual, round), near);
    }
    let [lower, upper] = [Round::Rm, Round::Rp].map(|round| step(math, estimate, residual, round));
    let excess = math.fma(negated(lower), upper, a);
    // The top word of an f64 this far from the ends of the range has its sign as an f32.
    let sign = [math.top(excess), Operand::ZERO];
    let above_midpoint = math.b.test(Opcode::Fsetp, Mods::of(Compare::Gt), &sign);
    (math.select(above_midpoint, upper, lower), lower)
}

/// `sqrt(a)` and `0.5 / sqrt(a)`, to 21 bits for f32 and 35 for f64.
fn estimates(math: &mut Math, a: Number) -> (Number, Number) {
    let seed = math.root_seed(a);
    let half = math.constant(0.5);
    if !math.is_double() {
        // The seed takes a subnormal for zero, so the product must too, to give a NaN.
        return (math.mul_with(Mods::of(Ftz), a, seed), math.mul(seed, half));
    }
    let estimate = math.mul(a, seed);
    let halving = [seed[1], Operand::imm((1u32 << 20).wrapping_neg()), Operand::ZERO];
    let half_seed = [seed[0], math.b.word(Opcode::Iadd3, Mods::NONE, &halving)];
    let error = math.fma(negated(estimate), half_seed, half);
    (math.fma(estimate, error, estimate), math.fma(half_seed, error, half_seed))
}
