//! Writes the linked cubin, with the sections that nvlink 13.0 writes.
//!
//! Sections and symbols refer to each other, so the work has three steps: number the sections,
//! number the symbols, then fill in the sections that name symbols.

mod records;
mod symbols;

use std::borrow::Cow;
use std::collections::BTreeSet;

use cubin::container::{self, Section, Strings, put};
use cubin::format;
use cubin::raw::Relocation;
use object::elf;
use rustc_hash::FxHashMap;

use crate::layout::{Extent, Layout};
use crate::objects::{Area, Id, Program, Table};
use crate::reach::Reach;
use crate::relocate::{Contents, Piece};
use crate::resolve::Names;
use crate::totals::Total;
use crate::{Result, refuse};

const STRTAB: u32 = 2;
const SYMTAB: u32 = 3;
const TOOL_NOTE: u32 = 4;
const CUDA_NOTE: u32 = 5;
const MODULE_INFO: u32 = 6;
const CALL_GRAPH: u32 = 7;
const PROTOTYPES: u32 = 8;
const RELOCATION_ACTIONS: u32 = 9;

const READ_ONLY: u32 = elf::SHF_ALLOC;
const WRITABLE: u32 = elf::SHF_ALLOC | elf::SHF_WRITE;
const AREA_NAMES: [&str; 3] = [".nv.constant3", ".nv.global.init", ".nv.global"];
/// From these architectures on, a section's header holds no register count, and `e_flags` differs.
const FIRST_WITHOUT_HEADER_REGISTERS: u32 = 90;
const FIRST_WITH_SECOND_FORM: u32 = 100;
const FIRST_WITH_COMPAT: u32 = 90;

/// The numbers of a routine's sections; 0 for none.
#[derive(Clone, Copy, Default)]
struct Sections {
    info: u32,
    text: u32,
    parameters: u32,
}

/// A section of relocations that waits for the numbers of symbols.
struct Pending {
    section: u32,
    addresses: Vec<(Relocation, Id)>,
}

struct Writer<'p, 'a> {
    program: &'p Program<'a>,
    names: &'p Names,
    reach: &'p Reach,
    layout: &'p Layout<'a>,
    /// The new names of local symbols whose own are taken.
    renamed: FxHashMap<Id, String>,
    sections: Vec<Section<'a>>,
    routines: Vec<Sections>,
    areas: [u32; 3],
    pending: Vec<Pending>,
    strings: Strings,
    /// The number of each symbol in the output, and of each section's symbol; 0 for none.
    numbers: Table<u32>,
    section_symbols: Vec<u32>,
}

pub fn write<'a>(
    program: &Program<'a>,
    names: &Names,
    reach: &Reach,
    totals: &[Total],
    layout: &Layout<'a>,
    contents: Contents<'a>,
) -> Result<Vec<u8>> {
    let mut writer = Writer {
        program,
        names,
        reach,
        layout,
        renamed: FxHashMap::default(),
        sections: vec![Section::default()],
        routines: vec![Sections::default(); program.routines.len()],
        areas: [0; 3],
        pending: Vec::new(),
        strings: Strings::default(),
        numbers: program.for_symbols(|_| 0),
        section_symbols: Vec::new(),
    };
    writer.rename_locals();
    writer.add_leading_sections();
    writer.add_contents(contents);
    let count = writer.sections.len();
    if count >= usize::from(elf::SHN_LORESERVE) {
        let routines = writer.live().count();
        refuse!("{routines} kernels and functions need {count} ELF sections; the limit is 65279");
    }
    writer.add_symbols();
    writer.fill_code_headers(totals);
    writer.fill_records(totals);
    writer.fill_call_graph();
    writer.fill_relocations();
    writer.sections[STRTAB as usize].data = writer.strings.0.into();

    let number = program.arch.number;
    let flags = CUDA_NOTE << 24 | number << 8 | if number < FIRST_WITH_SECOND_FORM { 4 } else { 2 };
    Ok(container::assemble(writer.sections, elf::ET_EXEC, flags))
}

impl<'p, 'a> Writer<'p, 'a> {
    fn live(&self) -> impl Iterator<Item = usize> + use<'p> {
        let is_live = &self.reach.is_live;
        (0..is_live.len()).filter(move |&routine| is_live[routine])
    }

    fn section(&mut self, index: u32) -> &mut Section<'a> {
        &mut self.sections[index as usize]
    }

    fn add(&mut self, name: impl Into<String>, kind: u32, flags: u32, align: u64) -> u32 {
        let align = align as u32;
        self.sections.push(Section { name: name.into(), kind, flags, align, ..Section::default() });
        self.sections.len() as u32 - 1
    }

    fn add_table(&mut self, name: impl Into<String>, kind: u32, align: u64, entry: u32) -> u32 {
        let index = self.add(name, kind, 0, align);
        (self.section(index).link, self.section(index).entry_size) = (SYMTAB, entry);
        index
    }

    /// Marks `section`, if there is one, as being about `subject`.
    fn attach(&mut self, section: u32, subject: u32) {
        if section != 0 {
            self.section(section).flags |= elf::SHF_INFO_LINK;
            self.section(section).info = subject;
        }
    }

    fn name_for(&self, prefix: &str, routine: usize) -> String {
        [prefix, self.name(self.program.routines[routine].symbol)].concat()
    }

    fn add_leading_sections(&mut self) {
        self.add(".shstrtab", elf::SHT_STRTAB, 0, 1);
        self.add(".strtab", elf::SHT_STRTAB, 0, 1);
        self.add_table(".symtab", elf::SHT_SYMTAB, 8, 24);
        self.section(SYMTAB).link = STRTAB;
        self.add(".note.nv.tkinfo", elf::SHT_NOTE, format::SHF_TOOL_NOTE, 4);
        self.add(".note.nv.cuinfo", elf::SHT_NOTE, format::SHF_CUDA_NOTE, 4);
        self.section(CUDA_NOTE).link = TOOL_NOTE;
        self.add_table(".nv.info", format::SHT_INFO, 4, 0);
        self.add_table(".nv.callgraph", format::SHT_CALL_GRAPH, 4, 8);
        self.add_table(".nv.prototype", format::SHT_PROTOTYPES, 4, 8);
        self.add(".nv.rel.action", format::SHT_RELOCATION_ACTIONS, 0, 8);
        self.section(RELOCATION_ACTIONS).entry_size = 8;
        self.section(RELOCATION_ACTIONS).data = Cow::Borrowed(format::RELOCATION_ACTIONS);
        if self.program.arch.number >= FIRST_WITH_COMPAT {
            let compat = self.add(".nv.compat", format::SHT_COMPAT, 0, 4);
            self.section(compat).data = self.compatibility().0.into();
            self.attach(CUDA_NOTE, compat);
        }

        // After ours come the notes of the programs that made the objects.
        let (arch, cubins) = (self.program.arch, self.program.inputs.iter().map(|it| &it.cubin));
        let notes = cubins.clone().filter_map(|cubin| cubin.section(".note.nv.tkinfo"));
        let notes = notes.flat_map(|it| it.notes()).filter(|note| note.kind == format::NOTE_TOOL);
        let mut tools = container::tool_note(&format!("nvlink -arch {arch} "));
        for note in BTreeSet::from_iter(notes.map(|note| note.data)) {
            tools.extend(container::note(format::NOTE_TOOL, note));
        }
        self.section(TOOL_NOTE).data = tools.into();
        let oldest = cubins.filter_map(|cubin| cubin.ptx_target()).min().unwrap_or(arch.number);
        self.section(CUDA_NOTE).data = container::cuda_note(oldest as u16).into();
    }

    /// Adds the sections for the relocations of `piece`: one with addends, and one without.
    fn add_relocations(&mut self, subject: &str, piece: &mut Piece) -> [u32; 2] {
        let addresses = std::mem::take(&mut piece.addresses).into_iter();
        let (with, without) = addresses.partition(|(relocation, _)| relocation.addend.is_some());
        let tables: [(Vec<_>, _, _, _); 2] =
            [(with, ".rela", elf::SHT_RELA, 24), (without, ".rel", elf::SHT_REL, 16)];
        tables.map(|(addresses, prefix, kind, entry)| {
            if addresses.is_empty() {
                return 0;
            }
            let section = self.add_table([prefix, subject].concat(), kind, 8, entry);
            self.pending.push(Pending { section, addresses });
            section
        })
    }

    fn fill(&mut self, section: u32, piece: Piece, relocations: [u32; 2]) {
        self.section(section).data = piece.bytes.into();
        relocations.into_iter().for_each(|table| self.attach(table, section));
    }

    /// What the driver loads comes last, ordered so that equal permissions are neighbours.
    fn add_contents(&mut self, Contents { mut code, mut areas, debug }: Contents<'a>) {
        let (program, layout, kernels) = (self.program, self.layout, &self.reach.kernels);
        for (name, mut piece) in debug {
            let section = self.add(name, elf::SHT_PROGBITS, 0, 1);
            let relocations = self.add_relocations(name, &mut piece);
            self.fill(section, piece, relocations);
        }
        let mut code_relocations = Vec::new();
        for at in self.live() {
            self.routines[at].info =
                self.add_table(self.name_for(".nv.info.", at), format::SHT_INFO, 4, 0);
            code_relocations
                .push(self.add_relocations(&self.name_for(".text.", at), &mut code[at]));
        }
        let area_relocations =
            [0, 1, 2].map(|at| self.add_relocations(AREA_NAMES[at], &mut areas[at]));
        let mut add_area = |writer: &mut Self, area: Area, kind, flags| {
            let (at, Extent { size, align }) = (area as usize, layout.area(area));
            if align > 0 {
                let section = writer.add(AREA_NAMES[at], kind, flags, align);
                writer.section(section).zeros = size - areas[at].bytes.len() as u64;
                writer.fill(section, std::mem::take(&mut areas[at]), area_relocations[at]);
                writer.areas[at] = section;
            }
        };

        add_area(self, Area::Constant, elf::SHT_PROGBITS, READ_ONLY);
        let banks = Vec::from_iter((0..kernels.len()).map(|kernel| self.add_banks(kernel)));
        for (at, relocations) in self.live().zip(code_relocations) {
            let (name, flags) = (self.name_for(".text.", at), READ_ONLY | elf::SHF_EXECINSTR);
            let align = program.section(program.routines[at].code).align;
            let text = self.add(name, elf::SHT_PROGBITS, flags, align);
            self.section(text).link = SYMTAB;
            self.fill(text, std::mem::take(&mut code[at]), relocations);
            self.attach(self.routines[at].info, text);
            self.routines[at].text = text;
        }
        add_area(self, Area::Initialised, elf::SHT_PROGBITS, WRITABLE);
        add_area(self, Area::Zeroed, elf::SHT_NOBITS, WRITABLE);
        for ((&at, memory), tables) in kernels.iter().zip(&layout.kernels).zip(banks) {
            let (Extent { size, align }, mut shared) = (memory.shared, 0);
            if align > 0 {
                shared =
                    self.add(self.name_for(".nv.shared.", at), elf::SHT_NOBITS, WRITABLE, align);
                self.section(shared).zeros = size;
            }
            let Sections { text, parameters, .. } = self.routines[at];
            [parameters, tables, shared].into_iter().for_each(|section| self.attach(section, text));
        }
    }

    /// Adds a kernel's parameters and tables, and gives the section of the tables.
    fn add_banks(&mut self, kernel: usize) -> u32 {
        let (program, layout, at) = (self.program, self.layout, self.reach.kernels[kernel]);
        if let Some(bank) = program.routines[at].parameters.map(|id| program.section(id)) {
            let name = self.name_for(".nv.constant0.", at);
            let section = self.add(name, elf::SHT_PROGBITS, READ_ONLY, bank.align);
            self.section(section).data = Cow::Borrowed(bank.data);
            self.routines[at].parameters = section;
        }
        let memory = &layout.kernels[kernel];
        if memory.table_parts.is_empty() {
            return 0;
        }
        let mut bytes = vec![0; memory.tables.size as usize];
        for &part in &memory.table_parts {
            let data = program.section(part).data;
            bytes[layout.starts[part] as usize..][..data.len()].copy_from_slice(data);
        }
        let name = self.name_for(".nv.constant2.", at);
        let section = self.add(name, elf::SHT_PROGBITS, READ_ONLY, memory.tables.align);
        self.section(section).data = bytes.into();
        section
    }

    fn total_of<'t>(&self, routine: usize, totals: &'t [Total]) -> Option<&'t Total> {
        self.reach.kernels.binary_search(&routine).ok().map(|kernel| &totals[kernel])
    }

    fn fill_code_headers(&mut self, totals: &[Total]) {
        let holds_registers = self.program.arch.number < FIRST_WITHOUT_HEADER_REGISTERS;
        for at in self.live() {
            let routine = &self.program.routines[at];
            let registers = self.total_of(at, totals).map_or(routine.registers, |it| it.registers);
            let info =
                self.numbers[routine.symbol] | if holds_registers { registers << 24 } else { 0 };
            self.section(self.routines[at].text).info = info;
        }
    }

    fn fill_relocations(&mut self) {
        for Pending { section, addresses } in std::mem::take(&mut self.pending) {
            let mut entries = Vec::with_capacity(24 * addresses.len());
            for (Relocation { offset, kind, addend, .. }, target) in addresses {
                put!(entries, offset, kind, self.numbers[target]);
                addend.into_iter().for_each(|addend| put!(entries, addend));
            }
            self.section(section).data = entries.into();
        }
    }
}
