//! The relocations of code and data.
//!
//! Before Hopper, ptxas keeps those without an addend in sections of their own kind.

use object::elf;

use super::{Code, Home, Writer, area_name, space_of};
use crate::container::put;
use crate::{CodeField, CodeRelocation, Relocation, Space, Symbol, format};

const PLAIN_ENTRY_BYTES: u32 = 16;

/// The sections with the relocations of one section; 0 for none.
#[derive(Clone, Copy, Default)]
pub(super) struct Relocations {
    with_addends: u32,
    plain: u32,
}

impl Writer<'_> {
    fn is_plain(&self, addend: i64) -> bool {
        addend == 0 && self.module.target.is_before_hopper()
    }

    fn add_relocations(
        &mut self,
        subject: &str,
        mut addends: impl Iterator<Item = i64> + Clone,
    ) -> Relocations {
        let needs_addends = addends.clone().any(|addend| !self.is_plain(addend));
        let with_addends = self.add_rela_if(needs_addends, subject);
        let plain = match addends.any(|addend| self.is_plain(addend)) {
            true => self.add_table(format!(".rel{subject}"), elf::SHT_REL, 8, PLAIN_ENTRY_BYTES),
            false => 0,
        };
        Relocations { with_addends, plain }
    }

    pub(super) fn add_relocation_sections(&mut self) {
        let (module, data) = (self.module, self.data);
        if module.target.is_before_hopper() && module.object.is_none() {
            let actions = self.add(".nv.rel.action", format::SHT_RELOCATION_ACTIONS, 0, 8);
            self.section(actions).entry_size = 8;
            self.section(actions).data = format::RELOCATION_ACTIONS.into();
        }
        for i in 0..self.code.len() {
            let Code { name, relocations, .. } = self.code[i];
            let addends = relocations.iter().map(|relocation| relocation.addend);
            self.code[i].rela = self.add_relocations(&format!(".text.{name}"), addends);
        }
        let addends = module.address_table.iter().map(|_| 0);
        self.address_table_rela = self.add_relocations(".nv.constant4", addends);
        for home in [Home::Constant, Home::Initialised] {
            let addends = data.areas[home as usize].addresses.iter().map(|address| address.addend);
            self.area_relas[home as usize] = self.add_relocations(area_name(home), addends);
        }
    }

    pub(super) fn attach_relocations(&mut self, relocations: Relocations, subject: u32) {
        self.attach(relocations.with_addends, subject);
        self.attach(relocations.plain, subject);
    }

    fn relocate(&mut self, list: Relocations, offset: u64, target: Symbol, kind: u32, addend: i64) {
        let symbol = self.number_of(target);
        if self.is_plain(addend) {
            put!(self.section(list.plain).data.to_mut(), offset, kind, symbol);
        } else {
            put!(self.section(list.with_addends).data.to_mut(), offset, kind, symbol, addend);
        }
    }

    pub(super) fn fill_relocations(&mut self) {
        for (slot, &target) in self.module.address_table.iter().enumerate().rev() {
            self.relocate(self.address_table_rela, 8 * slot as u64, target, format::R_ADDRESS, 0);
        }
        for (area, rela) in self.data.areas.iter().zip(self.area_relas) {
            for &Relocation { offset, target, addend, generic } in area.addresses.iter().rev() {
                let kind = match space_of(self.module, target) {
                    Some(space) if generic || space == Space::Global => format::R_GENERIC_ADDRESS,
                    _ if self.module.is_kernel(target) => format::R_KERNEL_HANDLE,
                    _ => format::R_ADDRESS,
                };
                self.relocate(rela, offset, target, kind, addend);
            }
        }
        let is_earlier = self.module.target.is_before_hopper();
        for i in 0..self.code.len() {
            let Code { relocations, rela, .. } = self.code[i];
            for &CodeRelocation { offset, field, target, addend } in relocations.iter().rev() {
                let kind = match field {
                    CodeField::Call if is_earlier => format::R_CALL_BEFORE_HOPPER,
                    _ => format::R_CODE[field as usize].1,
                };
                self.relocate(rela, offset.into(), target, kind, addend);
            }
        }
    }
}
