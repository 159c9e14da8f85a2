//! The judge's cases and the PTX forms, from the folder that `WARPSMITH_SHARED` names.

use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::Command;

use testkit::{Case, Form, cuda_tool, shared_folder};
use warpsmith::{Arch, Options, Output, Severity};

fn options(change: impl FnOnce(&mut Options)) -> Options {
    let mut options = Options::default();
    options.verify = true;
    change(&mut options);
    options
}

fn compile(case: &Case, options: &Options) -> Result<Output, String> {
    let mut options = options.clone();
    options.arch = Arch::from_name(case.arch()).unwrap();
    warpsmith::compile(fs::read(case.ptx()).unwrap(), &options).map_err(|error| error.to_string())
}

/// Calls `check` with each case, and reports all that fail.
fn for_cases(check: impl Fn(&Case) -> Result<(), String>) {
    let Some(shared) = shared_folder() else { return };
    let failure = |case: &Case| Some(format!("{}: {}", case.name(), check(case).err()?));
    let failures: Vec<_> = Case::all(&shared).unwrap().iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn cases_match_the_gpu(options: &Options) {
    for_cases(|case| case.run(&compile(case, options)?.cubin, None).map(drop));
}

#[test]
fn cases_match_the_gpu_when_optimised() {
    cases_match_the_gpu(&options(|_| {}));
}

#[test]
fn cases_match_the_gpu_at_o0() {
    cases_match_the_gpu(&options(|options| options.optimize = false));
}

#[test]
fn cases_match_the_gpu_when_serialised() {
    cases_match_the_gpu(&options(|options| options.debugging.serialize = true));
}

#[test]
fn cases_match_the_gpu_with_forced_spills() {
    cases_match_the_gpu(&options(|options| options.debugging.force_spills = true));
}

#[test]
fn cases_match_the_gpu_with_no_inlining() {
    let forced = options(|options| options.debugging.force_calls = true);
    for_cases(|case| match compile(case, &forced)? {
        output if output.functions.is_empty() => Ok(()),
        output => case.run(&output.cubin, None).map(drop),
    });
}

/// A warpgroup's products need more than 24, and the refusal then says how many.
#[test]
fn cases_match_the_gpu_in_the_fewest_registers() {
    for_cases(|case| {
        // With fewer registers to trade than its author counted on, such a kernel waits for ever.
        if fs::read_to_string(case.ptx()).unwrap().contains("setmaxnreg") {
            return Ok(());
        }
        let mut cap = 24;
        let cubin = loop {
            let capped = options(|options| {
                options.max_registers = Some(cap);
                options.override_directives = true;
            });
            let refusal = match compile(case, &capped) {
                Ok(output) => break output.cubin,
                Err(refusal) => refusal,
            };
            let mut advice = ["target of ", "registers to "].into_iter().filter_map(|lead| {
                refusal.split_once(lead)?.1.split([' ', ':']).next()?.parse().ok()
            });
            cap = advice.find(|&more| more > cap && case.arch() == "sm_90a").ok_or(&refusal)?;
        };
        match case.run(&cubin, None)?.registers {
            registers if registers <= cap => Ok(()),
            registers => Err(format!("it uses {registers} registers")),
        }
    });
}

#[test]
fn cases_match_the_gpu_without_each_optional_pass() {
    for_cases(|case| {
        let usual = compile(case, &Options::default())?.cubin;
        for pass in codegen::passes().filter(|pass| pass.optional) {
            let without = options(|o| o.debugging.disabled_passes = vec![pass.name.to_owned()]);
            let blame = |reason| format!("without {}: {reason}", pass.name);
            let cubin = compile(case, &without).map_err(blame)?.cubin;
            // The usual cubin has a test of its own.
            if cubin != usual {
                case.run(&cubin, None).map_err(blame)?;
            }
        }
        Ok(())
    });
}

#[test]
fn cubins_are_the_same_at_any_thread_count() {
    for_cases(|case| {
        let with = |threads| compile(case, &options(|o| o.threads = NonZeroUsize::new(threads)));
        let alone = with(1)?.cubin;
        for threads in [2, 3, 16] {
            if with(threads)?.cubin != alone {
                return Err(format!("{threads} threads give other bytes"));
            }
        }
        Ok(())
    });
}

#[test]
fn nvdisasm_reads_every_test_kernel() {
    let Some(nvdisasm) = cuda_tool("nvdisasm") else { return };
    // nvdisasm is slow to start, so it gets the code of all files at once.
    let mut code = Vec::new();
    for (_, ptx) in files_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/kernels")) {
        let output = warpsmith::compile(&ptx, &Options::default()).unwrap();
        let module = cubin::read(&output.cubin).unwrap();
        code.extend(module.kernels.into_iter().flat_map(|kernel| kernel.code));
        code.extend(module.functions.into_iter().flat_map(|function| function.code));
    }
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("judge-kernels.bin");
    fs::write(&path, &code).unwrap();
    let result = Command::new(nvdisasm).args(["-b", "SM90"]).arg(&path).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&result.stderr), "");
    let listed = String::from_utf8_lossy(&result.stdout).matches(';').count();
    assert_eq!(listed, code.len() / 16);
}

fn files_in(folder: &Path) -> Vec<(PathBuf, String)> {
    let paths = folder.read_dir().unwrap().map(|file| file.unwrap().path());
    let files: Vec<_> =
        paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect();
    assert!(!files.is_empty(), "{} is empty", folder.display());
    files
}

#[test]
fn valid_forms_write_what_they_state() {
    let Some(shared) = shared_folder() else { return };
    let files = files_in(&shared.join("ptx-forms/accept"));
    for (path, ptx) in &files {
        for optimize in [true, false] {
            let result = warpsmith::compile(ptx, &options(|options| options.optimize = optimize))
                .map_err(|error| error.to_string())
                .and_then(|output| Form::parse(ptx)?.run(&output.cubin, None));
            assert_eq!(result.err(), None, "{}, optimised: {optimize}", path.display());
        }
    }
}

#[test]
fn invalid_forms_are_refused_at_the_line_they_state() {
    let Some(shared) = shared_folder() else { return };
    for (path, ptx) in files_in(&shared.join("ptx-forms/reject")) {
        let header = ptx.strip_prefix("// error at line ").unwrap();
        let line: usize =
            header.split(|c: char| !c.is_ascii_digit()).next().unwrap().parse().unwrap();
        let Err(error) = warpsmith::compile(&ptx, &Options::default()) else {
            panic!("{} was accepted", path.display());
        };
        let errors = error.diagnostics.iter().filter(|found| found.severity != Severity::Warning);
        let mut places = errors.filter_map(|found| found.location.as_ref());
        assert!(places.any(|place| place.line == line), "{}: {error}", path.display());
    }
}
