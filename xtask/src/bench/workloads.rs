//! The PTX that is measured: our own kernels, and real projects' code from their packages.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::tools::{cache, install, output_of, root};

const CUTLASS: &str = "nvidia-cutlass==4.2.0.0";
const CUTLASS_EXAMPLES: [&str; 3] = [
    "14_ampere_tf32_tensorop_gemm/ampere_tf32_tensorop_gemm.cu",
    "48_hopper_warp_specialized_gemm/48_hopper_warp_specialized_gemm.cu",
    "57_hopper_grouped_gemm/57_hopper_grouped_gemm.cu",
];
const CANDLE_SOURCES: [&str; 6] = ["binary", "conv", "indexing", "quantized", "reduce", "sort"];
const NEEDS_CANDLE: &str = r#"package = { name = "needs-candle", edition = "2024" }
lib.path = "Cargo.toml"
dependencies.candle-kernels = "=0.11.1"
workspace = {}
"#;

pub struct Workload {
    pub name: String,
    pub ptx: PathBuf,
    /// Its launch file, if it can be run.
    pub launches: Option<PathBuf>,
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// The files in a folder that end as given, in order.
fn files(folder: &Path, extension: &str) -> Result<Vec<PathBuf>, String> {
    let entries =
        folder.read_dir().map_err(|e| format!("cannot list {}: {e}", folder.display()))?;
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|end| end == extension));
    paths.sort();
    Ok(paths)
}

/// A PTX file, or all those of a folder.
pub fn given(path: &Path) -> Result<Vec<Workload>, String> {
    let paths = if path.is_dir() { files(path, "ptx")? } else { vec![path.to_owned()] };
    Ok(paths.into_iter().map(|ptx| Workload { name: stem(&ptx), ptx, launches: None }).collect())
}

/// Has nvcc make the PTX of a source, unless it has since the source last changed.
fn from_source(
    bin: &Path,
    name: String,
    source: &Path,
    includes: &[PathBuf],
) -> Result<Workload, String> {
    let ptx = cache().join(format!("{name}.ptx"));
    let changed = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
    if changed(&ptx) < changed(source) {
        fs::create_dir_all(cache()).map_err(|error| format!("cannot make the cache: {error}"))?;
        let mut nvcc = Command::new(bin.join("nvcc"));
        nvcc.args([
            "-arch=compute_90a",
            "-std=c++17",
            "-DNDEBUG",
            "--expt-relaxed-constexpr",
            "-ptx",
        ]);
        includes.iter().for_each(|folder| _ = nvcc.arg("-I").arg(folder));
        output_of(nvcc.arg(source).arg("-o").arg(&ptx))?;
    }
    let launches = Some(source.with_extension("json")).filter(|file| file.exists());
    Ok(Workload { name, ptx, launches })
}

/// Those of `benches/kernels`.
pub fn kernels(bin: &Path) -> Result<Vec<Workload>, String> {
    let sources = files(&root().join("benches/kernels"), "cu")?;
    sources.iter().map(|source| from_source(bin, stem(source), source, &[])).collect()
}

pub fn projects(bin: &Path) -> Result<Vec<Workload>, String> {
    eprintln!("making PTX of Thrust, CUTLASS and candle");
    let thrust = root().join("tests/gpu/thrust_sort.cu");
    let mut all = vec![from_source(bin, "thrust-sort".into(), &thrust, &[])?];
    let cutlass = install("cutlass", &[CUTLASS])?.join("cutlass_library/source");
    let includes = ["include", "tools/util/include", "examples/common"].map(|it| cutlass.join(it));
    for example in CUTLASS_EXAMPLES {
        let source = cutlass.join("examples").join(example);
        all.push(from_source(bin, format!("cutlass-{}", &example[..2]), &source, &includes)?);
    }
    let candle = fetch_candle()?;
    for name in CANDLE_SOURCES {
        let source = candle.with_file_name(format!("src/{name}.cu"));
        all.push(from_source(bin, format!("candle-{name}"), &source, &[])?);
    }
    Ok(all)
}

/// Has cargo download the crate, and gives the path of its manifest.
fn fetch_candle() -> Result<PathBuf, String> {
    let manifest = cache().join("Cargo.toml");
    fs::write(&manifest, NEEDS_CANDLE)
        .map_err(|error| format!("cannot write to the cache: {error}"))?;
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--format-version=1", "--manifest-path"]).arg(manifest);
    let listing: serde_json::Value =
        serde_json::from_str(&output_of(&mut cargo)?).map_err(|error| error.to_string())?;
    let mut packages = listing["packages"].as_array().into_iter().flatten();
    let candle = packages.find(|package| package["name"] == "candle-kernels");
    let path = candle.and_then(|package| package["manifest_path"].as_str());
    path.map(PathBuf::from).ok_or_else(|| "cargo did not fetch candle-kernels".into())
}
