//! Gives every cycle a single entry.
//!
//! Needs a function without phis. A cycle with several entries gets a dispatcher: each edge to an
//! entry records which one it meant and goes to the dispatcher, which branches on the record. No
//! code is copied. Linear for a reducible graph; otherwise linear in each level of the loop nest.

use ir::{BlockId, File, Function, Op, Operand};
use sass::mods::Compare;
use sass::{Mods, Opcode};

use super::edit::{link_predecessors, sort_reachable};
use super::loops::Loops;

pub fn make_reducible(function: &mut Function) {
    link_predecessors(function);
    sort_reachable(function);
    if Loops::find(function).is_some() {
        return;
    }
    let mut finder = CycleFinder::default();
    let mut regions = vec![function.block_ids().collect::<Vec<_>>()];
    while let Some(region) = regions.pop() {
        for mut cycle in finder.cycles(function, &region) {
            cycle.sort_unstable();
            let is_outside = |pred: &BlockId| cycle.binary_search(pred).is_err();
            let entries: Vec<_> = cycle
                .iter()
                .copied()
                .filter(|&id| function[id].preds.iter().any(is_outside))
                .collect();
            // With its header left out, what remains of a cycle is the loops nested in it.
            if let [header] = entries[..] {
                cycle.retain(|&id| id != header);
            } else {
                add_dispatcher(function, &entries);
            }
            regions.push(cycle);
        }
    }
}

fn add_dispatcher(function: &mut Function, entries: &[BlockId]) {
    let choice = function.new_value(File::Gpr);
    let dispatcher = function.new_block();
    for (number, &entry) in entries.iter().enumerate() {
        for pred in std::mem::take(&mut function[entry].preds) {
            let record = function.new_block();
            let copy = function.operands.make(
                Op::Copy,
                Mods::NONE,
                &[choice],
                &[Operand::imm(number as u32)],
                0,
            );
            function[record].insts.push(copy);
            function[record].preds.push(pred);
            function[pred]
                .succs
                .iter_mut()
                .filter(|succ| **succ == entry)
                .for_each(|succ| *succ = record);
            connect(function, record, dispatcher);
        }
    }
    let mut tests = vec![(dispatcher, 0..entries.len())];
    while let Some((block, range)) = tests.pop() {
        if range.len() == 1 {
            connect(function, block, entries[range.start]);
            continue;
        }
        let middle = range.start + range.len() / 2;
        let is_low = function.new_value(File::Pred);
        let srcs = [choice, Operand::imm(middle as u32)];
        let test =
            function.operands.make(Opcode::Isetp, Mods::of(Compare::Lt), &[is_low], &srcs, 0);
        let branch = function.operands.make(Op::Branch, Mods::NONE, &[], &[is_low], 0);
        function[block].insts.extend([test, branch]);
        for half in [range.start..middle, middle..range.end] {
            let next = function.new_block();
            connect(function, block, next);
            tests.push((next, half));
        }
    }
}

fn connect(function: &mut Function, from: BlockId, to: BlockId) {
    function[from].succs.push(to);
    function[to].preds.push(from);
}

/// Tarjan's strongly connected components, with tables kept between regions.
#[derive(Default)]
struct CycleFinder {
    number: Vec<u32>,
    lowest: Vec<u32>,
}

const UNSEEN: u32 = 0;
/// Also the state of every block outside the region.
const DONE: u32 = u32::MAX;

impl CycleFinder {
    /// The components of `region` that have more than one block.
    fn cycles(&mut self, function: &Function, region: &[BlockId]) -> Vec<Vec<BlockId>> {
        self.number.resize(function.blocks.len(), DONE);
        self.lowest.resize(function.blocks.len(), DONE);
        region.iter().for_each(|block| self.number[block.index()] = UNSEEN);
        let (mut cycles, mut open, mut path, mut clock) = (Vec::new(), Vec::new(), Vec::new(), 0);
        for &root in region {
            if self.number[root.index()] == UNSEEN {
                path.push((root, 0));
            }
            while let Some((block, next)) = path.pop() {
                let at = block.index();
                if self.number[at] == UNSEEN {
                    clock += 1;
                    (self.number[at], self.lowest[at]) = (clock, clock);
                    open.push(block);
                }
                match function[block].succs.get(next) {
                    Some(&succ) if self.number[succ.index()] == UNSEEN => {
                        path.extend([(block, next), (succ, 0)])
                    }
                    Some(&succ) => {
                        if self.number[succ.index()] != DONE {
                            self.lowest[at] = self.lowest[at].min(self.lowest[succ.index()]);
                        }
                        path.push((block, next + 1));
                    }
                    None if self.lowest[at] == self.number[at] => {
                        let first = open.iter().rposition(|&id| id == block).unwrap_or(0);
                        let component = open.split_off(first);
                        component.iter().for_each(|id| self.number[id.index()] = DONE);
                        cycles.extend((component.len() > 1).then_some(component));
                    }
                    None => {}
                }
            }
        }
        cycles
    }
}
