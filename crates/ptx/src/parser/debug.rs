//! Debug information: `.file`, `.loc` and the DWARF in `.section` blocks.

use super::Parser;
use crate::cursor::starts_name;
use crate::diagnostic::{Fallible, error};
use crate::{Inlined, Location, SourceFile, SourcePoint, Type};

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
            let offset = if self.cursor.eat(b'+') { self.cursor.integer_literal()? } else { 0 };
            self.cursor.expect(b',')?;
            if !self.cursor.eat_name("inlined_at") {
                return Err(self.cursor.expected("`inlined_at`"));
            }
            inlined = Some(Inlined { label, offset, at: self.source_point()? });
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

    /// Checks a section's syntax and ranges. Only the contents of `.debug_str` are kept.
    pub(super) fn section(&mut self) -> Fallible<()> {
        let named = |name: &str| (!name.is_empty()).then_some(name == "debug_str");
        let Some(is_kept) = self.cursor.word(named) else {
            return Err(self.cursor.expected("a section name"));
        };
        self.cursor.expect(b'{')?;
        while !self.cursor.eat(b'}') {
            let data_type =
                |word: &str| Type::from_name(word).filter(|ty| ty.is_bits() && ty.bits() <= 64);
            if let Some(ty) = self.cursor.word(data_type) {
                loop {
                    let value = self.section_value(ty)?.to_le_bytes();
                    if is_kept {
                        self.module.debug_strings.bytes.extend(&value[..ty.bits() as usize / 8]);
                    }
                    if !self.cursor.eat(b',') {
                        break;
                    }
                }
            } else if starts_name(self.cursor.peek()) {
                let (label, strings) = (self.cursor.name()?.text, &mut self.module.debug_strings);
                self.cursor.expect(b':')?;
                if is_kept {
                    strings.labels.insert(label, strings.bytes.len() as u32);
                }
            } else {
                return Err(self.cursor.expected("`.b8`, `.b16`, `.b32`, `.b64`, a label or `}`"));
            }
        }
        Ok(())
    }

    /// A number, `symbol`, `symbol+number` or `label-label`. All but the first give 0.
    fn section_value(&mut self, ty: Type) -> Fallible<u64> {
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
            return Ok(if negative { value.wrapping_neg() } else { value });
        }
        if self.cursor.word(|section| (!section.is_empty()).then_some(())).is_none() {
            self.cursor.name()?;
        }
        if self.cursor.eat(b'+') {
            self.cursor.integer()?;
        } else if self.cursor.eat(b'-') {
            self.cursor.name()?;
        }
        Ok(0)
    }
}
