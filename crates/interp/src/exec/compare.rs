//! Comparisons and selections.

use std::cmp::Ordering;

use ptx::{Compare, Flag, Opcode, Operation, Type};

use super::{Step, number};
use crate::error::Result;
use crate::format::Format;
use crate::thread::low;

/// `order` is `None` if either side is a NaN.
pub(super) fn holds(compare: Option<Compare>, order: Option<Ordering>) -> bool {
    use Compare::*;
    match (compare.unwrap_or(Eq), order) {
        (compare, None) => matches!(compare, Equ | Neu | Ltu | Leu | Gtu | Geu | Nan),
        (Eq | Equ, Some(order)) => order.is_eq(),
        (Ne | Neu, Some(order)) => order.is_ne(),
        (Lt | Ltu, Some(order)) => order.is_lt(),
        (Le | Leu, Some(order)) => order.is_le(),
        (Gt | Gtu, Some(order)) => order.is_gt(),
        (Ge | Geu, Some(order)) => order.is_ge(),
        (compare, Some(_)) => compare == Num,
    }
}

pub(super) fn combine(operation: Option<Operation>, truth: bool, predicate: u128) -> bool {
    match operation {
        Some(Operation::And) => truth && predicate != 0,
        Some(Operation::Or) => truth || predicate != 0,
        Some(Operation::Xor) => truth != (predicate != 0),
        _ => truth,
    }
}

fn is_pair(ty: Type) -> bool {
    matches!(ty, Type::F16x2 | Type::Bf16x2)
}

impl Step<'_, '_, '_> {
    fn order(&self, ty: Type, a: u128, b: u128, index: u32) -> Option<Ordering> {
        if !ty.is_float() {
            return Some(number(a, ty).cmp(&number(b, ty)));
        }
        let (format, flushes) = (Format::of(ty), self.modifiers.has(Flag::Ftz));
        let [a, b] = [a, b].map(|x| format.value(format.flush(format.element(x, index), flushes)));
        a.partial_cmp(&b)
    }

    /// The outcome, and that for the upper halves or else for the opposite comparison.
    fn outcomes(&self, ty: Type) -> Result<[bool; 2]> {
        let [a, b, predicate] = self.sources()?;
        let test = |index| holds(self.modifiers.compare(), self.order(ty, a, b, index));
        let first = test(0);
        let second = if is_pair(ty) { test(1) } else { !first };
        Ok([first, second].map(|truth| combine(self.modifiers.operation(), truth, predicate)))
    }

    pub(super) fn setp(&mut self) -> Result {
        let [first, second] = self.outcomes(self.modifiers.ty())?;
        self.thread.frame.assign(self.operands[0], first.into(), second);
        Ok(())
    }

    pub(super) fn set(&self) -> Result<u128> {
        let (ty, source) = (self.modifiers.ty(), self.modifiers.source_type());
        let truth = if ty.is_float() { Format::of(ty).nearest(1.0).into() } else { u128::MAX };
        let [first, second] = self.outcomes(source)?.map(|holds| if holds { truth } else { 0 });
        Ok(if is_pair(source) { low(first, 16) | second << 16 } else { first })
    }

    pub(super) fn select(&self) -> Result<u128> {
        let [a, b, c] = self.sources()?;
        let takes_first = match self.opcode {
            Opcode::Selp => c != 0,
            _ => self.order(self.modifiers.source_type(), c, 0, 0).is_some_and(Ordering::is_ge),
        };
        Ok(if takes_first { a } else { b })
    }
}
