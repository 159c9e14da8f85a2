//! Chores of the warpsmith project: `cargo xtask help` lists them.

mod emulate;
mod fuzz;

use std::process::ExitCode;

fn main() -> ExitCode {
    let matches = clap::Command::new("cargo xtask")
        .about("Chores of the warpsmith project")
        .subcommand_required(true)
        .subcommand(emulate::command())
        .subcommand(fuzz::command())
        .get_matches();
    let outcome = match matches.subcommand() {
        Some(("emulate", arguments)) => emulate::run(arguments),
        Some(("fuzz", arguments)) => fuzz::run(arguments),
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
