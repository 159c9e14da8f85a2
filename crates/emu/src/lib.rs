//! Internal to warpsmith: runs cubins for sm_75 to sm_90 on the CPU, and fails where a GPU might misbehave.
//!
//! A [`Device`] holds one module and its memory. Results are computed as if every instruction
//! finished at once; beside that, a checker follows stall counts, scoreboards and reuse flags, and
//! reports any access that hardware would not have ordered.
//!
//! The emulator is unhelpful wherever hardware may be. Registers, shared and local memory start as
//! garbage. A diverged warp stays split until told to converge. A warp runs far ahead of the others.
//! Buffers straddle a multiple of 4 GiB, so a lost carry in an address faults. An asynchronous copy or
//! multiplication is unfinished until it is waited for, and touching its data meanwhile is a hazard.
//!
//! Approximations: `MUFU` gives the nearest value, not the hardware's bits; `FCHK` tests exponent
//! ranges; memory is sequentially consistent, so a missing fence goes unseen; matrix products
//! keep more digits than the hardware's.

mod block;
mod device;
mod error;
mod exec;
mod float;
mod groups;
mod hazard;
pub mod latency;
mod mbarrier;
mod memory;
mod program;
mod registers;
mod shared;
mod tensor_map;
mod warp;
mod warpgroup;

pub use device::{Device, Launch, Options, Stats};
pub use error::{Error, ErrorKind};
pub use program::chip_of;
pub use registers::{Register, RegisterSet};
pub use tensor_map::{TensorBox, TensorElement, TensorMap};
pub use warpgroup::Products;
