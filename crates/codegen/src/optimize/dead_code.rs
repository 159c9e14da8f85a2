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

/// A backward sweep finds all but what only a loop's next round uses; that is followed by search.
fn mark(function: &Function) -> Vec<bool> {
    let operands = &function.operands;
    let mut is_live = vec![false; function.value_count()];
    let (mut carried, mut live_phis) = (Vec::new(), Vec::new());
    for (id, block) in function.block_ids().rev().zip(function.blocks.iter().rev()) {
        for inst in block.insts.iter().rev() {
            let is_needed = |dst: &Operand| dst.is_value() && is_live[dst.data as usize];
            if inst.dst_count() == 1 && !inst.is_guarded() && is_needed(&operands.dsts(inst)[0]) {
                operands
                    .srcs(inst)
                    .iter()
                    .filter_map(|src| src.value())
                    .for_each(|value| is_live[value.index()] = true);
            } else {
                reach_sources(operands, inst, &mut is_live, |_| {});
            }
        }
        live_phis.extend(block.phis.iter().filter(|phi| is_live[phi.dst.data as usize]));
        for phi in live_phis.drain(..) {
            for (arg, &pred) in phi.args.iter().zip(&block.preds).filter(|(arg, _)| arg.is_value())
            {
                if !std::mem::replace(&mut is_live[arg.data as usize], true) && pred >= id {
                    carried.push(*arg);
                }
            }
        }
    }
    if carried.is_empty() {
        return is_live;
    }
    let mut sites = vec![Site::Nowhere; function.value_count()];
    for (contents, block) in function.blocks.iter().zip(0..) {
        for (phi, index) in contents.phis.iter().zip(0..) {
            sites[phi.dst.data as usize] = Site::Phi { block, index };
        }
        for (inst, index) in contents.insts.iter().zip(0..) {
            for value in operands.dsts(inst).iter().filter_map(|dst| dst.value()) {
                sites[value.index()] = Site::Inst { block, index };
            }
        }
    }
    while let Some(value) = carried.pop() {
        match sites[value.data as usize] {
            Site::Nowhere => {}
            Site::Phi { block, index } => {
                let args = function.blocks[block as usize].phis[index as usize].args.iter();
                carried.extend(args.filter(|arg| {
                    arg.is_value() && !std::mem::replace(&mut is_live[arg.data as usize], true)
                }));
            }
            Site::Inst { block, index } => {
                let inst = &function.blocks[block as usize].insts[index as usize];
                reach_sources(operands, inst, &mut is_live, |found| carried.push(found));
            }
        }
    }
    is_live
}

/// Marks what the live results and the effect of `inst` need, and reports each value newly marked.
fn reach_sources(
    operands: &Operands,
    inst: &Inst,
    is_live: &mut [bool],
    mut found: impl FnMut(Operand),
) {
    let live_results = operands.dsts(inst).iter().rev().fold(0u128, |bits, dst| {
        bits << 1 | (dst.is_value() && is_live[dst.data as usize]) as u128
    });
    if live_results == 0 && operands.effect(inst).is_removable() {
        return;
    }
    let mut reach = |used: Operand| {
        if used.is_value() && !std::mem::replace(&mut is_live[used.data as usize], true) {
            found(used);
        }
    };
    let srcs = operands.srcs(inst);
    match low_sources(inst) {
        Some(low) if live_results == 1 => low.iter().for_each(|&at| reach(srcs[at])),
        _ => srcs.iter().for_each(|&used| reach(used)),
    }
    reach(operands.guard(inst));
    // An accumulator stays whole, however few of its words are used.
    operands
        .olds(inst)
        .iter()
        .zip(0..)
        .filter(|(_, at)| !inst.is_guarded() || live_results >> at & 1 != 0)
        .for_each(|(&old, _)| reach(old));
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
