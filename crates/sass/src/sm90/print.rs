//! Writes an instruction as nvdisasm does, without allocating.

use super::abi::{INSTRUCTION_BYTES, SCOREBOARDS};
use super::decode::decode_with_form;
use super::encode::select;
use super::form::{Form, Place, Slot, Span, UNLISTED_REUSE};
use super::number::{Notation, push_decimal, push_hex, push_immediate, push_signed_hex};
use super::syntax::{self, Item, Piece};
use crate::OperandKind::{Barrier, Const, Imm, Pred, Reg, Target, UPred, UReg};
use crate::mods::{Addressing, Extended, Lut, SecondLut, SharedUniform};
use crate::{
    Chip, DecodeError, Instruction, Opcode, Operand, OperandKind, PT, RZ, SpecialReg, Swizzle, URZ,
};

/// The bits of an absolute address that a listing shows.
const ADDRESS_MASK: i64 = (1 << 57) - 1;

/// nvdisasm's text for the instruction at `address`, without the closing semicolon.
///
/// Targets are addresses, not labels. An instruction that has no encoding is shown with the reason.
pub fn print(instruction: &Instruction, address: u64) -> String {
    Chip::Sm90.print(instruction, address)
}

impl Chip {
    /// As [`print`], for this chip.
    pub fn print(self, instruction: &Instruction, address: u64) -> String {
        let decoded = match select(self, instruction) {
            Ok((form, _)) => Decoded { chip: self, form, instruction: instruction.clone() },
            Err(error) => return format!("<{error}>"),
        };
        let mut text = String::new();
        decoded.write_guard(&mut text);
        decoded.write(&mut text, address, None);
        text.truncate(text.trim_end().len());
        text
    }
}

/// An instruction together with its row of the table, which spares a listing the search for it.
#[derive(Clone)]
pub struct Decoded {
    chip: Chip,
    form: &'static Form,
    instruction: Instruction,
}

impl Decoded {
    #[inline]
    pub fn new(chip: Chip, word: u128) -> Result<Self, DecodeError> {
        decode_with_form(chip, word).map(|(form, instruction)| Self { chip, form, instruction })
    }

    pub fn instruction(&self) -> &Instruction {
        &self.instruction
    }

    /// Appends the guard and a space, if there is a guard.
    #[inline]
    pub fn write_guard(&self, out: &mut String) {
        let guard = self.instruction.guard;
        if let Pred(number) | UPred(number) = guard.kind
            && (number != PT || guard.neg)
        {
            out.push_str(if guard.neg { "@!" } else { "@" });
            push_name(out, if self.form.uniform { UPred(number) } else { Pred(number) });
            out.push(' ');
        }
    }

    /// Appends the mnemonic and the operands. As in nvdisasm, a last `INF` or `NAN` leaves a space.
    ///
    /// `symbol` stands in for the operand that a relocation would patch: the target, or else the
    /// wide immediate, the constant or the offset of the address.
    pub fn write(&self, out: &mut String, address: u64, symbol: Option<&str>) {
        let Self { chip, form, ref instruction } = *self;
        Printer { chip, form, instruction, address, symbol, is_exact: false, out }.all();
    }

    /// As [`Self::write`], but with what nvdisasm hides, such as a NaN's payload, so that the text
    /// parses back to the same word.
    pub fn write_exact(&self, out: &mut String, address: u64, symbol: Option<&str>) {
        let Self { chip, form, ref instruction } = *self;
        Printer { chip, form, instruction, address, symbol, is_exact: true, out }.all();
    }
}

struct Printer<'a> {
    chip: Chip,
    form: &'static Form,
    instruction: &'a Instruction,
    address: u64,
    symbol: Option<&'a str>,
    is_exact: bool,
    out: &'a mut String,
}

impl Printer<'_> {
    fn all(&mut self) {
        self.out.push_str(self.form.name());
        self.out.push_str(self.imad_alias());
        let is_exact = self.is_exact;
        for field in self.form.fields.iter().filter(|f| !f.is_apart && (is_exact || !f.is_hidden)) {
            self.out.push_str(field.choice(self.instruction.mods).map_or("", |choice| choice.text));
        }
        let mut separator = " ";
        for item in syntax::items(self.form) {
            let start = self.out.len();
            let is_joined = matches!(item, Item::Src(1)) && syntax::adds_register(self.form);
            self.out.push_str(if is_joined { " " } else { separator });
            if self.item(item) {
                separator = ", ";
            } else {
                self.out.truncate(start);
            }
        }
    }

    /// The name that a listing gives to an `IMAD` that only moves, adds or shifts.
    fn imad_alias(&self) -> &'static str {
        if self.instruction.opcode != Opcode::Imad || self.instruction.mods.has(Extended) {
            return "";
        }
        match [0, 1, 2].map(|index| self.source(index).kind) {
            [_, UReg(_), _] | [_, _, UReg(_)] => "",
            [Reg(RZ), _, _] | [_, Reg(RZ) | Imm(0), _] | [_, Imm(1), Reg(RZ)] => ".MOV",
            [_, Imm(1), _] => ".IADD",
            [_, Imm(factor), Reg(RZ)]
                if factor.is_power_of_two() && !matches!(factor, 0x1_0000 | 0x8000_0000) =>
            {
                ".SHL"
            }
            _ => "",
        }
    }

    #[inline]
    fn source(&self, index: usize) -> Operand {
        let given = self.instruction.srcs.get(index).copied();
        given.or(self.form.srcs[index].default).unwrap_or(Operand::RZ)
    }

    fn offset(&self, index: usize) -> i32 {
        if let Imm(offset) = self.source(index).kind { offset as i32 } else { 0 }
    }

    /// Returns whether the item is listed.
    #[inline]
    fn item(&mut self, item: Item) -> bool {
        let mods = self.instruction.mods;
        match item {
            Item::Dst(index) => return self.dst(index),
            Item::Src(index) => return self.src(index),
            Item::Pattern(pattern) => return self.pattern(pattern),
            Item::Address => self.memory_address(),
            Item::SharedAddress => self.shared_address(),
            Item::PairAddress => self.bracketed(&[(self.source(0).kind, ".64")], self.offset(2)),
            Item::IndexedConstant => self.indexed_constant(),
            Item::Long => {
                let [low, high] = [0, 1].map(|index| u64::from(self.offset(index) as u32));
                push_hex(self.out, high << 32 | low);
            }
            Item::Lut => push_hex(self.out, mods.get::<Lut>().0.into()),
            Item::SecondLut => push_hex(self.out, mods.get::<SecondLut>().0.into()),
        }
        true
    }

    fn pattern(&mut self, pattern: &str) -> bool {
        let start = self.out.len();
        for piece in syntax::pieces(self.form, pattern) {
            match piece {
                Piece::Dst(index) if !self.dst(index) => return false,
                Piece::Src(index) if !self.src(index) => return false,
                Piece::Dst(_) | Piece::Src(_) => {}
                Piece::Literal(literal) => self.out.push(literal),
                Piece::Field(field) => {
                    self.out.push_str(field.choice(self.instruction.mods).map_or("", |c| c.text));
                }
            }
        }
        self.out.len() > start
    }

    #[inline]
    fn dst(&mut self, index: usize) -> bool {
        let slot = &self.form.dsts[index];
        let operand = self.instruction.dsts.get(index).copied().or(slot.default);
        // A second carry out would pass for the first.
        let is_needed = self.is_exact
            && self
                .instruction
                .dsts
                .get(2)
                .is_some_and(|&second| index == 1 && Some(second) != self.form.dsts[2].default);
        let is_listed = |&operand: &Operand| is_needed || Some(operand) != slot.unlisted();
        let operand = operand.filter(is_listed).filter(|_| slot.is_used(self.instruction.mods));
        operand.map(|operand| push_name(self.out, operand.kind)).is_some()
    }

    #[inline]
    fn src(&mut self, index: usize) -> bool {
        let (slot, operand) = (&self.form.srcs[index], self.source(index));
        let Instruction { opcode, mods, control, .. } = *self.instruction;
        let is_relocatable = match operand.kind {
            Target(_) => true,
            Imm(_) => slot.wide_layouts().is_some(),
            _ => false,
        };
        if is_relocatable && let Some(symbol) = self.symbol.take() {
            self.out.push_str(symbol);
            return true;
        }
        let unlisted = if self.is_exact {
            slot.unlisted()
        } else {
            syntax::unlisted_source(self.form, mods, index)
        };
        if !slot.is_used(mods) || Some(operand) == unlisted {
            return false;
        }
        if operand.neg {
            self.out.push(syntax::negation(opcode, mods, operand.kind));
        }
        let swizzle = match operand.swizzle {
            Swizzle::None if syntax::reads_signs(opcode) => ".SIGN",
            swizzle => syntax::swizzle_text(swizzle),
        };
        // Only the lanes of a general register are named outside the bars.
        let outside = matches!(operand.kind, Reg(_)) && (slot.reuse != 0 || !operand.abs);
        if operand.abs {
            self.out.push('|');
        }
        self.value(slot, index, operand.kind);
        if !outside && !swizzle.is_empty() {
            self.out.push_str(swizzle);
        }
        if operand.abs {
            self.out.push('|');
        }
        if control.reuse >> index & 1 != 0 && (slot.reuse != UNLISTED_REUSE || self.is_exact) {
            self.out.push_str(".reuse");
        }
        if outside && !swizzle.is_empty() {
            self.out.push_str(swizzle);
        }
        true
    }

    #[inline]
    fn value(&mut self, slot: &Slot, index: usize, kind: OperandKind) {
        let Instruction { opcode, mods, .. } = *self.instruction;
        match (slot.place, kind) {
            (_, Reg(_)) => push_name(self.out, kind),
            (Place::B | Place::C | Place::LoneC, Imm(bits)) => {
                let notation = self.form.number.notation(mods);
                let is_hidden = self.is_exact && notation.hides_some(bits);
                push_immediate(
                    self.out,
                    bits,
                    if is_hidden { Notation::Unsigned } else { notation },
                );
            }
            (Place::Signed { .. }, Imm(bits)) => push_signed_hex(self.out, (bits as i32).into()),
            (Place::Special, Imm(number)) => {
                self.out.push_str(SpecialReg::name_of(self.chip, number).unwrap_or_default());
            }
            (Place::Scoreboard(_), Imm(number)) => {
                self.out.push_str("SB");
                push_decimal(self.out, number as u8);
            }
            (Place::Scoreboards, Imm(mask)) => self.scoreboard_set(mask),
            (_, Const { bank, offset }) => {
                let is_spaced =
                    slot.swizzles.by_code(mods).len() > 1 || opcode == Opcode::Plop3Sign;
                self.constant(bank, offset, None, is_spaced);
            }
            (_, Target(offset)) if syntax::shows_address(opcode, mods) => {
                let next = self.address.wrapping_add(INSTRUCTION_BYTES.into());
                push_signed_hex(self.out, offset.wrapping_add_unsigned(next));
            }
            (_, Target(address)) if opcode == Opcode::Call && index == 0 && !self.is_exact => {
                push_signed_hex(self.out, address & ADDRESS_MASK);
            }
            _ => push_name(self.out, kind),
        }
    }

    fn scoreboard_set(&mut self, mask: u32) {
        let mut separator = '{';
        for number in (0..SCOREBOARDS).rev().filter(|number| mask >> number & 1 != 0) {
            self.out.push(std::mem::replace(&mut separator, ','));
            push_decimal(self.out, number);
        }
        self.out.push('}');
    }

    /// The sum of registers, each with its suffix, and an offset, in brackets.
    fn bracketed(&mut self, registers: &[(OperandKind, &str)], offset: i32) {
        let mut separator = '[';
        for &(register, suffix) in registers {
            self.out.push(std::mem::replace(&mut separator, '+'));
            push_name(self.out, register);
            self.out.push_str(suffix);
        }
        if let Some(symbol) = self.symbol.take() {
            self.out.push(separator);
            self.out.push_str(symbol);
        } else if offset != 0 || registers.is_empty() {
            self.out.push(separator);
            push_signed_hex(self.out, offset.into());
        }
        self.out.push(']');
    }

    fn shared_address(&mut self) {
        let ([uniform, base], offset) = ([1, 3].map(|i| (self.source(i).kind, "")), self.offset(4));
        match (self.instruction.mods.has(SharedUniform), base.0) {
            (true, Reg(RZ)) => self.bracketed(&[uniform], offset),
            (true, _) => self.bracketed(&[base, uniform], offset),
            (false, Reg(RZ)) if offset != 0 || self.symbol.is_some() => self.bracketed(&[], offset),
            (false, _) => self.bracketed(&[base], offset),
        }
    }

    fn memory_address(&mut self) {
        let Instruction { opcode, mods, .. } = *self.instruction;
        let ([base, uniform], offset) = ([0, 1].map(|i| self.source(i).kind), self.offset(2));
        let slot = &self.form.srcs[1];
        let is_hidden = syntax::hides_descriptor(self.chip, mods);
        let stride = syntax::stride(self.form).and_then(|field| field.choice(mods));
        let stride = stride.map_or("", |choice| choice.text);
        match (slot.place, self.form.srcs[2].place) {
            (Place::Implied, _) if !stride.is_empty() => self.bracketed(&[(base, stride)], offset),
            _ if !stride.is_empty() => self.bracketed(&[(base, stride), (uniform, "")], offset),
            (Place::Implied | Place::IgnoredUReg, Place::Signed { bits, .. }) => match base {
                Reg(RZ) if self.symbol.is_some() => self.bracketed(&[], offset),
                Reg(RZ) if offset != 0 && matches!(opcode, Opcode::Ldsm | Opcode::Stsm) => {
                    self.bracketed(&[], offset);
                }
                Reg(RZ) if offset != 0 => {
                    self.out.push('[');
                    push_hex(self.out, (offset as u32 & u32::MAX >> (32 - bits)).into());
                    self.out.push(']');
                }
                _ => self.bracketed(&[(base, "")], offset),
            },
            _ if matches!(slot.span, Span::Two) => match mods.get() {
                Addressing::UniformPlus32 => {
                    self.bracketed(&[(base, ".U32"), (uniform, "")], offset)
                }
                Addressing::UniformPlus64 if base == Reg(RZ) => {
                    self.bracketed(&[(uniform, "")], offset)
                }
                Addressing::UniformPlus64 => {
                    self.bracketed(&[(base, ".64"), (uniform, "")], offset)
                }
                Addressing::Described if is_hidden && !self.is_exact => {
                    self.bracketed(&[(base, ".64")], offset);
                }
                Addressing::Described => {
                    self.out.push_str(if is_hidden { "default[" } else { "desc[" });
                    match uniform {
                        UReg(first) if mods.has(SharedUniform) => {
                            push_name(self.out, UReg(first + 1))
                        }
                        _ => push_name(self.out, uniform),
                    }
                    self.out.push(']');
                    self.bracketed(&[(base, ".64")], offset);
                }
            },
            _ if base == Reg(RZ) => self.bracketed(&[(uniform, "")], offset),
            _ => self.bracketed(&[(base, ""), (uniform, "")], offset),
        }
    }

    fn indexed_constant(&mut self) {
        if let [index, Const { bank, offset }] | [Const { bank, offset }, index] =
            [0, 1].map(|index| self.source(index).kind)
        {
            let is_shown =
                !matches!(index, Reg(RZ) | UReg(URZ)) || offset == 0 && self.symbol.is_none();
            self.constant(bank, offset, is_shown.then_some(index), false);
        }
    }

    fn constant(&mut self, bank: u8, offset: u16, index: Option<OperandKind>, is_spaced: bool) {
        self.out.push('c');
        if self.symbol.is_none() {
            self.out.push('[');
            push_hex(self.out, bank.into());
            self.out.push_str(if is_spaced { "] " } else { "]" });
        }
        let is_long = self.instruction.opcode == Opcode::Ldcu;
        let offset = if is_long { offset.into() } else { (offset as i16).into() };
        self.bracketed(index.map(|index| (index, "")).as_slice(), offset);
    }
}

#[inline]
fn push_name(out: &mut String, kind: OperandKind) {
    let (prefix, number) = match kind {
        Reg(RZ) => return out.push_str("RZ"),
        UReg(URZ) => return out.push_str("URZ"),
        Pred(PT) => return out.push_str("PT"),
        UPred(PT) => return out.push_str("UPT"),
        Imm(value) => return push_hex(out, value.into()),
        Target(offset) => return push_signed_hex(out, offset),
        Const { .. } => return,
        Reg(number) => ('R', number),
        Pred(number) => ('P', number),
        Barrier(number) => ('B', number),
        UReg(number) | UPred(number) => {
            out.push('U');
            (if matches!(kind, UReg(_)) { 'R' } else { 'P' }, number)
        }
    };
    out.push(prefix);
    push_decimal(out, number);
}
