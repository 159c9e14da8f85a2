//! Copies between shared memory and a box of a tensor.

use sass::Opcode;
use sass::mods::{AtomType, Im2col, Rank};

use super::Step;
use super::copy::{Reduction, deposit};
use crate::error::{Result, fail};
use crate::memory::swizzled;
use crate::shared::Access;
use crate::tensor_map::{TensorBox, TensorElement, TensorMap};

const MAP_ALIGN: u64 = 64;
const BOX_ALIGN: u32 = 128;

/// The coordinates of the first element of each of a box's rows, and the elements in a row.
fn rows(map: &TensorMap, origin: &[i64], offsets: &[i64]) -> (Vec<Vec<i64>>, u32) {
    let (mut at, mut rows, rank) = (origin.to_vec(), Vec::new(), origin.len());
    // Along each axis, the walk starts again at `start` when it reaches `end`.
    let (length, count, bounds): (_, _, Vec<_>) = match &map.part {
        TensorBox::Tile(lengths) => {
            let count = (1..rank).map(|axis| lengths[axis].div_ceil(map.steps[axis])).product();
            let bound = |axis: usize| origin[axis]..origin[axis] + i64::from(lengths[axis]);
            (lengths[0], count, (1..rank).map(bound).collect())
        }
        TensorBox::Im2col { channels, pixels, lower, upper } => {
            let bound = |i: usize| lower[i].into()..map.dims[i + 1] as i64 + i64::from(upper[i]);
            (*channels, *pixels, (0..rank - 2).map(bound).chain(Some(0..i64::MAX)).collect())
        }
    };
    for _ in 0..count {
        rows.push(at.iter().zip(offsets).map(|(at, offset)| at + offset).collect());
        for (axis, bound) in (1..).zip(&bounds) {
            at[axis] += i64::from(map.steps[axis]);
            if at[axis] < bound.end {
                break;
            }
            at[axis] = bound.start;
        }
    }
    (rows, length)
}

/// The address of each element of a box, in the order of shared memory; none if out of bounds.
fn addresses(map: &TensorMap, origin: &[i64], offsets: &[i64]) -> Result<Vec<Option<u64>>> {
    let (rows, length) = rows(map, origin, offsets);
    if map.swizzle != 0 && length * map.element.bytes() != map.swizzle {
        fail!(Unsupported, "a swizzled box whose rows do not have {} bytes", map.swizzle);
    }
    let strides = [&[map.element.bytes().into()], &map.strides[..]].concat();
    let address = |row: &[i64], column: u32| {
        (0..row.len()).try_fold(map.address, |address, axis| {
            let index = (row[axis] + if axis == 0 { column.into() } else { 0 }) as u64;
            (index < map.dims[axis])
                .then(|| address.wrapping_add(index.wrapping_mul(strides[axis])))
        })
    };
    Ok(rows.iter().flat_map(|row| (0..length).map(|column| address(row, column))).collect())
}

fn atomic_type(element: TensorElement) -> Result<AtomType> {
    Ok(match element {
        TensorElement::U32 => AtomType::U32,
        TensorElement::S32 => AtomType::S32,
        TensorElement::U64 => AtomType::U64,
        TensorElement::S64 => AtomType::S64,
        TensorElement::F16 => AtomType::F16x2,
        TensorElement::Bf16 => AtomType::Bf16x2,
        TensorElement::F32 | TensorElement::F32Ftz => AtomType::F32,
        TensorElement::F64 => AtomType::F64,
        TensorElement::U8 | TensorElement::U16 => fail!(Illegal, "no reduction takes {element:?}"),
    })
}

impl Step<'_> {
    /// The map, and the addresses in the box whose coordinates start at word `first` of source 0.
    fn tensor_box(&mut self, first: u8) -> Result<(TensorMap, Vec<Option<u64>>)> {
        let (address, rank) = (self.raw64(1)[0], self.get::<Rank>().dimensions());
        self.raw64(3);
        if !address.is_multiple_of(MAP_ALIGN) {
            fail!(Memory, "the tensor map's address {address:#x} is not a multiple of {MAP_ALIGN}");
        }
        let Some(map) = TensorMap::decode(self.global.bytes(address, TensorMap::BYTES)?) else {
            fail!(Unsupported, "the map at {address:#x} has tf32, an interleave or a fill of NaNs");
        };
        let is_im2col = matches!(map.part, TensorBox::Im2col { .. });
        if map.dims.len() != usize::from(rank) || is_im2col != self.has(Im2col) {
            fail!(Illegal, "the instruction does not suit the map at {address:#x}: {map:?}");
        }
        let origin: Vec<i64> =
            (0..rank).map(|axis| (self.word(0, first + axis)[0] as i32).into()).collect();
        // The spatial dimensions' offsets share 16 bits.
        let mut offsets = vec![0; origin.len()];
        for axis in (1..rank - 1).filter(|_| is_im2col) {
            let (packed, bits) = (self.raw(2)[0], 16 / (rank - 2));
            offsets[usize::from(axis)] = (packed >> ((axis - 1) * bits) & ((1 << bits) - 1)).into();
        }
        let addresses = addresses(&map, &origin, &offsets)?;
        Ok((map, addresses))
    }

    fn box_element(
        &mut self,
        map: &TensorMap,
        start: u32,
        number: usize,
        access: Access,
    ) -> Result<&mut [u8]> {
        if !start.is_multiple_of(BOX_ALIGN) {
            fail!(Memory, "the box's address {start:#x} is not a multiple of {BOX_ALIGN}");
        }
        let size = map.element.bytes();
        let address = swizzled(start.wrapping_add(number as u32 * size), map.swizzle.max(16));
        self.shared.bytes(address, size as usize, access)
    }

    pub(super) fn tensor_load(&mut self) -> Result {
        let (map, sources) = self.tensor_box(2)?;
        let size = map.element.bytes() as usize;
        for addresses in self.destinations() {
            let ticket = self.shared.start(self.pc);
            for (number, source) in sources.iter().enumerate() {
                let data = &mut [0; 8][..size];
                if let Some(address) = *source {
                    data.copy_from_slice(self.global.bytes(address, size)?);
                }
                self.box_element(&map, addresses[0], number, Access::WriteLater(ticket))?
                    .copy_from_slice(data);
            }
            self.announce(addresses, size * sources.len(), ticket)?;
        }
        Ok(())
    }

    /// `UTMASTG` and `UTMAREDG`.
    pub(super) fn tensor_store(&mut self) -> Result {
        let ((map, targets), start) = (self.tensor_box(1)?, self.raw(0)[0]);
        self.require_own_block(start)?;
        let (operation, ftz) = (self.get(), map.element == TensorElement::F32Ftz);
        let reduces = self.instruction.opcode == Opcode::Utmaredg;
        let kind = reduces.then(|| atomic_type(map.element)).transpose()?;
        let reduction = kind.map(|kind| Reduction { operation, kind, ftz });
        let ticket = self.shared.start(self.pc);
        self.warp.bulk_stores.add(ticket);
        for (number, target) in targets.into_iter().enumerate() {
            let data = self.box_element(&map, start, number, Access::ReadLater(ticket))?.to_vec();
            if let Some(address) = target {
                deposit(self.global.bytes(address, data.len())?, &data, reduction);
            }
        }
        Ok(())
    }
}
