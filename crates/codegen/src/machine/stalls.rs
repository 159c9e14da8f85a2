//! Sets the stall counts that cover fixed latencies, and the operand reuse flags.
//!
//! Needs laid-out code with scoreboards. One walk in address order, which follows every
//! fall-through; a branch stalls until all that is in flight is safe for any instruction, so that
//! its target need know nothing of it.

use ir::{Function, Inst, Kind, Operand, Operands};
use sass::sm90::timing::{self, Pipe, Read};
use sass::sm90::{self, abi};
use sass::{Chip, Control, Opcode};

use super::{DESCRIPTOR, RESOURCES, opcode_of, resource};

const MAX_STALL: u32 = 15;
/// After a longer stall than this, another warp may as well have its turn.
const KEEP_WARP_STALL: u8 = 2;

const AMPERE_STEP: u8 = 11;

const LONGEST: u32 = timing::LONGEST_LATENCY as u32;
/// No instruction issues more than four results a cycle.
const RECENT: usize = 128;

/// When a register was last touched, and by what.
#[derive(Clone, Copy)]
struct Touch {
    cycle: u32,
    pipe: Pipe,
}

struct Clock {
    chip: Chip,
    now: u32,
    writes: [Touch; RESOURCES],
    /// The last results, enough to include all that are in flight.
    recent: [Operand; RECENT],
    results: usize,
    reads: [Touch; RESOURCES],
    /// A tensor core reads so late that it may come after a later instruction's read.
    tensor_reads: [u32; RESOURCES],
    raised: [u32; abi::SCOREBOARDS as usize],
    unit_free: [u32; Pipe::COUNT],
    next_product: u32,
}

pub fn assign_stalls(function: &Function, controls: &mut [Control]) {
    let long_ago = Touch { cycle: 0, pipe: Pipe::Alu };
    let chip = function.chip;
    let mut clock = Clock {
        chip,
        now: LONGEST,
        writes: [long_ago; RESOURCES],
        recent: [Operand::UNDEF; RECENT],
        results: 0,
        reads: [long_ago; RESOURCES],
        tensor_reads: [0; RESOURCES],
        raised: Default::default(),
        unit_free: [0; Pipe::COUNT],
        next_product: 0,
    };
    let operands = &function.operands;
    let mut position: usize = 0;
    let mut least_stall = 1;
    for block in &function.blocks {
        for (index, inst) in block.insts.iter().enumerate() {
            let opcode = opcode_of(inst);
            let pipe = chip.pipe(opcode, inst.mods);
            let counted =
                if opcode == Opcode::Depbar { 1 << operands.srcs(inst)[0].data } else { 0 };
            let mut issue = clock
                .earliest(operands, inst, pipe, controls[position].wait_mask | counted)
                .max(clock.now + least_stall);
            let is_jump = matches!(opcode, Opcode::Bra | Opcode::Brx | Opcode::Call | Opcode::Ret);
            if is_jump || opcode == Opcode::Usetmaxreg {
                issue =
                    issue.max(clock.settled().saturating_sub(if is_jump { MAX_STALL } else { 0 }));
            }
            if let Some(before) = position.checked_sub(1) {
                let stall = (issue - clock.now) as u8;
                controls[before].stall = stall;
                controls[before].keep_warp = stall <= KEEP_WARP_STALL;
                if index > 0 && stall <= KEEP_WARP_STALL && controls[position].wait_mask == 0 {
                    controls[before].reuse =
                        reusable(chip, operands, &block.insts[index - 1], inst);
                }
            }
            clock.issue(operands, inst, pipe, issue, &controls[position]);
            least_stall = chip.min_stall(opcode).into();
            if is_jump {
                least_stall = least_stall.max(clock.settled().saturating_sub(issue));
            }
            controls[position].stall = least_stall as u8;
            position += 1;
        }
    }
}

impl Clock {
    /// The cycle from which nothing in flight can trouble any instruction.
    fn settled(&self) -> u32 {
        let latest_first =
            (1..=RECENT).map(|age| &self.recent[self.results.wrapping_sub(age) % RECENT]);
        let written = latest_first.map_while(|dst| Some((dst, self.writes[resource(dst)?])));
        let in_flight = written.take_while(|(_, write)| write.cycle + LONGEST > self.now);
        let units =
            [Pipe::Double, Pipe::Tensor, Pipe::Warpgroup].map(|unit| self.unit_free[unit as usize]);
        in_flight.fold(units.into_iter().max().unwrap_or(0), |settled, (dst, write)| {
            let read = if dst.kind == Kind::Pred { Read::Guard } else { read_kind(dst) };
            let latencies = [Pipe::Alu, Pipe::Double, Pipe::Memory, Pipe::Tensor]
                .map(|consumer| self.chip.read_after_write(write.pipe, consumer, read));
            settled.max(write.cycle + u32::from(latencies.into_iter().max().unwrap_or(0)))
        })
    }
    fn earliest(&self, operands: &Operands, inst: &Inst, pipe: Pipe, waits: u8) -> u32 {
        let after_write = |operand: &Operand, read| {
            resource(operand).filter(|&at| self.writes[at].cycle + LONGEST > self.now).map_or(
                0,
                |at| {
                    self.writes[at].cycle
                        + u32::from(self.chip.read_after_write(self.writes[at].pipe, pipe, read))
                },
            )
        };
        let mut cycle = after_write(&operands.guard(inst), Read::Guard)
            .max(self.unit_free[pipe.unit() as usize]);
        if inst.accumulates() {
            cycle = cycle.max(self.next_product);
        }
        for src in operands.srcs(inst) {
            cycle = cycle.max(after_write(src, read_kind(src)));
        }
        if inst.addressed_space().is_some_and(|space| space.has_wide_addresses()) {
            cycle = cycle
                .max(after_write(&Operand::new(Kind::Uniform, DESCRIPTOR.into()), Read::Uniform));
        }
        for dst in operands.dsts(inst) {
            let Some(at) = resource(dst) else { continue };
            let (written, read, is_predicate) =
                (self.writes[at], self.reads[at], dst.kind == Kind::Pred);
            cycle = cycle.max(
                written.cycle
                    + u32::from(self.chip.write_after_write(written.pipe, pipe, is_predicate)),
            );
            cycle = cycle.max(
                read.cycle + u32::from(self.chip.write_after_read(read.pipe, pipe, is_predicate)),
            );
            let after_tensor = self.chip.write_after_read(Pipe::Tensor, pipe, is_predicate);
            cycle = cycle.max(self.tensor_reads[at] + u32::from(after_tensor));
        }
        if waits == 0 {
            return cycle;
        }
        let waited = self.raised.iter().enumerate().filter(|(board, _)| waits >> board & 1 != 0);
        waited.fold(cycle, |cycle, (_, raised)| {
            cycle.max(raised + u32::from(timing::SCOREBOARD_DELAY))
        })
    }

    fn issue(
        &mut self,
        operands: &Operands,
        inst: &Inst,
        pipe: Pipe,
        cycle: u32,
        control: &Control,
    ) {
        self.now = cycle;
        self.unit_free[pipe.unit() as usize] =
            cycle + u32::from(self.chip.exclusive_cycles(pipe, inst.mods));
        if inst.accumulates() {
            self.next_product =
                cycle + u32::from(timing::product_interval(opcode_of(inst), inst.mods));
        }
        for at in operands.uses(inst).iter().filter_map(resource) {
            self.reads[at] = Touch { cycle, pipe };
            if pipe == Pipe::Tensor {
                self.tensor_reads[at] = cycle;
            }
        }
        // A wait, and no count of cycles, covers the results of a warpgroup's product.
        for dst in operands.dsts(inst).iter().filter(|_| pipe != Pipe::Warpgroup) {
            let Some(at) = resource(dst) else { continue };
            self.writes[at] = Touch { cycle, pipe };
            self.recent[self.results % RECENT] = *dst;
            self.results += 1;
        }
        [control.write_scoreboard, control.read_scoreboard]
            .into_iter()
            .flatten()
            .for_each(|board| self.raised[board as usize] = cycle);
    }
}

fn read_kind(operand: &Operand) -> Read {
    match operand.kind {
        Kind::Pred | Kind::UniformPred => Read::Predicate,
        Kind::Uniform => Read::Uniform,
        _ => Read::Register,
    }
}

/// The sources of `first` that `second` can take from the operand cache, sparing a register bank.
fn reusable(chip: Chip, operands: &Operands, first: &Inst, second: &Inst) -> u8 {
    let (opcode, ours, theirs) = (opcode_of(first), operands.srcs(first), operands.srcs(second));
    let is_three_port = |inst: &Inst| {
        use Opcode::*;
        matches!(opcode_of(inst), Iadd3 | Imad | Lop3 | Shf | Prmt | Ffma | Lea)
    };
    let is_two_port = |inst: &Inst| {
        use Opcode::*;
        matches!(opcode_of(inst), Fmul | Sel | Isetp | Fsetp | Fmnmx | Vimnmx | Imnmx)
    };
    let are_alike = first.op == second.op
        || [first, second].iter().all(|it| is_three_port(it) || is_two_port(it));
    if !are_alike || !ours.iter().zip(theirs).any(|(a, b)| a.data == b.data && a.kind == Kind::Gpr)
    {
        return 0;
    }
    let is_register = |src: &Operand| src.kind == Kind::Gpr || src.bare() == Operand::ZERO;
    // A constant in the third place moves the second source to the third port.
    let is_shifted = |srcs: &[Operand]| {
        srcs.get(2).is_some_and(|c| !is_register(c) && !matches!(c.kind, Kind::Pred | Kind::True))
    };
    let is_same_form = first.joined == second.joined && is_shifted(ours) == is_shifted(theirs);
    if !is_same_form
        || first.is_guarded()
        || first.needs_whole_warp()
        || second.is_guarded()
        || chip.pipe(opcode, first.mods).is_variable()
    {
        return 0;
    }
    let sources = first.groups().filter(|group| group.start >= first.dst_count()).enumerate();
    sources.fold(0, |flags, (index, group)| {
        let words = &operands.all(first)[group.clone()];
        let is_kept = words[0].kind == Kind::Gpr
            && theirs
                .get(group.start - first.dst_count())
                .is_some_and(|it| it.bare() == words[0].bare())
            && !words.iter().any(|word| operands.dsts(first).contains(&word.bare()))
            && [opcode, opcode_of(second)].iter().all(|&it| sm90::can_reuse(it, index));
        flags | (is_kept as u8) << index
    })
}

/// Makes every instruction wait until the one before has finished.
pub fn serialize(function: &Function, controls: &mut [Control]) {
    for (inst, control) in function.blocks.iter().flat_map(|block| &block.insts).zip(controls) {
        let least = if inst.is_warp_product() { 2 * LONGEST } else { MAX_STALL };
        *control = Control {
            stall: control.stall.max(least as u8),
            keep_warp: false,
            wait_mask: (1 << abi::SCOREBOARDS) - 1,
            reuse: 0,
            ..*control
        };
    }
}

/// Gives `NOP`s what an instruction cannot hold itself: a long stall, or a wait. A warpgroup's
/// product that waits for a scoreboard faults as an illegal instruction.
pub fn add_nops(function: &mut Function, controls: &mut Vec<Control>) {
    let cannot_wait = |inst: &Inst, control: &Control| {
        control.wait_mask != 0 && (inst.is_warpgroup_product() || inst.is(Opcode::WarpgroupDepbar))
    };
    // On Ampere and Ada, ptxas waits for a product in short steps, and with idle uniform instructions.
    let is_ampere = (Chip::Sm80..=Chip::Sm89).contains(&function.chip);
    let longest = |inst: &Inst| {
        if is_ampere && inst.is_warp_product() { AMPERE_STEP } else { MAX_STALL as u8 }
    };
    let mut all = function.blocks.iter().flat_map(|block| &block.insts).zip(controls.iter());
    if !all.any(|(inst, control)| control.stall > longest(inst) || cannot_wait(inst, control)) {
        return;
    }
    let mut given = std::mem::take(controls).into_iter();
    let Function { blocks, operands, .. } = function;
    for block in blocks {
        for (inst, mut control) in std::mem::take(&mut block.insts).into_iter().zip(&mut given) {
            let mut nop = || idle(operands, is_ampere, inst.origin);
            if cannot_wait(&inst, &control) {
                let wait_mask = std::mem::take(&mut control.wait_mask);
                block.insts.push(nop());
                controls.push(Control { stall: 1, wait_mask, ..Control::default() });
            }
            let (mut next, mut left) = (inst, control.stall);
            loop {
                control.stall = left.min(longest(&inst));
                left -= control.stall;
                block.insts.push(next);
                controls.push(control);
                if left == 0 {
                    break;
                }
                (next, control) = (nop(), Control::default());
            }
        }
    }
}

fn idle(operands: &mut Operands, is_uniform: bool, origin: u32) -> Inst {
    if !is_uniform {
        return operands.make(Opcode::Nop, sass::Mods::NONE, &[], &[], origin);
    }
    let zero = super::uniform(sass::URZ);
    let mut sum = operands.make(Opcode::Uiadd3, sass::Mods::NONE, &[zero], &[zero; 3], origin);
    operands.set_guard(
        &mut sum,
        Operand::new(Kind::UniformPred, sass::PT.into()).negated(),
        &[zero],
    );
    sum
}
