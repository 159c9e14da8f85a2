//! `warpsmith asm`: a cubin as text, and that text as a cubin again.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use clap::{Arg, ArgMatches, value_parser};

use crate::binaries::{self, File, shown};
use crate::commands::{self, Failure, option, switch};

/// The text has a fault.
const REFUSED: i32 = 1;
/// How much of a faulty line is shown.
const MOST_SHOWN_CHARACTERS: usize = 200;

const EXAMPLE: &str = "\
Example:
  warpsmith asm --dump kernel.cubin -o kernel.sass
  $EDITOR kernel.sass
  warpsmith asm --recompute kernel.sass -o edited.cubin";

pub fn run(arguments: Vec<OsString>) -> i32 {
    commands::run(command(), arguments, work)
}

pub fn command() -> clap::Command {
    let input = Arg::new("input")
        .value_name("FILE")
        .required(true)
        .help("The text, or with --dump the cubin; - for standard input");
    let output = option("output", "FILE", "Where to write [default with --dump: standard output]");
    commands::command("asm")
        .about("Turn a cubin into text that can be edited, and the text back into a cubin")
        .after_help(EXAMPLE)
        .arg(input.value_parser(value_parser!(PathBuf)))
        .arg(output.short('o').required_unless_present("dump").value_parser(value_parser!(PathBuf)))
        .arg(
            switch("dump", "Write a cubin as text")
                .short('d')
                .conflicts_with_all(["recompute", "no-check"]),
        )
        .arg(switch(
            "recompute",
            "Fill in missing stalls and scoreboards, and strengthen those that are too weak",
        ))
        .arg(switch("no-check", "Skip the checks for hazards and for the register count"))
}

fn work(matches: &ArgMatches) -> Result<i32, Failure> {
    let path = |name| matches.get_one::<PathBuf>(name);
    let file = File::open(path("input").ok_or(String::from("no input"))?)?;
    let is_cubin = cubin::raw::is_cubin(file.bytes());
    let bytes = match (matches.get_flag("dump"), is_cubin) {
        (true, true) => asm::dump(file.bytes()).map_err(|error| file.blame(error))?.into_bytes(),
        (true, false) => {
            return Err(file
                .blame("not a cubin; `warpsmith cuobjdump -xelf all` extracts those in a binary")
                .into());
        }
        (false, true) => {
            return Err(file.blame("this is a cubin; --dump writes it as text").into());
        }
        (false, false) => {
            let text = str::from_utf8(file.bytes())
                .map_err(|error| file.blame(format!("not text: {error}")))?;
            let options = asm::Options {
                recompute: matches.get_flag("recompute"),
                check: !matches.get_flag("no-check"),
            };
            asm::assemble(text, options)
                .map_err(|error| Failure(REFUSED, explain(&file, text, &error)))?
        }
    };
    match path("output").filter(|path| path.as_os_str() != "-") {
        Some(path) => binaries::write_file(path, &bytes)?,
        None => binaries::with_output(|out| Ok(out.write_all(&bytes)?))?,
    }
    Ok(0)
}

/// The message with its place, the line, and a mark under the fault.
fn explain(file: &File, text: &str, error: &asm::Error) -> String {
    let message = fatbin::printable(error.message.as_bytes());
    let Some(line) = error
        .line
        .checked_sub(1)
        .and_then(|index| text.trim_start_matches('\u{feff}').lines().nth(index))
    else {
        return file.blame(message);
    };
    let start: String = line.chars().take(MOST_SHOWN_CHARACTERS).collect();
    let quoted = fatbin::printable(start.replace('\t', " ").as_bytes());
    let place = format!("{}:{}", shown(file.path), error.line);
    match error.column.checked_sub(1).and_then(|bytes| start.get(..bytes)) {
        Some(before) => format!(
            "{place}:{}: {message}\n{quoted}\n{}^",
            error.column,
            " ".repeat(before.chars().count())
        ),
        None => format!("{place}: {message}\n{quoted}"),
    }
}
