//! `warpsmith inspect`, `check` and `diff`: the commands that work from a report on a binary.

pub mod options;
mod sources;

use std::ffi::OsString;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::thread;

use clap::ArgMatches;
use fatbin::{Binary, Fatbin};
use inspect::diff::Difference;
use inspect::rules::{self, Judgement, Rule};
use inspect::{Module, Pattern, Report, Scope};

use crate::binaries::{File, Output, shown, with_output, write_file};
use crate::{commands, files};

/// A rule is broken, or the builds differ.
const FOUND: i32 = 1;
const MOST_RULES_BYTES: u64 = 16 << 20;

/// Runs the command `name`, and gives its exit status.
pub fn run(name: &str, arguments: Vec<OsString>) -> i32 {
    let (command, work): (_, fn(&ArgMatches) -> _) = match name {
        "inspect" => (options::inspect(), inspect),
        "check" => (options::check(), check),
        _ => (options::diff(), diff),
    };
    commands::run(command, arguments, |matches| Ok(work(matches)?))
}

fn survey(file: &File, binary: &Binary, scope: &Scope) -> Result<Report, String> {
    if binary.fatbins.is_empty() {
        return Err(file.blame("it has no device code"));
    }
    let threads = thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let cost = |fatbin: &Fatbin| fatbin.images.iter().map(|image| image.stored.len()).sum();
    let read = |fatbin: &Fatbin| Module::read(binary, fatbin, scope);
    let modules = codegen::parallel::map(&binary.fatbins, threads, cost, read);
    let modules = modules.into_iter().collect::<Result<_, _>>().map_err(|why| file.blame(why))?;
    Ok(Report::new(shown(file.path), binary.format, scope.gpu, modules))
}

fn report_on(path: &Path, scope: &Scope) -> Result<Report, String> {
    let file = File::open(path)?;
    survey(&file, &file.device_code()?, scope)
}

/// A filter that leaves nothing is a slip, and an empty table would hide it.
fn require_matches(scope: &Scope, reports: &[&Report]) -> Result<(), String> {
    let names = || reports.iter().flat_map(|report| &report.modules).flat_map(|it| &it.names);
    if let Some(Pattern(text)) = scope.kernels.iter().find(|it| !names().any(|n| it.matches(n))) {
        return Err(format!("no kernel matches '{}'", text.escape_debug()));
    }
    let archs = || reports.iter().flat_map(|report| report.images()).map(|image| image.arch);
    match scope.archs.iter().find(|wanted| !archs().any(|arch| wanted.includes(arch))) {
        Some(arch) => Err(format!("there is no image for {arch}")),
        None => Ok(()),
    }
}

fn write_json(out: &mut Output, value: &impl serde::Serialize) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    writeln!(out)
}

fn inspect(matches: &ArgMatches) -> Result<i32, String> {
    let scope = Scope { gpu: matches.get_one("gpu").copied(), ..options::scope(matches) };
    let file = File::open(options::required_path(matches, "file"))?;
    let binary = file.device_code()?;
    let report = survey(&file, &binary, &scope)?;
    require_matches(&scope, &[&report])?;
    if let Some(path) = matches.get_one::<PathBuf>("html") {
        let folders = options::all(matches, "sources");
        let page = inspect::page::html(&report, &binary, &|file| sources::read(file, &folders));
        write_file(path, page.map_err(|why| file.blame(why))?.as_bytes())?;
        return Ok(0);
    }
    with_output(|out| match matches.get_flag("json") {
        true => Ok(write_json(out, &report)?),
        false => Ok(inspect::text::write(out, &report, matches.get_flag("full"))?),
    })?;
    Ok(0)
}

fn rules_of(matches: &ArgMatches) -> Result<Vec<Rule>, String> {
    let mut all = Vec::new();
    for path in options::all::<PathBuf>(matches, "rules") {
        let blame = |why: String| format!("{}: {why}", shown(&path));
        let bytes = files::read(&path, MOST_RULES_BYTES).map_err(|why| blame(why.to_string()))?;
        let text = String::from_utf8(bytes).map_err(|_| blame("it is not UTF-8".to_owned()))?;
        all.extend(rules::parse(&text).map_err(blame)?);
    }
    let flags = options::rule(matches);
    if all.is_empty() || flags != Rule::default() {
        flags.validate().map_err(|why| format!("{why}; see --help"))?;
        all.push(flags);
    }
    Ok(all)
}

fn check(matches: &ArgMatches) -> Result<i32, String> {
    let rules = rules_of(matches)?;
    let scope = Scope { block_threads: options::block_threads(matches), ..Scope::default() };
    let mut judgements = Vec::new();
    for path in options::all::<PathBuf>(matches, "file") {
        let report = report_on(&path, &scope)?;
        let mut judgement = Judgement::default();
        rules.iter().for_each(|rule| rule.judge(&report, &mut judgement));
        judgements.push((report.file, judgement));
    }
    with_output(|out| Ok(judgements.iter().try_for_each(|(file, it)| it.write(out, file))?))?;
    Ok(if judgements.iter().all(|(_, it)| it.failures.is_empty()) { 0 } else { FOUND })
}

fn diff(matches: &ArgMatches) -> Result<i32, String> {
    let scope = options::scope(matches);
    let report = |id| report_on(options::required_path(matches, id), &scope);
    let (old, new) = (report("old")?, report("new")?);
    require_matches(&scope, &[&old, &new])?;
    let difference = Difference::between(&old, &new);
    with_output(|out| match matches.get_flag("json") {
        true => Ok(write_json(out, &difference)?),
        false => Ok(difference.write(out)?),
    })?;
    Ok(if difference.matters() { FOUND } else { 0 })
}
