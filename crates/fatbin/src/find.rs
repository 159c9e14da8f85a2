//! Finds the device code in a file of any kind.

use std::fmt;

use cubin::raw::{self, Cubin};
use object::Endianness;
use object::elf::{self, FileHeader64};
use object::read::archive::ArchiveFile;
use object::read::elf::{FileHeader, SectionHeader};

use crate::layout::{self, flag};
use crate::{Arch, Error, Image, Kind, printable, ptx_text, read, refuse};

const FINISHED_SECTION: &[u8] = b".nv_fatbin\0";
const RELOCATABLE_SECTION: &[u8] = b"__nv_relfatbin\0";
const MODULE_ID_SECTION: &[u8] = b"__nv_module_id\0";
/// What that section holds for a module that is not relocatable.
const NO_MODULE_ID: &[u8] = b"__NV_MODULE_ID";
/// Before an id, it says that the file holds the linked code of that module.
const LINKED_MARK: &[u8] = b"def ";
/// The magic number, the version and the size of the header.
const FATBIN_START: &[u8] = b"\x50\xed\x55\xba\x01\x00\x10\x00";
/// `PATH_MAX`
const MOST_MEMBER_NAME_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Cubin,
    Ptx,
    Fatbin,
    /// A host object, executable or shared library.
    Host,
    Archive,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Format::Cubin => "cubin",
            Format::Ptx => "ptx",
            Format::Fatbin => "fatbin",
            Format::Host => "host file",
            Format::Archive => "archive",
        })
    }
}

/// All the device code in a file. A host file may have none.
#[derive(Clone, Debug)]
pub struct Binary<'a> {
    pub format: Format,
    /// In the order of the file. A bare cubin or PTX file counts as a fatbin with one image.
    pub fatbins: Vec<Fatbin<'a>>,
    /// The names of an archive's members.
    pub members: Vec<&'a [u8]>,
    /// The ids of the modules that a device link has already put into this file.
    pub linked_modules: Vec<&'a [u8]>,
}

/// Alternatives for one module, of which the driver loads one.
#[derive(Clone, Debug)]
pub struct Fatbin<'a> {
    pub images: Vec<Image<'a>>,
    /// An index into [`Binary::members`].
    pub member: Option<usize>,
    /// Whether it lies in a host file's section for the device linker.
    pub is_relocatable: bool,
    /// Whether that file also has finished code, which is then what runs.
    pub is_linker_input: bool,
    /// The name under which the host's code registers a relocatable module.
    pub module_id: Option<&'a [u8]>,
}

impl<'a> Binary<'a> {
    fn mark_linker_inputs(&mut self) {
        let mut has_finished = vec![false; self.members.len().max(1)];
        for fatbin in &self.fatbins {
            has_finished[fatbin.member.unwrap_or(0)] |= !fatbin.is_relocatable;
        }
        for fatbin in self.fatbins.iter_mut().filter(|fatbin| fatbin.is_relocatable) {
            fatbin.is_linker_input = has_finished[fatbin.member.unwrap_or(0)];
        }
    }

    pub fn images(&self) -> impl Iterator<Item = &Image<'a>> {
        self.fatbins.iter().flat_map(|fatbin| &fatbin.images)
    }
}

/// Lists the images in a cubin, PTX file, fatbin, host ELF file or archive.
pub fn find(bytes: &[u8]) -> Result<Binary<'_>, Error> {
    let (fatbins, members, linked_modules) = Default::default();
    let binary = Binary { format: Format::Archive, fatbins, members, linked_modules };
    let mut finder = Finder { file: bytes, binary };
    if bytes.starts_with(&object::archive::THIN_MAGIC) {
        refuse!("a thin archive holds no code; name its members instead");
    } else if bytes.starts_with(&object::archive::MAGIC) {
        finder.archive()?;
    } else if let Some(format) = finder.single(bytes)? {
        finder.binary.format = format;
    } else if let Some((version, Some(arch))) = ptx_text::header(bytes) {
        finder.bare(Kind::Ptx, arch, version, bytes);
        finder.binary.format = Format::Ptx;
    } else if bytes.is_empty() {
        refuse!("the file is empty");
    } else {
        refuse!("not a cubin, PTX, a fatbin, an ELF file or an archive");
    }
    finder.binary.mark_linker_inputs();
    Ok(finder.binary)
}

struct Finder<'a> {
    file: &'a [u8],
    binary: Binary<'a>,
}

impl<'a> Finder<'a> {
    fn offset(&self, part: &[u8]) -> usize {
        part.as_ptr().addr() - self.file.as_ptr().addr()
    }

    fn add(&mut self, images: Vec<Image<'a>>, is_relocatable: bool) {
        let member = self.binary.members.len().checked_sub(1);
        let (is_linker_input, module_id) = (false, None);
        self.binary.fatbins.push(Fatbin {
            images,
            member,
            is_relocatable,
            is_linker_input,
            module_id,
        });
    }

    fn bare(&mut self, kind: Kind, arch: Arch, version: (u16, u16), stored: &'a [u8]) {
        let (size, offset) = (stored.len() as u64, self.offset(stored));
        let flags = flag::IS_64_BIT | flag::LINUX;
        let (name, options, header) = (&[][..], &[][..], &[][..]);
        let image =
            Image { kind, arch, version, name, options, stored, size, offset, flags, header };
        self.add(vec![image], false);
    }

    fn archive(&mut self) -> Result<(), Error> {
        let damaged = |error| Error(format!("not a valid archive: {error}"));
        for member in ArchiveFile::parse(self.file).map_err(damaged)?.members() {
            let member = member.map_err(damaged)?;
            if member.name().len() > MOST_MEMBER_NAME_BYTES {
                refuse!("a member's name has more than {MOST_MEMBER_NAME_BYTES} bytes");
            }
            self.binary.members.push(member.name());
            let found =
                member.data(self.file).map_err(damaged).and_then(|bytes| self.single(bytes));
            found.map_err(|why| Error(format!("in member {}: {why}", printable(member.name()))))?;
        }
        Ok(())
    }

    /// Reads a binary file that is no archive. Gives none if its kind is unknown.
    fn single(&mut self, bytes: &'a [u8]) -> Result<Option<Format>, Error> {
        Ok(if raw::is_cubin(bytes) {
            let cubin = Cubin::parse(bytes)?;
            self.bare(Kind::Cubin, cubin.arch, (1, cubin.header.abi_version.into()), bytes);
            Some(Format::Cubin)
        } else if bytes.starts_with(&layout::MAGIC) {
            self.fatbins(bytes, false)?;
            Some(Format::Fatbin)
        } else if bytes.starts_with(&elf::ELFMAG) {
            self.host(bytes)?;
            Some(Format::Host)
        } else {
            None
        })
    }

    fn host(&mut self, bytes: &'a [u8]) -> Result<(), Error> {
        let damaged = |error| Error(format!("not a valid 64-bit ELF file: {error}"));
        let header = FileHeader64::<Endianness>::parse(bytes).map_err(damaged)?;
        let endian = header.endian().map_err(damaged)?;
        let sections = header.section_headers(endian, bytes).map_err(damaged)?;
        if sections.is_empty() {
            return self.scan(bytes);
        }
        let names = sections.get(header.shstrndx(endian, bytes).map_err(damaged)? as usize);
        let Some(names) = names.and_then(|names| names.data(endian, bytes).ok()) else {
            refuse!("not a valid ELF file: its section names are missing");
        };
        let (mut unread, first, mut ids) = (bytes.len(), self.binary.fatbins.len(), Vec::new());
        for section in sections {
            let name = names.get(section.sh_name(endian) as usize..).unwrap_or_default();
            let is_relocatable = name.starts_with(RELOCATABLE_SECTION);
            let holds_ids = name.starts_with(MODULE_ID_SECTION);
            if is_relocatable || holds_ids || name.starts_with(FINISHED_SECTION) {
                let data = section.data(endian, bytes).map_err(damaged)?;
                let Some(left) = unread.checked_sub(data.len()) else {
                    refuse!("not a valid ELF file: its sections overlap");
                };
                unread = left;
                match holds_ids {
                    true => ids.extend(data.split(|&byte| byte == 0).filter(|id| !id.is_empty())),
                    false => self.fatbins(data, is_relocatable)?,
                }
            }
        }
        self.name_modules(first, ids);
        Ok(())
    }

    /// The ids come in the order of the relocatable fatbins from `first` on.
    fn name_modules(&mut self, first: usize, mut ids: Vec<&'a [u8]>) {
        let Binary { fatbins, linked_modules, .. } = &mut self.binary;
        linked_modules.extend(ids.iter().filter_map(|id| id.strip_prefix(LINKED_MARK)));
        ids.retain(|&id| id != NO_MODULE_ID && !id.starts_with(LINKED_MARK));
        let modules = Vec::from_iter(fatbins[first..].iter_mut().filter(|it| it.is_relocatable));
        if modules.len() == ids.len() {
            modules.into_iter().zip(ids).for_each(|(module, id)| module.module_id = Some(id));
        }
    }

    /// Reads fatbins that follow each other, with zeros between them for alignment.
    fn fatbins(&mut self, mut bytes: &'a [u8], is_relocatable: bool) -> Result<(), Error> {
        while let Some(start) = bytes.iter().position(|&byte| byte != 0) {
            let (images, length) = read::images(&bytes[start..], self.offset(bytes) + start)?;
            self.add(images, is_relocatable);
            bytes = &bytes[start + length..];
        }
        Ok(())
    }

    /// Searches a program that was stripped of its section table.
    fn scan(&mut self, mut bytes: &'a [u8]) -> Result<(), Error> {
        while let Some(start) = memchr::memmem::find(bytes, FATBIN_START) {
            let (images, length) = read::images(&bytes[start..], self.offset(bytes) + start)?;
            self.add(images, false);
            bytes = &bytes[start + length..];
        }
        Ok(())
    }
}
