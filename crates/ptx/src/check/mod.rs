//! Checks instructions against the table of legal forms.
//!
//! A mnemonic is matched against the table once for each module. The result says what each operand
//! must be, so a later instruction with the same spelling costs one lookup.

mod forms;
mod fragments;
mod mnemonic;
mod operands;
mod slot;
mod textures;

pub use mnemonic::{Mnemonic, Mnemonics};
pub use operands::Checker;
pub use slot::{Slot, register_fits};
