//! Textures and surfaces in the emulator, where each access gives a hash of what it asks for.

use sass::Chip;
use testkit::{Assembler, cuda_tool};
use warpsmith::{Arch, Options};

const PTX: &str = include_str!("../../../tests/gpu/textures.ptx");
const CHIPS: [Chip; 3] = [Chip::Sm75, Chip::Sm86, Chip::Sm90];
const THREADS: u32 = 64;
const RECORD_BYTES: usize = 512;

/// The inputs of one thread. No offset is negative: ptxas leaves stray bits above those.
fn inputs(thread: u32) -> Vec<u8> {
    let floats = (1..=8).map(|n| ((thread * n % 13) as f32 * 0.1 - 0.55).to_bits());
    let integers = (1..=8).map(|n| (thread * n + thread / n) % 8);
    let layer = |(at, value)| if at == 11 && thread == 5 { 70_000 } else { value };
    floats.chain(integers).enumerate().map(layer).flat_map(u32::to_le_bytes).collect()
}

/// The log of writes to surfaces, then each thread's record.
fn records(cubin: &[u8], kernel: &str) -> Vec<Vec<u8>> {
    let options = emu::Options { hashes_textures: true, ..emu::Options::default() };
    let mut device = emu::Device::load(cubin, options).unwrap();
    let mut records = Vec::from_iter([Vec::new()].into_iter().chain((0..THREADS).map(inputs)));
    records.iter_mut().for_each(|record| record.resize(RECORD_BYTES, 0));
    let address = device.allocate(&records.concat());
    let args = [address, 0x2000_0000_0000_0003, 9].map(|word| word.to_le_bytes().to_vec());
    let (grid, block) = ([1; 3], [THREADS, 1, 1]);
    let launch =
        emu::Launch { kernel, grid, block, cluster: None, dynamic_shared_bytes: 0, args: &args };
    device.launch(&launch, None).unwrap_or_else(|error| panic!("{kernel}: {error}"));
    let memory = device.memory(address, records.len() * RECORD_BYTES).unwrap();
    memory.chunks(RECORD_BYTES).map(<[u8]>::to_vec).collect()
}

/// Optimised, not optimised, and with spills.
fn compilations(chip: Chip) -> [warpsmith::Output; 3] {
    [(true, false), (false, false), (true, true)].map(|(optimize, force_spills)| {
        let mut options = Options::default();
        (options.optimize, options.debugging.force_spills) = (optimize, force_spills);
        (options.arch, options.verify) = (Arch::from_name(&chip.to_string()).unwrap(), true);
        let ptx = PTX.replace(".target sm_90", &format!(".target {chip}"));
        warpsmith::compile(ptx, &options).unwrap_or_else(|error| panic!("{error}"))
    })
}

/// On Turing, ptxas groups fetches with hints in the bits of the reuse flags, which we do not read.
fn without_batches(cubin: &[u8]) -> Vec<u8> {
    let mut bytes = cubin.to_vec();
    for section in cubin::raw::Cubin::parse(cubin).unwrap().code() {
        for word in bytes[section.offset as usize..][..section.data.len()].as_chunks_mut().0 {
            *word = (u128::from_le_bytes(*word) & !(0xf << 122)).to_le_bytes();
        }
    }
    bytes
}

#[test]
fn each_access_asks_for_what_ptxas_asks_for() {
    let Some(ptxas) = cuda_tool("ptxas") else { return };
    let mut differences = Vec::new();
    for chip in CHIPS {
        let theirs = Assembler::new(&ptxas, &[]).assemble_for(PTX.as_bytes(), chip).unwrap();
        let theirs = if chip == Chip::Sm75 { without_batches(&theirs) } else { theirs };
        for output in compilations(chip) {
            // The emulator cannot run ptxas's loop over handles.
            for kernel in output.kernels.iter().filter(|kernel| kernel.name != "texture_mixed") {
                let [got, wanted] =
                    [&output.cubin, &theirs].map(|c| records(c, &kernel.name).concat());
                let first = got.iter().zip(&wanted).position(|(got, wanted)| got != wanted);
                differences.extend(first.map(|at| (chip, kernel.name.clone(), at % RECORD_BYTES)));
            }
        }
    }
    assert_eq!(differences, [], "the kernels, and the offsets in their records");
}

#[test]
fn threads_may_have_different_handles() {
    for output in CHIPS.into_iter().flat_map(compilations) {
        for record in &records(&output.cubin, "texture_mixed")[1..] {
            let [first, second, own, shared] = [64, 80, 96, 112].map(|at| &record[at..at + 16]);
            assert_ne!(first, second);
            assert_eq!([own, shared], [if record[32] % 2 == 0 { first } else { second }, second]);
        }
    }
}

#[test]
fn only_different_handles_cost_a_loop_and_unused_components_are_not_fetched() {
    let [output, ..] = compilations(Chip::Sm90);
    let cubin = cubin::raw::Cubin::parse(&output.cubin).unwrap();
    let code = |kernel: &str| {
        let words = cubin.data(&format!(".text.{kernel}")).as_chunks().0.iter();
        Vec::from_iter(words.map(|&word| sass::sm90::decode(u128::from_le_bytes(word)).unwrap()))
    };
    assert_eq!(code("texture_mixed").iter().filter(|i| i.opcode == sass::Opcode::Shfl).count(), 1);
    let fetches = code("texture_buffer").into_iter().filter(|i| i.opcode == sass::Opcode::Tld);
    let mut masks = Vec::from_iter(fetches.map(|i| i.mods.get::<sass::mods::Components>().0));
    masks.sort_unstable();
    assert_eq!(masks, [0b100, 15, 15]);
}

#[test]
fn what_is_wrong_or_not_supported_is_refused_by_line() {
    for (statement, reason) in [
        ("tex.2d.v4.f32.f32 %v, [reference, {%f, %f}]", "pass a texture or surface object"),
        ("tex.2d.v4.f32.f32 %v, [%h, %h, {%f, %f}]", "Separate samplers"),
        ("tex.grad.3d.v4.f32.f32 %v, [%h, %v], %v, %v", "Gradients"),
        ("txq.channel_order.b32 %r, [%h]", "only sizes"),
        ("tex.3d.v4.f32.f32 %v, [%h, {%f, %f}]", "expected a vector of 4"),
        ("tex.cube.v4.f32.s32 %v, [%h, %v]", "tex"),
        ("tex.2d.v4.f32.s32 %v, [%h, {%r, %r}], {%r, %r}, %f", "no such operand"),
        ("tex.level.2d.v4.f32.f32 %v, [%h, {%f, %f}]", "needs a level"),
        ("suld.b.1d.b32.trap %r, [%r, {%r}]", "64-bit handle"),
        ("suld.b.1d.b32 %r, [%h, {%r}]", "requires .trap or .clamp or .zero"),
    ] {
        let ptx = format!(
            ".version 8.6 .target sm_90 .address_size 64 .global .texref reference;\n\
             .entry k() {{ .reg .b64 %h; .reg .b32 %r; .reg .f32 %f; .reg .v4 .f32 %v;\n{statement}; }}"
        );
        let error = warpsmith::compile(ptx, &Options::default()).unwrap_err().to_string();
        assert!(error.starts_with("line 3") && error.contains(reason), "{error}");
    }
}
