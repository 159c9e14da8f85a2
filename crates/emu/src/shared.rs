//! The shared memory of a cluster, and the asynchronous operations that are using it.
//!
//! Such an operation has its effect at once, but holds the words that it touched until something
//! proves it finished. An access that could race with it is a hazard.

use std::sync::Arc;

use sass::sm90::abi;

use crate::error::{Result, fail};
use crate::mbarrier::{Mbarrier, Signal, ampere_arrival};
use crate::memory;
use crate::program::{Pc, Program};

/// One execution of an asynchronous instruction. Zero is one that has always been finished.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ticket(u32);

/// What an access does, and the operation that it belongs to if it is asynchronous.
#[derive(Clone, Copy, Debug)]
pub enum Access {
    Read,
    Write,
    ReadLater(Ticket),
    WriteLater(Ticket),
}

#[derive(Clone, Copy, Default)]
struct Holders {
    reader: Ticket,
    writer: Ticket,
}

struct BlockMemory {
    bytes: Vec<u8>,
    /// For each word; empty until the first asynchronous access.
    holders: Vec<Holders>,
    has_exited: bool,
}

/// A signal that an mbarrier gets when some operations finish.
struct Delivery {
    mbarrier: u32,
    signal: Signal,
    tickets: Vec<Ticket>,
}

pub struct SharedMemory {
    program: Arc<Program>,
    blocks: Vec<BlockMemory>,
    /// For each ticket, its instruction while it is unfinished.
    unfinished: Vec<Option<Pc>>,
    deliveries: Vec<Delivery>,
    /// Tests of mbarriers that have failed since one last changed.
    pub idle_tests: u32,
}

/// The rank of the block that a shared address belongs to.
pub fn rank_of(address: u32) -> u32 {
    address >> abi::SHARED_RANK_SHIFT
}

/// The same place in the block of another rank.
pub fn in_block(address: u32, rank: u32) -> u32 {
    address & ((1 << abi::SHARED_RANK_SHIFT) - 1) | rank << abi::SHARED_RANK_SHIFT
}

impl SharedMemory {
    pub fn new(program: Arc<Program>, blocks: usize, size: u32) -> Self {
        let block = |_| BlockMemory {
            bytes: memory::garbage_bytes(size.next_multiple_of(16) as usize),
            holders: Vec::new(),
            has_exited: false,
        };
        let (blocks, unfinished) = ((0..blocks).map(block).collect(), vec![None]);
        Self { program, blocks, unfinished, deliveries: Vec::new(), idle_tests: 0 }
    }

    pub fn note_exit(&mut self, rank: u32) {
        self.blocks[rank as usize].has_exited = true;
    }

    pub fn start(&mut self, pc: Pc) -> Ticket {
        self.unfinished.push(Some(pc));
        Ticket(self.unfinished.len() as u32 - 1)
    }

    pub fn finish(&mut self, ticket: Ticket) {
        self.unfinished[ticket.0 as usize] = None;
    }

    pub fn bytes(&mut self, address: u32, size: usize, access: Access) -> Result<&mut [u8]> {
        let (rank, offset) = (rank_of(address), in_block(address, 0));
        let Some(block) = self.blocks.get_mut(rank as usize) else {
            fail!(Memory, "shared address {address:#x} is in no block of the cluster");
        };
        if block.has_exited {
            fail!(Memory, "shared address {address:#x} is in a block that has exited");
        }
        if matches!(access, Access::ReadLater(_) | Access::WriteLater(_)) {
            block.holders.resize(block.bytes.len() / 4, Holders::default());
        }
        let base =
            if self.program.chip.is_before_hopper() { 0 } else { abi::RESERVED_SHARED_BYTES };
        let bytes = memory::slice("shared", &mut block.bytes, base.into(), offset.into(), size)?;
        let start = (offset - base) as usize;
        let words = block.holders.get_mut(start / 4..(start + size).div_ceil(4));
        for holders in words.unwrap_or_default() {
            let check = |holder: Ticket, verb: &str, action: &str| {
                let Some(pc) = self.unfinished[holder.0 as usize] else { return Ok(()) };
                let other = self.program.describe(pc);
                let place = format!("shared address {address:#x}");
                fail!(Hazard, "{verb} {place} with no wait until `{other}` has {action} it");
            };
            match access {
                Access::Read | Access::ReadLater(_) => check(holders.writer, "reads", "written")?,
                Access::Write => {
                    check(holders.writer, "overwrites", "written")?;
                    check(holders.reader, "overwrites", "read")?;
                }
                // Pipelines refill a stage that nobody waited for, and reductions share words.
                Access::WriteLater(_) => check(holders.reader, "overwrites", "read")?,
            }
            match access {
                Access::ReadLater(ticket) => holders.reader = ticket,
                Access::WriteLater(ticket) => holders.writer = ticket,
                Access::Read | Access::Write => {}
            }
        }
        Ok(bytes)
    }

    /// Changes an mbarrier, and gives its earlier state.
    pub fn update(&mut self, address: u32, change: impl FnOnce(u64) -> Result<u64>) -> Result<u64> {
        if !address.is_multiple_of(8) {
            fail!(Memory, "the mbarrier's address {address:#x} is not a multiple of 8");
        }
        let bytes = self.bytes(address, 8, Access::Write)?;
        let old = u64::from_le_bytes(std::array::from_fn(|i| bytes[i]));
        let new = change(old)?;
        bytes.copy_from_slice(&new.to_le_bytes());
        if new != old {
            self.idle_tests = 0;
        }
        Ok(old)
    }

    pub fn signal(&mut self, address: u32, signal: Signal) -> Result<u64> {
        if self.program.chip.is_before_hopper() {
            return self.update(address, |bits| Ok(ampere_arrival(bits)));
        }
        self.update(address, |bits| Ok(Mbarrier::from_bits(bits).apply(signal)?.bits()))
    }

    /// Holds a signal back until a thread has waited for it in vain.
    pub fn signal_later(&mut self, mbarrier: u32, signal: Signal, tickets: Vec<Ticket>) -> Result {
        self.update(mbarrier, Ok)?;
        self.deliveries.push(Delivery { mbarrier, signal, tickets });
        Ok(())
    }

    pub fn is_held_back(&self, mbarrier: u32) -> bool {
        self.deliveries.iter().any(|delivery| delivery.mbarrier == mbarrier)
    }

    /// Gives an mbarrier the signals that were held back, up to the end of its phase.
    pub fn deliver(&mut self, address: u32) -> Result {
        let phase = |memory: &mut Self| Ok(Mbarrier::from_bits(memory.update(address, Ok)?).phase);
        let before = phase(self)?;
        while phase(self)? == before
            && let Some(index) = self.deliveries.iter().position(|d| d.mbarrier == address)
        {
            let Delivery { signal, tickets, .. } = self.deliveries.remove(index);
            tickets.into_iter().for_each(|ticket| self.finish(ticket));
            self.signal(address, signal)?;
        }
        Ok(())
    }
}
