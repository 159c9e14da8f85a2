//! Moves, packing and unpacking, and conversions between integers.

use ir::{Builder, Operand};
use ptx::{Flag, Type};
use sass::mods::DstType;
use sass::{Mods, Opcode};

use crate::lowerer::{Lowered, Lowerer, Statement};
use crate::words::{Pair, Words, ZERO, imm, low_mask, single};

/// The most words that one instruction moves.
pub(crate) const MAX_WORDS: usize = 8;

impl Lowerer<'_> {
    pub fn mov(&mut self, s: Statement) -> Lowered {
        let ty = s.modifiers.ty();
        let (destination, source) = (&s.operands[0], &s.operands[1]);
        let (destinations, sources) = (self.elements(destination), self.elements(source));
        if s.modifiers.vector() > 1 {
            // The two vectors may share registers.
            let mut values = [single(Operand::UNDEF); MAX_WORDS];
            for (value, source) in values.iter_mut().zip(sources) {
                *value = self.moved(source, ty)?.map(|word| self.snapshot(word));
            }
            for (destination, value) in destinations.iter().zip(values) {
                self.write(destination, value);
            }
        } else if destinations.len() > 1 || sources.len() > 1 || ty == Type::B128 {
            let words = self.gather(sources, ty.bits() / sources.len() as u32)?;
            let part = bits_type(ty.bits() / destinations.len() as u32);
            self.scatter(destinations, &words, 0, part);
        } else {
            let value = self.moved(source, ty)?;
            self.write(destination, value);
        }
        Ok(())
    }

    fn moved(&mut self, source: &ptx::Operand, ty: Type) -> Lowered<Pair> {
        match source {
            ptx::Operand::Imm(_) if ty == Type::Pred => Ok(single(self.predicate(source))),
            _ => self.any_source(source),
        }
    }

    /// Lays sources of `bits` each end to end in words.
    pub fn gather(&mut self, sources: &[ptx::Operand], bits: u32) -> Lowered<[Operand; MAX_WORDS]> {
        let mut words = [Operand::UNDEF; MAX_WORDS];
        if bits < 32 {
            for (word, group) in words.iter_mut().zip(sources.chunks(32 / bits as usize)) {
                let mut parts = [ZERO; 4];
                for (part, source) in parts.iter_mut().zip(group) {
                    *part = self.any_source(source)?[0];
                }
                *word = self.b.pack(&parts[..group.len()], bits);
            }
        } else {
            for (words, source) in words.chunks_mut(bits as usize / 32).zip(sources) {
                let pair = self.any_source(source)?;
                for (i, word) in words.iter_mut().enumerate() {
                    *word = pair.get(i).copied().unwrap_or_else(|| self.word_at(source, i));
                }
            }
        }
        Ok(words)
    }

    /// Writes the values of type `ty` that lie end to end in `words`, from `first_byte` on.
    pub fn scatter(
        &mut self,
        destinations: &[ptx::Operand],
        words: &[Operand],
        first_byte: u32,
        ty: Type,
    ) {
        for (i, destination) in destinations.iter().enumerate() {
            let ptx::Operand::Reg(reg) = *destination else { continue };
            let at = first_byte + i as u32 * ty.bytes();
            let (words, byte) = (&words[at as usize / 4..], at % 4);
            match ty.bits() {
                128 => (0..4).for_each(|word| self.write_word(reg, word, words[word])),
                64 => self.write_widened(destination, [words[0], words[1]], ty),
                _ if byte == 0 => self.write_extended(destination, single(words[0]), ty),
                _ => {
                    let part = self.b.field(words[0], byte, ty.bytes(), ty.is_signed());
                    self.write_widened(destination, single(part), ty);
                }
            }
        }
    }

    pub fn cvt(&mut self, s: Statement) -> Lowered {
        let (to, from) = (s.modifiers.ty(), s.modifiers.source_type());
        let saturates = s.modifiers.has(Flag::Sat);
        let mut value = self.any_source(&s.operands[1])?;
        if to.bits() > from.bits() || saturates {
            value[0] = self.b.extend(value[0], from.bits(), from.is_signed());
        }
        if to.bits() == 64 && from.bits() < 64 {
            value = self.b.widen(from.is_signed(), value[0]);
        }
        if saturates {
            value = clamp(&mut self.b, value, from, to);
            self.write_widened(&s.operands[0], value, to);
        } else {
            self.write_extended(&s.operands[0], value, to);
        }
        Ok(())
    }

    pub fn cvt_pack(&mut self, s: Statement) {
        let ty = s.modifiers.ty();
        let [upper, lower] = [1, 2].map(|i| self.word(&s.operands[i]));
        let rest = s.operands.get(3).map_or(ZERO, |operand| self.word(operand));
        let (b, bits) = (&mut self.b, ty.bits());
        let result = if bits == 8 {
            let mods = Mods::of(if ty.is_signed() { DstType::S8 } else { DstType::U8 });
            b.word(Opcode::I2ip, mods, &[upper, lower, rest])
        } else {
            [upper, lower].into_iter().fold(rest, |packed, part| {
                let (part, shifted) =
                    (b.saturate(part, bits, ty.is_signed()), b.shl(packed, imm(bits)));
                b.merge(part, imm(low_mask(bits)), shifted)
            })
        };
        self.write(&s.operands[0], single(result));
    }
}

fn bits_type(bits: u32) -> Type {
    match bits {
        8 => Type::B8,
        16 => Type::B16,
        32 => Type::B32,
        64 => Type::B64,
        _ => Type::B128,
    }
}

/// The least and greatest values of an integer type.
fn range(ty: Type) -> (i128, i128) {
    let size = 1i128 << ty.bits();
    if ty.is_signed() { (-size / 2, size / 2 - 1) } else { (0, size - 1) }
}

/// Clamps a value of type `from`, already extended, to the range of `to`.
pub(crate) fn clamp(b: &mut Builder, mut value: Pair, from: Type, to: Type) -> Pair {
    let (source, result) = (range(from), range(to));
    for (is_upper, limit, can_exceed) in
        [(false, result.0, source.0 < result.0), (true, result.1, source.1 > result.1)]
    {
        let limit = Operand::imm64(limit as u64);
        if can_exceed && from.bits().max(to.bits()) == 64 {
            value = b.extreme64(is_upper, from.is_signed(), value, limit);
        } else if can_exceed {
            value[0] = b.extreme(is_upper, from.is_signed(), value[0], limit[0]);
        }
    }
    value
}
