//! The operands of texture and surface instructions, many of which are optional.

use super::Checker;
use super::slot::{Role, Slot};
use crate::diagnostic::Fallible;
use crate::parser::{Parsed, Value};
use crate::texture::Variant;
use crate::{Base, List, Opcode, Operand, Type};

impl Checker<'_, '_> {
    /// Appends the operands in the order that [`Opcode`] lists, with a sink for each absent one.
    pub(super) fn texture_operands(&mut self, parsed: &[Parsed]) -> Fallible<()> {
        let (opcode, modifiers) = (self.mnemonic.opcode, self.mnemonic.modifiers);
        let data = |role| Slot::new(role, modifiers.ty(), false);
        let has_level = modifiers.texture().variant() == Some(Variant::Level);
        let operands = match (opcode, parsed) {
            (Opcode::Tex | Opcode::Tld4, &[results, place, ref rest @ ..]) => {
                [&[self.texels(results)?, self.place(place)?][..], &self.sampling(rest)?].concat()
            }
            (Opcode::Suld, &[results, place]) => {
                vec![self.fit(data(Role::Loaded), results)?, self.place(place)?]
            }
            (Opcode::Sust | Opcode::Sured, &[place, values]) => {
                let role = if opcode == Opcode::Sust { Role::Stored } else { Role::Source };
                vec![self.place(place)?, self.fit(data(role), values)?]
            }
            (Opcode::Txq | Opcode::Suq, &[result, handle, ref level @ ..])
                if level.len() == usize::from(has_level) =>
            {
                let level = level.first().map(|&level| self.word(level, Type::S32)).transpose()?;
                let result = self.fit(data(Role::Result), result)?;
                vec![result, self.handle(handle)?, level.unwrap_or(Operand::Imm(0))]
            }
            _ => return Err(self.mismatch(self.span, "it has the wrong number of operands")),
        };
        self.function.operands.extend(operands);
        Ok(())
    }

    /// `{results}` or `{results}|p`, as one list that ends with the predicate or a sink.
    fn texels(&mut self, operand: Parsed) -> Fallible<Operand> {
        let (results, resident) = match operand.value {
            Value::Pair(pair) => {
                let (parts, slot) =
                    (self.parts(pair), Slot::new(Role::ResultOrSink, Type::Pred, false));
                (parts[0], self.scalar(slot, parts[1])?)
            }
            _ => (operand, Operand::Sink),
        };
        let start = self.function.elements.len() as u32;
        self.fit(Slot::new(Role::Result, self.mnemonic.modifiers.ty(), false), results)?;
        self.function.elements.push(resident);
        Ok(Operand::List(List { start, len: self.function.elements.len() as u32 - start }))
    }

    fn handle(&self, operand: Parsed) -> Fallible<Operand> {
        let is_handle = |base| match base {
            Base::Reg(id) => self.function[id].bits() == 64,
            Base::Variable(id) => self.module[id].ty.is_opaque(),
            Base::Local(id) => self.function[id].ty.is_opaque(),
            Base::Absolute => false,
        };
        match operand.value {
            Value::Reg(id, ty) if ty.bits() == 64 => Ok(Operand::Reg(id)),
            Value::Memory(address) | Value::Symbol(address)
                if address.offset == 0 && is_handle(address.base) =>
            {
                let Base::Reg(id) = address.base else { return Ok(Operand::Address(address)) };
                Ok(Operand::Reg(id))
            }
            _ => Err(self.mismatch(operand.span, "expected a 64-bit handle or a reference")),
        }
    }

    /// `[handle, coordinates]` or `[handle, sampler, coordinates]`, as one list.
    fn place(&mut self, operand: Parsed) -> Fallible<Operand> {
        let members = if let Value::Group(list) = operand.value { self.parts(list) } else { &[] };
        let takes_sampler = matches!(self.mnemonic.opcode, Opcode::Tex | Opcode::Tld4);
        let (handle, sampler, coordinates) = match *members {
            [handle, coordinates] => (handle, Operand::Sink, coordinates),
            [handle, sampler, coordinates] if takes_sampler => {
                (handle, self.handle(sampler)?, coordinates)
            }
            _ => return Err(self.mismatch(operand.span, "expected [handle, {coordinates}]")),
        };
        let modifiers = self.mnemonic.modifiers;
        let (geometry, ty) = (modifiers.texture().geometry(), modifiers.types()[1]);
        let mut types = vec![Type::U32; geometry.indices()];
        types.resize(types.len() + geometry.dimensions(), ty.unwrap_or(Type::S32));
        let head = [self.handle(handle)?, sampler];
        let words = self.words(coordinates, &types)?;
        Ok(Operand::List(self.store(head.into_iter().chain(words))))
    }

    /// The level or the gradients, the offsets, and the depth to compare with.
    fn sampling(&mut self, mut rest: &[Parsed]) -> Fallible<[Operand; 3]> {
        let modifiers = self.mnemonic.modifiers;
        let (geometry, ty) = (modifiers.texture().geometry(), modifiers.source_type());
        let mut operands = [Operand::Sink; 3];
        match (modifiers.texture().variant(), rest) {
            (Some(Variant::Level), &[level, ref more @ ..]) => {
                (operands[0], rest) = (self.word(level, ty)?, more);
            }
            (Some(Variant::Grad), &[across, down, ref more @ ..]) => {
                let types = &[Type::F32; 3][..geometry.dimensions()];
                let gradients = [self.words(across, types)?, self.words(down, types)?].concat();
                (operands[0], rest) = (Operand::Vector(self.store(gradients)), more);
            }
            (Some(Variant::Level | Variant::Grad), _) => {
                return Err(self.mismatch(self.span, "it needs a level or two gradients"));
            }
            _ => {}
        }
        if let &[offsets, ref more @ ..] = rest
            && self.is_offsets(offsets)
            && !geometry.is_cube()
        {
            let words = self.words(offsets, &[Type::S32; 3][..geometry.dimensions()])?;
            (operands[1], rest) = (Operand::Vector(self.store(words)), more);
        }
        let takes_depth = ty == Type::F32 && (geometry.dimensions() < 3 || geometry.is_cube());
        match *rest {
            [] => {}
            [depth] if takes_depth => operands[2] = self.word(depth, Type::F32)?,
            [.., last] => return Err(self.mismatch(last.span, "this form takes no such operand")),
        }
        Ok(operands)
    }

    /// Only its braces or its type tell a lone offset from a depth.
    fn is_offsets(&self, operand: Parsed) -> bool {
        self.module.source.get(operand.span.start as usize) == Some(&b'{')
            || match operand.value {
                Value::Vector(_) => true,
                Value::Reg(_, ty) => ty.is_integer(),
                Value::Constant(value) => value.integer().is_some(),
                _ => false,
            }
    }

    /// The first elements of a vector of one, two or four. The others only fill it up.
    fn words(&self, operand: Parsed, types: &[Type]) -> Fallible<Vec<Operand>> {
        let alone = [operand];
        let elements =
            if let Value::Vector(list) = operand.value { self.parts(list) } else { &alone };
        if elements.len() < types.len() || !matches!(elements.len(), 1 | 2 | 4) {
            let wanted = types.len().next_power_of_two();
            return Err(self.mismatch(operand.span, format!("expected a vector of {wanted}")));
        }
        elements.iter().zip(types).map(|(&element, &ty)| self.word(element, ty)).collect()
    }

    /// A vector may mix an integer with floats, so any register of the right width will do.
    fn word(&self, operand: Parsed, ty: Type) -> Fallible<Operand> {
        let fitted = match operand.value {
            Value::Reg(id, own) if own.bits() == 32 => Some(Operand::Reg(id)),
            Value::Constant(value) => value.to_bits_loosely(ty).map(Operand::Imm),
            _ => None,
        };
        fitted.ok_or_else(|| self.unfit(Slot::new(Role::Source, ty, false), operand))
    }
}
