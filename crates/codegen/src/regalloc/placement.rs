//! Chooses registers, and makes room in them.
//!
//! `held` registers are not to be disturbed. `read` ones hold the sources of the instruction at
//! hand: its results may take them, but nothing may move into them before it. Those that it reads
//! for the last time are `freed`.

use ir::Value;
use sass::sm90::abi;

use super::anchors::CLAIMED;
use super::assign::{Allocator, NOWHERE, Tuple};
use super::register_set::RegisterSet;

/// The costs of a choice, in rough tenths of an instruction.
const COPY: u32 = 10;
const WANTED_BY_ANOTHER: u32 = 12;
const STILL_BEING_READ: u32 = 4;
const BUSIER_BANK: u32 = 2;
const SPLITS_A_PAIR: u32 = 1;

impl Allocator<'_> {
    pub fn home_of(&self, value: Value) -> u8 {
        self.anchor_of(value).unwrap_or(self.values[self.hints[value].web.index()].home)
    }

    /// A free register for `value`, after spilling another if need be.
    pub fn find_register(&mut self, value: Value, held: RegisterSet, freed: RegisterSet) -> u8 {
        self.settle_tuple(value, held);
        let home = self.home_of(value);
        if (self.free & !held).contains(home) && self.cost_of_claims(home, value) == 0 {
            return home;
        }
        let fills_gap = |&register: &u8| {
            self.wanted_at[register as usize] >= self.hints[value].end
                && self.cost(register, value) == 0
        };
        if let Some(register) =
            (freed & self.free & !held & !self.busier_bank(value)).iter().find(fills_gap)
        {
            return register;
        }
        self.cheapest_free(value, held).unwrap_or_else(|| {
            let victim = self.farthest(self.usable & !held);
            self.evict(victim);
            victim
        })
    }

    /// The best free register outside `held`, taking more registers up to the cap if there is none.
    fn cheapest_free(&mut self, value: Value, held: RegisterSet) -> Option<u8> {
        while self.free & !held == RegisterSet::EMPTY && self.limits.preferred < self.limits.cap {
            self.extend_to(self.limits.preferred + abi::REGISTER_GRANULE);
        }
        let is_claimed = |register| self.cost_of_claims(register, value) >= CLAIMED;
        if self.anchors.top > 0 && (self.free & !held).iter().all(is_claimed) {
            self.extend_to(self.limits.preferred + abi::REGISTER_GRANULE);
        }
        let (open, busier) = (self.free & !held, self.busier_bank(value));
        let paired = self.free.partners() & RegisterSet::below(self.named);
        let mut best = (u32::MAX, None);
        for (class, least) in [
            (!paired & !busier, 0),
            (paired & !busier, SPLITS_A_PAIR),
            (!paired & busier, BUSIER_BANK),
            (paired & busier, SPLITS_A_PAIR + BUSIER_BANK),
        ] {
            let mut registers = (open & class).iter();
            while let Some(register) = registers.next().filter(|_| best.0 > least) {
                best = best.min((least + self.cost(register, value), Some(register)));
            }
        }
        // A spill costs less than a wait for the product that has the register.
        let is_spillable =
            |register| self.anchor_of(self.occupants[register as usize]) != Some(register);
        best.1.filter(|_| {
            best.0 < CLAIMED || !(self.usable & !self.free & !held).iter().any(is_spillable)
        })
    }

    /// The bank that the instructions which read `value` already read for their other sources.
    fn busier_bank(&self, value: Value) -> RegisterSet {
        let lean = |pair: &[Value; 2]| match pair.map(|rival| self.register_of(rival)) {
            [a, b] if a == NOWHERE || b == NOWHERE || a % 2 != b % 2 => 0,
            [a, _] => 1 - 2 * i32::from(a % 2),
        };
        match self.rivals.of(value).map(lean).sum() {
            0 => RegisterSet::EMPTY,
            1.. => RegisterSet::EVEN,
            _ => !RegisterSet::EVEN,
        }
    }

    /// The harm in keeping `value` in `register` from now on.
    #[inline]
    fn cost(&self, register: u8, value: Value) -> u32 {
        let wanted_at = self.wanted_at[register as usize];
        let is_wanted = self.position <= wanted_at
            && wanted_at < self.hints[value].end
            && self.home_of(value) != register;
        is_wanted as u32 * WANTED_BY_ANOTHER
            + self.cost_of_claims(register, value)
            + self.call_cost(register, value)
            + (self.busy_until[register as usize] > self.position) as u32 * STILL_BEING_READ
    }

    /// The occupied one of `registers` that is best given up.
    pub fn farthest(&self, registers: RegisterSet) -> u8 {
        let now = self.position - self.hints.block_starts[self.block.index()];
        let worth = |&register: &u8| {
            let value = self.occupants[register as usize];
            let distance = u64::from(self.next.distance[value.index()].saturating_sub(now));
            // A constant costs only a move to get back, and a value stored already only a load.
            let source = self.values[value.index()].source;
            distance
                * if self.anchor_of(value) == Some(register) {
                    0
                } else if source.is_value() {
                    3
                } else if self.values[value.index()].is_saved {
                    16
                } else {
                    2
                }
        };
        (registers & !self.free)
            .iter()
            .max_by_key(worth)
            .expect("the smallest cap holds any one instruction")
    }

    /// If `value` belongs in a tuple and has no home yet, gives homes to that whole tuple.
    fn settle_tuple(&mut self, value: Value, held: RegisterSet) {
        let Some((members, index)) =
            self.hints.tuple(value).filter(|_| self.home_of(value) == NOWHERE)
        else {
            return;
        };
        let members: Tuple = members.iter().copied().collect();
        let width = members.len() as u8;
        let implied = members.iter().zip(0..).find_map(|(&member, at)| {
            let home = self.home_of(member);
            let fits = u32::from(home) + u32::from(width - at) <= self.limits.cap;
            (fits && home % width == at).then(|| home - at)
        });
        let window_cost = |first: u8| {
            members.iter().zip(first..).try_fold(0, |total, (&member, register)| {
                let occupant = self.occupants[register as usize];
                let is_needed_now = register == first + index;
                let is_free_in_time = occupant == Value::NONE
                    || (!is_needed_now && self.hints[occupant].end <= self.hints[member].start);
                let is_open =
                    self.usable.contains(register) && !(is_needed_now && held.contains(register));
                (is_open && is_free_in_time).then(|| total + self.cost(register, member))
            })
        };
        let Some(first) = implied.or_else(|| self.cheapest_window(width, window_cost)) else {
            return;
        };
        for (&member, register) in members.iter().zip(first..) {
            if self.home_of(member) == NOWHERE {
                self.values[member.index()].home = register;
                let wanted_at = &mut self.wanted_at[register as usize];
                if *wanted_at <= self.position || self.hints[member].start < *wanted_at {
                    *wanted_at = self.hints[member].start;
                }
            }
        }
    }

    fn cheapest_window(&self, width: u8, cost: impl Fn(u8) -> Option<u32>) -> Option<u8> {
        let mut best = (u32::MAX, None);
        for first in (0..=self.limits.preferred as u8 - width).step_by(width.into()) {
            match cost(first) {
                Some(0) => return Some(first),
                Some(cost) if cost < best.0 => best = (cost, Some(first)),
                _ => {}
            }
        }
        best.1
    }

    /// Picks aligned registers for a tuple, and empties those that hold something else.
    pub fn clear_window(&mut self, words: &[Value], held: RegisterSet, read: RegisterSet) -> u8 {
        let width = words.len() as u8;
        self.settle_tuple(words[0], held);
        let open = self.usable & !held;
        let home = self.home_of(words[0]);
        let is_clear = |first: u8| {
            words.iter().zip(first..).all(|(&word, at)| {
                open.contains(at) && [Value::NONE, word].contains(&self.occupants[at as usize])
            })
        };
        let is_unplaced = words.iter().all(|&word| self.register_of(word) == NOWHERE);
        if home != NOWHERE && home.is_multiple_of(width) && is_unplaced && is_clear(home) {
            return home;
        }
        let is_full = (self.free & !held).len() < width.into();
        let now = self.position - self.hints.block_starts[self.block.index()];
        let window_cost = |first: u8| {
            words.iter().zip(first..).try_fold(0, |total, (&word, register)| {
                let occupant = self.occupants[register as usize];
                let is_elsewhere = self.register_of(word) != NOWHERE
                    || ![NOWHERE, register].contains(&self.home_of(word));
                let arrival = is_elsewhere as u32 * COPY + self.cost(register, word);
                let cost = match occupant {
                    _ if occupant == word => 0,
                    Value::NONE => arrival,
                    // With no room to move aside into, the occupant may as well be what is spilled.
                    _ if is_full => {
                        arrival
                            + 2 * COPY
                            + self.next.distance[occupant.index()]
                                .saturating_sub(now)
                                .leading_zeros()
                                / 2
                    }
                    _ => arrival + 2 * COPY,
                };
                open.contains(register).then_some(total + cost)
            })
        };
        let Some(first) = self.cheapest_window(width, window_cost) else {
            assert!(self.limits.preferred < self.limits.cap, "the cap holds any one instruction");
            self.extend_to(self.limits.preferred + abi::REGISTER_GRANULE);
            return self.clear_window(words, held, read);
        };
        let mut window = RegisterSet::EMPTY;
        (first..first + width).for_each(|register| window.insert(register));
        for (&word, register) in words.iter().zip(first..) {
            if ![Value::NONE, word].contains(&self.occupants[register as usize]) {
                self.vacate(register, held | read | window);
            }
        }
        first
    }

    /// Empties `register` by moving its value outside `held`, or by spilling it.
    pub fn vacate(&mut self, register: u8, held: RegisterSet) {
        let value = self.occupants[register as usize];
        let refuge = self.cheapest_free(value, held).unwrap_or_else(|| {
            let mut choices = self.usable & !held;
            choices.insert(register);
            let victim = self.farthest(choices);
            self.evict(victim);
            victim
        });
        if refuge != register {
            self.bring(refuge, value);
        }
    }

    /// Brings the words of a source into aligned, consecutive registers, and adds those to `held`.
    pub fn gather_tuple(&mut self, words: &[Value], held: &mut RegisterSet) {
        let mut first = self.register_of(words[0]);
        if first == NOWHERE
            || !first.is_multiple_of(words.len() as u8)
            || words.iter().zip(first..).any(|(&word, at)| self.register_of(word) != at)
        {
            first = self.clear_window(words, *held, RegisterSet::EMPTY);
        }
        for (&word, register) in words.iter().zip(first..) {
            if self.register_of(word) != register {
                self.bring(register, word);
            }
            held.insert(register);
        }
    }
}
