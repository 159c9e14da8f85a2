//! Running the blocks of a grid: turns for threads, barriers, and the detection of deadlocks.

use ptx::{Function, Module, Opcode, Operation};

use crate::error::{Error, ErrorKind, Result, line_at};
use crate::memory::Arena;
use crate::thread::{State, Thread};
use crate::{Choices, Launch, Options, collective, exec};

pub const WARP_SIZE: usize = 32;
pub const BARRIERS: usize = 16;
/// A thread gives way after this many instructions, since it may be spinning on another.
const TURN: u32 = 2000;
/// For the same reason, lanes at `activemask` wait only this many turns for the others.
const PATIENCE: u32 = 64;

/// What all threads of a launch share and cannot change.
pub struct Grid<'a> {
    pub module: &'a Module<'a>,
    pub kernel: &'a Function<'a>,
    pub launch: &'a Launch<'a>,
    /// None unless the kernel or the launch asks for clusters.
    pub cluster: Option<[u32; 3]>,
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
    /// Of each block in the running cluster.
    pub shared: Vec<Arena>,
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

struct Block<'a> {
    threads: Vec<Thread<'a>>,
    barriers: [Barrier; BARRIERS],
}

/// The position with this number in a box, counting with x fastest.
fn position(number: u64, shape: [u32; 3]) -> [u32; 3] {
    let [width, height, _] = shape.map(u64::from);
    [number % width, number / width % height, number / width / height].map(|index| index as u32)
}

/// Returns how many instructions were executed.
pub fn run_grid(grid: &Grid<'_>, memory: &mut Memory<'_>) -> Result<u64> {
    let shape = grid.cluster.unwrap_or([1; 3]);
    let (ranks, counts) =
        (shape.iter().product(), [0, 1, 2].map(|i| grid.launch.grid[i] / shape[i]));
    let (fresh_shared, mut executed) = (vec![memory.shared[0].clone(); ranks as usize], 0);
    let choices = if grid.choices.reorder_blocks { grid.choices } else { Choices::default() };
    for number in choices.order(counts.into_iter().map(u64::from).product()) {
        let block = |rank: u32| {
            let (cluster, within) = (position(number, counts), position(rank.into(), shape));
            let id = [0, 1, 2].map(|axis| cluster[axis] * shape[axis] + within[axis]);
            let threads =
                (0..grid.launch.block.iter().product()).map(|t| Thread::new(grid, id, rank, t));
            Ok(Block { threads: threads.collect::<Result<_>>()?, barriers: Default::default() })
        };
        let mut blocks = (0..ranks).map(block).collect::<Result<Vec<_>>>()?;
        memory.shared.clone_from(&fresh_shared);
        run_cluster(grid, memory, &mut blocks, &mut executed)?;
    }
    Ok(executed)
}

fn run_cluster<'a>(
    grid: &Grid<'a>,
    memory: &mut Memory<'_>,
    blocks: &mut [Block<'a>],
    executed: &mut u64,
) -> Result {
    let mut round = 0;
    loop {
        round = (round + 1) % PATIENCE;
        for rank in grid.choices.order(blocks.len() as u64) {
            let Block { threads, barriers } = &mut blocks[rank as usize];
            for index in grid.choices.order(threads.len().div_ceil(WARP_SIZE) as u64) {
                let warp =
                    threads.chunks_mut(WARP_SIZE).nth(index as usize).expect("it was counted");
                for lane in grid.choices.order(warp.len() as u64) {
                    let thread = &mut warp[lane as usize];
                    take_turn(grid, memory, thread, executed).map_err(|e| thread.blame(grid, e))?;
                }
                collective::complete(grid, memory, warp, round == 0)?;
                arrive(warp, barriers);
            }
            release(threads, barriers);
        }
        release_cluster(blocks);
        let threads = blocks.iter().flat_map(|block| &block.threads);
        if !threads.clone().any(|thread| thread.state == State::Running) {
            return deadlock(grid, threads).map_or(Ok(()), Err);
        }
    }
}

fn release_cluster(blocks: &mut [Block<'_>]) {
    let live = blocks.iter().flat_map(|block| &block.threads).filter(|t| t.state != State::Exited);
    let phases = live.map(|thread| thread.cluster_arrivals).min().unwrap_or(0);
    for thread in blocks.iter_mut().flat_map(|block| &mut block.threads) {
        if thread.state == State::AtClusterBarrier && thread.cluster_arrivals == phases {
            thread.state = State::Running;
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
        if std::mem::take(&mut thread.gives_way) || thread.state != State::Running {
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
fn deadlock<'t>(
    grid: &Grid<'_>,
    threads: impl Iterator<Item = &'t Thread<'t>> + Clone,
) -> Option<Error> {
    let waiting = || threads.clone().filter(|thread| thread.state != State::Exited);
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
