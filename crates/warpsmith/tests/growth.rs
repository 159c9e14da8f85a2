//! Every giant shape compiles to right code, with work and memory in proportion to its size.

use std::fs;
use std::num::NonZeroUsize;
use std::path::Path;
use std::process::Command;

use giant::{SHAPES, Shape};
use launch::{Interpreter, Launch, Machine};
use warpsmith::Options;

/// The most that ten times the input may multiply a cost by.
const MOST_GROWTH: f64 = 13.0;

fn text(shape: &Shape, size: usize) -> Vec<u8> {
    let mut text = Vec::new();
    (shape.write)(&mut text, size).unwrap();
    text
}

/// Checks each shape, and reports every one that fails.
fn check_shapes(check: impl Fn(&Shape) -> Result<(), String> + Sync) {
    let threads = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let failure = |shape: &Shape| Some(format!("{}: {}", shape.name, check(shape).err()?));
    let failures = codegen::parallel::map(SHAPES, threads, |_| 0, failure);
    let failures: Vec<_> = failures.into_iter().flatten().collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn check_growth(cost: impl Fn(&Shape, usize) -> u64 + Sync) {
    check_shapes(|shape| {
        let [small, large] = [shape.small, 10 * shape.small].map(|size| cost(shape, size));
        let growth = large as f64 / small as f64;
        println!("{}: {small} to {large}, {growth:.1} times", shape.name);
        (growth <= MOST_GROWTH).then_some(()).ok_or(format!("{growth:.1} times"))
    })
}

/// The instructions that the command runs. Unlike time, they do not depend on the machine's load.
fn count_instructions(shape: &Shape, size: usize) -> u64 {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("growth-{}.ptx", shape.name));
    fs::write(&path, text(shape, size)).unwrap();
    let output = Command::new("valgrind")
        .args(["--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=/dev/null"])
        .args(["--read-inline-info=no", env!("CARGO_BIN_EXE_warpsmith"), "ptxas"])
        .args(["-arch=sm_90", "--threads=1", "-o", "/dev/null"])
        .arg(path)
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{said}");
    let count = said.lines().find_map(|line| line.split_once("refs:")).unwrap().1;
    count.trim().replace(',', "").parse().unwrap()
}

#[test]
fn work_is_linear() {
    if testkit::has_program("valgrind") {
        check_growth(count_instructions);
    }
}

#[test]
fn memory_is_linear() {
    let mut options = Options::default();
    options.threads = Some(NonZeroUsize::MIN);
    check_growth(|shape, size| {
        let ptx = text(shape, size);
        let heap =
            allocation_counter::measure(|| drop(warpsmith::compile(&ptx, &options).unwrap()));
        heap.bytes_max + ptx.len() as u64
    });
}

/// Runs one warp of `circuit` on random words, and gives what it wrote.
fn run(machine: &mut dyn Machine) -> Result<Vec<u8>, String> {
    let input: Vec<u8> = (0..1 << 17).flat_map(|i| launch::splitmix64(i).to_le_bytes()).collect();
    let (from, to) = (machine.allocate(&input)?, machine.allocate(&vec![0; input.len()])?);
    let args = &[&from.to_le_bytes()[..], &to.to_le_bytes(), &32u32.to_le_bytes()].map(Vec::from);
    let (grid, block) = ([1; 3], [32, 1, 1]);
    machine.launch(&Launch {
        kernel: "circuit",
        grid,
        block,
        cluster: None,
        dynamic_shared_bytes: 0,
        args,
    })?;
    machine.read(to, input.len())
}

fn check_results(shape: &Shape, size: usize, options: &Options) -> Result<(), String> {
    let ptx = text(shape, size);
    let wanted = run(&mut Interpreter::load(&ptx, 1 << 30)?)?;
    assert!(wanted.iter().any(|&byte| byte != 0));
    let cubin = warpsmith::compile(&ptx, options).map_err(|error| error.to_string())?.cubin;
    let emulator = emu::Options { stack_bytes: 1 << 16, ..emu::Options::default() };
    let got = run(&mut emu::Device::load(&cubin, emulator).map_err(|error| error.to_string())?)?;
    let wrong = got.iter().zip(&wanted).position(|(got, wanted)| got != wanted);
    wrong.map_or(Ok(()), |byte| Err(format!("word {} is wrong", byte / 4)))
}

#[test]
fn results_are_those_of_the_interpreter() {
    let mut options = Options::default();
    options.verify = true;
    check_shapes(|shape| check_results(shape, 2 * shape.small, &options));
    options.optimize = false;
    check_shapes(|shape| check_results(shape, shape.small, &options));
}

#[test]
fn a_switch_may_outgrow_the_constant_bank() {
    let switch = SHAPES.iter().find(|shape| shape.name == "switch").unwrap();
    assert_eq!(check_results(switch, 20_000, &Options::default()), Ok(()));
}

#[test]
fn addresses_may_outgrow_the_constant_bank() {
    let kernels = SHAPES.iter().find(|shape| shape.name == "kernels").unwrap();
    let mut options = Options::default();
    options.entries = vec!["circuit".to_owned()];
    assert_eq!(check_results(kernels, 8300, &options), Ok(()));
}

#[test]
fn too_many_live_values_are_refused_with_advice() {
    let live = SHAPES.iter().find(|shape| shape.name == "live").unwrap();
    let error = warpsmith::compile(text(live, 140_000), &Options::default()).unwrap_err();
    let said = error.to_string();
    let bytes: u32 =
        said.split("needs ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
    assert!(
        (524_289..=4 * 141_000).contains(&bytes) && said.contains("Split the kernel"),
        "{said}"
    );
}
