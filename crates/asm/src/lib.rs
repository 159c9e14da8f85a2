//! Internal to warpsmith: a complete text form of a cubin, and its assembler.
//!
//! The text lists every section, symbol and relocation under its ELF index, so nothing that refers to
//! one by number can go stale. Offsets into code are labels, so instructions can be added and removed;
//! where code holds an offset in a way that [`dump()`] cannot trace, that offset is pinned.
//! `docs/machine-code.md` describes the format.

mod assemble;
mod check;
mod code;
mod controls;
mod dump;
mod file;
mod places;
mod source;

use std::fmt;

pub use assemble::assemble;
pub use dump::dump;

/// The version of the text form. Every later release reads it.
const VERSION: u64 = 1;
/// The largest cubin that is written.
const MOST_FILE_BYTES: u64 = 4 << 30;
/// The label of offset 0, in every section with code.
const START: &str = "start";

/// Blackwell's cubins hold their code a second time, in a form that an edit would leave stale.
fn editable_chip(number: u32) -> Result<sass::Chip, Error> {
    sass::Chip::from_number(number).filter(|chip| !chip.is_blackwell()).ok_or_else(|| {
        Error::new(format!(
            "the code is for sm_{number}; only sm_75, sm_80, sm_86, sm_89 and sm_90 can be edited"
        ))
    })
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Fills in missing control codes, and strengthens those that are too weak.
    pub recompute: bool,
    /// Refuses code with a hazard, or with more registers than it declares.
    pub check: bool,
}

/// What is wrong, and where in the text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// From 1; 0 if no line is at fault.
    pub line: usize,
    /// In bytes from 1; 0 if the whole line is at fault.
    pub column: usize,
    pub message: String,
}

impl Error {
    fn new(message: impl ToString) -> Self {
        Self { line: 0, column: 0, message: message.to_string() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => f.write_str(&self.message),
            line => write!(f, "line {line}: {}", self.message),
        }
    }
}

impl std::error::Error for Error {}

impl From<cubin::Error> for Error {
    fn from(error: cubin::Error) -> Self {
        Self::new(error)
    }
}
