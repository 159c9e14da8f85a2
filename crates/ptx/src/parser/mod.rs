//! The parser's state, and the top level of a module. It makes one pass, checking as it reads.

mod body;
mod call;
mod debug;
mod function;
mod initializer;
mod operand;
mod variable;

use rustc_hash::FxHashSet;

use crate::check::Mnemonics;
use crate::cursor::{Cursor, Name, text};
use crate::diagnostic::{Fallible, error, fatal};
use crate::names::{Meaning, Names};
use crate::{
    Arch, Diagnostic, Function, Linkage, Modifiers, Module, Opcode, Operand, Severity, Space, Span,
    Symbol, Version, limits,
};

pub use operand::{Parsed, Value};

pub struct Parser<'s> {
    cursor: Cursor<'s>,
    module: Module<'s>,
    names: Names<'s>,
    mnemonics: Mnemonics,
    /// One for each of the module's functions.
    signatures: Vec<function::Signature>,
    /// The function being read. It joins the module at its end.
    function: Function<'s>,
    body: body::Body<'s>,
    /// The instruction whose operands are being read.
    current: Option<(Opcode, Modifiers)>,
    /// The operands of the current instruction, and the elements of its vectors.
    parsed: Vec<Parsed>,
    parsed_elements: Vec<Parsed>,
    file_indices: FxHashSet<u32>,
    initialized_bytes: u64,
    numbered_variables: u64,
    call_table_entries: usize,
    errors: Vec<Diagnostic>,
}

impl<'s> Parser<'s> {
    pub fn new(source: &'s [u8]) -> Self {
        Self {
            cursor: Cursor::default(),
            module: Module { source, ..Module::default() },
            names: Names::new(source.len()),
            mnemonics: Mnemonics::default(),
            signatures: Vec::new(),
            function: Function::default(),
            body: body::Body::default(),
            current: None,
            parsed: Vec::new(),
            parsed_elements: Vec::new(),
            file_indices: FxHashSet::default(),
            initialized_bytes: 0,
            numbered_variables: 0,
            call_table_entries: 0,
            errors: Vec::new(),
        }
    }

    pub fn run(mut self, ends: &[usize]) -> Result<Module<'s>, Vec<Diagnostic>> {
        if let Err(last) = self.files(ends) {
            self.errors.push(*last);
        }
        if self.errors.is_empty() {
            self.follow_aliases();
            return Ok(self.module);
        }
        self.module.warnings.append(&mut self.errors);
        Err(self.module.warnings)
    }

    fn files(&mut self, ends: &[usize]) -> Fallible<()> {
        let source = self.module.source;
        if source.len() > limits::SOURCE_BYTES {
            return Err(Diagnostic::new(Severity::Fatal, None, "The input exceeds 4 GiB").into());
        }
        let mut start = 0;
        for &end in ends {
            // NVRTC's buffers end with a NUL, and some editors start a file with a byte order mark.
            let file = &source[start..end];
            let is_padding = |byte: &&u8| **byte == 0 || byte.is_ascii_whitespace();
            let padding = file.iter().rev().take_while(is_padding).count();
            let mark = if file.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
            self.cursor = Cursor { source: &source[..end - padding], position: start + mark };
            self.file_indices.clear();
            self.header()?;
            while !self.cursor.at_end() {
                self.item()?;
            }
            start = end;
        }
        Ok(())
    }

    /// Records an error after which reading can go on, or passes on a fatal one.
    #[cold]
    fn report(&mut self, diagnostic: Box<Diagnostic>) -> Fallible<()> {
        if diagnostic.severity == Severity::Fatal || self.errors.len() + 1 >= limits::ERRORS {
            return Err(diagnostic);
        }
        self.errors.push(*diagnostic);
        Ok(())
    }

    fn header(&mut self) -> Fallible<()> {
        let version = self.version()?;
        self.module.version = self.module.version.max(version);
        if self.cursor.peek_word() != "target" {
            let span = Span::at(self.cursor.start());
            return Err(fatal(span, "Missing .target directive after .version"));
        }
        while self.cursor.eat_word("target") {
            self.target(version)?;
        }
        let start = self.cursor.start();
        if self.cursor.eat_word("address_size") && self.cursor.integer_literal()? != 64 {
            let span = self.cursor.span_from(start);
            return Err(fatal(span, "Only .address_size 64 is supported"));
        }
        Ok(())
    }

    fn version(&mut self) -> Fallible<Version> {
        let start = self.cursor.start();
        if !self.cursor.eat_word("version") {
            return Err(fatal(Span::at(start), "Missing .version directive at start of file"));
        }
        let (start, before) = (self.cursor.start(), self.cursor);
        let number = if self.cursor.at_end() { "" } else { text(self.cursor.mnemonic()) };
        let parts = number.split_once('.');
        let Some((Ok(major), Ok(minor))) =
            parts.map(|(major, minor)| (major.parse(), minor.parse()))
        else {
            self.cursor = before;
            return Err(self.cursor.expected("a version such as 8.0"));
        };
        let (version, newest) = (Version { major, minor }, Version::NEWEST);
        let span = self.cursor.span_from(start);
        if version > newest && major == newest.major && minor < 10 {
            let message = format!(".version {version} is newer than {newest}, and is read as that");
            self.module.warnings.push(Diagnostic::warning(span, message));
        } else if !Version::all().any(|known| known == version) {
            // XLA reads the newest version from between the apostrophes.
            let message = format!("Unsupported .version {version}; current version is '{newest}'");
            return Err(fatal(span, message));
        }
        Ok(version)
    }

    fn target(&mut self, version: Version) -> Fallible<()> {
        loop {
            let Name { text, span } = self.cursor.name()?;
            let target = &mut self.module.target;
            match (text, Arch::from_name(text)) {
                ("debug", _) => target.debug = true,
                ("texmode_independent", _) => target.texmode_independent = true,
                ("texmode_unified", _) => {}
                (_, Some(arch)) if version < arch.first_version() => {
                    let message = format!("PTX .version {version} does not support .target {arch}");
                    let note = format!("{arch} needs .version {} or later", arch.first_version());
                    return Err(Diagnostic::fatal(span, message).with_note(note).into());
                }
                (_, Some(arch)) if arch.runs_on(target.arch) => {}
                (_, Some(arch)) => (target.arch, target.span) = (arch, span),
                _ => return Err(fatal(span, format!("Unsupported .target '{text}'"))),
            }
            if !self.cursor.eat(b',') {
                return match self.module.target.arch.number {
                    0 => Err(fatal(span, "The .target directive names no architecture")),
                    _ => Ok(()),
                };
            }
        }
    }

    fn item(&mut self) -> Fallible<()> {
        let linkage = self.cursor.word(|word| match word {
            "visible" => Some(Linkage::Visible),
            "extern" => Some(Linkage::Extern),
            "weak" => Some(Linkage::Weak),
            "common" => Some(Linkage::Common),
            _ => None,
        });
        let (before, word) = (self.cursor, self.cursor.peek_word());
        let span = Span::at(self.cursor.start());
        self.cursor.skip_word(word);
        match (word, linkage, linkage.unwrap_or_default()) {
            ("entry", _, linkage) => self.function(linkage, true),
            ("func", _, linkage) => self.function(linkage, false),
            ("global", _, linkage) => self.variables(Space::Global, linkage),
            ("const", _, linkage) => self.variables(Space::Const, linkage),
            ("shared", _, linkage) => self.variables(Space::Shared, linkage),
            ("local" | "reg" | "param" | "tex", ..) => {
                Err(error(span, format!("Module-scoped variables in .{word} are not allowed")))
            }
            ("file", None, _) => self.file(),
            ("section", None, _) => self.section(),
            ("alias", None, _) => self.alias(),
            ("pragma", None, _) => self.pragma(|parser, text| parser.module.pragmas.push(text)),
            _ => {
                self.cursor = before;
                Err(self.cursor.expected("a variable, a function or a directive"))
            }
        }
    }

    fn pragma(&mut self, mut keep: impl FnMut(&mut Self, &'s str)) -> Fallible<()> {
        loop {
            let string = self.cursor.string()?;
            keep(self, text(string));
            if !self.cursor.eat(b',') {
                return self.cursor.expect(b';');
            }
        }
    }

    #[inline]
    fn lookup(&mut self, name: Name) -> Fallible<Meaning> {
        let meaning = self.names.lookup(name.text, &mut self.function.registers);
        meaning.ok_or_else(|| self.unknown_symbol(name))
    }

    #[cold]
    fn unknown_symbol(&self, name: Name) -> Box<Diagnostic> {
        let mut unknown = error(name.span, format!("Unknown symbol '{}'", name.text));
        if let Some((prefix, count @ 1..)) = self.names.near_miss(name.text) {
            let last = count - 1;
            unknown.note = Some(format!("{prefix}<{count}> declares {prefix}0 to {prefix}{last}"));
        }
        unknown
    }

    fn declare(&mut self, name: Name<'s>, meaning: Meaning) -> Fallible<()> {
        self.names.declare(name.text, meaning).or_else(|_| self.report(duplicate(name)))
    }

    /// Done last, since an `.alias` may follow the uses of its name.
    fn follow_aliases(&mut self) {
        let Module { functions, variables, .. } = &mut self.module;
        let aliases: Vec<_> = functions.iter().map(|function| function.alias_of).collect();
        if aliases.iter().all(Option::is_none) {
            return;
        }
        for function in functions {
            for operand in function.operands.iter_mut().chain(&mut function.elements) {
                if let Operand::Function(id) = operand {
                    *id = aliases[id.index()].unwrap_or(*id);
                }
            }
        }
        let initializers =
            variables.iter_mut().filter_map(|variable| variable.initializer.as_mut());
        for relocation in initializers.flat_map(|initializer| &mut initializer.relocations) {
            if let Symbol::Function(id) = &mut relocation.symbol {
                *id = aliases[id.index()].unwrap_or(*id);
            }
        }
    }
}

fn duplicate(name: Name) -> Box<Diagnostic> {
    error(name.span, format!("Duplicate definition of '{}'", name.text))
}
