//! Objects, the linker, and the library's way from any input to a loaded program.

mod fields;
mod inputs;
mod objects;
mod on_gpu;
mod rules;

use std::path::{Path, PathBuf};

use warpsmith::{Error, Input, LinkOptions, Linked, Options};

const HEADER: &str = ".version 8.6\n.target sm_90\n.address_size 64\n";

fn tests() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests")
}

/// A kernel that stores `%r0` through its parameter, which is in `%a`.
fn kernel(name: &str, directives: &str, body: &str) -> String {
    format!(
        ".visible .entry {name}(.param .u64 p) {directives} {{\n.reg .b32 %r<99>; .reg .b64 %a, %b;\n\
         ld.param.u64 %a, [p]; mov.u32 %r0, 0;\n{body}\nst.global.u32 [%a], %r0; ret;\n}}\n"
    )
}

/// A function from a pointer, in `%a`, to `%r0`.
fn function(linkage: &str, name: &str, body: &str) -> String {
    format!(
        "{linkage} .func (.param .b32 r) {name}(.param .u64 p) {{\n.reg .b32 %r<99>; .reg .b64 %a, %b;\n\
         ld.param.u64 %a, [p]; mov.u32 %r0, 0;\n{body}\nst.param.b32 [r], %r0; ret;\n}}\n"
    )
}

fn declaration(name: &str) -> String {
    format!(".extern .func (.param .b32 r) {name}(.param .u64 p);\n")
}

/// Holds this many words at once, and leaves them in the memory where they were.
fn hoard(words: usize) -> String {
    let load = |i| format!("ld.volatile.global.u32 %r{i}, [%a+{}];\n", 4 * i);
    let store = |i| format!("st.volatile.global.u32 [%a+{}], %r{i};\n", 4 * i);
    (1..=words).map(load).chain((1..=words).map(store)).collect()
}

fn compile(text: &str, relocatable: bool) -> Vec<u8> {
    let mut options = Options::default();
    options.relocatable = relocatable;
    warpsmith::compile(format!("{HEADER}{text}"), &options)
        .unwrap_or_else(|it| panic!("{it}"))
        .cubin
}

/// The inputs are called `0`, `1` and so on.
fn link(files: &[impl AsRef<[u8]>], options: &LinkOptions) -> Result<Linked, Error> {
    let inputs =
        files.iter().enumerate().map(|(at, it)| Input::bytes(&at.to_string(), it.as_ref()));
    warpsmith::link(&Vec::from_iter(inputs), options)
}

/// What one thread of a kernel stores, in the emulator.
fn emulate(cubin: &[u8], kernel: &str) -> u32 {
    let mut device = emu::Device::load(cubin, emu::Options::default()).unwrap();
    let out = device.allocate(&[0; 512]);
    let (grid, block, args) = ([1; 3], [1; 3], &[out.to_le_bytes().to_vec()]);
    let launch = emu::Launch { kernel, grid, block, cluster: None, dynamic_shared_bytes: 64, args };
    device.launch(&launch, None).unwrap();
    u32::from_le_bytes(*device.memory(out, 4).unwrap().first_chunk().unwrap())
}
