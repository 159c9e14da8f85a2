//! Hashes the compiler's sources for the version banner. Triton keys its cache on the banner, so it
//! must change whenever the generated code can.

use std::hash::{DefaultHasher, Hasher};
use std::path::Path;
use std::{fs, io};

const CRATES: [&str; 8] = ["warpsmith", "ptx", "lower", "ir", "codegen", "sass", "cubin", "link"];

fn main() -> io::Result<()> {
    // Most inputs compile in less time than a process takes to start, and relocating the command's
    // tables would be a good part of that.
    if std::env::var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu")) {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    let mut hasher = DefaultHasher::new();
    hasher.write(env!("CARGO_PKG_VERSION").as_bytes());
    for name in CRATES {
        // Outside the workspace the others are absent, and pinned by the version instead.
        let folder = Path::new("..").join(name);
        for part in ["src", "build", "build.rs", "tables"].map(|part| folder.join(part)) {
            if part.exists() {
                println!("cargo::rerun-if-changed={}", part.display());
                hash(&part, &mut hasher)?;
            }
        }
    }
    println!("cargo::rustc-env=WARPSMITH_BUILD={:016x}", hasher.finish());
    Ok(())
}

fn hash(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if path.is_file() {
        hasher.write(&fs::read(path)?);
        return Ok(());
    }
    let mut children =
        fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    children.sort();
    children.iter().try_for_each(|child| hash(child, hasher))
}
