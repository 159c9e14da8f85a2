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
    /// `[] <- [count]`. Emits nothing: from here on, the thread has this many registers.
    Limit,
    /// `[slot] <- [register]`.
    Spill,
    /// `[register] <- [slot]`.
    Reload,
    /// `[] <- [p]`. Ends a block: to its first successor if `p` holds, else to its second.
    Branch,
    /// `[] <- [offset0, offset1, start, length]`. Ends a block. If `Absolute`, it goes to the code
    /// offset that was read from those entries of the function's jump table. Otherwise it skips that
    /// many bytes of a ladder of branches, which layout puts after it.
    Switch,
    /// `[d] <- [index]`: one of the function's references, which the loader fills in.
    Address,
    /// `[words] <- []`. Starts a callee. See [`call`](crate::call) for these three.
    Enter,
    /// `[words] <- [words, index]`, where `index` is among the function's call sites.
    Call,
    /// `[] <- [words]`. Ends the one block of a callee that returns.
    Return,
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

/// The most operands of one instruction: those of a warpgroup's widest product.
pub const MAX_OPERANDS: usize = 2 * 128 + crate::product::A + 4;

/// What follows an instruction's sources.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Tail {
    None,
    /// The old content of each destination, and then the guard.
    Guarded,
    /// The old content of each destination.
    Accumulated,
}

/// An instruction. Its operands lie in an [`Operands`] pool: destinations, sources and a tail.
#[derive(Clone, Copy, Debug)]
pub struct Inst {
    pub mods: Mods,
    start: u32,
    /// The byte offset of the PTX statement that this came from.
    pub origin: u32,
    /// Bit `i` is set if operand `i` must take the register after that of operand `i - 1`.
    /// Legalisation fills this in, except where the instruction accumulates.
    pub joined: u32,
    pub op: Op,
    dst_count: u8,
    src_count: u8,
    /// The sources and the tail.
    use_count: u16,
    tail: Tail,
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
        self.tail == Tail::Guarded
    }

    /// Whether this is a warpgroup's product, which reads the old content of its results. Those are
    /// one tuple, as are the old contents and its A.
    pub fn accumulates(&self) -> bool {
        self.tail == Tail::Accumulated
    }

    /// Whether operand `at` is a word of a tuple.
    pub fn is_in_tuple(&self, at: usize) -> bool {
        self.is_joined(at) || self.is_joined(at + 1)
    }

    /// Whether operand `at` must take the register after that of the operand before it.
    pub fn is_joined(&self, at: usize) -> bool {
        if !self.accumulates() {
            return self.joined.unbounded_shr(at as u32) & 1 != 0;
        }
        let (sources, olds) = (self.dst_count(), self.dst_count() + self.src_count());
        let tuples = [0..sources, sources + crate::product::A..olds, olds..olds + sources];
        tuples.iter().any(|tuple| tuple.start < at && at < tuple.end)
    }

    pub fn is_terminator(&self) -> bool {
        matches!(self.op, Op::Branch | Op::Switch | Op::Return)
    }

    pub fn dst_count(&self) -> usize {
        self.dst_count as usize
    }

    pub fn src_count(&self) -> usize {
        self.src_count as usize
    }

    /// The operands as registers hold them: each a tuple, or a word on its own.
    pub fn groups(&self) -> impl Iterator<Item = std::ops::Range<usize>> + use<> {
        let (inst, count) = (*self, self.end() - self.start as usize);
        let rest = move |first: usize| match inst.tail {
            Tail::Accumulated => (first + 1..).take_while(|&at| inst.is_joined(at)).count(),
            _ => inst.joined.unbounded_shr(first as u32 + 1).trailing_ones() as usize,
        };
        let from = move |first: usize| (first < count).then(|| first..first + 1 + rest(first));
        std::iter::successors(from(0), move |group| from(group.end))
    }

    fn srcs_start(&self) -> usize {
        self.start as usize + self.dst_count()
    }

    fn srcs_end(&self) -> usize {
        self.srcs_start() + self.src_count()
    }

    fn end(&self) -> usize {
        self.srcs_start() + self.use_count as usize
    }

    fn set_tail(&mut self, tail: Tail) {
        let length = match tail {
            Tail::None => 0,
            Tail::Guarded => u16::from(self.dst_count) + 1,
            Tail::Accumulated => self.dst_count.into(),
        };
        (self.tail, self.use_count) = (tail, u16::from(self.src_count) + length);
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
            use_count: src_count.into(),
            tail: Tail::None,
            fusable: false,
        }
    }

    /// Makes `inst` run only where `guard` holds; elsewhere its destinations take `olds`.
    pub fn set_guard(&mut self, inst: &mut Inst, guard: Operand, olds: &[Operand]) {
        self.set_accumulator(inst, olds);
        self.0.push(guard);
        inst.set_tail(Tail::Guarded);
    }

    /// Makes `inst` read `olds` from the registers of its destinations.
    pub fn set_accumulator(&mut self, inst: &mut Inst, olds: &[Operand]) {
        debug_assert_eq!(olds.len(), inst.dst_count());
        if inst.srcs_end() != self.0.len() {
            let start = self.0.len() as u32;
            self.0.extend_from_within(inst.start as usize..inst.srcs_end());
            inst.start = start;
        }
        self.0.extend_from_slice(olds);
        inst.set_tail(Tail::Accumulated);
    }

    pub fn clear_guard(&mut self, inst: &mut Inst) {
        if inst.is_guarded() {
            inst.set_tail(Tail::None);
        }
    }

    /// Gives an unguarded `inst` another operation and other sources.
    pub fn rewrite(&mut self, inst: &mut Inst, op: impl Into<Op>, mods: Mods, srcs: &[Operand]) {
        debug_assert_eq!(inst.tail, Tail::None);
        if srcs.len() <= inst.src_count() {
            self.0[inst.srcs_start()..][..srcs.len()].copy_from_slice(srcs);
        } else {
            let start = self.0.len() as u32;
            self.0.extend_from_within(inst.start as usize..inst.srcs_start());
            self.0.extend_from_slice(srcs);
            inst.start = start;
        }
        (inst.op, inst.mods, inst.src_count) = (op.into(), mods, srcs.len() as u8);
        inst.set_tail(Tail::None);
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

    /// What each destination holds where the guard fails, or before it is added to.
    pub fn olds(&self, inst: &Inst) -> &[Operand] {
        &self.0[inst.srcs_end()..inst.end() - inst.is_guarded() as usize]
    }

    pub fn olds_mut(&mut self, inst: &Inst) -> &mut [Operand] {
        &mut self.0[inst.srcs_end()..inst.end() - inst.is_guarded() as usize]
    }

    /// The guard, which for an unguarded instruction always holds.
    pub fn guard(&self, inst: &Inst) -> Operand {
        if inst.is_guarded() { self.0[inst.end() - 1] } else { Operand::new(Kind::True, 0) }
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
