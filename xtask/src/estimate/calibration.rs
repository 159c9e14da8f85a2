//! Loops whose cycles are counted on a GPU, to hold the estimate against.

use std::fmt::Write;

use launch::{Launch, Machine, OnGpu};

/// A name, and a step of a chain that lives in `%r#`, `%f#`, `%d#` or `%w#`.
const STEPS: &[(&str, &str)] = &[
    ("logic", "lop3.b32 %r#, %r#, %n, %t, 0x6a; shf.l.wrap.b32 %r#, %r#, %r#, %t;"),
    ("multiply", "mad.lo.u32 %r#, %r#, %t, %n;"),
    ("wide", "cvt.u32.u64 %x, %w#; mad.wide.u32 %w#, %x, %t, %w#;"),
    ("float", "fma.rn.f32 %f#, %f#, %a, %b;"),
    ("double", "fma.rn.f64 %d#, %d#, %c, %c;"),
    ("half", "fma.rn.f16x2 %r#, %r#, %t, %t;"),
    ("power", "ex2.approx.ftz.f32 %f#, %f#;"),
    ("count", "popc.b32 %r#, %r#;"),
    ("shuffle", "shfl.sync.bfly.b32 %r#, %r#, 1, 31, -1;"),
    ("shared", "ld.volatile.shared.u32 %r#, [%r#];"),
    ("shared-wide", "ld.volatile.shared.v4.u32 {%r#, %x, %y, %z}, [%r#];"),
    ("global", "ld.global.ca.u64 %w#, [%w#];"),
    ("float-logic", "fma.rn.f32 %f#, %f#, %a, %b; shf.l.wrap.b32 %r#, %r#, %r#, %t;"),
    ("float-multiply", "fma.rn.f32 %f#, %f#, %a, %b; mad.lo.u32 %r#, %r#, %t, %n;"),
    ("logic-multiply", "shf.l.wrap.b32 %r#, %r#, %r#, %t; mad.lo.u32 %r#, %r#, %t, %n;"),
    ("double-logic", "fma.rn.f64 %d#, %d#, %c, %c; shf.l.wrap.b32 %r#, %r#, %r#, %t;"),
    ("power-float", "ex2.approx.ftz.f32 %f#, %f#; fma.rn.f32 %f#, %f#, %a, %b;"),
    ("shared-float", "ld.volatile.shared.u32 %r#, [%r#]; fma.rn.f32 %f#, %f#, %a, %b;"),
    ("select", "setp.lt.f32 %p, %f#, %a; selp.f32 %f#, %b, %f#, %p; add.rn.f32 %f#, %f#, %a;"),
    (
        "tensor",
        "mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%r#, %s#}, {%t, %n, %x, %y}, {%z, %u}, {%r#, %s#};",
    ),
];
const CHAINS: [usize; 2] = [1, 8];
/// On each scheduler.
const WARPS: [u32; 2] = [1, 8];
const STEPS_IN_A_ROUND: usize = 32;
const ROUNDS: u32 = 200;

pub struct Experiment {
    pub name: String,
    pub cubin: Vec<u8>,
    pub warps: u32,
}

fn ptx(step: &str, chains: usize) -> String {
    let each = |text: &str, count| -> String {
        (0..count).map(|at| text.replace('#', &(at % chains).to_string()) + "\n").collect()
    };
    let start = "mov.b32 %r#, %u; mov.b32 %s#, %u; mov.b64 %w#, %own;
        ld.volatile.global.u32 %r#, [%own+8]; add.u32 %r#, %r#, %u; ld.volatile.global.f32 %f#, [%own+8];
        ld.volatile.global.f64 %d#, [%own+8]; ld.volatile.global.u64 %w#, [%own];";
    let keep =
        "st.volatile.global.v2.u32 [%own+8], {%r#, %s#}; st.volatile.global.f32 [%own+8], %f#;
        st.volatile.global.f64 [%own+8], %d#; st.volatile.global.u64 [%own+8], %w#;";
    format!(
        ".version 8.0\n.target sm_90\n.address_size 64
        .entry k(.param .u64 out, .param .u32 rounds) .maxntid 1024 {{
        .shared .align 16 .b8 words[16384];
        .reg .b32 %r<8>, %s<8>, %t, %n, %u, %x, %y, %z, %began, %ended, %left; .reg .pred %p;
        .reg .f32 %f<8>, %a, %b; .reg .f64 %d<8>, %c; .reg .b64 %w<8>, %own, %out;
        ld.param.u64 %out, [out]; ld.param.u32 %left, [rounds]; mov.u32 %t, %tid.x;
        add.u64 %own, %out, 16; st.global.u64 [%own], %own;
        mov.u32 %u, words; mad.lo.u32 %u, %t, {stride}, %u; st.shared.u32 [%u], %u;
        xor.b32 %n, %t, 5; xor.b32 %x, %t, 6; xor.b32 %y, %t, 7; xor.b32 %z, %t, 8;
        cvt.rn.f32.u32 %a, %t; cvt.rn.f32.u32 %b, %n; cvt.rn.f64.u32 %c, %t;
        {}bar.sync 0; mov.u32 %began, %clock;
        again: .pragma \"nounroll\";
        {}sub.u32 %left, %left, 1; setp.ne.u32 %p, %left, 0; @%p bra again;
        bar.sync 0; mov.u32 %ended, %clock; sub.u32 %ended, %ended, %began;
        st.global.u32 [%out], %ended;
        {}}}",
        each(start, chains),
        each(step, STEPS_IN_A_ROUND),
        each(keep, chains),
        stride = if step.contains(".v4") { 16 } else { 4 },
    )
}

pub fn experiments() -> Result<Vec<Experiment>, String> {
    let mut all = Vec::new();
    for (name, step) in STEPS {
        for chains in CHAINS {
            let output = warpsmith::compile(ptx(step, chains), &warpsmith::Options::default());
            let cubin = output.map_err(|error| format!("{name}: {error}"))?.cubin;
            all.extend(WARPS.map(|warps| {
                let name = format!("{name}, {chains} chains, {warps} warps");
                Experiment { name, cubin: cubin.clone(), warps }
            }));
        }
    }
    Ok(all)
}

/// The text of `measured.txt`: the cycles of one warp's round in each experiment.
pub fn measure() -> Result<String, String> {
    let gpu = gpu::Gpu::open(90).map_err(|error| error.to_string())?;
    let mut table =
        format!("# Cycles of a round on an {}: `cargo xtask estimate --measure`.\n", gpu.name());
    for Experiment { name, cubin, warps } in experiments()? {
        let mut machine = OnGpu::load(&gpu, &cubin)?;
        let mut cycles = 0;
        // The first launch fills the caches.
        for _ in 0..2 {
            let out = machine.allocate(&[0; 32])?;
            let args = &[out.to_le_bytes().to_vec(), ROUNDS.to_le_bytes().to_vec()];
            let (grid, block) = ([1; 3], [128 * warps, 1, 1]);
            let launch =
                Launch { kernel: "k", grid, block, cluster: None, dynamic_shared_bytes: 0, args };
            machine.launch(&launch)?;
            cycles =
                machine.read(out, 4)?.iter().rev().fold(0, |all, &byte| all << 8 | u32::from(byte));
        }
        // Writing to a string cannot fail.
        let _ = writeln!(table, "{name}: {:.1}", f64::from(cycles) / f64::from(ROUNDS * warps));
    }
    Ok(table)
}
