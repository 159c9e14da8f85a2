//! Line tables: from machine code to source lines, and to the lines of the PTX.
//!
//! Both are DWARF line programs. NVIDIA adds one opcode, which says at which earlier row of the
//! sequence the following rows were inlined.

use gimli::{EndianSlice, LineInstruction, LineRow, LittleEndian, Reader, RelocateReader};

use super::{Cubin, Relocation, until_nul};
use crate::{Error, refuse};

const PTX_TEXT: &str = ".nv_debug_ptx_txt";
const SET_INLINING: gimli::DwLne = gimli::DwLne(0x90);
/// An address is an offset in the low bits and a section's index above them.
const OFFSET_BITS: u32 = 40;
/// `PATH_MAX`, which also bounds what a file that repeats one folder can make us copy.
const MOST_PATH_BYTES: usize = 4096;

#[derive(Clone, Debug, Default)]
pub struct LineTable<'a> {
    pub files: Vec<SourceFile>,
    pub rows: Vec<Row<'a>>,
    /// By section, then by offset.
    spans: Vec<Span>,
}

/// In the table for PTX, `path` names the section that [`Cubin::ptx_text`] reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFile {
    pub path: String,
    /// Seconds since 1970, and bytes, when it was compiled; 0 if not recorded.
    pub modified: u64,
    pub size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row<'a> {
    /// An index into [`LineTable::files`].
    pub file: usize,
    /// From 1; 0 for code that belongs to no line.
    pub line: u32,
    /// The row of the call, if this code was inlined. It is an earlier row.
    pub inlined_at: Option<usize>,
    /// The strings from the inlined function's name on.
    function: &'a [u8],
}

/// The bytes of a code section that one row covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub section: u32,
    pub start: u64,
    pub end: u64,
    /// An index into [`LineTable::rows`].
    pub row: usize,
}

impl<'a> Row<'a> {
    /// The mangled name of the function that was inlined; empty if there is none.
    pub fn function(&self) -> &'a [u8] {
        until_nul(self.function)
    }
}

impl<'a> LineTable<'a> {
    /// The spans of one section, by offset.
    pub fn spans(&self, section: u32) -> &[Span] {
        let from = self.spans.partition_point(|span| span.section < section);
        &self.spans[from..self.spans.partition_point(|span| span.section <= section)]
    }

    /// The innermost row for the instruction at `offset`.
    pub fn at(&self, section: u32, offset: u64) -> Option<&Row<'a>> {
        let spans = self.spans(section);
        let span = spans[..spans.partition_point(|span| span.start <= offset)].last()?;
        (offset < span.end).then(|| &self.rows[span.row])
    }

    /// `row`, then each call that it was inlined at, outwards.
    pub fn outwards<'t>(&'t self, row: &'t Row<'a>) -> impl Iterator<Item = &'t Row<'a>> {
        std::iter::successors(Some(row), |row| row.inlined_at.map(|call| &self.rows[call]))
    }
}

impl<'a> Cubin<'a> {
    /// Empty unless the code was compiled with `-lineinfo` or `-g`.
    pub fn source_lines(&self) -> Result<LineTable<'a>, Error> {
        self.line_table(".debug_line")
    }

    /// As [`Self::source_lines`], for the lines of [`Self::ptx_text`].
    pub fn ptx_lines(&self) -> Result<LineTable<'a>, Error> {
        self.line_table(".nv_debug_line_sass")
    }

    /// The lines of the PTX that a file of [`Self::ptx_lines`] stands for.
    pub fn ptx_text(&self, file: &SourceFile) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.data(&file.path).split(|&byte| byte == 0)
    }

    fn line_table(&self, name: &str) -> Result<LineTable<'a>, Error> {
        let mut table = LineTable::default();
        let Some(section) = self.section(name) else { return Ok(table) };
        let relocations = self.relocations_of(section)?;
        let addresses = Addresses { cubin: self, relocations: &relocations };
        let mut offset = 0;
        while offset < section.data.len() {
            match read_unit(section.data, offset, addresses, &mut table) {
                Ok(next) => offset = next,
                Err(Error(why)) => refuse!("in {name}, the table at {offset:#x} is damaged: {why}"),
            }
        }
        table.spans.sort_by_key(|span| (span.section, span.start));
        Ok(table)
    }
}

/// Resolves the addresses in a line program.
#[derive(Clone, Copy, Debug)]
struct Addresses<'r, 'a> {
    cubin: &'r Cubin<'a>,
    relocations: &'r [Relocation],
}

impl gimli::Relocate for Addresses<'_, '_> {
    fn relocate_address(&self, offset: usize, value: u64) -> gimli::Result<u64> {
        let found = self.relocations.binary_search_by_key(&(offset as u64), |entry| entry.offset);
        // The linker leaves the rows of code that it dropped; they land in the null section.
        let Ok(entry) = found.map(|at| self.relocations[at]) else { return Ok(0) };
        let symbol = &self.cubin.symbols[entry.symbol as usize];
        let within = symbol.value.wrapping_add(entry.addend.map_or(value, |addend| addend as u64));
        Ok(u64::from(symbol.section) << OFFSET_BITS | place(within).1)
    }

    fn relocate_offset(&self, _: usize, value: usize) -> gimli::Result<usize> {
        Ok(value)
    }
}

fn place(address: u64) -> (u32, u64) {
    ((address >> OFFSET_BITS) as u32, address & ((1 << OFFSET_BITS) - 1))
}

impl From<gimli::Error> for Error {
    fn from(error: gimli::Error) -> Self {
        Error(error.to_string())
    }
}

/// Adds the unit at `offset` to `table`, and gives the offset of the next.
fn read_unit<'a>(
    data: &'a [u8],
    offset: usize,
    addresses: Addresses<'_, 'a>,
    table: &mut LineTable<'a>,
) -> Result<usize, Error> {
    let reader = RelocateReader::new(EndianSlice::new(data, LittleEndian), addresses);
    let section = gimli::DebugLine::from(reader.clone());
    let mut program = section.program(gimli::DebugLineOffset(offset), 8, None, None)?;
    let header = program.header().clone();
    let end = offset + usize::from(header.format().initial_length_size()) + header.unit_length();

    let first_file = table.files.len();
    let text = |value: Option<gimli::AttributeValue<RelocateReader<_, _>>>| match value {
        Some(gimli::AttributeValue::String(text)) => {
            let bytes = &data[text.offset_from(&reader)..][..text.len().min(MOST_PATH_BYTES)];
            String::from_utf8_lossy(bytes)
        }
        _ => "".into(),
    };
    for file in header.file_names() {
        let (folder, name) = (text(file.directory(&header)), text(Some(file.path_name())));
        let is_whole = folder.is_empty() || name.starts_with('/');
        let path = if is_whole { name.into_owned() } else { format!("{folder}/{name}") };
        table.files.push(SourceFile { path, modified: file.timestamp(), size: file.size() });
    }
    if header.file_names().is_empty() {
        table.files.push(SourceFile { path: PTX_TEXT.into(), modified: 0, size: 0 });
    }

    // A unit with inlining ends its header with the offset of its part of the strings.
    let before_program = &data[..end - header.raw_program_buf().len()];
    let strings = before_program.last_chunk().map_or(0, |word| u32::from_le_bytes(*word));
    let strings = addresses.cubin.data(".debug_str").get(strings as usize..).unwrap_or_default();

    let mut state = LineRow::new(&header);
    let mut instructions = header.instructions();
    let (mut sequence, mut inlined_at, mut function) = (table.rows.len(), None, &[][..]);
    let mut open: Option<(u64, usize)> = None;
    while let Some(instruction) = instructions.next_instruction(&header)? {
        if let LineInstruction::UnknownExtended(SET_INLINING, mut operands) = instruction {
            let (call, name) = (operands.read_uleb128()? as usize, operands.read_uleb128()?);
            if call > table.rows.len() - sequence {
                refuse!("code is inlined at row {call}, which comes after it");
            }
            inlined_at = call.checked_sub(1).map(|row| sequence + row);
            function = inlined_at.and(strings.get(name as usize..)).unwrap_or_default();
            continue;
        }
        if !state.execute(instruction, &mut program)? {
            continue;
        }
        if let Some((from, row)) = open.take() {
            let ((section, start), (last_section, end)) = (place(from), place(state.address()));
            if section == last_section && start < end {
                table.spans.push(Span { section, start, end, row });
            }
        }
        if state.end_sequence() {
            (sequence, inlined_at, function) = (table.rows.len(), None, &[]);
        } else {
            let number = state.file_index().saturating_sub(u64::from(header.version() < 5));
            let file = first_file.saturating_add(number as usize);
            if file >= table.files.len() {
                refuse!("it names file {}, which it does not list", state.file_index());
            }
            open = Some((state.address(), table.rows.len()));
            let line = state.line().map_or(0, |line| line.get() as u32);
            table.rows.push(Row { file, line, inlined_at, function });
        }
        state.reset(&header);
    }
    Ok(end)
}
