//! Checks that stall counts, scoreboards and reuse flags order every register access.
//!
//! Time is the least that hardware could take: the sum of the stall counts. A variable-latency
//! instruction is taken to be unfinished until a wait proves otherwise. Each part of a diverged
//! warp has its own timeline, so no part benefits from another's stalls or waits.

use std::collections::VecDeque;

use sass::{Instruction, OperandKind, RZ, sm90};

use crate::error::{Result, fail};
use crate::latency::{self, End, Pipe, Queue, Unit};
use crate::program::{Pc, Program};
use crate::registers::{Accesses, Register, RegisterSet};
use crate::warpgroup::Products;

/// A fixed-latency instruction whose results may not be there yet.
#[derive(Clone, PartialEq)]
struct Recent {
    pc: Pc,
    time: u64,
    pipe: Pipe,
    lanes: u32,
    reads: RegisterSet,
    writes: RegisterSet,
}

/// A variable-latency instruction that has not been waited for.
#[derive(Clone)]
struct Pending {
    pc: Pc,
    time: u64,
    queue: Queue,
    lanes: u32,
    /// The threads that were on its path, and so can tell its order in the queue.
    path: u32,
    /// The sources that it may not have read, and the results that it may not have written.
    reads: RegisterSet,
    writes: RegisterSet,
    /// Those of the results that are there once it has read.
    early: RegisterSet,
    read_scoreboard: Option<u8>,
    write_scoreboard: Option<u8>,
    /// Whether a wait for it came too early to see the scoreboard raised.
    missed: bool,
}

/// A register kept in the operand cache.
#[derive(Clone, Copy)]
struct Cached {
    pc: Pc,
    source: usize,
    register: u8,
    /// The instruction that has since written the register.
    overwritten_by: Option<Pc>,
}

#[derive(Clone, Default)]
pub struct Timeline {
    now: u64,
    recent: VecDeque<Recent>,
    /// In the order of issue.
    pending: Vec<Pending>,
    cache: Vec<Cached>,
    products: Products,
}

/// The instruction being checked.
struct Issue<'a> {
    program: &'a Program,
    instruction: &'a Instruction,
    unit: Unit,
    redirection: Option<Queue>,
    active: u32,
    accesses: &'a Accesses,
}

/// The registers in both sets, less those of which different threads are meant.
fn clashes(a: RegisterSet, b: RegisterSet, common_lanes: u32) -> impl Iterator<Item = Register> {
    (a & b).iter().filter(move |register| common_lanes != 0 || register.is_uniform())
}

impl Timeline {
    /// Checks an instruction that the threads `active` have just executed, and notes its effects.
    pub fn issue(
        &mut self,
        program: &Program,
        pc: Pc,
        instruction: &Instruction,
        active: u32,
        accesses: &Accesses,
    ) -> Result {
        let (control, unit, time) =
            (instruction.control, latency::unit(program.chip, instruction), self.now);
        let redirection = latency::redirection(program.chip, instruction.opcode);
        let unfinished = self.pending.len();
        self.wait(control.wait_mask, 0);
        let has_waited = self.pending.len() < unfinished;
        let issue = Issue { program, instruction, unit, redirection, active, accesses };
        self.check_fixed(&issue)?;
        self.check_variable(&issue)?;
        self.check_reuse(&issue, pc)?;

        let Accesses { lanes, reads, writes, .. } = *accesses;
        let describe = |pc| format!("`{}`", program.describe(pc));
        if let Err(problem) =
            self.products.issue((pc, instruction), [reads, writes], has_waited, describe)
        {
            fail!(Hazard, "{problem}");
        }
        match unit {
            Unit::Fixed(pipe) if writes.is_empty() && pipe != Pipe::Warpgroup => {}
            Unit::Fixed(pipe) => {
                self.recent.push_back(Recent { pc, time, pipe, lanes, reads, writes })
            }
            Unit::Variable(_) => {}
        }
        if let Some(queue) = unit.queue().or(redirection) {
            self.enqueue(Pending {
                pc,
                time,
                queue,
                lanes,
                path: active,
                reads: queue.late_sources(reads),
                writes,
                early: latency::early_results(instruction, writes),
                read_scoreboard: control.read_scoreboard,
                write_scoreboard: control.write_scoreboard,
                missed: false,
            });
        }
        if instruction.opcode == sass::Opcode::Bar {
            for pending in self
                .pending
                .iter_mut()
                .filter(|old| latency::outwaits_reads(instruction, old.queue))
            {
                pending.reads = RegisterSet::default();
            }
        }
        for (mask, allowed) in latency::explicit_waits(instruction) {
            self.wait(mask, allowed.into());
        }
        self.now += latency::stall(control);
        while self
            .recent
            .front()
            .is_some_and(|old| self.now - old.time >= latency::longest(old.pipe))
        {
            self.recent.pop_front();
        }
        Ok(())
    }

    /// Takes on what is outstanding for threads that join this part.
    pub fn merge(&mut self, other: &Self) {
        let now = self.now.max(other.now);
        let mut other = other.clone();
        for timeline in [&mut *self, &mut other] {
            let shift = now - timeline.now;
            timeline.recent.iter_mut().for_each(|recent| recent.time += shift);
            timeline.pending.iter_mut().for_each(|pending| pending.time += shift);
        }
        self.now = now;
        self.cache.clear();
        self.products.absorb(&other.products);
        other.recent.retain(|recent| !self.recent.contains(recent));
        self.recent.append(&mut other.recent);
        self.recent.make_contiguous().sort_by_key(|recent| recent.time);
        self.pending.append(&mut other.pending);
    }

    /// Notes that only `lanes` follow this timeline from here on.
    pub fn narrow(&mut self, lanes: u32) {
        self.pending.retain_mut(|pending| {
            pending.path &= lanes;
            pending.lanes &= lanes;
            pending.path != 0
        });
    }

    fn enqueue(&mut self, new: Pending) {
        // A loop's earlier rounds add nothing to what the latest one leaves outstanding.
        self.pending.retain(|old| old.pc != new.pc || old.lanes & !new.lanes != 0);
        self.pending.push(new);
    }

    /// Waits until at most `allowed` instructions hold the scoreboards in `mask`. What a finished
    /// instruction proves about those before it in its queue is applied too.
    fn wait(&mut self, mask: u8, mut allowed: usize) {
        if mask == 0 {
            return;
        }
        let is_awaited = |scoreboard: Option<u8>| scoreboard.is_some_and(|n| mask >> n & 1 != 0);
        // For each queue, the threads for which some later instruction has read, or has written.
        let (mut has_read, mut has_written) = ([0; Queue::COUNT], [0; Queue::COUNT]);
        for pending in self.pending.iter_mut().rev() {
            let mut written = is_awaited(pending.write_scoreboard);
            let mut read = written || is_awaited(pending.read_scoreboard);
            if read && (allowed > 0 || self.now - pending.time < latency::SCOREBOARD_DELAY) {
                pending.missed = allowed == 0;
                allowed = allowed.saturating_sub(1);
                (read, written) = (false, false);
            }
            let (reader, writer) = (pending.queue.read_order(), pending.queue.write_order());
            if read && let Some(order) = reader {
                has_read[order as usize] |= pending.path;
            }
            if written && let Some(order) = writer {
                has_written[order as usize] |= pending.path;
            }
            let follows = |done: &[u32], order: Option<Queue>| {
                order.is_some_and(|order| pending.path & !done[order as usize] == 0)
            };
            let written = written || follows(&has_written, writer);
            if read || written || follows(&has_read, reader) {
                (pending.reads, pending.read_scoreboard) = (RegisterSet::default(), None);
                pending.writes = pending.writes - pending.early;
            }
            if written {
                (pending.writes, pending.write_scoreboard) = (RegisterSet::default(), None);
            }
        }
        self.pending.retain(|pending| {
            let is_tracked = pending.read_scoreboard.or(pending.write_scoreboard).is_some();
            is_tracked || !pending.reads.is_empty() || !pending.writes.is_empty()
        });
    }

    fn check_fixed(&self, issue: &Issue<'_>) -> Result {
        let Accesses { lanes, reads, conditions, writes } = *issue.accesses;
        let touched = reads | conditions | writes;
        let new =
            End { chip: issue.program.chip, instruction: issue.instruction, unit: issue.unit };
        for old in &self.recent {
            let is_paced = matches!(old.pipe, Pipe::Tensor | Pipe::Warpgroup);
            if !is_paced && (old.writes & touched).is_empty() && (old.reads & writes).is_empty() {
                continue;
            }
            let (gap, common) = (self.now - old.time, old.lanes & lanes);
            let instruction = issue.program.fetch(old.pc)?;
            let earlier = End::new(new.chip, instruction);
            let needed = latency::between(earlier, new);
            if gap < needed {
                let other = issue.program.describe(old.pc);
                fail!(Hazard, "issues {gap} cycles after `{other}`; {needed} are needed");
            }
            let check = |verb: &str, register: Register, action: &str, needed: u64| {
                if gap < needed {
                    let other = issue.program.describe(old.pc);
                    let timing = format!("{gap} cycles after `{other}` {action} it");
                    fail!(Hazard, "{verb} {register} {timing}; {needed} are needed");
                }
                Ok(())
            };
            for register in clashes(old.writes, conditions, old.lanes & issue.active) {
                check("tests", register, "writes", latency::before_condition(earlier, register))?;
            }
            for register in clashes(old.writes, reads, common) {
                check("reads", register, "writes", latency::before_read(earlier, new, register))?;
            }
            for register in clashes(old.writes, writes, common) {
                check(
                    "overwrites",
                    register,
                    "writes",
                    latency::before_second_write(earlier, new),
                )?;
            }
            for register in clashes(old.reads, writes, common) {
                check("overwrites", register, "reads", latency::before_overwrite(earlier, new))?;
            }
        }
        Ok(())
    }

    fn check_variable(&self, issue: &Issue<'_>) -> Result {
        let Accesses { lanes, reads, conditions, writes } = *issue.accesses;
        let touched = reads | conditions | writes;
        let queue = issue.unit.queue();
        for old in self.pending.iter().filter(|old| Some(old.queue) != issue.redirection) {
            if (old.writes & touched).is_empty() && (old.reads & writes).is_empty() {
                continue;
            }
            let report = |verb: &str, register: Register, action: &str, scoreboard: Option<u8>| {
                let cause = match scoreboard {
                    Some(n) if old.missed => format!("the wait for scoreboard {n} came too soon"),
                    Some(n) => format!("nothing waited for scoreboard {n}"),
                    None => "it raises no scoreboard for that".to_owned(),
                };
                let other = issue.program.describe(old.pc);
                fail!(Hazard, "{verb} {register} before `{other}` has {action} it: {cause}");
            };
            let follows = |order: fn(Queue) -> Option<Queue>| {
                order(old.queue).is_some() && order(old.queue) == queue.and_then(order)
            };
            let common = old.lanes & lanes;
            let tested = clashes(old.writes, conditions, old.lanes & issue.active);
            if let Some(register) = tested.chain(clashes(old.writes, reads, common)).next() {
                return report("reads", register, "written", old.write_scoreboard);
            }
            if let Some(register) = clashes(old.writes, writes, common).next()
                && !follows(Queue::write_order)
            {
                return report("overwrites", register, "written", old.write_scoreboard);
            }
            if let Some(register) = clashes(old.reads, writes, common).next()
                && !follows(Queue::read_order)
            {
                return report(
                    "overwrites",
                    register,
                    "read",
                    old.read_scoreboard.or(old.write_scoreboard),
                );
            }
        }
        Ok(())
    }

    /// The operand cache has an entry for each source position and register bank. A write does
    /// not update it, and the next read through that position and bank ends it.
    fn check_reuse(&mut self, issue: &Issue<'_>, pc: Pc) -> Result {
        let instruction = issue.instruction;
        let flags = instruction.control.reuse;
        if flags == 0 && self.cache.is_empty() {
            return Ok(());
        }
        let sources =
            instruction.srcs.iter().enumerate().filter_map(|(i, operand)| match operand.kind {
                OperandKind::Reg(register) if register != RZ => Some((i, register)),
                _ => None,
            });
        for (source, register) in sources.clone() {
            let hit =
                self.cache.iter().find(|old| (old.source, old.register) == (source, register));
            if let Some(&Cached { pc, overwritten_by: Some(writer), .. }) = hit
                && sm90::can_reuse(instruction.opcode, source)
            {
                let (keeper, writer) = (issue.program.describe(pc), issue.program.describe(writer));
                fail!(
                    Hazard,
                    "may reuse the R{register} that `{keeper}` kept, though `{writer}` has written it"
                );
            }
        }
        // Which port the second and third sources use depends on the form, so either ends both.
        for (source, register) in sources.clone() {
            self.cache.retain(|old| {
                (old.source == 0) != (source == 0) || (old.register ^ register) & 1 != 0
            });
        }
        let kept = sources.filter(|(source, _)| flags >> source & 1 != 0);
        self.cache.extend(kept.map(|(source, register)| Cached {
            pc,
            source,
            register,
            overwritten_by: None,
        }));
        for cached in &mut self.cache {
            if issue.accesses.writes.contains(Register::General(cached.register)) {
                cached.overwritten_by = Some(pc);
            }
        }
        if !instruction.control.keep_warp {
            self.cache.clear();
        }
        Ok(())
    }
}
