//! Our fatbinary and cuobjdump beside NVIDIA's.

use std::collections::BTreeSet;

use testkit::cuda_tool;

use crate::Folder;

const ARCHS: [&str; 5] = ["75", "86", "90a", "100f", "120"];

/// Compiles `k.ptx` with NVIDIA's ptxas, and gives the options that bundle the results.
fn images(folder: &Folder, options: &str) -> Option<String> {
    let ptxas = cuda_tool("ptxas")?;
    let mut images = "--image3=kind=ptx,sm=75,file=k.ptx".to_owned();
    for arch in ARCHS {
        folder.tool(&ptxas, &format!("-arch=sm_{arch} {options} k.ptx -o {arch}.cubin"));
        images += &format!(" --image3=kind=elf,sm={arch},file={arch}.cubin");
    }
    Some(images)
}

#[test]
fn plain_fatbins_are_the_same_bytes() {
    let folder = Folder::new();
    let (Some(images), Some(theirs)) = (images(&folder, ""), cuda_tool("fatbinary")) else {
        return;
    };
    for options in ["", "-g --ident=k.cu --cmdline=-O1"] {
        let options = format!("-64 --compress=false {options} {images}");
        folder.tool(&theirs, &format!("--create=theirs {options}"));
        folder.ok(&format!("fatbinary --create=ours {options}"));
        assert!(folder.read("ours") == folder.read("theirs"), "{options}");
    }
}

#[test]
fn each_reads_what_the_other_compressed() {
    let folder = Folder::new();
    let Some(images) = images(&folder, "") else { return };
    let [fatbinary, cuobjdump] = ["fatbinary", "cuobjdump"].map(|name| cuda_tool(name).unwrap());
    for mode in ["none", "speed", "default", "size"] {
        let options = format!("--compress-all --compress-mode={mode} {images}");
        folder.ok(&format!("fatbinary --create=ours.fatbin {options}"));
        folder.tool(&fatbinary, &format!("--create=theirs.fatbin {options}"));
        folder.tool(&cuobjdump, "-xelf all -xptx all ours.fatbin");
        folder.ok("cuobjdump -xelf all -xptx all theirs.fatbin");
        assert_eq!(folder.read("ours.1.sm_75.ptx"), folder.read("theirs.1.sm_75.ptx"));
        for (number, arch) in (1..).zip(ARCHS) {
            let name = format!("{number}.sm_{}.cubin", arch.trim_end_matches('f'));
            let cubin = folder.read(&format!("{arch}.cubin"));
            assert!(folder.read(&format!("ours.{name}")) == cubin, "{mode} {name}");
            assert!(folder.read(&format!("theirs.{name}")) == cubin, "{mode} {name}");
        }
    }
}

#[test]
fn listings_are_the_same_text() {
    let Some(cuobjdump) = cuda_tool("cuobjdump") else { return };
    for compile in ["-maxrregcount=24", "-c"] {
        let folder = Folder::new();
        let images = images(&folder, compile).unwrap();
        folder.ok(&format!("fatbinary --create=k.fatbin {images}"));
        folder.ok(&format!("fatbinary --create=named.fatbin -g --ident=d/n.cu {images}"));
        let mut files = vec!["k.fatbin", "named.fatbin", "k.cubin"];
        if folder.host_object("") {
            folder.tool("ar", "rc k.a k.o");
            files.push("k.a");
        }
        for file in files {
            for options in ["-lelf -lptx", "-ltext", "-ptx -res-usage -symbols", "-arch sm_90"] {
                let arguments = format!("{options} {file}");
                let ours = folder.ok(&format!("cuobjdump {arguments}"));
                assert_eq!(ours, folder.tool(&cuobjdump, &arguments), "{compile} {arguments}");
            }
        }
    }
}

#[test]
fn the_elf_dump_has_their_lines_up_to_the_debug_sections() {
    let folder = Folder::new();
    let (Some(_), Some(cuobjdump)) = (images(&folder, ""), cuda_tool("cuobjdump")) else { return };
    let (ours, theirs) =
        (folder.ok("cuobjdump -elf 90a.cubin"), folder.tool(cuobjdump, "-elf 90a.cubin"));
    let ours: BTreeSet<_> = ours.lines().collect();
    let theirs: Vec<_> =
        theirs.lines().take_while(|&line| line != ".section .debug_frame").collect();
    assert!(theirs.len() > 200);
    assert_eq!(Vec::from_iter(theirs.into_iter().filter(|line| !ours.contains(line))), [""; 0]);
}
