//! Makes predicates just before their first use, in blocks that have too many at once.
//!
//! Needs legalised SSA. Generators work out all of a tile's masks before its first access, and each
//! beyond the seventh would be stored and then tested again. The scheduler later raises them as far
//! as there is room. A block changes only if that costs no occupancy. Linear.

use ir::{BlockId, Effect, File, Function, Inst, Op, Operands, Value};
use sass::sm90::abi;

use super::is_worth_ordering;
use crate::analysis::{Demand, LiveSet, Liveness};

const PREDICATES: u32 = abi::PREDICATES as u32;

/// What an order of a block needs.
struct Need {
    /// The predicates that are made while their file is full.
    overflows: u32,
    /// The most general registers at once, with those that hold such predicates.
    registers: u32,
}

/// `fits` says whether a block may use so many general registers at no cost.
pub fn postpone_predicates(
    function: &mut Function,
    demand: &mut Demand,
    fits: impl Fn(BlockId, u32) -> bool,
) {
    let mut scratch = None;
    for id in function.block_ids() {
        if !is_worth_ordering(&function[id]) || !may_overflow(function, &demand.liveness, id) {
            continue;
        }
        let values = function.value_count();
        let (live, held) =
            scratch.get_or_insert_with(|| (LiveSet::new(values), vec![None; values]));
        let before = need(function, &demand.liveness, id, &function[id].insts, live);
        if before.overflows == 0 {
            continue;
        }
        let order = postponed(&function.operands, &function[id].insts, held);
        let after = need(function, &demand.liveness, id, &order, live);
        let is_affordable = after.registers <= before.registers || fits(id, after.registers);
        if after.overflows < before.overflows && is_affordable {
            function[id].insts = order;
            demand.pressures[id.index()] = after.registers;
        }
    }
}

/// The one result of `inst`, if that is a predicate which could as well be made later.
fn movable_predicate(operands: &Operands, inst: &Inst) -> Option<Value> {
    let mut results = operands.dsts(inst).iter().filter(|dst| dst.is_value());
    let predicate = results.next()?.value_in(File::Pred)?;
    (results.next().is_none() && !inst.is_guarded() && operands.effect(inst) == Effect::Pure)
        .then_some(predicate)
}

fn may_overflow(function: &Function, liveness: &Liveness, id: BlockId) -> bool {
    let insts = function[id].insts.iter();
    let made = insts.filter_map(|inst| movable_predicate(&function.operands, inst)).count();
    let is_predicate = |value: &&Value| function.files[value.index()] == File::Pred;
    made > 1
        && made + liveness.live_in(id).iter().filter(is_predicate).count() > PREDICATES as usize
}

fn need(
    function: &Function,
    liveness: &Liveness,
    id: BlockId,
    insts: &[Inst],
    live: &mut LiveSet,
) -> Need {
    let is_predicate = |value: Value| function.files[value.index()] == File::Pred;
    let (mut predicates, mut need) = (0, Need { overflows: 0, registers: 0 });
    live.reset(std::iter::empty());
    for value in liveness.live_out(function, id) {
        predicates += u32::from(live.insert(value) && is_predicate(value));
    }
    for inst in insts.iter().rev() {
        need.registers = need.registers.max(live.len() - predicates.min(PREDICATES));
        for value in function.operands.dsts(inst).iter().filter_map(|dst| dst.value()) {
            if is_predicate(value) && live.contains(value) {
                need.overflows += u32::from(predicates > PREDICATES);
                predicates -= 1;
            }
            live.remove(value);
        }
        for value in function.operands.uses(inst).iter().filter_map(|used| used.value()) {
            predicates += u32::from(live.insert(value) && is_predicate(value));
        }
    }
    need.registers = need.registers.max(live.len() - predicates.min(PREDICATES));
    need
}

/// `held` has room for each value's instruction, and is left as empty as it came.
fn postponed(operands: &Operands, insts: &[Inst], held: &mut [Option<Inst>]) -> Vec<Inst> {
    let (mut order, mut waiting, mut stack) =
        (Vec::with_capacity(insts.len()), Vec::new(), Vec::new());
    let mut place = |inst: Inst, held: &mut [Option<Inst>]| {
        stack.push(inst);
        while let Some(&top) = stack.last() {
            let mut sources = operands.uses(&top).iter().filter_map(|used| used.value());
            match sources.find_map(|source| held[source.index()].take()) {
                Some(source) => stack.push(source),
                None => order.extend(stack.pop()),
            }
        }
    };
    for inst in insts.iter().map(Some).chain([None]) {
        if inst.is_none_or(|it| it.is_terminator() || it.is_boundary() || it.op == Op::Limit) {
            for predicate in waiting.drain(..) {
                held[Value::index(predicate)].take().into_iter().for_each(|it| place(it, held));
            }
        }
        let Some(&inst) = inst else { break };
        match movable_predicate(operands, &inst) {
            Some(predicate) => {
                held[predicate.index()] = Some(inst);
                waiting.push(predicate);
            }
            None => place(inst, held),
        }
    }
    order
}
