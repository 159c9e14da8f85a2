//! Each planted hazard is caught, and its nearest safe neighbour is not.

use sass::Opcode::*;

use super::*;

#[track_caller]
fn assert_hazard(body: &[Instruction], words: &str) {
    assert_fails(32, body, ErrorKind::Hazard, words);
}

/// The first instruction of `body` needs exactly `cycles` of stall.
#[track_caller]
fn assert_needs(cycles: u8, mut body: Vec<Instruction>) {
    body[0].control.stall = cycles;
    run(32, &body).unwrap();
    body[0].control.stall -= 1;
    assert!(run(32, &body).is_err_and(|error| error.kind == ErrorKind::Hazard));
}

fn shared_load(dst: Operand) -> Instruction {
    op(Lds, &[dst], &[RZ, Operand::URZ, imm(0x400)])
}

#[test]
fn fixed_latencies_are_enforced() {
    let uniform = Operand::ureg(8);
    let uniform_add = op(Uiadd3, &[uniform], &[uniform, imm(1), Operand::URZ]);
    let double = op(Dadd, &[r(6)], &[r(8), r(8)]);
    let compare = test(p(0), THREAD, Compare::Lt, 5);
    assert_needs(4, vec![mov(r(6), RZ), add(r(7), r(6), RZ)]);
    assert_needs(5, vec![mov(r(6), RZ), op(Fadd, &[r(7)], &[r(6), RZ])]);
    assert_needs(5, vec![mov(r(6), RZ), store(r(6))]);
    assert_needs(10, vec![double.clone(), mov(r(8), r(7))]);
    assert_needs(6, vec![double, mov(r(7), RZ)]);
    assert_needs(4, vec![compare.clone(), op(Sel, &[r(6)], &[RZ, RZ, p(0)])]);
    assert_needs(13, vec![compare, mov(r(6), RZ).when(p(0))]);
    assert_needs(6, vec![uniform_add, mov(r(6), uniform)]);
    assert_needs(
        3,
        vec![op(Upopc, &[Operand::ureg(9)], &[uniform]), op(Umov, &[uniform], &[imm(0)])],
    );
}

#[test]
fn a_report_names_both_instructions_and_the_register() {
    let body = [mov(r(6), RZ).stall(2), mov(r(7), r(6))];
    assert_hazard(&body, "`/*0060*/ MOV R7, R6`: reads R6 2 cycles after `/*0050*/ MOV R6, RZ`");
}

#[test]
fn results_need_their_scoreboard() {
    assert_hazard(&[load(r(6), 0), mov(r(7), r(6)).no_wait()], "nothing waited for scoreboard 0");
    assert_hazard(&[load(r(6), 0), mov(r(6), RZ).no_wait()], "overwrites R6");
    assert_hazard(&[load(r(6), 0).stall(1), mov(r(7), r(6))], "came too soon");
    assert_needs(2, vec![load(r(6), 0), mov(r(7), r(6))]);
}

#[test]
fn sources_need_their_scoreboard() {
    assert_hazard(&[store(r(6)), mov(r(6), RZ).no_wait()], "has read it");
    assert_hazard(&[load(r(6), 0), mov(r(3), RZ).no_wait()], "overwrites R3");
}

#[test]
fn shared_loads_finish_in_order_but_global_ones_do_not() {
    let unmarked = |load: Instruction| load.edit(|i| i.control.write_scoreboard = None);
    run(32, &[unmarked(shared_load(r(6))), shared_load(r(7)), mov(r(8), r(6))]).unwrap();
    assert_hazard(&[shared_load(r(7)), unmarked(shared_load(r(6))), mov(r(8), r(6))], "R6");
    assert_hazard(&[unmarked(load(r(6), 0)), load(r(7), 0), mov(r(8), r(6))], "no scoreboard");
}

#[test]
fn depbar_lets_the_newest_stay_outstanding() {
    let body = |register| {
        let wait = op(Depbar, &[], &[imm(0), imm(1)]);
        [shared_load(r(6)), shared_load(r(7)), wait, mov(r(8), register)].map(Edit::no_wait)
    };
    run(32, &body(r(6))).unwrap();
    assert_hazard(&body(r(7)), "reads R7");
}

#[test]
fn hazards_cross_back_edges_and_joins() {
    let round = [
        add(r(7), r(6), RZ).no_wait(),
        add(RESULT, RESULT, imm(1)),
        test(p(0), RESULT, Compare::Lt, 2),
        load(r(6), 0),
        bra(-5).when(p(0)).no_wait(),
    ];
    assert_hazard(&round, "reads R6");
    // Only the threads that do not skip the NOP wait for the load.
    let barrier = Operand::barrier(0);
    let diamond = [
        test(p(0), THREAD, Compare::Lt, 5),
        op(Bssy, &[], &[barrier, skip(4)]),
        load(r(6), 0),
        bra(1).when(p(0)).no_wait(),
        op(Nop, &[], &[]),
        op(Bsync, &[], &[barrier]).no_wait(),
        mov(r(7), r(6)).no_wait(),
    ];
    assert_hazard(&diamond, "reads R6");
}

#[test]
fn different_threads_do_not_clash() {
    let body = [
        test(p(0), THREAD, Compare::Lt, 5),
        load(RESULT, 0).when(p(0)),
        mov(RESULT, imm(9)).when(p(0).negated()).no_wait(),
    ];
    assert_gives(32, &body, |thread| if thread < 5 { 0 } else { 9 });
}

#[test]
fn a_kept_operand_must_not_be_overwritten() {
    let keeping = |dst| {
        add(dst, r(6), RZ).stall(6).edit(|i| (i.control.reuse, i.control.keep_warp) = (1, true))
    };
    run(32, &[keeping(r(7)), add(r(8), r(6), RZ)]).unwrap();
    assert_hazard(&[keeping(r(6)), add(r(8), r(6), RZ)], "may reuse the R6");
}
