//! Value numbering, with the local rewrites of `rules` on the way.
//!
//! Needs normalised SSA. One forward walk: each instruction has its sources replaced, is rewritten
//! until no rule applies, and is looked up among those in whose scope it lies. Guarantees no copies
//! and no guard that is constant. Linear: the table is bounded and forgets under pressure.

use ir::{BlockId, Effect, File, Function, Inst, Kind, Op, Operand, Operands, Space};
use sass::{Mods, Opcode};

use super::rules::Rewrite;
use crate::analysis::{Definitions, KnownZeros, drops_the_lane, is_broadcast, reads_position};
use crate::cfg::Structure;

const MAX_TABLE: usize = 1 << 16;
const PROBES: usize = 4;
/// A predicate is computed again rather than kept for more instructions than this: there are few.
const PREDICATE_REACH: u32 = 96;
/// A loaded value is loaded again rather than kept for more instructions than this.
const LOAD_REACH: u32 = 256;
/// No instruction is rewritten more often, however the rules interact.
const MAX_REWRITES: usize = 8;

pub struct Simplifier<'a> {
    pub function: &'a mut Function,
    pub definitions: Definitions,
    pub zeros: KnownZeros,
    /// The values that are the shared base or the frame, plus something.
    is_rooted: Vec<bool>,
    structure: &'a Structure,
    replacements: Vec<Operand>,
    /// The numbers of earlier instructions, each with part of its hash.
    table: Vec<(u32, u32)>,
    /// For each memory, the number of the first instruction since it last may have changed.
    loads_valid_from: [u32; 4],
    block: BlockId,
    output: Vec<Inst>,
}

pub fn simplify(function: &mut Function, structure: &Structure) {
    let values =
        function.files.iter().zip(0..).map(|(&file, number)| Operand::of(file, ir::Value(number)));
    let mut simplifier = Simplifier {
        definitions: Definitions::new(function),
        zeros: KnownZeros::new(function),
        is_rooted: vec![false; function.value_count()],
        structure,
        replacements: values.collect(),
        table: vec![
            (u32::MAX, 0);
            (function.inst_count() * 2).next_power_of_two().clamp(64, MAX_TABLE)
        ],
        loads_valid_from: [0; 4],
        block: BlockId::ENTRY,
        output: Vec::new(),
        function,
    };
    for id in simplifier.function.block_ids() {
        simplifier.block = id;
        simplifier.loads_valid_from.fill(simplifier.definitions.count());
        simplifier.visit_phis();
        let mut insts = std::mem::take(&mut simplifier.function[id].insts);
        simplifier.output.reserve(insts.len());
        insts.drain(..).for_each(|inst| simplifier.visit(inst));
        simplifier.function[id].insts = std::mem::replace(&mut simplifier.output, insts);
    }
    let Simplifier { function, replacements, .. } = simplifier;
    for id in function.block_ids().filter(|&id| structure.is_header(id)) {
        function[id].phis.iter_mut().for_each(|phi| substitute(&replacements, &mut phi.args));
    }
}

fn substitute(replacements: &[Operand], uses: &mut [Operand]) {
    for used in uses.iter_mut().filter(|used| used.is_value()) {
        *used = used.replaced_by(replacements[used.data as usize]);
    }
}

impl Simplifier<'_> {
    fn visit_phis(&mut self) {
        let is_header = self.structure.is_header(self.block);
        let mut phis = std::mem::take(&mut self.function[self.block].phis);
        phis.retain_mut(|phi| {
            substitute(&self.replacements, &mut phi.args);
            let mut others = phi.args.iter().filter(|&&arg| arg != phi.dst);
            let first = others.next().copied().unwrap_or(Operand::UNDEF);
            if others.all(|&arg| arg == first) {
                self.replacements[phi.dst.data as usize] = first;
                return false;
            }
            if !is_header {
                self.zeros.set(phi.dst, self.zeros.common(&phi.args));
            }
            true
        });
        self.function[self.block].phis = phis;
    }

    fn visit(&mut self, mut inst: Inst) {
        substitute(&self.replacements, self.function.operands.uses_mut(&inst));
        match self.function.operands.guard(&inst).as_boolean() {
            Some(true) => self.function.operands.clear_guard(&mut inst),
            Some(false) => {
                return replace(
                    &mut self.replacements,
                    &self.function.operands,
                    &inst,
                    self.function.operands.olds(&inst),
                );
            }
            None => {}
        }
        if inst.accumulates() {
            forget_idle_accumulator(&mut self.function.operands, &inst);
        }
        if let Some(number) = self.broadcast_warp_number(&inst) {
            return replace(
                &mut self.replacements,
                &self.function.operands,
                &inst,
                &[number, Operand::TRUE],
            );
        }
        let effect = self.function.operands.effect(&inst);
        let next = self.definitions.count();
        // The number of the first instruction whose results may stand for those of this one.
        let since = match effect {
            Effect::Pure => Some(0),
            Effect::WarpWide => None,
            Effect::ReadOnly => Some(next.saturating_sub(LOAD_REACH)),
            Effect::Load(space) => {
                Some(self.loads_valid_from[space as usize].max(next.saturating_sub(LOAD_REACH)))
            }
            Effect::Store(space) if space != Space::Generic => {
                self.loads_valid_from[space as usize] = next;
                self.loads_valid_from[Space::Generic as usize] = next;
                None
            }
            _ => {
                self.loads_valid_from.fill(next);
                None
            }
        };
        if let Some(since) = since.filter(|_| !inst.is_guarded()) {
            for _ in 0..MAX_REWRITES {
                match self.rewrite(&mut inst) {
                    Rewrite::None => break,
                    Rewrite::Changed => {}
                    Rewrite::Results(results) => {
                        return replace(
                            &mut self.replacements,
                            &self.function.operands,
                            &inst,
                            &results,
                        );
                    }
                }
            }
            if let Some(earlier) = self.find_or_insert(&inst, since) {
                return replace(
                    &mut self.replacements,
                    &self.function.operands,
                    &inst,
                    self.function.operands.dsts(&earlier),
                );
            }
        }
        let operands = &self.function.operands;
        if inst.is(Opcode::Iadd3)
            && let Some(sum) = operands.dsts(&inst)[0].value()
        {
            self.is_rooted[sum.index()] =
                operands.srcs(&inst).iter().any(|&term| self.is_rooted(term));
        }
        self.zeros.record(operands, &inst);
        self.definitions.record(operands, inst, self.block);
        self.output.push(inst);
    }

    /// Triton shuffles a warp's number from its first lane, in every round of a loop. All have it.
    fn broadcast_warp_number(&self, inst: &Inst) -> Option<Operand> {
        let (function, operands) = (&*self.function, &self.function.operands);
        if !function.warps_lie_in_rows || !is_broadcast(function, inst) || inst.is_guarded() {
            return None;
        }
        let word = operands.srcs(inst)[0];
        let is_position =
            |word| self.definitions.of(word).is_some_and(|it| reads_position(operands, &it));
        drops_the_lane(operands, &self.definitions.of(word)?, is_position).then_some(word)
    }

    /// Whether `operand` is an address in shared memory or the frame.
    pub fn is_rooted(&self, operand: Operand) -> bool {
        matches!(operand.kind, Kind::SharedBase | Kind::Frame)
            || operand.value().is_some_and(|value| self.is_rooted[value.index()])
    }

    /// Computes a word ahead of the instruction that is being rewritten.
    pub fn compute(
        &mut self,
        op: impl Into<Op>,
        mods: Mods,
        srcs: &[Operand],
        origin: u32,
    ) -> Operand {
        let dst = self.function.new_value(File::Gpr);
        self.replacements.push(dst);
        self.is_rooted.push(false);
        let inst = self.function.operands.make(op, mods, &[dst], srcs, origin);
        self.visit(inst);
        self.replacements[dst.data as usize]
    }

    /// An earlier instruction with the same results, or `None` after noting that `inst` comes next.
    fn find_or_insert(&mut self, inst: &Inst, mut since: u32) -> Option<Inst> {
        let operands = &self.function.operands;
        let (dsts, srcs) = (operands.dsts(inst), operands.srcs(inst));
        let opcode = if let Op::Hw(opcode) = inst.op { opcode as u64 } else { 0 };
        let mix = |hash: u64, word: u64| {
            (hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        };
        let hash = srcs.iter().fold(mix(inst.mods.bits(), opcode), |hash, src| {
            mix(hash, u64::from(src.data) << 1 | src.neg as u64)
        });
        let next = self.definitions.count();
        if dsts.iter().any(|dst| dst.kind == Kind::Pred) {
            since = next.saturating_sub(PREDICATE_REACH);
        }
        let mask = self.table.len() - 1;
        let mut oldest = (hash >> 40) as usize & mask;
        for slot in (oldest..oldest + PROBES).map(|slot| slot & mask) {
            let (number, tag) = self.table[slot];
            let Some((earlier, block)) = self.definitions.numbered(number) else {
                oldest = slot;
                break;
            };
            let is_same = tag == (hash >> 8) as u32
                && (earlier.op, earlier.mods, earlier.fusable)
                    == (inst.op, inst.mods, inst.fusable)
                && operands.srcs(earlier) == srcs
                && earlier.dst_count() == dsts.len()
                && operands.dsts(earlier).iter().zip(dsts).all(|(theirs, ours)| {
                    theirs.kind == ours.kind
                        || [theirs.kind, ours.kind].contains(&Kind::Undef)
                            && (inst.is(Opcode::Iadd3)
                                || [theirs.kind, ours.kind].contains(&Kind::Pred))
                });
            if is_same && self.structure.encloses(*block, self.block) && number >= since {
                // A predicate or a sum that the earlier one dropped may be wanted after all.
                let earlier = *earlier;
                for at in 0..inst.dst_count() {
                    let ours = self.function.operands.dsts(inst)[at];
                    let theirs = &mut self.function.operands.dsts_mut(&earlier)[at];
                    *theirs = if theirs.kind == Kind::Undef { ours } else { *theirs };
                }
                return Some(earlier);
            } else if is_same {
                oldest = slot;
                break;
            } else if number < self.table[oldest].0 {
                oldest = slot;
            }
        }
        self.table[oldest] = (next, (hash >> 8) as u32);
        None
    }
}

/// A product that adds to nothing, or to zero, needs no C.
fn forget_idle_accumulator(operands: &mut Operands, inst: &Inst) {
    let is_zero =
        operands.olds(inst).iter().all(|&old| old == Operand::ZERO || old == Operand::UNDEF);
    if is_zero || operands.srcs(inst)[ir::product::ACCUMULATES] == Operand::FALSE {
        operands.srcs_mut(inst)[ir::product::ACCUMULATES] = Operand::FALSE;
        operands.olds_mut(inst).fill(Operand::UNDEF);
    }
}

fn replace(replacements: &mut [Operand], operands: &Operands, inst: &Inst, results: &[Operand]) {
    for (dst, &result) in operands.dsts(inst).iter().zip(results).filter(|(dst, _)| dst.is_value())
    {
        replacements[dst.data as usize] = result;
    }
}
