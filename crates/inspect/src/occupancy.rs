//! How many warps of a kernel one multiprocessor holds at a time.

use serde::Serialize;

const WARP: u64 = 32;
const MOST_THREADS: u64 = 1024;
const REGISTERS: u64 = 64 << 10;
/// A warp takes its registers in steps of this many for each thread.
const REGISTER_STEP: u64 = 8;

/// What one multiprocessor has.
struct Multiprocessor {
    warps: u64,
    blocks: u64,
    shared_kib: u64,
    /// Each has its share of the registers, and holds whole warps.
    schedulers: u64,
    /// Before sm_90 they never run out.
    barriers: Option<u64>,
}

impl Multiprocessor {
    fn of(gpu: u32) -> Option<Self> {
        let (warps, blocks, shared_kib) = match gpu {
            50 | 60 => (64, 32, 64),
            52 | 61 | 70 | 72 => (64, 32, 96),
            75 => (32, 16, 64),
            80 => (64, 32, 164),
            86 | 88 => (48, 16, 100),
            87 => (48, 16, 164),
            89 | 120 | 121 => (48, 24, 100),
            90 | 100 | 103 => (64, 32, 228),
            101 | 110 => (48, 24, 228),
            _ => return None,
        };
        let barriers = (gpu >= 90).then_some(if warps == 64 { 2 * blocks } else { blocks });
        let schedulers = if gpu == 60 { 2 } else { 4 };
        Some(Self { warps, blocks, shared_kib, schedulers, barriers })
    }
}

/// The shared memory that the system takes from each block.
pub fn reserved_shared_bytes(gpu: u32) -> u64 {
    if gpu >= 80 { 1024 } else { 0 }
}

/// What keeps another block out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Limit {
    /// Every warp slot is in use, or too few are left for a block.
    Warps,
    Registers,
    SharedMemory,
    Blocks,
    Barriers,
}

impl Limit {
    pub fn name(self) -> &'static str {
        match self {
            Limit::Warps => "warps",
            Limit::Registers => "registers",
            Limit::SharedMemory => "shared memory",
            Limit::Blocks => "blocks",
            Limit::Barriers => "barriers",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Occupancy {
    /// On one multiprocessor; 0 if a block of this size cannot be launched.
    pub blocks: u32,
    /// Of its warp slots, rounded down.
    pub percent: u32,
    pub limit: Limit,
}

impl Occupancy {
    /// For blocks of `threads` that each declare `shared_bytes`. None for an unknown GPU.
    pub fn on(
        gpu: u32,
        threads: u32,
        registers: u32,
        shared_bytes: u64,
        barriers: u32,
    ) -> Option<Self> {
        let sm = Multiprocessor::of(gpu)?;
        let warps = u64::from(threads).div_ceil(WARP).max(1);
        let warp_registers = u64::from(registers).max(1).next_multiple_of(REGISTER_STEP) * WARP;
        let shared_step = if gpu >= 80 { 128 } else { 256 };
        let shared_steps =
            shared_bytes.saturating_add(reserved_shared_bytes(gpu)).div_ceil(shared_step);
        let bounds = [
            (Limit::Warps, Some(if warps * WARP > MOST_THREADS { 0 } else { sm.warps / warps })),
            (Limit::Blocks, Some(sm.blocks)),
            (
                Limit::Registers,
                Some(REGISTERS / sm.schedulers / warp_registers * sm.schedulers / warps),
            ),
            (Limit::SharedMemory, (sm.shared_kib * 1024 / shared_step).checked_div(shared_steps)),
            (Limit::Barriers, sm.barriers.and_then(|all| all.checked_div(barriers.into()))),
        ];
        let bounds = bounds.into_iter().filter_map(|(limit, blocks)| Some((limit, blocks?)));
        let (limit, blocks) = bounds.min_by_key(|&(_, blocks)| blocks)?;
        let percent = (100 * blocks * warps / sm.warps) as u32;
        Some(Occupancy { blocks: blocks as u32, percent, limit })
    }
}
