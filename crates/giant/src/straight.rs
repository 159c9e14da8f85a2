//! Kernels that are one long block.

use std::io;

use crate::random::Random;
use crate::{Out, close_kernel, emit, offset, open_module};

/// Gates on registers of type `ty`, over a state that grows with them.
pub fn logic(out: Out, gates: usize, ty: &str) -> io::Result<()> {
    let (live, mut random) = (32.max(gates / 100), Random::new(1));
    open_module(out)?;
    emit!(out, ".reg .{ty} %v<{live}>, %g;");
    for i in 0..live {
        emit!(out, "ld.global.u32 %t, [%in+{}];", offset(i));
        match ty {
            "pred" => emit!(out, "setp.lt.s32 %v{i}, %t, 0;"),
            "b16" => emit!(out, "cvt.u16.u32 %v{i}, %t;"),
            _ => emit!(out, "mul.wide.u32 %v{i}, %t, %x;"),
        }
    }
    for step in 0..gates / 2 {
        let at = random.place(step, live);
        let [a, b] = [(); 2].map(|()| random.neighbour(at, live));
        emit!(out, "{}.{ty} %g, %v{a}, %v{b};", random.pick(&["and", "or"]));
        emit!(out, "xor.{ty} %v{at}, %v{at}, %g;");
    }
    for i in 0..live {
        match ty {
            "pred" => emit!(out, "selp.b32 %t, 1, 0, %v{i};"),
            "b16" => emit!(out, "cvt.u32.u16 %t, %v{i};"),
            _ => emit!(out, "mov.b64 {{%t, %y}}, %v{i};\nadd.u32 %t, %t, %y;"),
        }
        emit!(out, "st.global.u32 [%out+{}], %t;", offset(i));
    }
    close_kernel(out)
}

/// Rounded float arithmetic whose values stay within -1 and 1.
pub fn float(out: Out, operations: usize) -> io::Result<()> {
    let (live, mut random) = (32.max(operations / 500), Random::new(1));
    open_module(out)?;
    emit!(out, ".reg .f32 %v<{live}>, %g;");
    for i in 0..live {
        emit!(out, "ld.global.u32 %t, [%in+{}];\ncvt.rn.f32.s32 %g, %t;", offset(i));
        emit!(out, "mul.rn.f32 %v{i}, %g, 0f30000000;");
    }
    for step in 0..operations / 3 {
        let at = random.place(step, live);
        let [a, b] = [(); 2].map(|()| random.neighbour(at, live));
        emit!(out, "{}.f32 %g, %v{a}, %v{b};", random.pick(&["mul.rn", "min", "max"]));
        emit!(out, "{}.rn.f32 %g, %g, %v{at};", random.pick(&["add", "sub"]));
        emit!(out, "fma.rn.f32 %v{at}, %g, 0.4, {};", random.pick(&["0.2", "-0.1"]));
    }
    for i in 0..live {
        emit!(out, "st.global.f32 [%out+{}], %v{i};", offset(i));
    }
    close_kernel(out)
}

/// Integer arithmetic of 32 and 64 bits, as in an unrolled hash.
pub fn integer(out: Out, operations: usize) -> io::Result<()> {
    let (live, mut random) = (32.max(operations / 500), Random::new(1));
    open_module(out)?;
    emit!(out, ".reg .b64 %wide;\nmov.b64 %wide, 0;");
    load_values(out, live)?;
    for step in 0..operations / 2 {
        let at = random.place(step, live);
        let [a, b] = [(); 2].map(|()| random.neighbour(at, live));
        match random.below(6) {
            0 => emit!(out, "shf.l.wrap.b32 %t, %v{a}, %v{b}, {};", step % 31 + 1),
            1 => emit!(out, "mad.lo.u32 %t, %v{a}, {}, %v{b};", 2 * step + 1),
            2 => emit!(out, "mad.wide.u32 %wide, %v{a}, %v{b}, %wide;\nmov.b64 {{%y, %t}}, %wide;"),
            _ => emit!(
                out,
                "{} %t, %v{a}, %v{b};",
                random.pick(&["add.u32", "mul.hi.u32", "min.s32"])
            ),
        }
        emit!(out, "{} %v{at}, %v{at}, %t;", random.pick(&["add.u32", "sub.u32", "xor.b32"]));
    }
    store_values(out, live)
}

/// Values that are all live at once in any order of the instructions.
pub fn live(out: Out, values: usize) -> io::Result<()> {
    open_module(out)?;
    load_values(out, values)?;
    digest_values(out, values)?;
    store_values(out, values)
}

/// Declares and loads `%v0` onwards.
pub fn load_values(out: Out, count: usize) -> io::Result<()> {
    emit!(out, ".reg .b32 %v<{count}>;");
    (0..count).try_for_each(|i| writeln!(out, "ld.global.u32 %v{i}, [%in+{}];", offset(i)))
}

/// Makes `%x` depend on every value.
pub fn digest_values(out: Out, count: usize) -> io::Result<()> {
    (0..count).try_for_each(|i| writeln!(out, "mad.lo.u32 %x, %x, 33, %v{i};"))
}

/// Stores every value mixed with `%x`, and closes the kernel.
pub fn store_values(out: Out, count: usize) -> io::Result<()> {
    for i in 0..count {
        emit!(out, "xor.b32 %t, %v{i}, %x;\nst.global.u32 [%out+{}], %t;", offset(i));
    }
    close_kernel(out)
}
