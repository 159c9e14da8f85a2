//! Times our linker and nvlink on more and more objects.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use clap::{Arg, ArgMatches, value_parser};

use super::tools;

const COUNTS: [usize; 5] = [250, 500, 1000, 2000, 4000];
const RUNS: usize = 5;

pub fn command() -> clap::Command {
    let path = |name: &'static str, help: &'static str| {
        Arg::new(name).long(name).value_name("PATH").value_parser(value_parser!(PathBuf)).help(help)
    };
    clap::Command::new("link-bench")
        .about("Time the linker and nvlink on up to 4,000 objects")
        .args([
            path("warpsmith", "The command to time [default: a fresh release build]"),
            path("nvlink", "NVIDIA's nvlink [default: that of CUDA 13.0, from PyPI]"),
        ])
}

/// A file of a large program: a kernel, a function that calls those of two earlier files, an unused
/// function, a copy of a weak one, and a variable in each space.
fn module(number: usize) -> String {
    let signature = |name: &str| format!(".func (.param .b32 r) {name}(.param .b32 x)");
    let function = |linkage: &str, name: &str, body: &str| {
        let work =
            "mad.lo.u32 %x, %x, %x, 12345; shr.u32 %y, %x, 7; xor.b32 %x, %x, %y;\n".repeat(8);
        format!(
            "{linkage} {} {{\n.reg .b32 %x, %y; ld.param.b32 %x, [x];\n{body}{work}st.param.b32 [r], %x; ret;\n}}\n",
            signature(name)
        )
    };
    let mut callees =
        Vec::from_iter([number / 2, number / 3].into_iter().filter(|&other| other != number));
    callees.dedup();
    let declare = |other: &usize| {
        format!(".extern {};\n.extern .global .u32 g{other};\n", signature(&format!("f{other}")))
    };
    let call = |other: &usize| {
        format!("call (%x), f{other}, (%x); ld.global.u32 %y, [g{other}]; add.u32 %x, %x, %y;\n")
    };
    let calls = String::from_iter(callees.iter().map(call))
        + "call (%x), common, (%x); ld.const.u32 %y, [c]; add.u32 %x, %x, %y;\n";
    [
        ".version 8.0\n.target sm_90\n.address_size 64\n".to_owned(),
        callees.iter().map(declare).collect(),
        format!(".visible .global .u32 g{number} = {number};\n.const .u32 c = {number};\n"),
        function(".weak", "common", ""),
        function(".visible", &format!("unused{number}"), ""),
        function(".visible", &format!("f{number}"), &calls),
        format!(
            ".visible .entry k{number}(.param .u64 p) {{\n.shared .u32 s; .reg .b32 %x; .reg .b64 %a;\n\
             ld.param.u64 %a, [p]; ld.shared.u32 %x, [s]; call (%x), f{number}, (%x); st.global.u32 [%a], %x; ret;\n}}\n"
        ),
    ]
    .concat()
}

/// The least wall time of a few runs.
fn time(program: &Path, first: &[&str], folder: &Path, count: usize) -> Result<Duration, String> {
    let mut command = Command::new(program);
    command.current_dir(folder).args(first).args(["-arch=sm_90", "-o", "linked"]);
    command.args((0..count).map(|number| format!("{number}.cubin")));
    let mut run = |least: Duration, _| {
        let start = Instant::now();
        tools::output_of(&mut command).map(|_| least.min(start.elapsed()))
    };
    (0..RUNS).try_fold(Duration::MAX, &mut run)
}

pub fn run(matches: &ArgMatches) -> Result<bool, String> {
    let given = |id| matches.get_one::<PathBuf>(id).and_then(|path| std::path::absolute(path).ok());
    let ours = given("warpsmith").map_or_else(tools::build_warpsmith, Ok)?;
    let theirs = given("nvlink")
        .map_or_else(|| tools::install_toolkits().map(|all| all[0].join("nvlink")), Ok)?;
    let folder = tempfile::tempdir().map_err(|error| format!("no scratch folder: {error}"))?;
    let mut options = warpsmith::Options::default();
    options.relocatable = true;
    println!("| Objects | warpsmith | For each object | nvlink | Ratio |\n|---|---|---|---|---|");
    let mut made = 0;
    for count in COUNTS {
        for number in std::mem::replace(&mut made, count)..count {
            let object =
                warpsmith::compile(module(number), &options).map_err(|it| it.to_string())?;
            fs::write(folder.path().join(format!("{number}.cubin")), object.cubin)
                .map_err(|it| it.to_string())?;
        }
        let (ours, theirs) = (
            time(&ours, &["nvlink"], folder.path(), count)?,
            time(&theirs, &[], folder.path(), count)?,
        );
        let (each, ratio) = (ours / count as u32, theirs.div_duration_f64(ours));
        println!("| {count} | {ours:.1?} | {each:.0?} | {theirs:.1?} | {ratio:.1} |");
    }
    Ok(true)
}
