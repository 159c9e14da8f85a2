//! Reads and writes PTX registers.
//!
//! A register gets its values when it is first mentioned. If that is a write, it adopts the result
//! itself, which saves a copy for nearly every instruction; and one that is only ever given a
//! constant becomes that constant.

use ir::{File, Kind, Operand};
use ptx::{RegId, Type};

use crate::lowerer::{Lowered, Lowerer};
use crate::words::{A, B, C, Pair, Words, imm, single};

impl<'a> Lowerer<'a> {
    fn slot(&self, reg: RegId, word: usize) -> usize {
        self.active.summary.first_words[reg.index()] as usize + word
    }

    pub fn word_count(&self, reg: RegId) -> usize {
        self.slot(RegId(reg.0 + 1), 0) - self.slot(reg, 0)
    }

    /// What holds one word of a register.
    #[inline]
    pub fn register(&mut self, reg: RegId, word: usize) -> Operand {
        let slot = self.slot(reg, word);
        if self.active.words[slot].kind == Kind::Undef {
            let file = if self.active.function[reg] == Type::Pred { File::Pred } else { File::Gpr };
            self.active.words[slot] = self.b.function.new_value(file);
            self.first_unclaimed = self.active.words[slot].data + 1;
        }
        self.active.words[slot]
    }

    /// The parts of a vector, pair or list; any other operand is its own only part.
    pub fn elements<'o>(&self, operand: &'o ptx::Operand) -> &'o [ptx::Operand]
    where
        'a: 'o,
    {
        match *operand {
            ptx::Operand::Vector(list) | ptx::Operand::Pair(list) | ptx::Operand::List(list) => {
                self.active.function.elements(list)
            }
            _ => std::slice::from_ref(operand),
        }
    }

    /// One word of a register or an immediate; zero beyond its end.
    #[inline]
    pub fn word_at(&mut self, operand: &ptx::Operand, word: usize) -> Operand {
        match *operand {
            ptx::Operand::Reg(reg) | ptx::Operand::Selected { reg, .. }
                if word < self.word_count(reg) =>
            {
                self.register(reg, word)
            }
            ptx::Operand::Not(reg) if word == 0 => self.register(reg, 0).negated(),
            ptx::Operand::Imm(bits) if word < 2 => imm((bits >> (32 * word)) as u32),
            _ => Operand::ZERO,
        }
    }

    #[inline]
    pub fn word(&mut self, operand: &ptx::Operand) -> Operand {
        self.word_at(operand, 0)
    }

    /// A register or an immediate of up to 64 bits.
    #[inline]
    pub fn source(&mut self, operand: &ptx::Operand) -> Pair {
        [self.word_at(operand, 0), self.word_at(operand, 1)]
    }

    /// As [`Lowerer::source`], where a special register or a variable's address may stand too.
    pub fn any_source(&mut self, operand: &ptx::Operand) -> Lowered<Pair> {
        match *operand {
            ptx::Operand::Special(register) => self.special_register(register),
            ptx::Operand::Address(address) => self.address_of(address),
            ptx::Operand::Function(id) => self.function_address(id),
            _ => Ok(self.source(operand)),
        }
    }

    pub fn predicate(&mut self, operand: &ptx::Operand) -> Operand {
        match *operand {
            ptx::Operand::Imm(bits) => Operand::boolean(bits != 0),
            _ => self.word(operand),
        }
    }

    /// Writes one word of a register, where the guard holds.
    #[inline]
    pub fn write_word(&mut self, reg: RegId, word: usize, value: Operand) {
        let slot = self.slot(reg, word);
        if self.active.words[slot].kind == Kind::Undef {
            if value.is_value() {
                if self.guard == Operand::TRUE
                    && value.data >= self.first_unclaimed
                    && !value.neg
                    && value.is_bare()
                {
                    self.active.words[slot] = value;
                    self.first_unclaimed = value.data + 1;
                    return;
                }
            } else if matches!(value.kind, Kind::Imm | Kind::Const | Kind::True)
                && self.active.summary.is_written_once(reg)
            {
                self.active.words[slot] = value;
                return;
            }
        }
        let home = self.register(reg, word);
        self.assign(home, value);
    }

    /// Gives `home` a new content, where the guard holds.
    pub fn assign(&mut self, home: Operand, value: Operand) {
        if self.guard == Operand::TRUE {
            self.b.copy(home, value);
        } else if home.kind == Kind::Pred {
            let table = sass::Mods::of(sass::mods::Lut(A & C | B & !C));
            self.b.emit(sass::Opcode::Plop3, table, &[home], &[value, home, self.guard]);
        } else {
            self.b.emit(sass::Opcode::Sel, sass::Mods::NONE, &[home], &[value, home, self.guard]);
        }
    }

    /// Writes as many words as the destination has; a sink has none.
    #[inline]
    pub fn write(&mut self, destination: &ptx::Operand, value: Pair) {
        let (ptx::Operand::Reg(reg) | ptx::Operand::Selected { reg, .. }) = *destination else {
            return;
        };
        if self.word_count(reg) == 1 {
            return self.write_word(reg, 0, value[0]);
        }
        let overwritten = value[1].is_value() && value[1] == self.active.words[self.slot(reg, 0)];
        let high = if overwritten { self.snapshot(value[1]) } else { value[1] };
        self.write_word(reg, 0, value[0]);
        self.write_word(reg, 1, high);
    }

    /// Writes a value of type `ty` to a register that may be wider.
    pub fn write_extended(&mut self, destination: &ptx::Operand, [low, high]: Pair, ty: Type) {
        let ptx::Operand::Reg(reg) = *destination else { return };
        if self.active.function[reg].bits() <= ty.bits() {
            return self.write(destination, [low, high]);
        }
        let low = self.b.extend(low, ty.bits(), ty.is_signed());
        self.write_widened(destination, [low, high], ty);
    }

    /// As [`Lowerer::write_extended`], for a value that already fills its words.
    pub fn write_widened(&mut self, destination: &ptx::Operand, value: Pair, ty: Type) {
        let ptx::Operand::Reg(reg) = *destination else { return };
        let widens = ty.bits() < 64 && self.word_count(reg) > 1;
        let value = if widens { self.b.widen(ty.is_signed(), value[0]) } else { value };
        self.write(destination, value);
        for word in 2..self.word_count(reg) {
            self.write_word(reg, word, Operand::ZERO);
        }
    }

    /// Writes `d|p`, or `d` alone.
    pub fn write_both(&mut self, destination: &ptx::Operand, values: [Operand; 2]) {
        let destinations = self.elements(destination);
        if destinations.len() > 1 {
            // The first destination may be the guard.
            self.guard = self.snapshot(self.guard);
        }
        for (destination, value) in destinations.iter().zip(values) {
            self.write(destination, single(value));
        }
    }

    /// The present content of `operand`, safe from later writes.
    pub fn snapshot(&mut self, operand: Operand) -> Operand {
        let Some(value) = operand.value() else { return operand };
        let file = self.b.function.files[value.index()];
        let copy = self.b.function.new_value(file);
        self.b.copy(copy, operand);
        copy
    }

    /// Makes the results of an instruction that carries the guard. Where it fails they hold nothing,
    /// rather than what they held on a loop's last round.
    pub fn fresh_results(&mut self, results: &mut [Operand]) {
        for result in results {
            *result = self.b.gpr();
            if self.guard != Operand::TRUE {
                self.b.copy(*result, Operand::UNDEF);
            }
        }
    }
}
