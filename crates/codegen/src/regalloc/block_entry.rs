//! Decides which values are in which registers at the top of a block.

use ir::{BlockId, File, Phi, Value};

use super::assign::{Allocator, NOWHERE};
use super::next_use::{DEAD, LOOP_EXIT};
use super::register_set::RegisterSet;

impl Allocator<'_> {
    /// Starts from the state at the end of one predecessor; the other edges adapt to the result.
    pub fn enter_block(&mut self) {
        let (id, kind) = (self.block, self.transfer.file.into());
        let Some(model) = self.model_predecessor() else { return };

        let edge = self.liveness.edge_position(model);
        let exit = std::mem::take(&mut self.exits[model.index()]);
        for &(value, register) in &exit {
            if self.usable.contains(register) {
                self.occupy(register, value);
            } else if self.next.distance[value.index()] != DEAD
                && self.hints[value].start != self.position
            {
                // Another path here has fewer registers.
                self.source_of(value);
            }
        }
        let arg_register =
            |phi: &Phi| phi.args[edge].value().map_or(NOWHERE, |arg| self.register_of(arg));
        let phis = self.function[id].phis.iter().filter(|phi| phi.dst.kind == kind);
        let mut arrivals: Vec<(Value, u8)> =
            phis.map(|phi| (Value(phi.dst.data), arg_register(phi))).collect();
        for &(value, register) in &exit {
            let is_own_phi = self.hints[value].start == self.position;
            if (self.next.distance[value.index()] == DEAD || is_own_phi)
                && self.usable.contains(register)
            {
                self.release(register);
            }
        }
        self.exits[model.index()] = exit;
        if self.function[id].preds.len() == 1 {
            return;
        }

        arrivals.retain(|&(phi, _)| self.next.distance[phi.index()] != DEAD);
        if self.limits.may_spill {
            self.choose_residents(&mut arrivals);
        }
        if self.anchors.top > 0 {
            self.anchor_arrivals(&mut arrivals);
        }
        // Those that can stay where they are, or go where their webs are, choose first.
        arrivals.retain(|&(value, from)| {
            let is_aligned = self
                .hints
                .tuple(value)
                .is_none_or(|(members, index)| from % members.len() as u8 == index);
            let stays = self.free.contains(from)
                && self.cost_of_claims(from, value) == 0
                && is_aligned
                && (self.structure.is_header(id) || !self.free.contains(self.home_of(value)));
            let register = if stays { from } else { self.home_of(value) };
            let is_placed = self.free.contains(register);
            if is_placed {
                self.place_at_entry(register, value);
            }
            !is_placed
        });
        for (value, _) in arrivals {
            self.values[self.hints[value].web.index()].home = NOWHERE;
            let register = self.find_register(value, RegisterSet::EMPTY, RegisterSet::EMPTY);
            self.place_at_entry(register, value);
        }
        self.entries[id.index()] = self.residents();
    }

    pub fn place_at_entry(&mut self, register: u8, value: Value) {
        if self.hints[value].start == self.position {
            self.define(register, value)
        } else {
            self.occupy(register, value)
        }
    }

    /// The edge that is most worth leaving without copies.
    fn model_predecessor(&self) -> Option<BlockId> {
        let earlier =
            self.function[self.block].preds.iter().copied().filter(|&pred| pred < self.block);
        earlier
            .min_by_key(|&pred| (self.function[pred].cold, !self.function[pred].insts.is_empty()))
    }

    /// Keeps the nearest-used values that fit. A loop also gets back what it uses, and gives up as
    /// many of the values that merely pass through as it needs room for.
    fn choose_residents(&mut self, arrivals: &mut Vec<(Value, u8)>) {
        let capacity = self.limits.cap - self.limits.reserved.is_some() as u32;
        let distances = &self.next.distance;
        let mut candidates: Vec<(u32, Value)> = self
            .residents()
            .iter()
            .chain(&*arrivals)
            .map(|&(value, _)| {
                (if self.anchor_of(value).is_some() { 0 } else { distances[value.index()] }, value)
            })
            .collect();
        let mut passing_room = capacity;
        let is_header = self.structure.is_header(self.block);
        if is_header {
            let live_in = self
                .liveness
                .live_in(self.block)
                .iter()
                .map(|&value| (distances[value.index()], value));
            let passing =
                live_in.clone().filter(|&(distance, _)| distance >= LOOP_EXIT).count() as u32;
            passing_room =
                capacity.saturating_sub(self.pressures[self.block.index()].saturating_sub(passing));
            candidates.extend(live_in.filter(|&(distance, value)| {
                distance < LOOP_EXIT && self.register_of(value) == NOWHERE
            }));
        }
        candidates.sort_unstable();
        let used_inside =
            candidates.partition_point(|&(distance, _)| !is_header || distance < LOOP_EXIT);
        let mut kept =
            candidates.len().min(capacity as usize).min(used_inside + passing_room as usize);
        if is_header && self.transfer.file == File::Pred {
            // Those that the loop's own push out would be made again on the edge back, behind a branch.
            let live = self.liveness.live_in(self.block).len() as u32;
            let own = self.pressures[self.block.index()].saturating_sub(live);
            if used_inside as u32 + own > capacity {
                kept = kept.min(capacity.saturating_sub(own + 1) as usize);
            }
        }
        let (kept, dropped) = candidates.split_at(kept);
        for &(_, value) in dropped {
            if self.register_of(value) != NOWHERE {
                self.evict(self.register_of(value));
            } else if self.hints[value].start == self.position {
                // This phi lives in the next file, where a phi of the twins takes its place.
                self.source_of(value);
                self.values[value.index()].is_saved = true;
            }
        }
        arrivals.retain(|&(phi, _)| !self.values[phi.index()].is_saved);
        let reloaded = kept.iter().filter(|&&(_, value)| {
            self.register_of(value) == NOWHERE && self.hints[value].start != self.position
        });
        let reloaded: Vec<(Value, u8)> = reloaded.map(|&(_, value)| (value, NOWHERE)).collect();
        arrivals.extend(reloaded);
    }
}
