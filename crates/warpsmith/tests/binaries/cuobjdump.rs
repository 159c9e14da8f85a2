use std::fs;
use std::process::Stdio;

use crate::{Folder, PROGRAM};

#[test]
fn resources_follow_each_images_header() {
    let folder = Folder::new();
    let cubin = cubin::read(&folder.read("k.cubin")).unwrap();
    let hoard = cubin.kernels.iter().find(|kernel| kernel.name == "hoard").unwrap();
    let header = |kind, arch, version| {
        format!(
            "\nFatbin {kind} code:\n================\narch = {arch}\ncode version = {version}\n\
             host = linux\ncompile_size = 64bit\n"
        )
    };
    let resources = format!(
        "\nResource usage:\n Common:\n  GLOBAL:4 CONSTANT[4]:8\n Function hoard:\n  \
         REG:{} STACK:0 SHARED:0 LOCAL:0 CONSTANT[0]:536 TEXTURE:0 SURFACE:0 SAMPLER:0\n",
        hoard.registers
    );
    let (elf, ptx) = (header("elf", "sm_90", "[1,8]"), header("ptx", "sm_75", "[8,0]"));
    assert_eq!(
        folder.ok("cuobjdump -res-usage -fun hoard k.fatbin"),
        format!("{elf}{resources}{ptx}compressed\nptxasOptions = \n")
    );
    assert_eq!(folder.ok("cuobjdump -res-usage -fun hoard k.cubin"), resources);
    assert_eq!(folder.ok("cuobjdump -arch sm_90 k.fatbin"), elf);
    folder.refused("cuobjdump -res-usage -fun other k.fatbin", 0, "'other' not found");
}

#[test]
fn the_listing_has_the_shape_that_triton_parses() {
    let folder = Folder::new();
    std::os::unix::fs::symlink(PROGRAM, folder.path("cuobjdump")).unwrap();
    let listing = folder.tool(folder.path("cuobjdump"), "-fun hoard -sass k.cubin");
    let lines: Vec<_> = listing.lines().skip_while(|line| !line.contains("Function : ")).collect();
    assert_eq!(lines[0], "\t\tFunction : hoard");
    assert!(lines[2].trim().starts_with("/*0000*/") && lines[2].ends_with(" */"), "{listing}");
    assert!(lines[3].trim().starts_with("/* 0x"), "{listing}");
    assert_eq!(listing.matches("LDG.E").count(), 40);
    assert_eq!(listing.matches("Function : ").count(), 1);
}

#[test]
fn extraction_stays_in_its_folder_and_loses_nothing() {
    let folder = Folder::new();
    let image = "--image3=kind=elf,sm=90,file=k.cubin";
    folder.ok(&format!("fatbinary --create=out --ident=../../up.cu {image} {image}"));
    folder.write("precious", "mine");
    fs::create_dir(folder.path("here")).unwrap();
    std::os::unix::fs::symlink("../precious", folder.path("here/up.sm_90.cubin")).unwrap();

    let mut command = folder.command(PROGRAM, "cuobjdump -xelf all ../out");
    let said = crate::outcome(command.current_dir(folder.path("here"))).stdout;
    assert_eq!(
        said,
        "Extracting ELF file    1: up.sm_90.cubin\nExtracting ELF file    2: up.2.sm_90.cubin\n"
    );
    assert_eq!(folder.read("precious"), b"mine");
    assert_eq!(folder.read("here/up.sm_90.cubin"), folder.read("k.cubin"));
    assert_eq!(folder.read("here/up.2.sm_90.cubin"), folder.read("k.cubin"));
}

#[test]
fn a_name_too_long_for_a_file_is_cut() {
    let folder = Folder::new();
    let image = "--image3=kind=elf,sm=90,file=k.cubin";
    folder.ok(&format!("fatbinary --create=out --ident={} {image}", "é".repeat(200)));
    let said = folder.ok("cuobjdump -xelf all out");
    let name = said.trim_end().rsplit(' ').next().unwrap();
    assert!(name.ends_with("é.1.sm_90.cubin"), "{name}");
    assert_eq!(folder.read(name), folder.read("k.cubin"));
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let folder = Folder::new();
    for options in ["-sass", "-elf", "-ptx", "-lelf", "-xelf all"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = folder.command(PROGRAM, &format!("cuobjdump {options} k.fatbin"));
        let outcome = crate::outcome(command.stdout(Stdio::from(writer)));
        assert_eq!((outcome.status, outcome.stderr.as_str()), (0, ""), "{options}");
    }
    assert_eq!(folder.read("k.1.sm_90.cubin"), folder.read("k.cubin"));
}

#[test]
fn files_without_device_code_are_told_apart() {
    let folder = Folder::new();
    folder.write("text", "hello");
    folder.refused(&format!("cuobjdump -lelf {PROGRAM}"), 255, "does not contain device code");
    folder.refused("cuobjdump -lelf text", 1, "text: not a cubin, PTX, a fatbin");
    folder.refused("cuobjdump -lelf none", 1, "Could not open input file 'none'");
    folder.refused("cuobjdump -lelf k.cubin k.fatbin", 1, "Expected one input file, not 2");
}
