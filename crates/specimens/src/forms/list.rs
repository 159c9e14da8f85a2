//! Expands `forms.txt` into forms.

use std::collections::HashSet;

use super::case::{Case, HEADER, Mode};
use super::kind::{Class, Format, Kind};

const LIST: &str = include_str!("../../forms.txt");

/// An instruction with its modifiers, the kinds of its operands, and any helpers around it.
#[derive(Clone, Debug)]
pub struct Form {
    pub section: &'static str,
    /// As in the list, with no alternatives left.
    pub text: String,
    /// Of the instruction under test.
    pub mnemonic: String,
    pub(crate) pieces: Vec<Piece>,
    pub sources: Vec<Kind>,
    pub results: Vec<Kind>,
    pub memory: Option<Memory>,
}

/// A part of a form's text.
#[derive(Clone, Debug)]
pub enum Piece {
    Text(String),
    Source(usize),
    Result(usize),
    /// The address that [`Form::memory`] describes.
    Address,
}

/// The memory that a form uses.
#[derive(Clone, Debug)]
pub struct Memory {
    pub place: Place,
    /// What each of its two 64-bit halves holds.
    pub contents: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Cell { space: &'static str, is_generic: bool },
    Input,
    Uniform,
    Table,
}

/// Every choice among the alternatives in parentheses, which may nest.
pub fn expand(pattern: &str) -> Vec<String> {
    let Some((before, rest)) = pattern.split_once(')') else { return vec![pattern.to_owned()] };
    let (before, choices) = before.rsplit_once('(').expect("parentheses in a list are balanced");
    let mut seen = HashSet::new();
    let texts = choices.split('|').flat_map(|choice| expand(&format!("{before}{choice}{rest}")));
    texts.filter(|text| seen.insert(text.clone())).collect()
}

impl Form {
    fn parse(section: &'static str, text: String) -> Self {
        let tested = text.split_once('*').map_or(&*text, |(_, rest)| rest);
        let mnemonic = tested.split([' ', ';']).next().unwrap_or_default().to_owned();
        let types: Vec<Kind> = mnemonic.split('.').skip(1).filter_map(Kind::of_type).collect();
        let (pieces, sources, results) = Default::default();
        let mut form = Self { section, text, mnemonic, pieces, sources, results, memory: None };
        let plain = form.text.replace('*', "");
        let mut rest = &*plain;
        while let Some(at) = rest.find(['$', '=', '[', '<']) {
            let (before, sigil, after) = (&rest[..at], &rest[at..=at], &rest[at + 1..]);
            let length = after.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(after.len());
            let name = &after[..length];
            rest = after[length..].strip_prefix('>').unwrap_or(&after[length..]);
            form.pieces
                .push(Piece::Text(format!("{before}{}", if sigil == "[" { "[" } else { "" })));
            let kind =
                || Kind::named(name, &types).unwrap_or_else(|| panic!("no kind {name}: {plain}"));
            match sigil {
                "$" => {
                    form.pieces.push(Piece::Source(form.sources.len()));
                    form.sources.push(kind());
                }
                "=" => {
                    form.pieces.push(Piece::Result(form.results.len()));
                    form.results.push(kind());
                }
                _ if name.is_empty() => {}
                _ => {
                    form.pieces.push(Piece::Address);
                    form.memory = Some(form.memory_named(name, &types));
                }
            }
        }
        form.pieces.push(Piece::Text(rest.to_owned()));
        form
    }

    fn memory_named(&self, name: &str, types: &[Kind]) -> Memory {
        let is_meant = |&space: &&str| if name == "cell" { self.has(space) } else { name == space };
        let place = match (["global", "shared", "local"].into_iter().find(is_meant), name) {
            (Some(space), _) => Place::Cell { space, is_generic: name != "cell" },
            (None, "input") => Place::Input,
            (None, "uniform") => Place::Uniform,
            (None, "table") => Place::Table,
            _ => panic!("no memory {name}: {}", self.text),
        };
        let Kind { class, lane_bits, .. } = types.first().copied().unwrap_or(Kind {
            class: Class::Integer,
            lane_bits: 64,
            lanes: 1,
        });
        // A compare-and-swap must often find what it looks for.
        let class = if self.has("cas") { Class::Few } else { class };
        Memory { place, contents: Kind { class, lane_bits, lanes: 64 / lane_bits } }
    }

    pub fn opcode(&self) -> &str {
        self.mnemonic.split('.').next().unwrap_or_default()
    }

    /// Whether the instruction under test has this modifier or type.
    pub fn has(&self, word: &str) -> bool {
        self.mnemonic.split('.').skip(1).any(|modifier| modifier == word)
    }

    /// Whether PTX only bounds its error.
    pub fn is_approximate(&self) -> bool {
        self.has("approx") || self.has("full")
    }

    /// The form's text with these operands.
    pub fn with_operands(&self, sources: &[String], results: &[String], address: &str) -> String {
        let pieces = self.pieces.iter().map(|piece| match *piece {
            Piece::Text(ref text) => text.as_str(),
            Piece::Source(index) => &sources[index],
            Piece::Result(index) => &results[index],
            Piece::Address => address,
        });
        pieces.collect()
    }

    /// A source as an immediate. Halves, predicates and video operands need a register.
    pub fn literal(&self, source: usize, value: u64) -> Option<String> {
        let Kind { class, lanes, .. } = self.sources[source];
        match class {
            Class::Float(Format::F32) => Some(format!("0f{value:08x}")),
            Class::Float(Format::F64) => Some(format!("0d{value:016x}")),
            Class::Float(_) | Class::Predicate => None,
            _ if lanes > 1 || self.section == "Video" || self.text.contains('{') => None,
            _ => Some(format!("{value:#x}")),
        }
    }

    pub fn is_legal_on(&self, sm: u32) -> bool {
        let case = Case::new(self, vec![Mode::Register; self.sources.len()]);
        crate::suits(&format!("{HEADER}{}", case.kernel("k")), sm)
    }
}

/// The legal forms of the list, in order.
pub fn all_forms() -> Vec<Form> {
    let (mut names, mut section) = (Vec::new(), "");
    let (mut forms, mut seen) = (Vec::new(), HashSet::new());
    for line in LIST.lines() {
        if let Some(title) = line.strip_prefix("## ") {
            section = title;
        } else if let Some(definition) = line.strip_prefix("let ") {
            names.push(definition.split_once(" = ").expect("`let` has a value"));
        } else if !line.is_empty() && !line.starts_with('#') {
            // Later names first, since one may contain an earlier one.
            let pattern =
                names.iter().rev().fold(line.to_owned(), |p, (name, list)| p.replace(name, list));
            let texts = expand(&pattern).into_iter().filter(|text| seen.insert(text.clone()));
            let before = forms.len();
            forms.extend(
                texts.map(|text| Form::parse(section, text)).filter(|form| form.is_legal_on(90)),
            );
            assert!(forms.len() > before, "nothing in this line of forms.txt is legal: {line}");
        }
    }
    forms
}
