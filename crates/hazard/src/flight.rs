//! What may be in flight at one point in the code, over all the paths that lead there.
//!
//! An entry is dropped once another is at least as hard to satisfy, so that the state stays about
//! as large as the register file, however long the code.

use emu::latency::{self, End, Pipe, Queue, Unit};
use emu::{Products, Register, RegisterSet};
use sass::mods::Absolute;
use sass::sm90::{self, abi};
use sass::{Instruction, Opcode, Operand, OperandKind, RZ};

use crate::Hazard;
use crate::accesses::{Accesses, register};
use crate::routine::{Pc, Routine};

const SCOREBOARDS: usize = abi::SCOREBOARDS as usize;

/// The guard that an instruction ran under, while its predicate is unchanged.
type Guard = Option<Operand>;

/// A fixed-latency instruction whose results may not be there yet.
#[derive(Clone, Copy)]
struct Recent {
    pc: Pc,
    /// The fewest cycles since it issued.
    age: u64,
    pipe: Pipe,
    guard: Guard,
    accesses: Accesses,
}

/// The sources that a variable-latency instruction may not have read, or its unwritten results.
#[derive(Clone, Copy)]
struct Pending {
    pc: Pc,
    is_write: bool,
    queue: Queue,
    guard: Guard,
    registers: RegisterSet,
    /// For each scoreboard that shows it done, how often that has been raised, counting the raise
    /// that shows it. Zero for the others.
    raises: [u8; SCOREBOARDS],
    /// The scoreboards that were raised for it too recently for a wait to see.
    unseen: u8,
}

/// A source kept in the operand cache.
#[derive(Clone, Copy, PartialEq)]
struct Cached {
    source: usize,
    register: u8,
    overwritten_by: Option<Pc>,
}

#[derive(Clone, Default)]
pub struct Flight {
    recent: Vec<Recent>,
    pending: Vec<Pending>,
    cache: Vec<Cached>,
    products: Products,
}

impl Pending {
    /// The class whose accesses of this kind happen in the order of issue.
    fn order_of(&self, queue: Queue) -> Option<Queue> {
        if self.is_write { queue.write_order() } else { queue.read_order() }
    }

    fn precedes(&self, later: Queue) -> bool {
        self.order_of(later).is_some() && self.order_of(later) == self.order_of(self.queue)
    }

    /// Whether all that would clear this, or excuse a clash with it, does so for `other` too.
    fn outlasts(&self, other: &Pending) -> bool {
        (self.is_write, self.queue) == (other.is_write, other.queue)
            && (self.guard.is_none() || self.guard == other.guard)
            && (0..SCOREBOARDS).all(|board| {
                let is_seen = |pending: &Pending| pending.unseen >> board & 1 == 0;
                self.raises[board] == 0
                    || self.raises[board] <= other.raises[board]
                        && (is_seen(other) || !is_seen(self))
            })
    }

    /// Notes that a scoreboard is raised, which `shows` this done once it falls.
    fn raise(&mut self, board: Option<u8>, shows: bool) {
        let Some(raises) = board.and_then(|board| self.raises.get_mut(usize::from(board))) else {
            return;
        };
        if *raises == 0 && shows {
            self.unseen |= 1 << board.unwrap_or(0);
        }
        *raises = raises.saturating_add(u8::from(*raises > 0 || shows));
    }
}

/// The registers in both sets, less those that the two guards give to different threads.
fn clashes(a: RegisterSet, b: RegisterSet, guards: [Guard; 2]) -> impl Iterator<Item = Register> {
    let is_apart = matches!(guards, [Some(first), Some(second)] if first == second.negated());
    (a & b).iter().filter(move |register| !is_apart || register.is_uniform())
}

/// The instruction being checked.
struct Issue<'a> {
    routine: &'a Routine<'a>,
    pc: Pc,
    instruction: &'a Instruction,
    unit: Unit,
    redirection: Option<Queue>,
    guard: Guard,
    accesses: Accesses,
}

impl Flight {
    /// Takes on what is in flight on another path. Returns whether that was news.
    pub fn absorb(&mut self, other: &Flight) -> bool {
        let mut grew = self.products.absorb(&other.products);
        for new in &other.recent {
            match self.recent.iter_mut().find(|old| (old.pc, old.guard) == (new.pc, new.guard)) {
                Some(old) if old.age <= new.age => continue,
                Some(old) => old.age = new.age,
                None => self.recent.push(*new),
            }
            grew = true;
        }
        for mut new in other.pending.iter().copied() {
            for old in &self.pending {
                if old.outlasts(&new) {
                    new.registers = new.registers - old.registers;
                }
            }
            if !new.registers.is_empty() {
                self.add(new);
                grew = true;
            }
        }
        for new in &other.cache {
            if !self.cache.contains(new) {
                self.cache.push(*new);
                grew = true;
            }
        }
        grew
    }

    fn add(&mut self, new: Pending) {
        for old in self.pending.iter_mut().filter(|old| new.outlasts(old)) {
            old.registers = old.registers - new.registers;
        }
        self.pending.push(new);
        self.pending.retain(|pending| !pending.registers.is_empty());
    }

    /// Checks the instruction at `pc`, and moves on past it.
    pub fn issue(&mut self, routine: &Routine, pc: Pc) -> Result<(), Hazard> {
        let instruction = routine.fetch(pc)?;
        let (control, unit) = (instruction.control, latency::unit(routine.chip, instruction));
        let redirection = latency::redirection(routine.chip, instruction.opcode);
        let guard = Some(instruction.guard).filter(|&guard| register(guard, 0).is_some());
        let never_runs = guard.is_none() && instruction.guard.neg;
        let accesses =
            if never_runs { Accesses::default() } else { Accesses::of(instruction, unit) };
        let issue = Issue { routine, pc, instruction, unit, redirection, guard, accesses };
        let unfinished = self.pending.len();
        self.wait(control.wait_mask, 0);
        let has_waited = self.pending.len() < unfinished;
        self.check_fixed(&issue)?;
        self.check_variable(&issue)?;
        self.check_reuse(&issue)?;
        let registers = [accesses.reads, accesses.writes];
        let checked = self
            .products
            .issue((pc, instruction), registers, has_waited, |pc| routine.describe(pc));
        checked.map_err(|problem| routine.fault(pc, &problem))?;

        self.pending.iter_mut().for_each(|pending| pending.unseen = 0);
        if let Some(queue) = unit.queue().or(redirection) {
            self.enqueue(&issue, queue);
        }
        match unit {
            Unit::Variable(_) => {}
            Unit::Fixed(pipe) if accesses.writes.is_empty() && pipe != Pipe::Warpgroup => {}
            Unit::Fixed(pipe) => self.recent.push(Recent { pc, age: 0, pipe, guard, accesses }),
        }
        if instruction.opcode == Opcode::Bar && guard.is_none() && !never_runs {
            self.pending
                .retain(|old| old.is_write || !latency::outwaits_reads(instruction, old.queue));
        }
        for (mask, allowed) in latency::explicit_waits(instruction) {
            self.wait(mask, allowed);
        }
        let stall = latency::stall(control);
        let forget = |guard: &mut Guard| {
            guard.take_if(|g| {
                register(*g, 0).is_some_and(|tested| accesses.writes.contains(tested))
            });
        };
        for pending in &mut self.pending {
            forget(&mut pending.guard);
            pending.unseen = if stall < latency::SCOREBOARD_DELAY { pending.unseen } else { 0 };
        }
        self.recent.retain_mut(|recent| {
            forget(&mut recent.guard);
            recent.age += stall;
            recent.age < latency::longest(recent.pipe)
        });
        Ok(())
    }

    /// Checks that nothing outlasts an absolute call or return at `pc`, which has been issued.
    pub fn check_handover(&self, routine: &Routine, pc: Pc) -> Result<(), Hazard> {
        let Instruction { opcode, mods, .. } = *routine.fetch(pc)?;
        if !matches!(opcode, Opcode::Call | Opcode::Ret) || !mods.has(Absolute) {
            return Ok(());
        }
        let mut unfinished = self.pending.first().map(|pending| pending.pc);
        // What comes next is unknown, so it is taken to read its sources as early as any does.
        let next = Instruction::new(Opcode::Dadd, sass::Mods::NONE, &[], &[]);
        let reader = End::new(routine.chip, &next);
        for recent in &self.recent {
            let instruction = routine.fetch(recent.pc)?;
            let writer = End::new(routine.chip, instruction);
            let mut results = recent.accesses.writes.general_only().iter();
            if results.any(|result| recent.age < latency::before_read(writer, reader, result)) {
                unfinished = Some(recent.pc);
            }
        }
        unfinished.map_or(Ok(()), |other| {
            Err(routine
                .fault(pc, &format!("leaves before {} has finished", routine.describe(other))))
        })
    }

    /// Waits until at most `allowed` instructions hold each scoreboard in `mask`.
    fn wait(&mut self, mask: u8, allowed: u8) {
        if mask != 0 {
            self.pending.retain(|pending| {
                let seen = mask & !pending.unseen;
                !(0..SCOREBOARDS).any(|n| seen >> n & 1 != 0 && pending.raises[n] > allowed)
            });
        }
    }

    fn enqueue(&mut self, issue: &Issue, queue: Queue) {
        let Issue { pc, guard, accesses, .. } = *issue;
        let control = issue.instruction.control;
        let raise = |pending: &mut Pending, shows: bool| {
            pending.raise(control.write_scoreboard, shows);
            pending.raise(control.read_scoreboard, shows && !pending.is_write);
        };
        self.pending.iter_mut().for_each(|old| raise(old, old.precedes(queue)));
        let early = latency::early_results(issue.instruction, accesses.writes);
        for (is_write, is_early, registers) in [
            (false, false, queue.late_sources(accesses.reads)),
            (true, false, accesses.writes - early),
            (true, true, early),
        ] {
            if registers.is_empty() {
                continue;
            }
            let raises = [0; SCOREBOARDS];
            let mut new = Pending { pc, is_write, queue, guard, registers, raises, unseen: 0 };
            raise(&mut new, true);
            new.raise(control.read_scoreboard.filter(|_| is_early), true);
            self.add(new);
        }
    }

    fn check_fixed(&self, issue: &Issue) -> Result<(), Hazard> {
        let Accesses { reads, conditions, writes } = issue.accesses;
        let touched = reads | conditions | writes;
        let new =
            End { chip: issue.routine.chip, instruction: issue.instruction, unit: issue.unit };
        for &Recent { pc, age, pipe, guard, accesses: old } in &self.recent {
            let is_paced = matches!(pipe, Pipe::Tensor | Pipe::Warpgroup);
            if !is_paced && (old.writes & touched).is_empty() && (old.reads & writes).is_empty() {
                continue;
            }
            let instruction = issue.routine.fetch(pc)?;
            let first = End::new(new.chip, instruction);
            let needed = latency::between(first, new);
            if age < needed {
                let other = issue.routine.describe(pc);
                let problem = format!("issues {age} cycles after {other}; {needed} are needed");
                return Err(issue.routine.fault(issue.pc, &problem));
            }
            let guards = [guard, issue.guard];
            let tests = (old.writes & conditions).iter();
            let mut gaps =
                (tests.map(|r| ("tests", r, "writes", latency::before_condition(first, r))))
                    .chain(
                        clashes(old.writes, reads, guards)
                            .map(|r| ("reads", r, "writes", latency::before_read(first, new, r))),
                    )
                    .chain(clashes(old.writes, writes, guards).map(|r| {
                        ("overwrites", r, "writes", latency::before_second_write(first, new))
                    }))
                    .chain(clashes(old.reads, writes, guards).map(|r| {
                        ("overwrites", r, "reads", latency::before_overwrite(first, new))
                    }));
            if let Some((verb, register, action, needed)) = gaps.find(|gap| age < gap.3) {
                let other = issue.routine.describe(pc);
                let timing = format!("{age} cycles after {other} {action} it; {needed} are needed");
                return Err(issue.routine.fault(issue.pc, &format!("{verb} {register} {timing}")));
            }
        }
        Ok(())
    }

    fn check_variable(&self, issue: &Issue) -> Result<(), Hazard> {
        let Accesses { reads, conditions, writes } = issue.accesses;
        let touched = reads | conditions | writes;
        let others = self.pending.iter().filter(|old| Some(old.queue) != issue.redirection);
        for old in others.filter(|old| !(old.registers & touched).is_empty()) {
            let guards = [old.guard, issue.guard];
            let is_in_order = matches!(issue.unit, Unit::Variable(queue) if old.precedes(queue));
            let read =
                (old.registers & conditions).iter().chain(clashes(old.registers, reads, guards));
            let overwritten = clashes(old.registers, writes, guards).filter(|_| !is_in_order);
            let mut found = (read.filter(|_| old.is_write).map(|register| ("reads", register)))
                .chain(overwritten.map(|register| ("overwrites", register)));
            if let Some((verb, register)) = found.next() {
                let other = issue.routine.describe(old.pc);
                let action = if old.is_write { "written" } else { "read" };
                let problem =
                    format!("{verb} {register} with no wait until {other} has {action} it");
                return Err(issue.routine.fault(issue.pc, &problem));
            }
        }
        Ok(())
    }

    /// A write does not update the operand cache, and the next read through that port ends an entry.
    fn check_reuse(&mut self, issue: &Issue) -> Result<(), Hazard> {
        let Instruction { opcode, control, ref srcs, .. } = *issue.instruction;
        let sources = srcs.iter().enumerate().filter_map(|(index, operand)| match operand.kind {
            OperandKind::Reg(number) if number != RZ => Some((index, number)),
            _ => None,
        });
        for old in &self.cache {
            if let Some(writer) = old.overwritten_by
                && sources.clone().any(|source| source == (old.source, old.register))
                && sm90::can_reuse(opcode, old.source)
            {
                let (number, writer) = (old.register, issue.routine.describe(writer));
                let problem = format!("may reuse a kept R{number}, though {writer} has written it");
                return Err(issue.routine.fault(issue.pc, &problem));
            }
        }
        let shares_port = |old: &Cached, (source, number): (usize, u8)| {
            (old.source == 0) == (source == 0) && (old.register ^ number) & 1 == 0
        };
        self.cache.retain(|old| !sources.clone().any(|source| shares_port(old, source)));
        let kept = sources.filter(|(source, _)| control.reuse >> source & 1 != 0);
        self.cache.extend(kept.map(|(source, register)| Cached {
            source,
            register,
            overwritten_by: None,
        }));
        for cached in &mut self.cache {
            if issue.accesses.writes.contains(Register::General(cached.register)) {
                cached.overwritten_by = Some(issue.pc);
            }
        }
        if !control.keep_warp {
            self.cache.clear();
        }
        Ok(())
    }
}
