//! Puts the blocks in a line and writes out the control flow.
//!
//! Needs allocated code. Adds the convergence barriers, guards short edge blocks in place of a jump
//! around them, drops empty blocks, and moves cold ones to the end. Afterwards a branch names its
//! target block by an immediate, and a block that does not end in a jump falls into the next. Linear.

use ir::{BlockId, Effect, Function, Inst, Op, Operand};
use sass::mods::Absolute;
use sass::sm90::timing;
use sass::{Mods, Opcode};

use crate::cfg::{Structure, final_targets, link_predecessors, renumber};
use crate::converge::Barrier;

const MAX_GUARDED_EDGE: usize = 6;

pub fn lay_out(function: &mut Function, structure: &Structure, barriers: &[Barrier]) {
    add_barriers(function, barriers);
    function.block_ids().for_each(|id| guard_short_edges(function, structure, id));

    function.blocks.iter_mut().for_each(|block| block.keep_rolled = false);
    let targets = final_targets(function);
    let is_kept = |id: &BlockId| *id == BlockId::ENTRY || targets[id.index()] == *id;
    let mut order: Vec<BlockId> = function.block_ids().filter(is_kept).collect();
    order[1..].sort_by_key(|&id| function[id].cold);
    for block in &mut function.blocks {
        block.preds.clear();
        block.succs.iter_mut().for_each(|succ| *succ = targets[succ.index()]);
    }
    let new_id = renumber(function, &order);
    link_predecessors(function);
    for id in function.block_ids() {
        for inst in function.blocks[id.index()].insts.iter().filter(|inst| inst.is(Opcode::Bssy)) {
            // The barrier around a call names no block.
            if let Some(join) = function.operands.srcs_mut(inst).get_mut(1) {
                join.data = new_id[join.data as usize].0;
            }
        }
        add_branches(function, id);
    }
}

fn add_barriers(function: &mut Function, barriers: &[Barrier]) {
    let make = |function: &mut Function, opcode: Opcode, barrier: &Barrier| {
        let srcs = [Operand::imm(barrier.register.into()), Operand::imm(barrier.join.0)];
        function.operands.make(
            opcode,
            Mods::NONE,
            &[],
            &srcs[..if opcode == Opcode::Bssy { 2 } else { 1 }],
            0,
        )
    };
    let mut open: Vec<&Barrier> = Vec::new();
    let mut upcoming = barriers.iter().peekable();
    // What goes at the top of each block: breaks from the edge into it, then its own wait.
    let mut tops: Vec<Vec<Inst>> =
        vec![Vec::new(); if barriers.is_empty() { 0 } else { function.blocks.len() }];
    for id in (0..tops.len()).map(BlockId::new) {
        let mut top = std::mem::take(&mut tops[id.index()]);
        top.extend(
            open.pop_if(|barrier| barrier.join == id)
                .map(|barrier| make(function, Opcode::Bsync, barrier)),
        );
        function[id].insts.splice(0..0, top);
        while let Some(barrier) = upcoming.next_if(|barrier| barrier.start == id) {
            let set = make(function, Opcode::Bssy, barrier);
            function[id].append(set);
            open.push(barrier);
        }
        for position in 0..function[id].succs.len() {
            let succ = function[id].succs[position];
            for barrier in open.iter().rev().take_while(|barrier| barrier.join < succ) {
                let leave = make(function, Opcode::Break, barrier);
                if function[id].succs.len() == 1 {
                    function[id].insts.push(leave)
                } else {
                    tops[succ.index()].push(leave)
                }
            }
        }
    }
}

/// Runs a side of a branch that only makes a few copies before the branch, under its condition.
fn guard_short_edges(function: &mut Function, structure: &Structure, id: BlockId) {
    let Some(&branch) = function[id].insts.last().filter(|inst| inst.op == Op::Branch) else {
        return;
    };
    let condition = function.operands.srcs(&branch)[0];
    for (position, guard) in [condition, condition.negated()].into_iter().enumerate() {
        let side = function[id].succs[position];
        let can_guard = |inst: &Inst| {
            let is_quick =
                matches!(inst.op, Op::Hw(opcode) if !timing::is_variable(opcode, inst.mods));
            let is_harmless = function.operands.effect(inst) == Effect::Pure
                && !function
                    .operands
                    .dsts(inst)
                    .iter()
                    .any(|dst| dst.is_uniform() || *dst == condition.bare());
            !inst.is_guarded() && is_quick && (is_harmless || inst.is(Opcode::Break))
        };
        let block = &function[side];
        let is_as_frequent = structure.depth(side) >= structure.depth(id) && !block.cold;
        if block.succs.len() != 1
            || block.insts.len() > MAX_GUARDED_EDGE
            || !is_as_frequent
            || !block.insts.iter().all(can_guard)
        {
            continue;
        }
        for mut inst in std::mem::take(&mut function[side].insts) {
            let olds = function.operands.dsts(&inst).to_vec();
            function.operands.set_guard(&mut inst, guard, &olds);
            function[id].append(inst);
        }
    }
}

fn add_branches(function: &mut Function, id: BlockId) {
    let next = BlockId(id.0 + 1);
    if let Some(&switch) =
        function[id].insts.last().filter(|inst| inst.op == Op::Switch && !inst.mods.has(Absolute))
    {
        for entry in function.table_of(&switch).unwrap_or_default().to_vec() {
            let target = Operand::imm(function[id].succs[entry as usize].0);
            let rung =
                function.operands.make(Opcode::Bra, Mods::NONE, &[], &[target], switch.origin);
            function[id].insts.push(rung);
        }
        return;
    }
    let Function { blocks, operands, last_exit, .. } = function;
    let block = &mut blocks[id.index()];
    let origin = block.insts.last().map_or(0, |inst| inst.origin);
    let branch = block.insts.pop_if(|inst| inst.op == Op::Branch);
    let otherwise = match (&block.succs[..], branch) {
        (&[taken, untaken], Some(branch)) if taken != untaken => {
            // The conditional jump is the one that goes round a loop, or that cannot fall through.
            let is_inverted = taken == next || (untaken <= id && taken > id);
            let (target, otherwise) = if is_inverted { (untaken, taken) } else { (taken, untaken) };
            let condition = operands.srcs(&branch)[0].negated_if(is_inverted);
            let mut jump =
                operands.make(Opcode::Bra, Mods::NONE, &[], &[Operand::imm(target.0)], origin);
            operands.set_guard(&mut jump, condition, &[]);
            block.insts.push(jump);
            otherwise
        }
        _ if block.insts.last().is_some_and(Inst::is_terminator) => return,
        (&[only, ..], _) => only,
        ([], _) => {
            let leaves = |inst: &Inst| inst.is(Opcode::Exit) || inst.is(Opcode::Ret);
            if !block.insts.last().is_some_and(|inst| leaves(inst) && !inst.is_guarded()) {
                block.insts.push(operands.make(Opcode::Exit, Mods::NONE, &[], &[], *last_exit));
            }
            return;
        }
    };
    // A loop that ends by exiting goes round with one branch, not an exit and a branch.
    if otherwise <= id
        && let Some(mut exit) =
            block.insts.pop_if(|inst| inst.is(Opcode::Exit) && inst.is_guarded())
    {
        let mut jump =
            operands.make(Opcode::Bra, Mods::NONE, &[], &[Operand::imm(otherwise.0)], origin);
        operands.set_guard(&mut jump, operands.guard(&exit).negated(), &[]);
        operands.clear_guard(&mut exit);
        block.insts.extend([jump, exit]);
    } else if otherwise != next {
        block.insts.push(operands.make(
            Opcode::Bra,
            Mods::NONE,
            &[],
            &[Operand::imm(otherwise.0)],
            origin,
        ));
    }
}
