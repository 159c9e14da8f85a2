//! What sets an object for the linker apart from a whole program.

use std::collections::BTreeMap;

use object::elf;

use super::{Entry, Home, SymbolTable, Writer};
use crate::container::put;
use crate::format::{
    SHT_CONSTANT, SHT_GLOBAL, SHT_GLOBAL_INIT, SHT_PROTOTYPES, SHT_SHARED, STT_VARIABLE,
};
use crate::{Linkage, Space, Symbol, Variable, format};

impl Writer<'_> {
    /// Gives the sections of data the kinds that they have in an object.
    pub(super) fn mark_object_sections(&mut self) {
        let areas = [
            (Home::Constant, SHT_CONSTANT + 3),
            (Home::Initialised, SHT_GLOBAL_INIT),
            (Home::Zeroed, SHT_GLOBAL),
            (Home::Shared, SHT_SHARED),
        ];
        let areas = areas.map(|(home, kind)| (self.area_sections[home as usize], kind));
        let banks = self.code.iter().map(|code| (code.bank0, SHT_CONSTANT));
        for (index, kind) in banks.chain(areas).filter(|&(index, _)| index != 0) {
            self.sections[index as usize].kind = kind;
        }
        self.prototypes = self.add_table(".nv.prototype", SHT_PROTOTYPES, 4, 8);
    }

    /// The symbols that only an object has, with the prototypes.
    pub(super) fn add_object_symbols(&mut self, table: &mut SymbolTable) {
        let Some(object) = &self.module.object else { return };
        let mut rows = Vec::new();
        let mut offsets = BTreeMap::new();
        for (symbol, prototype) in &object.prototypes {
            let text = *offsets.entry(prototype).or_insert_with(|| table.names.add(prototype));
            put!(rows, self.number_of(*symbol), text);
        }
        self.section(self.prototypes).data = rows.into();
        for (name, linkage, index) in &object.aliases {
            let code = &self.code[self.module.kernels.len() + index];
            let alias = table.add(*linkage, Entry::marker(name, elf::STT_FUNC, code.text));
            self.aliases.entry(code.symbol).or_default().push(alias);
        }
    }

    /// The linker puts the final size in place of this one.
    pub(super) fn add_constant_size(&mut self, table: &mut SymbolTable) {
        let mut relocations = self.code.iter().flat_map(|code| code.relocations);
        if relocations.any(|relocation| relocation.target == Symbol::ConstantBytes) {
            let marker = Entry::marker(format::CONSTANT_SIZE_SYMBOL, elf::STT_OBJECT, 0);
            let value = self.data.areas[Home::Constant as usize].size;
            let entry = Entry { other: elf::STV_INTERNAL, value, size: 4, ..marker };
            self.constant_size = table.add(Linkage::Local, entry);
        }
    }
}

/// A variable that has no place yet states its alignment instead.
pub(super) fn as_unlinked<'a>(variable: &Variable, entry: Entry<'a>) -> Entry<'a> {
    let space = match variable.space {
        Space::Global => format::STO_GLOBAL,
        Space::Shared => format::STO_SHARED,
        Space::Const { .. } => format::STO_CONSTANT,
    };
    let (section, value) = match (variable.linkage, variable.space) {
        // ptxas leaves this out, and so loses the alignment of dynamic shared memory.
        (Linkage::Extern, Space::Shared) => (0, variable.align.into()),
        (Linkage::Extern, _) => (0, 0),
        (Linkage::Common, _) => (elf::SHN_COMMON.into(), variable.align.into()),
        (_, Space::Shared) => (entry.section, variable.align.into()),
        _ => (entry.section, entry.value),
    };
    Entry { kind: STT_VARIABLE, other: entry.other | space, section, value, ..entry }
}

impl crate::Module {
    pub(super) fn is_kernel(&self, symbol: Symbol) -> bool {
        match (symbol, &self.object) {
            (Symbol::Extern(index), Some(object)) => {
                object.extern_kernels.binary_search(&index).is_ok()
            }
            _ => matches!(symbol, Symbol::Kernel(_)),
        }
    }

    /// The flags of an undefined function's symbol.
    pub(super) fn extern_flags(&self, index: usize) -> u8 {
        if self.is_kernel(Symbol::Extern(index)) { format::STO_ENTRY } else { 0 }
    }
}
