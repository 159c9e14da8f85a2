//! Operations across the lanes of a warp.
//!
//! The machine's instructions concern all active lanes. A lane must be in the mask that it passes,
//! so under an immediate mask those are the members. Under any other, several groups may be active
//! together, and each must see only its own.
//!
//! Only the first instruction after the `Warpsync` is sure to see members that are at another
//! statement. It then serves one group, and must be enough to give its result: the back end makes
//! the `is_one_group` that follows it true.

use ir::Operand;
use ptx::{Flag, Mode, Opcode as Ptx, Operation};
use sass::mods::{Lut, ReduxOp, ShflMode, ShiftAmount, VoteMode, Width};
use sass::{Mods, Opcode, SpecialReg};

use crate::lowerer::{Lowered, Lowerer, Statement};
use crate::words::{A, B, C, ONES, Words, ZERO, imm, signedness, single};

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
        match (group, mode) {
            (None, _) => self.vote_of_all(mode, holds),
            (Some(mask), VoteMode::Any) => self.any_in(mask, holds),
            (Some(mask), VoteMode::All) => self.any_in(mask, holds.negated()).negated(),
            (Some(mask), VoteMode::Eq) => {
                let outcome = self.vote_of_all(mode, holds);
                let is_alone = self.is_one_group(mask);
                let [some_do, some_do_not] = [holds, holds.negated()].map(|p| self.any_in(mask, p));
                let in_group = self.b.pred_logic(!(A & B), some_do, some_do_not);
                self.choose_truth(is_alone, outcome, in_group)
            }
        }
    }

    fn vote_of_all(&mut self, mode: VoteMode, holds: Operand) -> Operand {
        let result = self.b.pred();
        self.b.emit(Opcode::Vote, Mods::of(mode), &[Operand::UNDEF, result], &[holds]);
        result
    }

    fn any_in(&mut self, mask: Operand, holds: Operand) -> Operand {
        let lanes = self.ballot(holds, Some(mask));
        self.b.nonzero(lanes)
    }

    fn choose_truth(&mut self, condition: Operand, yes: Operand, no: Operand) -> Operand {
        self.b.test(Opcode::Plop3, Mods::of(Lut(A & B | !A & C)), &[condition, yes, no])
    }

    /// The active lanes, and true, if they all have the same `value`. Otherwise zero and false.
    fn match_all(&mut self, width: Width, value: &[Operand]) -> [Operand; 2] {
        let results = [self.b.gpr(), self.b.pred()];
        self.b.emit(Opcode::Match, Mods::of(width).with(VoteMode::All), &results, value);
        results
    }

    fn is_one_group(&mut self, mask: Operand) -> Operand {
        self.match_all(Width::B32, &[mask])[1]
    }

    fn find_matches(&mut self, s: Statement, group: Option<Operand>) -> [Operand; 2] {
        let value = self.source(&s.operands[1]);
        let (width, value) = if s.modifiers.ty().bits() == 64 {
            (Width::B64, &value[..])
        } else {
            (Width::B32, &value[..1])
        };
        let peers = |this: &mut Self| {
            let peers = this.b.word(Opcode::Match, Mods::of(width).with(VoteMode::Any), value);
            group.map_or(peers, |mask| this.b.and(peers, mask))
        };
        if s.modifiers.mode() != Some(Mode::All) {
            return single(peers(self));
        }
        let [lanes, outcome] = self.match_all(width, value);
        let Some(mask) = group else { return [lanes, outcome] };
        let is_alone = self.is_one_group(mask);
        let (peers, members) = (peers(self), self.ballot(Operand::TRUE, group));
        let all_match = self.b.equal(peers, members);
        let matching = self.b.select(all_match, members, ZERO);
        [self.b.select(is_alone, lanes, matching), self.choose_truth(is_alone, outcome, all_match)]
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
        let result = self.b.word(Opcode::Redux, mods, &[value]);
        let Some(mask) = group else { return result };
        let (several, again, done) = (self.b.new_block(), self.b.new_block(), self.b.new_block());
        let is_alone = self.is_one_group(mask);
        self.b.branch(is_alone, done, several);
        self.b.continue_in(several);

        // All active lanes go round once for each group, and those outside it add nothing.
        let pending = self.ballot(Operand::TRUE, None);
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
        self.b.function.elections.insert(self.b.origin);
        let members = self.ballot(Operand::TRUE, group);
        let reversed = self.b.unary(Opcode::Brev, members);
        let leader = self.b.word(Opcode::Flo, Mods::of(ShiftAmount), &[reversed]);
        let lane = self.b.special(SpecialReg::LaneId);
        [leader, self.b.equal(leader, lane)]
    }
}
