//! `warpsmith run` and `warpsmith verify`: the commands that launch kernels.

mod bisect;
mod options;
mod program;
mod run;
mod runner;
mod verify;

use std::ffi::OsString;
use std::path::Path;

use clap::ArgMatches;
use launch::{MOST_BUFFER_BYTES, Plan, Signature, Size};

use crate::{complain, files, print};

/// The kernel faulted, or its result is wrong.
const KERNEL_FAILED: i32 = 1;
/// The command could not do its work.
const BAD_INPUT: i32 = 2;

const MOST_LAUNCH_FILE_BYTES: u64 = 256 << 20;
/// Room for the header of a `.npy` file.
const NPY_HEADER_BYTES: u64 = 1 << 16;

/// An exit status, and what to tell the user.
struct Failure(i32, String);

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self(BAD_INPUT, message)
    }
}

/// Runs the command `name`, and gives its exit status.
pub fn run(name: &str, arguments: Vec<OsString>) -> i32 {
    let is_run = name == "run";
    let command = if is_run { options::run() } else { options::verify() };
    let matches = match command.try_get_matches_from(arguments) {
        Ok(matches) => matches,
        Err(error) if error.use_stderr() => {
            complain(&error.to_string());
            return BAD_INPUT;
        }
        Err(help) => return print(&help.to_string()),
    };
    let outcome = if is_run { run::run(&matches) } else { verify::verify(&matches) };
    outcome.unwrap_or_else(|Failure(status, message)| {
        complain(&format!("warpsmith {name}: {message}\n"));
        status
    })
}

/// A path that is safe to print.
fn shown(path: &Path) -> String {
    path.to_string_lossy().replace(char::is_control, "\u{fffd}")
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
