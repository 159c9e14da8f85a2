//! `warpsmith run`: launches kernels, and prints or saves what they wrote.

use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

use clap::ArgMatches;
use launch::{Buffer, Outcome, Plan, npy};

use super::program::Program;
use super::runner::Runner;
use super::{Failure, KERNEL_FAILED, options, shown};
use crate::{files, print};

/// The elements shown at each end of a long buffer.
const END_ELEMENTS: usize = 8;
/// Below this, the driver's one-off work would swamp the time of a first run.
const WORTH_REPEATING: Duration = Duration::from_millis(100);

pub fn run(matches: &ArgMatches) -> Result<i32, Failure> {
    let program = Program::named_by(matches)?;
    let mut runner = Runner::choose(matches)?;
    let (cubin, kernels) = program.build(matches, runner.arch)?;
    let plan = super::plan(matches, &kernels)?;
    let saves = options::strings(matches, "save").into_iter().map(|word| save_target(word, &plan));
    let saves = saves.collect::<Result<Vec<_>, _>>()?;
    let place = runner.place.clone();
    let mut attempt = || -> Result<Outcome, Failure> {
        let failed = |error| Failure(KERNEL_FAILED, format!("failed {place}\n{error}"));
        runner.run(&cubin, &plan)?.map_err(failed)
    };
    let mut outcome = attempt()?;
    let total: Option<Duration> = outcome.times.iter().copied().sum();
    if total.is_some_and(|total| total < WORTH_REPEATING) {
        outcome = attempt()?;
    }
    for (index, path) in saves {
        files::write(path, &npy::write(&plan.buffers[index], &outcome.contents[index]))
            .map_err(|error| format!("cannot write {}: {error}", shown(path)))?;
    }
    Ok(print(&report(&plan, &outcome, &place, matches.get_flag("all"))))
}

fn save_target<'a>(word: &'a str, plan: &Plan) -> Result<(usize, &'a Path), String> {
    let (name, path) = word.split_once('=').ok_or("--save takes NAME=FILE.npy")?;
    let index = plan.buffers.iter().position(|buffer| buffer.name == name);
    Ok((index.ok_or_else(|| format!("--save: there is no buffer {name:?}"))?, Path::new(path)))
}

fn report(plan: &Plan, outcome: &Outcome, place: &str, is_whole: bool) -> String {
    let mut text = String::from_utf8_lossy(&outcome.printed).into_owned();
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    text += &format!("ran {place}\n");
    for (call, time) in plan.calls.iter().zip(&outcome.times) {
        let (name, grid, block) = (call.kernel.escape_debug(), shape(call.grid), shape(call.block));
        let time = time.map_or(String::new(), |time| format!(" took {time:.1?}"));
        let _ = writeln!(text, "{name}<<<{grid}, {block}>>>{time}");
    }
    let buffers = plan.buffers.iter().zip(&outcome.contents);
    let results = buffers.filter(|&(buffer, bytes)| buffer.output || *bytes != buffer.initial);
    let results: String = results.map(|(buffer, bytes)| line(buffer, bytes, is_whole)).collect();
    text + if results.is_empty() { "no buffer changed\n" } else { &results }
}

fn shape(shape: [u32; 3]) -> String {
    match shape {
        [x, 1, 1] => x.to_string(),
        [x, y, 1] => format!("({x}, {y})"),
        [x, y, z] => format!("({x}, {y}, {z})"),
    }
}

fn line(buffer: &Buffer, bytes: &[u8], is_whole: bool) -> String {
    let (Buffer { name, element, .. }, count) = (buffer, buffer.count());
    let list = |indices: std::ops::Range<usize>| {
        indices.map(|i| element.show(element.get(bytes, i))).collect::<Vec<_>>().join(", ")
    };
    let values = match is_whole || count <= 4 * END_ELEMENTS {
        true => list(0..count),
        false => format!("{}, ..., {}", list(0..END_ELEMENTS), list(count - END_ELEMENTS..count)),
    };
    format!("{name}: {count}x{element} = [{values}]\n")
}
