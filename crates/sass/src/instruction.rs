//! A machine instruction with physical registers: operands, guard and scheduling information.

use arrayvec::ArrayVec;

use crate::{Mods, Opcode, SpecialReg};

/// The general register that reads as zero and discards writes.
pub const RZ: u8 = 255;
/// The uniform register that reads as zero and discards writes.
pub const URZ: u8 = 255;
/// The predicate, plain or uniform, that reads as true and discards writes.
pub const PT: u8 = 7;

/// What an operand names. A register tuple is named by its first register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OperandKind {
    Reg(u8),
    UReg(u8),
    Pred(u8),
    UPred(u8),
    /// A convergence barrier, B0 to B15.
    Barrier(u8),
    /// An f64 immediate is its high word, a half immediate a packed pair, an offset is signed.
    Imm(u32),
    /// `c[bank][offset]`, the offset in bytes.
    Const {
        bank: u8,
        offset: u16,
    },
    /// A byte offset from the next instruction.
    Target(i64),
}

/// Which part of a 32-bit source is read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Swizzle {
    /// All of it: both halves in place, or the lowest part when a conversion reads less.
    #[default]
    None,
    /// The low half, in both lanes of a packed operation.
    H0H0,
    /// The high half, in both lanes of a packed operation.
    H1H1,
    /// The high half, as the 16-bit source of a conversion or of `Mufu`.
    H1,
    /// Byte 1, as the 8-bit source of a conversion or of `R2p`.
    B1,
    B2,
    B3,
    /// An f32, narrowed, in both lanes of Turing's `Hadd2`.
    F32,
}

/// A source, a destination or a guard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    pub kind: OperandKind,
    /// `-` on a number, `!` on a predicate, `~` in an extended add and on `Popc` and `Flo`.
    /// An immediate takes none of `neg`, `abs` and `swizzle`: fold them into its value.
    pub neg: bool,
    /// Applied before `neg`.
    pub abs: bool,
    pub swizzle: Swizzle,
}

impl Operand {
    pub const RZ: Self = Self::reg(RZ);
    pub const URZ: Self = Self::ureg(URZ);
    pub const PT: Self = Self::pred(PT);
    pub const UPT: Self = Self::upred(PT);

    pub const fn new(kind: OperandKind) -> Self {
        Self { kind, neg: false, abs: false, swizzle: Swizzle::None }
    }

    pub const fn reg(number: u8) -> Self {
        Self::new(OperandKind::Reg(number))
    }

    pub const fn ureg(number: u8) -> Self {
        Self::new(OperandKind::UReg(number))
    }

    pub const fn pred(number: u8) -> Self {
        Self::new(OperandKind::Pred(number))
    }

    pub const fn upred(number: u8) -> Self {
        Self::new(OperandKind::UPred(number))
    }

    pub const fn barrier(number: u8) -> Self {
        Self::new(OperandKind::Barrier(number))
    }

    pub const fn imm(value: u32) -> Self {
        Self::new(OperandKind::Imm(value))
    }

    pub const fn constant(bank: u8, offset: u16) -> Self {
        Self::new(OperandKind::Const { bank, offset })
    }

    pub const fn target(offset: i64) -> Self {
        Self::new(OperandKind::Target(offset))
    }

    pub const fn special(register: SpecialReg) -> Self {
        Self::imm(register as u32)
    }

    /// The operand with `neg` flipped.
    #[must_use]
    pub const fn negated(self) -> Self {
        Self { neg: !self.neg, ..self }
    }
}

impl From<OperandKind> for Operand {
    fn from(kind: OperandKind) -> Self {
        Self::new(kind)
    }
}

/// The scheduling information that every instruction carries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Control {
    /// Cycles before this warp issues again, 0 to 15.
    pub stall: u8,
    /// Raw bit 109: prefer this warp for the next issue. Legal only with a stall of 1 to 11.
    pub keep_warp: bool,
    /// The scoreboard, 0 to 5, that is raised until the results are written.
    pub write_scoreboard: Option<u8>,
    /// The scoreboard, 0 to 5, that is raised until the sources are read.
    pub read_scoreboard: Option<u8>,
    /// Bit `i` waits for scoreboard `i` before issue.
    pub wait_mask: u8,
    /// Bit `i` keeps `srcs[i]` in the operand cache. Needs `keep_warp`.
    pub reuse: u8,
}

/// One machine instruction. [`Opcode`] documents the operands and modifiers of each kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    pub opcode: Opcode,
    pub mods: Mods,
    /// A `Pred`, or a `UPred` on the uniform datapath. [`Operand::PT`] suits every opcode.
    pub guard: Operand,
    pub dsts: ArrayVec<Operand, 3>,
    pub srcs: ArrayVec<Operand, 6>,
    pub control: Control,
}

impl Instruction {
    /// An unguarded instruction with default scheduling information.
    ///
    /// # Panics
    /// With more than three destinations or six sources, which no opcode takes.
    pub fn new(opcode: Opcode, mods: Mods, dsts: &[Operand], srcs: &[Operand]) -> Self {
        Self {
            opcode,
            mods,
            guard: Operand::PT,
            dsts: dsts.iter().copied().collect(),
            srcs: srcs.iter().copied().collect(),
            control: Control::default(),
        }
    }
}
