//! Why a launch failed.

use std::fmt;

/// The class of a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The driver would have refused the request.
    Launch,
    /// An instruction, register or branch target that does not exist for this kernel.
    Illegal,
    /// An access that is out of bounds or misaligned.
    Memory,
    /// A stall count, scoreboard or reuse flag that leaves an access unordered.
    Hazard,
    /// An instruction ran without the threads that it needs.
    Divergence,
    /// No thread can go on.
    Deadlock,
    /// The instruction limit was reached.
    Runaway,
    /// The kernel executed `BPT.TRAP`, or an assertion failed.
    Trap,
    /// Something legal that the emulator does not model.
    Unsupported,
}

/// A failure, with its cause and place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", format!("{:?}", self.kind).to_lowercase(), self.message)
    }
}

impl std::error::Error for Error {}

pub(crate) type Result<T = ()> = std::result::Result<T, Error>;

/// Returns an [`Error`] of the given kind with a formatted message.
macro_rules! fail {
    ($kind:ident, $($message:tt)*) => {
        return Err($crate::Error { kind: $crate::ErrorKind::$kind, message: format!($($message)*) })
    };
}
pub(crate) use fail;
