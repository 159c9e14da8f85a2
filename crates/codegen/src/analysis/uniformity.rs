//! Which values are the same in all threads that run together, and where threads part.
//!
//! The model is that threads which enter a scope together meet again at each block directly below
//! it, unless they have gone past that block. `converge` makes it so. Values and branches depend on
//! each other, so both are swept until they settle; a function that is still changing after
//! `MAX_SWEEPS` is taken to diverge everywhere.

use arrayvec::ArrayVec;
use ir::{BlockId, Effect, Function, Inst, Operand, Operands};
use sass::mods::{High, Lut, Right, ShflMode};
use sass::sm90::abi;
use sass::{Mods, Opcode, SpecialReg};

use crate::cfg::Structure;
use crate::truth_table;

const MAX_SWEEPS: usize = 12;

pub struct Uniformity {
    divergent: Vec<bool>,
    defined_in: Vec<BlockId>,
    /// Blocks at which some of the threads that entered the parent together may arrive apart from
    /// the others, or not at all.
    parted: Vec<bool>,
    /// Blocks that all threads in the parent's scope pass through, short of exiting.
    closes: Vec<bool>,
    /// Blocks whose scope threads may leave apart.
    scatters: Vec<bool>,
    /// The innermost loop around each block that threads may leave at different times.
    divergent_loop: Vec<BlockId>,
}

impl Uniformity {
    pub fn new(function: &Function, structure: &Structure) -> Uniformity {
        let count = function.blocks.len();
        let mut facts = Uniformity {
            divergent: vec![false; function.value_count()],
            defined_in: vec![BlockId::ENTRY; function.value_count()],
            parted: vec![false; count],
            closes: vec![false; count],
            scatters: vec![false; count],
            divergent_loop: vec![BlockId::NONE; count],
        };
        for _ in 0..MAX_SWEEPS {
            if !(facts.sweep_values(function, structure) | facts.sweep_scopes(function, structure))
            {
                return facts;
            }
        }
        facts.divergent.fill(true);
        facts.sweep_scopes(function, structure);
        facts
    }

    /// Whether `operand` may differ between threads that read it together in `block`.
    pub fn is_divergent(&self, structure: &Structure, operand: Operand, block: BlockId) -> bool {
        operand.value().is_some_and(|value| {
            let left = self.divergent_loop[self.defined_in[value.index()].index()];
            self.divergent[value.index()]
                || (left != BlockId::NONE && !structure.encloses(left, block))
        })
    }

    pub fn is_parted(&self, block: BlockId) -> bool {
        self.parted[block.index()]
    }

    pub fn closes(&self, block: BlockId) -> bool {
        self.closes[block.index()]
    }

    /// Whether threads may leave the loop that `header` heads at different times.
    pub fn is_divergent_loop(&self, header: BlockId) -> bool {
        self.divergent_loop[header.index()] == header
    }

    /// Returns whether a value was found to diverge after a use of it had been passed.
    fn sweep_values(&mut self, function: &Function, structure: &Structure) -> bool {
        let mut positions = ArrayVec::<Operand, 4>::new();
        for id in function.block_ids() {
            for phi in &function[id].phis {
                let divergent = self.parted[id.index()]
                    || phi.args.iter().any(|&arg| self.is_divergent(structure, arg, id));
                self.define(&[phi.dst], divergent, id);
            }
            for inst in &function[id].insts {
                let reads_divergent = |operands: &[Operand]| {
                    operands.iter().any(|&used| self.is_divergent(structure, used, id))
                };
                let is_position = |word: Operand| positions.contains(&word);
                let divergent = (varies_by_thread(function, inst)
                    || reads_divergent(telling_uses(function, inst)))
                    && !drops_the_lane(&function.operands, inst, is_position);
                if function.warps_lie_in_rows
                    && reads_position(&function.operands, inst)
                    && !positions.is_full()
                {
                    positions.push(function.operands.dsts(inst)[0]);
                }
                self.define(function.operands.dsts(inst), divergent, id);
            }
        }
        function.block_ids().filter(|&id| structure.is_header(id)).any(|id| {
            let is_divergent = |operand| self.is_divergent(structure, operand, id);
            function[id]
                .phis
                .iter()
                .any(|phi| !is_divergent(phi.dst) && phi.args.iter().copied().any(is_divergent))
        })
    }

    fn define(&mut self, dsts: &[Operand], divergent: bool, block: BlockId) {
        for value in dsts.iter().filter_map(|dst| dst.value()) {
            self.divergent[value.index()] |= divergent;
            self.defined_in[value.index()] = block;
        }
    }

    /// Returns whether anything that values depend on changed.
    fn sweep_scopes(&mut self, function: &Function, structure: &Structure) -> bool {
        let mut changed = false;
        // The last block that a forward edge from each scope leads to.
        let mut farthest = vec![0; function.blocks.len()];
        for id in function.block_ids().rev() {
            let block = &function[id];
            let condition = block
                .insts
                .last()
                .filter(|inst| inst.is_terminator())
                .map(|inst| function.operands.srcs(inst)[0]);
            let mut apart =
                condition.is_some_and(|condition| self.is_divergent(structure, condition, id));
            let mut reach = block.succs.iter().map(|succ| succ.index()).max().unwrap_or(0);
            for child in structure.children(id) {
                let at = child.index();
                changed |= apart && !self.parted[at] && !function[child].phis.is_empty();
                self.parted[at] = apart;
                self.closes[at] = reach <= at;
                let is_meeting = function[child].preds.len() > 1
                    || structure.depth(function[child].preds[0]) > structure.depth(child);
                apart &= !(self.closes[at] && is_meeting);
                apart |= self.scatters[at];
                reach = reach.max(farthest[at]);
            }
            self.scatters[id.index()] = apart;
            farthest[id.index()] = reach;
        }
        for id in function.block_ids().skip(1) {
            let inherited = self.divergent_loop[structure.parent(id).index()];
            let found =
                if structure.is_header(id) && self.scatters[id.index()] { id } else { inherited };
            changed |= std::mem::replace(&mut self.divergent_loop[id.index()], found) != found;
        }
        changed
    }
}

pub fn reads_position(operands: &Operands, inst: &Inst) -> bool {
    inst.is(Opcode::S2r)
        && !inst.is_guarded()
        && operands.srcs(inst)[0].data == SpecialReg::TidX as u32
}

/// Whether `inst` keeps only the bits of `%tid.x` above the lane's.
pub fn drops_the_lane(
    operands: &Operands,
    inst: &Inst,
    is_position: impl Fn(Operand) -> bool,
) -> bool {
    let is_shift = inst.is(Opcode::Shf) && inst.mods == Mods::of(Right).with(High);
    let is_mask = inst.is(Opcode::Lop3) && inst.mods == Mods::of(Lut(truth_table::AND));
    match *operands.uses(inst) {
        [Operand::ZERO, count, word] if is_shift => {
            count.as_imm().is_some_and(|count| (5..32).contains(&count)) && is_position(word)
        }
        [word, mask, Operand::ZERO] if is_mask => {
            mask.as_imm().is_some_and(|mask| mask % abi::WARP_SIZE == 0) && is_position(word)
        }
        _ => false,
    }
}

/// Whether `inst` gives all threads the word of one lane, if they agree on the lane.
pub fn is_broadcast(function: &Function, inst: &Inst) -> bool {
    inst.is(Opcode::Shfl)
        && inst.mods.has(ShflMode::Idx)
        && function.operands.srcs(inst)[2] == Operand::imm(0x1f)
}

/// The operands whose differences between threads can show in the results.
fn telling_uses<'a>(function: &'a Function, inst: &Inst) -> &'a [Operand] {
    &function.operands.uses(inst)[usize::from(is_broadcast(function, inst))..]
}

/// Whether `inst` may give threads different results from the same operands.
fn varies_by_thread(function: &Function, inst: &Inst) -> bool {
    use SpecialReg::{CgaCtaId, CtaIdX, CtaIdY, CtaIdZ, SharedWindowHigh};
    if inst.is(Opcode::S2r) {
        let register = function.operands.srcs(inst)[0].data;
        return ![CtaIdX, CtaIdY, CtaIdZ, CgaCtaId, SharedWindowHigh]
            .iter()
            .any(|&uniform| uniform as u32 == register);
    }
    match function.operands.effect(inst) {
        Effect::Pure => false,
        Effect::ReadOnly | Effect::Load(_) => {
            matches!(inst.op, ir::Op::Hw(Opcode::Ldl | Opcode::Ld | Opcode::Ldsm))
        }
        _ => {
            !inst.is(Opcode::SyncsPhasechk)
                && !inst.is(Opcode::R2ur)
                && !inst.is(Opcode::Usetmaxreg)
                && !is_broadcast(function, inst)
        }
    }
}
