//! Establishes the emulator and the cubin writer on ptxas's output.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use sass::Chip;
use warpsmith_testkit::{Assembler, Case, Form, cuda_tool, shared_folder};

/// ptxas refuses `-O1` for PTX that has debug information.
const DEBUG_CASE: &str = "debug_pathfinder";
/// The bits to clear and to set in each word: for stalls of one cycle, and for no waits.
const FAULTS: [(u128, u128); 2] = [(15 << 105, 1 << 105), (63 << 116, 0)];

/// Calls `check` with each case and ptxas's cubin for it, and reports all that fail.
fn for_all_cases(level: &str, check: impl Fn(&Case, &[u8]) -> Result<(), String>) {
    let (Some(ptxas), Some(shared)) = (cuda_tool("ptxas"), shared_folder()) else { return };
    let mut failures = Vec::new();
    for case in Case::all(&shared).unwrap() {
        let options = if case.name() == DEBUG_CASE { &[][..] } else { &[level] };
        let cubin = Assembler::new(&ptxas, options).assemble(&case.ptx(), case.arch()).unwrap();
        if let Err(reason) = check(&case, &cubin) {
            failures.push(format!("{}: {reason}", case.name()));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn gives_the_recorded_outputs(case: &Case, cubin: &[u8]) -> Result<(), String> {
    case.run(cubin, None).map(drop)
}

#[test]
fn cases_match_the_gpu_at_o0() {
    for_all_cases("-O0", gives_the_recorded_outputs);
}

#[test]
fn cases_match_the_gpu_at_o1() {
    for_all_cases("-O1", gives_the_recorded_outputs);
}

#[test]
fn cases_match_the_gpu_at_o3() {
    for_all_cases("-O3", gives_the_recorded_outputs);
}

#[test]
fn cases_fail_without_their_stalls_or_their_waits() {
    for_all_cases("-O3", |case, cubin| {
        for (cleared, set) in FAULTS {
            match case.run(&altered(cubin, cleared, set), None) {
                Err(reason) if reason.starts_with("hazard") => {}
                other => return Err(format!("without the bits {cleared:#x}: {other:?}")),
            }
        }
        Ok(())
    });
}

/// `cubin` with the bits `cleared` of each instruction replaced by `set`.
fn altered(cubin: &[u8], cleared: u128, set: u128) -> Vec<u8> {
    let mut bytes = cubin.to_vec();
    for section in cubin::raw::Cubin::parse(cubin).unwrap().code() {
        for word in bytes[section.offset as usize..][..section.data.len()].as_chunks_mut().0 {
            *word = (u128::from_le_bytes(*word) & !cleared | set).to_le_bytes();
        }
    }
    bytes
}

/// Each chip takes a quarter of the cases; `cargo xtask emulate --arch` takes them all.
#[test]
fn cases_for_older_chips_match_the_gpu_and_fail_without_their_stalls_or_their_waits() {
    let (Some(ptxas), Some(shared)) = (cuda_tool("ptxas"), shared_folder()) else { return };
    let chips = [Chip::Sm75, Chip::Sm80, Chip::Sm86, Chip::Sm89].into_iter().cycle();
    let is_free_of_hazards = |cubin: &[u8]| hazard::check_module(&cubin::read(cubin).unwrap());
    let mut tried = 0;
    for (case, chip) in Case::all(&shared).unwrap().iter().zip(chips) {
        let (name, ptx) = (case.name(), std::fs::read(case.ptx()).unwrap());
        let Ok(cubin) = Assembler::new(&ptxas, &[]).assemble_for(&ptx, chip) else { continue };
        assert_eq!(gives_the_recorded_outputs(case, &cubin), Ok(()), "{name} on {chip}");
        assert_eq!(is_free_of_hazards(&cubin), Ok(()), "{name} on {chip}");
        for (cleared, set) in FAULTS {
            let faulty = altered(&cubin, cleared, set);
            let reason = case.run(&faulty, None).unwrap_err();
            assert!(reason.starts_with("hazard"), "{name} on {chip}: {reason}");
            assert!(is_free_of_hazards(&faulty).is_err(), "{name} on {chip}");
        }
        tried += 1;
    }
    assert!(tried >= 49, "{tried}");
}

#[test]
fn forms_write_what_they_state() {
    let (Some(ptxas), Some(shared)) = (cuda_tool("ptxas"), shared_folder()) else { return };
    let files: Vec<_> = shared.join("ptx-forms/accept").read_dir().unwrap().flatten().collect();
    assert!(!files.is_empty());
    for path in files.iter().map(|file| file.path()) {
        // Above -O0 ptxas miscompiles this one, as its header says.
        let level = if path.ends_with("neg16_wraps.ptx") { "-O0" } else { "-O3" };
        let cubin = Assembler::new(&ptxas, &[level]).assemble(&path, "sm_90").unwrap();
        let form = Form::parse(&std::fs::read_to_string(&path).unwrap()).unwrap();
        if let Err(reason) = form.run(&cubin, None) {
            panic!("{}: {reason}", path.display());
        }
    }
}

fn output_of(tool: &Path, option: &str, cubin: &[u8]) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, cubin).unwrap();
    let output = Command::new(tool).arg(option).arg(file.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Each resource that cuobjdump reports, with its owner. Their order follows the sections'.
fn resources(cuobjdump: &Path, cubin: &[u8]) -> BTreeSet<String> {
    let report = output_of(cuobjdump, "-res-usage", cubin);
    let lines: Vec<_> = report.lines().skip_while(|line| !line.contains("Common")).collect();
    assert!(lines.len() >= 4, "{report}");
    let owned = lines.as_chunks().0.iter().flat_map(|[owner, figures]| {
        figures.split_whitespace().map(move |figure| format!("{owner} {figure}"))
    });
    owned.collect()
}

#[test]
fn rewritten_cubins_have_the_same_resources() {
    let Some(cuobjdump) = cuda_tool("cuobjdump") else { return };
    for_all_cases("-O3", |_, original| {
        let module = cubin::read(original).map_err(|error| error.to_string())?;
        let rewritten = cubin::write(&module).map_err(|error| error.to_string())?;
        if cubin::read(&rewritten).as_ref() != Ok(&module) {
            return Err("the module changed".to_owned());
        }
        let [theirs, ours] = [original, &rewritten].map(|c| resources(&cuobjdump, c));
        if theirs != ours {
            return Err(format!("{theirs:?} became {ours:?}"));
        }
        Ok(())
    });
}
