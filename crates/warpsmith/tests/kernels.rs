//! Compiles the examples and the kernels that state their own result, and runs them in the emulator.

use std::fs;
use std::path::{Path, PathBuf};

use emu::{Device, Launch};
use testkit::Form;
use warpsmith::Options;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn options(optimize: bool, max_registers: Option<u32>) -> Options {
    let mut options = Options::default();
    (options.optimize, options.max_registers) = (optimize, max_registers);
    options.verify = true;
    options
}

fn kernels_write_what_they_state(options: &Options) {
    let mut paths: Vec<_> =
        root().join("tests/kernels").read_dir().unwrap().map(|file| file.unwrap().path()).collect();
    paths.sort();
    assert!(!paths.is_empty());
    let run = |path: &Path| {
        let ptx = fs::read_to_string(path).unwrap();
        if !ptx.contains("k<<<1,") {
            return Err("it states no launch".to_owned());
        }
        let output = warpsmith::compile(&ptx, options).map_err(|error| error.to_string())?;
        Form::parse(&ptx)?.run(&output.cubin, None)
    };
    let failure = |path: &PathBuf| Some(format!("{}: {}", path.display(), run(path).err()?));
    let failures: Vec<_> = paths.iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn kernels_are_right_when_optimised() {
    kernels_write_what_they_state(&options(true, None));
}

#[test]
fn kernels_are_right_at_o0() {
    kernels_write_what_they_state(&options(false, None));
}

#[test]
fn kernels_are_right_in_24_registers() {
    kernels_write_what_they_state(&options(true, Some(24)));
}

#[test]
fn kernels_are_right_with_forced_spills_and_calls() {
    let mut options = options(true, None);
    (options.debugging.force_spills, options.debugging.force_calls) = (true, true);
    kernels_write_what_they_state(&options);
}

/// An example's parameter.
enum Argument<'a> {
    Word(u32),
    Buffer(&'a [u32]),
}

/// Launches an example, compiled in each of three ways. Its last buffer must end up as `wanted`.
fn check_example(name: &str, blocks: u32, threads: u32, arguments: &[Argument], wanted: &[u32]) {
    let ptx = fs::read(root().join(format!("examples/{name}.ptx"))).unwrap();
    let bytes = |words: &[u32]| words.iter().flat_map(|w| w.to_le_bytes()).collect::<Vec<_>>();
    for options in [options(true, None), options(false, None), options(true, Some(24))] {
        let output = warpsmith::compile(&ptx, &options).unwrap();
        assert!(output.warnings.is_empty());
        let mut device = Device::load(&output.cubin, emu::Options::default()).unwrap();
        let mut last_buffer = 0;
        let place = |argument: &Argument| match *argument {
            Argument::Word(word) => bytes(&[word]),
            Argument::Buffer(words) => {
                last_buffer = device.allocate(&bytes(words));
                last_buffer.to_le_bytes().to_vec()
            }
        };
        let args: Vec<_> = arguments.iter().map(place).collect();
        let (grid, block) = ([blocks, 1, 1], [threads, 1, 1]);
        let launch = Launch {
            kernel: name,
            grid,
            block,
            cluster: None,
            dynamic_shared_bytes: 0,
            args: &args,
        };
        device.launch(&launch, None).unwrap();
        assert_eq!(device.memory(last_buffer, 4 * wanted.len()).unwrap(), bytes(wanted));
    }
}

#[test]
fn the_saxpy_example_scales_and_adds() {
    let floats = |f: fn(f32) -> f32| (0..100).map(|i| f(i as f32).to_bits()).collect::<Vec<_>>();
    let (x, y) = (floats(|i| i), floats(|i| 7.0 - i));
    let arguments = [
        Argument::Word(100),
        Argument::Word(2.5f32.to_bits()),
        Argument::Buffer(&x),
        Argument::Buffer(&y),
    ];
    check_example("saxpy", 2, 64, &arguments, &floats(|i| 1.5 * i + 7.0));
}

#[test]
fn the_sum_example_adds_every_word() {
    let x: Vec<u32> = (1..=1000).collect();
    let arguments = [Argument::Word(1000), Argument::Buffer(&x), Argument::Buffer(&[0])];
    check_example("sum", 3, 64, &arguments, &[500_500]);
}

#[test]
fn the_reverse_example_mirrors_a_block() {
    let (x, wanted): (Vec<u32>, Vec<u32>) = ((0..100).collect(), (0..100).rev().collect());
    check_example("reverse", 1, 100, &[Argument::Buffer(&x)], &wanted);
}
