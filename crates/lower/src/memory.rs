//! Loads, stores and cache hints.

use ir::{Operand, address};
use ptx::{CacheOp, Flag, Modifiers, Opcode as Ptx, Semantics, Type};
use sass::mods::{self, Eviction, Order, Prefetch, Scope, Width};
use sass::sm90::abi;
use sass::{Mods, Opcode};

use crate::address::{Memory, Parts, Place};
use crate::calls::nth_value;
use crate::lowerer::{Lowered, Lowerer, Statement};
use crate::moves::MAX_WORDS;
use crate::words::{Words, imm, single};

/// The size of the widest access.
const MAX_ACCESS_BYTES: u32 = 16;
/// The cache policy that asks for nothing special.
const NORMAL_POLICY: u64 = 1 << 60;

impl Memory {
    pub fn load(self) -> Opcode {
        match self {
            Memory::Generic => Opcode::Ld,
            Memory::Global => Opcode::Ldg,
            Memory::Shared => Opcode::Lds,
            Memory::Local => Opcode::Ldl,
        }
    }

    pub fn store(self) -> Opcode {
        match self {
            Memory::Generic => Opcode::St,
            Memory::Global => Opcode::Stg,
            Memory::Shared => Opcode::Sts,
            Memory::Local => Opcode::Stl,
        }
    }
}

pub(crate) fn width(bytes: u32, signed: bool) -> Width {
    match (bytes, signed) {
        (1, false) => Width::U8,
        (1, true) => Width::S8,
        (2, false) => Width::U16,
        (2, true) => Width::S16,
        (4, _) => Width::B32,
        (8, _) => Width::B64,
        _ => Width::B128,
    }
}

/// The ordering of an access that other threads of `scope` must see.
pub(crate) fn strong(scope: ptx::Scope) -> Mods {
    Mods::of(Order::Strong).with(match scope {
        ptx::Scope::Cta => Scope::Sm,
        ptx::Scope::Cluster | ptx::Scope::Gpu => Scope::Gpu,
        ptx::Scope::Sys => Scope::Sys,
    })
}

/// The ordering and cache modifiers of a load or store.
fn access_mods(modifiers: &Modifiers, memory: Memory, is_load: bool) -> Mods {
    let is_weak = matches!(modifiers.semantics(), None | Some(Semantics::Weak));
    match memory {
        Memory::Local => return Mods::NONE,
        // The machine has one kind of shared access; the mark is for the optimiser.
        Memory::Shared => return Mods::NONE.with_if(!is_weak, Order::Strong),
        Memory::Global | Memory::Generic => {}
    }
    let order = match modifiers.cache() {
        _ if modifiers.has(Flag::Mmio) => Mods::of(Order::Mmio).with(Scope::Sys),
        _ if !is_weak => strong(modifiers.scope().unwrap_or(ptx::Scope::Sys)),
        _ if modifiers.has(Flag::Nc) && memory == Memory::Global => Mods::of(Order::Constant),
        Some(CacheOp::Cg) => strong(ptx::Scope::Gpu),
        Some(CacheOp::Cv | CacheOp::Wt) => strong(ptx::Scope::Sys),
        _ => Mods::NONE,
    };
    let eviction = match (modifiers.cache(), modifiers.l1_eviction()) {
        (Some(CacheOp::Cs), _) | (_, Some(ptx::Eviction::First)) => Eviction::First,
        (Some(CacheOp::Lu), _) => Eviction::LastUse,
        (_, Some(ptx::Eviction::Last)) => Eviction::Last,
        (_, Some(ptx::Eviction::Unchanged)) => Eviction::Unchanged,
        (_, Some(ptx::Eviction::NoAllocate)) => Eviction::NoAllocate,
        _ => Eviction::Normal,
    };
    order.with(eviction).with_if(is_load && memory == Memory::Global, prefetch_size(modifiers))
}

pub(crate) fn prefetch_size(modifiers: &Modifiers) -> Prefetch {
    match modifiers.prefetch_bytes() {
        Some(64) => Prefetch::B64,
        Some(128) => Prefetch::B128,
        Some(_) => Prefetch::B256,
        None => Prefetch::None,
    }
}

/// The sources of a store or an atomic: the address, then `data`.
pub(crate) fn with_data(
    parts: Parts,
    data: &[Operand],
) -> sass::ArrayVec<Operand, { address::DATA + MAX_WORDS }> {
    parts.iter().chain(data).copied().collect()
}

impl Lowerer<'_> {
    fn access_bytes(&self, s: Statement) -> Lowered<u32> {
        let bytes = s.modifiers.ty().bytes() * s.modifiers.vector();
        if bytes > MAX_ACCESS_BYTES { Err(self.unsupported(s)) } else { Ok(bytes) }
    }

    pub fn load(&mut self, s: Statement) -> Lowered {
        let (ty, bytes) = (s.modifiers.ty(), self.access_bytes(s)?);
        let destinations = self.elements(&s.operands[0]);
        let is_scalar = destinations.len() == 1;
        let width = width(bytes, is_scalar && ty.is_signed());
        let mut words = [Operand::UNDEF; 4];
        let words = &mut words[..width.registers().into()];
        let is_written = match self.place(s, &s.operands[1])? {
            Place::Values { first, offset } => {
                for (i, word) in words.iter_mut().enumerate() {
                    *word = nth_value(first, offset as usize / 4 + i);
                }
                self.scatter(destinations, words, offset % 4, ty);
                true
            }
            Place::Constant { bank, index, offset } => match fixed_offset(index, offset, bytes) {
                Some(offset) => {
                    for (i, word) in words.iter_mut().enumerate() {
                        *word = Operand::constant(bank, offset / 4 * 4 + 4 * i as u16);
                    }
                    self.scatter(destinations, words, u32::from(offset % 4), ty);
                    true
                }
                None => {
                    self.load_constant(words, width, bank, index, offset);
                    false
                }
            },
            Place::Memory(memory, parts) => {
                let in_place =
                    self.guard != Operand::TRUE && self.find_homes(destinations, ty, words);
                if !in_place {
                    self.fresh_results(words);
                }
                let mods = access_mods(s.modifiers, memory, true).with(width);
                self.b.emit_if(self.guard, memory.load(), mods, words, &parts);
                self.acquire(s.modifiers);
                in_place
            }
        };
        match destinations {
            _ if is_written => {}
            [destination] if bytes < 4 => self.write_widened(destination, single(words[0]), ty),
            _ => self.scatter(destinations, words, 0, ty),
        }
        Ok(())
    }

    /// Fills `words` with the destinations' own values, if a load can write straight to them.
    fn find_homes(
        &mut self,
        destinations: &[ptx::Operand],
        ty: Type,
        words: &mut [Operand],
    ) -> bool {
        let count = ty.bits().div_ceil(32) as usize;
        let fits = |(i, destination): (usize, &ptx::Operand)| {
            matches!(*destination, ptx::Operand::Reg(reg) if self.word_count(reg) == count)
                && !destinations[..i].contains(destination)
        };
        if count * destinations.len() != words.len() || !destinations.iter().enumerate().all(fits) {
            return false;
        }
        for (i, word) in words.iter_mut().enumerate() {
            *word = self.word_at(&destinations[i / count], i % count);
        }
        true
    }

    fn load_constant(
        &mut self,
        words: &mut [Operand],
        width: Width,
        bank: u8,
        index: Operand,
        offset: i64,
    ) {
        // The offset field is signed, and must have room for a second piece.
        let (index, offset) = match offset {
            0..0x7ff0 => (index, offset as u16),
            _ => (self.b.add(index, imm(offset as u32)), 0),
        };
        let mods = Mods::of(if width == Width::B128 { Width::B64 } else { width });
        self.fresh_results(words);
        for (i, piece) in words.chunks(2).enumerate() {
            self.b.emit_if(
                self.guard,
                Opcode::Ldc,
                mods,
                piece,
                &[index, Operand::constant(bank, offset + 8 * i as u16)],
            );
        }
    }

    /// The four bytes at any offset among the kernel's parameters.
    pub fn kernel_param_word(&mut self, offset: u32) -> Operand {
        let base = self.context.options.target.param_base(self.context.info.param_bytes());
        let word = |at: u32| Operand::constant(abi::DRIVER_BANK, base + at as u16 / 4 * 4);
        match offset % 4 {
            0 => word(offset),
            byte => self.b.permute(word(offset), word(offset + 4), 0x3210 + 0x1111 * byte),
        }
    }

    pub fn store(&mut self, s: Statement) -> Lowered {
        let bytes = self.access_bytes(s)?;
        let words = self.gather(self.elements(&s.operands[1]), s.modifiers.ty().bits())?;
        let words = &words[..bytes.div_ceil(4) as usize];
        match self.place(s, &s.operands[0])? {
            Place::Memory(memory, parts) => {
                self.release(s.modifiers);
                let mods = access_mods(s.modifiers, memory, false).with(width(bytes, false));
                self.effect(memory.store(), mods, &with_data(parts, words));
            }
            Place::Values { first, offset } => {
                for (i, &word) in words.iter().enumerate() {
                    let home = nth_value(first, offset as usize / 4 + i);
                    let word =
                        if bytes < 4 { self.b.insert(home, word, offset % 4, bytes) } else { word };
                    self.assign(home, word);
                }
            }
            Place::Constant { .. } => {
                return Err("Constants and kernel parameters cannot be written".to_owned());
            }
        }
        Ok(())
    }

    /// Prefetches are made; the other hints change no result, and are dropped.
    pub fn cache_hint(&mut self, s: Statement) -> Lowered {
        if s.opcode == Ptx::Createpolicy {
            self.write(&s.operands[0], Operand::imm64(NORMAL_POLICY));
        } else if s.opcode == Ptx::Prefetch
            && let Place::Memory(Memory::Global | Memory::Generic, parts) =
                self.place(s, &s.operands[0])?
        {
            let level = if s.modifiers.has(Flag::L1) {
                mods::CacheOp::PrefetchL1
            } else {
                mods::CacheOp::PrefetchL2
            };
            self.effect(Opcode::Cctl, Mods::of(level), &parts);
        }
        Ok(())
    }
}

/// The offset of a constant access, if it is known, aligned and within the bank.
fn fixed_offset(index: Operand, offset: i64, bytes: u32) -> Option<u16> {
    let offset = u16::try_from(i64::from(index.as_imm()?).checked_add(offset)?).ok()?;
    let start = u32::from(offset);
    (start.is_multiple_of(bytes.min(4)) && start + bytes <= abi::BANK_BYTES).then_some(offset)
}
