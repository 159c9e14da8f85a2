//! The figures of a report beside what NVIDIA's tools say of the same code.

use std::fs;
use std::path::Path;
use std::process::Command;

use testkit::{Assembler, cuda_tool, has_program};
use warpsmith_inspect::{Code, Module, Occupancy, Scope, Spills};

/// Statements, each with the first and last architecture that has it.
const STATEMENTS: [(u32, u32, &str); 19] = [
    (75, 999, "ld.global.u8 %r0, [%a+1]; ld.global.s16 %r1, [%a+2]; ld.u32 %r2, [%b];"),
    (75, 999, "ld.global.f64 %d0, [%a+8]; ld.global.v4.u32 {%r4, %r5, %r6, %r7}, [%a+16];"),
    (
        75,
        999,
        "ld.global.f64 %d1, [%a+32]; fma.rn.f64 %d0, %d0, %d0, %d1; mul.rn.f64 %d1, %d0, %d0;",
    ),
    (75, 999, "fma.rn.f32 %r0, %r0, %r1, %r2; mul.rn.f32 %r1, %r0, %r4; add.rn.f32 %r2, %r1, %r5;"),
    (75, 999, "mov.u32 %r3, %tid.x; L: atom.global.add.u32 %r3, [%a], %r3;"),
    (75, 999, "setp.lt.u32 %p, %r3, 9; @%p bra L; bar.warp.sync -1; div.rn.f32 %r0, %r0, %r3;"),
    (
        75,
        999,
        "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%r0,%r1}, {%r4,%r5}, {%r6}, {%r0,%r1};",
    ),
    (75, 999, "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%r2,%r3}, {%r4}, {%r7}, {%r2,%r3};"),
    (
        75,
        75,
        "mma.sync.aligned.m8n8k4.row.col.f16.f16.f16.f16 {FOUR}, {%r4,%r5}, {%r6,%r7}, {FOUR};",
    ),
    (
        80,
        999,
        "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%d0,%d1}, {%d0}, {%d1}, {%d0,%d1};",
    ),
    (
        89,
        999,
        "mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32 {FOUR}, {FOUR}, {%r4,%r5}, {FOUR};",
    ),
    (80, 999, "cp.async.ca.shared.global [s], [%a], 4; cp.async.ca.shared.global [s+8], [%a], 8;"),
    (80, 999, "cp.async.cg.shared.global [s+16], [%a], 16;"),
    (
        90,
        999,
        "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [s], [%a], 16, [s+32];",
    ),
    (90, 90, "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {FOUR}, %a, %b, 1, 1, 1, 0, 0;"),
    (100, 110, "tcgen05.mma.cta_group::1.kind::f16 [%r0], %a, %b, %r1, %p;"),
    (100, 999, "ld.global.v4.b64 {%d2, %d3, %d4, %d5}, [%a+64]; fma.rn.f32x2 %d2, %d2, %d3, %d4;"),
    (100, 999, "st.global.v4.b64 [%a+96], {%d2, %d3, %d4, %d5};"),
    (75, 999, "st.global.v4.u32 [%a], {FOUR}; st.f64 [%b], %d0; st.global.f64 [%a+24], %d1;"),
];

fn kernel(target: &str, directives: &str, body: &str) -> String {
    format!(
        ".version 9.0\n.target {target}\n.address_size 64\n\
         .visible .entry k(.param .u64 a, .param .u64 b) {directives} {{\n\
         .reg .b32 %r<64>; .reg .b64 %d<6>, %a, %b; .reg .pred %p; .shared .align 16 .b8 s[64];\n\
         ld.param.u64 %a, [a]; ld.param.u64 %b, [b];\n{body}\nret;\n}}\n"
    )
}

fn code_of(cubin: &[u8]) -> Code {
    let binary = fatbin::find(cubin).unwrap();
    let mut module = Module::read(&binary, &binary.fatbins[0], &Scope::default()).unwrap();
    module.images.remove(0).kernels.remove(0).code.unwrap()
}

fn said(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{text}");
    text
}

/// Each instruction of a listing, as the parts of its mnemonic.
fn mnemonics(listing: &str) -> Vec<Vec<&str>> {
    let code = listing
        .lines()
        .filter_map(|line| Some(line.trim().strip_prefix("/*")?.split_once("*/")?.1));
    let words =
        code.filter_map(|text| text.split([' ', ';']).find(|w| w.starts_with(char::is_uppercase)));
    words.map(|word| word.split('.').collect()).collect()
}

#[test]
fn the_census_agrees_with_nvdisasm_on_each_architecture() {
    let (Some(ptxas), Some(nvdisasm)) = (cuda_tool("ptxas"), cuda_tool("nvdisasm")) else { return };
    let folder = tempfile::tempdir().unwrap();
    let (ptx, cubin) = (folder.path().join("k.ptx"), folder.path().join("k.cubin"));
    for arch in [75, 80, 86, 89, 90, 100, 103, 110, 120, 121] {
        let target = format!("sm_{arch}{}", if arch >= 90 { "a" } else { "" });
        let held = STATEMENTS.iter().filter(|(first, last, _)| (*first..=*last).contains(&arch));
        let body: String =
            held.map(|(.., text)| text.replace("FOUR", "%r0,%r1,%r2,%r3") + "\n").collect();
        fs::write(&ptx, kernel(&target, "", &body)).unwrap();
        let bytes = Assembler::new(&ptxas, &[]).assemble(&ptx, &target).unwrap();
        fs::write(&cubin, &bytes).unwrap();
        let listing = said(Command::new(&nvdisasm).arg("-c").arg(&cubin));
        let all = mnemonics(&listing);
        let named =
            |names: &'static str| all.iter().filter(move |it| names.split(' ').any(|n| n == it[0]));
        let count = |names| named(names).count() as u64;
        let widths = |names| {
            let bits = |parts: &Vec<&str>| {
                parts
                    .iter()
                    .find_map(|it| it.trim_start_matches(['U', 'S']).parse().ok())
                    .unwrap_or(32)
            };
            let mut counts = std::collections::BTreeMap::<u32, u64>::new();
            named(names).for_each(|parts| *counts.entry(bits(parts)).or_default() += 1);
            Vec::from_iter(counts)
        };

        let census = code_of(&bytes).census.unwrap();
        assert_eq!(Vec::from_iter(census.loads.iter()), widths("LD LDG LDGSTS"), "{target}");
        assert_eq!(Vec::from_iter(census.stores.iter()), widths("ST STG"), "{target}");
        assert_eq!(census.instructions, all.len() as u64 - count("NOP"), "{target}");
        for (ours, names) in [
            (census.generic_accesses, "LD ST"),
            (census.bulk_copies, "UTMALDG UBLKCP"),
            (census.local_accesses, "LDL STL"),
            (census.fma, "FFMA FFMA2 DFMA"),
            (census.multiplies, "FMUL FMUL2 DMUL"),
            (census.adds, "FADD FADD2 DADD"),
            (census.doubles, "DFMA DMUL DADD"),
            (census.mma, "HMMA IMMA BMMA DMMA QMMA OMMA"),
            (census.wgmma, "HGMMA"),
            (census.tcgen05, "UTCHMMA"),
            (census.divergent_regions, "BSSY"),
        ] {
            assert_eq!(ours, count(names), "{names} on {target}");
        }
        assert!(census.mma >= 2 && census.divergent_regions > 0 && census.fma >= 2, "{target}");
    }
}

#[test]
fn spills_are_those_that_ptxas_reports() {
    let Some(ptxas) = cuda_tool("ptxas") else { return };
    let folder = tempfile::tempdir().unwrap();
    let (ptx, cubin) = (folder.path().join("k.ptx"), folder.path().join("k.cubin"));
    let load = |i| format!("ld.volatile.global.u32 %r{i}, [%a+{}];\n", 4 * i);
    let store = |i| format!("st.volatile.global.u32 [%b+{}], %r{i};\n", 4 * i);
    let array = ".local .b32 t[200]; mov.u32 %r50, t; add.u32 %r51, %r50, %r1; add.u32 %r52, %r50, %r4; \
                 st.local.u32 [%r51], %r2; st.local.u32 [t], %r3; ld.local.u32 %r0, [%r52];\n";
    let body: String =
        (0..40).map(load).chain([array.to_owned()]).chain((0..40).map(store)).collect();
    for (target, cap) in [("sm_80", 24), ("sm_90", 32), ("sm_120", 24), ("sm_90", 64)] {
        fs::write(&ptx, kernel(target, &format!(".maxnreg {cap}"), &body)).unwrap();
        let log =
            said(Command::new(&ptxas).args(["-v", "-arch", target, "-o"]).args([&cubin, &ptx]));
        let code = code_of(&fs::read(&cubin).unwrap());
        let (stack, Spills { store_bytes, load_bytes }) =
            (code.stack_bytes.unwrap(), code.spills.unwrap());
        let figures = format!(
            " {stack} bytes stack frame, {store_bytes} bytes spill stores, {load_bytes} bytes spill loads"
        );
        assert!(log.contains(&figures), "{figures}\n{log}");
        assert!(stack > 0 && (store_bytes > 0) == (cap < 64), "{target} {cap}:{figures}");
    }
}

/// Prints the architecture, the demands of a block, and how many blocks fit.
const CALCULATOR: &str = r#"
#include <cstdio>
#include <cuda_occupancy.h>
int main() {
    int gpus[][3] = {{75, 1024, 64}, {80, 2048, 164}, {86, 1536, 100}, {87, 1536, 164},
        {89, 1536, 100}, {90, 2048, 228}, {100, 2048, 228}, {110, 1536, 228}, {120, 1536, 100}};
    for (auto &gpu : gpus) for (int i = 0; i < 400; i++) {
        cudaOccDeviceProp device;
        device.computeMajor = gpu[0] / 10, device.computeMinor = gpu[0] % 10;
        device.maxThreadsPerBlock = 1024, device.maxThreadsPerMultiprocessor = gpu[1];
        device.regsPerBlock = device.regsPerMultiprocessor = 65536;
        device.warpSize = 32, device.numSms = 1, device.sharedMemPerBlock = 48 << 10;
        device.reservedSharedMemPerBlock = gpu[0] >= 80 ? 1024 : 0;
        device.sharedMemPerMultiprocessor = gpu[2] << 10;
        device.sharedMemPerBlockOptin = (gpu[2] << 10) - device.reservedSharedMemPerBlock;
        cudaOccFuncAttributes kernel;
        kernel.maxThreadsPerBlock = 1024, kernel.numRegs = 8 + i * 37 % (i % 2 ? 248 : 40);
        kernel.sharedSizeBytes = i % 3 ? 0 : i * 7919 % 49152;
        kernel.numBlockBarriers = i % 5 ? 1 : i % 17;
        int threads = 1 + i * 101 % (i % 4 ? 256 : 1024);
        cudaOccDeviceState state;
        cudaOccResult result;
        if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, threads, 0))
            return 1;
        printf("%d %d %d %zu %d %d\n", gpu[0], threads, kernel.numRegs, kernel.sharedSizeBytes,
            int(kernel.numBlockBarriers), result.activeBlocksPerMultiprocessor);
    }
}
"#;

#[test]
fn occupancy_agrees_with_the_toolkits_calculator() {
    let Some(ptxas) = cuda_tool("ptxas").filter(|_| has_program("c++")) else { return };
    let folder = tempfile::tempdir().unwrap();
    let (source, program) = (folder.path().join("c.cpp"), folder.path().join("c"));
    fs::write(&source, CALCULATOR).unwrap();
    let include = ptxas.with_file_name(Path::new("../include"));
    said(Command::new("c++").arg("-I").args([&include, &source]).arg("-o").arg(&program));
    let table = said(&mut Command::new(program));
    assert_eq!(table.lines().count(), 3600);
    for line in table.lines() {
        let numbers: Vec<u32> = line.split(' ').map(|word| word.parse().unwrap()).collect();
        let [gpu, threads, registers, shared, barriers, blocks] = numbers[..] else { panic!() };
        let ours = Occupancy::on(gpu, threads, registers, shared.into(), barriers).unwrap();
        assert_eq!(ours.blocks, blocks, "{line}");
    }
}
