//! mbarriers. Their 64 bits are opaque in PTX, so the layout here is the interpreter's own.

use ptx::{Flag, Opcode, Space};

use super::Step;
use crate::error::{Result, fail};
use crate::memory::little_endian;

/// Counts are below this, and so is the magnitude of a count of bytes.
const LIMIT: i64 = 1 << 20;

#[derive(Clone, Copy)]
struct Mbarrier {
    expected: i64,
    pending: i64,
    bytes: i64,
    is_odd: bool,
}

impl Mbarrier {
    fn unpack(bits: u128) -> Self {
        let field = |index: u32| (bits >> (21 * index)) as i64 & (2 * LIMIT - 1);
        Self {
            expected: field(0),
            pending: field(1),
            bytes: field(2) - LIMIT,
            is_odd: bits >> 63 != 0,
        }
    }

    fn pack(self) -> u128 {
        let fields = self.expected | self.pending << 21 | (self.bytes + LIMIT) << 42;
        fields as u128 | u128::from(self.is_odd) << 63
    }
}

impl Step<'_, '_, '_> {
    /// Where operand `index` points, which must be in shared memory.
    pub(super) fn mbarrier_address(&self, index: usize, space: Option<Space>) -> Result<u64> {
        match self.locate(index, space, 8)? {
            (Space::Shared | Space::SharedCluster, address) => Ok(address),
            (space, _) => fail!(Memory, "an mbarrier cannot be in .{} memory", space.name()),
        }
    }

    fn load_mbarrier(&self, address: u64) -> Result<Mbarrier> {
        Ok(Mbarrier::unpack(little_endian(self.get(Space::SharedCluster, address, 8)?)))
    }

    /// Makes a change, ends the phase if nothing is left to wait for, and gives the earlier state.
    fn change(&mut self, address: u64, change: impl FnOnce(&mut Mbarrier)) -> Result<u128> {
        let old = self.load_mbarrier(address)?;
        let mut new = old;
        change(&mut new);
        let Mbarrier { expected, pending, bytes, .. } = new;
        if pending.min(expected) < 0 || pending.max(expected).max(bytes.abs()) >= LIMIT {
            fail!(Undefined, "an mbarrier would wait for {pending} arrivals and {bytes} bytes");
        }
        if (pending, bytes) == (0, 0) {
            (new.pending, new.is_odd) = (expected, !new.is_odd);
        }
        self.put(Space::SharedCluster, address, 8, new.pack())?;
        Ok(old.pack())
    }

    pub(super) fn complete_bytes(&mut self, address: u64, bytes: usize) -> Result {
        self.change(address, |barrier| barrier.bytes -= bytes as i64).map(drop)
    }

    /// The instructions whose first operand is the mbarrier.
    pub(super) fn update_mbarrier(&mut self) -> Result {
        let address = self.mbarrier_address(0, self.modifiers.space())?;
        let [count] = self.sources()?.map(|count| i64::from(count as u32));
        match self.opcode {
            Opcode::MbarrierInit if !(1..LIMIT).contains(&count) => {
                fail!(Undefined, "an mbarrier cannot wait for {count} arrivals")
            }
            Opcode::MbarrierInit => {
                let fresh = Mbarrier { expected: count, pending: count, bytes: 0, is_odd: false };
                self.put(Space::Shared, address, 8, fresh.pack())
            }
            Opcode::MbarrierInval => self.put(Space::Shared, address, 8, crate::memory::GARBAGE),
            Opcode::MbarrierExpectTx => self.change(address, |b| b.bytes += count).map(drop),
            Opcode::MbarrierCompleteTx => self.complete_bytes(address, count as usize),
            // The copies are done already, so an arrival that was first announced changes nothing.
            _ if !self.modifiers.has(Flag::NoInc) => Ok(()),
            _ => self.change(address, |barrier| barrier.pending -= 1).map(drop),
        }
    }

    pub(super) fn arrive(&mut self) -> Result<u128> {
        let address = self.mbarrier_address(1, self.modifiers.space())?;
        let given = self.operands.get(2).map_or(Ok(1), |&count| self.read(count))? as u32 as i64;
        let (count, bytes) =
            if self.modifiers.has(Flag::ExpectTx) { (1, given) } else { (given, 0) };
        let dropped = if self.opcode == Opcode::MbarrierArriveDrop { count } else { 0 };
        self.change(address, |barrier| {
            barrier.bytes += bytes;
            barrier.expected -= dropped;
            barrier.pending -= count;
        })
    }

    pub(super) fn test_phase(&mut self) -> Result<u128> {
        let barrier = self.load_mbarrier(self.mbarrier_address(1, self.modifiers.space())?)?;
        let named = self.read(self.operands[2])?;
        let is_odd = match self.modifiers.has(Flag::Parity) {
            true => named & 1 != 0,
            false => Mbarrier::unpack(named).is_odd,
        };
        self.thread.gives_way = barrier.is_odd == is_odd;
        Ok((barrier.is_odd != is_odd).into())
    }

    pub(super) fn pending_count(&self) -> Result<u128> {
        Ok(Mbarrier::unpack(self.read(self.operands[1])?).pending as u128)
    }
}
