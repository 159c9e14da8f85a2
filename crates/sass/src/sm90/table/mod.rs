//! The sm_90 instruction table, and the slots and fields that its parts share.
//!
//! The forms of one opcode are adjacent, and the encoder takes the first that fits. Bits that a
//! listing does not show are set as ptxas sets them. Operands are in the order that [`Opcode`]
//! documents, and `syntax` gives the listing's.

mod asynchronous;
mod control;
mod convert;
mod float;
mod integer;
mod memory;
mod tensor;
mod texture;

use super::form::{Field, Form, Place, Slot, field, flag, slot};
use crate::mods::{BoolOp, Ftz, Relu, Round, Sat};
use crate::{Opcode, Operand};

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

static BY_OPCODE: [&[Form]; Opcode::ALL.len()] = {
    let mut index: [&[Form]; Opcode::ALL.len()] = [&[]; Opcode::ALL.len()];
    let mut part = 0;
    while part < PARTS.len() {
        let mut rest = PARTS[part];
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
    let mut opcode = 0;
    while opcode < index.len() {
        assert!(!index[opcode].is_empty(), "every opcode needs a form");
        opcode += 1;
    }
    index
};

/// The forms of `opcode`: at least one.
#[inline]
pub(super) fn forms(opcode: Opcode) -> &'static [Form] {
    BY_OPCODE[opcode as usize]
}

/// The low bits of a word, which neither a layout nor a modifier changes.
const CODES: usize = 1 << 9;

/// For each code, the opcodes that have a form with it, and whether any such form has a target.
static BY_CODE: [([Option<Opcode>; 3], bool); CODES] = {
    let mut index = [([None::<Opcode>; 3], false); CODES];
    let mut opcode = 0;
    while opcode < BY_OPCODE.len() {
        let mut rest = BY_OPCODE[opcode];
        while let [form, later @ ..] = rest {
            let (opcodes, has_target) = &mut index[form.bits as usize % CODES];
            let mut free = 0;
            while matches!(opcodes[free], Some(other) if other as usize != opcode) {
                free += 1;
            }
            opcodes[free] = Some(form.opcode);
            *has_target |= form.has_target();
            rest = later;
        }
        opcode += 1;
    }
    index
};

/// The forms that `word` may have.
#[inline]
pub(super) fn candidates(word: u128) -> impl Iterator<Item = &'static Form> {
    BY_CODE[word as usize % CODES].0.iter().map_while(|opcode| opcode.map(forms)).flatten()
}

#[inline]
pub(super) fn has_target(word: u128) -> bool {
    BY_CODE[word as usize % CODES].1
}

#[cfg(test)]
pub(super) fn all_forms() -> impl Iterator<Item = &'static Form> {
    BY_OPCODE.iter().copied().flatten()
}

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
