//! Loads, stores, atomics, and the instructions that work on addresses.

use ptx::{Base, Flag, Opcode, Operand, Operation, Space, Type};

use super::float::extreme;
use super::{Step, number};
use crate::error::{Result, fail};
use crate::format::{Exact, Format, direction};
use crate::memory::{self, little_endian};
use crate::thread::low;

impl Step<'_, '_, '_> {
    /// Where the operand at `index` points. It must be aligned to the whole access.
    fn target(&self, index: usize) -> Result<(Space, u64)> {
        let size = self.modifiers.ty().bytes() * self.modifiers.vector();
        self.locate(index, self.modifiers.space(), size)
    }

    pub(super) fn locate(
        &self,
        index: usize,
        space: Option<Space>,
        align: u32,
    ) -> Result<(Space, u64)> {
        self.resolve(self.operands[index], space, align)
    }

    /// Where an address in `space`, or else a generic one, points.
    pub(super) fn resolve(
        &self,
        operand: Operand,
        space: Option<Space>,
        align: u32,
    ) -> Result<(Space, u64)> {
        let address = self.read(operand)? as u64;
        let is_named = matches!(operand, Operand::Address(ptx::Address { base, .. })
            if matches!(base, Base::Variable(_) | Base::Local(_)));
        let own_space = || match memory::from_generic(address.wrapping_add(memory::WINDOW)) {
            (Space::Global, _) => (Space::Global, address),
            found => found,
        };
        let target = match space {
            None if is_named => own_space(),
            None => memory::from_generic(address),
            // The parameters of device functions are in local memory.
            Some(Space::Param) if own_space().0 == Space::Local => (Space::Local, address),
            Some(Space::Global) => (Space::Global, address),
            // The other spaces have 32-bit addresses.
            Some(space) => (space, address & 0xffff_ffff),
        };
        if !address.is_multiple_of(align.into()) {
            fail!(Memory, "misaligned: {align} bytes at {address:#x}");
        }
        Ok(target)
    }

    /// The rank of the block that a shared address is in, and the address within it.
    fn split_shared(&self, space: Space, address: u64) -> Result<(usize, u64)> {
        let rank = memory::rank_of(address);
        if space == Space::Shared && rank != self.thread.cluster_rank
            || rank as usize >= self.memory.shared.len()
        {
            fail!(
                Memory,
                "out of bounds: {address:#x} is not an address in .{} memory",
                space.name()
            );
        }
        Ok((rank as usize, memory::in_block(address, 0)))
    }

    pub(super) fn get(&self, space: Space, address: u64, size: usize) -> Result<&[u8]> {
        match space {
            Space::Global => self.memory.global.read(address, size),
            Space::Shared | Space::SharedCluster => {
                let (rank, address) = self.split_shared(space, address)?;
                self.memory.shared[rank].read(address, size)
            }
            Space::Local => self.thread.local.read(address, size),
            Space::Const => self.memory.constant.read(address, size),
            Space::Param => self.memory.params.read(address, size),
        }
    }

    pub(super) fn writable(
        &mut self,
        space: Space,
        address: u64,
        size: usize,
    ) -> Result<&mut [u8]> {
        match space {
            Space::Global => self.memory.global.write(address, size),
            Space::Shared | Space::SharedCluster => {
                let (rank, address) = self.split_shared(space, address)?;
                self.memory.shared[rank].write(address, size)
            }
            Space::Local => self.thread.local.write(address, size),
            Space::Const | Space::Param => fail!(Memory, ".{} memory is read-only", space.name()),
        }
    }

    pub(super) fn put(&mut self, space: Space, address: u64, size: usize, value: u128) -> Result {
        self.writable(space, address, size)?.copy_from_slice(&value.to_le_bytes()[..size]);
        Ok(())
    }

    pub(super) fn load(&mut self) -> Result {
        let ((space, address), ty) = (self.target(1)?, self.modifiers.ty());
        let size = ty.bytes() as usize;
        for (address, &destination) in (address..).step_by(size).zip(self.elements(0)) {
            let value = little_endian(self.get(space, address, size)?);
            self.thread.frame.assign(destination, number(value, ty) as u128, false);
        }
        Ok(())
    }

    pub(super) fn store(&mut self) -> Result {
        let ((space, address), size) = (self.target(0)?, self.modifiers.ty().bytes() as usize);
        for (address, &source) in (address..).step_by(size).zip(self.elements(1)) {
            self.put(space, address, size, self.read(source)?)?;
        }
        Ok(())
    }

    pub(super) fn atomic(&mut self) -> Result {
        let first = usize::from(self.opcode == Opcode::Atom);
        let ((space, address), ty) = (self.target(first)?, self.modifiers.ty());
        let (size, sources) = (ty.bytes() as usize, self.elements(first + 1));
        let mut olds = [0; 8];
        for ((address, &source), old) in (address..).step_by(size).zip(sources).zip(&mut olds) {
            *old = little_endian(self.get(space, address, size)?);
            let operand = low(self.read(source)?, ty.bits());
            let new = self.update(ty, space == Space::Global, *old, operand)?;
            self.put(space, address, size, new)?;
        }
        if self.opcode == Opcode::Atom {
            for (&destination, old) in self.elements(0).iter().zip(olds) {
                self.thread.frame.assign(destination, old, false);
            }
        }
        Ok(())
    }

    /// What the instruction's operation leaves in memory. Only singles can be flushed.
    pub(super) fn update(&self, ty: Type, flushes: bool, old: u128, operand: u128) -> Result<u128> {
        match ty.is_float() {
            true => Ok(self.float_update(ty, flushes, old, operand)),
            false => self.integer_update(ty, old, operand),
        }
    }

    fn integer_update(&self, ty: Type, old: u128, operand: u128) -> Result<u128> {
        use Operation::*;
        Ok(match self.modifiers.operation().unwrap_or(Exch) {
            And => old & operand,
            Or => old | operand,
            Xor => old ^ operand,
            Add => old + operand,
            Min => number(old, ty).min(number(operand, ty)) as u128,
            Max => number(old, ty).max(number(operand, ty)) as u128,
            Inc if old >= operand => 0,
            Inc => old + 1,
            Dec if old != 0 && old <= operand => old - 1,
            Cas if old == operand => self.read(self.operands[3])?,
            Cas => old,
            Dec | Exch | Popc => operand,
        })
    }

    fn float_update(&self, ty: Type, flushes: bool, old: u128, operand: u128) -> u128 {
        let format = Format::of(ty);
        let flushes = flushes && format == Format::F32;
        let element = |index| {
            let [a, b] = [old, operand]
                .map(|x| format.value(format.flush(format.element(x, index), flushes)));
            let exact = match self.modifiers.operation() {
                Some(Operation::Add) => Exact::Sum(a, b),
                operation => Exact::Value(extreme(a, b, operation == Some(Operation::Max))),
            };
            let bits = format.flush(format.round(exact, direction(None)), flushes);
            u128::from(bits) << (index * format.bits())
        };
        (0..ty.bits() / format.bits()).map(element).sum()
    }

    pub(super) fn pointer(&mut self) -> Result<u128> {
        let [a, b] = self.sources()?.map(|value| value as u64);
        let space = self.modifiers.space().unwrap_or(Space::Global);
        let value = match self.opcode {
            Opcode::Cvta if self.modifiers.has(Flag::To) => {
                a.wrapping_sub(memory::to_generic(space, 0))
            }
            Opcode::Cvta => memory::to_generic(space, a),
            Opcode::Isspacep => {
                let found = memory::from_generic(a).0;
                let is_own =
                    found == Space::SharedCluster && memory::rank_of(a) == self.thread.cluster_rank;
                // The window of kernel parameters lies within global memory.
                (found == space
                    || (space == Space::Shared && is_own)
                    || (space, found) == (Space::Global, Space::Param))
                    .into()
            }
            Opcode::Getctarank => memory::rank_of(a).into(),
            Opcode::Mapa if b < self.memory.shared.len() as u64 => memory::in_block(a, b as u32),
            Opcode::Mapa => fail!(Undefined, "the cluster has no block of rank {b}"),
            Opcode::Alloca => self.thread.local.allocate(a, (b as u32).max(8))?,
            Opcode::Stacksave => self.thread.local.object_count() as u64,
            _ => 0,
        };
        Ok(value.into())
    }

    pub(super) fn restore_stack(&mut self) -> Result {
        let count = self.read(self.operands[0])? as usize;
        self.thread.local.truncate(count);
        Ok(())
    }
}
