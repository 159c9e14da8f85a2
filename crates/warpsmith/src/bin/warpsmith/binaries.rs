//! What the commands that look inside binaries share: opening one, and a stream for their output.

use std::fmt;
use std::io::{self, BufWriter, StdoutLock, Write};
use std::path::Path;

use crate::files::Text;

/// A regular file is mapped, so this bounds only what a pipe or a device can make us hold.
const MOST_UNMAPPED_BYTES: u64 = 4 << 30;
const BUFFER_BYTES: usize = 1 << 16;

/// Why a command ends early.
#[derive(Debug)]
pub enum Stop {
    /// The reader of the output has left, as `head` does. That is no failure.
    Unread,
    Failed(String),
}

impl From<String> for Stop {
    fn from(message: String) -> Self {
        Stop::Failed(message)
    }
}

/// For errors of standard output. Those of files need the file's name.
impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Stop::Unread,
            _ => Stop::Failed(format!("cannot write to standard output: {error}")),
        }
    }
}

pub type Output = BufWriter<StdoutLock<'static>>;

/// Runs `work` with a buffered standard output. If its reader leaves, the result is the default.
pub fn with_output<T: Default>(
    work: impl FnOnce(&mut Output) -> Result<T, Stop>,
) -> Result<T, String> {
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, io::stdout().lock());
    let outcome = work(&mut out);
    match (outcome, out.flush().map_err(Stop::from)) {
        (Err(Stop::Failed(message)), _) | (_, Err(Stop::Failed(message))) => Err(message),
        (Ok(result), _) => Ok(result),
        (Err(Stop::Unread), _) => Ok(T::default()),
    }
}

/// An input file, which names itself in errors.
pub struct File<'p> {
    pub path: &'p Path,
    contents: Text,
}

impl<'p> File<'p> {
    pub fn open(path: &'p Path) -> Result<Self, String> {
        let is_regular = path.is_file() && path != Path::new("-");
        let limit = if is_regular { u64::MAX - 1 } else { MOST_UNMAPPED_BYTES };
        match Text::open(path, limit) {
            Ok(contents) => Ok(File { path, contents }),
            Err(error) => Err(format!("Could not open input file '{}': {error}", shown(path))),
        }
    }

    pub fn bytes(&self) -> &[u8] {
        self.contents.bytes()
    }

    pub fn device_code(&self) -> Result<fatbin::Binary<'_>, String> {
        fatbin::find(self.bytes()).map_err(|error| self.blame(error))
    }

    pub fn blame(&self, error: impl fmt::Display) -> String {
        format!("{}: {error}", shown(self.path))
    }
}

/// A path that is safe to print.
pub fn shown(path: &Path) -> String {
    fatbin::printable(path.as_os_str().as_encoded_bytes())
}

pub fn write_file(path: &Path, bytes: &[u8]) -> Result<(), String> {
    crate::files::write(path, bytes).map_err(|error| cannot_write(path, &error))
}

pub fn cannot_write(path: &Path, error: &io::Error) -> String {
    format!("Could not write output file '{}': {error}", shown(path))
}
