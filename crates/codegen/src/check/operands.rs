//! Checks each instruction on its own: operand files and counts, tuples, and machine legality.

use ir::{Function, Inst, Kind, Op, Operand, address};
use sass::Opcode;
use sass::sm90::{self, abi};

use super::{Checked, Fault, Stage};
use crate::regalloc::Allocation;

type Problem = Result<(), String>;

fn require(holds: bool, problem: &str) -> Problem {
    if holds { Ok(()) } else { Err(problem.to_owned()) }
}

fn is_predicate(word: &Operand) -> bool {
    matches!(word.kind, Kind::Pred | Kind::UniformPred | Kind::True)
}

pub(super) fn check(function: &Function, stage: Stage, allocation: Allocation) -> Checked {
    for id in function.block_ids() {
        for phi in &function[id].phis {
            let is_plain = |arg: &Operand| arg.is_bare() && arg.kind == phi.dst.kind;
            let suits = |arg| stage < Stage::Legal || is_plain(arg) || arg.kind == Kind::Undef;
            let named = phi.args.iter().chain([&phi.dst]).try_for_each(|a| check_name(function, a));
            let plain = require(phi.args.iter().all(suits), "takes what is not a plain value");
            named.and(plain).map_err(|problem| {
                Fault::in_block(id, format!("has a phi for {} that {problem}", phi.dst))
            })?;
        }
        for inst in &function[id].insts {
            check_inst(function, inst, stage, allocation)
                .map_err(|problem| Fault::at(function, id, inst, problem))?;
        }
    }
    Ok(())
}

fn check_inst(function: &Function, inst: &Inst, stage: Stage, allocation: Allocation) -> Problem {
    let all = function.operands.all(inst);
    check_shape(function, inst, stage)?;
    if stage < Stage::Allocated {
        all.iter().try_for_each(|word| check_name(function, word))?;
    }
    if stage == Stage::Legal {
        check_tuples(function, inst)?;
        check_encodable(function, inst)?;
    }
    if stage >= Stage::Allocated {
        check_registers(function, inst, allocation)?;
    }
    Ok(())
}

fn check_name(function: &Function, word: &Operand) -> Problem {
    match word.value().map(|value| function.files.get(value.index())) {
        Some(None) => Err(format!("names {word}, which does not exist")),
        Some(Some(&file)) if word.kind != file.into() => {
            Err(format!("names {word}, which is in the file {file:?}"))
        }
        _ => Ok(()),
    }
}

fn check_shape(function: &Function, inst: &Inst, stage: Stage) -> Problem {
    let operands = &function.operands;
    let (dsts, srcs) = (operands.dsts(inst), operands.srcs(inst));
    let is_place = |dst: &Operand| {
        dst.is_bare()
            && (dst.is_value()
                || matches!(dst.kind, Kind::Undef | Kind::Uniform | Kind::UniformPred))
    };
    require(dsts.iter().all(is_place), "writes what is not a register")?;
    require(is_predicate(&operands.guard(inst)), "has a guard that is no predicate")?;
    let agree = |(a, b): (&Operand, &Operand)| {
        a.kind == Kind::Undef || b.kind == Kind::Undef || is_predicate(a) == is_predicate(b)
    };
    require(dsts.iter().zip(operands.olds(inst)).all(agree), "keeps an old value of another file")?;
    let (counts, last_stage) = match inst.op {
        Op::Copy => ((1, 1), Stage::Allocated),
        Op::Add64 | Op::Mul64 => ((2, 4), Stage::Ssa),
        Op::Shl64 => ((2, 3), Stage::Ssa),
        Op::Fence => ((0, 0), Stage::Allocated),
        Op::Limit => ((0, 1), Stage::Allocated),
        Op::Branch => ((0, 1), Stage::Finished),
        Op::Address => ((1, 1), Stage::LaidOut),
        Op::Enter => ((dsts.len().max(1), 0), Stage::Allocated),
        Op::Call => ((dsts.len().max(1), srcs.len().max(2)), Stage::Allocated),
        Op::Return => ((0, srcs.len().max(1)), Stage::Allocated),
        Op::Switch => ((0, 4), Stage::LaidOut),
        _ => ((dsts.len(), srcs.len()), Stage::LaidOut),
    };
    require(counts == (dsts.len(), srcs.len()), "has the wrong number of operands")?;
    require(stage <= last_stage, "should be gone by now")?;
    match inst.op {
        Op::Copy => require(agree((&dsts[0], &srcs[0])), "copies between files"),
        Op::Branch => require(is_predicate(&srcs[0]), "tests what is no predicate"),
        Op::Add64 | Op::Mul64 | Op::Shl64 => require(!inst.is_guarded(), "cannot be guarded"),
        Op::Enter | Op::Call | Op::Return => check_boundary(function, inst, stage),
        Op::Spill | Op::Reload => require(stage == Stage::Allocated, "is out of its time"),
        _ if inst.addressed_space().is_some() => {
            let offset = srcs.get(address::OFFSET).and_then(|offset| offset.as_imm());
            let fits = offset.is_some_and(|offset| (offset as i32) << 8 >> 8 == offset as i32);
            require(fits, "has no offset of 24 bits")
        }
        _ => Ok(()),
    }
}

fn check_boundary(function: &Function, inst: &Inst, stage: Stage) -> Problem {
    let (dsts, mut srcs) = (function.operands.dsts(inst), function.operands.srcs(inst));
    require(!inst.is_guarded(), "cannot be guarded")?;
    if inst.op == Op::Call {
        let index = srcs.split_off_last().and_then(|index| index.as_imm());
        require(index.is_some_and(|index| (index as usize) < function.calls.len()), "has no site")?;
    } else {
        require(function.is_callee, "is in a kernel")?;
    }
    let first = function[ir::BlockId::ENTRY].insts.first().map(Inst::identity);
    let is_late = inst.op == Op::Enter && first != Some(inst.identity());
    require(!is_late || stage < Stage::Allocated, "is not the first instruction")?;
    for words in [dsts, srcs] {
        let registers = [0].into_iter().chain(u32::from(abi::FIRST_ARGUMENT)..);
        for (word, register) in words.iter().zip(registers).filter(|(w, _)| w.kind != Kind::Undef) {
            require(!is_predicate(word) && word.is_bare(), "passes what is not a plain word")?;
            require(word.kind == Kind::Gpr || stage < Stage::Legal, "passes a constant")?;
            require(word.data == register || stage < Stage::Allocated, "uses the wrong register")?;
        }
    }
    Ok(())
}

/// One register cannot be at two places in a tuple, or in two tuples that differ.
fn check_tuples(function: &Function, inst: &Inst) -> Problem {
    let all = function.operands.all(inst);
    let sources = inst.dst_count()..inst.dst_count() + inst.src_count();
    require(
        inst.joined.unbounded_shr(all.len() as u32) == 0,
        "joins operands that it does not have",
    )?;
    let tuples = || inst.groups().filter(|group| group.len() > 1);
    for tuple in tuples() {
        require(tuple.len().is_power_of_two() || inst.accumulates(), "has a tuple of an odd size")?;
        if !sources.contains(&tuple.start) {
            continue;
        }
        let words = &all[tuple.clone()];
        require(words.iter().all(|word| word.is_value()), "has a constant in a tuple")?;
        let names = |words: &[Operand]| words.iter().map(|word| word.data).collect::<Vec<_>>();
        let own = names(words);
        let repeats = (1..own.len()).any(|at| own[..at].contains(&own[at]));
        let overlaps = tuples()
            .filter(|other| sources.contains(&other.start))
            .map(|other| names(&all[other]))
            .any(|other| other != own && other.iter().any(|name| own.contains(name)));
        require(!repeats && !overlaps, "needs one value at two places in its tuples")?;
    }
    let is_plain = |old: &Operand| old.is_value() && old.is_bare() || old.kind == Kind::Undef;
    require(function.operands.olds(inst).iter().all(is_plain), "keeps what is not a plain value")
}

/// Compares the sources with what the instruction table says of each.
fn check_encodable(function: &Function, inst: &Inst) -> Problem {
    let Op::Hw(opcode) = inst.op else { return Ok(()) };
    if matches!(opcode, Opcode::Ldc | Opcode::Uldc)
        || inst.takes_uniform_sources()
        || inst.takes_handle()
        || inst.is_warpgroup_product()
    {
        return Ok(());
    }
    let (srcs, mods) = (function.operands.srcs(inst), inst.machine_mods());
    let is_joined = |at: usize| inst.joined >> (inst.dst_count() + at) & 1 != 0;
    let first = if inst.addressed_space().is_some() { address::DATA } else { 0 };
    if let Some(space) = inst.addressed_space() {
        let is_pair = is_joined(address::HIGH);
        require(
            is_pair || !srcs[address::HIGH].is_value() || !space.has_wide_addresses(),
            "has a split address",
        )?;
    }
    let (mut at, mut index, mut in_slot) = (first, first, 0);
    while at < srcs.len() {
        let width = usize::from(sm90::src_width(opcode, mods, index));
        let words = srcs.get(at..at + width).ok_or("ends in the middle of a tuple")?;
        let accepts = sm90::accepts(opcode, mods, index);
        let is_zero = |word: &Operand| word.bare() == Operand::ZERO || word.kind == Kind::Undef;
        match words[0].kind {
            _ if words.iter().any(|word| word.is_value()) => {
                let is_whole = !is_joined(at) && (at + 1..at + width).all(is_joined);
                require(is_whole, "has a source whose words are not joined as its form needs")?;
            }
            _ if words.iter().all(is_zero) => {}
            // Waiting for the whole warp is a form of its own.
            Kind::Imm if opcode == Opcode::Warpsync && words[0].data == u32::MAX => {}
            Kind::Imm | Kind::Const => {
                let fits = if words[0].kind == Kind::Imm { accepts.imm } else { accepts.constant };
                require(fits, "has a constant where its form takes none")?;
                in_slot += usize::from(accepts.shared_slot);
            }
            _ => {}
        }
        (at, index) = (at + width, index + 1);
    }
    require(in_slot < 2, "has two constants, but room for one")
}

fn check_registers(function: &Function, inst: &Inst, allocation: Allocation) -> Problem {
    let all = function.operands.all(inst);
    for word in all {
        let limit = match word.kind {
            Kind::Gpr => allocation.registers,
            Kind::Pred => abi::PREDICATES.into(),
            Kind::Slot => allocation.slots,
            _ => continue,
        };
        if word.data >= limit {
            return Err(format!("names {}, but there are only {limit}", word.bare()));
        }
    }
    for tuple in inst.groups().map(|group| &all[group]).filter(|words| words[0].is_value()) {
        let first = tuple[0];
        let is_run =
            tuple.iter().zip(first.data..).all(|(w, n)| (w.kind, w.data) == (first.kind, n));
        let is_aligned = first.data.is_multiple_of(sm90::alignment(tuple.len() as u8).into());
        require(is_run && is_aligned, "has a tuple that is not aligned and consecutive")?;
    }
    let results = function.operands.dsts(inst);
    let repeats = |at: usize| results[at].is_value() && results[..at].contains(&results[at]);
    require(!(1..results.len()).any(repeats), "writes one register twice")
}
