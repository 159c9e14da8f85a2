//! Reads inputs, and writes outputs so that a failure never leaves half a file.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process;

use crate::interrupts;

/// What is written between two looks for Ctrl-C.
const PIECE_BYTES: usize = 16 << 20;

/// From this size, a copy of a file is a large part of the memory that compiling it takes.
const MAPPED_BYTES: u64 = 16 << 20;

/// The contents of an input.
#[derive(Debug)]
pub enum Text {
    Read(Vec<u8>),
    Mapped(memmap2::Mmap),
}

impl Text {
    /// As [`read`], but a large file is mapped.
    pub fn open(path: &Path, limit: u64) -> io::Result<Text> {
        let is_large =
            |about: fs::Metadata| about.is_file() && (MAPPED_BYTES..=limit).contains(&about.len());
        if path != Path::new("-") && fs::metadata(path).is_ok_and(is_large) {
            #[allow(unsafe_code, reason = "mapping a file is unsafe")]
            // SAFETY: as with any compiler, the input must not change while it is being compiled.
            if let Ok(map) = unsafe { memmap2::Mmap::map(&File::open(path)?) } {
                return Ok(Text::Mapped(map));
            }
        }
        read(path, limit).map(Text::Read)
    }

    pub fn bytes(&self) -> &[u8] {
        match self {
            Text::Read(bytes) => bytes,
            Text::Mapped(map) => map,
        }
    }

    /// Gives a mapped file's pages back to the system, until a message needs one again.
    pub fn set_aside(&self) {
        if let Text::Mapped(map) = self {
            #[allow(unsafe_code, reason = "this advice would lose the writes to a private mapping")]
            // SAFETY: the mapping is shared and read-only, so its pages come back as they were.
            let _ = unsafe { map.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
        }
    }
}

/// Reads a file, or standard input for `-`, unless it has more than `limit` bytes.
pub fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::other(format!("it has more than {limit} bytes"));
    let mut bytes = Vec::new();
    if path == Path::new("-") {
        io::stdin().take(limit + 1).read_to_end(&mut bytes)?;
    } else {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        if size > limit {
            return Err(too_large());
        }
        bytes.try_reserve_exact(size as usize + 1)?;
        file.take(limit + 1).read_to_end(&mut bytes)?;
    }
    if bytes.len() as u64 > limit { Err(too_large()) } else { Ok(bytes) }
}

/// Replaces a regular file in one step. Anything else, such as `/dev/null`, is written in place.
pub fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let old = fs::symlink_metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return fs::write(path, bytes);
    }
    interrupts::deferred(|| replace(path, bytes, old))
}

/// As [`write`], for a name that the user did not choose: a link or a device there is replaced.
pub fn write_not_through_link(path: &Path, bytes: &[u8]) -> io::Result<()> {
    interrupts::deferred(|| replace(path, bytes, None))
}

fn replace(path: &Path, bytes: &[u8], old: Option<fs::Metadata>) -> io::Result<()> {
    let (draft, mut file) = match create_beside(path) {
        // The file may be writable even though its folder is not.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied && old.is_some() => {
            return fs::write(path, bytes);
        }
        created => created?,
    };
    let write_piece = |piece| {
        file.write_all(piece)?;
        if interrupts::is_pending() { Err(io::ErrorKind::Interrupted.into()) } else { Ok(()) }
    };
    let written = bytes
        .chunks(PIECE_BYTES)
        .try_for_each(write_piece)
        .and_then(|()| old.map_or(Ok(()), |old| file.set_permissions(old.permissions())))
        .and_then(|()| fs::rename(&draft, path));
    if written.is_err() {
        let _ = fs::remove_file(&draft);
    }
    written
}

/// Makes a new file in the folder of `path`. Processes in two containers can have the same id.
fn create_beside(path: &Path) -> io::Result<(PathBuf, File)> {
    let mut attempt = 0;
    loop {
        let draft = path.with_file_name(format!(".warpsmith-{}-{attempt}.tmp", process::id()));
        match File::create_new(&draft) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => attempt += 1,
            created => return Ok((draft, created?)),
        }
    }
}
