//! Checks SSA form: each value has one definition, which dominates its uses.

use ir::{BlockId, Function, Kind, Operand};

use super::graph::Dominators;
use super::{Checked, Fault};

/// A block, and a place in it: zero for its phis, then one for each instruction.
type Site = (BlockId, usize);

pub(super) fn check(function: &Function, dominators: &Dominators) -> Checked {
    let operands = &function.operands;
    let mut sites: Vec<Option<Site>> = vec![None; function.value_count()];
    for id in function.block_ids() {
        let phis = function[id].phis.iter().map(|phi| (&phi.dst, 0));
        let insts = function[id].insts.iter().zip(1..);
        let results = insts.flat_map(|(inst, at)| operands.dsts(inst).iter().map(move |d| (d, at)));
        for (dst, at) in phis.chain(results).filter(|(dst, _)| dst.is_value()) {
            if sites[dst.data as usize].replace((id, at)).is_some() {
                return Err(Fault::in_block(id, format!("defines {dst} a second time")));
            }
        }
    }
    let is_available = |used: &Operand, (block, at): Site| match used.value() {
        None => true,
        Some(value) => sites[value.index()].is_some_and(|(home, defined)| {
            if home == block { defined < at } else { dominators.dominates(home, block) }
        }),
    };
    let problem = |used: &Operand| format!("reads {}, which no definition dominates", used.bare());
    for id in function.block_ids() {
        for phi in &function[id].phis {
            for (arg, &pred) in phi.args.iter().zip(&function[id].preds) {
                let is_predicate = |word: &Operand| matches!(word.kind, Kind::Pred | Kind::True);
                if arg.kind != Kind::Undef && is_predicate(arg) != is_predicate(&phi.dst) {
                    return Err(Fault::in_block(id, format!("has a phi of {arg} for {}", phi.dst)));
                }
                if !is_available(arg, (pred, usize::MAX)) {
                    return Err(Fault::in_block(id, format!("has a phi that {}", problem(arg))));
                }
            }
        }
        for (inst, at) in function[id].insts.iter().zip(1..) {
            if let Some(used) = operands.uses(inst).iter().find(|u| !is_available(u, (id, at))) {
                return Err(Fault::at(function, id, inst, problem(used)));
            }
        }
    }
    Ok(())
}
