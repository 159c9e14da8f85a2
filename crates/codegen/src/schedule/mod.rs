//! Orders each block's instructions to hide latency.
//!
//! Before allocation it may lengthen live ranges up to a register target, which is an occupancy
//! step; it never raises pressure past both that and what the given order needs. After allocation
//! it only moves the allocator's copies, spills and reloads into place. Linear: an instruction is
//! chosen from a window of bounded length.

mod graph;
mod list;
mod pressure;

use ir::{File, Function, Value};
use sass::sm90::abi;

use crate::analysis::{Liveness, block_pressures};
use crate::cfg::Structure;
use crate::occupancy::Budget;
use crate::register_limits::{limit_set_by, limits_at_entry};
use graph::{Graph, Naming};
use list::ListScheduler;
use pressure::Pressure;

const WINDOW: usize = 192;
const WINDOW_AFTER_ALLOCATION: usize = 48;

/// Registers that the scheduler leaves to the allocator, for aligning tuples.
const ALIGNMENT_MARGIN: u32 = 2;

fn is_worth_ordering(block: &ir::Block) -> bool {
    block.insts.len() > 2 && !block.cold && !crate::huge::is_huge(block)
}

/// Needs legalised SSA.
pub fn schedule_values(function: &mut Function, structure: &Structure, budget: Budget) {
    if !function.blocks.iter().any(is_worth_ordering) {
        return;
    }
    let liveness = Liveness::new(function, None);
    let needed = block_pressures(function, &liveness, File::Gpr).into_iter().max().unwrap_or(0);
    let target =
        budget.step_with_slack(needed + 1, needed / 8 + ALIGNMENT_MARGIN) - 1 - ALIGNMENT_MARGIN;
    let mut pressure = Pressure::new(function, [target, abi::PREDICATES as u32 - 1]);

    let limits = limits_at_entry(function, budget.cap);
    let mut replaces = vec![Value::NONE; function.value_count()];
    for header in function.block_ids().filter(|&id| structure.is_header(id)) {
        let edge = liveness.edge_position(structure.latch(header));
        for phi in &function[header].phis {
            if let Some(next) = phi.args[edge].value() {
                replaces[next.index()] = Value(phi.dst.data);
            }
        }
    }
    let mut graph = Graph::new(Naming::Values { replaces });
    let mut scheduler = ListScheduler::default();
    for id in function.block_ids() {
        if is_worth_ordering(&function[id]) {
            graph.build(&function.operands, &function[id].insts);
            pressure.start_block(function, id, &liveness);
            if let Some(limits) = &limits {
                let set = function[id].insts.iter().filter_map(|inst| limit_set_by(function, inst));
                pressure
                    .limit_registers(set.fold(limits[id.index()], u32::min) - 1 - ALIGNMENT_MARGIN);
            }

            scheduler.run(
                &graph,
                Some(&mut pressure),
                &function.operands,
                &mut function.blocks[id.index()].insts,
                WINDOW,
            );
        }
    }
}

/// Reorders the blocks that are now longer than their `lengths` before allocation.
pub fn schedule_registers(function: &mut Function, lengths: &[usize], slots: u32) {
    let mut graph = Graph::new(Naming::Registers { slots });
    let mut scheduler = ListScheduler::default();
    for (block, &length) in function.blocks.iter_mut().zip(lengths) {
        if block.insts.len() > length && is_worth_ordering(block) {
            graph.build(&function.operands, &block.insts);
            scheduler.run(
                &graph,
                None,
                &function.operands,
                &mut block.insts,
                WINDOW_AFTER_ALLOCATION,
            );
        }
    }
}
