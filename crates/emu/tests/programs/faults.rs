//! What would fault on a GPU, or silently go wrong there, is an error.

use sass::Opcode::*;

use super::*;

#[test]
fn accesses_stay_in_bounds_and_aligned() {
    let at = |opcode, offset| op(opcode, &[RESULT], &[RZ, Operand::URZ, imm(offset)]);
    for (access, words) in [
        (load(RESULT, 4), "lane 31: 4 bytes at global"),
        (load(RESULT, -4), "lane 0: 4 bytes at global"),
        (load(RESULT, 2), "not a multiple of 4"),
        (load(RESULT, 0).with(Width::B64), "lane 1: address"),
        (at(Lds, 0x3fc), "shared address 0x3fc"),
        (at(Lds, 0x500), "shared address 0x500"),
        (at(Ldl, 0), "local address 0x0"),
        (mov(RESULT, Operand::constant(3, 0)), "constant bank 3"),
        (op(Umov, &[DESCRIPTOR], &[imm(0)]), "descriptor"),
    ] {
        assert_fails(32, &[access], ErrorKind::Memory, words);
    }
}

#[test]
fn a_lost_carry_in_an_address_faults() {
    let step = [op(Exit, &[], &[]).when(p(0)), add(ADDRESS, ADDRESS, imm(256))];
    let body = [&[test(p(0), THREAD, Compare::Ge, 64)], &step[..]].concat();
    assert_fails(128, &body, ErrorKind::Memory, "outside");
}

#[test]
fn each_thread_has_its_own_stack() {
    let slot = [r(1), Operand::URZ, imm(-4i32 as u32)];
    let body = [
        mov(r(1), Operand::constant(0, abi::STACK_POINTER)),
        op(Stl, &[], &[&slot[..], &[THREAD]].concat()),
        op(Ldl, &[RESULT], &slot),
    ];
    assert_gives(40, &body, |thread| thread);
}

#[test]
fn the_last_two_declared_registers_are_not_the_kernels() {
    run(1, &[mov(r(13), RZ)]).unwrap();
    assert_fails(1, &[mov(r(14), RZ)], ErrorKind::Illegal, "R14 needs 17 registers");
}

#[test]
fn registers_start_as_garbage() {
    let results = run(2, &[mov(RESULT, r(9))]).unwrap();
    assert!(results[0] != 0 && results[0] != results[1]);
}

#[test]
fn control_stays_within_the_kernel() {
    assert_fails(1, &[op(Bpt, &[], &[])], ErrorKind::Trap, "BPT.TRAP");
    assert_fails(1, &[bra(1000)], ErrorKind::Illegal, "not an instruction");
    assert_fails(1, &[bra(2)], ErrorKind::Illegal, "unknown instruction");
    assert_fails(1, &[bra(-1)], ErrorKind::Runaway, "BRA");
    assert_fails(1, &[op(Bar, &[], &[imm(2)])], ErrorKind::Illegal, "barrier 2");
    assert_fails(1025, &[], ErrorKind::Launch, "1025");
}
