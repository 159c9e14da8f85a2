//! Splits 64-bit pseudo-operations into the machine's 32-bit ones.
//!
//! Needs SSA. An addition takes in the shift, product or sum that only it uses. One forward walk.

use ir::{BlockId, File, Function, Inst, Kind, Op, Operand};
use sass::mods::{Extended, High, ShiftType};
use sass::{Mods, Opcode};

use super::{Sources, sources};
use crate::analysis::{Definitions, use_counts};

const ZERO: Operand = Operand::ZERO;
type Pair = [Operand; 2];

fn is_wide(inst: &Inst) -> bool {
    matches!(inst.op, Op::Add64 | Op::Mul64 | Op::Shl64)
}

/// Returns whether there was anything to split.
pub fn expand_wide(function: &mut Function) -> bool {
    if !function.blocks.iter().flat_map(|block| &block.insts).any(is_wide) {
        return false;
    }
    let mut expander = Expander {
        uses: use_counts(function),
        definitions: Definitions::new(function),
        output: Vec::new(),
        origin: 0,
        function,
    };
    for id in expander.function.block_ids() {
        if !expander.function[id].insts.iter().any(is_wide) {
            continue;
        }
        for inst in std::mem::take(&mut expander.function[id].insts) {
            if is_wide(&inst) { expander.expand(inst, id) } else { expander.output.push(inst) }
        }
        expander.function[id].insts = std::mem::take(&mut expander.output);
    }
    true
}

struct Expander<'a> {
    function: &'a mut Function,
    uses: Vec<u32>,
    definitions: Definitions,
    output: Vec<Inst>,
    origin: u32,
}

impl Expander<'_> {
    fn emit(&mut self, opcode: Opcode, mods: Mods, dsts: &[Operand], srcs: &[Operand]) {
        self.output.push(self.function.operands.make(opcode, mods, dsts, srcs, self.origin));
    }

    fn expand(&mut self, inst: Inst, block: BlockId) {
        self.origin = inst.origin;
        let dsts = self.function.operands.dsts(&inst);
        let (result, srcs) = ([dsts[0], dsts[1]], sources(&self.function.operands, &inst));
        let a = [srcs[0], srcs[1]];
        let is_simple = match inst.op {
            Op::Add64 => self.add(result, a, [srcs[2], srcs[3]], block),
            Op::Mul64 => {
                self.multiply_add(result, a, [srcs[2], srcs[3]], [ZERO, ZERO]);
                true
            }
            _ => {
                let wide = Mods::of(ShiftType::U64);
                self.emit(Opcode::Shf, wide.with(High), &[result[1]], &[a[0], srcs[2], a[1]]);
                self.emit(Opcode::Shf, Mods::NONE, &[result[0]], &[a[0], srcs[2], ZERO]);
                true
            }
        };
        if is_simple {
            self.definitions.record(&self.function.operands, inst, block);
        }
    }

    /// The operation and sources behind `pair`, if it is of this block and used just once.
    fn mergeable(&self, pair: Pair, block: BlockId) -> Option<(Op, Sources)> {
        let inst = self.definitions.of_pair(&self.function.operands, pair)?;
        let is_private = pair.iter().all(|word| self.uses[word.data as usize] == 1)
            && self.definitions.located(pair[0])?.1 == block;
        ((is_private || inst.op == Op::Shl64) && !pair[0].neg)
            .then(|| (inst.op, sources(&self.function.operands, &inst)))
    }

    /// Returns false if another operation was taken in.
    fn add(&mut self, result: Pair, a: Pair, b: Pair, block: BlockId) -> bool {
        let carry = self.function.new_value(File::Pred);
        let is_register =
            |pair: &[Operand]| pair.iter().all(|word| word.kind == Kind::Gpr || *word == ZERO);
        for (term, other) in [(b, a), (a, b)].into_iter().filter(|(_, other)| !other[0].neg) {
            match self.mergeable(term, block).as_ref().map(|(op, srcs)| (*op, &srcs[..])) {
                Some((Op::Shl64, &[low, high, count])) if count.data < 32 => {
                    self.emit(
                        Opcode::Lea,
                        Mods::NONE,
                        &[result[0], carry],
                        &[low, other[0], ZERO, count],
                    );
                    self.emit(
                        Opcode::Lea,
                        Mods::of(High).with(Extended),
                        &[result[1]],
                        &[low, other[1], high, count, carry],
                    );
                }
                Some((Op::Mul64, &[x0, x1, y0, y1])) => {
                    self.multiply_add(result, [x0, x1], [y0, y1], other)
                }
                Some((Op::Add64, &[x0, x1, y0, y1]))
                    if is_register(&[x0, x1])
                        && !y0.neg
                        && (is_register(&[y0, y1]) || is_register(&other)) =>
                {
                    let second = self.function.new_value(File::Pred);
                    self.emit(
                        Opcode::Iadd3,
                        Mods::NONE,
                        &[result[0], carry, second],
                        &[x0, y0, other[0]],
                    );
                    self.emit(
                        Opcode::Iadd3,
                        Mods::of(Extended),
                        &[result[1]],
                        &[x1, y1, other[1], carry, second],
                    );
                }
                _ => continue,
            }
            return false;
        }
        self.emit(Opcode::Iadd3, Mods::NONE, &[result[0], carry], &[a[0], b[0], ZERO]);
        self.emit(
            Opcode::Iadd3,
            Mods::of(Extended),
            &[result[1]],
            &[a[1], b[1].negated_if(b[0].neg), ZERO, carry],
        );
        true
    }

    fn multiply_add(&mut self, result: Pair, a: Pair, b: Pair, addend: Pair) {
        let [partial, more] = [(); 2].map(|()| self.function.new_value(File::Gpr));
        self.emit(
            Opcode::ImadWide,
            Mods::NONE,
            &[result[0], partial],
            &[a[0], b[0], addend[0], addend[1]],
        );
        self.emit(Opcode::Imad, Mods::NONE, &[more], &[a[1], b[0], partial]);
        self.emit(Opcode::Imad, Mods::NONE, &[result[1]], &[a[0], b[1], more]);
    }
}
