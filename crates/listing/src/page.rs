//! Sets instructions in columns, with their labels and source lines between them.

use std::fmt::Write as _;
use std::io::{self, Write};

use cubin::raw::{LineTable, Row, Section};
use sass::Chip;
use sass::sm90::push_hex_digits;

use crate::code::{Code, WORD_BYTES, extra_digits};
use crate::life_ranges::Ranges;
use crate::{Lines, Listing, Options, data, symbols};

const FLUSH_BYTES: usize = 1 << 16;
/// The column of the mnemonic, after an address of four digits.
const MNEMONIC_START: usize = 35;
const ENCODING_WIDTH: usize = "/* 0x0123456789abcdef */".len();
const CONTROL_WIDTH: usize = "// stall=11 keep write=0 read=0 wait=0,1,2,3,4,5".len();
/// A wider column would make every line as long as one hostile name or jump table.
const MOST_COLUMN_WIDTH: usize = 8192;

/// The widths that all code of a file shares, and the optional columns.
#[derive(Clone, Copy)]
pub struct Columns {
    text: usize,
    note: usize,
    encodings: bool,
    controls: bool,
}

impl Columns {
    pub fn fitting<'a>(all: impl Iterator<Item = &'a Code<'a>>, options: &Options) -> Self {
        let Options { encodings, controls, .. } = *options;
        let mut columns = Self { text: 0, note: 0, encodings, controls };
        // In nvdisasm, a long address widens each line from there on.
        let mut digits = 0;
        for code in all {
            let widest = code.width_with_address.max(code.width + digits);
            columns.text = columns.text.max(widest).min(MOST_COLUMN_WIDTH);
            let notes = code.notes.values().map(String::len);
            columns.note = notes.fold(columns.note, usize::max).min(MOST_COLUMN_WIDTH);
            let last = WORD_BYTES * code.len().saturating_sub(1) as u64;
            digits = digits.max(extra_digits(code.base.wrapping_add(last)));
        }
        columns
    }

    fn encoding_start(&self) -> usize {
        MNEMONIC_START + self.text + self.note + 3
    }

    fn control_start(&self) -> usize {
        self.encoding_start() + if self.encodings { ENCODING_WIDTH + 2 } else { 0 }
    }

    fn ranges_start(&self) -> usize {
        let encodings = if self.encodings { 2 * ENCODING_WIDTH } else { 0 };
        self.encoding_start() + 4 + encodings + if self.controls { CONTROL_WIDTH } else { 0 }
    }
}

/// Text on its way out.
pub struct Page<'a> {
    pub text: String,
    out: &'a mut dyn Write,
    columns: Columns,
    line_start: usize,
}

impl<'a> Page<'a> {
    pub fn new(out: &'a mut dyn Write, columns: Columns) -> Self {
        Self { text: String::with_capacity(2 * FLUSH_BYTES), out, columns, line_start: 0 }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.write_all(self.text.as_bytes())?;
        self.text.clear();
        Ok(())
    }

    fn begin_line(&mut self) {
        self.line_start = self.text.len();
    }

    #[inline]
    fn pad_to(&mut self, column: usize) {
        const SPACES: &str = match str::from_utf8(&[b' '; 256]) {
            Ok(spaces) => spaces,
            Err(_) => "",
        };
        let mut missing = column.saturating_sub(self.text.len() - self.line_start);
        while missing > 0 {
            self.text.push_str(&SPACES[..missing.min(SPACES.len())]);
            missing = missing.saturating_sub(SPACES.len());
        }
    }

    /// Ends a line, with a row of the life ranges if there is one.
    #[inline]
    fn end_line(&mut self, ranges: Option<&str>) {
        if let Some(row) = ranges {
            self.pad_to(self.columns.ranges_start());
            self.text.push_str("// ");
            self.text.push_str(row);
        }
        self.text.push('\n');
        self.begin_line();
    }

    fn encoding(&mut self, half: u64) {
        self.pad_to(self.columns.encoding_start());
        self.text.push_str("/* 0x");
        push_hex_digits(&mut self.text, half, 16);
        self.text.push_str(" */");
    }

    fn instruction(
        &mut self,
        code: &Code,
        index: usize,
        ranges: Option<(&str, &str)>,
    ) -> io::Result<()> {
        if self.text.len() > FLUSH_BYTES {
            self.flush()?;
        }
        self.begin_line();
        let (text, word, columns) = (code.text(index), code.word(index), self.columns);
        self.text.push_str("        /*");
        let address = code.base.wrapping_add(WORD_BYTES * index as u64);
        push_hex_digits(&mut self.text, address, 4);
        self.text.push_str("*/");
        self.pad_to(MNEMONIC_START + extra_digits(address) - text.guard.len());
        self.text.push_str(text.guard);
        self.text.push_str(text.body);
        if !code.notes.is_empty()
            && let Some(note) = code.notes.get(&index)
        {
            self.pad_to(MNEMONIC_START + columns.text + 1);
            self.text.push_str(note);
        }
        self.text.push(';');
        if columns.encodings {
            self.encoding(word as u64);
        }
        if columns.controls
            && let Ok(instruction) = code.chip.decode(word)
        {
            self.pad_to(columns.control_start());
            let _ = write!(self.text, "// {}", instruction.control);
        }
        if columns.encodings {
            self.end_line(ranges.map(|(_, blank)| blank));
            self.encoding((word >> 64) as u64);
        }
        self.end_line(ranges.map(|(row, _)| row));
        Ok(())
    }

    pub fn section(&mut self, listing: &Listing, section: &Section, code: &Code) -> io::Result<()> {
        let Listing { labels, lines, options, .. } = listing;
        let ranges = options.life_ranges.map(|style| Ranges::new(section, labels, style));
        self.begin_line();
        ranges.iter().flat_map(Ranges::header).for_each(|row| self.end_line(Some(&row)));
        let mut places = labels.places(section).iter().peekable();
        let mut spans = lines.spans(section.index).iter().peekable();
        let mut shown = String::new();
        for index in 0..=code.len() {
            let offset = WORD_BYTES * index as u64;
            if let Some((_, place)) = places.next_if(|(at, _)| **at == offset) {
                if place.symbols.iter().any(|symbol| symbol.is_function())
                    && options.separate_functions
                {
                    self.text.push_str("\n\n\n\n");
                }
                for (number, heading) in symbols::headings(place, labels, true).iter().enumerate() {
                    self.begin_line();
                    self.text += &heading.with_spaces();
                    self.end_line(
                        ranges
                            .as_ref()
                            .map(|ranges| ranges.at_label(index, place, number))
                            .as_deref(),
                    );
                }
            }
            if index == code.len() {
                break;
            }
            while spans.next_if(|span| span.end <= offset).is_some() {}
            if let Some(span) = spans.next_if(|span| span.start <= offset) {
                let text = source_line(
                    lines,
                    &lines.rows[span.row],
                    options.lines == Some(Lines::Inlined),
                );
                if text != shown {
                    self.text += &text;
                    shown = text;
                }
            }
            match &ranges {
                None => self.instruction(code, index, None)?,
                Some(ranges) => {
                    let row = ranges.at_instruction(index);
                    self.instruction(code, index, Some((&row, &ranges.blank)))?;
                }
            }
        }
        data::push_bytes(&mut self.text, WORD_BYTES * code.len() as u64, code.tail());
        if ranges.is_some() {
            self.text.push('\n');
            self.begin_line();
            crate::life_ranges::LEGEND.lines().for_each(|row| self.end_line(Some(row)));
            self.text.push('\n');
        }
        self.flush()
    }
}

fn source_line(lines: &LineTable, row: &Row, with_calls: bool) -> String {
    let place = |row: &Row| {
        let path = lines.files[row.file].path.replace(char::is_control, "\u{fffd}");
        format!("\"{path}\", line {}", row.line)
    };
    let mut text = String::new();
    for row in lines.outwards(row).take(if with_calls { usize::MAX } else { 1 }) {
        let _ = write!(text, "\t//## File {}", place(row));
        if with_calls && let Some(call) = row.inlined_at {
            let _ = write!(text, " inlined at {}", place(&lines.rows[call]));
        }
        text.push('\n');
    }
    text
}

/// Code with numbers for its targets, as `cuobjdump -sass` and `nvdisasm -b` show it.
pub struct Dump<'a> {
    routines: Vec<Code<'a>>,
    columns: Columns,
}

impl<'a> Dump<'a> {
    /// Each routine starts at the address `base`. Of `options`, `encodings` and `controls` count.
    pub fn new(
        chip: Chip,
        routines: impl IntoIterator<Item = &'a [u8]>,
        base: u64,
        options: &Options,
    ) -> Self {
        let routines: Vec<_> =
            routines.into_iter().map(|bytes| Code::plain(chip, bytes, base)).collect();
        let columns = Columns::fitting(routines.iter(), options);
        Self { routines, columns }
    }

    /// Writes the routine with this index.
    pub fn write(&self, routine: usize, out: &mut dyn Write) -> io::Result<()> {
        let (code, mut page) = (&self.routines[routine], Page::new(out, self.columns));
        (0..code.len()).try_for_each(|index| page.instruction(code, index, None))?;
        let end = code.base.wrapping_add(WORD_BYTES * code.len() as u64);
        data::push_bytes(&mut page.text, end, code.tail());
        page.flush()
    }
}
