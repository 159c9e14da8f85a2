//! Finds NVIDIA's toolkit, whether the system, conda or pip installed it.

use std::path::{Path, PathBuf};
use std::{env, fs};

pub const NOT_FOUND: &str = "\
no CUDA toolkit was found, and its front end is needed to read C++.
Set CUDA_HOME, or install one, for example with:
  pip install 'cuda-toolkit[nvcc,cudart,cccl]==13.0.*'";

pub fn search_path() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect()
}

/// NVIDIA's nvcc, with all links followed.
pub fn nvcc() -> Option<PathBuf> {
    let named = |variable| env::var_os(variable).filter(|it| !it.is_empty()).map(PathBuf::from);
    let homes = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(named).map(|top| top.join("bin"));
    let prefixes = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(named);
    let beside_path = search_path().into_iter().filter_map(|bin| Some(bin.parent()?.to_owned()));
    let in_prefixes = prefixes.chain(beside_path).flat_map(|prefix| bins_under(&prefix));
    let system = ["/usr/local/cuda/bin", "/opt/cuda/bin", "/usr/lib/nvidia-cuda-toolkit/bin"];
    let bins = homes.chain(search_path()).chain(in_prefixes).chain(system.map(PathBuf::from));
    // The profile tells the real one from a wrapper, and from a link to ourselves.
    bins.filter_map(|bin| bin.join("nvcc").canonicalize().ok())
        .find(|nvcc| nvcc.with_file_name("nvcc.profile").is_file())
}

/// Where conda and pip put programs in an environment, the latest first.
fn bins_under(prefix: &Path) -> Vec<PathBuf> {
    let named = |folder: PathBuf, start: &'static str| {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let matching =
            entries.filter(move |it| it.file_name().to_string_lossy().starts_with(start));
        matching.map(|entry| entry.path())
    };
    let pythons = named(prefix.join("lib"), "python3");
    let sites =
        pythons.flat_map(|it| ["site", "dist"].map(|kind| it.join(format!("{kind}-packages"))));
    let mut tops: Vec<_> = sites.flat_map(|site| named(site.join("nvidia"), "cu")).collect();
    tops.sort();
    tops.iter().map(PathBuf::as_path).chain([prefix]).rev().map(|top| top.join("bin")).collect()
}

/// pip's toolkit has its libraries in `lib`, while its nvcc looks in `lib64`.
pub fn misnamed_libraries(top: &Path) -> Option<PathBuf> {
    Some(top.join("lib")).filter(|lib| lib.is_dir() && !top.join("lib64").exists())
}
