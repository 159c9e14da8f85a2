//! Latencies for the scheduler. The signatures are final; the numbers are upper bounds for now.

use crate::{Mods, Opcode};

/// A class of instructions with the same fixed latencies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Pipe {
    Alu,
    Fma,
    Imad,
    ImadWide,
    Half,
    HalfMma,
    Double,
    Cs2r,
    Uniform,
    Uldc,
    R2ur,
    Voteu,
    Transcendental,
    Memory,
    Control,
}

impl Pipe {
    /// How many there are; `pipe as usize` is below it.
    pub const COUNT: usize = Self::Control as usize + 1;
}

/// How a consumer reads a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Read {
    /// A general register.
    Register,
    /// A predicate, plain or uniform, as data.
    Predicate,
    /// A predicate, plain or uniform, as a guard or a branch condition.
    Guard,
    /// A uniform register.
    Uniform,
}

pub fn pipe(_opcode: Opcode, _mods: Mods) -> Pipe {
    Pipe::Memory
}

/// Whether results need a write scoreboard and register sources a read scoreboard.
pub fn is_variable(_opcode: Opcode, _mods: Mods) -> bool {
    true
}

pub fn issue_interval(_pipe: Pipe) -> u8 {
    2
}

pub fn min_stall(_opcode: Opcode) -> u8 {
    5
}

pub fn typical_latency(_opcode: Opcode, _mods: Mods) -> u16 {
    15
}

pub fn read_after_write(_producer: Pipe, _consumer: Pipe, _read: Read) -> u8 {
    15
}

pub fn write_after_write(_first: Pipe, _second: Pipe, _predicate: bool) -> u8 {
    15
}

pub fn write_after_read(_reader: Pipe, _writer: Pipe, _predicate: bool) -> u8 {
    15
}
