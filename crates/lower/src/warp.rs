//! Operations across the lanes of a warp.
//!
//! The machine's instructions concern all active lanes. A lane must be in the mask that it passes,
//! so under an immediate mask those are the members. Under any other, several groups may be active
//! together, and each must see only its own.

use ir::Operand;
use ptx::{Flag, Mode, Opcode as Ptx, Operation};
use sass::mods::{ReduxOp, ShflMode, ShiftAmount, VoteMode, Width};
use sass::{Mods, Opcode, SpecialReg};

use crate::lowerer::{Lowered, Lowerer, Statement};
use crate::words::{A, B, ONES, Words, ZERO, imm, signedness, single};

impl Lowerer<'_> {
    pub fn warp(&mut self, s: Statement) -> Lowered {
        let has_mask = match s.opcode {
            Ptx::Shfl | Ptx::Vote => s.modifiers.has(Flag::Sync),
            opcode => opcode != Ptx::Activemask,
        };
        let mask = s.operands.last().filter(|_| has_mask).map(|operand| self.word(operand));
        if let Some(mask) = mask {
            self.effect(Opcode::Warpsync, Mods::NONE, &[mask]);
        }
        let group = mask.filter(|mask| mask.as_imm().is_none());
        let results = match s.opcode {
            Ptx::Shfl => self.shuffle(s),
            Ptx::Vote => single(self.vote(s, group)),
            Ptx::Match => self.find_matches(s, group),
            Ptx::Redux if s.modifiers.ty().is_float() => return Err(self.unsupported(s)),
            Ptx::Redux => single(self.redux(s, group)),
            Ptx::Elect => self.elect(group),
            Ptx::Activemask => single(self.ballot(Operand::TRUE, None)),
            _ => return Ok(()),
        };
        self.write_both(&s.operands[0], results);
        Ok(())
    }

    /// The lanes of the group for which `holds`.
    fn ballot(&mut self, holds: Operand, group: Option<Operand>) -> Operand {
        let lanes = self.b.word(Opcode::Vote, Mods::of(VoteMode::Any), &[holds]);
        group.map_or(lanes, |mask| self.b.and(lanes, mask))
    }

    fn shuffle(&mut self, s: Statement) -> [Operand; 2] {
        let [value, lane, clamp] = [1, 2, 3].map(|i| self.word(&s.operands[i]));
        let narrowed = |operand: Operand, field: u32| {
            operand.as_imm().map_or(operand, |bits| imm(bits & field))
        };
        let mode = match s.modifiers.mode() {
            Some(Mode::Up) => ShflMode::Up,
            Some(Mode::Down) => ShflMode::Down,
            Some(Mode::Bfly) => ShflMode::Bfly,
            _ => ShflMode::Idx,
        };
        let count = self.elements(&s.operands[0]).len();
        let results = [self.b.gpr(), if count > 1 { self.b.pred() } else { Operand::UNDEF }];
        self.b.emit(
            Opcode::Shfl,
            Mods::of(mode),
            &results[..count],
            &[value, narrowed(lane, 0x1f), narrowed(clamp, 0x1f1f)],
        );
        results
    }

    fn vote(&mut self, s: Statement, group: Option<Operand>) -> Operand {
        let holds = self.predicate(&s.operands[1]);
        let mode = match s.modifiers.mode() {
            Some(Mode::Ballot) => return self.ballot(holds, group),
            Some(Mode::All) => VoteMode::All,
            Some(Mode::Any) => VoteMode::Any,
            _ => VoteMode::Eq,
        };
        if group.is_none() {
            let result = self.b.pred();
            self.b.emit(Opcode::Vote, Mods::of(mode), &[Operand::UNDEF, result], &[holds]);
            return result;
        }
        let mut any = |holds| {
            let lanes = self.ballot(holds, group);
            self.b.nonzero(lanes)
        };
        match mode {
            VoteMode::Any => any(holds),
            VoteMode::All => any(holds.negated()).negated(),
            VoteMode::Eq => {
                let (some_do, some_do_not) = (any(holds), any(holds.negated()));
                self.b.pred_logic(!(A & B), some_do, some_do_not)
            }
        }
    }

    fn find_matches(&mut self, s: Statement, group: Option<Operand>) -> [Operand; 2] {
        let value = self.source(&s.operands[1]);
        let (width, value) = if s.modifiers.ty().bits() == 64 {
            (Width::B64, &value[..])
        } else {
            (Width::B32, &value[..1])
        };
        let wants_all = s.modifiers.mode() == Some(Mode::All);
        if wants_all && group.is_none() {
            let results = [self.b.gpr(), self.b.pred()];
            self.b.emit(Opcode::Match, Mods::of(width).with(VoteMode::All), &results, value);
            return results;
        }
        let peers = self.b.word(Opcode::Match, Mods::of(width).with(VoteMode::Any), value);
        let peers = group.map_or(peers, |mask| self.b.and(peers, mask));
        if !wants_all {
            return single(peers);
        }
        let members = self.ballot(Operand::TRUE, group);
        let all_match = self.b.equal(peers, members);
        [self.b.select(all_match, members, ZERO), all_match]
    }

    fn redux(&mut self, s: Statement, group: Option<Operand>) -> Operand {
        let value = self.word(&s.operands[1]);
        let signed = s.modifiers.ty().is_signed();
        let (operation, neutral) = match s.modifiers.operation() {
            Some(Operation::And) => (ReduxOp::And, ONES),
            Some(Operation::Or) => (ReduxOp::Or, ZERO),
            Some(Operation::Xor) => (ReduxOp::Xor, ZERO),
            Some(Operation::Min) => (ReduxOp::Min, imm(u32::MAX >> u32::from(signed))),
            Some(Operation::Max) => (ReduxOp::Max, imm(u32::from(signed) << 31)),
            _ => (ReduxOp::Sum, ZERO),
        };
        let mods = signedness(signed).with(operation);
        let Some(mask) = group else { return self.b.word(Opcode::Redux, mods, &[value]) };

        // All active lanes go round once for each group, and those outside it add nothing.
        let (pending, result) = (self.ballot(Operand::TRUE, None), self.b.gpr());
        self.b.copy(result, ZERO);
        let (again, done) = (self.b.new_block(), self.b.new_block());
        self.b.function[again].keep_rolled = true;
        self.b.jump(again);
        self.b.continue_in(again);
        let leader = self.b.unary(Opcode::Flo, pending);
        let leaders_mask =
            self.b.word(Opcode::Shfl, Mods::of(ShflMode::Idx), &[mask, leader, imm(0x1f)]);
        let is_member = self.b.equal(mask, leaders_mask);
        let share = self.b.select(is_member, value, neutral);
        let total = self.b.word(Opcode::Redux, mods, &[share]);
        let latest = self.b.select(is_member, total, result);
        self.b.copy(result, latest);
        let served = self.ballot(is_member, None);
        let rest = self.b.logic(A & !B, pending, served, ZERO);
        self.b.copy(pending, rest);
        let any_left = self.b.nonzero(rest);
        self.b.branch(any_left, again, done);
        self.b.continue_in(done);
        result
    }

    /// The lowest member, and whether it is this lane.
    fn elect(&mut self, group: Option<Operand>) -> [Operand; 2] {
        let members = self.ballot(Operand::TRUE, group);
        let reversed = self.b.unary(Opcode::Brev, members);
        let leader = self.b.word(Opcode::Flo, Mods::of(ShiftAmount), &[reversed]);
        let lane = self.b.special(SpecialReg::LaneId);
        [leader, self.b.equal(leader, lane)]
    }
}
