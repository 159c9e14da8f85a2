//! Completes the control codes of a routine, so that every register access is ordered.
//!
//! A code in the text is a floor: its waits and scoreboards may order more than registers, so they are
//! kept, and its stall is only raised. Nothing is left in flight at a call, a return or an indirect
//! branch, so only direct branches are followed. The latencies are those of the compiler's scheduler.

mod scoreboards;
mod stalls;

use sass::mods::Collective;
use sass::sm90::effects::{self, Jump, Register, Touch};
use sass::sm90::timing::Pipe;
use sass::{Chip, Instruction, Opcode, OperandKind, sm90};

use crate::code::WORD_BYTES;

/// The index of an instruction, and what is wrong with it.
type Fault = (usize, String);

struct Step {
    chip: Chip,
    instruction: Instruction,
    pipe: Pipe,
    touches: Vec<(Register, Touch)>,
    /// The index that a direct branch leads to.
    target: Option<usize>,
    falls_through: bool,
    /// Control goes on in code that this pass does not follow, or with other registers. Threads come
    /// to a collective operation from several places, and go back to them.
    leaves: bool,
    is_target: bool,
}

pub fn complete(chip: Chip, words: &mut [u128], has_control: &[bool]) -> Result<(), Fault> {
    let mut steps = Vec::with_capacity(words.len());
    for (index, &word) in words.iter().enumerate() {
        let instruction = chip
            .decode(word)
            .map_err(|error| (index, format!("cannot recompute past an {error}")))?;
        let mut touches = Vec::new();
        effects::visit_registers(&instruction, |register, touch| touches.push((register, touch)));
        let jump = effects::jump(&instruction);
        let target = effects::target(&instruction, WORD_BYTES * index as u64)
            .filter(|_| jump == Some(Jump::Direct));
        steps.push(Step {
            chip,
            pipe: chip.pipe(instruction.opcode, instruction.mods),
            touches,
            target: target
                .map(|offset| (offset / WORD_BYTES) as usize)
                .filter(|&target| target < words.len()),
            falls_through: effects::falls_through(&instruction) && index + 1 < words.len(),
            leaves: matches!(jump, Some(Jump::Indirect | Jump::Call | Jump::Return))
                || matches!(instruction.opcode, Opcode::Usetmaxreg | Opcode::Endcollective)
                || instruction.opcode == Opcode::Warpsync && instruction.mods.has(Collective),
            is_target: false,
            instruction,
        });
    }
    for index in 0..steps.len() {
        steps[index].target.inspect(|&target| steps[target].is_target = true);
    }
    scoreboards::assign(&mut steps, has_control)?;
    stalls::assign(&mut steps)?;
    for index in 0..steps.len() {
        let reuse = steps.get(index + 1).map_or(0, |next| safe_reuse(&steps[index], next));
        let control = &mut steps[index].instruction.control;
        control.keep_warp &=
            control.stall <= if has_control[index] { MOST_KEEPING_STALL } else { 2 };
        control.reuse &= if control.keep_warp { reuse } else { 0 };
        words[index] =
            chip.encode(&steps[index].instruction).map_err(|error| (index, error.to_string()))?;
    }
    Ok(())
}

/// The longest stall that can go with `keep`.
const MOST_KEEPING_STALL: u8 = 11;

/// The sources of `step` that `next` certainly finds unchanged in the operand cache.
fn safe_reuse(step: &Step, next: &Step) -> u8 {
    let (ours, theirs) = (&step.instruction, &next.instruction);
    if (ours.opcode, ours.mods) != (theirs.opcode, theirs.mods)
        || next.is_target
        || theirs.control.wait_mask != 0
    {
        return 0;
    }
    let is_overwritten = |first: u8, width: u8| {
        step.touches.iter().any(|&(register, touch)| {
            touch == Touch::Write && register.number.wrapping_sub(first) < width
        })
    };
    ours.srcs.iter().zip(&theirs.srcs).enumerate().fold(0, |mask, (index, (source, again))| {
        match source.kind {
            OperandKind::Reg(first)
                if again.kind == source.kind
                    && !is_overwritten(first, sm90::src_width(ours.opcode, ours.mods, index)) =>
            {
                mask | 1 << index
            }
            _ => mask,
        }
    })
}
