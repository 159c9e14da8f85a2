//! The `warpsmith` command. Called through a link that has a tool's name, it is that tool.

#[cfg(target_os = "linux")]
mod allocator;
mod assembler;
mod binaries;
mod commands;
mod completions;
mod cuobjdump;
mod examine;
mod fatbinary;
mod files;
mod interrupts;
mod kernels;
mod nvcc;
mod nvdisasm;
mod nvlink;
mod ptxas;
mod toolkit;

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::Path;
use std::{env, panic, process};

use warpsmith::internal::{VERSION, arguments};

#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: allocator::HugePages = allocator::HugePages;

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code, reason = "declares nothing; the static unwinder saves loading a library")]
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}

/// The status with which ptxas fails.
const FAILURE: i32 = 255;

const USAGE: &str = "\
warpsmith: an open CUDA device toolchain

Usage: warpsmith <command> [arguments]

Commands:
  ptxas      Compile PTX to a cubin
  nvlink     Link relocatable device code into one cubin
  fatbinary  Bundle cubins and PTX into a fatbin; prune or recompress one
  cuobjdump  List, print or extract the device code in any binary
  nvdisasm   Show machine code, with source lines, life ranges or as a graph
  asm        Turn a cubin into text that can be edited, and back
  nvcc       Build CUDA C++, and stop on the way to let you edit PTX or machine code
  resume     Finish a build that was stopped
  exec       Run a command with Triton, PyTorch, JAX, numba, CMake and make using warpsmith
  toolkit    Make a drop-in CUDA toolkit that uses warpsmith
  inspect    Show a binary's images and kernels, and what deserves a look
  check      Fail unless a binary keeps some rules
  diff       Compare two builds kernel by kernel
  run        Launch a kernel on the GPU, or in an emulator if there is none
  verify     Check that compiled code computes what its PTX means
  selftest   Check warpsmith's code on this machine's GPU

Examples:
  warpsmith ptxas -arch=sm_90 kernel.ptx -o kernel.cubin
  source <(warpsmith completions bash)

A command named after a tool of NVIDIA's takes that tool's options, and also runs
through a link of that name to this program.
See `warpsmith <command> --help` for its options, and `warpsmith --version`.
";

fn main() {
    panic::set_hook(Box::new(|panic| {
        complain(&format!(
            "ptxas fatal   : Internal error in warpsmith {VERSION}\n{panic}\n\
             This is a bug in warpsmith. Please report it, with the input and the command line.\n"
        ));
        toolkit::journal::record(toolkit::journal::Entry::Failed("internal error"));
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
    let (link, name) = (Path::new(&program), Path::new(&program).file_stem().unwrap_or_default());
    if let Some(tool) = drop_in(name) {
        let arguments: Vec<_> = arguments.collect();
        let forwarded = toolkit::fallback::forward(link, &name.to_string_lossy(), &arguments);
        return forwarded.unwrap_or_else(|| tool(arguments));
    }
    let command = arguments.next().unwrap_or_default();
    if let Some(tool) = drop_in(&command) {
        return tool(arguments.collect());
    }
    match command.to_string_lossy().as_ref() {
        "resume" => nvcc::resume::run(arguments.collect()),
        "exec" => toolkit::exec::run(arguments.collect()),
        "toolkit" => toolkit::run(arguments.collect()),
        name @ ("inspect" | "check" | "diff") => examine::run(name, arguments.collect()),
        name @ ("run" | "verify" | "selftest") => kernels::run(name, arguments.collect()),
        "completions" => completions::run(arguments.collect()),
        "asm" => assembler::run(arguments.collect()),
        "" | "help" | "--help" | "-h" => print(USAGE),
        "--version" | "-V" => print(&format!("warpsmith {VERSION}\n")),
        option if option.starts_with('-') => {
            // sccache's build servers follow the link named ptxas, and so call us by our own name.
            let arguments = Vec::from_iter([command.clone()].into_iter().chain(arguments));
            match arguments.iter().any(|word| word.as_encoded_bytes().ends_with(b".ptx")) {
                true => ptxas::run(arguments),
                false => refuse(option),
            }
        }
        unknown => refuse(unknown),
    }
}

fn refuse(command: &str) -> i32 {
    complain(&format!("warpsmith: there is no command {command:?}\n\n{USAGE}"));
    commands::BAD_INPUT
}

/// The command that takes the place of NVIDIA's tool of this name.
fn drop_in(name: &OsStr) -> Option<fn(Vec<OsString>) -> i32> {
    Some(match name.to_str()? {
        "ptxas" => ptxas::run,
        "nvcc" => nvcc::run,
        "nvlink" => nvlink::run,
        "fatbinary" => fatbinary::run,
        "cuobjdump" => cuobjdump::run,
        "nvdisasm" => nvdisasm::run,
        _ => return None,
    })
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
