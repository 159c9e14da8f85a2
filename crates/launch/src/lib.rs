//! Internal to warpsmith: what to launch, and running it on a GPU, the emulator or the interpreter.
//!
//! A [`Plan`] comes from a launch file or from words on a command line. [`execute`] runs it on any
//! [`Machine`], and a [`Reference`] says whether the result is one that the PTX allows.
//! Failures are plain messages, since all that a caller does with one is show it.

mod compare;
mod element;
mod file;
mod fill;
mod interpreter;
mod machine;
pub mod npy;
mod plan;
mod tensor_map;
mod words;

pub use compare::{Comparison, Difference, Reference};
pub use element::Element;
pub use emu::Launch;
pub use file::Size;
pub use fill::splitmix64;
pub use interpreter::{Interpretation, Interpreter};
pub use machine::{Machine, OnGpu, Outcome, execute};
pub use plan::{Argument, Buffer, Call, MOST_BUFFER_BYTES, Parameter, Plan, Signature, Tolerance};

/// Gives the bytes of a file that a plan names.
pub type ReadFile<'a> = &'a dyn Fn(&str) -> Result<Vec<u8>>;

type Result<T = ()> = std::result::Result<T, String>;
