//! List scheduling, cycle by cycle.
//!
//! Each instruction has a deadline: its place in the given order, or earlier if a later one would
//! have to wait for it. Of those that can issue soonest, the one with the first deadline goes. So
//! loads and what feeds them rise, and the rest keeps its order except to fill stalls.

use ir::{Inst, Operands};
use sass::Opcode;
use sass::sm90::timing::Pipe;

use super::graph::Graph;
use super::pressure::Pressure;

#[derive(Clone, Copy)]
#[repr(C)]
struct Candidate {
    node: u32,
    deadline: i32,
    ready_at: u32,
    unit: Pipe,
}

impl Candidate {
    /// Orders by deadline and then by place.
    fn urgency(&self) -> u64 {
        u64::from(self.deadline.wrapping_sub(i32::MIN) as u32) << 32 | u64::from(self.node)
    }
}

#[derive(Default)]
pub struct ListScheduler {
    deadlines: Vec<i32>,
    ready_at: Vec<u32>,
    /// How many predecessors each node still waits for, or `DONE`.
    waiting: Vec<u32>,
    candidates: Vec<Candidate>,
    output: Vec<Inst>,
}

const DONE: u32 = u32::MAX;

impl ListScheduler {
    pub fn run(
        &mut self,
        graph: &Graph,
        mut pressure: Option<&mut Pressure>,
        operands: &Operands,
        insts: &mut Vec<Inst>,
        window: usize,
    ) {
        self.prepare(graph);
        let body = insts.len() - insts.last().is_some_and(Inst::is_terminator) as usize;
        let mut unit_free_at = [0; Pipe::COUNT];
        let (mut now, mut oldest, mut admitted) = (0, 0, 0);
        while oldest < body {
            while admitted < body.min(oldest + window) {
                self.offer(graph, admitted);
                admitted += 1;
            }
            let issue_time = |candidate: &Candidate| {
                candidate.ready_at.max(now).max(unit_free_at[candidate.unit as usize])
            };
            let chosen = loop {
                let (mut best, mut best_rank) = (0, u128::MAX);
                for (index, candidate) in self.candidates.iter().enumerate() {
                    let rank =
                        u128::from(issue_time(candidate)) << 64 | u128::from(candidate.urgency());
                    if rank < best_rank
                        && !pressure
                            .as_ref()
                            .is_some_and(|pressure| pressure.is_walled_off(candidate.node as usize))
                    {
                        (best, best_rank) = (index, rank);
                    }
                }
                if pressure.as_mut().is_none_or(|pressure| {
                    pressure.try_issue(operands, insts, oldest, best_rank as u32 as usize)
                }) {
                    break self.candidates.swap_remove(best);
                }
            };
            let issued = issue_time(&chosen);
            let node = chosen.node as usize;
            now = issued + 1;
            unit_free_at[chosen.unit as usize] =
                issued + u32::from(graph.chip.issue_interval(graph.nodes[node].pipe));
            self.output.push(insts[node]);
            self.waiting[node] = DONE;
            for edge in graph.successors.get(node) {
                let next = edge.to as usize;
                self.ready_at[next] = self.ready_at[next].max(issued + u32::from(edge.latency));
                self.waiting[next] -= 1;
                if next < admitted {
                    self.offer(graph, next);
                }
            }
            if insts[node].is(Opcode::Ldg) {
                // Loads from one address likely share a cache line, which others could push out.
                let base = |inst: &Inst| inst.is(Opcode::Ldg).then(|| operands.srcs(inst)[0]);
                let loads = self.candidates.iter_mut().filter(|it| it.unit == Pipe::Memory);
                let neighbours =
                    loads.filter(|it| base(&insts[it.node as usize]) == base(&insts[node]));
                neighbours.for_each(|it| it.deadline = it.deadline.min(chosen.deadline));
            }
            while oldest < body && self.waiting[oldest] == DONE {
                oldest += 1;
            }
        }
        self.output.extend_from_slice(&insts[body..]);
        std::mem::swap(insts, &mut self.output);
        self.output.clear();
    }

    fn prepare(&mut self, graph: &Graph) {
        let count = graph.nodes.len();
        self.ready_at.clear();
        self.ready_at.extend(graph.nodes.iter().map(|node| u32::from(node.delay)));
        self.waiting.clear();
        self.waiting.resize(count, 0);
        self.deadlines.resize(count, 0);
        self.output.reserve(count);
        for node in (0..count).rev() {
            let mut deadline = node as i32;
            for edge in graph.successors.get(node) {
                deadline = deadline
                    .min(self.deadlines[edge.to as usize].saturating_sub(edge.latency.into()));
                self.waiting[edge.to as usize] += 1;
            }
            self.deadlines[node] = deadline;
        }
    }

    fn offer(&mut self, graph: &Graph, node: usize) {
        if self.waiting[node] == 0 {
            let unit = graph.nodes[node].pipe.unit();
            self.candidates.push(Candidate {
                node: node as u32,
                deadline: self.deadlines[node],
                ready_at: self.ready_at[node],
                unit,
            });
        }
    }
}
