//! Asks NVIDIA's nvcc what it would do.

use std::path::Path;
use std::process::Command;

use super::log::Log;
use super::options::Request;
use super::{dependencies, refusal};
use crate::binaries::shown;
use crate::commands::Failure;
use crate::complain;
use crate::toolkit::exec::status_code;
use crate::toolkit::find;

/// nvcc prints these in paths without escaping them, so it is shown look-alikes.
const DISGUISES: [(char, &str); 3] = [('"', "\u{201d}"), ('\\', "\u{2216}"), ('\n', "\u{2424}")];

/// A path as nvcc is shown it, if that differs.
pub fn disguised(path: &str) -> Option<String> {
    let mask = DISGUISES.iter().fold(path.to_owned(), |text, (from, to)| text.replace(*from, to));
    (mask != path).then_some(mask)
}

/// The steps for `request`. Intermediate files go to `kept` if they are kept, or else to `scratch`.
pub fn plan(
    nvcc: &Path,
    request: &Request,
    kept: Option<&str>,
    scratch: &Path,
) -> Result<Log, Failure> {
    let mut disguises = Vec::new();
    let mut command = Command::new(nvcc);
    command.arg("--dryrun").env("TMPDIR", scratch);
    for word in &request.words {
        let is_path = Some(word) == request.output.as_ref() || Path::new(word).is_file();
        let mask = disguised(word).filter(|_| is_path);
        command.arg(mask.as_ref().unwrap_or(word));
        disguises.extend(mask.map(|mask| (mask, word)));
    }
    command.args(request.keeps.then_some("--keep"));
    command.args(kept.into_iter().flat_map(|folder| ["--keep-dir", folder]));
    if let Some(libraries) = nvcc.ancestors().nth(2).and_then(find::misnamed_libraries) {
        command.arg("-L").arg(libraries);
    }

    let output =
        command.output().map_err(|why| refusal(format!("cannot run {}: {why}", shown(nvcc))))?;
    let text = String::from_utf8_lossy(&output.stderr);
    let mut log = Log::parse(&text).map_err(|why| refusal(format!("in nvcc's plan, {why}")))?;
    if !output.status.success() {
        complain(&log.remarks);
        return Err(Failure(status_code(output.status), String::new()));
    }
    for word in log.steps.iter_mut().flat_map(|step| &mut step.arguments) {
        let before = |mask| word.strip_suffix(mask).filter(|it| it.is_empty() || it.ends_with('='));
        let undone =
            disguises.iter().find_map(|(mask, path)| Some(before(mask)?.to_owned() + path));
        undone.into_iter().for_each(|path| *word = path);
    }
    dependencies::complete(&mut log.steps, request);
    Ok(log)
}
