//! Why an instruction has no encoding, or a word no meaning.

use std::fmt;

use crate::{Chip, Mods, Opcode, Operand};

/// An instruction that the hardware cannot express.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EncodeError {
    /// The opcode takes no such modifiers, or not together.
    Modifiers { opcode: Opcode, mods: Mods },
    /// Other chips may have the instruction, but not this one.
    Chip { opcode: Opcode, chip: Chip },
    /// The opcode takes more or fewer operands.
    OperandCount { opcode: Opcode, dsts: usize, srcs: usize },
    /// One operand is at fault. `role` is "destination", "source" or "guard".
    Operand {
        opcode: Opcode,
        role: &'static str,
        index: usize,
        operand: Operand,
        why: &'static str,
    },
    /// The scheduling information is at fault.
    Control { opcode: Opcode, why: &'static str },
}

impl fmt::Display for EncodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Modifiers { opcode, mods } => {
                write!(f, "{opcode:?} does not take the modifiers {:#x}", mods.bits())
            }
            Self::Chip { opcode, chip } => write!(f, "{chip} has no such {}", opcode.name()),
            Self::OperandCount { opcode, dsts, srcs } => {
                write!(f, "{opcode:?} does not take {dsts} destinations and {srcs} sources")
            }
            Self::Operand { opcode, role, index, operand, why } => {
                write!(f, "{role} {index} of {opcode:?}, {:?}, {why}", operand.kind)
            }
            Self::Control { opcode, why } => write!(f, "{opcode:?}: {why}"),
        }
    }
}

impl std::error::Error for EncodeError {}

/// A word that the instruction table does not describe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecodeError {
    /// No form has this word's opcode and modifiers.
    UnknownForm { word: u128 },
    /// The form is known, but it does not account for `bits`.
    UnexplainedBits { word: u128, opcode: Opcode, bits: u128 },
    /// The fields decode to an instruction that is not legal.
    Illegal { word: u128, cause: EncodeError },
}

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownForm { word } => write!(f, "unknown instruction {word:#034x}"),
            Self::UnexplainedBits { word, opcode, bits } => {
                write!(f, "{opcode:?} {word:#034x} has the unexplained bits {bits:#x}")
            }
            Self::Illegal { word, cause } => write!(f, "illegal instruction {word:#034x}: {cause}"),
        }
    }
}

impl std::error::Error for DecodeError {}

/// Text that spells no instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ParseError {
    Opcode(String),
    /// The opcode has no such suffixes, or not in this order.
    Modifiers(String),
    /// `column` counts bytes from 0.
    Expected {
        column: usize,
        wanted: &'static str,
    },
    Illegal(EncodeError),
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Opcode(name) => write!(f, "there is no instruction {name:?}"),
            Self::Modifiers(text) => write!(f, "{text:?} has wrong, missing or misplaced suffixes"),
            Self::Expected { wanted, .. } => write!(f, "expected {wanted}"),
            Self::Illegal(cause) => cause.fmt(f),
        }
    }
}

impl std::error::Error for ParseError {}
