//! Removes what no effect depends on, and narrows 64-bit arithmetic whose high word is unused.
//!
//! Needs SSA. Marks from the effects backwards, so unused cycles of phis go too. Linear.

use ir::{Function, Inst, Kind, Op, Operand, Operands};
use sass::mods::{AtomOp, Extended};
use sass::{Mods, Opcode};

/// A phi or an instruction, by its block and its place there.
#[derive(Clone, Copy)]
struct Site {
    block: u32,
    index: u32,
}

/// What the backward sweep did not find wholly in use, last first. Nothing else is looked at again.
#[derive(Default)]
struct Doubtful {
    phis: Vec<Site>,
    insts: Vec<Site>,
}

pub fn remove_dead_code(function: &mut Function) {
    let (mut is_live, doubtful, carried) = sweep_backwards(function);
    if !carried.is_empty() {
        follow_carried(function, &doubtful, carried, &mut is_live);
    }
    let is_used = |operand: &Operand| operand.value().is_some_and(|value| is_live[value.index()]);
    let Function { blocks, operands, .. } = function;
    for sites in doubtful.phis.chunk_by(|a, b| a.block == b.block) {
        blocks[sites[0].block as usize].phis.retain(|phi| is_used(&phi.dst));
    }
    for sites in doubtful.insts.chunk_by(|a, b| a.block == b.block) {
        let insts = &mut blocks[sites[0].block as usize].insts;
        // Those before `rest` are settled, and `removed` of them have gone.
        let (mut rest, mut removed) = (0, 0);
        for at in sites.iter().rev().map(|site| site.index as usize) {
            if !trim(operands, &mut insts[at], is_used) {
                if removed > 0 {
                    insts.copy_within(rest..at, rest - removed);
                }
                (rest, removed) = (at + 1, removed + 1);
            }
        }
        insts.drain(rest - removed..rest);
    }
}

/// Drops the unused results of `inst`. Returns whether it stays.
fn trim(operands: &mut Operands, inst: &mut Inst, is_used: impl Fn(&Operand) -> bool) -> bool {
    let dsts = operands.dsts(inst);
    if !dsts.is_empty() && dsts.iter().all(&is_used) {
        return true;
    }
    if dsts.iter().any(&is_used) {
        if low_sources(inst).is_some() && !is_used(&dsts[1]) {
            narrow(operands, inst);
        }
    } else if operands.effect(inst).is_removable() {
        return false;
    } else if inst.is(Opcode::Atomg) && !matches!(inst.mods.get(), AtomOp::Exch | AtomOp::Cas) {
        *inst = as_reduction(operands, inst);
    }
    // A word of a tuple needs its register even when unused; any other result can be dropped.
    let is_scalar = operands.dsts(inst).iter().filter(|dst| dst.kind != Kind::Pred).count() == 1;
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
}

/// Finds all that is live but for what only a loop's next round uses. Also gives the values that
/// loops carry there.
fn sweep_backwards(function: &Function) -> (Vec<bool>, Doubtful, Vec<Operand>) {
    let operands = &function.operands;
    let spare = function.value_count();
    let mut is_live = vec![false; spare + 1];
    let (mut doubtful, mut carried, mut live_phis) = (Doubtful::default(), Vec::new(), Vec::new());
    for (id, block) in function.block_ids().rev().zip(function.blocks.iter().rev()) {
        let site = |index: usize| Site { block: id.0, index: index as u32 };
        for (index, inst) in block.insts.iter().enumerate().rev() {
            let is_whole = match operands.dsts(inst) {
                [dst] => dst.is_value() && is_live[dst.data as usize],
                [] => !operands.effect(inst).is_removable() && !inst.is(Opcode::Atomg),
                dsts => dsts.iter().all(|dst| dst.is_value() && is_live[dst.data as usize]),
            };
            if is_whole {
                operands.uses(inst).iter().for_each(|used| is_live[used.index_or(spare)] = true);
            } else {
                doubtful.insts.push(site(index));
                reach_sources(operands, inst, &mut is_live, |_| {});
            }
        }
        for (index, phi) in block.phis.iter().enumerate() {
            match is_live[phi.dst.data as usize] {
                true => live_phis.push(phi),
                false => doubtful.phis.push(site(index)),
            }
        }
        for phi in live_phis.drain(..) {
            for (arg, &pred) in phi.args.iter().zip(&block.preds).filter(|(arg, _)| arg.is_value())
            {
                if !std::mem::replace(&mut is_live[arg.data as usize], true) && pred >= id {
                    carried.push(*arg);
                }
            }
        }
    }
    (is_live, doubtful, carried)
}

fn follow_carried(
    function: &Function,
    Doubtful { phis, insts }: &Doubtful,
    mut carried: Vec<Operand>,
    is_live: &mut [bool],
) {
    let operands = &function.operands;
    let phi_at = |site: &Site| &function.blocks[site.block as usize].phis[site.index as usize];
    let inst_at = |site: &Site| &function.blocks[site.block as usize].insts[site.index as usize];
    // Each value's place among the doubtful phis and then instructions.
    let mut places = vec![u32::MAX; function.value_count()];
    phis.iter().zip(0..).for_each(|(site, place)| places[phi_at(site).dst.data as usize] = place);
    for (site, place) in insts.iter().zip(phis.len() as u32..) {
        let results = operands.dsts(inst_at(site)).iter().filter_map(|dst| dst.value());
        results.for_each(|value| places[value.index()] = place);
    }
    while let Some(value) = carried.pop() {
        let place = places[value.data as usize] as usize;
        if let Some(site) = phis.get(place) {
            carried.extend(phi_at(site).args.iter().filter(|arg| {
                arg.is_value() && !std::mem::replace(&mut is_live[arg.data as usize], true)
            }));
        } else if let Some(site) = insts.get(place - phis.len()) {
            reach_sources(operands, inst_at(site), is_live, |found| carried.push(found));
        }
    }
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
