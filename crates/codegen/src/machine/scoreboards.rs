//! Guards the results and sources of variable-latency instructions with scoreboards.
//!
//! Needs laid-out code. Scoreboards are counters, so any may be shared; a first walk gives each
//! instruction the one whose sharing is likely to delay least. Waits then follow from what is
//! pending on any path, across branches and back edges. Blocks are swept until that settles, which
//! takes a few sweeps since it only grows and only loops feed it back.

use std::ops::Range;

use ir::{Function, Inst, Kind, Operands};
use sass::mods::{CacheOp, Scope};
use sass::sm90::abi;
use sass::sm90::timing::{self, Pipe};
use sass::{Chip, Control, Opcode};

use super::{RESOURCES, opcode_of, resource};
use crate::huge::is_huge;

const COUNT: usize = abi::SCOREBOARDS as usize;
const NEVER: u32 = u32::MAX / 2;
/// In instructions, about how long sources take to be read.
const READ_SPAN: u32 = 10;
/// A delay this short is worth not using up an idle scoreboard.
const TOLERATED_DELAY: u32 = 3;
/// The bits of [`Boards`] that are scoreboards. The others are for [`foreign_mark`].
const ALL: u8 = (1 << COUNT) - 1;
/// Stands for every result, even a dropped one, which a fence must see arrive.
const ANY_RESULT: usize = sass::RZ as usize;
/// Stands for the later accesses and changes of flow, which some instructions hold back by a scoreboard.
const LATER_ACCESSES: usize = RESOURCES - 1;
/// After this many sweeps, a back edge that still brings news is taken to bring everything.
const MAX_SWEEPS: usize = 6;

/// Returns the controls of all instructions, in order.
pub fn assign_scoreboards(function: &Function) -> Vec<Control> {
    let mut controls = vec![Control::default(); function.inst_count()];
    choose(function, &mut controls);
    place_waits(function, &mut controls);
    controls
}

fn needs_scoreboard(chip: Chip, inst: &Inst) -> bool {
    let pipe = chip.pipe(opcode_of(inst), inst.mods);
    pipe.is_variable() || chip.redirects(pipe)
}

/// The mark that says of a register that not all that is pending on it is from the pipe of `inst`.
/// Zero unless that pipe keeps its order, and so need not wait for itself.
fn foreign_mark(chip: Chip, inst: &Inst) -> u8 {
    match chip.pipe(opcode_of(inst), inst.mods) {
        pipe if !chip.redirects(pipe) => 0,
        Pipe::Double => 1 << COUNT,
        // ptxas waits between products of different kinds, so only those of floats go without.
        Pipe::Tensor => 2 << COUNT,
        _ => 0,
    }
}

fn registers_read(chip: Chip, operands: &Operands, inst: &Inst) -> impl Iterator<Item = usize> {
    // Past a change of flow, other threads of the warp may want the uniform registers.
    let reads_uniform = inst.takes_uniform_sources() && !inst.is(Opcode::Arrives);
    let is_block_fence = inst.is(Opcode::Membar) && inst.mods.has(Scope::Cta);
    let holds_back =
        reads_uniform || must_finish(inst) || is_block_fence && !chip.is_before_hopper();
    let is_late = move |src: &&ir::Operand| {
        src.kind == Kind::Gpr || reads_uniform && src.kind == Kind::Uniform
    };
    operands
        .srcs(inst)
        .iter()
        .filter(is_late)
        .filter_map(resource)
        .chain(holds_back.then_some(LATER_ACCESSES))
}

/// Whether later accesses wait until `inst` is done, though they read no result of it.
fn must_finish(inst: &Inst) -> bool {
    matches!(inst.op, ir::Op::Hw(Opcode::Fence | Opcode::SyncsExch | Opcode::Usetmaxreg))
}

/// When a scoreboard's instructions will be done and first waited for, as positions in the code.
#[derive(Clone, Copy, Default)]
struct Outlook {
    done: u32,
    needed: u32,
}

fn choose(function: &Function, controls: &mut [Control]) {
    let operands = &function.operands;
    let insts = || {
        function
            .blocks
            .iter()
            .flat_map(|block| block.insts.iter().map(|inst| (inst, is_huge(block))))
    };
    let (mut next_touch, mut next_write) = ([NEVER; RESOURCES], [NEVER; RESOURCES]);
    let mut deadlines = Vec::new();
    let mut reserved = 0;
    for ((inst, streams), position) in insts().rev().zip((0..controls.len() as u32).rev()) {
        let dsts = || operands.dsts(inst).iter().filter_map(resource);
        if inst.is(Opcode::Depbar) {
            reserved |= 1 << operands.srcs(inst)[0].data;
        } else if let Some(board) = inst.ended_group() {
            let control = &mut controls[position as usize];
            *if inst.is(Opcode::Ldgdepbar) {
                &mut control.write_scoreboard
            } else {
                &mut control.read_scoreboard
            } = Some(board);
            reserved |= 1 << board;
        } else if needs_scoreboard(function.chip, inst)
            && operands.guard(inst) != ir::Operand::FALSE
        {
            let results = match must_finish(inst) {
                true => Some(position),
                false => (inst.dst_count() > 0)
                    .then(|| dsts().map(|dst| next_touch[dst]).min().unwrap_or(NEVER)),
            };
            let sources =
                registers_read(function.chip, operands, inst).map(|src| next_write[src]).min();
            // Once the result has arrived the sources have been read.
            deadlines.push((
                position,
                inst,
                streams,
                results,
                sources.filter(|&sources| results.is_none_or(|results| sources < results)),
            ));
        }
        dsts().for_each(|dst| (next_touch[dst], next_write[dst]) = (position, position));
        operands
            .uses(inst)
            .iter()
            .filter_map(resource)
            .for_each(|used| next_touch[used] = position);
    }
    let mut loops = loop_spans(function).into_iter().peekable();
    let mut outlooks = [Outlook::default(); COUNT];
    let mut batch = Batch { board: QUICK_BOARD - 1, opened: 0, reserved };
    for (now, inst, streams, results, sources) in deadlines.into_iter().rev() {
        let latency = u32::from(timing::typical_latency(opcode_of(inst), inst.mods));
        let control = &mut controls[now as usize];
        while loops.next_if(|inner| inner.end <= now).is_some() {}
        let loop_end = loops.peek().filter(|it| it.start <= now).map_or(u32::MAX, |it| it.end);
        if streams {
            let is_far = matches!(opcode_of(inst), Opcode::Ldl | Opcode::Ldg | Opcode::Ld);
            control.write_scoreboard = results.map(|needed| {
                if is_far { batch.join(&mut outlooks, now, needed) } else { QUICK_BOARD }
            });
            control.read_scoreboard = sources
                .filter(|_| control.write_scoreboard != Some(QUICK_BOARD))
                .map(|_| QUICK_BOARD);
            continue;
        }
        control.write_scoreboard = results.map(|needed| {
            join(&mut outlooks, now, Outlook { done: now + latency, needed }, reserved)
        });
        control.read_scoreboard = sources.map(|needed| {
            let mut taken = reserved | control.write_scoreboard.map_or(0, |board| 1 << board);
            // The wait will come early in the next round, where the lowest scoreboards are new.
            if needed >= loop_end {
                taken = !(1 << (ALL & !taken).ilog2());
            }
            join(&mut outlooks, now, Outlook { done: now + READ_SPAN, needed }, taken)
        });
    }
}

/// The positions from each back edge's target to its branch, in the order of their ends.
fn loop_spans(function: &Function) -> Vec<Range<u32>> {
    let (mut starts, mut spans, mut position) = (Vec::new(), Vec::new(), 0);
    for block in &function.blocks {
        starts.push(position);
        position += block.insts.len() as u32;
        // A cold block's way back to the main line closes no loop.
        let targets = block.succs.iter().filter(|_| !block.cold);
        spans.extend(targets.filter_map(|succ| Some(*starts.get(succ.index())?..position)));
    }
    spans
}

/// In a huge block, all that finishes soon shares this scoreboard, and loads take the rest in turn.
const QUICK_BOARD: u8 = abi::SCOREBOARDS - 1;

/// The loads that were started lately, long before their uses, and share a scoreboard.
struct Batch {
    board: u8,
    opened: u32,
    /// The scoreboards that count groups of copies.
    reserved: u8,
}

impl Batch {
    const SPAN: u32 = 32;

    fn join(&mut self, outlooks: &mut [Outlook; COUNT], now: u32, needed: u32) -> u8 {
        let is_idle = |board: &u8| outlooks[*board as usize].needed <= now;
        if (is_idle(&self.board) || now >= self.opened + Batch::SPAN)
            && let Some(board) =
                (0..QUICK_BOARD).filter(|board| self.reserved >> board & 1 == 0).find(is_idle)
        {
            (self.board, self.opened) = (board, now);
            outlooks[board as usize].needed = NEVER;
        }
        let outlook = &mut outlooks[self.board as usize];
        outlook.needed = outlook.needed.min(needed);
        self.board
    }
}

fn join(outlooks: &mut [Outlook; COUNT], now: u32, new: Outlook, taken: u8) -> u8 {
    let delay = |waiter: Outlook, other: Outlook| {
        if waiter.needed <= other.needed {
            other.done.saturating_sub(waiter.done.max(waiter.needed))
        } else {
            0
        }
    };
    let harm = |&board: &u8| match outlooks[board as usize] {
        old if old.needed <= now => 2 * TOLERATED_DELAY + 1,
        old => 2 * delay(old, new).max(delay(new, old)),
    };
    let board = (0..COUNT as u8)
        .filter(|&board| taken >> board & 1 == 0)
        .min_by_key(harm)
        .unwrap_or_default();
    let old = outlooks[board as usize];
    outlooks[board as usize] = if old.needed <= now {
        new
    } else {
        Outlook { done: old.done.max(new.done), needed: old.needed.min(new.needed) }
    };
    board
}

/// A mask of scoreboards for each register.
type Boards = [u8; RESOURCES];

/// The scoreboards whose instructions have yet to write each register, and to read it.
#[derive(Clone)]
struct Pending {
    writes: Boards,
    reads: Boards,
}

const IDLE: Boards = [0; RESOURCES];

impl Pending {
    /// Returns whether anything was added.
    fn absorb(&mut self, other: &Pending) -> bool {
        let merge = |ours: &mut Boards, theirs: &Boards| {
            let pairs = ours.iter_mut().zip(theirs);
            pairs.fold(0, |new, (ours, theirs)| {
                new | theirs & !std::mem::replace(ours, *ours | theirs)
            })
        };
        merge(&mut self.writes, &other.writes) | merge(&mut self.reads, &other.reads) != 0
    }

    fn step(&mut self, function: &Function, inst: &Inst, control: &mut Control) {
        let (chip, operands) = (function.chip, &function.operands);
        let mark = if chip.is_before_hopper() { foreign_mark(chip, inst) } else { 0 };
        let awaited = |boards: u8| if boards & mark == mark { boards } else { 0 };
        let mut waits = operands
            .uses(inst)
            .iter()
            .filter_map(resource)
            .fold(0, |waits, used| waits | awaited(self.writes[used]));
        for dst in operands.dsts(inst).iter().filter_map(resource) {
            waits |= awaited(self.writes[dst]) | awaited(self.reads[dst]);
        }
        // Its sources are the registers that products will write.
        if inst.is(Opcode::WarpgroupArrive) {
            let registers = operands.srcs(inst).iter().filter_map(resource);
            waits = registers.fold(waits, |waits, at| waits | self.reads[at]);
        }
        if inst.is(Opcode::CctlIvall) || inst.is(Opcode::Membar) {
            waits |= self.writes[ANY_RESULT];
        }
        if inst.is(Opcode::Usetmaxreg)
            || inst.is(Opcode::Utmacctl) && inst.mods.has(CacheOp::Invalidate)
        {
            waits =
                self.writes.iter().chain(&self.reads).fold(waits, |waits, boards| waits | boards);
        }
        if self.reads[LATER_ACCESSES] != 0 {
            let pipe = timing::pipe(opcode_of(inst), inst.mods);
            if pipe.is_variable() || matches!(pipe, Pipe::Control | Pipe::Warpgroup) {
                waits |= self.reads[LATER_ACCESSES];
            }
        }
        if inst.is(Opcode::Call) || inst.is(Opcode::Ret) {
            waits = self.writes.iter().chain(&self.reads).fold(0, |all, boards| all | boards);
        }
        control.wait_mask = waits & ALL;
        if waits != 0 {
            let kept = !control.wait_mask;
            for boards in [&mut self.writes, &mut self.reads] {
                boards
                    .iter_mut()
                    .for_each(|it| *it = if *it & kept & ALL == 0 { 0 } else { *it & kept });
            }
        }
        if inst.ended_group().is_some() {
            return;
        }
        let marks = !ALL & !mark;
        if let Some(board) = control.write_scoreboard {
            operands
                .dsts(inst)
                .iter()
                .filter_map(resource)
                .chain([ANY_RESULT])
                .for_each(|dst| self.writes[dst] |= 1 << board | marks);
        }
        if let Some(board) = control.read_scoreboard.or(control.write_scoreboard) {
            registers_read(chip, operands, inst)
                .for_each(|src| self.reads[src] |= 1 << board | marks);
        }
    }
}

fn place_waits(function: &Function, controls: &mut [Control]) {
    let mut at_entry = vec![Pending { writes: IDLE, reads: IDLE }; function.blocks.len()];
    let mut is_stale = vec![true; function.blocks.len()];
    let everything = Pending { writes: [u8::MAX; RESOURCES], reads: [u8::MAX; RESOURCES] };
    let mut sweeps = 0;
    while is_stale.contains(&true) {
        sweeps += 1;
        let mut rest = &mut *controls;
        for id in function.block_ids() {
            let block = &function[id];
            let own;
            (own, rest) = rest.split_at_mut(block.insts.len());
            if !std::mem::take(&mut is_stale[id.index()]) {
                continue;
            }
            let mut pending = at_entry[id.index()].clone();
            block
                .insts
                .iter()
                .zip(own)
                .for_each(|(inst, control)| pending.step(function, inst, control));
            block
                .succs
                .iter()
                .for_each(|succ| is_stale[succ.index()] |= at_entry[succ.index()].absorb(&pending));
        }
        if sweeps == MAX_SWEEPS {
            for id in
                function.block_ids().filter(|&id| function[id].preds.iter().any(|&pred| pred >= id))
            {
                is_stale[id.index()] |= at_entry[id.index()].absorb(&everything);
            }
        }
    }
}
