//! Sets of the registers of one file.

use std::ops::{BitAnd, BitOr, Not};

const EVEN_BITS: u64 = u64::MAX / 3;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct RegisterSet([u64; 4]);

/// Sets change as wholes, since a processor stalls when it reads one of which a word was just written.
static SINGLES: [RegisterSet; 256] = {
    let (mut sets, mut register) = ([RegisterSet::EMPTY; 256], 0);
    while register < sets.len() {
        sets[register].0[register / 64] = 1 << (register % 64);
        register += 1;
    }
    sets
};

impl RegisterSet {
    pub const EMPTY: RegisterSet = RegisterSet([0; 4]);
    pub const EVEN: RegisterSet = RegisterSet([EVEN_BITS; 4]);

    /// The first `count` registers.
    pub fn below(count: u32) -> RegisterSet {
        RegisterSet([0, 64, 128, 192].map(|first| match count.saturating_sub(first) {
            bits @ 0..64 => (1 << bits) - 1,
            _ => u64::MAX,
        }))
    }

    pub fn contains(&self, register: u8) -> bool {
        self.0[register as usize / 64] >> (register % 64) & 1 != 0
    }

    pub fn insert(&mut self, register: u8) {
        *self = *self | SINGLES[register as usize];
    }

    pub fn remove(&mut self, register: u8) {
        *self = *self & !SINGLES[register as usize];
    }

    pub fn len(&self) -> u32 {
        self.0.iter().map(|word| word.count_ones()).sum()
    }

    /// The other register of each one's aligned pair.
    pub fn partners(&self) -> RegisterSet {
        RegisterSet(self.0.map(|word| (word & EVEN_BITS) << 1 | word >> 1 & EVEN_BITS))
    }

    pub fn iter(mut self) -> impl Iterator<Item = u8> {
        let mut word = 0;
        std::iter::from_fn(move || {
            while *self.0.get(word)? == 0 {
                word += 1;
            }
            let bit = self.0[word].trailing_zeros();
            self.0[word] &= self.0[word] - 1;
            Some(word as u8 * 64 + bit as u8)
        })
    }
}

impl BitAnd for RegisterSet {
    type Output = RegisterSet;

    fn bitand(self, other: RegisterSet) -> RegisterSet {
        RegisterSet([0, 1, 2, 3].map(|word| self.0[word] & other.0[word]))
    }
}

impl BitOr for RegisterSet {
    type Output = RegisterSet;

    fn bitor(self, other: RegisterSet) -> RegisterSet {
        RegisterSet([0, 1, 2, 3].map(|word| self.0[word] | other.0[word]))
    }
}

impl Not for RegisterSet {
    type Output = RegisterSet;

    fn not(self) -> RegisterSet {
        RegisterSet(self.0.map(|word| !word))
    }
}
