//! What the table says about operands, for a compiler that has not yet chosen them.
//!
//! The answers are Hopper's, or another chip's for an instruction that Hopper lacks.

use super::form::{Form, Place, Slot};
use super::table::{HAS_NARROW_SOURCES, foreign_forms, hopper_forms};
use crate::{Mods, Opcode, OperandKind};

/// What a source may be, apart from a register of the opcode's own datapath.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Accepts {
    /// An immediate of up to `imm_bits` bits.
    pub imm: bool,
    /// 32 for an arithmetic operand; fewer for an offset, a lane, a shift or a barrier.
    pub imm_bits: u8,
    pub constant: bool,
    /// A uniform register, or a uniform predicate in place of a predicate.
    pub uniform: bool,
    pub neg: bool,
    pub abs: bool,
    /// At most one source with this set may be an immediate, a constant or (on the vector
    /// datapath) a uniform register.
    pub shared_slot: bool,
}

/// What source `index` may be.
pub fn accepts(opcode: Opcode, mods: Mods, index: usize) -> Accepts {
    let mut accepts = Accepts::default();
    for form in forms_taking(opcode, mods) {
        let Some(slot) = form.srcs.get(index).filter(|slot| slot.is_used(mods)) else { continue };
        let mut imm_bits = 0;
        match slot.place {
            Place::Unsigned { bits, .. } | Place::Signed { bits, .. } => imm_bits = bits,
            Place::Scoreboard(_) => imm_bits = 3,
            Place::Scoreboards => imm_bits = super::abi::SCOREBOARDS,
            Place::Special => imm_bits = 8,
            Place::Const | Place::LongConst => accepts.constant = true,
            Place::UReg(_) | Place::NonzeroUReg(_) | Place::IgnoredUReg => accepts.uniform = true,
            Place::OptionalUReg { .. } => accepts.uniform = true,
            Place::UPred(_) | Place::InvertedUPred(_) | Place::AnyPred(_) => accepts.uniform = true,
            _ => {}
        }
        if let Some(layouts) = slot.wide_layouts() {
            let [imm, constant, uniform] = layouts.map(|layout| form.layouts >> layout & 1 != 0);
            imm_bits = if imm { 32 } else { 0 };
            accepts.constant |= constant;
            accepts.uniform |= uniform || slot.uniform;
            accepts.shared_slot |= imm || constant || uniform;
        }
        accepts.imm_bits = accepts.imm_bits.max(imm_bits);
        accepts.neg |= slot.marks.neg != 0 || is_implied_negative(slot);
        accepts.abs |= slot.marks.abs != 0;
    }
    accepts.imm = accepts.imm_bits != 0;
    accepts
}

fn is_implied_negative(slot: &Slot) -> bool {
    slot.default.is_some_and(|operand| operand.neg && matches!(operand.kind, OperandKind::Reg(_)))
}

/// The registers that destination `index` spans.
pub fn dst_width(opcode: Opcode, mods: Mods, index: usize) -> u8 {
    let slot = forms_taking(opcode, mods).find_map(|form| form.dsts.get(index));
    slot.map_or_else(
        || foreign_width(opcode, mods, |form| form.dsts.get(index)),
        |slot| slot.span.registers(mods),
    )
}

/// The registers that source `index` spans.
#[inline]
pub fn src_width(opcode: Opcode, mods: Mods, index: usize) -> u8 {
    if HAS_NARROW_SOURCES[opcode as usize] { 1 } else { widest_source(opcode, mods, index) }
}

fn widest_source(opcode: Opcode, mods: Mods, index: usize) -> u8 {
    let slots = forms_taking(opcode, mods).filter_map(|form| form.srcs.get(index));
    let width = slots.map(|slot| slot.span.registers(mods)).max();
    width.unwrap_or_else(|| foreign_width(opcode, mods, |form| form.srcs.get(index)))
}

/// A tuple of `width` registers, general or uniform, starts at a multiple of this.
#[inline]
pub const fn alignment(width: u8) -> u8 {
    match width {
        0 | 1 => 1,
        2 => 2,
        3 | 4 => 4,
        _ => 8,
    }
}

/// Whether source `index`, when a general register, takes a reuse flag.
pub fn can_reuse(opcode: Opcode, index: usize) -> bool {
    hopper_forms(opcode).iter().all(|form| form.srcs.get(index).is_some_and(|slot| slot.reuse != 0))
}

/// Whether the opcode runs on the uniform datapath, so that its guard is a uniform predicate.
pub fn is_uniform(opcode: Opcode) -> bool {
    hopper_forms(opcode)
        .first()
        .or_else(|| foreign_forms(opcode).next())
        .is_some_and(|form| form.uniform)
}

/// The forms that suit `mods`. Most opcodes have one form, which is not worth testing.
#[inline]
fn forms_taking(opcode: Opcode, mods: Mods) -> impl Iterator<Item = &'static Form> {
    let forms = hopper_forms(opcode);
    forms.iter().filter(move |form| forms.len() == 1 || form.modifier_bits(mods).is_some())
}

/// The width of an operand of an instruction that Hopper lacks.
#[cold]
fn foreign_width(opcode: Opcode, mods: Mods, slot: impl Fn(&Form) -> Option<&Slot>) -> u8 {
    let forms = foreign_forms(opcode).filter(|form| form.modifier_bits(mods).is_some());
    forms.filter_map(slot).map(|slot| slot.span.registers(mods)).max().unwrap_or(1)
}
