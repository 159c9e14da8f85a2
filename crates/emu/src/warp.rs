//! A warp's control state: the parts it has split into, and what brings them together again.
//!
//! Parts merge when released by the same `BSYNC` or `WARPSYNC`, and after a collective. They never
//! merge by otherwise meeting at an address.
//! The last ready part runs until it blocks, exits or yields.

use crate::groups::Groups;
use crate::hazard::Timeline;
use crate::program::Pc;
use crate::registers::{Lanes, Registers, has_lane, lanes_of, lanes_where};

/// What a `WARPSYNC` does with the threads once they are all there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rendezvous {
    /// Threads go on together, whatever their masks.
    Plain,
    /// Threads with different masks go on apart.
    Exclusive,
    /// As `Plain`, before Hopper, where threads must meet at one address: this one.
    InSubroutine(Pc),
    /// The threads of one mask run one body together, even if they came from different addresses.
    Collective,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Ready,
    /// Ready, but not holding up any `BSYNC` until it runs again.
    Yielded,
    Bsync(u8),
    Warpsync(Rendezvous),
    BlockBarrier(u8),
    ClusterBarrier,
}

/// Threads of a warp that run in step.
#[derive(Clone)]
pub struct Part {
    pub lanes: u32,
    /// The next instruction to run.
    pub pc: Pc,
    pub state: State,
    pub timeline: Timeline,
}

impl Part {
    /// Whether it waits for threads that may lie beyond its convergence barriers.
    fn meets_apart(&self) -> bool {
        matches!(self.state, State::Warpsync(rendezvous) if rendezvous != Rendezvous::Plain)
    }

    pub fn can_run(&self) -> bool {
        matches!(self.state, State::Ready | State::Yielded)
    }
}

pub struct Warp {
    /// The warp's number in its block.
    pub index: u32,
    pub registers: Registers,
    /// Each thread's stack, made on first use.
    pub local: Vec<u8>,
    /// The threads that have not exited.
    pub live: u32,
    pub parts: Vec<Part>,
    /// B0 to B15: for each thread, those that it is to converge with.
    pub barriers: [Lanes; 16],
    /// The mask that each thread gave to the `WARPSYNC` it waits at.
    pub sync_masks: Lanes,
    /// Where each thread goes at the indirect branch being executed.
    pub targets: Lanes<Pc>,
    /// Where each thread goes at `ENDCOLLECTIVE`.
    pub resume: Lanes<Option<Pc>>,
    /// The count and the truth that the last reducing `BAR` gave.
    pub reduction: (u32, bool),
    /// What `RPCMOV` has left, low word first.
    pub return_address: [Lanes; 2],
    /// The registers that the kernel declares, until `USETMAXREG` changes that.
    pub register_limit: u32,
    /// The phase of the cluster's barrier that the warp has arrived in and not yet waited for.
    pub cluster_phase: Option<u32>,
    /// Unfinished `LDGSTS`.
    pub copies: Groups,
    /// Unfinished bulk copies to global memory.
    pub bulk_stores: Groups,
    /// Multiplications that may still be reading shared memory.
    pub products: Groups,
}

impl Warp {
    pub fn new(index: u32, live: u32, entry: Pc, register_limit: u32) -> Self {
        let part =
            Part { lanes: live, pc: entry, state: State::Ready, timeline: Timeline::default() };
        Self {
            index,
            registers: Registers::new(register_limit as usize, index as usize),
            local: Vec::new(),
            live,
            parts: vec![part],
            barriers: [[0; 32]; 16],
            sync_masks: [0; 32],
            targets: [0; 32],
            resume: [None; 32],
            reduction: (0, false),
            return_address: [[0; 32]; 2],
            register_limit,
            cluster_phase: None,
            copies: Groups::default(),
            bulk_stores: Groups::default(),
            products: Groups::default(),
        }
    }

    /// Moves those of `lanes` that are in `part` to `pc` and `state`, splitting it if others stay.
    pub fn send(&mut self, part: usize, lanes: u32, pc: Pc, state: State) {
        let source = &mut self.parts[part];
        let lanes = lanes & source.lanes;
        if lanes == source.lanes {
            (source.pc, source.state) = (pc, state);
        } else if lanes != 0 {
            source.lanes &= !lanes;
            let mut timeline = source.timeline.clone();
            timeline.narrow(lanes);
            source.timeline.narrow(source.lanes);
            self.parts.push(Part { lanes, pc, state, timeline });
        }
    }

    /// Sends each of `lanes` to its own target.
    pub fn branch(&mut self, part: usize, mut lanes: u32, targets: &Lanes<Pc>) {
        while let Some(first) = lanes_of(lanes).next() {
            let together = lanes_where(lanes, |lane| targets[lane] == targets[first]);
            self.send(part, together, targets[first], State::Ready);
            lanes &= !together;
        }
        // Hardware may run either side first, so half the warps try each order.
        if self.index % 2 == 1 {
            self.parts[part..].rotate_left(1);
        }
    }

    pub fn exit(&mut self, part: usize, lanes: u32) {
        self.live &= !lanes;
        self.parts[part].lanes &= !lanes;
        self.parts.retain(|part| part.lanes != 0);
        self.release();
    }

    /// Lets every other part run first.
    pub fn give_way(&mut self, part: usize) {
        self.parts[part].state = State::Yielded;
        self.parts[..=part].rotate_right(1);
        self.release();
    }

    /// Lets every other part run first, but still holds up the barriers that it belongs to.
    pub fn pause(&mut self, part: usize) {
        self.parts[..=part].rotate_right(1);
    }

    /// Holds `lanes` back after a collective, with any ready threads at their addresses: on hardware,
    /// groups with different masks may go on together from there.
    pub fn linger(&mut self, lanes: u32) {
        let ready = || self.parts.iter().filter(|part| part.state == State::Ready);
        let is_joined =
            |part: &&Part| ready().any(|other| other.lanes & lanes != 0 && other.pc == part.pc);
        let all = ready().filter(is_joined).fold(0, |all, part| all | part.lanes);
        self.wake(all, false);
        self.parts.sort_by_key(|part| part.lanes & all == 0);
    }

    /// Takes `lanes` out of a convergence barrier. Threads outside their set, such as those in an
    /// outer call of a recursion, use the same register for another barrier and are left alone.
    pub fn leave(&mut self, barrier: u8, lanes: u32) {
        let sets = &mut self.barriers[usize::from(barrier)];
        for lane in lanes_of(lanes_of(lanes).fold(0, |peers, lane| peers | sets[lane])) {
            sets[lane] = if has_lane(lanes, lane) { 0 } else { sets[lane] & !lanes };
        }
    }

    fn lanes_in(&self, state: State) -> u32 {
        self.parts.iter().filter(|part| part.state == state).fold(0, |all, part| all | part.lanes)
    }

    /// Wakes the threads whose `BSYNC` or `WARPSYNC` has all that it waits for.
    pub fn release(&mut self) {
        // Threads whose `WARPSYNC` is complete are no longer excused from a `BSYNC`.
        let next = |warp: &Self| {
            let apart = warp.parts.iter().filter(|part| part.meets_apart());
            apart.chain(&warp.parts).find_map(|part| warp.complete(part))
        };
        while let Some((lanes, state)) = next(self) {
            if let State::Bsync(barrier) = state {
                self.leave(barrier, lanes);
            }
            self.wake(lanes, state == State::Warpsync(Rendezvous::Collective));
        }
    }

    /// The threads that can go on along with some of `part`, if any.
    fn complete(&self, part: &Part) -> Option<(u32, State)> {
        let waiting = self.lanes_in(part.state);
        let lanes = match part.state {
            State::Bsync(barrier) => {
                let members = |lane: usize| self.barriers[usize::from(barrier)][lane] & self.live;
                // ptxas leaves barriers around collectives whose other members lie beyond them.
                let excused = self.lanes_in(State::Yielded)
                    | self
                        .parts
                        .iter()
                        .filter(|it| it.meets_apart())
                        .fold(0, |all, it| all | it.lanes);
                let released = lanes_of(part.lanes).find_map(|lane| {
                    let peers = lanes_where(waiting, |other| members(other) == members(lane));
                    (members(lane) & !peers & !excused == 0).then_some(peers)
                });
                released.unwrap_or(0)
            }
            State::Warpsync(rendezvous) => {
                let mask = |lane: usize| self.sync_masks[lane] & self.live;
                let (mut unseen, mut complete) = (part.lanes, 0);
                while let Some(lane) = lanes_of(unseen).next() {
                    let peers = lanes_where(waiting, |other| mask(other) == mask(lane));
                    unseen &= !peers;
                    if peers == mask(lane)
                        && (complete == 0
                            || matches!(
                                rendezvous,
                                Rendezvous::Plain | Rendezvous::InSubroutine(_)
                            ))
                    {
                        complete |= peers;
                    }
                }
                complete
            }
            _ => 0,
        };
        (lanes != 0).then_some((lanes, part.state))
    }

    /// Makes `lanes` ready, as one part for each address, or as one in all if `as_one`.
    fn wake(&mut self, lanes: u32, as_one: bool) {
        let mut woken: Vec<Part> = Vec::new();
        for part in self.parts.iter_mut().filter(|part| part.lanes & lanes != 0) {
            let moving = part.lanes & lanes;
            part.lanes &= !lanes;
            match woken.iter_mut().find(|other| as_one || other.pc == part.pc) {
                Some(other) => {
                    other.lanes |= moving;
                    other.timeline.merge(&part.timeline);
                }
                None => woken.push(Part { lanes: moving, state: State::Ready, ..part.clone() }),
            }
        }
        self.parts.retain(|part| part.lanes != 0);
        self.parts.append(&mut woken);
    }
}
