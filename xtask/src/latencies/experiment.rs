//! Pairs of instructions that share one register: every operand of one against each of the other.

use sass::sm90::{self, timing};
use sass::{Instruction, Mods, Opcode, Operand, OperandKind};

use super::kernel::{FIRST_DEALT, NEVER, careful};
use super::samples::{self, ECHO, P, R, Sample, UP, UR};

/// Two instructions, of which the second may not follow the first too closely.
pub struct Experiment {
    /// The row of the table that it belongs to.
    pub kind: &'static str,
    pub first: Instruction,
    pub second: Sample,
    /// The shared register and what it starts as, where noise will not do.
    pub start: Option<(Operand, Operand)>,
}

/// One of an instruction's operands.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Result(usize),
    Source(usize),
    Guard,
}

/// An operand that is open to choice.
#[derive(Clone, Copy)]
struct Opening {
    place: Place,
    /// The placeholder of its file.
    file: OperandKind,
    width: u8,
}

fn openings(instruction: &Instruction) -> Vec<Opening> {
    let Instruction { opcode, mods, .. } = *instruction;
    let results = instruction.dsts.iter().enumerate().map(|(at, operand)| Opening {
        place: Place::Result(at),
        file: operand.kind,
        width: sm90::dst_width(opcode, mods, at),
    });
    let sources = instruction.srcs.iter().enumerate().map(|(at, operand)| Opening {
        place: Place::Source(at),
        file: operand.kind,
        width: sm90::src_width(opcode, mods, at),
    });
    // A skipped store would leave the last trial's word, and all threads must join in the rest.
    let takes_guard = !matches!(opcode, Opcode::Sts | Opcode::Stg | Opcode::Bar | Opcode::Shfl)
        && (sm90::is_uniform(opcode) || !instruction.dsts.contains(&UR));
    let file = if sm90::is_uniform(opcode) { UP.kind } else { P.kind };
    let guard = takes_guard.then_some(Opening { place: Place::Guard, file, width: 1 });
    let is_open = |opening: &Opening| [R, P, UR, UP].iter().any(|any| any.kind == opening.file);
    results.chain(sources).chain(guard).filter(is_open).collect()
}

/// The register of a file that has the given rank. Rank 0 is the shared one.
fn nth(file: OperandKind, rank: u8, word: u8) -> OperandKind {
    match file {
        OperandKind::Reg(_) => OperandKind::Reg(FIRST_DEALT + 2 * rank + word),
        OperandKind::UReg(_) => OperandKind::UReg(FIRST_DEALT + 2 * rank + word),
        OperandKind::Pred(_) => OperandKind::Pred(rank),
        _ => OperandKind::UPred(rank),
    }
}

/// Hands out registers, so that the two instructions have only the chosen one in common.
#[derive(Default)]
struct Dealer(Vec<OperandKind>);

impl Dealer {
    fn bind(&mut self, sample: &Sample, shared: Opening, word: u8) -> Sample {
        let mut bound = sample.clone();
        let instruction = &mut bound.instruction;
        for Opening { place, file, width } in openings(&sample.instruction) {
            let operand = match place {
                Place::Result(at) => &mut instruction.dsts[at],
                Place::Source(at) => &mut instruction.srcs[at],
                Place::Guard if place == shared.place => &mut instruction.guard,
                Place::Guard => continue,
            };
            operand.kind = if place == shared.place {
                nth(file, 0, if width == 1 { word } else { 0 })
            } else {
                self.0.push(file);
                nth(file, self.0.iter().filter(|&&dealt| dealt == file).count() as u8, 0)
            };
        }
        bound
    }
}

/// Joins two samples at the given operands, and at `word` of whichever is a pair.
fn join(first: (&Sample, Opening), second: (&Sample, Opening), word: u8) -> Option<Experiment> {
    let (early, late) = (first.1, second.1);
    let is_predicate = early.file == P.kind || early.file == UP.kind;
    let is_variable = timing::is_variable(first.0.instruction.opcode, first.0.instruction.mods);
    let (kind, waits) = match (early.place, late.place) {
        (Place::Result(_), _) if is_variable => ("scoreboard", 0b01),
        (Place::Result(_), Place::Guard) => ("guard", 0),
        (Place::Result(_), Place::Source(_)) if is_predicate => ("read-predicate", 0),
        (Place::Result(_), Place::Source(_)) if early.file == UR.kind => ("read-uniform", 0),
        (Place::Result(_), Place::Source(_)) => ("read-register", 0),
        (Place::Result(_), Place::Result(_)) if is_predicate => ("rewrite-predicate", 0),
        (Place::Result(_), Place::Result(_)) => ("rewrite-register", 0),
        (_, Place::Result(_)) if is_variable && early.file == R.kind => ("scoreboard", 0b10),
        (_, Place::Result(_)) if is_predicate => ("overwrite-predicate", 0),
        (_, Place::Result(_)) => ("overwrite-register", 0),
        _ => return None,
    };
    let mut dealer = Dealer::default();
    let first = dealer.bind(first.0, early, word).instruction;
    let mut second = dealer.bind(second.0, late, word);
    second.instruction.control.wait_mask = waits;
    Some(Experiment { kind, first, second, start: None })
}

pub fn all() -> Vec<Experiment> {
    let general = samples::general();
    let ends: Vec<(&Sample, Opening)> = general
        .iter()
        .flat_map(|sample| openings(&sample.instruction).into_iter().map(move |at| (sample, at)))
        .collect();
    let mut experiments = Vec::new();
    for &first in ends.iter().filter(|(sample, _)| sample.sequel.is_empty()) {
        for &second in ends.iter().filter(|(_, late)| late.file == first.1.file) {
            let words = if first.1.width == second.1.width { 1 } else { 2 };
            experiments.extend((0..words).filter_map(|word| join(first, second, word)));
        }
    }
    for (load, start, steps) in samples::addresses() {
        let address = openings(&load.instruction)[0];
        for step in &steps {
            let joined = join((step, openings(&step.instruction)[0]), (&load, address), 0);
            let start = Some((nth(address.file, 0, 0).into(), start));
            experiments.extend(joined.map(|experiment| Experiment { start, ..experiment }));
        }
    }
    experiments.extend(waits_under_a_guard(&general));
    experiments
}

/// A wait must hold for later instructions even if its own is skipped in every thread.
fn waits_under_a_guard(samples: &[Sample]) -> impl Iterator<Item = Experiment> {
    let is_slow =
        |i: &Instruction| timing::is_variable(i.opcode, i.mods) && i.dsts.first() == Some(&R);
    samples.iter().filter(move |sample| is_slow(&sample.instruction)).map(|sample| {
        let first = Dealer::default().bind(sample, openings(&sample.instruction)[0], 0).instruction;
        let mut skipped = Instruction::new(Opcode::Mov, Mods::NONE, &[ECHO], &[Operand::RZ]);
        (skipped.guard, skipped.control.wait_mask) = (NEVER, 0b01);
        let mut read = careful(Opcode::Mov, Mods::NONE, &[ECHO], &[first.dsts[0]]);
        read.control.wait_mask = 0;
        let second = Sample { instruction: skipped, sequel: vec![read] };
        Experiment { kind: "scoreboard", first, second, start: None }
    })
}
