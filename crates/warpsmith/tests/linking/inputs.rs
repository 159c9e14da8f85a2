//! Every kind of input, and every scope of options.

use std::fs;
use std::path::Path;
use std::process::Command;

use fatbin::{Kind, Packing};
use warpsmith::{
    Arch, CompilerOptions, Compression, DebugInfo, ErrorKind, ImageKind, Input, LinkOptions,
};

use crate::{HEADER, compile, declaration, emulate, function, hoard, kernel, link};

fn fatbin(files: &[&[u8]]) -> Vec<u8> {
    warpsmith::write_fatbin(files, Compression::Zstd).unwrap()
}

fn run(folder: &Path, line: &str) {
    assert!(Command::new("sh").args(["-c", line]).current_dir(folder).status().unwrap().success());
}

/// Writes `name.o`, with a fatbin of `image` in `section`.
fn host_object(folder: &Path, name: &str, section: &str, image: &[u8]) {
    fs::write(folder.join("image"), fatbin(&[image])).unwrap();
    let text = format!(".section {section}, \"a\"\n.incbin \"image\"\n.section .note.GNU-stack\n");
    fs::write(folder.join(format!("{name}.s")), text).unwrap();
    run(folder, &format!("cc -c {name}.s"));
}

/// Inputs of each kind, whose kernel `k` stores 42.
pub fn each_kind(folder: &Path) -> Vec<(&'static str, Vec<Input<'static>>)> {
    let whole = kernel("k", "", "mov.u32 %r0, 42;");
    let caller = declaration("f") + &kernel("k", "", "call (%r0), f, (%a);");
    let callee = function(".visible", "f", "mov.u32 %r0, 42;");
    let ptx = |text: &str| format!("{HEADER}{text}").into_bytes();
    let (finished, main, part) =
        (compile(&whole, false), compile(&caller, true), compile(&callee, true));
    let bytes = |bytes: Vec<u8>| Input::bytes("bytes", bytes);
    let file = |name| Input::file(folder.join(name)).unwrap();
    fs::write(folder.join("large.ptx"), ptx(&(" ".repeat(1 << 20) + &whole))).unwrap();
    let mut kinds = vec![
        ("PTX", vec![bytes(ptx(&whole))]),
        ("PTX with a NUL", vec![bytes(ptx(&(whole.clone() + "\0")))]),
        ("PTX 9.9", vec![bytes((HEADER.replace("8.6", "9.9") + &whole).into_bytes())]),
        ("a mapped file", vec![file("large.ptx")]),
        ("two PTX files", vec![bytes(ptx(&caller)), bytes(ptx(&callee))]),
        ("a finished cubin", vec![bytes(finished.clone())]),
        ("objects", vec![bytes(main.clone()), bytes(part.clone())]),
        ("a finished fatbin", vec![bytes(fatbin(&[&ptx(&whole), &finished]))]),
        ("a fatbin of PTX", vec![bytes(fatbin(&[&ptx(&whole)]))]),
        ("fatbins to link", vec![bytes(fatbin(&[&main])), bytes(fatbin(&[&ptx(&callee)]))]),
    ];
    if testkit::has_program("cc") {
        host_object(folder, "whole", ".nv_fatbin", &finished);
        host_object(folder, "empty", ".nv_fatbin", &compile("", false));
        host_object(folder, "main", "__nv_relfatbin", &main);
        host_object(folder, "part", "__nv_relfatbin", &part);
        run(
            folder,
            "ar rc part.a part.o && ar rc both.a main.o part.o && cc -shared empty.o whole.o -o whole.so",
        );
        kinds.extend([
            ("a finished host object", vec![file("whole.o")]),
            ("a shared library", vec![file("whole.so")]),
            ("host objects", vec![file("main.o"), file("part.o")]),
            ("an archive", vec![file("both.a")]),
            ("PTX and an archive", vec![bytes(ptx(&caller)), file("part.a")]),
        ]);
    }
    kinds
}

pub fn capped(registers: u32) -> CompilerOptions {
    let mut options = CompilerOptions::default();
    options.max_registers = Some(registers);
    options
}

/// PTX whose kernel would like over 80 registers, and stores 42.
pub fn greedy(name: &str) -> Vec<u8> {
    format!("{HEADER}{}", kernel(name, "", &(hoard(80) + "mov.u32 %r0, 42;"))).into_bytes()
}

fn with_stored_options(ptx: &[u8], options: &str) -> Vec<u8> {
    let (mut writer, arch) = (fatbin::Writer::default(), fatbin::Arch::parse("90").unwrap());
    let (kind, options) = (Kind::Ptx, options.as_bytes());
    let input = fatbin::Input { kind, arch, contents: ptx, name: b"", options, is_debug: false };
    writer.add(input, Packing::Plain).unwrap();
    writer.finish()
}

#[test]
fn each_kind_of_input_gives_a_kernel_that_runs() {
    let folder = tempfile::tempdir().unwrap();
    for (kind, inputs) in each_kind(folder.path()) {
        let linked = warpsmith::link(&inputs, &LinkOptions::default());
        assert_eq!(
            emulate(&linked.unwrap_or_else(|it| panic!("{kind}: {it}")).cubin, "k"),
            42,
            "{kind}"
        );
    }
}

#[test]
fn an_input_overrides_the_link_which_overrides_the_fatbin() {
    let stored = |name| with_stored_options(&greedy(name), "--compile-only  -maxrregcount=48 ");
    let inputs = [
        Input::bytes("own", greedy("own")).with_options(capped(64)),
        Input::bytes("plain", greedy("plain")),
        Input::bytes("stored", stored("stored")),
        Input::bytes("both", stored("both")).with_options(capped(40)),
        Input::bytes("object", compile(&kernel("object", "", &hoard(80)), true))
            .with_options(capped(40)),
    ];
    // Each count is rounded up to the step that it lies in.
    let registers = |options: &LinkOptions| {
        let kernels = warpsmith::link(&inputs, options).unwrap().kernels;
        Vec::from_iter(kernels.iter().map(|kernel| kernel.registers.next_multiple_of(8)))
    };
    let mut options = LinkOptions::default();
    assert_eq!(registers(&options), [64, 88, 48, 40, 88]);
    options.compiler.ptxas = vec!["-maxrregcount=56".to_owned()];
    assert_eq!(registers(&options), [64, 56, 56, 40, 88]);
    options.compiler.max_registers = Some(32);
    assert_eq!(registers(&options), [64, 32, 32, 40, 88]);

    options.kernels = vec!["o".to_owned(), "stored".to_owned()];
    assert_eq!(registers(&options), [64, 32, 40, 88]);
    let refused = link(&[with_stored_options(&greedy("k"), "-optf=k")], &options).unwrap_err();
    assert!(refused.to_string().contains("name a file of options"), "{refused}");
}

#[test]
fn each_compiler_option_reaches_only_its_input() {
    let body = "ld.global.v2.b32 {%r1, %r2}, [%a]; mul.f32 %r0, %r1, %r2; add.f32 %r0, %r0, %r1;\n\
        mov.u32 %r3, 2; add.u32 %r3, %r3, 3; xor.b32 %r0, %r0, %r3;";
    let [first, second] =
        ["first", "second"].map(|name| format!("{HEADER}{}", kernel(name, "", body)));
    let build = |change: fn(&mut CompilerOptions)| {
        let mut options = CompilerOptions::default();
        change(&mut options);
        let inputs = [
            Input::bytes("a", first.as_bytes()).with_options(options),
            Input::bytes("b", second.as_bytes()),
        ];
        warpsmith::link(&inputs, &LinkOptions::default()).unwrap().cubin
    };
    let fused = |cubin: Vec<u8>| warpsmith::disassemble(&cubin).unwrap().matches("FFMA").count();
    assert_eq!([fused(build(|_| {})), fused(build(|it| it.fmad = Some(false)))], [2, 1]);

    let (usual, plain) = (build(|_| {}), build(|it| it.optimize = Some(false)));
    let [usual, plain] = [&usual, &plain].map(|it| cubin::raw::Cubin::parse(it).unwrap());
    assert_eq!(
        [".text.first", ".text.second"].map(|it| usual.data(it) == plain.data(it)),
        [false, true]
    );

    let traced = build(|it| it.debug_info = Some(DebugInfo::Lines));
    let traced = cubin::raw::Cubin::parse(&traced).unwrap();
    let lines = traced.ptx_lines().unwrap();
    assert_eq!(
        Vec::from_iter(traced.code().map(|it| lines.spans(it.index).is_empty())),
        [false, true]
    );
}

#[test]
fn the_target_decides_the_image_and_the_choice_says_why() {
    let tagged = |target: &str, tag: u32| {
        HEADER.replace("sm_90", target) + &kernel("k", "", &format!("mov.u32 %r0, {tag};"))
    };
    let images = [tagged("sm_80", 1), tagged("sm_90", 2), tagged("sm_90a", 3), tagged("sm_100", 4)];
    let file = fatbin(&images.each_ref().map(String::as_bytes));
    let mut options = LinkOptions::default();
    let linked = link(&[&file], &options).unwrap();
    assert_eq!(emulate(&linked.cubin, "k"), 2);
    assert_eq!(
        linked.choices[0].to_string(),
        "0: the sm_80 PTX would do, but another is preferred\n\
         0: the sm_90 PTX is compiled, as the best that suits the target\n\
         0: the sm_90a PTX is for a target that was not asked for\n\
         0: the sm_100 PTX is for a later GPU\n"
    );
    assert!(linked.log().contains("'k': used ") && !linked.wall_time.is_zero());
    options.target = Some(Arch::SM_90A);
    assert_eq!(emulate(&link(&[&file], &options).unwrap().cubin, "k"), 3);

    options.target = Arch::from_name("sm_70");
    assert_eq!(link(&[&file], &options).unwrap_err().kind, ErrorKind::Input);
    assert_eq!(link(&[tagged("sm_60", 0)], &options).unwrap_err().kind, ErrorKind::Target);
}

#[test]
fn finished_code_gives_way_to_its_ptx_in_a_link() {
    let text = kernel("k", "", "mov.u32 %r0, 42;");
    let (finished, other) = (compile(&text, false), compile(&kernel("other", "", ""), true));
    let both = fatbin(&[&finished, format!("{HEADER}{text}").as_bytes()]);
    let linked = link(&[&both, &other], &LinkOptions::default()).unwrap();
    assert!(linked.choices[0].images.iter().any(|it| it.is_taken && it.kind == ImageKind::Ptx));
    assert_eq!((emulate(&linked.cubin, "k"), linked.kernels.len()), (42, 2));
    let error = link(&[finished, other], &LinkOptions::default()).unwrap_err().to_string();
    assert!(
        error.contains("0: the sm_90 cubin is finished code, which cannot be linked"),
        "{error}"
    );
}

#[test]
fn lto_ir_is_refused_unless_something_lies_beside_it() {
    let (mut writer, arch) = (fatbin::Writer::default(), fatbin::Arch::parse("90").unwrap());
    let contents = b"\xed\x43\x4e\x7f\x01\x41 IR";
    let input =
        fatbin::Input { kind: Kind::Lto, arch, contents, name: b"", options: b"", is_debug: false };
    writer.add(input, Packing::Plain).unwrap();
    let alone = writer.finish();
    for file in [&contents[..], &alone] {
        let error = link(&[file], &LinkOptions::default()).unwrap_err().to_string();
        assert!(error.contains("LTO IR") && error.contains("without -dlto"), "{error}");
    }
    let linked = link(&[fatbin(&[&alone, &greedy("k")])], &LinkOptions::default()).unwrap();
    assert_eq!(emulate(&linked.cubin, "k"), 42);
}

#[test]
fn threads_change_no_byte() {
    let files = Vec::from_iter((0..6).map(|at| greedy(&format!("k{at}"))));
    let with = |threads| {
        let mut options = LinkOptions::default();
        options.threads = std::num::NonZeroUsize::new(threads);
        link(&files, &options).unwrap().cubin
    };
    let cubins = std::thread::scope(|scope| {
        [1, 2, 4].map(|it| scope.spawn(move || with(it))).map(|it| it.join().unwrap())
    });
    assert!(cubins.iter().all(|cubin| *cubin == cubins[0]));
}
