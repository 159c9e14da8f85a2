//! `warpsmith exec`: runs a command with the usual callers of ptxas pointed at warpsmith.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::{env, fs, io};

use clap::{Arg, ArgMatches, value_parser};

use super::{Base, find, journal};
use crate::binaries::shown;
use crate::commands::{self, Failure};
use crate::{complain, interrupts};

/// Without these, XLA compiles in its own process.
const XLA_FLAGS: &str =
    "--xla_gpu_enable_libnvptxcompiler=false --xla_gpu_enable_libnvjitlink=false";
/// As a shell has them.
const CANNOT_RUN: i32 = 126;
const NOT_FOUND: i32 = 127;

pub fn run(arguments: Vec<OsString>) -> i32 {
    commands::run(command(), arguments, work)
}

pub fn command() -> clap::Command {
    let words = Arg::new("command").value_name("COMMAND").required(true).num_args(1..);
    commands::command("exec")
        .about("Run a command with Triton, PyTorch, JAX, numba, CMake and make using warpsmith")
        .arg(words.trailing_var_arg(true).value_parser(value_parser!(OsString)))
        .after_help("Examples:\n  warpsmith exec -- python train.py\n  warpsmith exec -- make -j")
}

/// A process's status as a shell gives it.
pub fn status_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}

fn work(matches: &ArgMatches) -> Result<i32, Failure> {
    let words: Vec<&OsString> = matches.get_many("command").into_iter().flatten().collect();
    let base = Base::find()?;
    let toolkit = home(&base)?;
    super::make(&toolkit, &base)?;
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).envs(variables(&toolkit, !matches!(base, Base::Nothing))?);

    // Ctrl-C reaches the command too, and the summary still follows it.
    interrupts::deferred_from_terminal(|| {
        let journal = tempfile::NamedTempFile::with_prefix("warpsmith-")
            .map_err(|error| format!("cannot make a temporary file: {error}"))?;
        let status = command.env(journal::VARIABLE, journal.path()).status().map_err(|error| {
            let status =
                if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN };
            Failure(status, format!("cannot run {}: {error}", shown(words[0].as_ref())))
        })?;
        complain(&journal::summary(&fs::read_to_string(journal.path()).unwrap_or_default()));
        Ok(status_code(status))
    })
}

/// The folder lasts, since CMake keeps the compiler's path for later builds.
fn home(base: &Base) -> Result<PathBuf, String> {
    let program = env::current_exe().map_err(|error| format!("cannot find myself: {error}"))?;
    super::cached("toolkit", &format!("{program:?} {base:?}"))
}

fn variables(toolkit: &Path, has_nvcc: bool) -> Result<Vec<(&'static str, OsString)>, String> {
    let bin = toolkit.join("bin");
    let path = env::join_paths([bin.clone()].into_iter().chain(find::search_path()))
        .map_err(|_| format!("{} cannot be on the PATH", shown(&bin)))?;
    let mut flags = env::var_os("XLA_FLAGS").unwrap_or_default();
    flags.extend([if flags.is_empty() { "" } else { " " }, XLA_FLAGS].map(OsString::from));
    let mut all = vec![("PATH", path), ("XLA_FLAGS", flags), ("CUDA_ROOT", toolkit.into())];
    let tools = [
        ("TRITON_PTXAS_PATH", "ptxas"),
        ("TRITON_PTXAS_BLACKWELL_PATH", "ptxas"),
        ("TRITON_CUOBJDUMP_PATH", "cuobjdump"),
        ("LLVM_PTXAS_EXECUTABLE", "ptxas"),
    ];
    all.extend(tools.map(|(variable, tool)| (variable, bin.join(tool).into())));
    if let Some(hook) = super::python::hook(toolkit)? {
        let mut path = hook.into_os_string();
        let others = env::var_os("PYTHONPATH").filter(|others| !others.is_empty());
        path.extend(others.into_iter().flat_map(|others| [":".into(), others]));
        all.push(("PYTHONPATH", path));
    }
    if has_nvcc {
        all.extend(["CUDA_HOME", "CUDA_PATH"].map(|variable| (variable, toolkit.into())));
        all.push(("CUDACXX", bin.join("nvcc").into()));
    }
    Ok(all)
}
