//! Correctly rounded division and reciprocals.
//!
//! From `y ≈ 1/d` comes `q = a y`, and each step `q += (a - d q) y` multiplies the error by that
//! of `y`. The fused residual `a - d q` is exact once `q` is within an ulp.
//!
//! - To nearest, one step is enough if `y` is the correctly rounded reciprocal (Markstein's
//!   theorem): its error is then less than the distance that any quotient keeps from a midpoint.
//! - In a directed mode, one step to nearest gives a neighbour of the quotient, or the quotient
//!   itself. A second, rounded as asked, adds less than an ulp with the right sign.
//!
//! Both need operands clear of the ends of the exponent range. That is checked afterwards, since
//! every overflow, infinity and zero or subnormal divisor ends in a NaN.

use ir::Operand;
use ptx::Type;
use sass::mods::{Compare, DstType, Ftz, High, Lut, Right, Round, SrcType};
use sass::{Mods, Opcode};

use super::convert::double_to_single;
use super::math::{Math, Number, absolute, narrow, negated, power_of_two};

/// `a / d`. Only f32 can `flush` subnormals.
pub(super) fn divide(math: &mut Math, a: Number, d: Number, round: Round, flush: bool) -> Number {
    // The reciprocals of these divisors are normal.
    let limit = power_of_two(math.by_precision(126, 1022));
    let known = math.known(d).filter(|d| (1.0 / limit..=limit).contains(&d.abs()));
    let reciprocal = match known {
        // Rounding an f32 reciprocal through f64 is harmless: it has over twice the digits.
        Some(d) => math.constant(1.0 / d),
        None => reciprocal(math, d, round),
    };
    if known.is_some_and(|d| d.to_bits() << 12 == 0) {
        return math.mul_with(Mods::of(round).with_if(flush, Ftz), a, reciprocal);
    }
    let (estimate, usual) = refine(math, a, d, reciprocal, round);

    // Below these a residual or the estimate could lose digits.
    let least_numerator = power_of_two(math.by_precision(-100, -967));
    let numerator_is_large = match math.known(a) {
        Some(a) if a.abs() >= least_numerator => Operand::TRUE,
        _ => math.reaches(a, least_numerator, Operand::TRUE),
    };
    let valid = math.reaches(usual, 2.0 / limit, numerator_is_large);
    let general = |math: &mut Math| {
        if math.is_double() {
            rescaled(math, a, d, round)
        } else {
            widened(math, a, d, round, flush)
        }
    };
    math.or_else(valid, usual, |math| {
        if numerator_is_large == Operand::TRUE {
            return general(math);
        }
        // Zero numerators are common enough for a short cut. This holds only if both are zero.
        let zero = math.compare(absolute(a), Compare::Le, negated(absolute(estimate)));
        math.or_else(zero, estimate, general)
    })
}

/// `1 / d`: correctly rounded when `round` is to nearest, and otherwise within two ulps.
///
/// With `e = 1 - d y`, the reciprocal is `y (1 + e + e² + ...)`. The hard divisor has a mantissa
/// of all ones, whose reciprocal lies just above a midpoint; rounding up early carries it over.
fn reciprocal(math: &mut Math, d: Number, round: Round) -> Number {
    let one = math.constant(1.0);
    let up = Mods::of(Round::Rp);
    let cubic_step = |math: &mut Math, d, series_mods, sum_mods| {
        let seed = math.reciprocal_seed(d);
        let error = math.fma(negated(d), seed, one);
        let series = math.fma_with(series_mods, error, error, error);
        math.fma_with(sum_mods, seed, series, seed)
    };
    match (math.is_double(), round) {
        // A test below tries every mantissa with every seed that is within an ulp.
        (false, Round::Rn) => cubic_step(math, d, up, Mods::NONE),
        (false, _) => math.reciprocal_seed(d),
        (true, Round::Rn) => {
            // A reciprocal keeps 2^-106 from a midpoint. From the neighbour above it, a Newton
            // step falls short by e², which is less.
            let above = cubic_step(math, absolute(d), Mods::NONE, up);
            let error = math.fma(negated(absolute(d)), above, one);
            let magnitude = math.fma(above, error, above);
            math.copy_sign(magnitude, d)
        }
        (true, _) => cubic_step(math, d, Mods::NONE, Mods::NONE),
    }
}

/// The first estimate of `a / d`, and the rounded quotient.
fn refine(
    math: &mut Math,
    a: Number,
    d: Number,
    reciprocal: Number,
    round: Round,
) -> (Number, Number) {
    let inverts = math.known(a) == Some(1.0);
    let estimate = if inverts { reciprocal } else { math.mul(a, reciprocal) };
    let step = |math: &mut Math, quotient, round| {
        let residual = math.fma(negated(d), quotient, a);
        math.fma_with(Mods::of(round), residual, reciprocal, quotient)
    };
    let quotient = match round {
        Round::Rn if inverts => estimate,
        Round::Rn => step(math, estimate, round),
        _ => {
            let near = step(math, estimate, Round::Rn);
            step(math, near, round)
        }
    };
    (estimate, quotient)
}

/// `quotient`, unless it is zero or NaN. In the routines below only zero, infinite and NaN
/// operands cause that, and for those the numerator times the seed, `special`, is right.
fn unless_special(math: &mut Math, quotient: Number, special: Number) -> Number {
    let ordinary = math.compare(quotient, Compare::Ne, math.constant(0.0));
    math.select(ordinary, quotient, special)
}

/// Any f32 quotient, through f64.
///
/// The seed is so short that the estimate and its error are exact, and three terms of the series
/// leave under 2^-69. So a quotient of 25 bits comes out exactly, while any other keeps 2^-49 from
/// those and converts as the true one would.
fn widened(math: &mut Math, a: Number, d: Number, round: Round, flush: bool) -> Number {
    let [a, d] = [a, d].map(|x| {
        let x = if flush { math.mul_with(Mods::of(Ftz), x, math.constant(1.0)) } else { x };
        math.b.wide(Opcode::F2f, Mods::of(DstType::F64).with(SrcType::F32), &[x[0]])
    });
    let math = &mut Math::new(math.b, Type::F64);
    let seed = math.reciprocal_seed(d);
    let estimate = math.mul(a, seed);
    let error = math.fma(negated(d), seed, math.constant(1.0));
    let series = math.fma(error, error, error);
    let series = math.fma(series, error, error);
    let quotient = math.fma(estimate, series, estimate);
    let quotient = unless_special(math, quotient, estimate);
    let result = narrow(double_to_single(math.b, quotient, round, flush));
    if flush {
        return result;
    }
    // Turns any NaN into the one that all other f32 arithmetic gives.
    let math = &mut Math::new(math.b, Type::F32);
    math.mul(result, math.constant(1.0))
}

/// Any f64 quotient: that of operands moved to the middle of the range, moved back.
///
/// Moving back rounds again if the result is subnormal, which does no harm in a directed mode.
fn rescaled(math: &mut Math, a: Number, d: Number, round: Round) -> Number {
    let (a, a_factor) = centred(math, a);
    let (d, d_factor) = centred(math, d);
    let reciprocal = reciprocal(math, d, round);
    let (_, quotient) = refine(math, a, d, reciprocal, round);
    let seed = math.reciprocal_seed(d);
    let special = math.mul(a, seed);
    let quotient = unless_special(math, quotient, special);

    // The ratio of the factors may be out of range, but its square root is not.
    const TWO_BIASES: Operand = Operand::imm(2046 << 20);
    let sum = math.b.word(Opcode::Iadd3, Mods::NONE, &[d_factor, a_factor.negated(), TWO_BIASES]);
    let halved = [Operand::ZERO, Operand::imm(1), sum];
    let scale = [Operand::ZERO, math.b.word(Opcode::Shf, Mods::of(Right).with(High), &halved)];
    let twice = |math: &mut Math, x, factor| {
        let once = math.mul_with(Mods::of(round), x, factor);
        math.mul_with(Mods::of(round), once, factor)
    };
    let result = twice(math, quotient, scale);
    if round != Round::Rn {
        return result;
    }

    // An inexact quotient may have been rounded onto a midpoint of the coarser subnormal grid.
    // Markstein's step holds on that grid too, so it is taken once more, there.
    let residual = math.fma(negated(d), quotient, a);
    let inexact = math.compare(residual, Compare::Ne, math.constant(0.0));
    let bound = math.constant(f64::MIN_POSITIVE);
    let doubtful = math.compare_with(Mods::of(Compare::Le), absolute(result), bound, inexact);
    let inverse = [TWO_BIASES, scale[1].negated(), Operand::ZERO];
    let inverse = [Operand::ZERO, math.b.word(Opcode::Iadd3, Mods::NONE, &inverse)];
    let coarse = twice(math, result, inverse);
    let residual = math.fma(negated(d), coarse, a);
    let [residual, reciprocal] = [residual, reciprocal].map(|x| math.mul(x, scale));
    let corrected = math.fma(residual, reciprocal, result);
    math.select(doubtful, corrected, result)
}

/// `x` times whichever of 2^±256 and 2^±768 brings it within 2^±306, and that factor's top word.
fn centred(math: &mut Math, x: Number) -> (Number, Operand) {
    const TOP_OF_EXPONENT: u32 = 0x600 << 20;
    const LEAST_FACTOR: u32 = 0x0ff << 20;
    if let Some((value, top)) = math.known(x).filter(|x| x.is_finite()).zip(x[1].as_imm()) {
        let factor = !top & TOP_OF_EXPONENT | LEAST_FACTOR;
        let product = value * f64::from_bits(u64::from(factor) << 32);
        return (math.constant(product), Operand::imm(factor));
    }
    let srcs = [x[1], Operand::imm(TOP_OF_EXPONENT), Operand::imm(LEAST_FACTOR)];
    let factor = math.b.word(Opcode::Lop3, Mods::of(Lut(!0xf0 & 0xcc | 0xaa)), &srcs);
    (math.mul(x, [Operand::ZERO, factor]), factor)
}

#[cfg(test)]
mod tests {
    /// The three fused steps of the f32 `reciprocal`, in integers: the divisor counts units of
    /// 2^-23 and the seed units of 2^-24.
    #[test]
    fn one_cubic_step_rounds_every_f32_reciprocal() {
        for divisor in 1i128 << 23..1 << 24 {
            let nearest = ((1 << 48) / divisor as i64 + 1) / 2;
            let within_an_ulp = |seed: &i128| ((1 << 47) - divisor * seed).abs() <= divisor;
            for seed in (nearest - 1..=nearest + 1).map(i128::from).filter(within_an_ulp) {
                let error = (1 << 47) - divisor * seed;
                assert!(error.abs() < 1 << 24, "the first step is exact");
                let exact = (error << 47) + error * error;
                let dropped = (128 - exact.unsigned_abs().leading_zeros()).saturating_sub(24);
                let series = -(-exact >> dropped) << dropped;
                let sum = (seed << 94) + seed * series;
                let rounded = (sum + (1 << 93) - 1 + (sum >> 94 & 1)) >> 94;
                assert_eq!(rounded, nearest.into(), "divisor {divisor:#x}, seed {seed:#x}");
            }
        }
    }
}
