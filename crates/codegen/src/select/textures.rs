//! Settles how each texture access gets its handle, and fetches only the components in use.
//!
//! Needs SSA without dead code. Lowering puts each access in a loop that serves one handle a round,
//! and starts it with `[handle, is_served] <- R2ur [own handle]`. Where all threads have the same
//! handle, that becomes two copies, and simplifying then removes the loop. Guarantees that no such
//! `R2ur` is left. Costs one uniformity analysis.

use ir::{File, Function, Inst, Op, Operand, Operands};
use sass::mods::{Compare, Components, ShflMode, VoteMode};
use sass::{Mods, Opcode};

use crate::analysis::{Uniformity, use_counts};
use crate::cfg::Structure;

pub fn settle_textures(function: &mut Function, structure: &Structure) {
    let (uniformity, uses) = (Uniformity::new(function, structure), use_counts(function));
    for id in function.block_ids() {
        let mut output = Vec::new();
        for inst in std::mem::take(&mut function[id].insts) {
            match *function.operands.all(&inst) {
                [handle, is_served, own] if inst.is(Opcode::R2ur) => {
                    let steps = match uniformity.is_divergent(structure, own, id) {
                        true => serve_one_handle(function, [handle, is_served, own]),
                        false => vec![copy(handle, own), copy(is_served, Operand::TRUE)],
                    };
                    output.extend(steps.into_iter().map(|(op, mods, result, sources)| {
                        function.operands.make(op, mods, &[result], &sources, inst.origin)
                    }));
                }
                _ if inst.samples() => output.push(narrow(&mut function.operands, inst, &uses)),
                _ => output.push(inst),
            }
        }
        function[id].insts = output;
    }
}

type Step = (Op, Mods, Operand, Vec<Operand>);

fn copy(result: Operand, source: Operand) -> Step {
    (Op::Copy, Mods::NONE, result, vec![source])
}

/// Takes the handle of the last thread that is still here.
fn serve_one_handle(function: &mut Function, [handle, is_served, own]: [Operand; 3]) -> Vec<Step> {
    let [lanes, leader] = [(); 2].map(|()| function.new_value(File::Gpr));
    vec![
        (Opcode::Vote.into(), Mods::of(VoteMode::Any), lanes, vec![Operand::TRUE]),
        (Opcode::Flo.into(), Mods::NONE, leader, vec![lanes]),
        (Opcode::Shfl.into(), Mods::of(ShflMode::Idx), handle, vec![own, leader, Operand::imm(31)]),
        (Opcode::Isetp.into(), Mods::of(Compare::Eq), is_served, vec![own, handle]),
    ]
}

/// Drops the components that nothing reads, if one or two are left: a tuple cannot have three.
fn narrow(operands: &mut Operands, inst: Inst, uses: &[u32]) -> Inst {
    let results = operands.dsts(&inst);
    let is_used = |&at: &usize| results[at].value().is_some_and(|value| uses[value.index()] > 0);
    let mut kept: Vec<usize> = (0..4).filter(is_used).collect();
    if !matches!(kept.len(), 1 | 2) {
        return inst;
    }
    let mods = inst.mods.with(Components(kept.iter().map(|at| 1 << at).sum()));
    kept.extend(4..results.len());
    let pick =
        |words: &[Operand]| Vec::from_iter(kept.iter().filter_map(|&at| words.get(at)).copied());
    let (results, olds) = (pick(results), pick(operands.olds(&inst)));
    let (sources, guard) = (operands.srcs(&inst).to_vec(), operands.guard(&inst));
    let mut narrowed = operands.make(inst.op, mods, &results, &sources, inst.origin);
    if inst.is_guarded() {
        operands.set_guard(&mut narrowed, guard, &olds);
    }
    narrowed
}
