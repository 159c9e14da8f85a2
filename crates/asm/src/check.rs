//! Checks an assembled cubin, and blames the line of the text.

use std::collections::HashMap;

use cubin::format;
use cubin::raw::{Cubin, attribute};
use listing::attributes;
use object::elf;
use sass::sm90::effects::{self, File};
use sass::{Chip, Opcode};

use crate::Error;
use crate::code::{Routine, WORD_BYTES};

/// The hardware keeps two registers past the last one in use.
const REGISTERS_PAST_HIGHEST: u32 = 3;

/// Whether other tools could read the tables.
pub fn tables(cubin: &Cubin) -> Result<(), Error> {
    for section in &cubin.sections {
        match section.kind {
            elf::SHT_REL | elf::SHT_RELA => _ = cubin.relocations_in(section)?,
            format::SHT_INFO => _ = cubin.records_in(section)?,
            _ => {}
        }
    }
    Ok(())
}

pub fn code(chip: Chip, cubin: &Cubin, routines: &[Routine]) -> Result<(), Error> {
    let (mut registers, mut branches) = (HashMap::new(), HashMap::<u32, Vec<_>>::new());
    for section in cubin.sections.iter().filter(|section| section.kind == format::SHT_INFO) {
        for record in cubin.records_in(section)? {
            match (record.id, &record.words()[..]) {
                (attribute::REGISTERS, &[symbol, count]) => _ = registers.insert(symbol, count),
                (attribute::INDIRECT_BRANCHES, words) => {
                    let listed = attributes::branches(words).unwrap_or_default().into_iter();
                    let listed = listed.map(|branch| cubin::IndirectBranch {
                        offset: branch.offset,
                        targets: branch.targets,
                    });
                    branches.entry(section.info).or_default().extend(listed);
                }
                _ => {}
            }
        }
    }
    for routine in routines.iter().filter(|routine| !routine.words.is_empty()) {
        let section = &cubin.sections[routine.section];
        if let Some(&declared) = registers.get(&section.function_symbol()) {
            register_count(chip, routine, declared)?;
        }
        let kernel = cubin::Kernel {
            code: section.data.to_vec(),
            indirect_branches: branches.remove(&section.index).unwrap_or_default(),
            ..cubin::Kernel::default()
        };
        hazard::check_kernel(chip, &kernel).map_err(|hazard| {
            routine.error(
                (u64::from(hazard.offset) / WORD_BYTES) as usize,
                format!("hazard: {}", hazard.message),
            )
        })?;
    }
    Ok(())
}

fn register_count(chip: Chip, routine: &Routine, declared: u32) -> Result<(), Error> {
    let (mut highest, mut allowed) = ((0, 0), declared);
    for (index, &word) in routine.words.iter().enumerate() {
        let Ok(instruction) = chip.decode(word) else { continue };
        if let (Opcode::Usetmaxreg, [sass::Operand { kind: sass::OperandKind::Imm(count), .. }]) =
            (instruction.opcode, &instruction.srcs[..])
        {
            allowed = allowed.max(*count);
        }
        effects::visit_registers(&instruction, |register, _| {
            let needed = u32::from(register.number) + REGISTERS_PAST_HIGHEST;
            if register.file == File::General && needed > highest.0 {
                highest = (needed, index);
            }
        });
    }
    let (needed, index) = highest;
    if needed <= allowed {
        return Ok(());
    }
    let number = needed - REGISTERS_PAST_HIGHEST;
    Err(routine.error(
        index,
        format!("R{number} needs a REGCOUNT attribute of at least {needed}, and it is {declared}"),
    ))
}
