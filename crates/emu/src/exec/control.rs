//! Branches and synchronisation. An instruction first says where its threads go, as a [`Flow`];
//! they move only after the hazard checker has seen it, so both sides of a split inherit its effects.

use sass::mods::{Absolute, BarMode, BranchMode, Clear, Collective, Exclusive, High};
use sass::{Opcode, Operand, OperandKind, URZ};

use super::Step;
use crate::error::{Result, fail};
use crate::program::{Pc, Program};
use crate::registers::{Lanes, has_lane, lanes_of};
use crate::warp::{Rendezvous, State, Warp};

/// A warp's arrival at a block barrier.
#[derive(Clone, Copy, Debug, Default)]
pub struct Arrival {
    pub barrier: u8,
    /// How many threads the barrier waits for; 0 for the whole block.
    pub threads: u32,
    pub waits: bool,
    /// The warp's threads whose predicate holds.
    pub votes: u32,
    /// Whether the reduction asks for all votes, not just any.
    pub all: bool,
}

/// Where the threads that executed an instruction go. The others go to the next one.
#[derive(Clone, Copy, Debug)]
pub enum Flow {
    Next,
    Branch {
        lanes: u32,
        target: Pc,
    },
    /// Each thread goes to its entry in [`Warp::targets`].
    Indirect {
        lanes: u32,
    },
    Exit {
        lanes: u32,
    },
    Yield,
    /// Threads whose guard failed do not wait for those that sleep, so the warp may split.
    Sleep,
    /// What the threads wait for has not happened, so others should run.
    Poll,
    Break,
    Bsync(u8),
    Warpsync(Rendezvous),
    EndCollective,
    Barrier(Arrival),
    ClusterArrival,
    ClusterWait,
}

/// Moves the threads of `part` on; `executed` are those whose guard held.
pub fn follow(flow: Flow, warp: &mut Warp, part: usize, executed: u32) -> Result {
    let next = warp.parts[part].pc + 1;
    (warp.parts[part].pc, warp.parts[part].state) = (next, State::Ready);
    let mut wait = |state| {
        warp.send(part, executed, next, state);
        warp.release();
    };
    match flow {
        Flow::Next | Flow::ClusterArrival | Flow::Barrier(Arrival { waits: false, .. }) => {}
        Flow::Barrier(arrival) => wait(State::BlockBarrier(arrival.barrier)),
        Flow::ClusterWait => wait(State::ClusterBarrier),
        Flow::Bsync(barrier) => wait(State::Bsync(barrier)),
        Flow::Warpsync(rendezvous) => wait(State::Warpsync(rendezvous)),
        Flow::Branch { lanes, target } => warp.branch(part, lanes, &[target; 32]),
        Flow::Indirect { lanes } => warp.branch(part, lanes, &{ warp.targets }),
        Flow::Exit { lanes } => warp.exit(part, lanes),
        Flow::Yield => warp.give_way(part),
        Flow::Sleep => {
            warp.send(part, executed, next, State::Ready);
            let sleepers = warp.parts.iter().position(|it| it.lanes & executed != 0);
            warp.give_way(sleepers.unwrap_or(part));
        }
        Flow::Poll => warp.pause(part),
        Flow::Break => warp.release(),
        Flow::EndCollective => {
            let mut targets = [next; 32];
            for lane in lanes_of(executed) {
                let Some(target) = warp.resume[lane].take() else {
                    fail!(Illegal, "lane {lane} is in no collective");
                };
                targets[lane] = target;
            }
            warp.branch(part, executed, &targets);
            warp.linger(executed);
        }
    }
    Ok(())
}

impl Step<'_> {
    pub(super) fn convergence_barrier(&self, operand: Operand) -> u8 {
        if let OperandKind::Barrier(number) = operand.kind { number } else { 0 }
    }

    fn set_members(&mut self, operand: Operand, members: Lanes) {
        let barrier = usize::from(self.convergence_barrier(operand));
        for lane in lanes_of(self.lanes()) {
            self.warp.barriers[barrier][lane] = members[lane];
        }
    }

    /// The executing threads for which the instruction's predicate sources hold.
    fn taking(&mut self) -> u32 {
        let is_predicate =
            |s: &&Operand| matches!(s.kind, OperandKind::Pred(_) | OperandKind::UPred(_));
        let conditions = self.instruction.srcs.iter().filter(is_predicate);
        conditions.fold(self.lanes(), |lanes, &condition| lanes & self.condition(condition))
    }

    /// The address that the instruction's target operand names.
    fn target_address(&self) -> u64 {
        let offset = self.instruction.srcs.iter().find_map(|operand| match operand.kind {
            OperandKind::Target(offset) => Some(offset),
            _ => None,
        });
        let origin = if self.has(Absolute) { 0 } else { Program::address(self.pc + 1) };
        origin.wrapping_add_signed(offset.unwrap_or(0))
    }

    pub(super) fn bssy(&mut self) {
        self.set_members(self.src(0), [self.lanes(); 32]);
    }

    pub(super) fn leave_barrier(&mut self) -> Flow {
        let (barrier, lanes) = (self.convergence_barrier(self.src(0)), self.taking());
        self.warp.leave(barrier, lanes);
        Flow::Break
    }

    pub(super) fn bmov(&mut self) {
        let (source, destination) = (self.src(0), self.instruction.dsts[0]);
        if let OperandKind::Barrier(number) = source.kind {
            let members = self.warp.barriers[usize::from(number)];
            self.set(|lane| members[lane]);
            if self.has(Clear) {
                self.set_members(source, [0; 32]);
            }
        } else {
            let members = self.raw(0);
            self.set_members(destination, members);
        }
    }

    pub(super) fn lepc(&mut self) {
        let has_target = !self.instruction.srcs.is_empty();
        let address = if has_target { self.target_address() } else { Program::address(self.pc) };
        self.set_wide(true, |_| address);
    }

    pub(super) fn rpcmov(&mut self) {
        let half = usize::from(self.has(High));
        let (old, new) = (self.warp.return_address[half], self.raw(0));
        self.set(|lane| old[lane]);
        for lane in lanes_of(self.lanes()).filter(|_| self.instruction.dsts.is_empty()) {
            self.warp.return_address[half][lane] = new[lane];
        }
    }

    pub(super) fn nanosleep(&mut self) -> Flow {
        self.raw(0);
        Flow::Sleep
    }

    pub(super) fn exit(&mut self) -> Flow {
        Flow::Exit { lanes: self.taking() }
    }

    pub(super) fn bra(&mut self) -> Result<Flow> {
        let (taking, target) = (self.taking(), self.grid.program.pc_at(self.target_address())?);
        let has_mask = matches!(self.src(2).kind, OperandKind::UReg(number) if number != URZ);
        let expected =
            self.warp.live & if has_mask { self.raw(2)[0] ^ self.complement(2) } else { u32::MAX };
        let is_converged = expected & !taking == 0;
        let lanes = match self.get() {
            BranchMode::Plain => taking,
            BranchMode::Uniform if taking == self.active => taking,
            BranchMode::AnyThread if taking != 0 => self.active,
            BranchMode::Diverged if !is_converged => self.active,
            BranchMode::Converged if is_converged => taking,
            _ => 0,
        };
        Ok(Flow::Branch { lanes, target })
    }

    fn complement(&self, index: usize) -> u32 {
        if self.src(index).neg { u32::MAX } else { 0 }
    }

    pub(super) fn jump(&mut self) -> Result<Flow> {
        let (lanes, base) = (self.taking(), self.target_address());
        let offsets = self.raw64(0);
        for lane in lanes_of(lanes) {
            self.warp.targets[lane] = self.grid.program.pc_at(base.wrapping_add(offsets[lane]))?;
        }
        if self.instruction.opcode == Opcode::Brx {
            self.check_declared_targets(lanes)?;
        }
        Ok(Flow::Indirect { lanes })
    }

    /// Disassemblers and debuggers trust the cubin's list of a branch's targets.
    fn check_declared_targets(&self, lanes: u32) -> Result {
        let offset =
            |pc: Pc| Program::address(pc).wrapping_sub(Program::address(self.grid.entry)) as u32;
        let branches = &self.grid.kernel.indirect_branches;
        let Some(branch) = branches.iter().find(|branch| branch.offset == offset(self.pc)) else {
            return Ok(());
        };
        let mut targets = lanes_of(lanes).map(|lane| offset(self.warp.targets[lane]));
        match targets.find(|target| !branch.targets.contains(target)) {
            Some(target) => fail!(Illegal, "{target:#x} is not among the declared targets"),
            None => Ok(()),
        }
    }

    pub(super) fn warpsync(&mut self) -> Result<Flow> {
        let masks: Lanes = self.raw(0).map(|mask| mask ^ self.complement(0));
        let resume = match self.has(Collective) {
            true => Some(self.grid.program.pc_at(self.target_address())?),
            false => None,
        };
        for lane in lanes_of(self.lanes()) {
            if !has_lane(masks[lane], lane) {
                fail!(Divergence, "lane {lane} is not in its own mask {:#010x}", masks[lane]);
            }
            self.warp.sync_masks[lane] = masks[lane];
            self.warp.resume[lane] = resume.or(self.warp.resume[lane]);
        }
        Ok(Flow::Warpsync(match resume {
            Some(_) => Rendezvous::Collective,
            None if self.has(Exclusive) => Rendezvous::Exclusive,
            None if self.grid.program.chip.is_before_hopper() => Rendezvous::InSubroutine(self.pc),
            None => Rendezvous::Plain,
        }))
    }

    /// Hardware counts warps, not threads, so a warp must arrive whole.
    fn require_live_lanes(&self) -> Result {
        let missing = self.warp.live & !self.lanes();
        if missing != 0 {
            fail!(Divergence, "the warp arrives without its lanes {missing:#010x}");
        }
        Ok(())
    }

    pub(super) fn cluster_barrier(&mut self) -> Result<Flow> {
        self.require_live_lanes()?;
        match (self.instruction.opcode, self.warp.cluster_phase) {
            _ if self.grid.cluster.is_none() => fail!(Illegal, "the launch has no clusters"),
            (Opcode::UcgabarArv, None) => Ok(Flow::ClusterArrival),
            (Opcode::UcgabarWait, Some(_)) => Ok(Flow::ClusterWait),
            _ => fail!(Illegal, "arrivals and waits at the cluster's barrier must alternate"),
        }
    }

    pub(super) fn bar(&mut self) -> Result<Flow> {
        self.require_live_lanes()?;
        let (lane, mode) = (self.first_lane(), self.get());
        let (barrier, count) = (self.raw(0)[lane] & 15, self.raw(1)[lane]);
        // One register holds both numbers, the count in its high half.
        let is_shared = (0..2).all(|index| matches!(self.src(index).kind, OperandKind::Reg(_)));
        let threads = if is_shared { count >> 16 } else { count } & 0xfff;
        if barrier >= self.grid.kernel.barriers {
            fail!(Illegal, "barrier {barrier} of the {} declared", self.grid.kernel.barriers);
        }
        if threads % 32 != 0 {
            fail!(Illegal, "a barrier for {threads} threads, which is not a multiple of 32");
        }
        let reduces = !matches!(mode, BarMode::Sync | BarMode::Arrive);
        let votes = if reduces { (self.predicate(2) & self.lanes()).count_ones() } else { 0 };
        let (waits, all) = (mode != BarMode::Arrive, mode == BarMode::RedAnd);
        Ok(Flow::Barrier(Arrival { barrier: barrier as u8, threads, waits, votes, all }))
    }
}
