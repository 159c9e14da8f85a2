//! Internal to warpsmith: a cubin as the text of nvdisasm.
//!
//! A [`Listing`] is made in two steps. All that can fail on a damaged file happens in the first, so
//! the second writes either everything or nothing. Both are linear, and the first keeps the text of
//! the instructions, since a column's width depends on the longest in the file. A word that the
//! instruction table does not explain bit for bit is written as data.

pub mod attributes;
mod blocks;
mod code;
mod data;
mod graph;
mod labels;
mod life_ranges;
mod liveness;
mod page;
mod rows;
mod symbols;

use std::io::{self, Write};

use cubin::raw::{Cubin, LineTable, Section};
use object::elf;
pub use sass::Chip;

use code::Code;
use labels::Labels;
pub use page::Dump;
use page::{Columns, Page};
pub use rows::{Row, Rows};

/// The architectures whose instructions are known, for messages.
pub const KNOWN: &str = "sm_75, sm_80, sm_86, sm_89, sm_90, sm_100 and sm_120";

/// The instruction set of a cubin.
pub fn chip_of(cubin: &Cubin) -> Result<Chip, Error> {
    let arch = cubin.arch;
    Chip::from_number(arch.number)
        .ok_or_else(|| Error(format!("the code is for {arch}; only {KNOWN} are known")))
}

/// What to show.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Leaves out the sections with data.
    pub only_code: bool,
    /// If not empty, leaves out the code sections that hold none of these symbols.
    pub functions: Vec<u32>,
    pub encodings: bool,
    /// Stall counts and scoreboards.
    pub controls: bool,
    pub lines: Option<Lines>,
    pub life_ranges: Option<RangeStyle>,
    /// Blank lines before each function.
    pub separate_functions: bool,
    pub sort_sections: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lines {
    Source,
    /// With the calls that each line was inlined at.
    Inlined,
    Ptx,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RangeStyle {
    Count,
    Narrow,
    Wide,
}

/// How to draw a control-flow graph.
#[derive(Clone, Copy, Debug, Default)]
pub struct GraphStyle {
    /// A node ends at each jump, and not only before a label.
    pub basic_blocks: bool,
    pub offsets: bool,
}

/// Why a cubin cannot be listed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

impl From<cubin::Error> for Error {
    fn from(error: cubin::Error) -> Self {
        Error(error.to_string())
    }
}

/// A cubin, ready to be written.
pub struct Listing<'a> {
    cubin: &'a Cubin<'a>,
    options: &'a Options,
    labels: Labels<'a>,
    lines: LineTable<'a>,
    parts: Vec<Part<'a>>,
}

enum Part<'a> {
    Code(&'a Section<'a>, Code<'a>),
    Data(&'a Section<'a>, String),
}

impl<'a> Listing<'a> {
    pub fn new(cubin: &'a Cubin<'a>, options: &'a Options) -> Result<Self, Error> {
        let labels = Labels::new(cubin)?;
        let mut chosen = vec![options.functions.is_empty(); cubin.sections.len()];
        for &index in &options.functions {
            match cubin.symbols.get(index as usize).map(|symbol| symbol.section as usize) {
                Some(at) if cubin.sections.get(at).is_some_and(Section::is_code) => {
                    chosen[at] = true
                }
                _ => return Err(Error(format!("symbol {index} is not in a section with code"))),
            }
        }
        let mut sections: Vec<_> = cubin.sections.iter().collect();
        if options.sort_sections {
            sections.sort_by_key(|section| section.name);
        }
        let mut parts = Vec::new();
        for section in sections {
            if section.is_code() {
                if chosen[section.index as usize] {
                    parts.push(Part::Code(section, Code::labelled(cubin, section, &labels)?));
                }
            } else if !options.only_code && !is_table(section) && !is_second_copy(section) {
                parts.push(Part::Data(section, data::text(cubin, section, &labels)?));
            }
        }
        let lines = match options.lines.filter(|_| options.life_ranges.is_none()) {
            None => LineTable::default(),
            Some(Lines::Ptx) => cubin.ptx_lines()?,
            Some(_) => cubin.source_lines()?,
        };
        Ok(Self { cubin, options, labels, lines, parts })
    }

    fn code(&self) -> impl Iterator<Item = (&'a Section<'a>, &Code<'a>)> {
        self.parts.iter().filter_map(|part| match part {
            Part::Code(section, code) => Some((*section, code)),
            Part::Data(..) => None,
        })
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let columns = Columns::fitting(self.code().map(|(_, code)| code), self.options);
        let mut page = Page::new(out, columns);
        page.text += &symbols::file_header(self.cubin);
        for part in &self.parts {
            match part {
                Part::Data(section, text) => {
                    page.text += &symbols::section_header(section);
                    page.text += text;
                    page.flush()?;
                }
                Part::Code(section, code) => {
                    page.text += &symbols::section_header(section);
                    page.section(self, section, code)?;
                }
            }
        }
        page.text += &symbols::undefined(self.cubin);
        page.flush()
    }

    /// Writes the control-flow graph, for Graphviz.
    pub fn write_graph(&self, style: GraphStyle, out: &mut dyn Write) -> io::Result<()> {
        graph::write(self, style, out)
    }
}

/// Whether a section only describes others, so that a listing shows it through them.
fn is_table(section: &Section) -> bool {
    use elf::{SHT_NULL, SHT_REL, SHT_RELA, SHT_STRTAB, SHT_SYMTAB, SHT_SYMTAB_SHNDX};
    matches!(
        section.kind,
        SHT_NULL | SHT_SYMTAB | SHT_STRTAB | SHT_REL | SHT_RELA | SHT_SYMTAB_SHNDX
    )
}

/// From sm_100 on, a cubin holds its code again in a form that nvdisasm does not show.
fn is_second_copy(section: &Section) -> bool {
    section.name.starts_with(".nv.merc.") || section.name.starts_with(".nv.capmerc.")
}
