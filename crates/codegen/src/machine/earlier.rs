//! Gives code the spellings and the habits of the chips before Hopper.
//!
//! Needs laid-out code. The habits are those of ptxas. Their reasons are not published, and they
//! look like workarounds, so each is kept. Linear.

use ir::{Block, Function, Inst, Op, Operand, Operands};
use sass::mods::{BarMode, Blocking, BranchMode, Clear, Compare, Extended, Lut, Scope, VoteMode};
use sass::{Chip, Mods, Opcode};

use super::split::{Pieces, Places, replace_runs};
use super::{UNIFORM_SCRATCH, uniform};
use crate::truth_table::INPUTS;

pub fn adapt_to_earlier_chip(function: &mut Function) {
    let is_turing = function.chip == Chip::Sm75;
    let Function { blocks, operands, aligned_barriers, .. } = function;
    for block in blocks {
        for inst in &mut block.insts {
            match inst.op {
                Op::Hw(Opcode::Vimnmx) => inst.op = Opcode::Imnmx.into(),
                Op::Hw(Opcode::Bar) if !inst.mods.has(BarMode::Arrive) => {
                    let may_defer = !is_turing && aligned_barriers.contains(&inst.origin);
                    inst.mods = inst.mods.with_if(!may_defer, Blocking);
                }
                Op::Hw(Opcode::Isetp)
                    if is_turing && operands.srcs(inst).get(3) == Some(&Operand::TRUE) =>
                {
                    drop_low_result(operands, inst)
                }
                _ if is_turing && is_scoped(inst) && inst.mods.has(Scope::Sm) => {
                    inst.mods = inst.mods.with(Scope::Cta)
                }
                _ => {}
            }
        }
        if is_turing {
            clear_barriers(operands, &mut block.insts);
        }
    }
    if is_turing {
        let yields = |block: &Block| {
            let places = (0..block.insts.len()).filter(|&at| block.insts[at].is(Opcode::Yield));
            Vec::from_iter(places.map(|at| at..at + 1))
        };
        let runs = Vec::from_iter(function.blocks.iter().map(yields));
        if runs.iter().any(|runs| !runs.is_empty()) {
            replace_runs(function, runs, yield_until_steady);
        }
    }
}

/// Turing's table has no comparison of high words whose low words are known to pass.
fn drop_low_result(operands: &mut Operands, inst: &mut Inst) {
    let compare = match inst.mods.get() {
        Compare::Lt => Compare::Le,
        Compare::Gt => Compare::Ge,
        Compare::Ne => Compare::T,
        other => other,
    };
    let (guard, olds) = (operands.guard(inst), operands.olds(inst).to_vec());
    let (mods, sources) =
        (inst.mods.without(Extended).with(compare), operands.srcs(inst)[..3].to_vec());
    operands.clear_guard(inst);
    operands.rewrite(inst, Opcode::Isetp, mods, &sources);
    if guard != Operand::TRUE {
        operands.set_guard(inst, guard, &olds);
    }
}

fn is_scoped(inst: &Inst) -> bool {
    inst.addressed_space().is_some() || inst.takes_handle() && !inst.samples()
}

/// Clears each convergence barrier before it is set.
fn clear_barriers(operands: &mut Operands, insts: &mut Vec<Inst>) {
    if !insts.iter().any(|inst| inst.is(Opcode::Bssy)) {
        return;
    }
    for inst in std::mem::take(insts) {
        if inst.is(Opcode::Bssy) {
            let barrier = [operands.srcs(&inst)[0]];
            insts.push(operands.make(Opcode::Bmov, Mods::of(Clear), &[], &barrier, inst.origin));
        }
        insts.push(inst);
    }
}

/// Yields again for as long as other threads join in. The `Yield`'s results are its scratch registers.
fn yield_until_steady(function: &mut Function, run: &[Inst], places: Places) -> Pieces {
    let (operands, origin) = (&mut function.operands, run[0].origin);
    let &[before, has_grown] = operands.dsts(&run[0]) else {
        unreachable!("Turing's has two results")
    };
    let (now, any) = (uniform(UNIFORM_SCRATCH), Mods::of(VoteMode::Any));
    let joined = Mods::of(Lut(!INPUTS[0] & INPUTS[1]));
    let mut insts = vec![
        operands.make(Opcode::Vote, any, &[before], &[Operand::TRUE], origin),
        operands.make(Opcode::Yield, Mods::NONE, &[], &[], origin),
        operands.make(Opcode::Voteu, any, &[now], &[Operand::TRUE], origin),
        operands.make(
            Opcode::Lop3,
            joined,
            &[Operand::UNDEF, has_grown],
            &[before, now, Operand::ZERO],
            origin,
        ),
    ];
    let [after, again] = [places.after, places.middle].map(|block| [Operand::imm(block.0)]);
    let mut leave = operands.make(Opcode::Bra, Mods::of(BranchMode::Uniform), &[], &after, origin);
    operands.set_guard(&mut leave, has_grown.negated(), &[]);
    insts.extend([leave, operands.make(Opcode::Bra, Mods::NONE, &[], &again, origin)]);
    let middle =
        Block { insts, succs: [places.after, places.middle][..].into(), ..Block::default() };
    Pieces { head: Vec::new(), middle, cold: None }
}
