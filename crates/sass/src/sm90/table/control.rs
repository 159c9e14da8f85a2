//! Branches, barriers, exchanges within a warp, and special registers.

use super::*;
use crate::Mods;
use crate::Opcode::*;
use crate::mods::{
    Absolute, BarMode, BranchMode, Clear, Collective, Exclusive, High, ReduxOp, Release, ShflMode,
    Signed, UntilPhase, VoteMode, Width,
};
use crate::sm90::form::layout::ANY_B;
use crate::sm90::form::{Span, alu, form, suffix};

pub(super) const SOURCE: Slot = reg(24);
pub(super) const SPECIAL: Slot = slot(Place::Special);
pub(super) const TARGET: Slot = slot(Place::SplitTarget);
pub(super) const BARRIER: Slot = slot(Place::Barrier(16));
pub(super) const IF: Slot = ACCUMULATE.quiet();
const WHOLE_WARP: Slot = implied(Operand::imm(u32::MAX));

pub(super) const BAR_ID: Slot = unsigned(54, 4);
pub(super) const BAR_THREADS: Slot = unsigned(42, 12).or(Operand::imm(0)).quiet();
const BAR_WAITING: &[Field] = &[field!(77:
    [BarMode::Sync] 8 ".SYNC.DEFER_BLOCKING", [BarMode::Arrive] 1 ".ARV",
)];
const BAR_REDUCING: &[Field] = &[field!(74:
    [BarMode::RedPopc] 0x50 ".RED.POPC.DEFER_BLOCKING",
    [BarMode::RedAnd] 0x51 ".RED.AND.DEFER_BLOCKING",
    [BarMode::RedOr] 0x52 ".RED.OR.DEFER_BLOCKING",
)];
pub(super) const NO_PREDICATE: Slot = implied(Operand::PT);

const SHFL: &[Field] = &[field!(58:
    [ShflMode::Idx] 0 ".IDX", [ShflMode::Up] 1 ".UP",
    [ShflMode::Down] 2 ".DOWN", [ShflMode::Bfly] 3 ".BFLY",
)];
const VOTE: &[Field] =
    &[field!(72: [VoteMode::All] 0 ".ALL", [VoteMode::Any] 1 ".ANY", [VoteMode::Eq] 2 ".EQ")];
const BALLOT: Slot = D.or(Operand::RZ).quiet();
const COLLECTIVE: Field = field!(86: [Collective] 1 ".COLLECTIVE");
const RPC_HALF: &[Field] = &[field!(31: [] 0 ".LO", [High] 1 ".HI").apart()];
const RELATIVE: &[Field] = &[suffix!(".REL.NOINC")];
const ABSOLUTE: &[Field] = &[suffix!(".ABS.NOINC", Absolute)];

const fn shuffle(code: u16, srcs: &'static [Slot]) -> Form {
    form(Shfl, code).mods(SHFL).syntax("d1 d0 s0 s1 s2").operands(&[D, OPTIONAL_P], srcs)
}

/// A form whose predicate source is always PT.
pub(super) const fn unconditional(opcode: Opcode, code: u16) -> Form {
    form(opcode, code).fixed(87, 7)
}

#[rustfmt::skip]
pub(super) const FORMS: &[Form] = &[
    form(S2r, 0x919).operands(&[D], &[SPECIAL]),
    form(Cs2r, 0x805).mods(&[field!(80: [Width::B32] 0 ".32", [Width::B64] 1 "")])
        .operands(&[D.span(Span::Width)], &[SPECIAL]),
    form(S2ur, 0x9c3).uniform().operands(&[ureg(16)], &[SPECIAL]),
    form(R2ur, 0x2ca).syntax("d1 d0 s0").operands(&[ureg(16), QUIET_P], &[A]),
    form(R2ur, 0x2ca).mods(&[field!(84: [BoolOp::Or] 1 ".OR")]).syntax("d1 d0 s0")
        .operands(&[ureg(16), OPTIONAL_P], &[A]),

    form(Bar, 0xb1d).mods(BAR_WAITING).operands(&[], &[BAR_ID, BAR_THREADS, NO_PREDICATE]),
    form(Bar, 0x91d).mods(BAR_WAITING).operands(&[], &[BAR_ID, reg(32), NO_PREDICATE]),
    form(Bar, 0x51d).mods(BAR_WAITING).operands(&[], &[reg(32), BAR_THREADS, NO_PREDICATE]),
    form(Bar, 0x31d).mods(BAR_WAITING)
        .operands(&[], &[reg(32), slot(Place::SameReg(32)), NO_PREDICATE]),
    form(Bar, 0xb1d).mods(BAR_REDUCING).operands(&[], &[BAR_ID, BAR_THREADS, ACCUMULATE]),
    form(Bar, 0x91d).mods(BAR_REDUCING).operands(&[], &[BAR_ID, reg(32), ACCUMULATE]),
    form(Bar, 0x51d).mods(BAR_REDUCING).operands(&[], &[reg(32), BAR_THREADS, ACCUMULATE]),
    form(Bar, 0x31d).mods(BAR_REDUCING)
        .operands(&[], &[reg(32), slot(Place::SameReg(32)), ACCUMULATE]),
    form(B2r, 0x31c).mods(&[field!(78: [] 1 ".RESULT")]).operands(&[D, QUIET_P], &[]),

    shuffle(0xf89, &[SOURCE, unsigned(53, 5), unsigned(40, 13)]),
    shuffle(0x589, &[SOURCE, reg(32), unsigned(40, 13)]),
    shuffle(0x989, &[SOURCE, unsigned(53, 5), reg(64)]),
    shuffle(0x389, &[SOURCE, reg(32), reg(64)]),
    form(Vote, 0x806).mods(VOTE).operands(&[BALLOT, OPTIONAL_P], &[CONDITION]),
    form(Voteu, 0x886).mods(VOTE).operands(&[BALLOT.uniform(), OPTIONAL_P.uniform()], &[CONDITION]),
    form(Match, 0x3a1).syntax("d1 d0 s0")
        .operands(&[D, OPTIONAL_P.when(Mods::NONE, VoteMode::Any.mods())], &[SOURCE.span(Span::Width)])
        .mods(&[
            field!(79: [VoteMode::All] 0 ".ALL", [VoteMode::Any] 1 ".ANY"),
            flag!(73: Width::B64, ".U64"),
        ]),
    form(Redux, 0x3c4).operands(&[ureg(16)], &[SOURCE]).mods(&[
        field!(78:
            [ReduxOp::And] 0 "", [ReduxOp::Or] 1 ".OR", [ReduxOp::Xor] 2 ".XOR",
            [ReduxOp::Sum] 3 ".SUM", [ReduxOp::Min] 4 ".MIN", [ReduxOp::Max] 5 ".MAX",
        ),
        flag!(73: Signed, ".S32"),
    ]),
    form(Elect, 0x82f).syntax("d1 d0 s0").operands(&[ureg(16), P], &[ACCUMULATE]),

    unconditional(Warpsync, 0x948).mods(&[suffix!(".ALL")]).operands(&[], &[WHOLE_WARP]),
    unconditional(Warpsync, 0x348).mods(&[flag!(85: Exclusive, ".EXCLUSIVE")])
        .operands(&[], &[SOURCE]),
    unconditional(Warpsync, 0x948).mods(&[COLLECTIVE, suffix!(".ALL")])
        .operands(&[], &[WHOLE_WARP, TARGET]),
    unconditional(Warpsync, 0x348).mods(&[COLLECTIVE]).operands(&[], &[SOURCE, TARGET]),
    unconditional(Endcollective, 0x91b),
    unconditional(Bssy, 0x945)
        .operands(&[], &[BARRIER, slot(Place::Target { at: 34, bits: 30, shift: 2 })]),
    unconditional(Bsync, 0x941).operands(&[], &[BARRIER]),
    form(Break, 0x942).syntax("s1 s0").operands(&[], &[BARRIER, IF]),
    form(Bmov, 0x355).mods(&[suffix!(".32"), flag!(84: Clear, ".CLEAR")])
        .operands(&[D], &[slot(Place::Barrier(24))]),
    form(Bmov, 0x356).mods(&[suffix!(".32")]).operands(&[slot(Place::Barrier(24))], &[reg(32)]),
    unconditional(Yield, 0x946),
    form(UcgabarArv, 0x9c7).uniform().fixed(91, 1),
    form(UcgabarWait, 0xdc7).uniform().fixed(91, 1),
    form(Preexit, 0x82d),
    form(Acqbulk, 0x82e),

    form(Bra, 0x947).syntax("s1 s0").operands(&[], &[TARGET, IF, implied(Operand::URZ)])
        .mods(&[field!(32:
            [BranchMode::Plain] 0 "", [BranchMode::Uniform] 1 ".U",
            [BranchMode::Diverged] 2 ".DIV", [BranchMode::Converged] 3 ".CONV",
        )]),
    form(Bra, 0x947).fixed(84, 1).mods(&[field!(32: [BranchMode::AnyThread] 1 ".U.ANY")])
        .syntax("s1 s0").operands(&[], &[TARGET, IF, implied(Operand::URZ)]),
    form(Bra, 0x547).fixed(91, 1).mods(&[field!(32: [BranchMode::Uniform] 1 ".U")])
        .syntax("s1 s2 s0").operands(&[], &[TARGET, IF, pred(24).uniform()]),
    form(Bra, 0x947).fixed(91, 1).syntax("s1 s2 s0")
        .operands(&[], &[TARGET, IF, slot(Place::NonzeroUReg(24)).neg(30)])
        .mods(&[field!(32: [BranchMode::Diverged] 2 ".DIV", [BranchMode::Converged] 3 ".CONV")]),
    form(Brx, 0x949).syntax("s2 s0 s1").operands(&[], &[SOURCE.pair(), TARGET, IF]),
    form(Brxu, 0x958).fixed(91, 1).syntax("s2 s0 s1").operands(&[], &[ureg(24).pair(), TARGET, IF]),
    form(Call, 0x944).fixed(86, 1).mods(RELATIVE).syntax("s1 s0").operands(&[], &[TARGET, IF]),
    form(Call, 0x943).fixed(86, 1).mods(ABSOLUTE).syntax("s1 s0").operands(&[], &[TARGET, IF]),
    form(Call, 0x344).fixed(86, 1).mods(RELATIVE).syntax("s2 s0 s1")
        .operands(&[], &[SOURCE.pair(), TARGET, IF]),
    form(Call, 0x343).fixed(86, 1).mods(ABSOLUTE).syntax("s2 s0 s1")
        .operands(&[], &[SOURCE.pair(), TARGET, IF]),
    form(Ret, 0x950).fixed(86, 1).mods(&[field!(85: [] 0 ".REL.NODEC", [Absolute] 1 ".ABS.NODEC")])
        .syntax("s2 s0 s1").operands(&[], &[SOURCE.pair(), TARGET, IF]),
    form(Lepc, 0x94e).operands(&[D.pair()], &[slot(Place::Target { at: 24, bits: 58, shift: 0 })]),
    form(Ulepc, 0x3ce).uniform().fixed(91, 1).operands(&[ureg(16).pair()], &[]),
    form(Getlmembase, 0x3c0).operands(&[D.pair()], &[]),
    form(Setlmembase, 0x3c1).operands(&[], &[SOURCE.pair()]),
    form(Usetshmsz, 0x9c9).uniform().fixed(91, 1).operands(&[], &[unsigned(32, 20)]),
    form(Rpcmov, 0x353).mods(RPC_HALF).syntax("d0 Rpcm0").operands(&[D], &[]),
    form(Rpcmov, 0x352).mods(RPC_HALF).syntax("Rpcm0 s0").operands(&[], &[reg(32)]),
    form(Exit, 0x94d).operands(&[], &[IF]),
    form(Bpt, 0x95c).mods(&[field!(84: [] 3 ".TRAP")])
        .operands(&[], &[unsigned(34, 3).or(Operand::imm(1))]),
    unconditional(Pmtrig, 0x801).operands(&[], &[unsigned(32, 16)]),
    alu(Nanosleep, 0x15d, ANY_B).fixed(87, 7).mods(&[flag!(84: UntilPhase, ".SYNCS")])
        .operands(&[], &[SLOW_B]),
    form(Usetmaxreg, 0x9c8).uniform().fixed(91, 1).mods(&[field!(72: [] 6 ".TRY_ALLOC.CTAPOOL")])
        .operands(&[P.uniform()], &[unsigned(32, 10)]),
    form(Usetmaxreg, 0x9c8).uniform().fixed(91, 1).fixed(81, 7)
        .mods(&[field!(72: [Release] 5 ".DEALLOC.CTAPOOL")]).operands(&[], &[unsigned(32, 10)]),
    form(Depbar, 0x91a).mods(&[field!(47: [] 1 ".LE")]).operands(&[], &[
        slot(Place::Scoreboard(44)),
        unsigned(38, 6),
        slot(Place::Scoreboards).or(Operand::imm(0)).quiet(),
    ]),
    form(DepbarClear, 0x91a).operands(&[], &[slot(Place::Scoreboards)]),
    form(Nop, 0x918),
];
