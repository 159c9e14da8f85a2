//! Turns a word into its instruction. A word is understood only if it encodes back to itself.

use super::abi::SCOREBOARDS;
use super::encode::{NO_SCOREBOARD, TARGET_BITS, WHOLE_TARGET_BITS, bit, encode_as, uniform_bits};
use super::form::{Form, Marks, Place, Slot};
use super::table;
use crate::{Chip, Control, DecodeError, Instruction, Mods, Operand, PT};

/// The instruction that a word holds, with all its operands.
pub fn decode(word: u128) -> Result<Instruction, DecodeError> {
    Chip::Sm90.decode(word)
}

impl Chip {
    /// The instruction that a word holds, with all its operands.
    pub fn decode(self, word: u128) -> Result<Instruction, DecodeError> {
        decode_with_form(self, word).map(|(_, instruction)| instruction)
    }

    /// A quick test that spares a search for branches most of its decoding.
    #[inline]
    pub fn may_have_target(self, word: u128) -> bool {
        table::has_target(self, word)
    }
}

#[inline]
pub(super) fn decode_with_form(
    chip: Chip,
    word: u128,
) -> Result<(&'static Form, Instruction), DecodeError> {
    let mut nearest = DecodeError::UnknownForm { word };
    for form in table::candidates(chip, word) {
        match decode_as(chip, form, word) {
            Ok(instruction) => return Ok((form, instruction)),
            Err(error) if distance(&error) < distance(&nearest) => nearest = error,
            Err(_) => {}
        }
    }
    Err(nearest)
}

/// How far a form is from explaining the word.
fn distance(error: &DecodeError) -> u32 {
    match error {
        DecodeError::UnexplainedBits { bits, .. } => bits.count_ones(),
        DecodeError::Illegal { .. } => 2,
        DecodeError::UnknownForm { .. } => u32::MAX,
    }
}

#[inline]
pub(super) fn decode_as(chip: Chip, form: &Form, word: u128) -> Result<Instruction, DecodeError> {
    let unknown = DecodeError::UnknownForm { word };
    if word & form.bits != form.bits {
        return Err(unknown);
    }
    let layout = if form.layouts == 0 { 0 } else { bits(word, bit::LAYOUT, 3) as u8 };
    let mut mods = 0;
    for field in form.fields {
        mods |= field.read(word).ok_or(unknown)?;
    }
    let mods = Mods::from_bits(mods);
    let known =
        form.bits | form.modifier_bits(mods).ok_or(unknown)? | u128::from(layout) << bit::LAYOUT;
    if bits(known ^ word, 0, bit::GUARD) != 0
        || form.layouts != 0 && form.layouts >> layout & 1 == 0
    {
        return Err(unknown);
    }

    let read = |slot| operand(chip, slot, word, mods, layout);
    let guard = match bits(word, bit::GUARD, 3) as u8 {
        number if form.uniform && number != PT => Operand::upred(number),
        number => Operand::pred(number),
    };
    let instruction = Instruction {
        opcode: form.opcode,
        mods,
        guard: Operand { neg: is_set(word, bit::GUARD_NEG), ..guard },
        dsts: form.dsts.iter().map(read).collect(),
        srcs: form.srcs.iter().map(read).collect(),
        control: control(form, word),
    };
    match encode_as(chip, form, &instruction) {
        Ok(again) if again == word => Ok(instruction),
        Ok(again) => {
            Err(DecodeError::UnexplainedBits { word, opcode: form.opcode, bits: again ^ word })
        }
        Err(cause) => Err(DecodeError::Illegal { word, cause }),
    }
}

fn operand(chip: Chip, slot: &Slot, word: u128, mods: Mods, layout: u8) -> Operand {
    let byte = |at, width| bits(word, at, width) as u8;
    let ureg = |at| match byte(at, uniform_bits(chip)) {
        number if number == u8::MAX >> (8 - uniform_bits(chip)) => Operand::URZ,
        number => Operand::ureg(number),
    };
    let constant =
        || Operand::constant(byte(bit::CONST_BANK, 5), bits(word, bit::CONST_OFFSET, 16) as u16);
    let mut marks = if slot.is_upper(layout) { slot.upper_marks } else { slot.marks };
    let plain = match slot.place {
        Place::Reg(at) | Place::NonzeroReg(at) | Place::Index(at) | Place::SameReg(at) => {
            Operand::reg(byte(at, 8))
        }
        Place::UReg(at) | Place::NonzeroUReg(at) => ureg(at),
        Place::AnyPred(at) if is_set(word, at - 1) => Operand::upred(byte(at, 3)),
        Place::Pred(at) | Place::AnyPred(at) => Operand::pred(byte(at, 3)),
        Place::UPred(at) => Operand::upred(byte(at, 3)),
        Place::InvertedUPred(at) => Operand::upred(byte(at, 3) ^ 7),
        Place::OptionalUReg { at, enable } if is_set(word, enable) => ureg(at),
        Place::OptionalUReg { .. } => Operand::URZ,
        Place::Barrier(at) => Operand::barrier(byte(at, 4)),
        Place::B | Place::C | Place::LoneC => {
            let at = if slot.is_upper(layout) { bit::UPPER_OPERAND } else { bit::LOWER_OPERAND };
            match slot.wide_layouts() {
                Some([imm, _, _]) if layout == imm => {
                    marks = Marks::default();
                    Operand::imm(bits(word, at, 32) as u32)
                }
                Some([_, from_bank, _]) if layout == from_bank => constant(),
                Some([_, _, uniform]) if layout == uniform || slot.uniform => ureg(at),
                _ => Operand::reg(byte(at, 8)),
            }
        }
        Place::Unsigned { at, bits: width } => Operand::imm(bits(word, at, width) as u32),
        Place::Signed { at, bits: width } => {
            Operand::imm(extend(bits(word, at, width), width) as u32)
        }
        Place::Scoreboard(at) => Operand::imm(byte(at, 3).into()),
        Place::Scoreboards => Operand::imm(byte(bit::LOWER_OPERAND, SCOREBOARDS).into()),
        Place::Special => Operand::imm(byte(bit::SPECIAL, 8).into()),
        Place::Const => constant(),
        Place::LongConst => {
            let offset = bits(word, bit::CONST_OFFSET - 1, 16) as u16;
            Operand::constant(byte(bit::CONST_BANK, 5), offset)
        }
        Place::SplitTarget if chip.is_before_hopper() => {
            let words = bits(word, bit::TARGET_HIGH, WHOLE_TARGET_BITS);
            Operand::target(extend(words, WHOLE_TARGET_BITS) << 2)
        }
        Place::SplitTarget => {
            let words =
                bits(word, bit::TARGET_HIGH, TARGET_BITS - 8) << 8 | bits(word, bit::TARGET_LOW, 8);
            Operand::target(extend(words, TARGET_BITS) << 2)
        }
        Place::Target { at, bits: width, shift } => {
            Operand::target(extend(bits(word, at, width), width) << shift)
        }
        Place::IgnoredUReg | Place::Implied => return slot.default.unwrap_or(Operand::URZ),
    };
    let swizzles = slot.swizzles.by_code(mods);
    let code = if marks.swizzle == 0 { 0 } else { usize::from(byte(marks.swizzle, 2)) };
    Operand {
        kind: plain.kind,
        neg: marks.neg != 0 && is_set(word, marks.neg),
        abs: marks.abs != 0 && is_set(word, marks.abs),
        swizzle: swizzles[code % swizzles.len()],
    }
}

fn control(form: &Form, word: u128) -> Control {
    let scoreboard = |at| Some(bits(word, at, 3) as u8).filter(|&number| number != NO_SCOREBOARD);
    let reused = form.srcs.iter().map(|slot| slot.reuse != 0 && is_set(word, slot.reuse));
    Control {
        stall: bits(word, bit::STALL, 4) as u8,
        keep_warp: is_set(word, bit::KEEP_WARP),
        write_scoreboard: scoreboard(bit::WRITE_SCOREBOARD),
        read_scoreboard: scoreboard(bit::READ_SCOREBOARD),
        wait_mask: bits(word, bit::WAIT_MASK, 6) as u8,
        reuse: reused.rev().fold(0, |mask, reused| mask << 1 | u8::from(reused)),
    }
}

fn bits(word: u128, at: u8, width: u8) -> u64 {
    (word >> at) as u64 & ((1 << width) - 1)
}

fn is_set(word: u128, at: u8) -> bool {
    word >> at & 1 != 0
}

fn extend(value: u64, width: u8) -> i64 {
    (value << (64 - width)) as i64 >> (64 - width)
}
