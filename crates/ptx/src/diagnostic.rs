//! Errors and warnings, placed by byte offset. Lines are counted only when one is shown.

/// How bad a [`Diagnostic`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Warning,
    /// No output can be written, but checking went on.
    Error,
    /// Checking stopped here.
    Fatal,
}

/// A range of bytes in the source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// An empty span, which stands for the whole word that starts at `offset`.
    pub const fn at(offset: u32) -> Self {
        Self { start: offset, end: offset }
    }
}

/// A message about the source, from the parser or from a later stage.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    /// `None` when no one place is the cause.
    pub span: Option<Span>,
    /// One line, with a capital and no full stop, as ptxas writes them.
    pub message: String,
    /// Detail or advice, shown under the source line. It may have several lines.
    pub note: Option<String>,
}

impl Diagnostic {
    #[cold]
    pub fn new(severity: Severity, span: Option<Span>, message: impl Into<String>) -> Self {
        Self { severity, span, message: message.into(), note: None }
    }

    pub fn warning(span: Span, message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, Some(span), message)
    }

    pub fn error(span: Span, message: impl Into<String>) -> Self {
        Self::new(Severity::Error, Some(span), message)
    }

    pub fn fatal(span: Span, message: impl Into<String>) -> Self {
        Self::new(Severity::Fatal, Some(span), message)
    }

    #[must_use]
    pub fn with_note(self, note: impl Into<String>) -> Self {
        Self { note: Some(note.into()), ..self }
    }
}

/// The error is boxed so that the results of hot functions stay small.
pub(crate) type Fallible<T> = Result<T, Box<Diagnostic>>;

#[cold]
pub(crate) fn error(span: Span, message: impl Into<String>) -> Box<Diagnostic> {
    Box::new(Diagnostic::error(span, message))
}

#[cold]
pub(crate) fn fatal(span: Span, message: impl Into<String>) -> Box<Diagnostic> {
    Box::new(Diagnostic::fatal(span, message))
}

#[cold]
pub(crate) fn noted(
    span: Span,
    message: impl Into<String>,
    note: impl Into<String>,
) -> Box<Diagnostic> {
    Box::new(Diagnostic::error(span, message).with_note(note))
}
