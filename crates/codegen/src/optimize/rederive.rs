//! Computes a value again where its sources are at hand anyway, if that wins a step of occupancy.
//!
//! Needs legalised SSA. Value numbering keeps both an index and the address made from it, from one
//! phase of a kernel to the next, though one instruction would make the address again. Only code
//! outside loops grows. Linear.

use ir::{BlockId, Effect, File, Function, Inst, Kind, Op, Value};
use sass::sm90::timing;

use crate::analysis::Demand;
use crate::cfg::Structure;
use crate::occupancy::Budget;

/// With no more registers than this, half of all warps are resident and more win little.
const ROOMY: u32 = 62;
/// Registers that the allocator needs beyond the live values.
const MARGIN: u32 = 3;

/// Returns whether anything changed, which leaves dead code.
pub fn rederive_values(
    function: &mut Function,
    structure: &Structure,
    budget: Budget,
    demand: &Demand,
) -> bool {
    let peak = demand.peak();
    let busiest = demand.pressures.iter().position(|&pressure| pressure == peak).map(BlockId::new);
    let Some(busiest) = busiest.filter(|&id| peak > ROOMY && structure.depth(id) == 0) else {
        return false;
    };
    // A product's registers are taken for longer than they are live, so the count would mislead.
    if function.blocks.iter().flat_map(|block| &block.insts).any(Inst::accumulates) {
        return false;
    }
    let recipes = find_recipes(function, structure, demand, busiest);
    let saved = recipes.iter().flatten().count() as u32;
    let in_loops = function.block_ids().filter(|&id| structure.depth(id) > 0);
    let lowered = in_loops.map(|id| demand.pressures[id.index()]).fold(peak - saved, u32::max);
    if budget.step(lowered + MARGIN) == budget.step(peak + MARGIN) {
        return false;
    }
    for id in function.block_ids().filter(|&id| id >= busiest) {
        for inst in std::mem::take(&mut function[id].insts) {
            for at in 0..function.operands.uses(&inst).len() {
                let used = function.operands.uses(&inst)[at];
                let recipe = used.value().and_then(|value| *recipes.get(value.index())?);
                let Some(recipe) = recipe else { continue };
                let (copy, fresh) =
                    (function.operands.duplicate(&recipe), function.new_value(File::Gpr));
                function.operands.dsts_mut(&copy)[0] = fresh;
                function.operands.uses_mut(&inst)[at] = used.replaced_by(fresh);
                function[id].insts.push(copy);
            }
            function[id].insts.push(inst);
        }
    }
    true
}

/// The instruction of each value that is live into `busiest` and need not be: it is cheap, has one
/// use from there on, and its sources stay live as far.
fn find_recipes(
    function: &Function,
    structure: &Structure,
    demand: &Demand,
    busiest: BlockId,
) -> Vec<Option<Inst>> {
    let operands = &function.operands;
    let is_live_into =
        |block, value: Value| demand.liveness.live_in(block).binary_search(&value).is_ok();
    let sources = |inst: &Inst| operands.srcs(inst).iter().filter_map(|src| src.value());
    let mut recipes: Vec<Option<Inst>> = vec![None; function.value_count()];
    for inst in function.blocks[..busiest.index()].iter().flat_map(|block| &block.insts) {
        if let (Op::Hw(opcode), &[result]) = (inst.op, operands.dsts(inst))
            && result.value_in(File::Gpr).is_some_and(|value| is_live_into(busiest, value))
            && !timing::is_variable(opcode, inst.mods)
            && operands.effect(inst) == Effect::Pure
            && !inst.is_guarded()
            && operands.uses(inst).iter().all(|word| word.kind != Kind::Pred)
            && sources(inst)
                .all(|source| is_live_into(busiest, source) && recipes[source.index()].is_none())
        {
            recipes[result.data as usize] = Some(*inst);
        }
    }
    let mut is_used = vec![false; recipes.len()];
    for id in function.block_ids().filter(|&id| id >= busiest) {
        let passed_on = function[id].phis.iter().flat_map(|phi| &phi.args);
        passed_on.filter_map(|arg| arg.value()).for_each(|value| recipes[value.index()] = None);
        for inst in &function[id].insts {
            for value in operands.uses(inst).iter().filter_map(|used| used.value()) {
                recipes[value.index()].take_if(|recipe| {
                    std::mem::replace(&mut is_used[value.index()], true)
                        || structure.depth(id) > 0
                        || inst.is_exchange()
                        || !sources(recipe).all(|source| is_live_into(id, source))
                });
            }
        }
    }
    recipes
}
