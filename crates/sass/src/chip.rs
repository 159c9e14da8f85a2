//! The GPUs whose machine code is known.

use std::fmt;

use crate::Opcode;

/// An instruction set, named for its compute capability. Later ones compare as greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(u8)]
pub enum Chip {
    /// Turing.
    Sm75,
    /// Ampere, for data centres.
    Sm80,
    /// Ampere, for desktops.
    Sm86,
    /// Ada.
    Sm89,
    /// Hopper.
    #[default]
    Sm90,
    /// Blackwell, for data centres.
    Sm100,
    /// Blackwell, for desktops.
    Sm120,
}

impl Chip {
    /// Every chip, in order.
    pub const ALL: [Self; 7] =
        [Self::Sm75, Self::Sm80, Self::Sm86, Self::Sm89, Self::Sm90, Self::Sm100, Self::Sm120];

    /// The number in the target's name.
    pub const fn number(self) -> u32 {
        [75, 80, 86, 89, 90, 100, 120][self as usize]
    }

    pub fn from_number(number: u32) -> Option<Self> {
        Self::ALL.into_iter().find(|chip| chip.number() == number)
    }

    #[inline]
    pub const fn is_before_hopper(self) -> bool {
        (self as u8) < Self::Sm90 as u8
    }

    #[inline]
    pub const fn is_blackwell(self) -> bool {
        self as u8 > Self::Sm90 as u8
    }

    /// Whether the instruction table has the opcode for this chip.
    pub fn has(self, opcode: Opcode) -> bool {
        crate::sm90::has_opcode(self, opcode)
    }

    /// The uniform registers, without URZ.
    #[inline]
    pub const fn uniform_registers(self) -> u8 {
        if self.is_blackwell() { 80 } else { 63 }
    }
}

impl fmt::Display for Chip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}", self.number())
    }
}
