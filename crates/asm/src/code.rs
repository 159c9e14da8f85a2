//! Assembles the statements of one section with code.

use sass::{Chip, Control, Instruction, Mods, Opcode, ParseError};

use crate::source::{Labels, Statement};
use crate::{Error, controls};

pub const WORD_BYTES: u64 = 16;
/// `.pad` adds `NOP`s up to a multiple of this, as ptxas does.
pub const PADDING: u64 = 128;

/// Where the statement after one at `offset` goes.
pub fn offset_after(statement: &Statement, offset: u64) -> u64 {
    match statement.directive() {
        ".pad" => offset.next_multiple_of(PADDING),
        ".pin" => offset,
        _ => offset + WORD_BYTES,
    }
}

pub struct Routine {
    pub section: usize,
    pub words: Vec<u128>,
    /// For each word, the line that gave it.
    pub lines: Vec<usize>,
}

impl Routine {
    pub fn new(
        chip: Chip,
        section: usize,
        body: &[Statement],
        labels: &Labels,
        recompute: bool,
    ) -> Result<Self, Error> {
        let mut routine = Self { section, words: Vec::new(), lines: Vec::new() };
        let mut has_control = Vec::new();
        let nop = chip
            .encode(&Instruction::new(Opcode::Nop, Mods::NONE, &[], &[]))
            .map_err(Error::new)?;
        for statement in body {
            let offset = WORD_BYTES * routine.words.len() as u64;
            let mut operands = statement.operands(labels);
            let (word, is_given) = match statement.directive() {
                "" => instruction(chip, statement, offset, section, labels, recompute)?,
                ".dword" => (
                    u128::from(operands.number(64)?) | u128::from(operands.number(64)?) << 64,
                    true,
                ),
                ".pad" => (nop, true),
                ".pin" if operands.number(64)? == offset => (nop, true),
                ".pin" => {
                    return Err(statement.error(format!(
                        "this point has moved to {offset:#x}, but the cubin may hold its old offset where no \
                         label can follow it. Keep the size of the code before it, or update what refers to it \
                         and remove the pin"
                    )));
                }
                other => {
                    return Err(statement.error(format!("a section with code takes no {other:?}")));
                }
            };
            if !statement.directive().is_empty() {
                operands.end()?;
            }
            let count = (offset_after(statement, offset) / WORD_BYTES) as usize;
            routine.words.resize(count, word);
            routine.lines.resize(count, statement.number);
            has_control.resize(count, is_given);
        }
        if recompute {
            controls::complete(chip, &mut routine.words, &has_control)
                .map_err(|(index, why)| routine.error(index, why))?;
        }
        Ok(routine)
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    /// An error at the word with this index.
    pub fn error(&self, index: usize, message: impl ToString) -> Error {
        let line = self.lines.get(index).or(self.lines.last());
        Error { line: line.copied().unwrap_or(0), ..Error::new(message) }
    }
}

/// The word, and whether the text gives its control code.
fn instruction(
    chip: Chip,
    statement: &Statement,
    offset: u64,
    section: usize,
    labels: &Labels,
    recompute: bool,
) -> Result<(u128, bool), Error> {
    let (text, rest) =
        statement.text.split_at(statement.text.find(';').unwrap_or(statement.text.len()));
    let rest = rest.strip_prefix(';').unwrap_or(rest).trim_ascii();
    let given = match rest.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
        Some(code) => Some(code.parse::<Control>().map_err(|why| statement.error_at(code, why))?),
        None if rest.is_empty() => None,
        None => return Err(statement.error_at(rest, "expected a control code in braces")),
    };
    // This one admits reuse flags.
    let control = given.unwrap_or(Control { stall: 1, keep_warp: true, ..Control::default() });
    let label = |name: &str| labels.get(name, Some(section)).map(|offset| offset as i64);
    let instruction = chip.parse(text, offset, control, &label).map_err(|error| match error {
        ParseError::Expected { column, .. } => statement.error_at(&text[column..], error),
        _ => statement.error_at(text, error),
    })?;
    if given.is_none() && !recompute {
        return Err(statement.error("the instruction has no control code: write one, as in `; {stall=4}`, or use --recompute"));
    }
    Ok((chip.encode(&instruction).map_err(|error| statement.error(error))?, given.is_some()))
}
