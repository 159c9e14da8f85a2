//! A read-only view of any cubin: every architecture, ELF ABI 7 and 8, programs and objects.
//!
//! [`Cubin::parse`] checks the tables once. After it, every section's bytes are inside the file,
//! every name is printable UTF-8, and the names and contents together are at most
//! [`MOST_SHARING`] times the file, so a walk over them is linear.

mod lines;
pub mod names;
mod records;
mod resources;

use std::sync::OnceLock;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, Rel64, Rela64};
use object::read::SymbolIndex;
use object::read::elf::{FileHeader, Rela, SectionHeader, Sym};

pub use crate::format::{attribute, compat};
use crate::{Arch, Error, Features, format, refuse};
pub use lines::{LineTable, Row, SourceFile, Span};
pub use records::{Record, Value, records};
pub use resources::{Resources, Tool, interfaces};

/// Sections may overlap and names may share bytes, up to this many times the size of the file.
pub const MOST_SHARING: usize = 16;

/// The bit of `e_flags` that marks an `a` target, in ABI 7 and in the first files of ABI 8.
const EXACT_TARGET_ABI_7: u32 = 0x800;
const EXACT_TARGET_ABI_8: u32 = 0x8;

#[derive(Clone, Debug)]
pub struct Cubin<'a> {
    pub bytes: &'a [u8],
    pub header: Header,
    /// A cubin does not record the suffix `f`; only its fatbin entry does.
    pub arch: Arch,
    /// By ELF index, from the null section.
    pub sections: Vec<Section<'a>>,
    /// By ELF index, from the null symbol.
    pub symbols: Vec<Symbol<'a>>,
    /// The indices of the sections, by name and then by `sh_info`. A linker reads many small files,
    /// so this waits for the need.
    by_name: OnceLock<Vec<usize>>,
    /// Each relocation section, after the section that it applies to, in order.
    patched_by: Vec<(u32, usize)>,
}

/// The fields of the ELF header that differ between cubins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub os_abi: u8,
    pub abi_version: u8,
    /// `e_type`
    pub kind: u16,
    /// `e_version`: the CUDA release in ABI 7.
    pub version: u32,
    pub flags: u32,
}

impl Header {
    /// The number of the architecture, and whether the code is for that one alone.
    pub fn target(&self) -> Result<(u32, bool), Error> {
        match self.abi_version {
            7 => Ok((self.flags & 0xff, self.flags & EXACT_TARGET_ABI_7 != 0)),
            8 => Ok((self.flags >> 8 & 0xff, self.flags & EXACT_TARGET_ABI_8 != 0)),
            other => refuse!("the cubin has ELF ABI version {other}; only 7 and 8 are known"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Section<'a> {
    pub index: u32,
    pub name: &'a str,
    /// `sh_type`
    pub kind: u32,
    pub flags: u64,
    pub address: u64,
    pub offset: u64,
    pub size: u64,
    pub link: u32,
    pub info: u32,
    pub align: u64,
    pub entry_size: u64,
    /// Empty for a section that takes no room in the file.
    pub data: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol<'a> {
    pub name: &'a str,
    pub value: u64,
    pub size: u64,
    /// `STT_*`
    pub kind: u8,
    /// `STB_*`
    pub binding: u8,
    pub other: u8,
    /// 0 if the symbol is undefined. It may be a reserved index, which names no section.
    pub section: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    pub offset: u64,
    pub kind: u32,
    /// An index into [`Cubin::symbols`], checked.
    pub symbol: u32,
    /// None in a REL section, where the addend lies in the patched bytes.
    pub addend: Option<i64>,
}

/// One entry of a note section.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Note<'a> {
    pub owner: &'a [u8],
    pub kind: u32,
    pub data: &'a [u8],
}

/// Whether `bytes` begin as a cubin does.
pub fn is_cubin(bytes: &[u8]) -> bool {
    bytes.starts_with(&elf::ELFMAG) && bytes.get(18..20) == Some(&format::MACHINE.to_le_bytes())
}

/// Whether `bytes` begin as an object for the linker does.
pub fn is_object(bytes: &[u8]) -> bool {
    is_cubin(bytes) && bytes[16..18] == elf::ET_REL.to_le_bytes()
}

fn damaged(error: object::Error) -> Error {
    Error(format!("not a valid cubin: {error}"))
}

/// What is left of [`MOST_SHARING`].
struct Budget(usize);

impl Budget {
    fn spend<'a>(&mut self, bytes: &'a [u8]) -> Result<&'a [u8], Error> {
        let Some(left) = self.0.checked_sub(bytes.len()) else {
            refuse!("not a valid cubin: its sections and names overlap {MOST_SHARING} times over");
        };
        self.0 = left;
        Ok(bytes)
    }

    fn name<'a>(
        &mut self,
        name: object::Result<&'a [u8]>,
        owner: &str,
        index: usize,
    ) -> Result<&'a str, Error> {
        let name = name.ok().map(|name| self.spend(name)).transpose()?;
        // Without an early exit, this takes many bytes at a time.
        let is_plain =
            |name: &str| name.bytes().fold(true, |all, it| all & matches!(it, b' '..=b'~'));
        match name.and_then(|name| str::from_utf8(name).ok()) {
            Some(name) if is_plain(name) || !name.contains(char::is_control) => Ok(name),
            _ => refuse!("not a valid cubin: {owner} {index} has no readable name"),
        }
    }
}

impl<'a> Cubin<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        if !is_cubin(bytes) {
            refuse!("not a cubin");
        }
        if bytes[4] == elf::ELFCLASS32 {
            refuse!("32-bit cubins are not supported");
        }
        let elf_header = FileHeader64::<LE>::parse(bytes).map_err(damaged)?;
        let header = Header {
            os_abi: elf_header.e_ident().os_abi,
            abi_version: elf_header.e_ident().abi_version,
            kind: elf_header.e_type(LE),
            version: elf_header.e_version(LE),
            flags: elf_header.e_flags(LE),
        };
        let (number, is_exact) = header.target()?;
        // These end the file, so they show a cut that spared the sections.
        elf_header.program_headers(LE, bytes).map_err(damaged)?;
        let mut budget = Budget(bytes.len().saturating_mul(MOST_SHARING));
        let table = elf_header.sections(LE, bytes).map_err(damaged)?;
        let mut sections = Vec::with_capacity(table.len());
        for (index, section) in table.iter().enumerate() {
            let name = budget.name(table.section_name(LE, section), "section", index)?;
            let kind = section.sh_type(LE);
            let data = if format::SHT_UNSTORED.contains(&kind) {
                &[]
            } else if let Ok(data) = section.data(LE, bytes) {
                budget.spend(data)?
            } else {
                refuse!("not a valid cubin: section {name} runs past the end of the file");
            };
            sections.push(Section {
                index: index as u32,
                name,
                kind,
                flags: section.sh_flags(LE),
                address: section.sh_addr(LE),
                offset: section.sh_offset(LE),
                size: section.sh_size(LE),
                link: section.sh_link(LE),
                info: section.sh_info(LE),
                align: section.sh_addralign(LE),
                entry_size: section.sh_entsize(LE),
                data,
            });
        }
        let table = table.symbols(LE, bytes, elf::SHT_SYMTAB).map_err(damaged)?;
        let mut symbols = Vec::with_capacity(table.len());
        for (index, symbol) in table.iter().enumerate() {
            let section = table.symbol_section(LE, symbol, SymbolIndex(index)).map_err(damaged)?;
            symbols.push(Symbol {
                name: budget.name(table.symbol_name(LE, symbol), "symbol", index)?,
                value: symbol.st_value(LE),
                size: symbol.st_size(LE),
                kind: symbol.st_type(),
                binding: symbol.st_bind(),
                other: symbol.st_other(),
                section: section.map_or(symbol.st_shndx(LE).into(), |index| index.0 as u32),
            });
        }

        let tables = sections.iter().filter(|s| matches!(s.kind, elf::SHT_REL | elf::SHT_RELA));
        let mut patched_by = Vec::from_iter(tables.map(|table| (table.info, table.index as usize)));
        patched_by.sort_unstable();
        let by_name = OnceLock::new();
        let arch = Arch { number, features: Features::Portable };
        let mut cubin = Cubin { bytes, header, arch, sections, symbols, by_name, patched_by };
        let exact_mark = Record { id: compat::ACCELERATED_TARGET, value: Value::Byte(1) };
        let compat = cubin.sections.iter().rfind(|section| section.name == ".nv.compat");
        if is_exact
            || compat.map_or(Ok(Vec::new()), |it| cubin.records_in(it))?.contains(&exact_mark)
        {
            cubin.arch.features = Features::Exact;
        }
        Ok(cubin)
    }

    /// Whether this is input for the linker.
    pub fn is_object(&self) -> bool {
        self.header.kind == elf::ET_REL
    }

    /// The last section whose name and `sh_info` come no later than these.
    fn last_up_to(&self, name: &str, info: u32) -> Option<&Section<'a>> {
        // Sorting does not repay itself on an object's few sections.
        if self.sections.len() <= 64 {
            let named = self.sections.iter().filter(|it| it.name == name && it.info <= info);
            return named.max_by_key(|section| section.info);
        }
        let key = |index: usize| (self.sections[index].name, self.sections[index].info);
        let sorted = self.by_name.get_or_init(|| {
            let mut indices = Vec::from_iter(0..self.sections.len());
            indices.sort_by_key(|&index| key(index));
            indices
        });
        let before = &sorted[..sorted.partition_point(|&index| key(index) <= (name, info))];
        before.last().map(|&index| &self.sections[index]).filter(|section| section.name == name)
    }

    pub fn section(&self, name: &str) -> Option<&Section<'a>> {
        self.last_up_to(name, u32::MAX)
    }

    /// A section that belongs to `code`. Local functions from different objects can have one name.
    pub fn section_of(&self, code: &Section, name: &str) -> Option<&Section<'a>> {
        self.last_up_to(name, code.index).filter(|it| it.info == code.index || it.info == 0)
    }

    /// A section's bytes; none if it is absent.
    pub fn data(&self, name: &str) -> &'a [u8] {
        self.section(name).map_or(&[], |section| section.data)
    }

    pub fn symbol(&self, index: u32) -> Result<&Symbol<'a>, Error> {
        match self.symbols.get(index as usize) {
            Some(symbol) => Ok(symbol),
            None => refuse!("not a valid cubin: there is no symbol {index}"),
        }
    }

    /// The sections with machine code, in the order of the file.
    pub fn code(&self) -> impl Iterator<Item = &Section<'a>> {
        self.sections.iter().filter(|section| section.is_code())
    }

    /// The records of `.nv.info`, `.nv.info.<function>` or `.nv.compat`; none if it is absent.
    pub fn records(&self, section: &str) -> Result<Vec<Record<'a>>, Error> {
        self.section(section).map_or(Ok(Vec::new()), |section| self.records_in(section))
    }

    pub fn records_in(&self, section: &Section<'a>) -> Result<Vec<Record<'a>>, Error> {
        records(section.data).map_err(|error| Error(format!("in {}, {error}", section.name)))
    }

    /// The entries of one REL or RELA section, in order.
    pub fn relocations_in(&self, table: &Section<'a>) -> Result<Vec<Relocation>, Error> {
        let convert = |entry: Rela64<LE>, has_addend: bool| {
            let symbol = entry.r_sym(LE, false);
            self.symbol(symbol)?;
            let addend = has_addend.then(|| entry.r_addend(LE));
            Ok(Relocation {
                offset: entry.r_offset(LE),
                kind: entry.r_type(LE, false),
                symbol,
                addend,
            })
        };
        let ragged = |()| Error(format!("not a valid cubin: {} ends inside an entry", table.name));
        if table.kind == elf::SHT_REL {
            let entries: &[Rel64<LE>] = object::slice_from_all_bytes(table.data).map_err(ragged)?;
            entries.iter().map(|&entry| convert(entry.into(), false)).collect()
        } else {
            let entries: &[Rela64<LE>] =
                object::slice_from_all_bytes(table.data).map_err(ragged)?;
            entries.iter().map(|&entry| convert(entry, true)).collect()
        }
    }

    /// Every relocation that patches `section`, by offset.
    pub fn relocations_of(&self, section: &Section<'a>) -> Result<Vec<Relocation>, Error> {
        let mut all = Vec::new();
        let tables = &self.patched_by[self.patched_by.partition_point(|it| it.0 < section.index)..];
        for &(_, table) in tables.iter().take_while(|it| it.0 == section.index) {
            all.extend(self.relocations_in(&self.sections[table])?);
        }
        all.sort_by_key(|relocation| relocation.offset);
        Ok(all)
    }

    /// As [`Self::relocations_of`], with the addends that are left out before sm_90. That of an
    /// address in data lies in the place that it patches, and any other is zero.
    pub fn completed_relocations_of(&self, section: &Section) -> Result<Vec<Relocation>, Error> {
        let mut entries = self.relocations_of(section)?;
        for entry in entries.iter_mut().filter(|_| self.arch.number < format::SM.into()) {
            let is_address = matches!(entry.kind, format::R_ADDRESS | format::R_GENERIC_ADDRESS);
            let place = section.data.get(entry.offset as usize..).and_then(<[u8]>::first_chunk);
            let stored = place.filter(|_| is_address).map_or(0, |bytes| i64::from_le_bytes(*bytes));
            entry.addend.get_or_insert(stored);
        }
        Ok(entries)
    }

    /// The CUDA release that wrote the file, as in 130 for 13.0.
    pub fn toolkit(&self) -> Option<u32> {
        match self.cuda_note() {
            _ if self.header.abi_version == 7 => Some(self.header.version),
            &[_, _, _, _, low, high, ..] => Some(u16::from_le_bytes([low, high]).into()),
            _ => None,
        }
    }

    /// The number in the `.target` of the PTX that was compiled.
    pub fn ptx_target(&self) -> Option<u32> {
        match self.cuda_note() {
            _ if self.header.abi_version == 7 => Some(self.header.flags >> 16 & 0xff),
            &[_, _, low, high, ..] => Some(u16::from_le_bytes([low, high]).into()),
            _ => None,
        }
    }

    fn cuda_note(&self) -> &'a [u8] {
        let section = self.section(".note.nv.cuinfo").or(self.section(".note.nv.cuver"));
        section.and_then(|section| section.notes().next()).map_or(&[], |note| note.data)
    }
}

impl<'a> Section<'a> {
    pub fn is_code(&self) -> bool {
        self.kind == elf::SHT_PROGBITS && self.flags & u64::from(elf::SHF_EXECINSTR) != 0
    }

    /// The index of the function's symbol, in a section with code.
    pub fn function_symbol(&self) -> u32 {
        self.info & 0xff_ffff
    }

    /// The register count that the header of a section with code holds before sm_90; else 0.
    pub fn header_registers(&self) -> u32 {
        self.info >> 24
    }

    /// The barrier count that the header of a section with code holds in ABI 7; else 0.
    pub fn header_barriers(&self) -> u32 {
        (self.flags >> 20 & 0x7f) as u32
    }

    /// The whole entries of a note section.
    pub fn notes(&self) -> impl Iterator<Item = Note<'a>> + use<'a> {
        let mut rest = self.data;
        std::iter::from_fn(move || {
            let (head, tail) = rest.split_first_chunk::<12>()?;
            let word = |at: usize| u32::from_le_bytes(head.as_chunks().0[at]);
            let (owner_bytes, data_bytes) = (word(0) as usize, word(1) as usize);
            let (owner, tail) = tail.split_at_checked(owner_bytes.next_multiple_of(4))?;
            let data = tail.get(..data_bytes)?;
            rest = tail.get(data_bytes.next_multiple_of(4)..).unwrap_or_default();
            Some(Note { owner: until_nul(owner), kind: word(2), data })
        })
    }
}

impl Symbol<'_> {
    pub fn is_function(&self) -> bool {
        self.kind == elf::STT_FUNC
    }

    pub fn is_kernel(&self) -> bool {
        self.is_function() && self.other & format::STO_ENTRY != 0
    }
}

/// The C string that `bytes` begin with.
pub fn until_nul(bytes: &[u8]) -> &[u8] {
    std::ffi::CStr::from_bytes_until_nul(bytes).map_or(bytes, |text| text.to_bytes())
}
