//! Debug information: `.file`, `.loc` and the DWARF in `.section` blocks.

use super::Parser;
use crate::cursor::starts_name;
use crate::diagnostic::{Fallible, error};
use crate::{Location, SourceFile, SourcePoint, Type};

impl Parser<'_> {
    pub(super) fn file(&mut self) -> Fallible<()> {
        let start = self.cursor.start();
        let index = self.cursor.u32_literal()?;
        if !self.file_indices.insert(index) {
            let span = self.cursor.span_from(start);
            self.report(error(span, format!("Duplicate file index #{index}")))?;
        }
        let mut file = SourceFile { index, path: self.cursor.string()?, timestamp: 0, size: 0 };
        if self.cursor.eat(b',') {
            file.timestamp = self.cursor.integer_literal()?;
            if self.cursor.eat(b',') {
                file.size = self.cursor.integer_literal()?;
            }
        }
        self.module.files.push(file);
        Ok(())
    }

    pub(super) fn location(&mut self) -> Fallible<()> {
        let point = self.source_point()?;
        let mut inlined = None;
        if self.cursor.eat(b',') {
            if !self.cursor.eat_name("function_name") {
                return Err(self.cursor.expected("`function_name`"));
            }
            let label = match self.cursor.peek_word() {
                "" => self.cursor.name()?.text,
                section => {
                    self.cursor.skip_word(section);
                    section
                }
            };
            if self.cursor.eat(b'+') {
                self.cursor.integer_literal()?;
            }
            self.cursor.expect(b',')?;
            if !self.cursor.eat_name("inlined_at") {
                return Err(self.cursor.expected("`inlined_at`"));
            }
            inlined = Some((label, self.source_point()?));
        }
        let position = self.function.instructions.len() as u32;
        self.function.locations.push(Location { position, point, inlined });
        Ok(())
    }

    fn source_point(&mut self) -> Fallible<SourcePoint> {
        let cursor = &mut self.cursor;
        Ok(SourcePoint {
            file: cursor.u32_literal()?,
            line: cursor.u32_literal()?,
            column: cursor.u32_literal()?,
        })
    }

    /// Checks a section's syntax and ranges. Its contents are not kept.
    pub(super) fn section(&mut self) -> Fallible<()> {
        if self.cursor.word(|name| (!name.is_empty()).then_some(())).is_none() {
            return Err(self.cursor.expected("a section name"));
        }
        self.cursor.expect(b'{')?;
        while !self.cursor.eat(b'}') {
            let data_type =
                |word: &str| Type::from_name(word).filter(|ty| ty.is_bits() && ty.bits() <= 64);
            if let Some(ty) = self.cursor.word(data_type) {
                self.section_value(ty)?;
                while self.cursor.eat(b',') {
                    self.section_value(ty)?;
                }
            } else if starts_name(self.cursor.peek()) {
                self.cursor.name()?;
                self.cursor.expect(b':')?;
            } else {
                return Err(self.cursor.expected("`.b8`, `.b16`, `.b32`, `.b64`, a label or `}`"));
            }
        }
        Ok(())
    }

    /// A number, `symbol`, `symbol+number` or `label-label`.
    fn section_value(&mut self, ty: Type) -> Fallible<()> {
        let start = self.cursor.start();
        let negative = self.cursor.eat(b'-');
        if negative || self.cursor.peek().is_ascii_digit() {
            let value = self.cursor.integer_literal()?;
            let largest =
                if negative { 1 << (ty.bits() - 1) } else { u64::MAX >> (64 - ty.bits()) };
            if value > largest {
                let message = format!("Value out of range for type .{}", ty.name());
                self.report(error(self.cursor.span_from(start), message))?;
            }
            return Ok(());
        }
        if self.cursor.word(|section| (!section.is_empty()).then_some(())).is_none() {
            self.cursor.name()?;
        }
        if self.cursor.eat(b'+') {
            self.cursor.integer()?;
        } else if self.cursor.eat(b'-') {
            self.cursor.name()?;
        }
        Ok(())
    }
}
