//! Turing's latencies, where they are not those of the later chips.

use sass::Opcode;

use super::Pipe::*;
use super::Unit::{Fixed, Variable};
use super::{End, names};

pub fn tensor_latency(opcode: Opcode) -> u64 {
    match opcode {
        Opcode::Hmma => 14,
        Opcode::Hmma884 => 8,
        _ => 10,
    }
}

pub fn general(producer: End<'_>, consumer: End<'_>, register: u8) -> u64 {
    let accumulator = consumer.instruction.srcs.get(2);
    let is_summed = names(accumulator, register) || names(accumulator, register & !1);
    match (producer.unit, consumer.unit) {
        (Fixed(Tensor), Fixed(Tensor))
            if is_summed && producer.instruction.opcode != Opcode::Hmma =>
        {
            4
        }
        (Fixed(Tensor), _) => producer.tensor_latency(),
        (Fixed(Double), Fixed(Double)) => 8,
        (Fixed(Double), _) => 9,
        (Fixed(Half), Fixed(Half)) => 6,
        (Fixed(Half), _) => 8,
        (_, Fixed(Half | Tensor)) => 6,
        (_, Variable(_)) => 6,
        _ => super::general(producer, consumer, register),
    }
}

/// From a write to a use as a guard, or by a unit that reads its predicates as early.
pub fn early_predicate(producer: End<'_>) -> u64 {
    match producer.unit {
        Fixed(Double) => 15,
        Fixed(Half) => 14,
        _ => 12,
    }
}

pub fn predicate(producer: End<'_>, consumer: End<'_>) -> u64 {
    match (producer.unit, consumer.unit) {
        (Fixed(Double), Fixed(Double)) => 8,
        (Fixed(Double), Fixed(Alu | Fma | Wide)) => 9,
        (Fixed(Half), Fixed(Alu | Fma | Wide)) => 8,
        (_, Fixed(Alu | Fma | Wide)) | (Fixed(Half), Fixed(Half)) => {
            super::predicate(producer, consumer)
        }
        _ => early_predicate(producer),
    }
}
