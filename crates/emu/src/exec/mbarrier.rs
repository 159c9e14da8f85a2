//! The instructions that work on mbarriers.

use sass::mods::{Arrival, NoComplete, NoResult, OptOut, Transaction};

use super::{Flow, Step};
use crate::error::{Result, fail};
use crate::mbarrier::{Mbarrier, Signal};
use crate::registers::{Lanes, garbage, has_lane, lanes_of, lanes_where};

/// So many failed tests with no change to any mbarrier are taken for a deadlock.
const MOST_IDLE_TESTS: u32 = 100_000;

impl Step<'_> {
    /// The addresses of mbarriers that must be in the executing block.
    fn own_mbarriers(&mut self) -> Result<Lanes> {
        let addresses = self.offsets();
        lanes_of(self.lanes()).try_for_each(|lane| self.require_own_block(addresses[lane]))?;
        Ok(addresses)
    }

    pub(super) fn mbarrier_exchange(&mut self) -> Result {
        let (address, new) = (self.own_mbarriers()?[self.first_lane()], self.raw64(3)[0]);
        let old = self.shared.update(address, |_| Ok(new))?;
        self.set_wide(true, |_| old);
        Ok(())
    }

    pub(super) fn mbarrier_invalidate(&mut self) -> Result {
        let addresses = self.own_mbarriers()?;
        for lane in lanes_of(self.lanes()) {
            self.shared.update(addresses[lane], |_| Ok(garbage(lane).into()))?;
        }
        Ok(())
    }

    pub(super) fn mbarrier_arrive(&mut self) -> Result {
        let addresses = if self.has(NoResult) { self.offsets() } else { self.own_mbarriers()? };
        let (counts, mut states) = (self.raw(3), [0; 32]);
        for lane in lanes_of(self.lanes()) {
            let count = counts[lane];
            let (arrivals, bytes) = match self.get() {
                Arrival::A1tr => (1, count.into()),
                Arrival::A1t0 => (1, 0),
                Arrival::A0t1 => (0, 1),
                Arrival::A0tr => (0, count.into()),
                Arrival::A0tx => (0, -i64::from(count)),
                Arrival::Art0 => (count, 0),
            };
            let signal = Signal { bytes, drops: self.has(OptOut), arrivals };
            states[lane] = self.shared.signal(addresses[lane], signal)?;
        }
        // Threads that share an mbarrier get one state; `.TMASK` tells them who they are.
        let (lanes, gives_mask) = (self.lanes(), self.has(NoComplete));
        self.set_wide(true, |lane| {
            let peers = lanes_where(lanes, |other| addresses[other] == addresses[lane]);
            let state = states[peers.trailing_zeros() as usize];
            if gives_mask { state >> 32 << 32 | u64::from(peers) } else { state }
        });
        Ok(())
    }

    /// The first test of a phase that waits for asynchronous work fails.
    pub(super) fn mbarrier_test(&mut self) -> Result<Flow> {
        let (addresses, parities, mut waiting) = (self.own_mbarriers()?, self.raw(3), 0);
        for lane in lanes_of(self.lanes()) {
            let Mbarrier { phase, pending, bytes, .. } =
                Mbarrier::from_bits(self.shared.update(addresses[lane], Ok)?);
            if phase == (parities[lane] >> 31 != 0) {
                waiting |= 1 << lane;
                if self.shared.idle_tests > MOST_IDLE_TESTS {
                    let lacks = format!("{pending} arrivals and {bytes} bytes");
                    fail!(Deadlock, "the mbarrier at {:#x} still lacks {lacks}", addresses[lane]);
                }
            }
        }
        self.set_predicate(0, |lane| !has_lane(waiting, lane));
        self.shared.idle_tests += u32::from(waiting != 0);
        lanes_of(waiting).try_for_each(|lane| self.shared.deliver(addresses[lane]))?;
        Ok(if waiting == 0 { Flow::Next } else { Flow::Poll })
    }

    pub(super) fn arrive_after_copies(&mut self) -> Result {
        let (addresses, tickets) = (self.own_mbarriers()?, self.warp.copies.outstanding());
        let (arrivals, bytes) = if self.has(Transaction) { (0, -1) } else { (1, 0) };
        for lane in lanes_of(self.lanes()) {
            let signal = Signal { bytes, drops: false, arrivals };
            self.shared.signal_later(addresses[lane], signal, tickets.clone())?;
        }
        Ok(())
    }
}
