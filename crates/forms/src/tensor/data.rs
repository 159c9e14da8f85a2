//! The inputs of the tensor forms.

use launch::splitmix64;
use ptx::Type;

/// Sparsity metadata whose indices ascend.
const ORDERED_PAIRS: [u64; 6] = [0x4, 0x8, 0x9, 0xc, 0xd, 0xe];
const WHOLE_TF32: [u64; 2] = [0x4, 0xe];

/// What a run of bytes holds.
#[derive(Clone, Copy)]
pub enum Contents {
    Elements(Type),
    /// For a sparse matrix of this type.
    Metadata(Type),
}

/// A whole number from -3 to 3 in a float format with these fields.
fn small_float(random: u64, exponent_bits: u32, fraction_bits: u32) -> u64 {
    let (sign, one) = (random >> 2 & 1, (1 << (exponent_bits - 1)) - 1);
    let magnitude = match random & 3 {
        0 => return 0,
        1 => one << fraction_bits,
        two_or_three => (2 * (one + 1) + two_or_three % 2) << (fraction_bits - 1),
    };
    sign << (exponent_bits + fraction_bits) | magnitude
}

impl Contents {
    fn bits(self) -> usize {
        match self {
            Self::Elements(ty) => ty.bits().max(8) as usize,
            Self::Metadata(_) => 8,
        }
    }

    fn element(self, random: u64) -> u64 {
        let pair = |codes: &[u64]| {
            let [low, high] = [0, 32].map(|at| codes[(random >> at) as u32 as usize % codes.len()]);
            high << 4 | low
        };
        match self {
            Self::Metadata(Type::Tf32) => pair(&WHOLE_TF32),
            Self::Metadata(_) => pair(&ORDERED_PAIRS),
            Self::Elements(Type::E4m3) => small_float(random, 4, 3),
            Self::Elements(Type::E5m2) => small_float(random, 5, 2),
            Self::Elements(Type::F16) => small_float(random, 5, 10),
            Self::Elements(Type::F16x2) => {
                small_float(random, 5, 10) << 16 | small_float(random >> 8, 5, 10)
            }
            Self::Elements(Type::Bf16) => small_float(random, 8, 7),
            Self::Elements(Type::F32 | Type::Tf32) => small_float(random, 8, 23),
            // Doubles are summed in order and so need not be exact, which shows the rounding.
            Self::Elements(Type::F64) => (random as i64 as f64 / 2f64.powi(60)).to_bits(),
            // Half lie near a limit, where sums wrap or saturate.
            Self::Elements(Type::S32) if random >> 63 != 0 => 0x7fff_ff00 + (random & 0x1ff),
            Self::Elements(_) => random,
        }
    }

    pub fn generate(self, bytes: usize, seed: u64) -> impl Iterator<Item = u8> {
        let elements = (splitmix64(seed) >> 1..).map(move |index| self.element(splitmix64(index)));
        elements
            .flat_map(move |bits| bits.to_le_bytes().into_iter().take(self.bits() / 8))
            .take(bytes)
    }
}
