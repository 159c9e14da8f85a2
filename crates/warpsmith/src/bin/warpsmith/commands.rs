//! What warpsmith's own commands share: how their options are declared, and how they fail.

use std::ffi::OsString;

use clap::{Arg, ArgAction, ArgMatches, Command};

use crate::{complain, print};

/// The command could not do its work.
pub const BAD_INPUT: i32 = 2;

/// An exit status, and what to tell the user.
pub struct Failure(pub i32, pub String);

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self(BAD_INPUT, message)
    }
}

pub fn command(name: &'static str) -> Command {
    Command::new(name).no_binary_name(true).bin_name(format!("warpsmith {name}"))
}

pub fn option(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).value_name(value).help(help)
}

pub fn switch(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).action(ArgAction::SetTrue).help(help)
}

/// Parses `arguments`, does the `work`, and gives the exit status.
pub fn run(
    command: Command,
    arguments: Vec<OsString>,
    work: impl FnOnce(&ArgMatches) -> Result<i32, Failure>,
) -> i32 {
    let name = command.get_name().to_owned();
    match command.try_get_matches_from(arguments) {
        Ok(matches) => work(&matches).unwrap_or_else(|Failure(status, message)| {
            complain(&format!("warpsmith {name}: {message}\n"));
            status
        }),
        Err(error) if error.use_stderr() => {
            complain(&error.to_string());
            BAD_INPUT
        }
        Err(help) => print(&help.to_string()),
    }
}
