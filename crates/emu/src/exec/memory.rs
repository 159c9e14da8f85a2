//! Loads, stores and atomics. The threads of a warp go in the order of their lanes.

use std::array::from_fn;

use sass::mods::{Addressing, AtomOp, AtomType, Round, SharedUniform, Space, Stride, Width};
use sass::{Opcode, OperandKind, RZ, URZ};

use super::Step;
use super::integer::extend;
use crate::error::{Error, Result, fail};
use crate::float::Format;
use crate::mbarrier::ampere_arrival;
use crate::memory::{self, Place, STACK_TOP};
use crate::registers::{Lanes, has_lane, lanes_of};
use crate::shared::{Access, rank_of};

/// The source that follows the three of an address.
const DATA: usize = 3;

pub fn read(bytes: &[u8]) -> u128 {
    let mut value = [0; 16];
    value[..bytes.len()].copy_from_slice(bytes);
    u128::from_le_bytes(value)
}

pub fn write(bytes: &mut [u8], value: u128) {
    bytes.copy_from_slice(&value.to_le_bytes()[..bytes.len()]);
}

fn widen(value: u128, width: Width) -> u128 {
    match width {
        Width::S8 => value as i8 as u128,
        Width::S16 => value as i16 as u128,
        _ => value,
    }
}

/// The format of each element of a float atomic.
fn element_format(kind: AtomType) -> Option<Format> {
    use AtomType::*;
    match kind {
        U32 | S32 | U64 | S64 | B128 => None,
        F16x2 | F16x4 | F16x8 => Some(Format::F16),
        Bf16x2 | Bf16x4 | Bf16x8 => Some(Format::Bf16),
        F32 | F32x2 | F32x4 => Some(Format::F32),
        F64 => Some(Format::F64),
    }
}

/// What an atomic leaves in memory. `new` is the second operand of a comparing one.
pub fn update(
    operation: AtomOp,
    kind: AtomType,
    ftz: bool,
    old: u128,
    data: u128,
    new: u128,
) -> u128 {
    let bits = 32 * u32::from(kind.registers());
    if let Some(format) = element_format(kind) {
        let ftz = ftz && format == Format::F32;
        return (0..bits).step_by(format.bits() as usize).fold(0, |all, at| {
            let [a, b] = [old, data].map(|x| format.flush(ftz, (x >> at) as u64 & format.mask()));
            let element = match operation {
                AtomOp::Min | AtomOp::Max => format.min_max(a, b, operation == AtomOp::Min),
                _ => format.flush(ftz, format.add(a, b, Round::Rn)),
            };
            all | u128::from(element) << at
        });
    }
    let signed = matches!(kind, AtomType::S32 | AtomType::S64);
    let number = |value: &u128| extend(*value as u64, bits.min(64), signed);
    match operation {
        AtomOp::Add | AtomOp::AddInF32 => old.wrapping_add(data),
        AtomOp::PopcInc => old + 1,
        AtomOp::Arrive => ampere_arrival(old as u64).into(),
        AtomOp::Min => std::cmp::min_by_key(old, data, number),
        AtomOp::Max => std::cmp::max_by_key(old, data, number),
        AtomOp::Inc if old >= data => 0,
        AtomOp::Inc => old + 1,
        AtomOp::Dec if old == 0 || old > data => data,
        AtomOp::Dec => old - 1,
        AtomOp::And => old & data,
        AtomOp::Or => old | data,
        AtomOp::Xor => old ^ data,
        AtomOp::Exch => data,
        AtomOp::Cas | AtomOp::Cast | AtomOp::CastSpin if old == data => new,
        AtomOp::Cas | AtomOp::Cast | AtomOp::CastSpin => old,
    }
}

impl Step<'_> {
    /// The 32-bit addresses of shared or local memory.
    pub(super) fn offsets(&mut self) -> Lanes {
        let offset = self.raw(2)[0].wrapping_add(self.raw(1)[0]);
        let has_stride =
            matches!(self.instruction.opcode, Opcode::Lds | Opcode::Sts | Opcode::Atoms);
        let stride = if has_stride { self.get::<Stride>().factor() } else { 1 };
        self.raw(0).map(|base| base.wrapping_mul(stride).wrapping_add(offset))
    }

    /// The 64-bit addresses of global or generic memory.
    pub(super) fn addresses(&mut self) -> Lanes<u64> {
        let (bases, uniform) = match self.get() {
            Addressing::Described => (self.raw64(0), 0),
            Addressing::UniformPlus32 => (self.raw(0).map(u64::from), self.raw64(1)[0]),
            Addressing::UniformPlus64 => (self.raw64(0), self.raw64(1)[0]),
        };
        let offset = uniform.wrapping_add_signed((self.raw(2)[0] as i32).into());
        bases.map(|base| base.wrapping_add(offset))
    }

    pub(super) fn require_descriptor(&mut self) -> Result {
        let is_described =
            self.has(Addressing::Described) && self.src(1).kind != OperandKind::UReg(URZ);
        if !is_described {
            return Ok(());
        }
        let mut descriptor = self.raw64(1)[0];
        if self.instruction.opcode == Opcode::Ldgsts && self.has(SharedUniform) {
            descriptor = descriptor >> 32 << 32 | memory::DESCRIPTOR & 0xffff_ffff;
        }
        if !memory::is_descriptor(descriptor) {
            fail!(Memory, "the descriptor is neither a cache policy nor the one in bank 0");
        }
        Ok(())
    }

    pub(super) fn require_own_block(&self, address: u32) -> Result {
        if rank_of(address) != self.rank {
            fail!(Memory, "shared address {address:#x} is outside the block of rank {}", self.rank);
        }
        Ok(())
    }

    /// Where each thread's access goes.
    pub(super) fn places(&mut self) -> Result<Lanes<Place>> {
        use Opcode::*;
        match self.instruction.opcode {
            Ldl | Stl | Cctll => Ok(self.offsets().map(Place::Local)),
            Lds | Sts | Atoms | Ldsm | Stsm => {
                let offsets = self.offsets();
                lanes_of(self.lanes())
                    .try_for_each(|lane| self.require_own_block(offsets[lane]))?;
                Ok(offsets.map(Place::Shared))
            }
            opcode => {
                self.require_descriptor()?;
                let is_global = matches!(opcode, Ldg | Stg | Atomg | Ldgmc);
                Ok(self.addresses().map(if is_global { Place::Global } else { Place::of_generic }))
            }
        }
    }

    pub(super) fn bytes(
        &mut self,
        lane: usize,
        place: Place,
        size: usize,
        access: Access,
    ) -> Result<&mut [u8]> {
        let (address, bytes) = match place {
            Place::Global(address) => (address, self.global.bytes(address, size)),
            Place::Shared(address) => (address.into(), self.shared.bytes(address, size, access)),
            Place::Local(address) => {
                let stack_bytes = self.grid.stack_bytes as usize;
                if self.warp.local.is_empty() {
                    self.warp.local = memory::garbage_bytes(32 * stack_bytes);
                }
                let stack = &mut self.warp.local[lane * stack_bytes..][..stack_bytes];
                let (base, address) = ((STACK_TOP - self.grid.stack_bytes).into(), address.into());
                (address, memory::slice("local", stack, base, address, size))
            }
        };
        if address % size as u64 != 0 {
            fail!(Memory, "lane {lane}: address {address:#x} is not a multiple of {size}");
        }
        bytes.map_err(|error| Error { message: format!("lane {lane}: {}", error.message), ..error })
    }

    pub(super) fn tuple(&mut self, index: usize, registers: u8) -> Lanes<u128> {
        (0..registers).fold([0; 32], |values, word| {
            let words = self.word(index, word);
            from_fn(|lane| values[lane] | u128::from(words[lane]) << (32 * word))
        })
    }

    fn set_tuple(&mut self, registers: u8, values: &Lanes<u128>) {
        for word in 0..registers {
            self.set_word(0, word, |lane| (values[lane] >> (32 * word)) as u32);
        }
    }

    pub(super) fn load(&mut self) -> Result {
        let (places, width, mut values) = (self.places()?, self.get::<Width>(), [0; 32]);
        for lane in lanes_of(self.lanes()) {
            values[lane] = widen(
                read(self.bytes(lane, places[lane], width.bytes().into(), Access::Read)?),
                width,
            );
        }
        self.set_tuple(width.registers(), &values);
        // Before Hopper, a load of its high word is how a thread tests an mbarrier.
        for lane in lanes_of(self.lanes()).filter(|_| self.grid.program.chip.is_before_hopper()) {
            if let Place::Shared(address) = places[lane]
                && self.shared.is_held_back(address.wrapping_sub(4))
            {
                self.shared.deliver(address - 4)?;
            }
        }
        Ok(())
    }

    /// With one device, a reduction over all of them is a load.
    pub(super) fn load_multimem(&mut self) -> Result {
        let (places, registers) = (self.places()?, self.get::<AtomType>().registers());
        let (size, mut values) = (4 * usize::from(registers), [0; 32]);
        for lane in lanes_of(self.lanes()) {
            values[lane] = read(self.bytes(lane, places[lane], size, Access::Read)?);
        }
        self.set_tuple(registers, &values);
        Ok(())
    }

    pub(super) fn store(&mut self) -> Result {
        let (places, width) = (self.places()?, self.get::<Width>());
        let values = self.tuple(DATA, width.registers());
        for lane in lanes_of(self.lanes()) {
            write(
                self.bytes(lane, places[lane], width.bytes().into(), Access::Write)?,
                values[lane],
            );
        }
        Ok(())
    }

    pub(super) fn atomic(&mut self) -> Result {
        use AtomOp::*;
        let (places, operation, kind) = (self.places()?, self.get(), self.get::<AtomType>());
        let registers = kind.registers();
        let (data, new) = (self.tuple(DATA, registers), self.tuple(DATA + 1, registers));
        let shared_has_it = matches!(operation, Exch | Cas | Cast | CastSpin | Arrive)
            || matches!(kind, AtomType::U32 | AtomType::S32);
        let (mut results, mut done) = ([0; 32], 0);
        for lane in lanes_of(self.lanes()) {
            let is_possible = match places[lane] {
                Place::Global(_) => true,
                Place::Shared(_) => shared_has_it && self.instruction.opcode != Opcode::Red,
                Place::Local(_) => false,
            };
            if is_possible {
                let bytes =
                    self.bytes(lane, places[lane], 4 * usize::from(registers), Access::Write)?;
                let old = read(bytes);
                write(bytes, update(operation, kind, true, old, data[lane], new[lane]));
                let gives_success = matches!(operation, Cast | CastSpin);
                results[lane] = if gives_success { (old == data[lane]).into() } else { old };
                done |= 1 << lane;
            } else if !self.keeps_predicate(1) {
                fail!(Memory, "lane {lane}: there is no such atomic for {:x?}", places[lane]);
            }
        }
        self.set_tuple(registers, &results);
        self.set_predicate(1, |lane| has_lane(done, lane));
        Ok(())
    }

    pub(super) fn qspc(&mut self) -> Result {
        let (places, space, rank) = (self.places()?, self.get::<Space>(), self.rank);
        if self.instruction.dsts.get(1).is_some_and(|d| d.kind != OperandKind::Reg(RZ)) {
            fail!(Unsupported, "the meaning of this register result is not known");
        }
        self.set_predicate(0, |lane| match places[lane] {
            Place::Global(_) => space == Space::Global,
            Place::Local(_) => space == Space::Local,
            Place::Shared(address) => {
                space == Space::Cluster || space == Space::Shared && rank_of(address) == rank
            }
        });
        Ok(())
    }

    /// An indexed load past the bank's end gives garbage, since compilers may hoist such loads.
    pub(super) fn load_constant(&mut self) -> Result {
        let (constant, index) =
            if self.instruction.opcode == Opcode::Ldc { (1, 0) } else { (0, 1) };
        let OperandKind::Const { bank, offset } = self.src(constant).kind else {
            fail!(Illegal, "there is no constant to load");
        };
        let is_indexed =
            !matches!(self.src(index).kind, OperandKind::Reg(RZ) | OperandKind::UReg(URZ));
        let (indices, width, mut values) = (self.raw(index), self.get::<Width>(), [0; 32]);
        let size = usize::from(width.bytes());
        for lane in lanes_of(self.lanes()) {
            let address = usize::from(offset.wrapping_add(indices[lane] as u16));
            if address % size != 0 {
                fail!(Memory, "lane {lane}: address {address:#x} is not a multiple of {size}");
            }
            if !is_indexed && address >= self.bank(bank).len() {
                fail!(Memory, "constant bank {bank} has only {:#x} bytes", self.bank(bank).len());
            }
            let [low, high] = [0, 4].map(|at| u128::from(self.constant(bank, address + at)));
            values[lane] = widen((high << 32 | low) & ((1 << (8 * size)) - 1), width);
        }
        self.set_tuple(width.registers(), &values);
        Ok(())
    }
}
