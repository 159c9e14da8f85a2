//! Fatbins: the container that holds one module's code for several GPUs.
//!
//! [`find`] lists the images in any file that can hold device code. It reads headers only;
//! [`Image::contents`] unpacks one. [`Writer`] makes a fatbin.
//!
//! Limit: an image has at most [`MOST_IMAGE_BYTES`].

mod choice;
mod compress;
mod find;
mod image;
mod layout;
mod ptx_text;
mod read;
mod write;

pub use choice::{Verdict, verdicts};
pub use compress::{Compression, Packing};
pub use cubin::{Arch, Features};
pub use find::{Binary, Fatbin, Format, find};
pub use image::{Image, Kind};
pub use ptx_text::ptx_kernels;
pub use write::{Input, Writer};

/// The format counts compressed bytes in 32 bits.
pub const MOST_IMAGE_BYTES: u64 = u32::MAX as u64;

/// Why a file could not be read, or an image not be added.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

impl From<cubin::Error> for Error {
    fn from(error: cubin::Error) -> Self {
        Error(error.to_string())
    }
}

/// Returns an [`Error`] with a formatted message.
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::Error(format!($($message)*))) };
}
use refuse;

/// Text from a file, safe to show on a terminal.
pub fn printable(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace(char::is_control, "\u{fffd}")
}
