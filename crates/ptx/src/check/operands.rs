//! Fits parsed operands to the slots of their mnemonic, and stores them in their final form.

use super::Mnemonic;
use super::slot::{Role, Slot};
use crate::constant::Constant;
use crate::diagnostic::{Fallible, error, noted};
use crate::parser::{Parsed, Value};
use crate::{
    Address, Base, Diagnostic, Flag, Function, List, LocalId, Module, Opcode, Operand, Param,
    Selector, Space, Span, SpecialReg, Type,
};

/// Checks the operands of one instruction.
pub struct Checker<'a, 's> {
    pub module: &'a Module<'s>,
    pub function: &'a mut Function<'s>,
    pub mnemonic: &'a Mnemonic,
    /// Of the mnemonic.
    pub span: Span,
    pub elements: &'a [Parsed],
}

/// Whether [`Checker::check_values`] has rules for an opcode whose operands may all be plain.
pub fn has_value_rules(opcode: Opcode) -> bool {
    opcode == Opcode::BarrierArrive || opcode as u8 >= Opcode::Mma as u8
}

impl<'a> Checker<'a, '_> {
    /// Appends to the function the operands that `parsed` stand for.
    pub fn operands(&mut self, parsed: &[Parsed]) -> Fallible<()> {
        if !self.mnemonic.opcode.is_checked() {
            for operand in parsed {
                let operand = self.as_written(operand.value);
                self.function.operands.push(operand);
            }
            return Ok(());
        }
        if self.mnemonic.opcode.takes_handle() {
            return self.texture_operands(parsed);
        }
        let slots = self.mnemonic.slots();
        let omits = parsed.len() < slots.len();
        let used = slots.iter().filter(|slot| !(omits && slot.optional));
        if used.clone().count() != parsed.len() {
            let note = format!("it takes {} operands, not {}", used.count(), parsed.len());
            return Err(self.mismatch(self.span, note));
        }
        let first = self.function.operands.len();
        for (&slot, &operand) in used.zip(parsed) {
            let operand = self.fit(slot, operand)?;
            self.function.operands.push(operand);
        }
        self.check_values(parsed, &self.function.operands[first..])
    }

    #[cold]
    pub(super) fn mismatch(&self, span: Span, note: impl Into<String>) -> Box<Diagnostic> {
        let name = self.mnemonic.opcode.name();
        noted(span, format!("Arguments mismatch for instruction '{name}'"), note)
    }

    #[cold]
    pub(super) fn unfit(&self, slot: Slot, operand: Parsed) -> Box<Diagnostic> {
        let ty = slot.ty.name();
        let wanted = match slot.role {
            Role::Memory | Role::SourceMemory => "an address in brackets".to_owned(),
            Role::Tensor => "a tensor map and coordinates, as in [map, {x, y}]".to_owned(),
            Role::Constant => "an integer constant".to_owned(),
            Role::Pair => "a result and a predicate, as in d|p".to_owned(),
            role if role.is_result() => format!("a register that fits .{ty}"),
            _ => format!("a register or a constant that fits .{ty}"),
        };
        let found = match operand.value {
            Value::Reg(_, ty) => format!("a .{} register", ty.name()),
            Value::Special(special) => format!("a .{} special register", special.ty().name()),
            Value::Constant(value) if value.integer().is_some() => "an integer".to_owned(),
            Value::Constant(_) => "a floating-point constant".to_owned(),
            Value::Vector(list) => format!("a vector of {}", list.len),
            Value::Symbol(_) | Value::Function(_) => "a symbol".to_owned(),
            _ => return self.mismatch(operand.span, format!("expected {wanted}")),
        };
        self.mismatch(operand.span, format!("expected {wanted}, found {found}"))
    }

    pub(super) fn parts(&self, list: List) -> &'a [Parsed] {
        &self.elements[list.start as usize..][..list.len as usize]
    }

    pub(super) fn store(&mut self, operands: impl IntoIterator<Item = Operand>) -> List {
        let start = self.function.elements.len() as u32;
        self.function.elements.extend(operands);
        List { start, len: self.function.elements.len() as u32 - start }
    }

    #[inline]
    pub(super) fn fit(&mut self, slot: Slot, operand: Parsed) -> Fallible<Operand> {
        use Role::*;
        let lanes = self.mnemonic.modifiers.vector();
        let is_data = !slot.is_memory() && !slot.is_policy;
        match (slot.role, operand.value) {
            (Memory | SourceMemory, Value::Memory(address) | Value::Element(address)) => {
                let modifiers = self.mnemonic.modifiers;
                let space =
                    if slot.role == Memory { modifiers.space() } else { modifiers.source_space() };
                self.check_access(address, space, operand.span)?;
                Ok(Operand::Address(address))
            }
            (ResultFragment | Fragment, _) | (FragmentOrDescriptor, Value::Vector(_)) => {
                self.fragment(slot, operand)
            }
            (FragmentOrDescriptor, _) => self.scalar(Slot::new(Source, Type::U64, false), operand),
            (Tensor, _) => self.tensor(slot, operand),
            (SourceOrPredicate, Value::Reg(_, Type::Pred) | Value::Not(_)) => {
                self.scalar(Slot::new(Source, Type::Pred, false), operand)
            }
            (ResultOrSink, Value::Sink) => Ok(Operand::Sink),
            (_, Value::Vector(list)) if is_data && lanes > 1 && list.len == lanes => {
                self.vector(slot, list)
            }
            _ if is_data && lanes > 1 => {
                Err(self.mismatch(operand.span, format!("expected a vector of {lanes}")))
            }
            (MoveResult | MoveSource, Value::Vector(list)) => {
                let part = match (slot.ty.is_bits(), list.len, slot.ty.bits() / list.len) {
                    (true, 2 | 4, 8) => Type::B8,
                    (true, 2 | 4, 16) => Type::B16,
                    (true, 2 | 4, 32) => Type::B32,
                    (true, 2 | 4, 64) => Type::B64,
                    _ => return Err(self.unfit(slot, operand)),
                };
                self.vector(Slot::new(slot.role, part, false), list)
            }
            (ResultOrPair | SinkOrPair | Pair, Value::Pair(list)) => {
                let role = if slot.role == ResultOrPair { Result } else { ResultOrSink };
                let parts = self.parts(list);
                let result = self.scalar(Slot::new(role, slot.ty, false), parts[0])?;
                let predicate =
                    self.scalar(Slot::new(ResultOrSink, Type::Pred, false), parts[1])?;
                Ok(Operand::Pair(self.store([result, predicate])))
            }
            _ => self.scalar(slot, operand),
        }
    }

    #[inline]
    pub(super) fn scalar(&self, slot: Slot, operand: Parsed) -> Fallible<Operand> {
        use Role::*;
        let (role, ty) = (slot.role, slot.ty);
        let holds_address = !ty.is_float() && matches!(ty.bits(), 16 | 32 | 64);
        let fitted = match (role, operand.value) {
            (Memory | SourceMemory | Pair, _) => None,
            (_, Value::Constant(value)) if slot.takes_constants() => {
                value.to_bits(ty).map(Operand::Imm)
            }
            (Constant, _) => None,
            (_, Value::Reg(id, ty)) => slot.takes_register(ty).then_some(Operand::Reg(id)),
            (Source | MoveSource, Value::Not(id)) if ty == Type::Pred => Some(Operand::Not(id)),
            (ResultOrSink | SinkOrPair, Value::Sink) => Some(Operand::Sink),
            (MoveSource | Stored, Value::Special(special)) if self.reads(special, ty) => {
                Some(Operand::Special(special))
            }
            (MoveSource, Value::Function(id)) if holds_address => Some(Operand::Function(id)),
            (MoveSource | SourceOrSymbol, Value::Symbol(address) | Value::Element(address))
                if holds_address =>
            {
                self.check_symbol(address, operand.span)?;
                Some(Operand::Address(address))
            }
            (VideoResult | VideoSource, Value::Selected { reg, selector, negated })
                if self.allows(selector, role)
                    && (!negated || self.mnemonic.opcode == Opcode::Vmad) =>
            {
                Some(Operand::Selected { reg, selector, negated })
            }
            _ => None,
        };
        fitted.ok_or_else(|| self.unfit(slot, operand))
    }

    /// The elements need only have one width between them, which fits the slot.
    fn vector(&mut self, slot: Slot, list: List) -> Fallible<Operand> {
        let start = self.function.elements.len() as u32;
        let may_be_wider = matches!(slot.role, Role::Loaded | Role::Stored);
        let mut width = None;
        for &element in self.parts(list) {
            let fitted = match element.value {
                Value::Reg(id, ty) => {
                    let fits =
                        ty.bits() == slot.ty.bits() || (may_be_wider && slot.takes_register(ty));
                    if *width.get_or_insert(ty.bits()) != ty.bits() {
                        return Err(self.mismatch(element.span, "the elements differ in width"));
                    }
                    fits.then_some(Operand::Reg(id))
                }
                Value::Constant(value) if slot.takes_constants() => {
                    value.to_bits_loosely(slot.ty).map(Operand::Imm)
                }
                Value::Sink if slot.role.is_result() => Some(Operand::Sink),
                Value::Special(special)
                    if slot.role == Role::MoveSource && self.reads(special, slot.ty) =>
                {
                    Some(Operand::Special(special))
                }
                _ => None,
            };
            let fitted = fitted.ok_or_else(|| self.unfit(slot, element))?;
            self.function.elements.push(fitted);
        }
        Ok(Operand::Vector(List { start, len: list.len }))
    }

    /// Whether this instruction may read `special` as a `ty`.
    fn reads(&self, special: SpecialReg, ty: Type) -> bool {
        let (bits, own_bits) = (ty.bits(), special.ty().bits());
        match self.mnemonic.opcode {
            _ if ty.is_float() || self.mnemonic.modifiers.ty().is_float() => false,
            Opcode::Cvt => bits <= own_bits,
            Opcode::Mov => {
                bits == own_bits || (special.may_be_narrowed() && (16..own_bits).contains(&bits))
            }
            _ => false,
        }
    }

    /// Whether this video instruction may have `selector` on an operand.
    fn allows(&self, selector: Selector, role: Role) -> bool {
        let Selector { part_bits, count, digits } = selector;
        let parts = 32 / part_bits;
        let digit = |index: u8| (digits >> (4 * index) & 15) as u8;
        let lanes = self.mnemonic.opcode.name().bytes().last().filter(u8::is_ascii_digit);
        match lanes.map(|digit| digit - b'0') {
            None => count <= 1 && digit(0) < parts,
            Some(lanes) if role == Role::VideoSource => lanes == parts && count == parts,
            // The mask of a result names its parts in descending order.
            Some(lanes) => {
                lanes == parts
                    && digit(count - 1) < parts
                    && (1..count).all(|at| digit(at) > digit(at - 1))
            }
        }
    }

    fn space_of(&self, address: Address) -> Option<Space> {
        match address.base {
            Base::Variable(id) => Some(self.module[id].space),
            Base::Local(id) => Some(self.function[id].space),
            Base::Absolute | Base::Reg(_) => None,
        }
    }

    /// Checks that a variable is in the space that the instruction names.
    fn check_space(&self, address: Address, named: Option<Space>, span: Span) -> Fallible<()> {
        let Some(actual) = self.space_of(address) else { return Ok(()) };
        let agrees = match named {
            None => !matches!(actual, Space::Const | Space::Param),
            Some(Space::SharedCluster) => actual == Space::Shared,
            Some(named) => named == actual,
        };
        if agrees {
            return Ok(());
        }
        let name = self.mnemonic.opcode.name();
        let message =
            format!("State space mismatch between instruction and address in instruction '{name}'");
        Err(noted(span, message, format!("the variable is in .{}", actual.name())))
    }

    fn check_symbol(&self, address: Address, span: Span) -> Fallible<()> {
        match (self.mnemonic.opcode, address.base) {
            (Opcode::Mov, Base::Local(id)) if self.function[id].space == Space::Param => {
                if is_among(id, &self.function.params) || is_among(id, &self.function.returns) {
                    return Ok(());
                }
                Err(error(span, "The address of a call's .param variable cannot be taken"))
            }
            (Opcode::Mov, _) => Ok(()),
            _ => self.check_space(address, self.mnemonic.modifiers.space(), span),
        }
    }

    #[inline]
    pub(super) fn check_access(
        &self,
        address: Address,
        named: Option<Space>,
        span: Span,
    ) -> Fallible<()> {
        match address.base {
            Base::Reg(_) => return Ok(()),
            Base::Absolute if named != Some(Space::Local) => {
                return Err(error(span, "Immediate addresses allowed only for .local state space"));
            }
            _ => self.check_space(address, named, span)?,
        }
        let Base::Local(id) = address.base else { return Ok(()) };
        let name = self.function[id].name;
        match self.mnemonic.opcode {
            Opcode::St if is_among(id, &self.function.params) => {
                Err(error(span, format!("Illegal to write to function input parameter '{name}'")))
            }
            Opcode::Ld if is_among(id, &self.function.returns) => {
                Err(error(span, format!("Illegal to read function return parameter '{name}'")))
            }
            _ => Ok(()),
        }
    }

    /// The rules that concern an operand's value, or several operands at once.
    #[inline]
    fn check_values(&self, parsed: &[Parsed], operands: &[Operand]) -> Fallible<()> {
        use Opcode::*;
        let modifiers = self.mnemonic.modifiers;
        let require = |index: usize, holds: fn(u64) -> bool, rule: &str| match operands.get(index) {
            Some(&Operand::Imm(value)) if !holds(value) => {
                Err(noted(parsed[index].span, format!("Value {value} is out of range"), rule))
            }
            _ => Ok(()),
        };
        match self.mnemonic.opcode {
            opcode @ (BarrierSync | BarrierArrive | BarrierRed) => {
                let first = usize::from(opcode == BarrierRed);
                require(first, |barrier| barrier < 16, "barriers are numbered 0 to 15")?;
                if operands.len() == 2 + 2 * first {
                    require(
                        first + 1,
                        |count| count % 32 == 0,
                        "a barrier counts whole warps of 32",
                    )?;
                }
                Ok(())
            }
            Applypriority | Discard | FenceProxy => {
                require(1, |size| size == 128, "the size must be 128")
            }
            Pmevent if modifiers.has(Flag::Mask) => {
                require(0, |mask| mask < 1 << 16, "the mask has 16 bits")
            }
            Pmevent => require(0, |event| event < 16, "events are numbered 0 to 15"),
            Alloca => require(2, u64::is_power_of_two, "an alignment is a power of two"),
            Setmaxnreg => require(
                0,
                |count| (24..=256).contains(&count) && count % 8 == 0,
                "the count is a multiple of 8 from 24 to 256",
            ),
            Mov if modifiers.vector() == 1
                && matches!(operands, [Operand::Vector(_), Operand::Vector(_)]) =>
            {
                Err(self.mismatch(self.span, "a move between vectors needs .v2 or .v4"))
            }
            Vmad => {
                let [a, b, c] = [1, 2, 3]
                    .map(|i| matches!(operands[i], Operand::Selected { negated: true, .. }));
                let rule = match operands[3] {
                    Operand::Selected { selector, .. } if selector.count > 0 => {
                        "the addend takes no selector"
                    }
                    _ if modifiers.has(Flag::PlusOne) && (a || b || c) => ".po allows no negation",
                    _ if a != b && c => "either the product or the addend may be negated, not both",
                    _ => return Ok(()),
                };
                Err(self.mismatch(self.span, rule))
            }
            Vadd | Vsub | Vabsdiff | Vmin | Vmax | Vshl | Vshr | Vset => {
                let merges = matches!(operands[0], Operand::Selected { .. });
                if usize::from(merges) + usize::from(modifiers.operation().is_some()) + 3
                    == operands.len()
                {
                    return Ok(());
                }
                let rule =
                    "a fourth operand goes with either a second operation or a result selector";
                Err(self.mismatch(self.span, rule))
            }
            opcode if opcode as u8 >= Mma as u8 => self.check_tensor_values(parsed, operands),
            _ => Ok(()),
        }
    }

    /// An operand of an unchecked instruction. Lists nest at most two deep.
    fn as_written(&mut self, value: Value) -> Operand {
        match value {
            Value::Reg(id, _) => Operand::Reg(id),
            Value::Not(id) => Operand::Not(id),
            Value::Constant(Constant::Signed(value)) => Operand::Imm(value as u64),
            Value::Constant(Constant::Unsigned(value)) => Operand::Imm(value),
            Value::Constant(Constant::Single(bits)) => Operand::Imm(bits.into()),
            Value::Constant(Constant::Double(value)) => Operand::Imm(value.to_bits()),
            Value::Special(special) => Operand::Special(special),
            Value::Sink => Operand::Sink,
            Value::Memory(address) | Value::Symbol(address) | Value::Element(address) => {
                Operand::Address(address)
            }
            Value::Function(id) => Operand::Function(id),
            Value::Selected { reg, selector, negated } => {
                Operand::Selected { reg, selector, negated }
            }
            Value::Vector(list) => Operand::Vector(self.list_as_written(list)),
            Value::Pair(list) => Operand::Pair(self.list_as_written(list)),
            Value::Group(list) => Operand::List(self.list_as_written(list)),
        }
    }

    fn list_as_written(&mut self, list: List) -> List {
        let operands: Vec<_> =
            self.parts(list).iter().map(|part| self.as_written(part.value)).collect();
        self.store(operands)
    }
}

/// The variables of a parameter list have consecutive numbers.
fn is_among(id: LocalId, params: &[Param]) -> bool {
    let mut locals = params.iter().filter_map(|param| match param {
        Param::Local(local) => Some(*local),
        Param::Reg(_) => None,
    });
    locals.next().is_some_and(|first| (first..=locals.next_back().unwrap_or(first)).contains(&id))
}
