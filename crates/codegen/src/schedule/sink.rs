//! Loads shared memory after the wait for warpgroup products, where that saves spills.
//!
//! Needs legalised SSA. A product keeps the registers of its A until a wait, though nothing reads
//! them again, so a block can be fuller there than liveness shows. Loads that are not needed until
//! after the wait make way. They pass no store and no barrier. Linear.

use ir::{BlockId, Effect, File, Function, Inst, Operand, Space, Value, product};
use sass::Opcode;

use crate::analysis::{LiveSet, Liveness};

/// Returns whether anything moved. `room` gives the registers that a block has for values.
pub fn sink_loads(
    function: &mut Function,
    liveness: &Liveness,
    room: impl Fn(BlockId) -> u32,
) -> bool {
    let (mut scratch, mut has_changed) = (None, false);
    for id in function.block_ids() {
        if !function[id].insts.iter().any(|it| it.accumulates() && it.src_count() > product::A) {
            continue;
        }
        let sets =
            scratch.get_or_insert_with(|| [(); 2].map(|()| LiveSet::new(function.value_count())));
        if let Some(order) = sunk(function, liveness, id, room(id), sets) {
            (function[id].insts, has_changed) = (order, true);
        }
    }
    has_changed
}

fn sunk(
    function: &Function,
    liveness: &Liveness,
    id: BlockId,
    room: u32,
    [live, read]: &mut [LiveSet; 2],
) -> Option<Vec<Inst>> {
    let (insts, operands) = (&function[id].insts, &function.operands);
    let is_full_wait =
        |inst: &Inst| inst.is(Opcode::WarpgroupDepbar) && operands.srcs(inst)[0] == Operand::ZERO;
    live.reset(
        liveness.live_out(function, id).filter(|it| function.files[it.index()] == File::Gpr),
    );
    let (mut reversed, mut has_changed) = (Vec::with_capacity(insts.len()), false);
    for stretch in insts.split_inclusive(is_full_wait).rev() {
        let (wait, before) = stretch.split_last()?;
        // The registers that are taken as the wait begins.
        read.reset(std::iter::empty());
        let factors = before
            .iter()
            .filter(|it| it.accumulates())
            .flat_map(|it| &operands.srcs(it)[product::A..]);
        for factor in factors.filter_map(|it| it.value()).filter(|&it| !live.contains(it)) {
            read.insert(factor);
        }
        let mut is_open = is_full_wait(wait) && read.len() > 0 && live.len() + read.len() > room;
        read.reset(std::iter::empty());
        let mut staying = Vec::with_capacity(stretch.len());
        for inst in stretch.iter().rev() {
            let effect = operands.effect(inst);
            let (results, sources) = (words(operands.dsts(inst)), words(operands.uses(inst)));
            let is_load = inst.is(Opcode::Lds) && effect == Effect::Load(Space::Shared);
            if is_open
                && is_load
                && !inst.is_guarded()
                && !results.clone().any(|it| read.contains(it))
            {
                reversed.push(*inst);
                has_changed = true;
            } else {
                staying.push(*inst);
                sources.clone().for_each(|it| _ = read.insert(it));
                is_open &= effect.is_removable() || is_of_products(inst);
            }
            results.for_each(|it| live.remove(it));
            sources.for_each(|it| _ = live.insert(it));
        }
        reversed.append(&mut staying);
    }
    reversed.reverse();
    has_changed.then_some(reversed)
}

fn words(operands: &[Operand]) -> impl Iterator<Item = Value> + Clone {
    operands.iter().filter_map(|it| it.value_in(File::Gpr))
}

fn is_of_products(inst: &Inst) -> bool {
    inst.is_warpgroup_product()
        || inst.is(Opcode::WarpgroupArrive)
        || inst.is(Opcode::WarpgroupDepbar)
}
