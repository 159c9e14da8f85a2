//! Merges an instruction into its user, where the machine does both in one.
//!
//! Needs simplified SSA without dead code, since what pays depends on use counts. The merged
//! instructions stay behind for dead-code removal. One forward walk.

use ir::{BlockId, Function, Inst, Kind, Op, Operand, Operands};
use sass::mods::{Bf16, BoolOp, Compare, Extended, Ftz, High, Lut, Right, Sat, Signed, Wrap};
use sass::{Mods, Opcode, Swizzle};

use super::{Sources, sources};
use crate::analysis::{Definitions, use_counts};
use crate::cfg::Structure;
use crate::truth_table::{self, INPUTS, Inputs};

const ZERO: Operand = Operand::ZERO;
const ONE: Operand = Operand::imm(1);
/// A predicate is not kept for more recorded instructions than this to save one: there are few.
const CONDITION_REACH: u32 = 4;

/// Fuses each multiply that may be fused, and whose every use is an add that may be.
/// Results depend on this, so it runs at every optimisation level.
pub fn fuse_multiply_adds(function: &mut Function, structure: &Structure) {
    let is_add = |inst: &Inst| inst.fusable && !inst.is_guarded() && fused_form(inst.op).is_some();
    if !function.blocks.iter().flat_map(|block| &block.insts).any(is_add) {
        return;
    }
    let mut other_uses = use_counts(function);
    for add in function.blocks.iter().flat_map(|block| &block.insts).filter(|inst| is_add(inst)) {
        function
            .operands
            .srcs(add)
            .iter()
            .filter_map(|src| src.value())
            .for_each(|value| other_uses[value.index()] -= 1);
    }
    let mut definitions = Definitions::new(function);
    for id in function.block_ids() {
        let Function { blocks, operands, .. } = function;
        for inst in blocks[id.index()].insts.iter_mut().filter(|inst| inst.fusable) {
            let Some((multiply, fused)) = fused_form(inst.op).filter(|_| is_add(inst)) else {
                definitions.record(operands, *inst, id);
                continue;
            };
            let srcs = sources(operands, inst);
            let (first, second) = srcs.split_at(srcs.len() / 2);
            let as_factors = |term: &[Operand]| {
                let (product, block) =
                    definitions.located(term[0]).filter(|(product, _)| product.is(multiply))?;
                let mut factors = sources(operands, &product);
                let is_same_lane = |factor: &Operand| {
                    factor.swizzle == term[0].swizzle || factor.kind == Kind::Imm
                };
                let suits =
                    term.iter().map(|word| word.bare()).eq(operands.dsts(&product).iter().copied())
                        && other_uses[term[0].data as usize] == 0
                        && structure.depth(block) >= structure.depth(id)
                        && !term[0].abs
                        && (term[0].swizzle == Swizzle::None || factors.iter().all(is_same_lane))
                        && product.mods == inst.mods.without(Sat)
                        && product.mods.without(Ftz).without(Bf16) == Mods::NONE
                        && factors.iter().all(|factor| {
                            !factor.abs || sass::sm90::accepts(fused, inst.mods, 0).abs
                        });
                factors[0] = factors[0].negated_if(term[0].neg);
                suits.then_some(factors)
            };
            if let Some((mut factors, addend)) =
                as_factors(first).zip(Some(second)).or_else(|| as_factors(second).zip(Some(first)))
            {
                factors.extend(addend.iter().copied());
                operands.rewrite(inst, fused, inst.mods, &factors);
            }
        }
    }
}

/// For an add, the multiply that can fuse with it and what they become.
fn fused_form(add: Op) -> Option<(Opcode, Opcode)> {
    match add {
        Op::Hw(Opcode::Fadd) => Some((Opcode::Fmul, Opcode::Ffma)),
        Op::Hw(Opcode::Dadd) => Some((Opcode::Dmul, Opcode::Dfma)),
        Op::Hw(Opcode::Hadd2) => Some((Opcode::Hmul2, Opcode::Hfma2)),
        _ => None,
    }
}

pub fn combine(function: &mut Function) {
    let mut combiner = Combiner {
        uses: use_counts(function),
        definitions: Definitions::new(function),
        block: BlockId::ENTRY,
    };
    let merges_extremes = function.chip.has(Opcode::Vimnmx3);
    for id in function.block_ids() {
        combiner.block = id;
        let is_mapped = crate::huge::is_huge(&function[id]);
        let Function { blocks, operands, .. } = function;
        pair_products(operands, &mut blocks[id.index()].insts);
        for inst in blocks[id.index()]
            .insts
            .iter_mut()
            .filter(|inst| !inst.is_guarded() && inst.dst_count() == 1)
        {
            let merged = match inst.op {
                Op::Hw(Opcode::Iadd3) if inst.mods == Mods::NONE => combiner.add(operands, inst),
                // Networks of gates this large have been mapped as a whole.
                Op::Hw(Opcode::Lop3) if is_mapped && operands.srcs(inst)[1].is_value() => continue,
                Op::Hw(Opcode::Lop3) => combiner.logic(operands, inst, ZERO),
                Op::Hw(Opcode::Plop3) => combiner
                    .compare_and_logic(operands, inst)
                    .or_else(|| combiner.logic(operands, inst, Operand::TRUE)),
                Op::Hw(Opcode::Vimnmx) if merges_extremes => combiner.extreme(operands, inst),
                Op::Hw(Opcode::Fadd) if inst.mods.has(Sat) => combiner.clamp(operands, inst),
                Op::Hw(Opcode::Isetp | Opcode::Fsetp | Opcode::Dsetp | Opcode::Sel) => None,
                Op::Hw(Opcode::Imad | Opcode::Shf | Opcode::Fadd | Opcode::Fmul | Opcode::Ffma) => {
                    None
                }
                _ => continue,
            };
            if let Some((opcode, mods, srcs)) = merged {
                combiner.recount(operands, inst, &srcs);
                operands.rewrite(inst, opcode, mods, &srcs);
            }
            combiner.definitions.record(operands, *inst, id);
        }
    }
}

/// Computes the two halves of a product at once, where they are asked for close together.
fn pair_products(operands: &mut Operands, insts: &mut [Inst]) {
    const REACH: usize = 16;
    for at in 0..insts.len() {
        let high = insts[at];
        let (true, &[result, a, b, ZERO, ZERO]) = (high.is(Opcode::ImadHi), operands.all(&high))
        else {
            continue;
        };
        let is_low = |other: &usize| {
            let low = &insts[*other];
            low.is(Opcode::Imad)
                && matches!(operands.all(low), &[_, x, y, ZERO] if [x, y] == [a, b] || [y, x] == [a, b])
        };
        let Some(other) = (at.saturating_sub(REACH)..insts.len().min(at + REACH)).find(is_low)
        else {
            continue;
        };
        let results = [operands.dsts(&insts[other])[0], result];
        insts[at.min(other)] =
            operands.make(Opcode::ImadWide, high.mods, &results, &[a, b, ZERO, ZERO], high.origin);
        // With no result, dead-code removal drops it.
        let nothing = [Operand::UNDEF];
        insts[at.max(other)] = operands.make(Op::Copy, Mods::NONE, &nothing, &nothing, high.origin);
    }
}

type Merged = Option<(Op, Mods, Sources)>;

fn merged(op: impl Into<Op>, mods: Mods, srcs: &[Operand]) -> Merged {
    Some((op.into(), mods, srcs.iter().copied().collect()))
}

/// Whether `operand` needs the one place that an instruction has for what is not in a register.
fn takes_slot(operand: &Operand) -> bool {
    matches!(operand.kind, Kind::Imm | Kind::Const | Kind::SharedBase) && *operand != ZERO
}

struct Combiner {
    uses: Vec<u32>,
    definitions: Definitions,
    block: BlockId,
}

impl Combiner {
    /// The definition of `operand`, if it is in this block and has at most `most_uses`.
    fn mergeable(&self, operand: Operand, most_uses: u32) -> Option<Inst> {
        let (inst, block) = self.definitions.located(operand)?;
        (block == self.block && self.uses[operand.data as usize] <= most_uses).then_some(inst)
    }

    /// Updates the use counts for `inst` taking `srcs`.
    fn recount(&mut self, operands: &Operands, inst: &Inst, srcs: &[Operand]) {
        srcs.iter().filter_map(|src| src.value()).for_each(|value| self.uses[value.index()] += 1);
        for &old in operands.srcs(inst).iter().filter(|old| old.is_value()) {
            self.uses[old.data as usize] -= 1;
            if let Some(dead) = self.mergeable(old, 0) {
                operands
                    .srcs(&dead)
                    .iter()
                    .filter_map(|src| src.value())
                    .for_each(|value| self.uses[value.index()] -= 1);
            }
        }
    }

    fn add(&self, operands: &Operands, inst: &Inst) -> Merged {
        let &[first, second, ZERO] = operands.srcs(inst) else { return None };
        let sides = || [(first, second), (second, first)].into_iter();
        let inner = |term, opcode| {
            let inner = self
                .mergeable(term, 1)
                .filter(|inner| inner.is(opcode) && inner.mods == Mods::NONE)?;
            if let &[a, b, ZERO] = operands.srcs(&inner) { Some((a, b)) } else { None }
        };
        let with_product = sides().find_map(|(term, other)| {
            let (a, b) = inner(term, Opcode::Imad)?;
            let b = if term.neg { Operand::imm(b.as_imm()?.wrapping_neg()) } else { b };
            let is_shift = b.as_imm().is_some_and(u32::is_power_of_two);
            (is_shift || !takes_slot(&b) || !takes_slot(&other))
                .then(|| merged(Opcode::Imad, Mods::NONE, &[a, b, other]))?
        });
        // The high word of a funnel shift is what `Lea` adds to.
        let with_shift = || {
            sides().filter(|(term, _)| !term.neg).find_map(|(term, other)| {
                let shift = self.mergeable(term, 1).filter(|shift| shift.is(Opcode::Shf))?;
                let &[low, count, high] = operands.srcs(&shift) else { return None };
                let count = count.as_imm().filter(|count| {
                    (1..32).contains(count) && !takes_slot(&low) && !takes_slot(&high)
                })?;
                let srcs = match shift.mods.without(Wrap) {
                    mods if mods == Mods::of(High) => [low, other, high, Operand::imm(count)],
                    mods if mods == Mods::of(Right) => [low, other, high, Operand::imm(32 - count)],
                    mods if mods == Mods::of(Right).with(High) => {
                        [high, other, ZERO, Operand::imm(32 - count)]
                    }
                    _ => return None,
                };
                merged(Opcode::Lea, Mods::of(High), &srcs)
            })
        };
        let with_sum = || {
            sides().find_map(|(term, other)| {
                let (a, b) = inner(term, Opcode::Iadd3)?;
                let terms = [a.negated_if(term.neg), b.negated_if(term.neg && b != ZERO), other];
                let fits = terms.iter().filter(|term| takes_slot(term)).count() < 2
                    && !terms.iter().all(|term| term.neg);
                fits.then(|| merged(Opcode::Iadd3, Mods::NONE, &terms))?
            })
        };
        // Counting the times that something holds is adding a carry.
        let with_condition = || {
            sides().find_map(|(term, other)| {
                let select = self.mergeable(term, 1).filter(|select| select.is(Opcode::Sel))?;
                let holds = match *operands.srcs(&select) {
                    [ONE, ZERO, holds] => holds,
                    [ZERO, ONE, fails] => fails.negated(),
                    _ => return None,
                };
                let is_plain = !term.neg && !other.neg && other.kind == Kind::Gpr;
                let srcs = [other, ZERO, ZERO, holds];
                (is_plain && self.definitions.age(term) <= CONDITION_REACH)
                    .then(|| merged(Opcode::Iadd3, Mods::of(Extended), &srcs))?
            })
        };
        with_product.or_else(with_sum).or_else(with_shift).or_else(with_condition)
    }

    /// Float arithmetic can clamp its own result to the unit interval.
    fn clamp(&self, operands: &Operands, inst: &Inst) -> Merged {
        let &[clamped, ZERO] = operands.srcs(inst) else { return None };
        let inner = self.mergeable(clamped, 1).filter(|_| clamped.is_bare())?;
        let is_float = matches!(inner.op, Op::Hw(Opcode::Fadd | Opcode::Fmul | Opcode::Ffma));
        (is_float && (inner.mods.has(Ftz) || !inst.mods.has(Ftz)))
            .then(|| merged(inner.op, inner.mods.with(Sat), operands.srcs(&inner)))?
    }

    /// Takes in each source that is logic itself, while there are at most three inputs.
    fn logic(&self, operands: &Operands, inst: &Inst, filler: Operand) -> Merged {
        let mut table = inst.mods.get::<Lut>().0;
        let mut srcs: [Operand; 3] = operands.srcs(inst).try_into().ok()?;
        let is_logic =
            |&src: &Operand| self.mergeable(src, 2).is_some_and(|inner| inner.op == inst.op);
        if !srcs.iter().any(is_logic) {
            return None;
        }
        let mut changed = false;
        // A result with two users is worth taking in: it goes if the other can take it as well.
        for most_uses in [1, 1, 2] {
            for taken in 0..3 {
                let Some(inner) = self
                    .mergeable(srcs[taken], most_uses)
                    .filter(|inner| inner.op == inst.op && inner.src_count() == 3)
                else {
                    continue;
                };
                let mut inputs = Inputs::new(filler);
                let mut table_of = |at: usize| {
                    if at == taken {
                        let table = inputs
                            .table_of_function(inner.mods.get::<Lut>().0, operands.srcs(&inner))?;
                        Some(if srcs[at].neg { !table } else { table })
                    } else {
                        inputs.table_of(srcs[at])
                    }
                };
                let (Some(a), Some(b), Some(c)) = (table_of(0), table_of(1), table_of(2)) else {
                    continue;
                };
                if inputs.operands.iter().filter(|input| takes_slot(input)).count() < 2 {
                    (table, srcs, changed) =
                        (truth_table::compose(table, [a, b, c]), inputs.operands, true);
                }
            }
        }
        changed.then(|| merged(inst.op, Mods::of(Lut(table)), &srcs))?
    }

    /// A comparison can combine its result with another predicate.
    fn compare_and_logic(&self, operands: &Operands, inst: &Inst) -> Merged {
        let &[first, second, Operand::TRUE] = operands.srcs(inst) else { return None };
        let given = inst.mods.get::<Lut>().0;
        let sides =
            [(second, first, truth_table::swap_inputs(given, 0, 1)), (first, second, given)];
        sides.into_iter().filter(|(tested, other, _)| !tested.neg && !other.neg).find_map(
            |(tested, other, table)| {
                let test = self
                    .mergeable(tested, 1)
                    .filter(|test| !test.is(Opcode::Plop3) && test.mods.has(BoolOp::And))?;
                let mut srcs = sources(operands, &test);
                let accumulated = if test.is(Opcode::Dsetp) { 4 } else { 2 };
                let compare: Compare = test.mods.get();
                if srcs.get(accumulated).is_some_and(|&src| src != Operand::TRUE)
                    || matches!(compare, Compare::F | Compare::T)
                {
                    return None;
                }
                let mut choices = (0..12)
                    .map(|choice| (BoolOp::ALL[choice / 4], choice & 1 != 0, choice & 2 != 0));
                let (op, is_inverted, is_other_negated) =
                    choices.find(|&(op, is_inverted, is_other_negated)| {
                        let flip = |input: u8, flipped: bool| if flipped { !input } else { input };
                        let combining =
                            [truth_table::AND, truth_table::OR, truth_table::XOR][op as usize];
                        // The low half of a wide comparison would have to be inverted as well.
                        !(is_inverted && test.mods.has(Extended))
                            && table
                                == truth_table::compose(
                                    combining,
                                    [
                                        flip(INPUTS[0], is_inverted),
                                        flip(INPUTS[1], is_other_negated),
                                        0,
                                    ],
                                )
                    })?;
                srcs.extend((srcs.len() == accumulated).then_some(Operand::TRUE));
                srcs[accumulated] = other.negated_if(is_other_negated);
                let compare =
                    if is_inverted { inverse(compare, test.is(Opcode::Isetp)) } else { compare };
                merged(test.op, test.mods.with(op).with(compare), &srcs)
            },
        )
    }

    /// A minimum or maximum can take a third operand, or add first.
    fn extreme(&self, operands: &Operands, inst: &Inst) -> Merged {
        let &[first, second, is_min] = operands.srcs(inst) else { return None };
        if inst.mods.without(Signed) != Mods::NONE {
            return None;
        }
        [(first, second), (second, first)].into_iter().find_map(|(term, other)| {
            let inner = self.mergeable(term, 1)?;
            let (opcode, a, b) = match (inner.op, operands.srcs(&inner)) {
                (Op::Hw(Opcode::Vimnmx), &[a, b, same])
                    if same == is_min && inner.mods == inst.mods =>
                {
                    (Opcode::Vimnmx3, a, b)
                }
                (Op::Hw(Opcode::Iadd3), &[a, b, ZERO])
                    if inner.mods == Mods::NONE && !a.neg && !b.neg =>
                {
                    (Opcode::Viaddmnmx, a, b)
                }
                _ => return None,
            };
            (![a, other].iter().any(takes_slot))
                .then(|| merged(opcode, inst.mods, &[a, b, other, is_min]))?
        })
    }
}

/// The comparison that holds exactly when `compare` fails.
fn inverse(compare: Compare, is_integer: bool) -> Compare {
    let opposite = Compare::ALL.len() - 1 - compare as usize;
    Compare::ALL[if is_integer { opposite - Compare::Nan as usize } else { opposite }]
}
