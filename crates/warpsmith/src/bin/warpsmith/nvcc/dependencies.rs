//! `-MD` and `-MMD`: a make rule, from the line markers in preprocessed files.
//!
//! The step's arguments are the rule's target, any of `-MMD` and `-MP`, and the files.

use std::collections::HashSet;
use std::path::Path;
use std::process::{ExitStatus, Output};
use std::{fs, io};

use super::options::Request;
use super::step::{Step, Tool, file_name};

/// Gives each such step of nvcc's its arguments.
pub fn complete(steps: &mut [Step], request: &Request) {
    let mut preprocessed: Vec<(String, String)> = Vec::new();
    for step in steps {
        if step.tool == Tool::Dependencies {
            let source = preprocessed.last().map_or("", |(source, _)| file_name(source));
            let object = format!("{}.o", source.rsplit_once('.').map_or(source, |(stem, _)| stem));
            let folder =
                request.output_folder.as_ref().map_or(String::new(), |it| format!("{it}/"));
            let output = folder + request.output.as_ref().unwrap_or(&object);
            let files = preprocessed.drain(..).map(|(_, path)| path).collect();
            step.arguments = arguments(request, &output, files);
        } else if let ([.., source, option, path], true) = (&step.arguments[..], step.has("-E")) {
            preprocessed.extend((option == "-o").then(|| (source.clone(), path.clone())));
        }
    }
}

/// The arguments for a rule that makes `output`, unless `-MT` names another target.
pub fn arguments(request: &Request, output: &str, preprocessed: Vec<String>) -> Vec<String> {
    let target = request.rule_target.clone().unwrap_or_else(|| escaped(output));
    let switches = request.rule_switches.iter().map(|&switch| switch.to_owned());
    [target].into_iter().chain(switches).chain(preprocessed).collect()
}

fn escaped(path: &str) -> String {
    path.replace(' ', "\\ ").replace('#', "\\#").replace('$', "$$")
}

/// The file that a marker such as `# 1 "a.h" 1 3` enters, and whether it is a system header.
fn entered(line: &str, is_first: bool) -> Option<(String, bool)> {
    let (path, flags) = line.strip_prefix("# ")?.split_once(" \"")?.1.rsplit_once('"')?;
    let path = path.replace("\\\"", "\"").replace("\\\\", "\\");
    ((is_first || flags.starts_with(" 1")) && !path.starts_with('<'))
        .then(|| (path, flags.contains('3')))
}

pub fn write(step: &Step, directory: &Path) -> io::Result<Output> {
    let (mut paths, mut seen) = (Vec::new(), HashSet::new());
    for file in
        step.arguments.iter().skip(1).filter(|word| !matches!(word.as_str(), "-MMD" | "-MP"))
    {
        let text = fs::read(directory.join(file))?;
        let text = String::from_utf8_lossy(&text);
        let markers = text.lines().enumerate().filter_map(|(at, line)| entered(line, at == 0));
        for (path, _) in markers.filter(|&(_, is_system)| !(is_system && step.has("-MMD"))) {
            paths.extend(seen.insert(path.clone()).then(|| escaped(&path)));
        }
    }
    let target = step.arguments.first().map_or("", String::as_str);
    let mut rule = format!("{target} : {}\n", paths.join(" \\\n    "));
    rule.extend(
        paths.iter().skip(1).filter(|_| step.has("-MP")).map(|path| format!("\n{path}:\n")),
    );
    if let Some(path) = &step.stdout {
        fs::write(directory.join(path), std::mem::take(&mut rule))?;
    }
    Ok(Output { status: ExitStatus::default(), stdout: rule.into_bytes(), stderr: Vec::new() })
}
