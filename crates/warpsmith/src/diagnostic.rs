//! Errors and warnings as a caller sees them: with a line, and the source around the cause.

use std::fmt::{self, Write};
use std::ops::Range;

/// The most bytes of a line that are shown on either side of the start of a cause.
const CONTEXT_BYTES: usize = 100;
const TAB: &str = "    ";

/// How bad a [`Diagnostic`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Severity {
    /// The cubin is still made.
    Warning,
    /// No cubin is made, but the search for more errors went on.
    Error,
    /// The work stopped here.
    Fatal,
}

/// One error or warning. It displays with the source line, and the cause marked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Diagnostic {
    /// Whether it is a warning or an error.
    pub severity: Severity,
    /// What is wrong, in one line.
    pub message: String,
    /// Detail or advice, which may have several lines.
    pub note: Option<String>,
    /// In a link, the name of the input whose PTX is the cause.
    pub input: Option<String>,
    /// `None` if no one place is the cause.
    pub location: Option<Location>,
}

/// A place in the input.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Location {
    /// Which of the files, from 0.
    pub file: usize,
    /// From 1.
    pub line: usize,
    /// In bytes, from 1.
    pub column: usize,
    /// The line made safe to print, and the characters of it to mark.
    excerpt: String,
    marked: Range<usize>,
}

impl Location {
    /// An empty `cause` stands for the word that starts there.
    pub(crate) fn new(file: usize, source: &[u8], cause: Range<usize>) -> Self {
        let (before, rest) = source.split_at(cause.start.min(source.len()));
        let line = memchr::memchr_iter(b'\n', before).count() + 1;
        let before = &before[memchr::memrchr(b'\n', before).map_or(0, |at| at + 1)..];
        let rest = rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())].trim_ascii_end();
        let shown = &rest[..rest.len().min(CONTEXT_BYTES)];
        let in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_$%.:".contains(byte);
        let length =
            if cause.is_empty() { shown.iter().take_while(in_word).count() } else { cause.len() };
        let (cause, after) = shown.split_at(length.min(shown.len()));

        let mut excerpt =
            if before.len() > CONTEXT_BYTES { "...".to_owned() } else { String::new() };
        let start = append(&mut excerpt, &before[before.len().saturating_sub(CONTEXT_BYTES)..]);
        let end = append(&mut excerpt, cause.trim_ascii_end());
        append(&mut excerpt, &cause[cause.trim_ascii_end().len()..]);
        append(&mut excerpt, after);
        if rest.len() > shown.len() {
            excerpt.push_str("...");
        }
        Self { file, line, column: before.len() + 1, excerpt, marked: start..end.max(start + 1) }
    }
}

/// Text from the input with nothing in it that a terminal would act on.
pub(crate) fn printable(bytes: &[u8]) -> String {
    let mut text = String::new();
    append(&mut text, bytes);
    text
}

/// Adds `bytes` with nothing in them that a terminal would act on, and gives the new width.
fn append(text: &mut String, bytes: &[u8]) -> usize {
    for character in String::from_utf8_lossy(bytes).chars() {
        match character {
            '\t' => text.push_str(TAB),
            '\u{feff}' => {}
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                text.push(char::REPLACEMENT_CHARACTER)
            }
            _ if character.is_control() => text.push(char::REPLACEMENT_CHARACTER),
            _ => text.push(character),
        }
    }
    text.chars().count()
}

impl Diagnostic {
    pub(crate) fn new(severity: Severity, message: String) -> Self {
        Self { severity, message, note: None, input: None, location: None }
    }

    /// The lines that go under the message: the marked source and the note. Each ends in a newline.
    pub fn details(&self) -> String {
        let mut text = String::new();
        if let Some(Location { line, excerpt, marked, .. }) = &self.location {
            let (indent, marks) = (" ".repeat(marked.start), "^".repeat(marked.len()));
            let width = line.to_string().len().max(5);
            let _ = writeln!(text, "{line:>width$} | {excerpt}\n{:width$} | {indent}{marks}", "");
        }
        for line in self.note.iter().flat_map(|note| note.lines()) {
            let _ = writeln!(text, "      = {line}");
        }
        text
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(input) = &self.input {
            write!(f, "{input}{} ", if self.location.is_some() { ',' } else { ':' })?;
        }
        if let Some(location) = &self.location {
            write!(f, "line {}: ", location.line)?;
        }
        let kind = if self.severity == Severity::Warning { "warning" } else { "error" };
        let text = format!("{kind}: {}\n{}", self.message, self.details());
        f.write_str(text.trim_end())
    }
}

/// The stage at which an [`Error`] arose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An input cannot be read, is damaged, or has no code that will do.
    Input,
    /// The PTX or its options are invalid, or beyond the compiler.
    Compile,
    /// The objects do not make a program.
    Link,
    /// warpsmith does not compile for the GPU.
    Target,
    /// There is no CUDA driver or context, or the driver refused.
    Driver,
}

/// Why there is no result.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Error {
    /// Where it arose.
    pub kind: ErrorKind,
    /// At least one error, and any warnings.
    pub diagnostics: Vec<Diagnostic>,
    /// What [`Debugging::dump_after`](crate::Debugging::dump_after) printed before the failure.
    pub dumps: String,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: String) -> Self {
        let diagnostics = vec![Diagnostic::new(Severity::Fatal, message)];
        Self { kind, diagnostics, dumps: String::new() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let texts: Vec<_> = self.diagnostics.iter().map(Diagnostic::to_string).collect();
        f.write_str(&texts.join("\n"))
    }
}

impl std::error::Error for Error {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_follow_tabs_and_wide_characters() {
        let source = "first\r\n\t/* é */ add.u32 x;\r\n";
        let start = source.find("add").unwrap();
        let location = Location::new(0, source.as_bytes(), start..start);
        assert_eq!((location.line, location.column), (2, 11));
        assert_eq!(
            (location.excerpt.as_str(), location.marked),
            ("    /* é */ add.u32 x;", 12..19)
        );
    }

    #[test]
    fn huge_lines_are_clipped_and_escapes_defused() {
        let source = format!("{0}\x1b[2J bad {0}", " ".repeat(1 << 20));
        let start = source.find("bad").unwrap();
        let location = Location::new(0, format!("{source}x").as_bytes(), start..start + 3);
        assert_eq!(location.excerpt.chars().count(), 2 * CONTEXT_BYTES + 6);
        assert!(!location.excerpt.contains('\x1b'));
        assert_eq!(location.marked, 103..106);
    }
}
