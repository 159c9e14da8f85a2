//! Hand-built code: each planted hazard is caught, and its nearest safe neighbour is not.

use sass::Opcode::{self, *};
use sass::{Control, Instruction, Mods, Operand, sm90};

const RZ: Operand = Operand::RZ;
const P0: Operand = Operand::pred(0);

const fn r(number: u8) -> Operand {
    Operand::reg(number)
}

fn op(opcode: Opcode, dsts: &[Operand], srcs: &[Operand]) -> Instruction {
    let control = Control { stall: 15, ..Control::default() };
    Instruction { control, ..Instruction::new(opcode, Mods::NONE, dsts, srcs) }
}

fn with(mut instruction: Instruction, edit: impl FnOnce(&mut Control)) -> Instruction {
    edit(&mut instruction.control);
    instruction
}

fn when(guard: Operand, instruction: Instruction) -> Instruction {
    Instruction { guard, ..instruction }
}

fn mov(dst: Operand, src: Operand) -> Instruction {
    op(Mov, &[dst], &[src])
}

fn load(opcode: Opcode, dst: Operand, board: Option<u8>) -> Instruction {
    with(op(opcode, &[dst], &[r(2), Operand::URZ, Operand::imm(0)]), |c| c.write_scoreboard = board)
}

fn wait() -> Instruction {
    with(op(Nop, &[], &[]), |control| control.wait_mask = 1)
}

fn jump(opcode: Opcode, instructions: i64) -> Instruction {
    op(opcode, &[], &[Operand::target(16 * instructions)])
}

fn verdict(body: &[Instruction]) -> Result<(), String> {
    let exit = op(Exit, &[], &[]);
    let words = body.iter().chain([&exit]).map(|instruction| sm90::encode(instruction).unwrap());
    let code = words.flat_map(u128::to_le_bytes).collect();
    let kernel = cubin::Kernel { name: "k".into(), code, ..Default::default() };
    warpsmith_hazard::check_kernel(sass::Chip::Sm90, &kernel).map_err(|hazard| hazard.to_string())
}

/// `body` is safe, but not once `plant` has changed it.
#[track_caller]
fn assert_caught(body: &[Instruction], words: &str, plant: impl FnOnce(&mut [Instruction])) {
    assert_eq!(verdict(body), Ok(()));
    let mut body = body.to_vec();
    plant(&mut body);
    let message = verdict(&body).unwrap_err();
    assert!(message.contains(words), "{message}");
}

#[test]
fn stalls_count_along_the_shortest_path() {
    let short = |instruction| with(instruction, |control| control.stall = 5);
    let add = op(Dadd, &[r(6)], &[r(8), r(8)]);
    let body = [short(add), short(when(P0, jump(Bra, 1))), op(Nop, &[], &[]), mov(r(4), r(7))];
    assert_caught(&body, "reads R7 9 cycles after `/*0000*/ DADD", |b| b[1].control.stall = 4);
    let body = [op(Isetp, &[P0], &[r(4), RZ]), when(P0, jump(Bra, -2))];
    assert_caught(&body, "tests P0", |body| body[0].control.stall = 12);
}

#[test]
fn a_wait_is_needed_on_every_path() {
    let body = [load(Ldg, r(6), Some(0)), when(P0, jump(Bra, 0)), wait(), mov(r(4), r(6))];
    assert_caught(&body, "reads R6 with no wait", |body| body[1] = when(P0, jump(Bra, 1)));
    let body = [wait(), mov(r(3), RZ), load(Ldg, r(6), Some(0)), when(P0, jump(Bra, -4))];
    assert_caught(&body, "overwrites R3", |body| body[0].control.wait_mask = 0);
    let body = [load(Ldg, r(6), Some(0)), wait(), mov(r(6), RZ)];
    assert_caught(&body, "overwrites R6", |body| body[0].control.stall = 1);
}

#[test]
fn hazards_cross_calls_and_returns() {
    let ret = op(Ret, &[], &[r(20), Operand::target(0)]);
    let body =
        [jump(Call, 2), mov(r(4), r(6)), op(Exit, &[], &[]), load(Ldg, r(6), Some(0)), wait(), ret];
    assert_caught(&body, "reads R6", |body| body[4].control.wait_mask = 0);
}

#[test]
fn only_shared_loads_finish_in_order() {
    let body = [load(Lds, r(6), None), load(Lds, r(7), Some(0)), wait(), mov(r(4), r(6))];
    assert_caught(&body, "reads R6", |body| body[..2].iter_mut().for_each(|i| i.opcode = Ldg));
    let count = op(Depbar, &[], &[Operand::imm(0), Operand::imm(1)]);
    let body = [load(Lds, r(6), Some(0)), load(Lds, r(7), Some(0)), count, mov(r(4), r(6))];
    assert_caught(&body, "reads R7", |body| body[3] = mov(r(4), r(7)));
}

#[test]
fn opposite_guards_do_not_clash_until_the_predicate_changes() {
    let test = |dst| op(Isetp, &[dst], &[r(4), RZ]);
    let other_side = when(P0.negated(), mov(r(6), RZ));
    let body = [when(P0, load(Ldg, r(6), Some(0))), test(Operand::pred(1)), other_side];
    assert_caught(&body, "overwrites R6", |body| body[1] = test(P0));
}

#[test]
fn a_kept_operand_must_not_be_overwritten() {
    let add = |dst| op(Iadd3, &[dst], &[r(6), RZ, RZ]);
    let keeping = with(add(r(7)), |c| (c.stall, c.reuse, c.keep_warp) = (6, 1, true));
    assert_caught(&[keeping, add(r(8))], "may reuse a kept R6", |body| body[0].dsts[0] = r(6));
}

#[test]
fn code_that_cannot_be_followed_is_refused() {
    assert_caught(&[jump(Bra, 0)], "leads out of the code", |body| body[0] = jump(Bra, -5));
    let indirect = op(Brx, &[], &[r(2), Operand::target(0)]);
    assert_caught(&[jump(Bra, 0)], "no list of targets", |body| body[0] = indirect);
}

#[test]
fn a_product_may_only_repeat_a_wait() {
    let parse = |text| sm90::parse(text, 0, op(Nop, &[], &[]).control, &|_| None).unwrap();
    let product = with(parse("HGMMA.64x8x16.F32 R24, gdesc[UR8], RZ, !UPT"), |c| c.wait_mask = 1);
    let body = [load(Ldg, r(6), Some(0)), parse("WARPGROUP.ARRIVE"), wait(), product];
    assert_caught(&body, "waits for a scoreboard", |body| body[2].control.wait_mask = 0);
}
