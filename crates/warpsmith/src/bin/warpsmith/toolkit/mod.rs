//! `warpsmith toolkit`: a CUDA toolkit made of links, with our tools in the place of NVIDIA's.

pub mod exec;
pub mod fallback;
pub mod find;
pub mod journal;

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs, io, process};

use clap::{Arg, value_parser};

use crate::binaries::shown;
use crate::nvcc::digest;
use crate::{commands, drop_in, print};

/// The tools that we replace.
const OURS: [&str; 5] = ["ptxas", "nvlink", "fatbinary", "cuobjdump", "nvdisasm"];
/// Marks a folder as one that we made, and so may make again.
const MARKER: &str = ".warpsmith-toolkit";

pub fn run(arguments: Vec<OsString>) -> i32 {
    let folder = Arg::new("folder").value_name("DIR").required(true).help("A new or empty folder");
    let command = commands::command("toolkit")
        .about("Make a drop-in CUDA toolkit that uses warpsmith")
        .arg(folder.value_parser(value_parser!(PathBuf)))
        .after_help(
            "Example:\n  warpsmith toolkit ~/cuda\n  cmake -DCMAKE_CUDA_COMPILER=$HOME/cuda/bin/nvcc .",
        );
    commands::run(command, arguments, |matches| {
        let folder: &PathBuf = matches.get_one("folder").expect("it is required");
        let nvcc = find::nvcc();
        make(folder, nvcc.as_deref())?;
        let rest = match nvcc.as_deref().and_then(Path::parent) {
            Some(bin) => format!("the rest from {}", shown(bin)),
            None => "no nvcc, since no CUDA toolkit was found".to_owned(),
        };
        Ok(print(&format!("{} has warpsmith's tools, and {rest}.\n", shown(&folder.join("bin")))))
    })
}

/// Makes or refreshes the toolkit in `folder`, mirroring the one that has `nvcc`.
fn make(folder: &Path, nvcc: Option<&Path>) -> Result<(), String> {
    let is_foreign = || fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some());
    // In this order, since another process may be making it now, and writes the marker first.
    if is_foreign() && !folder.join(MARKER).exists() {
        return Err(format!("{} is not empty, and no toolkit that warpsmith made", shown(folder)));
    }
    mirror(folder, nvcc.and_then(Path::parent))
        .map_err(|error| format!("cannot make a toolkit in {}: {error}", shown(folder)))
}

fn mirror(folder: &Path, their_bin: Option<&Path>) -> io::Result<()> {
    let bin = folder.join("bin");
    fs::create_dir_all(folder)?;
    fs::write(folder.join(MARKER), "")?;
    fs::create_dir_all(&bin)?;
    let ours = OURS.into_iter().filter(|name| drop_in(name.as_ref()).is_some());
    let ours: Vec<&OsStr> = ours.map(OsStr::new).collect();
    for name in &ours {
        link(&env::current_exe()?, &bin.join(name))?;
    }
    let Some((their_bin, top)) = their_bin.and_then(|bin| Some((bin, bin.parent()?))) else {
        return Ok(());
    };
    for entry in fs::read_dir(their_bin)? {
        let name = entry?.file_name();
        let kept_as =
            if ours.contains(&&*name) { fallback::link_name(&name) } else { name.clone() };
        link(&their_bin.join(name), &bin.join(kept_as))?;
    }
    for entry in fs::read_dir(top)? {
        let name = entry?.file_name();
        if name != "bin" && name != MARKER {
            link(&top.join(&name), &folder.join(name))?;
        }
    }
    match find::misnamed_libraries(top) {
        Some(libraries) => link(&libraries, &folder.join("lib64")),
        None => Ok(()),
    }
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
