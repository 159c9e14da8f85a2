//! The statements of a function: blocks, declarations, labels and instructions.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::{Parser, Value};
use crate::check::{Checker, Mnemonic, Slot};
use crate::constant::Constant;
use crate::cursor::{Cursor, Name, starts_name, text};
use crate::diagnostic::{Fallible, error, fatal};
use crate::names::{Meaning, Names, allocate};
use crate::{
    Address, Base, FuncId, Instruction, Label, LabelId, Linkage, List, Opcode, Operand, Pragma,
    Space, Span, Type, limits,
};

/// What is known of the current function besides its code.
#[derive(Default)]
pub(super) struct Body<'s> {
    pub owner: Option<FuncId>,
    /// The enclosing block of each block. The outermost, 0, is its own.
    parents: Vec<u32>,
    block: u32,
    labels: FxHashMap<(u32, &'s str), LabelId>,
    /// Labels may be used before they are defined, so uses are resolved at the function's end.
    uses: Vec<LabelUse<'s>>,
}

struct LabelUse<'s> {
    name: Name<'s>,
    block: u32,
    in_table: bool,
    /// Into the function's elements if `in_table`, and otherwise its operands.
    index: usize,
}

impl<'s> Parser<'s> {
    /// Reads from `{` to `}`, and closes the scope that holds the parameters.
    pub(super) fn body(&mut self, owner: FuncId) -> Fallible<()> {
        self.body = Body { owner: Some(owner), parents: vec![0], ..Body::default() };
        self.cursor.expect(b'{')?;
        let mut depth = 1;
        while depth > 0 {
            match self.cursor.peek() {
                b'{' if depth == limits::BLOCK_DEPTH => {
                    let span = Span::at(self.cursor.start());
                    return Err(fatal(span, format!("Blocks are nested more than {depth} deep")));
                }
                b'{' => {
                    self.cursor.position += 1;
                    self.names.open_scope();
                    self.body.parents.push(self.body.block);
                    self.body.block = self.body.parents.len() as u32 - 1;
                    depth += 1;
                }
                b'}' => {
                    self.cursor.position += 1;
                    self.names.close_scope();
                    self.body.block = self.body.parents[self.body.block as usize];
                    depth -= 1;
                }
                b'.' => self.declaration()?,
                _ => {
                    let start = self.cursor.position;
                    if let Err(problem) = self.statement() {
                        self.report(problem)?;
                        self.cursor.position = start;
                        self.cursor.skip_statement();
                    }
                }
            }
        }
        self.body.owner = None;
        self.resolve_labels()
    }

    fn declaration(&mut self) -> Fallible<()> {
        let (before, word) = (self.cursor, self.cursor.peek_word());
        self.cursor.skip_word(word);
        match (word, Space::from_name(word)) {
            ("loc", _) => self.location(),
            ("reg", _) => self.registers(),
            ("file", _) => self.file(),
            ("pragma", _) => self.pragma(|parser, text| {
                let position = Some(parser.function.instructions.len() as u32);
                parser.function.pragmas.push(Pragma { text, position });
            }),
            (_, Some(space)) => self.variables(space, Linkage::Internal),
            _ => {
                self.cursor = before;
                Err(self.cursor.expected("a declaration or an instruction"))
            }
        }
    }

    /// Reads a label or an instruction.
    #[inline]
    fn statement(&mut self) -> Fallible<()> {
        let guard = if self.cursor.eat(b'@') { self.guard()? } else { Instruction::NO_GUARD };
        if !starts_name(self.cursor.peek()) {
            return Err(self.cursor.expected("an instruction"));
        }
        let offset = self.cursor.position as u32;
        let spelling = self.cursor.mnemonic();
        let span = self.cursor.span_from(offset);
        let index = match self.cursor.peek() {
            b':' if guard == Instruction::NO_GUARD && !spelling.contains(&b'.') => {
                self.cursor.position += 1;
                return self.label(Name { text: text(spelling), span });
            }
            b'.' => self.spaced_mnemonic(spelling, span)?,
            _ => self.mnemonics.find(spelling, span, &self.module)?,
        };
        let Mnemonic { opcode, modifiers, .. } = self.mnemonics[index];
        let first_operand = self.function.operands.len() as u32;
        match opcode {
            Opcode::Bra => self.label_use(false)?,
            Opcode::BrxIdx => self.indexed_branch()?,
            Opcode::Call => self.call()?,
            _ if self.plain_operands(index) => {}
            _ => return self.any_operands(index, span, guard),
        }
        self.cursor.expect(b';')?;
        let operand_count = (self.function.operands.len() as u32 - first_operand) as u8;
        self.function.instructions.push(Instruction {
            opcode,
            modifiers,
            offset,
            guard,
            first_operand,
            operand_count,
        });
        Ok(())
    }

    /// The short way through the commonest instructions, whose operands are all well-typed numbered
    /// registers, constants and register addresses. On anything else it takes nothing and gives false.
    #[inline]
    fn plain_operands(&mut self, mnemonic: usize) -> bool {
        let Some(slots) = self.mnemonics[mnemonic].plain_slots() else { return false };
        // A copy of the cursor can stay in machine registers.
        let (mut cursor, function) = (self.cursor, &mut self.function);
        let first = function.operands.len();
        for (index, &slot) in slots.iter().enumerate() {
            let Some(operand) =
                plain_operand(&mut cursor, slot, &mut self.names, &mut function.registers)
            else {
                break;
            };
            function.operands.push(operand);
            if index + 1 == slots.len() && cursor.peek() == b';' {
                self.cursor.position = cursor.position;
                return true;
            } else if !cursor.eat(b',') {
                break;
            }
        }
        function.operands.truncate(first);
        false
    }

    /// Reads the rest of an instruction whatever its operands, and says what is wrong with them.
    fn any_operands(&mut self, index: usize, span: Span, guard: u32) -> Fallible<()> {
        self.current = Some((self.mnemonics[index].opcode, self.mnemonics[index].modifiers));
        let operands = self.operands();
        self.current = None;
        operands?;
        self.cursor.expect(b';')?;
        let mnemonic = &self.mnemonics[index];
        let first_operand = self.function.operands.len() as u32;
        let (module, elements) = (&self.module, &self.parsed_elements);
        Checker { module, function: &mut self.function, mnemonic, span, elements }
            .operands(&self.parsed)?;
        self.function.instructions.push(Instruction {
            opcode: mnemonic.opcode,
            modifiers: mnemonic.modifiers,
            offset: span.start,
            guard,
            first_operand,
            operand_count: (self.function.operands.len() as u32 - first_operand) as u8,
        });
        Ok(())
    }

    /// White space may come before any modifier.
    #[cold]
    fn spaced_mnemonic(&mut self, first: &[u8], span: Span) -> Fallible<usize> {
        let mut spelling = first.to_vec();
        while self.cursor.peek() == b'.' {
            spelling.extend_from_slice(self.cursor.mnemonic());
        }
        self.mnemonics.find(&spelling, span, &self.module)
    }

    fn guard(&mut self) -> Fallible<u32> {
        let negated = if self.cursor.eat(b'!') { Instruction::NEGATED } else { 0 };
        let start = self.cursor.start();
        match self.named_value()? {
            Value::Reg(id, Type::Pred) => Ok(id.0 | negated),
            Value::Special(special) if special.ty() == Type::Pred => {
                let copy = Operand::Reg(allocate(&mut self.function.registers, Type::Pred, 1));
                self.insert_instruction("mov.pred", start, &[copy, Operand::Special(special)])?;
                Ok((self.function.registers.len() as u32 - 1) | negated)
            }
            _ => Err(error(self.cursor.span_from(start), "A guard must be a predicate register")),
        }
    }

    /// Adds an instruction that computes an unusual operand, so that later stages need not know it.
    pub(super) fn insert_instruction(
        &mut self,
        spelling: &str,
        offset: u32,
        operands: &[Operand],
    ) -> Fallible<()> {
        let index = self.mnemonics.find(spelling.as_bytes(), Span::at(offset), &self.module)?;
        self.function.instructions.push(Instruction {
            opcode: self.mnemonics[index].opcode,
            modifiers: self.mnemonics[index].modifiers,
            offset,
            guard: Instruction::NO_GUARD,
            first_operand: self.function.operands.len() as u32,
            operand_count: operands.len() as u8,
        });
        self.function.operands.extend_from_slice(operands);
        Ok(())
    }

    /// Reads what follows `name:`.
    fn label(&mut self, name: Name<'s>) -> Fallible<()> {
        let meaning = if self.cursor.eat_word("callprototype") {
            Meaning::Prototype(self.prototype()?)
        } else if self.cursor.eat_word("branchtargets") {
            Meaning::BranchTargets(self.table(|parser| parser.label_use(true))?)
        } else if self.cursor.eat_word("calltargets") {
            Meaning::CallTargets(self.table(|parser| {
                let (_, id) = parser.function_name()?;
                parser.function.elements.push(Operand::Function(id));
                Ok(())
            })?)
        } else {
            let Entry::Vacant(entry) = self.body.labels.entry((self.body.block, name.text)) else {
                let message = format!("Duplicate definition of label '{}'", name.text);
                return self.report(error(name.span, message));
            };
            entry.insert(LabelId(self.function.labels.len() as u32));
            let position = self.function.instructions.len() as u32;
            self.function.labels.push(Label { name: name.text, position, is_target: false });
            return Ok(());
        };
        self.declare(name, meaning)
    }

    fn table(&mut self, entry: fn(&mut Self) -> Fallible<()>) -> Fallible<List> {
        let start = self.function.elements.len() as u32;
        entry(self)?;
        while self.cursor.eat(b',') {
            entry(self)?;
        }
        self.cursor.expect(b';')?;
        Ok(List { start, len: self.function.elements.len() as u32 - start })
    }

    fn label_use(&mut self, in_table: bool) -> Fallible<()> {
        let name = self.cursor.name()?;
        let list = if in_table { &mut self.function.elements } else { &mut self.function.operands };
        self.body.uses.push(LabelUse { name, block: self.body.block, in_table, index: list.len() });
        list.push(Operand::Sink);
        Ok(())
    }

    fn indexed_branch(&mut self) -> Fallible<()> {
        let start = self.cursor.start();
        let index = match starts_name(self.cursor.peek()).then(|| self.named_value()).transpose()? {
            None => Operand::Imm(self.cursor.integer()? & u64::from(u32::MAX)),
            Some(Value::Reg(id, Type::B32 | Type::U32 | Type::S32)) => Operand::Reg(id),
            Some(_) => {
                let span = self.cursor.span_from(start);
                return Err(error(span, "The index of 'brx.idx' must be a 32-bit integer"));
            }
        };
        self.cursor.expect(b',')?;
        let name = self.cursor.name()?;
        let Meaning::BranchTargets(table) = self.lookup(name)? else {
            return Err(error(name.span, format!("'{}' is not a .branchtargets list", name.text)));
        };
        self.function.operands.extend([index, Operand::List(table)]);
        Ok(())
    }

    fn resolve_labels(&mut self) -> Fallible<()> {
        for LabelUse { name, mut block, in_table, index } in std::mem::take(&mut self.body.uses) {
            let found = loop {
                match self.body.labels.get(&(block, name.text)) {
                    None if block != 0 => block = self.body.parents[block as usize],
                    found => break found.copied(),
                }
            };
            let Some(id) = found else {
                self.report(error(name.span, format!("Unknown label '{}'", name.text)))?;
                continue;
            };
            let function = &mut self.function;
            function.labels[id.index()].is_target = true;
            let list = if in_table { &mut function.elements } else { &mut function.operands };
            list[index] = Operand::Label(id);
        }
        Ok(())
    }
}

#[inline(always)]
fn plain_operand(
    cursor: &mut Cursor,
    slot: Slot,
    names: &mut Names,
    registers: &mut Vec<Type>,
) -> Option<Operand> {
    if slot.is_memory() && !cursor.eat(b'[') {
        return None;
    }
    if !starts_name(cursor.peek()) {
        let value = slot.takes_constants().then(|| plain_constant(cursor))??;
        return value.to_bits(slot.ty).map(Operand::Imm);
    }
    let name = cursor.numbered()?;
    let register = names.recent(name, registers)?;
    cursor.position = name.end;
    if register.lanes != 1 || !slot.takes_register(register.ty) {
        return None;
    } else if !slot.is_memory() {
        return Some(Operand::Reg(register.first));
    }
    let offset = if cursor.eat(b'+') { plain_constant(cursor)?.integer()? as i64 } else { 0 };
    cursor
        .eat(b']')
        .then_some(Operand::Address(Address { base: Base::Reg(register.first), offset }))
}

#[inline(always)]
fn plain_constant(cursor: &mut Cursor) -> Option<Constant> {
    let mut reader = *cursor;
    let value = reader.signed_literal();
    cursor.position = reader.position;
    value
}
