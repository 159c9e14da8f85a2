//! Tests each PTX instruction form that `specimens` lists on its own.
//!
//! On a GPU, warpsmith's code is compared with the interpreter and with NVIDIA's ptxas, and the
//! hardware's answers are recorded in `digest.txt`. Without one, `cargo test` holds the interpreter,
//! and warpsmith's code in the emulator, to that record. The forms in `tensor.txt`, which need
//! whole warps and shared memory, are tested in the same way by [`tensor`].

mod approximate;
mod batch;
mod compare;
mod digest;
mod ptxas_bugs;
mod sweep;
mod table;
pub mod tensor;

use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use testkit::Assembler;

pub use batch::{assemble, in_parallel};
pub use digest::{check_emulator, check_interpreter};
pub use specimens::forms::list::{Form, all_forms};
pub use table::support_table;

type Result<T = ()> = std::result::Result<T, String>;

/// The command line.
pub fn command() -> Command {
    let option = |name: &'static str, value: &'static str, help: &'static str| {
        Arg::new(name).long(name).value_name(value).help(help)
    };
    let switch = |name: &'static str, help: &'static str| {
        Arg::new(name).long(name).action(ArgAction::SetTrue).help(help)
    };
    let only = option("only", "TEXT", "Only the forms that contain one of these");
    let only = only.action(ArgAction::Append);
    let ptxas = option("ptxas", "PATH", "NVIDIA's ptxas").default_value("ptxas");
    let arch = option("arch", "sm_XX", "An earlier target than Hopper, with the forms that it has")
        .value_parser(["sm_75", "sm_80", "sm_86", "sm_89"])
        .conflicts_with("record");
    let rows = option("rows", "N", "Sets of operands for each kernel, rounded up to a power of 2");
    let compare = Command::new("compare")
        .about("Compare warpsmith, ptxas and the interpreter on a GPU")
        .args([
            only.clone(),
            ptxas.clone(),
            arch.clone(),
            rows.value_parser(value_parser!(u32).range(512..=1 << 18)).default_value("16384"),
            option("record", "FILE", "Write the hardware's answers, as in crates/forms/digest.txt")
                .value_parser(value_parser!(PathBuf))
                .conflicts_with("emulator"),
            switch("emulator", "Use the emulator in place of a GPU"),
        ]);
    let tensor = Command::new("tensor")
        .about("Compare as `compare` does, for the tensor and asynchronous forms")
        .args([
            only.clone(),
            ptxas.clone(),
            arch.clone(),
            option("record", "FILE", "Write the answers, as in crates/forms/tensor-digest.txt")
                .value_parser(value_parser!(PathBuf))
                .conflicts_with("emulator"),
            switch("emulator", "Use the emulator in place of a GPU"),
            switch("print", "Print the kernels instead"),
        ]);
    let sweep = Command::new("sweep")
        .about("Compare with ptxas on all 2^32 inputs of each form with one f32 source, on a GPU")
        .args([only.clone(), ptxas]);
    Command::new("forms")
        .about("Test each PTX instruction form")
        .subcommand_required(true)
        .subcommands([
            compare,
            tensor,
            sweep,
            Command::new("ptx").about("Print the kernels that test the forms").arg(only),
            Command::new("table").about("Print docs/ptx-support.md"),
        ])
}

/// Runs the command, and says whether everything passed.
pub fn run(matches: &ArgMatches) -> Result<bool> {
    let (name, matches) = matches.subcommand().expect("clap requires one");
    if name == "tensor" {
        return run_tensor(matches);
    }
    let (mut forms, sm) = (all_forms(), target(matches));
    forms.retain(|form| form.is_legal_on(sm));
    if let Ok(Some(only)) = matches.try_get_many::<String>("only") {
        forms.retain(|form| only.clone().any(|text| form.text.contains(text)));
    }
    if forms.is_empty() {
        return Err("no form matches --only".to_owned());
    }
    let ptxas =
        || Assembler::new(matches.get_one::<String>("ptxas").expect("it has a default"), &[]);
    match name {
        "compare" => {
            let rows = *matches.get_one::<u32>("rows").expect("it has a default");
            let settings = compare::Settings {
                ptxas: ptxas(),
                sm,
                rows: rows.next_power_of_two() as usize,
                emulate: matches.get_flag("emulator"),
                record: matches.get_one("record").cloned(),
            };
            return compare::compare(&forms, &settings);
        }
        "sweep" => return sweep::sweep(&forms, &ptxas()),
        "ptx" => print!("{}", batch::Batch::new(&forms, sm).ptx),
        _ => print!("{}", support_table(&forms)),
    }
    Ok(true)
}

fn run_tensor(matches: &ArgMatches) -> Result<bool> {
    let mut forms = tensor::tensor_forms(target(matches));
    if let Some(only) = matches.get_many::<String>("only") {
        forms.retain(|form| only.clone().any(|text| form.text.contains(text)));
    }
    if forms.is_empty() {
        return Err("no form matches --only".to_owned());
    }
    if matches.get_flag("print") {
        forms.iter().for_each(|form| print!("// {}\n{}", form.text, form.ptx()));
        return Ok(true);
    }
    let ptxas = Assembler::new(matches.get_one::<String>("ptxas").expect("it has a default"), &[]);
    let record = matches.get_one::<PathBuf>("record").map(PathBuf::as_path);
    tensor::compare(&forms, &ptxas, matches.get_flag("emulator"), record)
}

fn target(matches: &ArgMatches) -> u32 {
    let name = matches.try_get_one::<String>("arch").ok().flatten();
    name.and_then(|name| name.strip_prefix("sm_")?.parse().ok()).unwrap_or(90)
}
