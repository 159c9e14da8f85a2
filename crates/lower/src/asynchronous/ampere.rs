//! The mbarrier instructions on Ampere and Ada, where they are ordinary accesses to shared memory.
//!
//! An mbarrier's low word holds `2^30 - count`. Its high word holds `2^31 - pending`, so that the last
//! arrival carries into the phase in bit 31.

use ir::Operand;
use ptx::{Flag, Opcode as Ptx, Scope, Semantics};
use sass::mods::{AtomOp, AtomType, Order, Width};
use sass::{Mods, Opcode};

use crate::lowerer::{Lowered, Lowerer, Statement};
use crate::words::{A, B, C, ONES, Words, ZERO, imm, single};

const PHASE: u32 = 1 << 31;
const COUNT: Operand = imm(0);
const PENDING: Operand = imm(4);

impl Lowerer<'_> {
    pub(super) fn ampere_mbarrier(&mut self, s: Statement) -> Lowered {
        match s.opcode {
            Ptx::MbarrierInit => {
                let address = self.shared_address(s, &s.operands[0])?;
                let count = self.word(&s.operands[1]);
                let [low, high] = [PHASE / 2, PHASE].map(|full| self.b.sub(imm(full), count));
                let mods = Mods::of(Width::B64).with(Order::Strong);
                self.effect(Opcode::Sts, mods, &[address, ZERO, ZERO, low, high]);
            }
            Ptx::MbarrierPendingCount => {
                let state = self.word_at(&s.operands[1], 1);
                let room = self.b.and(state, imm(!PHASE));
                let pending = self.b.sub(imm(PHASE), room);
                self.write(&s.operands[0], single(pending));
            }
            Ptx::MbarrierTestWait => {
                let address = self.shared_address(s, &s.operands[1])?;
                let [low, high] = self.source(&s.operands[2]);
                let awaited =
                    if s.modifiers.has(Flag::Parity) { self.b.shl(low, imm(31)) } else { high };
                let now =
                    self.b.word(Opcode::Lds, Mods::of(Order::Strong), &[address, ZERO, PENDING]);
                let change = self.b.logic((A ^ C) & B, now, imm(PHASE), awaited);
                let is_over = self.b.nonzero(change);
                self.write(&s.operands[0], single(is_over));
            }
            Ptx::CpAsyncMbarrierArrive => {
                let address = self.shared_address(s, &s.operands[0])?;
                if !s.modifiers.has(Flag::NoInc) {
                    self.add_to_word(address, PENDING, ONES);
                }
                self.signal_after_copies(address, Mods::NONE);
            }
            Ptx::MbarrierArrive | Ptx::MbarrierArriveDrop => self.ampere_arrive(s)?,
            _ => {}
        }
        Ok(())
    }

    fn ampere_arrive(&mut self, s: Statement) -> Lowered {
        let address = self.shared_address(s, &s.operands[1])?;
        let count = s.operands.get(2).map(|count| self.word(count));
        if count.is_some() && !s.modifiers.has(Flag::NoComplete) {
            return Err("Before sm_90, an arrival with a count needs .noComplete".to_owned());
        }
        if s.modifiers.semantics() != Some(Semantics::Relaxed) {
            self.publish(Scope::Cta, false);
        }
        if s.opcode == Ptx::MbarrierArriveDrop {
            self.add_to_word(address, COUNT, count.unwrap_or(imm(1)));
        }
        let state = match count {
            Some(count) => [self.add_to_word(address, PENDING, count); 2],
            None => {
                let mods = Mods::of(AtomOp::Arrive).with(AtomType::U64);
                self.b.wide(Opcode::Atoms, mods, &[address, ZERO, ZERO])
            }
        };
        self.write(&s.operands[0], state);
        Ok(())
    }

    fn add_to_word(&mut self, address: Operand, word: Operand, amount: Operand) -> Operand {
        self.b.word(Opcode::Atoms, Mods::of(AtomOp::Add), &[address, ZERO, word, amount])
    }
}
