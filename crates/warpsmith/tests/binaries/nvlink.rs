//! `warpsmith nvlink`, programs with relocatable code, and `run` on what needs a link.

use testkit::has_program;

use crate::builds::with_nvidias;
use crate::{Folder, PROGRAM, outcome};

const HEADER: &str = ".version 8.0\n.target sm_60\n.address_size 64\n";
const LINK: &str =
    "nvlink -m64 --arch=sm_90 --register-link-binaries=r.c -L. -lcudadevrt -o l.cubin";

/// `main.ptx` calls what `part.ptx` defines, and stores 42. Each is also an object, `.cubin`.
fn with_parts() -> Folder {
    let folder = Folder::new();
    let main = ".extern .func (.param .b32 r) f();\n.visible .entry k(.param .u64 p) {\n\
        .reg .b32 %r; .reg .b64 %a; ld.param.u64 %a, [p]; call (%r), f; st.global.u32 [%a], %r; ret; }";
    let part = ".visible .func (.param .b32 r) f() { st.param.b32 [r], 42; ret; }";
    for (name, text) in [("main", main), ("part", part)] {
        folder.write(&format!("{name}.ptx"), format!("{HEADER}{text}"));
        folder.ok(&format!("ptxas -c -arch=sm_90 {name}.ptx -o {name}.cubin"));
    }
    folder
}

/// Makes `name.o`, with `id` in its list of modules, and the relocatable code of `cubin` if it is named.
fn host_object(folder: &Folder, name: &str, cubin: &str, id: &str) {
    let mut text = format!(".section __nv_module_id, \"a\"\n.asciz \"{id}\"\n");
    if !cubin.is_empty() {
        folder.ok(&format!("fatbinary --create=image {cubin}"));
        text += ".section __nv_relfatbin, \"a\"\n.incbin \"image\"\n";
    }
    folder.write(&format!("{name}.s"), text);
    folder.tool("cc", &format!("-c {name}.s"));
}

fn registered(folder: &Folder, inputs: &str) -> Vec<String> {
    folder.ok(&format!("{LINK} {inputs}"));
    let text = String::from_utf8(folder.read("r.c")).unwrap();
    let (first, rest) = text.split_once('\n').unwrap();
    assert_eq!(first, format!("#define NUM_PRELINKED_OBJECTS {}", rest.lines().count()));
    rest.lines().map(|line| line.replace("DEFINE_REGISTER_FUNC(", "").replace(')', "")).collect()
}

#[test]
fn the_host_is_told_of_each_module_that_was_linked() {
    let folder = with_parts();
    if !folder.host_object("") {
        return;
    }
    assert_eq!(registered(&folder, "k.o"), [""; 0]);
    assert!(cubin::read(&folder.read("l.cubin")).unwrap().kernels.is_empty());

    host_object(&folder, "main", "main.cubin", "_main");
    host_object(&folder, "part", "part.cubin", "_part");
    host_object(&folder, "cuda_device_runtime", "part.cubin", "_runtime");
    host_object(&folder, "done", "", "def _main");
    folder.tool("ar", "rc libpart.a part.o");
    folder.tool("ar", "rc libcudadevrt.a cuda_device_runtime.o");
    assert_eq!(registered(&folder, "k.o main.o -lpart libpart.a -lnone"), ["_main", "_part"]);
    assert!(folder.ok("run l.cubin --on emulator out=1xu32").contains("[42]"));
    assert_eq!(registered(&folder, "main.o"), ["_main", "_runtime"]);
    assert_eq!(registered(&folder, "main.o part.o done.o"), ["_part"]);

    host_object(&folder, "odd", "part.cubin", "x); evil(");
    folder.refused(&format!("{LINK} odd.o"), 255, "is not a name in C");
}

#[test]
fn messages_are_in_nvlinks_form_and_a_failure_writes_nothing() {
    let folder = with_parts();
    folder.write("l.cubin", "old");
    folder.refused(
        &format!("{LINK} main.cubin"),
        255,
        "nvlink error   : Undefined reference to 'f' in 'main.cubin'",
    );
    folder.refused(&format!("{LINK} none.o"), 255, "Could not open input file 'none.o'");
    folder.refused(&format!("{LINK} -r part.cubin"), 255, "'--relocatable-link' is not supported");
    folder.refused(&format!("{LINK} -Werror k.cubin"), 255, "'k.cubin' is a finished program");
    folder.refused(
        "nvlink -arch=sm_70 part.ptx -o l.cubin",
        255,
        "does not compile or link for sm_70",
    );
    assert!(folder.read("l.cubin") == b"old" && !folder.path("r.c").exists());

    folder.refused(
        &format!("{LINK} -v main.cubin part.ptx"),
        0,
        "Function properties for 'k':\nnvlink info    : used ",
    );
    folder.refused(
        &format!("{LINK} -v k.ptx --kernels-used=hoard -maxrregcount=24"),
        0,
        "used 24 registers",
    );
    assert_eq!(cubin::read(&folder.read("l.cubin")).unwrap().kernels.len(), 1);
}

#[test]
fn run_links_what_it_is_given() {
    let folder = with_parts();
    folder.ok("fatbinary --create=main.fatbin main.cubin");
    for files in ["main.ptx --link part.cubin", "main.fatbin --link part.ptx"] {
        assert!(folder.ok(&format!("run {files} --on emulator out=1xu32")).contains("[42]"));
    }
    folder.refused("run main.cubin --on emulator out=1xu32", 2, "Undefined reference to 'f'");
}

#[test]
fn only_on_request_does_the_driver_compile_for_another_gpu() {
    if !has_program("cc") {
        return;
    }
    let folder = with_parts();
    folder.take("crates/warpsmith/tests/binaries/volta_driver.c");
    folder.tool("cc", "-shared -fPIC volta_driver.c -o libcuda.so.1");
    folder.ok("nvlink -arch=sm_90 main.cubin part.cubin -o linked.cubin");
    let run = |options| {
        let mut command =
            folder.command(PROGRAM, &format!("run main.ptx --link part.ptx out=1xu32 {options}"));
        outcome(command.env("LD_LIBRARY_PATH", folder.path("")))
    };
    let refused = run("--on gpu");
    assert!(refused.status == 2 && refused.stderr.contains("the Stand-in is sm_70"), "{refused:?}");
    assert!(refused.stderr.contains("--driver-jit") && !refused.stderr.contains("was given"));
    let allowed = run("--driver-jit");
    assert_eq!(
        (allowed.status, allowed.stderr.as_str()),
        (0, "was given main.ptx\nwas given part.ptx\n")
    );
    assert!(allowed.stdout.contains("ran on the GPU (Stand-in)"), "{allowed:?}");
}

/// Builds `tests/gpu/separate` in steps, and runs the program's kernel in the emulator.
pub fn build_separately(folder: &Folder, front_end: &str) {
    ["main", "steps"].iter().for_each(|name| folder.take(&format!("tests/gpu/separate/{name}.cu")));
    for step in [
        "-dc main.cu steps.cu",
        "-lib steps.o -o libsteps.a",
        "-dlink main.o -L. -lsteps -o linked.o",
        "linked.o main.o -L. -lsteps -o in_steps",
        "main.o steps.o -o at_once",
    ] {
        folder.ok(&format!("nvcc --front-end {front_end} -arch=sm_90 {step}"));
    }
    for program in ["in_steps", "at_once"] {
        let said = folder.ok(&format!("run {program} --on emulator --kernel count out=1xu32 27"));
        assert!(said.contains("[111]"), "{said}");
    }
}

#[test]
fn nvidias_front_end_builds_relocatable_code() {
    if let Some(folder) = with_nvidias() {
        build_separately(&folder, "nvidia");
    }
}
