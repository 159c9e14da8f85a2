//! Instructions whose effect one GPU cannot show are held to the instructions that ptxas makes.

use sass::{Mods, Opcode, sm90};
use testkit::{Assembler, cuda_tool};

const STATEMENTS: &[&str] = &[
    "multimem.ld_reduce.relaxed.sys.global.add.u32 r0, [a];",
    "multimem.ld_reduce.weak.global.min.s32 r0, [a];",
    "multimem.ld_reduce.relaxed.gpu.global.xor.b64 d, [a];",
    "multimem.ld_reduce.relaxed.sys.global.add.v4.f32 {r0, r1, r2, r3}, [a];",
    "multimem.ld_reduce.relaxed.sys.global.add.acc::f32.v4.bf16x2 {r0, r1, r2, r3}, [a];",
    "multimem.ld_reduce.relaxed.sys.global.max.v2.f16x2 {r0, r1}, [a];",
    "multimem.st.relaxed.sys.global.v4.f32 [a], {r0, r1, r2, r3};",
    "multimem.red.relaxed.sys.global.add.u32 [a], r0;",
    "multimem.red.relaxed.sys.global.add.v2.bf16x2 [a], {r0, r1};",
    "prefetch.global.L2 [a];",
    "pmevent 3;",
];

fn kernel(statement: &str) -> String {
    format!(
        ".version 8.6\n.target sm_90\n.address_size 64\n.entry k(.param .u64 p) {{
        .shared .align 16 .b8 s[24]; .reg .b64 a, d; .reg .b32 r<4>; ld.param.u64 a, [p]; mov.u32 r0, %tid.x; mad.wide.u32 a, r0, 16, a;
        ld.shared.v4.b32 {{r0, r1, r2, r3}}, [s]; ld.shared.b64 d, [s+16];
        {statement}
        st.volatile.shared.v4.b32 [s], {{r0, r1, r2, r3}}; st.volatile.shared.b64 [s+16], d; }}"
    )
}

/// What the code does besides computing addresses and using shared memory.
fn effects(cubin: &[u8]) -> Vec<(Opcode, Mods)> {
    use Opcode::{Cctl, Ldgmc, Pmtrig, Red, Stg};
    let module = cubin::read(cubin).unwrap();
    let words = module.kernels[0].code.as_chunks().0.iter();
    let code = words.map(|word| sm90::decode(u128::from_le_bytes(*word)).unwrap());
    let effects = code.filter(|inst| matches!(inst.opcode, Cctl | Ldgmc | Pmtrig | Red | Stg));
    effects.map(|inst| (inst.opcode, inst.mods)).collect()
}

#[test]
fn they_become_what_ptxas_makes_of_them() {
    let Some(ptxas) = cuda_tool("ptxas") else { return };
    let file = tempfile::NamedTempFile::new().unwrap();
    for statement in STATEMENTS {
        let text = kernel(statement);
        std::fs::write(&file, &text).unwrap();
        let theirs = effects(&Assembler::new(&ptxas, &[]).assemble(file.path(), "sm_90").unwrap());
        let ours = warpsmith::compile(&text, &warpsmith::Options::default()).unwrap();
        assert_eq!((effects(&ours.cubin), 1), (theirs.clone(), theirs.len()), "{statement}");
    }
}
