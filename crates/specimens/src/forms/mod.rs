//! Every supported instruction form, from `forms.txt`, with operands and a kernel to try it on.

pub mod case;
pub mod kind;
pub mod list;
pub mod operands;
mod rounding;
