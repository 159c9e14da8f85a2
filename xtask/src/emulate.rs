//! `cargo xtask emulate`: assembles test kernels with any command, and runs them in the emulator.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use sass::Chip;
use testkit::{Assembler, Case, Form, Report};

pub fn command() -> Command {
    let option = |name: &'static str, help: &'static str| Arg::new(name).long(name).help(help);
    let paths =
        Arg::new("paths").num_args(1..).value_name("PATH").value_parser(value_parser!(PathBuf));
    Command::new("emulate")
        .about("Assemble test kernels and run them in the emulator")
        .arg(
            option("ptxas", "The assembler, with any arguments")
                .value_name("COMMAND")
                .required(true),
        )
        .arg(
            option("only", "Run only tests whose name contains this")
                .value_name("NAME")
                .action(ArgAction::Append),
        )
        .arg(crate::target::argument())
        .arg(option("trace", "Print each instruction with its results").action(ArgAction::SetTrue))
        .arg(paths.help(
            "Judge cases, PTX files that state their result, or folders of either \
             [default: the judge's cases under $WARPSMITH_SHARED]",
        ))
}

enum Test {
    Case(Case),
    Form(PathBuf),
}

impl Test {
    fn name(&self) -> String {
        match self {
            Self::Case(case) => case.name(),
            Self::Form(path) => path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
        }
    }

    /// Nothing if the assembler refuses a kernel that was turned to an older target.
    fn run(
        &self,
        assembler: &Assembler,
        chip: Chip,
        trace: Option<&mut dyn Write>,
    ) -> Result<Option<Report>, String> {
        let path = match self {
            Self::Case(case) => case.ptx(),
            Self::Form(path) => path.clone(),
        };
        let ptx = std::fs::read(path).map_err(|error| error.to_string())?;
        let cubin = match assembler.assemble_for(&ptx, chip) {
            Ok(cubin) => cubin,
            Err(_) if chip.is_before_hopper() => return Ok(None),
            Err(said) => {
                let start: Vec<_> = said.lines().take(2).collect();
                return Err(format!("not assembled: {}", start.join(" ")));
            }
        };
        match self {
            Self::Case(case) => case.run(&cubin, trace).map(Some),
            Self::Form(_) => {
                Form::parse(&String::from_utf8_lossy(&ptx))?.run(&cubin, trace).map(Some)
            }
        }
    }
}

fn collect(path: &Path, tests: &mut Vec<Test>) -> Result<(), String> {
    if path.join("case.json").exists() {
        tests.push(Test::Case(Case::open(path)?));
    } else if path.is_file() {
        tests.push(Test::Form(path.into()));
    } else {
        let entries =
            path.read_dir().map_err(|e| format!("cannot list {}: {e}", path.display()))?;
        let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
        paths.retain(|path| path.is_dir() || path.extension().is_some_and(|end| end == "ptx"));
        paths.sort();
        paths.iter().try_for_each(|path| collect(path, tests))?;
    }
    Ok(())
}

fn select(arguments: &ArgMatches) -> Result<Vec<Test>, String> {
    let mut tests = Vec::new();
    if let Some(mut paths) = arguments.get_many::<PathBuf>("paths") {
        paths.try_for_each(|path| collect(path, &mut tests))?;
    } else {
        let shared =
            std::env::var_os("WARPSMITH_SHARED").ok_or("set WARPSMITH_SHARED, or give paths")?;
        tests.extend(Case::all(Path::new(&shared))?.into_iter().map(Test::Case));
    }
    if let Some(only) = arguments.get_many::<String>("only") {
        tests.retain(|test| only.clone().any(|part| test.name().contains(part)));
    }
    if tests.is_empty() { Err("no test was selected".to_owned()) } else { Ok(tests) }
}

/// Returns whether every test passed.
pub fn run(arguments: &ArgMatches) -> Result<bool, String> {
    let command = arguments.get_one::<String>("ptxas").map_or("", String::as_str);
    let words: Vec<&str> = command.split_whitespace().collect();
    let (program, options) = words.split_first().ok_or("--ptxas names no command")?;
    let assembler = Assembler::new(program, options);
    report(
        &select(arguments)?,
        &assembler,
        crate::target::of(arguments),
        arguments.get_flag("trace"),
    )
    .map_err(|error| format!("cannot print: {error}"))
}

fn report(tests: &[Test], assembler: &Assembler, chip: Chip, trace: bool) -> io::Result<bool> {
    let mut out = BufWriter::new(io::stdout().lock());
    let (mut passed, mut tried) = (0, 0);
    for test in tests {
        let result = test.run(assembler, chip, trace.then_some(&mut out as &mut dyn Write));
        passed += usize::from(matches!(result, Ok(Some(_))));
        tried += usize::from(result != Ok(None));
        write!(out, "{:<30}", test.name())?;
        match result {
            Ok(None) => writeln!(out, " left out: not assembled for {chip}")?,
            Ok(Some(Report { registers, stack_bytes, warp_instructions, stall_cycles })) => {
                writeln!(
                    out,
                    " pass {registers:>4} regs {stack_bytes:>5} B stack \
                 {warp_instructions:>8} warp instructions {stall_cycles:>8} stall cycles"
                )?
            }
            Err(reason) => writeln!(out, " FAIL {reason}")?,
        }
        out.flush()?;
    }
    writeln!(out, "{passed}/{tried} passed")?;
    out.flush()?;
    Ok(passed == tried && tried > 0)
}
