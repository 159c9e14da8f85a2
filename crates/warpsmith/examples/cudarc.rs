//! Links and loads with warpsmith, and launches with cudarc. It needs a GPU.
//!
//!     cargo run --example cudarc

use std::error::Error;

use cudarc::driver::{CudaContext, DevicePtrMut, result};
use warpsmith::{CompilerOptions, Input, LoadOptions};

const KERNEL: &str = "
.version 8.0 .target sm_80 .address_size 64
.extern .func (.param .b32 y) square(.param .b32 x);
.visible .entry squares(.param .u64 out) {
    .reg .b32 %t, %y; .reg .b64 %a;
    mov.u32 %t, %tid.x;
    call (%y), square, (%t);
    ld.param.u64 %a, [out];
    mad.wide.u32 %a, %t, 4, %a;
    st.global.u32 [%a], %y;
    ret;
}";

const LIBRARY: &str = "
.version 8.0 .target sm_80 .address_size 64
.visible .func (.param .b32 y) square(.param .b32 x) {
    .reg .b32 %x;
    ld.param.b32 %x, [x];
    mul.lo.u32 %x, %x, %x;
    st.param.b32 [y], %x;
    ret;
}";

fn main() -> Result<(), Box<dyn Error>> {
    // This makes the context current, and `load` uses the current one.
    let context = CudaContext::new(0)?;
    let stream = context.default_stream();

    let mut options = LoadOptions::default();
    options.link.compiler.max_registers = Some(64);
    options.driver_jit = true;
    let mut thrifty = CompilerOptions::default();
    thrifty.max_registers = Some(32);
    let inputs = [
        Input::bytes("kernel", KERNEL.as_bytes()),
        Input::bytes("library", LIBRARY.as_bytes()).with_options(thrifty),
    ];
    let module = warpsmith::load(&inputs, &options)?;
    println!("{}loaded in {:.1?}", module.linked().log(), module.linked().wall_time);

    let mut buffer = stream.alloc_zeros::<u32>(8)?;
    let (function, (mut address, in_use)) =
        (module.function("squares")?, buffer.device_ptr_mut(&stream));
    let mut arguments = [(&raw mut address).cast()];
    #[allow(unsafe_code, reason = "launching a kernel is unsafe")]
    // SAFETY: the kernel takes one pointer, and its eight threads write a word each.
    unsafe {
        result::launch_kernel(
            function.cast(),
            (1, 1, 1),
            (8, 1, 1),
            0,
            stream.cu_stream(),
            &mut arguments,
        )?;
    }
    drop(in_use);
    println!("{:?}", stream.clone_dtoh(&buffer)?);
    Ok(())
}
