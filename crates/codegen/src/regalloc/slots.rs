//! Numbers the spill slots, reusing each once its value is dead.
//!
//! Slots are SSA values, so taking any free slot at each definition, in block order, never clashes.
//! A phi's slot is set aside for it and its arguments, which usually leaves nothing to copy.

use std::collections::VecDeque;

use ir::{File, Function, Kind, Op, Operand, Value};
use sass::Mods;
use sass::mods::Eviction;

use super::parallel_copy::{Step, sequence};
use super::transfer::Transfer;
use crate::analysis::{LiveSet, Liveness};

const NONE: u32 = u32::MAX;
/// How many instructions a slot rests in a huge block, where reloads miss the cache. A store to a
/// line that is still being fetched holds up every warp's accesses, which costs eight times over.
const REST: usize = 4 * super::prefetch::RELOAD_LEAD;

#[derive(Default)]
struct Pool {
    /// The block, counting from one, in which each slot is now occupied.
    occupied_in: Vec<u32>,
    is_set_aside: Vec<bool>,
    block: u32,
    /// Every slot below this one is occupied, set aside or in `released`.
    cursor: usize,
    /// Slots with the position from which they may be used again, oldest first.
    released: VecDeque<(u32, usize)>,
}

impl Pool {
    fn is_free(&self, slot: u32) -> bool {
        self.occupied_in.get(slot as usize).is_some_and(|&block| block != self.block)
    }

    fn add(&mut self, is_set_aside: bool) -> u32 {
        self.occupied_in.push(0);
        self.is_set_aside.push(is_set_aside);
        self.occupied_in.len() as u32 - 1
    }

    fn find_free(&mut self, now: usize) -> u32 {
        if let Some(&(slot, _)) =
            self.released.front().filter(|&&(_, usable_from)| usable_from <= now)
        {
            self.released.pop_front();
            return slot;
        }
        while self.cursor < self.occupied_in.len()
            && (self.is_set_aside[self.cursor] || !self.is_free(self.cursor as u32))
        {
            self.cursor += 1;
        }
        self.cursor += 1;
        if self.cursor > self.occupied_in.len() { self.add(false) } else { self.cursor as u32 - 1 }
    }

    fn release(&mut self, slot: u32, usable_from: usize) {
        self.occupied_in[slot as usize] = 0;
        if (slot as usize) < self.cursor && !self.is_set_aside[slot as usize] {
            self.released.push_back((slot, usable_from));
        }
    }
}

/// Returns how many slots there are.
pub fn assign_slots(function: &mut Function) -> u32 {
    let liveness = Liveness::new(function, Some(File::Slot));
    let mut pool = Pool::default();
    // Before a value is defined, the slot that it would like.
    let mut slots = vec![NONE; function.value_count()];
    for phi in function.blocks.iter().flat_map(|block| &block.phis) {
        let web = || phi.args.iter().chain([&phi.dst]).filter_map(|operand| operand.value());
        let slot = web()
            .map(|value| slots[value.index()])
            .find(|&slot| slot != NONE)
            .unwrap_or_else(|| pool.add(true));
        web().for_each(|value| {
            slots[value.index()] =
                if slots[value.index()] == NONE { slot } else { slots[value.index()] }
        });
    }
    let mut live = LiveSet::new(function.value_count());
    let mut is_last = Vec::new();
    for id in function.block_ids() {
        (pool.block, pool.cursor) = (id.0 + 1, 0);
        pool.released.clear();
        liveness
            .live_in(id)
            .iter()
            .for_each(|value| pool.occupied_in[slots[value.index()] as usize] = pool.block);
        live.reset(liveness.live_out(function, id));
        let Function { blocks, operands, .. } = function;
        let block = &mut blocks[id.index()];
        let rest = if crate::huge::is_huge(block) { REST } else { 0 };
        let is_move = |inst: &ir::Inst| matches!(inst.op, Op::Spill | Op::Reload);
        let slot_index = |inst: &ir::Inst| (inst.op == Op::Reload) as usize;
        is_last.extend(
            block
                .insts
                .iter()
                .filter(|inst| is_move(inst))
                .rev()
                .map(|inst| live.insert(Value(operands.all(inst)[slot_index(inst)].data))),
        );
        let define = |pool: &mut Pool, slot: &mut u32, now: usize| {
            *slot = if pool.is_free(*slot) { *slot } else { pool.find_free(now) };
            pool.occupied_in[*slot as usize] = pool.block;
        };
        block.phis.iter().for_each(|phi| define(&mut pool, &mut slots[phi.dst.data as usize], 0));
        for (now, inst) in block.insts.iter_mut().enumerate().filter(|(_, inst)| is_move(inst)) {
            let operand = &mut operands.all_mut(inst)[slot_index(inst)];
            let slot = &mut slots[operand.data as usize];
            if inst.op == Op::Spill {
                define(&mut pool, slot, now);
            }
            operand.data = *slot;
            if is_last.pop() == Some(true) {
                pool.release(*slot, now + rest);
                // A cache line holds this slot for a whole warp, and need not be written back.
                if inst.op == Op::Reload && block.is_converged {
                    inst.mods = Mods::of(Eviction::LastUse);
                }
            }
        }
    }
    resolve_phis(function, &slots, &mut pool);
    pool.occupied_in.len() as u32
}

/// Copies between slots on the edges where a phi and its argument ended up apart.
fn resolve_phis(function: &mut Function, slots: &[u32], pool: &mut Pool) {
    let transfer = Transfer { file: File::Gpr, origin: 0 };
    let (borrowed, place) = (transfer.register(0), |slot| Operand::new(Kind::Slot, slot));
    let mut scratch = None;
    for id in function.block_ids() {
        let phis = std::mem::take(&mut function[id].phis);
        for edge in 0..if phis.is_empty() { 0 } else { function[id].preds.len() } {
            let pairs = || phis.iter().map(|phi| (slots[phi.dst.data as usize], phi.args[edge]));
            let copies: Vec<_> = pairs()
                .filter_map(|(dst, arg)| Some((dst, slots[arg.value()?.index()])))
                .filter(|(dst, src)| dst != src)
                .collect();
            let constants: Vec<_> =
                pairs().filter(|(_, arg)| !arg.is_value() && arg.kind != Kind::Undef).collect();
            if copies.is_empty() && constants.is_empty() {
                continue;
            }
            let [saved, spare] = *scratch.get_or_insert_with(|| [pool.add(true), pool.add(true)]);
            let pred = function[id].preds[edge];
            let (operands, insts) =
                (&mut function.operands, &mut function.blocks[pred.index()].insts);
            insts.push(transfer.spill(operands, place(saved), borrowed));
            let mut carry = |dst, source| {
                insts.extend([
                    transfer.reload(operands, borrowed, source),
                    transfer.spill(operands, place(dst), borrowed),
                ])
            };
            sequence(&copies, Some(spare), |step| {
                if let Step::Copy { dst, src } = step {
                    carry(dst, place(src));
                }
            });
            constants.into_iter().for_each(|(dst, constant)| carry(dst, constant));
            insts.push(transfer.reload(operands, borrowed, place(saved)));
        }
    }
}
