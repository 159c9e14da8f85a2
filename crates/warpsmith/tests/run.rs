//! The `run` and `verify` commands. They use the emulator, so that a GPU changes nothing.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use testkit::{Assembler, Case, cuda_tool, shared_folder};

const SAXPY: &str = include_str!("../../../examples/saxpy.ptx");
const MANUAL: &str = include_str!("../../../docs/run.md");
const ARGUMENTS: &str = "--block 4 n=4 a=2 x=4xf32:index y=4xf32:100";

/// A kernel in which `%at` is the thread's word of its buffer, and `%x` that word, stored at the end.
fn kernel(body: &str) -> String {
    format!(
        ".version 8.0\n.target sm_90\n.address_size 64\n.global .u32 counter;\n\
         .visible .entry k(.param .u64 p) {{ .reg .b64 %at; .reg .b32 %x, %y, %t;\n\
         ld.param.u64 %at, [p]; mov.u32 %t, %tid.x; mad.wide.u32 %at, %t, 4, %at;\n\
         ld.global.b32 %x, [%at];\n{body}\nst.global.b32 [%at], %x; ret; }}\n"
    )
}

/// A fresh folder that holds `saxpy.ptx`, in which commands run.
struct Folder(PathBuf);

impl Folder {
    fn new(test: &str) -> Self {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("run").join(test);
        let _ = fs::remove_dir_all(&path);
        fs::create_dir_all(&path).unwrap();
        let folder = Self(path);
        folder.write("saxpy.ptx", SAXPY);
        folder
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.0.join(name), bytes).unwrap();
    }

    fn compile(&self, name: &str, ptx: &str) {
        self.write(name, warpsmith::compile(ptx, &warpsmith::Options::default()).unwrap().cubin);
    }

    /// The status, and both streams. The driver is shown no GPU.
    fn outcome(&self, line: &str) -> (i32, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_warpsmith"));
        command.current_dir(&self.0).env("CUDA_VISIBLE_DEVICES", "").args(line.split_whitespace());
        let output = command.output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        (output.status.code().unwrap(), text)
    }

    #[track_caller]
    fn expect(&self, line: &str, status: i32, text: &str) {
        let outcome = self.outcome(line);
        assert!(outcome.0 == status && outcome.1.contains(text), "{line}: {outcome:?}");
    }
}

#[test]
fn run_prints_where_it_ran_and_what_changed() {
    let folder = Folder::new("prints");
    let printed = "ran in the emulator\nsaxpy<<<1, 4>>>\ny: 4xf32 = [100.0, 102.0, 104.0, 106.0]\n";
    let forced = folder.outcome(&format!("run saxpy.ptx {ARGUMENTS} --on emulator"));
    assert_eq!(forced, (0, printed.to_owned()));
    folder.expect(&format!("run saxpy.ptx {ARGUMENTS}"), 0, "ran in the emulator (no GPU: ");
    folder.expect(&format!("run saxpy.ptx {ARGUMENTS} --on gpu"), 2, "there is no GPU");
    let long = "run saxpy.ptx --grid 2 --block 32 64 -1 64xf32:index 64xf32";
    folder.expect(long, 0, "-7.0, ..., -56.0");
    folder.expect(&format!("{long} --all"), 0, "-7.0, -8.0");
}

#[test]
fn cubins_run_and_buffers_can_alias() {
    let folder = Folder::new("cubin");
    folder.compile("saxpy.cubin", SAXPY);
    folder.expect("run saxpy.cubin --block 2 2 0.5 x=2xf32:2,4 x", 0, "x: 2xf32 = [3.0, 6.0]");
}

#[test]
fn arrays_go_out_and_come_back_in() {
    let folder = Folder::new("npy");
    folder.expect(&format!("run saxpy.ptx {ARGUMENTS} --save y=y.npy"), 0, "106.0");
    folder.expect("run saxpy.ptx --block 4 4 1 y.npy z=y.npy", 0, "[200.0, 204.0, 208.0, 212.0]");
    let before = fs::read(folder.0.join("y.npy")).unwrap();
    folder.expect("run saxpy.ptx --block 5 5 1 4xf32 y=4xf32 --save y=y.npy", 1, "outside");
    assert_eq!(fs::read(folder.0.join("y.npy")).unwrap(), before);
}

#[test]
fn the_manuals_examples_work() {
    let folder = Folder::new("manual");
    let mut example = MANUAL.split_once("$ warpsmith ").unwrap().1.lines();
    let line = example.next().unwrap().replace("examples/", "");
    folder.expect(&line, 0, example.nth(2).unwrap().trim());
    let json = MANUAL.split_once("```json").unwrap().1.split_once("```").unwrap().0;
    folder.write("plain.json", json);
    let utf16 =
        format!("\u{feff}{json}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    folder.write("windows.json", utf16);
    folder.expect("run saxpy.ptx --launch plain.json", 0, "y: 1000xf32 = [");
    let run = |name| folder.outcome(&format!("run saxpy.ptx --launch {name}.json"));
    assert_eq!(run("plain"), run("windows"));
}

#[test]
fn launch_files_have_sizes_variables_and_several_launches() {
    let folder = Folder::new("file");
    folder.write("k.ptx", kernel("atom.global.add.u32 %x, [counter], 1;"));
    let plan = |start: u32| {
        format!(
            r#"{{"buffers": {{"x": {{"dtype": "u32", "count": 1}}, "counter": {{"dtype": "u32",
                "count": 1, "symbol": true, "fill": {{"kind": "const", "value": {start}}}}}}},
            "launches": [{{"args": [{{"buffer": "x"}}]}}, {{"args": [{{"struct": [{{"buffer": "x"}}]}}]}}]}}"#
        )
    };
    folder.write("k.json", format!(r#"{{"small": {}, "large": {}}}"#, plan(10), plan(20)));
    folder.expect("run k.ptx --launch k.json", 0, "x: 1xu32 = [11]\ncounter: 1xu32 = [12]\n");
    folder.expect("run k.ptx --launch k.json --size large", 0, "counter: 1xu32 = [22]\n");
}

#[test]
fn launch_files_may_have_numbers_as_python_writes_them() {
    let folder = Folder::new("python");
    let json = r#"{"note": "\"NaN\\", "buffers": {"NaN": {"dtype": "f32", "count": 3.0, "output": true,
        "fill": {"kind": "list", "values": [Infinity, -Infinity, NaN]}}}, "launches": [{"grid": "1",
        "block": 3.0, "args": [{"u32": 2}, {"f32": 2}, {"buffer": "NaN"}, {"buffer": "NaN"}]}]}"#;
    folder.write("k.json", json);
    folder.expect("run saxpy.ptx --launch k.json", 0, "<<<1, 3>>>\nNaN: 3xf32 = [inf, -inf, NaN]");
}

#[test]
fn bad_input_is_explained() {
    let folder = Folder::new("bad");
    for (words, complaint) in [
        ("1 2", "takes 4 arguments, not 2: (32-bit number, f32, buffer"),
        ("1.5 2 1xf32 1xf32", "argument 1, \"1.5\": 1.5 does not fit u32"),
        ("1xf32 2 1xf32 1xf32", "argument 1 has 8 bytes, but saxpy takes 4"),
        ("1 2 1xfloat 1xf32", "\"float\" is not a type"),
        ("1 2 3xf32:1,2 1xf32", "2 values are given for 3 elements"),
        ("1 2 x=1xf32 x=1xf32", "already a buffer x"),
        ("1 2 999999999999xf32 1xf32", "limit of 16 GiB"),
        ("1 2 none.npy 1xf32", "cannot read none.npy"),
        ("1 2 1xf32 1xf32 --block 2048", "at most 1024 threads"),
        ("1 2 1xf32 1xf32 --kernel other", "the module has \"saxpy\""),
        ("1 2 1xf32 1xf32 --save z=z.npy", "no buffer \"z\""),
    ] {
        folder.expect(&format!("run saxpy.ptx {words}"), 2, complaint);
    }
    for (json, complaint) in [
        ("{\n\"launches\": [{\"blok\": 1}]}", "unknown field `blok`"),
        ("{\n\"launches\": [{\"args\": [{\"u8\": 256}]}]}", "256 does not fit u8 at line 2"),
        (r#"{"buffers": {"x": {}, "x": {}}}"#, "\"x\" is defined twice"),
        (r#"{"launches": [{"args": [{"buffer": "x"}]}]}"#, "launch 1: \"buffers\" has no \"x\""),
        ("{}", "no \"launches\""),
        (
            r#"{"launches": [], "buffers": {"x": {"dtype": "f32", "count": 1,
                "fill": {"kind": "uniform", "lo": 0, "hi": NaN}}}}"#,
            "0 to NaN is not a finite range",
        ),
    ] {
        folder.write("bad.json", json);
        folder.expect("run saxpy.ptx --launch bad.json", 2, complaint);
    }
    folder.write("k.ptx", kernel("frob %x;"));
    folder.expect("run k.ptx 1xu32", 2, "line 8");
    folder.write("k.ptx", kernel("again: bra again;"));
    folder.expect("run k.ptx 1xu32 --limit 1000", 1, "runaway");
    folder.expect("verify saxpy.ptx --block 5 5 1 4xf32 4xf32", 2, "thread [4, 0, 0]");
}

/// Verifies the cubin of one kernel body against the PTX of another.
#[track_caller]
fn verify_as(folder: &Folder, [meant, compiled]: [&str; 2], buffer: &str, status: i32, text: &str) {
    folder.write("k.ptx", kernel(meant));
    folder.compile("k.cubin", &kernel(compiled));
    folder.expect(
        &format!("verify k.ptx --block 256 x=256x{buffer} --cubin k.cubin"),
        status,
        text,
    );
}

#[test]
fn verify_shows_the_first_difference() {
    let folder = Folder::new("difference");
    folder.expect(&format!("verify saxpy.ptx {ARGUMENTS} --bisect"), 0, "bit for bit");
    let shown = "WRONG: 55 of 256 elements; the first is x[201]\n  \
        the PTX means   201 (0x000000c9)\n  the code gives  200 (0x000000c8)\n";
    verify_as(&folder, ["", "min.u32 %x, %x, 200;"], "u32:index", 1, shown);
    verify_as(&folder, ["", "trap;"], "u32", 1, "FAILED");
}

#[test]
fn verify_allows_contraction_only_where_ptx_does() {
    let folder = Folder::new("contraction");
    let fused = "fma.rn.f32 %x, %x, %x, 0fbe800000;";
    let open = "mul.f32 %x, %x, %x; add.f32 %x, %x, 0fbe800000;";
    verify_as(&folder, [open, fused], "f32:random", 0, "leaves open");
    verify_as(&folder, [&open.replace("mul", "mul.rn"), fused], "f32:random", 1, "WRONG");
    verify_as(&folder, [open, &fused.replace("800000", "800010")], "f32:random", 1, "WRONG");
    let product = "mul.f32 %x, %x, %x;";
    verify_as(&folder, [product, &product.replace("mul", "mul.rz")], "f32:random", 1, "WRONG");
}

#[test]
fn verify_allows_approximation_within_its_bound() {
    let folder = Folder::new("approximation");
    let (near, exact) = ("rcp.approx.f32 %x, %x;", "rcp.rn.f32 %x, %x;");
    let off_by = |ulps: u32| format!("{exact} add.u32 %x, %x, {ulps};");
    verify_as(&folder, [near, &off_by(1)], "f32:random", 0, "leaves open");
    verify_as(&folder, [near, &off_by(16)], "f32:random", 1, "WRONG: 256 of 256");
    verify_as(&folder, [exact, &off_by(1)], "f32:random", 1, "WRONG: 256 of 256");
}

#[test]
fn verify_allows_any_order_of_atomics_but_no_lost_update() {
    let folder = Folder::new("atomics");
    let ticket = "atom.global.add.u32 %x, [counter], 1;";
    verify_as(&folder, [ticket, "xor.b32 %x, %t, 77;"], "u32", 0, "leaves open");
    verify_as(&folder, [ticket, "max.u32 %x, %t, 1;"], "u32", 1, "after sorting");
}

#[test]
fn verify_is_clean_on_the_core_cases() {
    let Some(shared) = shared_folder() else { return };
    let (folder, ptxas) = (Folder::new("core"), cuda_tool("ptxas"));
    for case in Case::tier(&shared, "core").unwrap() {
        let name = case.name();
        let json = fs::read_to_string(case.ptx().with_file_name("case.json")).unwrap();
        folder.write(&format!("{name}.ptx"), fs::read(case.ptx()).unwrap());
        folder.write("stated.json", &json);
        folder.expect(&format!("verify {name}.ptx --launch stated.json"), 0, "ok: ");
        let Some(ptxas) = &ptxas else { continue };
        folder.write(
            "k.cubin",
            Assembler::new(ptxas, &[]).assemble(&case.ptx(), case.arch()).unwrap(),
        );
        // Without the case's own allowances, `verify` must work them out.
        let mut bare: serde_json::Value = serde_json::from_str(&json).unwrap();
        for buffer in bare["small"]["buffers"].as_object_mut().unwrap().values_mut() {
            buffer
                .as_object_mut()
                .unwrap()
                .retain(|key, _| key != "tolerance" && key != "unordered");
        }
        folder.write("bare.json", bare.to_string());
        folder.expect(&format!("verify {name}.ptx --launch bare.json --cubin k.cubin"), 0, "ok: ");
    }
}

#[test]
fn verify_launches_clusters_and_tensor_maps() {
    let Some(shared) = shared_folder() else { return };
    let (folder, cases) = (Folder::new("hopper"), shared.join("judge/cases"));
    let read = |name: &str, file: &str| fs::read_to_string(cases.join(name).join(file)).unwrap();
    for name in ["cluster_histogram", "wgmma_specialised_gemm", "tma_transpose"] {
        folder.write("k.ptx", read(name, "kernel.ptx"));
        folder.write("k.json", read(name, "case.json"));
        folder.expect("verify k.ptx --launch k.json", 0, "ok: ");
    }
    for (right, wrong, complaint) in [
        ("[304]", "[300]", "multiples of 16"),
        ("[76, 100]", "[76, 101]", "holds the whole tensor"),
        ("[32, 32]", "[64, 32]", "that holds a row"),
        ("[32, 32]", "[32]", "in each dimension"),
    ] {
        folder.write("k.json", read("tma_transpose", "case.json").replace(right, wrong));
        folder.expect("run k.ptx --launch k.json", 2, complaint);
    }
}

#[test]
fn verify_shows_that_ptxas_negates_a_short_wrongly() {
    let (Some(shared), Some(ptxas)) = (shared_folder(), cuda_tool("ptxas")) else { return };
    let (folder, ptx) = (Folder::new("neg16"), shared.join("ptx-forms/accept/neg16_wraps.ptx"));
    folder.write("neg16.ptx", fs::read(&ptx).unwrap());
    folder.write("neg16.cubin", Assembler::new(ptxas, &[]).assemble(&ptx, "sm_90").unwrap());
    folder.expect("verify neg16.ptx buf=3xu32:0x8000,0,0", 0, "bit for bit");
    let example = MANUAL.split_once("$ warpsmith verify").unwrap().1.split_once("\n\n").unwrap().0;
    let (line, printed) = example.split_once("\n    ").unwrap();
    folder.expect(&format!("verify {line}"), 1, &printed.replace("\n    ", "\n"));
}

#[test]
fn selftest_passes_and_says_where_it_ran() {
    let (status, text) = Folder::new("selftest").outcome("selftest --random 8");
    assert_eq!(status, 0, "{text}");
    for part in ["in the emulator (no GPU", "176 of 176", "8 of 8", "says nothing of a GPU"] {
        assert!(text.contains(part), "{text}");
    }
}

#[test]
fn selftest_takes_an_earlier_chip() {
    let (status, text) = Folder::new("turing").outcome("selftest --arch sm_75 --random 8");
    assert!(status == 0 && text.contains("code for sm_75") && text.contains("8 of 8"), "{text}");
}

#[test]
fn selftest_finds_a_planted_fault_and_saves_its_kernel() {
    let folder = Folder::new("planted");
    let (status, text) = folder.outcome("selftest --random 30 --plant-fault --save failed");
    assert_eq!(status, 1, "{text}");
    let name = text.split_once("FAILED seed-").unwrap().1.split(' ').next().unwrap();
    assert!(text.contains("wrong words"), "{text}");
    let ptx = fs::read_to_string(folder.0.join(format!("failed/seed-{name}.ptx"))).unwrap();
    assert!(ptx.contains("popc") && folder.0.join(format!("failed/seed-{name}.cubin")).exists());
}
