//! Hopper: one instruction table, and the encoder, decoder, printer, parser and legality rules that read it.
//!
//! The functions here are Hopper's. [`Chip`](crate::Chip) has the same as methods, for any chip.

pub mod abi;
mod decode;
pub mod effects;
mod encode;
mod form;
mod legality;
mod number;
mod parse;
mod print;
mod scanner;
mod syntax;
mod table;
mod template;
#[cfg(test)]
mod tests;
pub mod timing;

pub use decode::decode;
pub use encode::encode;
pub use legality::{Accepts, accepts, alignment, can_reuse, dst_width, is_uniform, src_width};
pub use number::push_hex_digits;
pub use parse::parse;
pub use print::{Decoded, print};
pub use scanner::Labels;
pub(crate) use table::has_opcode;
pub use template::Template;
