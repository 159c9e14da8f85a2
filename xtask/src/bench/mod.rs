//! `cargo xtask bench`: compile time, memory and kernel time beside NVIDIA's ptxas.

pub mod link;
mod plot;
pub mod race;
pub mod tools;
pub mod workloads;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{ArgAction, ArgMatches, Command, arg, value_parser};

use tools::{Assembler, Cost};
use workloads::Workload;

/// The reference's other settings.
const QUICKER: [&str; 2] = ["-O1", "--Ofast-compile=max"];

pub fn command() -> Command {
    let path = |argument: clap::Arg| argument.value_parser(value_parser!(PathBuf));
    Command::new("bench")
        .about("Measure compile time, memory and, with a GPU, kernel time beside NVIDIA's ptxas")
        .arg(path(arg!([PTX]... "Files or folders to measure in place of the real projects")))
        .arg(path(arg!(--toolkit <BIN> "A folder with ptxas; the first is the reference, and has nvcc [default: CUDA 13.0 and the newest, from PyPI]").action(ArgAction::Append)))
        .arg(path(arg!(--warpsmith <PROGRAM> "[default: a fresh release build]")))
        .arg(arg!(--quick "Leave out the real projects and ptxas's other settings"))
        .arg(arg!(--runs <N> "Take the fastest of this many compilations").value_parser(value_parser!(u32).range(1..)).default_value("1"))
        .arg(path(arg!(--plot <SVG> "Draw compile time against size")))
}

/// What each assembler made of a workload. The reference is first, and warpsmith second.
struct Row {
    workload: Workload,
    costs: Vec<Cost>,
    /// Empty if it was not run.
    kernel_times: Vec<Duration>,
}

pub fn run(arguments: &ArgMatches) -> Result<bool, String> {
    let paths = |name| arguments.get_many::<PathBuf>(name).map(|all| all.cloned().collect());
    let toolkits: Vec<_> = paths("toolkit").map_or_else(tools::install_toolkits, Ok)?;
    let ours = arguments.get_one("warpsmith").cloned().map_or_else(tools::build_warpsmith, Ok)?;
    let is_quick = arguments.get_flag("quick");
    let mut assemblers = vec![Assembler::nvidia(&toolkits[0], "-O3")?, Assembler::warpsmith(&ours)];
    let others = QUICKER.map(|option| (&toolkits[0], option)).into_iter();
    for (bin, option) in others.chain(toolkits[1..].iter().map(|bin| (bin, "-O3"))) {
        assemblers.extend((!is_quick).then(|| Assembler::nvidia(bin, option)).transpose()?);
    }
    let mut all = workloads::kernels(&toolkits[0])?;
    match paths("PTX") {
        Some(paths) => {
            paths.iter().try_for_each(|it| workloads::given(it).map(|more| all.extend(more)))?
        }
        None if is_quick => {}
        None => all.extend(workloads::projects(&toolkits[0])?),
    }

    let runs = *arguments.get_one::<u32>("runs").expect("it has a default");
    let rows = measure(all, &assemblers, runs)?;
    print_tables(&rows, &assemblers);
    if let Some(path) = arguments.get_one::<PathBuf>("plot") {
        draw(path, &rows, &assemblers)?;
    }
    Ok(true)
}

fn measure(all: Vec<Workload>, assemblers: &[Assembler], runs: u32) -> Result<Vec<Row>, String> {
    let folder = tempfile::tempdir().map_err(|error| format!("no scratch folder: {error}"))?;
    let cubin = |name: &str, assembler: usize| folder.path().join(format!("{name}.{assembler}"));
    let mut rows = Vec::new();
    // A child's peak memory counts its parent's, so the GPU's buffers come after all compiling.
    for workload in all {
        let cost = |(index, assembler): (usize, &Assembler)| {
            let once = || assembler.assemble(&workload.ptx, &cubin(&workload.name, index));
            (1..runs).try_fold(once()?, |best, _| {
                once().map(|it| std::cmp::min_by_key(best, it, |it| it.time))
            })
        };
        let costs = assemblers.iter().enumerate().map(cost).collect::<Result<_, String>>()?;
        rows.push(Row { workload, costs, kernel_times: Vec::new() });
    }
    let gpu = match gpu::Gpu::open(90) {
        Ok(gpu) => gpu,
        Err(reason) => {
            println!("No kernel times: {reason}\n");
            return Ok(rows);
        }
    };
    println!("Kernel times are on an {}.\n", gpu.name());
    for Row { workload: Workload { name, launches, .. }, kernel_times, .. } in &mut rows {
        let Some(launches) = launches else { continue };
        let cubins = (0..assemblers.len()).map(|index| fs::read(cubin(name, index)));
        let cubins: Vec<_> = cubins.collect::<Result<_, _>>().map_err(|error| error.to_string())?;
        *kernel_times = race::race(&gpu, launches, &cubins).map_err(|e| format!("{name}: {e}"))?;
    }
    Ok(rows)
}

/// A dash if there is no ratio.
fn geomean(ratios: impl Iterator<Item = f64>) -> String {
    let (sum, count) =
        ratios.fold((0.0, 0.0), |(sum, count), ratio| (sum + ratio.ln(), count + 1.0));
    if count > 0.0 { format!("{:.3}", f64::exp(sum / count)) } else { "-".into() }
}

fn print_tables(rows: &[Row], assemblers: &[Assembler]) {
    let reference = &assemblers[0].name;
    println!("Each pair is warpsmith, then {reference}.\n");
    println!("| Input | CPU time, ms | Peak memory, MB | Kernel time, µs |\n|---|---|---|---|");
    for Row { workload, costs, kernel_times } in rows {
        let pair = |of: &dyn Fn(usize) -> f64| {
            format!("{:.1} / {:.1} = {:.3}", of(1), of(0), of(1) / of(0))
        };
        let kernel = match kernel_times.is_empty() {
            true => String::new(),
            false => pair(&|at| kernel_times[at].as_secs_f64() * 1e6),
        };
        let time = pair(&|at| costs[at].time.as_secs_f64() * 1e3);
        let memory = pair(&|at| costs[at].peak_bytes as f64 / 1e6);
        println!("| {} | {time} | {memory} | {kernel} |", workload.name);
    }
    println!("\nRatios are geometric means, to {reference}.\n");
    println!(
        "| Assembler | CPU time in all | CPU time | Peak memory | Kernel time |\n|---|---|---|---|---|"
    );
    for (at, assembler) in assemblers.iter().enumerate() {
        let costs = || rows.iter().map(|row| (row.costs[at], row.costs[0]));
        let run = rows.iter().map(|row| &row.kernel_times).filter(|times| !times.is_empty());
        println!(
            "| {} | {:.2} s | {} | {} | {} |",
            assembler.name,
            costs().map(|(own, _)| own.time.as_secs_f64()).sum::<f64>(),
            geomean(costs().map(|(own, theirs)| own.time.div_duration_f64(theirs.time))),
            geomean(costs().map(|(own, theirs)| own.peak_bytes as f64 / theirs.peak_bytes as f64)),
            geomean(run.map(|times| times[at].div_duration_f64(times[0]))),
        );
    }
}

fn draw(path: &Path, rows: &[Row], assemblers: &[Assembler]) -> Result<(), String> {
    let point = |row: &Row, at: usize| {
        let bytes = fs::metadata(&row.workload.ptx).map_or(1, |file| file.len());
        (bytes as f64 / 1e3, row.costs[at].time.as_secs_f64() * 1e3)
    };
    let series = assemblers.iter().enumerate().map(|(at, assembler)| {
        (assembler.name.as_str(), rows.iter().map(|row| point(row, at)).collect())
    });
    plot::draw(path, &Vec::from_iter(series))
        .map_err(|error| format!("{}: {error}", path.display()))
}
