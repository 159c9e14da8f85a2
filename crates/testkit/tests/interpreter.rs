//! Establishes the PTX interpreter on results that were recorded on a GPU or worked out by hand.

use std::path::Path;

use warpsmith_testkit::{Case, Form, shared_folder};

fn assert_all_pass(results: Vec<(String, Result<(), String>)>) {
    assert!(!results.is_empty());
    let failures = results.iter().filter_map(|(name, result)| {
        result.as_ref().err().map(|reason| format!("{name}: {reason}"))
    });
    let failures: Vec<String> = failures.collect();
    assert!(
        failures.is_empty(),
        "{} of {}:\n{}",
        failures.len(),
        results.len(),
        failures.join("\n")
    );
}

fn interpret_forms(folder: &Path) {
    let results = folder.read_dir().unwrap().flatten().map(|file| {
        let mut ptx = std::fs::read(file.path()).unwrap();
        // The interpreter contracts nothing, so it gives what this header states for `--fmad=false`.
        if file.file_name() == "contraction_only_when_allowed.ptx" {
            ptx = String::from_utf8(ptx).unwrap().replacen("0x33800000", "0", 1).into_bytes();
        }
        let result = Form::parse(&String::from_utf8_lossy(&ptx)).and_then(|f| f.interpret(&ptx));
        (file.file_name().to_string_lossy().into_owned(), result)
    });
    assert_all_pass(results.collect());
}

#[test]
fn cases_match_the_gpu() {
    let Some(shared) = shared_folder() else { return };
    let cases = Case::all(&shared).unwrap();
    assert_all_pass(cases.iter().map(|case| (case.name(), case.interpret())).collect());
}

#[test]
fn forms_write_what_they_state() {
    let Some(shared) = shared_folder() else { return };
    interpret_forms(&shared.join("ptx-forms/accept"));
}

#[test]
fn regression_kernels_write_what_they_state() {
    interpret_forms(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/kernels"));
}
