use fatbin::Compression::{self, Lz4, Plain, Zstd};

use crate::{Folder, PROGRAM};

const IMAGES: &str = "--image3=kind=elf,sm=90,file=k.cubin --image3=kind=ptx,sm=75,file=k.ptx";

fn methods(fatbin: &[u8]) -> Vec<Compression> {
    fatbin::find(fatbin).unwrap().images().map(|image| image.compression()).collect()
}

#[test]
fn options_choose_the_compression_of_each_kind() {
    let folder = Folder::new();
    for (options, wanted) in [
        ("", [Plain, Zstd]),
        ("--link --compress-all", [Zstd, Zstd]),
        ("-g", [Zstd, Zstd]),
        ("--device-c", [Zstd, Zstd]),
        ("--compress-mode=size", [Zstd, Zstd]),
        ("--compress-mode=speed", [Plain, Lz4]),
        ("--compress-mode=speed --compress-all", [Lz4, Lz4]),
        ("--compress-mode=none --compress-all", [Plain, Plain]),
        ("--compress=false -g", [Plain, Plain]),
    ] {
        folder.ok(&format!("fatbinary -64 --create out {options} {IMAGES}"));
        assert_eq!(methods(&folder.read("out")), wanted, "{options}");
    }
}

#[test]
fn each_callers_spelling_gives_the_same_file() {
    let folder = Folder::new();
    std::os::unix::fs::symlink(PROGRAM, folder.path("fatbinary")).unwrap();
    folder.write("a,b.cubin", folder.read("k.cubin"));
    let clang = "--cuda --image=profile=sm_90,file=a,b.cubin --image=profile=compute_75,file=k.ptx";
    for images in [IMAGES, clang] {
        folder.tool(folder.path("fatbinary"), &format!("--create=out --64 {images}"));
        assert_eq!(folder.read("out"), folder.read("k.fatbin"));
    }
    let banner = folder.tool(folder.path("fatbinary"), "--version");
    assert_eq!(banner.lines().nth(3), Some("Cuda compilation tools, release 13.0, V13.0.88"));
}

#[test]
fn a_fatbin_is_pruned_and_recompressed_in_place() {
    let folder = Folder::new();
    folder.ok("fatbinary --create=k.fatbin --compress-mode=speed --compress-all k.fatbin");
    assert_eq!(methods(&folder.read("k.fatbin")), [Lz4, Lz4]);
    folder.ok("fatbinary --create=k.fatbin --keep=sm_90,compute_90 k.fatbin");
    assert_eq!(methods(&folder.read("k.fatbin")), [Lz4]);
    folder.ok("cuobjdump -xelf all k.fatbin");
    assert_eq!(folder.read("k.1.sm_90.cubin"), folder.read("k.cubin"));
}

#[test]
fn mistakes_are_named_and_leave_the_output_alone() {
    let folder = Folder::new();
    folder.write("out", "old");
    for (arguments, cause) in [
        ("--image3=kind=elf,sm=80,file=k.cubin", "k.cubin: the cubin is for sm_90, not sm_80"),
        ("--image3=kind=elf,file=k.cubin", "Missing or unknown sm"),
        ("--image3=kind=ptx,sm=90,file=k.cubin", "k.cubin: not PTX"),
        ("--image3=kind=elf,sm=90,file=none", "Could not open input file 'none'"),
        ("--keep=sm_80 k.fatbin", "--keep matches none of the 2 images"),
        ("--keep=90 k.fatbin", "Value '90' is not defined for option 'keep'"),
        ("--compress-mode=best k.fatbin", "Value 'best' is not defined"),
        ("-32 k.fatbin", "'--32' is not supported"),
    ] {
        folder.refused(&format!("fatbinary --create=out {arguments}"), 1, cause);
        assert_eq!(folder.read("out"), b"old");
    }
    folder.refused("fatbinary k.fatbin", 1, "No output file");
}

#[test]
fn the_c_file_puts_the_fatbin_in_programs_libraries_and_archives() {
    let folder = Folder::new();
    for options in ["", "--no-asm"] {
        if !folder.host_object(options) {
            return;
        }
        folder.tool("cc", "k.o -o k.exe");
        folder.tool(folder.path("k.exe"), "");
        folder.tool("cc", "-shared -fPIC k.c -o k.so");
        folder.tool("ar", "rc k.a k.o");
        for file in ["k.o", "k.exe", "k.so", "k.a"] {
            let listed = folder.ok(&format!("cuobjdump -lelf -lptx {file}"));
            let wanted = "ELF file    1: k.1.sm_90.cubin\nPTX file    1: k.1.sm_75.ptx\n";
            assert!(listed.ends_with(wanted), "{file}: {listed}");
        }
    }
}
