//! Hands the targets that we do not compile to NVIDIA's ptxas and nvlink.
//!
//! This happens only in `warpsmith nvcc` and in a toolkit folder, and never for a target of ours.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use fatbin::Arch;

use super::{find, journal};
use crate::binaries::shown;
use crate::{FAILURE, complain};

const FORBIDDEN: &str = "WARPSMITH_NO_FALLBACK";

/// The name under which a toolkit folder keeps NVIDIA's tool.
pub fn link_name(tool: &OsStr) -> OsString {
    [OsStr::new("nvidia-"), tool].into_iter().collect()
}

/// The target of a ptxas or nvlink command line, if it is not ours. The last one counts.
pub fn foreign_target(arguments: &[impl AsRef<OsStr>]) -> Option<Arch> {
    let mut words = arguments.iter().map(|word| word.as_ref().to_str().unwrap_or_default());
    let mut target = None;
    while let Some(word) = words.next() {
        let (name, value) = word.split_once('=').map_or((word, None), |(n, v)| (n, Some(v)));
        if matches!(name, "-arch" | "--arch" | "--gpu-name") {
            target = value.or_else(|| words.next()).and_then(Arch::parse);
        }
    }
    target.filter(|&arch| !is_ours(arch))
}

pub fn is_ours(arch: Arch) -> bool {
    cubin::Target::ALL.iter().any(|target| u32::from(target.number()) == arch.number)
}

/// Says that NVIDIA's tool is about to run, or why it may not.
pub fn announce(tool: &str, arch: Arch) -> Result<(), String> {
    if env::var_os(FORBIDDEN).is_some_and(|value| !value.is_empty() && value != "0") {
        return Err(format!("warpsmith does not compile {arch}, and {FORBIDDEN} is set"));
    }
    complain(&format!("warpsmith: {arch} goes to NVIDIA's {tool}\n"));
    Ok(())
}

/// Becomes NVIDIA's tool if the target is foreign and `program` is a link in a toolkit folder.
/// Gives an exit status if that is refused, and none if the work is ours.
pub fn forward(program: &Path, tool: &str, arguments: &[OsString]) -> Option<i32> {
    let arch = foreign_target(arguments).filter(|_| matches!(tool, "ptxas" | "nvlink"))?;
    let is_bare = program.components().count() == 1;
    let on_path =
        || find::search_path().into_iter().map(|bin| bin.join(tool)).find(|it| it.is_file());
    let link = if is_bare { on_path()? } else { program.to_owned() };
    let theirs = Some(link.with_file_name(link_name(tool.as_ref()))).filter(|it| it.is_file())?;
    let why = announce(tool, arch).err().unwrap_or_else(|| {
        journal::record(journal::Entry::Forwarded);
        format!(
            "cannot run {}: {}",
            shown(&theirs),
            Command::new(&theirs).arg0(tool).args(arguments).exec()
        )
    });
    journal::record(journal::Entry::Failed(&why));
    complain(&format!("{tool} fatal   : {why}\n"));
    Some(FAILURE)
}
