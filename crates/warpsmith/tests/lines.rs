//! Line tables, as an outside reader of DWARF and NVIDIA's disassembler see them.

use std::path::Path;
use std::process::Command;

use cubin::raw::Cubin;
use sass::Opcode;
use warpsmith::{DebugInfo, Options};

const HEADER: &str = ".version 8.0\n.target sm_90\n.address_size 64\n";

/// Stores on lines 11 and 14 of one file, and between them in two levels of inlined functions.
const INLINED: &str = r#".version 8.0
.target sm_90
.address_size 64
.visible .entry k(.param .u64 p) {
  .reg .b64 %a; .reg .b32 %r; .reg .pred %p;
  .loc 7 10 0
  ld.param.u64 %a, [p];
  mov.u32 %r, %tid.x;
  .loc 7 11 3
  st.volatile.global.u32 [%a], %r;
again:
  .loc 7 12 3
  .loc 3 200 5, function_name outer, inlined_at 7 12 3
  .loc 3 100 5, function_name outer+6, inlined_at 3 200 5
  st.volatile.global.u32 [%a+4], %r;
  .loc 3 201 5, function_name outer, inlined_at 7 12 3
  st.volatile.global.u32 [%a+8], %r;
  .loc 7 13 3
  add.u32 %r, %r, 1;
  setp.lt.u32 %p, %r, 50;
  @%p bra again;
  .loc 7 14 3
  st.volatile.global.u32 [%a+12], %r;
  .loc 7 15 1
  ret;
}
.file 7 "/src/main.cu"
.file 3 "util.h", 1700000000, 512
.section .debug_str { outer: .b8 111,117,116,101,114,0, 105,110,110,101,114,0 }
"#;

fn compile(ptx: &str, change: impl FnOnce(&mut Options)) -> warpsmith::Output {
    let mut options = Options::default();
    change(&mut options);
    warpsmith::compile(ptx, &options).unwrap_or_else(|error| panic!("{error}"))
}

/// The file and line that `table` gives each instruction of `k` with one of these opcodes.
fn lines_of(cubin: &[u8], table: &str, opcodes: &[Opcode]) -> Vec<(u64, u64)> {
    let cubin = Cubin::parse(cubin).unwrap();
    let table = gimli::DebugLine::new(cubin.data(table), gimli::LittleEndian);
    let mut rows = table.program(gimli::DebugLineOffset(0), 8, None, None).unwrap().rows();
    let mut starts = Vec::new();
    while let Some((_, row)) = rows.next_row().unwrap() {
        starts.push((row.address(), row.file_index(), row.line().map_or(0, u64::from)));
    }
    let words = cubin.data(".text.k").as_chunks().0.iter().zip((0..).step_by(16));
    let locate = |(&word, address)| {
        let opcode = sass::sm90::decode(u128::from_le_bytes(word)).unwrap().opcode;
        let &(_, file, line) = starts.iter().rfind(|row| row.0 <= address).unwrap();
        opcodes.contains(&opcode).then_some((file, line))
    };
    words.filter_map(locate).collect()
}

#[test]
fn instructions_have_their_lines_at_every_setting() {
    for (optimize, force_spills) in [(true, false), (false, false), (true, true)] {
        let output = compile(INLINED, |options| {
            (options.optimize, options.debugging.force_spills) = (optimize, force_spills)
        });
        let lines = |table| lines_of(&output.cubin, table, &[Opcode::Stg, Opcode::Exit]);
        assert_eq!(lines(".debug_line"), [(1, 11), (2, 100), (2, 201), (1, 14), (1, 15)]);
        assert_eq!(lines(".nv_debug_line_sass"), [10, 15, 17, 23, 25].map(|line| (0, line)));
    }
}

#[test]
fn the_ptx_is_kept_line_for_line() {
    let output = compile(INLINED, |_| ());
    let text = Cubin::parse(&output.cubin).unwrap().data(".nv_debug_ptx_txt");
    let lines: Vec<&[u8]> = text.split(|&byte| byte == 0).collect();
    assert_eq!(lines[8..10], [&b""[..], b"st.volatile.global.u32 [%a], %r;"]);
}

#[test]
fn inlined_functions_are_named() {
    for ptx in [INLINED.to_owned(), INLINED.replace("outer+6", ".debug_str+6")] {
        let output = compile(&ptx, |_| ());
        let cubin = Cubin::parse(&output.cubin).unwrap();
        assert!(cubin.data(".debug_str").starts_with(b"outer\0inner\0"));
        // NVIDIA's opcode for a context: the row of the call, then the offset of the name.
        let contexts = cubin.data(".debug_line").windows(5).filter(|w| w[..3] == [0, 3, 0x90]);
        assert_eq!(Vec::from_iter(contexts.map(|context| context[4]).take(3)), [0, 6, 0]);
    }
}

#[test]
fn debug_sections_come_as_asked_and_change_no_code() {
    let plain: String = INLINED.split_inclusive('\n').filter(|l| !l.contains(".loc")).collect();
    let debug = INLINED.replace("sm_90", "sm_90, debug");
    let mut codes = Vec::new();
    for (ptx, asked, wanted) in [
        (&*plain, DebugInfo::AsInPtx, [false, false]),
        (&plain, DebugInfo::Lines, [true, false]),
        (INLINED, DebugInfo::AsInPtx, [true, false]),
        (INLINED, DebugInfo::Debugger, [true, true]),
        (&debug, DebugInfo::AsInPtx, [true, true]),
        (&debug, DebugInfo::None, [false, false]),
    ] {
        let output = compile(ptx, |options| options.debug_info = asked);
        let cubin = Cubin::parse(&output.cubin).unwrap();
        let found = [".debug_line", ".debug_info"].map(|name| cubin.section(name).is_some());
        assert_eq!(found, wanted, "{asked:?}");
        codes.push(cubin.data(".text.k").to_vec());
    }
    assert!(codes.iter().all(|code| *code == codes[0]));
}

#[test]
fn code_with_no_line_goes_with_the_code_before_it() {
    for nowhere in [".loc 7 0 0", ".loc 99 14 3"] {
        let output = compile(&INLINED.replace(".loc 7 14 3", nowhere), |o| o.optimize = false);
        assert_eq!(lines_of(&output.cubin, ".debug_line", &[Opcode::Stg])[3], (1, 13));
    }
}

#[test]
fn deep_inlining_costs_a_row_for_each_call() {
    const DEPTH: usize = 20_000;
    let level = |line| {
        let place = format!(".loc 1 {} 1, function_name f, inlined_at 1 {line} 1", line + 1);
        format!("{place}\nst.volatile.global.u32 [%a], %r;\n")
    };
    let ptx = format!(
        "{HEADER}.file 1 \"a.cu\"\n.entry k() {{ .reg .b64 %a; .reg .b32 %r; .loc 1 1 1\n{}}}",
        String::from_iter((1..DEPTH).map(level))
    );
    let output = compile(&ptx, |_| ());
    let table = Cubin::parse(&output.cubin).unwrap().data(".debug_line");
    assert!((DEPTH..16 * DEPTH).contains(&table.len()), "{} bytes", table.len());
}

#[test]
fn nvdisasm_shows_the_chain_of_inlined_calls() {
    let Some(nvdisasm) = testkit::cuda_tool("nvdisasm") else { return };
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("lines.cubin");
    let output = compile(INLINED, |options| options.debug_info = DebugInfo::Debugger);
    std::fs::write(&path, output.cubin).unwrap();
    let listing = Command::new(nvdisasm).arg("-gi").arg(&path).output().unwrap();
    assert!(listing.status.success() && listing.stderr.is_empty(), "{listing:?}");
    let listing = String::from_utf8(listing.stdout).unwrap();
    for wanted in [
        r#"File "util.h", line 100 inlined at "util.h", line 200"#,
        r#"File "util.h", line 200 inlined at "/src/main.cu", line 12"#,
        r#"File "util.h", line 201 inlined at "/src/main.cu", line 12"#,
    ] {
        assert!(listing.contains(wanted), "{wanted}\n{listing}");
    }
}

/// Loads 30 words on source line 2 and 10 on line 3, then stores them all on line 4.
fn crowded_kernel(has_lines: bool) -> String {
    let loc = |line| if has_lines { format!(".loc 1 {line} 1") } else { String::new() };
    let load = |i| format!("ld.volatile.shared.u32 %r{i}, [s+{}]; ", 4 * i);
    let store = |i| format!("st.volatile.shared.u32 [s+{}], %r{i}; ", 4 * i);
    let (first, second) =
        (String::from_iter((0..30).map(load)), String::from_iter((30..40).map(load)));
    let (stores, [two, three, four]) = (String::from_iter((0..40).map(store)), [2, 3, 4].map(loc));
    format!(
        "{HEADER}.file 1 \"a.cu\" .entry k() {{ .shared .u32 s[40]; .reg .b32 %r<40>;\n\
         {two} {first}\n{three} {second}\n{four} {stores}\n}}"
    )
}

#[test]
fn registers_are_explained_by_line() {
    let explain = |has_lines, cap| {
        let ask = |o: &mut Options| (o.explain_registers, o.max_registers) = (true, cap);
        compile(&crowded_kernel(has_lines), ask).kernels.remove(0)
    };
    let text = explain(true, None).register_use;
    let wanted = "live at a.cu:4\nThese 40 come from:\n     30  a.cu:2\n     10  a.cu:3\n";
    assert!(text.ends_with(wanted), "{text}");
    let text = explain(false, None).register_use;
    assert!(text.contains("     30  line 5: ld.volatile.shared.u32 %r"), "{text}");

    let report = explain(true, Some(24));
    let (_, loads) = report.register_use.split_once("Spill loads, in words:\n").unwrap();
    assert_eq!(loads.trim(), format!("{}  a.cu:4", report.spill_load_bytes / 4));
    assert!(report.register_use.starts_with("It has 24 registers of the 24 allowed."));
}
