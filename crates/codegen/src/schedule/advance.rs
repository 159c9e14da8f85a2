//! Starts global loads before a branch whose ways all come back to them.
//!
//! Needs legalised SSA. The scheduler sees one block at a time, so each `if`, and each division's
//! rare case, would make the loads behind it wait their turn. A load is made by the same threads as
//! before: it passes no exit, loop, barrier or store that it may read. It takes the few
//! instructions that make its address, and moves on from join to join while registers last. Linear.

use std::ops::Range;

use arrayvec::ArrayVec;
use ir::{Block, BlockId, Effect, Function, Inst, Kind, Op, Operands, Space};
use sass::Opcode;

use crate::cfg::Structure;

/// The most blocks between a fork and its join.
const MAX_BLOCKS: usize = 12;
/// How far into a join loads are sought.
const REACH: usize = 128;
/// The most instructions that move for one load.
const MAX_GROUP: usize = 5;

/// Returns whether anything moved. `fits` says whether a block may need so many registers.
pub fn advance_loads(
    function: &mut Function,
    structure: &Structure,
    pressures: &mut [u32],
    fits: impl Fn(BlockId, u32) -> bool,
) -> bool {
    let mut has_changed = false;
    for join in function.block_ids().rev() {
        let block = &function[join];
        if block.preds.len() < 2
            || block.cold
            || structure.is_header(join)
            || !fits(join, pressures[join.index()] + 1)
            || !block.insts.iter().take(REACH).any(|inst| inst.is(Opcode::Ldg))
        {
            continue;
        }
        let fork = structure.parent(join);
        let Some(passage) = passage(function, fork.index()..join.index()) else { continue };
        let span = fork.index() + 1..join.index() + 1;
        let has_room = |extra| span.clone().all(|at| fits(BlockId::new(at), pressures[at] + extra));
        let (is_taken, extra) = choose(&function.operands, block, passage, has_room);
        if extra == 0 {
            continue;
        }
        pressures[span].iter_mut().for_each(|pressure| *pressure += extra);
        let mut is_taken = is_taken.into_iter();
        let taken = function[join].insts.extract_if(.., |_| is_taken.next() == Some(true));
        Vec::from_iter(taken).into_iter().for_each(|inst| function[fork].append(inst));
        has_changed = true;
    }
    has_changed
}

/// Which loads can pass a stretch of code.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Passage {
    None,
    ReadOnly,
    All,
}

fn passage_of(operands: &Operands, inst: &Inst) -> Passage {
    match operands.effect(inst) {
        _ if inst.op == Op::Branch => Passage::All,
        Effect::Ordered | Effect::Collective => Passage::None,
        Effect::Store(Space::Global | Space::Generic) => Passage::ReadOnly,
        _ => Passage::All,
    }
}

/// What can pass from the end of the first of `blocks` to the block after the last, if every way
/// leads straight there.
fn passage(function: &Function, blocks: Range<usize>) -> Option<Passage> {
    let leads_on = |at: usize| {
        let succs = &function.blocks[at].succs;
        !succs.is_empty() && succs.iter().all(|succ| (at + 1..=blocks.end).contains(&succ.index()))
    };
    let is_fork = function.blocks[blocks.start].insts.last()?.op == Op::Branch;
    if !is_fork || blocks.len() > MAX_BLOCKS || !blocks.clone().all(leads_on) {
        return None;
    }
    let insts = function.blocks[blocks].iter().skip(1).flat_map(|block| &block.insts);
    let narrowest = insts.map(|inst| passage_of(&function.operands, inst)).min();
    Some(narrowest.unwrap_or(Passage::All)).filter(|&it| it != Passage::None)
}

/// Marks what is to leave `join`, and counts the registers of its results.
fn choose(
    operands: &Operands,
    join: &Block,
    mut passage: Passage,
    has_room: impl Fn(u32) -> bool,
) -> (Vec<bool>, u32) {
    let insts = &join.insts[..join.insts.len().min(REACH)];
    let (mut is_taken, mut extra) = (vec![false; insts.len()], 0);
    for (at, inst) in insts.iter().enumerate() {
        passage = passage.min(passage_of(operands, inst));
        let may_pass = match operands.effect(inst) {
            Effect::ReadOnly => passage >= Passage::ReadOnly,
            effect => matches!(effect, Effect::Load(_)) && passage == Passage::All,
        };
        if !may_pass || !inst.is(Opcode::Ldg) {
            continue;
        }
        let Some(group) = group_of(operands, join, at, &is_taken) else { continue };
        let words = group.iter().map(|&at| insts[at].dst_count() as u32).sum::<u32>();
        if !has_room(extra + words) {
            break;
        }
        extra += words;
        group.into_iter().for_each(|at| is_taken[at] = true);
    }
    (is_taken, extra)
}

/// The load at `at`, and what must move with it, if all that can.
fn group_of(
    operands: &Operands,
    join: &Block,
    at: usize,
    is_taken: &[bool],
) -> Option<ArrayVec<usize, MAX_GROUP>> {
    let (mut group, mut done) = (ArrayVec::from_iter([at]), 0);
    while let Some(&reader) = group.get(done) {
        for used in operands.uses(&join.insts[reader]).iter().filter(|used| used.is_value()) {
            if join.phis.iter().any(|phi| phi.dst.value() == used.value()) {
                return None;
            }
            let makes_it =
                |inst: &Inst| operands.dsts(inst).iter().any(|it| it.value() == used.value());
            let Some(maker) = join.insts[..reader].iter().rposition(makes_it) else { continue };
            let inst = &join.insts[maker];
            let is_plain = operands.effect(inst) == Effect::Pure
                && operands.dsts(inst).iter().all(|dst| dst.kind == Kind::Gpr);
            if !is_taken[maker] && !group.contains(&maker) {
                is_plain.then(|| group.try_push(maker).ok())??;
            }
        }
        done += 1;
    }
    Some(group)
}
