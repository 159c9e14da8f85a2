//! Gate-level circuits as one straight-line kernel, as a circuit-to-C flow writes them.
//!
//! A circuit is described twice, first to count it and then to print it, so no gate is stored.

use std::io;

use crate::random::Random;
use crate::{HEADER, Out, emit};

/// Takes an operation and two wires, and gives the new wire. `not` ignores its second.
type AddGate<'a> = &'a mut dyn FnMut(&'static str, usize, usize) -> usize;

/// A square array multiplier of about that many gates, written row by row.
pub fn multiplier(out: Out, gates: usize) -> io::Result<()> {
    let n = (gates / 6).isqrt().max(2);
    write(out, 2 * n, |add| {
        let mut outputs = Vec::new();
        let mut row: Vec<_> = (0..n).map(|j| add("and", j, n)).collect();
        for i in 1..n {
            outputs.push(row[0]);
            let (upper, mut carry) = (std::mem::take(&mut row), None);
            for j in 0..n {
                let product = add("and", j, n + i);
                let mut others = upper.get(j + 1).copied().into_iter().chain(carry);
                let second = others.next().expect("a column has a carry or a bit above");
                let (mut sum, mut over) =
                    (add("xor", product, second), add("and", product, second));
                if let Some(third) = others.next() {
                    let both = add("and", sum, third);
                    (over, sum) = (add("or", over, both), add("xor", sum, third));
                }
                row.push(sum);
                carry = Some(over);
            }
            row.extend(carry);
        }
        outputs.extend(row);
        outputs
    })
}

/// Random logic over `live` wires, at least two. Each step is reversible, so no gate is dead.
pub fn mesh(out: Out, gates: usize, live: usize, seed: u32) -> io::Result<()> {
    write(out, live, |add| {
        let (mut random, mut state) = (Random::new(seed), Vec::from_iter(0..live));
        let (mut step, mut wires) = (0, live);
        while wires < live + gates {
            let at = random.place(step, live);
            let [mut a, b] = [(); 2].map(|()| state[random.neighbour(at, live)]);
            if random.fraction() < 0.2 {
                a = add("not", a, a);
            }
            let mixed = add(random.pick(&["and", "or"]), a, b);
            state[at] = add("xor", state[at], mixed);
            (step, wires) = (step + 1, state[at] + 1);
        }
        state
    })
}

/// `describe` adds the gates, and gives the outputs, which all differ.
fn write(out: Out, inputs: usize, describe: impl Fn(AddGate) -> Vec<usize>) -> io::Result<()> {
    let mut wires = inputs;
    let outputs = describe(&mut |_, _, _| {
        wires += 1;
        wires - 1
    });
    emit!(out, "// {} gates, {inputs} inputs, {} outputs", wires - inputs, outputs.len());
    emit!(
        out,
        "{HEADER}
.visible .entry circuit(.param .u64 in, .param .u64 out, .param .u32 threads)
{{
\t.reg .pred %p<1>;
\t.reg .b32 %t<5>;
\t.reg .b32 %r<{wires}>;
\t.reg .b64 %rd<{}>;
\tld.param.u32 %t0, [threads];
\tmov.u32 %t1, %ctaid.x;
\tmov.u32 %t2, %ntid.x;
\tmov.u32 %t3, %tid.x;
\tmad.lo.s32 %t4, %t1, %t2, %t3;
\tsetp.ge.u32 %p0, %t4, %t0;
\t@%p0 ret;
\tld.param.u64 %rd3, [in];
\tld.param.u64 %rd4, [out];
\tcvta.to.global.u64 %rd0, %rd3;
\tcvta.to.global.u64 %rd5, %rd4;
\tmad.wide.u32 %rd1, %t4, 4, %rd0;
\tmad.wide.u32 %rd2, %t4, 4, %rd5;",
        inputs + outputs.len() + 6
    );
    let mut slots: Vec<_> = outputs.iter().copied().zip(0..).collect();
    slots.sort_unstable();
    let mut printer = Printer { out, slots, loaded: vec![false; inputs], address: 5 };
    let (mut wire, mut written) = (inputs - 1, Ok(()));
    describe(&mut |operation, a, b| {
        wire += 1;
        if written.is_ok() {
            written = printer.gate(wire, operation, a, b);
        }
        wire
    });
    written?;
    outputs.into_iter().try_for_each(|wire| printer.load(wire))?;
    writeln!(printer.out, "\tret;\n}}")
}

/// Loads each input before its first use, and stores each output once it is computed.
struct Printer<'a> {
    out: Out<'a>,
    /// Each output's wire and its place in the buffer, by wire.
    slots: Vec<(usize, usize)>,
    loaded: Vec<bool>,
    address: usize,
}

impl Printer<'_> {
    fn gate(&mut self, wire: usize, operation: &str, a: usize, b: usize) -> io::Result<()> {
        self.load(a)?;
        self.load(b)?;
        match operation {
            "not" => emit!(self.out, "\tnot.b32  \t%r{wire}, %r{a};"),
            _ => emit!(self.out, "\t{operation}.b32  \t%r{wire}, %r{a}, %r{b};"),
        }
        self.store(wire)
    }

    fn load(&mut self, wire: usize) -> io::Result<()> {
        if self.loaded.get(wire) != Some(&false) {
            return Ok(());
        }
        self.loaded[wire] = true;
        self.point(1, wire)?;
        emit!(self.out, "\tld.global.nc.u32 \t%r{wire}, [%rd{}];", self.address);
        self.store(wire)
    }

    fn store(&mut self, wire: usize) -> io::Result<()> {
        if let Ok(index) = self.slots.binary_search_by_key(&wire, |&(wire, _)| wire) {
            self.point(2, self.slots[index].1)?;
            emit!(self.out, "\tst.global.u32 \t[%rd{}], %r{wire};", self.address);
        }
        Ok(())
    }

    fn point(&mut self, base: u32, slot: usize) -> io::Result<()> {
        self.address += 1;
        writeln!(self.out, "\tmad.wide.u32 \t%rd{}, %t0, {}, %rd{base};", self.address, 4 * slot)
    }
}
