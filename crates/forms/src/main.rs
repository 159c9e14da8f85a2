//! `cargo xtask forms` as a program of its own, for a GPU machine that has no Rust.

use std::process::ExitCode;

fn main() -> ExitCode {
    match warpsmith_forms::run(&warpsmith_forms::command().get_matches()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(message) => {
            eprintln!("error: {message}");
            ExitCode::from(2)
        }
    }
}
