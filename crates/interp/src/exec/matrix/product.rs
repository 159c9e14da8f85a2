//! `mma`, `wmma.mma` and `wgmma.mma_async`.

use ptx::{Flag, Matrix, Opcode, Operand, Operation, Space, Type};

use super::Warp;
use super::layout::{Fragment, described_address};
use crate::block::WARP_SIZE;
use crate::error::Result;
use crate::exec::{number, saturate};
use crate::format::{Exact, Format, direction};
use crate::memory::{self, little_endian};
use crate::thread::low;

/// The values of a matrix, or of the four that some products have.
struct Values {
    fragment: Fragment,
    values: Vec<f64>,
}

impl Values {
    fn zeros(fragment: Fragment) -> Self {
        Self { fragment, values: vec![0.0; WARP_SIZE * fragment.count() as usize] }
    }

    fn index(&self, [copy, row, column]: [u32; 3]) -> usize {
        ((copy * self.fragment.rows + row) * self.fragment.columns + column) as usize
    }

    fn get(&self, position: [u32; 3]) -> f64 {
        self.values[self.index(position)]
    }

    fn set(&mut self, position: [u32; 3], bits: u64) {
        let (index, ty) = (self.index(position), self.fragment.ty);
        self.values[index] = match ty {
            Type::Tf32 => Format::F32.value(bits >> 13 << 13),
            _ if ty.is_float() => Format::of(ty).value(bits),
            _ => number(bits.into(), ty) as f64,
        };
    }

    fn scale(&mut self, factor: f64) {
        self.values.iter_mut().for_each(|value| *value *= factor);
    }
}

impl Warp<'_, '_, '_> {
    fn in_registers(&mut self, index: usize, matrix: Matrix) -> Result<Values> {
        let fragment = self.fragment(matrix);
        let mut values = Values::zeros(fragment);
        for lane in 0..WARP_SIZE {
            for (i, bits) in (0..fragment.count()).zip(self.unpack(lane, index, fragment.ty)?) {
                values.set(fragment.position(lane as u32, i), bits);
            }
        }
        Ok(values)
    }

    fn in_memory(&mut self, index: usize, matrix: Matrix, transposed: bool) -> Result<Values> {
        let (fragment, descriptor) = (self.fragment(matrix), self.scalar(0, index)? as u64);
        let (mut values, bits, step) = (Values::zeros(fragment), fragment.ty.bits(), self.lane(0));
        let first_row = step.thread.rank / WARP_SIZE as u32 % 4 * 16;
        for row in 0..fragment.rows {
            for column in 0..fragment.columns {
                let at =
                    if matrix == Matrix::A { [first_row + row, column] } else { [column, row] };
                let address = described_address(descriptor, bits, transposed, at);
                let address = memory::in_block(address, step.thread.cluster_rank);
                let word =
                    little_endian(step.get(Space::Shared, address, bits.div_ceil(8) as usize)?);
                values.set([0, row, column], low(word >> (at[1] * bits % 8), bits) as u64);
            }
        }
        Ok(values)
    }

    pub(super) fn warp_product(&mut self) -> Result {
        let (a, b) = (self.in_registers(1, Matrix::A)?, self.in_registers(2, Matrix::B)?);
        let c = self.in_registers(3, Matrix::C)?;
        self.multiply(&a, &b, &c, 4)
    }

    pub(super) fn warpgroup_product(&mut self) -> Result {
        let scale_d = if self.modifiers.has(Flag::Sparse) { 5 } else { 3 };
        let options = (scale_d + 1..self.operands.len()).map(|index| self.scalar(0, index));
        let options = options.collect::<Result<Vec<_>>>()?;
        let (scales, transposes) = options.split_at(options.len().min(2));
        let mut a = match self.operands[1] {
            Operand::Vector(_) => self.in_registers(1, Matrix::A)?,
            _ => self.in_memory(1, Matrix::A, transposes.first() == Some(&1))?,
        };
        let mut b = self.in_memory(2, Matrix::B, transposes.last() == Some(&1))?;
        for (values, &scale) in [&mut a, &mut b].into_iter().zip(scales) {
            values.scale((scale as i32).into());
        }
        let c = match self.scalar(0, scale_d)? {
            0 => Values::zeros(self.fragment(Matrix::C)),
            _ => self.in_registers(0, Matrix::C)?,
        };
        self.multiply(&a, &b, &c, 3)
    }

    /// For each stored element of A, its column. The selector follows the operand `metadata`.
    fn columns(&mut self, a: Fragment, metadata: usize) -> Result<Vec<u32>> {
        let places = (0..a.rows).flat_map(|row| (0..a.columns).map(move |stored| [row, stored]));
        if !self.modifiers.has(Flag::Sparse) {
            return Ok(places.map(|[_, column]| column).collect());
        }
        let selector = self.scalar(0, metadata + 1)? as u32;
        let words = (0..WARP_SIZE).map(|lane| Ok(self.scalar(lane, metadata)? as u32));
        let words = words.collect::<Result<Vec<_>>>()?;
        Ok(places.map(|place| a.dense_column(place, selector, &words)).collect())
    }

    fn multiply(&mut self, a: &Values, b: &Values, c: &Values, metadata: usize) -> Result {
        let (d, depth) = (self.fragment(Matrix::D), a.fragment.columns);
        let columns = self.columns(a.fragment, metadata)?;
        for lane in 0..WARP_SIZE {
            let result = |i| {
                let position @ [copy, row, column] = d.position(lane as u32, i);
                let pairs = (0..depth).map(|stored| {
                    let k = columns[(row * depth + stored) as usize];
                    (a.get([copy, row, stored]), b.get([copy, k, column]))
                });
                self.accumulate(d.ty, c.get(position), pairs)
            };
            let results: Vec<u64> = (0..d.count()).map(result).collect();
            self.pack(lane, d.ty, &results);
        }
        Ok(())
    }

    /// The bits of `start` plus the products of the pairs.
    fn accumulate(
        &self,
        ty: Type,
        start: f64,
        pairs: impl Iterator<Item = (f64, f64)> + Clone,
    ) -> u64 {
        if ty == Type::F64 {
            let round = direction(self.modifiers.rounding());
            let fuse =
                |sum, (a, b)| Format::F64.round(Exact::Fused(a, b, f64::from_bits(sum)), round);
            return pairs.fold(start.to_bits(), fuse);
        }
        let differs = self.modifiers.operation() == Some(Operation::Xor);
        let products = pairs.map(move |(a, b)| if differs { (a - b).abs() } else { a * b });
        let terms = std::iter::once(start).chain(products);
        if ty == Type::S32 {
            let sum = terms.sum::<f64>() as i128;
            let sum =
                if self.modifiers.has(Flag::SatFinite) { saturate(sum, 32, true) } else { sum };
            return (sum as u32).into();
        }
        let has_bytes = self.modifiers.element_type(Matrix::A).bits() == 8;
        let digits = match ty {
            Type::F16 => 11,
            _ if has_bytes && self.opcode == Opcode::WgmmaMma => 13,
            _ => 23,
        };
        Format::of(ty).nearest(self.grid.choices.sum(terms, digits))
    }
}
