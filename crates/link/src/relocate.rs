//! Fills in the offsets that the linker chose, and lists the addresses that only the driver knows.

use std::ops::RangeInclusive;

use cubin::format;
use cubin::raw::{Relocation, names::RELOCATIONS};
use object::elf;
use rustc_hash::FxHashMap;

use crate::layout::Layout;
use crate::objects::{Area, Id, Program, Role, is_common, is_shared};
use crate::reach::{Reach, is_built_in};
use crate::resolve::Names;
use crate::{Result, refuse};

const USER_BANK: u64 = 3;
const TABLE_BANK: u64 = 2;
const BANK_BITS: u32 = 5;

/// The kinds of relocation that clear a length if its function is dropped.
const CLEAR_32: u32 = 72;
const CLEAR_64: u32 = 73;
/// They would let a linker turn a `YIELD` into a `NOP`. It may always stay.
const YIELDS: RangeInclusive<u32> = 68..=69;
const BYTES: RangeInclusive<u32> = 76..=83;
const GENERIC_BYTES: RangeInclusive<u32> = 84..=91;

/// A section of the output.
#[derive(Default)]
pub struct Piece {
    pub bytes: Vec<u8>,
    /// What is left to the driver, with the target of each.
    pub addresses: Vec<(Relocation, Id)>,
}

#[derive(Default)]
pub struct Contents<'a> {
    /// For each routine; empty if it is dead.
    pub code: Vec<Piece>,
    pub areas: [Piece; 3],
    pub debug: Vec<(&'a str, Piece)>,
}

/// Where a relocation puts its value.
#[derive(Clone, Copy)]
struct Field {
    bit: u32,
    width: u32,
    form: Form,
}

#[derive(Clone, Copy)]
enum Form {
    Whole,
    /// The bits from this one up, as many as fit.
    Part(u32),
    /// An offset without this many low bits, and above it the number of the bank.
    Constant(u32),
}

impl Field {
    fn of(kind: u32) -> Option<Field> {
        let (bit, width, form) = match kind {
            format::R_ADDRESS_32 | CLEAR_32 => (0, 32, Form::Whole),
            format::R_ADDRESS | CLEAR_64 => (0, 64, Form::Whole),
            55 => (32, 32, Form::Whole),
            56 => (32, 32, Form::Part(0)),
            57 => (32, 32, Form::Part(32)),
            59 => (32, 16, Form::Whole),
            60 => (32, 24, Form::Whole),
            64 => (40, 19, Form::Constant(2)),
            66 => (38, 21, Form::Constant(0)),
            70 => (0, 32, Form::Part(0)),
            71 => (0, 32, Form::Part(32)),
            74 => (40, 24, Form::Whole),
            100 => (44, 20, Form::Whole),
            115 => (37, 22, Form::Constant(0)),
            _ if BYTES.contains(&kind) => (0, 8, Form::Part(8 * (kind - BYTES.start()))),
            _ => return None,
        };
        Some(Field { bit, width, form })
    }

    /// None if the field lies outside `bytes`, or the value does not fit in it.
    fn put(self, bytes: &mut [u8], value: i64, bank: u64, addend: Option<i64>) -> Option<()> {
        let Field { bit, width, form } = self;
        let bytes = bytes.get_mut(..(bit + width).div_ceil(8) as usize)?;
        let mut word = [0; 8];
        word[..bytes.len()].copy_from_slice(bytes);
        let (word, mask) = (u64::from_le_bytes(word), |width: u32| u64::MAX >> (64 - width));
        let old = word >> bit & mask(width);
        // Without an addend of its own, a relocation adds to what is in the field.
        let sum = |old: u64| value.wrapping_add(addend.unwrap_or(old as i64));
        let new = match form {
            Form::Whole => {
                let sum = sum(old);
                (width == 64 || matches!(sum >> (width - 1), -1..=1)).then_some(sum as u64)?
            }
            Form::Part(shift) => sum(old << shift) as u64 >> shift,
            Form::Constant(shift) => {
                let width = width - BANK_BITS;
                sum((old & mask(width)) << shift) as u64 >> shift & mask(width) | bank << width
            }
        };
        let word = word & !(mask(width) << bit) | (new & mask(width)) << bit;
        bytes.copy_from_slice(&word.to_le_bytes()[..bytes.len()]);
        Some(())
    }
}

/// With no table of unified functions, their addresses are the plain ones.
fn plain(kind: u32) -> u32 {
    match kind {
        102 => format::R_ADDRESS,
        103 => format::R_ADDRESS_32,
        104..=111 => kind - 104 + BYTES.start(),
        112 | 113 => kind - 112 + 56,
        _ => kind,
    }
}

fn is_generic(kind: u32) -> bool {
    matches!(kind, 3 | format::R_GENERIC_ADDRESS) || GENERIC_BYTES.contains(&kind)
}

struct Patcher<'p, 'a> {
    program: &'p Program<'a>,
    names: &'p Names,
    reach: &'p Reach,
    layout: &'p Layout<'a>,
}

/// What becomes of a relocation.
enum Fate {
    /// A value, and the constant bank that it is an offset in.
    Known(u64, u64),
    Left(Id),
    Dropped,
}

pub fn apply<'a>(
    program: &Program<'a>,
    names: &Names,
    reach: &Reach,
    layout: &Layout<'a>,
) -> Result<Contents<'a>> {
    let (patcher, mut contents) = (Patcher { program, names, reach, layout }, Contents::default());
    contents.code.resize_with(program.routines.len(), Piece::default);
    let mut debug_places = FxHashMap::default();
    for (id, role) in program.sections() {
        let piece = match role {
            Role::Code(routine) if reach.is_live[routine] => &mut contents.code[routine],
            Role::Data(area @ (Area::Constant | Area::Initialised)) => {
                &mut contents.areas[area as usize]
            }
            Role::Debug => {
                let name = program.section(id).name;
                let place = *debug_places.entry(name).or_insert_with(|| {
                    let bytes = Vec::with_capacity(layout.debug_sizes[name] as usize);
                    contents.debug.push((name, Piece { bytes, addresses: Vec::new() }));
                    contents.debug.len() - 1
                });
                &mut contents.debug[place].1
            }
            _ => continue,
        };
        patcher.append(piece, id, role)?;
    }
    Ok(contents)
}

impl Patcher<'_, '_> {
    fn append(&self, piece: &mut Piece, id: Id, role: Role) -> Result {
        let (section, start) = (self.program.section(id), self.layout.starts[id]);
        piece.bytes.resize(start as usize, 0);
        piece.bytes.extend(section.data);
        let bytes = &mut piece.bytes[start as usize..];
        for &relocation in self.program.relocations(id) {
            let Relocation { offset, addend, .. } = relocation;
            let (kind, symbol) = (plain(relocation.kind), Id { index: relocation.symbol, ..id });
            let place = bytes.get_mut(offset as usize..).filter(|rest| !rest.is_empty());
            let done =
                place.zip(self.fate(symbol, kind, role)).and_then(|(place, fate)| match fate {
                    Fate::Known(value, bank) => {
                        Field::of(kind)?.put(place, value as i64, bank, addend)
                    }
                    Fate::Left(target) => {
                        let addend = self.moved_addend(target, addend)?;
                        let left =
                            Relocation { offset: start + offset, kind, addend, ..relocation };
                        piece.addresses.push((left, target));
                        Some(())
                    }
                    Fate::Dropped => Some(()),
                });
            if done.is_none() {
                let (target, kind) = (self.program.describe(symbol), RELOCATIONS.label(kind));
                refuse!("Cannot put {target} at {offset:#x} in {}, as {kind}", section.name);
            }
        }
        if section.name == ".debug_line" {
            self.move_line_strings(bytes, id);
        }
        Ok(())
    }

    /// None if code or data cannot refer to such a symbol.
    fn fate(&self, id: Id, kind: u32, holder: Role) -> Option<Fate> {
        let Patcher { program, names, reach, layout } = *self;
        // Debug sections describe their own object's copy of a weak function, which may have lost.
        let is_own = holder == Role::Debug && matches!(program.role(id), Role::Code(_));
        let target =
            if is_own && names.meanings[id] != id { id } else { names.target(program, id) };
        let (symbol, role) = (program.symbol(target), program.role(target));
        let is_dead = matches!(role, Role::Code(routine) if !reach.is_live[routine]);
        let known = |bank| Fate::Known(layout.offset(program, target), bank);
        Some(match (role, holder) {
            _ if matches!(kind, CLEAR_32 | CLEAR_64) && is_dead => Fate::Known(0, 0),
            _ if matches!(kind, CLEAR_32 | CLEAR_64) || YIELDS.contains(&kind) || is_dead => {
                Fate::Dropped
            }
            (Role::Data(Area::Constant), _) if !is_generic(kind) => known(USER_BANK),
            (Role::Code(_) | Role::Data(_), _) => Fate::Left(target),
            (Role::Tables(owner), Role::Code(user)) if owner == user => known(TABLE_BANK),
            (Role::Shared, Role::Code(_) | Role::Debug) if symbol.kind != elf::STT_SECTION => {
                known(0)
            }
            (Role::Debug, Role::Debug) => known(0),
            (Role::None, _) if is_common(symbol) || reach.imports.contains(&target) => {
                Fate::Left(target)
            }
            (Role::None, Role::Code(user)) if is_shared(symbol) => {
                Fate::Known(*layout.dynamic.get(&user)?, 0)
            }
            (Role::None, _) if symbol.name == format::CONSTANT_SIZE_SYMBOL => {
                Fate::Known(layout.area(Area::Constant).size, 0)
            }
            // They are all 0, which the field holds already.
            (Role::None, _) if is_built_in(symbol.name) => Fate::Dropped,
            (_, Role::Debug) => Fate::Dropped,
            _ => return None,
        })
    }

    /// The symbol of a section comes to stand for the start of all that were joined with it.
    fn moved_addend(&self, target: Id, addend: Option<i64>) -> Option<Option<i64>> {
        let is_section = self.program.symbol(target).kind == elf::STT_SECTION;
        match (if is_section { self.layout.offset(self.program, target) } else { 0 }, addend) {
            (0, _) => Some(addend),
            (start, addend) => addend?.checked_add_unsigned(start).map(Some),
        }
    }

    /// A line table with inlined functions ends its header with the offset of its part of
    /// `.debug_str`. ptxas gives that no relocation.
    fn move_line_strings(&self, table: &mut [u8], id: Id) -> Option<()> {
        /// Those of the length, the version, and the header's length.
        const OPENING_BYTES: usize = 10;
        const OPCODE_BASE: usize = 4;
        let strings = self.program.input(id).cubin.section(".debug_str")?;
        let start = u32::try_from(self.layout.starts[Id { index: strings.index, ..id }]).ok()?;
        let (opening, rest) = table.split_first_chunk_mut::<OPENING_BYTES>()?;
        let header = rest.get_mut(..u32::from_le_bytes(*opening.last_chunk()?) as usize)?;
        let mut at = OPCODE_BASE + usize::from(*header.get(OPCODE_BASE)?);
        // The folders, then the files, each of which has three numbers after its name.
        for numbers in [0, 3] {
            while let length @ 1.. = header.get(at..)?.iter().position(|&byte| byte == 0)? {
                at += length + 1;
                for _ in 0..numbers {
                    at += header.get(at..)?.iter().position(|&byte| byte < 0x80)? + 1;
                }
            }
            at += 1;
        }
        *<&mut [u8; 4]>::try_from(header.get_mut(at..)?).ok()? = start.to_le_bytes();
        Some(())
    }
}
