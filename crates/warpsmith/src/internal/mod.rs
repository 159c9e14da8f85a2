//! What the command and the C library share. It is no part of the API, and changes in any release.

pub mod arguments;
pub mod journal;
pub mod ptxas_options;
pub mod ptxas_report;

pub use crate::linking::{Details, Dialect, link_as};

pub const VERSION: &str =
    concat!(env!("CARGO_PKG_VERSION"), " (build ", env!("WARPSMITH_BUILD"), ")");

/// The targets that code is made for, as messages list them.
pub const TARGETS: &str = "sm_75, sm_80, sm_86, sm_89, sm_90 and sm_90a";
