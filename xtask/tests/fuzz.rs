//! The way that `fuzz --gpu` runs kernels, with the emulator in place of a GPU.

use std::process::Command;
use std::time::Duration;

use fuzz::{Isolated, SETTINGS, Stage, compile, kernel_name};

const XTASK: &str = env!("CARGO_BIN_EXE_xtask");

#[test]
fn a_fault_or_a_hang_costs_only_its_own_kernel() {
    let store = |value| format!("ld.param.u64 %out, [out]; st.u32 [%out], {value};");
    let bodies = [store(5), "trap;".to_owned(), store(6), "L: bra L;".to_owned(), store(7)];
    let kernels = bodies.iter().enumerate().map(|(index, body)| {
        format!(".entry {}(.param .u64 out) {{ .reg .b64 %out; {body} }}\n", kernel_name(index))
    });
    let ptx = format!(".version 8.6 .target sm_90 .address_size 64 {}", String::from_iter(kernels));
    let mut command = Command::new(XTASK);
    command.args(["fuzz-server", "emulator"]);
    let mut device = Isolated::start(command, Duration::from_secs(2)).unwrap();
    let outcomes = device.run(&compile(&ptx, SETTINGS[1]).unwrap(), bodies.len()).unwrap();
    let first_word = |outcome: fuzz::Outcome| outcome.map(|words| words[0]).map_err(|f| f.stage);
    let outcomes: Vec<_> = outcomes.into_iter().map(first_word).collect();
    assert_eq!(outcomes, [Ok(5), Err(Stage::Fault), Ok(6), Err(Stage::Hang), Ok(7)]);
}

#[test]
fn kernels_that_share_a_module_pass_in_another_process() {
    let arguments = ["fuzz", "--isolated", "--no-reduce", "--seeds=0..28"];
    let output = Command::new(XTASK).args(arguments).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains("28 of 28 kernels passed"), "{output:?}");
}
