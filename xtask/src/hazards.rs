//! `cargo xtask hazards`: runs the hazard checker on cubins from any assembler.

use std::path::PathBuf;

use clap::{Arg, ArgMatches, Command, value_parser};

pub fn command() -> Command {
    let cubins = Arg::new("cubins").value_name("CUBIN").value_parser(value_parser!(PathBuf));
    Command::new("hazards")
        .about("Print the first hazard in each kernel of some cubins")
        .arg(cubins.num_args(1..).required(true))
}

/// Returns whether there is none.
pub fn run(arguments: &ArgMatches) -> Result<bool, String> {
    let (mut kernels, mut passed) = (0, 0);
    for path in arguments.get_many::<PathBuf>("cubins").into_iter().flatten() {
        let name = path.display();
        let bytes = std::fs::read(path).map_err(|error| format!("cannot read {name}: {error}"))?;
        let module = cubin::read(&bytes).map_err(|error| format!("{name}: {error}"))?;
        for kernel in &module.kernels {
            kernels += 1;
            match hazard::check_kernel(emu::chip_of(&module), kernel) {
                Ok(()) => passed += 1,
                Err(hazard) => println!("{name}: {hazard}"),
            }
        }
    }
    println!("{passed}/{kernels} kernels passed");
    Ok(passed == kernels)
}
