//! `cargo xtask giant` writes a giant module, and `cargo xtask growth` times each shape at two sizes.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Command as Process, Stdio};
use std::time::Duration;

use clap::builder::PossibleValuesParser;
use clap::{ArgMatches, Command, arg, value_parser};
use giant::{SHAPES, Shape};
use wait4::Wait4;

/// The most that ten times the input may multiply time or memory by.
const MOST_GROWTH: f64 = 13.0;

fn shape_names() -> PossibleValuesParser {
    PossibleValuesParser::new(SHAPES.iter().map(|shape| shape.name))
}

pub fn giant_command() -> Command {
    Command::new("giant")
        .about("Write the PTX of a giant module to standard output")
        .arg(arg!(<SHAPE>).value_parser(shape_names()))
        .arg(arg!(<SIZE>).value_parser(value_parser!(u32).range(1..)))
        .arg(
            arg!(--live <WIRES> "The state of a mesh")
                .value_parser(value_parser!(u32).range(2..))
                .default_value("2000"),
        )
        .arg(
            arg!(--seed <N> "The seed of a mesh")
                .value_parser(value_parser!(u32))
                .default_value("1"),
        )
}

pub fn write_giant(arguments: &ArgMatches) -> Result<bool, String> {
    let number = |name| *arguments.get_one::<u32>(name).expect("it is required or has a default");
    let name = arguments.get_one::<String>("SHAPE").expect("it is required");
    let (mut out, size) = (BufWriter::new(io::stdout().lock()), number("SIZE") as usize);
    let written = match SHAPES.iter().find(|shape| shape.name == name) {
        Some(shape) if name != "mesh" => (shape.write)(&mut out, size),
        _ => giant::mesh(&mut out, size, number("live") as usize, number("seed")),
    };
    written.and_then(|()| out.flush()).map_err(|error| format!("cannot write: {error}"))?;
    Ok(true)
}

pub fn command() -> Command {
    Command::new("growth")
        .about("Compare the CPU time and peak memory of each giant shape at two sizes")
        .arg(arg!([SHAPE]... "All of them by default").value_parser(shape_names()))
        .arg(
            arg!(--warpsmith <PROGRAM> "The build to measure")
                .value_parser(value_parser!(PathBuf))
                .default_value("target/release/warpsmith"),
        )
        .arg(
            arg!(--percent <N> "Scales every size")
                .value_parser(value_parser!(u32).range(1..))
                .default_value("100"),
        )
        .arg(
            arg!(--runs <N> "Takes the mean of this many")
                .value_parser(value_parser!(u32).range(1..))
                .default_value("5"),
        )
}

pub fn run(arguments: &ArgMatches) -> Result<bool, String> {
    let number = |name| *arguments.get_one::<u32>(name).expect("it has a default");
    let program = arguments.get_one::<PathBuf>("warpsmith").expect("it has a default");
    let wanted: Vec<&String> = arguments.get_many("SHAPE").unwrap_or_default().collect();
    let folder = tempfile::tempdir().map_err(|error| format!("no scratch folder: {error}"))?;
    println!(
        "| Shape | Size | PTX | CPU time | Peak memory | Time over a tenth's | Memory over a tenth's |"
    );
    println!("|---|---|---|---|---|---|---|");
    let mut linear = true;
    for shape in SHAPES.iter().filter(|s| wanted.is_empty() || wanted.iter().any(|w| *w == s.name))
    {
        let tenth = (shape.large * number("percent") as usize / 1000).max(1);
        let [small, large] =
            measure(program, shape, [tenth, 10 * tenth], number("runs"), folder.path())
                .map_err(|error| format!("{} on {}: {error}", program.display(), shape.name))?;
        let (time, memory) = (large.time.div_duration_f64(small.time), large.memory / small.memory);
        println!(
            "| {} | {} {} | {:.1} MB | {:.2} s | {:.0} MB | {time:.1} | {memory:.1} |",
            shape.name,
            10 * tenth,
            shape.unit,
            large.text / 1e6,
            large.time.as_secs_f64(),
            large.memory / 1e6,
        );
        linear &= time.max(memory) <= MOST_GROWTH;
    }
    if !linear {
        eprintln!("A shape grows more than {MOST_GROWTH} times.");
    }
    Ok(linear)
}

/// Sizes are in bytes.
#[derive(Clone, Copy, Default)]
struct Cost {
    text: f64,
    time: Duration,
    memory: f64,
}

/// The sizes take turns, since a machine's speed drifts.
fn measure(
    program: &Path,
    shape: &Shape,
    sizes: [usize; 2],
    runs: u32,
    folder: &Path,
) -> io::Result<[Cost; 2]> {
    let paths = ["small.ptx", "large.ptx"].map(|name| folder.join(name));
    let mut costs = [Cost::default(); 2];
    // A child's peak memory counts its parent's, so the text is never held here.
    for ((size, path), cost) in sizes.into_iter().zip(&paths).zip(&mut costs) {
        let mut file = BufWriter::new(File::create(path)?);
        (shape.write)(&mut file, size)?;
        file.flush()?;
        cost.text = fs::metadata(path)?.len() as f64;
    }
    for _ in 0..runs {
        for (path, cost) in paths.iter().zip(&mut costs) {
            let mut command = Process::new(program);
            command.args(["ptxas", "-arch=sm_90", "--threads=1", "-o", "/dev/null"]).arg(path);
            let ended = command.stdin(Stdio::null()).spawn()?.wait4()?;
            if !ended.status.success() {
                return Err(io::Error::other(ended.status.to_string()));
            }
            cost.time += (ended.rusage.utime + ended.rusage.stime) / runs;
            cost.memory = cost.memory.max(ended.rusage.maxrss as f64);
        }
    }
    Ok(costs)
}
