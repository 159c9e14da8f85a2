//! Initialisers, flattened to bytes and relocations.

use super::Parser;
use super::variable::Element;
use crate::cursor::starts_name;
use crate::diagnostic::{Fallible, error, fatal};
use crate::names::Meaning;
use crate::{Initializer, Linkage, Relocation, Space, Span, Symbol, Type, Variable, limits};

impl Parser<'_> {
    /// Reads what follows the `=`, and settles the size of an array that was left open.
    pub(super) fn initializer(
        &mut self,
        variable: &mut Variable,
        element: Element,
        dimensions: &[u64],
    ) -> Fallible<()> {
        let Variable { name, span, space, ty, .. } = *variable;
        if !matches!(space, Space::Global | Space::Const) {
            let space = space.name();
            return Err(error(
                span,
                format!("Variable '{name}' in .{space} cannot be initialised"),
            ));
        } else if variable.linkage == Linkage::Extern {
            return Err(error(span, format!("External variable '{name}' cannot be initialised")));
        } else if ty.is_opaque() {
            return self.opaque_fields();
        }
        let mut lengths = dimensions.to_vec();
        lengths.extend((element.lanes > 1).then_some(u64::from(element.lanes)));
        let mut initializer = Initializer::default();
        let extent = self.initial_values(&mut initializer, ty, &lengths, 0)?;
        if variable.size == 0 {
            variable.size = extent;
        }
        self.initialized_bytes += initializer.bytes.len() as u64;
        variable.initializer = Some(initializer);
        Ok(())
    }

    /// Checks the `{ field = value, ... }` of a texture, sampler or surface.
    fn opaque_fields(&mut self) -> Fallible<()> {
        self.cursor.expect(b'{')?;
        while !self.cursor.eat(b'}') {
            self.cursor.name()?;
            self.cursor.expect(b'=')?;
            if starts_name(self.cursor.peek()) {
                self.cursor.name()?;
            } else {
                self.cursor.integer()?;
            }
            self.cursor.eat(b',');
        }
        Ok(())
    }

    /// Reads one level of braces, and gives the bytes that its items span.
    fn initial_values(
        &mut self,
        initializer: &mut Initializer,
        ty: Type,
        lengths: &[u64],
        offset: u64,
    ) -> Fallible<u64> {
        let Some((&length, inner)) = lengths.split_first() else {
            self.initial_value(initializer, ty, offset)?;
            return Ok(ty.bytes().into());
        };
        let stride = inner.iter().product::<u64>() * u64::from(ty.bytes());
        self.cursor.expect(b'{')?;
        let mut count = 0;
        while self.cursor.peek() != b'}' && (count == 0 || self.cursor.eat(b',')) {
            if (count == length && length != 0) || (count + 1) * stride > limits::VARIABLE_BYTES {
                let span = Span::at(self.cursor.start());
                return Err(fatal(span, "The initialiser has more elements than the array"));
            }
            self.initial_values(initializer, ty, inner, offset + count * stride)?;
            count += 1;
        }
        self.cursor.expect(b'}')?;
        Ok(count * stride)
    }

    fn initial_value(&mut self, into: &mut Initializer, ty: Type, offset: u64) -> Fallible<()> {
        let span = Span::at(self.cursor.start());
        let mismatch = || fatal(span, format!("Initial value does not fit type .{}", ty.name()));
        let size = ty.bytes();
        if self.initialized_bytes + offset + u64::from(size) > limits::INITIALIZED_BYTES {
            return Err(fatal(span, "The initialised data of the module exceeds 1 GiB"));
        }
        let mut bits = 0;
        if let Some(relocation) = self.initial_address(offset)? {
            if ty.is_float() || !matches!(size, 4 | 8) {
                return Err(mismatch());
            }
            into.relocations.push(Relocation { size: size as u8, ..relocation });
        } else {
            let value = self.cursor.constant()?;
            bits = match value.integer() {
                Some(mask) if !ty.is_float() && self.cursor.eat(b'(') => {
                    self.masked_value(into, mask, offset, span)?
                }
                _ => value.to_bits_loosely(ty).ok_or_else(mismatch)?,
            };
        }
        into.bytes.resize(offset as usize, 0);
        into.bytes.extend_from_slice(&u128::from(bits).to_le_bytes()[..size as usize]);
        Ok(())
    }

    /// Reads the rest of `0xff00(value)`, which picks one byte of an address or an integer.
    fn masked_value(
        &mut self,
        into: &mut Initializer,
        mask: u64,
        offset: u64,
        span: Span,
    ) -> Fallible<u64> {
        let Some(byte) = (0..8).find(|byte| mask == 0xff << (8 * byte)) else {
            return Err(error(span, format!("Invalid mask value '{mask:#x}' used in initializer")));
        };
        let mut bits = 0;
        match self.initial_address(offset)? {
            Some(relocation) => {
                into.relocations.push(Relocation { byte: Some(byte), ..relocation })
            }
            None => bits = (self.cursor.integer()? & mask) >> (8 * byte),
        }
        self.cursor.expect(b')')?;
        Ok(bits)
    }

    /// Reads `symbol` or `generic(symbol)` with any offset, if one comes next.
    fn initial_address(&mut self, offset: u64) -> Fallible<Option<Relocation>> {
        if !starts_name(self.cursor.peek()) || { self.cursor }.eat_name("WARP_SZ") {
            return Ok(None);
        }
        let mut name = self.cursor.name()?;
        let generic = name.text == "generic" && self.cursor.eat(b'(');
        if generic {
            name = self.cursor.name()?;
            self.cursor.expect(b')')?;
        }
        let symbol = match self.lookup(name)? {
            Meaning::Variable(id) if self.module[id].space != Space::Shared => Symbol::Variable(id),
            Meaning::Function(id) if !generic => Symbol::Function(id),
            _ => {
                let message = format!("The address of '{}' cannot be an initial value", name.text);
                return Err(fatal(name.span, message));
            }
        };
        let addend = self.offset()?;
        Ok(Some(Relocation { offset, size: 1, symbol, addend, generic, byte: None }))
    }
}
