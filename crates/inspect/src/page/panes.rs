//! The source, the PTX and the machine code of one kernel, with the links between their lines.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use cubin::raw::{Cubin, LineTable, Row, Section};
use fatbin::printable;
use listing::Rows;
use serde::Serialize;

use super::Sources;

const INSTRUCTION_BYTES: usize = 16;
/// Lines shown around each that has code.
const SOURCE_CONTEXT: u32 = 3;
const PTX_CONTEXT: u32 = 24;
/// The calls shown for an instruction that was inlined through several.
const MOST_CALLS: usize = 16;
const MOST_LINE_BYTES: usize = 400;

/// A file's index, and a line from 1.
type Place = (usize, u32);

#[derive(Default, Serialize)]
pub struct Panes {
    source: Vec<Line>,
    ptx: Vec<Line>,
    code: Vec<Instruction>,
}

/// A line's number and text. The number 0 marks a heading.
#[derive(Serialize)]
struct Line(u32, String);

#[derive(Serialize)]
struct Instruction {
    /// Empty if it has none, as is `text` for an architecture that we cannot disassemble.
    label: String,
    text: String,
    live: u32,
    /// Indices into the other panes. For source, the innermost line comes first.
    source: Vec<usize>,
    ptx: Vec<usize>,
}

/// One line table, and the lines of those of its files that were needed so far.
struct Texts<'a> {
    table: LineTable<'a>,
    files: HashMap<usize, Vec<String>>,
}

pub struct Reader<'a> {
    cubin: &'a Cubin<'a>,
    /// None for an architecture that we cannot disassemble.
    rows: Option<Rows<'a>>,
    code: HashMap<&'a str, &'a Section<'a>>,
    sources: Sources<'a>,
    source: Texts<'a>,
    ptx: Texts<'a>,
    /// PTX from the same fatbin, for a cubin that holds none, and each kernel's place in it.
    other_ptx: (&'a [u8], HashMap<&'a str, Range<usize>>),
}

fn shown(line: &[u8]) -> String {
    let line = line[..line.len().min(MOST_LINE_BYTES)].trim_ascii_end();
    Vec::from_iter(line.split(|&byte| byte == b'\t').map(printable)).join("  ")
}

fn lines(text: &[u8]) -> Vec<String> {
    text.split(|&byte| byte == b'\n').map(shown).collect()
}

impl<'a> Reader<'a> {
    pub fn new(
        cubin: &'a Cubin<'a>,
        ptx: &'a [u8],
        sources: Sources<'a>,
    ) -> Result<Self, listing::Error> {
        let named =
            |section: &'a Section<'a>| Ok((cubin.symbol(section.function_symbol())?.name, section));
        let texts = |table| Texts { table, files: HashMap::new() };
        Ok(Reader {
            cubin,
            rows: listing::chip_of(cubin).is_ok().then(|| Rows::new(cubin)).transpose()?,
            code: cubin.code().map(named).collect::<Result<_, cubin::Error>>()?,
            sources,
            source: texts(cubin.source_lines()?),
            ptx: texts(cubin.ptx_lines()?),
            other_ptx: (ptx, fatbin::ptx_kernels(ptx).collect()),
        })
    }

    pub fn panes(&mut self, kernel: &str) -> Result<Panes, String> {
        let Some(&section) = self.code.get(kernel) else { return Ok(Panes::default()) };
        let (cubin, sources) = (self.cubin, self.sources);
        let (source, source_links) =
            self.source.excerpt(section, true, |file| sources(file).as_deref().map(lines));
        let (mut ptx, ptx_links) = self
            .ptx
            .excerpt(section, false, |file| Some(cubin.ptx_text(file).map(shown).collect()));
        if let Some(place) =
            self.other_ptx.1.get(kernel).filter(|_| ptx.iter().all(|line| line.1.is_empty()))
        {
            let text = lines(&self.other_ptx.0[place.clone()]).into_iter().zip(1..);
            ptx = text.filter(|it| !it.0.is_empty()).map(|(text, line)| Line(line, text)).collect();
        }
        let mut code: Vec<_> = (source_links.into_iter().zip(ptx_links))
            .map(|(source, ptx)| Instruction {
                label: String::new(),
                text: String::new(),
                live: 0,
                source,
                ptx,
            })
            .collect();
        if let Some(rows) = &self.rows {
            let rows = rows.of_kernel(section).map_err(|error| error.to_string())?;
            for (instruction, row) in code.iter_mut().zip(rows) {
                (instruction.label, instruction.text) = (row.label, row.text);
                instruction.live = row.live_registers;
            }
        }
        Ok(Panes { source, ptx, code })
    }
}

impl<'a> Texts<'a> {
    /// The lines that `section` was made from, and for each instruction the indices of its own.
    fn excerpt(
        &mut self,
        section: &Section,
        is_source: bool,
        read: impl Fn(&cubin::raw::SourceFile) -> Option<Vec<String>>,
    ) -> (Vec<Line>, Vec<Vec<usize>>) {
        let Texts { table, files } = self;
        let places_of = |row: &Row<'a>| -> Vec<Place> {
            let rows = table.outwards(row).take(MOST_CALLS).filter(|row| row.line > 0);
            rows.map(|row| (row.file, row.line)).collect()
        };
        let offsets = (0..section.data.len() / INSTRUCTION_BYTES).map(|at| at * INSTRUCTION_BYTES);
        let places: Vec<_> = offsets
            .map(|offset| table.at(section.index, offset as u64).map(places_of).unwrap_or_default())
            .collect();

        let context = if is_source { SOURCE_CONTEXT } else { PTX_CONTEXT };
        let mut wanted = BTreeSet::new();
        for &(file, line) in &BTreeSet::from_iter(places.iter().flatten().copied()) {
            let text =
                files.entry(file).or_insert_with(|| read(&table.files[file]).unwrap_or_default());
            let around = line.saturating_sub(context).max(1)..=line.saturating_add(context);
            let has_text =
                |&line: &u32| text.get(line as usize - 1).is_some_and(|it| !it.is_empty());
            wanted.extend(around.filter(has_text).chain([line]).map(|line| (file, line)));
        }
        let (mut excerpt, mut indices, mut current) = (Vec::new(), BTreeMap::new(), None);
        for (file, line) in wanted {
            if is_source && current.replace(file) != Some(file) {
                let note = if files[&file].is_empty() { " (not found, or changed)" } else { "" };
                excerpt.push(Line(0, printable(table.files[file].path.as_bytes()) + note));
            }
            indices.insert((file, line), excerpt.len());
            excerpt
                .push(Line(line, files[&file].get(line as usize - 1).cloned().unwrap_or_default()));
        }
        let links = places.iter().map(|places| places.iter().map(|place| indices[place]).collect());
        (excerpt, links.collect())
    }
}
