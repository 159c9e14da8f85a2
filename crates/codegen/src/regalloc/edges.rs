//! Finishes a file: stores what was spilled outside its own block, and mends each edge into a join.

use ir::{BlockId, Operand, Phi, Value};

use super::assign::{Allocator, NOWHERE};
use super::parallel_copy::{Step, sequence};
use super::register_set::RegisterSet;

impl Allocator<'_> {
    pub fn connect_blocks(&mut self) {
        // What is added here serves no one statement.
        self.transfer.origin = 0;
        for id in self.function.block_ids() {
            self.move_spilled_phis(id);
        }
        for value in std::mem::take(&mut self.spilled) {
            let state = self.values[value.index()];
            // Never evicted in its own block, it is still in a register at the end of it.
            if !state.is_saved {
                let (_, register) = *self.exits[state.block.index()]
                    .iter()
                    .find(|(resident, _)| *resident == value)
                    .expect("it is live out");
                let store = self.transfer.spill(
                    &mut self.function.operands,
                    state.source,
                    self.transfer.register(register),
                );
                self.function[state.block].append(store);
            }
        }
        let mut wanted: Vec<(u8, Result<usize, Value>)> = Vec::new();
        for id in self.function.block_ids() {
            if self.function[id].preds.len() > 1 {
                wanted.clear();
                let phis = &mut self.phis[id.index()];
                phis.sort_unstable_by_key(|phi| phi.dst.data);
                for &(value, register) in &self.entries[id.index()] {
                    wanted.push((
                        register,
                        phis.binary_search_by_key(&value.0, |phi| phi.dst.data).map_err(|_| value),
                    ));
                }
                (0..self.function[id].preds.len())
                    .for_each(|edge| self.mend_edge(id, edge, &wanted));
            }
        }
    }

    /// Gives each phi that got no register a phi of twins instead.
    fn move_spilled_phis(&mut self, id: BlockId) {
        let kind = self.transfer.file.into();
        let phis: Vec<Phi> =
            self.function[id].phis.extract_if(.., |phi| phi.dst.kind == kind).collect();
        for phi in &phis {
            let state = self.values[phi.dst.data as usize];
            if state.block == BlockId::NONE && state.is_saved {
                let args = phi
                    .args
                    .iter()
                    .map(|arg| arg.value().map_or(Operand::UNDEF, |arg| self.source_of(arg)))
                    .collect();
                self.function[id].phis.push(Phi { dst: state.source, args });
            }
        }
        self.phis[id.index()] = phis;
    }

    /// `wanted` gives for each register the phi, by index, or else the value that it must hold.
    fn mend_edge(&mut self, join: BlockId, edge: usize, wanted: &[(u8, Result<usize, Value>)]) {
        let (pred, transfer) = (self.function[join].preds[edge], self.transfer);
        let exit = &self.exits[pred.index()];
        exit.iter().for_each(|&(value, register)| self.values[value.index()].register = register);
        let cap = self.limits.by_block.as_ref().map_or(self.limits.cap, |caps| caps[join.index()]);
        let (mut copies, mut reloads) = (Vec::new(), Vec::new());
        let mut spare = self.usable & RegisterSet::below(self.named.min(cap));
        for &(register, content) in wanted {
            spare.remove(register);
            let Some(value) =
                content.map_or_else(Some, |phi| self.phis[join.index()][phi].args[edge].value())
            else {
                continue;
            };
            match self.register_of(value) {
                NOWHERE => reloads.push((register, self.values[value.index()].source)),
                from if from != register => copies.push((u32::from(register), u32::from(from))),
                _ => {}
            }
        }
        exit.iter().for_each(|&(value, _)| self.values[value.index()].register = NOWHERE);

        let (operands, insts) =
            (&mut self.function.operands, &mut self.function.blocks[pred.index()].insts);
        let register = |number: u32| transfer.register(number as u8);
        // Cycles are broken last, when a register that is no destination holds nothing needed.
        sequence(&copies, spare.iter().next().map(u32::from), |step| match step {
            Step::Copy { dst, src } => {
                insts.push(transfer.copy(operands, register(dst), register(src)))
            }
            Step::Swap(a, b) => insts.extend(transfer.swap(operands, register(a), register(b))),
        });
        insts.extend(
            reloads
                .into_iter()
                .map(|(dst, source)| transfer.reload(operands, transfer.register(dst), source)),
        );
    }
}
