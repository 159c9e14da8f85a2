//! Reorders a block whose given order needs too many registers.
//!
//! Generators such as Triton and XLA write all of a tile's loads and then all of its arithmetic. Two
//! orders are tried in which nothing that takes a register is done before it is needed, and whatever
//! frees one is done at once. The one that exceeds the limit least is kept. Linear in the block.

use std::collections::VecDeque;

use ir::{BlockId, Effect, File, Function, Inst, Operands, Value};

use sass::sm90::abi;

use super::graph::Graph;
use crate::analysis::{Lists, LiveSet, Liveness};

/// What to work towards next.
#[derive(Clone, Copy, PartialEq)]
enum Aim {
    /// The next instruction in the given order that has to be done for its own sake.
    GivenOrder,
    /// The readers of the oldest loaded value, which turns a product of tiles inside out.
    OldestLoad,
}

/// The uses of a value that are still to come: how many, and the exclusive or of their places.
#[derive(Clone, Copy, Default)]
struct Readers {
    count: u32,
    mixed: u32,
}

const PLACED: u32 = u32::MAX;

pub struct Reliever {
    live: LiveSet,
    readers: Vec<Readers>,
}

fn values(words: &[ir::Operand]) -> impl Iterator<Item = Value> {
    words.iter().filter_map(|word| word.value())
}

impl Reliever {
    pub fn new(function: &Function) -> Reliever {
        Reliever {
            live: LiveSet::new(function.value_count()),
            readers: vec![Readers::default(); function.value_count()],
        }
    }

    /// Gives a better order, if there is one, and the registers that it needs. `graph` must be built for it.
    pub fn propose(
        &mut self,
        function: &Function,
        liveness: &Liveness,
        id: BlockId,
        graph: &Graph,
        limit: u32,
    ) -> Option<(Vec<Inst>, u32)> {
        let insts = &function[id].insts;
        let body = function[id].body_len();
        let edges = (0..body).flat_map(|from| {
            graph.successors.get(from).iter().map(move |edge| (edge.to, from as u32))
        });
        let preds = Lists::group(insts.len(), &edges.collect::<Vec<_>>());
        let mut best = (self.excess(function, liveness, id, insts, limit).0, None);
        for aim in [Aim::GivenOrder, Aim::OldestLoad] {
            self.count_readers(function, liveness, id);
            let mut order = Order {
                operands: &function.operands,
                insts: &insts[..body],
                graph,
                preds: &preds,
                readers: &mut self.readers,
                waiting: (0..body).map(|node| preds.get(node).len() as u32).collect(),
                loads: VecDeque::new(),
                stack: Vec::new(),
                due: VecDeque::new(),
                output: Vec::with_capacity(insts.len()),
            };
            order.fill(aim);
            let reordered = [&order.output, &insts[body..]].concat();
            let (excess, peak) = self.excess(function, liveness, id, &reordered, limit);
            // The given order has merits that this does not count.
            if excess < best.0 - best.0 / 8 {
                best = (excess, Some((reordered, peak)));
            }
        }
        best.1
    }

    fn count_readers(&mut self, function: &Function, liveness: &Liveness, id: BlockId) {
        let uses = || {
            let insts = function[id].insts.iter().zip(0..);
            insts.flat_map(|(inst, node)| {
                values(function.operands.uses(inst)).map(move |value| (value, node))
            })
        };
        uses().for_each(|(value, _)| self.readers[value.index()] = Readers::default());
        // What outlives the block never comes to its last reader.
        liveness.live_out(function, id).for_each(|value| self.readers[value.index()].count = 2);
        for (value, node) in uses() {
            let readers = &mut self.readers[value.index()];
            (readers.count, readers.mixed) = (readers.count + 1, readers.mixed ^ node);
        }
    }

    /// The registers needed beyond `limit`, summed over the instructions; and the most needed.
    fn excess(
        &mut self,
        function: &Function,
        liveness: &Liveness,
        id: BlockId,
        insts: &[Inst],
        limit: u32,
    ) -> (u64, u32) {
        self.live.reset(liveness.live_out(function, id));
        let is_predicate = |value: &Value| function.files[value.index()] == File::Pred;
        let mut outliving: Vec<Value> =
            liveness.live_out(function, id).filter(is_predicate).collect();
        outliving.sort_unstable();
        outliving.dedup();
        let mut predicates = outliving.len() as u32;
        let step = |(sum, peak): (u64, u32), inst| {
            for value in values(function.operands.dsts(inst)) {
                predicates -= u32::from(is_predicate(&value) && self.live.contains(value));
                self.live.remove(value);
            }
            for value in values(function.operands.uses(inst)) {
                predicates += u32::from(self.live.insert(value) && is_predicate(&value));
            }
            // Predicates beyond their own file take general registers.
            let needed = self.live.len() - predicates.min(abi::PREDICATES.into());
            (sum + u64::from(needed.saturating_sub(limit)), peak.max(needed))
        };
        insts.iter().rev().fold((0, 0), step)
    }
}

struct Order<'a> {
    operands: &'a Operands,
    insts: &'a [Inst],
    graph: &'a Graph,
    preds: &'a Lists<u32>,
    readers: &'a mut [Readers],
    /// How many predecessors each instruction still waits for, or `PLACED`.
    waiting: Vec<u32>,
    /// The loads placed, oldest first, whose readers may not all be.
    loads: VecDeque<usize>,
    output: Vec<Inst>,
    /// Work lists, kept for their memory.
    stack: Vec<(usize, usize)>,
    due: VecDeque<usize>,
}

impl<'a> Order<'a> {
    fn fill(&mut self, aim: Aim) {
        for node in 0..self.insts.len() {
            if self.takes_registers(node) && !self.graph.successors.get(node).is_empty() {
                continue;
            }
            self.demand(node);
            while let Some(load) = self.loads.pop_front().filter(|_| aim == Aim::OldestLoad) {
                let graph = self.graph;
                let readers = graph.successors.get(load).iter().filter(|edge| edge.latency > 0);
                readers.for_each(|edge| self.demand(edge.to as usize));
            }
        }
        (0..self.insts.len()).for_each(|node| self.demand(node));
    }

    fn takes_registers(&self, node: usize) -> bool {
        let inst = &self.insts[node];
        [File::Gpr, File::Pred].into_iter().any(|file| {
            let of =
                |words: &'a [ir::Operand]| words.iter().filter_map(move |word| word.value_in(file));
            let freed = of(self.operands.uses(inst))
                .map(|value| self.readers[value.index()])
                .filter(|readers| readers.count == 1);
            of(self.operands.dsts(inst)).count() > freed.count()
        })
    }

    /// Places `node`, after all that it depends on.
    fn demand(&mut self, node: usize) {
        let mut stack = std::mem::take(&mut self.stack);
        stack.push((node, 0));
        while let Some((node, next)) = stack.pop() {
            match self.waiting.get(node) {
                None | Some(&PLACED) => {}
                Some(0) => self.place(node),
                Some(_) => {
                    stack.extend([(node, next + 1), (self.preds.get(node)[next] as usize, 0)])
                }
            }
        }
        self.stack = stack;
    }

    /// Places `first`, and then whatever is ready and takes no register.
    fn place(&mut self, first: usize) {
        let mut due = std::mem::take(&mut self.due);
        due.push_back(first);
        while let Some(node) = due.pop_front() {
            if self.waiting.get(node) != Some(&0) || node != first && self.takes_registers(node) {
                continue;
            }
            let inst = &self.insts[node];
            self.waiting[node] = PLACED;
            self.output.push(*inst);
            if matches!(self.operands.effect(inst), Effect::Load(_) | Effect::ReadOnly) {
                self.loads.push_back(node);
            }
            for value in values(self.operands.uses(inst)) {
                let readers = &mut self.readers[value.index()];
                (readers.count, readers.mixed) = (readers.count - 1, readers.mixed ^ node as u32);
                due.extend((readers.count == 1).then_some(readers.mixed as usize));
            }
            for next in self.graph.successors.get(node).iter().map(|edge| edge.to as usize) {
                if let Some(waiting) = self.waiting.get_mut(next) {
                    *waiting -= 1;
                    due.extend((*waiting == 0).then_some(next));
                }
            }
        }
        self.due = due;
    }
}
