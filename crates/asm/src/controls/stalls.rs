//! Raises stall counts until they cover every fixed latency.
//!
//! For each instruction, a search goes back along every path for as many cycles as the longest
//! latency. Missing cycles are added just before the instruction, and earlier if a count is full.
//! Stalls only grow, so one pass is enough.

use std::collections::HashMap;

use sass::sm90::effects::{File, Register, Touch};
use sass::sm90::timing::{self, Pipe, Read};

use sass::{Opcode, Operand, OperandKind};

use super::{Fault, Step};

const MAX_STALL: u8 = 15;
/// The longest that a product of f64 matrices keeps its unit.
const DOUBLE_REACH: u32 = 64;
/// Stall 0 waits until the pipes are empty.
const DRAINED: u32 = DOUBLE_REACH;

/// A step on a path that the search has taken back.
struct Visit {
    index: usize,
    /// The visit of the next step on the path; none before the instruction in question.
    towards: Option<usize>,
}

pub fn assign(steps: &mut [Step]) -> Result<(), Fault> {
    let mut branches: HashMap<usize, Vec<usize>> = HashMap::new();
    for (index, step) in steps.iter_mut().enumerate() {
        step.target.inspect(|&target| branches.entry(target).or_default().push(index));
        let (opcode, control) = (step.instruction.opcode, &mut step.instruction.control);
        if control.stall != 0 {
            control.stall = control.stall.max(step.chip.min_stall(opcode));
        }
    }
    let (mut visits, mut nearest) = (Vec::new(), HashMap::new());
    for later in 0..steps.len() {
        visits.clear();
        nearest.clear();
        let reach = if steps[later].pipe.unit() == Pipe::Double {
            DOUBLE_REACH
        } else {
            timing::LONGEST_LATENCY.into()
        };
        let add_before = |visits: &mut Vec<Visit>, steps: &[Step], index: usize, towards| {
            let above = index.checked_sub(1).filter(|&above| steps[above].falls_through);
            let before =
                above.into_iter().chain(branches.get(&index).into_iter().flatten().copied());
            visits.extend(before.map(|index| Visit { index, towards }));
        };
        add_before(&mut visits, steps, later, None);
        let mut next = 0;
        while let Some(&Visit { index, .. }) = visits.get(next) {
            let path = || {
                std::iter::successors(Some(&visits[next]), |visit| {
                    visit.towards.map(|at| &visits[at])
                })
            };
            let gap: u32 = path().map(|visit| cycles(&steps[visit.index])).sum();
            if gap < reach && nearest.get(&index).is_none_or(|&known| gap < known) {
                nearest.insert(index, gap);
                let needed = u32::from(least_gap(&steps[index], &steps[later]));
                let mut missing = needed.saturating_sub(gap) as u8;
                for visit in path().collect::<Vec<_>>().into_iter().rev() {
                    let stall = &mut steps[visit.index].instruction.control.stall;
                    let added = missing.min(MAX_STALL - *stall);
                    (*stall, missing) = (*stall + added, missing - added);
                }
                if missing > 0 {
                    let why = format!(
                        "this needs {needed} cycles after an earlier instruction, more than stalls can give: add a NOP before it"
                    );
                    return Err((later, why));
                }
                add_before(&mut visits, steps, index, Some(next));
            }
            next += 1;
        }
    }
    Ok(())
}

fn cycles(step: &Step) -> u32 {
    match step.instruction.control.stall {
        0 => DRAINED,
        stall => stall.into(),
    }
}

fn is_predicate(register: Register) -> bool {
    matches!(register.file, File::Predicate | File::UniformPredicate)
}

fn read_after_write(producer: &Step, consumer: Pipe, register: Register, touch: Touch) -> u8 {
    let read = match register.file {
        File::General => Read::Register,
        File::Uniform => Read::Uniform,
        _ if touch == Touch::Guard || consumer == Pipe::Control => Read::Guard,
        _ => Read::Predicate,
    };
    producer.chip.read_after_write(producer.pipe, consumer, read)
}

/// The least cycles from the issue of one step to that of a later one.
fn least_gap(earlier: &Step, later: &Step) -> u8 {
    let counted = match (later.instruction.opcode, later.instruction.srcs.first()) {
        (Opcode::Depbar, Some(&Operand { kind: OperandKind::Imm(board), .. })) => 1 << board,
        _ => 0,
    };
    let (raised, waits) =
        (earlier.instruction.control, later.instruction.control.wait_mask | counted);
    let is_awaited = [raised.write_scoreboard, raised.read_scoreboard]
        .iter()
        .flatten()
        .any(|board| waits >> board & 1 != 0);
    let mut gap = if is_awaited { timing::SCOREBOARD_DELAY } else { 0 };
    if earlier.pipe.unit() == later.pipe.unit() {
        gap = gap.max(earlier.chip.exclusive_cycles(earlier.pipe, earlier.instruction.mods));
    }
    // A wait, and no count of cycles, covers the results of a warpgroup's product.
    let is_timed = |&&(_, touch): &&(Register, Touch)| {
        touch != Touch::Write || earlier.pipe != Pipe::Warpgroup
    };
    for &(register, first) in earlier.touches.iter().filter(is_timed) {
        for &(_, second) in later.touches.iter().filter(|(other, _)| *other == register) {
            gap = gap.max(match (first, second) {
                (Touch::Write, Touch::Write) => {
                    earlier.chip.write_after_write(earlier.pipe, later.pipe, is_predicate(register))
                }
                (Touch::Write, _) => read_after_write(earlier, later.pipe, register, second),
                (_, Touch::Write) => {
                    earlier.chip.write_after_read(earlier.pipe, later.pipe, is_predicate(register))
                }
                _ => 0,
            });
        }
        if later.leaves && first == Touch::Write {
            // Any instruction may come once a jump's own stall is over.
            let head_start =
                if later.pipe == Pipe::Control { later.instruction.control.stall } else { 0 };
            let consumers =
                [Pipe::Alu, Pipe::Double, Pipe::Tensor, Pipe::Memory, Pipe::Uldc, Pipe::Control];
            let settled =
                consumers.map(|pipe| read_after_write(earlier, pipe, register, Touch::Guard));
            gap = settled
                .into_iter()
                .fold(gap, |gap, cycles| gap.max(cycles.saturating_sub(head_start)));
        }
    }
    gap
}
