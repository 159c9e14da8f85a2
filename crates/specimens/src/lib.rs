//! Internal to warpsmith: PTX to test a compiler with, for the project's tests and for `selftest`.

pub mod forms;
pub mod random;
pub mod written;
