//! `warpsmith toolkit`: a CUDA toolkit made of links, with our tools in the place of NVIDIA's.

pub mod exec;
pub mod fallback;
pub mod find;
mod python;

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs, io, process};

use clap::{Arg, ArgMatches, value_parser};
pub use warpsmith::internal::journal;

use crate::binaries::shown;
use crate::commands::{self, Failure};
use crate::nvcc::digest;
use crate::print;
use find::FrontEnd;

/// The tools that we replace.
const OURS: [&str; 5] = ["ptxas", "nvlink", "fatbinary", "cuobjdump", "nvdisasm"];
/// How the names of a toolkit's programs begin.
const CUDA_NAMES: [&str; 8] = ["nv", "__nv", "cuda", "cuobj", "ptxas", "fatbinary", "bin2c", "crt"];
/// Marks a folder as one that we made, and so may make again.
const MARKER: &str = ".warpsmith-toolkit";

pub fn run(arguments: Vec<OsString>) -> i32 {
    commands::run(command(), arguments, work)
}

pub fn command() -> clap::Command {
    let folder = Arg::new("folder").value_name("DIR").required(true).help("A new or empty folder");
    commands::command("toolkit")
        .about("Make a drop-in CUDA toolkit that uses warpsmith")
        .arg(folder.value_parser(value_parser!(PathBuf)))
        .after_help(
            "Example:\n  warpsmith toolkit ~/cuda\n  cmake -DCMAKE_CUDA_COMPILER=$HOME/cuda/bin/nvcc .",
        )
}

fn work(matches: &ArgMatches) -> Result<i32, Failure> {
    let folder: &PathBuf = matches.get_one("folder").expect("it is required");
    let base = Base::find()?;
    make(folder, &base)?;
    let rest = match &base {
        Base::Nvidia(top) => format!("the rest from {}", shown(top)),
        Base::Clang(top) => format!("an nvcc that uses clang with {}", shown(top)),
        Base::Nothing => "no nvcc, since no CUDA toolkit was found".to_owned(),
    };
    Ok(print(&format!("{} has warpsmith's tools, and {rest}.\n", shown(&folder.join("bin")))))
}

/// The installation whose other files a toolkit folder mirrors.
#[derive(Debug)]
enum Base {
    Nvidia(PathBuf),
    /// Headers and libraries. The folder's nvcc is ours.
    Clang(PathBuf),
    Nothing,
}

impl Base {
    fn find() -> Result<Base, String> {
        let wanted = FrontEnd::from_environment()?;
        let nvcc = find::nvcc().filter(|_| wanted != Some(FrontEnd::Clang));
        let top = nvcc.and_then(|nvcc| Some(nvcc.ancestors().nth(2)?.to_owned()));
        Ok(match (top, wanted) {
            (Some(top), _) => Base::Nvidia(top),
            (None, Some(FrontEnd::Nvidia)) => Base::Nothing,
            (None, _) => find::clang().and(find::headers()).map_or(Base::Nothing, Base::Clang),
        })
    }
}

/// Makes or refreshes the toolkit in `folder`.
fn make(folder: &Path, base: &Base) -> Result<(), String> {
    let is_foreign = || fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some());
    // In this order, since another process may be making it now, and writes the marker first.
    if is_foreign() && !folder.join(MARKER).exists() {
        return Err(format!("{} is not empty, and no toolkit that warpsmith made", shown(folder)));
    }
    mirror(folder, base)
        .map_err(|error| format!("cannot make a toolkit in {}: {error}", shown(folder)))
}

fn mirror(folder: &Path, base: &Base) -> io::Result<()> {
    let bin = folder.join("bin");
    fs::create_dir_all(folder)?;
    fs::write(folder.join(MARKER), "")?;
    fs::create_dir_all(&bin)?;
    let nvcc = matches!(base, Base::Clang(_)).then_some("nvcc");
    let ours: Vec<&OsStr> = OURS.into_iter().chain(nvcc).map(OsStr::new).collect();
    for name in &ours {
        link(&env::current_exe()?, &bin.join(name))?;
    }
    let (Base::Nvidia(top) | Base::Clang(top)) = base else { return Ok(()) };
    // conda keeps Python there too, which must not move up the `PATH`.
    let is_shared = top.join("conda-meta").is_dir();
    let is_cudas = |name: &OsString| {
        CUDA_NAMES.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
    };
    for name in names(&top.join("bin")).filter(|name| !is_shared || is_cudas(name)) {
        let kept_as =
            if ours.contains(&&*name) { fallback::link_name(&name) } else { name.clone() };
        link(&top.join("bin").join(name), &bin.join(kept_as))?;
    }
    for name in names(top).filter(|name| !["bin", "targets", MARKER].iter().any(|it| name == it)) {
        link(&top.join(&name), &folder.join(name))?;
    }
    // conda's nvcc looks in `targets/NAME/../../bin`, which would be NVIDIA's if these were links.
    if folder.join("targets").is_symlink() {
        fs::remove_file(folder.join("targets"))?;
    }
    for target in names(&top.join("targets")).map(|name| Path::new("targets").join(name)) {
        fs::create_dir_all(folder.join(&target))?;
        for path in names(&top.join(&target)).map(|name| target.join(name)) {
            let original = if path.ends_with("bin") { "../../bin".into() } else { top.join(&path) };
            link(&original, &folder.join(path))?;
        }
    }
    match find::misnamed_libraries(top) {
        Some(libraries) => link(&libraries, &folder.join("lib64")),
        None => Ok(()),
    }
}

/// Of the files in a folder, if there is one.
fn names(folder: &Path) -> impl Iterator<Item = OsString> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name())
}

/// A path in the user's cache folder that is always the same for one `key`.
pub fn cached(kind: &str, key: &str) -> Result<PathBuf, String> {
    let named = |variable| env::var_os(variable).map(PathBuf::from).filter(|it| it.is_absolute());
    let cache = named("XDG_CACHE_HOME").or(named("HOME").map(|home| home.join(".cache")));
    let cache = cache.ok_or("neither XDG_CACHE_HOME nor HOME names a folder for caches")?;
    Ok(cache.join("warpsmith").join(format!("{kind}-{}", &digest(key.as_bytes())[..16])))
}

/// Replaces a link in one step, since a build may be using it. Anything else there is the user's.
pub fn link(target: &Path, path: &Path) -> io::Result<()> {
    match fs::read_link(path) {
        Ok(old) if old == target => return Ok(()),
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Ok(()),
        _ => {}
    }
    let draft = path.with_file_name(format!(".warpsmith-{}.tmp", process::id()));
    symlink(target, &draft)?;
    fs::rename(draft, path)
}
