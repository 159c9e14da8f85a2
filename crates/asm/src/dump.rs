//! Writes a cubin as text. The text is assembled again and compared before it is given out.

use std::collections::HashMap;
use std::fmt::Write;

use cubin::format;
use cubin::raw::{Cubin, Section, Value, names};
use listing::attributes::{self, Field, Layout};
use object::elf;
use sass::sm90::{Decoded, effects};
use sass::{Opcode, OperandKind};

use crate::code::{PADDING, WORD_BYTES};
use crate::file::{self, BINDINGS, SYMBOL_BYTES, SYMBOL_KINDS, Segment, number};
use crate::places::{self, Kind, Places};
use crate::source::quoted;
use crate::{Error, Options, START, VERSION, assemble};

const VALUES_IN_A_LINE: usize = 8;
const LABEL_WIDTH: usize = 12;
const CONTROL_COLUMN: usize = 92;
/// Bounds what a file that names one long symbol many times can make us write.
const MOST_COMMENT_BYTES: usize = 200;

pub fn dump(bytes: &[u8]) -> Result<String, Error> {
    let cubin = Cubin::parse(bytes)?;
    let chip = crate::editable_chip(cubin.arch.number)?;
    if !(2..=file::MOST_SECTIONS).contains(&cubin.sections.len()) {
        return Err(Error::new(format!(
            "the cubin must have 2 to {} sections",
            file::MOST_SECTIONS
        )));
    }
    let mut dumper =
        Dumper { cubin: &cubin, places: Places::find(chip, &cubin)?, text: String::new() };
    dumper.all()?;
    let unfaithful = |why: &dyn std::fmt::Display| {
        Error::new(format!("the text form cannot hold this cubin: {why}"))
    };
    let again = assemble(&dumper.text, Options { recompute: false, check: false });
    match difference(&cubin, &Cubin::parse(&again.map_err(|error| unfaithful(&error.message))?)?) {
        None => Ok(dumper.text),
        Some(part) => Err(unfaithful(&format!("{part} would change"))),
    }
}

/// The first part in which two cubins differ by more than its place in the file.
fn difference(old: &Cubin, new: &Cubin) -> Option<String> {
    if old.header != new.header || old.sections.len() != new.sections.len() {
        return Some("the header".into());
    }
    let mut pairs = old.sections.iter().zip(&new.sections);
    let changed = pairs.find(|&(old, new)| Section { offset: new.offset, ..*old } != *new);
    changed.map(|(old, _)| format!("section {} ({})", old.index, old.name))
}

struct Dumper<'a> {
    cubin: &'a Cubin<'a>,
    places: Places<'a>,
    text: String,
}

/// Appends a formatted line.
macro_rules! line {
    ($dumper:expr, $($format:tt)*) => {{
        let _ = writeln!($dumper.text, $($format)*);
    }};
}

/// ` key=value` for each value that is not zero.
fn keyed(values: &[(&str, u64)]) -> String {
    let shown = values.iter().filter(|(_, value)| *value != 0);
    shown.fold(String::new(), |text, &(key, value)| match key {
        "flags" | "address" | "other" => format!("{text} {key}={value:#x}"),
        _ => format!("{text} {key}={value}"),
    })
}

/// The offset of a name in its table, where looking the name up would give another.
fn name_at(strings: &HashMap<Vec<u8>, u32>, name: &str, offset: u64) -> String {
    let is_found = strings.get(name.as_bytes()).is_some_and(|&found| u64::from(found) == offset);
    if is_found { String::new() } else { format!(" name_at={offset}") }
}

impl<'a> Dumper<'a> {
    /// A field of the file's headers, which [`Cubin::parse`] has found whole.
    fn field(&self, at: u64, bytes: usize) -> u64 {
        self.cubin.bytes.get(at as usize..).and_then(|rest| rest.get(..bytes)).map_or(0, number)
    }

    fn strings(&self, section: u64) -> HashMap<Vec<u8>, u32> {
        file::string_offsets(
            self.cubin.sections.get(section as usize).map_or(&[], |table| table.data),
        )
    }

    fn all(&mut self) -> Result<(), Error> {
        let (cubin, header) = (self.cubin, self.cubin.header);
        let (section_table, names) = (self.field(40, 8), self.field(62, 2));
        line!(self, "// Code for {}. `warpsmith asm` turns this text into a cubin.", cubin.arch);
        line!(self, ".version {VERSION}");
        let identity = keyed(&[
            ("type", header.kind.into()),
            ("os_abi", header.os_abi.into()),
            ("abi", header.abi_version.into()),
            ("version", header.version.into()),
            ("flags", header.flags.into()),
            ("names", names),
        ]);
        line!(self, ".elf{identity}");
        let (strings, mut end) = (self.strings(names), file::HEADER_BYTES);
        for section in &cubin.sections[1..] {
            let Section { index, name, kind, .. } = *section;
            let kind =
                names::section_kind(kind).filter(|&text| file::section_kind(text) == Some(kind));
            let kind = kind.map_or(format!("{:#x}", section.kind), String::from);
            let is_next = section.offset == file::aligned(end, section.align);
            let fields = keyed(&[
                ("flags", section.flags),
                ("address", section.address),
                ("link", section.link.into()),
                ("info", section.info.into()),
                ("align", section.align),
                ("entry_size", section.entry_size),
                (
                    "gap",
                    if is_next || section.offset > cubin.bytes.len() as u64 {
                        0
                    } else {
                        section.offset.saturating_sub(end)
                    },
                ),
            ]);
            let name_at = name_at(
                &strings,
                name,
                self.field(section_table + file::SECTION_HEADER_BYTES * u64::from(index), 4),
            );
            line!(
                self,
                "\n.section {index} {} type={kind}{fields}{name_at}",
                quoted(name.as_bytes())
            );
            self.contents(section)?;
            end = end.max(
                section
                    .offset
                    .saturating_add(section.data.len() as u64)
                    .min(cubin.bytes.len() as u64),
            );
        }
        self.segments()
    }

    fn contents(&mut self, section: &Section<'a>) -> Result<(), Error> {
        match section.kind {
            _ if section.is_code() => self.code(section)?,
            kind if !file::is_stored(kind) => line!(self, "\t.zero {}", section.size),
            elf::SHT_STRTAB if section.data.ends_with(b"\0") => {
                for string in section.data[..section.data.len() - 1].split(|&byte| byte == 0) {
                    line!(self, "\t.string {}", quoted(string));
                }
            }
            elf::SHT_SYMTAB if section.data.len() == SYMBOL_BYTES * self.cubin.symbols.len() => {
                self.symbols(section)
            }
            elf::SHT_REL | elf::SHT_RELA => self.relocations(section)?,
            format::SHT_INFO => self.attributes(section, names::ATTRIBUTES)?,
            format::SHT_COMPAT => self.attributes(section, names::COMPAT)?,
            _ => self.data(section),
        }
        Ok(())
    }

    fn values(&mut self, directive: &str, values: impl Iterator<Item = String>) {
        let values: Vec<_> = values.collect();
        line!(self, "\t{directive} {}", values.join(", "));
    }

    fn bytes(&mut self, bytes: &[u8]) {
        for row in bytes.chunks(2 * VALUES_IN_A_LINE) {
            self.values(".byte", row.iter().map(|byte| format!("{byte:#04x}")));
        }
    }

    fn data(&mut self, section: &Section) {
        let used = section.data.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        let (used, zeros) = section.data.split_at(used.next_multiple_of(4).min(section.data.len()));
        let (words, rest) = used.as_chunks::<4>();
        for (row, words) in words.chunks(VALUES_IN_A_LINE).enumerate() {
            let offsets = (4 * (row * VALUES_IN_A_LINE) as u64..).step_by(4);
            let texts = words.iter().zip(offsets).map(|(word, offset)| match number(word) {
                target if self.places.is_table_entry(section, offset) => {
                    self.places.text(section.info, target, Kind::Point)
                }
                plain => format!("{plain:#010x}"),
            });
            let texts: Vec<_> = texts.collect();
            self.values(".word", texts.into_iter());
        }
        self.bytes(rest);
        if !zeros.is_empty() {
            line!(self, "\t.zero {}", zeros.len());
        }
    }

    fn symbols(&mut self, table: &Section) {
        let strings = self.strings(table.link.into());
        for (index, (symbol, entry)) in
            self.cubin.symbols.iter().zip(table.data.chunks(SYMBOL_BYTES)).enumerate()
        {
            let named = |list: &[&str], value: u8| {
                list.get(usize::from(value)).map_or(value.to_string(), |&name| name.into())
            };
            let point = |offset| self.places.label(symbol.section, offset, Kind::Point);
            let value = point(symbol.value)
                .filter(|_| symbol.value != 0)
                .unwrap_or(symbol.value.to_string());
            let size =
                match point(symbol.value.wrapping_add(symbol.size)).filter(|_| symbol.size != 0) {
                    Some(end) if symbol.value == 0 => end,
                    Some(end) => format!("{end}-{value}"),
                    None => symbol.size.to_string(),
                };
            let place =
                [("value", value), ("size", size)].into_iter().filter(|(_, text)| text != "0");
            line!(
                self,
                "\t.symbol {index} {} type={} bind={}{}{}{}",
                quoted(symbol.name.as_bytes()),
                named(&SYMBOL_KINDS, symbol.kind),
                named(&BINDINGS, symbol.binding),
                keyed(&[("other", symbol.other.into()), ("section", number(&entry[6..8]))]),
                place.fold(String::new(), |all, (key, text)| format!("{all} {key}={text}")),
                name_at(&strings, symbol.name, number(&entry[..4])),
            );
        }
    }

    /// A symbol's name, for a comment.
    fn mention(&self, symbol: u32) -> &'a str {
        let name = self.cubin.symbols.get(symbol as usize).map_or("", |symbol| symbol.name);
        let cut = (0..=MOST_COMMENT_BYTES.min(name.len())).rfind(|&at| name.is_char_boundary(at));
        &name[..cut.unwrap_or(0)]
    }

    fn relocations(&mut self, table: &Section<'a>) -> Result<(), Error> {
        for relocation in self.cubin.relocations_in(table)? {
            let symbol = &self.cubin.symbols[relocation.symbol as usize];
            let point = |offset| self.places.label(symbol.section, offset, Kind::Point);
            let addend = match relocation.addend.unwrap_or(0) {
                0 => String::new(),
                addend => {
                    match (point(symbol.value.wrapping_add_signed(addend)), point(symbol.value)) {
                        (Some(place), _) if symbol.value == 0 => format!(" addend={place}"),
                        (Some(place), Some(start)) => format!(" addend={place}-{start}"),
                        _ => format!(" addend={addend}"),
                    }
                }
            };
            let kind = relocation.kind;
            let kind = names::RELOCATIONS
                .name(kind)
                .map_or(format!("{kind:#x}"), |_| names::RELOCATIONS.label(kind));
            let offset = self.places.text(table.info, relocation.offset, Kind::Instruction);
            let name = self.mention(relocation.symbol);
            line!(
                self,
                "\t.relocation {offset} type={kind} symbol={}{addend}  // {name}",
                relocation.symbol
            );
        }
        Ok(())
    }

    fn attributes(&mut self, section: &Section<'a>, ids: names::Names) -> Result<(), Error> {
        for record in self.cubin.records_in(section)? {
            let name = ids.name(record.id.into()).map_or(format!("{:#x}", record.id), String::from);
            match record.value {
                Value::Flag => line!(self, "\t.attribute {name}"),
                Value::Byte(value) => line!(self, "\t.attribute {name} byte {value}"),
                Value::Half(value) => line!(self, "\t.attribute {name} half {value}"),
                Value::Sized(bytes) if !bytes.len().is_multiple_of(4) => {
                    self.values(
                        &format!(".attribute {name} bytes"),
                        bytes.iter().map(u8::to_string),
                    );
                }
                Value::Sized(_) => {
                    let (words, is_info) = (record.words(), section.kind == format::SHT_INFO);
                    let texts = words.iter().zip(places::offsets_in(&record, &words)).map(
                        |(&word, kind)| match kind {
                            Some(kind) if is_info => {
                                self.places.text(section.info, word.into(), kind)
                            }
                            _ if word < 1 << 16 => word.to_string(),
                            _ => format!("{word:#x}"),
                        },
                    );
                    let texts = texts.collect::<Vec<_>>().join(", ");
                    let comment = match (attributes::layout(record.id), words.first()) {
                        (Layout::Once([Field::Symbol, ..]), Some(&symbol)) if is_info => {
                            format!("  // {}", self.mention(symbol))
                        }
                        _ => String::new(),
                    };
                    line!(self, "\t.attribute {name} words {texts}{comment}");
                }
            }
        }
        Ok(())
    }

    fn code(&mut self, section: &Section<'a>) -> Result<(), Error> {
        let (words, rest) = section.data.as_chunks::<{ WORD_BYTES as usize }>();
        if !rest.is_empty() {
            return Err(Error::new(format!("{} ends inside an instruction", section.name)));
        }
        let relocations = self.cubin.relocations_of(section)?;
        for index in 0..=words.len() {
            let offset = WORD_BYTES * index as u64;
            if index == words.len() && offset.is_multiple_of(PADDING) {
                line!(self, "\t.pad");
            }
            let mut label = String::new();
            if let Some(&place) = self.places.of(section).get(&offset) {
                if place.is_pinned {
                    line!(self, "\t.pin {offset:#x}");
                }
                if let Some(name) = self.places.label(section.index, offset, Kind::Point) {
                    line!(self, "{name}:");
                }
                label.extend(
                    self.places
                        .label(section.index, offset, Kind::Instruction)
                        .map(|name| name + ":"),
                );
            }
            let Some(word) = words.get(index) else {
                self.text += &label;
                break;
            };
            self.instruction(section, offset, u128::from_le_bytes(*word), &label);
            if let Ok(at) =
                relocations.binary_search_by_key(&offset, |relocation| relocation.offset)
            {
                let name = self.mention(relocations[at].symbol);
                let _ = write!(self.text, "  // relocated: {name}");
            }
            self.text.push('\n');
        }
        Ok(())
    }

    fn instruction(&mut self, section: &Section, offset: u64, word: u128, label: &str) {
        let start = self.text.len();
        let _ = write!(self.text, "{label:LABEL_WIDTH$}/*{offset:04x}*/ ");
        let Ok(decoded) = Decoded::new(self.places.chip, word) else {
            let _ = write!(
                self.text,
                "      .dword {:#018x}, {:#018x}",
                word as u64,
                (word >> 64) as u64
            );
            return;
        };
        let instruction = decoded.instruction();
        let name = match (
            effects::target(instruction, offset),
            instruction.srcs.first().map(|source| source.kind),
        ) {
            (Some(0), _) if places::is_computed(instruction) => Some(START.into()),
            (Some(target), _) => self.places.label(section.index, target, Kind::Point),
            (None, Some(OperandKind::Imm(address)))
                if instruction.opcode == Opcode::Mov
                    && self.places.has_offset_immediate(section, offset) =>
            {
                self.places.label(section.index, address.into(), Kind::Point)
            }
            _ => None,
        };
        let mut guard = String::new();
        decoded.write_guard(&mut guard);
        let _ = write!(self.text, "{guard:>6}");
        decoded.write_exact(
            &mut self.text,
            offset,
            name.map(|name| format!("`({name})")).as_deref(),
        );
        self.text.truncate(self.text.trim_end().len());
        let padding = CONTROL_COLUMN.saturating_sub(self.text.len() - start);
        let _ = write!(self.text, " ; {:padding$}{{{}}}", "", instruction.control);
    }

    fn segments(&mut self) -> Result<(), Error> {
        let (table, count) = (self.field(32, 8), self.field(56, 2));
        // Of the sections at one offset, one with bytes is the better mark for a segment's edge.
        let mut sections: Vec<_> = self
            .cubin
            .sections
            .iter()
            .filter(|s| s.flags & u64::from(elf::SHF_ALLOC) != 0)
            .collect();
        sections.sort_by_key(|section| !section.data.is_empty());
        let index_by =
            |edge: fn(&Section) -> u64, wanted: fn(&Section) -> bool| -> HashMap<u64, usize> {
                sections
                    .iter()
                    .filter(|s| wanted(s))
                    .map(|section| (edge(section), section.index as usize))
                    .collect()
            };
        let starts = index_by(|section| section.offset, |_| true);
        let ends =
            index_by(|section| section.offset.saturating_add(section.data.len() as u64), |_| true);
        let empty = index_by(|section| section.offset, |section| section.data.is_empty());
        self.text.push('\n');
        for at in (0..count).map(|index| table + file::SEGMENT_BYTES * index) {
            let [offset, address, _, stored, size, align] =
                [1, 2, 3, 4, 5, 6].map(|n| self.field(at + 8 * n, 8));
            let edges = match stored {
                0 => empty.get(&offset).zip(empty.get(&offset)),
                _ => starts.get(&offset).zip(ends.get(&offset.saturating_add(stored))),
            };
            let sections = match edges {
                _ if (offset, stored) == (table, file::SEGMENT_BYTES * count) => None,
                Some((&first, &last)) if first <= last => Some((first, last)),
                _ => {
                    return Err(Error::new(format!(
                        "the segment at {offset:#x} does not begin and end with sections"
                    )));
                }
            };
            let (kind, flags) = (self.field(at, 4) as u32, self.field(at + 4, 4) as u32);
            self.segment(Segment {
                kind,
                flags,
                address,
                align,
                sections,
                zeroed: size.wrapping_sub(stored),
            });
        }
        Ok(())
    }

    fn segment(&mut self, Segment { kind, flags, address, align, sections, zeroed }: Segment) {
        let (first, last) = sections.unwrap_or_default();
        let fields = keyed(&[
            ("type", kind.into()),
            ("flags", flags.into()),
            ("address", address),
            ("align", align),
            ("first", first as u64),
            ("last", last as u64),
            ("zeroed", zeroed),
        ]);
        line!(self, ".segment{fields}");
    }
}
