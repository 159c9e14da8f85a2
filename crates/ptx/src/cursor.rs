//! Reads tokens straight from the bytes. There is no token stream: the parser asks for what it
//! expects next.

use crate::diagnostic::Fallible;
use crate::{Diagnostic, Span};

const SPACE: u8 = 1;
const DIGIT: u8 = 2;
/// A letter, `_` or `$`.
const LETTER: u8 = 4;
const PERCENT: u8 = 8;
const DOT: u8 = 16;
/// May open a comment or a line marker.
const COMMENT: u8 = 32;

const CLASSES: [u8; 256] = {
    let mut classes = [0; 256];
    let mut byte = 0;
    while byte < 256 {
        classes[byte] = match byte as u8 {
            b' ' | b'\t' | b'\n' | b'\r' | 0x0b | 0x0c => SPACE,
            b'0'..=b'9' => DIGIT,
            b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'$' => LETTER,
            b'%' => PERCENT,
            b'.' => DOT,
            b'/' | b'#' => COMMENT,
            _ => 0,
        };
        byte += 1;
    }
    classes
};

#[inline]
fn is(byte: u8, classes: u8) -> bool {
    CLASSES[byte as usize] & classes != 0
}

#[inline]
pub fn starts_name(byte: u8) -> bool {
    is(byte, LETTER | PERCENT)
}

#[inline]
pub fn continues_name(byte: u8) -> bool {
    is(byte, LETTER | DIGIT)
}

/// The text of a token, which is ASCII by construction.
pub fn text(token: &[u8]) -> &str {
    str::from_utf8(token).unwrap_or_default()
}

/// A name as written.
#[derive(Clone, Copy)]
pub struct Name<'s> {
    pub text: &'s str,
    pub span: Span,
}

/// A short prefix and a number, such as `%rd12`.
#[derive(Clone, Copy)]
pub struct Numbered {
    /// The bytes of the prefix, the last one lowest.
    pub prefix: u64,
    pub number: u32,
    pub end: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Cursor<'s> {
    pub source: &'s [u8],
    pub position: usize,
}

impl<'s> Cursor<'s> {
    /// The byte at `position`, or 0 past the end.
    #[inline]
    pub fn byte(&self, position: usize) -> u8 {
        self.source.get(position).copied().unwrap_or(0)
    }

    #[inline]
    fn end_of(&self, mut position: usize, classes: u8) -> usize {
        while is(self.byte(position), classes) {
            position += 1;
        }
        position
    }

    /// Skips white space and comments, and gives the first byte of the next token.
    #[inline(always)]
    pub fn peek(&mut self) -> u8 {
        loop {
            let byte = self.byte(self.position);
            if !is(byte, SPACE | COMMENT) {
                return byte;
            }
            match if is(byte, SPACE) { 1 } else { comment_length(&self.source[self.position..]) } {
                0 => return byte,
                length => self.position += length,
            }
        }
    }

    pub fn at_end(&mut self) -> bool {
        self.peek();
        self.position >= self.source.len()
    }

    /// Where the next token starts.
    #[inline]
    pub fn start(&mut self) -> u32 {
        self.peek();
        self.position as u32
    }

    #[inline]
    pub fn span_from(&self, start: u32) -> Span {
        Span { start, end: self.position as u32 }
    }

    #[inline(always)]
    pub fn eat(&mut self, byte: u8) -> bool {
        // Adding the comparison to the position would do, but rustc 1.95 miscompiles that once it is
        // inlined into a branch on the result.
        if self.peek() != byte {
            return false;
        }
        self.position += 1;
        true
    }

    #[inline]
    pub fn expect(&mut self, byte: u8) -> Fallible<()> {
        if self.eat(byte) { Ok(()) } else { Err(self.expected_byte(byte)) }
    }

    #[cold]
    fn expected_byte(&mut self, byte: u8) -> Box<Diagnostic> {
        self.expected(&format!("`{}`", byte as char))
    }

    /// The syntax error for the next token.
    #[cold]
    pub fn expected(&mut self, what: &str) -> Box<Diagnostic> {
        let start = self.start();
        let rest = &self.source[self.position..];
        let Some(&first) = rest.first() else {
            let last = self.source.trim_ascii_end().len().saturating_sub(1);
            let error = Diagnostic::fatal(Span::at(last as u32), "Unexpected end of file");
            return error.with_note(format!("expected {what}")).into();
        };
        let length = match first {
            _ if is(first, LETTER | DIGIT | PERCENT | DOT) => {
                self.end_of(self.position + 1, LETTER | DIGIT) - self.position
            }
            _ => 1,
        };
        let message = match rest {
            [b'/', b'*', ..] => "Comment is not closed".to_owned(),
            _ if !first.is_ascii_graphic() => format!("Unexpected byte {first:#04x}"),
            _ => format!("Parsing error near '{}': syntax error", text(&rest[..length])),
        };
        let span = Span { start, end: start + length as u32 };
        Diagnostic::fatal(span, message).with_note(format!("expected {what}")).into()
    }

    /// Takes the bytes up to `end`.
    #[inline]
    pub fn take(&mut self, end: usize) -> &'s [u8] {
        let token = &self.source[self.position..end];
        self.position = end;
        token
    }

    pub fn name(&mut self) -> Fallible<Name<'s>> {
        if !starts_name(self.peek()) {
            return Err(self.expected("a name"));
        }
        let start = self.position as u32;
        let token = self.take(self.end_of(self.position + 1, LETTER | DIGIT));
        Ok(Name { text: text(token), span: self.span_from(start) })
    }

    /// Takes the name `word` if it comes next.
    pub fn eat_name(&mut self, word: &str) -> bool {
        self.peek();
        let end = self.position + word.len();
        let found = self.source[self.position..].starts_with(word.as_bytes())
            && !continues_name(self.byte(end));
        if found {
            self.position = end;
        }
        found
    }

    /// Splits the name at the cursor, without taking it, if it has the usual shape of a register.
    #[inline(always)]
    pub fn numbered(&self) -> Option<Numbered> {
        let mut prefix = u64::from(self.byte(self.position));
        let mut end = self.position + 1;
        while is(self.byte(end), LETTER) {
            prefix = prefix << 8 | u64::from(self.byte(end));
            end += 1;
        }
        let (first_digit, mut number) = (end, 0u32);
        while let digit @ 0..=9 = self.byte(end).wrapping_sub(b'0') {
            number = number.wrapping_mul(10).wrapping_add(digit.into());
            end += 1;
        }
        let fits = first_digit - self.position <= 8 && (1..=9).contains(&(end - first_digit));
        (fits && !is(self.byte(end), LETTER)).then_some(Numbered { prefix, number, end })
    }

    /// The dotted word that comes next, without its dot and without taking it; or else `""`.
    pub fn peek_word(&mut self) -> &'s str {
        if self.peek() != b'.' || !is(self.byte(self.position + 1), LETTER) {
            return "";
        }
        text(&self.source[self.position + 1..self.end_of(self.position + 1, LETTER | DIGIT)])
    }

    /// Takes what [`Self::peek_word`] has just given.
    pub fn skip_word(&mut self, word: &str) {
        self.position += 1 + word.len();
    }

    pub fn eat_word(&mut self, word: &str) -> bool {
        let found = self.peek_word() == word;
        if found {
            self.skip_word(word);
        }
        found
    }

    /// Takes the next dotted word if `meaning` knows it.
    pub fn word<T>(&mut self, meaning: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let word = self.peek_word();
        meaning(word).inspect(|_| self.skip_word(word))
    }

    /// Takes a name with the modifiers that touch it, such as `ld.shared::cta.u32`.
    #[inline]
    pub fn mnemonic(&mut self) -> &'s [u8] {
        let mut end = self.end_of(self.position + 1, LETTER | DIGIT | DOT);
        while self.byte(end) == b':' && self.byte(end + 1) == b':' {
            end = self.end_of(end + 2, LETTER | DIGIT | DOT);
        }
        self.take(end)
    }

    /// Takes the bytes between a pair of quotes.
    pub fn string(&mut self) -> Fallible<&'s [u8]> {
        let start = self.start();
        if !self.eat(b'"') {
            return Err(self.expected("a string"));
        }
        let rest = &self.source[self.position..];
        match memchr::memchr2(b'"', b'\n', rest) {
            Some(length) if rest[length] == b'"' => {
                self.position += length + 1;
                Ok(&rest[..length])
            }
            _ => Err(Diagnostic::fatal(self.span_from(start), "String is not closed").into()),
        }
    }

    /// Moves past the next `;`, to go on after an error.
    pub fn skip_statement(&mut self) {
        while !self.at_end() && !self.eat(b';') {
            self.position += 1;
        }
    }
}

/// The length of the comment or line marker that opens `rest`. It is 0 for anything else, and for an
/// unclosed comment, which is left to be reported as a syntax error.
#[inline(never)]
fn comment_length(rest: &[u8]) -> usize {
    match rest {
        [b'/', b'/', ..] | [b'#', b' ', b'0'..=b'9', ..] | [b'#', b'l', b'i', b'n', b'e', ..] => {
            memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len())
        }
        [b'/', b'*', body @ ..] => memchr::memmem::find(body, b"*/").map_or(0, |end| end + 4),
        _ => 0,
    }
}
