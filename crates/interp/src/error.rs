//! Why a launch failed, and where.

use std::fmt;

/// The class of a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The PTX is invalid, or the driver would have refused the request.
    Launch,
    /// An access that is out of bounds, misaligned, or to the wrong state space.
    Memory,
    /// Something whose outcome PTX does not define.
    Undefined,
    /// No thread can go on.
    Deadlock,
    /// The limit on instructions or on the stack was reached.
    Runaway,
    /// The kernel executed `trap` or `brkpt`.
    Trap,
    /// Something legal that the interpreter does not model.
    Unsupported,
}

/// The thread and the instruction at fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub block: [u32; 3],
    pub thread: [u32; 3],
    /// Where the instruction's mnemonic starts in the source.
    pub offset: u32,
    /// Its line, counted from 1.
    pub line: u32,
}

/// A failure, with its cause and place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    pub place: Option<Place>,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Place { block, thread, line, .. }) = self.place {
            write!(f, "line {line}, thread {thread:?} of block {block:?}: ")?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

pub(crate) type Result<T = ()> = std::result::Result<T, Error>;

pub(crate) fn line_at(source: &[u8], offset: u32) -> u32 {
    1 + source.iter().take(offset as usize).filter(|&&byte| byte == b'\n').count() as u32
}

/// Returns an [`Error`] of the given kind with a formatted message, and no place yet.
macro_rules! fail {
    ($kind:ident, $($message:tt)*) => {
        return Err($crate::Error {
            kind: $crate::ErrorKind::$kind,
            message: format!($($message)*),
            place: None,
        })
    };
}
pub(crate) use fail;
