//! The device-link step for programs that have no relocatable code.
//!
//! nvcc runs nvlink for every program. Where each object holds finished code, the result is an empty
//! cubin and an empty list of modules. Relocatable code is refused, since linking it is not supported.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use cubin::Target;
use fatbin::{Arch, Features, Format};

use crate::arguments::{self, Spec, table};
use crate::binaries::{File, write_file};
use crate::toolkit::journal::{self, Entry};
use crate::{FAILURE, complain, print};

/// It is named for every link, and adds code only where relocatable code calls it.
const DEVICE_RUNTIME: &str = "cudadevrt";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Arch,
    Output,
    Register,
    Library,
    LibraryPath,
    Help,
    Version,
    NoEffect,
}

const TABLE: &[Spec<Action>] = table! {
    "arch" "arch" "sm_90|sm_90a" "The target." => Action::Arch;
    "output-file" "o" "FILE" "Write the cubin." => Action::Output;
    "register-link-binaries" "" "FILE" "Write the list of modules, as C." => Action::Register;
    "library" "l" "NAME,..." "Look in this archive too." => Action::Library;
    "library-path" "L" "DIR,..." "Where archives are." => Action::LibraryPath;
    "help" "h" "" "Print this text." => Action::Help;
    "version" "V" "" "Print the version." => Action::Version;
    "options-file" "optf" "FILE,..." "Read more options from files." => Action::NoEffect;
    "machine" "m" "N" => Action::NoEffect;
    "cpu-arch" "cpu-arch" "NAME" => Action::NoEffect;
    "host-ccbin" "" "PROGRAM" => Action::NoEffect;
    "report-arch" "report-arch" "" => Action::NoEffect;
    "debug" "g" "" => Action::NoEffect;
    "shared" "shared" "" => Action::NoEffect;
    "verbose" "v" "" => Action::NoEffect;
    "disable-warnings" "w" "" => Action::NoEffect;
    "warning-as-error" "Werror" "" => Action::NoEffect;
    "extra-warnings" "extrawarn" "" => Action::NoEffect;
    "suppress-stack-size-warning" "suppress-stack-size-warning" "" => Action::NoEffect;
    "maxrregcount" "maxrregcount" "N" => Action::NoEffect;
    "split-compile" "split-compile" "N" => Action::NoEffect;
    "Ofast-compile" "Ofc" "LEVEL" => Action::NoEffect;
    "Xptxas" "Xptxas" "OPTIONS..." => Action::NoEffect;
};

/// Runs the command, and gives its exit status.
pub fn run(arguments: Vec<OsString>) -> i32 {
    link(arguments).unwrap_or_else(|message| {
        journal::record(Entry::Failed(&message));
        complain(&format!("nvlink fatal   : {message}\n"));
        FAILURE
    })
}

pub fn names() -> impl Iterator<Item = clap::Arg> {
    TABLE.iter().map(arguments::completion)
}

/// Turns `-Ldir` and `-lname` into two words.
fn unglue(word: OsString) -> Vec<OsString> {
    match word.to_str().and_then(|text| text.split_at_checked(2)) {
        Some((option @ ("-L" | "-l"), value)) if !value.is_empty() && word != "-lto" => {
            vec![option.into(), value.trim_start_matches('=').into()]
        }
        _ => vec![word],
    }
}

fn link(arguments: Vec<OsString>) -> Result<i32, String> {
    let parsed = arguments::parse(TABLE, arguments.into_iter().flat_map(unglue).collect())?;
    let values =
        |action| parsed.options.iter().filter(move |it| it.0.action == action).map(|it| &it.1);
    if values(Action::Version).next().is_some() {
        return Ok(print(&arguments::banner("nvlink", "device-link step")));
    }
    if values(Action::Help).next().is_some() {
        let options: String = TABLE.iter().map(arguments::describe).collect();
        let about = "Completes a program that has no relocatable device code.";
        return Ok(print(&format!(
            "Usage: nvlink [options] FILE...\n\n{about}\n\nOptions:\n{options}"
        )));
    }
    let arch = values(Action::Arch).next().and_then(|name| Arch::parse(name.to_str()?));
    let target = match arch {
        Some(Arch { number: 90, features: Features::Exact }) => Target::Sm90a,
        Some(Arch { number: 90, .. }) => Target::Sm90,
        _ => return Err("The target must be given, as sm_90 or sm_90a".to_owned()),
    };
    let output = values(Action::Output).next().ok_or("No output file; give -o")?;

    let split = |action| {
        values(action)
            .flat_map(|list| Vec::from_iter(list.to_string_lossy().split(',').map(str::to_owned)))
    };
    let archive = |name: String| {
        let file = name.strip_prefix(':').map_or(format!("lib{name}.a"), str::to_owned);
        split(Action::LibraryPath)
            .map(|folder| Path::new(&folder).join(&file))
            .find(|it| it.is_file())
    };
    let archives = split(Action::Library).filter(|name| name != DEVICE_RUNTIME).filter_map(archive);
    for path in parsed.inputs.iter().map(PathBuf::from).chain(archives) {
        require_finished(&File::open(&path)?)?;
    }

    let empty = cubin::Module { target, ..cubin::Module::default() };
    write_file(output.as_ref(), &cubin::write(&empty).map_err(|error| error.to_string())?)?;
    if let Some(path) = values(Action::Register).next() {
        write_file(path.as_ref(), b"#define NUM_PRELINKED_OBJECTS 0\n")?;
    }
    Ok(0)
}

fn require_finished(file: &File) -> Result<(), String> {
    // Host linkers take scripts and bitcode too, which hold no device code.
    let is_known =
        [&b"\x7fELF"[..], b"!<arch>", b"!<thin>"].iter().any(|it| file.bytes().starts_with(it));
    let binary = match file.device_code() {
        Err(_) if !is_known => return Ok(()),
        found => found?,
    };
    let is_host = matches!(binary.format, Format::Host | Format::Archive);
    if !is_host || binary.fatbins.iter().any(|it| it.is_relocatable && !it.is_linker_input) {
        return Err(
            file.blame("warpsmith cannot link device code; link with NVIDIA's nvcc, or drop -rdc")
        );
    }
    Ok(())
}
