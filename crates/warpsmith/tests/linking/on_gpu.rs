//! The loader on a GPU, in a context of cudarc's.

use std::io::Write;
use std::sync::Arc;

use cudarc::driver::sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_NUM_REGS;
use cudarc::driver::{CudaContext, DevicePtrMut, result};
use warpsmith::{ErrorKind, Input, LoadOptions, Module};

use crate::inputs::{capped, each_kind, greedy};
use crate::{HEADER, compile, declaration, function, kernel};

fn context() -> Option<Arc<CudaContext>> {
    if !gpu::architectures().is_ok_and(|all| all.first() == Some(&90)) {
        // The test harness would capture `eprintln!` and hide the line.
        let _ = std::io::stderr().write_all(b"skipped: the loader's tests need an sm_90 GPU\n");
        return None;
    }
    Some(CudaContext::new(0).unwrap())
}

/// What one thread of a kernel stores, and the registers that the driver says it has.
#[allow(unsafe_code, reason = "launching a kernel is unsafe")]
fn run(context: &Arc<CudaContext>, module: &Module, name: &str) -> (u32, i32) {
    let (stream, function) = (context.default_stream(), module.function(name).unwrap().cast());
    let mut buffer = stream.alloc_zeros::<u32>(128).unwrap();
    let mut address = buffer.device_ptr_mut(&stream).0;
    let arguments = &mut [(&raw mut address).cast()];
    // SAFETY: these kernels take one pointer, and stay within 128 words of it.
    let registers = unsafe {
        result::launch_kernel(function, (1, 1, 1), (1, 1, 1), 0, stream.cu_stream(), arguments)
            .unwrap();
        result::function::get_function_attribute(function, CU_FUNC_ATTRIBUTE_NUM_REGS).unwrap()
    };
    (stream.clone_dtoh(&buffer).unwrap()[0], registers)
}

#[test]
fn each_kind_of_input_loads_and_runs() {
    let Some(context) = context() else { return };
    let folder = tempfile::tempdir().unwrap();
    for (kind, inputs) in each_kind(folder.path()) {
        let module = warpsmith::load(&inputs, &LoadOptions::default());
        let module = module.unwrap_or_else(|error| panic!("{kind}: {error}"));
        assert_eq!(run(&context, &module, "k").0, 42, "{kind}");
        assert_eq!(module.function("none").unwrap_err().kind, ErrorKind::Driver);
        println!("{kind}: loaded in {:.1?}", module.linked().wall_time);
    }
}

#[test]
fn the_driver_sees_an_inputs_cap_override_the_links() {
    let Some(context) = context() else { return };
    let mut options = LoadOptions::default();
    options.link.compiler = capped(32);
    let inputs = [
        Input::bytes("a", greedy("own")).with_options(capped(64)),
        Input::bytes("b", greedy("plain")),
    ];
    let module = warpsmith::load(&inputs, &options).unwrap();
    let found = ["own", "plain"].map(|name| run(&context, &module, name));
    println!("results and registers: {found:?}");
    assert!(matches!(found, [(42, 57..=64), (42, 25..=32)]));
}

/// The loader goes this way only on other GPUs.
#[test]
fn the_drivers_linker_takes_ptx_and_our_objects() {
    let Some(context) = context() else { return };
    let caller = format!("{HEADER}{}{}", declaration("f"), kernel("k", "", "call (%r0), f, (%a);"));
    let callee = compile(&function(".visible", "f", "mov.u32 %r0, 42;"), true);
    let input = |bytes, is_ptx| gpu::JitInput {
        name: "input",
        bytes,
        is_ptx,
        max_registers: Some(32),
        optimize: true,
        line_info: false,
    };
    let driver = gpu::Current::get().unwrap();
    let cubin = driver.link(&[input(caller.as_bytes(), true), input(&callee, false)]).unwrap();
    let module =
        warpsmith::load(&[Input::bytes("linked", cubin)], &LoadOptions::default()).unwrap();
    assert_eq!(run(&context, &module, "k").0, 42);
    let error = driver.link(&[input(caller.as_bytes(), true)]).unwrap_err().to_string();
    assert!(error.contains("Undefined reference"), "{error}");
}
