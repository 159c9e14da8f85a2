//! Modules that are large outside any one function.

use std::io;

use crate::random::Random;
use crate::{HEADER, Out, close_kernel, emit, open_kernel};

/// Mixes `%x` and `%y` in about that many instructions.
fn stir(out: Out, random: &mut Random, instructions: usize) -> io::Result<()> {
    for _ in 0..instructions / 3 {
        emit!(out, "mad.lo.u32 %x, %x, {}, %y;", 2 * random.below(1 << 20) + 1);
        emit!(out, "shr.u32 %t, %x, {};\nxor.b32 %y, %y, %t;", 1 + random.below(24));
    }
    Ok(())
}

/// Small kernels, each with a variable of its own.
pub fn kernels(out: Out, count: usize) -> io::Result<()> {
    let mut random = Random::new(1);
    emit!(out, "{HEADER}");
    for i in (0..count).rev() {
        emit!(out, ".global .u32 key{i} = {};", i + 1);
        open_kernel(out, &if i == 0 { "circuit".to_owned() } else { format!("kernel{i}") })?;
        emit!(out, "ld.global.u32 %t, [key{i}];\nadd.u32 %y, %y, %t;");
        stir(out, &mut random, 30)?;
        close_kernel(out)?;
    }
    Ok(())
}

/// One kernel that calls each of many functions of 500 instructions.
pub fn calls(out: Out, functions: usize) -> io::Result<()> {
    let mut random = Random::new(1);
    emit!(out, "{HEADER}");
    for i in 0..functions {
        emit!(out, ".func (.param .b32 result) part{i}(.param .b32 x, .param .b32 y)\n{{");
        emit!(out, ".reg .b32 %x, %y, %t;\nld.param.u32 %x, [x];\nld.param.u32 %y, [y];");
        stir(out, &mut random, 500)?;
        emit!(out, "st.param.u32 [result], %y;\nret;\n}}");
    }
    open_kernel(out, "circuit")?;
    for i in 0..functions {
        emit!(out, "{{\n.param .b32 a, b, c;\nst.param.u32 [a], %x;\nst.param.u32 [b], %y;");
        emit!(out, "call.uni (c), part{i}, (a, b);\nld.param.u32 %y, [c];\n}}");
    }
    close_kernel(out)
}

/// A table of bytes, spelled out as nvcc does.
pub fn initializer(out: Out, bytes: usize) -> io::Result<()> {
    let mut random = Random::new(1);
    write!(out, "{HEADER}.global .b8 table[{bytes}] = {{1")?;
    (1..bytes).try_for_each(|_| write!(out, ", {}", random.below(256)))?;
    emit!(out, "}};");
    open_kernel(out, "circuit")?;
    emit!(out, "mul.hi.u32 %t, %x, {bytes};\nmov.u64 %in, table;\nmad.wide.u32 %in, %t, 1, %in;");
    emit!(out, "ld.global.u8 %y, [%in];");
    close_kernel(out)
}
