//! `warpsmith completions`: a script that teaches a shell our commands and their options.

use std::ffi::OsString;

use clap::{Arg, Command, value_parser};
use clap_complete::Shell;

use crate::toolkit::{self, exec};
use crate::{USAGE, assembler, commands, cuobjdump, examine, fatbinary, kernels, nvcc};
use crate::{nvdisasm, nvlink, print, ptxas};

pub fn run(arguments: Vec<OsString>) -> i32 {
    commands::run(command(), arguments, |matches| {
        let shell: Shell = *matches.get_one("shell").expect("it is required");
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut all(), "warpsmith", &mut script);
        Ok(print(&String::from_utf8_lossy(&script)))
    })
}

fn command() -> Command {
    let shell = Arg::new("shell").value_name("SHELL").required(true);
    commands::command("completions")
        .about("Print a script that completes commands and options in a shell")
        .arg(shell.value_parser(value_parser!(Shell)))
        .after_help(
            "Examples:\n  source <(warpsmith completions bash)\n  \
             warpsmith completions fish > ~/.config/fish/completions/warpsmith.fish",
        )
}

fn all() -> Command {
    let commands = [
        drop_in("ptxas", ptxas::options::names()),
        drop_in("nvlink", nvlink::names()),
        drop_in("fatbinary", fatbinary::options::names()),
        drop_in("cuobjdump", cuobjdump::options::names()),
        drop_in("nvdisasm", nvdisasm::options::names()),
        drop_in("nvcc", nvcc::options::names()),
        assembler::command(),
        nvcc::resume::command(),
        exec::command(),
        toolkit::command(),
        examine::options::inspect(),
        examine::options::check(),
        examine::options::diff(),
        kernels::options::run(),
        kernels::options::verify(),
        kernels::options::selftest(),
        command(),
    ];
    Command::new("warpsmith").disable_help_subcommand(true).subcommands(commands)
}

/// A command in the syntax of NVIDIA's tools, which clap completes but does not parse.
fn drop_in(name: &'static str, options: impl Iterator<Item = Arg>) -> Command {
    let about = USAGE.lines().find_map(|line| line.strip_prefix("  ")?.strip_prefix(name));
    let files = Arg::new("files").num_args(0..).value_hint(clap::ValueHint::FilePath);
    let command = commands::command(name).about(about.unwrap_or_default().trim());
    command.disable_help_flag(true).args(options).arg(files)
}
