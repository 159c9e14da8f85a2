//! `warpsmith verify`: compares compiled code with the interpreter's reading of the PTX.

use clap::ArgMatches;
use launch::{Comparison, Difference, Interpretation, Plan, Reference};

use super::bisect::bisect;
use super::program::{Program, compile_options};
use super::runner::Runner;
use super::{Failure, KERNEL_FAILED, options};
use crate::print;

/// What to say of code that is right, or of code that is wrong.
type Verdict = Result<String, String>;

pub fn verify(matches: &ArgMatches) -> Result<i32, Failure> {
    let program = Program::named_by(matches)?;
    if program.is_cubin() {
        Err(format!("{} is a cubin: give its PTX, and the cubin with --cubin", program.name))?;
    }
    let plan = super::plan(matches, &program.kernels()?)?;
    if plan.buffers.is_empty() {
        Err("the launch has no buffer, so there is nothing to compare".to_owned())?;
    }
    let mut runner = Runner::choose(matches)?;
    let compiler = compile_options(matches, runner.own_arch())?;
    let (subject, cubin) = match options::path(matches, "cubin").map(Program::read).transpose()? {
        Some(given) if given.is_cubin() => given.kernels().map(|_| (given.name, given.bytes))?,
        Some(given) => Err(format!("{} is not a cubin", given.name))?,
        None => ("warpsmith's code".to_owned(), program.compile(&compiler)?),
    };
    let place = runner.place.clone();

    let at_fault = |error| format!("the interpreter cannot finish {}\n{error}", program.name);
    let limit = options::limit(matches).saturating_mul(sass::sm90::abi::WARP_SIZE.into());
    let mut interpretation = Interpretation::new(&program.bytes, &plan, limit);
    let mut interpret = |choices| interpretation.run(choices);
    let mut reference = Reference::new(&plan, &mut interpret).map_err(at_fault)?;
    let mut judge = |cubin: &[u8]| -> Result<Verdict, String> {
        Ok(match runner.run(cubin, &plan)? {
            Ok(outcome) => verdict(&plan, &reference.compare(&outcome).map_err(at_fault)?),
            Err(fault) => Err(format!("FAILED, though the interpreter finishes\n{fault}\n")),
        })
    };
    let verdict = judge(&cubin)?;
    let (Ok(finding) | Err(finding)) = &verdict;
    let status = print(&format!("ran {subject} {place}\n{finding}"));
    if verdict.is_ok() {
        return Ok(status);
    }
    if matches.get_flag("bisect") {
        print(&bisect(&compiler, |options| Ok(judge(&program.compile(options)?)?.is_ok()))?);
    }
    Ok(KERNEL_FAILED)
}

fn verdict(plan: &Plan, comparison: &Comparison) -> Verdict {
    let Comparison { elements, excused, wrong, first } = *comparison;
    let Some(Difference { buffer, index, expected, got, allowed, sorted }) = first else {
        let how = match excused {
            0 => "bit for bit".to_owned(),
            _ => format!("{excused} of them within what the PTX or the launch leaves open"),
        };
        return Ok(format!("ok: all {elements} elements match the interpreter, {how}\n"));
    };
    let (name, element) = (&plan.buffers[buffer].name, plan.buffers[buffer].element);
    let show = |bits| {
        format!("{} ({bits:#0width$x})", element.show(bits), width = 2 + 2 * element.bytes())
    };
    let order = if sorted { ", after sorting" } else { "" };
    let slack = if allowed > 0.0 { format!(", give or take {allowed:.1e}") } else { String::new() };
    Err(format!(
        "WRONG: {wrong} of {elements} elements; the first is {name}[{index}]{order}\n  \
         the PTX means   {}{slack}\n  the code gives  {}\n",
        show(expected),
        show(got)
    ))
}
