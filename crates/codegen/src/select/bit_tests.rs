//! Has a logic instruction say itself whether its result is zero, in place of a comparison.
//!
//! Needs legalised SSA without dead code. What is live between blocks stays the same. Linear.

use ir::{Function, Inst, Kind, Op, Operand, Operands};
use sass::mods::{Compare, Signed};
use sass::{Mods, Opcode};

use super::sources;
use crate::analysis::use_counts;

/// How far before its comparison the logic may be, since its sources then live that much longer.
const REACH: usize = 4;

pub fn fuse_bit_tests(function: &mut Function) {
    let mut candidates = Vec::new();
    for (number, block) in function.blocks.iter().enumerate() {
        let pair =
            |test| Some((number, logic_before(&function.operands, &block.insts, test)?, test));
        candidates.extend((0..block.insts.len()).filter_map(pair));
    }
    if candidates.is_empty() {
        return;
    }
    let uses = use_counts(function);
    let mut invertible_uses = vec![0; function.value_count()];
    for_invertible_uses(function, |used| invertible_uses[used.data as usize] += 1);
    let mut is_inverted = vec![false; function.value_count()];
    let Function { blocks, operands, .. } = function;
    candidates.retain(|&(block, logic, test)| {
        let insts = &mut blocks[block].insts;
        let (logic, test) = (insts[logic], &mut insts[test]);
        let (word, truth) = (operands.dsts(&logic)[0].data as usize, operands.dsts(test)[0]);
        let (is_zero_test, at) = (test.mods.has(Compare::Eq), truth.data as usize);
        if uses[word] != 1 || is_zero_test && invertible_uses[at] != uses[at] {
            return false;
        }
        is_inverted[at] = is_zero_test;
        let (dsts, srcs) = ([Operand::UNDEF, truth], sources(operands, &logic));
        *test = operands.make(Opcode::Lop3, logic.mods, &dsts, &srcs, test.origin);
        true
    });
    candidates.sort_unstable();
    for fused in candidates.chunk_by(|a, b| a.0 == b.0) {
        let (mut gone, mut places) = (fused.iter().map(|pair| pair.1).peekable(), 0..);
        blocks[fused[0].0].insts.retain(|_| gone.next_if_eq(&places.next().unwrap_or(0)).is_none());
    }
    for_invertible_uses(function, |used| used.neg ^= is_inverted[used.data as usize]);
}

/// If the instruction at `test` compares a fresh logic result with zero, where that is made.
fn logic_before(operands: &Operands, insts: &[Inst], test: usize) -> Option<usize> {
    let inst = &insts[test];
    if !inst.is(Opcode::Isetp) || inst.is_guarded() || inst.dst_count() != 1 {
        return None;
    }
    let (&[word, Operand::ZERO] | &[word, Operand::ZERO, Operand::TRUE]) = operands.srcs(inst)
    else {
        return None;
    };
    let is_equality = [Compare::Eq, Compare::Ne].map(Mods::of).contains(&inst.mods.without(Signed));
    if !is_equality || word.kind != Kind::Gpr || operands.dsts(inst)[0].kind != Kind::Pred {
        return None;
    }
    (test.saturating_sub(REACH)..test).rfind(|&at| {
        let logic = &insts[at];
        // A uniform register has its place already, and may be overwritten in between.
        logic.is(Opcode::Lop3)
            && !logic.is_guarded()
            && operands.dsts(logic) == [word]
            && operands.srcs(logic).iter().all(|src| src.kind != Kind::Uniform)
    })
}

/// Visits the uses of predicates that could as well read the opposite.
fn for_invertible_uses(function: &mut Function, mut visit: impl FnMut(&mut Operand)) {
    use Opcode::{Fsetp, Isetp, Plop3, Sel, Vote};
    let Function { blocks, operands, .. } = function;
    for inst in blocks.iter().flat_map(|block| &block.insts) {
        if matches!(inst.op, Op::Branch | Op::Hw(Sel | Plop3 | Vote | Fsetp))
            || inst.is(Isetp) && inst.src_count() == 3
        {
            let srcs = operands.srcs_mut(inst).iter_mut();
            srcs.filter(|src| src.kind == Kind::Pred).for_each(&mut visit);
        }
        if inst.is_guarded() {
            let guard = operands.uses_mut(inst).last_mut();
            guard.filter(|guard| guard.kind == Kind::Pred).map(&mut visit);
        }
    }
}
