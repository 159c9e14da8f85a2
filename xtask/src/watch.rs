//! `cargo xtask watch`: fails if the code of a benchmark kernel is wrong, or worse than on record.

use std::fs;
use std::path::{Path, PathBuf};

use clap::{ArgMatches, Command, arg, value_parser};
use launch::{Interpreter, Reference, Size, execute};
use sass::Opcode;

use crate::bench::workloads::{self, Workload};
use crate::bench::{race, tools};
use crate::estimate::model;

const RECORD: &str = "benches/record.txt";
const FIGURES: [&str; 4] = ["instructions", "registers", "spill bytes", "loop cycles"];
/// How much worse a figure may get, as a share of the record and then in its own unit.
const LEEWAY: (f64, f64) = (0.02, 2.0);
const INSTRUCTION_LIMIT: u64 = 1 << 28;

pub fn command() -> Command {
    let folder = |argument: clap::Arg| argument.required(true).value_parser(value_parser!(PathBuf));
    Command::new("watch")
        .about("Check the benchmark kernels' results, and their code against benches/record.txt")
        .arg(folder(arg!(--toolkit <BIN> "A folder with CUDA 13.0's nvcc")))
        .arg(folder(arg!(--shared <FOLDER> "The folder with the judge")))
        .arg(arg!(--update "Write the record afresh"))
}

pub fn run(arguments: &ArgMatches) -> Result<bool, String> {
    let folder = |name| arguments.get_one::<PathBuf>(name).expect("it is required");
    let cases = testkit::Case::all(folder("shared"))?.into_iter();
    let cases = cases.map(|case| Workload { name: case.name(), ptx: case.ptx(), launches: None });
    let path = tools::root().join(RECORD);
    let record = fs::read_to_string(&path).unwrap_or_default();
    let (mut fresh, mut holds) = (format!("# kernel, {}\n", FIGURES.join(", ")), true);
    for workload in workloads::kernels(folder("toolkit"))?.into_iter().chain(cases) {
        let name = &workload.name;
        let figures = figures(&workload).map_err(|error| format!("{name}: {error}"))?;
        fresh += &format!("{name} {}\n", figures.map(|figure| figure.to_string()).join(" "));
        let line = record.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        let mut recorded = line.unwrap_or_default().split(' ').map(|word| word.parse().ok());
        for (what, now) in FIGURES.iter().zip(figures) {
            let before: f64 = recorded.next().flatten().unwrap_or(0.0);
            if now as f64 > before + (before * LEEWAY.0).max(LEEWAY.1) {
                println!("{name}: {what} rose from {before} to {now}");
                holds = false;
            }
        }
    }
    if arguments.get_flag("update") {
        fs::write(path, fresh).map_err(|error| format!("cannot write {RECORD}: {error}"))?;
        return Ok(true);
    }
    println!("{}", if holds { "no code got worse" } else { "if that is worth it, use --update" });
    Ok(holds)
}

fn figures(workload: &Workload) -> Result<[u64; 4], String> {
    let ptx = fs::read(&workload.ptx).map_err(|error| error.to_string())?;
    let mut options = warpsmith::Options::default();
    options.arch = warpsmith::Arch::from_name("sm_90a").ok_or("sm_90a is unknown")?;
    options.verify = true;
    let output = warpsmith::compile(&ptx, &options).map_err(|error| error.to_string())?;
    workload.launches.iter().try_for_each(|file| check_results(&ptx, &output.cubin, file))?;
    let (mut instructions, mut cycles) = (0, 0.0);
    for kernel in cubin::read(&output.cubin).map_err(|error| error.to_string())?.kernels {
        let (code, warps) = (model::decode(&kernel.code)?, model::resident_warps(kernel.registers));
        instructions += code.iter().filter(|it| it.opcode != Opcode::Nop).count() as u64;
        cycles += model::innermost_loops(&code).iter().map(|it| it.cycles(warps)).sum::<f64>();
    }
    let total = |of: fn(&warpsmith::KernelReport) -> u32| {
        output.kernels.iter().map(of).map(u64::from).sum()
    };
    let spills = total(|kernel| kernel.spill_store_bytes + kernel.spill_load_bytes);
    Ok([instructions, total(|kernel| kernel.registers), spills, cycles as u64])
}

/// Compares the emulator with the interpreter at the small size.
fn check_results(ptx: &[u8], cubin: &[u8], launches: &Path) -> Result<(), String> {
    let plan = race::plan(launches, cubin, Size::Small)?;
    let mut device =
        emu::Device::load(cubin, emu::Options::default()).map_err(|e| e.to_string())?;
    let mut interpret = |_| execute(&plan, &mut Interpreter::load(ptx, INSTRUCTION_LIMIT)?);
    let comparison =
        Reference::new(&plan, &mut interpret)?.compare(&execute(&plan, &mut device)?)?;
    comparison.first.map_or(Ok(()), |difference| Err(format!("a wrong result: {difference:?}")))
}
