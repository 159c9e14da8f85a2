//! Reorders a band of consecutive instructions by demand, and judges an order by its spills.
//!
//! Working back from the band's last instruction computes each value just before it is needed. On a
//! circuit written row by row, that sweeps a diagonal across all the band's rows at once, so what
//! one row passes to the next stays in registers. Both functions are linear in the band.

use std::ops::Range;

use super::dependences::Dependences;
use crate::analysis::Lists;

const PLACED: u32 = u32::MAX;

/// Tables for one band, kept between bands.
#[derive(Default)]
pub struct BandSorter {
    /// How many predecessors each instruction still waits for, or `PLACED`.
    waiting: Vec<u32>,
    /// How many instructions, of any band, have yet to follow each.
    unread: Vec<u32>,
    edges: Vec<(u32, u32)>,
    successors: Lists<u32>,
    demanded: Vec<usize>,
    due: Vec<usize>,
}

impl BandSorter {
    /// Appends the instructions of `band` to `order`.
    pub fn sort(&mut self, graph: &Dependences, band: Range<u32>, order: &mut Vec<u32>) {
        self.edges.clear();
        self.waiting.clear();
        for (node, local) in band.clone().zip(0..) {
            let before = self.edges.len();
            self.edges.extend(graph.preds_within(node, &band).map(|pred| (pred as u32, local)));
            self.waiting.push((self.edges.len() - before) as u32);
        }
        self.successors.regroup(band.len(), &self.edges);
        self.unread.clear();
        self.unread.extend_from_slice(&graph.fanout[band.start as usize..band.end as usize]);

        for root in (0..band.len()).rev() {
            self.demanded.push(root);
            while let Some(&node) = self.demanded.last() {
                match self.waiting[node] {
                    PLACED => _ = self.demanded.pop(),
                    0 => self.place(graph, &band, node, order),
                    _ => {
                        // What can be made at once comes last, so that it waits in no register.
                        let preds = || graph.preds_within(band.start + node as u32, &band);
                        let deep = preds().find(|&pred| !matches!(self.waiting[pred], 0 | PLACED));
                        self.demanded
                            .extend(deep.or_else(|| preds().find(|&pred| self.waiting[pred] == 0)));
                    }
                }
            }
        }
    }

    /// Places `first`, and then whatever can free a register at once.
    fn place(
        &mut self,
        graph: &Dependences,
        band: &Range<u32>,
        first: usize,
        order: &mut Vec<u32>,
    ) {
        let preds = |node: usize| graph.preds_within(band.start + node as u32, band);
        self.due.push(first);
        while let Some(node) = self.due.pop() {
            if std::mem::replace(&mut self.waiting[node], PLACED) == PLACED {
                continue;
            }
            order.push(band.start + node as u32);
            for pred in preds(node) {
                self.unread[pred] -= 1;
                if self.unread[pred] == 1 {
                    let mut readers =
                        self.successors.get(pred).iter().map(|&reader| reader as usize);
                    self.due.extend(readers.find(|&reader| self.waiting[reader] == 0));
                }
            }
            for next in self.successors.get(node).iter().map(|&next| next as usize) {
                self.waiting[next] -= 1;
                if self.waiting[next] == 0 && preds(next).any(|pred| self.unread[pred] == 1) {
                    self.due.push(next);
                }
            }
        }
    }
}

/// The gaps between one touch of a value and the next, by length.
pub struct Gaps {
    /// For each quarter of an octave, how many gaps there are and their total length.
    classes: [(u64, u64); 128],
    /// Values that came from before the instructions measured.
    first_touches: u64,
    instructions: u64,
}

/// Measures orders; its clock never restarts, so its table never needs clearing.
pub struct GapMeter {
    last_touch: Vec<u32>,
    clock: u32,
}

impl GapMeter {
    pub fn new(graph: &Dependences) -> GapMeter {
        GapMeter { last_touch: vec![0; graph.len() as usize], clock: 1 }
    }

    pub fn measure(&mut self, graph: &Dependences, order: &[u32]) -> Gaps {
        let mut gaps =
            Gaps { classes: [(0, 0); 128], first_touches: 0, instructions: order.len() as u64 };
        let started = self.clock;
        for &node in order {
            for &pred in graph.preds(node) {
                let touched = std::mem::replace(&mut self.last_touch[pred as usize], self.clock);
                if touched < started {
                    gaps.first_touches += 1;
                    continue;
                }
                let length = self.clock - touched;
                let class =
                    &mut gaps.classes[((length as f32).to_bits() >> 21) as usize - (127 << 2)];
                *class = (class.0 + 1, class.1 + u64::from(length));
            }
            self.last_touch[node as usize] = self.clock;
            self.clock += 1;
        }
        gaps
    }
}

impl Gaps {
    /// Reloads per instruction, if `registers` went to the shortest gaps first.
    pub fn reload_rate(&self, registers: u32) -> f64 {
        let mut room = u64::from(registers) * self.instructions;
        let mut reloads = self.first_touches as f64;
        for &(count, length) in self.classes.iter().filter(|(count, _)| *count > 0) {
            let held = room.min(length);
            reloads += count as f64 * (length - held) as f64 / length as f64;
            room -= held;
        }
        reloads / self.instructions as f64
    }
}
