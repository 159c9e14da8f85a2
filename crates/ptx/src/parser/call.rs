//! The operands of `call`, checked against the callee's signature.

use super::function::Formal;
use super::{Parsed, Parser, Value};
use crate::check::register_fits;
use crate::diagnostic::{Fallible, error, fatal, noted};
use crate::names::Meaning;
use crate::{Address, Base, FuncId, List, Operand, Space, Span, Symbol, limits};

impl Parser<'_> {
    pub(super) fn call(&mut self) -> Fallible<()> {
        self.parsed.clear();
        self.parsed_elements.clear();
        let mut results = Vec::new();
        if self.cursor.peek() == b'(' {
            results = self.call_list()?;
            self.cursor.expect(b',')?;
        }
        let callee = self.parsed_scalar()?;
        let mut arguments = Vec::new();
        let mut more = self.cursor.eat(b',');
        if more && self.cursor.peek() == b'(' {
            arguments = self.call_list()?;
            more = self.cursor.eat(b',');
        }
        let (target, model, candidates) = match callee.value {
            Value::Function(id) if !more && !self.module[id].is_kernel => {
                (Operand::Function(id), id, None)
            }
            Value::Reg(id, ty) if more && matches!(ty.bits(), 32 | 64) && !ty.is_float() => {
                let (model, candidates) = self.call_candidates()?;
                (Operand::Reg(id), model, Some(candidates))
            }
            _ => {
                let note = "call a .func, or a register with a prototype or a list of targets";
                return Err(noted(callee.span, "Illegal call target", note));
            }
        };
        let signature = self.signatures[model.index()].clone();
        let results = self.bind(&results, &signature.returns, callee.span, "results")?;
        let arguments = self.bind(&arguments, &signature.params, callee.span, "arguments")?;
        self.function.operands.extend([Operand::List(results), target, Operand::List(arguments)]);
        self.function.operands.extend(candidates);
        Ok(())
    }

    /// Reads a list in parentheses, with vector registers spread out.
    fn call_list(&mut self) -> Fallible<Vec<Parsed>> {
        self.cursor.expect(b'(')?;
        let mut list = Vec::new();
        while self.cursor.peek() != b')' && (list.is_empty() || self.cursor.eat(b',')) {
            match self.parsed_scalar()? {
                Parsed { value: Value::Vector(lanes), .. } => {
                    list.extend_from_slice(&self.parsed_elements[lanes.start as usize..]);
                }
                scalar => list.push(scalar),
            }
        }
        self.cursor.expect(b')')?;
        Ok(list)
    }

    /// Reads the last operand of an indirect call, and also gives a function with its signature.
    fn call_candidates(&mut self) -> Fallible<(FuncId, Operand)> {
        let name = self.cursor.name()?;
        let list = match self.lookup(name)? {
            Meaning::Prototype(id) => return Ok((id, Operand::Function(id))),
            Meaning::CallTargets(list) => list,
            Meaning::Variable(table) => {
                let (elements, table) = (&mut self.function.elements, &self.module[table]);
                let start = elements.len() as u32;
                for relocation in table.initializer.iter().flat_map(|values| &values.relocations) {
                    if let Symbol::Function(id) = relocation.symbol {
                        elements.push(Operand::Function(id));
                    }
                }
                self.call_table_entries +=
                    table.initializer.as_ref().map_or(0, |values| values.relocations.len());
                if self.call_table_entries > limits::CALL_TABLE_ENTRIES {
                    return Err(fatal(
                        name.span,
                        "Indirect calls name too many targets; give them a prototype",
                    ));
                }
                List { start, len: elements.len() as u32 - start }
            }
            _ => List::default(),
        };
        match self.function.elements(list) {
            &[Operand::Function(first), ..] => Ok((first, Operand::List(list))),
            _ => {
                let message =
                    format!("'{}' is neither a prototype nor a list of functions", name.text);
                Err(error(name.span, message))
            }
        }
    }

    fn bind(
        &mut self,
        actuals: &[Parsed],
        formals: &[Formal],
        callee: Span,
        what: &str,
    ) -> Fallible<List> {
        let omits_variadic = actuals.len() + 1 == formals.len() && formals[actuals.len()].size == 0;
        if actuals.len() != formals.len() && !omits_variadic {
            let note = format!(
                "{what}: the callee has {}, and the call has {}",
                formals.len(),
                actuals.len()
            );
            return Err(noted(callee, "Call has wrong number of parameters", note));
        }
        let start = self.function.elements.len() as u32;
        for (actual, formal) in actuals.iter().zip(formals) {
            let operand =
                self.actual(actual.value, *formal, what == "results").ok_or_else(|| {
                    let (ty, size) = (formal.ty.name(), formal.size);
                    let note = format!("the parameter has type .{ty} and size {size}");
                    noted(actual.span, "Type of argument does not match formal parameter", note)
                })?;
            self.function.elements.push(operand);
        }
        Ok(List { start, len: actuals.len() as u32 })
    }

    fn actual(&self, value: Value, formal: Formal, is_result: bool) -> Option<Operand> {
        let is_scalar = !formal.is_array && formal.size == u64::from(formal.ty.bytes());
        match value {
            Value::Sink if is_result => Some(Operand::Sink),
            Value::Reg(id, ty) if is_scalar && register_fits(ty, formal.ty) => {
                Some(Operand::Reg(id))
            }
            Value::Constant(value) if is_scalar && !is_result => {
                value.to_bits_loosely(formal.ty).map(Operand::Imm)
            }
            Value::Symbol(address @ Address { base: Base::Local(id), offset: 0 }) => {
                let local = &self.function[id];
                let fits = local.size == formal.size || formal.size == 0;
                (local.space == Space::Param && fits).then_some(Operand::Address(address))
            }
            _ => None,
        }
    }
}
