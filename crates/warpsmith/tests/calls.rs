//! The driver's functions, and what a cubin says about calls. `tests/kernels` has the rest.

use std::fs;
use std::path::Path;

use testkit::{Assembler, Form, cuda_tool};
use warpsmith::{Options, Output};

/// Thread 1 prints its number, a double and a string; then thread 2 fails an assertion.
const REPORTING: &str = r#"
.version 8.6
.target sm_90
.address_size 64
.extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 values);
.extern .func __assertfail(.param .b64 a, .param .b64 b, .param .b32 c, .param .b64 d, .param .b64 e) .noreturn;
.global .b8 format[12] = {37, 100, 32, 37, 46, 49, 102, 32, 37, 115, 10, 0};
.global .b8 word[3] = {111, 107, 0};
.visible .entry k()
{
  .local .align 8 .b8 values[24];
  .reg .b32 %t, %count;
  .reg .b64 %format, %word, %values;
  .reg .pred %p;
  mov.u32 %t, %tid.x;
  cvta.global.u64 %format, format;
  cvta.global.u64 %word, word;
  cvta.local.u64 %values, values;
  st.local.u32 [values], %t;
  st.local.f64 [values+8], 2.5;
  st.local.u64 [values+16], %word;
  setp.eq.u32 %p, %t, 1;
  @%p call (%count), vprintf, (%format, %values);
  bar.sync 0;
  setp.eq.u32 %p, %t, 2;
  @%p call __assertfail, (%word, %word, 7, %word, 1);
  ret;
}"#;
const PRINTED: &[u8] = b"1 2.5 ok\n";
const FAILED: &str = "ok:7: ok: Assertion `ok` failed";

fn compile(ptx: &str) -> Output {
    let mut options = Options::default();
    options.verify = true;
    warpsmith::compile(ptx, &options).unwrap()
}

fn prints_and_asserts(cubin: &[u8]) {
    let mut device = emu::Device::load(cubin, emu::Options::default()).unwrap();
    let mut run = |threads| {
        let (grid, block) = ([1; 3], [threads, 1, 1]);
        let launch = emu::Launch {
            kernel: "k",
            grid,
            block,
            cluster: None,
            dynamic_shared_bytes: 0,
            args: &[],
        };
        (device.launch(&launch, None).map(drop), device.take_output())
    };
    assert_eq!(run(2), (Ok(()), PRINTED.to_vec()));
    let error = run(3).0.unwrap_err();
    assert!(error.kind == emu::ErrorKind::Trap && error.message.contains(FAILED), "{error}");
}

#[test]
fn compiled_code_prints_and_asserts() {
    prints_and_asserts(&compile(REPORTING).cubin);
}

#[test]
fn the_interpreter_prints_and_asserts() {
    let mut device = interp::Device::load(REPORTING.as_bytes(), Default::default()).unwrap();
    let (grid, block) = ([1; 3], [3, 1, 1]);
    let launch = interp::Launch {
        kernel: "k",
        grid,
        block,
        cluster: None,
        dynamic_shared_bytes: 0,
        args: &[],
    };
    let error = device.launch(&launch).unwrap_err();
    assert!(error.message.contains(FAILED), "{error}");
    assert_eq!(device.take_output(), PRINTED);
}

/// This establishes the emulator and the hazard checker on both of ptxas's ways to call.
#[test]
fn the_code_of_ptxas_behaves_alike() {
    let Some(ptxas) = cuda_tool("ptxas") else { return };
    let reporting = Path::new(env!("CARGO_TARGET_TMPDIR")).join("reporting.ptx");
    fs::write(&reporting, REPORTING).unwrap();
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/kernels");
    for level in ["-O3", "-g"] {
        let assemble = |path: &Path| {
            let cubin = Assembler::new(&ptxas, &[level]).assemble(path, "sm_90").unwrap();
            assert_eq!(hazard::check_module(&cubin::read(&cubin).unwrap()), Ok(()), "{level}");
            cubin
        };
        prints_and_asserts(&assemble(&reporting));
        for name in ["aggregates", "alloca", "heap", "recursion"] {
            let path = folder.join(format!("call_{name}.ptx"));
            let form = Form::parse(&fs::read_to_string(&path).unwrap()).unwrap();
            assert_eq!(form.run(&assemble(&path), None).err(), None, "{name} at {level}");
        }
    }
}

/// A kernel that calls, through `outer`, a function with a barrier and 60 words live at once.
fn nested_calls(directives: &str) -> String {
    let each = |line: fn(usize) -> String| (0..60).map(line).collect::<String>();
    let loads = each(|i| format!("ld.volatile.u32 %r{i}, [%a+{}];", 4 * i));
    let stores = each(|i| format!("st.volatile.u32 [%a], %r{i};"));
    format!(
        ".version 8.6 .target sm_90 .address_size 64
         .func inner(.reg .b64 %a) {{ .reg .b32 %r<60>; {loads} bar.sync 5; {stores} }}
         .func outer(.reg .b64 %a) {{ .local .b8 array[100]; st.u64 [%a], %a; call inner, (%a); }}
         .entry k(.param .b64 p) {directives} {{ .reg .b64 %a; ld.param.b64 %a, [p]; call outer, (%a); }}
         .entry alone() {{ ret; }}"
    )
}

#[test]
fn a_kernel_declares_what_its_callees_need() {
    let mut options = Options::default();
    options.debugging.force_calls = true;
    let output = warpsmith::compile(nested_calls(""), &options).unwrap();
    let ([k, alone], [inner, outer]) = (&output.kernels[..], &output.functions[..]) else {
        panic!("{:?}", output.functions);
    };
    assert!(inner.registers > 60 && inner.frame_bytes > 0 && outer.frame_bytes >= 100);
    let stack = k.frame_bytes + outer.frame_bytes + inner.frame_bytes;
    assert_eq!((k.registers, k.barriers, k.stack_bytes), (inner.registers, 6, stack));
    assert_eq!((alone.barriers, alone.stack_bytes), (0, 0));
    let declared = &cubin::read(&output.cubin).unwrap().kernels[0];
    assert_eq!(
        (declared.registers, declared.barriers, declared.stack_bytes),
        (k.registers, 6, stack)
    );

    let capped = warpsmith::compile(nested_calls(".maxnreg 32"), &options).unwrap();
    assert_eq!(capped.kernels[0].registers, 32);
}

#[test]
fn functions_that_are_called_once_are_inlined() {
    assert!(compile(&nested_calls("")).functions.is_empty());
}
