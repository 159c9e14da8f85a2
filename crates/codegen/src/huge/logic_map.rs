//! Covers networks of logic gates with three-input lookups, by priority cuts.
//!
//! Needs SSA. Each gate is rewritten to compute its result straight from its best cut, which leaves
//! the gates inside that cut to dead-code removal. A cut is better if it needs fewer gates that
//! nothing else needs, and then if it covers more. Linear: a gate keeps a bounded number of cuts,
//! and long blocks are mapped in independent stretches, in parallel.

use ir::{File, Function, Inst, Operand, Operands, Value};
use sass::mods::Lut;
use sass::{Mods, Opcode};

use crate::analysis::use_counts;
use crate::parallel;
use crate::truth_table::{self, INPUTS};

/// In a shorter block, merging neighbours during selection does about as well.
const MIN_BLOCK: usize = 2048;
const STRETCH: usize = 32 * 1024;
const CUTS: usize = 3;
const UNUSED: u32 = u32::MAX;

/// Values in increasing order, with `UNUSED` last.
type Leaves = [u32; 3];

#[derive(Clone, Copy)]
struct Cut {
    leaves: Leaves,
    /// The gates behind the leaves that would exist for this cut alone.
    cost: u16,
    covered: u8,
    table: u8,
}

const NO_CUT: Cut = Cut { leaves: [UNUSED; 3], cost: 0, covered: 0, table: 0 };

impl Cut {
    fn rank(&self) -> u32 {
        u32::from(self.cost) << 8 | u32::from(!self.covered)
    }

    /// This cut's table over `leaves`, which include its own.
    fn table_over(&self, leaves: &Leaves) -> u8 {
        if self.leaves == *leaves {
            return self.table;
        }
        let input = |leaf: u32| INPUTS[(leaf > leaves[0]) as usize + (leaf > leaves[1]) as usize];
        truth_table::compose(self.table, self.leaves.map(input))
    }
}

/// A value as its users see it: itself as a leaf, then the cuts of the gate that defines it.
#[derive(Clone, Copy)]
struct Choices {
    cuts: [Cut; CUTS + 1],
    len: usize,
}

impl Choices {
    fn only(cut: Cut) -> Choices {
        Choices { cuts: [cut; CUTS + 1], len: 1 }
    }

    fn leaf(value: u32) -> Choices {
        Choices::only(Cut { leaves: [value, UNUSED, UNUSED], table: INPUTS[0], ..NO_CUT })
    }

    fn all(&self) -> &[Cut] {
        &self.cuts[..self.len]
    }

    /// Where a cut of this rank belongs among the best, if it is new and good enough.
    fn place_for(&self, cut: &Cut) -> Option<usize> {
        let kept = &self.all()[1..];
        let place = 1 + kept.iter().take_while(|other| other.rank() <= cut.rank()).count();
        (place <= CUTS && kept.iter().all(|other| other.leaves != cut.leaves)).then_some(place)
    }

    fn insert(&mut self, place: usize, cut: Cut) {
        self.len = (self.len + 1).min(CUTS + 1);
        for at in (place..self.len - 1).rev() {
            self.cuts[at + 1] = self.cuts[at];
        }
        self.cuts[place] = cut;
    }
}

/// Returns whether there was a block to map.
pub fn map_logic(function: &mut Function, threads: usize) -> bool {
    let is_network = |block: &ir::Block| {
        block.insts.iter().filter(|inst| inst.is(Opcode::Lop3)).nth(MIN_BLOCK).is_some()
    };
    let networks: Vec<_> = function.block_ids().filter(|&id| is_network(&function[id])).collect();
    if networks.is_empty() {
        return false;
    }
    let uses = use_counts(function);
    for id in networks {
        let Function { blocks, operands, .. } = function;
        for batch in blocks[id.index()].insts.chunks_mut(STRETCH * threads * 8) {
            let stretches: Vec<&[Inst]> = batch.chunks(STRETCH).collect();
            let chosen = parallel::map(
                &stretches,
                threads,
                |_| 0,
                |insts| choose_cuts(operands, insts, &uses),
            );
            for (inst, cut) in
                batch.iter_mut().zip(chosen.iter().flatten()).filter(|(_, cut)| cut.covered > 1)
            {
                let srcs = cut.leaves.map(|leaf| {
                    if leaf == UNUSED { Operand::ZERO } else { Operand::of(File::Gpr, Value(leaf)) }
                });
                operands.rewrite(inst, Opcode::Lop3, Mods::of(Lut(cut.table)), &srcs);
            }
        }
    }
    true
}

/// The best cut of each instruction, or `NO_CUT`.
fn choose_cuts(operands: &Operands, insts: &[Inst], uses: &[u32]) -> Vec<Cut> {
    let is_input = |src: &Operand| src.value_in(File::Gpr).is_some() || *src == Operand::ZERO;
    let as_gate = |inst: &Inst| match *operands.all(inst) {
        [dst, a, b, c]
            if inst.is(Opcode::Lop3) && inst.dst_count() == 1 && [a, b, c].iter().all(is_input) =>
        {
            Some((dst.value()?.0, [a, b, c]))
        }
        _ => None,
    };
    // Values are numbered as they are defined, so those of a stretch lie close together.
    let first = insts.iter().find_map(as_gate).map_or(0, |(value, _)| value);
    let mut known: Vec<Choices> = Vec::with_capacity(insts.len());
    let choose = |inst: &Inst| {
        let Some((value, srcs)) =
            as_gate(inst).filter(|&(value, _)| value >= first + known.len() as u32)
        else {
            return NO_CUT;
        };
        let of = |value: u32| known.get(value.wrapping_sub(first) as usize);
        let [a, b, c] = srcs.map(|src| match src.value() {
            Some(Value(input)) => of(input).copied().unwrap_or_else(|| Choices::leaf(input)),
            None => Choices::only(NO_CUT),
        });
        let mut choices = Choices::leaf(value);
        for x in a.all() {
            for y in b.all() {
                let Some(pair) = union(&x.leaves, &y.leaves) else { continue };
                for z in c.all() {
                    let Some(leaves) = union(&pair, &z.leaves) else { continue };
                    let cost = leaves.iter().fold(0u16, |sum, &leaf| {
                        sum.saturating_add(of(leaf).map_or(0, |leaf| leaf.cuts[0].cost))
                    });
                    let covered = x
                        .covered
                        .saturating_add(y.covered)
                        .saturating_add(z.covered)
                        .saturating_add(1);
                    let cut = Cut { leaves, cost, covered, table: 0 };
                    if let Some(place) = choices.place_for(&cut) {
                        let table = truth_table::compose(
                            inst.mods.get::<Lut>().0,
                            [x, y, z].map(|part| part.table_over(&leaves)),
                        );
                        choices.insert(place, Cut { table, ..cut });
                    }
                }
            }
        }
        let best = choices.cuts[1];
        choices.cuts[0].cost =
            if uses[value as usize] == 1 { best.cost.saturating_add(1) } else { 0 };
        known.extend((first + known.len() as u32..value).map(Choices::leaf));
        known.push(choices);
        best
    };
    insts.iter().map(choose).collect()
}

fn union(a: &Leaves, b: &Leaves) -> Option<Leaves> {
    let mut all = *a;
    for &leaf in b.iter().take_while(|&&leaf| leaf != UNUSED) {
        if leaf != all[0] && leaf != all[1] && leaf != all[2] {
            if all[2] != UNUSED {
                return None;
            }
            all = [all[0].min(leaf), leaf.clamp(all[0], all[1]), all[1].max(leaf)];
        }
    }
    Some(all)
}
