//! One checked instruction and its operands.

use crate::{FuncId, LabelId, LocalId, Modifiers, Opcode, RegId, Span, SpecialReg, VarId};

/// An instruction. [`Function::operands`](crate::Function::operands) gives its operands.
#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub opcode: Opcode,
    pub modifiers: Modifiers,
    /// Where its mnemonic starts in the source.
    pub offset: u32,
    /// A register, perhaps with `NEGATED`; or `NO_GUARD`.
    pub(crate) guard: u32,
    pub(crate) first_operand: u32,
    pub(crate) operand_count: u8,
}

impl Instruction {
    pub(crate) const NO_GUARD: u32 = u32::MAX;
    pub(crate) const NEGATED: u32 = 1 << 31;

    pub const fn guard(&self) -> Option<Guard> {
        match self.guard {
            Self::NO_GUARD => None,
            bits => {
                Some(Guard { reg: RegId(bits & !Self::NEGATED), negated: bits >= Self::NEGATED })
            }
        }
    }

    /// The mnemonic, for a diagnostic.
    pub const fn span(&self) -> Span {
        Span::at(self.offset)
    }
}

/// The `@p` or `@!p` before an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guard {
    pub reg: RegId,
    pub negated: bool,
}

/// An operand with its names resolved. [`Opcode`] says which kinds each instruction can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Reg(RegId),
    /// `!p`.
    Not(RegId),
    /// A constant, as the bits of the type that the instruction gives this operand, zero-extended.
    /// A predicate is 0 or 1.
    Imm(u64),
    Special(SpecialReg),
    /// `_`: a result that is thrown away.
    Sink,
    /// `[base+offset]`; or a variable named without brackets, which stands for its address.
    Address(Address),
    /// `{a, b}` or a vector register. Braces around a single scalar are dropped, but a matrix
    /// fragment or a list of coordinates is always a vector.
    Vector(List),
    /// `d|p`: two elements, each `Reg` or `Sink`.
    Pair(List),
    /// The results or arguments of a call, a table of targets, or `[map, coordinates]`.
    List(List),
    Label(LabelId),
    /// A function, with any alias followed.
    Function(FuncId),
    /// A video operand with a selector, a minus sign or both, such as `-a.b1`.
    Selected {
        reg: RegId,
        selector: Selector,
        negated: bool,
    },
}

/// A place in memory. A variable's address is in that variable's own state space, even in a generic
/// access. A base register has 32 or 64 bits, whatever the space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub base: Base,
    /// In bytes, also when it was written as `array[index]`.
    pub offset: i64,
}

/// What an [`Address`] counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    /// The offset is the whole address.
    Absolute,
    Reg(RegId),
    /// One of [`Module::variables`](crate::Module::variables).
    Variable(VarId),
    /// One of [`Function::locals`](crate::Function::locals).
    Local(LocalId),
}

/// A run of operands, which [`Function::elements`](crate::Function::elements) gives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct List {
    pub(crate) start: u32,
    pub(crate) len: u32,
}

/// The parts of a register that a video instruction reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Selector {
    /// 8 for `.b`, 16 for `.h`, or 32 for no selector.
    pub part_bits: u8,
    /// How many digits were written.
    pub count: u8,
    /// The digits, one in each nibble, with the last one lowest: `.b3210` is `0x3210`.
    pub digits: u16,
}

const _: () = assert!(size_of::<Operand>() == 16 && size_of::<Instruction>() == 40);
