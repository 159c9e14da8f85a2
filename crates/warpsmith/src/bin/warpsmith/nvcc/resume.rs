//! `warpsmith resume`: finishes a stopped build, or replays a saved log from its PTX on.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Arg, ArgMatches, value_parser};

use super::execute::{self, Manner};
use super::graph;
use super::log::Log;
use super::plan::Plan;
use super::step::{Step, Tool};
use crate::binaries::File;
use crate::commands::{self, Failure, option, switch};
use crate::{interrupts, print};

pub fn run(arguments: Vec<OsString>) -> i32 {
    commands::run(command(), arguments, work)
}

pub fn command() -> clap::Command {
    let from = Arg::new("from").value_name("DIR|LOG").required(true);
    commands::command("resume")
        .about("Finish a build that was stopped, redoing only what depends on edited files")
        .args([
            from.value_parser(value_parser!(PathBuf))
                .help("The --keep-dir of `warpsmith nvcc --stop-after`, or saved output of nvcc -dryrun"),
            option("threads", "N", "Steps to run at once").short('t').value_parser(value_parser!(usize)),
            switch("verbose", "Print each step").short('v'),
            switch("timing", "Show each tool's share of the time"),
        ])
        .after_help(
            "Examples:\n  warpsmith nvcc -arch=sm_90 app.cu -o app --stop-after ptx --keep-dir build\n  \
             $EDITOR build/app.ptx && warpsmith resume build\n\n  \
             nvcc --keep -arch=sm_90 app.cu -o app\n  \
             nvcc --keep -arch=sm_90 app.cu -o app -dryrun 2> app.log\n  \
             $EDITOR app.ptx && warpsmith resume app.log",
        )
}

fn work(matches: &ArgMatches) -> Result<i32, Failure> {
    let from: &PathBuf = matches.get_one("from").expect("it is required");
    let manner = Manner {
        threads: matches.get_one("threads").copied(),
        verbose: matches.get_flag("verbose"),
        timing: matches.get_flag("timing"),
    };
    let mut plan = if from.is_dir() { Plan::load(from) } else { replay(&File::open(from)?) }?;
    let ran = interrupts::deferred(|| execute::run(&mut plan, &[], manner))?;
    Ok(if ran == 0 { print("Nothing has changed.\n") } else { 0 })
}

/// The steps of a log that come after the PTX, and any others whose results are missing.
fn replay(file: &File) -> Result<Plan, String> {
    let text = String::from_utf8_lossy(file.bytes());
    let Log { mut variables, mut steps, .. } = Log::parse(&text).map_err(|why| file.blame(why))?;
    // The rule of the first build still holds.
    steps.retain(|step| step.tool != Tool::Dependencies);
    let ptx: Vec<String> = steps.iter().filter_map(Step::ptx).map(str::to_owned).collect();
    if ptx.is_empty() {
        return Err(file.blame("not a log of `nvcc -dryrun` that makes PTX"));
    }
    if let Some(path) = ptx.iter().find(|path| !Path::new(path).is_file()) {
        return Err(file.blame(format!(
            "{path:?} is missing. Make the log with --keep, build once, and resume from that folder"
        )));
    }
    let nodes = graph::nodes(&steps);
    let mut is_needed = graph::downstream(&steps, &nodes, &ptx);
    for index in (0..steps.len()).rev() {
        let is_lacking = |earlier: &Step| {
            let lacks =
                |path: &&str| nodes[index].inputs.contains(*path) && !Path::new(path).exists();
            earlier.ptx().is_none() && earlier.outputs().iter().any(lacks)
        };
        for &earlier in &nodes[index].after {
            is_needed[earlier] |= is_needed[index] && is_lacking(&steps[earlier]);
        }
    }
    // The log may come from another machine.
    if let (Some(path), Ok(own)) = (variables.get_mut("PATH"), std::env::var("PATH")) {
        path.extend([":", &own]);
    }
    let mut plan = Plan::new(variables, steps)?;
    plan.left_out.extend((0..is_needed.len()).filter(|&index| !is_needed[index]));
    Ok(plan)
}
