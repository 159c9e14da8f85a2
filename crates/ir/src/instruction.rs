//! Instructions, and the pool that holds their operands.

use sass::{Mods, Opcode};

use crate::{Kind, Operand};

/// An operation: the machine's own, or one that later passes turn into the machine's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// Operands are as [`Opcode`] lists them, with every word of a tuple spelled out (immediates
    /// too) and optional trailing ones left off. Memory accesses start with an [`address`].
    /// A volatile shared or local access carries `Order::Strong`, which emission drops.
    Hw(Opcode),
    /// `[d] <- [a]`, for words or predicates. Only a predicate may be negated.
    Copy,
    /// `[d0, d1] <- [a0, a1, b0, b1]`; `b` may be negated.
    Add64,
    /// `[d0, d1] <- [a0, a1, b0, b1]`: the low 64 bits of the product.
    Mul64,
    /// `[d0, d1] <- [a0, a1, n]`, where `n` is an immediate below 64.
    Shl64,
    /// `[] <- []`. Emits nothing, but no memory access moves across it.
    Fence,
    /// `[slot] <- [register]`.
    Spill,
    /// `[register] <- [slot]`.
    Reload,
    /// `[] <- [p]`. Ends a block: to its first successor if `p` holds, else to its second.
    Branch,
    /// `[] <- [offset0, offset1, start, length]`. Ends a block: to the code offset that was read
    /// from those entries of the function's jump table.
    Switch,
}

impl From<Opcode> for Op {
    fn from(opcode: Opcode) -> Op {
        Op::Hw(opcode)
    }
}

/// Where the parts of an address lie among the sources of a load, store or atomic.
///
/// Emission supplies the memory descriptor. `Ldc` differs: it takes an index and a constant.
pub mod address {
    /// The address, or its low word.
    pub const BASE: usize = 0;
    /// The high word of a global or generic address. For shared and local ones, an addend: zero
    /// or the shared base.
    pub const HIGH: usize = 1;
    /// A signed immediate of at most 24 bits.
    pub const OFFSET: usize = 2;
    /// The first word of the data.
    pub const DATA: usize = 3;

    /// Whether `offset` fits the offset field.
    pub fn fits(offset: i64) -> bool {
        (-(1 << 23)..1 << 23).contains(&offset)
    }
}

/// An instruction. Its operands lie in an [`Operands`] pool: destinations, sources and, when it is
/// guarded, the old content of each destination followed by the guard.
#[derive(Clone, Copy, Debug)]
pub struct Inst {
    pub mods: Mods,
    start: u32,
    /// The byte offset of the PTX statement that this came from.
    pub origin: u32,
    /// Bit `i` is set if operand `i` must take the register after that of operand `i - 1`.
    /// Legalisation fills this in.
    pub joined: u32,
    pub op: Op,
    dst_count: u8,
    src_count: u8,
    guarded: bool,
    /// A float multiply or add that may become part of a fused multiply-add.
    pub fusable: bool,
}

impl Inst {
    pub fn is(&self, opcode: Opcode) -> bool {
        self.op == Op::Hw(opcode)
    }

    /// Tells apart instructions that have operands. It lasts while those are changed in place.
    pub fn identity(&self) -> u32 {
        self.start
    }

    pub fn is_guarded(&self) -> bool {
        self.guarded
    }

    pub fn is_terminator(&self) -> bool {
        matches!(self.op, Op::Branch | Op::Switch)
    }

    pub fn dst_count(&self) -> usize {
        self.dst_count as usize
    }

    pub fn src_count(&self) -> usize {
        self.src_count as usize
    }

    /// The operands as registers hold them: each a tuple, or a word on its own.
    pub fn groups(&self) -> impl Iterator<Item = std::ops::Range<usize>> + use<> {
        let (joined, count) = (self.joined, self.end() - self.start as usize);
        let from = move |first: usize| {
            (first < count)
                .then(|| first..first + 1 + (joined >> first >> 1).trailing_ones() as usize)
        };
        std::iter::successors(from(0), move |group| from(group.end))
    }

    fn srcs_start(&self) -> usize {
        self.start as usize + self.dst_count()
    }

    fn srcs_end(&self) -> usize {
        self.srcs_start() + self.src_count()
    }

    fn end(&self) -> usize {
        self.srcs_end() + if self.guarded { self.dst_count() + 1 } else { 0 }
    }
}

/// The operands of all of a function's instructions. No two instructions share any.
#[derive(Clone, Default)]
pub struct Operands(Vec<Operand>);

impl Operands {
    pub fn reserve(&mut self, additional: usize) {
        self.0.reserve(additional);
    }

    /// Makes an unguarded instruction.
    pub fn make(
        &mut self,
        op: impl Into<Op>,
        mods: Mods,
        dsts: &[Operand],
        srcs: &[Operand],
        origin: u32,
    ) -> Inst {
        let start = self.0.len() as u32;
        self.0.extend_from_slice(dsts);
        self.0.extend_from_slice(srcs);
        let (dst_count, src_count) = (dsts.len() as u8, srcs.len() as u8);
        Inst {
            mods,
            start,
            origin,
            joined: 0,
            op: op.into(),
            dst_count,
            src_count,
            guarded: false,
            fusable: false,
        }
    }

    /// Makes `inst` run only where `guard` holds; elsewhere its destinations take `olds`.
    pub fn set_guard(&mut self, inst: &mut Inst, guard: Operand, olds: &[Operand]) {
        debug_assert_eq!(olds.len(), inst.dst_count());
        if inst.srcs_end() != self.0.len() {
            let start = self.0.len() as u32;
            self.0.extend_from_within(inst.start as usize..inst.srcs_end());
            inst.start = start;
        }
        self.0.extend_from_slice(olds);
        self.0.push(guard);
        inst.guarded = true;
    }

    pub fn clear_guard(&mut self, inst: &mut Inst) {
        inst.guarded = false;
    }

    /// Gives an unguarded `inst` another operation and other sources.
    pub fn rewrite(&mut self, inst: &mut Inst, op: impl Into<Op>, mods: Mods, srcs: &[Operand]) {
        debug_assert!(!inst.guarded);
        if srcs.len() <= inst.src_count() {
            self.0[inst.srcs_start()..][..srcs.len()].copy_from_slice(srcs);
        } else {
            let start = self.0.len() as u32;
            self.0.extend_from_within(inst.start as usize..inst.srcs_start());
            self.0.extend_from_slice(srcs);
            inst.start = start;
        }
        (inst.op, inst.mods, inst.src_count) = (op.into(), mods, srcs.len() as u8);
    }

    /// A copy of `inst` with operands of its own.
    pub fn duplicate(&mut self, inst: &Inst) -> Inst {
        let start = self.0.len() as u32;
        self.0.extend_from_within(inst.start as usize..inst.end());
        Inst { start, ..*inst }
    }

    /// A copy in this pool of `inst`, whose operands are in `other`.
    pub fn adopt(&mut self, other: &Operands, inst: &Inst) -> Inst {
        let start = self.0.len() as u32;
        self.0.extend_from_slice(other.all(inst));
        Inst { start, ..*inst }
    }

    pub fn all(&self, inst: &Inst) -> &[Operand] {
        &self.0[inst.start as usize..inst.end()]
    }

    pub fn all_mut(&mut self, inst: &Inst) -> &mut [Operand] {
        &mut self.0[inst.start as usize..inst.end()]
    }

    pub fn dsts(&self, inst: &Inst) -> &[Operand] {
        &self.0[inst.start as usize..inst.srcs_start()]
    }

    pub fn dsts_mut(&mut self, inst: &Inst) -> &mut [Operand] {
        &mut self.0[inst.start as usize..inst.srcs_start()]
    }

    pub fn srcs(&self, inst: &Inst) -> &[Operand] {
        &self.0[inst.srcs_start()..inst.srcs_end()]
    }

    pub fn srcs_mut(&mut self, inst: &Inst) -> &mut [Operand] {
        &mut self.0[inst.srcs_start()..inst.srcs_end()]
    }

    /// Everything read: sources, old contents and guard.
    pub fn uses(&self, inst: &Inst) -> &[Operand] {
        &self.0[inst.srcs_start()..inst.end()]
    }

    pub fn uses_mut(&mut self, inst: &Inst) -> &mut [Operand] {
        &mut self.0[inst.srcs_start()..inst.end()]
    }

    /// What each destination holds where the guard fails; empty without a guard.
    pub fn olds(&self, inst: &Inst) -> &[Operand] {
        &self.0[inst.srcs_end()..inst.end() - inst.guarded as usize]
    }

    /// The guard, which for an unguarded instruction always holds.
    pub fn guard(&self, inst: &Inst) -> Operand {
        if inst.guarded { self.0[inst.end() - 1] } else { Operand::new(Kind::True, 0) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_stay_small() {
        assert_eq!(size_of::<Inst>(), 32);
        assert_eq!(size_of::<Operand>(), 8);
    }
}
