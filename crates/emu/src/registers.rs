//! A warp's register files, and sets of registers.

use std::fmt;
use std::ops::{BitAnd, BitOr, Sub};

use sass::PT;

/// One value for each thread of a warp.
pub type Lanes<T = u32> = [T; 32];

/// The numbers of the bits that are set in `mask`.
pub fn lanes_of(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// The lanes among `mask` for which `test` holds.
pub fn lanes_where(mask: u32, test: impl Fn(usize) -> bool) -> u32 {
    lanes_of(mask).fold(0, |found, lane| found | u32::from(test(lane)) << lane)
}

pub fn has_lane(mask: u32, lane: usize) -> bool {
    mask >> lane & 1 != 0
}

/// A repeatable value for storage that was never written.
pub fn garbage(seed: usize) -> u32 {
    ((seed as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 29) as u32 | 0x4000_0001
}

pub struct Registers {
    pub general: Vec<Lanes>,
    pub uniform: [u32; 64],
    /// Lane masks.
    pub predicates: [u32; 8],
    pub uniform_predicates: [bool; 8],
}

impl Registers {
    pub fn new(count: usize, seed: usize) -> Self {
        let row = |register| std::array::from_fn(|lane| garbage(seed << 13 | register << 5 | lane));
        let uniform = std::array::from_fn(|i| garbage(seed + 977 * i));
        let mut predicates = std::array::from_fn(|i| garbage(seed + 31 * i).rotate_left(i as u32));
        predicates[usize::from(PT)] = u32::MAX;
        let uniform_predicates = predicates.map(|mask| mask & 0x100 != 0);
        Self { general: (0..count).map(row).collect(), uniform, predicates, uniform_predicates }
    }

    /// Drops the general registers from `count` on, or adds some full of garbage.
    pub fn resize(&mut self, count: u32) {
        self.general.truncate(count as usize);
        let rows = self.general.len()..count as usize;
        self.general.extend(rows.map(|row| std::array::from_fn(|lane| garbage(row << 5 | lane))));
    }
}

/// A register of any file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Register {
    General(u8),
    Uniform(u8),
    Predicate(u8),
    UniformPredicate(u8),
}

impl Register {
    pub fn is_uniform(self) -> bool {
        matches!(self, Self::Uniform(_) | Self::UniformPredicate(_))
    }

    fn index(self) -> usize {
        match self {
            Self::General(n) => usize::from(n),
            Self::Uniform(n) => 256 + usize::from(n),
            Self::Predicate(n) => 320 + usize::from(n),
            Self::UniformPredicate(n) => 328 + usize::from(n),
        }
    }

    fn from_index(index: usize) -> Self {
        match index {
            0..256 => Self::General(index as u8),
            256..320 => Self::Uniform((index - 256) as u8),
            320..328 => Self::Predicate((index - 320) as u8),
            _ => Self::UniformPredicate((index - 328) as u8),
        }
    }
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::General(n) => write!(f, "R{n}"),
            Self::Uniform(n) => write!(f, "UR{n}"),
            Self::Predicate(n) => write!(f, "P{n}"),
            Self::UniformPredicate(n) => write!(f, "UP{n}"),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegisterSet([u64; 6]);

impl RegisterSet {
    pub fn insert(&mut self, register: Register) {
        let index = register.index();
        self.0[index / 64] |= 1 << (index % 64);
    }

    pub fn contains(&self, register: Register) -> bool {
        let index = register.index();
        self.0[index / 64] >> (index % 64) & 1 != 0
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().fold(0, |all, word| all | word) == 0
    }

    pub fn general_only(mut self) -> Self {
        self.0[4..].fill(0);
        self
    }

    pub fn without_predicates(mut self) -> Self {
        self.0[5] = 0;
        self
    }

    pub fn highest_general(&self) -> Option<u32> {
        (0..4).rev().find_map(|i| Some(64 * i as u32 + self.0[i].checked_ilog2()?))
    }

    pub fn iter(mut self) -> impl Iterator<Item = Register> {
        std::iter::from_fn(move || {
            let word = self.0.iter().position(|&word| word != 0)?;
            let bit = self.0[word].trailing_zeros() as usize;
            self.0[word] &= self.0[word] - 1;
            Some(Register::from_index(64 * word + bit))
        })
    }
}

impl BitAnd for RegisterSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(std::array::from_fn(|i| self.0[i] & other.0[i]))
    }
}

impl Sub for RegisterSet {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(std::array::from_fn(|i| self.0[i] & !other.0[i]))
    }
}

impl BitOr for RegisterSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(std::array::from_fn(|i| self.0[i] | other.0[i]))
    }
}

/// The registers that one execution of an instruction touched. They are noted as it runs, so the
/// hazard checker does not depend on the operand widths in the instruction table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Accesses {
    /// The threads whose guard held.
    pub lanes: u32,
    pub reads: RegisterSet,
    /// The guard and the condition of a branch, which all active threads read early.
    pub conditions: RegisterSet,
    pub writes: RegisterSet,
}
