//! What the back end promises about the code itself, beyond its results.

use std::fmt::Write;

use sass::{Instruction, Opcode, OperandKind, sm90};
use testkit::Form;
use warpsmith::{Arch, Options, Output};

const HEADER: &str = ".version 8.7\n.target sm_90a\n.address_size 64\n";

/// Compiles a kernel that states its result, checks that result, and decodes its code.
fn compile(ptx: &str) -> (Output, Vec<Instruction>) {
    let mut options = Options::default();
    (options.arch, options.verify) = (Arch::from_name("sm_90a").unwrap(), true);
    let output = warpsmith::compile(ptx, &options).unwrap();
    Form::parse(ptx).unwrap().run(&output.cubin, None).unwrap();
    let code = decode(&output);
    (output, code)
}

fn decode(output: &Output) -> Vec<Instruction> {
    let code = cubin::read(&output.cubin).unwrap().kernels.remove(0).code;
    let decode = |word: &[u8; 16]| sm90::decode(u128::from_le_bytes(*word)).unwrap();
    code.as_chunks().0.iter().map(decode).collect()
}

/// The instructions of the last loop.
fn last_loop(code: &[Instruction]) -> &[Instruction] {
    let body = |end: usize| match code[end].srcs[..] {
        [sass::Operand { kind: OperandKind::Target(back @ ..-16), .. }, ..] => {
            Some(&code[end + 1 - back.unsigned_abs() as usize / 16..=end])
        }
        _ => None,
    };
    (0..code.len()).rev().find_map(body).unwrap()
}

fn count(code: &[Instruction], opcode: Opcode) -> usize {
    code.iter().filter(|instruction| instruction.opcode == opcode).count()
}

/// Forty words are live at once in each thread.
fn spilling(pragma: &str, threads: u32) -> String {
    let mut body = String::new();
    for at in 0..40 {
        writeln!(
            body,
            "ld.volatile.shared.u32 %r{at}, [seed]; mad.lo.u32 %r{at}, %t, {at}, %r{at};"
        )
        .unwrap();
    }
    for at in 0..40 {
        writeln!(body, "st.volatile.shared.u32 [seed+4], %r{at}; add.u32 %sum, %sum, %r{at};")
            .unwrap();
    }
    format!(
        "// k<<<1,4>>>(out) writes u32: 280 1060 1840 2620\n{HEADER}
        .entry k(.param .u64 out) .maxntid {threads} .maxnreg 24 {{ {pragma}
        .shared .b32 seed[2]; .reg .b32 %r<40>, %t, %sum; .reg .b64 %a;
        mov.u32 %t, %tid.x; mov.u32 %sum, 0; st.volatile.shared.u32 [seed], 7;
        {body} ld.param.u64 %a, [out]; mad.wide.u32 %a, %t, 4, %a; st.global.u32 [%a], %sum; }}"
    )
}

#[test]
fn spills_go_to_shared_memory_only_by_leave_and_only_where_there_is_room() {
    let pragma = ".pragma \"enable_smem_spilling\";";
    let [unasked, roomy, crowded] = [("", 64), (pragma, 64), (pragma, 1024)]
        .map(|(pragma, threads)| compile(&spilling(pragma, threads)).0.kernels.remove(0));
    assert!(unasked.shared_bytes == 8 && unasked.frame_bytes > 0);
    assert!(roomy.shared_bytes > 8 && roomy.frame_bytes == 0 && roomy.registers <= 24);
    assert!(
        crowded.shared_bytes <= 48 << 10 && (1..unasked.frame_bytes).contains(&crowded.frame_bytes)
    );
}

#[test]
fn spills_are_marked_for_inspect() {
    let (output, _) = compile(&spilling("", 64));
    let report = &output.kernels[0];
    let cubin = cubin::raw::Cubin::parse(&output.cubin).unwrap();
    let marked = cubin.resources().unwrap()[0].marked_spills().len() as u32;
    assert!(marked > 0 && 4 * marked == report.spill_store_bytes + report.spill_load_bytes);
}

#[test]
fn a_divisor_that_a_loop_keeps_is_inverted_once() {
    let (_, code) = compile(&format!(
        "// k<<<1,2>>>(out) writes u32: 1617 1200\n{HEADER}
        .entry k(.param .u64 out) {{ .reg .b32 %t, %d, %i, %q, %sum; .reg .b64 %a; .reg .pred %p;
        mov.u32 %t, %tid.x; add.u32 %d, %t, 3; mov.u32 %i, 0; mov.u32 %sum, 0;
        again: div.u32 %q, %i, %d; add.u32 %sum, %sum, %q; add.u32 %i, %i, 1;
        setp.lt.u32 %p, %i, 100; @%p bra again;
        ld.param.u64 %a, [out]; mad.wide.u32 %a, %t, 4, %a; st.global.u32 [%a], %sum; }}"
    ));
    assert_eq!((count(&code, Opcode::Mufu), count(last_loop(&code), Opcode::Mufu)), (1, 0));
}

/// Each round adds 32 ones to each sum, from a buffer that goes round two stages.
#[test]
fn a_loop_of_products_makes_its_descriptors_on_the_uniform_datapath() {
    let product = "wgmma.mma_async.sync.aligned.m64n8k32.s32.u8.u8";
    let (_, code) = compile(&format!(
        "// k<<<1,128>>>(out) writes u32: 320\n{HEADER}
        .entry k(.param .u64 out) .reqntid 128 {{ .shared .align 128 .b8 ones[4096];
        .reg .b32 %t, %x, %w, %stage, %i, %s<4>; .reg .b64 %a, %d<2>; .reg .pred %p;
        mov.u32 %t, %tid.x; mov.u32 %x, ones; mad.lo.u32 %x, %t, 16, %x; mov.u32 %w, 0x01010101;
        st.shared.v4.u32 [%x], {{%w, %w, %w, %w}}; st.shared.v4.u32 [%x+2048], {{%w, %w, %w, %w}};
        fence.proxy.async; bar.sync 0; mov.u32 %stage, 0; mov.u32 %i, 0;
        again: add.u32 %stage, %stage, 1; setp.gt.u32 %p, %stage, 1; selp.u32 %stage, 0, %stage, %p;
        shr.u32 %w, %t, 5; shfl.sync.idx.b32 %w, %w, 0, 31, -1; shr.u32 %w, %w, 2;
        mov.u32 %x, ones; mad.lo.u32 %x, %stage, 128, %x; add.u32 %x, %x, %w; bfe.u32 %x, %x, 4, 14;
        cvt.u64.u32 %d0, %x; or.b64 %d0, %d0, 0x1000080000; add.u64 %d1, %d0, 8;
        setp.ne.u32 %p, %i, 0; wgmma.fence.sync.aligned;
        {product} {{%s0, %s1, %s2, %s3}}, %d0, %d1, %p; {product} {{%s0, %s1, %s2, %s3}}, %d1, %d0, 1;
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
        st.shared.u32 [ones+4092], %s0;
        add.u32 %i, %i, 1; setp.lt.u32 %p, %i, 5; @%p bra again;
        ld.param.u64 %a, [out]; st.global.u32 [%a], %s3; }}"
    ));
    let body = last_loop(&code);
    assert_eq!([Opcode::Igmma, Opcode::R2ur, Opcode::Shfl].map(|it| count(body, it)), [2, 0, 0]);
    // The store still reads an accumulator when the next round starts, and only the arrival may wait.
    assert!(body.iter().all(|it| it.opcode != Opcode::Igmma || it.control.wait_mask == 0));
}

#[test]
fn a_rotation_written_as_a_sum_needs_no_carry() {
    let (mut body, mut value) = (String::new(), 0x8000_1234_9abc_def1_u64);
    for count in 1..64 {
        let rest = 64 - count;
        writeln!(body, "shl.b64 %l, %x, {count}; shr.b64 %r, %x, {rest}; add.u64 %l, %l, %r;")
            .unwrap();
        writeln!(body, "xor.b64 %x, %l, {count};").unwrap();
        value = value.rotate_left(count) ^ u64::from(count);
    }
    let (low, high) = (value as u32, value >> 32);
    let (_, code) = compile(&format!(
        "// k<<<1,1>>>(out) given u32: 0x9abcdef1 0x80001234; writes u32: {low} {high}\n{HEADER}
        .entry k(.param .u64 out) {{ .reg .b64 %a, %x, %l, %r; ld.param.u64 %a, [out];
        ld.global.u64 %x, [%a]; {body} st.global.u64 [%a], %x; }}"
    ));
    assert!(code.iter().all(|instruction| !instruction.mods.has(sass::mods::Extended)));
}

#[test]
fn a_kernel_just_over_64_registers_is_held_to_them() {
    let each = |line: fn(u32) -> String| (0..62).map(line).collect::<String>();
    let loads = each(|at| format!("ld.volatile.shared.u32 %r{at}, [seed];"));
    let stores = each(|at| format!("st.volatile.shared.u32 [seed], %r{at};"));
    let (output, _) = compile(&format!(
        "// k<<<1,1>>>(out) given u32: 7; writes u32: 7\n{HEADER}
        .entry k(.param .u64 out) {{ .shared .b32 seed; .reg .b32 %r<62>, %v; .reg .b64 %a;
        ld.param.u64 %a, [out]; ld.volatile.global.u32 %v, [%a]; st.volatile.shared.u32 [seed], %v;
        {loads} {stores} st.global.u32 [%a], %r0; }}"
    ));
    assert_eq!(output.kernels[0].registers, 64);
}

#[test]
fn logic_tests_its_own_result() {
    let (_, code) = compile(&format!(
        "// k<<<1,6>>>(out) writes u32: 5 16 6 16 5 16\n{HEADER}
        .entry k(.param .u64 out) {{ .reg .b32 %t, %low, %odd, %r; .reg .b64 %a; .reg .pred %p, %q;
        mov.u32 %t, %tid.x; and.b32 %low, %t, 3; setp.eq.u32 %p, %low, 0; selp.u32 %r, 5, 6, %p;
        xor.b32 %odd, %t, 8; and.b32 %odd, %odd, 1; setp.ne.u32 %q, %odd, 0; @%q add.u32 %r, %r, 10;
        ld.param.u64 %a, [out]; mad.wide.u32 %a, %t, 4, %a; st.global.u32 [%a], %r; }}"
    ));
    assert_eq!(count(&code, Opcode::Isetp), 0);
}

#[test]
fn an_address_is_made_again_from_an_index_that_is_kept_anyway() {
    let lines = |line: &dyn Fn(u32) -> String| String::from_iter((0..44).map(line));
    let first = lines(&|at| {
        format!(
            "ld.volatile.shared.u32 %i{at}, [table]; mad.lo.u32 %p{at}, %i{at}, 12, %base;
            st.volatile.shared.u32 [%p{at}+4], {at};"
        )
    });
    let second = lines(&|at| {
        format!("ld.volatile.shared.u32 %v, [%p{at}+4]; mad.lo.u32 %sum, %v, %i{at}, %sum;")
    });
    let (output, _) = compile(&format!(
        "// k<<<1,1>>>(out) writes u32: 3784\n{HEADER}
        .entry k(.param .u64 out) .maxntid 384 {{ .shared .b32 table[16];
        .reg .b32 %i<44>, %p<44>, %v, %sum, %base, %t; .reg .b64 %a; .reg .pred %late;
        mov.u32 %base, table; mov.u32 %sum, 0; st.volatile.shared.u32 [table], 2; {first}
        mov.u32 %t, %tid.x; wait: bar.sync 0; add.u32 %t, %t, 1; setp.lt.u32 %late, %t, 3;
        @%late bra wait; {second} ld.param.u64 %a, [out]; st.global.u32 [%a], %sum; }}"
    ));
    assert!(output.kernels[0].registers <= 80, "{}", output.kernels[0].registers);
}

#[test]
fn nothing_waits_between_an_arrival_and_its_products() {
    let Some(shared) = testkit::shared_folder() else { return };
    let ptx = std::fs::read(shared.join("judge/cases/triton_matmul_fp8/kernel.ptx")).unwrap();
    let mut options = Options::default();
    options.arch = Arch::SM_90A;
    let code = decode(&warpsmith::compile(ptx, &options).unwrap());
    let runs = code.split(|it| it.opcode == Opcode::WarpgroupArrive).skip(1);
    for run in runs {
        let end = run.iter().position(|it| it.mods.has(sass::mods::EndsGroup)).unwrap();
        assert_eq!(run[0].opcode, Opcode::Qgmma);
        assert!(run[..end].iter().all(|it| it.control.wait_mask == 0));
    }
    assert!(count(&code, Opcode::WarpgroupArrive) > 0);
}

#[test]
fn masks_are_made_when_they_are_needed() {
    let lines = |line: fn(u32) -> String| String::from_iter((0..12).map(line));
    let masks = lines(|at| format!("setp.gt.u32 %p{at}, %n, {at};"));
    let stores = lines(|at| format!("@%p{at} st.volatile.global.u32 [%a], {};", 100 + at));
    let (_, code) = compile(&format!(
        "// k<<<1,1>>>(out) given u32: 9; writes u32: 108\n{HEADER}
        .entry k(.param .u64 out) {{ .reg .b32 %n; .reg .b64 %a; .reg .pred %p<12>;
        ld.param.u64 %a, [out]; ld.volatile.global.u32 %n, [%a]; {masks} {stores} }}"
    ));
    assert_eq!([Opcode::Isetp, Opcode::Sel].map(|it| count(&code, it)), [12, 0]);
}

#[test]
fn the_time_of_wide_products_is_shared_and_used() {
    let Some(shared) = testkit::shared_folder() else { return };
    let ptx = std::fs::read(shared.join("judge/cases/triton_matmul_fp16/kernel.ptx")).unwrap();
    let mut options = Options::default();
    options.arch = Arch::SM_90A;
    let code = decode(&warpsmith::compile(ptx, &options).unwrap());
    let runs: Vec<_> = code.split_inclusive(|it| it.opcode == Opcode::Hgmma).collect();
    let cycles =
        |run: &[Instruction]| run.iter().map(|it| u32::from(it.control.stall)).sum::<u32>();
    for pair in runs[..4].windows(2) {
        let gap = cycles(&pair[0][pair[0].len() - 1..]) + cycles(&pair[1][..pair[1].len() - 1]);
        assert_eq!(gap, 28);
    }
    // The addresses of the results are ready before the last products are.
    let last_wait = code.iter().rposition(|it| it.opcode == Opcode::WarpgroupDepbar).unwrap();
    assert_eq!(count(&code[last_wait..], Opcode::ImadWide), 0);
}

#[test]
fn addresses_beside_warpgroup_products_need_no_wide_multiplication() {
    let Some(shared) = testkit::shared_folder() else { return };
    for case in ["matmul_fp8", "matmul_fp16", "matmul_bf16", "flash_attention"] {
        let path = shared.join(format!("judge/cases/triton_{case}/kernel.ptx"));
        let mut options = Options::default();
        options.arch = Arch::SM_90A;
        let code = decode(&warpsmith::compile(std::fs::read(path).unwrap(), &options).unwrap());
        assert!(count(last_loop(&code), Opcode::Ldgsts) > 0, "{case}");
        assert_eq!(count(last_loop(&code), Opcode::ImadWide), 0, "{case}");
    }
}

#[test]
fn scaling_by_shifts_keeps_signs_and_carries() {
    let (start, indices) = (0x1_ffff_fff0u64, [-3i32, 0x7fff_ffff, i32::MIN]);
    for (ty, shift) in
        ["s32", "u32"].into_iter().flat_map(|ty| [0, 1, 17, 30, 31].map(|at| (ty, at)))
    {
        let widen = |it: i32| if ty == "s32" { i64::from(it) } else { i64::from(it as u32) };
        let factor = widen(1 << shift);
        let step = |sum: u64, it| sum.wrapping_add(widen(it).wrapping_mul(factor) as u64);
        let sum = indices.into_iter().fold(start, step);
        let given = indices.map(|it| (it as u32).to_string()).join(" ");
        let (_, code) = compile(&format!(
            "// k<<<1,32>>>(out) given u32: {given} 0; writes u32: {} {} 0 0\n{HEADER}
            .entry k(.param .u64 out) {{ .reg .b32 %i, %z, %c<2>; .reg .b64 %a, %at, %end, %sum;
            .reg .pred %p; ld.param.u64 %a, [out]; ld.global.u32 %z, [%a+12]; mov.u32 %c0, 0;
            mov.u32 %c1, 0; mov.u64 %at, %a; add.u64 %end, %a, 12; mov.u64 %sum, {start};
            again: .pragma \"nounroll\"; ld.global.u32 %i, [%at]; mad.wide.{ty} %sum, %i, {factor}, %sum;
            mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {{%c0, %c1}}, {{%z, %z}}, {{%z}}, {{%c0, %c1}};
            add.u64 %at, %at, 4; setp.ne.u64 %p, %at, %end; @%p bra again;
            bar.sync 0; st.global.u64 [%a], %sum; st.global.v2.u32 [%a+8], {{%c0, %c1}}; }}",
            sum as u32,
            sum >> 32
        ));
        let multiplies = count(last_loop(&code), Opcode::ImadWide);
        assert!(multiplies == 0 || shift == 31, "{ty} by {factor}");
    }
}

#[test]
fn a_bulk_copy_takes_turns_unless_one_thread_is_alone() {
    let elect = "elect.sync _|%q, -1;";
    let cases = [
        (format!("{elect} @!%q bra done;"), 1, true),
        (format!("{elect} @!%q exit;"), 1, true),
        (format!("{elect} setp.lt.u32 %p, %l, 9; and.pred %p, %p, %q; @!%p bra done;"), 1, true),
        ("setp.ne.u32 %p, %l, 3; @%p bra done;".into(), 1, true),
        (format!("{elect} @%q bra done;"), 31, false),
        (format!("{elect} setp.eq.u32 %p, %l, 9; or.pred %p, %p, %q; @!%p bra done;"), 2, false),
        ("setp.eq.u32 %p, %l, 3; @%p bra done;".into(), 31, false),
        // With another shape of block, rows could share the warp.
        ("mov.u32 %r, %tid.x; setp.ne.u32 %p, %r, 0; @%p bra done;".into(), 1, false),
        (
            "setp.eq.u32 %p, %l, 3; @%p bra copy; nanosleep.u32 1;
            setp.ne.u32 %p, %l, 4; @%p bra done; copy:"
                .into(),
            2,
            false,
        ),
        (
            "shr.u32 %r, %l, 4; shl.b32 %r, %r, 4; shl.b32 %r, 0xffff, %r;
            elect.sync _|%q, %r; @!%q bra done;"
                .into(),
            2,
            false,
        ),
    ];
    for (filter, copies, is_alone) in cases {
        let (_, code) = compile(&format!(
            "// k<<<1,32>>>(out) given u32: 0 0 0 0; writes u32: {copies} {copies} {copies} {copies}
            {HEADER} .entry k(.param .u64 out) {{ .shared .align 16 .b32 ones[4];
            .reg .b32 %l, %r; .reg .b64 %a; .reg .pred %p, %q; mov.u32 %l, %laneid;
            st.shared.v4.u32 [ones], {{1, 1, 1, 1}}; fence.proxy.async; bar.sync 0; {filter}
            ld.param.u64 %a, [out];
            cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%a], [ones], 16;
            cp.async.bulk.commit_group; cp.async.bulk.wait_group 0; done: ret; }}"
        ));
        assert_eq!(count(&code, Opcode::Elect) == 0, is_alone, "{filter}");
    }
}

#[test]
fn a_lone_threads_copy_takes_its_operands_after_the_others_have_left() {
    let (_, code) = compile(&format!(
        "// k<<<1,32>>>(out) given u32: 0 0 0 0 0 0 0 0; writes u32: 0 0 0 0 3 3 3 3\n{HEADER}
        .entry k(.param .u64 out) {{ .shared .align 16 .b32 lanes[128];
        .reg .b32 %l, %from, %half; .reg .b64 %a; .reg .pred %p;
        mov.u32 %l, %laneid; mov.u32 %from, lanes; mad.lo.u32 %from, %l, 16, %from;
        ld.param.u64 %a, [out]; and.b32 %half, %l, 1; mad.wide.u32 %a, %half, 16, %a;
        st.shared.v4.u32 [%from], {{%l, %l, %l, %l}}; fence.proxy.async; bar.sync 0;
        setp.ne.u32 %p, %l, 3; @%p exit;
        cp.async.bulk.global.shared::cta.bulk_group [%a], [%from], 16;
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;
        }}"
    ));
    assert_eq!(count(&code, Opcode::Elect), 0);
}

#[test]
fn a_wait_that_ends_at_once_neither_yields_nor_sleeps() {
    let (_, code) = compile(&format!(
        "// k<<<1,2>>>(out) writes u32: 7\n{HEADER}
        .entry k(.param .u64 out) {{ .shared .align 8 .b64 gate; .shared .b32 word;
        .reg .b32 %t; .reg .b64 %a; .reg .pred %p; mov.u32 %t, %tid.x; setp.eq.u32 %p, %t, 0;
        @%p mbarrier.init.shared.b64 [gate], 1; bar.sync 0; @!%p bra give;
        wait: mbarrier.try_wait.parity.shared.b64 %p, [gate], 0, 1000; @!%p bra wait;
        ld.shared.u32 %t, [word]; ld.param.u64 %a, [out]; st.global.u32 [%a], %t; ret;
        give: st.shared.u32 [word], 7; mbarrier.arrive.shared.b64 _, [gate]; }}"
    ));
    let last_exit = code.iter().rposition(|it| it.opcode == Opcode::Exit).unwrap();
    for slow in [Opcode::Yield, Opcode::Nanosleep] {
        assert_eq!((count(&code[..last_exit], slow), count(&code, slow)), (0, 1), "{slow:?}");
    }
}

/// One thread reads `given` as `%r0` and `%r1`, and writes `%r2`.
fn of_two_words(given: &str, body: &str, result: u32) -> Vec<Instruction> {
    let (_, code) = compile(&format!(
        "// k<<<1,1>>>(out) given u32: {given}; writes u32: {result}\n{HEADER}
        .entry k(.param .u64 out) {{ .reg .b32 %r<4>; .reg .b64 %a; .reg .pred %p<4>;
        ld.param.u64 %a, [out]; ld.global.v2.b32 {{%r0, %r1}}, [%a];
        {body} st.global.b32 [%a], %r2; }}"
    ));
    code
}

#[test]
fn a_floor_that_becomes_an_integer_is_one_conversion() {
    let body = "cvt.rmi.f32.f32 %r3, %r0; cvt.rzi.s32.f32 %r2, %r3;";
    let code = of_two_words("0xc0200000 0", body, -3i32 as u32);
    assert_eq!([Opcode::Frnd, Opcode::F2i].map(|it| count(&code, it)), [0, 1]);
    // The floor decides whether a subnormal counts.
    of_two_words("0x80000001 0", &body.replace("rzi", "rzi.ftz"), u32::MAX);
    of_two_words("0x80000001 0", &body.replace("rmi", "rmi.ftz"), 0);
}

#[test]
fn arithmetic_clamps_its_own_result() {
    let body = "mul.rn.f32 %r3, %r0, %r1; cvt.sat.f32.f32 %r2, %r3;";
    let code = of_two_words("0x40000000 0x40000000", body, 0x3f80_0000);
    assert_eq!([Opcode::Fmul, Opcode::Fadd].map(|it| count(&code, it)), [1, 0]);
}

#[test]
fn a_condition_is_counted_as_a_carry() {
    let body = "setp.lt.u32 %p0, %r0, %r1; selp.u32 %r3, 1, 0, %p0; add.u32 %r2, %r1, %r3;";
    assert_eq!(count(&of_two_words("3 7", body, 8), Opcode::Sel), 0);
    of_two_words("9 7", body, 7);
}

#[test]
fn a_sum_with_zero_carries_nothing() {
    let body = "add.cc.u32 %r2, %r0, 0; addc.cc.u32 %r3, %r1, %r0; addc.u32 %r2, %r3, 0;";
    let code = of_two_words("4294967295 3", body, 3);
    assert!(count(&code, Opcode::Iadd3) <= 2);
}

#[test]
fn a_run_of_selects_uses_both_pipes() {
    let tests = (0..4).map(|at| format!("setp.gt.u32 %p{at}, %r0, {at};"));
    let step = |at| format!("selp.u32 %r1, %r1, {at}, %p{}; xor.b32 %r1, %r1, %r0;", at % 4);
    let steps = String::from_iter(tests.chain((0..16).map(step)));
    let code = of_two_words("3 7", &(steps + "mov.b32 %r2, %r1;"), 15 ^ 3);
    assert!(count(&code, Opcode::Sel) <= 8, "{code:?}");
}

#[test]
fn a_load_does_not_wait_for_what_shares_a_scoreboard_with_the_last_rounds_store() {
    let code = of_two_words(
        "3 0",
        ".shared .b32 s; mov.b32 %r2, 0; again: .pragma \"nounroll\"; brev.b32 %r3, %r0;
        ld.volatile.global.b32 %r1, [%a]; add.u32 %r2, %r2, %r3; st.volatile.shared.b32 [s], %r1;
        sub.u32 %r0, %r0, 1; setp.ne.u32 %p0, %r0, 0; @%p0 bra again;",
        0x8000_0000,
    );
    let control = |opcode| last_loop(&code).iter().find(|it| it.opcode == opcode).unwrap().control;
    let reversal = control(Opcode::Brev).write_scoreboard.unwrap();
    assert_eq!(control(Opcode::Ldg).wait_mask >> reversal & 1, 0);
}

#[test]
fn a_kernel_has_the_same_code_alone_as_among_others() {
    let kernel = |at: u32| {
        let steps = "mad.lo.u32 %r, %r, %r, 7;".repeat(1 + at as usize);
        format!(
            ".entry k{at}(.param .u64 out) .maxnreg {} {{ .reg .b32 %r; .reg .b64 %a;
            ld.param.u64 %a, [out]; ld.global.u32 %r, [%a]; {steps} st.global.u32 [%a], %r; }}",
            24 + 8 * at
        )
    };
    let kernels = |text: String| {
        let mut options = Options::default();
        options.arch = Arch::SM_90A;
        let output = warpsmith::compile(format!("{HEADER}{text}"), &options).unwrap();
        let all = cubin::read(&output.cubin).unwrap().kernels.into_iter();
        all.map(|it| (it.name, it.max_registers, it.code)).collect::<Vec<_>>()
    };
    let alone: Vec<_> = (0..5).map(kernel).flat_map(kernels).collect();
    assert_eq!(kernels((0..5).map(kernel).collect()), alone);
}

/// Loads words of 7 before a product of zeros whose A is in registers, and adds all up after it.
fn loads_around_product(between: &str) -> Vec<Instruction> {
    let list = |name: &str, range: std::ops::Range<u32>| {
        range.map(|at| format!("%{name}{at}")).collect::<Vec<_>>().join(",")
    };
    let load = |at: u32| {
        format!("ld.shared.v4.b32 {{{}}}, [s+{}];", list("r", 4 * at..4 * at + 4), 16 * at)
    };
    let loads = String::from_iter((0..6).map(load));
    let add = |at| format!("mad.lo.u32 %sum, %r{}, %t, %sum; xor.b32 %sum, %sum, %c{at};", at % 24);
    let (sums, accumulator) = (String::from_iter((0..32).map(add)), list("c", 0..32));
    let (_, code) = compile(&format!(
        "// k<<<1,128>>>(out) writes u32: 0 224 448\n{HEADER}
        .entry k(.param .u64 out) .maxnreg 64 {{
        .shared .align 16 .b32 s[128]; .shared .align 128 .b8 b[2048];
        .reg .b32 %r<24>, %c<32>, %f<4>, %t, %at, %sum; .reg .b64 %a, %b; .reg .pred %p;
        mov.u32 %t, %tid.x; mov.u32 %at, s; mad.lo.u32 %at, %t, 4, %at; st.shared.u32 [%at], 7;
        mov.u32 %at, b; mad.lo.u32 %at, %t, 16, %at; st.shared.v4.u32 [%at], {{0, 0, 0, 0}};
        fence.proxy.async; bar.sync 0; ld.volatile.shared.v4.b32 {{%f0, %f1, %f2, %f3}}, [%at];
        mov.u64 %b, b; and.b64 %b, %b, 0x3ffff; shr.u64 %b, %b, 4; {loads} {between}
        wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16
            {{{accumulator}}}, {{%f0, %f1, %f2, %f3}}, %b, 0, 1, 1, 0;
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; mov.u32 %sum, 0; {sums}
        ld.param.u64 %a, [out]; mad.wide.u32 %a, %t, 4, %a;
        setp.lt.u32 %p, %t, 3; @%p st.global.u32 [%a], %sum; }}"
    ));
    code
}

#[test]
fn loads_make_way_for_a_product_but_pass_no_barrier() {
    let late_loads = |between| {
        let code = loads_around_product(between);
        let wait = code.iter().position(|it| it.opcode == Opcode::WarpgroupDepbar).unwrap();
        count(&code[wait..], Opcode::Lds)
    };
    assert_eq!(late_loads(""), 6);
    assert_eq!(late_loads("bar.sync 0; st.shared.u32 [s], 9;"), 0);
}

#[test]
fn a_load_starts_before_a_branch_only_if_nothing_there_can_matter_to_it() {
    let work = "mul.lo.u32 %r0, %r0, %r0; xor.b32 %r0, %r0, %r1;".repeat(12);
    let cases = [
        ("", "", 5, true),
        (".nc", "st.global.u32 [%a+4], 9;", 5, true),
        ("", "st.global.u32 [%a+8], 9;", 9, false),
        (".nc", "setp.eq.u32 %p1, %r1, 7; @%p1 exit;", 5, false),
        (".nc", "membar.gl;", 5, false),
        (".nc", "again: add.u32 %r1, %r1, 1; setp.lt.u32 %p1, %r1, 9; @%p1 bra again;", 5, false),
    ];
    for (cache, between, loaded, is_early) in cases {
        let body = format!(
            "setp.ne.u32 %p0, %r0, 0; @%p0 bra join; {work} {between}
            join: ld.global{cache}.u32 %r2, [%a+8]; add.u32 %r2, %r2, %r0;"
        );
        let code = of_two_words("0 0 5", &body, loaded);
        let branch = code.iter().position(|it| it.opcode == Opcode::Bra).unwrap();
        assert_eq!(count(&code[branch..], Opcode::Ldg) == 0, is_early, "{between}");
    }
}
