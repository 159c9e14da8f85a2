//! Instructions that look across a warp, and the special registers.
//!
//! They see only the threads that execute them: a shuffle from any other thread gives garbage.

use std::array::from_fn;

use sass::mods::{BoolOp, ReduxOp, ShflMode, Signed, VoteMode, Width};
use sass::sm90::abi;
use sass::{Chip, Opcode, SpecialReg};

use super::Step;
use super::integer::extend;
use crate::error::{Result, fail};
use crate::memory::{EARLIER_SHARED_WINDOW, SHARED_WINDOW, STACK_TOP};
use crate::registers::{garbage, has_lane, lanes_of, lanes_where};

impl Step<'_> {
    pub(super) fn special_register(&mut self) -> Result {
        let number = self.raw(0)[0];
        let Some(register) = SpecialReg::from_number(number) else {
            fail!(Unsupported, "special register {number} is not modelled");
        };
        let values: [u64; 32] = from_fn(|lane| self.special_value(register, lane as u32));
        let wide = self.instruction.opcode == Opcode::Cs2r && self.has(Width::B64);
        self.set_wide(wide, |lane| values[lane]);
        Ok(())
    }

    fn special_value(&self, register: SpecialReg, lane: u32) -> u64 {
        use SpecialReg::*;
        let ([width, height, _], thread) = (self.grid.launch.block, 32 * self.warp.index + lane);
        let chip = self.grid.program.chip;
        let (own, below) = (1u32 << lane, (1u32 << lane) - 1);
        u64::from(match register {
            LaneId => lane,
            VirtCfg => (chip.platform().threads_per_sm / abi::WARP_SIZE) << 8 | abi::WARP_SIZE,
            VirtId => self.warp.index << 8 | lane,
            TidX => thread % width,
            TidY => thread / width % height,
            TidZ => thread / width / height,
            CtaIdX => self.block_id[0],
            CtaIdY => self.block_id[1],
            CtaIdZ => self.block_id[2],
            SharedWindowHigh if chip.is_before_hopper() => (EARLIER_SHARED_WINDOW >> 32) as u32,
            SharedWindowHigh => (SHARED_WINDOW >> 32) as u32,
            SharedSize if chip == Chip::Sm75 => self.grid.shared_bytes.next_multiple_of(256),
            SharedSize => abi::RESERVED_SHARED_BYTES + self.grid.shared_bytes.next_multiple_of(128),
            EqMask => own,
            LtMask => below,
            LeMask => below | own,
            GtMask => !(below | own),
            GeMask => !below,
            ClockLo | GlobalTimerLo => return self.clock,
            ClockHi | GlobalTimerHi => return self.clock >> 32,
            LocalHighOffset => STACK_TOP - self.grid.stack_bytes,
            Pm0 | Pm1 | Pm2 | Pm3 | Pm4 | Pm5 | Pm6 | Pm7 => 0,
            CgaCtaId => self.rank,
            VirtualSmId | Zero => 0,
        })
    }

    pub(super) fn r2ur(&mut self) -> Result {
        let (a, first) = (self.raw(0), self.first_lane());
        let others = lanes_where(self.lanes(), |lane| a[lane] != a[first]);
        let earlier = if self.has(BoolOp::Or) { self.truth(self.instruction.dsts[1]).0 } else { 0 };
        self.set_predicate(1, |lane| has_lane(others | earlier, lane));
        if let Some(lane) = lanes_of(others).next()
            && !self.keeps_predicate(1)
        {
            fail!(Divergence, "lane {first} holds {:#x} but lane {lane} {:#x}", a[first], a[lane]);
        }
        self.set(|lane| a[lane]);
        Ok(())
    }

    pub(super) fn shfl(&mut self) {
        let (a, b, c, mode, lanes) =
            (self.raw(0), self.raw(1), self.raw(2), self.get(), self.lanes());
        let source = |lane: usize| {
            let [b, clamp, segment] = [b[lane], c[lane], c[lane] >> 8].map(|x| (x & 31) as i32);
            let (lane, start) = (lane as i32, lane as i32 & segment);
            let bound = start | clamp & !segment;
            let source = match mode {
                ShflMode::Idx => start | b & !segment,
                ShflMode::Up => lane - b,
                ShflMode::Down => lane + b,
                ShflMode::Bfly => lane ^ b,
            };
            let in_range = if mode == ShflMode::Up { source >= bound } else { source <= bound };
            in_range.then_some(source as usize)
        };
        self.set(|lane| match source(lane).unwrap_or(lane) {
            source if has_lane(lanes, source) => a[source],
            source => garbage(source),
        });
        self.set_predicate(1, |lane| source(lane).is_some());
    }

    pub(super) fn vote(&mut self) {
        let ballot = self.predicate(0) & self.lanes();
        let outcome = match self.get() {
            VoteMode::All => ballot == self.lanes(),
            VoteMode::Any => ballot != 0,
            VoteMode::Eq => ballot == 0 || ballot == self.lanes(),
        };
        self.set(|_| ballot);
        self.set_predicate(1, |_| outcome);
    }

    pub(super) fn match_values(&mut self) {
        let a = if self.has(Width::B64) { self.raw64(0) } else { self.raw(0).map(u64::from) };
        let lanes = self.lanes();
        let equal = |lane: usize| lanes_where(lanes, |other| a[other] == a[lane]);
        if self.has(VoteMode::Any) {
            self.set(equal);
        } else {
            let all = equal(self.first_lane()) == lanes;
            self.set(|_| if all { lanes } else { 0 });
            self.set_predicate(1, |_| all);
        }
    }

    pub(super) fn redux(&mut self) {
        let (a, signed, operation) = (self.raw(0), self.has(Signed), self.get());
        let values = lanes_of(self.lanes()).map(|lane| extend(a[lane], 32, signed));
        let result = values.reduce(|x, y| match operation {
            ReduxOp::And => x & y,
            ReduxOp::Or => x | y,
            ReduxOp::Xor => x ^ y,
            ReduxOp::Sum => x + y,
            ReduxOp::Min => x.min(y),
            ReduxOp::Max => x.max(y),
        });
        self.set(|_| result.unwrap_or(0) as u32);
    }

    pub(super) fn elect(&mut self) {
        let leader = (self.predicate(0) & self.lanes()).trailing_zeros();
        self.set(|_| leader);
        self.set_predicate(1, |lane| lane as u32 == leader);
    }

    pub(super) fn b2r(&mut self) {
        let (count, truth) = self.warp.reduction;
        self.set(|_| count);
        self.set_predicate(1, |_| truth);
    }
}
