//! Gives every instruction operands that the machine can encode.
//!
//! Needs SSA without 64-bit pseudo-operations. Sources change places where that lets an immediate
//! or a constant stay in the instruction, and the rest are moved into registers. Guarantees too
//! that `Inst::joined` marks the tuples, that no value has two places in one instruction's tuples,
//! and that phis and old contents are plain values. One forward walk.

use std::collections::BTreeMap;
use std::ops::Range;

use ir::{File, Function, Inst, Kind, Op, Operand, address, product};
use sass::mods::{AtomOp, Bf16, Compare, Extended, Lut, Sparse, SrcType, ZeroFill};
use sass::sm90::{self, Accepts, abi};
use sass::{Mods, Opcode, Swizzle};

use super::{Sources, sources};
use crate::truth_table;

const ZERO: Operand = Operand::ZERO;
/// A constant moved into a register serves again within this many instructions of its last use.
const REUSE_DISTANCE: usize = 48;
const CACHED_MOVES: usize = 8;
/// Past this many words, 64-bit immediates are built in registers: the constant cache is small.
const MAX_POOLED_WORDS: usize = 1024;

pub fn legalize(function: &mut Function) {
    let mut legalizer = Legalizer {
        function,
        output: Vec::new(),
        moves: Vec::new(),
        pool: BTreeMap::new(),
        origin: 0,
    };
    for id in legalizer.function.block_ids() {
        let mut insts = std::mem::take(&mut legalizer.function[id].insts);
        legalizer.moves.clear();
        legalizer.output.reserve(insts.len() + insts.len() / 8);
        insts.drain(..).for_each(|inst| legalizer.visit(inst));
        legalizer.function[id].insts = std::mem::replace(&mut legalizer.output, insts);
    }
    legalizer.origin = 0;
    for id in legalizer.function.block_ids() {
        let mut phis = std::mem::take(&mut legalizer.function[id].phis);
        for phi in &mut phis {
            for (edge, arg) in
                phi.args.iter_mut().enumerate().filter(|(_, arg)| !is_plain_or_unset(**arg))
            {
                *arg = legalizer.fresh_copy(*arg);
                let pred = legalizer.function[id].preds[edge];
                legalizer.function[pred].insts.append(&mut legalizer.output);
            }
        }
        legalizer.function[id].phis = phis;
    }
}

fn is_plain_or_unset(operand: Operand) -> bool {
    operand.is_value() && !operand.neg || operand.kind == Kind::Undef
}

/// Whether a source of one or more words is in registers already, the zero register included.
fn is_in_registers(words: &[Operand]) -> bool {
    let is_zero = |word: &Operand| word.kind == Kind::Undef || word.bare() == ZERO;
    match words {
        [word] => {
            matches!(word.kind, Kind::Gpr | Kind::Pred | Kind::True | Kind::Frame) || is_zero(word)
        }
        _ => words.iter().all(is_zero) || words.iter().any(|word| word.kind == Kind::Gpr),
    }
}

/// Constants that were lately moved into registers.
struct CachedMove {
    contents: [Operand; 2],
    values: [Operand; 2],
    last_use: usize,
}

struct Legalizer<'a> {
    function: &'a mut Function,
    output: Vec<Inst>,
    moves: Vec<CachedMove>,
    /// Where each pooled 64-bit immediate lies in the kernel's bank.
    pool: BTreeMap<[u32; 2], u16>,
    origin: u32,
}

impl Legalizer<'_> {
    fn visit(&mut self, mut inst: Inst) {
        let is_word =
            |operand: &Operand| operand.kind == Kind::Gpr && operand.is_bare() || *operand == ZERO;
        let is_narrow = matches!(
            inst.op,
            Op::Hw(
                Opcode::Lop3
                    | Opcode::Ffma
                    | Opcode::Fadd
                    | Opcode::Fmul
                    | Opcode::Iadd3
                    | Opcode::Imad
            )
        );
        if inst.takes_uniform_sources()
            || is_narrow && self.function.operands.all(&inst).iter().all(is_word)
        {
            return self.output.push(inst);
        }
        self.origin = inst.origin;
        if inst.is_warpgroup_product() {
            return self.visit_product(inst);
        }
        let mut srcs = sources(&self.function.operands, &inst);
        let (op, mods) = match inst.op {
            Op::Copy => copy_form(&mut srcs),
            // Until here, a last source says how many bytes the copy clears.
            Op::Hw(Opcode::Ldgsts) => {
                (inst.op, inst.mods.with_if(srcs.pop() != Some(ZERO), ZeroFill))
            }
            Op::Hw(opcode) => arrange(opcode, inst.mods, &mut srcs),
            _ => (inst.op, inst.mods),
        };
        let first_src = inst.dst_count();
        let mut joined = 0;
        if let Op::Hw(opcode) = op {
            let mods = if inst.addressed_space().is_some() { inst.machine_mods() } else { mods };
            let tuple = match inst.dst_count() {
                _ if inst.takes_handle() => inst.texel_words(),
                0 | 1 => 1,
                _ => sm90::dst_width(opcode, mods, 0).into(),
            };
            let results = join_bits(0..tuple);
            joined = self.place_sources(&inst, opcode, mods, &mut srcs) << first_src | results;
            if inst.is_guarded() {
                joined |= results << (first_src + srcs.len());
            }
        } else if op == Op::Switch {
            self.place_tuple(&mut srcs, 0..2, 0);
            joined = join_bits(0..2);
        } else if inst.is_boundary() {
            let words = srcs.len() - usize::from(op == Op::Call);
            let constants = srcs[..words].iter_mut().filter(|word| !is_plain_or_unset(**word));
            constants.for_each(|word| *word = self.fresh_copy(*word));
        }
        if inst.is_guarded() {
            let guard = self.function.operands.guard(&inst);
            let mut olds: Sources = self.function.operands.olds(&inst).iter().copied().collect();
            olds.iter_mut()
                .filter(|old| !is_plain_or_unset(**old))
                .for_each(|old| *old = self.fresh_copy(*old));
            self.function.operands.clear_guard(&mut inst);
            self.function.operands.rewrite(&mut inst, op, mods, &srcs);
            self.function.operands.set_guard(&mut inst, guard, &olds);
        } else {
            self.function.operands.rewrite(&mut inst, op, mods, &srcs);
        }
        inst.joined = joined;
        self.output.push(inst);
    }

    /// Makes the metadata and each word of A a value of its own. Descriptors may be anything.
    fn visit_product(&mut self, inst: Inst) {
        let mut srcs = sources(&self.function.operands, &inst);
        if srcs.len() > product::A {
            self.place_tuple(&mut srcs, product::A..product::A + 4, 0);
        }
        let metadata = srcs[product::METADATA];
        let mut others = srcs[product::A..].iter().chain(self.function.operands.olds(&inst));
        if inst.mods.has(Sparse) && (!metadata.is_value() || others.any(|&word| word == metadata)) {
            srcs[product::METADATA] = self.fresh_copy(metadata);
        }
        self.function.operands.srcs_mut(&inst).copy_from_slice(&srcs);
        for at in 0..inst.dst_count() {
            let old = self.function.operands.olds(&inst)[at];
            if !is_plain_or_unset(old) {
                self.function.operands.olds_mut(&inst)[at] = self.fresh_copy(old);
            }
        }
        self.output.push(inst);
    }

    /// Returns the bits that join the sources' tuples.
    fn place_sources(
        &mut self,
        inst: &Inst,
        opcode: Opcode,
        mods: Mods,
        srcs: &mut [Operand],
    ) -> u32 {
        let (mut joined, mut at, mut index) = (0, 0, 0);
        if let Some(space) = inst.addressed_space() {
            if space.has_wide_addresses() {
                self.place_tuple(srcs, 0..2, 0);
                joined = join_bits(0..2);
            } else if !is_in_registers(&srcs[..1]) {
                self.move_to_registers(&mut srcs[..1]);
            }
            // Before Hopper, ptxas never gives a compare-and-swap the zero register.
            if opcode == Opcode::Atomg
                && mods.has(AtomOp::Cas)
                && self.function.chip.is_before_hopper()
            {
                let unset = srcs[address::DATA..].iter_mut().filter(|word| !word.is_value());
                unset.for_each(|word| *word = self.fresh_copy(*word));
            }
            (at, index) = (address::DATA, address::DATA);
        } else if inst.takes_handle() {
            return self.place_texture_sources(inst, srcs);
        } else if opcode == Opcode::Ldc {
            self.place_constant_index(srcs);
            return 0;
        } else if opcode == Opcode::Bar
            && srcs.len() > 1
            && srcs[0] == srcs[1]
            && srcs[0] != ZERO
            && srcs[0].as_imm().is_none_or(|packed| packed >> 16 != 0)
        {
            // One register holds both the barrier and the thread count.
            srcs[0] = self.fresh_copy(srcs[0]);
            srcs[1] = srcs[0];
        }
        let mut slot_holder: Option<Range<usize>> = None;
        while at < srcs.len() {
            let words = at..at + sm90::src_width(opcode, mods, index) as usize;
            fold_immediate_signs(opcode, mods, &mut srcs[words.clone()]);
            if !is_in_registers(&srcs[words.clone()]) {
                let accepts = sm90::accepts(opcode, mods, index);
                let is_taken = accepts.shared_slot && slot_holder.is_some();
                // Of two that want the slot, a pair keeps it: it would cost more to move.
                let keeps = (!is_taken || words.len() > slot_holder.as_ref().map_or(0, Range::len))
                    && self.fits(opcode, accepts, &mut srcs[words.clone()]);
                let loser = if keeps && accepts.shared_slot {
                    slot_holder.replace(words.clone())
                } else {
                    (!keeps).then(|| words.clone())
                };
                if let Some(loser) = loser {
                    self.move_to_registers(&mut srcs[loser]);
                }
            }
            if words.len() > 1 && srcs[words.clone()].iter().any(|word| word.is_value()) {
                self.place_tuple(srcs, words.clone(), joined);
                joined |= join_bits(words.clone());
            }
            (at, index) = (words.end, index + 1);
        }
        joined
    }

    /// The zero register means that there are no parameters, so it cannot stand for a zero.
    fn place_texture_sources(&mut self, inst: &Inst, srcs: &mut [Operand]) -> u32 {
        let ([coordinates, parameters, handle], mut joined) = (inst.texture_sources(), 0);
        let is_absent = inst.samples()
            && inst.takes_uniform_handle()
            && srcs[parameters.clone()] == [Operand::UNDEF];
        for tuple in [coordinates, parameters].into_iter().take(if is_absent { 1 } else { 2 }) {
            if tuple.len() > 1 {
                self.place_tuple(srcs, tuple.clone(), joined);
                joined |= join_bits(tuple);
            } else if srcs[tuple.clone()].iter().any(|word| word.kind != Kind::Gpr) {
                self.move_to_registers(&mut srcs[tuple]);
            }
        }
        let is_placed = |word: &Operand| {
            word.kind == Kind::Gpr
                || inst.takes_uniform_handle() && matches!(word.kind, Kind::Const | Kind::Imm)
        };
        if srcs.get(handle.start).is_some_and(|word| !is_placed(word)) {
            self.move_to_registers(&mut srcs[handle.start..=handle.start]);
        }
        joined
    }

    /// Whether a source that is not in registers can be encoded as it is, or from the pool.
    fn fits(&mut self, opcode: Opcode, accepts: Accepts, words: &mut [Operand]) -> bool {
        let is_double =
            matches!(opcode, Opcode::Dadd | Opcode::Dmul | Opcode::Dfma | Opcode::Dsetp);
        match *words {
            [word] => match word.kind {
                Kind::Imm if opcode == Opcode::Warpsync => word.data == u32::MAX,
                Kind::Imm => {
                    word.is_bare() && accepts.imm && u64::from(word.data) >> accepts.imm_bits == 0
                }
                Kind::Const => accepts.constant,
                _ => accepts.uniform,
            },
            [low, high] if low.kind == Kind::Const => {
                accepts.constant
                    && low.data % 8 == 0
                    && high == Operand::new(Kind::Const, low.data + 4)
            }
            [ZERO, high] if is_double && high.kind == Kind::Imm => accepts.imm,
            [low, high] if low.kind == Kind::Imm && high.kind == Kind::Imm && accepts.constant => {
                let Some(offset) = self.pooled([low.data, high.data]) else { return false };
                words[0] = low.replaced_by(Operand::constant(abi::KERNEL_BANK, offset));
                words[1] = Operand::constant(abi::KERNEL_BANK, offset + 4);
                true
            }
            _ => false,
        }
    }

    fn pooled(&mut self, words: [u32; 2]) -> Option<u16> {
        if let Some(&offset) = self.pool.get(&words) {
            return Some(offset);
        }
        if !self.function.has_own_bank() {
            return None;
        }
        let Function { jump_table, constants, .. } = self.function;
        jump_table.resize(jump_table.len().next_multiple_of(2), 0);
        let offset = u16::try_from((jump_table.len() + constants.len()) * 4)
            .ok()
            .filter(|_| constants.len() < MAX_POOLED_WORDS)?;
        constants.extend(words);
        self.pool.insert(words, offset);
        Some(offset)
    }

    fn place_constant_index(&mut self, srcs: &mut [Operand]) {
        let (bank, offset) = srcs[1].bank_and_offset();
        if !is_in_registers(&srcs[..1]) {
            self.move_to_registers(&mut srcs[..1]);
        }
        // Beside an index the offset is signed, so a large one joins the index.
        if srcs[0].is_value() && offset > i16::MAX as u16 {
            srcs[0] = self.emit(
                File::Gpr,
                Opcode::Iadd3.into(),
                Mods::NONE,
                &[srcs[0], Operand::imm(offset.into()), ZERO],
            );
            srcs[1] = Operand::constant(bank, 0);
        }
    }

    /// Makes each word of a tuple a value that has no other place in the tuples that `joined` marks.
    fn place_tuple(&mut self, srcs: &mut [Operand], words: Range<usize>, joined: u32) {
        if !srcs[words.clone()].iter().any(|word| word.is_value()) && words.len() == 2 {
            return self.move_to_registers(&mut srcs[words]);
        }
        let is_same = |first: usize| {
            srcs[words.clone()].iter().zip(&srcs[first..]).all(|(a, b)| a.bare() == b.bare())
        };
        let is_tuple_start = |first: usize| {
            (joined >> first) & ((2 << words.len()) - 1) == join_bits(0..words.len())
        };
        if (0..words.start).any(|first| is_tuple_start(first) && is_same(first)) {
            return;
        }
        for at in words.clone() {
            let word = srcs[at].bare();
            let is_placed = |other: usize| {
                (other >= words.start || joined >> other & 3 != 0) && srcs[other].bare() == word
            };
            if word.kind != Kind::Gpr || (0..at).any(is_placed) {
                srcs[at] = srcs[at].replaced_by(self.fresh_copy(word));
            }
        }
    }

    /// Replaces constants by values that hold them, keeping their modifiers.
    fn move_to_registers(&mut self, words: &mut [Operand]) {
        if words.len() > 2 {
            return words.iter_mut().for_each(|word| *word = self.fresh_copy(*word));
        }
        let contents = [0, 1].map(|at| words.get(at).map_or(Operand::TRUE, |word| word.bare()));
        let now = self.output.len();
        self.moves.retain(|cached| now - cached.last_use <= REUSE_DISTANCE);
        let values = match self.moves.iter().position(|cached| cached.contents == contents) {
            Some(position) => self.moves.remove(position).values,
            None => [0, 1].map(|at| {
                if at < words.len() { self.fresh_copy(contents[at]) } else { Operand::UNDEF }
            }),
        };
        if self.moves.len() == CACHED_MOVES {
            self.moves.remove(0);
        }
        self.moves.push(CachedMove { contents, values, last_use: now });
        words.iter_mut().zip(values).for_each(|(word, value)| *word = word.replaced_by(value));
    }

    fn fresh_copy(&mut self, operand: Operand) -> Operand {
        let mut srcs = Sources::from_iter([operand]);
        let (op, mods) = copy_form(&mut srcs);
        self.emit(if srcs.len() == 1 { File::Gpr } else { File::Pred }, op, mods, &srcs)
    }

    fn emit(&mut self, file: File, op: Op, mods: Mods, srcs: &[Operand]) -> Operand {
        let dst = self.function.new_value(file);
        self.output.push(self.function.operands.make(op, mods, &[dst], srcs, self.origin));
        dst
    }
}

/// The machine's instruction for a copy of `srcs[0]`, whose sources `srcs` become.
fn copy_form(srcs: &mut Sources) -> (Op, Mods) {
    if matches!(srcs[0].kind, Kind::Pred | Kind::True) {
        srcs.extend([Operand::TRUE; 2]);
        (Opcode::Plop3.into(), Mods::of(Lut(truth_table::INPUTS[0])))
    } else {
        (Opcode::Mov.into(), Mods::NONE)
    }
}

fn join_bits(words: Range<usize>) -> u32 {
    (words.start + 1..words.end).fold(0, |bits, at| bits | 1 << at)
}

fn source_width(opcode: Opcode) -> usize {
    if matches!(opcode, Opcode::Dadd | Opcode::Dmul | Opcode::Dfma | Opcode::Dsetp) { 2 } else { 1 }
}

/// Reorders commuting sources so that the first is a register, as the machine requires.
pub fn commute(opcode: Opcode, mut mods: Mods, srcs: &mut Sources) -> Mods {
    use Opcode::*;
    let width = source_width(opcode);
    let is_register =
        |srcs: &Sources, index: usize| is_in_registers(&srcs[index * width..][..width]);
    let swap_first_two = |srcs: &mut Sources| srcs[..2 * width].rotate_left(width);
    match opcode {
        // Only the middle source of these may be other than a register.
        Iadd3 | Lop3 => {
            if let Some(odd) =
                [0, 2].into_iter().find(|&index| !is_register(srcs, index) && is_register(srcs, 1))
            {
                srcs.swap(odd, 1);
                mods = mods.with_if(
                    opcode == Lop3,
                    Lut(truth_table::swap_inputs(mods.get::<Lut>().0, odd, 1)),
                );
            }
            // The first two cannot both be negated.
            if opcode == Iadd3 && srcs[0].neg && srcs[1].neg {
                srcs.swap(0, 2);
            }
        }
        Imad | ImadWide | ImadHi | Fadd | Fmul | Ffma | Dadd | Dmul | Dfma | Hadd2 | Hmul2
        | Hfma2 | Vimnmx | Vimnmx3 | Fmnmx | Sel | Fsel | Isetp | Fsetp | Dsetp
            if !is_register(srcs, 0) && is_register(srcs, 1) =>
        {
            match opcode {
                Sel | Fsel => srcs[2] = srcs[2].negated(),
                Dsetp if matches!(mods.get(), Compare::F | Compare::T) => return mods,
                Isetp | Fsetp | Dsetp => mods = mods.with(mirrored(mods.get())),
                _ => {}
            }
            swap_first_two(srcs);
        }
        _ => {}
    }
    mods
}

/// The form that needs the fewest sources moved into registers.
fn arrange(mut opcode: Opcode, mods: Mods, srcs: &mut Sources) -> (Op, Mods) {
    use Opcode::*;
    let (mods, width) = (commute(opcode, mods, srcs), source_width(opcode));
    let is_register =
        |srcs: &Sources, index: usize| is_in_registers(&srcs[index * width..][..width]);
    if opcode == Imad && mods == Mods::NONE && !is_register(srcs, 2) {
        // A shift has a field of its own, which leaves the slot to the addend.
        if let Some(factor) = srcs[1].as_imm().filter(|factor| factor.is_power_of_two()) {
            *srcs =
                Sources::from_iter([srcs[0], srcs[2], ZERO, Operand::imm(factor.trailing_zeros())]);
            opcode = Lea;
        }
    }
    if matches!(opcode, Fmul | Ffma | Dmul | Dfma | Hmul2 | Hfma2)
        && srcs[width].neg
        && is_register(srcs, 1)
    {
        (srcs[0], srcs[width]) = (srcs[0].negated(), srcs[width].negated());
    }
    (opcode.into(), mods)
}

/// The comparison that means the same with its operands exchanged.
fn mirrored(compare: Compare) -> Compare {
    let bits = compare as usize;
    Compare::ALL[bits & 0b1010 | (bits & 1) << 2 | (bits >> 2) & 1]
}

/// Applies an immediate's modifiers to its bits. The zero register can carry them itself.
fn fold_immediate_signs(opcode: Opcode, mods: Mods, words: &mut [Operand]) {
    use Opcode::*;
    let first = words[0];
    let is_marked =
        first.kind == Kind::Imm && (first.neg || first.abs) && first.swizzle == Swizzle::None;
    if !is_marked || words.iter().any(|word| word.kind != Kind::Imm) || is_in_registers(words) {
        return;
    }
    let last = words.len() - 1;
    let with_sign = |sign: u32| {
        (words[last].data & if first.abs { !sign } else { !0 }) ^ if first.neg { sign } else { 0 }
    };
    let bits = match opcode {
        // It reads the sign from before `abs`, so only a register can hold a negative constant.
        _ if mods.has(sass::mods::XorSign) && with_sign(0x8000_8000) != first.data => return,
        Iadd3 | Imad | Lea if mods.has(Extended) => !first.data,
        Iadd3 | Imad | Lea => first.data.wrapping_neg(),
        Fadd | Fmul | Ffma | Fsetp | Fset | Fmnmx | Fsel | Dadd | Dmul | Dfma | Dsetp => {
            with_sign(1 << 31)
        }
        Mufu | F2i | F2f | Frnd if mods.has(SrcType::F32) && !mods.has(Bf16) => with_sign(1 << 31),
        Hadd2 | Hmul2 | Hfma2 | Hmnmx2 | Hset2 | Hsetp2 => with_sign(0x8000_8000),
        _ => return,
    };
    words[0] = first.bare();
    words[last] = Operand::imm(bits);
}
