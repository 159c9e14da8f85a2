//! Small inputs that ask for a great deal get their answer in a second of CPU time and 200 MB.

#![cfg(target_os = "linux")]

use std::fs;
use std::path::Path;
use std::process::Command;

/// Compiles a kernel within the limits. Gives what it said if it refused.
fn answer(name: &str, globals: &str, body: &str) -> Result<(), String> {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("limits-{name}.ptx"));
    let ptx = format!(
        ".version 8.0\n.target sm_90\n.address_size 64\n{globals}\n\
         .visible .entry k(.param .u64 p) {{ .reg .b64 %a; ld.param.u64 %a, [p];\n{body}\n}}\n"
    );
    fs::write(&path, ptx).unwrap();
    let limited = r#"ulimit -t 1 && ulimit -v 195000 && exec "$@""#;
    let output = Command::new("sh")
        .args(["-c", limited, "sh", env!("CARGO_BIN_EXE_warpsmith"), "ptxas", "-arch=sm_90", "-o"])
        .args([path.with_extension("cubin"), path])
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&output.stderr).into_owned();
    match output.status.code() {
        Some(0) => Ok(()),
        Some(255) => Err(said),
        _ => panic!("{name} broke a limit: {}\n{said}", output.status),
    }
}

#[track_caller]
fn assert_refused(answer: Result<(), String>, line: u32, cause: &str) {
    let said = answer.unwrap_err();
    assert!(said.contains(&format!("line {line};")) && said.contains(cause), "{said}");
}

#[test]
fn a_million_nested_brackets_are_refused() {
    let nested =
        |open: &str, close: &str| format!("{}{}", open.repeat(1 << 20), close.repeat(1 << 20));
    assert_refused(answer("blocks", "", &nested("{", "}")), 6, "256");
    let expression = format!("mov.b64 %a, {};", nested("(", ")"));
    assert_refused(answer("parentheses", "", &expression), 6, "128");
    let initializer = format!(".global .b8 a[1] = {};", nested("{", "}"));
    assert_refused(answer("initializer", &initializer, ""), 4, "error");
}

#[test]
fn four_billion_registers_cost_only_those_in_use() {
    let body = ".reg .b32 %r<4000000000>; mov.u32 %r3999999999, 1; st.u32 [%a], %r3999999999;";
    assert_eq!(answer("registers", "", body), Ok(()));
}

#[test]
fn a_terabyte_array_is_never_built() {
    let array = "big[1000000000000]";
    let store = "st.u8 [big+5], 1;";
    assert_eq!(answer("global", &format!(".global .b8 {array};"), store), Ok(()));
    let initialized = format!(".global .b8 {array} = {{1}};");
    assert_refused(answer("initialized", &initialized, store), 4, "2147483648");
    assert_refused(
        answer("const", &format!(".const .b8 {array};"), "mov.u64 %a, big;"),
        4,
        "65536",
    );
    for space in ["shared", "local"] {
        let said = answer(space, "", &format!(".{space} .b8 {array}; {store}")).unwrap_err();
        assert!(said.contains(space), "{said}");
    }
}
