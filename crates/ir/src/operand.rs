//! Values, and the operands that name them or stand in for them.

use sass::Swizzle;

/// A 32-bit scalar or a predicate. Values of all files share one numbering.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(pub u32);

impl Value {
    /// Marks "no value" in dense tables.
    pub const NONE: Value = Value(u32::MAX);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Where a value lives. Each file spills into the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum File {
    Pred,
    Gpr,
    Slot,
}

/// What an operand's `data` means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// A value in a predicate register.
    Pred,
    /// A value in a general register.
    Gpr,
    /// A value in a word of the spill area.
    Slot,
    Imm,
    /// A word of constant memory: the bank above a 16-bit byte offset.
    Const,
    /// The address at which this block's shared memory window starts.
    SharedBase,
    /// The local-space address of the function's frame.
    Frame,
    /// A uniform register, by number. It is no value, even in SSA form.
    Uniform,
    /// Likewise a uniform predicate.
    UniformPred,
    /// The predicate that always holds; negated, the one that never does.
    True,
    /// As a source, any content will do. As a destination, the result is dropped.
    Undef,
}

impl From<File> for Kind {
    fn from(file: File) -> Kind {
        match file {
            File::Pred => Kind::Pred,
            File::Gpr => Kind::Gpr,
            File::Slot => Kind::Slot,
        }
    }
}

/// One word that an instruction reads or writes.
///
/// A 64-bit or vector operand is consecutive words, lowest first; its first word carries `neg`
/// and `abs` for the whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C, align(8))]
pub struct Operand {
    pub kind: Kind,
    /// Arithmetic negation; logical for predicates, bitwise for adds with a carry in.
    pub neg: bool,
    pub abs: bool,
    pub swizzle: Swizzle,
    pub data: u32,
}

impl Operand {
    pub const ZERO: Operand = Operand::imm(0);
    pub const TRUE: Operand = Operand::new(Kind::True, 0);
    pub const FALSE: Operand = Operand::TRUE.negated();
    pub const UNDEF: Operand = Operand::new(Kind::Undef, 0);
    pub const SHARED_BASE: Operand = Operand::new(Kind::SharedBase, 0);
    pub const FRAME: Operand = Operand::new(Kind::Frame, 0);

    pub const fn new(kind: Kind, data: u32) -> Operand {
        Operand { kind, neg: false, abs: false, swizzle: Swizzle::None, data }
    }

    pub const fn imm(bits: u32) -> Operand {
        Operand::new(Kind::Imm, bits)
    }

    pub const fn imm64(bits: u64) -> [Operand; 2] {
        [Operand::imm(bits as u32), Operand::imm((bits >> 32) as u32)]
    }

    pub const fn boolean(holds: bool) -> Operand {
        if holds { Operand::TRUE } else { Operand::FALSE }
    }

    /// The aligned word at `c[bank][offset]`.
    pub const fn constant(bank: u8, offset: u16) -> Operand {
        Operand::new(Kind::Const, (bank as u32) << 16 | offset as u32)
    }

    pub fn of(file: File, value: Value) -> Operand {
        Operand::new(file.into(), value.0)
    }

    #[must_use]
    pub const fn negated(self) -> Operand {
        Operand { neg: !self.neg, ..self }
    }

    #[must_use]
    pub const fn negated_if(self, negate: bool) -> Operand {
        Operand { neg: self.neg ^ negate, ..self }
    }

    #[must_use]
    pub const fn absolute(self) -> Operand {
        Operand { neg: false, abs: true, ..self }
    }

    #[must_use]
    pub const fn swizzled(self, swizzle: Swizzle) -> Operand {
        Operand { swizzle, ..self }
    }

    /// This operand without its modifiers.
    #[must_use]
    pub const fn bare(self) -> Operand {
        Operand::new(self.kind, self.data)
    }

    pub fn is_bare(self) -> bool {
        self == self.bare()
    }

    /// `other` under this operand's modifiers. Only a predicate may bring a negation of its own.
    #[must_use]
    pub fn replaced_by(self, other: Operand) -> Operand {
        // Any content will do for a predicate that was never written, so it gets a definite one.
        let other = if self.kind == Kind::Pred && other.kind == Kind::Undef {
            Operand::FALSE
        } else {
            other
        };
        Operand { kind: other.kind, data: other.data, neg: self.neg ^ other.neg, ..self }
    }

    pub fn is_value(self) -> bool {
        matches!(self.kind, Kind::Pred | Kind::Gpr | Kind::Slot)
    }

    pub fn is_uniform(self) -> bool {
        matches!(self.kind, Kind::Uniform | Kind::UniformPred)
    }

    pub fn value(self) -> Option<Value> {
        self.is_value().then_some(Value(self.data))
    }

    /// The index of the value named, or else `spare`. A table with a spare entry needs no branch,
    /// and this one would be hard to predict.
    pub fn index_or(self, spare: usize) -> usize {
        std::hint::select_unpredictable(self.is_value(), self.data as usize, spare)
    }

    /// The value named, if it is in `file`.
    pub fn value_in(self, file: File) -> Option<Value> {
        (self.kind == file.into()).then_some(Value(self.data))
    }

    /// [`Operand::index_or`] for the values of one file.
    pub fn index_in_or(self, file: File, spare: usize) -> usize {
        std::hint::select_unpredictable(self.kind == file.into(), self.data as usize, spare)
    }

    /// The bits of an immediate that has no modifiers.
    pub fn as_imm(self) -> Option<u32> {
        (self.kind == Kind::Imm && self.is_bare()).then_some(self.data)
    }

    pub fn as_boolean(self) -> Option<bool> {
        (self.kind == Kind::True).then_some(!self.neg)
    }

    /// The bank and byte offset of a `Const` operand.
    pub fn bank_and_offset(self) -> (u8, u16) {
        ((self.data >> 16) as u8, self.data as u16)
    }
}
