//! Moving matrices between memory and registers.

use ptx::{Flag, Layout, Matrix, Opcode, Type};

use super::Warp;
use crate::block::WARP_SIZE;
use crate::error::Result;
use crate::memory::little_endian;
use crate::thread::low;

/// The row and column of an 8 by 8 matrix that half of a thread's register holds.
fn place(lane: usize, half: usize, transposed: bool) -> (usize, usize) {
    let (line, along) = (lane / 4, lane % 4 * 2 + half);
    if transposed { (along, line) } else { (line, along) }
}

impl Warp<'_, '_, '_> {
    /// `wmma.load` and `wmma.store`.
    pub(super) fn move_tile(&mut self) -> Result {
        let fragment = self.fragment(self.modifiers.matrix().unwrap_or(Matrix::D));
        let (ty, loads) = (fragment.ty, self.opcode == Opcode::WmmaLoad);
        let by_rows = self.modifiers.layouts()[0] == Some(Layout::Row);
        let (bits, size) = (u64::from(ty.bits()), ty.bits().div_ceil(8) as usize);
        for lane in 0..WARP_SIZE {
            let stride = match self.operands.len() {
                3 => self.scalar(lane, 2)? as u32,
                _ if by_rows => fragment.columns,
                _ => fragment.rows,
            };
            let mut elements = if loads { Vec::new() } else { self.unpack(lane, 1, ty)? };
            let mut step = self.lane(lane);
            let (space, base) = step.locate(loads.into(), step.modifiers.space(), 16)?;
            for i in 0..fragment.count() {
                let [_, row, column] = fragment.position(lane as u32, i).map(u64::from);
                let (line, along) = if by_rows { (row, column) } else { (column, row) };
                let bit = (line * u64::from(stride) + along) * bits;
                let address = base.wrapping_add(bit / 8);
                if loads {
                    let word = little_endian(step.get(space, address, size)?);
                    elements.push(low(word >> (bit % 8), ty.bits()) as u64);
                } else {
                    step.put(space, address, size, elements[i as usize].into())?;
                }
            }
            if loads {
                self.pack(lane, ty, &elements);
            }
        }
        Ok(())
    }

    /// `ldmatrix` and `stmatrix`. Each thread gives the address of one row.
    pub(super) fn move_rows(&mut self) -> Result {
        let (loads, space) = (self.opcode == Opcode::Ldmatrix, self.modifiers.space());
        let (count, transposed) =
            (self.modifiers.matrices() as usize, self.modifiers.has(Flag::Trans));
        let rows = (0..8 * count).map(|lane| self.lane(lane).locate(loads.into(), space, 16));
        let rows = rows.collect::<Result<Vec<_>>>()?;
        for lane in 0..WARP_SIZE {
            let mut halves = if loads { Vec::new() } else { self.unpack(lane, 1, Type::B16)? };
            let mut step = self.lane(lane);
            for i in 0..2 * count {
                let (row, column) = place(lane, i % 2, transposed);
                let (space, start) = rows[i / 2 * 8 + row];
                let address = start + 2 * column as u64;
                if loads {
                    halves.push(little_endian(step.get(space, address, 2)?) as u64);
                } else {
                    step.put(space, address, 2, halves[i].into())?;
                }
            }
            if loads {
                self.pack(lane, Type::B16, &halves);
            }
        }
        Ok(())
    }

    pub(super) fn transpose(&mut self) -> Result {
        let pairs = (0..WARP_SIZE).map(|lane| self.unpack(lane, 1, Type::B16));
        let by_rows = pairs.collect::<Result<Vec<_>>>()?.concat();
        for lane in 0..WARP_SIZE {
            let halves =
                [0, 1].map(|half| place(lane, half, true)).map(|(r, c)| by_rows[8 * r + c]);
            self.pack(lane, Type::B16, &halves);
        }
        Ok(())
    }
}
