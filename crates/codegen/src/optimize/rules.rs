//! Rewrites that pay however often their operands are used: identities, constants, canonical forms.
//!
//! In canonical form values come before constants and immediates, unused sources are zero, and a
//! left shift by an immediate is a multiplication.

use arrayvec::ArrayVec;
use ir::{Inst, Kind, Op, Operand};
use sass::mods::{
    Bf16, BoolOp, Compare, Extended, Ftz, High, Lut, MufuOp, PrmtMode, Right, Round, ShiftType,
    Signed, SrcType, Wrap,
};
use sass::{Mods, Opcode, Swizzle};

use super::evaluate::{compare, evaluate};
use super::simplify::Simplifier;
use crate::truth_table::{self, INPUTS, Inputs};

pub enum Rewrite {
    None,
    Changed,
    /// The instruction goes, and these stand for its results.
    Results([Operand; 2]),
}

const ZERO: Operand = Operand::ZERO;

fn result(operand: Operand) -> Rewrite {
    Rewrite::Results([operand, Operand::UNDEF])
}

/// Sorts operands into canonical order.
fn rank(operand: &Operand) -> (u8, u32) {
    match operand.kind {
        Kind::Imm => (2, 0),
        Kind::Const | Kind::SharedBase => (1, operand.data),
        _ => (0, operand.data),
    }
}

fn imm64(pair: [Operand; 2]) -> Option<u64> {
    let bits = u64::from(pair[0].bare().as_imm()?) | u64::from(pair[1].as_imm()?) << 32;
    Some(if pair[0].neg { bits.wrapping_neg() } else { bits })
}

impl Simplifier<'_> {
    /// Applies at most one rule to a pure, unguarded instruction.
    pub fn rewrite(&mut self, inst: &mut Inst) -> Rewrite {
        use Opcode::*;
        // A texture access with gradients has the most sources.
        let srcs: ArrayVec<Operand, 10> =
            self.function.operands.srcs(inst).iter().copied().collect();
        if let Some(bits) = evaluate(inst, &srcs) {
            return Rewrite::Results(Operand::imm64(bits));
        }
        let is_plain = inst.dst_count() == 1 && !inst.mods.has(Extended);
        match (inst.op, &srcs[..]) {
            (Op::Copy | Op::Hw(Mov), &[src]) => result(src),
            (Op::Add64, &[a0, a1, b0, b1]) => self.add64(inst, [a0, a1], [b0, b1]),
            (Op::Mul64, &[a0, a1, b0, b1]) => self.multiply64(inst, [a0, a1], [b0, b1]),
            (Op::Shl64, &[a0, a1, count]) => self.shift64(inst, [a0, a1], count.data),
            (Op::Hw(Iadd3), &[a, b, c]) if is_plain => self.add(inst, [a, b, c]),
            (Op::Hw(Iadd3), &[a, ZERO, ZERO] | &[ZERO, a, ZERO])
                if inst.dst_count() == 2 && inst.mods == Mods::NONE && a.is_bare() =>
            {
                Rewrite::Results([a, Operand::FALSE])
            }
            (Op::Hw(Iadd3), &[a, b, ZERO, Operand::FALSE])
                if inst.mods == Mods::of(Extended) && a.is_bare() && b.is_bare() =>
            {
                self.change(inst, Iadd3, Mods::NONE, &[a, b, ZERO])
            }
            (Op::Hw(Imad), &[a, b, c]) if is_plain => self.multiply_add(inst, a, b, c),
            (Op::Hw(ImadWide), &[a, b, low, high])
                if inst.dst_count() == 2
                    && !inst.mods.has(Extended)
                    && !low.neg
                    && [a, b].contains(&ZERO) =>
            {
                Rewrite::Results([low, high])
            }
            (Op::Hw(Lop3), &[_, _, _]) if is_plain => self.logic(inst, &srcs, ZERO),
            (Op::Hw(Plop3), &[_, _, _]) if is_plain => self.logic(inst, &srcs, Operand::TRUE),
            (Op::Hw(Shf), &[low, count, high]) => self.shift(inst, low, count, high),
            (Op::Hw(Prmt), &[a, selector, b]) if inst.mods.has(PrmtMode::Index) => {
                self.permute(inst, a, selector, b)
            }
            (Op::Hw(Sel), &[a, b, condition]) => self.select(inst, a, b, condition),
            (Op::Hw(Isetp), _) if inst.dst_count() == 1 => self.compare(inst, &srcs),
            (Op::Hw(Ldc), &[index, base]) => self.load_constant(inst, index, base),
            (Op::Hw(Fadd | Fmul | Ffma | Fsetp | Fset | Fmnmx), _) => {
                self.absorb_signs(inst, Fadd, 1)
            }
            (Op::Hw(Mufu), _) if matches!(inst.mods.get(), MufuOp::Rcp64h | MufuOp::Rsq64h) => {
                Rewrite::None
            }
            (Op::Hw(F2i), &[src]) if inst.mods.has(SrcType::F32) => self.round_once(inst, src),
            (Op::Hw(Mufu | F2f | Frnd), _) if inst.mods.has(SrcType::F32) => {
                self.absorb_signs(inst, Fadd, 1)
            }
            (Op::Hw(Hadd2 | Hmul2 | Hfma2 | Hmnmx2 | Hset2 | Hsetp2), _) => {
                self.absorb_halves(inst);
                self.absorb_signs(inst, Hadd2, 1)
            }
            (Op::Hw(Hadd2F32), _) => {
                self.absorb_halves(inst);
                Rewrite::None
            }
            (Op::Hw(Dadd | Dmul | Dfma | Dsetp), _) => self.absorb_signs(inst, Dadd, 2),
            _ => Rewrite::None,
        }
    }

    fn change(
        &mut self,
        inst: &mut Inst,
        op: impl Into<Op>,
        mods: Mods,
        srcs: &[Operand],
    ) -> Rewrite {
        let op = op.into();
        if (inst.op, inst.mods) == (op, mods) && self.function.operands.srcs(inst) == srcs {
            return Rewrite::None;
        }
        self.function.operands.rewrite(inst, op, mods, srcs);
        Rewrite::Changed
    }

    /// The modifiers and sources of the plain three-source `opcode` that defines `operand`.
    fn defined_by(&self, operand: Operand, opcode: Opcode) -> Option<(Mods, [Operand; 3])> {
        let inst =
            self.definitions.of(operand).filter(|inst| inst.is(opcode) && inst.dst_count() == 1)?;
        Some((inst.mods, self.function.operands.srcs(&inst).try_into().ok()?))
    }

    fn add(&mut self, inst: &mut Inst, srcs: [Operand; 3]) -> Rewrite {
        let has_imm = srcs.iter().any(|src| src.kind == Kind::Imm && src.data != 0);
        let mut terms: ArrayVec<Operand, 3> = ArrayVec::new();
        let mut constant = 0u32;
        for src in srcs {
            // Constants gather on the outside of an address, where they become its offset.
            let (term, addend) = match self.defined_by(src, Opcode::Iadd3) {
                Some((_, [inner, addend, ZERO]))
                    if addend.kind == Kind::Imm
                        && (has_imm || addend == ZERO || self.is_rooted(src)) =>
                {
                    (inner.negated_if(src.neg), addend.data)
                }
                _ if src.kind == Kind::Imm => (ZERO, src.data),
                _ => (src, 0),
            };
            constant = constant.wrapping_add(if src.neg { addend.wrapping_neg() } else { addend });
            if let Some(opposite) = terms.iter().position(|&other| other == term.negated()) {
                terms.remove(opposite);
            } else if term != ZERO {
                terms.push(term);
            }
        }
        terms.sort_unstable_by_key(rank);
        if terms.len() == 3 && terms.iter().all(|term| term.neg) {
            return Rewrite::None;
        }
        if constant != 0
            && (terms.len() == 3
                || (terms.len() == 2 && terms.iter().any(|&term| self.is_rooted(term))))
        {
            let srcs = [terms[0], terms[1], terms.get(2).copied().unwrap_or(ZERO)];
            let sum = self.compute(Opcode::Iadd3, Mods::NONE, &srcs, inst.origin);
            terms = ArrayVec::from_iter([sum]);
        }
        terms.extend((constant != 0).then_some(Operand::imm(constant)));
        match terms[..] {
            [] => result(ZERO),
            [only] if !only.neg => result(only),
            _ => self.change(
                inst,
                Opcode::Iadd3,
                Mods::NONE,
                &[0, 1, 2].map(|at| terms.get(at).copied().unwrap_or(ZERO)),
            ),
        }
    }

    fn multiply_add(&mut self, inst: &mut Inst, a: Operand, b: Operand, c: Operand) -> Rewrite {
        let (a, b) = if rank(&a) > rank(&b) { (b, a) } else { (a, b) };
        let mut sum =
            |this: &mut Self, term| this.change(inst, Opcode::Iadd3, Mods::NONE, &[term, c, ZERO]);
        match (a.as_imm(), b.as_imm()) {
            (Some(a), Some(b)) => return sum(self, Operand::imm(a.wrapping_mul(b))),
            (_, Some(0)) => return sum(self, ZERO),
            (_, Some(1)) => return sum(self, a),
            (_, Some(u32::MAX)) => return sum(self, a.negated()),
            _ => {}
        }
        if let (Some(outer), Some((_, [inner, factor, ZERO]))) =
            (b.as_imm(), self.defined_by(a, Opcode::Imad))
            && let Some(factor) = factor.as_imm()
        {
            return self.change(
                inst,
                Opcode::Imad,
                Mods::NONE,
                &[inner, Operand::imm(outer.wrapping_mul(factor)), c],
            );
        }
        if self.is_rooted(c) {
            let product = self.compute(Opcode::Imad, Mods::NONE, &[a, b, ZERO], inst.origin);
            return self.change(inst, Opcode::Iadd3, Mods::NONE, &[product, c, ZERO]);
        }
        self.change(inst, Opcode::Imad, Mods::NONE, &[a, b, c])
    }

    /// `filler` is the neutral source: zero for words, true for predicates.
    fn logic(&mut self, inst: &mut Inst, srcs: &[Operand], filler: Operand) -> Rewrite {
        let given = inst.mods.get::<Lut>().0;
        let is_input =
            |at: usize| srcs[at].is_value() && !srcs[at].neg && truth_table::depends_on(given, at);
        let is_last_settled = if srcs[2] == filler {
            !truth_table::depends_on(given, 2)
        } else {
            is_input(2) && srcs[1].data < srcs[2].data
        };
        if is_input(0)
            && is_input(1)
            && srcs[0].data < srcs[1].data
            && is_last_settled
            && self.zeros.of(srcs[0]) == 0
        {
            return Rewrite::None;
        }
        let mut inputs = Inputs::new(filler);
        let mut sorted: [(Operand, usize); 3] = [0, 1, 2].map(|at| (srcs[at], at));
        sorted.sort_unstable_by_key(|(src, _)| rank(src));
        let mut tables = [0; 3];
        for (src, at) in sorted.into_iter().filter(|&(_, at)| truth_table::depends_on(given, at)) {
            tables[at] = inputs.table_of(src).unwrap_or_default();
        }
        let table = truth_table::compose(given, tables);
        let [a, b, _] = inputs.operands;
        let is_word = filler == ZERO;
        match table {
            0 => result(if is_word { ZERO } else { Operand::FALSE }),
            0xff => result(if is_word { Operand::imm(u32::MAX) } else { Operand::TRUE }),
            _ if table == INPUTS[0] => result(a),
            _ if table == !INPUTS[0] && !is_word => result(a.negated()),
            truth_table::AND
                if is_word && b.kind == Kind::Imm && b.data | self.zeros.of(a) == u32::MAX =>
            {
                result(a)
            }
            truth_table::AND if is_word && self.zeros.of(a) | self.zeros.of(b) == u32::MAX => {
                result(ZERO)
            }
            truth_table::AND if is_word && b.kind == Kind::Imm => self.mask(inst, a, b.data),
            _ => self.change(inst, inst.op, Mods::of(Lut(table)), &inputs.operands),
        }
    }

    fn mask(&mut self, inst: &mut Inst, a: Operand, mask: u32) -> Rewrite {
        let and = Mods::of(Lut(truth_table::AND));
        if let Some((mods, [inner, other, _])) = self.defined_by(a, Opcode::Lop3)
            && let (true, Some(other)) = (mods == and, other.as_imm())
        {
            return self.change(
                inst,
                Opcode::Lop3,
                and,
                &[inner, Operand::imm(mask & other), ZERO],
            );
        }
        // A field of whole bytes is one permutation, rather than a shift and a mask.
        if let (0xff | 0xffff, Some((source, selector))) = (mask, self.as_byte_moves(a)) {
            let selector =
                if mask == 0xff { selector & 0xf | 0x4440 } else { selector & 0xff | 0x4400 };
            return self.change(
                inst,
                Opcode::Prmt,
                Mods::NONE,
                &[source, Operand::imm(selector), ZERO],
            );
        }
        self.change(inst, Opcode::Lop3, and, &[a, Operand::imm(mask), ZERO])
    }

    /// `operand` as a permutation of the bytes of one word and of zero.
    fn as_byte_moves(&self, operand: Operand) -> Option<(Operand, u32)> {
        let inst = self.definitions.of(operand)?;
        let is_logical_right = inst.mods == Mods::of(Right).with(High);
        match (inst.op, self.function.operands.srcs(&inst)) {
            (Op::Hw(Opcode::Prmt), &[source, selector, ZERO]) if inst.mods == Mods::NONE => {
                Some((source, selector.as_imm()?))
            }
            (Op::Hw(Opcode::Shf), &[ZERO, count, source]) if is_logical_right => {
                match count.as_imm()? {
                    count @ (8 | 16 | 24) => Some((source, 0x0444_3210 >> (count / 2) & 0xffff)),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    fn permute(&mut self, inst: &mut Inst, a: Operand, selector: Operand, b: Operand) -> Rewrite {
        let Some(selector) = selector.as_imm() else { return Rewrite::None };
        let stays = |byte: u32| {
            let (nibble, zeros) = (selector >> (4 * byte) & 15, self.zeros.of(a));
            let is_zero_here = zeros >> (8 * byte) & 0xff == 0xff;
            nibble == byte
                || (is_zero_here
                    && super::permute(!zeros, selector, !self.zeros.of(b)) >> (8 * byte) & 0xff
                        == 0)
        };
        if (0..4).all(stays) {
            return result(a);
        }
        // Trace each byte to the word that it first came from.
        let mut words: ArrayVec<Operand, 4> = ArrayVec::new();
        let mut traced = 0;
        for shift in [0, 4, 8, 12] {
            let nibble = selector >> shift & 15;
            let (mut word, mut byte) = (if nibble & 4 == 0 { a } else { b }, nibble & 0xb);
            if let Some((source, inner)) = self.as_byte_moves(word) {
                let inner = inner >> (4 * (byte & 3)) & 15;
                (word, byte) = (if inner & 4 == 0 { source } else { ZERO }, inner & 0xb | byte & 8);
            }
            if word == ZERO {
                byte = 0;
            }
            let position = words.iter().position(|&known| known == word).unwrap_or_else(|| {
                words.push(word);
                words.len() - 1
            });
            traced |= (byte | (position as u32 & 1) << 2) << shift;
        }
        match words[..] {
            [only] if traced == 0x3210 => result(only),
            [only] => {
                self.change(inst, Opcode::Prmt, Mods::NONE, &[only, Operand::imm(traced), ZERO])
            }
            [ZERO, other] => self.change(
                inst,
                Opcode::Prmt,
                Mods::NONE,
                &[other, Operand::imm(traced ^ 0x4444), ZERO],
            ),
            [first, second] => {
                self.change(inst, Opcode::Prmt, Mods::NONE, &[first, Operand::imm(traced), second])
            }
            _ => Rewrite::None,
        }
    }

    fn shift(&mut self, inst: &mut Inst, low: Operand, count: Operand, high: Operand) -> Rewrite {
        let Some(count @ 0..32) = count.as_imm() else { return Rewrite::None };
        let mods = inst.mods;
        match (mods.has(Right), mods.has(High)) {
            (_, is_high) if count == 0 => result(if is_high { high } else { low }),
            (false, false) => {
                self.change(inst, Opcode::Imad, Mods::NONE, &[low, Operand::imm(1 << count), ZERO])
            }
            (true, true) => {
                let is_signed = matches!(mods.get(), ShiftType::S32 | ShiftType::S64)
                    && self.zeros.of(high) >> 31 == 0;
                if !is_signed && !self.zeros.of(high) >> count == 0 {
                    return result(ZERO);
                }
                let kind = if is_signed { ShiftType::S32 } else { ShiftType::U32 };
                self.change(
                    inst,
                    Opcode::Shf,
                    mods.without(Wrap).with(kind),
                    &[ZERO, Operand::imm(count), high],
                )
            }
            _ => Rewrite::None,
        }
    }

    fn select(&mut self, inst: &mut Inst, a: Operand, b: Operand, condition: Operand) -> Rewrite {
        match condition.as_boolean() {
            Some(holds) => result(if holds { a } else { b }),
            None if a == b || b == Operand::UNDEF => result(a),
            None if a == Operand::UNDEF => result(b),
            None if condition.neg => {
                self.change(inst, Opcode::Sel, inst.mods, &[b, a, condition.negated()])
            }
            None => {
                let side = |operand, at: usize| match self.defined_by(operand, Opcode::Sel) {
                    Some((_, inner)) if inner[2] == condition => inner[at],
                    _ => operand,
                };
                let srcs = [side(a, 0), side(b, 1), condition];
                self.change(inst, Opcode::Sel, inst.mods, &srcs)
            }
        }
    }

    fn compare(&mut self, inst: &mut Inst, srcs: &[Operand]) -> Rewrite {
        let (a, b, mods) = (srcs[0], srcs[1], inst.mods);
        if !mods.has(BoolOp::And)
            || srcs.get(2).is_some_and(|&accumulated| accumulated != Operand::TRUE)
        {
            return Rewrite::None;
        }
        if mods.has(Extended) {
            return if a == b && !matches!(mods.get(), Compare::F | Compare::T) {
                result(srcs[3])
            } else {
                Rewrite::None
            };
        }
        let Some(b) = b.as_imm() else { return Rewrite::None };
        if let Some(a) = a.as_imm() {
            return result(Operand::boolean(compare(mods, a, b)));
        }
        if let Some((conditions, [inside, outside])) =
            self.as_choice(a, |word| compare(mods, word, b))
        {
            let table = if outside { !0x80 } else { 0x80 };
            return match conditions {
                _ if inside == outside => result(Operand::boolean(inside)),
                [only, Operand::TRUE, _] => result(only.negated_if(outside)),
                _ => self.change(inst, Opcode::Plop3, Mods::of(Lut(table)), &conditions),
            };
        }
        // An order that holds, or fails, at both ends of the value's range does so throughout.
        let largest = !self.zeros.of(a);
        let is_order = !matches!(mods.get(), Compare::Eq | Compare::Ne)
            && (largest >> 31 == 0 || !mods.has(Signed));
        if is_order && compare(mods, 0, b) == compare(mods, largest, b) {
            return result(Operand::boolean(compare(mods, 0, b)));
        }
        Rewrite::None
    }

    /// Where `word` is chosen among constants by a short chain of selects, what `test` says of it:
    /// one thing if all the conditions hold, and another otherwise.
    fn as_choice(
        &self,
        mut word: Operand,
        test: impl Fn(u32) -> bool,
    ) -> Option<([Operand; 3], [bool; 2])> {
        let (mut conditions, mut outside) = ([Operand::TRUE; 3], None);
        for at in 0..conditions.len() {
            let (_, [a, b, condition]) = self.defined_by(word, Opcode::Sel)?;
            let (inner, other, goes_on) = match b.as_imm() {
                Some(other)
                    if a.as_imm().is_none()
                        || outside.is_none_or(|outside| outside == test(other)) =>
                {
                    (a, other, condition)
                }
                _ => (b, a.as_imm()?, condition.negated()),
            };
            if *outside.get_or_insert(test(other)) != test(other) {
                return None;
            }
            (word, conditions[at]) = (inner, goes_on);
            if let Some(inside) = word.as_imm() {
                return Some((conditions, [test(inside), test(other)]));
            }
        }
        None
    }

    fn load_constant(&mut self, inst: &Inst, index: Operand, base: Operand) -> Rewrite {
        let (bank, offset) = base.bank_and_offset();
        let bytes = u32::from(inst.mods.get::<sass::mods::Width>().bytes());
        match index.as_imm().map(|index| index.wrapping_add(offset.into())) {
            Some(at @ 0..0xfff8) if bytes >= 4 && at % bytes == 0 => {
                Rewrite::Results([0, 4].map(|word| Operand::constant(bank, at as u16 + word)))
            }
            _ => Rewrite::None,
        }
    }

    /// The word that `pair` extends, and whether by its sign.
    fn as_extension(&self, pair: [Operand; 2]) -> Option<(Operand, bool)> {
        let sign_bits = Mods::of(Right).with(High).with(ShiftType::S32);
        let is_sign = match (pair[0].as_imm(), self.defined_by(pair[1], Opcode::Shf)) {
            (Some(low), _) => low >> 31 == 1 && pair[1] == Operand::imm(u32::MAX),
            (_, definition) => definition == Some((sign_bits, [ZERO, Operand::imm(31), pair[0]])),
        };
        (!pair[0].neg && (is_sign || pair[1] == ZERO)).then_some((pair[0], is_sign))
    }

    fn add64(&mut self, inst: &mut Inst, a: [Operand; 2], b: [Operand; 2]) -> Rewrite {
        let (a, b) = if imm64(a).is_some() && !b[0].neg { (b, a) } else { (a, b) };
        let operands = &self.function.operands;
        if let Some(addend) = imm64(b) {
            let inner = self.definitions.of_pair(operands, a).filter(|inner| inner.op == Op::Add64);
            let (base, addend) = match inner.map(|inner| operands.srcs(&inner)) {
                Some(&[a0, a1, b0, b1]) => imm64([b0, b1])
                    .map_or((a, addend), |more| ([a0, a1], addend.wrapping_add(more))),
                _ => (a, addend),
            };
            let [low, high] = Operand::imm64(addend);
            let cannot_carry = (!self.zeros.of(base[0])).checked_add(low.data).is_some();
            return if addend == 0 {
                Rewrite::Results(base)
            } else if let Some(upper) = base[1].as_imm().filter(|_| cannot_carry) {
                let sum =
                    self.compute(Opcode::Iadd3, Mods::NONE, &[base[0], low, ZERO], inst.origin);
                Rewrite::Results([sum, Operand::imm(upper.wrapping_add(high.data))])
            } else {
                self.change(inst, Op::Add64, Mods::NONE, &[base[0], base[1], low, high])
            };
        }
        if b[0].neg {
            return Rewrite::None;
        }
        if let Some(words) = [(a, b), (b, a)]
            .into_iter()
            .find_map(|(shifted, rest)| self.add_below_shift(shifted, rest, inst.origin))
        {
            return Rewrite::Results(words);
        }
        let operands = &self.function.operands;
        for (scaled, other) in [(b, a), (a, b)] {
            if let Some(product) =
                self.definitions.of_pair(operands, scaled).filter(|inst| inst.is(Opcode::ImadWide))
                && let &[x, y, ZERO, ZERO] = operands.srcs(&product)
            {
                return self.change(
                    inst,
                    Opcode::ImadWide,
                    product.mods,
                    &[x, y, other[0], other[1]],
                );
            }
        }
        for (extended, other) in [(b, a), (a, b)] {
            if let Some((word, true)) = self.as_extension(extended) {
                return self.change(
                    inst,
                    Opcode::ImadWide,
                    Mods::of(Signed),
                    &[word, Operand::imm(1), other[0], other[1]],
                );
            }
        }
        Rewrite::None
    }

    /// A sum whose `rest` fits in the low bits that a shift has cleared, so that nothing carries.
    /// Compilers write 64-bit rotations so.
    fn add_below_shift(
        &mut self,
        shifted: [Operand; 2],
        rest: [Operand; 2],
        origin: u32,
    ) -> Option<[Operand; 2]> {
        if shifted[0].neg || rest[0].neg {
            return None;
        }
        if shifted[0] == ZERO {
            let high =
                self.compute(Opcode::Iadd3, Mods::NONE, &[shifted[1], rest[1], ZERO], origin);
            return Some([rest[0], high]);
        }
        let operands = &self.function.operands;
        let shift = self.definitions.of_pair(operands, shifted).filter(|it| it.op == Op::Shl64)?;
        let &[low, high, count] = operands.srcs(&shift) else { return None };
        if rest[1] != ZERO || count.data >= 32 || !self.zeros.of(rest[0]) >> count.data != 0 {
            return None;
        }
        let funnel = Mods::of(ShiftType::U64).with(High);
        Some([
            self.compute(
                Opcode::Imad,
                Mods::NONE,
                &[low, Operand::imm(1 << count.data), rest[0]],
                origin,
            ),
            self.compute(Opcode::Shf, funnel, &[low, count, high], origin),
        ])
    }

    fn multiply64(&mut self, inst: &mut Inst, a: [Operand; 2], b: [Operand; 2]) -> Rewrite {
        let (a, b) = if imm64(a).is_some() { (b, a) } else { (a, b) };
        if let (Some((x, x_signed)), Some((y, y_signed))) =
            (self.as_extension(a), self.as_extension(b))
        {
            let is_signed = x_signed || y_signed;
            let suits = |word, signed| signed == is_signed || self.zeros.of(word) >> 31 == 1;
            if suits(x, x_signed) && suits(y, y_signed) {
                return self.change(
                    inst,
                    Opcode::ImadWide,
                    Mods::NONE.with_if(is_signed, Signed),
                    &[x, y, ZERO, ZERO],
                );
            }
        }
        match imm64(b) {
            Some(0) => Rewrite::Results([ZERO, ZERO]),
            Some(factor) if factor.is_power_of_two() => self.change(
                inst,
                Op::Shl64,
                Mods::NONE,
                &[a[0], a[1], Operand::imm(factor.trailing_zeros())],
            ),
            _ => Rewrite::None,
        }
    }

    fn shift64(&mut self, inst: &mut Inst, a: [Operand; 2], count: u32) -> Rewrite {
        match (count, self.as_extension(a)) {
            (0, _) => Rewrite::Results(a),
            (32.., _) => {
                let high = self.compute(
                    Opcode::Imad,
                    Mods::NONE,
                    &[a[0], Operand::imm(1 << (count - 32)), ZERO],
                    inst.origin,
                );
                Rewrite::Results([ZERO, high])
            }
            (1..=30, Some((word, is_signed))) => self.change(
                inst,
                Opcode::ImadWide,
                Mods::NONE.with_if(is_signed, Signed),
                &[word, Operand::imm(1 << count), ZERO, ZERO],
            ),
            _ => Rewrite::None,
        }
    }

    /// Reads a half straight from the word that it was moved out of.
    fn absorb_halves(&mut self, inst: &Inst) {
        for index in 0..inst.src_count() {
            let src = self.function.operands.srcs(inst)[index];
            let Some((source, selector)) =
                self.as_byte_moves(src).filter(|(source, _)| source.is_value())
            else {
                continue;
            };
            let swizzle = match (src.swizzle, selector & 0xff, selector >> 8) {
                (Swizzle::H0H0, 0x10, _)
                | (Swizzle::H1H1, _, 0x10)
                | (Swizzle::None, 0x10, 0x10) => Swizzle::H0H0,
                (Swizzle::H0H0, 0x32, _)
                | (Swizzle::H1H1, _, 0x32)
                | (Swizzle::None, 0x32, 0x32) => Swizzle::H1H1,
                _ => continue,
            };
            self.function.operands.srcs_mut(inst)[index] =
                src.replaced_by(source).swizzled(swizzle);
        }
    }

    /// `(int)floorf(x)` is one conversion: rounding a whole number again changes nothing.
    fn round_once(&mut self, inst: &mut Inst, src: Operand) -> Rewrite {
        let can_flush = inst.dst_count() == 1;
        let inner = self.definitions.of(src).filter(|it| {
            it.is(Opcode::Frnd) && it.mods.has(SrcType::F32) && (can_flush || !it.mods.has(Ftz))
        });
        let Some(inner) = inner.filter(|_| src.is_bare()) else {
            return self.absorb_signs(inst, Opcode::Fadd, 1);
        };
        let mods = inst.mods.with(inner.mods.get::<Round>()).without(Ftz);
        let src = self.function.operands.srcs(&inner)[0];
        self.change(inst, Opcode::F2i, mods.with_if(inner.mods.has(Ftz), Ftz), &[src])
    }

    /// Turns sources that are float negations or absolute values into modifiers. Those are written
    /// as `add` of a negative zero, on operands of `width` words.
    fn absorb_signs(&mut self, inst: &Inst, add: Opcode, width: usize) -> Rewrite {
        let Op::Hw(opcode) = inst.op else { return Rewrite::None };
        // It reads the signs in the registers, whatever the modifiers.
        if inst.mods.has(sass::mods::XorSign) {
            return Rewrite::None;
        }
        let format = Mods::NONE.with_if(add == Opcode::Hadd2 && inst.mods.has(Bf16), Bf16);
        for index in 0..inst.src_count() / width {
            let operands = &self.function.operands;
            let words = &operands.srcs(inst)[index * width..][..width];
            let Some(inner) =
                self.definitions.of(words[0]).filter(|inner| inner.is(add) && inner.mods == format)
            else {
                continue;
            };
            let (value, addend) = operands.srcs(&inner).split_at(width);
            let is_sign_change = addend[0].swizzled(Swizzle::None) == ZERO.negated()
                && addend[1..].iter().all(|&word| word == ZERO);
            if !is_sign_change
                || !words.iter().map(|word| word.bare()).eq(operands.dsts(&inner).iter().copied())
            {
                continue;
            }
            let first =
                if words[0].abs { value[0].absolute() } else { value[0] }.negated_if(words[0].neg);
            let accepts = sass::sm90::accepts(opcode, inst.mods, index);
            let is_same_part = words[0].swizzle == Swizzle::None
                || (words[0].swizzle, first.swizzle) == (Swizzle::H0H0, Swizzle::H0H0);
            if is_same_part && (accepts.neg || !first.neg) && (accepts.abs || !first.abs) {
                let last = value[width - 1];
                let words = &mut self.function.operands.srcs_mut(inst)[index * width..][..width];
                words[width - 1] = last;
                words[0] = first;
            }
        }
        Rewrite::None
    }
}
