//! Internal to warpsmith: writes PTX of every shape that generated code takes, at any size.
//!
//! Each module has a kernel `circuit(const u32* in, u32* out, u32 threads)`. The two circuits keep
//! word `k` of thread `t` at `k * threads + t`. The other shapes do so for one warp.

mod circuit;
mod control;
mod module;
mod random;
mod straight;

use std::io::{self, Write};

pub use circuit::{mesh, multiplier};

/// Writes one line of PTX, or returns the error.
macro_rules! emit {
    ($out:expr, $($text:tt)*) => {
        writeln!($out, $($text)*)?
    };
}
use emit;

type Out<'a> = &'a mut dyn Write;

/// A family of modules whose text grows in proportion to one number.
pub struct Shape {
    pub name: &'static str,
    /// What the number counts.
    pub unit: &'static str,
    /// A size for tests.
    pub small: usize,
    /// A size that real generators reach.
    pub large: usize,
    pub write: fn(Out, usize) -> io::Result<()>,
}

const fn shape(
    name: &'static str,
    [small, large]: [usize; 2],
    unit: &'static str,
    write: fn(Out, usize) -> io::Result<()>,
) -> Shape {
    Shape { name, unit, small, large, write }
}

pub const SHAPES: &[Shape] = &[
    shape("multiplier", [8000, 1_000_000], "gates", multiplier),
    shape("mesh", [8000, 1_000_000], "gates", |out, gates| mesh(out, gates, 64.max(gates / 50), 1)),
    shape("logic-b64", [3000, 500_000], "gates", |out, gates| straight::logic(out, gates, "b64")),
    shape("logic-b16", [3000, 500_000], "gates", |out, gates| straight::logic(out, gates, "b16")),
    shape("logic-pred", [3000, 500_000], "gates", |out, gates| straight::logic(out, gates, "pred")),
    shape("float", [3000, 500_000], "operations", straight::float),
    shape("integer", [3000, 500_000], "operations", straight::integer),
    shape("live", [1000, 50_000], "values", straight::live),
    shape("live-blocks", [1000, 50_000], "values", control::live_across_blocks),
    shape("live-loop", [1000, 50_000], "values", control::live_around_loop),
    shape("diamonds", [1000, 100_000], "blocks", control::diamonds),
    shape("exits", [1000, 100_000], "blocks", control::exits),
    shape("loops", [400, 30_000], "loops", control::loops),
    shape("nest", [400, 10_000], "levels", control::nest),
    shape("counted-nest", [500, 10_000], "levels", control::counted_nest),
    shape("switch", [1000, 100_000], "cases", control::switch),
    shape("kernels", [50, 10_000], "kernels", module::kernels),
    shape("calls", [8, 1000], "functions", module::calls),
    shape("initializer", [100_000, 100_000_000], "bytes", module::initializer),
];

const HEADER: &str = ".version 8.0\n.target sm_90\n.address_size 64\n";

/// Opens a kernel, with `%in` and `%out` at this thread's first words and `%x` loaded from there.
fn open_kernel(out: Out, name: &str) -> io::Result<()> {
    writeln!(
        out,
        ".visible .entry {name}(.param .u64 in, .param .u64 out, .param .u32 threads)
{{
.reg .pred %p;
.reg .b32 %x, %y, %t;
.reg .b64 %in, %out;
mov.u32 %y, %tid.x;
ld.param.u64 %in, [in];
ld.param.u64 %out, [out];
cvta.to.global.u64 %in, %in;
cvta.to.global.u64 %out, %out;
mad.wide.u32 %in, %y, 4, %in;
mad.wide.u32 %out, %y, 4, %out;
ld.global.u32 %x, [%in];"
    )
}

fn open_module(out: Out) -> io::Result<()> {
    out.write_all(HEADER.as_bytes())?;
    open_kernel(out, "circuit")
}

/// Closes a kernel, with `%x` and `%y` as its first two results.
fn close_kernel(out: Out) -> io::Result<()> {
    writeln!(out, "st.global.u32 [%out], %x;\nst.global.u32 [%out+128], %y;\nret;\n}}")
}

/// The offset of a thread's word for value number `index`, past the two that `%x` and `%y` use.
fn offset(index: usize) -> usize {
    128 * (index + 2)
}
