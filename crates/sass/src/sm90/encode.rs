//! Turns an instruction into its word, refusing whatever the table does not allow.

use super::abi::{CONVERGENCE_BARRIERS, SCOREBOARDS};
use super::form::{Form, Marks, Place, Slot, UNIFORM_BIT, layout};
use super::{alignment, table};
use crate::OperandKind::{Barrier, Const, Imm, Pred, Reg, Target, UPred, UReg};
use crate::{
    Chip, Control, EncodeError, Instruction, Mods, Operand, PT, RZ, SpecialReg, Swizzle, URZ,
};

/// The positions of the guard and the scheduling fields.
pub(super) mod bit {
    pub const LAYOUT: u8 = 9;
    pub const GUARD: u8 = 12;
    pub const GUARD_NEG: u8 = 15;
    pub const LOWER_OPERAND: u8 = 32;
    pub const CONST_OFFSET: u8 = 38;
    pub const CONST_BANK: u8 = 54;
    pub const UPPER_OPERAND: u8 = 64;
    pub const SPECIAL: u8 = 72;
    pub const TARGET_LOW: u8 = 16;
    pub const TARGET_HIGH: u8 = 34;
    pub const STALL: u8 = 105;
    pub const KEEP_WARP: u8 = 109;
    pub const WRITE_SCOREBOARD: u8 = 110;
    pub const READ_SCOREBOARD: u8 = 113;
    pub const WAIT_MASK: u8 = 116;
}

pub(super) const NO_SCOREBOARD: u8 = 7;
/// The width of a split target, in words of four bytes.
pub(super) const TARGET_BITS: u8 = 56;
/// The same before Hopper, where it is in one piece.
pub(super) const WHOLE_TARGET_BITS: u8 = 48;
/// The last bank that an instruction may name.
const LAST_BANK: u8 = 17;

const WRONG_KIND: &str = "is not of a kind that fits here";
const OUT_OF_RANGE: &str = "is out of range";

/// An operand's bits, or what is wrong with it.
type Bits = Result<u128, &'static str>;

/// The instruction's word.
#[inline]
pub fn encode(instruction: &Instruction) -> Result<u128, EncodeError> {
    Chip::Sm90.encode(instruction)
}

impl Chip {
    /// The instruction's word.
    #[inline]
    pub fn encode(self, instruction: &Instruction) -> Result<u128, EncodeError> {
        select(self, instruction).map(|(_, word)| word)
    }
}

/// The first form that fits, and the word in it. Failing that, the error of the nearest form.
#[inline]
pub(super) fn select(
    chip: Chip,
    instruction: &Instruction,
) -> Result<(&'static Form, u128), EncodeError> {
    let mut nearest = EncodeError::Chip { opcode: instruction.opcode, chip };
    for form in table::forms(chip, instruction.opcode) {
        match encode_as(chip, form, instruction) {
            Ok(word) => return Ok((form, word)),
            Err(error) if progress(&error) > progress(&nearest) => nearest = error,
            Err(_) => {}
        }
    }
    Err(nearest)
}

/// How far encoding got before this error.
fn progress(error: &EncodeError) -> usize {
    match *error {
        EncodeError::Chip { .. } => 0,
        EncodeError::Modifiers { .. } => 1,
        EncodeError::OperandCount { .. } => 2,
        EncodeError::Operand { role, index, why, .. } => {
            let position = if role == "source" { 4 + index } else { 1 + index };
            1 + 2 * position + usize::from(why != WRONG_KIND)
        }
        EncodeError::Control { .. } => usize::MAX,
    }
}

pub(super) fn encode_as(
    chip: Chip,
    form: &Form,
    instruction: &Instruction,
) -> Result<u128, EncodeError> {
    let Instruction { opcode, mods, guard, ref dsts, ref srcs, control } = *instruction;
    let mut word =
        form.bits | form.modifier_bits(mods).ok_or(EncodeError::Modifiers { opcode, mods })?;
    if chip != Chip::Sm90 && !table::takes(chip, instruction) {
        return Err(EncodeError::Chip { opcode, chip });
    }
    let miscounted = EncodeError::OperandCount { opcode, dsts: dsts.len(), srcs: srcs.len() };
    if dsts.len() > form.dsts.len() || srcs.len() > form.srcs.len() {
        return Err(miscounted);
    }

    let layout = if form.layouts == 0 { 0 } else { choose_layout(form, srcs) };
    word |= u128::from(layout) << bit::LAYOUT;
    for (role, slots, operands) in
        [("destination", form.dsts, &dsts[..]), ("source", form.srcs, srcs)]
    {
        for (index, slot) in slots.iter().enumerate() {
            let operand = operands.get(index).copied().or(slot.default).ok_or(miscounted)?;
            word |= operand_bits(chip, form, slot, operand, mods, layout, word)
                .map_err(|why| EncodeError::Operand { opcode, role, index, operand, why })?;
        }
    }

    word |= guard_bits(form, guard).map_err(|why| EncodeError::Operand {
        opcode,
        role: "guard",
        index: 0,
        operand: guard,
        why,
    })?;
    word |=
        control_bits(form, control, srcs).map_err(|why| EncodeError::Control { opcode, why })?;
    Ok(word)
}

/// The layout that the first B or C other than a register asks for.
fn choose_layout(form: &Form, srcs: &[Operand]) -> u8 {
    for (slot, operand) in form.srcs.iter().zip(srcs) {
        match (slot.wide_layouts(), operand.kind) {
            (Some([imm, _, _]), Imm(_)) => return imm,
            (Some([_, constant, _]), Const { .. }) => return constant,
            (Some([_, _, uniform]), UReg(_)) if !slot.uniform => return uniform,
            _ => {}
        }
    }
    layout::REGISTERS
}

#[inline]
fn operand_bits(
    chip: Chip,
    form: &Form,
    slot: &Slot,
    operand: Operand,
    mods: Mods,
    layout: u8,
    word: u128,
) -> Bits {
    if !slot.is_used(mods) && Some(operand) != slot.default {
        return Err("has no use with these modifiers");
    }
    let span = slot.span.registers(mods);
    let mut marks = slot.marks;
    let bits = match (slot.place, operand.kind) {
        (Place::Index(_), Reg(RZ)) if span == 2 => return Err("cannot be RZ as a pair"),
        (Place::NonzeroReg(_), Reg(RZ)) => return Err(WRONG_KIND),
        (Place::Reg(at) | Place::NonzeroReg(at) | Place::Index(at), Reg(number)) => {
            register(number, span, RZ, RZ)? << at
        }
        (Place::B | Place::C | Place::LoneC, _) => {
            if slot.is_upper(layout) {
                marks = slot.upper_marks;
            } else if matches!(operand.kind, Imm(_)) {
                marks = Marks::default();
            }
            movable_bits(chip, form, slot, operand, span, layout)?
        }
        (Place::Pred(at) | Place::AnyPred(at), Pred(number))
        | (Place::UPred(at), UPred(number)) => unsigned(number.into(), 3)? << at,
        (Place::AnyPred(at), UPred(number)) => (unsigned(number.into(), 3)? << 1 | 1) << (at - 1),
        (Place::NonzeroUReg(_), UReg(URZ)) if !operand.neg => return Err(WRONG_KIND),
        (Place::UReg(at) | Place::NonzeroUReg(at), UReg(number)) => {
            uniform_register(chip, number, span)? << at
        }
        (Place::IgnoredUReg, UReg(_)) | (Place::OptionalUReg { .. }, UReg(URZ)) => 0,
        (Place::OptionalUReg { at, enable }, UReg(number)) => {
            uniform_register(chip, number, span)? << at | 1 << enable
        }
        (Place::InvertedUPred(at), UPred(number)) => (unsigned(number.into(), 3)? ^ 7) << at,
        (Place::SameReg(at), Reg(number)) if number == (word >> at) as u8 => 0,
        (Place::SameReg(_), Reg(_)) => return Err("must be the same register as the one before"),
        (Place::Barrier(at), Barrier(number)) => below(number.into(), CONVERGENCE_BARRIERS)? << at,
        (Place::Scoreboard(at), Imm(number)) => below(number, SCOREBOARDS)? << at,
        (Place::Scoreboards, Imm(0)) if slot.default.is_none() => return Err(OUT_OF_RANGE),
        (Place::Scoreboards, Imm(mask)) => unsigned(mask, SCOREBOARDS)? << bit::LOWER_OPERAND,
        (Place::Unsigned { at, bits }, Imm(value)) => unsigned(value, bits)? << at,
        (Place::Signed { at, bits }, Imm(value)) => signed((value as i32).into(), bits, 0)? << at,
        (Place::Special, Imm(number)) => match SpecialReg::name_of(chip, number) {
            Some(_) => u128::from(number) << bit::SPECIAL,
            None => return Err("is not a known special register"),
        },
        (Place::Const, Const { bank, offset }) => constant(bank, offset)?,
        (Place::LongConst, Const { bank, offset }) => {
            constant(bank, 0)? | u128::from(offset) << (bit::CONST_OFFSET - 1)
        }
        (Place::SplitTarget, Target(offset)) if chip.is_before_hopper() => {
            signed(offset, WHOLE_TARGET_BITS, 2)? << bit::TARGET_HIGH
        }
        (Place::SplitTarget, Target(offset)) => {
            let words = signed(offset, TARGET_BITS, 2)?;
            (words & 0xff) << bit::TARGET_LOW | (words >> 8) << bit::TARGET_HIGH
        }
        (Place::Target { at, bits, shift }, Target(offset)) => signed(offset, bits, shift)? << at,
        (Place::Implied, _) if Some(operand) == slot.default => return Ok(0),
        _ => return Err(WRONG_KIND),
    };
    if !operand.neg && !operand.abs && operand.swizzle == Swizzle::None {
        return Ok(bits);
    }
    Ok(bits | mark_bits(slot, marks, operand, mods)?)
}

/// The bits of operand B or C.
#[inline]
fn movable_bits(
    chip: Chip,
    form: &Form,
    slot: &Slot,
    operand: Operand,
    span: u8,
    layout: u8,
) -> Bits {
    let at = if slot.is_upper(layout) { bit::UPPER_OPERAND } else { bit::LOWER_OPERAND };
    let is_wide = slot.wide_layouts().is_some_and(|layouts| layouts.contains(&layout));
    if form.layouts >> layout & 1 == 0 && (is_wide || layout == layout::REGISTERS) {
        return Err(WRONG_KIND);
    }
    match operand.kind {
        Reg(number) if !slot.uniform => Ok(register(number, span, RZ, RZ)? << at),
        UReg(number) if slot.uniform => Ok(uniform_register(chip, number, span)? << at),
        Imm(_) | Const { .. } | UReg(_) if !is_wide => {
            Err("must be a register, as another source is not")
        }
        Imm(value) => Ok(u128::from(value) << at),
        UReg(number) => Ok(uniform_register(chip, number, span)? << at | UNIFORM_BIT),
        Const { .. } if chip.is_blackwell() => Err(WRONG_KIND),
        Const { offset, .. } if offset % (4 * u16::from(span)) != 0 => Err("is misaligned"),
        Const { bank, offset } => constant(bank, offset),
        _ => Err(WRONG_KIND),
    }
}

fn mark_bits(slot: &Slot, marks: Marks, operand: Operand, mods: Mods) -> Bits {
    let mut bits = 0;
    for (wanted, at, why) in
        [(operand.neg, marks.neg, "cannot be negated"), (operand.abs, marks.abs, "takes no `abs`")]
    {
        if wanted && at == 0 {
            return Err(why);
        }
        bits |= u128::from(wanted) << at;
    }
    if operand.swizzle != Swizzle::None {
        match slot.swizzles.by_code(mods).iter().position(|&swizzle| swizzle == operand.swizzle) {
            Some(code) if marks.swizzle != 0 => bits |= (code as u128) << marks.swizzle,
            _ => return Err("takes no such swizzle"),
        }
    }
    Ok(bits)
}

#[inline]
fn register(number: u8, span: u8, zero: u8, count: u8) -> Bits {
    if number != zero {
        if number & (alignment(span) - 1) != 0 {
            return Err("is misaligned");
        }
        if number > count - span {
            return Err(OUT_OF_RANGE);
        }
    }
    Ok(number.into())
}

/// The width of a uniform register's number. URZ is all ones.
#[inline]
pub(super) fn uniform_bits(chip: Chip) -> u8 {
    if chip.is_blackwell() { 8 } else { 6 }
}

#[inline]
fn uniform_register(chip: Chip, number: u8, span: u8) -> Bits {
    Ok(register(number, span, URZ, chip.uniform_registers())? & ((1 << uniform_bits(chip)) - 1))
}

fn constant(bank: u8, offset: u16) -> Bits {
    Ok(below(bank.into(), LAST_BANK + 1)? << bit::CONST_BANK
        | u128::from(offset) << bit::CONST_OFFSET)
}

fn below(value: u32, limit: u8) -> Bits {
    if value < limit.into() { Ok(value.into()) } else { Err(OUT_OF_RANGE) }
}

fn unsigned(value: u32, bits: u8) -> Bits {
    if u64::from(value) >> bits == 0 { Ok(value.into()) } else { Err(OUT_OF_RANGE) }
}

/// `value`, in units of `1 << shift`, as a two's complement field.
fn signed(value: i64, bits: u8, shift: u8) -> Bits {
    let units = value >> shift;
    if units << shift != value {
        return Err("is misaligned");
    }
    if !matches!(units >> (bits - 1), 0 | -1) {
        return Err(OUT_OF_RANGE);
    }
    Ok(u128::from(units as u64 & ((1 << bits) - 1)))
}

#[inline]
fn guard_bits(form: &Form, guard: Operand) -> Bits {
    let number = match guard.kind {
        _ if guard.abs || guard.swizzle != Swizzle::None => return Err(WRONG_KIND),
        Pred(PT) | UPred(PT) => PT,
        Pred(number) if !form.uniform => number,
        UPred(number) if form.uniform => number,
        _ => return Err(WRONG_KIND),
    };
    Ok(unsigned(number.into(), 3)? << bit::GUARD | u128::from(guard.neg) << bit::GUARD_NEG)
}

#[inline]
pub(super) fn control_bits(form: &Form, control: Control, srcs: &[Operand]) -> Bits {
    if control.stall > 15 {
        return Err("the stall is above 15");
    }
    if control.keep_warp && !(1..=11).contains(&control.stall) {
        return Err("`keep_warp` needs a stall of 1 to 11");
    }
    if control.wait_mask >> SCOREBOARDS != 0 {
        return Err("the wait mask names no scoreboard");
    }
    if control.wait_mask != 0 && !form.can_wait {
        return Err("it cannot wait for a scoreboard");
    }
    let scoreboard = |number: Option<u8>| match number {
        None => Ok(u128::from(NO_SCOREBOARD)),
        Some(number) => below(number.into(), SCOREBOARDS).or(Err("there is no such scoreboard")),
    };
    let mut bits = u128::from(control.stall) << bit::STALL
        | u128::from(control.keep_warp) << bit::KEEP_WARP
        | scoreboard(control.write_scoreboard)? << bit::WRITE_SCOREBOARD
        | scoreboard(control.read_scoreboard)? << bit::READ_SCOREBOARD
        | u128::from(control.wait_mask) << bit::WAIT_MASK;

    if control.reuse != 0 && !control.keep_warp {
        return Err("a reuse flag needs `keep_warp`");
    }
    let mut reuse = control.reuse;
    while reuse != 0 {
        let index = reuse.trailing_zeros() as usize;
        reuse &= reuse - 1;
        match (form.srcs.get(index), srcs.get(index)) {
            (Some(slot), Some(Operand { kind: Reg(_), .. })) if slot.reuse != 0 => {
                bits |= 1 << slot.reuse
            }
            _ => return Err("a reuse flag is on a source that takes none"),
        }
    }
    Ok(bits)
}
