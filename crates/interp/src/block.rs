//! Running the blocks of a grid: turns for threads, barriers, and the detection of deadlocks.

use ptx::{Function, Module, Opcode, Operation};

use crate::error::{Error, ErrorKind, Result, line_at};
use crate::memory::Arena;
use crate::thread::{State, Thread};
use crate::{Choices, Launch, Options, collective, exec};

pub const WARP_SIZE: usize = 32;
/// The barrier that stands for the cluster's; PTX has those below it.
pub const CLUSTER_BARRIER: usize = 16;
/// A thread gives way after this many instructions, since it may be spinning on another.
const TURN: u32 = 2000;
/// For the same reason, lanes at `activemask` wait only this many turns for the others.
const PATIENCE: u32 = 64;

/// What all threads of a launch share and cannot change.
pub struct Grid<'a> {
    pub module: &'a Module<'a>,
    pub kernel: &'a Function<'a>,
    pub launch: &'a Launch<'a>,
    pub options: Options,
    pub choices: Choices,
    pub variables: &'a [u64],
    pub param_addresses: &'a [u64],
    pub id: u64,
}

/// All memory but the threads' own.
pub struct Memory<'a> {
    pub global: &'a mut Arena,
    pub constant: &'a Arena,
    pub params: Arena,
    pub shared: Arena,
    pub services: &'a mut services::Services,
}

#[derive(Clone, Copy, Default)]
struct Barrier {
    /// Threads are counted in whole warps.
    arrived: u32,
    expected: Option<u32>,
    ayes: u32,
    noes: u32,
}

/// Returns how many instructions were executed.
pub fn run_grid(grid: &Grid<'_>, memory: &mut Memory<'_>) -> Result<u64> {
    let (fresh_shared, [width, height, depth]) = (memory.shared.clone(), grid.launch.grid);
    let mut executed = 0;
    let [width, height, depth] = [width, height, depth].map(u64::from);
    let choices = if grid.choices.reorder_blocks { grid.choices } else { Choices::default() };
    for rank in choices.order(width * height * depth) {
        let block = [rank % width, rank / width % height, rank / width / height];
        memory.shared.clone_from(&fresh_shared);
        run_block(grid, memory, block.map(|index| index as u32), &mut executed)?;
    }
    Ok(executed)
}

fn run_block(
    grid: &Grid<'_>,
    memory: &mut Memory<'_>,
    block: [u32; 3],
    executed: &mut u64,
) -> Result {
    let ranks = 0..grid.launch.block.iter().product();
    let mut threads =
        ranks.map(|rank| Thread::new(grid, block, rank)).collect::<Result<Vec<_>>>()?;
    let mut barriers = [Barrier::default(); CLUSTER_BARRIER + 1];
    let mut round = 0;
    loop {
        round = (round + 1) % PATIENCE;
        for index in grid.choices.order(threads.len().div_ceil(WARP_SIZE) as u64) {
            let warp = threads.chunks_mut(WARP_SIZE).nth(index as usize).expect("it was counted");
            for lane in grid.choices.order(warp.len() as u64) {
                let thread = &mut warp[lane as usize];
                take_turn(grid, memory, thread, executed).map_err(|e| thread.blame(grid, e))?;
            }
            collective::complete(warp, round == 0);
            arrive(warp, &mut barriers);
        }
        release(&mut threads, &mut barriers);
        if !threads.iter().any(|thread| thread.state == State::Running) {
            return deadlock(grid, &threads).map_or(Ok(()), Err);
        }
    }
}

fn take_turn<'a>(
    grid: &Grid<'a>,
    memory: &mut Memory<'_>,
    thread: &mut Thread<'a>,
    executed: &mut u64,
) -> Result {
    for _ in 0..TURN {
        if thread.state != State::Running {
            return Ok(());
        }
        *executed += 1;
        if *executed > grid.options.instruction_limit {
            crate::error::fail!(Runaway, "still running after {} instructions", *executed - 1);
        }
        exec::step(grid, memory, thread)?;
    }
    Ok(())
}

/// Counts a warp at a barrier once all its threads that have not exited are there.
fn arrive(warp: &mut [Thread<'_>], barriers: &mut [Barrier]) {
    let mut live = warp.iter().filter(|thread| thread.state != State::Exited).map(|t| t.state);
    let Some(State::AtBarrier { id, count, counted: false, .. }) = live.next() else { return };
    if !live.all(|state| matches!(state, State::AtBarrier { id: other, .. } if other == id)) {
        return;
    }
    let barrier = &mut barriers[id];
    barrier.arrived += WARP_SIZE as u32;
    barrier.expected = count;
    for thread in warp {
        let State::AtBarrier { vote, counted, .. } = &mut thread.state else { continue };
        *(if *vote { &mut barrier.ayes } else { &mut barrier.noes }) += 1;
        *counted = true;
        if thread.frame.current().is_some_and(|i| i.opcode == Opcode::BarrierArrive) {
            thread.state = State::Running;
        }
    }
}

fn release(threads: &mut [Thread<'_>], barriers: &mut [Barrier]) {
    let is_live = |warp: &&[Thread<'_>]| warp.iter().any(|thread| thread.state != State::Exited);
    let everyone = (threads.chunks(WARP_SIZE).filter(is_live).count() * WARP_SIZE) as u32;
    for (index, barrier) in barriers.iter_mut().enumerate() {
        if barrier.arrived == 0 || barrier.arrived < barrier.expected.unwrap_or(everyone) {
            continue;
        }
        let Barrier { ayes, noes, .. } = std::mem::take(barrier);
        for thread in &mut *threads {
            if !matches!(thread.state, State::AtBarrier { id, counted: true, .. } if id == index) {
                continue;
            }
            thread.state = State::Running;
            let Some(instruction) = thread.frame.current() else { continue };
            let result = match instruction.modifiers.operation() {
                None => continue,
                Some(Operation::And) => (noes == 0).into(),
                Some(Operation::Or) => (ayes > 0).into(),
                Some(_) => ayes.into(),
            };
            thread.frame.assign(thread.frame.function.operands(instruction)[0], result, false);
        }
    }
}

/// Says who waits where, unless all threads have exited.
fn deadlock(grid: &Grid<'_>, threads: &[Thread<'_>]) -> Option<Error> {
    let waiting = || threads.iter().filter(|thread| thread.state != State::Exited);
    let first = waiting().next()?;
    let mut places: Vec<_> = waiting().filter_map(|thread| thread.frame.current()).collect();
    places.sort_by_key(|instruction| instruction.offset);
    let groups = places.chunk_by(|a, b| a.offset == b.offset).map(|group| {
        let line = line_at(grid.module.source, group[0].offset);
        format!("{} at `{}` on line {line}", group.len(), grid.module.mnemonic(group[0]))
    });
    let message = format!("deadlock: threads wait, {}", groups.collect::<Vec<_>>().join(", "));
    Some(first.blame(grid, Error { kind: ErrorKind::Deadlock, message, place: None }))
}
