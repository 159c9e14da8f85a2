//! Finds the source files that a line table names.
//!
//! A binary can name any path, and the page may be passed on. So a file is shown only if it has the
//! size that the compiler recorded, or lies in the current folder or in one that the user gave.

use std::path::{Component, Path, PathBuf};

use cubin::raw::SourceFile;

use crate::files;

const MOST_SOURCE_BYTES: u64 = 64 << 20;

pub fn read(file: &SourceFile, folders: &[PathBuf]) -> Option<Vec<u8>> {
    let path = Path::new(&file.path);
    let names = path.components().rev().map_while(|part| match part {
        Component::Normal(name) => Some(name),
        _ => None,
    });
    let mut names: Vec<_> = names.collect();
    names.reverse();
    // The longest ending of the path is the surest.
    let endings = (0..names.len()).map(|from| PathBuf::from_iter(&names[from..]));
    let moved = endings.flat_map(|ending| folders.iter().map(move |folder| folder.join(&ending)));
    let recorded = (file.size > 0 || is_in_plain_sight(path)).then(|| path.to_owned());
    let fits = |path: &PathBuf| {
        path.metadata().is_ok_and(|it| it.is_file() && (file.size == 0 || it.len() == file.size))
    };
    // Joining keeps a file named `-` from being standard input.
    files::read(&Path::new(".").join(moved.chain(recorded).find(fits)?), MOST_SOURCE_BYTES).ok()
}

/// Whether `path` is below the current folder, and not hidden.
fn is_in_plain_sight(path: &Path) -> bool {
    let (Ok(path), Ok(here)) = (path.canonicalize(), Path::new(".").canonicalize()) else {
        return false;
    };
    let is_visible = |name: &std::ffi::OsStr| !name.as_encoded_bytes().starts_with(b".");
    path.strip_prefix(here).is_ok_and(|below| below.iter().all(is_visible))
}
