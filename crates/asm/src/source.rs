//! Splits the text into statements, and a directive into its operands.

use std::collections::HashMap;

use crate::{Error, START};

/// A line without its comments and its label.
#[derive(Clone, Copy)]
pub struct Statement<'a> {
    pub number: usize,
    line: &'a str,
    pub label: Option<&'a str>,
    pub text: &'a str,
}

pub fn statements(source: &str) -> impl Iterator<Item = Statement<'_>> {
    let lines = source.trim_start_matches('\u{feff}').lines().zip(1..);
    let all = lines.map(|(line, number)| {
        let mut text = without_comment(line).trim_ascii();
        let name = text.find(|c: char| !is_in_name(c)).map(|length| text.split_at(length));
        let label = match name {
            Some((name, rest)) if rest.starts_with(':') && !name.is_empty() => {
                text = rest[1..].trim_ascii_start();
                Some(name)
            }
            _ => None,
        };
        if let Some((_, rest)) = text.strip_prefix("/*").and_then(|text| text.split_once("*/")) {
            text = rest.trim_ascii_start();
        }
        Statement { number, line, label, text }
    });
    all.filter(|statement| statement.label.is_some() || !statement.text.is_empty())
}

fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '.' | '$')
}

fn without_comment(line: &str) -> &str {
    let (mut is_quoted, mut bytes) = (false, line.bytes().enumerate());
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'"' => is_quoted = !is_quoted,
            b'\\' if is_quoted => _ = bytes.next(),
            b'/' if !is_quoted && line[at..].starts_with("//") => return &line[..at],
            _ => {}
        }
    }
    line
}

impl<'a> Statement<'a> {
    pub fn error(&self, message: impl ToString) -> Error {
        Error { line: self.number, ..Error::new(message) }
    }

    /// An error at `part`, which is a piece of this line.
    pub fn error_at(&self, part: &str, message: impl ToString) -> Error {
        let column = (part.as_ptr() as usize).saturating_sub(self.line.as_ptr() as usize) + 1;
        Error { column, ..self.error(message) }
    }

    /// The directive's name, with its dot; empty for an instruction.
    pub fn directive(&self) -> &'a str {
        let first = self.text.split_ascii_whitespace().next().unwrap_or_default();
        if first.starts_with('.') { first } else { "" }
    }

    pub fn operands<'l>(&self, labels: &'l Labels<'a>) -> Operands<'a, 'l> {
        Operands { statement: *self, rest: &self.text[self.directive().len()..], labels }
    }
}

/// The section and the offset of each label.
#[derive(Default)]
pub struct Labels<'a>(HashMap<&'a str, (usize, u64)>);

impl<'a> Labels<'a> {
    pub fn define(
        &mut self,
        statement: &Statement<'a>,
        section: usize,
        offset: u64,
    ) -> Result<(), Error> {
        match statement.label {
            Some(name) if name.starts_with(|first: char| first.is_ascii_digit()) => {
                Err(statement.error_at(name, "a label cannot begin with a digit"))
            }
            Some(name) if name == START || self.0.insert(name, (section, offset)).is_some() => {
                Err(statement.error_at(name, format!("the label `{name}` is already defined")))
            }
            _ => Ok(()),
        }
    }

    /// The offset of a label, which must be in `section` if that is given.
    pub fn get(&self, name: &str, section: Option<usize>) -> Option<u64> {
        match self.0.get(name) {
            Some(&(own, offset)) => section.is_none_or(|section| section == own).then_some(offset),
            None => (name == START).then_some(0),
        }
    }
}

/// What follows a directive's name, parted by spaces or commas.
pub struct Operands<'a, 'l> {
    statement: Statement<'a>,
    rest: &'a str,
    labels: &'l Labels<'a>,
}

fn is_separator(character: char) -> bool {
    character == ',' || character.is_ascii_whitespace()
}

impl<'a> Operands<'a, '_> {
    pub fn is_empty(&mut self) -> bool {
        self.rest = self.rest.trim_start_matches(is_separator);
        self.rest.is_empty()
    }

    pub fn end(&mut self) -> Result<(), Error> {
        if self.is_empty() {
            Ok(())
        } else {
            Err(self.statement.error_at(self.rest, "expected the end of the line"))
        }
    }

    pub fn word(&mut self) -> Result<&'a str, Error> {
        if self.is_empty() {
            return Err(self.statement.error_at(self.rest, "expected another operand"));
        }
        let word;
        (word, self.rest) =
            self.rest.split_at(self.rest.find(is_separator).unwrap_or(self.rest.len()));
        Ok(word)
    }

    /// The next operand, as a number of this many bits.
    pub fn number(&mut self, bits: u32) -> Result<u64, Error> {
        let word = self.word()?;
        self.evaluate(word, bits)
    }

    /// A number, a label, or the difference of two. A negative value is cut to `bits` bits.
    pub fn evaluate(&self, text: &str, bits: u32) -> Result<u64, Error> {
        let term = |term: &str| {
            let value = match term.strip_prefix("0x") {
                Some(digits) => u64::from_str_radix(digits, 16).ok(),
                None => term.parse().ok().or_else(|| self.labels.get(term, None)),
            };
            let fault = || format!("{term:?} is neither a number nor a label");
            value.map(i128::from).ok_or_else(|| self.statement.error_at(term, fault()))
        };
        let value = match text.split_once('-') {
            None => term(text)?,
            Some(("", second)) => -term(second)?,
            Some((first, second)) => term(first)? - term(second)?,
        };
        if !(-(1 << (bits - 1))..1 << bits).contains(&value) {
            return Err(self
                .statement
                .error_at(text, format!("{text} does not fit in {bits} bits")));
        }
        Ok(value as u64 & u64::MAX >> (64 - bits))
    }

    /// A string in quotes, with the escapes of [`quoted`].
    pub fn string(&mut self) -> Result<Vec<u8>, Error> {
        self.is_empty();
        let fault = |why| self.statement.error_at(self.rest, why);
        let mut rest = self
            .rest
            .strip_prefix('"')
            .ok_or_else(|| fault("expected a string in quotes"))?
            .as_bytes();
        let mut bytes = Vec::new();
        loop {
            let (byte, length) = match *rest {
                [b'"', ..] => break,
                [b'\\', b'x', high, low, ..] => {
                    match [high, low].map(|digit| char::from(digit).to_digit(16)) {
                        [Some(high), Some(low)] => ((high << 4 | low) as u8, 4),
                        _ => return Err(fault("`\\x` needs two hexadecimal digits")),
                    }
                }
                [b'\\', b'n', ..] => (b'\n', 2),
                [b'\\', b'r', ..] => (b'\r', 2),
                [b'\\', b't', ..] => (b'\t', 2),
                [b'\\', plain @ (b'\\' | b'"' | b'\''), ..] => (plain, 2),
                [b'\\', ..] => return Err(fault("the string has an unknown escape")),
                [plain, ..] => (plain, 1),
                [] => return Err(fault("the string is not closed")),
            };
            bytes.push(byte);
            rest = &rest[length..];
        }
        self.rest = &self.rest[self.rest.len() - rest.len() + 1..];
        Ok(bytes)
    }

    /// The text of each of the remaining `key=value` operands, in the order of `keys`.
    pub fn keyed<const N: usize>(
        &mut self,
        keys: [&str; N],
    ) -> Result<[Option<&'a str>; N], Error> {
        let mut values = [None; N];
        while !self.is_empty() {
            let word = self.word()?;
            let (key, value) = word.split_once('=').unwrap_or(("", ""));
            match keys.iter().position(|&known| known == key) {
                Some(index) if values[index].is_none() => values[index] = Some(value),
                _ => {
                    let why = format!(
                        "expected each at most once, with `=` and a value: {}",
                        keys.join(", ")
                    );
                    return Err(self.statement.error_at(word, why));
                }
            }
        }
        Ok(values)
    }

    /// The number that a key has, or else 0.
    pub fn or_zero(&self, value: Option<&str>, bits: u32) -> Result<u64, Error> {
        value.map_or(Ok(0), |text| self.evaluate(text, bits))
    }

    /// As [`Self::or_zero`], for a value that may also be a name that `number_of` knows.
    pub fn named(
        &self,
        value: Option<&str>,
        bits: u32,
        number_of: impl Fn(&str) -> Option<u32>,
    ) -> Result<u64, Error> {
        match value {
            Some(name) => match number_of(name) {
                Some(number) => Ok(number.into()),
                None if name.starts_with(|first: char| first.is_ascii_digit()) => {
                    self.evaluate(name, bits)
                }
                None => Err(self.statement.error_at(name, format!("{name:?} is not a known name"))),
            },
            None => Ok(0),
        }
    }
}

pub fn quoted(bytes: &[u8]) -> String {
    format!("\"{}\"", bytes.escape_ascii())
}
