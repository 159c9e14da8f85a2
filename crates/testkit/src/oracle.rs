//! What tests need from outside the tree: NVIDIA's tools, and the folder with the judge's cases.
//!
//! A test that lacks one is skipped with a line on stderr. It fails instead if
//! `WARPSMITH_REQUIRE_ORACLES` is set.

use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use sass::Chip;

fn folder_from(variable: &str) -> Option<PathBuf> {
    if let Some(folder) = env::var_os(variable).filter(|value| !value.is_empty()) {
        let folder = PathBuf::from(folder);
        assert!(folder.is_dir(), "{variable} names {}, which is no folder", folder.display());
        return Some(folder);
    }
    assert!(env::var_os("WARPSMITH_REQUIRE_ORACLES").is_none(), "{variable} is not set");
    report_skip(variable);
    None
}

fn report_skip(lacking: &str) {
    // The test harness would capture `eprintln!` and hide the line.
    let thread = std::thread::current();
    let line = format!("skipped: {} needs {lacking}\n", thread.name().unwrap_or("a test"));
    let _ = std::io::stderr().write_all(line.as_bytes());
}

/// Whether a program on the `PATH` tells its version.
pub fn has_program(name: &str) -> bool {
    // Icarus Verilog has no long options.
    answers(name, Command::new(name).arg(if name == "iverilog" { "-V" } else { "--version" }))
}

/// Whether the `python3` on the `PATH` can import a module.
pub fn has_python_module(name: &str) -> bool {
    answers(name, Command::new("python3").args(["-B", "-c", &format!("import {name}")]))
}

fn answers(name: &str, command: &mut Command) -> bool {
    let found = command.output().is_ok_and(|said| said.status.success());
    if !found {
        assert!(env::var_os("WARPSMITH_REQUIRE_ORACLES").is_none(), "{name} is not installed");
        report_skip(name);
    }
    found
}

/// One of NVIDIA's programs, from the folder that `WARPSMITH_CUDA_BIN` names.
pub fn cuda_tool(name: &str) -> Option<PathBuf> {
    Some(folder_from("WARPSMITH_CUDA_BIN")?.join(name))
}

/// The folder that `WARPSMITH_SHARED` names. It holds `judge`, `ptx-forms` and `corpus`.
pub fn shared_folder() -> Option<PathBuf> {
    folder_from("WARPSMITH_SHARED")
}

/// A command that takes ptxas's arguments.
#[derive(Clone, Debug)]
pub struct Assembler {
    program: PathBuf,
    arguments: Vec<String>,
}

impl Assembler {
    pub fn new(program: impl Into<PathBuf>, arguments: &[&str]) -> Self {
        let arguments = arguments.iter().map(|&argument| argument.to_owned()).collect();
        Self { program: program.into(), arguments }
    }

    /// Assembles PTX that was written for sm_90 or sm_90a, with its `.target` lowered to suit `chip`.
    pub fn assemble_for(&self, ptx: &[u8], chip: Chip) -> Result<Vec<u8>, String> {
        let (mut text, mut arch) = (String::from_utf8_lossy(ptx).into_owned(), chip.to_string());
        if chip != Chip::Sm90 {
            let target = format!(".target {}", chip.min(Chip::Sm90));
            text = text.replace(".target sm_90a", &target).replace(".target sm_90", &target);
        } else if text.contains(".target sm_90a") {
            arch.push('a');
        }
        let file = tempfile::NamedTempFile::new()
            .and_then(|file| std::fs::write(&file, text).map(|()| file));
        self.assemble(file.map_err(|error| format!("no scratch file: {error}"))?.path(), &arch)
    }

    /// Assembles a PTX file, and returns the cubin or what the command said.
    pub fn assemble(&self, ptx: &Path, arch: &str) -> Result<Vec<u8>, String> {
        let folder = tempfile::tempdir().map_err(|error| format!("no scratch folder: {error}"))?;
        let cubin = folder.path().join("out.cubin");
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).arg(format!("-arch={arch}")).arg(ptx).arg("-o").arg(&cubin);
        let name = self.program.display();
        let output = command.output().map_err(|error| format!("cannot run {name}: {error}"))?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            return Err(format!("{}: {}", output.status, said.trim()));
        }
        crate::read_file(&cubin)
    }
}
