//! Kernels with a great many blocks. Threads part ways in all of them.

use std::io;

use crate::straight::{digest_values, load_values, store_values};
use crate::{Out, close_kernel, emit, offset, open_module};

/// An `if` with an `else`. Every other one holds a loop, which no select or guard can replace.
fn diamond(out: Out, i: usize) -> io::Result<()> {
    emit!(out, "and.b32 %t, %x, {};\nsetp.eq.u32 %p, %t, 0;\n@%p bra else{i};", 1 << (i % 16));
    if i.is_multiple_of(2) {
        emit!(
            out,
            "again{i}: add.u32 %x, %x, 0x30000001;\nsetp.lt.s32 %p, %x, 0;\n@%p bra again{i};"
        );
    }
    emit!(out, "mad.lo.u32 %x, %x, 5, %y;\nbra end{i};");
    emit!(out, "else{i}: add.u32 %y, %y, %x;\nst.global.u32 [%out+{}], %y;", offset(i % 64));
    writeln!(out, "end{i}: add.u32 %x, %x, {i};")
}

pub fn diamonds(out: Out, blocks: usize) -> io::Result<()> {
    open_module(out)?;
    (0..blocks / 4).try_for_each(|i| diamond(out, i))?;
    close_kernel(out)
}

/// A chain of tests that each may leave for the same join.
pub fn exits(out: Out, blocks: usize) -> io::Result<()> {
    open_module(out)?;
    let rarely = u32::MAX as usize / blocks.max(1);
    for i in 0..blocks {
        emit!(out, "mad.lo.u32 %x, %x, 1664525, {i};\nmov.u32 %y, {i};");
        emit!(out, "setp.lt.u32 %p, %x, {rarely};\n@%p bra join;");
    }
    emit!(out, "join: bar.warp.sync -1;");
    close_kernel(out)
}

/// Short loops, one after another.
pub fn loops(out: Out, count: usize) -> io::Result<()> {
    open_module(out)?;
    for i in 0..count {
        emit!(out, "and.b32 %t, %x, 3;\nloop{i}: mad.lo.u32 %x, %x, 5, {i};\nadd.u32 %y, %y, %t;");
        emit!(out, "sub.u32 %t, %t, 1;\nsetp.ge.s32 %p, %t, 0;\n@%p bra loop{i};");
    }
    close_kernel(out)
}

/// Loops within loops that share their variables, and each repeat once in a long while.
pub fn nest(out: Out, levels: usize) -> io::Result<()> {
    open_module(out)?;
    for i in 0..levels {
        emit!(out, "loop{i}: mad.lo.u32 %x, %x, 1664525, {};", 2 * i + 1);
    }
    let rarely = u32::MAX as usize / 2 / levels.max(1);
    for i in (0..levels).rev() {
        emit!(out, "mad.lo.u32 %x, %x, 69069, 1;\nadd.u32 %y, %y, %x;");
        emit!(out, "setp.lt.u32 %p, %x, {rarely};\n@%p bra loop{i};");
    }
    close_kernel(out)
}

/// Loops within loops, each with a counter that is live through all the inner ones.
pub fn counted_nest(out: Out, levels: usize) -> io::Result<()> {
    open_module(out)?;
    emit!(out, ".reg .b32 %i<{levels}>;");
    let rarely = u32::MAX as usize / levels.max(1);
    for i in 0..levels {
        emit!(out, "setp.lt.u32 %p, %x, {rarely};\nselp.u32 %i{i}, 2, 1, %p;");
        emit!(out, "loop{i}: mad.lo.u32 %x, %x, 1664525, %i{i};");
    }
    for i in (0..levels).rev() {
        emit!(out, "add.u32 %y, %y, %x;\nsub.u32 %i{i}, %i{i}, 1;");
        emit!(out, "setp.ne.u32 %p, %i{i}, 0;\n@%p bra loop{i};");
    }
    close_kernel(out)
}

/// One table of cases inside a loop, as in an interpreter.
pub fn switch(out: Out, cases: usize) -> io::Result<()> {
    open_module(out)?;
    write!(out, ".reg .b32 %turns;\nmov.u32 %turns, 8;\ntable: .branchtargets case0")?;
    (1..cases).try_for_each(|i| write!(out, ",\ncase{i}"))?;
    emit!(out, ";\nturn: mul.hi.u32 %t, %x, {cases};\nbrx.idx %t, table;");
    for i in 0..cases {
        emit!(out, "case{i}: mad.lo.u32 %x, %x, {}, %y;", 2 * i + 69069);
        emit!(out, "add.u32 %y, %y, {i};\nbra next;");
    }
    emit!(out, "next: sub.u32 %turns, %turns, 1;\nsetp.ne.u32 %p, %turns, 0;\n@%p bra turn;");
    close_kernel(out)
}

/// Words and predicates that are all live through a number of blocks that grows with them.
pub fn live_across_blocks(out: Out, values: usize) -> io::Result<()> {
    let steps = values / 20;
    open_module(out)?;
    load_values(out, values)?;
    digest_values(out, values)?;
    emit!(out, ".reg .pred %q<{}>;", 2 * steps + 1);
    for i in 0..steps {
        emit!(out, "setp.lt.u32 %q{i}, %v{i}, %x;");
    }
    // The second round's predicates can take the places of the first's.
    for i in 0..2 * steps {
        diamond(out, i)?;
        emit!(out, "@%q{i} add.u32 %v{}, %y, %x;", i * 10);
        if i < steps {
            emit!(out, "setp.lt.u32 %q{}, %y, %x;", steps + i);
        }
    }
    store_values(out, values)
}

/// Values that all change in each turn of a loop, as a clocked circuit's state does.
pub fn live_around_loop(out: Out, values: usize) -> io::Result<()> {
    open_module(out)?;
    load_values(out, values)?;
    emit!(out, "and.b32 %y, %x, 1;\nturn:");
    for i in 0..values {
        emit!(out, "mad.lo.u32 %x, %x, 33, %v{i};\nxor.b32 %v{i}, %x, %v{};", (i + 1) % values);
    }
    emit!(out, "add.u32 %y, %y, 1;\nsetp.lt.u32 %p, %y, 3;\n@%p bra turn;");
    store_values(out, values)
}
