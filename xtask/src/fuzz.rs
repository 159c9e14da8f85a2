//! `cargo xtask fuzz`: checks the compiler on random kernels, and reduces those that fail.

use std::ops::Range;
use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use fuzz::{Failure, Program, Setting, Stage};
use testkit::Assembler;

pub fn command() -> Command {
    let option = |name: &'static str, help: &'static str| Arg::new(name).long(name).help(help);
    let folder = |option: Arg| option.value_name("DIR").value_parser(value_parser!(PathBuf));
    Command::new("fuzz")
        .about("Compare random kernels between the PTX interpreter and the emulator")
        .arg(
            option("seeds", "The seeds from A up to, but not including, B")
                .value_name("A..B")
                .value_parser(parse_seeds)
                .required(true),
        )
        .arg(option("ptxas", "Test this assembler, not the built-in one").value_name("COMMAND"))
        .arg(
            folder(option("failures", "Where to write failing kernels"))
                .default_value("target/fuzz"),
        )
        .arg(option("no-reduce", "Write failing kernels whole").action(ArgAction::SetTrue))
        .arg(folder(option("emit", "Compile nothing; write each kernel with its result here")))
}

fn parse_seeds(text: &str) -> Result<Range<u64>, String> {
    match text.split_once("..").map(|(start, end)| (start.parse(), end.parse())) {
        Some((Ok(start), Ok(end))) if start < end => Ok(start..end),
        _ => Err("expected a range that is not empty, such as 0..1000".to_owned()),
    }
}

/// Writes the kernel of `seed` under a header with its result, and returns the file's path.
fn write_kernel(folder: &Path, seed: u64, title: &str, ptx: &str) -> Result<PathBuf, String> {
    let path = folder.join(format!("{seed}.ptx"));
    write(&path, &fuzz::with_header(title, ptx, &expected(seed, ptx)?))?;
    Ok(path)
}

fn write(path: &Path, text: &str) -> Result<(), String> {
    let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
    let written = folder.and_then(|()| std::fs::write(path, text));
    written.map_err(|error| format!("cannot write {}: {error}", path.display()))
}

fn expected(seed: u64, ptx: &str) -> Result<Vec<u32>, String> {
    fuzz::interpret(ptx).map_err(|error| format!("the kernel of seed {seed} is faulty: {error}"))
}

struct Fuzzer<'a> {
    /// A program and its arguments; empty for the built-in compiler.
    command: Vec<&'a str>,
    failures: &'a Path,
    reduces: bool,
}

impl Fuzzer<'_> {
    fn assemble(&self, ptx: &str, setting: Setting) -> Result<Vec<u8>, Failure> {
        let Some((program, arguments)) = self.command.split_first() else {
            return fuzz::compile(ptx, setting);
        };
        let options = setting.to_string();
        let arguments = [arguments, &options.split(' ').collect::<Vec<_>>()].concat();
        let path = self.failures.join(format!("input-{}.ptx", std::process::id()));
        let assemble = |()| Assembler::new(program, &arguments).assemble(&path, "sm_90");
        let cubin = write(&path, ptx).and_then(assemble);
        // It is scratch, and may not have been written.
        let _ = std::fs::remove_file(&path);
        cubin.map_err(|message| Failure { stage: Stage::Compile, message })
    }

    /// Returns whether the program passed at every setting.
    fn test(&self, seed: u64, mut program: Program) -> Result<bool, String> {
        let ptx = program.text();
        let expected = expected(seed, &ptx)?;
        for setting in fuzz::SETTINGS {
            let assemble = |ptx: &str| self.assemble(ptx, setting);
            let outcome = assemble(&ptx).and_then(|cubin| fuzz::check(&cubin, &expected));
            let Err(Failure { stage, message }) = outcome else { continue };
            println!("seed {seed} at {setting}: {message}");
            if self.reduces {
                // The reducer repeats a panic many times.
                let hook = std::panic::take_hook();
                std::panic::set_hook(Box::new(|_| {}));
                program = fuzz::reduce(program, stage, assemble);
                std::panic::set_hook(hook);
            }
            let title = format!("Seed {seed} fails at {setting}.");
            let path = write_kernel(self.failures, seed, &title, &program.text())?;
            println!("  {}: {} instructions", path.display(), program.instruction_count());
            return Ok(false);
        }
        Ok(true)
    }
}

/// Returns whether every kernel passed.
pub fn run(arguments: &ArgMatches) -> Result<bool, String> {
    let seeds = arguments.get_one::<Range<u64>>("seeds").ok_or("--seeds is needed")?.clone();
    if let Some(folder) = arguments.get_one::<PathBuf>("emit") {
        for seed in seeds {
            write_kernel(folder, seed, &format!("Seed {seed}."), &fuzz::generate(seed).text())?;
        }
        return Ok(true);
    }
    let command = arguments.get_one::<String>("ptxas").map_or("", String::as_str);
    let fuzzer = Fuzzer {
        command: command.split_whitespace().collect(),
        failures: arguments.get_one::<PathBuf>("failures").ok_or("--failures is needed")?,
        reduces: !arguments.get_flag("no-reduce"),
    };
    let (mut sizes, mut passed) = (Vec::new(), 0);
    for seed in seeds {
        let program = fuzz::generate(seed);
        sizes.push(program.instruction_count());
        passed += usize::from(fuzzer.test(seed, program)?);
    }
    sizes.sort_unstable();
    let (count, median, settings) = (sizes.len(), sizes[sizes.len() / 2], fuzz::SETTINGS.len());
    println!("{passed}/{count} passed at {settings} settings; median {median} instructions");
    Ok(passed == count)
}
