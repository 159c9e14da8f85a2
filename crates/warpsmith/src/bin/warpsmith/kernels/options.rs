//! The command lines of `run`, `verify` and `selftest`.

use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use warpsmith::Arch;
use warpsmith::internal::TARGETS;

use crate::commands::{command, option, switch};

const ARGUMENTS: &str = "\
Arguments are in the kernel's order, and NAME= is optional:
  n=8  a=2.5  h=f16:0.5    a number, with the parameter's type unless it names one
  x=100xf32                a buffer of 100 zeros; also i8..i64, u8..u64, f16, bf16, f64
  x=100xf32:FILL           FILL is a number, a list such as 1,2,3, `index` or `random`
  x=data.npy               a buffer from a NumPy file
  x                        the buffer x again
";

const SAXPY: &str = "examples/saxpy.ptx --block 8 n=8 a=2 x=8xf32:index y=8xf32:100";

fn dimensions(text: &str) -> Result<Vec<u32>, &'static str> {
    let lengths = text.split([',', 'x']).map(|length| length.trim().parse().ok());
    lengths.collect::<Option<_>>().ok_or("expected whole numbers, such as 256 or 16,16")
}

fn supported(name: &str) -> Result<Arch, String> {
    let arch = Arch::from_name(name).filter(|arch| arch.is_supported());
    arch.ok_or_else(|| format!("expected one of {TARGETS}"))
}

fn machine() -> [Arg; 3] {
    [
        option("arch", "sm_XX", "The chip to compile for [default: the GPU's, or sm_90a]")
            .value_parser(supported),
        option("on", "MACHINE", "Where to run [default: a GPU if there is one]")
            .value_parser(["gpu", "emulator"]),
        option("limit", "N", "Off the GPU, stop a launch after N warp instructions")
            .value_parser(value_parser!(u64))
            .default_value("20000000"),
    ]
}

/// What `run` and `verify` take.
fn launcher(name: &'static str, file: &'static str) -> Command {
    let paths = value_parser!(PathBuf);
    command(name)
        .args([
            Arg::new("file")
                .value_name("FILE")
                .required(true)
                .value_parser(paths.clone())
                .help(file),
            (Arg::new("args").value_name("ARGUMENT").num_args(0..).allow_negative_numbers(true))
                .action(ArgAction::Append)
                .help("The kernel's arguments; see below"),
            option("kernel", "NAME", "The kernel, if the module has several"),
            option("grid", "X[,Y[,Z]]", "Blocks in the grid [default: 1]").value_parser(dimensions),
            option("block", "X[,Y[,Z]]", "Threads in a block [default: .reqntid, or 1]")
                .value_parser(dimensions),
            option("shared", "BYTES", "Dynamic shared memory").value_parser(value_parser!(u32)),
            option("launch", "FILE.json", "Take buffers and launches from a launch file instead")
                .value_parser(paths)
                .conflicts_with_all(["args", "kernel", "grid", "block", "shared"]),
            option("size", "SIZE", "Which part of a launch file that has two")
                .value_parser(["small", "large"])
                .requires("launch"),
            option(
                "ptxas-options",
                "OPTIONS",
                "Compile with these, such as '-O0 -maxrregcount=32'",
            )
            .allow_hyphen_values(true),
        ])
        .args(machine())
}

pub fn run() -> Command {
    let link = option("link", "FILE", "Link this file too").value_parser(value_parser!(PathBuf));
    launcher("run", "PTX, a cubin, a fatbin, a host object or an archive")
        .about("Launch a kernel on the GPU, or in an emulator if there is none")
        .arg(link.action(ArgAction::Append))
        .arg(switch(
            "driver-jit",
            "On a GPU that warpsmith does not compile for, let the driver compile",
        ))
        .arg(switch("all", "Print every element, not only the ends of a long buffer"))
        .arg(option("save", "NAME=FILE.npy", "Write a buffer to a file").action(ArgAction::Append))
        .after_help(format!("{ARGUMENTS}\nExample:\n  warpsmith run {SAXPY}"))
}

pub fn verify() -> Command {
    let cubin = option("cubin", "FILE", "Check this cubin, from any assembler, not warpsmith's")
        .value_parser(value_parser!(PathBuf))
        .conflicts_with_all(["bisect", "ptxas-options"]);
    launcher("verify", "PTX")
        .about("Check that compiled code computes what its PTX means")
        .args([cubin, switch("bisect", "If the result is wrong, find the pass at fault")])
        .after_help(format!("{ARGUMENTS}\nExample:\n  warpsmith verify {SAXPY}"))
}

pub fn selftest() -> Command {
    let random =
        option("random", "N", "Run N random kernels [default: 1000, or fewer to end in a minute]");
    command("selftest")
        .about("Check warpsmith's code on this machine's GPU, against a PTX interpreter")
        .args([
            random.value_parser(value_parser!(u32)),
            option("seed", "N", "The seed of the first random kernel")
                .value_parser(value_parser!(u32))
                .default_value("0"),
            option("save", "FOLDER", "Write the PTX and the cubin of each kernel that fails")
                .value_parser(value_parser!(PathBuf)),
            switch("plant-fault", "Compile `popc` as `clz` in random kernels, to see a failure"),
        ])
        .args(machine())
        .after_help("Example:\n  warpsmith selftest --on gpu")
}

pub fn path<'a>(matches: &'a ArgMatches, id: &str) -> Option<&'a Path> {
    matches.get_one::<PathBuf>(id).map(PathBuf::as_path)
}

pub fn strings<'a>(matches: &'a ArgMatches, id: &str) -> Vec<&'a str> {
    matches.get_many::<String>(id).into_iter().flatten().map(String::as_str).collect()
}

pub fn limit(matches: &ArgMatches) -> u64 {
    *matches.get_one("limit").expect("it has a default")
}
