//! The option `--arch`, which several tasks take.

use clap::{Arg, ArgMatches};
use sass::Chip;

pub fn argument() -> Arg {
    let parse = |name: &str| {
        let known = Chip::ALL.into_iter().find(|chip| chip.to_string() == name);
        known.ok_or(format!("the targets are {}", listing::KNOWN))
    };
    let argument = Arg::new("arch").long("arch").value_name("sm_XX").value_parser(parse);
    argument.help("The target, to which each PTX file is turned [default: sm_90]")
}

pub fn of(arguments: &ArgMatches) -> Chip {
    arguments.get_one("arch").copied().unwrap_or_default()
}
