//! What each function of a cubin needs in order to run.

use std::collections::{HashMap, HashSet};

use object::elf;

use super::{Cubin, Record, Section, attribute, until_nul};
use crate::{Error, Kernel, format, info, refuse};

/// The stack size of a kernel that recurses.
const UNBOUNDED: u32 = u32::MAX;

/// A kernel, or a function with a section of its own.
#[derive(Clone, Debug)]
pub struct Resources<'a> {
    pub name: &'a str,
    pub code: Section<'a>,
    pub is_kernel: bool,
    pub registers: u32,
    pub barriers: u32,
    /// With that of its callees. None if it has no bound, and 0 until the code is linked.
    pub stack_bytes: Option<u32>,
    /// From sm_90 on, a finished kernel's includes the kilobyte that the system reserves.
    pub shared_bytes: u64,
    /// Local memory outside the stack.
    pub local_bytes: u64,
    /// The number and the section of each constant bank of its own.
    pub banks: Vec<(u32, Section<'a>)>,
    /// Those of `.nv.info.<name>`.
    pub records: Vec<Record<'a>>,
}

impl Resources<'_> {
    /// The words of the first record with this id.
    pub fn attribute(&self, id: u8) -> Option<Vec<u32>> {
        self.records.iter().find(|record| record.id == id).map(Record::words)
    }

    /// The offsets of the instructions that the assembler marked as spills or refills.
    pub fn marked_spills(&self) -> Vec<u32> {
        let annotations = self.records.iter().filter(|record| record.id == attribute::ANNOTATIONS);
        let words: Vec<u32> = annotations.flat_map(Record::words).collect();
        // Other kinds may have other lengths.
        let spills =
            words.as_chunks().0.iter().take_while(|[kind, _]| *kind == attribute::SPILL_ANNOTATION);
        spills.map(|&[_, offset]| offset).collect()
    }
}

/// The names, parameters and bounds of the kernels in a finished cubin of any architecture.
pub fn interfaces(bytes: &[u8]) -> Result<Vec<Kernel>, Error> {
    let cubin = Cubin::parse(bytes)?;
    if cubin.is_object() {
        refuse!("the cubin is an object for the linker, not a whole program");
    }
    let interface = |routine: Resources| {
        let mut kernel = Kernel { name: routine.name.to_owned(), ..Kernel::default() };
        info::apply_kernel_records(&routine.records, &mut kernel).map(|()| kernel)
    };
    cubin.resources()?.into_iter().filter(|routine| routine.is_kernel).map(interface).collect()
}

/// What a cubin says of the program that wrote it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tool<'a> {
    pub name: &'a [u8],
    pub version: &'a [u8],
    pub build: &'a [u8],
    pub options: &'a [u8],
}

impl<'a> Tool<'a> {
    /// Reads a note of `.note.nv.tkinfo`: a version, five offsets, and the strings.
    pub fn parse(note: &'a [u8]) -> Option<Self> {
        let (offsets, strings) = note.split_at_checked(24)?;
        let text = |index: usize| {
            let offset = u32::from_le_bytes(offsets.as_chunks().0[index]);
            strings.get(offset as usize..).map(until_nul)
        };
        Some(Tool { name: text(2)?, version: text(3)?, build: text(4)?, options: text(5)? })
    }
}

impl<'a> Section<'a> {
    /// For a constant bank, its number, and the function that it belongs to unless all share it.
    pub fn bank(&self) -> Option<(u32, Option<&'a str>)> {
        let rest = self.name.strip_prefix(".nv.constant")?;
        let (number, owner) = rest.split_once('.').map_or((rest, None), |(n, o)| (n, Some(o)));
        Some((number.parse().ok()?, owner))
    }
}

impl<'a> Cubin<'a> {
    /// One entry for each section of code, in the order of the file.
    pub fn resources(&self) -> Result<Vec<Resources<'a>>, Error> {
        let mut figures = HashMap::new();
        for record in self.records(".nv.info")? {
            if let [symbol, value] = record.words()[..] {
                figures.insert((record.id, symbol), value);
            }
        }
        let mut banks = HashMap::<_, Vec<_>>::new();
        for section in &self.sections {
            if let Some((number, Some(owner))) = section.bank() {
                banks.entry(owner).or_default().push((number, *section));
            }
        }
        let mut all = Vec::new();
        let mut symbols = HashSet::new();
        for &code in self.code() {
            let symbol = self.symbol(code.function_symbol())?;
            let name = symbol.name;
            if !symbols.insert(code.function_symbol()) {
                refuse!("not a valid cubin: two sections hold the code of '{name}'");
            }
            let figure = |id| figures.get(&(id, code.function_symbol())).copied();
            let own = |prefix| self.section_of(&code, &format!("{prefix}{name}"));
            let size = |prefix| own(prefix).map_or(0, |section| section.size);
            let mut resources = Resources {
                name,
                code,
                is_kernel: symbol.is_kernel(),
                registers: figure(attribute::REGISTERS).unwrap_or(code.header_registers()),
                barriers: code.header_barriers(),
                stack_bytes: Some(figure(attribute::MIN_STACK_SIZE).unwrap_or(0))
                    .filter(|&bytes| bytes != UNBOUNDED),
                shared_bytes: size(".nv.shared."),
                local_bytes: size(".nv.local."),
                banks: banks.remove(name).unwrap_or_default(),
                records: own(".nv.info.").map_or(Ok(Vec::new()), |it| self.records_in(it))?,
            };
            if let Some(&[count]) = resources.attribute(attribute::BARRIERS).as_deref() {
                resources.barriers = count;
            }
            all.push(resources);
        }
        Ok(all)
    }

    /// The programs that wrote the file. ABI 7 names none.
    pub fn tools(&self) -> impl Iterator<Item = Tool<'a>> {
        let notes =
            self.sections.iter().filter(|s| s.kind == elf::SHT_NOTE).flat_map(Section::notes);
        notes.filter(|note| note.kind == format::NOTE_TOOL).filter_map(|n| Tool::parse(n.data))
    }

    /// The direct calls between functions that have sections, as (caller, callee) symbols.
    pub fn calls(&self) -> impl Iterator<Item = (u32, u32)> + use<'a> {
        let rows = self.data(".nv.callgraph").as_chunks::<8>().0.iter().map(|row| {
            let row = u64::from_le_bytes(*row);
            (row as u32, (row >> 32) as u32)
        });
        // Rows with no caller divide the table into parts, of which the first has the direct calls.
        rows.skip(1).take_while(|&(caller, _)| caller != 0)
    }
}
