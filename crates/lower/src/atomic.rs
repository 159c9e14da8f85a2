//! `atom` and `red`: the machine's own where it has them, and retry loops elsewhere.

use ir::{Operand, address};
use ptx::{Opcode as Ptx, Operation, Semantics, Type};
use sass::mods::{self, AtomOp, AtomType, Bf16};
use sass::{Mods, Opcode};

use crate::address::{Memory, Parts, Place};
use crate::bits::table_of;
use crate::lowerer::{Lowered, Lowerer, Statement};
use crate::memory::{strong, width, with_data};
use crate::moves::MAX_WORDS;
use crate::words::{Pair, Words, ZERO, imm, single};

/// An atomic operation with its operands read.
#[derive(Clone, Copy)]
struct Atomic {
    operation: Operation,
    ty: Type,
    memory: Memory,
    parts: Parts,
    /// The ordering that global and generic accesses take.
    order: Mods,
    /// The words of one value.
    words: usize,
    /// The operand; for `cas`, the value compared and then the new one.
    data: [Operand; MAX_WORDS],
}

impl Atomic {
    fn opcode(&self) -> Opcode {
        match self.memory {
            Memory::Global => Opcode::Atomg,
            Memory::Shared => Opcode::Atoms,
            _ => Opcode::Atom,
        }
    }

    fn data(&self) -> &[Operand] {
        &self.data[..self.words * if self.operation == Operation::Cas { 2 } else { 1 }]
    }

    /// Whether shared memory has the operation too, as global memory has all of a word or more.
    fn suits_shared(&self) -> bool {
        matches!(self.operation, Operation::Cas | Operation::Exch)
            || (self.words == 1 && !self.ty.is_float())
    }

    fn mods(&self) -> Mods {
        self.order.with(atom_op(self.operation)).with(atom_type(
            self.operation,
            self.ty,
            self.words,
        ))
    }
}

/// Whether an atomic may become a loop. It errs towards yes.
pub(crate) fn may_retry(modifiers: &ptx::Modifiers) -> bool {
    let (ty, is_global) = (modifiers.ty(), modifiers.space() == Some(ptx::Space::Global));
    ty.bits() < 32 || !is_global && (ty.is_float() || ty.bits() > 32)
}

pub(crate) fn atom_op(operation: Operation) -> AtomOp {
    match operation {
        Operation::Min => AtomOp::Min,
        Operation::Max => AtomOp::Max,
        Operation::Inc => AtomOp::Inc,
        Operation::Dec => AtomOp::Dec,
        Operation::And => AtomOp::And,
        Operation::Or => AtomOp::Or,
        Operation::Xor => AtomOp::Xor,
        Operation::Exch => AtomOp::Exch,
        Operation::Cas => AtomOp::Cas,
        Operation::Add | Operation::Popc => AtomOp::Add,
    }
}

/// The machine's name for `words` words of `ty`.
pub(crate) fn atom_type(operation: Operation, ty: Type, words: usize) -> AtomType {
    let by_size = |types: [AtomType; 3]| types[words.ilog2() as usize];
    match ty {
        Type::F64 => AtomType::F64,
        Type::F32 => by_size([AtomType::F32, AtomType::F32x2, AtomType::F32x4]),
        Type::F16 | Type::F16x2 => by_size([AtomType::F16x2, AtomType::F16x4, AtomType::F16x8]),
        Type::Bf16 | Type::Bf16x2 => {
            by_size([AtomType::Bf16x2, AtomType::Bf16x4, AtomType::Bf16x8])
        }
        Type::S32 if operation != Operation::Add => AtomType::S32,
        Type::S64 if operation != Operation::Add => AtomType::S64,
        _ => by_size([AtomType::U32, AtomType::U64, AtomType::B128]),
    }
}

impl Lowerer<'_> {
    pub fn atomic(&mut self, s: Statement) -> Lowered {
        let (destination, operands) = match s.opcode {
            Ptx::Atom => (&s.operands[0], &s.operands[1..]),
            _ => (&ptx::Operand::Sink, s.operands),
        };
        let atomic = self.read_atomic(s, operands)?;
        let is_narrow = atomic.ty.bits() * s.modifiers.vector() < 32;
        let is_native = !is_narrow && (atomic.memory == Memory::Global || atomic.suits_shared());
        if !is_native && self.guard != Operand::TRUE {
            return self.branching_around(|this| this.atomic(s));
        }
        let destinations = self.elements(destination);
        let is_read = |operand: &ptx::Operand| matches!(*operand, ptx::Operand::Reg(reg) if self.active.summary.is_read(reg));
        // An acquire must wait for the old value, even if nothing uses it.
        let wants_result = destinations.iter().any(is_read)
            || matches!(s.modifiers.semantics(), Some(Semantics::Acquire | Semantics::AcqRel));
        let mut old = [Operand::UNDEF; 4];
        let old = &mut old[..atomic.words];
        self.release(s.modifiers);
        if is_native && !wants_result {
            self.reduce(&atomic, old);
            return Ok(());
        }
        self.fresh_results(old);
        if is_native {
            self.b.emit_if(
                self.guard,
                atomic.opcode(),
                atomic.mods(),
                old,
                &with_data(atomic.parts, atomic.data()),
            );
        } else if is_narrow {
            self.update_half(&atomic, old[0]);
        } else if atomic.memory == Memory::Shared {
            self.update_shared(&atomic, old);
        } else {
            self.update_generic(&atomic, old);
        }
        self.acquire(s.modifiers);
        self.scatter(destinations, old, 0, atomic.ty);
        Ok(())
    }

    /// `multimem.ld_reduce`.
    pub fn load_reduced(&mut self, s: Statement) -> Lowered {
        let Place::Memory(Memory::Global | Memory::Generic, parts) =
            self.place(s, &s.operands[1])?
        else {
            return Err("A multimem address must be a global one".to_owned());
        };
        let (ty, operation) = (s.modifiers.ty(), s.modifiers.operation().unwrap_or(Operation::Add));
        let mut result = [Operand::UNDEF; 4];
        let result = &mut result[..(ty.bits() * s.modifiers.vector()).div_ceil(32) as usize];
        let is_widened = operation == Operation::Add && s.modifiers.has(ptx::Flag::AccF32);
        let mods = Mods::of(if is_widened { AtomOp::AddInF32 } else { atom_op(operation) })
            .with(atom_type(operation, ty, result.len()))
            .with(mods::Addressing::UniformPlus64);
        self.fresh_results(result);
        self.b.emit_if(self.guard, Opcode::Ldgmc, mods, result, &parts);
        self.acquire(s.modifiers);
        self.scatter(self.elements(&s.operands[0]), result, 0, ty);
        Ok(())
    }

    fn read_atomic(&mut self, s: Statement, operands: &[ptx::Operand]) -> Lowered<Atomic> {
        let (ty, operation) = (s.modifiers.ty(), s.modifiers.operation().unwrap_or(Operation::Add));
        let is_multimem = s.opcode == Ptx::MultimemRed;
        let (memory, parts) = match self.place(s, &operands[0])? {
            Place::Memory(Memory::Generic, parts) if s.modifiers.vector() > 1 || is_multimem => {
                (Memory::Global, parts)
            }
            Place::Memory(memory, parts) if memory != Memory::Local => (memory, parts),
            _ => return Err("An atomic operation needs global or shared memory".to_owned()),
        };
        let words = (ty.bits() * s.modifiers.vector()).div_ceil(32) as usize;
        let mut data = self.gather(self.elements(&operands[1]), ty.bits())?;
        if operation == Operation::Cas {
            let new = self.gather(&operands[2..3], ty.bits())?;
            data[words..2 * words].copy_from_slice(&new[..words]);
        }
        let order = if memory == Memory::Shared {
            Mods::NONE
        } else {
            strong(s.modifiers.scope().unwrap_or(if is_multimem {
                ptx::Scope::Sys
            } else {
                ptx::Scope::Gpu
            }))
        };
        Ok(Atomic { operation, ty, memory, parts, order, words, data })
    }

    /// A native atomic whose result is not wanted.
    fn reduce(&mut self, atomic: &Atomic, dropped: &[Operand]) {
        let sources = with_data(atomic.parts, atomic.data());
        match (atomic.memory, atomic.operation) {
            (Memory::Shared, Operation::Add)
                if atomic.data() == [imm(1)] && self.b.chip() > sass::Chip::Sm75 =>
            {
                self.b.emit_if(
                    self.guard,
                    Opcode::Atoms,
                    Mods::of(AtomOp::PopcInc),
                    dropped,
                    &atomic.parts,
                );
            }
            (Memory::Global, operation)
                if !matches!(operation, Operation::Cas | Operation::Exch) =>
            {
                self.effect(Opcode::Red, atomic.mods(), &sources)
            }
            _ => {
                self.b.emit_if(self.guard, atomic.opcode(), atomic.mods(), dropped, &sources);
            }
        }
    }

    /// What an atomic that shared memory lacks makes of `old`.
    fn updated(&mut self, atomic: &Atomic, old: &[Operand]) -> Pair {
        let b = &mut self.b;
        let (x, y) = ([old[0], old[old.len() - 1]], [atomic.data[0], atomic.data[1]]);
        match (atomic.ty, atomic.operation) {
            (Type::F64, _) => b.wide(Opcode::Dadd, Mods::NONE, &[x[0], x[1], y[0], y[1]]),
            (Type::F32, _) => single(b.word(Opcode::Fadd, Mods::NONE, &[x[0], y[0]])),
            (Type::F16 | Type::F16x2, _) => {
                single(b.word(Opcode::Hadd2, Mods::NONE, &[x[0], y[0]]))
            }
            (Type::Bf16 | Type::Bf16x2, _) => {
                single(b.word(Opcode::Hadd2, Mods::of(Bf16), &[x[0], y[0]]))
            }
            (Type::B16, _) => {
                let [present, expected] = [x[0], y[0]].map(|half| b.extend(half, 16, false));
                let matches = b.equal(present, expected);
                single(b.select(matches, y[1], present))
            }
            (_, Operation::Add) => b.add64(x, y),
            (ty, Operation::Min | Operation::Max) => {
                b.extreme64(atomic.operation == Operation::Min, ty.is_signed(), x, y)
            }
            (_, operation) => [0, 1].map(|i| b.logic(table_of(operation), x[i], y[i], ZERO)),
        }
    }

    /// Reads `old`, and stores what `update` makes of it unless the memory has changed meanwhile.
    fn retry(
        &mut self,
        atomic: &Atomic,
        parts: Parts,
        old: &[Operand],
        update: impl FnOnce(&mut Self) -> Pair,
    ) {
        let (again, done) = (self.b.new_block(), self.b.new_block());
        self.b.function[again].keep_rolled = true;
        self.b.jump(again);
        self.b.continue_in(again);
        let words = old.len();
        let load = atomic.order.with(mods::Order::Strong).with(width(4 * words as u32, false));
        self.b.emit(atomic.memory.load(), load, old, &parts);
        let new = update(self);
        let mut sources = with_data(parts, old);
        sources.extend(new.into_iter().take(words));
        let size = atomic.order.with(if words == 1 { AtomType::U32 } else { AtomType::U64 });
        let outcome = self.b.pair();
        let is_shared = atomic.memory == Memory::Shared;
        let operation = if is_shared { AtomOp::CastSpin } else { AtomOp::Cas };
        self.b.emit(atomic.opcode(), size.with(operation), &outcome[..words], &sources);
        let stored = match *old {
            _ if is_shared => self.b.nonzero(outcome[0]),
            [low, high] => self.b.compare64(mods::Compare::Eq, false, outcome, [low, high]),
            _ => self.b.equal(outcome[0], old[0]),
        };
        self.b.branch(stored, done, again);
        self.b.continue_in(done);
    }

    fn update_shared(&mut self, atomic: &Atomic, old: &[Operand]) {
        self.retry(atomic, atomic.parts, old, |this| this.updated(atomic, old));
    }

    /// Tries the machine's operation, which does nothing unless the address is global.
    fn update_generic(&mut self, atomic: &Atomic, old: &[Operand]) {
        let [refused, local, shared] = [(); 3].map(|()| self.b.new_cold_block());
        let done = self.b.new_block();
        let accepted = self.b.pred();
        let results: sass::ArrayVec<_, 3> = old.iter().copied().chain([accepted]).collect();
        self.b.emit(Opcode::Atom, atomic.mods(), &results, &with_data(atomic.parts, atomic.data()));
        self.b.branch(accepted, done, refused);

        self.b.continue_in(refused);
        let is_local = self.lies_in(mods::Space::Local, atomic.parts);
        self.b.branch(is_local, local, shared);

        self.b.continue_in(local);
        let size = Mods::of(width(4 * old.len() as u32, false));
        self.b.emit(Opcode::Ld, size, old, &atomic.parts);
        let new = self.updated(atomic, old);
        self.effect(Opcode::St, size, &with_data(atomic.parts, &new[..old.len()]));
        self.b.jump(done);

        self.b.continue_in(shared);
        self.update_shared(atomic, old);
        self.b.jump(done);
        self.b.continue_in(done);
    }

    /// Updates 16 bits through the word that holds them.
    fn update_half(&mut self, atomic: &Atomic, old: Operand) {
        let (base, offset) = (
            [atomic.parts[address::BASE], atomic.parts[address::HIGH]],
            atomic.parts[address::OFFSET],
        );
        let [low, high] = match atomic.memory {
            Memory::Shared => [self.b.add(base[0], offset), ZERO],
            _ => self.b.add64(base, Operand::imm64(offset.data as i32 as u64)),
        };
        let parts = [self.b.and(low, imm(!3)), high, ZERO];
        let byte = self.b.and(low, imm(2));
        let shift = self.b.shl(byte, imm(3));
        let mask = self.b.shl(imm(0xffff), shift);
        let word = self.b.gpr();
        self.retry(atomic, parts, &[word], |this| {
            let half = this.b.shr(false, word, shift);
            this.b.copy(old, half);
            let new = this.updated(atomic, &[half])[0];
            let placed = this.b.shl(new, shift);
            single(this.b.merge(placed, mask, word))
        });
    }
}
