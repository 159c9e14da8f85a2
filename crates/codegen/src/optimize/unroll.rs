//! Unrolls short loops that wait on global memory, so that several rounds' loads are in flight at once.
//!
//! Needs normalised SSA, and leaves work for simplification. The added rounds run under the condition
//! that the loop would have reached them, so no trip count is needed, there is no remainder loop, and
//! the graph stays as it is. Only loops that store nothing are taken: a store would hold later loads
//! back. Linear, since each loop is of a bounded size.

use std::collections::{BTreeMap, BTreeSet};

use ir::{BlockId, Effect, File, Function, Inst, Op, Operand, Value};
use sass::Opcode;

use super::if_convert::{both, move_under_guard, select};
use crate::analysis::use_counts;
use crate::cfg::Structure;

const MAX_ROUNDS: usize = 4;
const MAX_UNROLLED: usize = 112;
/// More loads than this would not get registers.
const MAX_LOADS: usize = 16;

/// Returns whether anything changed.
pub fn unroll_loops(function: &mut Function, structure: &Structure) -> bool {
    let plan = |id| Some((id, rounds_for(function, structure, id)?));
    let loops: Vec<_> = function.block_ids().filter_map(plan).collect();
    if !loops.is_empty() {
        let uses = use_counts(function);
        for &(header, rounds) in &loops {
            unroll(function, header, structure.latch(header), rounds, &uses);
        }
    }
    !loops.is_empty()
}

fn values(operands: &[Operand]) -> impl Iterator<Item = Value> {
    operands.iter().filter_map(|operand| operand.value())
}

fn rounds_for(function: &Function, structure: &Structure, header: BlockId) -> Option<usize> {
    let (block, operands) = (&function[header], &function.operands);
    let is_simple = structure.is_header(header)
        && structure.scope(header).len() == 2
        && function[structure.latch(header)].insts.is_empty()
        && !block.keep_rolled
        && !block.cold
        && block.insts.len() <= MAX_UNROLLED / 2;
    let (branch, body) =
        block.insts.split_last().filter(|(last, _)| is_simple && last.op == Op::Branch)?;
    let is_harmless =
        |inst: &Inst| operands.effect(inst).is_removable() && !inst.needs_whole_warp();
    if !body.iter().all(is_harmless) {
        return None;
    }
    let spread = |found: &mut BTreeSet<Value>, from_loads: bool| {
        for inst in body {
            let is_load = from_loads && operands.effect(inst) != Effect::Pure;
            if is_load || values(operands.uses(inst)).any(|value| found.contains(&value)) {
                found.extend(values(operands.dsts(inst)));
            }
        }
    };
    // What waits for a load of this round, and what waits for one of the round before.
    let mut loaded = BTreeSet::new();
    spread(&mut loaded, true);
    let carries =
        block.phis.iter().filter(|phi| values(&phi.args).any(|arg| loaded.contains(&arg)));
    let mut late: BTreeSet<Value> = carries.filter_map(|phi| phi.dst.value()).collect();
    spread(&mut late, false);
    let waits = |inst: &Inst, on: &BTreeSet<Value>| {
        values(operands.uses(inst)).any(|value| on.contains(&value))
    };
    let loads = body.iter().filter(|inst| inst.is(Opcode::Ldg) && !waits(inst, &late)).count();
    let rounds =
        MAX_LOADS.checked_div(loads)?.min(MAX_UNROLLED / block.insts.len()).min(MAX_ROUNDS);
    (rounds > 1 && !waits(branch, &loaded) && !waits(branch, &late)).then(|| 1 << rounds.ilog2())
}

fn unroll(function: &mut Function, header: BlockId, latch: BlockId, rounds: usize, uses: &[u32]) {
    let edge = usize::from(function[header].preds[1] == latch);
    let repeats_if = function[header].succs[0] == latch;
    let mut body = std::mem::take(&mut function[header].insts);
    let phis = function[header].phis.clone();
    let results = live_out(function, &body, &phis, edge, uses);
    let Some(branch) = body.pop() else { return };
    let condition = function.operands.srcs(&branch)[0].negated_if(!repeats_if);

    // What stands for each of the loop's values in the round at hand. Their own names go to the
    // contents that they are left with, so that nothing outside the loop need change.
    let mut names = BTreeMap::new();
    let named = |names: &BTreeMap<Value, Operand>, operand: Operand| {
        operand
            .value()
            .and_then(|value| names.get(&value))
            .map_or(operand, |&name| operand.replaced_by(name))
    };
    for (at, phi) in phis.iter().enumerate() {
        let name = function.new_value(function.files[phi.dst.data as usize]);
        function[header].phis[at].dst = name;
        names.insert(Value(phi.dst.data), name);
    }
    let (mut is_reached, mut last) = (Operand::TRUE, BTreeMap::new());
    for _ in 0..rounds {
        for inst in &body {
            let copy = function.operands.duplicate(inst);
            function
                .operands
                .uses_mut(&copy)
                .iter_mut()
                .for_each(|used| *used = named(&names, *used));
            for (at, value) in function
                .operands
                .dsts(inst)
                .to_vec()
                .iter()
                .enumerate()
                .filter_map(|(at, dst)| Some((at, dst.value()?)))
            {
                let name = function.new_value(function.files[value.index()]);
                function.operands.dsts_mut(&copy)[at] = name;
                names.insert(value, name);
            }
            move_under_guard(function, header, copy, is_reached);
        }
        let repeats = named(&names, condition);
        for &(value, file) in &results {
            let earlier = last.get(&value).copied().unwrap_or(Operand::UNDEF);
            let kept =
                select(function, header, file, [names[&value], earlier, is_reached], branch.origin);
            last.insert(value, kept);
            names.insert(value, kept);
        }
        is_reached = both(function, header, is_reached, repeats, branch.origin);
        let carried: Vec<_> =
            phis.iter().map(|phi| (Value(phi.dst.data), named(&names, phi.args[edge]))).collect();
        names.extend(carried);
    }
    for (at, phi) in phis.iter().enumerate() {
        function[header].phis[at].args[edge] = names[&Value(phi.dst.data)];
    }
    for (value, file) in results {
        let copy = function.operands.make(
            Op::Copy,
            sass::Mods::NONE,
            &[Operand::of(file, value)],
            &[last[&value]],
            branch.origin,
        );
        function[header].insts.push(copy);
    }
    function.operands.srcs_mut(&branch)[0] = is_reached.negated_if(!repeats_if);
    function[header].insts.push(branch);
}

/// The loop's values that have more uses than it accounts for.
fn live_out(
    function: &Function,
    insts: &[Inst],
    phis: &[ir::Phi],
    edge: usize,
    uses: &[u32],
) -> Vec<(Value, File)> {
    let operands = &function.operands;
    let mut inside: BTreeMap<Value, u32> = BTreeMap::new();
    let carried = phis.iter().filter_map(|phi| phi.args[edge].value());
    insts
        .iter()
        .flat_map(|inst| values(operands.uses(inst)))
        .chain(carried)
        .for_each(|value| *inside.entry(value).or_default() += 1);
    let defined = phis
        .iter()
        .filter_map(|phi| phi.dst.value())
        .chain(insts.iter().flat_map(|inst| values(operands.dsts(inst))));
    let is_used_outside =
        |value: &Value| uses[value.index()] > inside.get(value).copied().unwrap_or(0);
    defined.filter(is_used_outside).map(|value| (value, function.files[value.index()])).collect()
}
