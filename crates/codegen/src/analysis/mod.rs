//! Facts about a normalised function. Analyses change nothing.

mod definitions;
mod known_bits;
mod lists;
mod liveness;
mod pressure;
mod uniformity;

pub use definitions::{Definitions, find_accumulated, use_counts};
pub use known_bits::KnownZeros;
pub use lists::Lists;
pub use liveness::Liveness;
pub use pressure::{Demand, LiveSet, block_pressures};
pub use uniformity::{Uniformity, drops_the_lane, is_broadcast, reads_position};
