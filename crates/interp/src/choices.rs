//! Other answers to what PTX leaves open: the order of threads, contraction and approximation.
//!
//! They exist to show how far a result can move, so they reach to the edge of what is allowed.

use std::collections::HashMap;

use ptx::{Flag, Modifiers, Opcode};

use crate::format::{Exact, Format};

/// A thread forgets its products after this many, since no compiler fuses across so much.
const MOST_PRODUCTS: usize = 4096;

/// One set of answers. The default is the plain reading.
#[derive(Clone, Copy, Debug, Default)]
pub struct Choices {
    /// 0 changes nothing, 1 and 2 are opposite extremes, and the others are random.
    pub number: u32,
    /// Whether blocks run out of order too. One that spins on an earlier block then never ends.
    pub reorder_blocks: bool,
}

/// The factors of a thread's recent products that may be fused, by the product's magnitude.
#[derive(Default)]
pub struct Products(Option<HashMap<u64, (f64, f64)>>);

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

/// About the manual's bound on the error of an approximation, for the source `a`.
fn error_bound(opcode: Opcode, modifiers: Modifiers, format: Format, a: f64, result: f64) -> f64 {
    let relative = |power: i32| result.abs() * 2f64.powi(power);
    match (opcode, format) {
        (_, Format::F16) => relative(-10),
        (_, Format::Bf16) => relative(-7),
        (_, Format::F64) => relative(if modifiers.has(Flag::Ftz) { -20 } else { -51 }),
        (Opcode::Sin | Opcode::Cos, _) => 2f64.powi(-21) * (1.0 + a.abs() / 4.0),
        (Opcode::Lg2, _) => relative(-22).max(2f64.powi(-22)),
        (Opcode::Tanh, _) => relative(-11),
        (Opcode::Div | Opcode::Ex2, _) => relative(-22),
        _ => relative(-23),
    }
}

impl Choices {
    fn hash(self, key: u64) -> u64 {
        let mix = |x: u64| (x ^ x >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        mix(mix(mix(u64::from(self.number) << 32 | 1) ^ key)) >> 11
    }

    /// From -1 to 1. Equal operands get equal errors, as they do on hardware.
    fn lean(self, a: f64, b: f64) -> f64 {
        match self.number {
            1 => 1.0,
            2 => -1.0,
            _ => self.hash(a.to_bits() ^ self.hash(b.to_bits())) as f64 / 2f64.powi(52) - 1.0,
        }
    }

    /// The numbers below `count`, each once.
    pub(crate) fn order(self, count: u64) -> impl Iterator<Item = u64> {
        let (mut next, stride) = match self.number {
            0 => (0, 1),
            1 => (count - 1, count - 1),
            _ => {
                let mut strides = self.hash(!count) % count..;
                let stride = strides.find(|&n| greatest_common_divisor(n, count) == 1);
                (self.hash(count) % count, stride.unwrap_or(1))
            }
        };
        (0..count).map(move |_| {
            let current = next;
            next += stride;
            next -= if next >= count { count } else { 0 };
            current
        })
    }

    /// What to round in place of `exact`, the plain meaning of an instruction with source `a`.
    pub(crate) fn vary(
        self,
        (opcode, modifiers, format): (Opcode, Modifiers, Format),
        a: f64,
        exact: Exact,
        products: &mut Products,
    ) -> Exact {
        if self.number == 0 {
            return exact;
        }
        if modifiers.has(Flag::Approx) || modifiers.has(Flag::Full) {
            let result = f64::from_bits(Format::F64.round_to_nearest(exact));
            let error = self.lean(a, result) * error_bound(opcode, modifiers, format, a, result);
            return if result.is_normal() { Exact::Value(result + error) } else { exact };
        }
        let products = products.0.get_or_insert_default();
        match exact {
            _ if modifiers.rounding().is_some() => exact,
            Exact::Product(a, b) => {
                if products.len() == MOST_PRODUCTS {
                    products.clear();
                }
                let magnitude = format.value(format.round_to_nearest(exact)).abs();
                products.insert(magnitude.to_bits(), (a.abs(), b.abs()));
                exact
            }
            Exact::Sum(a, b) => {
                let factors =
                    |x: f64| products.get(&x.abs().to_bits()).map(|&(p, q)| (p.copysign(x), q));
                self.contract([a, b], [factors(a), factors(b)])
            }
            _ => exact,
        }
    }

    /// A matrix product's sum, in which each term may lose what lies over `digits` below the whole.
    pub(crate) fn sum(self, terms: impl Iterator<Item = f64> + Clone, digits: i32) -> f64 {
        let exact: f64 = terms.clone().sum();
        if self.number == 0 || !exact.is_finite() {
            return exact;
        }
        let magnitude = terms.clone().map(f64::abs).sum::<f64>().max(f64::MIN_POSITIVE);
        let unit = libm::exp2(libm::log2(magnitude).ceil() - f64::from(digits));
        let lost: f64 = terms.map(|term| term.abs() % unit).sum();
        exact + self.lean(exact, magnitude) * lost
    }

    fn contract(self, [a, b]: [f64; 2], factors: [Option<(f64, f64)>; 2]) -> Exact {
        match (self.number, factors) {
            (1, [Some((p, q)), _]) | (2, [Some((p, q)), None]) => Exact::Fused(p, q, b),
            (1 | 2, [_, Some((p, q))]) => Exact::Fused(p, q, a),
            (_, [None, None]) => Exact::Sum(a, b),
            // Which sums a compiler fuses cannot be guessed, so each gets back up to twice what its
            // products lost in rounding, in either direction.
            _ => {
                let lost = |x: f64, (p, q): (f64, f64)| 2.0 * self.lean(p, q) * p.mul_add(q, -x);
                let regained =
                    factors[0].map_or(0.0, |f| lost(a, f)) + factors[1].map_or(0.0, |f| lost(b, f));
                let (sum, [large, small]) =
                    (a + b, if a.abs() < b.abs() { [b, a] } else { [a, b] });
                match regained.is_finite() && regained != 0.0 && sum.is_finite() {
                    true => Exact::Value(sum + (small - (sum - large) + regained)),
                    false => Exact::Sum(a, b),
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn orders_are_permutations() {
        for (number, count) in (0..8).flat_map(|number| (1..40).map(move |count| (number, count))) {
            let mut order: Vec<_> = Choices { number, reorder_blocks: true }.order(count).collect();
            order.sort_unstable();
            assert!(order.into_iter().eq(0..count));
        }
    }
}
