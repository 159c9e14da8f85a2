//! The mbarrier instructions, on Hopper.
//!
//! An mbarrier's low word holds `FULL - count` from bit 1. Its high word holds `FULL - pending` from
//! bit 11, and its phase in bit 31.

use ir::Operand;
use ptx::{Flag, Opcode as Ptx, Scope, Semantics, Space};
use sass::mods::{
    self, Arrival, NoComplete, NoResult, OptOut, ShflMode, Transaction, TryWait, UntilPhase,
    VoteMode,
};
use sass::{Mods, Opcode};

use crate::lowerer::{Lowered, Lowerer, Statement};
use crate::memory::with_data;
use crate::words::{A, B, Words, ZERO, imm, single};

const FULL: u32 = 1 << 20;
const PENDING_SHIFT: u32 = 11;

impl Lowerer<'_> {
    pub(super) fn mbarrier(&mut self, s: Statement) -> Lowered {
        match s.opcode {
            Ptx::MbarrierInit => {
                let (address, count) =
                    (self.shared_address(s, &s.operands[0])?, self.word(&s.operands[1]));
                let room = self.b.sub(imm(FULL), count);
                let [low, high] = [1, PENDING_SHIFT].map(|shift| self.b.shl(room, imm(shift)));
                self.effect(Opcode::Fence, Mods::of(mods::Space::Shared), &[]);
                self.one_at_a_time(
                    Opcode::SyncsExch,
                    Mods::NONE,
                    &[ZERO, address, ZERO, low, high],
                );
            }
            Ptx::MbarrierInval => {
                let parts = self.shared_parts(s, &s.operands[0])?;
                self.effect(Opcode::SyncsInvalidate, Mods::NONE, &parts);
            }
            Ptx::MbarrierPendingCount => {
                let state = self.word_at(&s.operands[1], 1);
                let field = self.b.shr(false, state, imm(PENDING_SHIFT));
                let room = self.b.logic(A & B, field, imm(FULL - 1), ZERO);
                let pending = self.b.sub(imm(FULL), room);
                self.write(&s.operands[0], single(pending));
            }
            Ptx::MbarrierTestWait | Ptx::MbarrierTryWait => self.test_phase(s)?,
            Ptx::CpAsyncMbarrierArrive => self.arrive_after_copies(s)?,
            _ => self.arrive(s)?,
        }
        Ok(())
    }

    pub(super) fn arrive(&mut self, s: Statement) -> Lowered {
        let arrives = matches!(s.opcode, Ptx::MbarrierArrive | Ptx::MbarrierArriveDrop);
        let rest = &s.operands[usize::from(arrives)..];
        let parts = self.shared_parts(s, &rest[0])?;
        let count = rest.get(1).map(|count| self.word(count));
        let arrival = match s.opcode {
            Ptx::MbarrierExpectTx => Arrival::A0tr,
            Ptx::MbarrierCompleteTx => Arrival::A0tx,
            _ if s.modifiers.has(Flag::ExpectTx) => Arrival::A1tr,
            _ if count.is_some() => Arrival::Art0,
            _ => Arrival::A1t0,
        };
        let mods = Mods::of(arrival).with_if(s.opcode == Ptx::MbarrierArriveDrop, OptOut);
        let sources = with_data(parts, &[count.unwrap_or(ZERO)]);
        // Within a block, the mbarrier's own accesses keep their order with the others.
        if arrives
            && s.modifiers.scope() == Some(Scope::Cluster)
            && s.modifiers.semantics() != Some(Semantics::Relaxed)
        {
            self.publish(Scope::Cluster, false);
        }
        if !arrives || s.operands[0] == ptx::Operand::Sink {
            let may_be_remote = !arrives || s.modifiers.space() != Some(Space::Shared);
            self.effect(Opcode::SyncsArrive, mods.with_if(may_be_remote, NoResult), &sources);
            return Ok(());
        }
        let mut state = [Operand::UNDEF; 2];
        if s.modifiers.has(Flag::NoComplete) {
            // Each thread's state must show the count as it was just before its own arrival.
            state = self.b.pair();
            self.serving_each(|this| {
                let is_elected = this.b.test(Opcode::Elect, Mods::NONE, &[]);
                state.iter().for_each(|&word| this.b.copy(word, Operand::UNDEF));
                this.b.emit_if(
                    is_elected,
                    Opcode::SyncsArrive,
                    mods.with(NoComplete),
                    &state,
                    &sources,
                );
                is_elected
            });
        } else {
            self.fresh_results(&mut state);
            self.b.emit_if(self.guard, Opcode::SyncsArrive, mods, &state, &sources);
        }
        self.write(&s.operands[0], state);
        Ok(())
    }

    fn test_phase(&mut self, s: Statement) -> Lowered {
        let parts = self.shared_parts(s, &s.operands[1])?;
        let [low, high] = self.source(&s.operands[2]);
        let phase = if s.modifiers.has(Flag::Parity) { self.b.shl(low, imm(31)) } else { high };
        let sources = with_data(parts, &[phase]);
        let mods = Mods::NONE.with_if(s.opcode == Ptx::MbarrierTryWait, TryWait);
        let is_over = self.b.test(Opcode::SyncsPhasechk, mods, &sources);
        if let Some(limit) = s.operands.get(3) {
            let limit = self.word(limit);
            // Even under a false guard these would each wait for the one before.
            let (sleep, join) = (self.b.new_cold_block(), self.b.new_block());
            self.b.branch(is_over, join, sleep);
            self.b.continue_in(sleep);
            self.effect(Opcode::Nanosleep, Mods::of(UntilPhase), &[limit]);
            self.b.emit(Opcode::SyncsPhasechk, Mods::NONE, &[is_over], &sources);
            self.b.jump(join);
            self.b.continue_in(join);
        }
        if s.modifiers.scope() == Some(Scope::Cluster)
            && s.modifiers.semantics() != Some(Semantics::Relaxed)
        {
            self.b.emit_if(is_over, Opcode::CctlIvall, Mods::NONE, &[], &[]);
        }
        self.write(&s.operands[0], single(is_over));
        Ok(())
    }

    fn arrive_after_copies(&mut self, s: Statement) -> Lowered {
        let address = self.shared_address(s, &s.operands[0])?;
        let counts_itself = !s.modifiers.has(Flag::NoInc);
        if counts_itself {
            self.effect(
                Opcode::SyncsArrive,
                Mods::of(Arrival::A0t1).with(NoResult),
                &[address, ZERO, ZERO, ZERO],
            );
        }
        self.signal_after_copies(address, Mods::NONE.with_if(counts_itself, Transaction));
        Ok(())
    }

    /// The machine takes one mbarrier for all the threads that run the instruction.
    pub(super) fn signal_after_copies(&mut self, address: Operand, mods: Mods) {
        self.serving_each(|this| {
            let waiting = this.b.word(Opcode::Vote, Mods::of(VoteMode::Any), &[Operand::TRUE]);
            let leader = this.b.unary(Opcode::Flo, waiting);
            let chosen =
                this.b.word(Opcode::Shfl, Mods::of(ShflMode::Idx), &[address, leader, imm(0x1f)]);
            let is_chosen = this.b.equal(address, chosen);
            this.effect(Opcode::Arrives, mods, &[is_chosen, ZERO, address, ZERO]);
            is_chosen
        });
    }
}
