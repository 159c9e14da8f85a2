//! Hopper. The signatures are final; the table that answers them is not here yet.

pub mod abi;
pub mod timing;

use crate::{DecodeError, EncodeError, Instruction, Mods, Opcode};

/// What a source may be, apart from a register of the opcode's own datapath.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Accepts {
    /// Any 32-bit immediate.
    pub imm: bool,
    pub constant: bool,
    /// A uniform register, or a uniform predicate in place of a predicate.
    pub uniform: bool,
    pub neg: bool,
    pub abs: bool,
    /// At most one source with this set may be an immediate, a constant or (on the vector
    /// datapath) a uniform register.
    pub shared_slot: bool,
}

/// The instruction's word.
pub fn encode(instruction: &Instruction) -> Result<u128, EncodeError> {
    Err(EncodeError::Modifiers { opcode: instruction.opcode, mods: instruction.mods })
}

/// The instruction that a word holds.
pub fn decode(word: u128) -> Result<Instruction, DecodeError> {
    Err(DecodeError::UnknownForm { word })
}

/// nvdisasm's text for the instruction at `address`, without the closing semicolon.
pub fn print(instruction: &Instruction, address: u64) -> String {
    format!("{address:x} {instruction:?}")
}

/// What source `index` may be.
pub fn accepts(_opcode: Opcode, _mods: Mods, _index: usize) -> Accepts {
    Accepts::default()
}

/// The registers that destination `index` spans.
pub fn dst_width(_opcode: Opcode, _mods: Mods, _index: usize) -> u8 {
    1
}

/// The registers that source `index` spans.
pub fn src_width(_opcode: Opcode, _mods: Mods, _index: usize) -> u8 {
    1
}

/// Whether source `index`, when a general register, takes a reuse flag.
pub fn can_reuse(_opcode: Opcode, _index: usize) -> bool {
    false
}

/// Whether the opcode runs on the uniform datapath, so that its guard is a uniform predicate.
pub fn is_uniform(_opcode: Opcode) -> bool {
    false
}
