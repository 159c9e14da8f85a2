//! What each instruction of a huge block must follow, in a few words an instruction.

use std::ops::Range;

use ir::{Effect, Function, Inst};
use sass::Opcode;

const NONE: u32 = u32::MAX;

pub struct Dependences {
    starts: Vec<u32>,
    /// Each instruction's predecessors, latest first.
    preds: Vec<u32>,
    /// How many instructions follow each one.
    pub fanout: Vec<u32>,
}

impl Dependences {
    /// All accesses but those of read-only memory keep their order.
    pub fn new(function: &Function, insts: &[Inst]) -> Dependences {
        let operands = &function.operands;
        let mut graph = Dependences {
            starts: Vec::with_capacity(insts.len() + 1),
            preds: Vec::with_capacity(3 * insts.len()),
            fanout: vec![0; insts.len()],
        };
        let mut defined_by = vec![NONE; function.value_count()];
        let (mut last_effect, mut last_exit) = (NONE, NONE);
        for (inst, node) in insts.iter().zip(0..) {
            let start = graph.preds.len();
            graph.starts.push(start as u32);
            let ordered_after = match operands.effect(inst) {
                Effect::Pure => NONE,
                Effect::ReadOnly => last_exit,
                _ => std::mem::replace(&mut last_effect, node),
            };
            if inst.is(Opcode::Exit) || inst.is(Opcode::Bpt) || inst.is_boundary() {
                last_exit = node;
            }
            let producers = operands
                .uses(inst)
                .iter()
                .filter_map(|used| used.value())
                .map(|value| defined_by[value.index()]);
            for pred in producers.chain([ordered_after]).filter(|&pred| pred != NONE) {
                if !graph.preds[start..].contains(&pred) {
                    graph.preds.push(pred);
                    graph.fanout[pred as usize] += 1;
                }
            }
            graph.preds[start..].sort_unstable_by(|a, b| b.cmp(a));
            operands
                .dsts(inst)
                .iter()
                .filter_map(|dst| dst.value())
                .for_each(|value| defined_by[value.index()] = node);
        }
        graph.starts.push(graph.preds.len() as u32);
        graph
    }

    pub fn len(&self) -> u32 {
        self.fanout.len() as u32
    }

    pub fn preds(&self, node: u32) -> &[u32] {
        &self.preds[self.starts[node as usize] as usize..self.starts[node as usize + 1] as usize]
    }

    /// The predecessors of `node` that lie in `band`, counted from its start.
    pub fn preds_within(
        &self,
        node: u32,
        band: &Range<u32>,
    ) -> impl Iterator<Item = usize> + use<'_> {
        let start = band.start;
        self.preds(node).iter().map_while(move |pred| Some(pred.checked_sub(start)? as usize))
    }
}
