//! Latencies for any chip that code is made for, as differences from Hopper's.
//!
//! Each figure is the larger of the gap that ptxas keeps and the one in the tables that NVIDIA gave
//! to Mesa's NAK. No GPU has confirmed them. A test holds them against those tables.

use super::Pipe::{self, *};
use super::table::gaps;
use super::{Read, SCOREBOARD_DELAY};
use crate::{Chip, Mods, Opcode};

impl Chip {
    #[inline]
    pub fn pipe(self, opcode: Opcode, mods: Mods) -> Pipe {
        match opcode {
            Opcode::R2ur if self.is_before_hopper() => Memory,
            Opcode::Hmma if self == Self::Sm75 => Tensor,
            _ => super::pipe(opcode, mods),
        }
    }

    /// Whether the pipe has its fixed latency only on some GPUs of the family, so that its
    /// instructions need a scoreboard too. Among themselves they keep their order.
    #[inline]
    pub fn redirects(self, pipe: Pipe) -> bool {
        match pipe {
            Double => self.is_before_hopper(),
            Tensor | ShortTensor => self == Self::Sm75,
            _ => false,
        }
    }

    /// See [`issue_interval`](super::issue_interval).
    #[inline]
    pub fn issue_interval(self, pipe: Pipe) -> u8 {
        match pipe {
            Fma if self <= Self::Sm80 => 2,
            Tensor if self.is_before_hopper() => 8,
            _ => super::issue_interval(pipe),
        }
    }

    /// See [`exclusive_cycles`](super::exclusive_cycles).
    #[inline]
    pub fn exclusive_cycles(self, pipe: Pipe, mods: Mods) -> u8 {
        match pipe {
            Fma | Tensor if self.is_before_hopper() => self.issue_interval(pipe),
            _ => super::exclusive_cycles(pipe, mods),
        }
    }

    /// See [`min_stall`](super::min_stall).
    #[inline]
    pub fn min_stall(self, opcode: Opcode) -> u8 {
        match opcode {
            Opcode::Cctl | Opcode::CctlIvall if self.is_before_hopper() => 5,
            Opcode::Ret if self == Self::Sm75 => 7,
            _ => super::min_stall(opcode),
        }
    }

    /// See [`read_after_write`](super::read_after_write).
    #[inline]
    pub fn read_after_write(self, producer: Pipe, consumer: Pipe, read: Read) -> u8 {
        match self {
            Self::Sm75 => turing_read(producer, consumer, read),
            _ if self.is_before_hopper() => ampere_read(producer, consumer, read),
            _ => gaps(producer, consumer).read_after_write[read as usize],
        }
    }

    /// See [`write_after_write`](super::write_after_write).
    #[inline]
    pub fn write_after_write(self, first: Pipe, second: Pipe, predicate: bool) -> u8 {
        match self.is_before_hopper() {
            true => self.earlier_rewrite(first, second, predicate),
            false => gaps(first, second).write_after_write[usize::from(predicate)],
        }
    }

    fn earlier_rewrite(self, first: Pipe, second: Pipe, predicate: bool) -> u8 {
        let hopper = gaps(first, second).write_after_write[usize::from(predicate)];
        let read = if predicate { Read::Predicate } else { Read::Register };
        match (first, second) {
            _ if first.writes_uniform() => hopper,
            (Alu | Fma | Imad, Alu | Fma | Imad | ImadWide) | (Double, Double) => hopper,
            _ => hopper.max(self.read_after_write(first, second, read)),
        }
    }

    /// See [`write_after_read`](super::write_after_read).
    #[inline]
    pub fn write_after_read(self, reader: Pipe, writer: Pipe, predicate: bool) -> u8 {
        let hopper = gaps(reader, writer).write_after_read[usize::from(predicate)];
        match (reader, writer) {
            _ if !self.is_before_hopper() => hopper,
            (Tensor, ShortTensor) if self == Self::Sm75 => 6,
            (_, Tensor | ShortTensor | DoubleTensor) => hopper.max(2),
            (_, Double | Half | HalfCompare | HalfWiden) if self == Self::Sm75 => hopper.max(2),
            _ => hopper,
        }
    }
}

#[inline(never)]
fn ampere_read(producer: Pipe, consumer: Pipe, read: Read) -> u8 {
    match (read, producer, consumer) {
        (Read::Register, DoubleTensor, Tensor | ShortTensor | DoubleTensor) => 26,
        (Read::Register, DoubleTensor, _) => 25,
        (Read::Register, Double, Double) => 6,
        (Read::Predicate, HalfCompare, HalfCompare) => 13,
        _ => super::read_after_write(producer, consumer, read),
    }
}

#[inline(never)]
fn turing_read(producer: Pipe, consumer: Pipe, read: Read) -> u8 {
    let is_half = |pipe| matches!(pipe, Half | HalfCompare | HalfWiden);
    let reads_late = matches!(consumer, Alu | Fma | Imad | ImadWide);
    match (read, producer) {
        _ if producer.is_variable() => SCOREBOARD_DELAY,
        _ if producer.writes_uniform() => super::read_after_write(producer, consumer, read),
        (Read::Register, Tensor) => 14,
        (Read::Register, ShortTensor) => 10,
        (Read::Register | Read::Predicate, Double) if consumer == Double => 8,
        (Read::Register, Double) => 9,
        (Read::Register | Read::Predicate, _) if is_half(producer) && is_half(consumer) => 6,
        (Read::Register, _) if is_half(producer) || producer == Cs2r => 8,
        (Read::Register, _) if matches!(consumer, Memory | ShortTensor) => 8,
        (Read::Register, _) if !reads_late => 6,
        (Read::Predicate, Double) if reads_late => 9,
        (Read::Predicate, HalfCompare) if reads_late => 8,
        (Read::Predicate | Read::Guard, Double) => 15,
        (Read::Predicate | Read::Guard, HalfCompare) => 14,
        _ => super::read_after_write(producer, consumer, read),
    }
}
