//! Lets each guarded instruction overwrite its old contents in place, by giving it a copy of any
//! that is needed afterwards or elsewhere.

use ir::{File, Function, Inst, Kind, Op, Operand};
use sass::Mods;

use super::transfer::Transfer;
use crate::analysis::{LiveSet, Liveness};

pub fn copy_surviving_olds(function: &mut Function, liveness: &Liveness, file: File) {
    let mut live = None;
    for id in function.block_ids() {
        // An accumulator is placed by its old content, even if that is undefined.
        let has_olds = |inst: &Inst, olds: &[Operand]| {
            olds.iter().any(|old| old.kind == file.into())
                || inst.accumulates() && file == File::Gpr
        };
        if !function[id].insts.iter().any(|inst| has_olds(inst, function.operands.olds(inst))) {
            continue;
        }
        let live = live.get_or_insert_with(|| LiveSet::new(function.value_count()));
        live.reset(liveness.live_out(function, id));
        let mut reversed = Vec::with_capacity(function[id].insts.len());
        for inst in std::mem::take(&mut function[id].insts).into_iter().rev() {
            reversed.push(inst);
            let mut all = arrayvec::ArrayVec::<Operand, { ir::MAX_OPERANDS }>::new();
            all.extend(function.operands.all(&inst).iter().copied());
            let olds = inst.dst_count() + inst.src_count()..all.len() - inst.is_guarded() as usize;
            for group in inst
                .groups()
                .filter(|group| olds.contains(&group.start) && has_olds(&inst, &all[group.clone()]))
            {
                for at in group.clone() {
                    let is_elsewhere = |other: usize| {
                        all[other].bare() == all[at]
                            && (olds.contains(&other)
                                || (group.len() > 1 && inst.is_in_tuple(other)))
                    };
                    if all[at].value().is_none_or(|old| live.contains(old))
                        || (inst.dst_count()..at).any(is_elsewhere)
                    {
                        let fresh = function.new_value(file);
                        function.operands.all_mut(&inst)[at] = fresh;
                        reversed.push(match all[at].kind {
                            Kind::Undef => function.operands.make(
                                Op::Copy,
                                Mods::NONE,
                                &[fresh],
                                &[Operand::UNDEF],
                                inst.origin,
                            ),
                            _ => Transfer { file, origin: inst.origin }.copy(
                                &mut function.operands,
                                fresh,
                                all[at],
                            ),
                        });
                    }
                }
            }
            let (dsts, uses) = all.split_at(inst.dst_count());
            dsts.iter().filter_map(|dst| dst.value_in(file)).for_each(|value| live.remove(value));
            uses.iter()
                .filter_map(|used| used.value_in(file))
                .for_each(|value| _ = live.insert(value));
        }
        reversed.reverse();
        function[id].insts = reversed;
    }
}
