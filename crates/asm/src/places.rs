//! Finds every offset into code that a cubin holds, so that the text can give each a label.
//!
//! Most are declared: by symbols, relocations, attributes and branches. Two kinds are not, and are
//! recognised by their values: the return address that a `MOV` sets before a relative call, and the
//! entries of jump tables. An offset that code may hold in any other way is pinned.

use std::collections::{BTreeMap, HashMap, HashSet};

use cubin::format;
use cubin::raw::{Cubin, Record, Section};
use listing::attributes::{self, Field, Layout};
use object::elf;
use sass::mods::Absolute;
use sass::sm90::effects::{self, Jump};
use sass::{Chip, Instruction, Opcode, OperandKind};

use crate::Error;
use crate::code::WORD_BYTES;

/// How many instructions before its call a return address is looked for.
const RETURN_ADDRESS_REACH: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A point between instructions, where control may arrive.
    Point,
    /// One instruction, which keeps its label if another is put before it.
    Instruction,
}

#[derive(Clone, Copy, Default)]
pub struct Place {
    pub is_point: bool,
    pub is_instruction: bool,
    pub is_pinned: bool,
}

pub struct Places<'a> {
    pub chip: Chip,
    cubin: &'a Cubin<'a>,
    /// By section, then by offset.
    all: Vec<BTreeMap<u64, Place>>,
    /// The instructions whose immediate is an offset, by their section and offset.
    immediates: HashSet<(u32, u64)>,
    /// The points whose address a relocation puts in code.
    relocated_points: HashSet<(u32, u64)>,
    /// The words of data that are offsets, by their section and offset.
    table_entries: HashSet<(u32, u64)>,
}

/// For each word of an attribute's payload, the kind of place whose offset it is.
pub fn offsets_in(record: &Record, words: &[u32]) -> Vec<Option<Kind>> {
    let mut kinds = Vec::with_capacity(words.len());
    match attributes::layout(record.id) {
        Layout::Once(_) => {}
        Layout::Entries(fields) => {
            let stride = fields.iter().map(|field| field.bytes()).sum::<usize>() / 4;
            let is_offset =
                |index: usize| fields[0] == Field::Offset && index.is_multiple_of(stride);
            kinds.extend(
                (0..words.len()).map(|index| is_offset(index).then_some(Kind::Instruction)),
            );
        }
        Layout::Annotations => {
            let spills = words.as_chunks().0.iter().take_while(|&&[kind, _]| kind == 1);
            kinds.extend(spills.flat_map(|_| [None, Some(Kind::Instruction)]));
        }
        Layout::Branches => {
            for branch in attributes::branches(words).unwrap_or_default() {
                kinds.extend([Some(Kind::Instruction), None, None]);
                kinds.extend(branch.targets.iter().map(|_| Some(Kind::Point)));
            }
        }
    }
    kinds.resize(words.len(), None);
    kinds
}

/// Whether the instruction adds a register to its target.
pub fn is_computed(instruction: &Instruction) -> bool {
    effects::jump(instruction).is_some()
        && matches!(
            instruction.srcs.first().map(|source| source.kind),
            Some(OperandKind::Reg(_) | OperandKind::UReg(_))
        )
}

impl<'a> Places<'a> {
    pub fn find(chip: Chip, cubin: &'a Cubin<'a>) -> Result<Self, Error> {
        let all = vec![BTreeMap::new(); cubin.sections.len()];
        let mut places = Self {
            chip,
            cubin,
            all,
            immediates: HashSet::new(),
            relocated_points: HashSet::new(),
            table_entries: HashSet::new(),
        };
        let mut functions: HashMap<u32, HashSet<u64>> = HashMap::new();
        for symbol in cubin.symbols.iter().filter(|symbol| symbol.kind != elf::STT_SECTION) {
            if symbol.value != 0 {
                places.add(symbol.section, symbol.value, Kind::Point);
                functions.entry(symbol.section).or_default().insert(symbol.value);
            }
            places.add(symbol.section, symbol.value.wrapping_add(symbol.size), Kind::Point);
        }
        let mut jump_targets: HashMap<u32, HashSet<u32>> = HashMap::new();
        for section in &cubin.sections {
            match section.kind {
                elf::SHT_REL | elf::SHT_RELA => places.relocated(section)?,
                format::SHT_INFO => {
                    places.attributed(section, jump_targets.entry(section.info).or_default())?
                }
                _ => {}
            }
        }
        places.jump_tables(jump_targets);
        for section in cubin.code() {
            places.branched_to(section, &functions.remove(&section.index).unwrap_or_default());
        }
        Ok(places)
    }

    /// The place at `offset`, if that is in code and between instructions.
    fn place(&mut self, section: u32, offset: u64) -> Option<&mut Place> {
        let header = self.cubin.sections.get(section as usize)?;
        let is_place =
            header.is_code() && offset <= header.size && offset.is_multiple_of(WORD_BYTES);
        is_place.then(|| self.all[section as usize].entry(offset).or_default())
    }

    fn add(&mut self, section: u32, offset: u64, kind: Kind) {
        match (self.place(section, offset), kind) {
            (Some(place), Kind::Point) => place.is_point = true,
            (Some(place), Kind::Instruction) => place.is_instruction = true,
            (None, _) => {}
        }
    }

    /// Also takes an offset inside an instruction.
    fn pin(&mut self, section: u32, offset: u64) {
        if let Some(place) = self.place(section, offset - offset % WORD_BYTES) {
            place.is_pinned = true;
        }
    }

    fn relocated(&mut self, table: &Section<'a>) -> Result<(), Error> {
        for relocation in self.cubin.relocations_in(table)? {
            self.add(table.info, relocation.offset, Kind::Instruction);
            if !relocation.offset.is_multiple_of(WORD_BYTES) {
                self.pin(table.info, relocation.offset);
            }
            let symbol = &self.cubin.symbols[relocation.symbol as usize];
            if let Some(addend) = relocation.addend.filter(|&addend| addend != 0) {
                let offset = symbol.value.wrapping_add_signed(addend);
                self.add(symbol.section, offset, Kind::Point);
                if self.cubin.sections.get(table.info as usize).is_some_and(Section::is_code) {
                    self.relocated_points.insert((symbol.section, offset));
                }
            }
        }
        Ok(())
    }

    fn attributed(
        &mut self,
        section: &Section<'a>,
        jump_targets: &mut HashSet<u32>,
    ) -> Result<(), Error> {
        for record in self.cubin.records_in(section)? {
            let words = record.words();
            for (&word, kind) in words.iter().zip(offsets_in(&record, &words)) {
                kind.inspect(|&kind| self.add(section.info, word.into(), kind));
                jump_targets.extend((kind == Some(Kind::Point)).then_some(word));
            }
        }
        Ok(())
    }

    /// Takes the words in a function's own constant bank that equal a target of its jumps.
    fn jump_tables(&mut self, targets: HashMap<u32, HashSet<u32>>) {
        let mut missing = targets.clone();
        for bank in self.cubin.sections.iter().filter(|s| s.name.starts_with(".nv.constant2.")) {
            let (Some(targets), Some(missing)) =
                (targets.get(&bank.info), missing.get_mut(&bank.info))
            else {
                continue;
            };
            for (offset, word) in (0..).step_by(4).zip(bank.data.as_chunks().0) {
                let word = u32::from_le_bytes(*word);
                if word != 0 && targets.contains(&word) {
                    self.table_entries.insert((bank.index, offset));
                    missing.remove(&word);
                }
            }
        }
        for (section, targets) in missing {
            targets.into_iter().for_each(|target| self.pin(section, target.into()));
        }
    }

    fn branched_to(&mut self, section: &Section, functions: &HashSet<u64>) {
        let words = section.data.as_chunks().0;
        let chip = self.chip;
        let decoded = |index: usize| chip.decode(u128::from_le_bytes(words[index]));
        let (mut has_pointers, mut has_own_address, mut after_last_call) = (false, false, 0);
        for index in 0..words.len() {
            let offset = WORD_BYTES * index as u64;
            let Ok(instruction) = decoded(index) else {
                // It may be a branch, to anywhere.
                [offset, section.size].into_iter().for_each(|at| self.pin(section.index, at));
                continue;
            };
            // Before Hopper, a return address is `LEPC`'s own plus a difference of two numbers.
            has_own_address |= chip.is_before_hopper() && instruction.opcode == Opcode::Lepc;
            if has_own_address && matches!(instruction.opcode, Opcode::Lepc | Opcode::Call) {
                [offset, offset + WORD_BYTES]
                    .into_iter()
                    .for_each(|at| self.pin(section.index, at));
            }
            let Some(target) = effects::target(&instruction, offset) else { continue };
            match is_computed(&instruction) {
                true if target == 0 => {}
                true => [offset, target].into_iter().for_each(|at| self.pin(section.index, at)),
                false => self.add(section.index, target, Kind::Point),
            }
            let is_call =
                effects::jump(&instruction) == Some(Jump::Call) && !instruction.mods.has(Absolute);
            if !is_call {
                continue;
            }
            has_pointers |= is_computed(&instruction);
            let next = offset + WORD_BYTES;
            let earlier = after_last_call.max(index.saturating_sub(RETURN_ADDRESS_REACH))..index;
            let setting: Vec<_> = earlier
                .filter_map(|at| Some((at, sets_return(&decoded(at).ok()?, at, next)?)))
                .collect();
            match setting[..] {
                [(at, is_immediate)] => {
                    self.add(section.index, next, Kind::Point);
                    self.immediates
                        .extend(is_immediate.then_some((section.index, WORD_BYTES * at as u64)));
                }
                [] if self.relocated_points.contains(&(section.index, next)) => {}
                _ => self.pin(section.index, next),
            }
            after_last_call = index + 1;
        }
        if has_pointers {
            functions.iter().for_each(|&start| self.pin(section.index, start));
        }
    }

    pub fn of(&self, section: &Section) -> &BTreeMap<u64, Place> {
        &self.all[section.index as usize]
    }

    /// The label of a place, or else its offset.
    pub fn text(&self, section: u32, offset: u64, kind: Kind) -> String {
        self.label(section, offset, kind).unwrap_or_else(|| format!("{offset:#x}"))
    }

    pub fn label(&self, section: u32, offset: u64, kind: Kind) -> Option<String> {
        let place = self.all.get(section as usize)?.get(&offset)?;
        match kind {
            Kind::Point => place.is_point.then(|| format!("L{section}_{offset:x}")),
            Kind::Instruction => place.is_instruction.then(|| format!("I{section}_{offset:x}")),
        }
    }

    pub fn has_offset_immediate(&self, section: &Section, offset: u64) -> bool {
        self.immediates.contains(&(section.index, offset))
    }

    pub fn is_table_entry(&self, section: &Section, offset: u64) -> bool {
        self.table_entries.contains(&(section.index, offset))
    }
}

/// If the instruction with this index puts `address` in a register: whether by an immediate.
fn sets_return(instruction: &Instruction, index: usize, address: u64) -> Option<bool> {
    match (instruction.opcode, instruction.srcs.first()?.kind) {
        (Opcode::Mov, OperandKind::Imm(value)) if u64::from(value) == address => Some(true),
        (Opcode::Lepc, _)
            if effects::target(instruction, WORD_BYTES * index as u64) == Some(address) =>
        {
            Some(false)
        }
        _ => None,
    }
}
