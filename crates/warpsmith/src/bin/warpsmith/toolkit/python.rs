//! Points numba-cuda, which compiles in its own process, at our C library.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::binaries::{cannot_write, write_file};

const LIBRARY: &str = "libwarpsmith_jit.so";
const HOOK: &str = include_str!("sitecustomize.py");

/// Where cargo builds the library, or where the wheel installs it.
fn library() -> Option<PathBuf> {
    let program = env::current_exe().ok()?;
    let places = [program.parent()?.to_owned(), program.ancestors().nth(2)?.join("lib")];
    places.into_iter().map(|folder| folder.join(LIBRARY)).find(|path| path.is_file())
}

/// Makes a folder for `PYTHONPATH` in `toolkit`, if the library is installed.
pub fn hook(toolkit: &Path) -> Result<Option<PathBuf>, String> {
    let Some(library) = library() else { return Ok(None) };
    let folder = toolkit.join("warpsmith-python");
    let made = fs::create_dir_all(&folder);
    made.and_then(|()| super::link(&library, &folder.join(LIBRARY)))
        .map_err(|error| cannot_write(&folder, &error))?;
    let path = folder.join("sitecustomize.py");
    if !fs::read(&path).is_ok_and(|text| text == HOOK.as_bytes()) {
        write_file(&path, HOOK.as_bytes())?;
    }
    Ok(Some(folder))
}
