//! Asynchronous copies of runs of bytes.

use sass::Opcode;
use sass::mods::{AtomOp, AtomType, Ftz, Multicast, Route, SharedUniform, Width, ZeroFill};

use super::Step;
use super::memory::{read, update, write};
use crate::error::{Result, fail};
use crate::mbarrier::Signal;
use crate::memory::Place;
use crate::registers::{has_lane, lanes_of};
use crate::shared::{Access, Ticket, in_block, rank_of};

/// A bulk copy moves multiples of this many bytes, between addresses that are multiples too.
const GRAIN: usize = 16;

/// How a copy combines what it brings with what is there.
#[derive(Clone, Copy)]
pub struct Reduction {
    pub operation: AtomOp,
    pub kind: AtomType,
    pub ftz: bool,
}

/// Stores `data`, or reduces it into `target`.
pub fn deposit(target: &mut [u8], data: &[u8], reduction: Option<Reduction>) {
    let Some(Reduction { operation, kind, ftz }) = reduction else {
        return target.copy_from_slice(data);
    };
    let size = 4 * usize::from(kind.registers());
    for (old, new) in target.chunks_mut(size).zip(data.chunks(size)) {
        write(old, update(operation, kind, ftz, read(old), read(new), 0));
    }
}

impl Step<'_> {
    /// Waits until at most `allowed` groups of each kind hold the scoreboards in `mask`.
    pub(super) fn await_groups(&mut self, mask: u8, allowed: usize) {
        if mask != 0 {
            self.warp.copies.wait(mask, allowed, self.shared);
            self.warp.bulk_stores.wait(mask, allowed, self.shared);
        }
    }

    pub(super) fn depbar(&mut self) {
        for (mask, allowed) in crate::latency::explicit_waits(self.instruction) {
            self.await_groups(mask, allowed.into());
        }
    }

    /// Memory has no caches here, so only the operands matter.
    pub(super) fn prefetch(&mut self) {
        let (opcode, mods) = (self.instruction.opcode, self.instruction.mods);
        for index in 0..self.instruction.srcs.len() {
            (0..sass::sm90::src_width(opcode, mods, index))
                .for_each(|word| _ = self.word(index, word));
        }
    }

    pub(super) fn ldgsts(&mut self) -> Result {
        self.require_descriptor()?;
        let (sources, size) = (self.addresses(), usize::from(self.get::<Width>().bytes()));
        let uniform = if self.has(SharedUniform) { self.raw(1)[0] } else { 0 };
        let (targets, offset) = (self.raw(3), self.raw(4)[0].wrapping_add(uniform));
        let (reading, ticket) = (self.predicate(5), self.shared.start(self.pc));
        self.warp.copies.add(ticket);
        for lane in lanes_of(self.lanes()) {
            let mut data = [0; 16];
            if has_lane(reading, lane) {
                let cleared = sources[lane] as usize % size;
                if cleared != 0 && !self.has(ZeroFill) {
                    let address = sources[lane];
                    fail!(Memory, "lane {lane}: address {address:#x} is not a multiple of {size}");
                }
                let source = self.global.bytes(sources[lane] - cleared as u64, size - cleared)?;
                data[..source.len()].copy_from_slice(source);
            }
            let target = targets[lane].wrapping_add(offset);
            self.require_own_block(target)?;
            self.bytes(lane, Place::Shared(target), size, Access::WriteLater(ticket))?
                .copy_from_slice(&data[..size]);
        }
        Ok(())
    }

    /// Tells an mbarrier, once it is waited for, that `size` bytes have reached `target`.
    pub(super) fn announce(
        &mut self,
        [target, mbarrier]: [u32; 2],
        size: usize,
        ticket: Ticket,
    ) -> Result {
        if rank_of(target) != rank_of(mbarrier) {
            fail!(Memory, "the mbarrier at {mbarrier:#x} is not in the block of {target:#x}");
        }
        let signal = Signal { bytes: -(size as i64), ..Signal::default() };
        self.shared.signal_later(mbarrier, signal, vec![ticket])
    }

    /// The addresses of data and mbarrier in each block that a copy goes to. The high half of
    /// source 2 is a multicast's mask.
    pub(super) fn destinations(&mut self) -> Vec<[u32; 2]> {
        let (addresses, mask) = ([0, 1].map(|word| self.word(0, word)[0]), self.raw(2)[0] >> 16);
        if !self.has(Multicast) {
            return vec![addresses];
        }
        lanes_of(mask).map(|rank| addresses.map(|a| in_block(a, rank as u32))).collect()
    }

    fn reduction(&self) -> Option<Reduction> {
        let reduces = matches!(self.instruction.opcode, Opcode::Redas | Opcode::Ublkred);
        reduces.then(|| Reduction { operation: self.get(), kind: self.get(), ftz: self.has(Ftz) })
    }

    /// `STAS` and `REDAS`.
    pub(super) fn store_remotely(&mut self) -> Result {
        let reduction = self.reduction();
        let registers = reduction.map_or(self.get::<Width>().registers(), |r| r.kind.registers());
        let (targets, mbarriers, values) =
            (self.offsets(), self.word(0, 1), self.tuple(3, registers));
        let size = 4 * usize::from(registers);
        for lane in lanes_of(self.lanes()) {
            let ticket = self.shared.start(self.pc);
            let place = Place::Shared(targets[lane]);
            let target = self.bytes(lane, place, size, Access::WriteLater(ticket))?;
            deposit(target, &values[lane].to_le_bytes()[..size], reduction);
            self.announce([targets[lane], mbarriers[lane]], size, ticket)?;
        }
        Ok(())
    }

    fn bulk_bytes(&mut self, place: Place, size: usize, access: Access) -> Result<&mut [u8]> {
        self.bytes(self.first_lane(), place, GRAIN, access)?;
        match place {
            Place::Global(address) => self.global.bytes(address, size),
            Place::Shared(address) | Place::Local(address) => {
                self.shared.bytes(address, size, access)
            }
        }
    }

    /// `UBLKCP` and `UBLKRED`.
    pub(super) fn bulk_copy(&mut self) -> Result {
        let (route, reduction) = (self.get(), self.reduction());
        let size = GRAIN * usize::from(self.raw(2)[0] as u16);
        self.raw64(3);
        if size == 0 {
            return Ok(());
        }
        let source = match route {
            Route::GlobalToShared => Place::Global(self.raw64(1)[0]),
            _ => {
                let address = self.raw(1)[0];
                self.require_own_block(address)?;
                Place::Shared(address)
            }
        };
        let reader = self.shared.start(self.pc);
        let data = self.bulk_bytes(source, size, Access::ReadLater(reader))?.to_vec();
        if route == Route::SharedToGlobal {
            self.warp.bulk_stores.add(reader);
            let target = Place::Global(self.raw64(0)[0]);
            deposit(self.bulk_bytes(target, size, Access::Write)?, &data, reduction);
            return Ok(());
        }
        for addresses in self.destinations() {
            let ticket = if self.has(Multicast) { self.shared.start(self.pc) } else { reader };
            let target = Place::Shared(addresses[0]);
            deposit(self.bulk_bytes(target, size, Access::WriteLater(ticket))?, &data, reduction);
            self.announce(addresses, size, ticket)?;
        }
        Ok(())
    }
}
