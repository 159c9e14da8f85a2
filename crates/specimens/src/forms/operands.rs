//! Edge and random operands. A value depends only on its kind, its position and its row.

use launch::splitmix64;

use super::kind::{Class, Format, Kind, ones};

/// Constants that compilers treat specially.
const DIVISORS: [i64; 16] = [
    1,
    2,
    3,
    7,
    10,
    641,
    -1,
    -7,
    -16,
    1000,
    0x7fff,
    1_000_000_007,
    1 << 30,
    1 << 31,
    1 << 40,
    i64::MIN,
];
const COUNTS: [u64; 16] = [0, 1, 5, 8, 15, 16, 17, 24, 31, 32, 33, 45, 63, 64, 70, 255];

/// A stream of random numbers.
pub struct Random(pub u64);

impl Random {
    pub fn draw(&mut self) -> u64 {
        self.0 = splitmix64(self.0);
        self.0
    }

    pub fn below(&mut self, bound: u64) -> u64 {
        self.draw() % bound
    }

    /// Small, near a power of two, of any magnitude or uniform; a quarter are complemented.
    fn integer(&mut self, bits: u32) -> u64 {
        let value = match self.below(4) {
            0 => self.below(4),
            1 => ((1u64 << self.below(bits.into())) + self.below(5)).wrapping_sub(2),
            2 => (self.draw() & ones(bits)) >> self.below(bits.into()),
            _ => self.draw(),
        };
        (if self.below(4) == 0 { !value } else { value }) & ones(bits)
    }

    /// Weighted towards the ends of the range, the range of integers, and short fractions.
    pub fn float(&mut self, format: Format) -> u64 {
        let Format { exponent_bits, fraction_bits } = format;
        let (top, bias) = (ones(exponent_bits), format.bias());
        let exponent = match self.below(8) {
            0 => self.below(2),
            1 => self.below(u64::from(fraction_bits) + 8),
            2 => top - self.below(3),
            3 | 4 => bias - 2 + self.below(5),
            5 if top > 31 => bias - 26 + self.below(92),
            6 if top > 255 => bias - 152 + self.below(290),
            _ => self.below(top + 1),
        };
        let fraction = match self.below(4) {
            0 => 0,
            1 => self.draw() << self.below(u64::from(fraction_bits) + 1),
            2 => self.integer(fraction_bits),
            _ => self.draw(),
        };
        (self.below(2) << exponent_bits | exponent & top) << fraction_bits
            | fraction & ones(fraction_bits)
    }

    fn lane(&mut self, kind: Kind, row: usize) -> u64 {
        // Votes and matches need warps whose lanes agree.
        let warp_agrees = row / 32 % 4 == 1;
        let bits = kind.lane_bits;
        match kind.class {
            // The upper half of an 8-bit value's register must not matter.
            Class::Integer if kind.lanes == 1 => self.integer(kind.register_bits()),
            Class::Integer => self.integer(bits),
            Class::Float(format) => self.float(format),
            Class::Predicate if warp_agrees => row as u64 / 128 % 2,
            Class::Predicate => self.below(2),
            Class::Divisor => self.integer(bits).max(1),
            Class::Few => {
                let change =
                    [0, 1, 1 << (bits - 1)][if warp_agrees { 0 } else { self.below(3) as usize }];
                splitmix64(0) & ones(bits) ^ change
            }
            Class::Shift if self.below(8) == 0 => self.integer(32),
            Class::Count | Class::Shift => {
                let bound = [34, 66, 256][self.below(3) as usize];
                self.below(bound)
            }
            Class::Lane => self.below(64),
            Class::Bit => self.below(32),
            Class::Step => {
                ((self.below(33) >> self.below(4)) as i32 * [1, -1][self.below(2) as usize]) as u32
                    as u64
            }
            Class::Segment => {
                (32 - (1 << self.below(6))) << 8 | [0, 31, self.below(32)][self.below(3) as usize]
            }
        }
    }
}

/// The value of the source at `position` in a row. In some rows, all sources are equal.
pub fn operand(kind: Kind, position: usize, row: usize) -> u64 {
    let position = if splitmix64(row as u64).is_multiple_of(16) { 0 } else { position };
    let mut random = Random(splitmix64((position as u64 + 1) << 56 | row as u64));
    (0..kind.lanes).fold(0, |word, lane| word | random.lane(kind, row) << (lane * kind.lane_bits))
}

/// Whether a kind has a list of 16 constants, all of which deserve a try.
pub fn has_special_constants(kind: Kind) -> bool {
    matches!(kind.class, Class::Divisor | Class::Count | Class::Shift)
}

/// The value of an immediate or uniform source in one round. `salt` varies them from case to case.
pub fn constant(kind: Kind, position: usize, round: usize, salt: u64) -> u64 {
    // An odd stride visits the whole list, and pairs two counts in different ways.
    let listed = (round * (2 * position + 1) + salt as usize % 16 * position) % 16;
    let drawn = operand(kind, position, (salt >> 40) as usize + 37 * round) & ones(kind.bits());
    match (kind.class, round) {
        (Class::Divisor, _) => {
            Some(DIVISORS[listed] as u64 & ones(kind.bits())).filter(|&d| d != 0).unwrap_or(drawn)
        }
        (Class::Count | Class::Shift, _) => COUNTS[listed],
        (Class::Integer, 0..3) if salt >> position & 1 == 0 => [0, 1, ones(kind.bits())][round],
        (Class::Float(format), 0..3) if kind.lanes == 1 => {
            let magnitude = [0, format.bias(), format.bias() + 1][round] << format.fraction_bits;
            magnitude | (salt >> (position + round) & 1) << (kind.lane_bits - 1)
        }
        _ => drawn,
    }
}
