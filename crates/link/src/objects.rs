//! Reads the objects, and says what each section and symbol is.
//!
//! Guarantees that every index in the result is in range, and refuses a section that it does not know.

use std::ops::{Index, IndexMut};

use cubin::format::{self, attribute};
use cubin::raw::{self, Cubin, Record, Relocation, Section, Symbol, Value};
use cubin::{Arch, Features};
use object::elf;
use rustc_hash::FxHashSet;

use crate::{Error, Object, Result, quoted, refuse};

/// The most alignment of variables, and of anything else.
const MOST_DATA_ALIGN: u64 = 1 << 24;
const MOST_OTHER_ALIGN: u64 = 1 << 12;
/// Marks the sections of the second form of code that cubins have from sm_100 on.
const SHF_SECOND_FORM: u64 = 0x1000_0000;
/// The symbol types of references to textures, samplers and surfaces.
const STT_TEXTURES: std::ops::RangeInclusive<u8> = 10..=12;

/// A symbol or a section, by its object and its index there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id {
    pub object: u32,
    pub index: u32,
}

/// A value for each symbol, or for each section.
pub struct Table<T>(Vec<Vec<T>>);

impl<T> Index<Id> for Table<T> {
    type Output = T;

    fn index(&self, id: Id) -> &T {
        &self.0[id.object as usize][id.index as usize]
    }
}

impl<T> IndexMut<Id> for Table<T> {
    fn index_mut(&mut self, id: Id) -> &mut T {
        &mut self.0[id.object as usize][id.index as usize]
    }
}

/// The sections of variables that all kernels share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Area {
    Constant,
    Initialised,
    Zeroed,
}

/// What a section is for, or what a symbol names. The numbers are those of routines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A section that is rebuilt or dropped, or a symbol that is undefined.
    None,
    Code(usize),
    /// A kernel's constant bank 0.
    Parameters(usize),
    /// A routine's part of constant bank 2.
    Tables(usize),
    Shared,
    Data(Area),
    Debug,
}

/// A kernel or a function.
pub struct Routine<'a> {
    pub code: Id,
    pub symbol: Id,
    pub is_kernel: bool,
    pub registers: u32,
    pub frame_bytes: u32,
    pub records: Vec<Record<'a>>,
    pub parameters: Option<Id>,
    pub tables: Option<Id>,
    pub calls: Vec<Id>,
    /// The prototypes of its calls through pointers.
    pub indirect_calls: Vec<&'a str>,
    /// The routines whose addresses it takes.
    pub addresses: Vec<Id>,
}

pub struct Input<'a> {
    pub name: &'a str,
    pub cubin: Cubin<'a>,
    roles: Vec<Role>,
    /// For each section.
    relocations: Vec<Vec<Relocation>>,
}

/// All the objects of a link.
pub struct Program<'a> {
    pub arch: Arch,
    pub inputs: Vec<Input<'a>>,
    pub routines: Vec<Routine<'a>>,
    pub prototypes: Vec<(Id, &'a str)>,
    /// The routines whose addresses are taken, with their prototypes.
    pub pointer_targets: Vec<(Id, &'a str)>,
    /// The records of `.nv.info` that are about no one routine, and those of `.nv.compat`.
    pub records: Vec<Record<'a>>,
    pub compatibility: Vec<Record<'a>>,
}

/// Also tells which of `objects` are needed.
pub fn read<'a>(objects: &[Object<'a>], arch: Arch) -> Result<(Program<'a>, Vec<bool>)> {
    let blame = |object: &Object, why: &dyn std::fmt::Display| {
        Error(vec![format!("Cannot link '{}': {why}", object.name)])
    };
    let parse = |object: &Object<'a>| Cubin::parse(object.bytes).map_err(|why| blame(object, &why));
    let cubins = objects.iter().map(parse).collect::<Result<Vec<_>>>()?;
    let used = needed(objects, &cubins);
    let (inputs, routines, prototypes, pointer_targets, records, compatibility) =
        Default::default();
    let mut program =
        Program { arch, inputs, routines, prototypes, pointer_targets, records, compatibility };
    for ((object, cubin), _) in objects.iter().zip(cubins).zip(&used).filter(|(_, used)| **used) {
        program.add(object.name, cubin).map_err(|why| blame(object, &why))?;
    }
    Ok((program, used))
}

fn needed(objects: &[Object], cubins: &[Cubin]) -> Vec<bool> {
    fn names<'c>(cubin: &'c Cubin, is_defined: bool) -> impl Iterator<Item = &'c str> {
        let public = cubin.symbols.iter().filter(|symbol| symbol.binding != elf::STB_LOCAL);
        public.filter(move |symbol| (symbol.section != 0) == is_defined).map(|symbol| symbol.name)
    }
    let all = || objects.iter().zip(cubins);
    let required = || all().filter(|(object, _)| !object.is_optional).map(|(_, cubin)| cubin);
    let mut wanted = FxHashSet::default();
    if objects.iter().any(|object| object.is_optional) {
        wanted.extend(required().flat_map(|cubin| names(cubin, false)));
        required().flat_map(|cubin| names(cubin, true)).for_each(|name| _ = wanted.remove(name));
    }
    // Of two copies of a library, the second supplies nothing.
    let mut supplies = |cubin| names(cubin, true).filter(|name| wanted.remove(name)).count() > 0;
    all().map(|(object, cubin)| !object.is_optional || supplies(cubin)).collect()
}

impl From<cubin::Error> for Error {
    fn from(error: cubin::Error) -> Self {
        Error(vec![error.to_string()])
    }
}

impl<'a> Program<'a> {
    pub fn input(&self, id: Id) -> &Input<'a> {
        &self.inputs[id.object as usize]
    }

    pub fn section(&self, id: Id) -> &Section<'a> {
        &self.input(id).cubin.sections[id.index as usize]
    }

    pub fn symbol(&self, id: Id) -> &Symbol<'a> {
        &self.input(id).cubin.symbols[id.index as usize]
    }

    /// The section of a symbol whose [`Self::role`] is not [`Role::None`].
    pub fn home(&self, symbol: Id) -> Id {
        Id { index: self.symbol(symbol).section, ..symbol }
    }

    pub fn role(&self, symbol: Id) -> Role {
        let section = self.symbol(symbol).section as usize;
        self.input(symbol).roles.get(section).copied().unwrap_or(Role::None)
    }

    pub fn relocations(&self, section: Id) -> &[Relocation] {
        &self.input(section).relocations[section.index as usize]
    }

    pub fn routine_name(&self, routine: usize) -> &'a str {
        self.symbol(self.routines[routine].symbol).name
    }

    /// A symbol and its object, for a message.
    pub fn describe(&self, symbol: Id) -> String {
        format!("{} in '{}'", quoted(self.symbol(symbol).name), self.input(symbol).name)
    }

    pub fn sections(&self) -> impl Iterator<Item = (Id, Role)> {
        (0..).zip(&self.inputs).flat_map(|(object, input)| {
            (0..).zip(&input.roles).map(move |(index, &role)| (Id { object, index }, role))
        })
    }

    pub fn symbols(&self) -> impl Iterator<Item = (Id, &Symbol<'a>)> {
        (0..).zip(&self.inputs).flat_map(|(object, input)| {
            (0..).zip(&input.cubin.symbols).map(move |(index, it)| (Id { object, index }, it))
        })
    }

    pub fn for_symbols<T>(&self, value: impl Fn(Id) -> T) -> Table<T> {
        let row = |(object, input): (u32, &Input)| {
            (0..input.cubin.symbols.len() as u32).map(|index| value(Id { object, index })).collect()
        };
        Table((0..).zip(&self.inputs).map(row).collect())
    }

    pub fn for_sections<T: Clone>(&self, value: T) -> Table<T> {
        Table(self.inputs.iter().map(|input| vec![value.clone(); input.roles.len()]).collect())
    }

    fn add(&mut self, name: &'a str, cubin: Cubin<'a>) -> Result {
        if !cubin.is_object() {
            refuse!("it is a finished program; make an object with ptxas -c or nvcc -rdc=true");
        }
        if cubin.arch.major() != self.arch.major() || cubin.arch.number > self.arch.number {
            refuse!("it is for {}, and the link is for {}", cubin.arch, self.arch);
        }
        if cubin.arch.features == Features::Exact {
            if cubin.arch.number != self.arch.number {
                refuse!("it is only for {}, and the link is for {}", cubin.arch, self.arch);
            }
            self.arch.features = Features::Exact;
        }
        let object = self.inputs.len() as u32;
        let mut input = Input { name, roles: Vec::new(), relocations: Vec::new(), cubin };
        self.add_routines(object, &mut input)?;
        self.add_sections(object, &mut input)?;
        self.add_records(&input)?;
        self.add_graph(object, &input)?;
        check_symbols(&input)?;
        self.inputs.push(input);
        Ok(())
    }

    fn add_routines(&mut self, object: u32, input: &mut Input<'a>) -> Result {
        input.roles = vec![Role::None; input.cubin.sections.len()];
        for section in input.cubin.code().filter(|it| it.flags & SHF_SECOND_FORM == 0) {
            let symbol = input.cubin.symbol(section.function_symbol())?;
            if !symbol.is_function() || symbol.section != section.index || section.index == 0 {
                refuse!("{} holds no function", section.name);
            }
            // ABI 7 keeps this count in the section's header.
            let barriers = Some(section.header_barriers() as u8).filter(|&count| count > 0);
            let record = |count| Record { id: attribute::BARRIERS, value: Value::Byte(count) };
            input.roles[section.index as usize] = Role::Code(self.routines.len());
            self.routines.push(Routine {
                code: Id { object, index: section.index },
                symbol: Id { object, index: section.function_symbol() },
                is_kernel: symbol.is_kernel(),
                registers: section.header_registers(),
                frame_bytes: 0,
                records: barriers.map(record).into_iter().collect(),
                parameters: None,
                tables: None,
                calls: Vec::new(),
                indirect_calls: Vec::new(),
                addresses: Vec::new(),
            });
        }
        Ok(())
    }

    fn add_sections(&mut self, object: u32, input: &mut Input<'a>) -> Result {
        use elf::{SHT_NOTE, SHT_PROGBITS, SHT_REL, SHT_RELA, SHT_STRTAB, SHT_SYMTAB};
        use format::*;
        const BANK_2: u32 = SHT_CONSTANT + 2;
        const BANK_3: u32 = SHT_CONSTANT + 3;

        for section in &input.cubin.sections {
            let (id, name) = (Id { object, index: section.index }, section.name);
            let owner = match input.roles.get(section.info as usize) {
                Some(&Role::Code(routine)) => Some(routine),
                _ => None,
            };
            let is_debug = name.starts_with(".debug_") || name.starts_with(".nv_debug");
            let role = match (section.kind, owner) {
                _ if section.index == 0 || section.flags & SHF_SECOND_FORM != 0 => Role::None,
                _ if section.is_code() => input.roles[section.index as usize],
                (SHT_INFO, Some(routine)) => {
                    self.routines[routine].records.extend(input.cubin.records_in(section)?);
                    Role::None
                }
                (SHT_CONSTANT, Some(at)) if self.routines[at].parameters.replace(id).is_none() => {
                    Role::Parameters(at)
                }
                (BANK_2, Some(at)) if self.routines[at].tables.replace(id).is_none() => {
                    Role::Tables(at)
                }
                (BANK_3, None) => Role::Data(Area::Constant),
                (SHT_GLOBAL_INIT, _) => Role::Data(Area::Initialised),
                (SHT_GLOBAL, _) => Role::Data(Area::Zeroed),
                (SHT_SHARED, _) => Role::Shared,
                (SHT_PROGBITS, _) if is_debug => Role::Debug,
                (SHT_SYMTAB | SHT_STRTAB | elf::SHT_SYMTAB_SHNDX | SHT_NOTE, _)
                | (SHT_REL | SHT_RELA | SHT_RELOCATION_ACTIONS, _)
                | (SHT_INFO | SHT_COMPAT | SHT_CALL_GRAPH | SHT_PROTOTYPES, _) => Role::None,
                _ if name.starts_with(".nv.uft") || name.starts_with(".nv.udt") => {
                    refuse!("functions and variables with .attribute(.unified) are not supported")
                }
                _ => refuse!("its section {name} is of a kind that warpsmith cannot link"),
            };
            let holds_variables = matches!(role, Role::Data(_) | Role::Shared);
            check_align(
                name,
                section.align,
                if holds_variables { MOST_DATA_ALIGN } else { MOST_OTHER_ALIGN },
            )?;
            let relocations = match role {
                Role::None => Vec::new(),
                _ => input.cubin.relocations_of(section)?,
            };
            if !relocations.is_empty() && matches!(role, Role::Parameters(_) | Role::Tables(_)) {
                refuse!("addresses in {name} are not supported");
            }
            input.relocations.push(relocations);
            input.roles[section.index as usize] = role;
        }
        Ok(())
    }

    /// The routine whose code holds a symbol.
    fn holder(&mut self, input: &Input, symbol: u32) -> Result<Option<&mut Routine<'a>>> {
        Ok(match input.roles.get(input.cubin.symbol(symbol)?.section as usize) {
            Some(&Role::Code(routine)) => Some(&mut self.routines[routine]),
            _ => None,
        })
    }

    fn add_records(&mut self, input: &Input<'a>) -> Result {
        for record in input.cubin.records(".nv.info")? {
            match (record.id, record.value, &record.words()[..]) {
                (attribute::MAX_STACK_SIZE | attribute::MIN_STACK_SIZE, ..) => {}
                (attribute::REGISTERS | attribute::FRAME_SIZE, _, &[symbol, value]) => {
                    let Some(routine) = self.holder(input, symbol)? else { continue };
                    match record.id {
                        attribute::REGISTERS => routine.registers = routine.registers.max(value),
                        _ => routine.frame_bytes = routine.frame_bytes.saturating_add(value),
                    }
                }
                // It may name a symbol, whose number would change.
                (id, Value::Sized(_), _) => {
                    let name = raw::names::ATTRIBUTES.label(id.into());
                    refuse!("its attribute {name} is one that warpsmith cannot link");
                }
                _ => self.records.push(record),
            }
        }
        self.compatibility.extend(input.cubin.records(".nv.compat")?);
        Ok(())
    }

    /// The call graph is four lists, each opened by a row with no symbol.
    fn add_graph(&mut self, object: u32, input: &Input<'a>) -> Result {
        let cubin = &input.cubin;
        let rows = |name| {
            let row = |row: &[u8; 8]| u64::from_le_bytes(*row);
            cubin.data(name).as_chunks().0.iter().map(row).map(|it| (it as u32, (it >> 32) as u32))
        };
        let id = |index| cubin.symbol(index).map(|_| Id { object, index });
        let strings = cubin.data(".strtab");
        let mut unread = cubin.bytes.len() * raw::MOST_SHARING;
        let mut text = |offset: u32| {
            let bytes = raw::until_nul(strings.get(offset as usize..).unwrap_or_default());
            match (str::from_utf8(bytes), unread.checked_sub(bytes.len())) {
                (Ok(text), Some(left)) if !text.contains(char::is_control) => {
                    unread = left;
                    Ok(text)
                }
                _ => refuse!("the prototype at {offset:#x} in .strtab is damaged"),
            }
        };
        for (symbol, prototype) in rows(".nv.prototype") {
            self.prototypes.push((id(symbol)?, text(prototype)?));
        }
        let mut list = 0;
        for (symbol, value) in rows(".nv.callgraph") {
            if symbol == 0 {
                list = value.wrapping_neg();
            } else if list == 2 {
                self.pointer_targets.push((id(symbol)?, text(value)?));
            } else if let Some(routine) = self.holder(input, symbol)? {
                // An alias is listed as calling the function that it names.
                let is_alias = symbol != routine.symbol.index && value == routine.symbol.index;
                match list {
                    1 if is_alias => {}
                    1 => routine.calls.push(id(value)?),
                    3 => routine.indirect_calls.push(text(value)?),
                    4 => routine.addresses.push(id(value)?),
                    _ => refuse!("its call graph has the unknown list {list}"),
                }
            }
        }
        Ok(())
    }
}

fn check_align(name: &str, align: u64, most: u64) -> Result {
    if align > most || !align.max(1).is_power_of_two() {
        refuse!("{name} has the alignment {align}; it must be a power of two up to {most}");
    }
    Ok(())
}

pub fn is_shared(symbol: &Symbol) -> bool {
    symbol.kind == format::STT_VARIABLE && symbol.other & format::STO_SHARED != 0
}

pub fn is_common(symbol: &Symbol) -> bool {
    symbol.section == u32::from(elf::SHN_COMMON)
}

fn check_symbols(input: &Input) -> Result {
    for symbol in &input.cubin.symbols {
        let role = input.roles.get(symbol.section as usize).copied().unwrap_or(Role::None);
        if STT_TEXTURES.contains(&symbol.kind) {
            let name = quoted(symbol.name);
            refuse!("{name} is a texture or surface reference; pass a texture or surface object");
        } else if role == Role::Shared || is_shared(symbol) || is_common(symbol) {
            // These have no place yet, and state their alignment instead.
            check_align(symbol.name, symbol.value, MOST_DATA_ALIGN)?;
        } else if role != Role::None {
            let section = &input.cubin.sections[symbol.section as usize];
            if symbol.value.saturating_add(symbol.size) > section.size {
                refuse!("{} lies outside {}", quoted(symbol.name), section.name);
            }
        }
    }
    Ok(())
}
