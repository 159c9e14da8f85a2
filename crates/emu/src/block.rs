//! Runs a grid: takes turns among blocks and warps, and keeps their barriers.
//!
//! Clusters start in order, a plain block being a cluster of one. A further one is let in whenever those running go a long time without
//! one of them ending, so blocks that wait for each other make progress.

use std::io::Write;
use std::sync::Arc;

use cubin::Kernel;
use sass::sm90::abi;
use sass::{Opcode, OperandKind, RZ};

use crate::device::{Launch, Options, Stats};
use crate::error::{Error, Result, fail};
use crate::exec::{self, Arrival, Flow, Step};
use crate::memory::GlobalMemory;
use crate::program::{Pc, Program};
use crate::registers::{Accesses, Register, lanes_of};
use crate::shared::SharedMemory;
use crate::warp::{State, Warp};

/// The instructions that a warp may run before the next has its turn.
const TURN: u32 = 2000;
/// The rounds of turns after which another cluster is let in.
const PATIENCE: u32 = 16;
const MAX_RESIDENT_CLUSTERS: usize = 1024;

/// What all blocks of a launch have in common.
pub struct Grid<'a> {
    pub program: &'a Arc<Program>,
    pub entry: Pc,
    pub kernel: &'a Kernel,
    pub launch: &'a Launch<'a>,
    /// None unless the kernel or the launch asks for clusters.
    pub cluster: Option<[u32; 3]>,
    pub options: Options,
    pub banks: [&'a [u8]; 5],
    pub shared_bytes: u32,
    pub stack_bytes: u32,
}

#[derive(Clone, Copy, Default)]
struct Barrier {
    warps: u32,
    threads: u32,
    /// The threads whose predicate held, for a reduction.
    votes: u32,
    /// The latest arrival, which says how many to wait for and how to reduce.
    last: Arrival,
}

struct Block {
    id: [u32; 3],
    warps: Vec<Warp>,
    barriers: [Barrier; abi::BLOCK_BARRIERS as usize],
    /// The registers of each thread that warps have given up and none has taken.
    spare_registers: u32,
}

struct Cluster {
    /// By rank.
    blocks: Vec<Block>,
    shared: SharedMemory,
    /// How often the cluster's barrier has opened.
    phase: u32,
}

struct Machine<'a, 'w> {
    grid: &'a Grid<'a>,
    global: &'a mut GlobalMemory,
    trace: Option<&'w mut dyn Write>,
    stats: Stats,
}

pub fn run_grid(
    grid: &Grid<'_>,
    global: &mut GlobalMemory,
    trace: Option<&mut dyn Write>,
) -> Result<Stats> {
    let shape = grid.cluster.unwrap_or([1; 3]);
    let mut waiting = positions([0, 1, 2].map(|axis| grid.launch.grid[axis] / shape[axis]));
    let mut machine = Machine { grid, global, trace, stats: Stats::default() };
    let mut resident: Vec<Cluster> = Vec::new();
    let mut rounds = 0;
    loop {
        if resident.is_empty() || (rounds >= PATIENCE && resident.len() < MAX_RESIDENT_CLUSTERS) {
            resident.extend(waiting.next().map(|id| Cluster::new(grid, id, shape)));
            rounds = 0;
        }
        if resident.is_empty() {
            return Ok(machine.stats);
        }
        for cluster in &mut resident {
            machine.run_round(cluster)?;
        }
        resident.retain(|cluster| cluster.blocks.iter().any(|block| block.live_warps() > 0));
        rounds += 1;
    }
}

/// Every position in a box, with x fastest.
fn positions([width, height, depth]: [u32; 3]) -> impl Iterator<Item = [u32; 3]> {
    (0..depth).flat_map(move |z| (0..height).flat_map(move |y| (0..width).map(move |x| [x, y, z])))
}

impl Cluster {
    fn new(grid: &Grid<'_>, id: [u32; 3], shape: [u32; 3]) -> Self {
        let block = |within: [u32; 3]| {
            Block::new(grid, [0, 1, 2].map(|axis| id[axis] * shape[axis] + within[axis]))
        };
        let blocks: Vec<_> = positions(shape).map(block).collect();
        let shared = SharedMemory::new(Arc::clone(grid.program), blocks.len(), grid.shared_bytes);
        Self { blocks, shared, phase: 0 }
    }

    fn release_barrier(&mut self) {
        let mut warps = self.blocks.iter().flat_map(|block| &block.warps);
        if warps.all(|warp| warp.live == 0 || warp.cluster_phase == Some(self.phase)) {
            self.phase += 1;
        }
        for warp in self.blocks.iter_mut().flat_map(|block| &mut block.warps) {
            for part in warp.parts.iter_mut().filter(|part| part.state == State::ClusterBarrier) {
                if warp.cluster_phase.take_if(|phase| *phase < self.phase).is_some() {
                    part.state = State::Ready;
                }
            }
        }
    }
}

impl Block {
    fn new(grid: &Grid<'_>, id: [u32; 3]) -> Self {
        let threads: u32 = grid.launch.block.iter().product();
        let warp = |index: u32| {
            let live = u32::MAX >> 32u32.saturating_sub(threads - 32 * index);
            Warp::new(index, live, grid.entry, grid.kernel.registers)
        };
        let warps = (0..threads.div_ceil(32)).map(warp).collect();
        Self { id, warps, barriers: Default::default(), spare_registers: 0 }
    }

    fn live_warps(&self) -> u32 {
        self.warps.iter().filter(|warp| warp.live != 0).count() as u32
    }

    fn release_barriers(&mut self) {
        let live_warps = self.live_warps();
        for (number, barrier) in (0..).zip(&mut self.barriers) {
            let Barrier { warps, threads, votes, last } = *barrier;
            let needed = if last.threads == 0 { live_warps } else { last.threads / 32 };
            if warps == 0 || warps < needed {
                continue;
            }
            *barrier = Barrier::default();
            for warp in &mut self.warps {
                for part in &mut warp.parts {
                    if part.state == State::BlockBarrier(number) {
                        part.state = State::Ready;
                        warp.reduction =
                            (votes, if last.all { votes == threads } else { votes > 0 });
                    }
                }
            }
        }
    }
}

impl Machine<'_, '_> {
    /// Gives each warp of the cluster one turn.
    fn run_round(&mut self, cluster: &mut Cluster) -> Result {
        let before = self.stats.warp_instructions;
        for rank in 0..cluster.blocks.len() {
            for index in 0..cluster.blocks[rank].warps.len() {
                self.take_turn(cluster, rank, index)?;
            }
        }
        if self.stats.warp_instructions == before {
            let blocks = cluster.blocks.iter().filter(|block| block.live_warps() > 0);
            let waits = blocks.map(|b| format!("in block {:?}: {}", b.id, self.describe_waits(b)));
            fail!(Deadlock, "{}", waits.collect::<Vec<_>>().join("; "));
        }
        Ok(())
    }

    fn take_turn(&mut self, cluster: &mut Cluster, rank: usize, index: usize) -> Result {
        for _ in 0..TURN {
            let (id, warp) = (cluster.blocks[rank].id, &cluster.blocks[rank].warps[index]);
            let Some(part) = self.pick(warp) else { break };
            let (pc, lanes) = (warp.parts[part].pc, warp.parts[part].lanes);
            match self.step(cluster, rank, index, part) {
                Ok(Flow::Yield | Flow::Sleep | Flow::Poll) => break,
                Ok(_) => {}
                Err(Error { kind, message }) => {
                    let (text, name) =
                        (self.grid.program.describe(pc), self.grid.program.routine_name(pc));
                    let place = format!("block {id:?}, warp {index}, lanes {lanes:#010x}");
                    let message = format!("`{text}`: {message} (in {name}, {place})");
                    return Err(Error { kind, message });
                }
            }
        }
        Ok(())
    }

    /// A part at a block barrier goes last, since the rest of its warp may be about to exit.
    fn pick(&self, warp: &Warp) -> Option<usize> {
        let mut ready = (0..warp.parts.len()).rev().filter(|&part| warp.parts[part].can_run());
        let first = ready.next()?;
        let is_at_barrier = |part: &usize| {
            self.grid
                .program
                .fetch(warp.parts[*part].pc)
                .is_ok_and(|next| next.opcode == Opcode::Bar)
        };
        if warp.parts.len() == 1 || !is_at_barrier(&first) {
            return Some(first);
        }
        ready.find(|part| !is_at_barrier(part)).or(Some(first))
    }

    fn step(
        &mut self,
        cluster: &mut Cluster,
        rank: usize,
        index: usize,
        part: usize,
    ) -> Result<Flow> {
        let block = &mut cluster.blocks[rank];
        let (grid, warp) = (self.grid, &mut block.warps[index]);
        let (pc, active) = (warp.parts[part].pc, warp.parts[part].lanes);
        let instruction = grid.program.fetch(pc)?;
        self.stats.warp_instructions += 1;
        self.stats.stall_cycles += u64::from(instruction.control.stall);
        if self.stats.warp_instructions > grid.options.instruction_limit {
            fail!(Runaway, "still running after {} instructions", grid.options.instruction_limit);
        }
        let limit = warp.register_limit;
        for operand in instruction.dsts.iter().chain(&instruction.srcs) {
            if let OperandKind::Reg(number) = operand.kind
                && number != RZ
            {
                check_declared(limit, number.into())?;
            }
        }
        let mut step = Step {
            grid,
            instruction,
            pc,
            active,
            accesses: Accesses::default(),
            warp,
            block_id: block.id,
            rank: rank as u32,
            shared: &mut cluster.shared,
            spare_registers: &mut block.spare_registers,
            global: self.global,
            clock: self.stats.stall_cycles,
        };
        let flow = step.execute()?;
        let accesses = step.accesses;
        let touched = accesses.reads | accesses.writes;
        touched.highest_general().map_or(Ok(()), |highest| check_declared(limit, highest))?;
        if let Some(trace) = &mut self.trace {
            let (text, results) = (grid.program.describe(pc), describe_results(warp, &accesses));
            // A trace that cannot be written, as into a closed pipe, is no reason to stop.
            let _ =
                writeln!(trace, "{:?} w{index} {:08x} {text}{results}", block.id, accesses.lanes);
        }
        warp.parts[part].timeline.issue(grid.program, pc, instruction, active, &accesses)?;
        exec::follow(flow, warp, part, accesses.lanes)?;
        if let Flow::Barrier(arrival) = flow {
            let barrier = &mut block.barriers[usize::from(arrival.barrier)];
            barrier.warps += 1;
            barrier.threads += accesses.lanes.count_ones();
            barrier.votes += arrival.votes;
            barrier.last = arrival;
        }
        if matches!(flow, Flow::Barrier(_) | Flow::Exit { .. }) {
            block.release_barriers();
        }
        if matches!(flow, Flow::Exit { .. }) && block.live_warps() == 0 {
            cluster.shared.note_exit(rank as u32);
        }
        if let Flow::ClusterArrival = flow {
            block.warps[index].cluster_phase = Some(cluster.phase);
        }
        if grid.cluster.is_some()
            && matches!(flow, Flow::ClusterArrival | Flow::ClusterWait | Flow::Exit { .. })
        {
            cluster.release_barrier();
        }
        Ok(flow)
    }

    fn describe_waits(&self, block: &Block) -> String {
        const SHOWN: usize = 6;
        let parts = block.warps.iter().flat_map(|warp| warp.parts.iter().map(move |p| (warp, p)));
        let mut parts: Vec<_> = parts.collect();
        // A warp that cannot converge is the likelier cause; those at a barrier only wait for it.
        parts.sort_by_key(|(_, part)| matches!(part.state, State::BlockBarrier(_)));
        let waits = parts.iter().take(SHOWN).map(|(warp, part)| {
            let text = self.grid.program.describe(part.pc - 1);
            format!("warp {} lanes {:#010x} wait at `{text}`", warp.index, part.lanes)
        });
        waits.collect::<Vec<_>>().join("; ")
    }
}

fn check_declared(declared: u32, register: u32) -> Result {
    if register + abi::RESERVED_REGISTERS >= declared {
        let needed = register + abi::RESERVED_REGISTERS + 1;
        fail!(Illegal, "R{register} needs {needed} registers, but the kernel declares {declared}");
    }
    Ok(())
}

/// What an instruction wrote: one value if all its threads agree, else one for each.
fn describe_results(warp: &Warp, accesses: &Accesses) -> String {
    let files = &warp.registers;
    let value = |register| match register {
        Register::General(n) => {
            let mut values: Vec<_> =
                lanes_of(accesses.lanes).map(|lane| files.general[usize::from(n)][lane]).collect();
            if values.iter().all(|&value| value == values[0]) {
                values.truncate(1);
            }
            values.iter().map(|value| format!("{value:x}")).collect::<Vec<_>>().join(",")
        }
        Register::Uniform(n) => format!("{:x}", files.uniform[usize::from(n)]),
        Register::Predicate(n) => format!("{:08x}", files.predicates[usize::from(n)]),
        Register::UniformPredicate(n) => files.uniform_predicates[usize::from(n)].to_string(),
    };
    accesses.writes.iter().map(|register| format!("  {register}={}", value(register))).collect()
}
