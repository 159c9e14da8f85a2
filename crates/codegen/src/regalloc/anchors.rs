//! Gives the operands of warpgroup products their registers before the walk starts.
//!
//! An accumulator takes up to 128 consecutive registers, which a walk that sees one value at a time
//! would not keep free. The machine also goes on using a product's registers until a wait, so each
//! operand *claims* its registers until then, and other values avoid claimed ones. Where all that
//! fails the code is still right: copies make up the tuple, and `machine::warpgroups` adds a wait.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use ir::{Function, Inst, Kind, Operand, Value, product};
use sass::Opcode;
use sass::mods::EndsGroup;
use sass::sm90::alignment;

use super::assign::{Allocator, NOWHERE};
use super::hints::Hints;
use super::register_set::RegisterSet;
use crate::register_limits::{FIRST_PRODUCT_REGISTER, limit_set_by};

/// The costs of a register that is claimed now, and of one that will be while the value lives.
pub const CLAIMED: u32 = 1000;
const CLAIMED_LATER: u32 = 40;

#[derive(Default)]
pub struct Anchors {
    /// The register of each web, by its first value. Empty in a function without products.
    registers: Vec<u8>,
    /// For each register, the end of each claim by its start.
    claims: Vec<BTreeMap<u32, u32>>,
    /// One more than the highest register claimed.
    pub top: u32,
}

/// The webs that some products need side by side.
struct Tuple {
    webs: Vec<Value>,
    /// The positions over which the products use them.
    span: Range<u32>,
    /// The start of a loop, as far as the products of its last round may still use them.
    carried: Range<u32>,
    limit: u32,
}

/// The operands that must lie in a product's own registers: C, A and the metadata.
fn anchored_operands(inst: &Inst) -> [Range<usize>; 3] {
    let (sources, end) = (inst.dst_count(), inst.dst_count() + inst.src_count());
    let metadata = sources + product::METADATA;
    [end..end + inst.dst_count(), sources + product::A..end, metadata..metadata + 1]
}

impl Anchors {
    pub fn new(function: &Function, hints: &Hints, limit_at: impl Fn(usize) -> u32) -> Anchors {
        let mut tuples = find_tuples(function, hints, limit_at);
        if tuples.is_empty() {
            return Anchors::default();
        }
        let mut lives: Vec<Range<u32>> = vec![0..0; function.value_count()];
        for value in (0..function.value_count() as u32).map(Value) {
            let web = hints[value].web;
            lives[web.index()] = hints[web].start..lives[web.index()].end.max(hints[value].end);
        }
        let mut anchors = Anchors {
            registers: vec![NOWHERE; function.value_count()],
            claims: vec![BTreeMap::new(); 256],
            top: 0,
        };
        tuples.sort_by_key(|tuple| std::cmp::Reverse(tuple.webs.len()));
        for Tuple { webs, span, carried, limit } in &tuples {
            let claims = |web: &Value| {
                let life = &lives[web.index()];
                let main = life.start.min(span.start)..life.end.max(span.end);
                let early = carried.start..carried.end.min(main.start);
                [main, early].into_iter().filter(|claim| !claim.is_empty())
            };
            let is_open = |&first: &u32| {
                webs.iter().zip(first..).all(|(web, at)| {
                    claims(web).all(|claim| anchors.claim_within(at as u8, claim).is_none())
                })
            };
            let Some(first) = windows(webs.len(), *limit).find(is_open) else { continue };
            for (web, register) in webs.iter().zip(first..) {
                if anchors.registers[web.index()] == NOWHERE {
                    anchors.registers[web.index()] = register as u8;
                }
                anchors.claims[register as usize]
                    .extend(claims(web).map(|claim| (claim.start, claim.end)));
                anchors.top = anchors.top.max(register + 1);
            }
        }
        anchors
    }

    /// The start of the first claim on `register` that overlaps `span`.
    fn claim_within(&self, register: u8, span: Range<u32>) -> Option<u32> {
        let claims = self.claims.get(register as usize)?;
        let current = claims.range(..=span.start).next_back().filter(|&(_, &end)| end > span.start);
        current.or_else(|| claims.range(span).next()).map(|(&start, _)| start)
    }
}

/// The first registers of the places that a product's operand may take.
fn windows(width: usize, limit: u32) -> impl Iterator<Item = u32> {
    (FIRST_PRODUCT_REGISTER..=limit.saturating_sub(width as u32))
        .step_by(alignment(width as u8).into())
}

fn find_tuples(function: &Function, hints: &Hints, limit_at: impl Fn(usize) -> u32) -> Vec<Tuple> {
    let mut tuples: Vec<Tuple> = Vec::new();
    let mut known = BTreeMap::new();
    // The tuples of the products in flight, each with the number of its group.
    let (mut in_flight, mut groups) = (VecDeque::new(), 0);
    for (at, block) in function.blocks.iter().enumerate() {
        let (mut limit, mut arrival) = (limit_at(at), u32::MAX);
        for (inst, position) in block.insts.iter().zip(hints.block_starts[at] + 1..) {
            limit = limit_set_by(function, inst).unwrap_or(limit);
            arrival = if inst.is(Opcode::WarpgroupArrive) { position } else { arrival };
            let all = function.operands.all(inst);
            for words in inst.accumulates().then(|| anchored_operands(inst)).into_iter().flatten() {
                let webs: Vec<Value> =
                    all[words].iter().filter_map(|word| Some(hints[word.value()?].web)).collect();
                let Some(&first) = webs.first() else { continue };
                let number = *known.entry((first, webs.len())).or_insert_with(|| {
                    tuples.push(Tuple {
                        webs,
                        span: arrival.min(position)..position + 1,
                        carried: 0..0,
                        limit,
                    });
                    tuples.len() - 1
                });
                tuples[number].limit = tuples[number].limit.min(limit);
                tuples[number].span.end = u32::MAX;
                in_flight.push_back((number, groups));
            }
            groups += u32::from(inst.is_warpgroup_product() && inst.mods.has(EndsGroup));
            while inst.is(Opcode::WarpgroupDepbar)
                && let Some(&(number, _)) =
                    in_flight.front().filter(|&&(_, group)| group + all[0].data < groups)
            {
                tuples[number].span.end = position;
                in_flight.pop_front();
            }
        }
        // What is in flight at the end of a loop is so at its start too.
        for header in block.succs.iter().filter(|succ| succ.index() <= at) {
            let start = hints.block_starts[header.index()];
            // Any path through the loop passes the waits of its first block.
            let is_full_wait = |inst: &Inst| {
                inst.is(Opcode::WarpgroupDepbar) && function.operands.srcs(inst)[0] == Operand::ZERO
            };
            let end = function[*header]
                .insts
                .iter()
                .position(is_full_wait)
                .map_or(u32::MAX, |at| start + 1 + at as u32);
            for &(number, _) in in_flight.iter().rev().take(256) {
                let carried = &mut tuples[number].carried;
                *carried = start..end.max(carried.end);
            }
        }
    }
    in_flight.iter().for_each(|&(number, _)| tuples[number].span.end = u32::MAX);
    tuples
}

impl Allocator<'_> {
    pub fn anchor_of(&self, value: Value) -> Option<u8> {
        let register = *self.anchors.registers.get(self.hints[value].web.index())?;
        (register != NOWHERE).then_some(register)
    }

    /// The harm to the products in keeping `value` in `register` from now on.
    pub fn cost_of_claims(&self, register: u8, value: Value) -> u32 {
        if self.anchors.top == 0 || self.anchor_of(value) == Some(register) {
            return 0;
        }
        match self
            .anchors
            .claim_within(register, self.position..self.hints[value].end.max(self.position))
        {
            Some(start) if start <= self.position => CLAIMED,
            Some(_) => CLAIMED_LATER,
            None => 0,
        }
    }

    /// Whether `value` has an anchor that it can take, if need be from a value that has no right to it.
    fn open_anchor(&self, value: Value) -> Option<u8> {
        self.anchor_of(value).filter(|&anchor| {
            let occupant = self.occupants[anchor as usize];
            self.usable.contains(anchor)
                && (occupant == Value::NONE || self.anchor_of(occupant) != Some(anchor))
        })
    }

    /// Empties the anchors of results that are about to be placed.
    pub fn clear_anchors(&mut self, results: &[Value], written: RegisterSet, read: RegisterSet) {
        let mut held = written | read;
        for &result in results {
            if let Some(anchor) =
                self.open_anchor(result).filter(|&anchor| !written.contains(anchor))
            {
                held.insert(anchor);
                if !self.free.contains(anchor) {
                    self.vacate(anchor, held);
                }
            }
        }
    }

    /// At a join, puts anchored values in their registers. Those that they displace become arrivals.
    pub fn anchor_arrivals(&mut self, arrivals: &mut Vec<(Value, u8)>) {
        for (value, register) in self.residents() {
            if self.anchor_of(value).is_some_and(|anchor| anchor != register) {
                self.release(register);
                arrivals.push((value, register));
            }
        }
        for (value, from) in std::mem::take(arrivals) {
            let Some(anchor) = self.open_anchor(value) else {
                arrivals.push((value, from));
                continue;
            };
            if !self.free.contains(anchor) {
                arrivals.push((self.occupants[anchor as usize], NOWHERE));
                self.release(anchor);
            }
            self.place_at_entry(anchor, value);
        }
    }

    /// Brings C, A and the metadata of a product into registers that it may name.
    pub fn gather_product(&mut self, inst: &Inst, all: &[Operand], held: &mut RegisterSet) {
        let tuples = anchored_operands(inst).map(|words| &all[words]);
        let placed = tuples.map(|words| {
            let anchor =
                self.anchor_of(words.first().filter(|word| word.kind == Kind::Gpr)?.value()?);
            let is_open =
                |first: &u32| (*first..).take(words.len()).all(|at| !held.contains(at as u8));
            let mut open = windows(words.len(), self.limits.cap).filter(is_open).peekable();
            let lowest = *open.peek().expect("room was checked");
            let first = open.find(|&first| Some(first as u8) == anchor).unwrap_or(lowest);
            self.extend_to(first + words.len() as u32);
            (first..).take(words.len()).for_each(|at| held.insert(at as u8));
            Some(first as u8)
        });
        for (words, first) in tuples.into_iter().zip(placed) {
            for (word, register) in words.iter().zip(first.into_iter().flat_map(|first| first..)) {
                let value = Value(word.data);
                if self.occupants[register as usize] != value {
                    if !self.free.contains(register) {
                        self.vacate(register, *held);
                    }
                    self.bring(register, value);
                }
            }
        }
    }
}
