//! `-arch`, `-code` and `-gencode` beside NVIDIA's nvcc, through both front ends.
//!
//! The input is PTX, which is planned like C++ and takes milliseconds.

use std::fs;

use testkit::has_program;

use crate::builds::with_nvidias;
use crate::{Folder, outcome};

const VALID: &str = r#"
    -arch=sm_90
    -arch=sm_90a
    -arch=compute_90
    -arch=compute_90a
    -arch sm_80
    --gpu-architecture=sm_100f
    -arch=compute_100f
    -arch=sm_121a
    -arch=all
    -arch=all-major
    -arch=native
    -arch=sm_80 -arch=sm_90
    -arch=compute_90 -code=sm_90
    -arch=compute_90 -code=sm_90a
    -arch=compute_80 -code=sm_90a
    -arch=compute_80 -code=compute_80
    -arch=compute_80 -code=sm_90,sm_80,compute_80
    -arch=compute_80 -code=sm_80 -code=sm_90
    -arch=compute_100f -code=sm_103
    -arch=compute_100f -code=sm_103a,compute_100f
    -arch=compute_100 -code=sm_100f
    -gencode arch=compute_90,code=sm_90
    -gencode=code=sm_90a,arch=compute_90a
    -gencode arch=compute_90,code=compute_90
    -gencode arch=compute_80,code=[sm_80,sm_86,compute_80]
    -gencode arch=compute_80,code="sm_80,sm_90"
    -gencode arch=compute_90,code=sm_90 -gencode arch=compute_90,code=sm_90
    -gencode arch=compute_90,code=sm_90 -gencode arch=compute_80,code=sm_90
    -gencode arch=compute_90,code=sm_90 -gencode arch=compute_90a,code=sm_90a
    -gencode arch=compute_100,code=compute_100 -gencode arch=compute_100f,code=compute_100f
    -arch=sm_80 --generate-code arch=compute_90,code=sm_90
    -arch=all-major -gencode arch=compute_90a,code=sm_90a"#;

/// With the reason, after the `|`.
const INVALID: &str = "\
    -arch=sm_70 | Unsupported gpu architecture 'sm_70'
    -arch=sm_90f | Unsupported gpu architecture 'sm_90f'
    -arch=sm_80,sm_90 | Unsupported gpu architecture 'sm_80,sm_90'
    -code=sm_90 | -arch option not specified
    -arch=all -code=sm_90 | Cannot use '-arch=all'
    -arch=sm_90 -code=sm_90 | must be a virtual
    -arch=compute_90 -code=sm_80 | Incompatible
    -arch=compute_80 -code=compute_90 | Incompatible
    -arch=compute_90a -code=sm_90 | Incompatible
    -arch=compute_100f -code=sm_120 | Incompatible
    -gencode arch=sm_90,code=sm_90 | must be a virtual
    -gencode arch=compute_90 | missing code
    -gencode code=sm_90 | missing architecture
    -gencode arch=compute_80,code=sm_80,sm_90 | 'sm_90' is not in 'keyword=value' format
    -gencode arch=compute_100,code=sm_100 -gencode arch=compute_100f,code=sm_100f | The same GPU code";

/// The kind and target of each image in `out`, which is then removed.
fn images(folder: &Folder) -> Vec<String> {
    let bytes = folder.read("out");
    fs::remove_file(folder.path("out")).unwrap();
    let binary = fatbin::find(&bytes).unwrap();
    let images = binary.fatbins[0].images.iter().map(|it| format!("{} {}", it.kind, it.arch));
    let mut images = Vec::from_iter(images);
    images.sort();
    images
}

#[test]
fn fatbins_hold_the_images_that_nvccs_hold() {
    let Some(folder) = with_nvidias().filter(|_| has_program("clang++-22")) else { return };
    let nvcc = folder.path("cuda/bin/nvcc").canonicalize().unwrap();
    folder.write("e.ptx", ".version 8.0\n.target sm_75\n.address_size 64\n.entry e() { ret; }\n");
    let ours = |flags| ["nvidia", "clang"].map(|it| format!("nvcc --front-end {it} {flags}"));
    // The first line is empty, for the default.
    for flags in VALID.lines().map(|flags| format!("-fatbin e.ptx -o out {flags}")) {
        folder.tool(&nvcc, &flags);
        let theirs = images(&folder);
        for command in ours(flags) {
            folder.ok(&command);
            assert_eq!(images(&folder), theirs, "{command}");
        }
    }
    for (flags, reason) in INVALID.lines().map(|line| line.split_once(" | ").unwrap()) {
        let flags = format!("-fatbin e.ptx -o out {flags}");
        assert!(outcome(&mut folder.command(&nvcc, &flags)).stderr.contains(reason), "{flags}");
        ours(flags).iter().for_each(|command| folder.refused(command, 1, reason));
        assert!(!folder.path("out").exists());
    }
}
