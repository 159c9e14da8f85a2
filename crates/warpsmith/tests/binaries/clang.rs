//! `warpsmith nvcc` with clang as the front end, and none of NVIDIA's programs.

use std::fs;
use std::os::unix::fs::symlink;

use testkit::{cuda_tool, has_program};

use crate::{Folder, PROGRAM, outcome};

/// A folder whose toolkit has only headers, libraries and libdevice.
fn with_headers() -> Option<Folder> {
    let nvcc = cuda_tool("nvcc").filter(|_| has_program("clang++-22"))?;
    let folder = Folder::new();
    fs::create_dir_all(folder.path("cuda/nvvm")).unwrap();
    for part in ["include", "lib", "nvvm/libdevice"] {
        let original = nvcc.ancestors().nth(2).unwrap().join(part);
        symlink(original, folder.path("cuda").join(part)).unwrap();
    }
    Some(folder)
}

/// Runs the last cubin in `program` in the emulator.
fn run_embedded(folder: &Folder, program: &str, launch: &str) -> String {
    let listed = outcome(folder.command(PROGRAM, "cuobjdump -xelf all").arg(program)).stdout;
    let cubin = listed.lines().last().unwrap().split_once(": ").unwrap().1;
    folder.write("embedded.cubin", folder.read(cubin));
    folder.ok(&format!("run embedded.cubin --on emulator {launch}"))
}

#[test]
fn an_edit_of_clangs_ptx_reaches_the_program_through_awkward_paths() {
    let Some(folder) = with_headers() else { return };
    let (source, keep, program) = ("é $x 'y\"z.cu", "k \"d $é", "o\"u t");
    folder.take("examples/2mm.cu");
    folder.write(source, folder.read("2mm.cu"));
    let options = "nvcc --front-end clang -arch=sm_90 --stop-after ptx --keep-dir";
    let stopped = outcome(folder.command(PROGRAM, options).args([keep, source, "-o", program]));
    assert_eq!((stopped.status, stopped.stderr.as_str()), (0, ""));
    folder.edit(stopped.stdout.lines().nth(1).unwrap().trim_start(), "0f40400000", "0f40A00000");
    let resumed = outcome(folder.command(PROGRAM, "resume").arg(keep));
    assert_eq!((resumed.status, resumed.stderr.as_str()), (0, ""));

    let launch = "--kernel first 64xf32:1 4096xf32:1 product=1xf32";
    assert!(run_embedded(&folder, program, launch).contains("[320.0]"));
}

#[test]
fn floats_are_as_precise_as_with_nvcc() {
    let Some(folder) = with_headers() else { return };
    folder.write("k.cu", "__global__ void k(float *p) { *p = sqrtf(*p) / p[1]; }");
    for (options, wanted) in [
        ("", ["sqrt.rn.f32", "div.rn.f32"]),
        ("--use_fast_math", ["sqrt.approx.ftz.f32", "div.approx.ftz.f32"]),
    ] {
        folder.ok(&format!("nvcc --front-end clang -arch=sm_90 -ptx k.cu {options}"));
        let ptx = String::from_utf8(folder.read("k.ptx")).unwrap();
        assert!(wanted.iter().all(|word| ptx.contains(word)), "{ptx}");
    }
}

#[test]
fn a_make_rule_has_the_headers_of_both_sides() {
    let Some(folder) = with_headers() else { return };
    ["host.h", "device.h"].iter().for_each(|name| folder.write(name, ""));
    let text = "#ifdef __CUDA_ARCH__\n#include \"device.h\"\n#else\n#include \"host.h\"\n#endif\n";
    folder.write("k.cu", text);
    let rule = folder.ok("nvcc --front-end clang -MM k.cu");
    let words = Vec::from_iter(rule.split_whitespace().filter(|&word| word != "\\"));
    assert_eq!(words, ["k.o", ":", "k.cu", "./host.h", "./device.h"]);
}

#[test]
fn what_is_lacking_is_named() {
    let folder = Folder::new();
    folder.refused("nvcc --front-end gcc k.cu", 1, "nvidia or clang");
    folder.refused("nvcc --front-end clang -dlto k.cu", 1, "Unknown option 'dlto'");
    let bare = outcome(folder.command(PROGRAM, "nvcc --front-end clang k.cu").env("PATH", ""));
    assert!(bare.status == 1 && bare.stderr.contains("apt install clang-22"), "{bare:?}");

    let Some(folder) = with_headers() else { return };
    folder.write("k.cu", "__device__ __managed__ int shared;");
    folder.refused("nvcc --front-end clang -arch=sm_90 -ptx k.cu", 1, "need NVIDIA's front end");
    let mut command = folder.command(PROGRAM, "nvcc --front-end clang -arch=sm_120 -c k.cu");
    let foreign = outcome(command.env("PATH", "").env("WARPSMITH_CLANG", "clang++-22"));
    assert!(foreign.status == 1 && foreign.stderr.contains("give -arch=sm_90"), "{foreign:?}");
}

#[test]
fn under_exec_nvcc_is_ours() {
    let Some(folder) = with_headers() else { return };
    let mut command = folder.command(PROGRAM, "exec -- nvcc -arch=sm_90 -cubin k.ptx");
    let outcome = outcome(command.env("WARPSMITH_FRONT_END", "clang"));
    assert!(outcome.stderr.contains("compiled 2 kernels in 1 file; 0 failed"), "{outcome:?}");
}

#[test]
fn clang_builds_relocatable_code() {
    if let Some(folder) = with_headers() {
        crate::nvlink::build_separately(&folder, "clang");
    }
}
