//! Runs the front end over the collections of PTX in the folder that `WARPSMITH_SHARED` names.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use warpsmith_ptx::parse;

fn shared(test: &str) -> Option<PathBuf> {
    let folder = env::var_os("WARPSMITH_SHARED");
    if folder.is_none() {
        assert!(env::var_os("WARPSMITH_REQUIRE_ORACLES").is_none(), "WARPSMITH_SHARED is not set");
        // Unlike eprintln!, this is not captured by the test runner.
        let _ = writeln!(io::stderr(), "skipped: {test} (WARPSMITH_SHARED is not set)");
    }
    folder.map(PathBuf::from)
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!entries.is_empty(), "{} is empty", folder.display());
    entries
}

#[test]
fn real_ptx_parses() {
    let Some(shared) = shared("real_ptx_parses") else { return };
    let mut paths =
        [entries(&shared.join("ptx-forms/accept")), entries(&shared.join("corpus"))].concat();
    let cases = entries(&shared.join("judge/cases"));
    paths.extend(cases.iter().filter(|case| case.is_dir()).flat_map(|case| entries(case)));
    let mut count = 0;
    for path in paths {
        let source = match path.extension().and_then(|extension| extension.to_str()) {
            Some("ptx") => fs::read(&path).unwrap(),
            Some("xz") => Command::new("xz").arg("-dc").arg(&path).output().unwrap().stdout,
            _ => continue,
        };
        assert_eq!(parse(&source).err(), None, "{}", path.display());
        count += 1;
    }
    assert!(count > cases.len());
}

#[test]
fn bad_ptx_fails_on_the_stated_line() {
    let Some(shared) = shared("bad_ptx_fails_on_the_stated_line") else { return };
    for path in entries(&shared.join("ptx-forms/reject")) {
        let source = fs::read_to_string(&path).unwrap();
        let errors = parse(source.as_bytes()).expect_err(&path.display().to_string());
        let line = source[..errors[0].span.unwrap().start as usize].matches('\n').count() + 1;
        assert!(
            source.starts_with(&format!("// error at line {line}:")),
            "{}: {errors:?}",
            path.display()
        );
    }
}
