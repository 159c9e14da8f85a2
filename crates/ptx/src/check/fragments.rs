//! The operands that only tensor and asynchronous instructions have, and the rules on their values.

use super::Checker;
use super::slot::{Role, Slot};
use crate::diagnostic::{Fallible, noted};
use crate::parser::{Parsed, Value};
use crate::{CacheOp, Flag, List, Matrix, Mode, Opcode, Operand, Space, Type};

impl Checker<'_, '_> {
    /// Exactly `slot.count` registers or constants, stored as a vector even if there is one.
    pub(super) fn fragment(&mut self, slot: Slot, operand: Parsed) -> Fallible<Operand> {
        let alone = [operand];
        let elements = match operand.value {
            Value::Vector(list) => self.parts(list),
            _ => &alone,
        };
        if elements.len() != usize::from(slot.count) {
            let note = format!("expected a vector of {}, not {}", slot.count, elements.len());
            return Err(self.mismatch(operand.span, note));
        }
        if elements.iter().all(|element| matches!(element.value, Value::Sink)) {
            return Err(self.unfit(slot, operand));
        }
        // As in other vectors, an untyped register lets its neighbours be of any type.
        let untyped =
            elements.iter().any(|it| matches!(it.value, Value::Reg(_, ty) if ty.is_bits()));
        let start = self.function.elements.len() as u32;
        for &element in elements {
            let fitted = match element.value {
                Value::Reg(id, ty) => {
                    let fits = slot.takes_register(ty) || (untyped && ty.bits() == slot.ty.bits());
                    fits.then_some(Operand::Reg(id))
                }
                Value::Constant(value) if slot.takes_constants() => {
                    let raw = || {
                        value
                            .to_bits(Type::B32)
                            .filter(|&bits| bits == 0 || (untyped && slot.ty.bits() == 32))
                    };
                    value.to_bits_loosely(slot.ty).or_else(raw).map(Operand::Imm)
                }
                Value::Sink if slot.role.is_result() => Some(Operand::Sink),
                _ => None,
            };
            let fitted = fitted.ok_or_else(|| self.unfit(slot, element))?;
            self.function.elements.push(fitted);
        }
        Ok(Operand::Vector(List { start, len: slot.count.into() }))
    }

    /// `[map, {coordinates}]`.
    pub(super) fn tensor(&mut self, slot: Slot, operand: Parsed) -> Fallible<Operand> {
        let Value::Group(list) = operand.value else { return Err(self.unfit(slot, operand)) };
        let &[Parsed { value: Value::Memory(map), .. }, coordinates] = self.parts(list) else {
            return Err(self.unfit(slot, operand));
        };
        self.check_access(map, Some(Space::Global), operand.span)?;
        let coordinates = self.fragment(slot.with_role(Role::Fragment), coordinates)?;
        Ok(Operand::List(self.store([Operand::Address(map), coordinates])))
    }

    pub(super) fn check_tensor_values(
        &self,
        parsed: &[Parsed],
        operands: &[Operand],
    ) -> Fallible<()> {
        use Opcode::*;
        let modifiers = self.mnemonic.modifiers;
        let require = |index: usize, holds: &dyn Fn(i32) -> bool, rule: &str| match operands[index]
        {
            Operand::Imm(value) if !holds(value as i32) => {
                let message = format!("Value {} is out of range", value as i32);
                Err(noted(parsed[index].span, message, rule))
            }
            _ => Ok(()),
        };
        let below = |index: usize, end: u32, what: &str| {
            require(index, &|value| (value as u32) < end, &format!("{what} is 0 to {}", end - 1))
        };
        let bulk_size = |index| {
            require(
                index,
                &|size| (0..1 << 20).contains(&size) && size % 16 == 0,
                "the size is a multiple of 16 below 1 MiB",
            )
        };
        match self.mnemonic.opcode {
            Mma if modifiers.has(Flag::Sparse) => below(5, self.selectors(), "the selector"),
            WgmmaMma => {
                let mut scale_d = 3;
                if modifiers.has(Flag::Sparse) {
                    below(4, self.selectors(), "the selector")?;
                    scale_d = 5;
                }
                if let Value::Constant(value) = parsed[scale_d].value
                    && !matches!(value.integer(), Some(0 | 1))
                {
                    return Err(self.mismatch(parsed[scale_d].span, "the scale of D is 0 or 1"));
                }
                let ty = modifiers.element_type(Matrix::A);
                let transposes = match operands[1] {
                    _ if ty.bits() != 16 => 0,
                    Operand::Vector(_) => 1,
                    _ => 2,
                };
                let signs = if ty.is_float() { 2 } else { 0 };
                let (first_transpose, count) = (scale_d + 1 + signs, operands.len());
                if count != first_transpose + transposes {
                    let note = "A has a transpose operand only when it comes from a descriptor";
                    return Err(self.mismatch(self.span, note));
                }
                for index in scale_d + 1..first_transpose {
                    require(index, &|scale| scale == 1 || scale == -1, "a scale is 1 or -1")?;
                }
                (first_transpose..count).try_for_each(|index| below(index, 2, "a transpose"))
            }
            CpAsync => {
                match modifiers.cache() {
                    Some(CacheOp::Cg) => require(2, &|size| size == 16, ".cg copies 16 bytes")?,
                    _ => require(2, &|size| matches!(size, 4 | 8 | 16), "the size is 4, 8 or 16")?,
                }
                match operands[2] {
                    Operand::Imm(size)
                        if operands.len() == 4 + usize::from(modifiers.has(Flag::CacheHint)) =>
                    {
                        below(3, size as u32 + 1, "the size of the source")
                    }
                    _ => Ok(()),
                }
            }
            CpAsyncWaitGroup | CpAsyncBulkWaitGroup | WgmmaWaitGroup => {
                require(0, &|groups| groups >= 0, "a count of groups is not negative")
            }
            CpAsyncBulk | CpReduceAsyncBulk => bulk_size(2),
            CpAsyncBulkPrefetch => bulk_size(1),
            MbarrierArrive | MbarrierArriveDrop => {
                if modifiers.space() == Some(Space::SharedCluster) && operands[0] != Operand::Sink {
                    let note = "a barrier in another block gives no state: write _";
                    return Err(self.mismatch(parsed[0].span, note));
                }
                if operands.len() == 3 && !modifiers.has(Flag::ExpectTx) {
                    require(2, &|count| count > 0, "a count is positive")
                } else {
                    Ok(())
                }
            }
            MbarrierTestWait | MbarrierTryWait if modifiers.has(Flag::Parity) => {
                below(2, 2, "a parity")
            }
            TensormapCpFenceproxy => require(2, &|size| size == 128, "the size must be 128"),
            TensormapReplace => match modifiers.mode() {
                Some(Mode::Elemtype) => below(1, 13, "the type"),
                Some(Mode::InterleaveLayout) => below(1, 3, "the layout"),
                Some(Mode::SwizzleMode) => below(1, 4, "the mode"),
                Some(Mode::FillMode) => below(1, 2, "the mode"),
                Some(Mode::Rank) => below(1, 5, "the rank less one"),
                _ if operands.len() == 3 => below(1, 5, "the dimension"),
                _ => Ok(()),
            },
            _ => Ok(()),
        }
    }

    /// How many ways there are to choose the threads of each four that give sparsity metadata.
    fn selectors(&self) -> u32 {
        let modifiers = self.mnemonic.modifiers;
        // The columns of two rows that one thread's 32 bits describe.
        let columns = match modifiers.element_type(Matrix::A) {
            Type::Tf32 => 8,
            Type::U4 | Type::S4 => 32,
            _ => 16,
        };
        4 * columns / modifiers.shape().k
    }
}
