//! Without a GPU: every form against the answers that one gave.

use warpsmith_forms::{all_forms, check_emulator, check_interpreter, command, run, support_table};

fn assert_none(failures: &[String]) {
    let shown = failures[..failures.len().min(40)].join("\n");
    let advice = "`cargo xtask forms compare --emulator --only TEXT` shows the operands";
    assert!(failures.is_empty(), "{} forms fail; {advice}\n{shown}", failures.len());
}

#[test]
fn the_interpreter_gives_the_answers_of_the_hardware() {
    assert_none(&check_interpreter(&all_forms()));
}

#[test]
fn compiled_code_gives_the_answers_of_the_hardware() {
    assert_none(&check_emulator(&all_forms(), 90));
}

/// Turing takes every form, and the three chips that are alike take turns.
#[test]
fn code_for_earlier_chips_gives_the_answers_of_hopper() {
    for (sm, turn, turns) in [(75, 0, 1), (80, 0, 3), (86, 1, 3), (89, 2, 3)] {
        let legal = all_forms().into_iter().filter(|form| form.is_legal_on(sm));
        assert_none(&check_emulator(&Vec::from_iter(legal.skip(turn).step_by(turns)), sm));
    }
}

#[test]
fn the_table_of_supported_ptx_is_current() {
    let is_current = include_str!("../../../docs/ptx-support.md") == support_table(&all_forms());
    assert!(is_current, "run `cargo xtask forms table > docs/ptx-support.md`");
}

/// Its code for these relies on `REDUX` finishing in order, the sign of an upper half, and `.PAND`.
#[test]
fn the_emulator_runs_what_only_ptxas_writes() {
    let Some(ptxas) = testkit::cuda_tool("ptxas") else { return };
    let words = [
        "forms",
        "compare",
        "--emulator",
        "--rows=512",
        "--only=redux.sync.add",
        "--only=max.NaN.xorsign.abs.f16 ",
        "--only=lop3.and",
        "--ptxas",
    ];
    let matches = command().get_matches_from(words.into_iter().chain(ptxas.to_str()));
    assert_eq!(run(&matches), Ok(true));
}

#[test]
fn the_table_of_supported_ptx_has_every_instruction() {
    let page = support_table(&all_forms());
    let names = ptx::Opcode::all().iter().map(|opcode| opcode.name());
    let missing: Vec<_> = names.filter(|name| !page.contains(&format!("`{name}`"))).collect();
    assert_eq!(missing, [""; 0]);
}
