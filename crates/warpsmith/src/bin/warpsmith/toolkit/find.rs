//! Finds NVIDIA's toolkit, whether the system, conda or pip installed it, and clang.

use std::path::{Path, PathBuf};
use std::{env, fs};

const INSTALL_NVCC: &str = "pip install 'cuda-toolkit[nvcc,cudart,cccl]==13.0.*'";
const INSTALL_HEADERS: &str = "pip install 'cuda-toolkit[cudart,crt,nvvm,cccl]==13.0.*'";

/// What reads the C++.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FrontEnd {
    Nvidia,
    Clang,
}

impl FrontEnd {
    pub fn parse(name: &str) -> Result<FrontEnd, String> {
        match name {
            "nvidia" => Ok(FrontEnd::Nvidia),
            "clang" => Ok(FrontEnd::Clang),
            _ => Err(format!("the front end is nvidia or clang, not {name:?}")),
        }
    }

    pub fn from_environment() -> Result<Option<FrontEnd>, String> {
        let name = named("WARPSMITH_FRONT_END");
        let parsed = name.map(|name| FrontEnd::parse(&name.to_string_lossy())).transpose();
        parsed.map_err(|why| format!("in WARPSMITH_FRONT_END, {why}"))
    }
}

pub fn no_nvcc() -> String {
    format!("NVIDIA's nvcc was not found. Set CUDA_HOME, or install it:\n  {INSTALL_NVCC}")
}

/// What to install when clang cannot be used.
pub fn advice(has_clang: bool, has_headers: bool) -> String {
    let mut text = "C++ needs a front end. For clang's, install:\n".to_owned();
    if !has_clang {
        text += "  clang 22 or later (apt install clang-22), or set WARPSMITH_CLANG\n";
    }
    if !has_headers {
        text += &format!("  the CUDA headers and runtime ({INSTALL_HEADERS}), or set CUDA_HOME\n");
    }
    text + &format!("For NVIDIA's:\n  {INSTALL_NVCC}")
}

pub fn search_path() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect()
}

fn named(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|it| !it.is_empty()).map(PathBuf::from)
}

/// The `bin` of each place where a toolkit may be, the most wanted first.
fn bins() -> impl Iterator<Item = PathBuf> {
    let homes = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(named).map(|top| top.join("bin"));
    let prefixes = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(named);
    // Our own wheel may lie beside NVIDIA's, in an environment that is not active.
    let own = env::current_exe().ok().and_then(|program| Some(program.parent()?.to_owned()));
    let beside_path =
        search_path().into_iter().chain(own).filter_map(|bin| Some(bin.parent()?.to_owned()));
    let in_prefixes = prefixes.chain(beside_path).flat_map(|prefix| bins_under(&prefix));
    let system = ["/usr/local/cuda/bin", "/opt/cuda/bin", "/usr/lib/nvidia-cuda-toolkit/bin"];
    homes.chain(search_path()).chain(in_prefixes).chain(system.map(PathBuf::from))
}

/// NVIDIA's nvcc, with all links followed.
pub fn nvcc() -> Option<PathBuf> {
    // The profile tells the real one from a wrapper, and from a link to ourselves.
    let mut found = bins().filter_map(|bin| bin.join("nvcc").canonicalize().ok());
    found.find(|nvcc| nvcc.with_file_name("nvcc.profile").is_file())
}

/// An installation with what clang needs: the headers, the runtime and libdevice.
pub fn headers() -> Option<PathBuf> {
    // conda keeps them apart from its programs.
    let target = format!("targets/{}-linux", env::consts::ARCH.replace("aarch64", "sbsa"));
    let tops = bins().filter_map(|bin| Some(bin.parent()?.to_owned()));
    let needed = ["include/cuda_runtime.h", "include/crt", "nvvm/libdevice"];
    let mut tops = tops.flat_map(|top| [top.clone(), top.join(&target)]);
    let top = tops.find(|top| needed.iter().all(|path| top.join(path).exists()))?;
    match top.join(super::MARKER).exists() {
        true => Some(fs::read_link(top.join("nvvm")).ok()?.parent()?.to_owned()),
        false => std::path::absolute(top).ok(),
    }
}

/// The one that `WARPSMITH_CLANG` names, or else the `clang++-N` on the `PATH` with the greatest
/// number, or else `clang++`.
pub fn clang() -> Option<PathBuf> {
    let version = |path: &PathBuf| match path.file_name()?.to_str()?.strip_prefix("clang++")? {
        "" => Some(0),
        suffix => suffix.strip_prefix('-')?.parse::<u32>().ok(),
    };
    named("WARPSMITH_CLANG").or_else(|| {
        let entries = search_path().into_iter().rev().flat_map(fs::read_dir).flatten().flatten();
        entries.map(|entry| entry.path()).filter(|it| version(it).is_some()).max_by_key(version)
    })
}

/// Where conda and pip put programs in an environment, the latest first.
fn bins_under(prefix: &Path) -> Vec<PathBuf> {
    let entries = |folder: PathBuf, start: &'static str| {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let matching =
            entries.filter(move |it| it.file_name().to_string_lossy().starts_with(start));
        matching.map(|entry| entry.path())
    };
    let pythons = entries(prefix.join("lib"), "python3");
    let sites =
        pythons.flat_map(|it| ["site", "dist"].map(|kind| it.join(format!("{kind}-packages"))));
    let mut tops: Vec<_> = sites.flat_map(|site| entries(site.join("nvidia"), "cu")).collect();
    tops.sort();
    tops.iter().map(PathBuf::as_path).chain([prefix]).rev().map(|top| top.join("bin")).collect()
}

/// pip's toolkit has its libraries in `lib`, while its nvcc looks in `lib64`.
pub fn misnamed_libraries(top: &Path) -> Option<PathBuf> {
    Some(top.join("lib")).filter(|lib| lib.is_dir() && !top.join("lib64").exists())
}
