//! Orders each block's instructions to hide latency.
//!
//! Before allocation it may lengthen live ranges up to a register target, which is an occupancy
//! step; it never raises pressure past both that and what the given order needs. After allocation
//! it only moves the allocator's copies, spills and reloads into place. Linear: an instruction is
//! chosen from a window of bounded length.

mod advance;
mod graph;
mod list;
mod postpone;
mod pressure;
mod relieve;
mod sink;

use ir::{BlockId, File, Function, Value};
use sass::sm90::abi;

use crate::analysis::{Demand, Liveness, block_pressures, find_accumulated};
use crate::cfg::Structure;
use crate::occupancy::Budget;
use crate::register_limits::{limit_set_by, limits_at_entry};
use graph::{Graph, Naming};
use list::ListScheduler;
use pressure::Pressure;
use relieve::Reliever;

const WINDOW: usize = 192;
const WINDOW_AFTER_ALLOCATION: usize = 48;

/// Registers that the scheduler leaves to the allocator, for aligning tuples.
const ALIGNMENT_MARGIN: u32 = 2;

/// With no more registers than this, a block keeps its order: its loads overlap as its author meant.
const ROOMY: u32 = 62;

pub fn is_worth_ordering(block: &ir::Block) -> bool {
    block.insts.len() > 2 && !block.cold && !crate::huge::is_huge(block)
}

/// Needs legalised SSA.
pub fn schedule_values(
    function: &mut Function,
    structure: &Structure,
    budget: Budget,
    demand: Demand,
) {
    let (needed, liveness) = (demand.peak(), demand.liveness);
    let limits = limits_at_entry(function, budget.cap);
    let mut graph = graph_of_values(function, structure, &liveness);
    // Wide tuples leave wider gaps, and at the last step a miss is a spill.
    let is_tight = budget.cap + abi::RESERVED_REGISTERS == abi::MAX_REGISTERS
        && needed + needed / 16 > budget.cap;
    let target =
        for_values(step_for(budget, needed)) - if is_tight { 2 * ALIGNMENT_MARGIN } else { 0 };
    let mut pressure = Pressure::new(function, [target, abi::PREDICATES as u32 - 1]);

    let mut scheduler = ListScheduler::default();
    for id in function.block_ids() {
        if is_worth_ordering(&function[id]) {
            graph.build(&function.operands, &function[id].insts);
            pressure.start_block(function, id, &liveness);
            if let Some(limits) = &limits {
                let set = function[id].insts.iter().filter_map(|inst| limit_set_by(function, inst));
                pressure.limit_registers(for_values(set.fold(limits[id.index()], u32::min)));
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

fn for_values(registers: u32) -> u32 {
    registers - 1 - ALIGNMENT_MARGIN
}

fn step_for(budget: Budget, needed: u32) -> u32 {
    budget.step_with_slack(needed + 1, needed / 8 + ALIGNMENT_MARGIN)
}

fn graph_of_values(function: &Function, structure: &Structure, liveness: &Liveness) -> Graph {
    let mut replaces = vec![Value::NONE; function.value_count()];
    for header in function.block_ids().filter(|&id| structure.is_header(id)) {
        let edge = liveness.edge_position(structure.latch(header));
        for phi in &function[header].phis {
            if let Some(next) = phi.args[edge].value() {
                replaces[next.index()] = Value(phi.dst.data);
            }
        }
    }
    Graph::new(
        function.chip,
        Naming::Values { replaces, is_awaited: find_accumulated(function, ir::Inst::accumulates) },
    )
}

/// Gives an order that needs fewer registers to the blocks that would spill, or alone cost occupancy.
/// Needs legalised SSA.
pub fn relieve_blocks(
    function: &mut Function,
    structure: &Structure,
    budget: &mut Budget,
    demand: &mut Demand,
) {
    let Demand { liveness, pressures } = demand;
    let limits = limits_at_entry(function, budget.cap);
    let cap_of = |id: BlockId| limits.as_ref().map_or(budget.cap, |limits| limits[id.index()]);
    let mut step = budget.step(ROOMY);
    let is_crowded = |id: &BlockId| pressures[id.index()] > for_values(step.min(cap_of(*id)));
    let mut crowded: Vec<BlockId> = function.block_ids().filter(is_crowded).collect();
    if !crowded.iter().any(|&id| is_worth_ordering(&function[id])) {
        return;
    }
    crowded.sort_by_key(|id| std::cmp::Reverse(pressures[id.index()]));
    let mut graph = graph_of_values(function, structure, liveness);
    let (mut reliever, mut proposals) = (Reliever::new(function), Vec::new());
    for id in crowded {
        let (mut needed, limit) = (pressures[id.index()], for_values(step.min(cap_of(id))));
        if needed > limit && is_worth_ordering(&function[id]) {
            graph.build(&function.operands, &function[id].insts);
            if let Some((order, lower)) = reliever.propose(function, liveness, id, &graph, limit) {
                needed = lower;
                proposals.push((id, order));
            }
        }
        step = step.max(step_for(*budget, needed));
    }
    proposals.retain(|&(id, _)| pressures[id.index()] > for_values(step.min(cap_of(id))));
    if !proposals.is_empty() {
        proposals.into_iter().for_each(|(id, order)| function[id].insts = order);
        (budget.floor, *pressures) = (step, block_pressures(function, liveness, File::Gpr));
    }
}

/// Whether a block may need so many registers, at no cost in occupancy.
fn room_test(
    function: &Function,
    budget: Budget,
    peak: u32,
) -> impl Fn(BlockId, u32) -> bool + use<> {
    let (limits, step) = (limits_at_entry(function, budget.cap), step_for(budget, peak));
    move |id, registers| {
        let cap = limits.as_ref().map_or(budget.cap, |limits| limits[id.index()]);
        registers <= for_values(step.min(cap)) && step_for(budget, registers) <= step
    }
}

/// Gives an order that needs fewer predicates to the blocks that would spill some.
pub fn relieve_predicates(function: &mut Function, budget: Budget, demand: &mut Demand) {
    let fits = room_test(function, budget, demand.peak());
    postpone::postpone_predicates(function, demand, fits);
}

/// Moves loads to earlier blocks. Returns whether it did, which outdates `demand`.
pub fn advance_loads(
    function: &mut Function,
    structure: &Structure,
    budget: Budget,
    demand: &mut Demand,
) -> bool {
    let fits = room_test(function, budget, demand.peak());
    advance::advance_loads(function, structure, &mut demand.pressures, fits)
}

/// Moves loads out of the way of products that would make their block spill.
pub fn relieve_products(function: &mut Function, budget: Budget, demand: &mut Demand) {
    let limits = limits_at_entry(function, budget.cap);
    let cap_of = |id: BlockId| limits.as_ref().map_or(budget.cap, |limits| limits[id.index()]);
    if sink::sink_loads(function, &demand.liveness, |id| for_values(cap_of(id))) {
        demand.pressures = block_pressures(function, &demand.liveness, File::Gpr);
    }
}

/// Reorders the blocks that are now longer than their `lengths` before allocation.
pub fn schedule_registers(function: &mut Function, lengths: &[usize], slots: u32) {
    let mut graph = Graph::new(function.chip, Naming::Registers { slots });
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
