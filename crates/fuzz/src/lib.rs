//! Internal to warpsmith: tests the compiler on random kernels. `cargo xtask fuzz` drives it.
//!
//! A seed gives a kernel that ends, has no race, and computes only what PTX defines exactly. So
//! every correct compilation of it leaves the same bytes.

mod check;
mod isolated;

pub use check::{
    Failure, Outcome, SETTINGS, Setting, Stage, compare, compile, emulate, interpret, reduce,
    with_header,
};
pub use isolated::{Isolated, serve_emulator, serve_gpu};
pub use specimens::random::{Program, exact_forms, generate, generate_for, kernel_name};
