//! Lets threads meet at different instructions, at each `Warpsync` that is marked `Collective`.
//!
//! Needs laid-out code. A run of sites with one mask starts with a branch that is taken if a member
//! is missing. It leads to a copy of the run in which each operation stands between
//! `WARPSYNC.COLLECTIVE` and `ENDCOLLECTIVE`. The machine runs one such body for the threads of all
//! sites, so every body uses the same registers, whose contents wait in the frame until the run
//! needs them or ends. Before Hopper the body is a call to one of the [`super::subroutines`]. Linear.

use std::ops::Range;

use arrayvec::ArrayVec;
use ir::{Block, BlockId, Function, Inst, Kind, Op, Operand, Operands};
use sass::mods::{Absolute, BranchMode, Collective, Compare, Lut, ReduxOp, VoteMode};
use sass::sm90::abi;
use sass::{Chip, Control, Mods, Opcode};

use super::calls::return_address;
use super::split::{Pieces, replace_runs};
use super::subroutines::Meeting;
use super::{UNIFORM_SCRATCH, opcode_of};
use crate::meetings::operation_of;
use crate::{Code, Error};

const fn gpr(number: u32) -> Operand {
    Operand::new(Kind::Gpr, number)
}

const STACK: Operand = gpr(abi::STACK_REGISTER as u32);
pub(super) const SCRATCH: Operand = Operand::new(Kind::Uniform, UNIFORM_SCRATCH as u32);
pub(super) const MASK: Operand = gpr(0);
/// A body's sources, of which the first also takes its result.
pub(super) const WORDS: [Operand; 3] = [gpr(2), gpr(3), gpr(4)];
pub(super) const TRUTH: Operand = Operand::new(Kind::Pred, 0);
/// Where a subroutine returns to.
pub(super) const LINK: [Operand; 2] = [gpr(6), gpr(7)];
/// In the frame, each borrowed register has the word of its number. These have those of registers
/// that are not borrowed.
const SAVED_TRUTH: u32 = 5;
const SAVED_MASK: u32 = 1;

fn borrowed(chip: Chip) -> &'static [Operand] {
    const ALL: [Operand; 6] = [MASK, WORDS[0], WORDS[1], WORDS[2], LINK[0], LINK[1]];
    if chip.is_before_hopper() { &ALL } else { &ALL[..4] }
}

pub fn is_collective_sync(inst: &Inst) -> bool {
    inst.is(Opcode::Warpsync) && inst.mods.has(Collective)
}

/// If the function has collectives, returns where their part of the frame starts.
pub fn make_room_for_collectives(function: &mut Function, code: &mut Code) -> Option<u32> {
    function.blocks.iter().flat_map(|block| &block.insts).any(is_collective_sync).then(|| {
        let last = borrowed(function.chip).iter().fold(0, |last, register| register.data.max(last));
        code.registers = code.registers.max(last + 1 + abi::RESERVED_REGISTERS);
        let start = function.frame_bytes.next_multiple_of(4);
        function.frame_bytes = start + 4 * (last.max(SAVED_TRUTH) + 1);
        start
    })
}

/// Returns the subroutines that the code now calls. They count on from the function's own calls.
pub fn expand_collectives(
    function: &mut Function,
    frame_offset: u32,
) -> Result<Vec<cubin::Function>, Error> {
    let runs = function.block_ids().map(|id| find_runs(function, id)).collect();
    let mut meetings = Vec::new();
    replace_runs(function, runs, |function, run, places| {
        let head = check(function, &run[0], places.cold);
        let insts = run.iter().filter(|inst| !is_collective_sync(inst)).copied().collect();
        let middle = Block { insts, succs: [places.after][..].into(), ..Block::default() };
        let insts = slow_copy(function, run, frame_offset, places.after, &mut meetings);
        let cold =
            Some(Block { insts, succs: [places.after][..].into(), cold: true, ..Block::default() });
        Pieces { head, middle, cold }
    });
    meetings.iter().map(|meeting| meeting.compile(function.chip)).collect()
}

/// A body is entered from other sites, so nothing may be in flight at either end of it.
pub fn settle_collectives(function: &Function, controls: &mut [Control]) {
    for (at, inst) in function.blocks.iter().flat_map(|block| &block.insts).enumerate() {
        if is_collective_sync(inst) || inst.is(Opcode::Endcollective) {
            (controls[at - 1].stall, controls[at - 1].keep_warp) =
                (controls[at - 1].stall.max(15), false);
            controls[at - 1].reuse = 0;
            controls[at].wait_mask = (1 << abi::SCOREBOARDS) - 1;
        }
    }
}

/// The stretches of a block for which one check of the mask holds.
fn find_runs(function: &Function, id: BlockId) -> Vec<Range<usize>> {
    let (insts, operands) = (&function[id].insts, &function.operands);
    let mut runs: Vec<Range<usize>> = Vec::new();
    let mut checked = None;
    for (at, inst) in insts.iter().enumerate() {
        if is_collective_sync(inst) {
            let mask = operands.srcs(inst)[0];
            let last = operation_of(function, insts, at).unwrap_or(at);
            // A reduction ends with the move of its result out of the scratch register.
            let end = match group_test_after(insts, last) {
                Some(test) => test + 1,
                None => last + 1 + usize::from(insts[last].is(Opcode::Redux)),
            };
            match runs.last_mut() {
                Some(run) if checked == Some(mask) => run.end = end,
                _ => runs.push(at..end),
            }
            checked = Some(mask);
        } else if matches!(
            inst.op,
            Op::Hw(Opcode::Yield | Opcode::Nanosleep | Opcode::Warpsync | Opcode::Call)
        ) || checked.is_some_and(|mask| operands.dsts(inst).contains(&mask))
        {
            checked = None;
        }
    }
    runs
}

/// Where a statement asks whether its `operation` saw one group alone, if it does.
fn group_test_after(insts: &[Inst], operation: usize) -> Option<usize> {
    let is_next = |&at: &usize| insts[at].is_exchange() || insts[at].is(Opcode::Warpsync);
    (operation + 1..insts.len())
        .find(is_next)
        .filter(|&at| insts[at].is(Opcode::Match) && insts[at].origin == insts[operation].origin)
}

/// Branches to `slow` unless all that the masks of `sync` name are here or have exited. Turing can
/// ask that only of the whole warp.
fn check(function: &mut Function, sync: &Inst, slow: BlockId) -> Vec<Inst> {
    let (operands, diverged) = (&mut function.operands, Mods::of(BranchMode::Diverged));
    let (mask, branch) = (operands.srcs(sync)[0], [Operand::imm(slow.0), Operand::TRUE, SCRATCH]);
    if function.chip == Chip::Sm75 {
        return vec![operands.make(Opcode::Bra, diverged, &[], &branch[..1], sync.origin)];
    }
    let (opcode, mods) = match mask.kind {
        Kind::Gpr => (Opcode::Redux, Mods::of(ReduxOp::Or)),
        _ => (Opcode::Umov, Mods::NONE),
    };
    vec![
        operands.make(opcode, mods, &[SCRATCH], &[mask], sync.origin),
        operands.make(Opcode::Bra, diverged, &[], &branch, sync.origin),
    ]
}

fn slow_copy(
    function: &mut Function,
    run: &[Inst],
    frame_offset: u32,
    after: BlockId,
    meetings: &mut Vec<Meeting>,
) -> Vec<Inst> {
    let is_sync = |&at: &usize| is_collective_sync(&run[at]);
    let served = (0..run.len()).filter(is_sync).map(|at| operation_of(function, run, at));
    let mut served = served.collect::<Vec<_>>().into_iter();
    let (chip, own_calls, operands) = (function.chip, function.calls.len(), &mut function.operands);
    let (insts, saved, parked) = (Vec::new(), 0, 0);
    let mut copy = Writer {
        chip,
        operands,
        insts,
        origin: 0,
        frame_offset,
        meetings,
        own_calls,
        saved,
        parked,
    };
    let (mut operation, mut mask) = (None, Operand::UNDEF);
    let mut insts = run.iter().enumerate();
    let mut group_test = None;
    while let Some((at, inst)) = insts.next() {
        copy.origin = inst.origin;
        if is_collective_sync(inst) {
            (operation, mask) = (served.next().flatten(), copy.operands.srcs(inst)[0]);
            if mask.kind == Kind::Gpr {
                // Its register may hold something else by the time of the operation.
                copy.reclaim(&[mask]);
                copy.save(SAVED_MASK, mask);
            }
            if operation.is_none() {
                copy.meet(mask, None, &[]);
            }
        } else if operation == Some(at) {
            let last = if inst.is(Opcode::Redux) { insts.next() } else { None };
            let results = copy.operands.dsts(last.map_or(inst, |(_, mov)| mov)).to_vec();
            copy.meet(mask, Some(inst), &results);
            group_test = group_test_after(run, at);
        } else if group_test == Some(at) {
            // A body serves one group, though several may leave it together.
            let is_alone = copy.operands.dsts(inst)[1];
            copy.copy_truth(is_alone, Operand::TRUE);
            copy.note_written(is_alone);
        } else {
            copy.repeat(inst);
        }
    }
    copy.reclaim(&[TRUTH]);
    copy.reclaim(borrowed(chip));
    copy.emit(Opcode::Bra, Mods::NONE, &[], &[Operand::imm(after.0)]);
    copy.insts
}

struct Writer<'a> {
    chip: Chip,
    operands: &'a mut Operands,
    insts: Vec<Inst>,
    origin: u32,
    frame_offset: u32,
    meetings: &'a mut Vec<Meeting>,
    own_calls: usize,
    /// A bit for each word of the frame that has the content of its borrowed register.
    saved: u32,
    /// Those of them whose register holds something else.
    parked: u32,
}

impl Writer<'_> {
    fn emit(&mut self, opcode: Opcode, mods: Mods, dsts: &[Operand], srcs: &[Operand]) {
        self.insts.push(self.operands.make(opcode, mods, dsts, srcs, self.origin));
    }

    fn save(&mut self, word: u32, register: Operand) {
        let offset = Operand::imm(self.frame_offset + 4 * word);
        self.emit(Opcode::Stl, Mods::NONE, &[], &[STACK, Operand::ZERO, offset, register]);
    }

    fn restore(&mut self, register: Operand, word: u32) {
        let offset = Operand::imm(self.frame_offset + 4 * word);
        self.emit(Opcode::Ldl, Mods::NONE, &[register], &[STACK, Operand::ZERO, offset]);
    }

    /// The bit of a register in `saved` and `parked`, or none if it is not borrowed.
    fn bit(&self, register: Operand) -> u32 {
        match register.bare() {
            TRUTH => 1 << SAVED_TRUTH,
            register if borrowed(self.chip).contains(&register) => 1 << register.data,
            _ => 0,
        }
    }

    fn park(&mut self, register: Operand) {
        let bit = self.bit(register);
        if self.saved & bit == 0 && register == TRUTH {
            self.park(MASK);
            self.emit(Opcode::Sel, Mods::NONE, &[MASK], &[Operand::ZERO, Operand::imm(1), TRUTH]);
            self.save(SAVED_TRUTH, MASK);
        } else if self.saved & bit == 0 {
            self.save(register.data, register);
        }
        (self.saved, self.parked) = (self.saved | bit, self.parked | bit);
    }

    /// Gives those of `operands` that are parked their contents back.
    fn reclaim(&mut self, operands: &[Operand]) {
        if operands.iter().any(|&it| self.parked & self.bit(it) == 1 << SAVED_TRUTH) {
            self.park(MASK);
            self.restore(MASK, SAVED_TRUTH);
            self.emit(Opcode::Isetp, Mods::of(Compare::Eq), &[TRUTH], &[MASK, Operand::ZERO]);
            self.parked &= !self.bit(TRUTH);
        }
        for &operand in operands {
            if self.parked & self.bit(operand) != 0 {
                self.restore(operand.bare(), operand.data);
                self.parked &= !self.bit(operand);
            }
        }
    }

    fn note_written(&mut self, register: Operand) {
        let others = !self.bit(register);
        (self.saved, self.parked) = (self.saved & others, self.parked & others);
    }

    fn repeat(&mut self, inst: &Inst) {
        let all: ArrayVec<_, { ir::MAX_OPERANDS }> =
            self.operands.all(inst).iter().copied().collect();
        let results = inst.dst_count();
        self.reclaim(&all[if inst.is_guarded() { 0 } else { results }..]);
        all[..results].iter().for_each(|&result| self.note_written(result));
        let inst = self.operands.duplicate(inst);
        self.insts.push(inst);
    }

    /// Copies what `source` held before the registers were borrowed.
    fn fetch(&mut self, register: Operand, source: Operand) {
        if borrowed(self.chip).contains(&source) {
            self.restore(register, source.data);
        } else {
            self.emit(Opcode::Mov, Mods::NONE, &[register], &[source]);
        }
    }

    fn copy_truth(&mut self, to: Operand, from: Operand) {
        let sources = [from, Operand::TRUE, Operand::TRUE];
        self.emit(Opcode::Plop3, Mods::of(Lut(0xf0)), &[to], &sources);
    }

    /// Does `operation` together with the other members of `mask`, wherever they are.
    fn meet(&mut self, mask: Operand, operation: Option<&Inst>, results: &[Operand]) {
        let borrowed = borrowed(self.chip);
        if operation.is_some_and(|op| self.operands.srcs(op).iter().any(|it| it.bare() == TRUTH)) {
            self.reclaim(&[TRUTH]);
        }
        borrowed.iter().chain(&[TRUTH]).for_each(|&register| self.park(register));

        // All hold if none fails, which is how a vote under a variable mask is written.
        let is_inverted =
            operation.is_some_and(|op| op.is(Opcode::Vote) && op.mods.has(VoteMode::All));
        let sources = operation.map_or(Vec::new(), |inst| self.pass_sources(inst, is_inverted));
        match mask.kind {
            Kind::Gpr => self.restore(MASK, SAVED_MASK),
            _ => self.fetch(MASK, mask),
        }
        let (opcode, mods) = match operation {
            Some(_) if is_inverted => (Opcode::Vote, Mods::of(VoteMode::Any)),
            Some(inst) => (opcode_of(inst), inst.mods),
            None => (Opcode::Nop, Mods::NONE),
        };
        if self.chip.is_before_hopper() {
            let has_count = |bar: &Inst| self.operands.srcs(bar)[1] != Operand::ZERO;
            let has_count = opcode == Opcode::Bar && operation.is_some_and(has_count);
            self.call(Meeting { opcode, mods, has_count });
        } else {
            // Emission supplies the target.
            self.emit(Opcode::Warpsync, Mods::of(Collective), &[], &[MASK]);
            self.body(opcode, mods, &sources);
            self.emit(Opcode::Endcollective, Mods::NONE, &[], &[]);
        }

        for &result in results {
            match result.kind {
                Kind::Pred => self.copy_truth(result, TRUTH.negated_if(is_inverted)),
                Kind::Gpr if borrowed.contains(&result) => self.save(result.data, WORDS[0]),
                Kind::Gpr => self.emit(Opcode::Mov, Mods::NONE, &[result], &[WORDS[0]]),
                _ => {}
            }
        }
        if results.contains(&TRUTH) {
            self.note_written(TRUTH);
        }
    }

    fn call(&mut self, meeting: Meeting) {
        let index = self.meetings.iter().position(|&known| known == meeting).unwrap_or_else(|| {
            self.meetings.push(meeting);
            self.meetings.len() - 1
        });
        self.insts.extend(return_address(self.operands, LINK, self.origin));
        let callee = Operand::imm((self.own_calls + index) as u32);
        self.emit(Opcode::Call, Mods::of(Absolute), &[], &[callee]);
    }

    /// Puts the sources of `inst` where every body of its kind reads them, and lists those places.
    fn pass_sources(&mut self, inst: &Inst, is_inverted: bool) -> Vec<Operand> {
        let mut sources = self.operands.srcs(inst).to_vec();
        let mut words = WORDS.into_iter();
        let is_packed = inst.is(Opcode::Bar) && sources[..2].iter().all(|s| s.kind == Kind::Gpr);
        for source in &mut sources {
            if matches!(source.kind, Kind::Pred | Kind::True) {
                self.copy_truth(TRUTH, source.negated_if(is_inverted));
                *source = TRUTH;
            } else if let Some(register) = words.next() {
                self.fetch(register, *source);
                *source = register;
            }
        }
        if inst.is(Opcode::Bar) {
            let [barrier, threads, _] = WORDS;
            if !is_packed {
                // One register holds both, with the count in its upper half.
                let low_halves = Operand::imm(0x5410);
                self.emit(Opcode::Prmt, Mods::NONE, &[barrier], &[barrier, low_halves, threads]);
            }
            sources[1] = barrier;
        }
        sources
    }

    /// The one spelling of the operation, with every result that some site might want.
    fn body(&mut self, opcode: Opcode, mods: Mods, sources: &[Operand]) {
        let results: &[Operand] = match opcode {
            Opcode::Nop | Opcode::Bar | Opcode::UcgabarArv | Opcode::UcgabarWait => &[],
            Opcode::Redux => &[SCRATCH],
            Opcode::Match if mods.has(VoteMode::Any) => &WORDS[..1],
            _ => &[WORDS[0], TRUTH],
        };
        let mut body = self.operands.make(opcode, mods, results, sources, self.origin);
        if opcode == Opcode::Match && sources.len() == 2 {
            body.joined = 2 << results.len();
        }
        self.insts.push(body);
        if opcode == Opcode::Redux {
            self.emit(Opcode::Mov, Mods::NONE, &WORDS[..1], &[SCRATCH]);
        }
    }
}
