//! Starts reloads, and spills, well before their registers are needed.
//!
//! For huge blocks, whose spills go past the caches and which no scheduler sees afterwards.

use ir::{File, Inst};

use super::assign::{Allocator, NOWHERE};
use super::register_set::RegisterSet;

/// How many instructions ahead of its use a value is reloaded.
pub const RELOAD_LEAD: usize = 144;
/// Registers that are kept empty, so that each has been stored by the time it is overwritten.
const STANDBY: u32 = 4;

impl Allocator<'_> {
    /// Prepares for `upcoming`, which is `RELOAD_LEAD` instructions off.
    pub fn prefetch(&mut self, upcoming: &Inst) {
        self.keep_standby();
        // A tuple's words are better loaded straight into their places, when those are known.
        let is_in_tuple = |index: usize| upcoming.is_in_tuple(upcoming.dst_count() + index);
        for index in (0..upcoming.src_count()).filter(|&index| !is_in_tuple(index)) {
            let source = self.function.operands.srcs(upcoming)[index];
            let Some(value) = source.value_in(File::Gpr) else { continue };
            let state = self.values[value.index()];
            if state.register == NOWHERE && state.source.is_value() && self.free.len() > 1 {
                let register = self.find_register(value, RegisterSet::EMPTY, RegisterSet::EMPTY);
                self.bring(register, value);
                self.keep_standby();
            }
        }
    }

    fn keep_standby(&mut self) {
        let now = self.position - self.hints.block_starts[self.block.index()];
        while self.limits.preferred == self.limits.cap && self.free.len() < STANDBY {
            let victim = self.farthest(self.usable);
            let needed_at = self.next.distance[self.occupants[victim as usize].index()];
            if needed_at <= now + RELOAD_LEAD as u32 {
                break;
            }
            self.evict(victim);
        }
    }
}
