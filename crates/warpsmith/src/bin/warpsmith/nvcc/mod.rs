//! `warpsmith nvcc`: a plan from NVIDIA's nvcc, or our own for clang, run with our tools.

mod ask;
mod clang;
mod dependencies;
mod execute;
mod explain;
mod graph;
mod log;
pub mod options;
mod plan;
pub mod resume;
mod step;

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::binaries::shown;
use crate::commands::Failure;
use crate::toolkit::find::{self, FrontEnd};
use crate::toolkit::{self, fallback};
use crate::{arguments, complain, interrupts, print};
use options::{Request, Stage};
use plan::Plan;
pub use plan::digest;
use step::{Step, Tool};

/// The status with which nvcc fails.
const FAILURE: i32 = 1;

/// Runs the command, and gives its exit status.
pub fn run(arguments: Vec<OsString>) -> i32 {
    let outcome = match Request::parse(arguments) {
        Ok(request) if request.wants_help => Ok(print(options::HELP)),
        Ok(request) => interrupts::deferred(|| build(&request)),
        Err(why) => Err(refusal(why)),
    };
    outcome.unwrap_or_else(|Failure(status, message)| {
        if !message.is_empty() {
            complain(&format!("warpsmith nvcc: {message}\n"));
        }
        status
    })
}

fn refusal(why: String) -> Failure {
    Failure(FAILURE, why)
}

fn build(request: &Request) -> Result<i32, Failure> {
    let nvcc = nvidias_nvcc(request).map_err(refusal)?;
    let scratch = tempfile::TempDir::with_prefix("warpsmith-")
        .map_err(|error| refusal(format!("cannot make a temporary folder: {error}")))?;
    let folder = request.keep_folder.as_deref().filter(|_| request.keeps);
    let alias = folder.map(alias_for).transpose().map_err(refusal)?.flatten();
    let kept = alias.as_deref().or(folder);
    let log = match &nvcc {
        Some(nvcc) => ask::plan(nvcc, request, kept, scratch.path())?,
        None => {
            let options = clang::options::Options::parse(&request.words).map_err(refusal)?;
            if options.wants_version {
                return Ok(print(&arguments::banner("nvcc", "driver for clang")));
            }
            let scratch = scratch.path().to_string_lossy();
            let folder = if request.keeps { kept } else { Some(&*scratch) };
            clang::plan(request, &options, folder).map_err(refusal)?
        }
    };
    if request.explains {
        return Ok(print(&explain::text(&log.steps).map_err(refusal)?));
    }
    let has_device_code =
        |step: &Step| step.name() == "cicc" || matches!(step.tool, Tool::Warpsmith(_));
    if let Some(nvcc) = nvcc.filter(|_| request.stop_after.is_none())
        && !log.steps.iter().any(has_device_code)
    {
        drop(scratch);
        return Err(refusal(hand_over(&nvcc, request)));
    }
    complain(&log.remarks);
    let (steps, editable) = with_detours(log.steps, request, kept);
    require_distinct_outputs(&steps).map_err(refusal)?;
    if request.is_dry_run || request.manner.verbose {
        complain(&log.preamble);
    }
    if request.is_dry_run {
        steps.iter().for_each(|step| complain(&format!("#$ {step}\n")));
        return Ok(0);
    }

    let mut plan = Plan::new(log.variables, steps).map_err(refusal)?;
    plan.alias = alias.map(Into::into);
    if let Some(folder) = folder {
        prepare_folder(folder.as_ref(), request.stop_after.map(|_| &editable[..]), &mut plan)
            .map_err(refusal)?;
    }
    log.stale.iter().for_each(|path| _ = fs::remove_file(path));
    execute::run(&mut plan, &editable, request.manner)?;
    if let Some(folder) = folder.filter(|_| request.stop_after.is_some()) {
        let place = |path: &String| shown(&Path::new(folder).join(step::file_name(path)));
        let files: String = editable.iter().map(|path| format!("  {}\n", place(path))).collect();
        let resume =
            Step::new(Tool::Program("warpsmith".into()), vec!["resume".into(), folder.into()]);
        return Ok(print(&format!("Stopped. You can edit:\n{files}Then run: {resume}\n")));
    }
    Ok(0)
}

/// None if clang is to read the C++.
fn nvidias_nvcc(request: &Request) -> Result<Option<PathBuf>, String> {
    match request.front_end.or(FrontEnd::from_environment()?) {
        Some(FrontEnd::Clang) => Ok(None),
        Some(FrontEnd::Nvidia) => find::nvcc().map(Some).ok_or_else(find::no_nvcc),
        None => Ok(find::nvcc()),
    }
}

/// NVIDIA's front end writes the folder's name into C unescaped. So an awkward one gets a link.
fn alias_for(folder: &str) -> Result<Option<String>, String> {
    let key = || format!("{:?}", std::path::absolute(folder).ok());
    let alias = ask::disguised(folder).map(|_| toolkit::cached("folder", &key())).transpose()?;
    Ok(alias.map(|path| path.to_string_lossy().into_owned()))
}

/// Becomes NVIDIA's nvcc, for work such as `-E` in which we have no part. Gives why that failed.
fn hand_over(nvcc: &Path, request: &Request) -> String {
    let switches = [("--dryrun", request.is_dry_run), ("-v", request.manner.verbose)];
    let switches = switches.into_iter().filter_map(|(switch, is_on)| is_on.then_some(switch));
    format!(
        "cannot run {}: {}",
        shown(nvcc),
        Command::new(nvcc).args(switches).args(&request.words).exec()
    )
}

/// Adds the steps for a hook and for machine code as text. Also gives the files to stop at.
fn with_detours(
    steps: Vec<Step>,
    request: &Request,
    kept: Option<&str>,
) -> (Vec<Step>, Vec<String>) {
    let (mut all, mut editable) = (Vec::new(), Vec::new());
    let words = |words: &[&str]| words.iter().map(|&word| word.to_owned()).collect();
    for mut step in steps {
        let mut detour = Vec::new();
        let is_our_cubin =
            step.is_ours("ptxas") && fallback::foreign_target(&step.arguments).is_none();
        if let Some(ptx) = step.ptx().map(str::to_owned) {
            if let Some(hook) = &request.hook {
                let before = format!("{ptx}.before-hook");
                step.redirect(before.clone());
                let filter = Step::new(Tool::Program("sh".into()), words(&["-c", hook]));
                detour.push(Step { stdin: Some(before), stdout: Some(ptx.clone()), ..filter });
            }
            editable.extend((request.stop_after == Some(Stage::Ptx)).then_some(ptx));
        } else if let (Some(cubin), Some(folder), true) = (
            step.value("-o").map(str::to_owned),
            kept,
            is_our_cubin && request.stop_after == Some(Stage::Sass),
        ) {
            let stem = format!("{folder}/{}", step::file_name(&cubin).trim_end_matches(".cubin"));
            let (before, text) = (format!("{stem}.before-edit.cubin"), format!("{stem}.sass"));
            step.redirect(before.clone());
            let asm = |arguments| Step::new(Tool::Warpsmith("asm".into()), words(arguments));
            detour.extend([
                asm(&["--dump", &before, "-o", &text]),
                asm(&["--recompute", &text, "-o", &cubin]),
            ]);
            editable.push(text);
        }
        all.push(step);
        all.extend(detour);
    }
    (all, editable)
}

fn require_distinct_outputs(steps: &[Step]) -> Result<(), String> {
    let mut seen = HashSet::new();
    // The linker of each target writes the same list of modules.
    let mut outputs = steps.iter().filter(|step| !step.is_ours("nvlink")).flat_map(Step::outputs);
    match outputs.find(|&path| path != "/dev/null" && !seen.insert(path)) {
        Some(path) => {
            Err(format!("two steps would write {path:?}; give the sources different names"))
        }
        None => Ok(()),
    }
}

/// Makes the folder for kept files. With files to stop at, the plan will be kept there too.
fn prepare_folder(
    folder: &Path,
    editable: Option<&[String]>,
    plan: &mut Plan,
) -> Result<(), String> {
    if editable.is_some_and(<[_]>::is_empty) {
        return Err(format!(
            "this build has no such stage; machine code is editable only for {}",
            warpsmith::internal::TARGETS
        ));
    }
    if let Ok(earlier) = Plan::load(folder)
        && let Some(path) = earlier.written.keys().find(|path| earlier.is_edited(path))
    {
        return Err(format!(
            "{path:?} has edits that a new build would overwrite; delete it, or resume"
        ));
    }
    let made = fs::create_dir_all(folder).and_then(|()| folder.canonicalize());
    let made = made.map_err(|error| format!("cannot make {}: {error}", shown(folder)))?;
    plan.make_alias(&made)?;
    plan.folder = editable.map(|_| made);
    Ok(())
}
