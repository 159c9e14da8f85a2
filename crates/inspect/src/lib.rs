//! Internal to warpsmith: what a CUDA binary holds, kernel by kernel.
//!
//! [`Module::read`] surveys one fatbin, and a [`Report`] gathers those of a file. Everything else
//! only reads a report: [`text`] and [`page`] show it, [`rules`] judge it, [`diff`] compares two.
//! The names of serialised fields are the `--json` output, and so must stay.

mod census;
pub mod diff;
mod findings;
mod name;
mod occupancy;
pub mod page;
mod report;
pub mod rules;
mod survey;
mod table;
pub mod text;

pub use census::{Census, Widths};
pub use findings::Finding;
pub use name::{Name, Pattern};
pub use occupancy::{Limit, Occupancy};
pub use report::*;
pub use survey::Scope;
