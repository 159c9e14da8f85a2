//! Turns the text into a cubin, in two passes: one for sections and labels, one for their contents.

use std::collections::HashMap;

use cubin::format;
use cubin::raw::{Cubin, Header, names, until_nul};
use object::elf;

use crate::code::{self, Routine};
use crate::file::{self, BINDINGS, SYMBOL_BYTES, SYMBOL_KINDS, Section, Segment, put};
use crate::source::{Labels, Operands, Statement, statements};
use crate::{Error, MOST_FILE_BYTES, Options, VERSION, check};

/// A name that has yet to be found in a string table, or added to it.
struct Name<'a> {
    statement: Statement<'a>,
    text: Vec<u8>,
    table: usize,
    /// Its offset in the table, if the text gives one.
    at: Option<u64>,
    /// The section whose name it is, or which holds the symbol at this offset.
    owner: (usize, Option<usize>),
}

#[derive(Default)]
struct Assembler<'a> {
    sections: Vec<Section>,
    bodies: Vec<Vec<Statement<'a>>>,
    segments: Vec<Statement<'a>>,
    names: Vec<Name<'a>>,
    stored_zeros: u64,
}

pub fn assemble(source: &str, options: Options) -> Result<Vec<u8>, Error> {
    let (mut statements, mut labels) = (statements(source), Labels::default());
    let (header, section_names) = preamble(&mut statements, &labels)?;
    let mut assembler = Assembler {
        sections: vec![Section::default()],
        bodies: vec![Vec::new()],
        ..Assembler::default()
    };
    let mut offset = 0;
    for statement in statements {
        let index = assembler.sections.len() - 1;
        let is_code = assembler.sections[index].is_code();
        if statement.label.is_some() && !is_code {
            return Err(statement.error("only a section with code takes labels"));
        }
        labels.define(&statement, index, offset)?;
        match statement.directive() {
            ".section" => offset = assembler.open_section(statement, section_names).map(|()| 0)?,
            ".segment" => assembler.segments.push(statement),
            _ if index == 0 => return Err(statement.error("expected `.section`")),
            _ if statement.text.is_empty() => {}
            _ => {
                offset = code::offset_after(&statement, offset);
                assembler.bodies[index].push(statement);
            }
        }
    }

    let chip = crate::editable_chip(header.target()?.0)?;
    let mut routines = Vec::new();
    for (index, body) in std::mem::take(&mut assembler.bodies).into_iter().enumerate() {
        if assembler.sections[index].is_code() {
            let routine = Routine::new(chip, index, &body, &labels, options.recompute)?;
            assembler.sections[index].data = routine.bytes();
            routines.push(routine);
        } else {
            body.into_iter().try_for_each(|statement| assembler.fill(index, statement, &labels))?;
        }
    }
    assembler.resolve_names()?;
    let segments: Result<Vec<_>, _> =
        assembler.segments.iter().map(|line| assembler.segment(line, &labels)).collect();
    let bytes = file::write(header, section_names, &assembler.sections, &segments?)?;
    let cubin = Cubin::parse(&bytes)?;
    check::tables(&cubin)?;
    if options.check {
        check::code(chip, &cubin, &routines)?;
    }
    Ok(bytes)
}

/// Reads `.version` and `.elf`: the header, and the index of the table of section names.
fn preamble<'a>(
    statements: &mut impl Iterator<Item = Statement<'a>>,
    labels: &Labels<'a>,
) -> Result<(Header, usize), Error> {
    let mut expect = |directive: &str| match statements.next() {
        Some(statement) if statement.directive() == directive => Ok(statement),
        other => {
            let why = format!(
                "expected `{directive}`, as in the text that `warpsmith asm --dump` writes"
            );
            Err(other.map_or(Error::new(&why), |statement| statement.error(&why)))
        }
    };
    let statement = expect(".version")?;
    let mut operands = statement.operands(labels);
    let version = operands.number(32)?;
    operands.end()?;
    if version != VERSION {
        return Err(statement
            .error(format!("the text has version {version}; this warpsmith reads {VERSION}")));
    }
    let mut operands = expect(".elf")?.operands(labels);
    let [kind, os_abi, abi, version, flags, names] =
        operands.keyed(["type", "os_abi", "abi", "version", "flags", "names"])?;
    let header = Header {
        kind: operands.or_zero(kind, 16)? as u16,
        os_abi: operands.or_zero(os_abi, 8)? as u8,
        abi_version: operands.or_zero(abi, 8)? as u8,
        version: operands.or_zero(version, 32)? as u32,
        flags: operands.or_zero(flags, 32)? as u32,
    };
    Ok((header, operands.or_zero(names, 16)? as usize))
}

/// Reads the index that a section or a symbol claims.
fn expect_index(statement: &Statement, operands: &mut Operands, next: usize) -> Result<(), Error> {
    if operands.number(32)? == next as u64 {
        return Ok(());
    }
    Err(statement.error(format!(
        "expected the index {next}; others refer to it by number, so add new ones last"
    )))
}

impl<'a> Assembler<'a> {
    fn open_section(&mut self, statement: Statement<'a>, table: usize) -> Result<(), Error> {
        let (index, labels) = (self.sections.len(), Labels::default());
        if index >= file::MOST_SECTIONS {
            return Err(statement.error(format!("the limit is {} sections", file::MOST_SECTIONS)));
        }
        let mut operands = statement.operands(&labels);
        expect_index(&statement, &mut operands, index)?;
        let text = operands.string()?;
        let [kind, flags, address, link, info, align, entry_size, gap, at] = operands.keyed([
            "type",
            "flags",
            "address",
            "link",
            "info",
            "align",
            "entry_size",
            "gap",
            "name_at",
        ])?;
        self.sections.push(Section {
            kind: operands.named(kind, 32, file::section_kind)? as u32,
            flags: operands.or_zero(flags, 64)?,
            address: operands.or_zero(address, 64)?,
            link: operands.or_zero(link, 32)? as u32,
            info: operands.or_zero(info, 32)? as u32,
            align: operands.or_zero(align, 64)?,
            entry_size: operands.or_zero(entry_size, 64)?,
            gap: operands.or_zero(gap, 64)?,
            ..Section::default()
        });
        self.bodies.push(Vec::new());
        let at = at.map(|at| operands.evaluate(at, 32)).transpose()?;
        self.names.push(Name { statement, text, table, at, owner: (index, None) });
        Ok(())
    }

    /// Adds a statement to a section that holds no code.
    fn fill(
        &mut self,
        index: usize,
        statement: Statement<'a>,
        labels: &Labels<'a>,
    ) -> Result<(), Error> {
        let (section, mut operands) = (&mut self.sections[index], statement.operands(labels));
        match (statement.directive(), section.kind) {
            (".zero", kind) if !file::is_stored(kind) => {
                section.unstored = section.unstored.saturating_add(operands.number(64)?);
            }
            (_, kind) if !file::is_stored(kind) => {
                return Err(statement.error("this type of section takes only `.zero`"));
            }
            (".zero", _) => {
                let count = operands.number(64)?;
                self.stored_zeros = self.stored_zeros.saturating_add(count);
                if self.stored_zeros > MOST_FILE_BYTES
                    || section.data.try_reserve(count as usize).is_err()
                {
                    return Err(statement.error(file::too_large()));
                }
                section.data.resize(section.data.len() + count as usize, 0);
            }
            (".byte", _) => values(&mut operands, 1, &mut section.data)?,
            (".word", _) => values(&mut operands, 4, &mut section.data)?,
            (".dword", _) => values(&mut operands, 8, &mut section.data)?,
            (".string", _) => section.data.extend(operands.string()?.into_iter().chain([0])),
            (".symbol", elf::SHT_SYMTAB) => self.symbol(index, statement, &mut operands)?,
            (".relocation", elf::SHT_REL | elf::SHT_RELA) => {
                relocation(section, &statement, &mut operands)?
            }
            (".attribute", format::SHT_INFO) => {
                attribute(section, &statement, &mut operands, names::ATTRIBUTES)?
            }
            (".attribute", format::SHT_COMPAT) => {
                attribute(section, &statement, &mut operands, names::COMPAT)?
            }
            ("", _) => return Err(statement.error("this section takes no instructions")),
            (other, _) => return Err(statement.error(format!("this section takes no {other:?}"))),
        }
        operands.end()
    }

    fn symbol(
        &mut self,
        index: usize,
        statement: Statement<'a>,
        operands: &mut Operands,
    ) -> Result<(), Error> {
        let Section { link, data, .. } = &mut self.sections[index];
        expect_index(&statement, operands, data.len() / SYMBOL_BYTES)?;
        let text = operands.string()?;
        let [kind, binding, other, section, value, size, at] =
            operands.keyed(["type", "bind", "other", "section", "value", "size", "name_at"])?;
        let named = |value, list: &[&str]| {
            operands.named(value, 4, |name| {
                list.iter().position(|&known| known == name).map(|at| at as u32)
            })
        };
        let at = at.map(|at| operands.evaluate(at, 32)).transpose()?;
        self.names.push(Name {
            statement,
            text,
            table: *link as usize,
            at,
            owner: (index, Some(data.len())),
        });
        put(data, &[(0, 4), (named(binding, &BINDINGS)? << 4 | named(kind, &SYMBOL_KINDS)?, 1)]);
        put(data, &[(operands.or_zero(other, 8)?, 1), (operands.or_zero(section, 16)?, 2)]);
        put(data, &[(operands.or_zero(value, 64)?, 8), (operands.or_zero(size, 64)?, 8)]);
        Ok(())
    }

    fn resolve_names(&mut self) -> Result<(), Error> {
        let mut tables = HashMap::new();
        for Name { statement, text, table, at, owner } in std::mem::take(&mut self.names) {
            let Some(strings) =
                self.sections.get_mut(table).filter(|section| section.kind == elf::SHT_STRTAB)
            else {
                return Err(statement
                    .error(format!("the name belongs in section {table}, which is no STRTAB")));
            };
            if text.contains(&0) {
                return Err(statement.error("a name cannot hold a zero byte"));
            }
            let offsets =
                tables.entry(table).or_insert_with(|| file::string_offsets(&strings.data));
            let is_there = |&at: &u64| {
                strings
                    .data
                    .get(at as usize..)
                    .is_some_and(|rest| until_nul(&rest[..rest.len().min(text.len() + 1)]) == text)
            };
            let offset = match at.filter(is_there) {
                Some(at) => at as u32,
                None => *offsets.entry(text).or_insert_with_key(|text| {
                    let offset = strings.data.len() as u32;
                    strings.data.extend(text.iter().chain(&[0]));
                    offset
                }),
            };
            match owner {
                (index, None) => self.sections[index].name = offset,
                (index, Some(at)) => {
                    self.sections[index].data[at..at + 4].copy_from_slice(&offset.to_le_bytes())
                }
            }
        }
        Ok(())
    }

    fn segment(&self, statement: &Statement<'a>, labels: &Labels<'a>) -> Result<Segment, Error> {
        let mut operands = statement.operands(labels);
        let [kind, flags, address, align, first, last, zeroed] =
            operands.keyed(["type", "flags", "address", "align", "first", "last", "zeroed"])?;
        let sections =
            match (operands.or_zero(first, 16)? as usize, operands.or_zero(last, 16)? as usize) {
                (0, 0) => None,
                (first @ 1.., last) if first <= last && last < self.sections.len() => {
                    Some((first, last))
                }
                _ => {
                    return Err(
                        statement.error("`first` and `last` must be sections, in that order")
                    );
                }
            };
        if self.segments.len() >= usize::from(u16::MAX) {
            return Err(statement.error(format!("the limit is {} segments", u16::MAX - 1)));
        }
        Ok(Segment {
            kind: operands.or_zero(kind, 32)? as u32,
            flags: operands.or_zero(flags, 32)? as u32,
            address: operands.or_zero(address, 64)?,
            align: operands.or_zero(align, 64)?,
            sections,
            zeroed: operands.or_zero(zeroed, 64)?,
        })
    }
}

/// Appends the remaining operands, with this many bytes each.
fn values(operands: &mut Operands, bytes: usize, out: &mut Vec<u8>) -> Result<(), Error> {
    while !operands.is_empty() {
        put(out, &[(operands.number(8 * bytes as u32)?, bytes)]);
    }
    Ok(())
}

fn relocation(
    table: &mut Section,
    statement: &Statement,
    operands: &mut Operands,
) -> Result<(), Error> {
    let offset = operands.number(64)?;
    let [kind, symbol, addend] = operands.keyed(["type", "symbol", "addend"])?;
    // Some names are numbers once their prefix is gone, so it is required.
    let known = |name: &str| {
        names::RELOCATIONS.number(name).filter(|_| name.starts_with(names::RELOCATIONS.prefix))
    };
    put(
        &mut table.data,
        &[(offset, 8), (operands.named(kind, 32, known)?, 4), (operands.or_zero(symbol, 32)?, 4)],
    );
    match addend {
        _ if table.kind == elf::SHT_RELA => {
            put(&mut table.data, &[(operands.or_zero(addend, 64)?, 8)])
        }
        Some(addend) => return Err(statement.error_at(addend, "a REL section holds no addends")),
        None => {}
    }
    Ok(())
}

fn attribute(
    section: &mut Section,
    statement: &Statement,
    operands: &mut Operands,
    ids: names::Names,
) -> Result<(), Error> {
    use cubin::format::record::{BYTE, FLAG, HALF, SIZED};
    let name = operands.word()?;
    let id = operands.named(Some(name), 8, |name| ids.number(name))?;
    let mut payload = Vec::new();
    let (format, value) = match if operands.is_empty() { "" } else { operands.word()? } {
        "" => (FLAG, 0),
        "byte" => (BYTE, operands.number(8)?),
        "half" => (HALF, operands.number(16)?),
        unit @ ("bytes" | "words") => {
            values(operands, if unit == "bytes" { 1 } else { 4 }, &mut payload)?;
            (SIZED, payload.len() as u64)
        }
        other => {
            return Err(statement.error_at(other, "expected `byte`, `half`, `bytes` or `words`"));
        }
    };
    if value > u16::MAX.into() {
        return Err(statement.error(format!("an attribute has at most {} bytes", u16::MAX)));
    }
    put(&mut section.data, &[(format.into(), 1), (id, 1), (value, 2)]);
    section.data.extend(payload);
    Ok(())
}
