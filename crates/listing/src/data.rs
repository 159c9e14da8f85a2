//! The sections that hold no code: bytes, with the fields that are known among them.

use std::collections::BTreeMap;
use std::fmt::Write;

use cubin::format;
use cubin::raw::{Cubin, Record, Section, Value, names, until_nul};
use object::elf;
use sass::sm90::push_hex_digits;

use crate::attributes::{self, Field, Layout};
use crate::labels::Labels;
use crate::{Error, symbols};

const BYTES_IN_A_LINE: usize = 16;
/// Bounds what a file that names one long string many times can make us write.
const MOST_PROTOTYPE_BYTES: usize = 4096;
const PROTOTYPES: u32 = 0x7000_0002;
const RELOCATION_ACTIONS: u32 = 0x7000_000b;
/// The sizes, the kind and the owner of one of NVIDIA's notes.
const NOTE_HEAD: u64 = 0x18;

/// What is known about the bytes from some offset on.
#[derive(Default)]
struct Item {
    comment: String,
    align: u64,
    /// A directive with its operand, and the bytes that it stands for.
    value: Option<(String, u64)>,
}

struct Items<'a> {
    cubin: &'a Cubin<'a>,
    section: &'a Section<'a>,
    labels: &'a Labels<'a>,
    at: BTreeMap<u64, Item>,
}

pub fn text(cubin: &Cubin, section: &Section, labels: &Labels) -> Result<String, Error> {
    let mut items = Items { cubin, section, labels, at: BTreeMap::new() };
    match section.kind {
        elf::SHT_NOTE => {
            if let Some(text) = note(section) {
                return Ok(text);
            }
        }
        format::SHT_INFO => items.attributes(&cubin.records_in(section)?),
        format::SHT_CALL_GRAPH => items.call_graph(),
        PROTOTYPES => items.prototypes(),
        _ => items.jump_tables(),
    }
    items.relocations()?;
    Ok(items.text())
}

fn note(section: &Section) -> Option<String> {
    let (mut text, mut start) = (String::new(), NOTE_HEAD);
    for note in section.notes() {
        match note.kind {
            format::NOTE_TOOL => {
                let (words, strings) = note.data.split_first_chunk::<24>()?;
                let mut words = words.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word));
                let _ =
                    writeln!(text, "\t.tkinfo\n{}.word\t{:#010x}", margin(start), words.next()?);
                for offset in words {
                    let string = quoted(until_nul(strings.get(offset as usize..)?));
                    let _ = writeln!(text, "{}.string\t{string}", margin(start + 24));
                }
                text.push('\n');
            }
            format::NOTE_CUDA => {
                let (halves, rest) = note.data.split_first_chunk::<6>()?;
                for (offset, half) in (start..).step_by(2).zip(halves.as_chunks().0) {
                    let _ = writeln!(
                        text,
                        "{}.short\t{:#06x}",
                        margin(offset),
                        u16::from_le_bytes(*half)
                    );
                }
                push_bytes(&mut text, start + 6, rest);
            }
            _ => return None,
        }
        start += NOTE_HEAD + note.data.len().next_multiple_of(4) as u64;
    }
    Some(text).filter(|text| !text.is_empty())
}

fn margin(offset: u64) -> String {
    format!("        /*{offset:04x}*/ \t")
}

fn quoted(bytes: &[u8]) -> String {
    format!("\"{}\"", bytes.escape_ascii())
}

/// Appends lines of `.byte`, or one of `.zero` if that says it all.
pub fn push_bytes(text: &mut String, offset: u64, bytes: &[u8]) {
    if bytes.iter().all(|&byte| byte == 0) {
        return push_zeros(text, bytes.len() as u64);
    }
    for (offset, line) in (offset..).step_by(BYTES_IN_A_LINE).zip(bytes.chunks(BYTES_IN_A_LINE)) {
        text.push_str("        /*");
        push_hex_digits(text, offset, 4);
        let mut separator = "*/ \t.byte\t0x";
        for &byte in line {
            text.push_str(std::mem::replace(&mut separator, ", 0x"));
            push_hex_digits(text, byte.into(), 2);
        }
        text.push('\n');
    }
}

fn push_zeros(text: &mut String, count: u64) {
    if count != 0 {
        let _ = writeln!(text, "\t.zero\t\t{count}");
    }
}

impl Items<'_> {
    fn item(&mut self, offset: u64) -> &mut Item {
        self.at.entry(offset).or_default()
    }

    fn number(&self, offset: u64, bytes: usize) -> u32 {
        let bytes = self.section.data.iter().skip(offset as usize).take(bytes);
        bytes.rev().fold(0, |number, &byte| number << 8 | u32::from(byte))
    }

    fn word(&mut self, offset: u64, operand: String) -> &mut Item {
        self.item(offset).value = Some((format!(".word\t{operand}"), 4));
        self.item(offset)
    }

    fn field(&mut self, offset: u64, field: Field) {
        let number = self.number(offset, field.bytes());
        match (field, self.cubin.symbols.get(number as usize)) {
            (Field::Byte, _) => _ = self.item(offset),
            (Field::Half, _) => {
                self.item(offset).value = Some((format!(".short\t{number:#06x}"), 2))
            }
            (Field::Symbol, Some(symbol)) if number != 0 => {
                self.word(offset, format!("index@({})", symbol.name)).align = 4;
            }
            _ => _ = self.word(offset, format!("{number:#010x}")),
        }
    }

    /// Adds those of `fields` that end by `end`, and gives the offset after them.
    fn fields(&mut self, mut offset: u64, end: u64, fields: &[Field]) -> u64 {
        for &field in fields {
            if offset + field.bytes() as u64 > end {
                return end;
            }
            self.field(offset, field);
            offset += field.bytes() as u64;
        }
        offset
    }

    fn attributes(&mut self, records: &[Record]) {
        let mut offset = 0;
        for record in records {
            let comment = format!("nvinfo : {}", names::ATTRIBUTES.label(record.id.into()));
            *self.item(offset) =
                Item { comment: format!("----- {comment}"), align: 4, value: None };
            offset += 4;
            match record.value {
                Value::Flag => _ = self.item(offset - 2),
                Value::Byte(_) => _ = self.fields(offset - 2, offset, &[Field::Byte; 2]),
                Value::Half(_) => self.field(offset - 2, Field::Half),
                Value::Sized(payload) => {
                    let end = offset + payload.len() as u64;
                    let [from, to] =
                        [offset, end].map(|at| self.labels.text(self.section.index, at));
                    self.item(offset - 2).value = Some((format!(".short\t({to} - {from})"), 2));
                    self.payload(record, offset, end);
                    offset = end;
                }
            }
        }
    }

    fn payload(&mut self, record: &Record, mut offset: u64, end: u64) {
        let entry = |number: usize| format!("   ....[{}]....", number % 256);
        match attributes::layout(record.id) {
            Layout::Once(fields) => _ = self.fields(offset, end, fields),
            Layout::Annotations if offset < end => {
                self.item(offset).comment = entry(0);
                self.fields(offset, end, &[Field::Word]);
            }
            Layout::Annotations => {}
            Layout::Entries(fields) => {
                let mut number = 0;
                while offset < end {
                    self.item(offset).comment = entry(number);
                    (offset, number) = (self.fields(offset, end, fields), number + 1);
                }
            }
            Layout::Branches => {
                let (labels, code) = (self.labels, self.section.info);
                let place = |at: u32| format!("{}@srel", labels.text(code, at.into()));
                let branches = attributes::branches(&record.words()).unwrap_or_default();
                for (number, branch) in branches.iter().enumerate() {
                    self.word(offset, place(branch.offset)).comment = entry(number);
                    for (at, half) in [(4, branch.flags & 0xffff), (6, branch.flags >> 16)] {
                        self.item(offset + at).value = Some((format!(".short\t{half:#x}"), 2));
                    }
                    self.word(offset + 8, format!("{:#x}", branch.targets.len()));
                    offset += 12;
                    for &target in &branch.targets {
                        self.word(offset, place(target));
                        offset += 4;
                    }
                }
            }
        }
    }

    fn string_index(&mut self, offset: u64) {
        let strings = self.cubin.data(".strtab");
        let string = until_nul(strings.get(self.number(offset, 4) as usize..).unwrap_or_default());
        self.word(
            offset,
            format!("str_index@({})", quoted(&string[..string.len().min(MOST_PROTOTYPE_BYTES)])),
        );
    }

    /// Pairs of symbols. After the marker rows (0, -2) and (0, -3), a symbol and its prototype.
    fn call_graph(&mut self) {
        let mut has_prototypes = false;
        for offset in (0..self.section.data.len() as u64 / 8).map(|row| 8 * row) {
            self.fields(offset, offset + 8, &[Field::Symbol; 2]);
            match self.number(offset, 4) {
                0 => has_prototypes = matches!(self.number(offset + 4, 4) as i32, -3 | -2),
                _ if has_prototypes => self.string_index(offset + 4),
                _ => {}
            }
            [offset, offset + 4].into_iter().for_each(|at| self.item(at).align = 4);
        }
    }

    fn jump_tables(&mut self) {
        let code = self.section.info;
        for (offset, target) in self.labels.table_words(self.section) {
            let start = self.cubin.sections.get(code as usize).map_or("", |code| code.name);
            self.word(offset, format!("({} - {start})", self.labels.text(code, target)));
        }
    }

    fn prototypes(&mut self) {
        for offset in (0..self.section.data.len() as u64 / 8).map(|row| 8 * row) {
            self.field(offset, Field::Symbol);
            self.string_index(offset + 4);
            self.item(offset + 4).align = 4;
        }
    }

    fn relocations(&mut self) -> Result<(), Error> {
        for relocation in self.cubin.completed_relocations_of(self.section)? {
            let sum = symbols::sum(self.cubin, self.labels, &relocation);
            let (operand, bytes) = match names::RELOCATIONS.name(relocation.kind) {
                Some("64") => (sum, 8),
                Some("32") => (sum, 4),
                Some("G64") => (format!("fun@R_CUDA_G64({sum})"), 8),
                Some("G32") => (format!("fun@R_CUDA_G32({sum})"), 4),
                Some("UNUSED_CLEAR64") => (format!("fun@R_CUDA_UNUSED_CLEAR64({sum})"), 8),
                Some("TEX_HEADER_INDEX") => (format!("[20@lo(0x0)={sum}]"), 4),
                Some("SURF_HEADER_INDEX") => {
                    (format!("[20@lo(0x0)=fun@R_CUDA_SURF_HEADER_INDEX({sum})]"), 4)
                }
                Some("UNIFIED") => (format!("fun@unified({sum})"), 8),
                Some("FUNC_DESC_64") => (format!("fun@fdesc({sum})"), 8),
                _ => continue,
            };
            if relocation.offset.saturating_add(bytes) <= self.section.size {
                let align = self.section.align.min(bytes);
                let directive = if bytes == 8 { ".dword" } else { ".word" };
                let item = self.item(relocation.offset);
                (item.align, item.value) =
                    (align, Some((format!("{directive}\t{operand}"), bytes)));
            }
        }
        Ok(())
    }

    fn text(mut self) -> String {
        let (section, labels) = (self.section, self.labels);
        labels.places(section).keys().for_each(|&offset| _ = self.item(offset));
        self.item(section.size);
        let (mut text, mut done) = (String::new(), 0);
        for (&offset, item) in &self.at {
            match section.data.get(done as usize..offset as usize) {
                Some(bytes) => push_bytes(&mut text, done, bytes),
                None => push_zeros(&mut text, offset.saturating_sub(done)),
            }
            if !item.comment.is_empty() {
                let _ = writeln!(text, "\n\n\t//{}", item.comment);
            }
            if item.align > 1 {
                let _ = writeln!(text, "\t.align\t\t{}", item.align);
            }
            if let Some(place) = labels.places(section).get(&offset) {
                let has_fields = matches!(
                    section.kind,
                    format::SHT_CALL_GRAPH | PROTOTYPES | RELOCATION_ACTIONS
                );
                for heading in
                    symbols::headings(place, labels, false).iter().filter(|_| !has_fields)
                {
                    let _ = writeln!(text, "{}", heading.with_tabs());
                }
                if section.size == 0 && section.data.is_empty() && section.kind == elf::SHT_NOBITS {
                    text.push_str("\t.zero\t\t0\n");
                }
            }
            if let Some((value, bytes)) = item.value.as_ref().filter(|_| offset >= done) {
                let _ = writeln!(text, "{}{value}", margin(offset));
                done = offset + bytes;
            }
            done = done.max(offset);
        }
        text
    }
}
