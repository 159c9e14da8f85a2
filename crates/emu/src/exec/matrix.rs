//! A warp's matrix instructions. Each four threads hold a row, or a column of B.
//!
//! Products are summed in f64 and rounded once. Tensor cores keep fewer digits, so only results
//! that are exact match the hardware's bit for bit.

use std::array::from_fn;

use sass::Opcode;
use sass::mods::{
    DstType, MmaShape, Nibbles, Round, Sat, SecondType, Sparse, SrcType, Transpose, Width, Xor,
};

use super::Step;
use super::integer::extend;
use crate::error::{Result, fail};
use crate::float::Format;
use crate::registers::Lanes;
use crate::shared::Access;

/// The type of a matrix's elements. An f64 holds any value of each.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Element {
    Float(Format),
    Tf32,
    Integer { bits: u32, signed: bool },
}

/// The rows of a matrix; of B, the columns.
pub type Matrix = Vec<Vec<f64>>;

impl Element {
    pub fn bits(self) -> usize {
        match self {
            Self::Float(format) => format.bits() as usize,
            Self::Tf32 => 32,
            Self::Integer { bits, .. } => bits as usize,
        }
    }

    /// Of the element in the low bits.
    pub fn value(self, bits: u64) -> f64 {
        match self {
            Self::Float(format) => format.value(bits & format.mask()),
            Self::Tf32 => Format::F32.value(bits & 0xffff_e000),
            Self::Integer { bits: width, signed } => extend(bits, width, signed) as f64,
        }
    }

    fn encode(self, value: f64, saturates: bool) -> u64 {
        match self {
            Self::Float(format) => format.round(value, Round::Rn),
            _ if saturates => (value as i32 as u32).into(),
            _ => (value as i64 as u32).into(),
        }
    }
}

fn transposed(fragment: Lanes) -> Lanes {
    let half = |row: usize, column: usize| fragment[4 * row + column / 2] >> (column % 2 * 16);
    from_fn(|lane| half(lane % 4 * 2, lane / 4) & 0xffff | half(lane % 4 * 2 + 1, lane / 4) << 16)
}

impl Step<'_> {
    pub(super) fn require_whole_warp(&self) -> Result {
        if self.lanes() != u32::MAX {
            fail!(Divergence, "the warp comes without its lanes {:#010x}", !self.lanes());
        }
        Ok(())
    }

    /// The types of A, B and the accumulator.
    pub(super) fn matrix_elements(&self) -> [Element; 3] {
        use {Element::*, Opcode::*};
        let bits = if self.instruction.opcode == Imma && self.has(Nibbles) { 4 } else { 8 };
        let (byte, sum) = (|signed| Integer { bits, signed }, Integer { bits: 32, signed: true });
        let float_sum = Float(if self.has(DstType::F16) { Format::F16 } else { Format::F32 });
        let fp8 = |is_e4m3| Float(if is_e4m3 { Format::E4m3 } else { Format::E5m2 });
        let alike = |factor, sum| [factor, factor, sum];
        match self.instruction.opcode {
            Dmma => [Float(Format::F64); 3],
            Bmma | Bgmma => alike(Integer { bits: 1, signed: false }, sum),
            Imma | Igmma => [byte(self.has(SrcType::S8)), byte(self.has(SecondType::S8)), sum],
            Qmma | Qgmma => {
                [fp8(self.has(SrcType::E4m3)), fp8(self.has(SecondType::E4m3)), float_sum]
            }
            _ if self.has(SrcType::Tf32) => alike(Tf32, float_sum),
            _ if self.has(SrcType::Bf16) => alike(Float(Format::Bf16), float_sum),
            _ => alike(Float(Format::F16), float_sum),
        }
    }

    /// The first `count` elements that each thread has in source `index`.
    fn elements(&mut self, index: usize, element: Element, count: usize) -> Vec<Lanes<f64>> {
        let (bits, operand) = (element.bits(), self.src(index));
        let read = |number: usize| {
            let (word, shift) = ((number * bits / 32) as u8, number * bits % 32);
            let low = self.word(index, word);
            let high = if bits == 64 { self.word(index, word + 1) } else { [0; 32] };
            from_fn(|lane| {
                let value =
                    element.value(u64::from(high[lane]) << 32 | u64::from(low[lane] >> shift));
                let value = if operand.abs { value.abs() } else { value };
                if operand.neg { -value } else { value }
            })
        };
        (0..count).map(read).collect()
    }

    /// A or B from registers. Successive registers go down by eight rows, then along.
    pub(super) fn factor(&mut self, index: usize, element: Element, size: [usize; 2]) -> Matrix {
        let ([rows, depth], packed) = (size, (32 / element.bits()).max(1));
        let held = self.elements(index, element, rows * depth / 32);
        let at = |row: usize, k: usize| {
            let register = k / packed / 4 * (rows / 8) + row / 8;
            held[register * packed + k % packed][row % 8 * 4 + k / packed % 4]
        };
        (0..rows).map(|row| (0..depth).map(|k| at(row, k)).collect()).collect()
    }

    /// For each stored element of a sparse A, its column. The selector follows source `index`.
    fn sparse_columns(&mut self, index: usize, element: Element, stored: usize) -> Vec<Vec<usize>> {
        let (metadata, selector) = (self.raw(index), self.raw(index + 1)[0] as usize);
        let column = |row: usize, number: usize| {
            let chunk = if element == Element::Tf32 { number } else { number / 2 };
            let (thread, shift) = match element.bits() {
                4 | 8 => (2 * selector + row / 8 + chunk / 8 * 2, chunk % 8 * 4),
                bits => (selector * stored * bits / 128 + chunk / 4, row / 8 * 16 + chunk % 4 * 4),
            };
            let places = (metadata[row % 8 * 4 + thread % 4] >> shift) as usize;
            match element {
                Element::Tf32 => 2 * chunk + (places >> 1 & 1),
                _ => 4 * chunk + (places >> (number % 2 * 2) & 3),
            }
        };
        // Nibbles go in pairs, as bytes do alone.
        let column = |row, number: usize| match element.bits() {
            4 => 2 * column(row, number / 2) + number % 2,
            _ => column(row, number),
        };
        (0..16).map(|row| (0..stored).map(|number| column(row, number)).collect()).collect()
    }

    /// Writes `a * b`, plus source 2 if it `accumulates`. Source `metadata` serves a sparse `a`.
    pub(super) fn multiply(&mut self, a: &Matrix, b: &Matrix, accumulates: bool, metadata: usize) {
        let ([factor, _, element], rows, stored) = (self.matrix_elements(), a.len(), a[0].len());
        let count = rows * b.len() / 32;
        let c = if accumulates { self.elements(2, element, count) } else { vec![[0.0; 32]; count] };
        let columns = match self.has(Sparse) {
            true => self.sparse_columns(metadata, factor, stored),
            false => vec![(0..stored).collect(); rows],
        };
        let (bits, round, saturates) = (element.bits(), self.get(), self.has(Sat));
        let differs = self.instruction.opcode == Opcode::Bmma && self.has(Xor);
        let term = |x: f64, y: f64| if differs { (x - y).abs() } else { x * y };
        let result = |number: usize, lane: usize| {
            let row = lane / 4 + number / 2 % (rows / 8) * 8;
            let column = &b[number / (rows / 4) * 8 + lane % 4 * 2 + number % 2];
            let pairs = a[row].iter().zip(&columns[row]).map(|(&x, &k)| (x, column[k]));
            if bits == 64 {
                let fma =
                    |sum, (x, y): (f64, f64)| Format::F64.fma(x.to_bits(), y.to_bits(), sum, round);
                return pairs.fold(c[number][lane].to_bits(), fma);
            }
            element.encode(pairs.fold(c[number][lane], |sum, (x, y)| sum + term(x, y)), saturates)
        };
        for word in 0..count * bits / 32 {
            self.set_word(0, word as u8, |lane| match bits {
                16 => (result(2 * word, lane) | result(2 * word + 1, lane) << 16) as u32,
                32 => result(word, lane) as u32,
                _ => (result(word / 2, lane) >> (word % 2 * 32)) as u32,
            });
        }
    }

    pub(super) fn mma(&mut self) -> Result {
        self.require_whole_warp()?;
        let (rows, depth) = self.get::<MmaShape>().rows_and_depth();
        let ([a, b, _], depth) = (self.matrix_elements(), usize::from(depth));
        let a = self.factor(0, a, [rows.into(), depth >> u8::from(self.has(Sparse))]);
        let b = self.factor(1, b, [8, depth]);
        self.multiply(&a, &b, true, 3);
        Ok(())
    }

    fn oriented(&self, fragment: Lanes) -> Lanes {
        if self.has(Transpose) { transposed(fragment) } else { fragment }
    }

    /// Each eight threads give the addresses of one matrix's rows.
    pub(super) fn ldsm(&mut self) -> Result {
        self.require_whole_warp()?;
        let places = self.places()?;
        for matrix in 0..self.get::<Width>().registers() {
            let mut fragment = [0; 32];
            for (lane, row) in (8 * usize::from(matrix)..).zip(fragment.chunks_mut(4)) {
                let words = self.bytes(lane, places[lane], 16, Access::Read)?.as_chunks().0;
                row.iter_mut().zip(words).for_each(|(to, &from)| *to = u32::from_le_bytes(from));
            }
            let fragment = self.oriented(fragment);
            self.set_word(0, matrix, |lane| fragment[lane]);
        }
        Ok(())
    }

    pub(super) fn stsm(&mut self) -> Result {
        self.require_whole_warp()?;
        let places = self.places()?;
        for matrix in 0..self.get::<Width>().registers() {
            let fragment = self.word(3, matrix);
            for (lane, row) in (8 * usize::from(matrix)..).zip(self.oriented(fragment).chunks(4)) {
                let words = self.bytes(lane, places[lane], 16, Access::Write)?.as_chunks_mut().0;
                words.iter_mut().zip(row).for_each(|(to, from)| *to = from.to_le_bytes());
            }
        }
        Ok(())
    }

    pub(super) fn movm(&mut self) -> Result {
        self.require_whole_warp()?;
        let fragment = transposed(self.raw(0));
        self.set(|lane| fragment[lane]);
        Ok(())
    }
}
