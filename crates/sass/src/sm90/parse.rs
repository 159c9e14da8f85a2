//! Reads an instruction from the text that the printer writes.
//!
//! Each form with the right mnemonic is tried in turn, and the first that matches and encodes is
//! taken. Beyond nvdisasm's spellings, an integer may be decimal, a float may be given as its bits in
//! hexadecimal, and an operand that has a neutral value may be left out.

use super::abi::{INSTRUCTION_BYTES, SCOREBOARDS};
use super::encode::{TARGET_BITS, encode_as};
use super::form::{Field, Form, Place, Slot, Span};
use super::number::{Float, Notation};
use super::scanner::{Expected, Labels, Scanner, Sum};
use super::syntax::{self, Item, Piece};
use super::table;
use crate::OperandKind::{Barrier, Imm, Pred, Reg, UPred, UReg};
use crate::mods::{Absolute, Addressing, Lut, SecondLut, SharedUniform};
use crate::{
    Chip, Control, Instruction, Mods, Opcode, Operand, OperandKind, PT, ParseError, RZ, SpecialReg,
    Swizzle, URZ,
};

/// The instruction at `address` that `text` spells, with `control` and the reuse flags of the text.
///
/// `labels` gives the value of what stands inside `` `( ) ``, which may take the place of any integer.
pub fn parse(
    text: &str,
    address: u64,
    control: Control,
    labels: Labels,
) -> Result<Instruction, ParseError> {
    parse_for(Chip::Sm90, text, address, control, labels)
}

impl Chip {
    /// As [`parse`], for this chip.
    pub fn parse(
        self,
        text: &str,
        address: u64,
        control: Control,
        labels: Labels,
    ) -> Result<Instruction, ParseError> {
        parse_for(self, text, address, control, labels)
    }
}

fn parse_for(
    chip: Chip,
    text: &str,
    address: u64,
    control: Control,
    labels: Labels,
) -> Result<Instruction, ParseError> {
    let mut scanner = Scanner::new(text, labels);
    let guard = guard(&mut scanner).map_err(|expected| expected.explain(text))?;
    let mnemonic = scanner.word();
    let stem = mnemonic.split('.').next().unwrap_or_default();
    let mut nearest = (0, ParseError::Opcode(stem.to_owned()));
    let mut fail = |progress: usize, error: &dyn Fn() -> ParseError| {
        if progress > nearest.0 {
            nearest = (progress, error());
        }
    };
    for &opcode in Opcode::ALL {
        let Some(name) = table::forms(chip, opcode).next().map(Form::name) else { continue };
        if !name.starts_with(stem) || !matches!(name.as_bytes().get(stem.len()), None | Some(b'.'))
        {
            continue;
        }
        fail(1, &|| ParseError::Modifiers(mnemonic.to_owned()));
        let Some(suffixes) = mnemonic.strip_prefix(name) else { continue };
        let aliases = if opcode == Opcode::Imad { &[".MOV", ".IADD", ".SHL"][..] } else { &[] };
        let suffixes = aliases.iter().find_map(|a| suffixes.strip_prefix(a)).unwrap_or(suffixes);
        for form in table::forms(chip, opcode) {
            let mut readings = Vec::new();
            read_suffixes(form.fields, suffixes, 0, &mut readings);
            for mods in readings {
                let mut parser = Parser::new(chip, form, mods, scanner, address);
                (parser.instruction.guard, parser.instruction.control) = (guard, control);
                if let Err(expected) = parser.operands() {
                    fail(2 + text.len() - expected.rest, &|| expected.explain(text));
                    continue;
                }
                match encode_as(chip, form, &parser.instruction) {
                    Ok(_) => return Ok(parser.instruction),
                    Err(cause) => fail(usize::MAX, &|| ParseError::Illegal(cause)),
                }
            }
        }
    }
    Err(nearest.1)
}

fn guard(scanner: &mut Scanner) -> Result<Operand, Expected> {
    scanner.skip_spaces();
    if !scanner.eat("@") {
        return Ok(Operand::PT);
    }
    let neg = scanner.eat("!");
    match scanner.register() {
        Some(Pred(PT) | UPred(PT)) => Ok(Operand { neg, ..Operand::PT }),
        Some(kind @ (Pred(_) | UPred(_))) => Ok(Operand { neg, ..kind.into() }),
        _ => Err(scanner.expected("a predicate")),
    }
}

/// Collects each way in which `fields` spell exactly `text`.
fn read_suffixes(fields: &[Field], text: &str, mods: u64, readings: &mut Vec<Mods>) {
    match fields {
        [] => readings.extend(text.is_empty().then_some(Mods::from_bits(mods))),
        [field, rest @ ..] if field.is_apart || field.choices.is_empty() => {
            read_suffixes(rest, text, mods, readings);
        }
        [field, rest @ ..] => {
            for choice in field.choices {
                if let Some(text) = text.strip_prefix(choice.text) {
                    read_suffixes(rest, text, mods | choice.mods, readings);
                }
            }
        }
    }
}

struct Parser<'a> {
    chip: Chip,
    form: &'static Form,
    scanner: Scanner<'a>,
    address: u64,
    instruction: Instruction,
}

impl<'a> Parser<'a> {
    fn new(
        chip: Chip,
        form: &'static Form,
        mods: Mods,
        scanner: Scanner<'a>,
        address: u64,
    ) -> Self {
        let neutral = |slot: &Slot| slot.default.unwrap_or(Operand::RZ);
        let mut instruction = Instruction::new(form.opcode, mods, &[], &[]);
        instruction.dsts.extend(form.dsts.iter().map(neutral));
        instruction.srcs.extend(form.srcs.iter().map(neutral));
        Self { chip, form, scanner, address, instruction }
    }

    fn operands(&mut self) -> Result<(), Expected> {
        // Why the last operand that could be left out was, in case the text meant to give it.
        let mut passed_over: Option<Expected> = None;
        let farthest = |expected: Expected, other: Option<Expected>| {
            other.filter(|other| other.rest < expected.rest).unwrap_or(expected)
        };
        self.scanner.skip_spaces();
        let first = self.scanner.rest();
        for item in syntax::items(self.form) {
            let before = self.scanner;
            let is_joined = matches!(item, Item::Src(1)) && syntax::adds_register(self.form);
            let read = match self.scanner.rest() == first || self.scanner.comma() || is_joined {
                true => self.item(item),
                false => Err(self.scanner.expected("a comma and another operand")),
            };
            match read {
                Ok(true) => {}
                Ok(false) => self.scanner = before,
                Err(expected) if self.omit(item) => {
                    (self.scanner, passed_over) = (before, Some(farthest(expected, passed_over)));
                }
                Err(expected) => return Err(farthest(expected, passed_over)),
            }
        }
        self.scanner.skip_spaces();
        match self.scanner.rest() {
            0 => Ok(()),
            _ => Err(farthest(self.scanner.expected("the end of the instruction"), passed_over)),
        }
    }

    /// Gives an item the value that it has when left out, if it may be.
    fn omit(&mut self, item: Item) -> bool {
        match item {
            Item::Dst(index) => self.form.dsts[index].default.is_some(),
            Item::Src(index) => {
                let unlisted = syntax::unlisted_source(self.form, self.instruction.mods, index);
                let value = unlisted.or(self.form.srcs[index].default);
                value.map(|value| self.instruction.srcs[index] = value).is_some()
            }
            Item::Pattern(pattern) => {
                let mut pieces = syntax::pieces(self.form, pattern);
                pieces.all(|piece| match piece {
                    Piece::Src(index) => self.form.srcs[index].quiet,
                    Piece::Field(field) => {
                        let silent = field.choices.iter().find(|choice| choice.text.is_empty());
                        silent.map(|choice| self.choose(field, choice.mods)).is_some()
                    }
                    Piece::Dst(_) => false,
                    Piece::Literal(_) => pattern.starts_with("desc["),
                })
            }
            _ => false,
        }
    }

    fn choose(&mut self, field: &Field, choice: u64) {
        let mods = &mut self.instruction.mods;
        *mods = Mods::from_bits(mods.bits() & !field.mods_mask | choice);
    }

    /// Returns whether the item took any text.
    fn item(&mut self, item: Item) -> Result<bool, Expected> {
        let (mods, before) = (self.instruction.mods, self.scanner.rest());
        match item {
            Item::Dst(index) if self.form.dsts[index].is_used(mods) => self.dst(index)?,
            Item::Src(index) if self.form.srcs[index].is_used(mods) => self.src(index)?,
            Item::Dst(_) | Item::Src(_) => {}
            Item::Pattern(pattern) => self.pattern(pattern)?,
            Item::Address => self.memory_address()?,
            Item::SharedAddress => self.shared_address()?,
            Item::PairAddress => {
                let sum = self.scanner.sum(".64", true, false)?;
                self.instruction.srcs[0] = Operand::reg(sum.base);
                self.instruction.srcs[2] = Operand::imm(sum.offset);
            }
            Item::IndexedConstant => {
                let is_uniform = self.form.uniform;
                let (constant, sum) = self.scanner.constant(!is_uniform, is_uniform)?;
                let index = if is_uniform { UReg(sum.uniform) } else { Reg(sum.base) };
                self.instruction.srcs[usize::from(!is_uniform)] = constant.into();
                self.instruction.srcs[usize::from(is_uniform)] = index.into();
            }
            Item::Long => {
                let value = self.scanner.long_value()?;
                let words = [value as u32, (value >> 32) as u32];
                self.instruction.srcs.copy_from_slice(&words.map(Operand::imm));
            }
            Item::Lut => self.instruction.mods = mods.with(Lut(self.scanner.byte()?)),
            Item::SecondLut => self.instruction.mods = mods.with(SecondLut(self.scanner.byte()?)),
        }
        Ok(self.scanner.rest() < before)
    }

    fn pattern(&mut self, pattern: &str) -> Result<(), Expected> {
        for piece in syntax::pieces(self.form, pattern) {
            match piece {
                Piece::Dst(index) => self.dst(index)?,
                Piece::Src(index) => self.src(index)?,
                Piece::Literal(literal) if self.scanner.eat(literal.encode_utf8(&mut [0; 4])) => {}
                Piece::Literal(_) => return Err(self.scanner.expected("another kind of operand")),
                Piece::Field(field) => {
                    let fitting = field.choices.iter().filter(|c| self.scanner.sees(c.text));
                    let Some(choice) = fitting.max_by_key(|choice| choice.text.len()) else {
                        return Err(self.scanner.expected("one of the opcode's keywords"));
                    };
                    self.scanner.eat(choice.text);
                    self.choose(field, choice.mods);
                }
            }
        }
        Ok(())
    }

    fn dst(&mut self, index: usize) -> Result<(), Expected> {
        self.instruction.dsts[index] = self.register(&self.form.dsts[index])?.into();
        Ok(())
    }

    /// A register of a file that suits `slot`.
    fn register(&mut self, slot: &Slot) -> Result<OperandKind, Expected> {
        let before = self.scanner;
        let kind = self.scanner.register();
        let (suits, wanted) = match slot.place {
            Place::Reg(_) | Place::NonzeroReg(_) | Place::Index(_) | Place::SameReg(_) => {
                (matches!(kind, Some(Reg(_))), "a register")
            }
            Place::Pred(_) => (matches!(kind, Some(Pred(_))), "a predicate"),
            Place::AnyPred(_) => (matches!(kind, Some(Pred(_) | UPred(_))), "a predicate"),
            Place::UPred(_) | Place::InvertedUPred(_) => {
                (matches!(kind, Some(UPred(_))), "a uniform predicate")
            }
            Place::Barrier(_) => (matches!(kind, Some(Barrier(_))), "a convergence barrier"),
            Place::B | Place::C | Place::LoneC => {
                (matches!(kind, Some(Reg(_) | UReg(_))), "a register, a constant or a number")
            }
            Place::Implied => (kind == slot.default.map(|d| d.kind), "another kind of operand"),
            _ => (matches!(kind, Some(UReg(_))), "a uniform register"),
        };
        kind.filter(|_| suits).ok_or(before.expected(wanted))
    }

    fn src(&mut self, index: usize) -> Result<(), Expected> {
        let slot = &self.form.srcs[index];
        let mods = self.instruction.mods;
        self.instruction.srcs[index] = match slot.place {
            Place::Implied if slot.quiet => return Err(self.scanner.expected("no operand")),
            Place::Scoreboards => Operand::imm(self.scoreboard_set()?),
            Place::Unsigned { .. } | Place::Signed { .. } => {
                Operand::imm(self.scanner.word_value()?)
            }
            Place::Scoreboard(_) => {
                self.scanner.require("SB", "a scoreboard")?;
                Operand::imm(self.scanner.byte()?.into())
            }
            Place::Special => {
                let (before, name) = (self.scanner, self.scanner.word());
                let found =
                    (0..256).find(|&number| SpecialReg::name_of(self.chip, number) == Some(name));
                Operand::imm(found.ok_or(before.expected("a special register"))?)
            }
            Place::SplitTarget | Place::Target { .. } => self.target()?,
            Place::B | Place::C | Place::LoneC if self.scanner.sees_number() => {
                Operand::imm(self.immediate(self.form.number.notation(mods))?)
            }
            _ => self.marked(slot, index)?,
        };
        Ok(())
    }

    fn scoreboard_set(&mut self) -> Result<u32, Expected> {
        self.scanner.require("{", "a set of scoreboards")?;
        let mut mask = 0;
        loop {
            mask |= 1 << self.scanner.integer(0..=i64::from(SCOREBOARDS) - 1)?;
            if !self.scanner.comma() {
                return self.scanner.require("}", "a closing brace").map(|()| mask);
            }
        }
    }

    fn target(&mut self) -> Result<Operand, Expected> {
        let Instruction { opcode, mods, .. } = self.instruction;
        let is_label = self.scanner.sees("`");
        let value = self.scanner.integer(-(1 << (TARGET_BITS + 2))..=1 << (TARGET_BITS + 2))?;
        let is_address = syntax::shows_address(opcode, mods) || is_label && !mods.has(Absolute);
        let next = self.address.wrapping_add(INSTRUCTION_BYTES.into());
        Ok(Operand::target(if is_address { value.wrapping_sub_unsigned(next) } else { value }))
    }

    fn immediate(&mut self, notation: Notation) -> Result<u32, Expected> {
        match notation {
            Notation::Float(format) if !self.scanner.sees_bits() => self.float(format),
            Notation::Pair(format) if !self.scanner.sees_bits() => {
                let high = self.float(format)?;
                if !self.scanner.comma() {
                    return Err(self.scanner.expected("a comma and the low half"));
                }
                Ok(high << 16 | self.float(format)?)
            }
            _ => self.scanner.word_value(),
        }
    }

    fn float(&mut self, format: Float) -> Result<u32, Expected> {
        let before = self.scanner;
        format.parse(self.scanner.word()).map_err(|wanted| before.expected(wanted))
    }

    /// A register or a constant, with its sign, bars, lanes and reuse flag.
    fn marked(&mut self, slot: &Slot, index: usize) -> Result<Operand, Expected> {
        let Instruction { opcode, mods, .. } = self.instruction;
        let before = self.scanner;
        let sign = ["-", "!", "~"].into_iter().find(|sign| self.scanner.eat(sign));
        let abs = self.scanner.eat("|");
        let takes_constant = slot.place == Place::Const || slot.wide_layouts().is_some();
        let kind = if slot.place == Place::Const || takes_constant && self.scanner.sees("c[") {
            self.scanner.constant(false, false)?.0
        } else {
            self.register(slot)?
        };
        if sign.is_some_and(|sign| !sign.starts_with(syntax::negation(opcode, mods, kind))) {
            return Err(before.expected("the kind of negation that this instruction has"));
        }
        let inside = self.swizzle();
        if abs {
            self.scanner.require("|", "a closing bar")?;
        }
        if self.scanner.eat(".reuse") {
            self.instruction.control.reuse |= 1 << index;
        }
        let swizzle = inside.or_else(|| self.swizzle()).unwrap_or_default();
        if syntax::reads_signs(opcode) {
            self.scanner.require(".SIGN", "`.SIGN`")?;
        }
        Ok(Operand { kind, neg: sign.is_some(), abs, swizzle })
    }

    fn swizzle(&mut self) -> Option<Swizzle> {
        syntax::SWIZZLES.into_iter().find(|&each| self.scanner.eat(syntax::swizzle_text(each)))
    }

    fn shared_address(&mut self) -> Result<(), Expected> {
        let sum = self.scanner.sum("", true, self.instruction.mods.has(SharedUniform))?;
        self.instruction.srcs[1] = Operand::ureg(sum.uniform);
        self.instruction.srcs[3] = Operand::reg(sum.base);
        self.instruction.srcs[4] = Operand::imm(sum.offset);
        Ok(())
    }

    /// Takes note of the stride in the address that comes, and gives its text.
    fn stride(&mut self) -> &'static str {
        let mut ahead = self.scanner;
        let has_base = ahead.eat("[") && ahead.register().is_some();
        let Some(field) = syntax::stride(self.form).filter(|_| has_base) else { return "" };
        let Some(choice) = field.choices.iter().rfind(|choice| ahead.sees(choice.text)) else {
            return "";
        };
        self.choose(field, choice.mods);
        choice.text
    }

    fn memory_address(&mut self) -> Result<(), Expected> {
        let (slot, mods) = (&self.form.srcs[1], self.instruction.mods);
        let has_uniform = !matches!(slot.place, Place::Implied | Place::IgnoredUReg);
        let mut sum = match mods.get() {
            _ if !has_uniform || !matches!(slot.span, Span::Two) => {
                let stride = self.stride();
                self.scanner.sum(stride, true, has_uniform)?
            }
            Addressing::UniformPlus32 if self.scanner.sees("[UR") => {
                return Err(self.scanner.expected("an address with a register"));
            }
            Addressing::UniformPlus32 => self.scanner.sum(".U32", true, true)?,
            Addressing::UniformPlus64 => self.scanner.sum(".64", true, true)?,
            Addressing::Described => {
                match syntax::hides_descriptor(self.chip, mods) {
                    true => self.scanner.require("default[", "`default[UR]` or `desc[UR]`")?,
                    false => self.scanner.require("desc[", "an address")?,
                }
                let (before, descriptor) = (self.scanner, self.scanner.register());
                let uniform = match (descriptor, self.instruction.srcs[1].kind) {
                    (Some(UReg(number)), _) if !mods.has(SharedUniform) => number,
                    (Some(UReg(number)), UReg(first)) if number == first + 1 => first,
                    _ => return Err(before.expected("the uniform register of the descriptor")),
                };
                self.scanner.require("]", "a closing bracket")?;
                Sum { uniform, ..self.scanner.sum(".64", true, false)? }
            }
        };
        // An address with no register is written without a sign.
        if let (RZ, URZ, Place::Signed { bits, .. }) =
            (sum.base, sum.uniform, self.form.srcs[2].place)
            && u64::from(sum.offset) >> bits == 0
        {
            sum.offset = ((sum.offset << (32 - bits)) as i32 >> (32 - bits)) as u32;
        }
        let operands = [Reg(sum.base), UReg(sum.uniform), Imm(sum.offset)];
        self.instruction.srcs[..3].copy_from_slice(&operands.map(Operand::new));
        Ok(())
    }
}
