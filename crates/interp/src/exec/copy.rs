//! Asynchronous copies of runs of bytes. Each is done at once.

use ptx::{Completion, Flag, Operand, Space, Type};

use super::Step;
use crate::error::{Result, fail};
use crate::memory::{self, little_endian};

const BULK_ALIGN: u32 = 16;

impl Step<'_, '_, '_> {
    pub(super) fn copy_async(&mut self) -> Result {
        let size = self.read(self.operands[2])? as u32;
        let has_rest = self.operands.len() > 3 + usize::from(self.modifiers.has(Flag::CacheHint));
        let is_predicate = |reg| self.thread.frame.function[reg] == Type::Pred;
        let present = match self.operands.get(3).filter(|_| has_rest) {
            None => size,
            Some(&rest @ (Operand::Reg(reg) | Operand::Not(reg))) if is_predicate(reg) => {
                if self.read(rest)? == 0 { size } else { 0 }
            }
            Some(&rest) => self.read(rest)? as u32,
        };
        if present > size {
            fail!(Undefined, "the source has {present} bytes, but the copy only {size}");
        }
        let mut value = 0;
        if present > 0 {
            let (space, address) = self.locate(1, Some(Space::Global), size)?;
            value = little_endian(self.get(space, address, present as usize)?);
        }
        let (space, address) = self.locate(0, Some(Space::Shared), size)?;
        self.put(space, address, size as usize, value)
    }

    /// Writes `data`; with an operation, combines its elements of `ty` with those that are there.
    pub(super) fn deposit(
        &mut self,
        (space, start): (Space, u64),
        data: &[u8],
        ty: Option<Type>,
        flushes: bool,
    ) -> Result {
        let Some(ty) = ty.filter(|_| self.modifiers.operation().is_some()) else {
            self.writable(space, start, data.len())?.copy_from_slice(data);
            return Ok(());
        };
        let size = ty.bytes() as usize;
        for (address, element) in (start..).step_by(size).zip(data.chunks(size)) {
            let old = little_endian(self.get(space, address, size)?);
            let new = self.update(ty, flushes, old, little_endian(element))?;
            self.put(space, address, size, new)?;
        }
        Ok(())
    }

    /// The addresses of the data, `target`, and of the mbarrier, operand `index`, in each block that
    /// a copy goes to. A multicast's mask is the last operand but for a cache policy.
    pub(super) fn receivers(&self, target: u64, index: usize) -> Result<Vec<[u64; 2]>> {
        let both = [target, self.mbarrier_address(index, self.modifiers.space())?];
        if memory::rank_of(both[0]) != memory::rank_of(both[1]) {
            fail!(Undefined, "the data and its mbarrier are in different blocks");
        }
        if !self.modifiers.has(Flag::Multicast) {
            return Ok(vec![both]);
        }
        let from_end = 1 + usize::from(self.modifiers.has(Flag::CacheHint));
        let mask = self.read(self.operands[self.operands.len() - from_end])?;
        let ranks = (0..16).filter(|rank| mask >> rank & 1 != 0);
        Ok(ranks.map(|rank| both.map(|address| memory::in_block(address, rank))).collect())
    }

    /// Sends `data` to the first operand, and tells the mbarrier at operand `index` if there is one.
    fn send(&mut self, data: &[u8], align: u32, index: usize) -> Result {
        let (target, ty) =
            (self.locate(0, self.modifiers.space(), align)?, self.modifiers.types()[0]);
        if self.modifiers.completion() != Some(Completion::Mbarrier) {
            return self.deposit(target, data, ty, false);
        }
        for [target, mbarrier] in self.receivers(target.1, index)? {
            self.deposit((Space::SharedCluster, target), data, ty, false)?;
            self.complete_bytes(mbarrier, data.len())?;
        }
        Ok(())
    }

    /// Also `tensormap.cp_fenceproxy`.
    pub(super) fn copy_bulk(&mut self) -> Result {
        let size = self.read(self.operands[2])? as u32;
        if !size.is_multiple_of(BULK_ALIGN) {
            fail!(Undefined, "copies {size} bytes, which is not a multiple of {BULK_ALIGN}");
        }
        let (space, address) = self.locate(1, self.modifiers.source_space(), BULK_ALIGN)?;
        let data = self.get(space, address, size as usize)?.to_vec();
        self.send(&data, BULK_ALIGN, 3)
    }

    /// `st.async` and `red.async`.
    pub(super) fn store_async(&mut self) -> Result {
        let (size, mut data) = (self.modifiers.ty().bytes() as usize, Vec::new());
        for &source in self.elements(1) {
            data.extend(&self.read(source)?.to_le_bytes()[..size]);
        }
        self.send(&data, data.len() as u32, 2)
    }
}
