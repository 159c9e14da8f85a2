//! The `warpsmith` command. Called through a link that has a tool's name, it is that tool.

#[cfg(target_os = "linux")]
mod allocator;
mod arguments;
mod files;
mod interrupts;
mod kernels;
mod ptxas;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::{env, panic, process};

#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: allocator::HugePages = allocator::HugePages;

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code, reason = "declares nothing; the static unwinder saves loading a library")]
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}

/// The status with which ptxas fails.
const FAILURE: i32 = 255;

const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " (build ", env!("WARPSMITH_BUILD"), ")");

const USAGE: &str = "\
warpsmith: an open CUDA device toolchain

Usage: warpsmith <command> [arguments]

Commands:
  ptxas    Compile PTX to a cubin, with the options of NVIDIA's ptxas
  run      Launch a kernel on the GPU, or in an emulator if there is none
  verify   Check that compiled code computes what its PTX means

Example:
  warpsmith ptxas -arch=sm_90 kernel.ptx -o kernel.cubin

A link to this program that is named ptxas runs that command.
See `warpsmith <command> --help` for its options, and `warpsmith --version`.
";

fn main() {
    panic::set_hook(Box::new(|panic| {
        complain(&format!(
            "ptxas fatal   : Internal error in warpsmith {VERSION}\n{panic}\n\
             This is a bug in warpsmith. Please report it, with the input and the command line.\n"
        ));
        let trace = std::backtrace::Backtrace::capture();
        if trace.status() == std::backtrace::BacktraceStatus::Captured {
            complain(&trace.to_string());
        }
        process::exit(FAILURE);
    }));
    process::exit(run(env::args_os()));
}

fn run(mut arguments: impl Iterator<Item = OsString>) -> i32 {
    let program = arguments.next().unwrap_or_default();
    if Path::new(&program).file_stem().is_some_and(|name| name == "ptxas") {
        return ptxas::run(arguments.collect());
    }
    match arguments.next().unwrap_or_default().to_string_lossy().as_ref() {
        "ptxas" => ptxas::run(arguments.collect()),
        name @ ("run" | "verify") => kernels::run(name, arguments.collect()),
        "" | "help" | "--help" | "-h" => print(USAGE),
        "--version" | "-V" => print(&format!("warpsmith {VERSION}\n")),
        unknown => {
            complain(&format!("warpsmith: there is no command {unknown:?}\n\n{USAGE}"));
            2
        }
    }
}

/// Writes to standard output, and gives the exit status. A reader may leave early, as `head` does.
fn print(text: &str) -> i32 {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            complain(&format!("warpsmith: cannot write to standard output: {error}\n"));
            FAILURE
        }
        _ => 0,
    }
}

/// Writes to standard error. If that fails there is nobody left to tell.
fn complain(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}
