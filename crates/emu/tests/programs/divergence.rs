//! A diverged warp runs split, and comes together only when told to.

use sass::Opcode::*;
use sass::mods::{AtomOp, BarMode, Collective, Order, Scope, ShflMode, VoteMode};

use super::*;

const B0: Operand = Operand::barrier(0);
const LOW_LANES: u32 = 0xff;

/// Threads 0 to 7 skip a NOP; then `rest` runs. B0 holds the whole warp.
fn after_split(rest: &[Instruction]) -> Vec<Instruction> {
    let split = [
        test(p(0), THREAD, Compare::Lt, 8),
        op(Bssy, &[], &[B0, skip(3)]),
        bra(1).when(p(0)),
        op(Nop, &[], &[]),
    ];
    [&split, rest].concat()
}

fn ballot() -> Instruction {
    op(Vote, &[RESULT], &[Operand::PT]).with(VoteMode::Any)
}

fn bsync() -> Instruction {
    op(Bsync, &[], &[B0])
}

fn sync_warp() -> Instruction {
    op(Warpsync, &[], &[imm(u32::MAX)])
}

fn sync_block(barrier: u32) -> Instruction {
    op(Bar, &[], &[imm(barrier)])
}

fn own_side(thread: u32) -> u32 {
    if thread < 8 { LOW_LANES } else { !LOW_LANES }
}

#[test]
fn meeting_at_an_address_does_not_converge() {
    assert_gives(32, &after_split(&[ballot()]), own_side);
    assert_gives(32, &after_split(&[bsync(), ballot()]), |_| u32::MAX);
    assert_gives(32, &after_split(&[sync_warp(), ballot()]), |_| u32::MAX);
}

#[test]
fn threads_that_break_or_exit_are_not_waited_for() {
    let leave =
        [op(Break, &[], &[B0]).when(p(0)), bra(1).when(p(0)), bsync(), sync_warp(), ballot()];
    assert_gives(32, &after_split(&leave), |_| u32::MAX);
    assert_fails(32, &after_split(&leave[1..]), ErrorKind::Deadlock, "BSYNC B0");
    let exit = [op(Exit, &[], &[]).when(p(0)), bsync(), ballot()];
    assert_gives(32, &after_split(&exit), |thread| if thread < 8 { 0 } else { !LOW_LANES });
}

#[test]
fn a_shuffle_cannot_reach_the_other_side() {
    let shuffle = op(Shfl, &[RESULT], &[THREAD, imm(8), imm(31)]).with(ShflMode::Bfly);
    assert_gives(32, &after_split(&[bsync(), shuffle.clone()]), |thread| thread ^ 8);
    let results = run(32, &after_split(&[shuffle])).unwrap();
    assert!(results[..16].iter().all(|&value| value > 31) && results[16] == 24);
}

#[test]
fn a_collective_joins_threads_from_two_places() {
    let collective = |bonus| {
        let start = op(Warpsync, &[], &[r(6), skip(2)]).with(Collective);
        [start, ballot(), op(Endcollective, &[], &[]), add(RESULT, RESULT, imm(bonus))]
    };
    let start = [mov(r(6), imm(u32::MAX)), test(p(0), THREAD, Compare::Lt, 8), bra(5).when(p(0))];
    let body = [&start[..], &collective(11), &[bra(4)], &collective(21)].concat();
    assert_gives(32, &body, |thread| if thread < 8 { 20 } else { 10 });
}

#[test]
fn the_sides_share_the_uniform_registers() {
    let uniform = Operand::ureg(8);
    let rest =
        [op(Voteu, &[uniform], &[Operand::PT]).with(VoteMode::Any), bsync(), mov(RESULT, uniform)];
    let results = run(32, &after_split(&rest)).unwrap();
    assert!(results[0] == results[31] && [LOW_LANES, !LOW_LANES].contains(&results[0]));
    assert_fails(32, &[op(R2ur, &[uniform], &[THREAD])], ErrorKind::Divergence, "lane 1");
}

#[test]
fn a_block_barrier_needs_whole_warps() {
    assert_fails(32, &after_split(&[sync_block(0)]), ErrorKind::Divergence, "without its lanes");
    let split_block =
        [test(p(0), THREAD, Compare::Lt, 32), sync_block(0).when(p(0)), sync_block(1)];
    assert_fails(64, &split_block, ErrorKind::Deadlock, "BAR.SYNC");
}

#[test]
fn warps_see_each_other_only_after_a_barrier() {
    let exchange = |between| {
        [
            op(Imad, &[r(6)], &[THREAD, imm(4), RZ]),
            op(Sts, &[], &[r(6), Operand::URZ, imm(0x400), THREAD]),
            between,
            op(Lds, &[RESULT], &[RZ, Operand::URZ, imm(0x400 + 4 * 63)]),
        ]
    };
    assert_gives(64, &exchange(sync_block(0)), |_| 63);
    assert_ne!(run(64, &exchange(op(Nop, &[], &[]))).unwrap()[0], 63);
}

#[test]
fn a_barrier_counts_votes() {
    let count = op(Bar, &[], &[imm(0), imm(0), p(0)]).with(BarMode::RedPopc);
    assert_gives(
        70,
        &[test(p(0), THREAD, Compare::Ge, 20), count, op(B2r, &[RESULT], &[])],
        |_| 50,
    );
}

#[test]
fn a_spin_lock_needs_yield() {
    let exchange = |dst, value| {
        let atomic = op(Atomg, &[dst], &[r(8), DESCRIPTOR, imm(0), value]);
        atomic.with(AtomOp::Exch).with(Order::Strong).with(Scope::Gpu)
    };
    let lock = |in_loop| {
        [
            op(Ldc, &[r(8)], &[RZ, Operand::constant(0, abi::PARAMETER_BASE)]).with(Width::B64),
            mov(r(6), imm(1)),
            op(Bssy, &[], &[B0, skip(5)]),
            op(in_loop, &[], &[]),
            exchange(r(7), r(6)),
            test(p(0), r(7), Compare::Ne, 0),
            bra(-4).when(p(0)),
            bsync(),
            exchange(r(7), RZ),
            sync_warp(),
            mov(RESULT, r(7)),
        ]
    };
    assert_gives(32, &lock(Yield), |_| 1);
    assert_fails(32, &lock(Nop), ErrorKind::Runaway, "50000");
}
