//! What the printer and the parser share: the items of a form's operand list, and nvdisasm's habits.

use super::form::{Field, Form, Place, Slot, Span};
use crate::mods::{Absolute, BarMode, Extended, Policy};
use crate::{Chip, Mods, Opcode, Operand, OperandKind, Swizzle};

/// One operand of a listing.
#[derive(Clone, Copy)]
pub(super) enum Item {
    Dst(usize),
    Src(usize),
    /// Sources 0 to 2, as an address.
    Address,
    /// The destination of `Ldgsts`.
    SharedAddress,
    /// An address whose base is a pair, with no descriptor.
    PairAddress,
    IndexedConstant,
    Lut,
    SecondLut,
    /// Sources 0 and 1, as the low and the high word of one number.
    Long,
    /// Literal text with slots and fields in it: see [`pieces`].
    Pattern(&'static str),
}

/// A part of an [`Item::Pattern`].
#[derive(Clone, Copy)]
pub(super) enum Piece {
    Dst(usize),
    Src(usize),
    Field(&'static Field),
    Literal(char),
}

/// The operands of `form` in the listing's order.
#[inline]
pub(super) fn items(form: &'static Form) -> impl Iterator<Item = Item> {
    let (dsts, srcs) = (form.dsts.len(), form.srcs.len());
    let plain = (0..if form.syntax.is_empty() { dsts + srcs } else { 0 })
        .map(move |index| if index < dsts { Item::Dst(index) } else { Item::Src(index - dsts) });
    plain.chain(form.syntax.split_ascii_whitespace().map(|token| match token.as_bytes() {
        &[b'd', digit @ b'0'..=b'9'] => Item::Dst(usize::from(digit - b'0')),
        &[b's', digit @ b'0'..=b'9'] => Item::Src(usize::from(digit - b'0')),
        b"[]" => Item::Address,
        b"[shared]" => Item::SharedAddress,
        b"[.64]" => Item::PairAddress,
        b"c[]" => Item::IndexedConstant,
        b"long" => Item::Long,
        b"lut" => Item::Lut,
        b"lut2" => Item::SecondLut,
        _ => Item::Pattern(token),
    }))
}

pub(super) fn pieces(form: &'static Form, pattern: &str) -> impl Iterator<Item = Piece> {
    let mut rest = pattern.as_bytes();
    std::iter::from_fn(move || {
        loop {
            let (piece, length) = match *rest {
                [kind @ (b'd' | b's' | b'm'), digit @ b'0'..=b'9', ..] => {
                    let index = usize::from(digit - b'0');
                    let mut apart = form.fields.iter().filter(|field| field.is_apart);
                    let piece = match kind {
                        b'd' => Some(Piece::Dst(index)),
                        b's' => Some(Piece::Src(index)),
                        _ => apart.nth(index).map(Piece::Field),
                    };
                    (piece, 2)
                }
                [literal, ..] => (Some(Piece::Literal(literal.into())), 1),
                [] => return None,
            };
            rest = &rest[length..];
            if piece.is_some() {
                return piece;
            }
        }
    })
}

impl Slot {
    /// The value that a listing leaves out.
    #[inline]
    pub(super) fn unlisted(&self) -> Option<Operand> {
        if self.quiet { self.default } else { None }
    }
}

/// [`Slot::unlisted`] of source `index`, with the exceptions that depend on the opcode.
#[inline]
pub(super) fn unlisted_source(form: &Form, mods: Mods, index: usize) -> Option<Operand> {
    let slot = &form.srcs[index];
    match (form.opcode, index) {
        (Opcode::Bpt, 0) => Some(Operand::imm(0)),
        (Opcode::Bar, 1) if mods.has(BarMode::Arrive) => None,
        (Opcode::Bar, 1) if slot.place == Place::Reg(32) => Some(Operand::RZ),
        (Opcode::Brx | Opcode::Brxu, 1) => Some(Operand::target(0)),
        (Opcode::Call, 1) if mods.has(Absolute) && adds_register(form) => Some(Operand::target(0)),
        (Opcode::R2p | Opcode::Ur2up, 1) => Some(Operand::imm(0xff)),
        _ => slot.unlisted(),
    }
}

/// Whether source 1 is a target to which source 0 adds. No comma parts the two.
#[inline]
pub(super) fn adds_register(form: &Form) -> bool {
    matches!(form.srcs, [Slot { span: Span::Two, .. }, Slot { place: Place::SplitTarget, .. }, ..])
}

/// What follows the base of a shared address that has a stride.
#[inline]
pub(super) fn stride(form: &Form) -> Option<&'static Field> {
    let has_stride = matches!(form.opcode, Opcode::Lds | Opcode::Sts | Opcode::Atoms);
    form.fields.iter().find(|field| has_stride && field.is_apart)
}

/// Whether nvdisasm leaves out the descriptor of an address. The exact text has it as `default[UR]`.
pub(super) fn hides_descriptor(chip: Chip, mods: Mods) -> bool {
    chip.is_before_hopper() && !mods.has(Policy)
}

/// Whether a target is written as an address, not as the number in the word.
pub(super) fn shows_address(opcode: Opcode, mods: Mods) -> bool {
    !matches!(opcode, Opcode::Brx | Opcode::Brxu) && !mods.has(Absolute)
}

/// Whether each source is followed by `.SIGN`.
pub(super) fn reads_signs(opcode: Opcode) -> bool {
    matches!(opcode, Opcode::Plop3Sign | Opcode::Uplop3Sign)
}

/// How `neg` is written.
pub(super) fn negation(opcode: Opcode, mods: Mods, kind: OperandKind) -> char {
    use Opcode::{Bra, Flo, Popc, Uflo, Upopc};
    match kind {
        OperandKind::Pred(_) | OperandKind::UPred(_) => '!',
        _ if mods.has(Extended) || matches!(opcode, Popc | Flo | Upopc | Uflo | Bra) => '~',
        _ => '-',
    }
}

pub(super) const SWIZZLES: [Swizzle; 7] = [
    Swizzle::H0H0,
    Swizzle::H1H1,
    Swizzle::H1,
    Swizzle::B1,
    Swizzle::B2,
    Swizzle::B3,
    Swizzle::F32,
];

pub(super) const fn swizzle_text(swizzle: Swizzle) -> &'static str {
    match swizzle {
        Swizzle::None => "",
        Swizzle::H0H0 => ".H0_H0",
        Swizzle::H1H1 => ".H1_H1",
        Swizzle::H1 => ".H1",
        Swizzle::B1 => ".B1",
        Swizzle::B2 => ".B2",
        Swizzle::B3 => ".B3",
        Swizzle::F32 => ".F32",
    }
}
