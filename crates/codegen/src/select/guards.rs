//! Turns a select between a new result and an old value into a guard on the new result.
//!
//! Needs SSA without dead code. Only done where the old value dies at the select, so that its
//! register can be overwritten in place. One forward walk.

use ir::{BlockId, Effect, Function, Inst, Kind, Operand, Operands};
use sass::Opcode;

use crate::analysis::use_counts;

#[derive(Clone, Copy)]
struct Site {
    block: BlockId,
    /// One more than the defining instruction's index; zero for a phi.
    after: usize,
}

pub fn selects_to_guards(function: &mut Function) {
    if !function.blocks.iter().flat_map(|block| &block.insts).any(|inst| inst.is(Opcode::Sel)) {
        return;
    }
    let uses = use_counts(function);
    let mut walk = Walk {
        remaining: uses.clone(),
        uses,
        sites: vec![Site { block: BlockId::NONE, after: 0 }; function.value_count()],
    };
    let mut is_gone = Vec::new();
    for id in function.block_ids() {
        let Function { blocks, operands, .. } = function;
        let block = &mut blocks[id.index()];
        block.phis.iter().for_each(|phi| walk.sites[phi.dst.data as usize].block = id);
        is_gone.clear();
        is_gone.resize(block.insts.len(), false);
        for at in 0..block.insts.len() {
            let inst = block.insts[at];
            operands
                .uses(&inst)
                .iter()
                .filter_map(|used| used.value())
                .for_each(|value| walk.remaining[value.index()] -= 1);
            for value in operands.dsts(&inst).iter().filter_map(|dst| dst.value()) {
                walk.sites[value.index()] = Site { block: id, after: at + 1 };
            }
            if let (true, &[a, b, condition]) =
                (inst.is(Opcode::Sel) && !inst.is_guarded(), operands.srcs(&inst))
            {
                let mut sides = [(a, b, condition), (b, a, condition.negated())].into_iter();
                if let Some(gone) =
                    sides.find_map(|side| walk.absorb(operands, &mut block.insts, (id, at), side))
                {
                    is_gone[gone] = true;
                }
            }
        }
        let mut flags = is_gone.iter();
        block.insts.retain(|_| flags.next() == Some(&false));
    }
}

struct Walk {
    uses: Vec<u32>,
    /// The uses that the walk has not yet passed.
    remaining: Vec<u32>,
    sites: Vec<Site>,
}

impl Walk {
    /// Has the producer of `new` do the work of the select at `at`. Returns the instruction to drop.
    fn absorb(
        &mut self,
        operands: &mut Operands,
        insts: &mut [Inst],
        (block, at): (BlockId, usize),
        (new, old, guard): (Operand, Operand, Operand),
    ) -> Option<usize> {
        let site = self.sites[new.value()?.index()];
        let produced = site
            .after
            .checked_sub(1)
            .filter(|_| site.block == block && self.uses[new.data as usize] == 1)?;
        let mut producer = insts[produced];
        let word = operands.dsts(&producer).iter().position(|&dst| dst == new)?;
        let result = operands.dsts(&insts[at])[0];
        let old_site =
            old.value().map(|value| self.sites[value.index()]).filter(|site| site.block == block);
        if producer.is_guarded() {
            let is_ready = old_site.is_none_or(|site| site.after <= produced);
            if operands.guard(&producer) != guard
                || operands.olds(&producer)[word] != Operand::UNDEF
                || !is_ready
            {
                return None;
            }
            let all = operands.all_mut(&producer);
            all[word] = result;
            all[producer.dst_count() + producer.src_count() + word] = old;
            self.sites[result.data as usize] = site;
            return Some(at);
        }
        let dies_here = old_site.is_some() && self.remaining[old.data as usize] == 0;
        let is_simple = producer.dst_count() == 1
            && operands.effect(&producer) == Effect::Pure
            && !producer.is(Opcode::Sel);
        if !dies_here || !is_simple || guard.kind != Kind::Pred {
            return None;
        }
        operands.dsts_mut(&producer)[0] = result;
        operands.set_guard(&mut producer, guard, &[old]);
        insts[at] = producer;
        Some(produced)
    }
}
