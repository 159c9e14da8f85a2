//! What lowering refuses, and what it tells the cubin about what it accepts.

use warpsmith_lower::{Inlining, Kernel, Layout, Options, Plan, lower_kernel};

const HEADER: &str = ".version 8.6 .target sm_90 .address_size 64\n";

/// The last kernel of `text`; or the line of the error, counted within `text`, and its words.
fn lower(text: &str) -> Result<Kernel, (usize, String)> {
    let source = format!("{HEADER}{text}");
    let module = ptx::parse(source.as_bytes()).expect("the PTX is valid");
    let kernel = module.kernels().last().expect("there is a kernel");
    Layout::new(&module, Plan::new(&module, &[kernel], Inlining::Eager, false))
        .and_then(|layout| lower_kernel(&module, &layout, kernel, &Options::default()))
        .map_err(|error| {
            let start = error.span.expect("the error has a place").start as usize;
            let line = source[..start].matches('\n').count();
            (line, format!("{}\n{}", error.message, error.note.unwrap_or_default()))
        })
}

#[track_caller]
fn assert_refused(text: &str, line: usize, words: &[&str]) {
    let (found, message) = lower(text).err().expect("it is refused");
    assert_eq!(found, line, "{message}");
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

#[test]
fn calls_that_cannot_be_made() {
    assert_refused(".extern .func f();\n.entry k() {\ncall f; }", 3, &["Unresolved", "'f'"]);
    let table = ".extern .func f();\n.global .u64 table = f;\n.entry k() { ret; }";
    assert_refused(table, 2, &["Unresolved", "'f'"]);
    let launch = ".extern .entry child();\n.entry k() { .reg .b64 a;\nmov.u64 a, child; }";
    assert_refused(launch, 3, &["Unresolved", "'child'"]);
    let narrow = ".entry k() { .reg .b32 a; p: .callprototype _ ();\ncall a, (), p; }";
    assert_refused(narrow, 2, &["64 bits"]);
}

/// `depth` functions, each of which calls the one before it `calls` times.
fn call_chain(depth: usize, calls: usize) -> String {
    let mut text = ".func f0() { membar.cta; }".to_owned();
    for level in 1..=depth {
        let body = format!("call f{};", level - 1).repeat(calls);
        text += &format!(".func f{level}() {{ {body} }}");
    }
    text + &format!(".entry k() {{ call f{depth}; }}")
}

#[test]
fn deep_calls_need_no_stack() {
    assert_eq!(lower(&call_chain(50_000, 1)).unwrap().function.inst_count(), 1);
}

#[test]
fn inlining_stops_short_of_exponential_growth() {
    assert_eq!(lower(&call_chain(8, 2)).unwrap().function.inst_count(), 256);
    assert!(lower(&call_chain(100, 2)).unwrap().function.inst_count() < 4096);
}

#[test]
fn memory_limits() {
    let constants = ".const .b8 small[24];\n.const .b8 large[65536];\n.entry k() { ret; }";
    assert_refused(constants, 2, &["65560", "65536", "'small'", "'large'"]);
    let shared = ".shared .b8 tile[50176];\n.entry k() { st.shared.u8 [tile], 0; }";
    assert_refused(shared, 1, &["50176", "49152", "'tile'", "dynamic"]);
    assert_refused(".entry k() {\n.local .b8 stack[600000]; }", 2, &["600000", "524288"]);
}

#[test]
fn unsupported_instructions() {
    let reading = |special| format!(".entry k() {{ .reg .b32 r;\nmov.u32 r, {special}; }}");
    assert_refused(&reading("%pm0"), 2, &["%pm0", "not supported"]);
    assert_refused(&reading("%reserved_smem_offset_end"), 2, &["reserved shared memory"]);
}

#[test]
fn callees_in_turn_share_a_frame() {
    let text = ".func f() { .local .b8 a[32]; } .func g() { .local .b8 b[64]; }
        .entry k() { .local .b8 c[16]; call f; call g; call f; }";
    assert_eq!(lower(text).unwrap().function.frame_bytes, 80);
}

#[test]
fn only_named_shared_variables_take_room() {
    let text =
        ".shared .b8 unused[100]; .shared .b8 used[20]; .extern .shared .align 32 .b8 rest[];
        .entry k() { st.shared.u8 [used], 0; st.shared.u8 [rest], 0; bar.sync 3; }";
    let info = lower(text).unwrap().info;
    assert_eq!((info.shared_bytes, info.dynamic_shared_offset(), info.barriers), (20, 32, 4));
}

#[test]
fn parameters_are_aligned_within_the_bank() {
    let text = ".entry k(.param .b8 a[24], .param .align 64 .b8 map[128]) { ret; }";
    assert_eq!(lower(text).unwrap().info.params[1].offset, 0x30);
}
