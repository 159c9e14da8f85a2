//! `cargo xtask estimate`: the cycles of each innermost loop of a cubin, without a GPU.

mod calibration;
pub mod model;

use std::fs;
use std::path::PathBuf;

use clap::{ArgMatches, Command, arg, value_parser};

const MEASURED: &str = include_str!("measured.txt");

pub fn command() -> Command {
    Command::new("estimate")
        .about("Estimate the cycles of a round of each innermost loop")
        .arg(
            arg!([CUBIN]... "With none, the estimates are held against a GPU's recorded cycles")
                .value_parser(value_parser!(PathBuf)),
        )
        .arg(arg!(--measure "Count the calibration loops' cycles on a GPU, for measured.txt"))
}

pub fn run(arguments: &ArgMatches) -> Result<bool, String> {
    if arguments.get_flag("measure") {
        print!("{}", calibration::measure()?);
        return Ok(true);
    }
    let Some(paths) = arguments.get_many::<PathBuf>("CUBIN") else {
        let pairs = beside_measurements()?;
        for (name, estimated, measured) in &pairs {
            println!("{name:<40} {estimated:>7.1} estimated {measured:>7.1} measured");
        }
        println!("mean error {:.1}%", 100.0 * mean_error(&pairs));
        return Ok(true);
    };
    for path in paths {
        let blame = |error: &dyn std::fmt::Display| format!("{}: {error}", path.display());
        let bytes = fs::read(path).map_err(|error| blame(&error))?;
        for kernel in cubin::read(&bytes).map_err(|error| blame(&error))?.kernels {
            let warps = model::resident_warps(kernel.registers);
            println!(
                "{}: {} registers, {warps} warps to a scheduler",
                kernel.name, kernel.registers
            );
            for it in model::innermost_loops(&model::decode(&kernel.code).map_err(|e| blame(&e))?) {
                println!(
                    "  {:#07x} {:>5} instructions {:>8.1} cycles ({} alone; {} busy for {})",
                    it.start,
                    it.instructions,
                    it.cycles(warps),
                    it.latency,
                    it.busiest,
                    it.busy
                );
            }
        }
    }
    Ok(true)
}

/// Each calibration loop's name, with its estimated and its measured cycles.
fn beside_measurements() -> Result<Vec<(String, f64, f64)>, String> {
    let pair = |experiment: calibration::Experiment| {
        let name = experiment.name;
        let recorded =
            MEASURED.lines().find_map(|line| line.strip_prefix(&name)?.strip_prefix(": "));
        let measured = recorded.and_then(|cycles| cycles.parse().ok());
        let module = cubin::read(&experiment.cubin).map_err(|error| error.to_string())?;
        let loops = model::innermost_loops(&model::decode(&module.kernels[0].code)?);
        match (&loops[..], measured) {
            ([only], Some(measured)) => Ok((name, only.cycles(experiment.warps), measured)),
            _ => Err(format!("{name} has not one loop and a measurement")),
        }
    };
    calibration::experiments()?.into_iter().map(pair).collect()
}

fn mean_error(pairs: &[(String, f64, f64)]) -> f64 {
    let errors = pairs.iter().map(|(_, estimated, measured)| (estimated / measured - 1.0).abs());
    errors.sum::<f64>() / pairs.len() as f64
}

#[cfg(test)]
mod tests {
    #[test]
    fn estimates_are_near_the_cycles_of_a_gpu() {
        let error = super::mean_error(&super::beside_measurements().unwrap());
        assert!(error < 0.1, "the mean error is {error}");
    }
}
