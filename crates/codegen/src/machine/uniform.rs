//! Moves operands into uniform registers, for the instructions that take no others.
//!
//! Needs finished code. Uniform registers are handed out in rotation, and each is live only from its
//! move to its one reader. The move rises over some instructions, to cover its latency, but never to
//! where other threads of the warp might run in between. Linear.

use ir::{Function, Inst, Kind, Op, Operand, Operands, product};
use sass::mods::{Lut, VoteMode};
use sass::sm90::timing::{self, Pipe};
use sass::sm90::{self, abi, alignment};
use sass::{Mods, Opcode};

use super::{UNIFORM_DESCRIPTORS, UNIFORM_OPERANDS, opcode_of, uniform};

const MAX_RISE: usize = 10;
const TRUTH: Operand = Operand::new(Kind::UniformPred, 0);
const NONE: Operand = uniform(sass::URZ);

pub fn needs_uniform_operands(inst: &Inst) -> bool {
    inst.takes_uniform_sources() || inst.takes_uniform_handle() || inst.accumulates()
}

/// The instruction that copies a word to a uniform register, and its source. None is needed for
/// an undefined word.
pub fn copy_to_uniform(word: Operand) -> Option<(Opcode, Operand)> {
    match word.kind {
        Kind::Undef => None,
        Kind::Gpr | Kind::Frame => Some((Opcode::R2ur, word)),
        Kind::Const => Some((Opcode::Uldc, word)),
        _ => Some((Opcode::Umov, if word == Operand::ZERO { NONE } else { word })),
    }
}

pub fn move_uniform_operands(function: &mut Function) {
    let is_concerned = |inst: &Inst| {
        needs_uniform_operands(inst)
            || inst.is_warpgroup_product()
            || matches!(inst.op, Op::Hw(Opcode::Elect | Opcode::Usetmaxreg))
    };
    let end = if function.is_callee { abi::FIRST_PRESERVED_UNIFORM } else { UNIFORM_OPERANDS.end };
    let Function { blocks, operands, .. } = function;
    let mut mover =
        Mover { operands, output: Vec::new(), next: UNIFORM_OPERANDS.start, end, origin: 0 };
    for block in blocks.iter_mut().filter(|block| block.insts.iter().any(is_concerned)) {
        block.insts.drain(..).for_each(|inst| mover.visit(inst));
        std::mem::swap(&mut block.insts, &mut mover.output);
    }
}

/// Whether other threads of the warp may run between `inst` and the next instruction.
pub fn may_switch(inst: &Inst) -> bool {
    let opcode = opcode_of(inst);
    timing::pipe(opcode, inst.mods) == Pipe::Control
        || matches!(opcode, Opcode::Bar | Opcode::SyncsPhasechk)
}

struct Mover<'a> {
    operands: &'a mut Operands,
    output: Vec<Inst>,
    next: u8,
    end: u8,
    origin: u32,
}

impl Mover<'_> {
    fn visit(&mut self, inst: Inst) {
        self.origin = inst.origin;
        match (inst.op, self.operands.dsts(&inst)) {
            _ if inst.takes_uniform_sources() => self.place_sources(inst),
            _ if inst.takes_uniform_handle() => self.place_handle(inst),
            _ if inst.is_warpgroup_product() => self.place_descriptors(inst),
            (Op::Hw(Opcode::Elect), &[is_elected]) => {
                self.emit(Opcode::Elect, Mods::NONE, &[NONE, is_elected], &[])
            }
            (Op::Hw(Opcode::Usetmaxreg), &[is_granted]) => {
                self.operands.dsts_mut(&inst)[0] = TRUTH;
                self.output.push(inst);
                self.emit(
                    Opcode::Plop3,
                    Mods::of(Lut(0x80)),
                    &[is_granted],
                    &[Operand::TRUE, Operand::TRUE, TRUTH],
                );
            }
            _ => self.output.push(inst),
        }
    }

    fn emit(&mut self, opcode: Opcode, mods: Mods, dsts: &[Operand], srcs: &[Operand]) {
        self.output.push(self.operands.make(opcode, mods, dsts, srcs, self.origin));
    }

    fn place_sources(&mut self, inst: Inst) {
        let opcode = opcode_of(&inst);
        let mut words = self.operands.srcs(&inst).to_vec();
        let threads = words.remove(0);
        let (mut joined, mut at) = (0, 0);
        for index in 0.. {
            if at == words.len() {
                break;
            }
            let end = at + usize::from(sm90::src_width(opcode, inst.mods, index));
            // An mbarrier's address also has a register and an offset, which stay zero.
            if !matches!((opcode, index), (Opcode::SyncsExch | Opcode::Arrives, 0 | 2)) {
                self.fill(&mut words[at..end], threads);
            }
            joined |= (1 << end) - (2 << at);
            at = end;
        }
        let mut placed = self.operands.make(opcode, inst.mods, &[], &words, self.origin);
        placed.joined = joined;
        // The others run once for the warp, whatever their guard.
        if opcode == Opcode::Arrives {
            self.operands.set_guard(&mut placed, threads, &[]);
        }
        self.output.push(placed);
    }

    fn place_handle(&mut self, inst: Inst) {
        let ([.., handle], mut sources) =
            (inst.texture_sources(), self.operands.srcs(&inst).to_vec());
        self.fill(&mut sources[handle], self.operands.guard(&inst));
        self.operands.srcs_mut(&inst).copy_from_slice(&sources);
        self.output.push(inst);
    }

    fn place_descriptors(&mut self, inst: Inst) {
        let mut sources = self.operands.srcs(&inst).to_vec();
        let is_placed = |word: &Operand| {
            word.kind == Kind::Uniform && UNIFORM_DESCRIPTORS.contains(&(word.data as u8))
        };
        if !sources[product::DESCRIPTORS].iter().all(is_placed) {
            self.fill(&mut sources[product::DESCRIPTORS], Operand::TRUE);
        }
        let accumulates = &mut sources[product::ACCUMULATES];
        if accumulates.is_value() {
            let vote = [std::mem::replace(accumulates, TRUTH)];
            let vote = self.operands.make(
                Opcode::Voteu,
                Mods::of(VoteMode::Any),
                &[NONE, TRUTH],
                &vote,
                self.origin,
            );
            self.insert_early(vote, TRUTH);
        }
        self.operands.srcs_mut(&inst).copy_from_slice(&sources);
        self.output.push(inst);
    }

    /// Replaces the words of one source by uniform registers that hold what `threads` have.
    fn fill(&mut self, words: &mut [Operand], threads: Operand) {
        if words.iter().all(|word| word.kind == Kind::Undef) && words.len() != 2 {
            return words.fill(NONE);
        }
        let width = words.len() as u8;
        let mut first = self.next.next_multiple_of(alignment(width));
        if first + width > self.end {
            first = UNIFORM_OPERANDS.start;
        }
        self.next = first + width;
        for (word, register) in words.iter_mut().zip((first..).map(uniform)) {
            let Some((opcode, source)) = copy_to_uniform(std::mem::replace(word, register)) else {
                continue;
            };
            let mut copy =
                self.operands.make(opcode, Mods::NONE, &[register], &[source], self.origin);
            if opcode == Opcode::R2ur && threads != Operand::TRUE {
                self.operands.set_guard(&mut copy, threads, &[register]);
            }
            self.insert_early(copy, register);
        }
    }

    fn insert_early(&mut self, inst: Inst, result: Operand) {
        let uses = self.operands.uses(&inst);
        let can_pass = |earlier: &&Inst| {
            !may_switch(earlier)
                && !self.operands.all(earlier).contains(&result)
                && !self
                    .operands
                    .dsts(earlier)
                    .iter()
                    .any(|dst| uses.iter().any(|used| used.bare() == *dst))
        };
        let free = self.output.iter().rev().take(MAX_RISE + 2).take_while(can_pass).count();
        // Right below its producer, it would only wait for that.
        self.output.insert(self.output.len() - free.saturating_sub(2), inst);
    }
}
