//! Writes a module as a cubin, with sections in the order that ptxas uses.
//!
//! Sections and symbols refer to each other, so the work has three steps: number the sections,
//! number the symbols, then fill in the sections that name symbols.

mod debug;
mod object;
mod relocations;

use std::borrow::Cow;
use std::collections::BTreeMap;

use ::object::elf;

use self::relocations::Relocations;
use crate::container::{Section, Strings, assemble, cuda_note, put, tool_note};
use crate::format::{self, attribute};
use crate::info::{self, Records};
use crate::{
    CodeField, CodeRelocation, Error, Linkage, Module, Relocation, Space, Symbol, Variable, refuse,
};

const STRTAB: u32 = 2;
const SYMTAB: u32 = 3;
const DEBUG_FRAME: u32 = 4;
const TOOL_NOTE: u32 = 5;
const CUDA_NOTE: u32 = 6;
const MODULE_INFO: u32 = 7;
const COMPAT: u32 = 8;

const BANK_BYTES: u64 = 1 << 16;
/// The most global data, zeros included, that variables with initial values may have together.
pub const MAX_INITIALISED_BYTES: u64 = 1 << 31;
const MAX_ZEROED_BYTES: u64 = 1 << 48;
const MAX_ALIGN: u32 = 1 << 24;
const CODE_ALIGN: u32 = 128;
const TABLE_ENTRY_BYTES: u32 = 24;

const READ_ONLY: u32 = elf::SHF_ALLOC;
const WRITABLE: u32 = elf::SHF_ALLOC | elf::SHF_WRITE;

/// Lays `module` out as a cubin. Equal modules give equal bytes.
pub fn write(module: &Module) -> Result<Vec<u8>, Error> {
    let data = Data::place(module)?;
    let mut writer = Writer::new(module, &data)?;
    writer.add_sections();
    let count = writer.sections.len();
    if count >= usize::from(elf::SHN_LORESERVE) {
        let routines = module.kernels.len() + module.functions.len();
        refuse!("{routines} kernels and functions need {count} ELF sections; the limit is 65279");
    }
    writer.add_symbols();
    writer.fill_attributes()?;
    writer.fill_relocations();
    writer.fill_debug_relocations()?;
    let kind = if module.object.is_some() { elf::ET_REL } else { elf::ET_EXEC };
    Ok(assemble(
        writer.sections,
        kind,
        CUDA_NOTE << 24 | u32::from(module.target.number()) << 8 | 4,
    ))
}

/// The sections that hold variables.
#[derive(Clone, Copy, PartialEq)]
enum Home {
    Constant,
    Initialised,
    Zeroed,
    Shared,
}

#[derive(Default)]
struct Area {
    used: bool,
    size: u64,
    align: u32,
    bytes: Vec<u8>,
    /// Each address that only the driver or the linker knows, with its offset in the area.
    addresses: Vec<Relocation>,
}

/// Where the variables lie, and their initial bytes.
struct Data {
    places: Vec<(Home, u64)>,
    areas: [Area; 4],
}

impl Data {
    fn place(module: &Module) -> Result<Self, Error> {
        let mut data = Data { places: Vec::new(), areas: Default::default() };
        for variable in &module.variables {
            data.reserve(variable)?;
        }
        for (variable, &(home, offset)) in module.variables.iter().zip(&data.places) {
            if matches!(home, Home::Constant | Home::Initialised) {
                data.areas[home as usize].fill(offset, variable, module)?;
            }
        }
        if module.address_table.len() as u64 * 8 > BANK_BYTES {
            let count = module.address_table.len();
            refuse!("the code takes the addresses of {count} global variables; the limit is 8192");
        }
        let has_address = |&symbol: &Symbol| {
            exists(module, symbol) && space_of(module, symbol).is_none_or(|s| s == Space::Global)
        };
        if let Some(symbol) = module.address_table.iter().find(|symbol| !has_address(symbol)) {
            refuse!("the address table names {symbol:?}, which is not in global memory");
        }
        if module.pointer_targets.iter().any(|&(symbol, _)| !exists(module, symbol)) {
            refuse!("a function pointer leads out of the module");
        }
        Ok(data)
    }

    fn reserve(&mut self, variable: &Variable) -> Result<(), Error> {
        let Variable { name, size, .. } = variable;
        let align = variable.align.max(1);
        if !align.is_power_of_two() || align > MAX_ALIGN {
            refuse!("variable '{name}' has alignment {align}; it must be a power of two to 2^24");
        }
        if variable.init.len() as u64 > *size {
            refuse!("the initial value of '{name}' is longer than its {size} bytes");
        }
        if matches!(variable.linkage, Linkage::Extern | Linkage::Common) {
            self.places.push((Home::Zeroed, 0));
            return Ok(());
        }
        let is_zero = variable.init.is_empty() && variable.relocations.is_empty();
        let (home, limit, what) = match variable.space {
            Space::Const { .. } => (Home::Constant, BANK_BYTES, "constant"),
            Space::Shared => (Home::Shared, MAX_ZEROED_BYTES, "shared"),
            Space::Global if is_zero => (Home::Zeroed, MAX_ZEROED_BYTES, "global"),
            Space::Global => (Home::Initialised, MAX_INITIALISED_BYTES, "initialised global"),
        };
        let area = &mut self.areas[home as usize];
        let offset = match variable.space {
            Space::Const { offset } => offset.into(),
            Space::Global | Space::Shared => area.size.next_multiple_of(align.into()),
        };
        area.size = area.size.max(offset.saturating_add(*size));
        if area.size > limit {
            refuse!("variable '{name}' takes {what} data past the limit of {limit} bytes");
        }
        area.used = true;
        area.align = area.align.max(align);
        self.places.push((home, offset));
        Ok(())
    }
}

impl Area {
    fn fill(&mut self, base: u64, variable: &Variable, module: &Module) -> Result<(), Error> {
        self.bytes.resize(self.size as usize, 0);
        self.bytes[base as usize..][..variable.init.len()].copy_from_slice(&variable.init);
        for relocation in &variable.relocations {
            let fits = relocation.offset.saturating_add(8) <= variable.size;
            if !fits || !exists(module, relocation.target) {
                refuse!("an address in the initial value of '{}' is out of range", variable.name);
            }
            let at = base + relocation.offset;
            let value = match space_of(module, relocation.target) {
                Some(Space::Const { offset }) if !relocation.generic && module.object.is_none() => {
                    i64::from(offset).wrapping_add(relocation.addend)
                }
                _ => {
                    self.addresses.push(Relocation { offset: at, ..*relocation });
                    0
                }
            };
            self.bytes[at as usize..][..8].copy_from_slice(&value.to_le_bytes());
        }
        Ok(())
    }
}

fn space_of(module: &Module, symbol: Symbol) -> Option<Space> {
    let Symbol::Variable(index) = symbol else { return None };
    Some(module.variables.get(index)?.space)
}

fn exists(module: &Module, symbol: Symbol) -> bool {
    space_of(module, symbol).is_some()
        || module.routine_index(symbol).is_some()
        || symbol == Symbol::ConstantBytes && module.object.is_some()
}

/// A kernel or function, with the numbers of its sections (0 for none) and symbols.
#[derive(Default)]
struct Code<'a> {
    name: &'a str,
    linkage: Linkage,
    bytes: &'a [u8],
    registers: u32,
    frame_bytes: u32,
    relocations: &'a [CodeRelocation],
    indirect_calls: &'a [String],
    text: u32,
    info: u32,
    rela: Relocations,
    symbol: u32,
    bank0: u32,
}

struct Entry<'a> {
    name: &'a str,
    kind: u8,
    other: u8,
    section: u32,
    value: u64,
    size: u64,
}

impl<'a> Entry<'a> {
    fn marker(name: &'a str, kind: u8, section: u32) -> Self {
        Entry { name, kind, other: 0, section, value: 0, size: 0 }
    }
}

struct SymbolTable {
    names: Strings,
    entries: Vec<u8>,
}

impl SymbolTable {
    fn len(&self) -> u32 {
        self.entries.len() as u32 / TABLE_ENTRY_BYTES
    }

    fn add(&mut self, linkage: Linkage, symbol: Entry<'_>) -> u32 {
        let index = self.len();
        let binding = match linkage {
            Linkage::Local => elf::STB_LOCAL,
            Linkage::Global | Linkage::Common | Linkage::Extern => elf::STB_GLOBAL,
            Linkage::Weak => elf::STB_WEAK,
        };
        let name = self.names.add(symbol.name);
        put!(self.entries, name, binding << 4 | symbol.kind, symbol.other, symbol.section as u16);
        put!(self.entries, symbol.value, symbol.size);
        index
    }
}

struct Writer<'a> {
    module: &'a Module,
    data: &'a Data,
    sections: Vec<Section<'a>>,
    /// The kernels, then the functions.
    code: Vec<Code<'a>>,
    /// The section with the relocations of each debug section.
    debug_relas: Vec<u32>,
    call_graph: u32,
    reserved_shared: u32,
    address_table_rela: Relocations,
    area_sections: [u32; 4],
    area_relas: [Relocations; 4],
    section_symbols: Vec<u32>,
    variable_symbols: Vec<u32>,
    extern_symbols: Vec<u32>,
    /// An object's section of prototypes, and its symbol for the size of the constants.
    prototypes: u32,
    constant_size: u32,
    /// The symbols of each function's aliases.
    aliases: BTreeMap<u32, Vec<u32>>,
}

impl<'a> Writer<'a> {
    fn new(module: &'a Module, data: &'a Data) -> Result<Self, Error> {
        macro_rules! code {
            ($routine:expr) => {
                Code {
                    name: &$routine.name,
                    linkage: $routine.linkage,
                    bytes: &$routine.code,
                    registers: $routine.registers,
                    frame_bytes: $routine.frame_bytes,
                    relocations: &$routine.code_relocations,
                    indirect_calls: &$routine.indirect_calls,
                    ..Code::default()
                }
            };
        }
        let kernels = module.kernels.iter().map(|kernel| code!(kernel));
        let code: Vec<_> = kernels.chain(module.functions.iter().map(|f| code!(f))).collect();
        for kernel in &module.kernels {
            let (name, bytes) = (&kernel.name, kernel.constants.len());
            if bytes as u64 > BANK_BYTES {
                refuse!("kernel '{name}' has {bytes} bytes of tables; the limit is {BANK_BYTES}");
            }
            let align = kernel.shared_align.max(1);
            if !align.is_power_of_two() || align > MAX_ALIGN {
                refuse!("kernel '{name}' has the shared-memory alignment {align}");
            }
        }
        for routine in &code {
            if !routine.relocations.iter().all(|relocation| exists(module, relocation.target)) {
                refuse!("'{}' refers to something that is not in the module", routine.name);
            }
        }
        Ok(Writer {
            module,
            data,
            sections: vec![Section::default()],
            code,
            debug_relas: Vec::new(),
            call_graph: 0,
            reserved_shared: 0,
            address_table_rela: Relocations::default(),
            area_sections: [0; 4],
            area_relas: Default::default(),
            section_symbols: Vec::new(),
            variable_symbols: vec![0; module.variables.len()],
            extern_symbols: Vec::new(),
            prototypes: 0,
            constant_size: 0,
            aliases: BTreeMap::new(),
        })
    }

    fn add(&mut self, name: impl Into<String>, kind: u32, flags: u32, align: u32) -> u32 {
        self.sections.push(Section { name: name.into(), kind, flags, align, ..Section::default() });
        self.sections.len() as u32 - 1
    }

    fn section(&mut self, index: u32) -> &mut Section<'a> {
        &mut self.sections[index as usize]
    }

    /// Marks `section`, if there is one, as being about `subject`.
    fn attach(&mut self, section: u32, subject: u32) {
        if section != 0 {
            self.section(section).flags |= elf::SHF_INFO_LINK;
            self.section(section).info = subject;
        }
    }

    fn add_table(&mut self, name: impl Into<String>, kind: u32, align: u32, entry: u32) -> u32 {
        let index = self.add(name, kind, 0, align);
        self.section(index).link = SYMTAB;
        self.section(index).entry_size = entry;
        index
    }

    fn add_rela_if(&mut self, needed: bool, subject: &str) -> u32 {
        if !needed {
            return 0;
        }
        self.add_table(format!(".rela{subject}"), elf::SHT_RELA, 8, TABLE_ENTRY_BYTES)
    }

    fn add_sections(&mut self) {
        self.add_leading_sections();
        self.add_debug_sections();
        for i in 0..self.code.len() {
            let name = format!(".nv.info.{}", self.code[i].name);
            self.code[i].info = self.add_table(name, format::SHT_INFO, 4, 0);
        }
        self.call_graph = self.add_table(".nv.callgraph", format::SHT_CALL_GRAPH, 4, 8);
        self.add_relocation_sections();
        self.add_loaded_sections();
        if self.module.object.is_some() {
            self.mark_object_sections();
        }
    }

    /// The sections that every cubin has, at fixed indices.
    fn add_leading_sections(&mut self) {
        self.add(".shstrtab", elf::SHT_STRTAB, 0, 1);
        self.add(".strtab", elf::SHT_STRTAB, 0, 1);
        self.add_table(".symtab", elf::SHT_SYMTAB, 8, TABLE_ENTRY_BYTES);
        self.section(SYMTAB).link = STRTAB;
        self.add(".debug_frame", elf::SHT_PROGBITS, 0, 1);
        self.add(".note.nv.tkinfo", elf::SHT_NOTE, format::SHF_TOOL_NOTE, 4);
        let target = self.module.target;
        self.section(TOOL_NOTE).data = tool_note(&format!("-arch {} ", target.arch())).into();
        self.add(".note.nv.cuinfo", elf::SHT_NOTE, format::SHF_CUDA_NOTE, 4);
        self.section(CUDA_NOTE).data =
            cuda_note(self.module.ptx_sm.unwrap_or(target.number())).into();
        self.section(CUDA_NOTE).link = TOOL_NOTE;
        self.add_table(".nv.info", format::SHT_INFO, 4, 0);
        if !target.is_before_hopper() {
            self.attach(CUDA_NOTE, COMPAT);
            self.add(".nv.compat", format::SHT_COMPAT, 0, 4);
            self.section(COMPAT).data = info::compat_records(self.module).into();
        }
    }

    fn add_loaded_sections(&mut self) {
        let module = self.module;
        if !module.address_table.is_empty() {
            let bank = self.add(".nv.constant4", elf::SHT_PROGBITS, READ_ONLY, 8);
            self.section(bank).zeros = 8 * module.address_table.len() as u64;
            self.attach_relocations(self.address_table_rela, bank);
        }
        self.add_area(Home::Constant, elf::SHT_PROGBITS, READ_ONLY);
        let mut tables = vec![0; self.code.len()];
        for (kernel, bank) in module.kernels.iter().zip(&mut tables) {
            if !kernel.constants.is_empty() {
                let name = format!(".nv.constant2.{}", kernel.name);
                *bank = self.add(name, elf::SHT_PROGBITS, READ_ONLY, 8);
                self.section(*bank).data = Cow::Borrowed(&kernel.constants);
            }
        }
        let is_earlier = module.target.is_before_hopper();
        if is_earlier {
            self.add_parameter_banks();
        }
        for (i, bank) in tables.into_iter().enumerate() {
            let Code { name, bytes, info, rela, .. } = self.code[i];
            let flags = READ_ONLY | elf::SHF_EXECINSTR;
            let text = self.add(format!(".text.{name}"), elf::SHT_PROGBITS, flags, CODE_ALIGN);
            self.section(text).data = Cow::Borrowed(bytes);
            self.section(text).link = SYMTAB;
            self.code[i].text = text;
            self.attach_relocations(rela, text);
            for section in [info, bank] {
                self.attach(section, text);
            }
        }
        self.add_area(Home::Initialised, elf::SHT_PROGBITS, WRITABLE);
        if module.object.is_none() && !is_earlier {
            self.reserved_shared = self.add(".nv.shared.reserved.0", elf::SHT_NOBITS, WRITABLE, 1);
        }
        self.add_area(Home::Shared, elf::SHT_NOBITS, WRITABLE);
        self.add_area(Home::Zeroed, elf::SHT_NOBITS, WRITABLE);
        for (i, kernel) in module.kernels.iter().enumerate() {
            if kernel.shared_bytes > 0 || kernel.dynamic_shared {
                let align = kernel.shared_align.max(if kernel.dynamic_shared { 16 } else { 1 });
                let name = format!(".nv.shared.{}", kernel.name);
                let shared = self.add(name, elf::SHT_NOBITS, WRITABLE, align);
                self.section(shared).zeros = u64::from(module.target.reserved_shared())
                    + u64::from(kernel.dynamic_shared_offset());
                self.attach(shared, self.code[i].text);
            }
        }
        if !is_earlier {
            self.add_parameter_banks();
        }
        for i in 0..module.kernels.len() {
            self.attach(self.code[i].bank0, self.code[i].text);
        }
    }

    fn add_parameter_banks(&mut self) {
        let module = self.module;
        for (i, kernel) in module.kernels.iter().enumerate() {
            let (name, bytes) = (format!(".nv.constant0.{}", kernel.name), kernel.param_bytes());
            let bank = self.add(name, elf::SHT_PROGBITS, READ_ONLY, 4);
            self.section(bank).zeros =
                u64::from(module.target.param_base(bytes)) + u64::from(bytes);
            self.code[i].bank0 = bank;
        }
    }

    fn add_area(&mut self, home: Home, kind: u32, flags: u32) {
        let area = &self.data.areas[home as usize];
        if area.used {
            let index = self.add(area_name(home), kind, flags, area.align);
            self.section(index).data = Cow::Borrowed(&area.bytes);
            self.section(index).zeros = area.size - area.bytes.len() as u64;
            self.attach_relocations(self.area_relas[home as usize], index);
            self.area_sections[home as usize] = index;
        }
    }

    fn add_symbols(&mut self) {
        let entries = vec![0; TABLE_ENTRY_BYTES as usize];
        let mut table = SymbolTable { names: Strings::default(), entries };
        for (index, section) in (0..).zip(&self.sections) {
            let is_loaded = section.flags & elf::SHF_ALLOC != 0 && index != self.reserved_shared;
            // In an object, one debug section refers to another by its symbol.
            let is_debug = self.module.object.is_some() && section.name.starts_with(".debug_");
            let is_table = [elf::SHT_NOTE, format::SHT_RELOCATION_ACTIONS].contains(&section.kind);
            let named = is_loaded || is_debug || is_table || index == self.call_graph;
            let symbol = Entry::marker(&section.name, elf::STT_SECTION, index);
            self.section_symbols.push(if named { table.add(Linkage::Local, symbol) } else { 0 });
        }
        self.add_definitions(&mut table, |linkage| linkage == Linkage::Local);
        self.add_constant_size(&mut table);
        let locals = table.len();
        let reserved = Entry::marker(".nv.reservedSmem.offset0", elf::STT_OBJECT, 0);
        if !self.module.target.is_before_hopper() {
            table.add(Linkage::Weak, Entry { size: 4, ..reserved });
        }
        if self.reserved_shared != 0 {
            let name = "__nv_reservedSMEM_offset_0_alias";
            let alias = Entry::marker(name, elf::STT_NOTYPE, self.reserved_shared);
            table.add(Linkage::Weak, Entry { other: format::STO_RESERVED_SHARED, ..alias });
        }
        self.add_definitions(&mut table, |linkage| linkage != Linkage::Local);
        for (index, name) in self.module.externs.iter().enumerate() {
            let other = self.module.extern_flags(index);
            let undefined = Entry { other, ..Entry::marker(name, elf::STT_FUNC, 0) };
            self.extern_symbols.push(table.add(Linkage::Global, undefined));
        }
        self.add_object_symbols(&mut table);
        self.fill_call_graph(&mut table.names);
        self.section(SYMTAB).info = locals;
        self.section(SYMTAB).data = table.entries.into();
        self.section(STRTAB).data = table.names.0.into();
    }

    fn add_definitions(&mut self, table: &mut SymbolTable, wanted: fn(Linkage) -> bool) {
        for (i, variable) in self.module.variables.iter().enumerate() {
            if wanted(variable.linkage) {
                let (home, value) = self.data.places[i];
                let symbol = Entry {
                    name: &variable.name,
                    kind: elf::STT_OBJECT,
                    other: if variable.managed { format::STO_MANAGED } else { 0 },
                    section: self.area_sections[home as usize],
                    value,
                    size: variable.size,
                };
                let symbol = match self.module.object {
                    Some(_) => object::as_unlinked(variable, symbol),
                    None => symbol,
                };
                self.variable_symbols[i] = table.add(variable.linkage, symbol);
            }
        }
        for (i, code) in self.code.iter_mut().enumerate() {
            if wanted(code.linkage) {
                let symbol = Entry {
                    name: code.name,
                    kind: elf::STT_FUNC,
                    other: if i < self.module.kernels.len() { format::STO_ENTRY } else { 0 },
                    section: code.text,
                    value: 0,
                    size: code.bytes.len() as u64,
                };
                code.symbol = table.add(code.linkage, symbol);
                let registers =
                    if self.module.target.is_before_hopper() { code.registers } else { 0 };
                self.sections[code.text as usize].info = registers << 24 | code.symbol;
            }
        }
    }

    fn fill_attributes(&mut self) -> Result<(), Error> {
        let mut shared = Records::default();
        for code in self.code.iter().rev() {
            shared.words(attribute::REGISTERS, &[code.symbol, code.registers]);
            if self.module.object.is_some() {
                shared.words(attribute::MAX_STACK_SIZE, &[code.symbol, 0]);
            }
            shared.words(attribute::FRAME_SIZE, &[code.symbol, code.frame_bytes]);
        }
        for ((i, code), used) in self.code.iter().enumerate().zip(self.module.externs_used()) {
            let externs: Vec<_> = used.iter().map(|&index| self.extern_symbols[index]).collect();
            let records = match self.module.kernels.get(i) {
                Some(kernel) => {
                    let stack = kernel.stack_bytes.max(kernel.frame_bytes);
                    if self.module.object.is_none() {
                        shared.words(attribute::MIN_STACK_SIZE, &[code.symbol, stack]);
                    }
                    info::kernel_records(
                        self.module.target,
                        kernel,
                        self.section_symbols[code.bank0 as usize],
                        &externs,
                    )?
                }
                None => info::function_records(
                    self.module.target,
                    &self.module.functions[i - self.module.kernels.len()],
                    &externs,
                ),
            };
            self.sections[code.info as usize].data = records.into();
        }
        if self.code.is_empty() {
            shared.isa_version(self.module.target);
        }
        self.section(MODULE_INFO).data = shared.0.into();
        Ok(())
    }

    fn number_of(&self, symbol: Symbol) -> u32 {
        match symbol {
            Symbol::Kernel(index) => self.code[index].symbol,
            Symbol::Function(index) => self.code[self.module.kernels.len() + index].symbol,
            Symbol::Extern(index) => self.extern_symbols[index],
            Symbol::Variable(index) => self.variable_symbols[index],
            Symbol::ConstantBytes => self.constant_size,
        }
    }

    /// Four lists, each opened by a marker row: direct calls, the prototypes of functions whose
    /// addresses are taken, those of indirect calls, and who takes each address.
    fn fill_call_graph(&mut self, strings: &mut Strings) {
        let mut offsets = BTreeMap::new();
        let mut text = |text: &'a str| *offsets.entry(text).or_insert_with(|| strings.add(text));
        let mut lists: [Vec<(u32, u32)>; 4] = Default::default();
        for (symbol, prototype) in &self.module.pointer_targets {
            lists[1].push((self.number_of(*symbol), text(prototype)));
        }
        for code in &self.code {
            lists[2].extend(code.indirect_calls.iter().map(|call| (code.symbol, text(call))));
            for relocation in code.relocations {
                let row = (code.symbol, self.number_of(relocation.target));
                match (relocation.field, relocation.target) {
                    (CodeField::Call, _) => lists[0].push(row),
                    (CodeField::HandleLow, _) => {
                        lists[1].push((row.1, 0));
                        lists[3].push(row);
                    }
                    (_, Symbol::Function(_) | Symbol::Extern(_)) if relocation.addend == 0 => {
                        lists[3].push(row)
                    }
                    _ => {}
                }
            }
        }
        let stored = self.data.areas.iter().flat_map(|area| &area.addresses);
        let kernels = stored.filter(|address| self.module.is_kernel(address.target));
        lists[1].extend(kernels.map(|address| (self.number_of(address.target), 0)));
        // nvlink fails if it drops an alias but keeps its function, so who needs one needs both.
        for list in [0, 3] {
            let twins = |&(user, function): &(u32, u32)| {
                self.aliases.get(&function).into_iter().flatten().map(move |&alias| (user, alias))
            };
            let rows: Vec<_> = lists[list].iter().flat_map(twins).collect();
            lists[list].extend(rows);
        }
        for (&function, aliases) in &self.aliases {
            lists[0].extend(aliases.iter().map(|&alias| (alias, function)));
        }
        let graph = self.sections[self.call_graph as usize].data.to_mut();
        for (mut rows, list) in lists.into_iter().zip(1i32..) {
            rows.sort_unstable();
            rows.dedup();
            put!(graph, 0u32, -list);
            rows.into_iter().for_each(|(first, second)| put!(graph, first, second));
        }
    }
}

fn area_name(home: Home) -> &'static str {
    match home {
        Home::Constant => ".nv.constant3",
        Home::Initialised => ".nv.global.init",
        Home::Zeroed => ".nv.global",
        Home::Shared => ".nv_debug.shared",
    }
}
