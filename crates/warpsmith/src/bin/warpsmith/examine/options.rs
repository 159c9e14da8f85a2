//! The command lines of `inspect`, `check` and `diff`.

use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use fatbin::Arch;
use inspect::rules::Rule;
use inspect::{Pattern, Scope};

use crate::commands::{command, option, switch};

const ANY_BINARY: &str = "A cubin, PTX, fatbin, host object, archive, program or shared library";

fn file(id: &'static str, name: &'static str, help: &'static str) -> Arg {
    Arg::new(id).value_name(name).required(true).value_parser(value_parser!(PathBuf)).help(help)
}

fn archs(name: &'static str, help: &'static str) -> Arg {
    let list = option(name, "sm_NN,...", help).action(ArgAction::Append).value_delimiter(',');
    list.value_parser(str::parse::<Arch>)
}

fn number(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    option(name, value, help).value_parser(value_parser!(u32))
}

/// What all three take.
fn selection() -> [Arg; 3] {
    [
        option("kernel", "NAME", "Only this kernel; * stands for any text. May be repeated")
            .action(ArgAction::Append),
        archs("arch", "Only the code for these targets"),
        option("block", "THREADS", "The block size, for the occupancy of kernels that state none")
            .value_parser(value_parser!(u32).range(1..=1024))
            .default_value("256"),
    ]
}

pub fn inspect() -> Command {
    command("inspect")
        .about("Show the images and kernels in a binary, and what deserves a look")
        .arg(file("file", "FILE", ANY_BINARY))
        .args(selection())
        .args([
            option("gpu", "sm_NN", "Say what this GPU would load, and show only that code")
                .value_parser(str::parse::<Arch>),
            switch("full", "Shorten no name and no list"),
            switch("json", "Print JSON"),
            option("html", "FILE", "Write a page with source, PTX and machine code side by side")
                .value_parser(value_parser!(PathBuf))
                .conflicts_with_all(["json", "full"]),
            option("sources", "DIR", "Where the page finds source files that have moved")
                .value_parser(value_parser!(PathBuf))
                .action(ArgAction::Append)
                .requires("html"),
        ])
        .after_help("Example:\n  warpsmith inspect app --gpu sm_86 --kernel 'gemm*'")
}

pub fn check() -> Command {
    let rules = option("rules", "FILE.toml", "Take [[rule]] tables with these flags as keys");
    command("check")
        .about("Fail unless binaries keep some rules")
        .arg(file("file", "FILE", ANY_BINARY).num_args(1..))
        .args(selection())
        .arg(rules.value_parser(value_parser!(PathBuf)).action(ArgAction::Append))
        .next_help_heading("Rules")
        .args([
            archs("sass", "Has machine code that these GPUs run"),
            archs("runs-on", "Runs on these GPUs, if need be from PTX"),
            switch("keeps-ptx", "Has PTX that later GPUs can compile"),
            switch("no-spills", "Spills no register"),
            number("max-registers", "N", "Uses at most this many registers"),
            number("max-stack", "BYTES", "Uses at most this much local memory"),
            number("max-shared", "BYTES", "Declares at most this much shared memory"),
            number("min-occupancy", "PERCENT", "Can fill this share of a multiprocessor"),
            switch("tensor-cores", "Has a tensor-core instruction"),
            number("load-bits", "BITS", "Has a global load at least this wide"),
        ])
        .after_help(
            "A rule that meets no kernel, or that cannot be judged, fails.\n\
             The exit status is 1 if a rule fails, and 2 if the check could not be made.\n\n\
             Examples:\n  warpsmith check app --sass sm_80,sm_90 --keeps-ptx --no-spills\n  \
             warpsmith check app --kernel 'gemm*' --tensor-cores --load-bits 128",
        )
}

pub fn diff() -> Command {
    command("diff")
        .about("Compare two builds kernel by kernel")
        .args([file("old", "OLD", ANY_BINARY), file("new", "NEW", "Another, of any kind")])
        .args(selection())
        .arg(switch("json", "Print JSON"))
        .after_help(
            "The exit status is 1 if kernels or targets differ, and 2 if a file is unreadable.\n\n\
             Example:\n  warpsmith diff before.cubin after.cubin",
        )
}

pub fn all<T: Clone + Send + Sync + 'static>(matches: &ArgMatches, id: &str) -> Vec<T> {
    matches.get_many(id).into_iter().flatten().cloned().collect()
}

pub fn required_path<'a>(matches: &'a ArgMatches, id: &str) -> &'a Path {
    matches.get_one::<PathBuf>(id).expect("it is required")
}

pub fn block_threads(matches: &ArgMatches) -> u32 {
    *matches.get_one("block").expect("it has a default")
}

pub fn scope(matches: &ArgMatches) -> Scope {
    Scope {
        archs: all(matches, "arch"),
        kernels: all(matches, "kernel").into_iter().map(Pattern).collect(),
        gpu: None,
        block_threads: block_threads(matches),
    }
}

pub fn rule(matches: &ArgMatches) -> Rule {
    let Scope { archs, kernels, .. } = scope(matches);
    let number = |id| matches.get_one(id).copied();
    Rule {
        kernel: kernels,
        arch: archs,
        sass: all(matches, "sass"),
        runs_on: all(matches, "runs-on"),
        keeps_ptx: matches.get_flag("keeps-ptx"),
        no_spills: matches.get_flag("no-spills"),
        tensor_cores: matches.get_flag("tensor-cores"),
        max_registers: number("max-registers"),
        max_stack: number("max-stack"),
        max_shared: number("max-shared"),
        min_occupancy: number("min-occupancy"),
        load_bits: number("load-bits"),
    }
}
