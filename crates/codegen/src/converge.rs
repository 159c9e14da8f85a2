//! Decides where a warp's threads wait for each other.
//!
//! Needs normalised SSA whose graph will not change again. A block at which threads may arrive
//! apart gets a convergence barrier, set at the end of its parent. Since scopes nest, a barrier is
//! held over a range of blocks, and an edge that leaves the range by another way breaks out of it.
//! Threads therefore wait only for threads that are behind them, which cannot deadlock unless those
//! are at a sync that waits for the others to exit: see [`Syncs`].
//!
//! Barriers serve speed alone, except where they prove the warp whole: only there is a `Warpsync`
//! dropped. Loops that may wait on another thread get a `Yield`. Linear in the function.

use std::ops::Range;

use ir::call::Conduct;
use ir::{BlockId, Effect, File, Function, Inst};
use sass::mods::Order;
use sass::sm90::abi;
use sass::{Chip, Mods, Opcode};

use crate::analysis::Uniformity;
use crate::cfg::Structure;
use crate::meetings;

/// The threads that reach the end of `start` together meet at the top of `join`.
#[derive(Clone, Copy)]
pub struct Barrier {
    pub start: BlockId,
    pub join: BlockId,
    pub register: u8,
}

/// The most instructions that are run apart, rather than waited for, on the way out of a loop.
const SHORT_EXIT: usize = 8;
/// A loop of more blocks is not taken for a mere wait.
const MAX_WAIT_BLOCKS: usize = 8;

/// Returns the barriers in the order in which they are set: outer before inner. One block without
/// calls needs no `uniformity`.
pub fn place_barriers(
    function: &mut Function,
    structure: &Structure,
    uniformity: Option<&Uniformity>,
) -> Vec<Barrier> {
    let mut barriers = Vec::new();
    let mut is_whole = vec![!is_split_by_calls(function); function.blocks.len()];
    if let Some(uniformity) = uniformity {
        let mut is_joined = vec![false; function.blocks.len()];
        let is_complete = assign_registers(function, structure, uniformity, &mut barriers);
        barriers.iter().for_each(|barrier| is_joined[barrier.join.index()] = true);
        for id in function.block_ids().skip(1) {
            let is_together =
                !uniformity.is_parted(id) || (is_joined[id.index()] && uniformity.closes(id));
            is_whole[id.index()] = is_complete
                && is_whole[structure.parent(id).index()]
                && is_together
                && !uniformity.is_divergent_loop(id);
        }
        let mut yielding = add_yields(function, structure, uniformity);
        let parts = |&id: &BlockId| match is_whole[id.index()] {
            true => sleeps_apart(function, structure, Some(uniformity), id),
            false => function[id].insts.iter().any(|it| it.is(Opcode::Nanosleep)),
        };
        yielding.extend(function.block_ids().filter(parts));
        let mut apart = after_last_whole(function, structure, yielding, &is_whole);
        // Uniformity takes threads to meet at these, and so sees nothing parted further on.
        apart.extend(function.block_ids().filter(|&id| {
            let is_counted_on = uniformity.closes(id) && !is_joined[id.index()];
            is_counted_on && needs_barrier(function, structure, uniformity, id)
        }));
        distrust_from(function, apart, &mut is_whole);
    }
    if let Some(first) = meetings::mark(function, structure, &is_whole) {
        is_whole[first.index()..].fill(false);
    }
    for id in function.block_ids() {
        function[id].is_converged =
            is_whole[id.index()] && !sleeps_apart(function, structure, uniformity, id);
        drop_needless_syncs(function, id, is_whole[id.index()]);
        add_needed_syncs(function, id, is_whole[id.index()]);
    }
    barriers
}

/// Whether threads that run the block together may differ in whether they sleep, or for how long.
fn sleeps_apart(
    function: &Function,
    structure: &Structure,
    uniformity: Option<&Uniformity>,
    id: BlockId,
) -> bool {
    let varies = |&used: &ir::Operand| {
        uniformity.map_or(used.is_value(), |facts| facts.is_divergent(structure, used, id))
    };
    let sleeps = function[id].insts.iter().filter(|it| it.is(Opcode::Nanosleep));
    sleeps.flat_map(|it| function.operands.uses(it)).any(varies)
}

/// A thread that yields or sleeps is no longer waited for. So barriers prove nothing on any path from
/// the last block before it that had the warp whole. Returns the first blocks of those paths.
fn after_last_whole(
    function: &Function,
    structure: &Structure,
    mut yielding: Vec<BlockId>,
    is_whole: &[bool],
) -> Vec<BlockId> {
    let mut is_seen = vec![false; is_whole.len()];
    let mut reached = Vec::new();
    while let Some(block) = yielding.pop() {
        if is_whole[block.index()] || block == BlockId::ENTRY {
            reached.extend(&function[block].succs);
        } else if !std::mem::replace(&mut is_seen[block.index()], true) {
            yielding.push(structure.parent(block));
        }
    }
    reached
}

fn distrust_from(function: &Function, mut reached: Vec<BlockId>, is_whole: &mut [bool]) {
    let mut is_seen = vec![false; is_whole.len()];
    while let Some(block) = reached.pop() {
        if !std::mem::replace(&mut is_seen[block.index()], true) {
            is_whole[block.index()] = false;
            reached.extend(&function[block].succs);
        }
    }
}

/// Threads may come into a callee apart, and may come back from one apart.
fn is_split_by_calls(function: &Function) -> bool {
    function.is_callee || function.calls.iter().any(|site| site.returns || site.conduct.syncs)
}

/// Returns false if some barrier went without, for want of a register.
///
/// A barrier that is held across a call needs a preserved register. Those are the outer ones, so
/// they count up from the first of these, and the inner ones take the rest.
fn assign_registers(
    function: &mut Function,
    structure: &Structure,
    uniformity: &Uniformity,
    barriers: &mut Vec<Barrier>,
) -> bool {
    let mut is_complete = true;
    // Each open barrier's join, and how many up to it are held across calls.
    let mut open: Vec<(BlockId, u8)> = Vec::new();
    let mut joins = Vec::new();
    let syncs = Syncs::new(function);
    // Callers count on a leaf function to save no barrier.
    let is_leaf = function.is_callee && function.calls.is_empty();
    let limit = if is_leaf { abi::FIRST_PRESERVED_BARRIER } else { abi::CONVERGENCE_BARRIERS };
    for start in function.block_ids() {
        open.pop_if(|(join, _)| *join == start);
        let held = |open: &[(BlockId, u8)]| open.last().map_or(0, |&(_, held)| held);
        if syncs.has_call(start.index()..start.index() + 1) {
            gather_after_pointer_calls(function, start, abi::FIRST_PRESERVED_BARRIER + held(&open));
        }
        joins.extend(
            structure
                .children(start)
                .filter(|&child| needs_barrier(function, structure, uniformity, child))
                .filter(|child| !syncs.outdates_barriers(start.index() + 1..child.index()))
                .filter(|&child| !syncs.may_await_exit(start, child, uniformity.closes(child))),
        );
        while let Some(join) = joins.pop() {
            let (depth, held) = (open.len() as u8, held(&open));
            let has_call = syncs.has_call(start.index() + 1..join.index());
            let register = match depth - held {
                _ if has_call => abi::FIRST_PRESERVED_BARRIER + held,
                inner @ ..abi::FIRST_PRESERVED_BARRIER => inner,
                _ => depth,
            };
            if register == limit {
                is_complete = false;
            } else {
                barriers.push(Barrier { start, join, register });
                open.push((join, held + u8::from(has_call)));
            }
        }
    }
    is_complete
}

/// Has the threads that call through a pointer meet again afterwards, unless they may be waiting
/// for each other inside.
fn gather_after_pointer_calls(function: &mut Function, block: BlockId, register: u8) {
    let sites = function[block].insts.iter().filter_map(|inst| function.site_index(inst));
    for index in Vec::from_iter(sites) {
        let site = &mut function.calls[index];
        let is_wanted = site.target.is_none() && site.returns && site.conduct == Conduct::default();
        site.barrier = (is_wanted && register < abi::CONVERGENCE_BARRIERS).then_some(register);
    }
}

/// Where a function's syncs are. A sync also waits for threads that will only exit, so those must
/// not wait for it at a barrier.
struct Syncs {
    /// How many blocks before each have a sync, a sync of the whole warp, no successor, a call, and a
    /// call that outdates barriers.
    before: Vec<[u32; 5]>,
    /// The blocks from which a thread may exit before any sync of the whole warp.
    may_leave: Vec<bool>,
}

impl Syncs {
    fn new(function: &Function) -> Syncs {
        let mut before = vec![[0; 5]];
        for block in &function.blocks {
            let syncs = block.insts.iter().filter(|inst| inst.is(Opcode::Warpsync));
            let mut masks = syncs.map(|inst| function.operands.srcs(inst)[0].as_imm()).peekable();
            let insts = if function.calls.is_empty() { &[] } else { &block.insts[..] };
            let sites = || insts.iter().filter_map(|inst| function.site(inst));
            let calls_sync = sites().any(|site| site.conduct.syncs);
            let has = [
                masks.peek().is_some() || calls_sync,
                masks.any(|mask| mask == Some(u32::MAX)) || calls_sync,
                block.succs.is_empty(),
                sites().next().is_some(),
                sites().any(|site| site.conduct.outdates_barriers),
            ];
            before
                .push([0, 1, 2, 3, 4].map(|at| before[before.len() - 1][at] + u32::from(has[at])));
        }
        Syncs { before, may_leave: may_leave_unsynced(function) }
    }

    fn within(&self, blocks: Range<usize>) -> [bool; 3] {
        [0, 1, 2].map(|at| self.before[blocks.start][at] != self.before[blocks.end][at])
    }

    fn has_call(&self, blocks: Range<usize>) -> bool {
        self.before[blocks.start][3] != self.before[blocks.end][3]
    }

    fn outdates_barriers(&self, blocks: Range<usize>) -> bool {
        self.before[blocks.start][4] != self.before[blocks.end][4]
    }

    /// Whether a sync between `start` and `join` may wait for the threads at `join` to exit. Where
    /// all threads come to `join`, a partial mask is taken to name only those on its own path.
    fn may_await_exit(&self, start: BlockId, join: BlockId, closes: bool) -> bool {
        let [has_sync, has_whole_sync, has_exit] = self.within(start.index() + 1..join.index());
        self.may_leave[join.index()] && (has_whole_sync || has_sync && (has_exit || !closes))
    }
}

/// A sync with another mask proves nothing: a thread may pass it alone.
fn may_leave_unsynced(function: &Function) -> Vec<bool> {
    let stop = |id: BlockId| {
        let is_whole = |inst: &Inst| function.operands.srcs(inst)[0].as_imm() == Some(u32::MAX);
        let mut insts = function[id].insts.iter();
        insts.find(|it| it.is(Opcode::Exit) || it.is(Opcode::Warpsync) && is_whole(it))
    };
    let is_end =
        |&id: &BlockId| stop(id).map_or(function[id].succs.is_empty(), |it| it.is(Opcode::Exit));
    let mut found = Vec::from_iter(function.block_ids().filter(is_end));
    let mut may_leave = vec![false; function.blocks.len()];
    let is_open = Vec::from_iter(function.block_ids().map(|id| stop(id).is_none()));
    while let Some(id) = found.pop() {
        if !std::mem::replace(&mut may_leave[id.index()], true) {
            found.extend(function[id].preds.iter().filter(|pred| is_open[pred.index()]));
        }
    }
    may_leave
}

fn needs_barrier(
    function: &Function,
    structure: &Structure,
    uniformity: &Uniformity,
    id: BlockId,
) -> bool {
    let block = &function[id];
    if !uniformity.is_parted(id) || structure.is_header(id) {
        return false;
    }
    if block.preds.len() > 1 {
        return true;
    }
    let leaves_loop = structure.depth(block.preds[0]) > structure.depth(id);
    let is_passing = !uniformity.closes(id)
        && structure.scope(id).len() == 1
        && block.insts.len() <= SHORT_EXIT
        && block.insts.iter().all(|inst| function.operands.effect(inst) != Effect::Collective);
    leaves_loop && !is_passing
}

/// Puts a `Yield` in each loop that polls memory while other threads of its warp may be waiting.
/// Returns the headers of those loops.
fn add_yields(
    function: &mut Function,
    structure: &Structure,
    uniformity: &Uniformity,
) -> Vec<BlockId> {
    let mut may_be_split = vec![is_split_by_calls(function); function.blocks.len()];
    let mut polls = vec![false; function.blocks.len()];
    for id in function.block_ids().skip(1) {
        let is_split_here = (uniformity.is_parted(id) && !uniformity.closes(id))
            || uniformity.is_divergent_loop(id);
        let is_lone_side = uniformity.is_parted(id) && function[id].preds.len() == 1;
        may_be_split[id.index()] =
            may_be_split[structure.parent(id).index()] || is_split_here || is_lone_side;
    }
    let mut tests_phase = vec![false; function.blocks.len()];
    let mut found = Vec::new();
    for id in function.block_ids().rev() {
        let Some(header) = structure.loop_of(id) else { continue };
        polls[header.index()] |= function[id].insts.iter().any(|inst| is_poll(function, inst));
        tests_phase[header.index()] |=
            function[id].insts.iter().any(|inst| inst.is(Opcode::SyncsPhasechk));
        if id == header && polls[id.index()] {
            if let Some(outer) = structure.loop_of(structure.parent(id)) {
                polls[outer.index()] = true;
            }
            if may_be_split[id.index()]
                && (tests_phase[id.index()]
                    || steers_by_memory(function, structure, uniformity, header))
            {
                // Turing's becomes a loop, which needs registers.
                let files =
                    if function.chip == Chip::Sm75 { &[File::Gpr, File::Pred][..] } else { &[] };
                let scratch = Vec::from_iter(files.iter().map(|&file| function.new_value(file)));
                let inst = function.operands.make(Opcode::Yield, Mods::NONE, &scratch, &[], 0);
                // A wait that ends at once need not pay for it.
                let is_wait = tests_phase[id.index()] && only_waits(function, structure, id);
                let place = if is_wait { structure.latch(id) } else { id };
                function[place].insts.insert(0, inst);
                function[place].cold |= is_wait;
                found.push(id);
            }
        }
    }
    found
}

/// Whether the loop does nothing but test phases, and has an empty block on its way back.
fn only_waits(function: &Function, structure: &Structure, header: BlockId) -> bool {
    use Opcode::{CctlIvall, Nanosleep, SyncsPhasechk};
    let is_idle = |inst: &Inst| {
        matches!(inst.op, ir::Op::Branch | ir::Op::Hw(SyncsPhasechk | Nanosleep | CctlIvall))
            || function.operands.effect(inst) == Effect::Pure
    };
    let blocks = &function.blocks[structure.scope(header)];
    blocks.len() <= MAX_WAIT_BLOCKS
        && function[structure.latch(header)].insts.is_empty()
        && blocks.iter().flat_map(|block| &block.insts).all(is_idle)
}

/// Whether `inst` can see what another thread does meanwhile.
fn is_poll(function: &Function, inst: &Inst) -> bool {
    use Opcode::{Atom, Atomg, Atoms, CctlIvall, Ld, Ldg, Lds, Membar, Nanosleep, SyncsPhasechk};
    let has_result = function.operands.dsts(inst).iter().any(|dst| dst.is_value());
    match inst.op {
        ir::Op::Hw(Atom | Atomg | Atoms) => has_result,
        ir::Op::Hw(Ld | Ldg | Lds) => matches!(inst.mods.get(), Order::Strong | Order::Mmio),
        ir::Op::Hw(Nanosleep | Membar | CctlIvall | SyncsPhasechk) => true,
        _ => function.site(inst).is_some_and(|site| site.conduct.polls),
    }
}

/// Whether the loop's length may depend on what it polls. Polled values count as divergent, so a
/// loop that all its threads leave together runs for a time that no other thread decides.
fn steers_by_memory(
    function: &Function,
    structure: &Structure,
    uniformity: &Uniformity,
    header: BlockId,
) -> bool {
    let may_exit = |inst: &Inst| inst.is(Opcode::Exit) || inst.op == ir::Op::Call;
    let exits_midway = |block: usize| function.blocks[block].insts.iter().any(may_exit);
    uniformity.is_divergent_loop(header) || structure.scope(header).any(exits_midway)
}

fn may_split_warp(inst: &Inst) -> bool {
    inst.is(Opcode::Yield) || inst.is(Opcode::Nanosleep) || inst.op == ir::Op::Call
}

fn drop_needless_syncs(function: &mut Function, id: BlockId, mut is_whole: bool) {
    let Function { blocks, operands, .. } = function;
    let insts = &mut blocks[id.index()].insts;
    let mut synced = None;
    let mut kept = 0;
    for at in 0..insts.len() {
        let mut inst = insts[at];
        if may_split_warp(&inst) {
            (is_whole, synced) = (false, None);
        }
        if inst.is(Opcode::Warpsync) && inst.mods == Mods::NONE && !inst.is_guarded() {
            let mask = operands.srcs(&inst)[0];
            let is_needed = !is_whole && synced != Some(mask);
            is_whole |= mask.as_imm() == Some(u32::MAX);
            synced = Some(mask);
            if !is_needed {
                // A sync of the program's own, unlike one for an exchange, also orders memory.
                let next =
                    insts[at + 1..].iter().find(|next| operands.effect(next) != Effect::Pure);
                if next.is_some_and(Inst::is_exchange) {
                    continue;
                }
                operands.rewrite(&mut inst, ir::Op::Fence, Mods::NONE, &[]);
            }
        }
        insts[kept] = inst;
        kept += 1;
    }
    insts.truncate(kept);
}

/// Gathers the warp before each instruction that needs all of it, where it may be apart.
fn add_needed_syncs(function: &mut Function, id: BlockId, mut is_whole: bool) {
    if !function[id].insts.iter().any(Inst::needs_whole_warp) {
        return;
    }
    let everyone = [ir::Operand::imm(u32::MAX)];
    for inst in std::mem::take(&mut function[id].insts) {
        if may_split_warp(&inst) {
            is_whole = false;
        } else if inst.is(Opcode::Warpsync) && inst.mods == Mods::NONE && !inst.is_guarded() {
            is_whole |= function.operands.srcs(&inst) == everyone;
        } else if inst.needs_whole_warp() && !std::mem::replace(&mut is_whole, true) {
            let sync =
                function.operands.make(Opcode::Warpsync, Mods::NONE, &[], &everyone, inst.origin);
            function[id].insts.push(sync);
        }
        function[id].insts.push(inst);
    }
}
