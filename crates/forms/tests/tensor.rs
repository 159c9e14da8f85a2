//! Without a GPU: every tensor and asynchronous form against the answers that one gave.

use testkit::{Assembler, cuda_tool};
use warpsmith_forms::tensor::{Runner, TensorForm, check, tensor_forms};

fn assert_recorded(forms: &[TensorForm], runner: Runner<'_>) {
    let failures = check(forms, runner);
    let shown = failures[..failures.len().min(20)].join("\n");
    let advice = "`cargo xtask forms tensor --emulator --only TEXT` shows the words";
    assert!(failures.is_empty(), "{} forms fail; {advice}\n{shown}", failures.len());
}

#[test]
fn the_interpreter_gives_the_answers_of_the_hardware() {
    assert_recorded(&tensor_forms(90), Runner::Interpreter);
}

#[test]
fn compiled_code_gives_the_answers_of_the_hardware() {
    assert_recorded(&tensor_forms(90), Runner::Warpsmith);
}

#[test]
fn code_for_earlier_chips_gives_the_answers_of_hopper() {
    for sm in [75, 89] {
        assert_recorded(&tensor_forms(sm), Runner::Warpsmith);
    }
}

#[test]
fn the_emulator_runs_the_code_of_ptxas_as_the_hardware_does() {
    let Some(ptxas) = cuda_tool("ptxas") else { return };
    let ptxas = Assembler::new(ptxas, &[]);
    let (wrong, right): (Vec<_>, Vec<_>) =
        tensor_forms(90).into_iter().partition(TensorForm::is_known_ptxas_bug);
    assert_recorded(&right, Runner::Ptxas(&ptxas));
    assert_eq!(check(&wrong, Runner::Ptxas(&ptxas)).len(), wrong.len());
}
