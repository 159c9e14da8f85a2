//! `warpsmith nvcc` and `resume`: with a stand-in for the front end, and then with NVIDIA's.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;

use testkit::{cuda_tool, has_program, shared_folder};

use crate::{Folder, PROGRAM, outcome};

/// A toolkit whose "C++" is PTX. Its nvcc plans `a.cu` and `b.cu` into the fatbins `a` and `b`.
fn with_stand_ins() -> Folder {
    let folder = Folder::new();
    folder.script("cuda/nvvm/cicc", r#"cp "$1" "$3""#);
    folder.script(
        "cuda/bin/nvcc",
        r##"exec >&2; dir=$TMPDIR
        while [ $# -gt 0 ]; do [ "$1" = --keep-dir ] && dir=$2; shift; done
        echo "#$ CICC_PATH=$CUDA_HOME/nvvm"
        for it in a b; do
            echo "#$ \"\$CICC_PATH/cicc\" $it.cu -o \"$dir/$it.ptx\""
            echo "#$ ptxas -arch=sm_90 \"$dir/$it.ptx\" -o \"$dir/$it.cubin\""
            echo "#$ fatbinary --create=$it \"--image3=kind=elf,sm=90,file=$dir/$it.cubin\""
        done"##,
    );
    folder.write("cuda/bin/nvcc.profile", "");
    ["a.cu", "b.cu"].iter().for_each(|name| folder.write(name, crate::ptx()));
    folder
}

/// The tools that a `resume` runs, from another folder.
fn resume(folder: &Folder) -> Vec<String> {
    let mut command = folder.command(PROGRAM, "resume -v -t 1");
    let outcome = outcome(command.arg(folder.path("keep")).current_dir("/"));
    assert_eq!(outcome.status, 0, "{outcome:?}");
    let tool = |line: &str| line.split(' ').nth(1).unwrap().rsplit('/').next().unwrap().to_owned();
    outcome.stderr.lines().map(tool).collect()
}

fn has_kernel(folder: &Folder, file: &str, name: &str) -> bool {
    folder.run(&format!("inspect {file} --kernel {name}")).status == 0
}

#[test]
fn resuming_redoes_only_what_follows_an_edit() {
    let folder = with_stand_ins();
    let said = folder.ok("nvcc --stop-after ptx --keep-dir keep");
    assert!(said.contains("  keep/a.ptx\n  keep/b.ptx\nThen run: warpsmith resume keep"), "{said}");
    assert!(!folder.path("keep/a.cubin").exists());
    assert_eq!(resume(&folder), ["ptxas", "fatbinary", "ptxas", "fatbinary"]);
    assert_eq!(resume(&folder), [""; 0]);

    folder.edit("keep/b.ptx", "hoard", "stash");
    assert_eq!(resume(&folder), ["ptxas", "fatbinary"]);
    assert!(has_kernel(&folder, "a", "hoard") && has_kernel(&folder, "b", "stash"));
    folder.edit("a.cu", "// Two", "// 2");
    assert_eq!(resume(&folder), ["cicc", "ptxas"]);
    fs::remove_file(folder.path("a")).unwrap();
    assert_eq!(resume(&folder), ["fatbinary"]);
}

#[test]
fn an_edit_outlives_failures_and_is_never_overwritten() {
    let folder = with_stand_ins();
    folder.ok("nvcc --stop-after=ptx --keep-dir=keep");
    folder.edit("keep/a.ptx", "bar.sync", "bar.sink");
    folder.refused("resume keep", 255, "keep/a.ptx, line 9");
    folder.edit("keep/a.ptx", "bar.sink 0", "bar.sync 1");
    let edited = folder.read("keep/a.ptx");
    folder.ok("resume keep");

    folder.refused("nvcc --stop-after ptx --keep-dir keep", 1, "\"keep/a.ptx\" has edits");
    folder.edit("a.cu", "hoard", "stash");
    folder.refused("resume keep", 1, "\"keep/a.ptx\" was edited, and cicc would now write it");
    assert_eq!(folder.read("keep/a.ptx"), edited);
    fs::remove_file(folder.path("keep/a.ptx")).unwrap();
    folder.ok("resume keep");
    assert!(has_kernel(&folder, "a", "stash"));
}

#[test]
fn a_hook_filters_each_ptx_file_and_nothing_is_left_behind() {
    let folder = with_stand_ins();
    fs::create_dir(folder.path("tmp")).unwrap();
    for (hook, status) in [("exit 7", 7), ("sed s/hoard/stash/", 0)] {
        let mut command = folder.command(PROGRAM, "nvcc --timing --ptx-hook");
        let outcome = outcome(command.arg(hook).env("TMPDIR", folder.path("tmp")));
        assert_eq!((outcome.status, folder.path("a").exists()), (status, status == 0));
        assert_eq!(outcome.stderr.contains("\nptxas                   2 "), status == 0);
        assert_eq!(fs::read_dir(folder.path("tmp")).unwrap().count(), 0);
    }
    assert!(has_kernel(&folder, "a", "stash") && has_kernel(&folder, "b", "stash"));
}

#[test]
fn a_plan_that_cannot_be_followed_is_refused() {
    let folder = with_stand_ins();
    folder.refused("nvcc --stop-after ptx", 1, "--stop-after needs --keep-dir");
    folder.ok("nvcc --stop-after ptx --keep-dir keep");
    fs::rename(folder.path("keep"), folder.path("moved")).unwrap();
    folder.refused("resume moved", 2, "the plan was made in");
    folder.edit("moved/warpsmith-plan.json", "\"version\": 1", "\"version\": 2");
    folder.refused("resume moved", 2, "the plan has version 2");
    folder.refused("resume k.ptx", 2, "not a log of `nvcc -dryrun`");
}

#[test]
fn a_log_of_cuda_10_is_replayed_from_ptxas_on() {
    let Some(shared) = shared_folder() else { return };
    let folder = Folder::new();
    let log = fs::read_to_string(shared.join("callers/dryrun-10.2.log")).unwrap();
    let bin = folder.path("cuda/bin");
    folder.write(
        "log",
        log.replace("PATH=/usr/local/cuda/bin/../nvvm", &format!("PATH={}:", bin.display())),
    );
    folder.refused("resume log", 2, "\"2mm.ptx\" is missing");

    let mut cubin = folder.read("k.cubin");
    // The architecture, in `e_flags`.
    cubin[49] = 60;
    folder.write("60.cubin", cubin);
    for name in ["ptxas", "nvlink", "cicc", "cudafe++", "gcc", "g++"] {
        let body =
            format!(r#"for last; do :; done; echo {name} "$last" >> calls; cp 60.cubin "$last""#);
        // The host compiler must wait for this, though only a step that is left out says so.
        let delay = if name == "ptxas" { "sleep 0.3; " } else { "" };
        folder.script(&format!("cuda/bin/{name}"), &format!("{delay}{body}"));
    }
    folder.write("2mm.ptx", crate::ptx());
    folder.write("2mm.cudafe1.cpp", "");
    folder.refused("resume log -t 4", 0, "sm_60 goes to NVIDIA's ptxas");
    assert_eq!(
        String::from_utf8(folder.read("calls")).unwrap(),
        "ptxas 2mm.sm_60.cubin\ngcc 2mm.o\nnvlink 2mm_dlink.sm_60.cubin\ngcc 2mm_dlink.o\ng++ 2mm\n"
    );
    assert!(folder.ok("cuobjdump -ptx 2mm.fatbin").contains(".entry hoard"));
}

/// A folder whose toolkit is NVIDIA's.
pub fn with_nvidias() -> Option<Folder> {
    let nvcc = cuda_tool("nvcc").filter(|_| has_program("g++"))?;
    let folder = Folder::new();
    symlink(nvcc.ancestors().nth(2).unwrap(), folder.path("cuda")).unwrap();
    Some(folder)
}

#[test]
fn an_edit_of_ptx_reaches_the_program_through_awkward_paths() {
    let Some(folder) = with_nvidias() else { return };
    let (source, keep, program) = ("é $x 'y\"z.cu", "k \"d $é", "o\"u t");
    let example = crate::repository().join("examples/2mm.cu");
    folder.write(source, fs::read(example).unwrap());
    let succeeds = |options, paths: &[&str]| {
        let outcome = outcome(folder.command(PROGRAM, options).args(paths));
        assert_eq!((outcome.status, outcome.stderr.as_str()), (0, ""));
        outcome.stdout
    };
    let said =
        succeeds("nvcc -arch=sm_90 --stop-after ptx --keep-dir", &[keep, source, "-o", program]);
    folder.edit(said.lines().nth(1).unwrap().trim_start(), "0f40400000", "0f40A00000");
    succeeds("resume", &[keep]);

    let listed = succeeds("cuobjdump -xelf all", &[program]);
    let cubin = listed.lines().last().unwrap().split_once(": ").unwrap().1;
    folder.write("embedded.cubin", folder.read(cubin));
    let launch = "--kernel first --on emulator 64xf32:1 4096xf32:1 product=1xf32";
    let product = folder.ok(&format!("run embedded.cubin {launch}"));
    assert!(product.contains("320"), "{product}");
}

#[test]
fn an_object_for_several_targets_equals_nvccs_in_its_images_and_make_rule() {
    let Some(folder) = with_nvidias() else { return };
    folder.write("h h.h", "__device__ int one() { return 1; }\n");
    folder.write("k.cu", "#include \"h h.h\"\n__global__ void k(int *p) { *p = one(); }\n");
    let options =
        "-gencode arch=compute_80,code=[sm_80,sm_90,sm_120,compute_80] -MMD -MP -c k.cu -o k.o";
    let facts = || {
        let rule = String::from_utf8(folder.read("k.d")).unwrap();
        let lines = rule.lines().map(|line| line.trim_matches([' ', '\\']).to_owned());
        (folder.ok("cuobjdump k.o"), BTreeSet::from_iter(lines))
    };
    folder.tool(folder.path("cuda/bin/nvcc").canonicalize().unwrap(), options);
    let theirs = facts();
    folder.refused(&format!("nvcc {options}"), 0, "warpsmith: sm_120 goes to NVIDIA's ptxas\n");
    assert_eq!(facts(), theirs);
    assert!(folder.ok("inspect k.o --json --arch sm_90").contains("\"tool\": \"warpsmith\""));
    assert!(folder.ok("inspect k.o --arch sm_80").contains("checked only offline"));

    let explained = folder.ok(&format!("nvcc --explain {options}"));
    assert!(explained.contains("sm_75   T4, RTX 20   FAILS"), "{explained}");
    assert!(explained.contains("B200         compiles the PTX for sm_80"), "{explained}");
    folder.refused("nvcc -arch=compute_90 -code=sm_80 -c k.cu", 1, "Incompatible");
}

#[test]
fn an_edit_of_machine_code_reaches_the_fatbin() {
    let folder = with_stand_ins();
    let said = folder.ok("nvcc --stop-after sass --keep-dir keep");
    assert!(said.contains("  keep/a.sass\n  keep/b.sass\n"), "{said}");
    folder.edit("keep/a.sass", "+0x9c]", "+0x700]");
    assert_eq!(resume(&folder), ["asm", "fatbinary", "asm", "fatbinary"]);
    let has_edit = |file| folder.ok(&format!("cuobjdump -sass {file}")).contains("+0x700]");
    assert!(has_edit("a") && !has_edit("b"));
}
