//! Internal to warpsmith: tests the compiler on random kernels. `cargo xtask fuzz` drives it.
//!
//! A seed gives a kernel that ends, has no race, and computes only what PTX defines exactly. So
//! every correct compilation of it leaves the same bytes.

mod check;
mod generate;
mod program;

pub use check::{
    Failure, SETTINGS, Setting, Stage, check, compile, interpret, reduce, with_header,
};
pub use generate::generate;
pub use program::Program;
