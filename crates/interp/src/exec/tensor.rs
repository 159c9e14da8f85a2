//! Tensor maps, and the copies that use them.
//!
//! A map is opaque in PTX. The interpreter reads the layout that the emulator's driver writes.

use ptx::{Completion, Mode, Operand, Space, Type};

use super::Step;
use super::matrix::swizzle;
use crate::error::{Result, fail};
use crate::memory::little_endian;
use crate::thread::low;

const MAP_BYTES: usize = 128;
const MAP_ALIGN: u32 = 64;
const BOX_ALIGN: u32 = 128;
const FLUSHING_SINGLE: u64 = 8;
const TYPES: [Type; 11] = {
    use Type::*;
    [U8, U16, U32, S32, U64, S64, F16, F32, F32, F64, Bf16]
};

/// A field's first bit and its width.
type Field = (usize, u32);

const PIXELS: Field = (512, 32);
const LOWER_CORNER: usize = 544;
const UPPER_CORNER: usize = 640;

fn field(name: Mode, axis: usize) -> Field {
    match name {
        Mode::Rank => (68, 3),
        Mode::Elemtype => (71, 4),
        Mode::InterleaveLayout => (75, 2),
        Mode::SwizzleMode => (77, 2),
        Mode::FillMode => (79, 1),
        Mode::GlobalStride => (96 + 32 * axis, 32),
        Mode::GlobalDim => (256 + 32 * axis, 32),
        Mode::ElementStride => (416 + 3 * axis, 3),
        Mode::BoxDim => (440 + 8 * axis, 8),
        _ => (0, 64),
    }
}

/// A stride is in units of 16 bytes, and has four more bits here.
fn stride_top(axis: usize) -> Field {
    (224 + 4 * axis, 4)
}

struct Map(Vec<u8>);

impl Map {
    fn bits(&self, (first, width): Field) -> u64 {
        low(little_endian(&self.0[first / 8..][..16]) >> (first % 8), width) as u64
    }

    fn set_bits(&mut self, (first, width): Field, value: u64) {
        let change = low((self.bits((first, width)) ^ value).into(), width) << (first % 8);
        self.0[first / 8..].iter_mut().zip(change.to_le_bytes()).for_each(|(byte, x)| *byte ^= x);
    }

    fn get(&self, name: Mode) -> u64 {
        self.bits(field(name, 0))
    }

    /// Lengths are stored less one.
    fn length(&self, name: Mode, axis: usize) -> i64 {
        self.bits(field(name, axis)) as i64 + 1
    }

    fn element(&self) -> Result<Type> {
        match TYPES.get(self.get(Mode::Elemtype) as usize) {
            Some(&ty) if self.get(Mode::InterleaveLayout) + self.get(Mode::FillMode) == 0 => Ok(ty),
            _ => fail!(Unsupported, "the tensor map has tf32, an interleave or a fill of NaNs"),
        }
    }

    /// None if the element is out of bounds.
    fn address(&self, coordinates: &[i64], size: usize) -> Option<u64> {
        let mut address = self.get(Mode::GlobalAddress);
        for (axis, &index) in coordinates.iter().enumerate() {
            if !(0..self.length(Mode::GlobalDim, axis)).contains(&index) {
                return None;
            }
            let stride = axis.checked_sub(1).map_or(size as u64, |axis| {
                16 * (self.bits(stride_top(axis)) << 32
                    | self.bits(field(Mode::GlobalStride, axis)))
            });
            address = address.wrapping_add(stride.wrapping_mul(index as u64));
        }
        Some(address)
    }

    /// The coordinates of each element of a tile. The innermost dimension has no gaps.
    fn tile(&self, origin: &[i64]) -> Vec<Vec<i64>> {
        let mut points = vec![Vec::new()];
        for (axis, &start) in origin.iter().enumerate() {
            let step = if axis == 0 { 1 } else { self.length(Mode::ElementStride, axis) };
            let indices = (start..start + self.length(Mode::BoxDim, axis)).step_by(step as usize);
            let extend = |index| points.iter().map(move |inner| [inner, &[index][..]].concat());
            points = indices.flat_map(extend).collect();
        }
        points
    }

    /// The same for the channels of a run of pixels, which goes on from one image to the next.
    fn column(&self, origin: &[i64], offsets: &[i64]) -> Vec<Vec<i64>> {
        let corner =
            |first: usize, axis: usize| self.bits((first + 32 * (axis - 1), 32)) as i32 as i64;
        let (mut pixel, mut points, image) = (origin.to_vec(), Vec::new(), origin.len() - 1);
        for _ in 0..self.bits(PIXELS) {
            for channel in 0..self.length(Mode::BoxDim, 0) {
                let shifts = [channel].into_iter().chain(offsets.iter().copied()).chain([0; 4]);
                points.push(pixel.iter().zip(shifts).map(|(index, shift)| index + shift).collect());
            }
            let is_last = |axis: usize| {
                let end = self.length(Mode::GlobalDim, axis) + corner(UPPER_CORNER, axis);
                pixel[axis] + self.length(Mode::ElementStride, axis) >= end
            };
            let moving = (1..image).find(|&axis| !is_last(axis)).unwrap_or(image);
            (1..moving).for_each(|axis| pixel[axis] = corner(LOWER_CORNER, axis));
            pixel[moving] += self.length(Mode::ElementStride, moving);
        }
        points
    }
}

impl Step<'_, '_, '_> {
    fn numbers(&self, list: Option<&Operand>) -> Result<Vec<i64>> {
        let Some(&Operand::Vector(list)) = list else { return Ok(Vec::new()) };
        let elements = self.thread.frame.function.elements(list).iter();
        elements.map(|&element| Ok((self.read(element)? as i32).into())).collect()
    }

    /// The map that operand `index` names, and the global address of each element that it selects.
    fn selection(&self, index: usize) -> Result<(Map, Vec<Option<u64>>)> {
        let tensor = self.elements(index);
        let (space, address) = self.resolve(tensor[0], None, MAP_ALIGN)?;
        let map = Map(self.get(space, address, MAP_BYTES)?.to_vec());
        let (origin, size) = (self.numbers(tensor.get(1))?, map.element()?.bytes() as usize);
        let is_tiled = self.modifiers.mode().is_none();
        if map.get(Mode::Rank) + 1 != origin.len() as u64 || is_tiled != (map.bits(PIXELS) == 0) {
            fail!(Undefined, "the tensor map has another rank or mode than the instruction");
        }
        let span = 16 << map.get(Mode::SwizzleMode);
        if span > 16 && map.length(Mode::BoxDim, 0) * size as i64 != span {
            fail!(Unsupported, "a swizzled box whose rows do not have {span} bytes");
        }
        let offsets = self.numbers(self.operands.get(3))?;
        let points = if is_tiled { map.tile(&origin) } else { map.column(&origin, &offsets) };
        let addresses = points.iter().map(|point| map.address(point, size)).collect();
        Ok((map, addresses))
    }

    pub(super) fn copy_tensor(&mut self) -> Result {
        let loads = self.modifiers.completion() == Some(Completion::Mbarrier);
        let (map, addresses) = self.selection(loads.into())?;
        let (ty, span) = (map.element()?, 16 << map.get(Mode::SwizzleMode));
        let size = ty.bytes() as usize;
        let places = |start: u64| (start..).step_by(size).map(move |place| swizzle(place, span, 0));
        if !loads {
            let (space, start) = self.locate(1, Some(Space::Shared), BOX_ALIGN)?;
            let flushes = map.get(Mode::Elemtype) == FLUSHING_SINGLE;
            for (place, address) in places(start).zip(addresses) {
                let Some(address) = address else { continue };
                let data = self.get(space, place, size)?.to_vec();
                self.deposit((Space::Global, address), &data, Some(ty), flushes)?;
            }
            return Ok(());
        }
        let (_, start) = self.locate(0, self.modifiers.space(), BOX_ALIGN)?;
        for [start, mbarrier] in self.receivers(start, 2)? {
            for (place, address) in places(start).zip(&addresses) {
                let data = address.map(|address| self.get(Space::Global, address, size));
                let value = data.transpose()?.map_or(0, little_endian);
                self.put(Space::SharedCluster, place, size, value)?;
            }
            self.complete_bytes(mbarrier, size * addresses.len())?;
        }
        Ok(())
    }

    pub(super) fn replace_in_map(&mut self) -> Result {
        let (space, address) = self.locate(0, self.modifiers.space(), MAP_ALIGN)?;
        let mut map = Map(self.get(space, address, MAP_BYTES)?.to_vec());
        let (name, [first, second]) = (self.modifiers.mode(), self.sources()?.map(|x| x as u64));
        let (name, axis) = (name.unwrap_or(Mode::GlobalAddress), first as usize);
        match name {
            Mode::BoxDim | Mode::GlobalDim | Mode::ElementStride => {
                map.set_bits(field(name, axis), second.wrapping_sub(1));
            }
            Mode::GlobalStride => {
                map.set_bits(field(name, axis), second >> 4);
                map.set_bits(stride_top(axis), second >> 36);
            }
            _ => map.set_bits(field(name, 0), first),
        }
        self.deposit((space, address), &map.0, None, false)
    }
}
