//! The register counts at which a multiprocessor's occupancy changes.

use ir::{Function, Kind};
use sass::Chip;
use sass::sm90::abi;

use crate::Options;

/// The register file is split among this many schedulers, each holding whole warps.
const SCHEDULERS: u32 = 4;
/// In lowered instructions.
const SHORT_CALLEE: usize = 200;

/// So many registers are worth spilling to stay within a step.
const SQUEEZE: u32 = 3;

const FEW_WARPS: u32 = 128 - abi::RESERVED_REGISTERS;

/// How many registers a kernel may name, and how many it is wise to.
#[derive(Clone, Copy)]
pub struct Budget {
    /// Registers that may be named at most.
    pub cap: u32,
    /// Registers that may be used even if fewer would do.
    pub floor: u32,
    pub predicates: u32,
    /// It is a short callee, which would lose more by saving registers than it gains by using them.
    is_frugal: bool,
    warps_per_block: u32,
    warps_per_sm: u32,
}

impl Budget {
    fn new(chip: Chip, options: &Options) -> Budget {
        Budget {
            cap: options.max_registers.min(abi::MAX_REGISTERS) - abi::RESERVED_REGISTERS,
            floor: 0,
            predicates: abi::PREDICATES.into(),
            is_frugal: false,
            warps_per_sm: chip.platform().threads_per_sm / abi::WARP_SIZE,
            warps_per_block: options
                .block_threads
                .map_or(1, |threads| threads.div_ceil(abi::WARP_SIZE).max(1)),
        }
    }

    pub fn of(function: &Function, options: &Options) -> Budget {
        let is_frugal = function.is_callee && function.inst_count() < SHORT_CALLEE;
        Budget { is_frugal, ..Budget::new(function.chip, options) }
    }

    /// Lowers the limits to what the largest instruction of legalised code needs.
    pub fn starve(&mut self, function: &Function) {
        let (mut registers, mut predicates) = (6, 2);
        if function.follows_abi() {
            registers = crate::regalloc::ABI_REGISTERS as usize;
        }
        let insts = function.blocks.iter().flat_map(|block| &block.insts);
        for inst in insts.filter(|inst| !inst.is_boundary()) {
            registers =
                registers.max(crate::register_limits::registers_needed(function, inst) as usize);
            if inst.accumulates() {
                continue;
            }
            let all = function.operands.all(inst);
            let of = |kind| inst.groups().filter(move |group| all[group.start].kind == kind);
            // Each operand may spoil a window of the widest one's size, as may the stack pointer.
            let widest = of(Kind::Gpr).map(|group| group.len()).max().unwrap_or(1);
            registers = registers.max(widest * (of(Kind::Gpr).count() + 1));
            predicates = predicates.max(of(Kind::Pred).count());
        }
        if !function.trades_registers {
            self.cap = self.cap.min(registers as u32);
        }
        self.predicates = self.predicates.min(predicates as u32);
    }

    /// The cap that keeps the largest block size possible, if `needed` is only just beyond it.
    /// Half of all warps are then resident, and a few spills cost less than losing some.
    pub fn nearly_met_cap(&self, needed: u32) -> Option<u32> {
        let cap = abi::REGISTERS_PER_SM / abi::MAX_THREADS_PER_BLOCK - abi::RESERVED_REGISTERS;
        let is_near = (cap - SQUEEZE..=cap + SQUEEZE).contains(&needed);
        (is_near && cap < self.cap && !self.knows_block_size()).then_some(cap)
    }

    pub fn knows_block_size(&self) -> bool {
        self.warps_per_block > 1
    }

    /// The most threads that a block may have.
    pub fn block_threads(&self) -> u32 {
        let warps = if self.knows_block_size() {
            self.warps_per_block
        } else {
            abi::MAX_THREADS_PER_BLOCK / abi::WARP_SIZE
        };
        warps * abi::WARP_SIZE
    }

    /// How many blocks of that size a multiprocessor holds, at the cap.
    pub fn largest_blocks(&self) -> u32 {
        let blocks = self.resident_blocks(self.cap + abi::RESERVED_REGISTERS);
        blocks * self.warps_per_block * abi::WARP_SIZE / self.block_threads()
    }

    fn resident_blocks(&self, declared: u32) -> u32 {
        let per_warp = declared.next_multiple_of(abi::REGISTER_GRANULE) * abi::WARP_SIZE;
        let warps = abi::REGISTERS_PER_SM / SCHEDULERS / per_warp * SCHEDULERS;
        warps.min(self.warps_per_sm) / self.warps_per_block
    }

    /// The step that leaves `slack` registers beyond those `needed`. Slack never rules out a block
    /// size that `needed` allows, since a launch with it would fail.
    pub fn step_with_slack(&self, needed: u32, slack: u32) -> u32 {
        let scratch = u32::from(abi::FIRST_ARGUMENT + abi::ARGUMENT_WORDS);
        if self.is_frugal && needed < scratch {
            return scratch;
        }
        if needed + slack <= self.floor {
            return self.floor;
        }
        let limits = [1, 2].map(|halves| {
            abi::REGISTERS_PER_SM / (abi::MAX_THREADS_PER_BLOCK / halves) - abi::RESERVED_REGISTERS
        });
        let limit = limits.into_iter().find(|&limit| needed <= limit && !self.knows_block_size());
        // Losing one of few warps, or half of many, costs more than slack can win.
        let blocks = |needed| self.resident_blocks(self.step(needed) + abi::RESERVED_REGISTERS);
        let is_dear =
            self.step(needed) >= FEW_WARPS || 2 * blocks(needed + slack) <= blocks(needed);
        let slack = if is_dear { 0 } else { slack };
        self.step(needed + slack).min(limit.unwrap_or(self.cap))
    }

    /// The most registers that cost no more occupancy than `needed` do, within the cap.
    pub fn step(&self, needed: u32) -> u32 {
        let mut declared = (needed.min(self.cap) + abi::RESERVED_REGISTERS)
            .next_multiple_of(abi::REGISTER_GRANULE);
        let resident = self.resident_blocks(declared);
        while declared < abi::MAX_REGISTERS
            && self.resident_blocks(declared + abi::REGISTER_GRANULE) == resident
        {
            declared += abi::REGISTER_GRANULE;
        }
        (declared - abi::RESERVED_REGISTERS).min(self.cap)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_follow_whole_warps_and_blocks() {
        let free = Budget::new(Chip::Sm90, &Options::default());
        assert_eq!(
            [4, 30, 31, 79, 100, 127, 400].map(|needed| free.step(needed) + 2),
            [32, 32, 40, 96, 128, 168, 255]
        );
        assert_eq!([60, 63, 120].map(|needed| free.step_with_slack(needed, 10) + 2), [64, 80, 128]);
        let bounded = Budget::new(
            Chip::Sm90,
            &Options { block_threads: Some(512), max_registers: 128, ..Options::default() },
        );
        assert_eq!([31, 39, 63].map(|needed| bounded.step(needed) + 2), [40, 64, 128]);
    }
}
