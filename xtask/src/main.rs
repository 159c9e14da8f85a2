//! Chores of the warpsmith project: `cargo xtask help` lists them.

mod bench;
mod emulate;
mod estimate;
mod fuzz;
mod growth;
mod hazards;
mod latencies;
mod listings;
mod mutants;
mod target;
mod watch;

use std::process::ExitCode;

fn main() -> ExitCode {
    let matches = clap::Command::new("cargo xtask")
        .about("Chores of the warpsmith project")
        .subcommand_required(true)
        .subcommand(bench::command())
        .subcommand(emulate::command())
        .subcommand(estimate::command())
        .subcommand(forms::command())
        .subcommand(fuzz::command())
        .subcommand(fuzz::server_command())
        .subcommand(growth::command())
        .subcommand(growth::giant_command())
        .subcommand(hazards::command())
        .subcommand(latencies::command())
        .subcommand(bench::link::command())
        .subcommand(listings::command())
        .subcommand(mutants::command())
        .subcommand(watch::command())
        .get_matches();
    let outcome = match matches.subcommand() {
        Some(("bench", arguments)) => bench::run(arguments),
        Some(("emulate", arguments)) => emulate::run(arguments),
        Some(("estimate", arguments)) => estimate::run(arguments),
        Some(("forms", arguments)) => forms::run(arguments),
        Some(("fuzz", arguments)) => fuzz::run(arguments),
        Some(("fuzz-server", arguments)) => fuzz::serve(arguments),
        Some(("growth", arguments)) => growth::run(arguments),
        Some(("giant", arguments)) => growth::write_giant(arguments),
        Some(("hazards", arguments)) => hazards::run(arguments),
        Some(("latencies", arguments)) => latencies::run(arguments),
        Some(("link-bench", arguments)) => bench::link::run(arguments),
        Some(("listings", arguments)) => listings::run(arguments),
        Some(("mutants", arguments)) => mutants::run(arguments),
        Some(("watch", arguments)) => watch::run(arguments),
        _ => unreachable!("clap requires one of the subcommands"),
    };
    match outcome {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(message) => {
            eprintln!("error: {message}");
            ExitCode::from(2)
        }
    }
}
