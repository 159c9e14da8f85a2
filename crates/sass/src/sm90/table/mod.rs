//! The sm_90 instruction table, and the slots and fields that its parts share.
//!
//! The forms of one opcode are adjacent, and the encoder takes the first that fits. Bits that a
//! listing does not show are set as ptxas sets them. Operands are in the order that [`Opcode`]
//! documents, and `syntax` gives the listing's.
//!
//! Another chip has Hopper's forms, less what [`differences`] takes away, and but for the opcodes
//! that [`before_hopper`] or [`blackwell`] lays out anew.

mod asynchronous;
mod before_hopper;
mod blackwell;
mod control;
mod convert;
mod differences;
mod float;
mod integer;
mod memory;
mod tensor;
mod texture;

use super::form::{Field, Form, Place, Slot, Span, field, flag, slot};
use crate::mods::{BoolOp, Ftz, Relu, Round, Sat};
use crate::{Chip, Opcode, Operand};
pub(crate) use differences::has_opcode;
pub(super) use differences::takes;

const PARTS: [&[Form]; 8] = [
    integer::FORMS,
    float::FORMS,
    convert::FORMS,
    memory::FORMS,
    control::FORMS,
    tensor::FORMS,
    asynchronous::FORMS,
    texture::FORMS,
];

type ByOpcode = [&'static [Form]; Opcode::ALL.len()];

const fn by_opcode(parts: &[&'static [Form]]) -> ByOpcode {
    let mut index: ByOpcode = [&[]; Opcode::ALL.len()];
    let mut part = 0;
    while part < parts.len() {
        let mut rest = parts[part];
        while let [first, ..] = rest {
            let opcode = first.opcode as usize;
            let mut count = 1;
            while count < rest.len() && rest[count].opcode as usize == opcode {
                count += 1;
            }
            assert!(index[opcode].is_empty(), "the forms of an opcode must be adjacent");
            (index[opcode], rest) = rest.split_at(count);
        }
        part += 1;
    }
    index
}

static HOPPER: ByOpcode = by_opcode(&PARTS);
static BEFORE_HOPPER: ByOpcode = by_opcode(&[before_hopper::FORMS, texture::BEFORE_HOPPER]);
static BLACKWELL: ByOpcode = by_opcode(&[blackwell::FORMS]);

/// For each opcode, whether none of its sources is a tuple on any chip.
pub(super) static HAS_NARROW_SOURCES: [bool; Opcode::ALL.len()] = {
    let (mut narrow, mut at) = ([false; Opcode::ALL.len()], 0);
    while at < narrow.len() {
        narrow[at] =
            are_narrow(HOPPER[at]) && are_narrow(BEFORE_HOPPER[at]) && are_narrow(BLACKWELL[at]);
        at += 1;
    }
    narrow
};

const fn are_narrow(mut forms: &[Form]) -> bool {
    while let [form, later @ ..] = forms {
        let mut slots = form.srcs;
        while let [Slot { span: Span::One, .. }, rest @ ..] = slots {
            slots = rest;
        }
        if !slots.is_empty() {
            return false;
        }
        forms = later;
    }
    true
}

#[inline]
pub(super) fn hopper_forms(opcode: Opcode) -> &'static [Form] {
    HOPPER[opcode as usize]
}

/// The forms of `opcode` that are not Hopper's.
pub(super) fn foreign_forms(opcode: Opcode) -> impl Iterator<Item = &'static Form> {
    BEFORE_HOPPER[opcode as usize].iter().chain(BLACKWELL[opcode as usize])
}

/// The forms of `opcode` on `chip`.
#[inline]
pub(super) fn forms(chip: Chip, opcode: Opcode) -> impl Iterator<Item = &'static Form> {
    let rows = if chip == Chip::Sm90 { hopper_forms(opcode) } else { rows_elsewhere(chip, opcode) };
    rows.iter().filter(move |form| form.is_on(chip))
}

fn rows_elsewhere(chip: Chip, opcode: Opcode) -> &'static [Form] {
    let own = if chip.is_blackwell() { &BLACKWELL } else { &BEFORE_HOPPER }[opcode as usize];
    match differences::has_opcode(chip, opcode) {
        true if own.iter().any(|form| form.is_on(chip)) => own,
        true => hopper_forms(opcode),
        false => &[],
    }
}

/// The low bits of a word, which neither a layout nor a modifier changes.
const CODES: usize = 1 << 9;

/// For each code, the opcodes that have a form with it, and whether any such form has a target.
type ByCode = [([Option<Opcode>; 3], bool); CODES];

const fn by_code(tables: &[&ByOpcode]) -> ByCode {
    let mut index: ByCode = [([None; 3], false); CODES];
    let mut row = 0;
    while row < tables.len() * Opcode::ALL.len() {
        let mut rest = tables[row / Opcode::ALL.len()][row % Opcode::ALL.len()];
        while let [form, later @ ..] = rest {
            let (opcodes, has_target) = &mut index[form.bits as usize % CODES];
            let mut free = 0;
            while matches!(opcodes[free], Some(other) if other as u8 != form.opcode as u8) {
                free += 1;
            }
            opcodes[free] = Some(form.opcode);
            *has_target |= form.has_target();
            rest = later;
        }
        row += 1;
    }
    index
}

#[inline]
fn with_code(chip: Chip, word: u128) -> &'static ([Option<Opcode>; 3], bool) {
    static BY_CODE: [ByCode; 3] =
        [by_code(&[&BEFORE_HOPPER, &HOPPER]), by_code(&[&HOPPER]), by_code(&[&BLACKWELL, &HOPPER])];
    let family = usize::from(!chip.is_before_hopper()) + usize::from(chip.is_blackwell());
    &BY_CODE[family][word as usize % CODES]
}

/// The forms that `word` may have.
#[inline]
pub(super) fn candidates(chip: Chip, word: u128) -> impl Iterator<Item = &'static Form> {
    let opcodes = with_code(chip, word).0.iter();
    opcodes.map_while(move |opcode| opcode.map(|opcode| forms(chip, opcode))).flatten()
}

#[inline]
pub(super) fn has_target(chip: Chip, word: u128) -> bool {
    with_code(chip, word).1
}

#[cfg(test)]
pub(super) fn all_forms(chip: Chip) -> impl Iterator<Item = &'static Form> {
    Opcode::ALL.iter().flat_map(move |&opcode| forms(chip, opcode))
}

/// The same operands in the uniform registers and predicates.
macro_rules! uniform {
    ($($slot:expr),*) => { &[$($slot.uniform()),*] };
}
use uniform;

const fn reg(at: u8) -> Slot {
    slot(Place::Reg(at))
}

const fn ureg(at: u8) -> Slot {
    slot(Place::UReg(at))
}

const fn unsigned(at: u8, bits: u8) -> Slot {
    slot(Place::Unsigned { at, bits })
}

const fn implied(operand: Operand) -> Slot {
    slot(Place::Implied).or(operand).quiet()
}

/// A predicate source, whose negation is the bit above it.
const fn pred(at: u8) -> Slot {
    slot(Place::Pred(at)).neg(at + 3)
}

const D: Slot = reg(16);
const A: Slot = reg(24).reuse(122);
const B: Slot = slot(Place::B).reuse(123);
const C: Slot = slot(Place::C).reuse(124);
const LONE_C: Slot = slot(Place::LoneC).reuse(124);
/// Operand B on a pipe without an operand cache.
const SLOW_B: Slot = slot(Place::B);

/// The first and second predicate results.
const P: Slot = slot(Place::Pred(81));
const Q: Slot = slot(Place::Pred(84)).or(Operand::PT);
const OPTIONAL_P: Slot = P.or(Operand::PT);
const QUIET_P: Slot = OPTIONAL_P.quiet();
/// The usual predicate source.
const CONDITION: Slot = pred(87);
const ACCUMULATE: Slot = CONDITION.or(Operand::PT);

const FTZ: Field = flag!(80: Ftz, ".FTZ");
const SAT: Field = flag!(77: Sat, ".SAT");
const RELU: Field = flag!(75: Relu, ".RELU");
const ROUND: Field =
    field!(78: [Round::Rn] 0 "", [Round::Rm] 1 ".RM", [Round::Rp] 2 ".RP", [Round::Rz] 3 ".RZ");
const BOOL_OP: Field =
    field!(74: [BoolOp::And] 0 ".AND", [BoolOp::Or] 1 ".OR", [BoolOp::Xor] 2 ".XOR");
