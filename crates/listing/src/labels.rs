//! Names the places in a cubin that a listing refers to, with the numbers that nvdisasm gives them.
//!
//! Places in code are `.L_x_N`, and others `.L_N`. They are numbered in this order: what the
//! relocations of code point at, targets of jumps, the entries of jump tables, what other relocations
//! point at, and the ends of symbols. A place keeps its first name, and a symbol's goes before a number.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use cubin::format;
use cubin::raw::{Cubin, Section, Symbol, Value, attribute};
use object::elf;
use sass::Chip;
use sass::sm90::effects;

use crate::Error;
use crate::attributes::{self, Branch};
use crate::code::words;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Name<'a> {
    Symbol(&'a str),
    Code(u32),
    Data(u32),
}

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Symbol(name) => f.write_str(name),
            Self::Code(number) => write!(f, ".L_x_{number}"),
            Self::Data(number) => write!(f, ".L_{number}"),
        }
    }
}

/// What stands before an instruction or a byte.
#[derive(Default)]
pub struct Place<'a> {
    pub symbols: Vec<&'a Symbol<'a>>,
    /// Only where there is no symbol.
    pub label: Option<Name<'a>>,
}

impl<'a> Place<'a> {
    pub fn name(&self) -> Option<Name<'a>> {
        let mut named = self.symbols.iter().filter(|symbol| symbol.kind != elf::STT_SECTION);
        named.next().or(self.symbols.first()).map(|symbol| Name::Symbol(symbol.name)).or(self.label)
    }
}

pub struct Labels<'a> {
    pub chip: Chip,
    cubin: &'a Cubin<'a>,
    /// By section, then by offset.
    places: Vec<BTreeMap<u64, Place<'a>>>,
    /// The targets of each indirect branch, by its section and offset.
    jump_tables: BTreeMap<(u32, u64), Vec<u32>>,
    code_labels: u32,
    data_labels: u32,
}

impl<'a> Labels<'a> {
    pub fn new(cubin: &'a Cubin<'a>) -> Result<Self, Error> {
        let places = cubin.sections.iter().map(|_| BTreeMap::new()).collect();
        let mut labels = Self {
            chip: crate::chip_of(cubin)?,
            cubin,
            places,
            jump_tables: BTreeMap::new(),
            code_labels: 0,
            data_labels: 0,
        };
        let defined =
            || cubin.symbols.iter().filter_map(|symbol| Some((symbol, start(cubin, symbol)?)));
        // Shared variables that have no offset yet are shown one after another, the last first.
        let mut unplaced_bytes = vec![0u64; cubin.sections.len()];
        for symbol in
            cubin.symbols.iter().rev().filter(|symbol| is_unplaced(symbol) && symbol.section != 0)
        {
            if let Some(offset) = unplaced_bytes.get_mut(symbol.section as usize) {
                labels.places[symbol.section as usize]
                    .entry(*offset)
                    .or_default()
                    .symbols
                    .push(symbol);
                *offset = offset.saturating_add(symbol.size);
            }
        }
        for (symbol, offset) in defined() {
            let offset = offset.saturating_add(unplaced_bytes[symbol.section as usize]);
            labels.places[symbol.section as usize].entry(offset).or_default().symbols.push(symbol);
        }
        cubin.code().try_for_each(|section| labels.name_relocated(section))?;
        cubin.code().for_each(|section| labels.name_targets(section));
        let with_attributes =
            || cubin.sections.iter().filter(|section| section.kind == format::SHT_INFO);
        with_attributes().try_for_each(|section| labels.name_jump_tables(section))?;
        cubin.sections.iter().for_each(|section| labels.name_table_words(section));
        cubin.sections.iter().try_for_each(|section| labels.name_relocated(section))?;
        for (symbol, offset) in defined().filter(|(symbol, _)| has_extent(symbol)) {
            labels.add(symbol.section, offset.saturating_add(symbol.size));
        }
        with_attributes().try_for_each(|section| labels.name_payloads(section))?;
        Ok(labels)
    }

    /// Uses up a number even if the place has a name.
    fn add(&mut self, section: u32, offset: u64) {
        let Some(header) = self.cubin.sections.get(section as usize) else { return };
        let label = if header.is_code() {
            self.code_labels += 1;
            Name::Code(self.code_labels - 1)
        } else {
            self.data_labels += 1;
            Name::Data(self.data_labels - 1)
        };
        if is_place(header, offset) {
            let place = self.places[section as usize].entry(offset).or_default();
            if place.name().is_none() {
                place.label = Some(label);
            }
        }
    }

    fn add_if_new(&mut self, section: &Section, offset: u64) {
        if is_place(section, offset) && self.name(section.index, offset).is_none() {
            self.add(section.index, offset);
        }
    }

    fn name_relocated(&mut self, patched: &Section<'a>) -> Result<(), Error> {
        let cubin = self.cubin;
        for relocation in cubin.completed_relocations_of(patched)? {
            let symbol = &cubin.symbols[relocation.symbol as usize];
            if let Some(section) =
                cubin.sections.get(symbol.section as usize).filter(|s| s.is_code())
            {
                let addend = relocation.addend.unwrap_or_default();
                self.add_if_new(section, symbol.value.wrapping_add_signed(addend));
            }
        }
        Ok(())
    }

    fn name_targets(&mut self, section: &Section) {
        let chip = self.chip;
        for (offset, word) in words(section.data).filter(|&(_, word)| chip.may_have_target(word)) {
            let Ok(instruction) = chip.decode(word) else { continue };
            if effects::jump(&instruction) == Some(effects::Jump::Indirect) {
                // In an object its operand mentions `.`, which takes a number.
                self.code_labels += u32::from(self.cubin.is_object());
            } else if let Some(target) = effects::target(&instruction, offset) {
                self.add_if_new(section, target);
            }
        }
    }

    fn name_jump_tables(&mut self, section: &Section<'a>) -> Result<(), Error> {
        for record in self.cubin.records_in(section)? {
            if record.id != attribute::INDIRECT_BRANCHES {
                continue;
            }
            for Branch { offset, targets, .. } in
                attributes::branches(&record.words()).unwrap_or_default()
            {
                [offset].iter().chain(&targets).for_each(|&at| self.add(section.info, at.into()));
                self.jump_tables.insert((section.info, offset.into()), targets);
            }
        }
        Ok(())
    }

    fn name_table_words(&mut self, bank: &Section) {
        self.table_words(bank).into_iter().for_each(|(_, target)| self.add(bank.info, target));
    }

    /// In an object's own constant bank, the offset and the value of each entry of a jump table.
    pub fn table_words(&self, bank: &Section) -> Vec<(u64, u64)> {
        if !self.cubin.is_object() || !bank.name.starts_with(".nv.constant2.") {
            return Vec::new();
        }
        let tables = self.jump_tables.range((bank.info, 0)..=(bank.info, u64::MAX));
        let targets: HashSet<_> = tables.flat_map(|(_, targets)| targets).collect();
        let words = (0..)
            .step_by(4)
            .zip(bank.data.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)));
        words
            .filter(|(_, word)| targets.contains(word))
            .map(|(offset, word)| (offset, word.into()))
            .collect()
    }

    fn name_payloads(&mut self, section: &Section<'a>) -> Result<(), Error> {
        let mut offset = 0;
        for record in self.cubin.records_in(section)? {
            offset += 4;
            if let Value::Sized(payload) = record.value {
                self.add(section.index, offset);
                offset += payload.len() as u64;
                self.add(section.index, offset);
            }
        }
        Ok(())
    }

    pub fn name(&self, section: u32, offset: u64) -> Option<Name<'a>> {
        self.places.get(section as usize)?.get(&offset)?.name()
    }

    /// The name of a place, or else its offset.
    pub fn text(&self, section: u32, offset: u64) -> String {
        self.name(section, offset).map_or_else(|| format!("{offset:#x}"), |name| name.to_string())
    }

    pub fn places(&self, section: &Section) -> &BTreeMap<u64, Place<'a>> {
        &self.places[section.index as usize]
    }

    pub fn jump_table(&self, section: &Section, offset: u64) -> Option<&[u32]> {
        self.jump_tables.get(&(section.index, offset)).map(Vec::as_slice)
    }
}

/// Whether a listing has a line before which a label for `offset` could stand.
fn is_place(section: &Section, offset: u64) -> bool {
    offset <= section.size && (!section.is_code() || offset.is_multiple_of(16))
}

/// Where a symbol stands in its section, if it has been placed in one.
fn start(cubin: &Cubin, symbol: &Symbol) -> Option<u64> {
    let section = cubin.sections.get(symbol.section as usize).filter(|_| symbol.section != 0)?;
    Some(symbol.value).filter(|&offset| is_place(section, offset) && !is_unplaced(symbol))
}

/// Whether the linker has yet to give a shared variable its offset. Its value is then its alignment.
pub fn is_unplaced(symbol: &Symbol) -> bool {
    matches!(symbol.other & 0xe0, 0x40 | 0xa0)
}

pub fn has_extent(symbol: &Symbol) -> bool {
    symbol.kind != elf::STT_SECTION && symbol.kind != elf::STT_NOTYPE && !is_unplaced(symbol)
}
