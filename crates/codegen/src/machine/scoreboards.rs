//! Guards the results and sources of variable-latency instructions with scoreboards.
//!
//! Needs laid-out code. Scoreboards are counters, so any may be shared; a first walk gives each
//! instruction the one whose sharing is likely to delay least. Waits then follow from what is
//! pending on any path, across branches and back edges. Blocks are swept until that settles, which
//! takes a few sweeps since it only grows and only loops feed it back.

use ir::{Function, Inst, Kind, Operands};
use sass::mods::Scope;
use sass::sm90::{abi, timing};
use sass::{Control, Opcode};

use super::{RESOURCES, opcode_of, resource};

const COUNT: usize = abi::SCOREBOARDS as usize;
const NEVER: u32 = u32::MAX / 2;
/// In instructions, about how long sources take to be read.
const READ_SPAN: u32 = 10;
/// A delay this short is worth not using up an idle scoreboard.
const TOLERATED_DELAY: u32 = 3;
/// Stands for every result, even a dropped one, which a fence must see arrive.
const ANY_RESULT: usize = sass::RZ as usize;
/// Stands for the memory accesses after a block-wide fence, which holds them back by a scoreboard.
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

fn is_variable(inst: &Inst) -> bool {
    timing::is_variable(opcode_of(inst), inst.mods)
}

fn registers_read(operands: &Operands, inst: &Inst) -> impl Iterator<Item = usize> {
    let is_block_fence = inst.is(Opcode::Membar) && inst.mods.has(Scope::Cta);
    let registers =
        operands.srcs(inst).iter().filter(|src| src.kind == Kind::Gpr).filter_map(resource);
    registers.chain(is_block_fence.then_some(LATER_ACCESSES))
}

/// When a scoreboard's instructions will be done and first waited for, as positions in the code.
#[derive(Clone, Copy, Default)]
struct Outlook {
    done: u32,
    needed: u32,
}

fn choose(function: &Function, controls: &mut [Control]) {
    let operands = &function.operands;
    let insts = || function.blocks.iter().flat_map(|block| &block.insts);
    let (mut next_touch, mut next_write) = ([NEVER; RESOURCES], [NEVER; RESOURCES]);
    let mut deadlines = Vec::new();
    for (inst, position) in insts().rev().zip((0..controls.len() as u32).rev()) {
        let dsts = || operands.dsts(inst).iter().filter_map(resource);
        if is_variable(inst) {
            let results = (inst.dst_count() > 0)
                .then(|| dsts().map(|dst| next_touch[dst]).min().unwrap_or(NEVER));
            let sources = registers_read(operands, inst).map(|src| next_write[src]).min();
            // Once the result has arrived the sources have been read.
            deadlines.push((
                position,
                inst,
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
    let mut outlooks = [Outlook::default(); COUNT];
    for (now, inst, results, sources) in deadlines.into_iter().rev() {
        let latency = u32::from(timing::typical_latency(opcode_of(inst), inst.mods));
        let control = &mut controls[now as usize];
        control.write_scoreboard = results
            .map(|needed| join(&mut outlooks, now, Outlook { done: now + latency, needed }, None));
        control.read_scoreboard = sources.map(|needed| {
            join(
                &mut outlooks,
                now,
                Outlook { done: now + READ_SPAN, needed },
                control.write_scoreboard,
            )
        });
    }
}

fn join(outlooks: &mut [Outlook; COUNT], now: u32, new: Outlook, taken: Option<u8>) -> u8 {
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
    let board =
        (0..COUNT as u8).filter(|&board| Some(board) != taken).min_by_key(harm).unwrap_or_default();
    let old = outlooks[board as usize];
    outlooks[board as usize] = if old.needed <= now {
        new
    } else {
        Outlook { done: old.done.max(new.done), needed: old.needed.min(new.needed) }
    };
    board
}

type ResourceSet = [u64; RESOURCES / 64];

/// The registers that each scoreboard's instructions have yet to write, and to read.
#[derive(Clone, Default, PartialEq)]
struct Pending {
    writes: [ResourceSet; COUNT],
    reads: [ResourceSet; COUNT],
}

impl Pending {
    /// Returns whether anything was added.
    fn absorb(&mut self, other: &Pending) -> bool {
        let ours = self.writes.iter_mut().chain(&mut self.reads).flatten();
        let theirs = other.writes.iter().chain(&other.reads).flatten();
        ours.zip(theirs).fold(false, |grew, (ours, theirs)| {
            grew | (std::mem::replace(ours, *ours | theirs) != *ours)
        })
    }

    fn step(&mut self, operands: &Operands, inst: &Inst, control: &mut Control) {
        let holders = |sets: &[ResourceSet; COUNT], at: usize| {
            (0..COUNT)
                .fold(0, |mask, board| mask | (sets[board][at / 64] >> (at % 64) & 1) << board)
        };
        let mut waits = operands
            .uses(inst)
            .iter()
            .filter_map(resource)
            .fold(0, |waits, used| waits | holders(&self.writes, used));
        for dst in operands.dsts(inst).iter().filter_map(resource) {
            waits |= holders(&self.writes, dst) | holders(&self.reads, dst);
        }
        if inst.is(Opcode::CctlIvall) || inst.is(Opcode::Membar) {
            waits |= holders(&self.writes, ANY_RESULT);
        }
        if is_variable(inst) {
            waits |= holders(&self.reads, LATER_ACCESSES);
        }
        control.wait_mask = waits as u8;
        for board in (0..COUNT).filter(|board| waits >> board & 1 != 0) {
            (self.writes[board], self.reads[board]) = Default::default();
        }
        let add = |set: &mut ResourceSet, at: usize| set[at / 64] |= 1 << (at % 64);
        if let Some(board) = control.write_scoreboard {
            operands
                .dsts(inst)
                .iter()
                .filter_map(resource)
                .chain([ANY_RESULT])
                .for_each(|dst| add(&mut self.writes[board as usize], dst));
        }
        if let Some(board) = control.read_scoreboard.or(control.write_scoreboard) {
            registers_read(operands, inst)
                .for_each(|src| add(&mut self.reads[board as usize], src));
        }
    }
}

fn place_waits(function: &Function, controls: &mut [Control]) {
    let mut at_entry = vec![Pending::default(); function.blocks.len()];
    let mut is_stale = vec![true; function.blocks.len()];
    let everything =
        Pending { writes: [[u64::MAX; RESOURCES / 64]; COUNT], reads: Default::default() };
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
                .for_each(|(inst, control)| pending.step(&function.operands, inst, control));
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
