//! `cargo xtask listings`: compares our disassembly with nvdisasm's, and takes each cubin through the
//! assembler's text and back.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use clap::{Arg, ArgAction, ArgMatches, value_parser};
use cubin::raw::Cubin;
use listing::{Listing, Options};
use sass::Chip;
use testkit::{Assembler, Case, cuda_tool, shared_folder};

/// At most one instruction in this many may be shown as data.
const INSTRUCTIONS_PER_UNKNOWN: usize = 1000;
const MOST_SHOWN_FAULTS: usize = 20;

pub fn command() -> clap::Command {
    let paths =
        Arg::new("paths").num_args(1..).value_name("PATH").value_parser(value_parser!(PathBuf));
    let sample =
        Arg::new("sample").long("sample").value_name("N").value_parser(value_parser!(usize));
    let quick = Arg::new("no-round-trip").long("no-round-trip").action(ArgAction::SetTrue);
    clap::Command::new("listings")
        .about("Compare our disassembly with that of the nvdisasm in $WARPSMITH_CUDA_BIN")
        .arg(sample.help("Take at most this many cubins from each binary, evenly spaced"))
        .arg(crate::target::argument())
        .arg(quick.help("Skip the assembler"))
        .arg(paths.help(
            "PTX files, plain or .xz, or any binaries with code for the target \
             [default: the judge's cases and the corpus under $WARPSMITH_SHARED]",
        ))
}

pub fn run(arguments: &ArgMatches) -> Result<bool, String> {
    let tools = cuda_tool("").ok_or("set WARPSMITH_CUDA_BIN to the folder of NVIDIA's tools")?;
    let paths = match arguments.get_many::<PathBuf>("paths") {
        Some(paths) => paths.cloned().collect(),
        None => shared_inputs(&shared_folder().ok_or("give a path, or set WARPSMITH_SHARED")?)?,
    };
    let sample = arguments.get_one("sample").copied().unwrap_or(usize::MAX);
    let tally = compare_all(
        &tools,
        crate::target::of(arguments),
        &paths,
        sample,
        !arguments.get_flag("no-round-trip"),
    )?;
    tally.faults.iter().take(MOST_SHOWN_FAULTS).for_each(|fault| println!("{fault}"));
    let Tally { cubins, identical, instructions, unknown, different, .. } = tally;
    println!("{cubins} cubins, of which {identical} have nvdisasm's code listing byte for byte");
    println!("{instructions} instructions: {different} differ, and {unknown} are shown as data");
    if tally.refused > 0 {
        println!("{} files are left out, as ptxas refuses them for this target", tally.refused);
    }
    Ok(tally.passes())
}

fn shared_inputs(shared: &Path) -> Result<Vec<PathBuf>, String> {
    let corpus = shared.join("corpus").read_dir().map_err(|error| format!("no corpus: {error}"))?;
    let mut paths: Vec<_> = corpus.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "xz"));
    paths.extend(Case::all(shared)?.iter().map(Case::ptx));
    Ok(paths)
}

#[derive(Default)]
struct Tally {
    cubins: usize,
    /// The PTX files that ptxas refuses for the target.
    refused: usize,
    identical: usize,
    instructions: usize,
    unknown: usize,
    different: usize,
    faults: Vec<String>,
}

impl Tally {
    fn passes(&self) -> bool {
        self.faults.is_empty()
            && self.cubins > 0
            && self.unknown * INSTRUCTIONS_PER_UNKNOWN <= self.instructions
    }

    fn add(&mut self, name: &str, ours: &str, theirs: &str) {
        self.cubins += 1;
        self.identical += usize::from(ours == theirs);
        if instructions(ours).count() != instructions(theirs).count() {
            self.faults.push(format!("{name}: the listings differ in length"));
        }
        for (ours, theirs) in instructions(ours).zip(instructions(theirs)) {
            self.instructions += 1;
            if ours.contains(".dword") {
                self.unknown += 1;
            } else if ours != theirs {
                self.different += 1;
                self.faults.push(format!("{name}:\n{ours}\n{theirs}"));
            }
        }
    }
}

fn instructions(listing: &str) -> impl Iterator<Item = &str> {
    listing.lines().filter(|line| line.starts_with("        /*"))
}

enum Job<'a> {
    Ptx(&'a Path),
    Cubin(String, fatbin::Image<'a>),
}

fn compare_all(
    tools: &Path,
    chip: Chip,
    paths: &[PathBuf],
    sample: usize,
    round_trip: bool,
) -> Result<Tally, String> {
    let is_ptx = |path: &&PathBuf| path.extension().is_some_and(|end| end == "ptx" || end == "xz");
    let (sources, binaries): (Vec<_>, Vec<_>) = paths.iter().partition(is_ptx);
    let read =
        |path: &&PathBuf| fs::read(path).map_err(|error| format!("{}: {error}", path.display()));
    let contents = binaries.iter().map(read).collect::<Result<Vec<_>, _>>()?;
    let mut jobs: Vec<_> = sources.into_iter().map(|path| Job::Ptx(path)).collect();
    for (path, bytes) in binaries.iter().zip(&contents) {
        let binary = fatbin::find(bytes).map_err(|error| format!("{}: {error}", path.display()))?;
        let is_known = |image: &&fatbin::Image| {
            image.kind == fatbin::Kind::Cubin && image.arch.number == chip.number()
        };
        let images: Vec<_> = binary.images().filter(is_known).collect();
        let count = images.len().min(sample);
        let chosen = (0..count).map(|index| index * images.len() / count);
        jobs.extend(chosen.map(|at| Job::Cubin(format!("{} #{at}", path.display()), *images[at])));
    }
    let (jobs, tally) = (Mutex::new(jobs.into_iter()), Mutex::new(Tally::default()));
    let work = || {
        while let Some(job) = { jobs.lock().unwrap().next() } {
            let (name, cubin) = match job {
                Job::Ptx(path) => match compile(tools, chip, path) {
                    Err(_) if chip != Chip::Sm90 => {
                        tally.lock().unwrap().refused += 1;
                        continue;
                    }
                    cubin => (path.display().to_string(), cubin),
                },
                Job::Cubin(name, image) => {
                    (name, image.contents().map(Vec::from).map_err(|e| e.to_string()))
                }
            };
            match cubin.and_then(|cubin| both_listings(tools, &cubin, round_trip)) {
                Ok((ours, theirs)) => tally.lock().unwrap().add(&name, &ours, &theirs),
                Err(why) => tally.lock().unwrap().faults.push(format!("{name}: {why}")),
            }
        }
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(work)));
    Ok(tally.into_inner().unwrap())
}

fn output_of(command: &mut Command) -> Result<Vec<u8>, String> {
    let output = command.output().map_err(|error| format!("cannot run {command:?}: {error}"))?;
    if !output.status.success() {
        return Err(format!("{command:?}: {}", String::from_utf8_lossy(&output.stderr)));
    }
    Ok(output.stdout)
}

fn scratch_file(bytes: &[u8]) -> Result<tempfile::NamedTempFile, String> {
    let file =
        tempfile::NamedTempFile::new().and_then(|file| fs::write(&file, bytes).map(|()| file));
    file.map_err(|error| format!("no scratch file: {error}"))
}

fn compile(tools: &Path, chip: Chip, path: &Path) -> Result<Vec<u8>, String> {
    let ptx = output_of(Command::new("xz").arg("-dcf").arg(path))?;
    Assembler::new(tools.join("ptxas"), &[]).assemble_for(&ptx, chip)
}

/// Our listing and nvdisasm's. A word is decoded only if it encodes back to the same bits.
fn both_listings(tools: &Path, bytes: &[u8], round_trip: bool) -> Result<(String, String), String> {
    let cubin = Cubin::parse(bytes).map_err(|error| error.to_string())?;
    let (options, mut ours) = (Options { only_code: true, ..Options::default() }, Vec::new());
    let listing = Listing::new(&cubin, &options).map_err(|error| error.to_string())?;
    listing.write(&mut ours).map_err(|error| error.to_string())?;
    if round_trip && listing::chip_of(&cubin).is_ok_and(|chip| !chip.is_blackwell()) {
        let options = asm::Options { recompute: false, check: false };
        let again = asm::dump(bytes).and_then(|text| asm::assemble(&text, options));
        // A fatbin pads what it holds.
        let padding = bytes.strip_prefix(&again.map_err(|error| error.to_string())?[..]);
        if padding.is_none_or(|padding| padding.iter().any(|&byte| byte != 0)) {
            return Err("the assembler gives other bytes".into());
        }
    }
    let theirs =
        output_of(Command::new(tools.join("nvdisasm")).arg("-c").arg(scratch_file(bytes)?.path()))?;
    Ok((String::from_utf8_lossy(&ours).into(), String::from_utf8_lossy(&theirs).into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_judge_and_the_corpus_list_as_in_nvdisasm_and_assemble_back() {
        let (Some(tools), Some(shared)) = (cuda_tool(""), shared_folder()) else { return };
        // ptxas needs minutes for the four largest files, which the command itself does take.
        let mut paths = shared_inputs(&shared).unwrap();
        let is_large = |path: &PathBuf| fs::metadata(path).unwrap().len() > 250_000;
        paths.retain(|path| path.extension().is_some_and(|end| end == "ptx") || !is_large(path));
        let tally = compare_all(&tools, Chip::Sm90, &paths, usize::MAX, true).unwrap();
        assert!(
            tally.passes(),
            "{}",
            tally.faults[..tally.faults.len().min(MOST_SHOWN_FAULTS)].join("\n")
        );
        assert_eq!((tally.unknown, tally.identical), (0, tally.cubins));
    }

    #[test]
    fn code_for_every_other_target_lists_as_in_nvdisasm_and_assembles_back() {
        let (Some(tools), Some(shared)) = (cuda_tool(""), shared_folder()) else { return };
        let cases = Case::all(&shared).unwrap();
        for (index, chip) in Chip::ALL.into_iter().filter(|&chip| chip != Chip::Sm90).enumerate() {
            let paths: Vec<_> = cases.iter().skip(index).step_by(23).map(Case::ptx).collect();
            let tally = compare_all(&tools, chip, &paths, usize::MAX, true).unwrap();
            assert!(tally.passes(), "{chip}: {:?}", tally.faults.first());
        }
    }

    #[test]
    fn a_wrong_instruction_fails_and_a_rare_unknown_one_does_not() {
        let line = |text: &str| format!("        /*0000*/ {text} ;\n");
        let theirs = line("NOP").repeat(INSTRUCTIONS_PER_UNKNOWN);
        let verdict = |text: &str, count: usize| {
            let mut tally = Tally::default();
            tally.add("k", &theirs.replacen(&line("NOP"), &line(text), count), &theirs);
            tally.passes()
        };
        assert!(verdict(".dword 0, 0", 1) && !verdict(".dword 0, 0", 2) && !verdict("EXIT", 1));
    }
}
