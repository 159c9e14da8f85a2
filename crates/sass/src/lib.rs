//! Internal to warpsmith: machine instructions, their encodings and their timing.
//!
//! The types at the root describe an instruction apart from its bits. [`sm90`] holds Hopper's
//! instruction table and all that derives from it. The other [`Chip`]s are differences from that table.

mod chip;
mod control_text;
mod error;
mod instruction;
pub mod mods;
mod opcode;
pub mod sm90;
mod special_reg;

pub use arrayvec::ArrayVec;
pub use chip::Chip;
pub use error::{DecodeError, EncodeError, ParseError};
pub use instruction::{Control, Instruction, Operand, OperandKind, PT, RZ, Swizzle, URZ};
pub use mods::Mods;
pub use opcode::Opcode;
pub use special_reg::SpecialReg;
