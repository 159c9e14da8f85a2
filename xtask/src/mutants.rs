//! `cargo xtask mutants`: plants the faults of `tests/mutants.txt`, to see that the tests notice.
//!
//! One copy of the tree is built, with every fault behind an environment variable.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use clap::{Arg, ArgMatches};

const LIST: &str = "tests/mutants.txt";
const SOURCES: &str = "crates/codegen/src";
const VARIABLE: &str = "WARPSMITH_MUTANT";
/// The package and target of each suite that runs the back end, quickest first.
const SUITES: [(&str, &str); 5] = [
    ("warpsmith", "tuning"),
    ("warpsmith", "kernels"),
    ("warpsmith-codegen", "warpsmith_codegen"),
    ("warpsmith-fuzz", "random_kernels"),
    ("warpsmith", "judge"),
];
/// A test that runs for longer has hung, which is a failure.
const PATIENCE: Duration = Duration::from_secs(600);

pub fn command() -> clap::Command {
    clap::Command::new("mutants")
        .about("Plant faults in a copy of the back end, and see that the tests catch each")
        .arg(Arg::new("names").num_args(0..).help("The faults to try; all by default"))
}

/// A change to one expression, which is found by the text around it.
#[derive(Debug, PartialEq)]
struct Mutant<'a> {
    name: &'a str,
    file: &'a str,
    /// What comes before the expression, the expression, and what follows it.
    pattern: [&'a str; 3],
    replacement: &'a str,
}

fn parse(list: &str) -> Result<Vec<Mutant<'_>>, String> {
    let lines: Vec<_> = list.lines().filter(|l| !l.is_empty() && !l.starts_with('#')).collect();
    fn entry<'a>(lines: &[&'a str]) -> Option<Mutant<'a>> {
        let &[heading, old, new] = lines else { return None };
        let (name, file) = heading.split_once(' ')?;
        let (before, rest) = old.strip_prefix("- ")?.split_once('«')?;
        let (expression, after) = rest.split_once('»')?;
        let replacement = new.strip_prefix("+ ")?;
        Some(Mutant { name, file, pattern: [before, expression, after], replacement })
    }
    let malformed = |lines: &[&str]| format!("{LIST}: the entry at `{}` is malformed", lines[0]);
    lines.chunks(3).map(|lines| entry(lines).ok_or_else(|| malformed(lines))).collect()
}

/// Puts the fault into `source`, switched off. White space does not count in the search.
fn plant(source: &str, mutant: &Mutant) -> Result<String, String> {
    let squeezed = |text: &str| text.split_ascii_whitespace().collect::<String>();
    let positions: Vec<usize> =
        (0..source.len()).filter(|&at| !source.as_bytes()[at].is_ascii_whitespace()).collect();
    let (text, [before, expression, after]) = (squeezed(source), mutant.pattern.map(squeezed));
    let pattern = format!("{before}{expression}{after}");
    let found: Vec<_> = text.match_indices(&pattern).collect();
    let &[(at, _)] = &found[..] else {
        let (name, file, count) = (mutant.name, mutant.file, found.len());
        return Err(format!("{LIST}: the text of {name} occurs {count} times in {file}"));
    };
    let first = at + before.len();
    let (start, end) = (positions[first], positions[first + expression.len() - 1] + 1);
    let Mutant { name, replacement, .. } = mutant;
    let (head, old, tail) = (&source[..start], &source[start..end], &source[end..]);
    Ok(format!("{head}(if crate::is_planted({name:?}) {{ {replacement} }} else {{ {old} }}){tail}"))
}

fn output_of(command: &mut Command) -> Result<String, String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.stderr(Stdio::inherit()).output();
    match output.map_err(|error| format!("cannot run {program}: {error}"))? {
        output if output.status.success() => {
            Ok(String::from_utf8_lossy(&output.stdout).into_owned())
        }
        output => Err(format!("{program} failed: {}", output.status)),
    }
}

/// Makes `copy` the tree with the faults in it. Files that are already so keep their times.
fn copy_tree(root: &Path, copy: &Path, mutants: &[Mutant]) -> Result<(), String> {
    let listing = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
    let names = output_of(Command::new("git").args(listing).current_dir(root))?;
    let mut files: BTreeMap<PathBuf, Vec<u8>> = names
        .split_terminator('\0')
        .filter_map(|name| Some((name.into(), fs::read(root.join(name)).ok()?)))
        .collect();
    let mut problems = Vec::new();
    for mutant in mutants {
        let source = files.entry(Path::new(SOURCES).join(mutant.file)).or_default();
        match plant(&String::from_utf8_lossy(source), mutant) {
            Ok(planted) => *source = planted.into_bytes(),
            Err(problem) => problems.push(problem),
        }
    }
    if !problems.is_empty() {
        return Err(problems.join("\n"));
    }
    let switch = format!(
        "fn is_planted(name: &str) -> bool {{
            static CHOSEN: std::sync::OnceLock<String> = std::sync::OnceLock::new();
            CHOSEN.get_or_init(|| std::env::var({VARIABLE:?}).unwrap_or_default()) == name
        }}"
    );
    let library = files.entry(Path::new(SOURCES).join("lib.rs")).or_default();
    *library = [b"#![allow(unused_parens)]\n", &library[..], switch.as_bytes()].concat();
    for (name, contents) in files {
        let path = copy.join(name);
        if fs::read(&path).ok().as_ref() != Some(&contents) {
            let folder = fs::create_dir_all(path.parent().unwrap_or(copy));
            folder
                .and_then(|()| fs::write(&path, contents))
                .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        }
    }
    // A link to a folder could not be read as a file.
    for name in names.split_terminator('\0').filter(|name| !copy.join(name).exists()) {
        if let Ok(target) = fs::read_link(root.join(name)) {
            std::os::unix::fs::symlink(target, copy.join(name))
                .map_err(|error| format!("cannot link {name}: {error}"))?;
        }
    }
    Ok(())
}

struct Test {
    program: PathBuf,
    name: String,
    /// Whether it has been seen to pass without a fault.
    is_sound: bool,
}

fn build_tests(copy: &Path, target: &Path) -> Result<Vec<Test>, String> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(["test", "--quiet", "--no-run", "--message-format=json-render-diagnostics"]);
    for (package, suite) in SUITES {
        let is_library = suite == package.replace('-', "_");
        cargo.args(["--package", package]);
        if is_library {
            cargo.arg("--lib")
        } else {
            cargo.args(["--test", suite])
        };
    }
    let report = output_of(cargo.current_dir(copy).env("CARGO_TARGET_DIR", target))?;
    let messages: Vec<serde_json::Value> =
        report.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let mut tests = Vec::new();
    for (_, suite) in SUITES {
        let mut built = messages.iter().filter(|message| message["target"]["name"] == suite);
        let program = built.find_map(|message| message["executable"].as_str());
        let program = program.ok_or_else(|| format!("cargo built no suite called {suite}"))?;
        let listing = output_of(Command::new(program).args(["--list", "--format=terse"]))?;
        let names = listing.lines().filter_map(|line| line.strip_suffix(": test"));
        tests.extend(names.map(|name| Test {
            program: program.into(),
            name: name.into(),
            is_sound: false,
        }));
    }
    Ok(tests)
}

impl Test {
    fn passes(&self, fault: &str) -> Result<bool, String> {
        let failure = |error| format!("cannot run {}: {error}", self.program.display());
        let mut command = Command::new(&self.program);
        command.args(["--exact", &self.name]).env(VARIABLE, fault);
        let mut child =
            command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().map_err(failure)?;
        let started = Instant::now();
        while started.elapsed() < PATIENCE {
            match child.try_wait().map_err(failure)? {
                Some(status) => return Ok(status.success()),
                None => thread::sleep(Duration::from_millis(10)),
            }
        }
        child.kill().and_then(|()| child.wait()).map(|_| false).map_err(failure)
    }
}

/// The name of the first test that fails because of the fault.
fn catcher<'a>(tests: &'a mut [Test], fault: &str) -> Result<Option<&'a str>, String> {
    for test in tests {
        if !test.passes(fault)? {
            if !test.is_sound && !test.passes("")? {
                return Err(format!("{} fails without any fault", test.name));
            }
            test.is_sound = true;
            return Ok(Some(&test.name));
        }
    }
    Ok(None)
}

pub fn run(arguments: &ArgMatches) -> Result<bool, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let list =
        fs::read_to_string(root.join(LIST)).map_err(|e| format!("cannot read {LIST}: {e}"))?;
    let mutants = parse(&list)?;
    let known: Vec<&str> = mutants.iter().map(|mutant| mutant.name).collect();
    let chosen: Vec<&str> = match arguments.get_many::<String>("names") {
        Some(names) => names.map(String::as_str).collect(),
        None => known.clone(),
    };
    if let Some(unknown) = chosen.iter().find(|name| !known.contains(name)) {
        return Err(format!("{LIST} has no fault called {unknown}"));
    }
    let target = env::var_os("CARGO_TARGET_DIR").map_or(root.join("target"), PathBuf::from);
    let folder = std::path::absolute(target.join("mutants")).map_err(|error| error.to_string())?;
    copy_tree(&root, &folder.join("tree"), &mutants)?;
    let mut tests = build_tests(&folder.join("tree"), &folder.join("target"))?;
    let mut caught = 0;
    for name in &chosen {
        let catcher = catcher(&mut tests, name)?;
        println!("{name:36} {}", catcher.unwrap_or("SURVIVED"));
        caught += usize::from(catcher.is_some());
    }
    println!("{caught} of {} faults were caught", chosen.len());
    Ok(caught == chosen.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_listed_fault_has_its_place() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
        for mutant in parse(&fs::read_to_string(root.join(LIST)).unwrap()).unwrap() {
            let source = fs::read_to_string(root.join(SOURCES).join(mutant.file)).unwrap();
            assert_eq!(plant(&source, &mutant).err(), None);
        }
    }

    #[test]
    fn a_fault_goes_where_its_text_occurs_once() {
        let mutants = parse("# Off by one.\nshort a.rs\n- f(«x + 1»)\n+ x\n").unwrap();
        let planted = "g(x + 1); f((if crate::is_planted(\"short\") { x } else { x\n + 1 }))";
        assert_eq!(plant("g(x + 1); f(x\n + 1)", &mutants[0]).as_deref(), Ok(planted));
        assert!(plant("f(x + 1); f(x + 1)", &mutants[0]).unwrap_err().contains("2 times"));
        assert!(parse("short a.rs\n- f(x)\n+ x\n").unwrap_err().contains("malformed"));
    }
}
