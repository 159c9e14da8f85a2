//! The ELF container: turns a list of sections into a file.
//!
//! As in ptxas's files, contents come first, then the section headers, then the program headers.

use std::borrow::Cow;

use object::elf;

use crate::format;

const HEADER_BYTES: usize = 64;
const SECTION_HEADER_BYTES: usize = 64;
const PROGRAM_HEADER_BYTES: usize = 56;

/// Appends each value in little-endian order, at the width of its type.
#[macro_export]
macro_rules! put {
    ($out:expr, $($value:expr),+ $(,)?) => {{ $($out.extend_from_slice(&$value.to_le_bytes());)+ }};
}
pub use put;

#[derive(Default)]
pub struct Section<'a> {
    pub name: String,
    pub kind: u32,
    pub flags: u32,
    pub link: u32,
    pub info: u32,
    pub align: u32,
    pub entry_size: u32,
    pub data: Cow<'a, [u8]>,
    /// Zero bytes after `data`. A NOBITS section has only these, and takes no room in the file.
    pub zeros: u64,
}

impl Section<'_> {
    fn size(&self) -> u64 {
        self.data.len() as u64 + self.zeros
    }

    fn segment_flags(&self, read_only: u32) -> Option<u32> {
        let flags = match self.flags {
            flags if flags & elf::SHF_WRITE != 0 => elf::PF_R | elf::PF_W,
            flags if flags & elf::SHF_EXECINSTR != 0 => elf::PF_R | elf::PF_X,
            _ => read_only,
        };
        (self.flags & elf::SHF_ALLOC != 0).then_some(flags)
    }
}

/// An ELF string table.
pub struct Strings(pub Vec<u8>);

impl Default for Strings {
    fn default() -> Self {
        Self(vec![0])
    }
}

impl Strings {
    pub fn add(&mut self, text: &str) -> u32 {
        if text.is_empty() {
            return 0;
        }
        let offset = self.0.len() as u32;
        self.0.extend(text.bytes().chain([0]));
        offset
    }
}

struct Segment {
    flags: u32,
    offset: u64,
    file_bytes: u64,
    memory_bytes: u64,
}

/// Section 0 must be the null section, and section 1 an empty `.shstrtab`.
pub fn assemble(mut sections: Vec<Section<'_>>, kind: u16, flags: u32) -> Vec<u8> {
    let mut strings = Strings::default();
    let names: Vec<u32> = sections.iter().map(|section| strings.add(&section.name)).collect();
    sections[1].data = strings.0.into();

    let content: usize = sections.iter().map(|section| section.data.len()).sum();
    let mut out = Vec::with_capacity(content + 512 * sections.len());
    out.resize(HEADER_BYTES, 0);
    let mut headers = vec![0; SECTION_HEADER_BYTES];
    let mut segments: Vec<Segment> = Vec::new();
    // Before Hopper, constants share the segment of the code, and the table's own comes last.
    let is_earlier = (flags >> 8 & 0xff) < format::SM.into();
    let read_only = if is_earlier { elf::PF_R | elf::PF_X } else { elf::PF_R };
    for (section, name) in sections.iter().zip(names).skip(1) {
        let align = u64::from(section.align.max(1));
        out.resize(out.len().next_multiple_of(align as usize), 0);
        let offset = out.len() as u64;
        let is_stored =
            section.kind != elf::SHT_NOBITS && !format::SHT_UNSTORED.contains(&section.kind);
        if is_stored {
            out.extend_from_slice(&section.data);
            out.resize(out.len() + section.zeros as usize, 0);
        }
        put!(headers, name, section.kind, u64::from(section.flags), 0u64, offset, section.size());
        put!(headers, section.link, section.info, align, u64::from(section.entry_size));

        // Neighbours with the same permissions share a segment.
        let Some(flags) = section.segment_flags(read_only) else { continue };
        if segments.last().is_none_or(|last| last.flags != flags) {
            segments.push(Segment { flags, offset, file_bytes: 0, memory_bytes: 0 });
        }
        if let Some(segment) = segments.last_mut() {
            segment.file_bytes = out.len() as u64 - segment.offset;
            let in_memory = segment.memory_bytes.next_multiple_of(align) + section.size();
            segment.memory_bytes =
                if is_stored { segment.file_bytes } else { in_memory.max(segment.file_bytes) };
        }
    }

    out.resize(out.len().next_multiple_of(8), 0);
    let section_table = out.len() as u64;
    out.extend(headers);
    let (program_table, program_headers) =
        if kind == elf::ET_REL { (0, 0) } else { (out.len() as u64, segments.len() + 2) };
    let end = out.len() + program_headers * PROGRAM_HEADER_BYTES;
    let table_bytes = (program_headers * PROGRAM_HEADER_BYTES) as u64;
    put!(out, elf::PT_PHDR, read_only, program_table, 0u64, 0u64, table_bytes, table_bytes, 8u64);
    let (offset, file_bytes, memory_bytes) = (program_table, table_bytes, table_bytes);
    let table = Segment { flags: read_only, offset, file_bytes, memory_bytes };
    segments.insert(if is_earlier { segments.len() } else { 0 }, table);
    for Segment { flags, offset, file_bytes, memory_bytes } in segments {
        put!(out, elf::PT_LOAD, flags, offset, 0u64, 0u64, file_bytes, memory_bytes, 8u64);
    }
    out.truncate(end);

    let mut header = elf::ELFMAG.to_vec();
    header.extend([elf::ELFCLASS64, elf::ELFDATA2LSB, elf::EV_CURRENT]);
    header.extend([format::OS_ABI, format::ABI_VERSION, 0, 0, 0, 0, 0, 0, 0]);
    put!(header, kind, format::MACHINE, 1u32, 0u64, program_table, section_table, flags);
    put!(header, HEADER_BYTES as u16, PROGRAM_HEADER_BYTES as u16, program_headers as u16);
    put!(header, SECTION_HEADER_BYTES as u16, sections.len() as u16, 1u16);
    out[..HEADER_BYTES].copy_from_slice(&header);
    out
}

pub fn note(kind: u32, body: &[u8]) -> Vec<u8> {
    let (mut out, padded) = (Vec::new(), body.len().next_multiple_of(4));
    put!(out, format::NOTE_OWNER.len() as u32, padded as u32, kind);
    out.extend(format::NOTE_OWNER);
    out.extend(body);
    out.resize(out.len() + padded - body.len(), 0);
    out
}

/// Says that warpsmith made the file.
pub fn tool_note(options: &str) -> Vec<u8> {
    let version = concat!("warpsmith ", env!("CARGO_PKG_VERSION"));
    let mut strings = Strings::default();
    let mut body = Vec::new();
    put!(body, 2u32);
    // Input file, tool, version, build and options.
    for text in ["", "warpsmith", version, version, options] {
        put!(body, strings.add(text));
    }
    body.extend(strings.0);
    note(format::NOTE_TOOL, &body)
}

/// `ptx_sm` is the number in the PTX's `.target`.
pub fn cuda_note(ptx_sm: u16) -> Vec<u8> {
    let mut body = Vec::new();
    put!(body, 2u16, ptx_sm, format::CUDA_VERSION);
    note(format::NOTE_CUDA, &body)
}
