//! Merges shared and local accesses of neighbouring words, where their alignment is known.
//!
//! Needs folded addresses. Loads merge at the first of them and stores at the last, and only within
//! a run that nothing else in their memory interrupts. A run is of bounded length, and is sorted.

use arrayvec::ArrayVec;
use ir::{Effect, Function, Inst, Op, Operand, Operands, Space, address};
use sass::mods::Width;
use sass::{Mods, Opcode};

use crate::analysis::KnownZeros;

/// How far an access may move, in instructions: its registers are held that much longer.
const MAX_DISTANCE: usize = 512;

#[derive(Clone, Copy)]
struct Access {
    base: [Operand; 2],
    offset: i32,
    words: i32,
    position: usize,
}

pub fn merge_accesses(function: &mut Function, zeros: &KnownZeros) {
    let Function { blocks, operands, .. } = function;
    for block in blocks {
        for (space, load, store) in
            [(Space::Shared, Opcode::Lds, Opcode::Sts), (Space::Local, Opcode::Ldl, Opcode::Stl)]
        {
            let mut merger = Merger { operands, zeros, run: Vec::new(), merged: Vec::new() };
            for position in 0..block.insts.len() {
                let inst = block.insts[position];
                let access = (inst.is(load) || inst.is(store))
                    .then(|| merger.access(&inst, position))
                    .flatten();
                let Some(first) = merger.run.first() else {
                    merger.run.extend(access);
                    continue;
                };
                let is_load_run = block.insts[first.position].is(load);
                let interrupts = match (merger.operands.effect(&inst), access) {
                    (_, Some(access)) if inst.is(store) && !is_load_run => {
                        merger.run.iter().any(|other| other.may_overlap(&access))
                    }
                    (Effect::Pure | Effect::WarpWide | Effect::ReadOnly, _) => false,
                    (Effect::Load(other), _) => {
                        !is_load_run && (other == space || other == Space::Generic)
                    }
                    (Effect::Store(other), _) => other == space || other == Space::Generic,
                    (Effect::Ordered | Effect::Collective, _) => true,
                };
                if interrupts || (access.is_some() && position - first.position > MAX_DISTANCE) {
                    merger.merge_run(&mut block.insts);
                }
                merger.run.extend(access);
            }
            merger.merge_run(&mut block.insts);
            merger.merged.sort_unstable();
            let mut gone = merger.merged.into_iter().peekable();
            let mut positions = 0..;
            block
                .insts
                .retain(|_| gone.next_if_eq(&positions.next().unwrap_or_default()).is_none());
        }
    }
}

impl Access {
    fn end(&self) -> i32 {
        self.offset + 4 * self.words
    }

    fn may_overlap(&self, other: &Access) -> bool {
        self.base != other.base || (self.offset < other.end() && other.offset < self.end())
    }
}

struct Merger<'a> {
    operands: &'a mut Operands,
    zeros: &'a KnownZeros,
    run: Vec<Access>,
    /// The positions of the accesses that became part of another.
    merged: Vec<usize>,
}

impl Merger<'_> {
    fn access(&self, inst: &Inst, position: usize) -> Option<Access> {
        let words = [Mods::NONE, Mods::of(Width::B64)].iter().position(|&mods| mods == inst.mods)?
            as i32
            + 1;
        let srcs = self.operands.srcs(inst);
        let base = [srcs[address::BASE], srcs[address::HIGH]];
        (!inst.is_guarded()).then_some(Access {
            base,
            offset: srcs[address::OFFSET].data as i32,
            words,
            position,
        })
    }

    fn merge_run(&mut self, insts: &mut [Inst]) {
        let mut run = std::mem::take(&mut self.run);
        run.sort_unstable_by_key(|access| {
            (access.base.map(|word| (word.kind as u8, word.data)), access.offset, access.position)
        });
        let mut rest = &run[..];
        while let [first, ..] = rest {
            let aligned = |bytes: i32| {
                first.offset % bytes == 0
                    && !self.zeros.common(&first.base) & (bytes as u32 - 1) == 0
            };
            let widths = [(16, Width::B128), (8, Width::B64)];
            let found = widths
                .into_iter()
                .filter(|&(bytes, _)| aligned(bytes))
                .find_map(|(bytes, width)| Some((covering(rest, bytes)?, width)));
            let count = found.map_or(1, |(count, _)| count);
            if let Some((2.., width)) = found {
                self.merge(insts, &rest[..count], width);
            }
            rest = &rest[count..];
        }
        run.clear();
        self.run = run;
    }

    fn merge(&mut self, insts: &mut [Inst], parts: &[Access], width: Width) {
        let first = insts[parts[0].position];
        let mut dsts: ArrayVec<Operand, 4> = ArrayVec::new();
        let mut srcs: ArrayVec<Operand, 7> =
            self.operands.srcs(&first)[..address::DATA].iter().copied().collect();
        for part in parts {
            dsts.extend(self.operands.dsts(&insts[part.position]).iter().copied());
            srcs.extend(self.operands.srcs(&insts[part.position])[address::DATA..].iter().copied());
        }
        let positions = || parts.iter().map(|part| part.position);
        let is_load = matches!(first.op, Op::Hw(Opcode::Lds | Opcode::Ldl));
        let kept = if is_load { positions().min() } else { positions().max() }.unwrap_or_default();
        insts[kept] = self.operands.make(first.op, Mods::of(width), &dsts, &srcs, first.origin);
        self.merged.extend(positions().filter(|&position| position != kept));
    }
}

/// How many of the sorted `accesses`, from the first, cover exactly `bytes`.
fn covering(accesses: &[Access], bytes: i32) -> Option<usize> {
    let first = accesses[0];
    let mut end = first.offset;
    let adjacent = accesses.iter().map_while(|access| {
        let follows =
            access.base == first.base && access.offset == end && end < first.offset + bytes;
        end = access.end();
        follows.then_some(end)
    });
    adjacent.zip(1..).find(|&(end, _)| end == first.offset + bytes).map(|(_, count)| count)
}
