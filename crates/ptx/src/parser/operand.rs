//! Reads operands and resolves their names, before anything is asked of their types.

use super::Parser;
use crate::constant::Constant;
use crate::cursor::{Name, starts_name};
use crate::diagnostic::{Fallible, error, noted};
use crate::names::{Meaning, Register, allocate};
use crate::{
    Address, Axis, Base, FuncId, List, Opcode, Operand, RegId, Selector, Space, Span, SpecialReg,
    Type, limits,
};

/// An operand as written. Its lists index the parser's elements.
#[derive(Clone, Copy)]
pub enum Value {
    Reg(RegId, Type),
    Not(RegId),
    Constant(Constant),
    Special(SpecialReg),
    Sink,
    /// `[address]`.
    Memory(Address),
    /// `variable` or `variable+offset`.
    Symbol(Address),
    /// `array[index]`, which serves as either of the last two.
    Element(Address),
    Function(FuncId),
    Vector(List),
    Pair(List),
    /// `[texture, coordinates]`.
    Group(List),
    Selected {
        reg: RegId,
        selector: Selector,
        negated: bool,
    },
}

#[derive(Clone, Copy)]
pub struct Parsed {
    pub value: Value,
    pub span: Span,
}

const WHOLE: Selector = Selector { part_bits: 32, count: 0, digits: 0 };

impl Parser<'_> {
    /// Reads the operands of an instruction into `parsed`.
    pub(super) fn operands(&mut self) -> Fallible<()> {
        self.parsed.clear();
        self.parsed_elements.clear();
        if self.cursor.peek() == b';' {
            return Ok(());
        }
        loop {
            let start = self.cursor.start();
            let mut value = match self.cursor.peek() {
                b'[' => self.memory()?,
                b'{' => self.vector()?,
                _ => self.scalar()?,
            };
            if let (
                Some((Opcode::Isspacep, _)),
                Value::Reg(id, ty @ (Type::B32 | Type::U32 | Type::S32)),
            ) = (self.current, value)
            {
                value = Value::Reg(self.widened(id, ty, Type::U64, start)?, Type::U64);
            }
            let mut span = self.cursor.span_from(start);
            if self.cursor.eat(b'|') {
                let pair = [Parsed { value, span }, self.parsed_scalar()?];
                (value, span) = (Value::Pair(self.list(pair)), self.cursor.span_from(start));
            }
            if self.parsed.len() == limits::OPERANDS {
                return Err(error(span, "The instruction has too many operands"));
            }
            self.parsed.push(Parsed { value, span });
            if !self.cursor.eat(b',') {
                return Ok(());
            }
        }
    }

    fn list(&mut self, elements: impl IntoIterator<Item = Parsed>) -> List {
        let start = self.parsed_elements.len() as u32;
        self.parsed_elements.extend(elements);
        List { start, len: self.parsed_elements.len() as u32 - start }
    }

    fn vector(&mut self) -> Fallible<Value> {
        self.cursor.expect(b'{')?;
        let start = self.parsed_elements.len();
        loop {
            let element = self.parsed_scalar()?;
            if matches!(element.value, Value::Vector(_)) {
                return Err(error(element.span, "A vector cannot hold a vector"));
            }
            self.parsed_elements.push(element);
            if !self.cursor.eat(b',') {
                break;
            }
        }
        self.cursor.expect(b'}')?;
        Ok(match self.parsed_elements[start..] {
            [only] => only.value,
            ref all => Value::Vector(List { start: start as u32, len: all.len() as u32 }),
        })
    }

    pub(super) fn parsed_scalar(&mut self) -> Fallible<Parsed> {
        let start = self.cursor.start();
        Ok(Parsed { value: self.scalar()?, span: self.cursor.span_from(start) })
    }

    fn at_name(&mut self) -> bool {
        let first = self.cursor.peek();
        starts_name(first) && !(first == b'W' && { self.cursor }.eat_name("WARP_SZ"))
    }

    /// Reads an operand that opens with neither a bracket nor a brace.
    #[inline]
    fn scalar(&mut self) -> Fallible<Value> {
        let start = self.cursor.start();
        if self.at_name() {
            return match self.named_value()? {
                Value::Reg(id, ty) if self.cursor.byte(self.cursor.position) != b',' => {
                    self.register_with_offset(id, ty, start)
                }
                value => Ok(value),
            };
        }
        if let sign @ (b'!' | b'-') = self.cursor.peek() {
            self.cursor.position += 1;
            if self.at_name() {
                return self.negated(sign, start);
            }
            self.cursor.position = start as usize;
        }
        self.cursor.constant().map(Value::Constant)
    }

    /// `register+constant` is an operand too. An `add` before the instruction computes it.
    fn register_with_offset(&mut self, id: RegId, ty: Type, start: u32) -> Fallible<Value> {
        let end = self.cursor.position;
        if ty.is_float() || !matches!(ty.bits(), 16 | 32 | 64) || !self.cursor.eat(b'+') {
            self.cursor.position = end;
            return Ok(Value::Reg(id, ty));
        } else if self.parsed.is_empty() {
            return Err(error(Span::at(start), "A result cannot have an offset"));
        }
        Ok(Value::Reg(self.add_constant(id, ty, start)?, ty))
    }

    fn add_constant(&mut self, id: RegId, ty: Type, start: u32) -> Fallible<RegId> {
        let offset = Operand::Imm(self.cursor.integer()? & u64::MAX >> (64 - ty.bits()));
        self.compute(&format!("add.u{}", ty.bits()), ty, start, &[Operand::Reg(id), offset])
    }

    fn negated(&mut self, sign: u8, start: u32) -> Fallible<Value> {
        match (sign, self.named_value()?) {
            (b'!', Value::Reg(id, Type::Pred)) => Ok(Value::Not(id)),
            (b'-', Value::Reg(reg, ty)) if ty.bits() == 32 => {
                Ok(Value::Selected { reg, selector: WHOLE, negated: true })
            }
            (b'-', Value::Selected { reg, selector, .. }) => {
                Ok(Value::Selected { reg, selector, negated: true })
            }
            _ => {
                let span = self.cursor.span_from(start);
                Err(error(span, format!("This operand cannot be negated with '{}'", sign as char)))
            }
        }
    }

    /// Takes a register of a family that was used lately, if one comes next.
    #[inline]
    fn recent_register(&mut self) -> Option<Register> {
        let name = self.cursor.numbered()?;
        let register = self.names.recent(name, &mut self.function.registers)?;
        self.cursor.position = name.end;
        Some(register)
    }

    /// Reads a name with any component, selector, index or offset that belongs to it.
    #[inline]
    pub(super) fn named_value(&mut self) -> Fallible<Value> {
        let start = self.cursor.start();
        match self.recent_register() {
            Some(register) => self.register(register, start),
            None => self.other_named_value(),
        }
    }

    fn other_named_value(&mut self) -> Fallible<Value> {
        let name = self.cursor.name()?;
        let (base, ty) = match self.names.lookup(name.text, &mut self.function.registers) {
            Some(Meaning::Register(register)) => return self.register(register, name.span.start),
            Some(Meaning::Variable(id)) => (Base::Variable(id), self.module[id].ty),
            Some(Meaning::Local(id)) => (Base::Local(id), self.function[id].ty),
            Some(Meaning::Function(id)) => return Ok(Value::Function(id)),
            Some(_) => return Err(error(name.span, format!("'{}' is not a value", name.text))),
            None if name.text == "_" => return Ok(Value::Sink),
            None => return self.special(name),
        };
        if !self.cursor.eat(b'[') {
            return Ok(Value::Symbol(Address { base, offset: self.offset()? }));
        } else if self.at_name() {
            return self.indexed_element(base, ty, name.span);
        }
        let offset = self.cursor.integer()?.wrapping_mul(ty.bytes().into()) as i64;
        self.cursor.expect(b']')?;
        Ok(Value::Element(Address { base, offset }))
    }

    /// Reads the rest of `array[register+constant]`. Instructions before this one compute the address.
    #[cold]
    fn indexed_element(&mut self, base: Base, ty: Type, array: Span) -> Fallible<Value> {
        let start = self.cursor.start();
        let name = self.cursor.name()?;
        let (mut index, index_type) =
            match self.names.lookup(name.text, &mut self.function.registers) {
                Some(Meaning::Register(Register { first, ty, lanes: 1 }))
                    if !ty.is_float() && matches!(ty.bits(), 16 | 32 | 64) =>
                {
                    (first, ty)
                }
                _ => {
                    return Err(error(
                        name.span,
                        "An array index must be a constant or an integer register",
                    ));
                }
            };
        if self.cursor.eat(b'+') {
            index = self.add_constant(index, index_type, start)?;
        }
        self.cursor.expect(b']')?;
        let Some((opcode, modifiers)) = self.current else {
            return Err(error(array, "An array element cannot stand here"));
        };
        let space = match base {
            Base::Variable(id) => self.module[id].space,
            Base::Local(id) => self.function[id].space,
            Base::Absolute | Base::Reg(_) => unreachable!("an array is a variable"),
        };
        let is_address =
            matches!(opcode, Opcode::Mov | Opcode::Cvta | Opcode::Mapa | Opcode::Getctarank);
        let named = modifiers
            .space()
            .map(|named| if named == Space::SharedCluster { Space::Shared } else { named });
        if named.is_some_and(|named| named != space) {
            let message = "State space mismatch between instruction and address";
            return Err(noted(array, message, format!("the variable is in .{}", space.name())));
        }
        let bits = if is_address && modifiers.ty().bits() == 32 { 32 } else { 64 };
        let wide = if bits == 32 { Type::U32 } else { Type::U64 };
        let index = self.widened(index, index_type, wide, start)?;
        let first = [Operand::Address(Address { base, offset: 0 })];
        let first = match named {
            None if opcode != Opcode::Mov => {
                self.compute(&format!("cvta.{}.u{bits}", space.name()), wide, start, &first)?
            }
            _ => self.compute(&format!("mov.u{bits}"), wide, start, &first)?,
        };
        let terms = [Operand::Reg(index), Operand::Imm(ty.bytes().into()), Operand::Reg(first)];
        let address = self.compute(&format!("mad.lo.u{bits}"), wide, start, &terms)?;
        Ok(match is_address {
            true => Value::Reg(address, wide),
            false => Value::Memory(Address { base: Base::Reg(address), offset: 0 }),
        })
    }

    /// Adds an instruction before the current one, and gives the new register that it writes.
    fn compute(
        &mut self,
        spelling: &str,
        ty: Type,
        start: u32,
        sources: &[Operand],
    ) -> Fallible<RegId> {
        let result = allocate(&mut self.function.registers, ty, 1);
        self.insert_instruction(spelling, start, &[&[Operand::Reg(result)], sources].concat())?;
        Ok(result)
    }

    /// A narrow register as the low part of an address.
    fn widened(&mut self, id: RegId, from: Type, to: Type, start: u32) -> Fallible<RegId> {
        self.compute(
            &format!("cvt.u{}.u{}", to.bits(), from.bits()),
            to,
            start,
            &[Operand::Reg(id)],
        )
    }

    /// Reads the `+constant` after a name, or gives 0.
    #[inline]
    pub(super) fn offset(&mut self) -> Fallible<i64> {
        if self.cursor.eat(b'+') { Ok(self.cursor.integer()? as i64) } else { Ok(0) }
    }

    #[inline]
    fn register(&mut self, register: Register, start: u32) -> Fallible<Value> {
        if register.lanes == 1 && self.cursor.byte(self.cursor.position) != b'.' {
            return Ok(Value::Reg(register.first, register.ty));
        }
        self.register_parts(register, start)
    }

    fn register_parts(&mut self, register: Register, start: u32) -> Fallible<Value> {
        let Register { first, ty, lanes } = register;
        let lane = |index: u8| Value::Reg(RegId(first.0 + u32::from(index)), ty);
        let span = self.cursor.span_from(start);
        let word = self.cursor.peek_word();
        if word.is_empty() && lanes > 1 {
            let elements = (0..lanes).map(|index| Parsed { value: lane(index), span });
            return Ok(Value::Vector(self.list(elements)));
        } else if lanes > 1 {
            if let Some(index) =
                self.cursor.word(|word| component(word).filter(|&index| index < lanes))
            {
                return Ok(lane(index));
            }
        } else if ty.bits() == 32
            && let Some(selector) = self.cursor.word(selector)
        {
            return Ok(Value::Selected { reg: first, selector, negated: false });
        }
        Err(error(Span::at(self.cursor.start()), format!("This register has no part '.{word}'")))
    }

    fn special(&mut self, name: Name) -> Fallible<Value> {
        let (special, value) = if let Some(special) = SpecialReg::scalar(name.text) {
            (special, Value::Special(special))
        } else if let Some(along) = SpecialReg::vector(name.text) {
            let [x, y, z] = [Axis::X, Axis::Y, Axis::Z].map(|axis| Value::Special(along(axis)));
            let lanes = [x, y, z, Value::Constant(Constant::Unsigned(0))];
            let value = match self.cursor.word(component) {
                Some(index) => lanes[usize::from(index)],
                None => {
                    Value::Vector(self.list(lanes.map(|value| Parsed { value, span: name.span })))
                }
            };
            (along(Axis::X), value)
        } else {
            return Err(self.unknown_symbol(name));
        };
        special.since().check(&self.module, name.span, || format!("Register '{}'", name.text))?;
        Ok(value)
    }

    #[inline]
    fn memory(&mut self) -> Fallible<Value> {
        self.cursor.position += 1;
        let start = self.cursor.start();
        let address = if self.at_name() {
            match self.named_value()? {
                Value::Reg(id, ty) if matches!(ty.bits(), 32 | 64) && !ty.is_float() => {
                    Address { base: Base::Reg(id), offset: self.offset()? }
                }
                Value::Reg(id, ty) if ty.bits() == 16 && !ty.is_float() => {
                    let base = Base::Reg(self.widened(id, ty, Type::U32, start)?);
                    Address { base, offset: self.offset()? }
                }
                Value::Symbol(address) | Value::Element(address) | Value::Memory(address) => {
                    address
                }
                _ => {
                    let message = "An address must be a variable or an integer register";
                    return Err(error(self.cursor.span_from(start), message));
                }
            }
        } else {
            Address { base: Base::Absolute, offset: self.cursor.integer()? as i64 }
        };
        if self.cursor.eat(b']') {
            return Ok(Value::Memory(address));
        }
        self.group(Parsed { value: Value::Memory(address), span: self.cursor.span_from(start) })
    }

    /// Reads the rest of `[texture, sampler, coordinates]`.
    fn group(&mut self, first: Parsed) -> Fallible<Value> {
        let mut members = vec![first];
        while members.len() < 3 && self.cursor.eat(b',') {
            let start = self.cursor.start();
            let value = if self.cursor.peek() == b'{' { self.vector()? } else { self.scalar()? };
            members.push(Parsed { value, span: self.cursor.span_from(start) });
        }
        if self.cursor.peek() == b'-' {
            return Err(self.cursor.expected("`]`; a negative offset is written as in [a+-4]"));
        }
        self.cursor.expect(b']')?;
        Ok(Value::Group(self.list(members)))
    }
}

fn component(word: &str) -> Option<u8> {
    match word {
        "x" | "r" => Some(0),
        "y" | "g" => Some(1),
        "z" | "b" => Some(2),
        "w" | "a" => Some(3),
        _ => None,
    }
}

/// Reads `b0`, `h1`, `b3210` and the like.
fn selector(word: &str) -> Option<Selector> {
    let (part_bits, parts) = match word.bytes().next()? {
        b'b' => (8, 4),
        b'h' => (16, 2),
        _ => return None,
    };
    let digits = &word[1..];
    // The sources of a SIMD instruction choose among the parts of two registers.
    let in_range = digits.chars().all(|digit| digit.is_digit(2 * parts));
    let count =
        u8::try_from(digits.len()).ok().filter(|&count| in_range && u32::from(count) <= parts)?;
    Some(Selector { part_bits, count, digits: u16::from_str_radix(digits, 16).ok()? })
}
