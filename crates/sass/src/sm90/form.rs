//! The vocabulary of the instruction table: a form, its modifier fields and its operand slots.

use crate::mods::{AtomType, DstType, SrcType, Width};
use crate::{Chip, Mods, Opcode, Operand, Swizzle};

/// One layout of one opcode: a row of the table.
#[derive(Clone, Copy)]
pub(super) struct Form {
    pub opcode: Opcode,
    /// The bits that every instance has.
    pub bits: u128,
    /// Bit `n` allows layout `n` of the B and C operands. Zero if the form has neither.
    pub layouts: u8,
    pub fields: &'static [Field],
    /// The bits of [`Mods`] that the fields account for.
    pub mods_mask: u64,
    /// Which combinations of the fields' values are legal.
    pub rule: Option<fn(Mods) -> bool>,
    pub dsts: &'static [Slot],
    pub srcs: &'static [Slot],
    /// The listing's operands, where they are not the destinations and then the sources: `d0` and
    /// `s0` name slots, `m0` the first [`Field::apart`], `[]` is an address, `c[]` an indexed constant,
    /// `lut` and `lut2` truth tables, `long` two words as one number. All else is literal, and goes if
    /// the slot beside it is unlisted.
    pub syntax: &'static str,
    pub number: Number,
    /// The guard is a uniform predicate.
    pub uniform: bool,
    /// The word has a wait mask.
    pub can_wait: bool,
    /// Bit `chip as u8` is set if the chip has this form.
    pub chips: u8,
    /// The mnemonic, where it is not the opcode's.
    pub alias: Option<&'static str>,
}

/// The layouts that bits 9 to 11 choose between, named for what B or C is when not a register.
pub(super) mod layout {
    pub const REGISTERS: u8 = 1;
    pub const C_IMM: u8 = 2;
    pub const C_CONST: u8 = 3;
    pub const B_IMM: u8 = 4;
    pub const B_CONST: u8 = 5;
    pub const B_UNIFORM: u8 = 6;
    pub const C_UNIFORM: u8 = 7;

    pub const ANY_B: u8 = 1 << REGISTERS | 1 << B_IMM | 1 << B_CONST | 1 << B_UNIFORM;
    pub const ANY_C: u8 = 1 << REGISTERS | 1 << C_IMM | 1 << C_CONST | 1 << C_UNIFORM;
    pub const ANY: u8 = ANY_B | ANY_C;
    pub const NO_IMM_B: u8 = ANY_B & !(1 << B_IMM);
    pub const IMM_B: u8 = 1 << REGISTERS | 1 << B_IMM;
    pub const IMM_B_OR_C: u8 = IMM_B | 1 << C_IMM;
}

/// Set whenever a uniform register is an operand.
pub(super) const UNIFORM_BIT: u128 = 1 << 91;

/// The reuse flag of a fourth source, which nvdisasm does not show.
pub(super) const UNLISTED_REUSE: u8 = 125;

/// How a listing writes an immediate B or C.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Number {
    Unsigned,
    Signed,
    F32,
    F64,
    HalfPair,
    /// As the instruction's [`SrcType`].
    Converted,
}

/// A form with the given low twelve bits and nothing else.
pub(super) const fn form(opcode: Opcode, code: u16) -> Form {
    Form {
        opcode,
        bits: code as u128,
        layouts: 0,
        fields: &[],
        mods_mask: 0,
        rule: None,
        dsts: &[],
        srcs: &[],
        syntax: "",
        number: Number::Unsigned,
        uniform: false,
        can_wait: true,
        chips: u8::MAX,
        alias: None,
    }
}

/// A form whose bits 9 to 11 follow from its B and C operands.
pub(super) const fn alu(opcode: Opcode, code: u16, layouts: u8) -> Form {
    Form { layouts, ..form(opcode, code) }
}

impl Form {
    pub const fn operands(self, dsts: &'static [Slot], srcs: &'static [Slot]) -> Self {
        Self { dsts, srcs, ..self }
    }

    /// The modifier fields, in the listing's order.
    pub const fn mods(self, fields: &'static [Field]) -> Self {
        let (mut mods_mask, mut index) = (0, 0);
        while index < fields.len() {
            mods_mask |= fields[index].mods_mask;
            index += 1;
        }
        Self { fields, mods_mask, ..self }
    }

    /// Adds bits that never vary.
    pub const fn fixed(self, at: u8, value: u128) -> Self {
        Self { bits: self.bits | value << at, ..self }
    }

    pub const fn only_if(self, rule: fn(Mods) -> bool) -> Self {
        Self { rule: Some(rule), ..self }
    }

    pub const fn syntax(self, syntax: &'static str) -> Self {
        Self { syntax, ..self }
    }

    pub const fn number(self, number: Number) -> Self {
        Self { number, ..self }
    }

    pub const fn uniform(self) -> Self {
        Self { uniform: true, ..self }
    }

    pub const fn without_waits(self) -> Self {
        Self { can_wait: false, ..self }
    }

    pub const fn since(self, chip: Chip) -> Self {
        Self { chips: self.chips & u8::MAX << chip as u8, ..self }
    }

    pub const fn until(self, chip: Chip) -> Self {
        Self { chips: self.chips & ((2 << chip as u8) - 1), ..self }
    }

    pub const fn only(self, chip: Chip) -> Self {
        self.since(chip).until(chip)
    }

    pub const fn named(self, alias: &'static str) -> Self {
        Self { alias: Some(alias), ..self }
    }

    #[inline]
    pub fn is_on(&self, chip: Chip) -> bool {
        self.chips >> chip as u8 & 1 != 0
    }

    #[inline]
    pub fn name(&self) -> &'static str {
        self.alias.unwrap_or(self.opcode.name())
    }

    pub const fn has_target(&self) -> bool {
        let mut rest = self.srcs;
        while let [slot, later @ ..] = rest {
            if matches!(slot.place, Place::SplitTarget | Place::Target { .. }) {
                return true;
            }
            rest = later;
        }
        false
    }

    /// The bits that express `mods`, if this form takes them.
    #[inline]
    pub fn modifier_bits(&self, mods: Mods) -> Option<u128> {
        if mods.bits() & !self.mods_mask != 0 || self.rule.is_some_and(|rule| !rule(mods)) {
            return None;
        }
        let mut bits = 0;
        for field in self.fields {
            bits |= u128::from(field.code(mods)?) << field.at;
        }
        Some(bits)
    }
}

/// Some bits of [`Mods`] and the bits of the word that express them.
#[derive(Clone, Copy)]
pub(super) struct Field {
    pub mods_mask: u64,
    pub at: u8,
    /// The field's bits, counted from `at`. They need not be adjacent.
    pub code_mask: u32,
    /// Empty if the bits are copied as they are.
    pub choices: &'static [Choice],
    /// The text stands among the operands, not in the mnemonic.
    pub is_apart: bool,
    /// nvdisasm does not show the field, so only the exact text has it.
    pub is_hidden: bool,
}

/// One value of a field.
#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub mods: u64,
    pub code: u32,
    pub text: &'static str,
}

impl Field {
    pub const fn new(at: u8, choices: &'static [Choice]) -> Self {
        let (mut mods_mask, mut code_mask, mut index) = (0, 0, 0);
        while index < choices.len() {
            mods_mask |= choices[index].mods;
            code_mask |= choices[index].code;
            index += 1;
        }
        Self { mods_mask, at, code_mask, choices, is_apart: false, is_hidden: false }
    }

    /// Copies the adjacent bits `mods_mask`.
    pub const fn copied(at: u8, mods_mask: u64) -> Self {
        let code_mask = (mods_mask >> mods_mask.trailing_zeros()) as u32;
        Self { mods_mask, at, code_mask, choices: &[], is_apart: false, is_hidden: false }
    }

    /// The same field elsewhere in the word.
    pub const fn at(self, at: u8) -> Self {
        Self { at, ..self }
    }

    pub const fn apart(self) -> Self {
        Self { is_apart: true, ..self }
    }

    pub const fn hidden(self) -> Self {
        Self { is_hidden: true, ..self }
    }

    #[inline]
    pub fn choice(&self, mods: Mods) -> Option<&'static Choice> {
        self.choices.iter().find(|choice| choice.mods == mods.bits() & self.mods_mask)
    }

    #[inline]
    fn code(&self, mods: Mods) -> Option<u32> {
        if self.choices.is_empty() {
            return Some(
                ((mods.bits() & self.mods_mask) >> self.mods_mask.trailing_zeros()) as u32,
            );
        }
        self.choice(mods).map(|choice| choice.code)
    }

    /// The bits of [`Mods`] that `word` holds here.
    pub fn read(&self, word: u128) -> Option<u64> {
        let code = (word >> self.at) as u32 & self.code_mask;
        if self.choices.is_empty() {
            return Some(u64::from(code) << self.mods_mask.trailing_zeros());
        }
        self.choices.iter().find(|choice| choice.code == code).map(|choice| choice.mods)
    }
}

/// A field at a bit position: `[modifiers] code "text"` for each of its values.
macro_rules! field {
    ($at:literal: $([$($modifier:expr),*] $code:literal $text:literal),+ $(,)?) => {
        const {
            $crate::sm90::form::Field::new($at, const { &[$($crate::sm90::form::Choice {
                mods: 0 $(| $modifier.mods().bits())*,
                code: $code,
                text: $text,
            }),+] })
        }
    };
}

/// A one-bit field that is set with its modifier.
macro_rules! flag {
    ($at:literal: $modifier:expr, $text:literal) => {
        field!($at: [] 0 "", [$modifier] 1 $text)
    };
}

/// A suffix that the form always has, and the modifiers that select the form.
macro_rules! suffix {
    ($text:literal $(, $modifier:expr)*) => {
        field!(0: [$($modifier),*] 0 $text)
    };
}

pub(super) use {field, flag, suffix};

/// What an operand is and which bits hold it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Reg(u8),
    /// A register other than RZ, for which the opcode has another form or none.
    NonzeroReg(u8),
    /// A register that is added to a uniform address: RZ only as a single word.
    Index(u8),
    /// A register that an earlier slot has already put here.
    SameReg(u8),
    UReg(u8),
    /// A uniform register other than a plain URZ, for which the opcode has another form or none.
    NonzeroUReg(u8),
    /// A uniform register, with the bit `enable` set; URZ sets no bits.
    OptionalUReg {
        at: u8,
        enable: u8,
    },
    /// Any uniform register; it is left out of the word.
    IgnoredUReg,
    Pred(u8),
    UPred(u8),
    /// A uniform predicate whose number is inverted, so that UPT is zero.
    InvertedUPred(u8),
    /// A predicate of either kind; the bit below it marks a uniform one.
    AnyPred(u8),
    Barrier(u8),
    /// Operand B: in bits 32 to 63, unless C is not a register and takes them.
    B,
    /// Operand C: in bits 64 to 71 if a register, else in bits 32 to 63.
    C,
    /// Operand C of a form without B: always in bits 32 to 63.
    LoneC,
    Unsigned {
        at: u8,
        bits: u8,
    },
    Signed {
        at: u8,
        bits: u8,
    },
    Scoreboard(u8),
    /// A mask of scoreboards, in bits 32 to 37.
    Scoreboards,
    Special,
    /// The constant that a load names, at any byte offset.
    Const,
    /// The same for `Ldcu`, whose offset starts a bit lower.
    LongConst,
    /// A target in words of four bytes: the low eight bits at 16, the rest at 34. Before Hopper it is
    /// all at 34.
    SplitTarget,
    /// A target in units of `1 << shift` bytes.
    Target {
        at: u8,
        bits: u8,
        shift: u8,
    },
    /// Only the slot's default, which takes no bits.
    Implied,
}

/// How many registers an operand spans.
#[derive(Clone, Copy)]
pub(super) enum Span {
    One,
    Two,
    Width,
    AtomType,
    DstType,
    SrcType,
    Of(fn(Mods) -> u8),
}

impl Span {
    #[inline]
    pub fn registers(self, mods: Mods) -> u8 {
        match self {
            Self::One => 1,
            Self::Two => 2,
            Self::Of(registers) => registers(mods),
            Self::Width => mods.get::<Width>().registers(),
            Self::AtomType => mods.get::<AtomType>().registers(),
            Self::DstType => {
                1 + u8::from(matches!(mods.get(), DstType::F64 | DstType::U64 | DstType::S64))
            }
            Self::SrcType => {
                1 + u8::from(matches!(mods.get(), SrcType::F64 | SrcType::U64 | SrcType::S64))
            }
        }
    }
}

/// The swizzles that a source takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Swizzles {
    None,
    Lanes,
    LanesOrF32,
    HighHalf,
    Bytes,
    /// Those that suit the size of the [`SrcType`].
    OfSrcType,
}

impl Swizzles {
    /// The swizzles by code. A code that repeats `Swizzle::None` is not in use.
    pub fn by_code(self, mods: Mods) -> &'static [Swizzle] {
        match self {
            Self::None => &[Swizzle::None],
            Self::Lanes => &[Swizzle::None, Swizzle::None, Swizzle::H0H0, Swizzle::H1H1],
            Self::LanesOrF32 => &[Swizzle::None, Swizzle::F32, Swizzle::H0H0, Swizzle::H1H1],
            Self::HighHalf => &[Swizzle::None, Swizzle::H1],
            Self::Bytes => &[Swizzle::None, Swizzle::B1, Swizzle::B2, Swizzle::B3],
            Self::OfSrcType => match mods.get() {
                SrcType::U8 | SrcType::S8 => Self::Bytes.by_code(mods),
                SrcType::U16 | SrcType::S16 | SrcType::F16 | SrcType::Bf16 => {
                    Self::HighHalf.by_code(mods)
                }
                _ => Self::None.by_code(mods),
            },
        }
    }
}

/// Where an operand's `neg`, `abs` and `swizzle` go. Zero where it takes none.
#[derive(Clone, Copy, Default)]
pub(super) struct Marks {
    pub neg: u8,
    pub abs: u8,
    pub swizzle: u8,
}

/// One operand of a form.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub place: Place,
    pub span: Span,
    pub marks: Marks,
    /// B and C have these marks instead when they lie in bits 64 to 71.
    pub upper_marks: Marks,
    pub swizzles: Swizzles,
    /// The bit of the reuse flag, or zero.
    pub reuse: u8,
    /// B and C: a uniform register stands where the vector datapath has a general one.
    pub uniform: bool,
    /// The value of an operand that is left off.
    pub default: Option<Operand>,
    /// The listing leaves out the default.
    pub quiet: bool,
    /// The slot holds its default, unlisted, unless the modifiers under this mask have this value.
    pub used_when: (u64, u64),
}

pub(super) const fn slot(place: Place) -> Slot {
    const UNMARKED: Marks = Marks { neg: 0, abs: 0, swizzle: 0 };
    Slot {
        place,
        span: Span::One,
        marks: UNMARKED,
        upper_marks: UNMARKED,
        swizzles: Swizzles::None,
        reuse: 0,
        uniform: false,
        default: None,
        quiet: false,
        used_when: (0, 0),
    }
}

impl Slot {
    pub const fn span(self, span: Span) -> Self {
        Self { span, ..self }
    }

    pub const fn pair(self) -> Self {
        self.span(Span::Two)
    }

    pub const fn neg(mut self, at: u8) -> Self {
        self.marks.neg = at;
        self
    }

    pub const fn abs(mut self, at: u8) -> Self {
        self.marks.abs = at;
        self
    }

    pub const fn swizzle(mut self, at: u8, swizzles: Swizzles) -> Self {
        (self.marks.swizzle, self.swizzles) = (at, swizzles);
        self
    }

    pub const fn upper(self, neg: u8, abs: u8, swizzle: u8) -> Self {
        Self { upper_marks: Marks { neg, abs, swizzle }, ..self }
    }

    pub const fn reuse(self, at: u8) -> Self {
        Self { reuse: at, ..self }
    }

    pub const fn or(self, default: Operand) -> Self {
        Self { default: Some(default), ..self }
    }

    pub const fn quiet(self) -> Self {
        Self { quiet: true, ..self }
    }

    /// The slot is in use only with all of `present` and none of `absent`.
    pub const fn when(self, present: Mods, absent: Mods) -> Self {
        Self { used_when: (present.bits() | absent.bits(), present.bits()), ..self }
    }

    /// The same operand on the uniform datapath.
    pub const fn uniform(self) -> Self {
        use crate::OperandKind::{Pred, Reg, UPred, UReg};
        let place = match self.place {
            Place::Reg(at) => Place::UReg(at),
            Place::Pred(at) => Place::UPred(at),
            other => other,
        };
        let default = match self.default {
            Some(operand @ Operand { kind: Pred(number), .. }) => {
                Some(Operand { kind: UPred(number), ..operand })
            }
            Some(Operand { kind: Reg(_), .. }) => Some(Operand::new(UReg(crate::URZ))),
            other => other,
        };
        Self { place, default, uniform: true, reuse: 0, ..self }
    }

    #[inline]
    pub fn is_used(&self, mods: Mods) -> bool {
        mods.bits() & self.used_when.0 == self.used_when.1
    }

    /// For B and C, the layouts that make this operand an immediate, a constant and a uniform register.
    #[inline]
    pub fn wide_layouts(&self) -> Option<[u8; 3]> {
        match self.place {
            Place::B => Some([layout::B_IMM, layout::B_CONST, layout::B_UNIFORM]),
            Place::C | Place::LoneC => Some([layout::C_IMM, layout::C_CONST, layout::C_UNIFORM]),
            _ => None,
        }
    }

    /// Whether this is a B or C that `layout` puts in bits 64 to 71.
    #[inline]
    pub fn is_upper(&self, layout: u8) -> bool {
        let wide_c = matches!(layout, layout::C_IMM | layout::C_CONST | layout::C_UNIFORM);
        match self.place {
            Place::B => wide_c,
            Place::C => !wide_c,
            _ => false,
        }
    }
}
