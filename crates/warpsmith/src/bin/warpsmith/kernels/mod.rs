//! `warpsmith run`, `verify` and `selftest`: the commands that launch kernels.

mod bisect;
pub mod options;
mod program;
mod run;
mod runner;
mod selftest;
mod verify;

use std::ffi::OsString;
use std::path::Path;

use clap::ArgMatches;
use launch::{MOST_BUFFER_BYTES, Plan, Signature, Size};

use crate::binaries::shown;
use crate::commands::{self, Failure};
use crate::files;

/// The kernel faulted, or its result is wrong.
const KERNEL_FAILED: i32 = 1;

const MOST_LAUNCH_FILE_BYTES: u64 = 256 << 20;
/// Room for the header of a `.npy` file.
const NPY_HEADER_BYTES: u64 = 1 << 16;

/// Runs the command `name`, and gives its exit status.
pub fn run(name: &str, arguments: Vec<OsString>) -> i32 {
    match name {
        "run" => commands::run(options::run(), arguments, run::run),
        "verify" => commands::run(options::verify(), arguments, verify::verify),
        _ => commands::run(options::selftest(), arguments, selftest::selftest),
    }
}

fn read(path: &Path, limit: u64) -> Result<Vec<u8>, String> {
    files::read(path, limit).map_err(|error| format!("cannot read {}: {error}", shown(path)))
}

/// The launches that the command line asks for.
fn plan(matches: &ArgMatches, kernels: &[Signature]) -> Result<Plan, String> {
    let read_array = |path: &Path| read(path, MOST_BUFFER_BYTES + NPY_HEADER_BYTES);
    if let Some(path) = options::path(matches, "launch") {
        let size = matches.get_one::<String>("size");
        let size = size.map(|size| if size == "large" { Size::Large } else { Size::Small });
        let json = read(path, MOST_LAUNCH_FILE_BYTES)?;
        let beside = |name: &str| read_array(&path.with_file_name("").join(name));
        let plan = Plan::from_json(&json, size, kernels, &beside);
        return plan.map_err(|error| format!("{}: {}", shown(path), shown(Path::new(&error))));
    }
    let kernel = Signature::find(kernels, matches.get_one::<String>("kernel").map(String::as_str))?;
    let shapes = ["grid", "block"].map(|id| matches.get_one::<Vec<u32>>(id).map(Vec::as_slice));
    let shared = matches.get_one("shared").copied().unwrap_or(0);
    let words = options::strings(matches, "args");
    Plan::from_words(kernel, shapes, shared, &words, &|name| read_array(Path::new(name)))
}
