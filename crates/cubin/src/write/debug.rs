//! Places the debug sections, whose contents come ready made.

use std::borrow::Cow;

use object::elf;

use super::{DEBUG_FRAME, Writer};
use crate::container::put;
use crate::{DebugAddress, Error, format, refuse};

impl Writer<'_> {
    pub(super) fn add_debug_sections(&mut self) {
        for section in &self.module.debug_sections {
            let index = match section.name.as_str() {
                ".debug_frame" => DEBUG_FRAME,
                name => self.add(name, elf::SHT_PROGBITS, 0, 1),
            };
            self.section(index).data = Cow::Borrowed(&section.bytes);
            let moves = self.module.object.is_some() && !section.starts.is_empty();
            let rela = self.add_rela_if(moves || !section.addresses.is_empty(), &section.name);
            self.attach(rela, index);
            self.debug_relas.push(rela);
        }
    }

    pub(super) fn fill_debug_relocations(&mut self) -> Result<(), Error> {
        for (section, &rela) in self.module.debug_sections.iter().zip(&self.debug_relas) {
            for &DebugAddress { offset, routine, addend } in &section.addresses {
                let Some(code) = self.code.get(routine) else {
                    refuse!("{} refers to code that is not in the module", section.name);
                };
                let entries = self.sections[rela as usize].data.to_mut();
                put!(entries, offset, format::R_ADDRESS, code.symbol, u64::from(addend));
            }
            for &(offset, name) in section.starts.iter().filter(|_| self.module.object.is_some()) {
                let Some(index) = self.sections.iter().position(|it| it.name == name) else {
                    refuse!("{} refers to {name}, which is not in the module", section.name);
                };
                let entries = self.sections[rela as usize].data.to_mut();
                put!(entries, offset, format::R_ADDRESS_32, self.section_symbols[index], 0u64);
            }
        }
        Ok(())
    }
}
