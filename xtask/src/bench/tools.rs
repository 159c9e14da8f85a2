//! The programs that are measured, and those that prepare their input.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use wait4::Wait4;

/// The packages of CUDA 13.0, which is the reference.
const REFERENCE: &[&str] = &[
    "nvidia-cuda-nvcc==13.0.88",
    "nvidia-nvvm==13.0.88",
    "nvidia-cuda-crt==13.0.88",
    "nvidia-cuda-runtime==13.0.96",
    "nvidia-cuda-cccl==13.0.*",
    "nvidia-curand==10.4.0.*",
];

pub fn root() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

/// Where downloads, and the PTX that is made from them, are kept between runs.
pub fn cache() -> PathBuf {
    root().join("target/bench")
}

/// Runs a command to its end, and gives what it printed.
pub fn output_of(command: &mut Command) -> Result<String, String> {
    let output = command.output().map_err(|error| format!("cannot run {command:?}: {error}"))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(format!("{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr))),
    }
}

/// Unpacks wheels from PyPI into a folder of the cache, unless that was done before.
pub fn install(name: &str, packages: &[&str]) -> Result<PathBuf, String> {
    let folder = cache().join(name);
    if !folder.exists() {
        eprintln!("installing {}", packages.join(" "));
        let pip = ["-m", "pip", "install", "--quiet", "--no-deps", "--target"];
        output_of(Command::new("python3").args(pip).arg(&folder).args(packages))?;
    }
    Ok(folder)
}

/// The folders of programs of CUDA 13.0 and of the newest release.
pub fn install_toolkits() -> Result<Vec<PathBuf>, String> {
    let folders = [install("reference", REFERENCE)?, install("newest", &["nvidia-cuda-nvcc"])?];
    Ok(folders.map(|folder| folder.join("nvidia/cu13/bin")).into())
}

pub fn build_warpsmith() -> Result<PathBuf, String> {
    eprintln!("building warpsmith");
    output_of(Command::new(env!("CARGO")).args(["build", "--release"]).current_dir(root()))?;
    Ok(root().join("target/release/warpsmith"))
}

/// A program that takes ptxas's arguments, with some of its own.
pub struct Assembler {
    pub name: String,
    command: Vec<OsString>,
}

#[derive(Clone, Copy)]
pub struct Cost {
    /// In user and system mode, on all threads.
    pub time: Duration,
    pub peak_bytes: u64,
}

impl Assembler {
    pub fn warpsmith(program: &Path) -> Self {
        Self { name: "warpsmith".into(), command: vec![program.into(), "ptxas".into()] }
    }

    pub fn nvidia(bin: &Path, option: &str) -> Result<Self, String> {
        let program = bin.join("ptxas");
        let banner = output_of(Command::new(&program).arg("--version"))?;
        let release = banner.split_once("release ").and_then(|(_, rest)| rest.split(',').next());
        let name = format!("ptxas {} {option}", release.unwrap_or("?"));
        Ok(Self { name, command: vec![program.into(), option.into()] })
    }

    /// Every sm_90 file assembles for sm_90a too.
    pub fn assemble(&self, ptx: &Path, cubin: &Path) -> Result<Cost, String> {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).args(["-arch=sm_90a", "-o"]).arg(cubin).arg(ptx);
        let ended = command.stderr(Stdio::null()).spawn().and_then(|mut child| child.wait4());
        let ended = ended.map_err(|error| format!("cannot run {command:?}: {error}"))?;
        let cost =
            Cost { time: ended.rusage.utime + ended.rusage.stime, peak_bytes: ended.rusage.maxrss };
        ended.status.success().then_some(cost).ok_or_else(|| format!("{command:?} failed"))
    }
}
