//! A short run of the fuzzer, and tests of its own parts.

use warpsmith_fuzz::{SETTINGS, Stage, check, compile, generate, interpret, reduce};

const SEEDS: u64 = 200;

#[test]
fn compiled_kernels_agree_with_the_interpreter() {
    let mut failures = Vec::new();
    for seed in 0..SEEDS {
        let ptx = generate(seed).text();
        let expected = interpret(&ptx).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        for setting in SETTINGS {
            if let Err(failure) = compile(&ptx, setting).and_then(|c| check(&c, &expected)) {
                failures.push(format!("seed {seed} at {setting}: {}", failure.message));
            }
        }
    }
    assert!(failures.is_empty(), "`cargo xtask fuzz` reduces these:\n{}", failures.join("\n"));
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
fn a_planted_fault_is_found_and_reduced() {
    let faulty = |ptx: &str| compile(&ptx.replace("xor.b64", "or.b64"), SETTINGS[0]);
    let fails = |ptx: &str| check(&faulty(ptx).unwrap(), &interpret(ptx).unwrap()).is_err();
    let program = (0..SEEDS).map(generate).find(|program| fails(&program.text())).unwrap();
    let before = program.instruction_count();
    let reduced = reduce(program, Stage::Compare, faulty);
    assert!(fails(&reduced.text()));
    assert!(4 * reduced.instruction_count() < before, "{}", reduced.text());
}
