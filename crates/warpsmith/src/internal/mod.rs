//! What the command and the C library share. It is no part of the API, and changes in any release.

pub mod arguments;
pub mod journal;
pub mod ptxas_options;
pub mod ptxas_report;

pub use crate::linking::{Details, Dialect, link_as};

pub const VERSION: &str =
    concat!(env!("CARGO_PKG_VERSION"), " (build ", env!("WARPSMITH_BUILD"), ")");
