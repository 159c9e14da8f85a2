//! A form with each source in a register, an immediate or a kernel parameter, and its kernel.
//!
//! A kernel computes rows of results. If some source is not a register, it holds several copies of
//! the form, called rounds, each with constants and rows of its own.

use std::fmt::{self, Write};

use launch::splitmix64;

use super::kind::{Class, Kind};
use super::list::{Form, Memory, Place};
use super::operands::{constant, has_special_constants, operand};
use super::rounding::hard_operands;

pub const HEADER: &str = ".version 8.7\n.target sm_90\n.address_size 64\n\
    .const .align 16 .b64 table[8] = {0x81f2637485e6c7d8, 0x0123456789abcdef, 0xfedcba9876543210, \
    0x7f80ff017ffe8000, 0x3ff00000bf800001, 0xc0de5eed0badf00d, 0x00ff807f80007fff, 0x5aa5c33c9669f00f};\n";

/// The most threads in a block.
pub const BLOCK: usize = 128;

/// Where a source comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Register,
    Immediate,
    Uniform,
}

/// One kernel's worth of a form.
#[derive(Clone, Debug)]
pub struct Case<'f> {
    pub form: &'f Form,
    modes: Vec<Mode>,
    /// Whether the operands are chosen to be hard to round.
    pub is_hard: bool,
    pub rounds: usize,
    salt: u64,
}

/// An array with a word for each row, which many cases can share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Column<'f> {
    kind: Kind,
    position: usize,
    hard_for: Option<&'f str>,
}

impl Column<'_> {
    pub fn value(self, row: usize) -> u64 {
        match (self.hard_for, self.kind.class) {
            (Some(opcode), Class::Float(format)) => {
                hard_operands(opcode, format, row)[self.position]
            }
            _ => operand(self.kind, self.position, row),
        }
    }
}

impl fmt::Display for Case<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letters: String =
            self.modes.iter().map(|&mode| b"riu"[mode as usize] as char).collect();
        write!(f, "{} <{letters}{}>", self.form.text, if self.is_hard { ", hard" } else { "" })
    }
}

/// The register that holds a value of this kind, as a source or as a result.
fn register(role: char, index: usize, kind: Kind) -> String {
    format!("%{role}{}_{index}", kind.register_bits())
}

impl<'f> Case<'f> {
    pub fn new(form: &'f Form, modes: Vec<Mode>) -> Self {
        let constants =
            || modes.iter().zip(&form.sources).filter(|(mode, _)| **mode != Mode::Register);
        let rounds = |(_, &kind)| if has_special_constants(kind) { 16 } else { 8 };
        let rounds = constants().map(rounds).max().unwrap_or(1);
        let bytes = form.text.bytes().chain(modes.iter().map(|&mode| mode as u8));
        let salt = bytes.fold(0, |hash, byte| splitmix64(hash ^ u64::from(byte)));
        Self { form, modes, is_hard: false, rounds, salt }
    }

    /// All in registers; each source in turn immediate, then uniform; all immediate; all uniform.
    pub fn all(form: &'f Form) -> Vec<Self> {
        let count = form.sources.len();
        let mut choices = vec![vec![Mode::Register; count]];
        for mode in [Mode::Immediate, Mode::Uniform] {
            let only = |i| (0..count).map(|j| if i == j { mode } else { Mode::Register }).collect();
            choices.extend((0..count).map(only));
            choices.extend((count > 1).then(|| vec![mode; count]));
        }
        if count > 2 && form.sources[count - 2..].iter().all(|kind| kind.class == Class::Count) {
            choices.push([vec![Mode::Register; count - 2], vec![Mode::Immediate; 2]].concat());
        }
        let mut cases: Vec<_> = choices.into_iter().map(|modes| Self::new(form, modes)).collect();
        let is_float = matches!(form.sources.first(), Some(Kind { class: Class::Float(_), .. }));
        if is_float && ["div", "rcp", "sqrt"].contains(&form.opcode()) && !form.is_approximate() {
            cases.push(Self { is_hard: true, ..cases[0].clone() });
        }
        cases
    }

    pub fn has_immediate(&self) -> bool {
        self.modes.contains(&Mode::Immediate)
    }

    /// The arrays that the kernel takes: one for each source, then two for any memory.
    pub fn columns(&self) -> Vec<Column<'f>> {
        let memory = self.form.memory.iter().flat_map(|memory| [memory.contents; 2]);
        let hard_for = self.is_hard.then(|| self.form.opcode());
        let kinds = self.form.sources.iter().copied().chain(memory).enumerate();
        kinds.map(|(position, kind)| Column { kind, position, hard_for }).collect()
    }

    /// The kinds of the 64-bit words in a row of results. A cell comes first, to be aligned.
    pub fn outputs(&self) -> Vec<Kind> {
        let cell =
            self.form.memory.iter().filter(|memory| matches!(memory.place, Place::Cell { .. }));
        let mut kinds: Vec<Kind> = cell.flat_map(|memory| [memory.contents; 2]).collect();
        let has_cell = !kinds.is_empty();
        kinds.extend(&self.form.results);
        if has_cell && kinds.len() % 2 == 1 {
            kinds.push(kinds[0]);
        }
        kinds
    }

    fn constant(&self, source: usize, round: usize) -> u64 {
        constant(self.form.sources[source], source, round, self.salt)
    }

    /// What the kernel reads in one of `rows` rows.
    pub fn inputs(&self, row: usize, rows: usize) -> Vec<u64> {
        let value = |(index, column): (usize, Column<'_>)| match self.modes.get(index) {
            None | Some(Mode::Register) => column.value(row),
            Some(_) => self.constant(index, row / (rows / self.rounds)),
        };
        self.columns().into_iter().enumerate().map(value).collect()
    }

    /// The kernel's first parameter: the constants of each round, and a word so that it has a size.
    pub fn uniforms(&self) -> Vec<u8> {
        let round = |round| (0..self.modes.len()).map(move |source| self.constant(source, round));
        (0..self.rounds).flat_map(round).chain([0]).flat_map(u64::to_le_bytes).collect()
    }

    /// A kernel that takes [`Self::uniforms`], the results' address, and [`Self::columns`].
    pub fn kernel(&self, name: &str) -> String {
        let columns = self.columns().len();
        let parameters: String = (0..columns).map(|i| format!(", .param .u64 in{i}")).collect();
        let mut text = format!(
            "// {self}\n.visible .entry {name}(.param .align 8 .b8 uniforms[{}], .param .u64 out{parameters}) {{\n\
             {REGISTERS}\
             mov.u32 %thread, %tid.x; mov.u32 %word, %ntid.x; mov.u32 %row, %ctaid.x;\n\
             mad.lo.u32 %row, %row, %word, %thread;\n",
            self.uniforms().len()
        );
        if self.rounds > 1 {
            text += "mov.u32 %threads, %nctaid.x; mul.lo.u32 %threads, %threads, %word;\n";
        }
        if self.form.text.contains("%group") {
            text += "and.b32 %word, %thread, 3; shl.b32 %group, 0x11111111, %word;\n";
        }
        match self.form.memory.as_ref().map(|memory| memory.place) {
            Some(Place::Cell { space: "local", .. }) => text += ".local .align 16 .b8 cells[32];\n",
            Some(Place::Cell { space: "shared", .. }) => {
                text += &format!(".shared .align 16 .b8 cells[{}];\n", 16 * BLOCK);
            }
            _ => {}
        }
        for round in 0..self.rounds {
            self.write_round(&mut text, round).expect("a string takes any text");
        }
        text + "ret;\n}\n"
    }

    fn write_round(&self, text: &mut String, round: usize) -> fmt::Result {
        if round > 0 {
            writeln!(text, "add.u32 %row, %row, %threads;")?;
        }
        let words = self.outputs().len();
        writeln!(text, "ld.param.u64 %out, [out]; mad.wide.u32 %out, %row, {}, %out;", 8 * words)?;
        let mut sources = Vec::new();
        for index in 0..self.modes.len() {
            sources.push(self.write_source(text, index, round)?);
        }
        if let Some(memory) = &self.form.memory {
            self.write_address(text, memory)?;
        }
        writeln!(text, "{};", statements(self.form, &sources))?;
        let mut first = 0;
        if let Some(Memory { place: Place::Cell { space, .. }, .. }) = self.form.memory {
            first = 2;
            writeln!(text, "ld.{space}.v2.b64 {{%low, %high}}, [%cell];")?;
            writeln!(text, "st.global.v2.b64 [%out], {{%low, %high}};")?;
        }
        writeln!(text, "{}", store_results(self.form, first))
    }

    /// Fetches a source, and gives the operand that names it.
    fn write_source(
        &self,
        text: &mut String,
        index: usize,
        round: usize,
    ) -> Result<String, fmt::Error> {
        let (kind, value) = (self.form.sources[index], self.constant(index, round));
        let (target, bits) = (register('s', index, kind), kind.register_bits());
        match self.modes[index] {
            Mode::Register => writeln!(text, "{}", load(index, bits, &target))?,
            Mode::Uniform => {
                let offset = 8 * (round * self.modes.len() + index);
                writeln!(text, "ld.param.b{bits} {target}, [uniforms+{offset}];")?;
            }
            Mode::Immediate => match self.form.literal(index, value) {
                Some(literal) => return Ok(literal),
                None => writeln!(text, "mov.b{bits} {target}, {value:#x};")?,
            },
        }
        if kind.class != Class::Predicate {
            return Ok(target);
        }
        writeln!(text, "setp.ne.u32 %sp{index}, {target}, 0;")?;
        Ok(format!("%sp{index}"))
    }

    /// Puts the memory's address in `%address`. That of a cell in its own space is in `%cell`.
    fn write_address(&self, text: &mut String, memory: &Memory) -> fmt::Result {
        let column = self.modes.len();
        let (space, is_generic) = match memory.place {
            Place::Cell { space, is_generic } => (space, is_generic),
            place => {
                let (start, mask) = match place {
                    Place::Table => ("mov.u64 %address, table".to_owned(), 6),
                    Place::Uniform => (format!("ld.param.u64 %address, [in{column}]"), 0),
                    _ => (format!("ld.param.u64 %address, [in{column}]"), -2),
                };
                writeln!(text, "{start}; and.b32 %word, %row, {mask};")?;
                return writeln!(text, "mad.wide.u32 %address, %word, 8, %address;");
            }
        };
        *text += match space {
            "global" => "mov.u64 %cell, %out;\n",
            "shared" => "mov.u64 %cell, cells; mad.wide.u32 %cell, %thread, 16, %cell;\n",
            // A computed index keeps the cell in memory.
            _ => {
                "mov.u64 %cell, cells; and.b32 %word, %row, 1; mad.wide.u32 %cell, %word, 16, %cell;\n"
            }
        };
        writeln!(text, "{} {}", load(column, 64, "%low"), load(column + 1, 64, "%high"))?;
        writeln!(text, "st.{space}.v2.b64 [%cell], {{%low, %high}};")?;
        let conversion = if is_generic { format!("cvta.{space}") } else { "mov".to_owned() };
        writeln!(text, "{conversion}.u64 %address, %cell;")
    }
}

/// Every register that a form or its kernel can name.
pub const REGISTERS: &str = "\
    .reg .b16 %s16_<5>, %r16_<4>, %half; .reg .pred %sp<5>, %rp<4>; .reg .b128 %wide, %other;\n\
    .reg .b32 %s32_<5>, %r32_<4>, %word, %thread, %threads, %row, %group;\n\
    .reg .b64 %s64_<5>, %r64_<4>, %in, %out, %address, %cell, %low, %high;\n";

fn load(column: usize, bits: u32, target: &str) -> String {
    format!(
        "ld.param.u64 %in, [in{column}]; mad.wide.u32 %in, %row, 8, %in; ld.global.b{bits} {target}, [%in];"
    )
}

/// The form's own text, with these operands as its sources.
pub fn statements(form: &Form, sources: &[String]) -> String {
    let name = |(index, &kind): (usize, &Kind)| match kind.class {
        Class::Predicate => format!("%rp{index}"),
        _ => register('r', index, kind),
    };
    let results: Vec<String> = form.results.iter().enumerate().map(name).collect();
    form.with_operands(sources, &results, "%address")
}

/// Stores each result in a word of its own at `%out`, from the word `first` on.
pub fn store_results(form: &Form, first: usize) -> String {
    let store = |(index, &kind): (usize, &Kind)| {
        let (result, offset) = (register('r', index, kind), 8 * (first + index));
        let store = format!("st.global.b{} [%out+{offset}], {result}; ", kind.register_bits());
        match kind.class {
            Class::Predicate => format!("selp.u32 {result}, 1, 0, %rp{index}; {store}"),
            _ => store,
        }
    };
    form.results.iter().enumerate().map(store).collect()
}
