//! Operands whose quotient, reciprocal or root is as near as can be to where rounding changes.

use launch::splitmix64;

use super::kind::{Format, ones};
use super::operands::Random;

/// The one or two sources of `div`, `rcp` or `sqrt` in a row.
pub fn hard_operands(opcode: &str, format: Format, row: usize) -> [u64; 2] {
    let mut random = Random(splitmix64(!(row as u64)));
    match opcode {
        "div" => quotient(&mut random, format),
        "sqrt" => [square(&mut random, format), 0],
        _ => {
            // Fractions near either end have reciprocals near midpoints.
            let mask = ones(format.fraction_bits);
            let small = random.below(1 << (format.fraction_bits / 2 + 2)) >> random.below(12);
            [
                random.float(format) & !mask
                    | if random.below(2) == 0 { small } else { mask - small },
                0,
            ]
        }
    }
}

/// A float with the leading digits of `integer`, and any sign and exponent.
fn with_digits(random: &mut Random, format: Format, integer: u128) -> u64 {
    let mask = ones(format.fraction_bits);
    let digits = integer.max(1) << integer.max(1).leading_zeros() >> (127 - format.fraction_bits);
    random.float(format) & !mask | digits as u64 & mask
}

/// For an odd d, q = k / d modulo 2^n makes d q - k a multiple of 2^n: that is the numerator.
/// A quarter aim at the coarser grid of a subnormal result.
fn quotient(random: &mut Random, format: Format) -> [u64; 2] {
    let mask = ones(format.fraction_bits);
    let divisor = random.float(format) | 1;
    let digits = divisor & mask | (mask + 1);
    let refine = |x: u64, _| x.wrapping_mul(2u64.wrapping_sub(digits.wrapping_mul(x)));
    let inverse = (0..5).fold(digits, refine);
    let lost = if random.below(4) == 0 { 1 + random.below(4) } else { 0 };
    let width = format.fraction_bits + 2 - lost as u32;
    let offset = 2 * random.below(4) as i64 - 3;
    let quotient = (offset as u64).wrapping_mul(inverse) & ones(width);
    let product = i128::from(digits) * i128::from(quotient) - i128::from(offset);
    let numerator = with_digits(random, format, product as u128 >> width);
    if lost == 0 {
        return [numerator, divisor];
    }
    let exponent = (divisor >> format.fraction_bits) + 1 + random.below(2);
    let exponent = exponent.wrapping_sub(format.bias() + lost) & ones(format.exponent_bits);
    [numerator & mask | exponent << format.fraction_bits, divisor]
}

/// s² - k, where s² = k modulo 2^n and k is small.
fn square(random: &mut Random, format: Format) -> u64 {
    let width = format.fraction_bits + 2;
    let offset = 8 * (random.below(1 << 14) as i128 - (1 << 13)) + 1;
    let lift = |root: i128, bit| root + (((root * root - offset) >> bit & 1) << (bit - 1));
    let root = ((3..width + 2).fold(1, lift) * [1, -1][random.below(2) as usize])
        & i128::from(ones(width));
    with_digits(random, format, (root * root - offset) as u128 >> width) & ones(format.bits() - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 1000 rows have a result within 2^-10 of a multiple of half a unit, yet inexact.
    fn near_boundaries(opcode: &str, exact: fn(f64, f64) -> f64) -> usize {
        let is_near = |&row: &usize| {
            let [a, b] = hard_operands(opcode, Format::F32, row).map(|x| Format::F32.value(x));
            let beyond = exact(a, b).to_bits() & ones(28);
            beyond != 0 && beyond.min((1 << 28) - beyond) < 1 << 19
        };
        (0..1000).filter(is_near).count()
    }

    #[test]
    fn results_lie_near_rounding_boundaries() {
        // Random operands would give about 4.
        assert!(near_boundaries("div", |a, b| a / b) > 300);
        assert!(near_boundaries("sqrt", |a, _| a.sqrt()) > 100);
    }
}
