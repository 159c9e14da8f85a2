//! The text of each instruction in a section, before it is set in columns.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use cubin::raw::{Cubin, Section};
use sass::sm90::Decoded;
use sass::sm90::effects::{self, Jump};
use sass::{Chip, Control, Instruction};

use crate::labels::Labels;
use crate::{Error, symbols};

pub const WORD_BYTES: u64 = 16;

/// Each whole word, with its offset.
pub fn words(bytes: &[u8]) -> impl Iterator<Item = (u64, u128)> {
    (0..)
        .step_by(WORD_BYTES as usize)
        .zip(bytes.as_chunks().0.iter().map(|word| u128::from_le_bytes(*word)))
}

/// By how many digits an address is longer than the usual four.
pub fn extra_digits(address: u64) -> usize {
    (u64::BITS - (address >> 16).leading_zeros()).div_ceil(4) as usize
}

/// Whether `text` begins with a guard that has a column of its own, as a uniform one has not.
fn is_apart(text: &str) -> bool {
    matches!(text.as_bytes(), [b'@', b'P', ..] | [b'@', b'!', b'P', ..])
}

pub struct Code<'a> {
    pub chip: Chip,
    pub bytes: &'a [u8],
    /// The address of the first word.
    pub base: u64,
    text: String,
    /// Where each instruction's text ends.
    ends: Vec<usize>,
    /// The targets of indirect branches, by the instruction's index.
    pub notes: HashMap<usize, String>,
    /// The length of the longest text, without a guard that stands apart.
    pub width: usize,
    /// The same, counting the [`extra_digits`] of each address.
    pub width_with_address: usize,
}

/// One instruction's text.
pub struct Text<'a> {
    /// With its space; empty unless it stands apart.
    pub guard: &'a str,
    pub body: &'a str,
}

impl<'a> Code<'a> {
    /// With numbers for targets.
    pub fn plain(chip: Chip, bytes: &'a [u8], base: u64) -> Self {
        Self::new(chip, bytes, base, |_, _, _| {})
    }

    pub fn labelled(
        cubin: &Cubin<'a>,
        section: &Section<'a>,
        labels: &Labels,
    ) -> Result<Self, Error> {
        let mut relocations = cubin.relocations_of(section)?.into_iter().peekable();
        let mut notes = HashMap::new();
        let mut code = Self::new(labels.chip, section.data, 0, |offset, instruction, symbol| {
            let target = effects::target(instruction, offset);
            if effects::jump(instruction) == Some(Jump::Indirect) {
                if let Some(targets) = labels.jump_table(section, offset) {
                    let mut seen = HashSet::new();
                    let names: Vec<_> = targets
                        .iter()
                        .filter(|&at| seen.insert(at))
                        .map(|&at| labels.text(section.index, at.into()))
                        .collect();
                    let note = format!("(*\"BRANCH_TARGETS {}\"*)", names.join(","));
                    notes.insert((offset / WORD_BYTES) as usize, note);
                }
                if cubin.is_object() && target == Some(0) {
                    let _ = write!(symbol, "`((({} - .) - 0x10))", section.name);
                }
            } else if let Some(name) = target.and_then(|target| labels.name(section.index, target))
            {
                let _ = write!(symbol, "`({name})");
            }
            while let Some(relocation) = relocations.next_if(|next| next.offset <= offset) {
                if relocation.offset == offset
                    && let Some(text) = symbols::operand(cubin, labels, &relocation)
                {
                    *symbol = text;
                }
            }
        });
        code.notes = notes;
        Ok(code)
    }

    /// `name` may write what stands for an instruction's target or relocated operand.
    fn new(
        chip: Chip,
        bytes: &'a [u8],
        base: u64,
        mut name: impl FnMut(u64, &Instruction, &mut String),
    ) -> Self {
        let count = bytes.len() / WORD_BYTES as usize;
        let (mut text, mut ends) = (String::with_capacity(40 * count), Vec::with_capacity(count));
        let (mut symbol, mut width, mut width_with_address) = (String::new(), 0, 0);
        for (offset, word) in words(bytes) {
            let mut start = text.len();
            match &Decoded::new(chip, word) {
                Ok(decoded) => {
                    symbol.clear();
                    name(offset, decoded.instruction(), &mut symbol);
                    decoded.write_guard(&mut text);
                    if is_apart(&text[start..]) {
                        start = text.len();
                    }
                    let symbol = Some(symbol.as_str()).filter(|symbol| !symbol.is_empty());
                    decoded.write(&mut text, base.wrapping_add(offset), symbol);
                    // nvdisasm leaves this space where its scheduling information would go.
                    if decoded.instruction().control != Control::default() {
                        text.push(' ');
                    }
                }
                Err(_) => {
                    _ = write!(text, ".dword {:#018x}, {:#018x} ", word as u64, (word >> 64) as u64)
                }
            }
            let (length, digits) = (text.len() - start, extra_digits(base.wrapping_add(offset)));
            width = width.max(length);
            width_with_address = width_with_address.max(length + digits);
            ends.push(text.len());
        }
        Self { chip, bytes, base, text, ends, notes: HashMap::new(), width, width_with_address }
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn word(&self, index: usize) -> u128 {
        u128::from_le_bytes(self.bytes.as_chunks().0[index])
    }

    /// The bytes after the last whole word.
    pub fn tail(&self) -> &'a [u8] {
        self.bytes.as_chunks::<{ WORD_BYTES as usize }>().1
    }

    #[inline]
    pub fn text(&self, index: usize) -> Text<'_> {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        let text = &self.text[start..self.ends[index]];
        let guard_bytes = if is_apart(text) { text.find(' ').map_or(0, |at| at + 1) } else { 0 };
        let (guard, body) = text.split_at(guard_bytes);
        Text { guard, body }
    }
}
