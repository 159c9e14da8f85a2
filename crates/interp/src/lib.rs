//! Internal to warpsmith: runs PTX on the CPU, as the PTX manual defines it.
//!
//! It is the compiler's second opinion, and shares only the parser with it. Threads run one at a
//! time, and meet only where PTX says that they do. Each variable and buffer has its own bounds.
//!
//! Where PTX leaves a choice: nothing is contracted; `.approx` gives the host's nearest value; an
//! operation that makes a NaN makes the canonical one; memory is sequentially consistent; clusters run
//! one after another; an asynchronous operation is done at once; a matrix product is rounded once.
//! Texture instructions, and
//! calls to functions without a body, are [unsupported](ErrorKind::Unsupported).
//! [`Device::choose`] gives other answers for contraction, `.approx`, matrix products and the order of threads.

mod block;
mod choices;
mod collective;
mod device;
mod error;
mod exec;
mod format;
mod memory;
mod thread;

pub use choices::Choices;
pub use device::{Device, Launch, Options};
pub use error::{Error, ErrorKind, Place};
