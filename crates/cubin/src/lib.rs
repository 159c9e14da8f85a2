//! The cubin file format: a plain description of a module, and its ELF form.

mod model;

pub use model::*;
