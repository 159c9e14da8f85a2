//! Operations of a warp, done once all the lanes that they name have come or exited.

use ptx::{Instruction, Mode, Opcode, Operation};

use crate::block::{Grid, Memory, WARP_SIZE};
use crate::error::Result;
use crate::exec::matrix;
use crate::memory::GARBAGE;
use crate::thread::{State, Thread};

fn lanes(set: u32) -> impl Iterator<Item = usize> {
    (0..WARP_SIZE).filter(move |lane| set >> lane & 1 != 0)
}

fn lanes_where(warp: &[Thread<'_>], holds: impl Fn(&Thread<'_>) -> bool) -> u32 {
    warp.iter().enumerate().map(|(lane, thread)| u32::from(holds(thread)) << lane).sum()
}

/// Does each operation that is ready. One without a mask waits until no lane is running, unless
/// `hurry` is set.
pub fn complete<'a>(
    grid: &Grid<'a>,
    memory: &mut Memory<'_>,
    warp: &mut [Thread<'a>],
    hurry: bool,
) -> Result {
    let live = lanes_where(warp, |thread| thread.state != State::Exited);
    for lane in 0..warp.len() {
        let State::InWarp { mask, .. } = warp[lane].state else { continue };
        let Some(instruction) = warp[lane].frame.current() else { continue };
        let group = lanes_where(warp, |other| {
            let meets = |i: &Instruction| match mask {
                Some(_) => i.opcode == instruction.opcode && i.modifiers == instruction.modifiers,
                None => i.offset == instruction.offset,
            };
            matches!(other.state, State::InWarp { mask: theirs, .. } if theirs == mask)
                && other.frame.current().is_some_and(meets)
        });
        let is_ready = match mask {
            Some(mask) => group == mask & live,
            None => hurry || warp.iter().all(|thread| thread.state != State::Running),
        };
        if is_ready && matrix::is_matrix_operation(instruction.opcode) {
            matrix::perform(grid, memory, warp).map_err(|error| warp[lane].blame(grid, error))?;
        } else if is_ready {
            perform(warp, instruction, group);
        }
    }
    Ok(())
}

fn perform(warp: &mut [Thread<'_>], instruction: &Instruction, group: u32) {
    let mut sources = [[GARBAGE as u64; 3]; WARP_SIZE];
    for lane in lanes(group) {
        if let State::InWarp { sources: given, .. } = warp[lane].state {
            sources[lane] = given;
        }
    }
    for lane in lanes(group) {
        let (value, flag) = result(instruction, &sources, group, lane);
        let Thread { frame, state, .. } = &mut warp[lane];
        *state = State::Running;
        if let Some(own) = frame.current().filter(|own| own.opcode != Opcode::BarWarpSync) {
            frame.assign(frame.function.operands(own)[0], value.into(), flag);
        }
    }
}

/// What one lane gets: a value, and the predicate after `|`.
fn result(instruction: &Instruction, sources: &[[u64; 3]], group: u32, lane: usize) -> (u32, bool) {
    let modifiers = instruction.modifiers;
    let holding = |value| lanes(group).map(|l| u32::from(sources[l][0] == value) << l).sum::<u32>();
    match (instruction.opcode, modifiers.mode()) {
        (Opcode::Shfl, mode) => {
            let source = shuffle_source(mode, lane as i32, sources[lane]);
            (sources[source.unwrap_or(lane)][0] as u32, source.is_some())
        }
        (Opcode::Vote, Some(Mode::Ballot)) => (holding(1), false),
        (Opcode::Vote, Some(Mode::All)) => ((holding(0) == 0).into(), false),
        (Opcode::Vote, Some(Mode::Any)) => ((holding(1) != 0).into(), false),
        (Opcode::Vote, _) => ((holding(0) == 0 || holding(1) == 0).into(), false),
        (Opcode::Match, Some(Mode::Any)) => (holding(sources[lane][0]), false),
        (Opcode::Match, _) if holding(sources[lane][0]) == group => (group, true),
        (Opcode::Match, _) => (0, false),
        (Opcode::Redux, _) => {
            let signed = modifiers.ty().is_signed();
            let extend = |bits: u64| if signed { i64::from(bits as i32) } else { bits as i64 };
            let values = lanes(group).map(|lane| extend(sources[lane][0]));
            let total = values.reduce(|a, b| match modifiers.operation() {
                Some(Operation::Min) => a.min(b),
                Some(Operation::Max) => a.max(b),
                Some(Operation::And) => a & b,
                Some(Operation::Or) => a | b,
                Some(Operation::Xor) => a ^ b,
                _ => a + b,
            });
            (total.unwrap_or(0) as u32, false)
        }
        (Opcode::Elect, _) => (group.trailing_zeros(), group.trailing_zeros() as usize == lane),
        _ => (group, false),
    }
}

/// The lane that `lane` reads, if it is in range.
fn shuffle_source(mode: Option<Mode>, lane: i32, [_, b, c]: [u64; 3]) -> Option<usize> {
    let [distance, clamp, segment] = [b, c, c >> 8].map(|field| field as i32 & 31);
    let first = lane & segment;
    let bound = first | clamp & !segment;
    let source = match mode {
        Some(Mode::Up) => return (lane - distance >= bound).then(|| (lane - distance) as usize),
        Some(Mode::Down) => lane + distance,
        Some(Mode::Bfly) => lane ^ distance,
        _ => first | distance & !segment,
    };
    (source <= bound).then_some(source as usize)
}
