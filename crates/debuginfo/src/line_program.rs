//! Encodes rows as a DWARF 2 line program, with NVIDIA's extension for inlining.

use cubin::DebugSection;

use crate::encode::{Encode, section};

const VERSION: u16 = 2;
const LINE_BASE: i64 = -5;
const LINE_RANGE: i64 = 14;
/// The number of operands of each standard opcode, from 1 on.
const OPERAND_COUNTS: [u8; 9] = [0, 1, 1, 1, 1, 0, 0, 0, 1];
const FIRST_SPECIAL: i64 = OPERAND_COUNTS.len() as i64 + 1;

const EXTENDED: u8 = 0;
const COPY: u8 = 1;
const ADVANCE_ADDRESS: u8 = 2;
const ADVANCE_LINE: u8 = 3;
const SET_FILE: u8 = 4;

const END_SEQUENCE: u8 = 1;
const SET_ADDRESS: u8 = 2;
const SET_CONTEXT: u8 = 0x90;

/// Where an inlined function was called, and what it is called.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Context {
    /// The row of the call within the sequence, from 1; 0 outside any inlined function.
    pub call_row: u32,
    /// An offset in `.debug_str`.
    pub name: u32,
}

/// The code from `offset` on belongs to this line.
#[derive(Clone, Copy, Debug, Default)]
pub struct Row {
    pub offset: u32,
    pub file: u32,
    pub line: u32,
    pub context: Context,
}

/// A table whose header ends with what `files` writes, and whose sequences `body` writes.
pub fn table(
    name: &'static str,
    files: impl FnOnce(&mut DebugSection),
    body: impl FnOnce(&mut DebugSection),
) -> DebugSection {
    let mut out = section(name, Vec::new());
    out.counted(|out| {
        out.raw(&VERSION.to_le_bytes());
        // Addresses count in bytes, and every row starts a statement.
        out.counted(|out| {
            out.raw(&[1, 1, LINE_BASE as u8, LINE_RANGE as u8, FIRST_SPECIAL as u8]);
            out.raw(&OPERAND_COUNTS);
            files(out);
        });
        body(out);
    });
    out
}

/// The rows of one routine, in order of their offsets.
pub struct Sequence<'a> {
    out: &'a mut DebugSection,
    last: Row,
    rows: u32,
}

impl<'a> Sequence<'a> {
    pub fn start(out: &'a mut DebugSection, routine: usize) -> Self {
        out.raw(&[EXTENDED, 9, SET_ADDRESS]);
        out.address(routine, 0);
        Self { out, last: Row { line: 1, file: u32::MAX, ..Row::default() }, rows: 0 }
    }

    /// Returns the row's number.
    pub fn add(&mut self, row: Row) -> u32 {
        let last = std::mem::replace(&mut self.last, row);
        if row.file != last.file {
            self.out.raw(&[SET_FILE]);
            self.out.unsigned(row.file.into());
        }
        if row.context != last.context {
            let Context { call_row, name } = row.context;
            let length = |value: u32| value.max(1).ilog2() as u8 / 7 + 1;
            self.out.raw(&[EXTENDED, 1 + length(call_row) + length(name), SET_CONTEXT]);
            self.out.unsigned(call_row.into());
            self.out.unsigned(name.into());
        }
        let (lines, bytes) = (i64::from(row.line) - i64::from(last.line), row.offset - last.offset);
        let special = FIRST_SPECIAL + lines - LINE_BASE + LINE_RANGE * i64::from(bytes);
        match u8::try_from(special) {
            Ok(opcode) if (0..LINE_RANGE).contains(&(lines - LINE_BASE)) => self.out.raw(&[opcode]),
            _ => {
                self.out.raw(&[ADVANCE_LINE]);
                self.out.signed(lines);
                self.advance(bytes);
                self.out.raw(&[COPY]);
            }
        }
        self.rows += 1;
        self.rows
    }

    fn advance(&mut self, bytes: u32) {
        if bytes > 0 {
            self.out.raw(&[ADVANCE_ADDRESS]);
            self.out.unsigned(bytes.into());
        }
    }

    pub fn end(mut self, code_bytes: u32) {
        self.advance(code_bytes - self.last.offset);
        self.out.raw(&[EXTENDED, 1, END_SEQUENCE]);
    }
}
