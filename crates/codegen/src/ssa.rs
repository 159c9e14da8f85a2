//! Puts a function into pruned SSA form.
//!
//! Needs a normalised graph. Guarantees one definition for each value, dominating its uses, and no
//! copies. Blocks are renamed in order: a join gets a phi where its edges disagree, and a loop
//! header for what the loop writes. Costs the instructions plus the values live on each edge.

use ir::{BlockId, File, Function, Op, Operand, Phi, Value};

use crate::cfg::Structure;
use crate::demote;

pub fn construct(function: &mut Function, structure: &Structure) {
    let liveness = demote::bound_liveness(function, structure);
    let variable_files = std::mem::take(&mut function.files);
    function.files.reserve(variable_files.len());
    let mut current = vec![Operand::UNDEF; variable_files.len()];
    // What each forward edge into a block carries, a row of its live-in variables for each.
    let mut arriving: Vec<Vec<Operand>> = vec![Vec::new(); function.blocks.len()];
    // The variable behind each phi of a loop header.
    let mut carried: Vec<Vec<Value>> = vec![Vec::new(); function.blocks.len()];
    for id in function.block_ids() {
        let rows = std::mem::take(&mut arriving[id.index()]);
        let variables = liveness.live_in(id);
        // Rows were added in the order of the blocks that they come from.
        function[id].preds.sort_unstable();
        for (column, &variable) in variables.iter().enumerate() {
            let incoming = || rows.iter().skip(column).step_by(variables.len()).copied();
            let first = rows.get(column).copied().unwrap_or(Operand::UNDEF);
            let differs = || incoming().any(|other| other != first);
            let is_carried = structure.is_header(id)
                && liveness.is_defined_within(variable, structure.scope(id));
            current[variable.index()] = if is_carried || rows.len() > variables.len() && differs() {
                let dst = function.new_value(variable_files[variable.index()]);
                function[id].phis.push(Phi { dst, args: incoming().collect() });
                carried[id.index()].extend(is_carried.then_some(variable));
                dst
            } else {
                first
            };
        }

        rename_block(function, id, &mut current, &variable_files);

        for position in 0..function[id].succs.len() {
            let succ = function[id].succs[position];
            if succ > id {
                if arriving[succ.index()].is_empty() {
                    let words = function[succ].preds.len() * liveness.live_in(succ).len();
                    arriving[succ.index()].reserve_exact(words);
                }
                arriving[succ.index()].extend(
                    liveness.live_in(succ).iter().map(|variable| current[variable.index()]),
                );
            } else {
                for (phi, variable) in function[succ].phis.iter_mut().zip(&carried[succ.index()]) {
                    phi.args.push(current[variable.index()]);
                }
            }
        }
    }
}

fn rename_block(
    function: &mut Function,
    id: BlockId,
    current: &mut [Operand],
    variable_files: &[File],
) {
    let Function { blocks, operands, files, .. } = function;
    blocks[id.index()].insts.retain(|inst| {
        for used in operands.uses_mut(inst).iter_mut().filter(|used| used.is_value()) {
            *used = used.replaced_by(current[used.data as usize]);
        }
        if inst.op == Op::Copy && !inst.is_guarded() {
            if let Some(variable) = operands.dsts(inst)[0].value() {
                current[variable.index()] = operands.srcs(inst)[0];
            }
            return false;
        }
        for dst in operands.dsts_mut(inst).iter_mut().filter(|dst| dst.is_value()) {
            let variable = dst.data as usize;
            dst.data = files.len() as u32;
            files.push(variable_files[variable]);
            current[variable] = *dst;
        }
        true
    });
}
