//! Reorders each huge block so that its values are used soon after they are made, and chooses the
//! register count.
//!
//! Needs legalised SSA. The block is cut into bands, each reordered on its own. How long a band
//! should be depends on the circuit's shape, so lengths are tried on a sample, the given order among
//! them, and tried again where the code changes character. Fewer registers allow larger blocks of
//! threads, which share fetched instructions better, but spill more: a model of both decides.
//! Linear, since all trials together may cost only a fixed share of the block.

use ir::{Effect, Function, Inst, Operands};
use sass::sm90::abi;

use super::bands::{BandSorter, GapMeter};
use super::dependences::Dependences;
use super::is_huge;
use crate::occupancy::Budget;
use crate::parallel;

const SHORTEST_BAND: u32 = 1024;
const SAMPLE: u32 = 32 * 1024;
/// How many instructions ahead of its place a load is started.
const LOAD_LEAD: usize = 144;

/// A register count, with the share of the integer pipe's peak that instruction fetch allows its
/// largest block: for code that fits the L2 cache, and for code that does not.
const CHOICES: [(u32, [f64; 2]); 3] = [(64, [1.0, 1.0]), (128, [0.99, 0.61]), (255, [0.65, 0.3])];
/// Instructions that fit the L2 cache.
const CACHED_INSTRUCTIONS: u32 = 2 << 20;
/// How many logic instructions the GPU does while its memory moves one reload and its store.
const SPILL_COST: f64 = 45.0;

/// How to order a stretch of the block.
#[derive(Clone, Copy)]
struct Plan {
    /// The band length, or `None` to keep the order.
    band: Option<u32>,
    cap: u32,
    reload_rate: f64,
    time: f64,
}

/// Lowers the cap of `budget` to the count chosen for the largest block.
pub fn reorder_for_locality(function: &mut Function, budget: &mut Budget, threads: usize) -> bool {
    let mut huge: Vec<_> = function.block_ids().filter(|&id| is_huge(&function[id])).collect();
    huge.sort_by_key(|&id| std::cmp::Reverse(function[id].insts.len()));
    for (rank, &id) in huge.iter().enumerate() {
        let insts = std::mem::take(&mut function[id].insts);
        let (body, terminator) =
            insts.split_at(insts.len() - insts.last().is_some_and(Inst::is_terminator) as usize);
        let graph = Dependences::new(function, body);
        let mut planner = Planner {
            meter: GapMeter::new(&graph),
            threads,
            allowance: graph.len(),
            may_choose_cap: rank == 0 && !budget.knows_block_size(),
            cap: budget.cap,
            graph: &graph,
        };
        let order = planner.order_block();
        budget.cap = planner.cap;
        drop(planner);
        let mut reordered =
            start_loads_early(&graph, &function.operands, body, &order, budget.cap as usize / 4);
        reordered.extend_from_slice(terminator);
        function[id].insts = reordered;
    }
    !huge.is_empty()
}

struct Planner<'a> {
    graph: &'a Dependences,
    meter: GapMeter,
    threads: usize,
    /// How many more instructions trials may sort.
    allowance: u32,
    may_choose_cap: bool,
    cap: u32,
}

/// The registers that are left for values, after loads in flight and imperfect packing.
fn working_set(cap: u32) -> u32 {
    cap * 13 / 16
}

/// Up to `length` instructions from `start`, with each band reordered.
fn sorted(graph: &Dependences, band: Option<u32>, start: u32, length: u32) -> Vec<u32> {
    let nodes = start..graph.len().min(start + length);
    let Some(band) = band else { return nodes.collect() };
    let (mut sorter, mut order) = (BandSorter::default(), Vec::with_capacity(nodes.len()));
    for start in nodes.clone().step_by(band as usize) {
        sorter.sort(graph, start..nodes.end.min(start + band), &mut order);
    }
    order
}

impl Planner<'_> {
    fn order_block(&mut self) -> Vec<u32> {
        let end = self.graph.len();
        let mut order = Vec::with_capacity(end as usize);
        // The start of a circuit is mostly its inputs; the middle is more like the rest.
        let mut plan = self.choose_plan(end / 3);
        (self.cap, self.may_choose_cap) = (plan.cap, false);
        while order.len() < end as usize {
            for stretch in self.sort_ahead(plan.band, order.len() as u32) {
                let start = order.len() as u32;
                let gaps = self.meter.measure(self.graph, &stretch);
                let rate = gaps.reload_rate(working_set(self.cap));
                if rate > 2.0 * plan.reload_rate + 0.02
                    && self.allowance > 0
                    && end - start > 4 * SAMPLE
                {
                    plan = self.choose_plan(start);
                    plan.reload_rate = plan.reload_rate.max(rate / 2.0);
                    break;
                }
                order.extend(stretch);
            }
        }
        order
    }

    /// The next stretches from `start`, one for each thread, as they will be if the plan holds.
    fn sort_ahead(&self, band: Option<u32>, start: u32) -> Vec<Vec<u32>> {
        let (graph, length) = (self.graph, SAMPLE.next_multiple_of(band.unwrap_or(1)));
        let starts = (start..graph.len()).step_by(length as usize);
        let starts = Vec::from_iter(starts.take(self.threads.max(1)));
        let sort = |&start: &u32| sorted(graph, band, start, length);
        parallel::map(&starts, self.threads, |_| 0, sort)
    }

    fn choose_plan(&mut self, start: u32) -> Plan {
        let longest = (self.graph.len() / 24).max(2 * SAMPLE).min(self.graph.len() - start);
        let mut best = self.try_plan(start, None);
        let mut band = SHORTEST_BAND;
        while band <= longest {
            let plan = self.try_plan(start, Some(band));
            // The given order may have merits that the model does not see.
            if plan.time < best.time * if best.band.is_none() { 0.9 } else { 1.0 } {
                best = plan;
            } else if best.band.is_some_and(|chosen| band > 3 * chosen) {
                break;
            }
            // Short bands matter less, since each costs a whole sample to try.
            band += if band < SAMPLE / 8 { band } else { band * 2 / 5 };
        }
        best
    }

    fn try_plan(&mut self, start: u32, band: Option<u32>) -> Plan {
        let length = (SAMPLE / 2).next_multiple_of(band.unwrap_or(1));
        let order = sorted(self.graph, band, start, length);
        self.allowance = self.allowance.saturating_sub(2 * length);
        let gaps = self.meter.measure(self.graph, &order);
        let is_cached = self.graph.len() <= CACHED_INSTRUCTIONS;
        let plan = |cap: u32, fetch_rate: f64| {
            let reload_rate = gaps.reload_rate(working_set(cap));
            Plan {
                band,
                cap,
                reload_rate,
                time: (1.0 / fetch_rate).max(reload_rate * SPILL_COST)
                    + reload_rate * SPILL_COST / 4.0,
            }
        };
        let choices = CHOICES.iter().filter(|_| self.may_choose_cap);
        let plans = choices.map(|(registers, rates)| {
            plan(self.cap.min(registers - abi::RESERVED_REGISTERS), rates[!is_cached as usize])
        });
        plans.min_by(|a, b| a.time.total_cmp(&b.time)).unwrap_or_else(|| plan(self.cap, 1.0))
    }
}

/// The instructions in `order`, with up to `most_early` loads at a time ahead of their places.
fn start_loads_early(
    graph: &Dependences,
    operands: &Operands,
    insts: &[Inst],
    order: &[u32],
    most_early: usize,
) -> Vec<Inst> {
    let is_load = |node: u32| {
        matches!(operands.effect(&insts[node as usize]), Effect::ReadOnly | Effect::Load(_))
    };
    let mut output = Vec::with_capacity(insts.len() + 1);
    let mut is_placed = vec![false; insts.len()];
    let (mut ahead, mut early) = (0, std::collections::VecDeque::new());
    let mut demanded = Vec::new();
    for (position, &next) in order.iter().enumerate() {
        while early.front().is_some_and(|&place| place <= position) {
            early.pop_front();
        }
        ahead = ahead.max(position + 1);
        demanded.push(next);
        while ahead < order.len().min(position + LOAD_LEAD) && early.len() < most_early {
            if is_load(order[ahead]) {
                demanded.insert(0, order[ahead]);
                early.push_back(ahead);
            }
            ahead += 1;
        }
        while let Some(&node) = demanded.last() {
            // All before `next` are placed, so only a load can lack anything.
            if let Some(&missing) =
                graph.preds(node).iter().find(|&&pred| node != next && !is_placed[pred as usize])
            {
                demanded.push(missing);
                continue;
            }
            demanded.pop();
            if !std::mem::replace(&mut is_placed[node as usize], true) {
                output.push(insts[node as usize]);
            }
        }
    }
    output
}
