//! The 64 bits of an mbarrier, as ptxas's code builds and reads them. Counts are stored negated.

use crate::error::{Result, fail};

const COUNT_MASK: u64 = (1 << 20) - 1;
const BYTES_MASK: u64 = (1 << 21) - 1;

#[derive(Clone, Copy, Debug)]
pub struct Mbarrier {
    /// The parity of the phase under way.
    pub phase: bool,
    /// The arrivals that each phase starts by waiting for.
    expected: u64,
    pub pending: u64,
    /// The bytes expected less those that have come, modulo 2^21.
    pub bytes: u64,
}

/// What one operation does to an mbarrier, in this order.
#[derive(Clone, Copy, Debug, Default)]
pub struct Signal {
    /// More bytes to expect; negative for those that have come.
    pub bytes: i64,
    /// Whether later phases do without these arrivals.
    pub drops: bool,
    pub arrivals: u32,
}

impl Mbarrier {
    pub fn from_bits(bits: u64) -> Self {
        let count = |at: u32| (bits >> at).wrapping_neg() & COUNT_MASK;
        let (phase, bytes) = (bits >> 63 != 0, bits >> 21 & BYTES_MASK);
        Self { phase, expected: count(1), pending: count(43), bytes }
    }

    pub fn bits(self) -> u64 {
        let count = |value: u64, at: u32| (value.wrapping_neg() & COUNT_MASK) << at;
        let counts = count(self.expected, 1) | count(self.pending, 43);
        u64::from(self.phase) << 63 | self.bytes << 21 | counts
    }

    pub fn apply(mut self, signal: Signal) -> Result<Self> {
        let arrivals = u64::from(signal.arrivals);
        if arrivals > self.pending {
            fail!(Illegal, "{arrivals} arrive at an mbarrier that waits for {}", self.pending);
        }
        self.bytes = self.bytes.wrapping_add_signed(signal.bytes) & BYTES_MASK;
        self.expected = self.expected.wrapping_sub(if signal.drops { arrivals } else { 0 });
        self.pending -= arrivals;
        if self.pending == 0 && self.bytes == 0 {
            (self.phase, self.pending) = (!self.phase, self.expected);
        }
        Ok(self)
    }
}

/// The state of Ampere's mbarrier after one more arrival. The low word holds `2^30 - count`, and the
/// high word `2^31 - pending` with the phase above it.
pub fn ampere_arrival(bits: u64) -> u64 {
    const PHASE: u32 = 1 << 31;
    let (low, high) = (bits as u32, ((bits >> 32) as u32).wrapping_add(1));
    let restart = if high & !PHASE == 0 { low.wrapping_add(PHASE / 2) & !PHASE } else { 0 };
    u64::from(high | restart) << 32 | u64::from(low)
}
