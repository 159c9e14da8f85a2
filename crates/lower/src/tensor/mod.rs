//! The tensor cores' instructions, and those that move their fragments.
//!
//! In a fragment, lane `4 * group + member` holds one word of row `group` for each tile of eight
//! rows and sixteen bytes. For matrix B, read columns for rows.

mod emulated;
mod mma;
mod warpgroup;
mod wmma;

use ir::Operand;
use ptx::{Flag, Opcode as Ptx};
use sass::mods::Transpose;
use sass::{Mods, Opcode};

use crate::lowerer::{Lowered, Lowerer, Statement};
use crate::memory::{width, with_data};

/// The words that one thread holds of a matrix.
type Fragment = Vec<Operand>;

impl Lowerer<'_> {
    pub fn tensor(&mut self, s: Statement) -> Lowered {
        match s.opcode {
            Ptx::Mma => self.mma(s),
            Ptx::WmmaMma => self.wmma(s),
            Ptx::WmmaLoad => self.wmma_load(s)?,
            Ptx::WmmaStore => self.wmma_store(s)?,
            Ptx::Ldmatrix | Ptx::Stmatrix => self.move_matrices(s)?,
            Ptx::Movmatrix => {
                let word = self.word(&s.operands[1]);
                let moved = self.b.word(Opcode::Movm, Mods::NONE, &[word]);
                self.write_fragment(&s.operands[0], &[moved], 1);
            }
            _ => self.warpgroup(s),
        }
        Ok(())
    }

    fn move_matrices(&mut self, s: Statement) -> Lowered {
        let count = s.modifiers.matrices();
        let mods =
            Mods::of(width(4 * count, false)).with_if(s.modifiers.has(Flag::Trans), Transpose);
        if s.opcode == Ptx::Stmatrix {
            let parts = self.shared_parts(s, &s.operands[0])?;
            let words = self.fragment(&s.operands[1], 1);
            self.effect(Opcode::Stsm, mods, &with_data(parts, &words));
        } else {
            let parts = self.shared_parts(s, &s.operands[1])?;
            let words = self.fresh_fragment(count as usize);
            self.b.emit(Opcode::Ldsm, mods, &words, &parts);
            self.write_fragment(&s.operands[0], &words, 1);
        }
        Ok(())
    }

    /// Reads a vector whose elements have `size` words each.
    fn fragment(&mut self, operand: &ptx::Operand, size: usize) -> Fragment {
        let elements = self.elements(operand);
        (0..elements.len() * size).map(|at| self.word_at(&elements[at / size], at % size)).collect()
    }

    fn fresh_fragment(&mut self, words: usize) -> Fragment {
        (0..words).map(|_| self.b.gpr()).collect()
    }

    /// Writes a vector, repeating `words` if it has room for more.
    fn write_fragment(&mut self, operand: &ptx::Operand, words: &[Operand], size: usize) {
        for (element, words) in self.elements(operand).iter().zip(words.chunks(size).cycle()) {
            self.write(element, [words[0], words[size - 1]]);
        }
    }
}

/// The words in each register of a fragment of `ty`.
fn element_words(ty: ptx::Type) -> usize {
    ty.bits().div_ceil(32) as usize
}
