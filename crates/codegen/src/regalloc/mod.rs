//! Register allocation: predicates, then general registers, then spill slots.
//!
//! Needs legalised SSA in a normalised graph. Each file is allocated in one walk over the blocks,
//! which assigns, splits and spills together, and leaves what it spilled as SSA values of the next
//! file. A value may move to let a tuple align; where an edge's ends disagree it gets copies.
//! The victim is the resident value whose next use is farthest (Belady; Braun and Hack at loop
//! headers), and a value is stored once, in the block that defines it.
//!
//! Guarantees that operands name registers, and no phis. Costs the instructions and the live values
//! of each block, times at most the number of registers. It cannot fail: the cap was checked to hold
//! any one instruction.

mod anchors;
mod aside;
mod assign;
mod banks;
mod block_entry;
mod calls;
mod edges;
mod hints;
mod next_use;
mod parallel_copy;
mod placement;
mod prefetch;
mod register_set;
mod slots;
mod transfer;
mod untie;

use ir::{File, Function, Kind};
use sass::sm90::abi;

use crate::analysis::{Liveness, block_pressures};
use crate::cfg::Structure;
use crate::machine::is_collective_sync;
use crate::occupancy::Budget;
use crate::register_limits::limits_at_entry;
use aside::Aside;
use assign::{Allocator, Limits};
pub use calls::ABI_REGISTERS;

/// The most registers that one instruction needs beyond the values live into it.
const TEMPORARIES: u32 = 12;

#[derive(Clone, Copy, Default)]
pub struct Allocation {
    /// One more than the highest general register named.
    pub registers: u32,
    /// Words of spill area.
    pub slots: u32,
}

pub fn allocate(function: &mut Function, structure: &Structure, budget: Budget) -> Allocation {
    if function.is_callee {
        calls::put_enter_first(function);
    }
    let (follows_abi, lost) = (function.follows_abi(), calls::lost_to_calls(function));
    let insts = || function.blocks.iter().flat_map(|block| &block.insts);
    let has_frame = follows_abi
        || insts().any(|inst| {
            is_collective_sync(inst)
                || function.operands.uses(inst).iter().any(|used| used.kind == Kind::Frame)
        });
    if function.files.contains(&File::Pred) {
        let predicates = budget.predicates;
        let aside = Aside::take(function);
        allocate_file(function, structure, File::Pred, |pressure| Limits {
            preferred: predicates,
            cap: predicates,
            reserved: None,
            may_spill: pressure + 1 >= predicates,
            by_block: None,
        });
        aside.put_back(function);
    }
    let by_block = limits_at_entry(function, budget.cap);
    // A product's registers are taken for longer than they are live.
    let has_products =
        function.blocks.iter().flat_map(|block| &block.insts).any(ir::Inst::accumulates);
    let registers = allocate_file(function, structure, File::Gpr, |pressure| {
        let may_spill = pressure + TEMPORARIES > budget.cap || has_products || by_block.is_some();
        let reserved = (may_spill || has_frame).then_some(abi::STACK_REGISTER);
        Limits {
            preferred: budget.step(pressure + lost + reserved.is_some() as u32),
            cap: budget.cap,
            reserved,
            may_spill,
            by_block,
        }
    });
    let slots =
        if function.files.contains(&File::Slot) { slots::assign_slots(function) } else { 0 };
    let stack = if has_frame || slots > 0 { u32::from(abi::STACK_REGISTER) + 1 } else { 0 };
    let least = if follows_abi { ABI_REGISTERS } else { stack };
    Allocation { registers: registers.max(least), slots }
}

fn allocate_file(
    function: &mut Function,
    structure: &Structure,
    file: File,
    limits: impl FnOnce(u32) -> Limits,
) -> u32 {
    let liveness = Liveness::new(function, Some(file));
    untie::copy_surviving_olds(function, &liveness, file);
    let pressures = block_pressures(function, &liveness, file);
    let limits = limits(pressures.iter().copied().max().unwrap_or(0));
    Allocator::new(function, structure, &liveness, file, limits, pressures).run()
}
