//! The ELF file under the text: its tables as plain data, and where each part goes.
//!
//! Sections lie in the order of their indices, each at the next multiple of its alignment after an
//! optional gap. The section headers follow, then the program headers.

use std::collections::HashMap;

use cubin::format;
use cubin::raw::{Header, names};
use object::elf;

use crate::{Error, MOST_FILE_BYTES};

pub const HEADER_BYTES: u64 = 64;
pub const SECTION_HEADER_BYTES: u64 = 64;
pub const SEGMENT_BYTES: u64 = 56;
pub const SYMBOL_BYTES: usize = 24;
/// Past this, ELF needs a second table of section indices.
pub const MOST_SECTIONS: usize = elf::SHN_LORESERVE as usize - 1;

pub const SYMBOL_KINDS: [&str; 5] = ["NOTYPE", "OBJECT", "FUNC", "SECTION", "FILE"];
pub const BINDINGS: [&str; 3] = ["LOCAL", "GLOBAL", "WEAK"];

/// The first kind of section with this name. A few of NVIDIA's repeat a standard name.
pub fn section_kind(name: &str) -> Option<u32> {
    (0..0x20).chain(0x7000_0000..0x7000_0100).find(|&kind| names::section_kind(kind) == Some(name))
}

pub fn is_stored(kind: u32) -> bool {
    kind != elf::SHT_NOBITS && !format::SHT_UNSTORED.contains(&kind)
}

#[derive(Default)]
pub struct Section {
    /// An offset in the table of section names.
    pub name: u32,
    pub kind: u32,
    pub flags: u64,
    pub address: u64,
    pub link: u32,
    pub info: u32,
    pub align: u64,
    pub entry_size: u64,
    /// Unused bytes before the section, beyond those of its alignment.
    pub gap: u64,
    pub data: Vec<u8>,
    /// The size of a section that takes no room in the file.
    pub unstored: u64,
}

impl Section {
    pub fn is_code(&self) -> bool {
        self.kind == elf::SHT_PROGBITS && self.flags & u64::from(elf::SHF_EXECINSTR) != 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    pub kind: u32,
    pub flags: u32,
    pub address: u64,
    pub align: u64,
    /// The first and the last section, or none for the table of program headers itself.
    pub sections: Option<(usize, usize)>,
    /// The bytes in memory beyond those in the file.
    pub zeroed: u64,
}

/// The offset of each whole string in a table; the first, if it repeats.
pub fn string_offsets(table: &[u8]) -> HashMap<Vec<u8>, u32> {
    let (mut offsets, mut offset) = (HashMap::new(), 0);
    for string in table.split_inclusive(|&byte| byte == 0) {
        if let Some(text) = string.strip_suffix(b"\0") {
            offsets.entry(text.to_vec()).or_insert(offset as u32);
        }
        offset += string.len();
    }
    offsets
}

/// Appends each value with its size in bytes.
pub fn put(out: &mut Vec<u8>, fields: &[(u64, usize)]) {
    fields.iter().for_each(|&(value, bytes)| out.extend(&value.to_le_bytes()[..bytes]));
}

/// The little-endian number in `bytes`.
pub fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

pub fn aligned(offset: u64, align: u64) -> u64 {
    offset.checked_next_multiple_of(align.max(1)).unwrap_or(u64::MAX)
}

pub fn too_large() -> Error {
    Error::new(format!("the cubin would have more than {MOST_FILE_BYTES} bytes"))
}

/// `sections` begins with the null section, and `names` is the index of the table of their names.
pub fn write(
    header: Header,
    names: usize,
    sections: &[Section],
    segments: &[Segment],
) -> Result<Vec<u8>, Error> {
    let (mut offsets, mut end) = (vec![0], HEADER_BYTES);
    for section in &sections[1..] {
        let offset = aligned(end.saturating_add(section.gap), section.align);
        offsets.push(offset);
        end = offset.saturating_add(section.data.len() as u64);
    }
    let section_table = aligned(end, 8);
    let segment_table = section_table.saturating_add(SECTION_HEADER_BYTES * sections.len() as u64);
    let segment_bytes = SEGMENT_BYTES * segments.len() as u64;
    let size = segment_table.saturating_add(segment_bytes);
    let mut out = Vec::new();
    if size > MOST_FILE_BYTES || out.try_reserve_exact(size as usize).is_err() {
        return Err(too_large());
    }

    out.extend(elf::ELFMAG);
    out.extend([
        elf::ELFCLASS64,
        elf::ELFDATA2LSB,
        elf::EV_CURRENT,
        header.os_abi,
        header.abi_version,
    ]);
    out.resize(16, 0);
    let has_segments = u64::from(!segments.is_empty());
    put(
        &mut out,
        &[(header.kind.into(), 2), (format::MACHINE.into(), 2), (header.version.into(), 4), (0, 8)],
    );
    put(
        &mut out,
        &[(has_segments * segment_table, 8), (section_table, 8), (header.flags.into(), 4)],
    );
    put(
        &mut out,
        &[(HEADER_BYTES, 2), (has_segments * SEGMENT_BYTES, 2), (segments.len() as u64, 2)],
    );
    put(&mut out, &[(SECTION_HEADER_BYTES, 2), (sections.len() as u64, 2), (names as u64, 2)]);
    for (section, &offset) in sections.iter().zip(&offsets).skip(1) {
        out.resize(offset as usize, 0);
        out.extend(&section.data);
    }
    out.resize(section_table as usize, 0);
    for (section, &offset) in sections.iter().zip(&offsets) {
        let size = section.data.len() as u64 + section.unstored;
        put(&mut out, &[(section.name.into(), 4), (section.kind.into(), 4), (section.flags, 8)]);
        put(&mut out, &[(section.address, 8), (offset, 8), (size, 8), (section.link.into(), 4)]);
        put(&mut out, &[(section.info.into(), 4), (section.align, 8), (section.entry_size, 8)]);
    }
    for segment in segments {
        let (offset, size) =
            segment.sections.map_or((segment_table, segment_bytes), |(first, last)| {
                (offsets[first], offsets[last] + sections[last].data.len() as u64 - offsets[first])
            });
        put(&mut out, &[(segment.kind.into(), 4), (segment.flags.into(), 4), (offset, 8)]);
        put(&mut out, &[(segment.address, 8), (segment.address, 8), (size, 8)]);
        put(&mut out, &[(size.wrapping_add(segment.zeroed), 8), (segment.align, 8)]);
    }
    Ok(out)
}
