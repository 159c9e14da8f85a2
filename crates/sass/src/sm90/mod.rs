//! Hopper: one instruction table, and the encoder, decoder, printer and legality rules that read it.

pub mod abi;
mod decode;
mod encode;
mod form;
mod legality;
mod number;
mod print;
mod table;
mod template;
#[cfg(test)]
mod tests;
pub mod timing;

pub use decode::decode;
pub use encode::encode;
pub use legality::{Accepts, accepts, alignment, can_reuse, dst_width, is_uniform, src_width};
pub use print::print;
pub use template::Template;
