//! Removes what no effect depends on, and narrows 64-bit arithmetic whose high word is unused.
//!
//! Needs SSA. Marks from the effects backwards, so unused cycles of phis go too. Linear.

use ir::{Function, Inst, Kind, Op, Operand, Operands};
use sass::mods::{AtomOp, Extended};
use sass::{Mods, Opcode};

#[derive(Clone, Copy)]
enum Site {
    Nowhere,
    Phi { block: u32, index: u32 },
    Inst { block: u32, index: u32 },
}

pub fn remove_dead_code(function: &mut Function) {
    let is_live = mark(function);
    let is_used = |operand: &Operand| operand.value().is_some_and(|value| is_live[value.index()]);
    let Function { blocks, operands, .. } = function;
    for block in blocks {
        block.phis.retain(|phi| is_used(&phi.dst));
        block.insts.retain_mut(|inst| {
            let dsts = operands.dsts(inst);
            if !dsts.is_empty() && dsts.iter().all(is_used) {
                return true;
            }
            if dsts.iter().any(is_used) {
                if low_sources(inst).is_some() && !is_used(&dsts[1]) {
                    narrow(operands, inst);
                }
            } else if operands.effect(inst).is_removable() {
                return false;
            } else if inst.is(Opcode::Atomg)
                && !matches!(inst.mods.get(), AtomOp::Exch | AtomOp::Cas)
            {
                *inst = as_reduction(operands, inst);
            }
            // A word of a tuple needs its register even when unused; any other result can be dropped.
            let is_scalar =
                operands.dsts(inst).iter().filter(|dst| dst.kind != Kind::Pred).count() == 1;
            let (results, uses) = (inst.dst_count(), inst.src_count());
            for index in 0..results {
                let all = operands.all_mut(inst);
                if !is_used(&all[index]) && (all[index].kind == Kind::Pred || is_scalar) {
                    all[index] = Operand::UNDEF;
                }
                if inst.is_guarded() && !is_used(&all[index]) {
                    all[results + uses + index] = Operand::UNDEF;
                }
            }
            true
        });
    }
}

fn mark(function: &Function) -> Vec<bool> {
    let operands = &function.operands;
    let mut sites = vec![Site::Nowhere; function.value_count()];
    let mut is_live = vec![false; function.value_count()];
    let mut work = Vec::new();
    let mut reach = |work: &mut Vec<Operand>, used: Operand| {
        if used.is_value() && !std::mem::replace(&mut is_live[used.data as usize], true) {
            work.push(used.bare());
        }
    };
    for (contents, block) in function.blocks.iter().zip(0..) {
        for (phi, index) in contents.phis.iter().zip(0..) {
            sites[phi.dst.data as usize] = Site::Phi { block, index };
        }
        for (inst, index) in contents.insts.iter().zip(0..) {
            for value in operands.dsts(inst).iter().filter_map(|dst| dst.value()) {
                sites[value.index()] = Site::Inst { block, index };
            }
            if !operands.effect(inst).is_removable() {
                operands
                    .srcs(inst)
                    .iter()
                    .chain([&operands.guard(inst)])
                    .for_each(|&used| reach(&mut work, used));
            }
        }
    }
    while let Some(value) = work.pop() {
        match sites[value.data as usize] {
            Site::Nowhere => {}
            Site::Phi { block, index } => {
                function.blocks[block as usize].phis[index as usize]
                    .args
                    .iter()
                    .for_each(|&arg| reach(&mut work, arg));
            }
            Site::Inst { block, index } => {
                let inst = &function.blocks[block as usize].insts[index as usize];
                let (dsts, srcs) = (operands.dsts(inst), operands.srcs(inst));
                match low_sources(inst) {
                    Some(low) if dsts[0] == value => {
                        low.iter().for_each(|&at| reach(&mut work, srcs[at]))
                    }
                    _ => srcs.iter().for_each(|&used| reach(&mut work, used)),
                }
                if inst.is_guarded() {
                    reach(&mut work, operands.guard(inst));
                    let kept =
                        dsts.iter().zip(operands.olds(inst)).filter(|(dst, _)| **dst == value);
                    kept.for_each(|(_, &old)| reach(&mut work, old));
                }
            }
        }
    }
    is_live
}

/// For a 64-bit operation, the sources that its low word depends on.
fn low_sources(inst: &Inst) -> Option<&'static [usize]> {
    match inst.op {
        _ if inst.is_guarded() || inst.dst_count() != 2 => None,
        Op::Add64 | Op::Mul64 => Some(&[0, 2]),
        Op::Shl64 => Some(&[0]),
        Op::Hw(Opcode::ImadWide) if !inst.mods.has(Extended) => Some(&[0, 1, 2]),
        _ => None,
    }
}

fn narrow(operands: &mut Operands, inst: &mut Inst) {
    let srcs = operands.srcs(inst);
    let (opcode, narrowed) = match inst.op {
        Op::Add64 => (Opcode::Iadd3, [srcs[0], srcs[2], Operand::ZERO]),
        Op::Mul64 => (Opcode::Imad, [srcs[0], srcs[2], Operand::ZERO]),
        Op::Shl64 => (
            Opcode::Imad,
            [srcs[0], Operand::imm(1u32.checked_shl(srcs[2].data).unwrap_or(0)), Operand::ZERO],
        ),
        _ => (Opcode::Imad, [srcs[0], srcs[1], srcs[2]]),
    };
    let low = operands.dsts(inst)[0];
    *inst = operands.make(opcode, Mods::NONE, &[low], &narrowed, inst.origin);
}

/// An atomic whose result nobody wants need not wait for it.
fn as_reduction(operands: &mut Operands, inst: &Inst) -> Inst {
    let srcs: arrayvec::ArrayVec<Operand, 8> = operands.srcs(inst).iter().copied().collect();
    let mut reduction = operands.make(Opcode::Red, inst.mods, &[], &srcs, inst.origin);
    if inst.is_guarded() {
        let guard = operands.guard(inst);
        operands.set_guard(&mut reduction, guard, &[]);
    }
    reduction
}
