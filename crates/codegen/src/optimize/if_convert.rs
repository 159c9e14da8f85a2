//! Replaces short two-way branches by guards and selects.
//!
//! Needs normalised SSA, and leaves a graph that must be normalised again. Pure instructions of
//! both sides simply run; the others are guarded; phis become selects. Inner branches go first, so
//! nests convert whole while they stay short. Linear, since each move is of a bounded size.

use ir::{BlockId, Effect, File, Function, Inst, Kind, Operand};
use sass::mods::Lut;
use sass::sm90::timing::{self, Pipe};
use sass::{Mods, Opcode};

use crate::cfg::remove_predecessor;
use crate::truth_table;

/// The most work, in simple instructions, that a thread may be made to do for nothing.
const MAX_SIDE_COST: usize = 14;
const MAX_TOTAL_COST: usize = 22;
/// A join with more edges than this belongs to a switch, and is not searched.
const MAX_JOIN_EDGES: usize = 64;

/// Returns whether anything changed.
pub fn if_convert(function: &mut Function) -> bool {
    let mut changed = false;
    for id in function.block_ids().rev() {
        changed |= convert(function, id).is_some();
    }
    changed
}

fn convert(function: &mut Function, head: BlockId) -> Option<()> {
    let branch = *function[head].insts.last().filter(|inst| inst.op == ir::Op::Branch)?;
    let sides = [function[head].succs[0], function[head].succs[1]];
    let &[join] = &function[sides[0]].succs[..] else { return None };
    if function[sides[1]].succs[..] != [join]
        || join <= head
        || function[join].preds.len() > MAX_JOIN_EDGES
    {
        return None;
    }
    let costs = [cost(function, sides[0])?, cost(function, sides[1])?];
    let position = |side| function[join].preds.iter().position(|&pred| pred == side);
    let edges = [position(sides[0])?, position(sides[1])?];
    let selects =
        function[join].phis.iter().filter(|phi| phi.args[edges[0]] != phi.args[edges[1]]).count();
    if costs[0] + costs[1] + selects / 2 > MAX_TOTAL_COST {
        return None;
    }

    function[head].insts.pop();
    let condition = function.operands.srcs(&branch)[0];
    for (side, guard) in sides.into_iter().zip([condition, condition.negated()]) {
        for inst in std::mem::take(&mut function[side]).insts {
            move_under_guard(function, head, inst, guard);
        }
    }
    for index in 0..function[join].phis.len() {
        let phi = &function[join].phis[index];
        let (file, [taken, untaken]) =
            (function.files[phi.dst.data as usize], edges.map(|edge| phi.args[edge]));
        function[join].phis[index].args[edges[0]] =
            select(function, head, file, [taken, untaken, condition], branch.origin);
    }
    function[join].preds[edges[0]] = head;
    remove_predecessor(function, join, edges[1]);
    function[head].succs = [join][..].into();
    absorb_short_join(function, head, join);
    Some(())
}

/// What running `side` needlessly would cost, if it can be run so and is short.
fn cost(function: &Function, side: BlockId) -> Option<usize> {
    let block = &function[side];
    if block.cold || block.insts.len() > MAX_SIDE_COST || !block.phis.is_empty() {
        return None;
    }
    let mut total = 0;
    for inst in &block.insts {
        total += match (function.operands.effect(inst), inst.op) {
            (Effect::Collective, _) => return None,
            // Under a guard it splits the warp, and no barrier would join it again.
            (_, ir::Op::Hw(Opcode::Nanosleep)) => return None,
            _ if inst.needs_whole_warp() || inst.ended_group().is_some() => return None,
            (Effect::Pure, ir::Op::Hw(opcode))
                if timing::pipe(opcode, inst.mods) == Pipe::Transcendental =>
            {
                3
            }
            _ => 1,
        };
    }
    (total <= MAX_SIDE_COST).then_some(total)
}

pub(super) fn move_under_guard(
    function: &mut Function,
    head: BlockId,
    mut inst: Inst,
    mut guard: Operand,
) {
    if function.operands.effect(&inst) != Effect::Pure {
        let mut olds = vec![Operand::UNDEF; inst.dst_count()];
        if inst.is_guarded() {
            olds.copy_from_slice(function.operands.olds(&inst));
            guard = both(function, head, guard, function.operands.guard(&inst), inst.origin);
        }
        function.operands.set_guard(&mut inst, guard, &olds);
    }
    function[head].insts.push(inst);
}

pub(super) fn both(
    function: &mut Function,
    block: BlockId,
    a: Operand,
    b: Operand,
    origin: u32,
) -> Operand {
    let and = (Opcode::Plop3, Mods::of(Lut(truth_table::AND)));
    append(function, block, File::Pred, and, [a, b, Operand::TRUE], origin)
}

pub(super) fn select(
    function: &mut Function,
    head: BlockId,
    file: File,
    srcs: [Operand; 3],
    origin: u32,
) -> Operand {
    match (srcs[0].kind, srcs[1].kind, file) {
        _ if srcs[0] == srcs[1] => srcs[0],
        (Kind::Undef, ..) => srcs[1],
        (_, Kind::Undef, _) => srcs[0],
        (.., File::Pred) => append(
            function,
            head,
            file,
            (Opcode::Plop3, Mods::of(Lut(truth_table::SELECT))),
            srcs,
            origin,
        ),
        _ => append(function, head, file, (Opcode::Sel, Mods::NONE), srcs, origin),
    }
}

fn append(
    function: &mut Function,
    block: BlockId,
    file: File,
    (opcode, mods): (Opcode, Mods),
    srcs: [Operand; 3],
    origin: u32,
) -> Operand {
    let dst = function.new_value(file);
    let inst = function.operands.make(opcode, mods, &[dst], &srcs, origin);
    function[block].insts.push(inst);
    dst
}

/// Makes `head` a plain side again, so that the branch around it can be converted in turn.
fn absorb_short_join(function: &mut Function, head: BlockId, join: BlockId) {
    let tail = &function[join];
    let &[next] = &tail.succs[..] else { return };
    if tail.preds.len() > 1
        || tail.insts.len() > MAX_SIDE_COST
        || function[next].preds.len() > MAX_JOIN_EDGES
    {
        return;
    }
    let tail = std::mem::take(&mut function[join]);
    for phi in tail.phis {
        let copy = function.operands.make(ir::Op::Copy, Mods::NONE, &[phi.dst], &phi.args, 0);
        function[head].insts.push(copy);
    }
    function[head].insts.extend(tail.insts);
    function[head].succs = tail.succs;
    function[next].preds.iter_mut().filter(|pred| **pred == join).for_each(|pred| *pred = head);
}
