//! Each checker passes a small loop, and refuses it with one thing broken.

use ir::{BlockId, File, Function, Kind, Op, Operand, Phi};
use sass::mods::{Compare, Lut};
use sass::{Mods, Opcode};

use super::Checker;
use crate::cfg;
use crate::regalloc::Allocation;

const BODY: BlockId = BlockId(1);
const LATCH: BlockId = BlockId(2);
const ZERO: Operand = Operand::ZERO;

const fn r(number: u32) -> Operand {
    Operand::new(Kind::Gpr, number)
}

fn push(function: &mut Function, block: u32, op: impl Into<Op>, mods: Mods, all: &[Operand]) {
    let op = op.into();
    let (dsts, srcs) = all.split_at(usize::from(op != Op::Branch));
    let inst = function.operands.make(op, mods, dsts, srcs, 0);
    function[BlockId(block)].insts.push(inst);
}

/// A loop that exchanges r2 and r3 in each round.
fn exchanging_loop() -> (Function, cfg::Structure) {
    let mut function = Function { files: vec![File::Gpr; 5], ..Function::default() };
    let done = function.new_value(File::Pred);
    for succs in [&[1][..], &[3, 2], &[1], &[]] {
        let id = function.new_block();
        function[id].succs = succs.iter().map(|&succ| BlockId(succ)).collect();
    }
    push(&mut function, 0, Opcode::Mov, Mods::NONE, &[r(0), Operand::imm(7)]);
    push(&mut function, 0, Opcode::Popc, Mods::NONE, &[r(1), r(0)]);
    push(&mut function, 1, Opcode::Isetp, Mods::of(Compare::Lt), &[done, r(2), r(3)]);
    push(&mut function, 1, Op::Branch, Mods::NONE, &[done]);
    push(&mut function, 3, Opcode::Popc, Mods::NONE, &[r(4), r(2)]);
    cfg::link_predecessors(&mut function);
    let structure = cfg::normalize(&mut function);
    function[BODY].phis = vec![
        Phi { dst: r(2), args: [r(0), r(3)][..].into() },
        Phi { dst: r(3), args: [r(1), r(2)][..].into() },
    ];
    (function, structure)
}

/// Puts even values in register 0 and odd ones in register 2, and swaps them on the back edge.
fn allocate(function: &mut Function) {
    let Function { blocks, operands, .. } = function;
    for inst in blocks.iter().flat_map(|block| &block.insts) {
        for word in operands.all_mut(inst).iter_mut().filter(|word| word.is_value()) {
            word.data = word.data % 2 * 2;
        }
    }
    function[BODY].phis.clear();
    for dst in [r(0), r(2), r(0)] {
        push(function, LATCH.0, Opcode::Lop3, Mods::of(Lut(0x3c)), &[dst, r(0), r(2), ZERO]);
    }
}

/// What the checkers say after one edit before allocation and one after it.
fn verdict(before: impl Fn(&mut Function), after: impl Fn(&mut Function)) -> Result<(), String> {
    let (mut function, structure) = exchanging_loop();
    let (mut checker, allocation) = (Checker::default(), Allocation { registers: 3, slots: 1 });
    before(&mut function);
    checker.after("legalize", &function, &structure, allocation).map_err(|error| error.message)?;
    allocate(&mut function);
    after(&mut function);
    checker.after("allocate", &function, &structure, allocation).map_err(|error| error.message)
}

#[track_caller]
fn assert_refused(verdict: Result<(), String>, pass: &str, words: &str) {
    let message = verdict.unwrap_err();
    assert!(message.contains(&format!("after '{pass}'")) && message.contains(words), "{message}");
}

#[test]
fn right_code_passes() {
    assert_eq!(verdict(|_| {}, |_| {}), Ok(()));
    let through_memory = |function: &mut Function| {
        let slot = Operand::new(Kind::Slot, 0);
        function[LATCH].insts.clear();
        push(function, LATCH.0, Op::Spill, Mods::NONE, &[slot, r(0)]);
        push(function, LATCH.0, Opcode::Mov, Mods::NONE, &[r(0), r(2)]);
        push(function, LATCH.0, Op::Reload, Mods::NONE, &[r(2), slot]);
    };
    assert_eq!(verdict(|_| {}, through_memory), Ok(()));
}

#[test]
fn broken_ssa_is_refused() {
    let refused =
        |words, edit: fn(&mut Function)| assert_refused(verdict(edit, |_| {}), "legalize", words);
    refused("no definition dominates", |f| f[BlockId::ENTRY].insts.reverse());
    refused("no definition dominates", |f| f[BODY].phis[0].args[1] = r(4));
    refused("a second time", |f| f[BODY].phis[0].dst = r(1));
    refused("does not match its edges", |f| _ = f[BODY].phis[0].args.pop());
    refused("other predecessors", |f| f[BODY].preds[1] = BODY);
    refused("no terminator", |f| _ = f[BODY].insts.pop());
    refused("in the file Pred", |f| f.files[4] = File::Pred);
    refused("two constants", |f| {
        let all = [f.new_value(File::Gpr), r(0), Operand::imm(3), Operand::imm(5)];
        push(f, 0, Opcode::Imad, Mods::NONE, &all);
    });
}

#[test]
fn broken_allocations_are_refused() {
    let refused =
        |words, edit: fn(&mut Function)| assert_refused(verdict(|_| {}, edit), "allocate", words);
    refused("needs what was", |f| f[LATCH].insts.clear());
    refused("needs what was", |f| _ = f[LATCH].insts.pop());
    refused("needs what was", |f| push(f, 0, Opcode::Mov, Mods::NONE, &[r(0), Operand::imm(8)]));
    refused("needs what was", |f| f[BlockId::ENTRY].insts.reverse());
    refused("is lost", |f| f[BlockId(3)].insts.clear());
    refused("stack pointer", |f| push(f, 0, Opcode::Mov, Mods::NONE, &[r(1), ZERO]));
    refused("only 3", |f| push(f, 0, Opcode::Mov, Mods::NONE, &[r(3), ZERO]));
}
