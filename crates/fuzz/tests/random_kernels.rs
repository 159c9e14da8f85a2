//! A short run of the fuzzer, and tests of its own parts.

use std::collections::HashSet;

use warpsmith_fuzz::{
    Outcome, SETTINGS, Setting, Stage, compare, compile, emulate, exact_forms, generate,
    generate_for, interpret, reduce,
};

const SEEDS: u64 = 200;

fn run(ptx: &str, setting: Setting) -> Outcome {
    emulate(&compile(ptx, setting)?, 1).remove(0)
}

#[test]
fn compiled_kernels_agree_with_the_interpreter() {
    for seed in 0..SEEDS {
        let ptx = generate(seed).text();
        let expected = interpret(&ptx).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        for setting in SETTINGS {
            if let Err(failure) = compare(run(&ptx, setting), &expected) {
                let advice = "`cargo xtask fuzz --all-settings` reduces it";
                panic!("seed {seed} at {setting}: {}\n{advice}", failure.message);
            }
        }
    }
}

#[test]
fn code_for_earlier_chips_agrees_with_the_interpreter() {
    let turns = [75, 80, 86, 89].into_iter().cycle().zip(SETTINGS.into_iter().cycle());
    for (seed, (sm, setting)) in (0..SEEDS).zip(turns) {
        let ptx = generate_for(seed, sm).text();
        let result = compare(run(&ptx, setting), &interpret(&ptx).unwrap());
        assert_eq!(result.err().map(|it| it.message), None, "seed {seed}, sm_{sm}, {setting}");
    }
}

#[test]
fn kernels_are_large_and_depend_only_on_their_seed() {
    let mut sizes: Vec<usize> = (0..SEEDS).map(|seed| generate(seed).instruction_count()).collect();
    sizes.sort_unstable();
    assert!(sizes[sizes.len() / 2] >= 200);
    assert_eq!(generate(7).text(), generate(7).text());
    assert_ne!(generate(7).text(), generate(8).text());
}

#[test]
fn kernels_draw_forms_from_every_section_of_the_list() {
    let drawn = (0..SEEDS).flat_map(|seed| generate(seed).forms);
    let sections: HashSet<_> = drawn.map(|index| exact_forms()[index].section).collect();
    assert_eq!(sections, exact_forms().iter().map(|form| form.section).collect());
}

#[test]
fn a_planted_fault_is_found_and_reduced() {
    let faulty = |ptx: &str| run(&ptx.replace("xor.b64", "or.b64"), SETTINGS[0]);
    let fails = |ptx: &str| compare(faulty(ptx), &interpret(ptx).unwrap()).is_err();
    let program = (0..SEEDS).map(generate).find(|program| fails(&program.text())).unwrap();
    let before = program.instruction_count();
    let reduced = reduce(program, Stage::Compare, faulty);
    assert!(fails(&reduced.text()));
    assert!(4 * reduced.instruction_count() < before, "{}", reduced.text());
}
