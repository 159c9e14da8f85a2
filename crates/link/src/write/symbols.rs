//! The symbol table, and the call graph and prototypes, which refer to it.

use std::collections::BTreeSet;

use cubin::container::put;
use cubin::format;
use cubin::raw::Symbol;
use object::elf;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{CALL_GRAPH, PROTOTYPES, RELOCATION_ACTIONS, SYMTAB, Writer};
use crate::objects::{Area, Id, Role, is_common};
use crate::reach::RESERVED_SHARED_SYMBOL;

const ENTRY_BYTES: usize = 24;
const SPACES: u8 = format::STO_GLOBAL | format::STO_SHARED | format::STO_CONSTANT;
const BLANK: Symbol =
    Symbol { name: "", value: 0, size: 0, kind: 0, binding: elf::STB_LOCAL, other: 0, section: 0 };

impl<'a> Writer<'_, 'a> {
    pub(super) fn name(&self, id: Id) -> &str {
        self.renamed.get(&id).map_or(self.program.symbol(id).name, String::as_str)
    }

    /// Whether a symbol names something that is in the output.
    fn is_kept(&self, id: Id) -> bool {
        let symbol = self.program.symbol(id);
        let is_there = match self.program.role(id) {
            Role::Code(routine) => self.reach.is_live[routine],
            Role::Data(_) => true,
            Role::None => is_common(symbol) || self.reach.imports.contains(&id),
            _ => false,
        };
        is_there && self.names.meanings[id] == id && symbol.kind != elf::STT_SECTION
    }

    /// The driver and other tools find things by name. No name in PTX has a full stop.
    pub(super) fn rename_locals(&mut self) {
        let kept = self.program.symbols().filter(|&(id, _)| self.is_kept(id));
        let (locals, public): (Vec<_>, _) = kept.partition(|(_, it)| it.binding == elf::STB_LOCAL);
        let mut taken = FxHashSet::<_>::from_iter(public.iter().map(|(_, symbol)| symbol.name));
        for (id, symbol) in locals.into_iter().filter(|(_, symbol)| !taken.insert(symbol.name)) {
            self.renamed.insert(id, format!("{}.{}", symbol.name, id.object));
        }
    }

    /// The section of the output that a symbol lies in, or 0.
    fn home(&self, id: Id) -> u32 {
        match self.program.role(id) {
            Role::Code(routine) => self.routines[routine].text,
            Role::Data(area) => self.areas[area as usize],
            _ if is_common(self.program.symbol(id)) => self.areas[Area::Zeroed as usize],
            _ => 0,
        }
    }

    pub(super) fn add_symbols(&mut self) {
        let (program, mut table) = (self.program, vec![0; ENTRY_BYTES]);
        let mut strings = std::mem::take(&mut self.strings);
        let mut add = |it: Symbol| {
            put!(table, strings.add(it.name), it.binding << 4 | it.kind, it.other);
            put!(table, it.section as u16, it.value, it.size);
            (table.len() / ENTRY_BYTES - 1) as u32
        };
        let mut locals = 1;
        for (index, section) in (0..).zip(&self.sections) {
            let is_named = section.flags & elf::SHF_ALLOC != 0
                || matches!(section.kind, elf::SHT_NOTE | elf::SHT_PROGBITS)
                || matches!(index, CALL_GRAPH | PROTOTYPES | RELOCATION_ACTIONS);
            let symbol =
                Symbol { name: &section.name, kind: elf::STT_SECTION, section: index, ..BLANK };
            self.section_symbols.push(if is_named { add(symbol) } else { 0 });
            locals += u32::from(is_named);
        }
        for (id, _) in program.symbols().filter(|(_, symbol)| symbol.kind == elf::STT_SECTION) {
            self.numbers[id] = self.section_symbols[self.home(id) as usize];
        }
        let mut kept = Vec::from_iter(program.symbols().filter(|&(id, _)| self.is_kept(id)));
        kept.sort_by_key(|(_, symbol)| symbol.binding != elf::STB_LOCAL);
        locals += kept.partition_point(|(_, symbol)| symbol.binding == elf::STB_LOCAL) as u32;
        let mut has_reserved = false;
        for (id, &symbol) in kept {
            let is_variable = symbol.kind == format::STT_VARIABLE;
            self.numbers[id] = add(Symbol {
                name: self.name(id),
                value: self.layout.offset(program, id),
                size: if is_common(&symbol) { self.names.room[&id].0 } else { symbol.size },
                kind: if is_variable { elf::STT_OBJECT } else { symbol.kind },
                binding: symbol.binding,
                other: if is_variable { symbol.other & !SPACES } else { symbol.other },
                section: self.home(id),
            });
            has_reserved |= symbol.name == RESERVED_SHARED_SYMBOL;
        }
        if !has_reserved && program.symbols().any(|(_, it)| it.name == RESERVED_SHARED_SYMBOL) {
            let (name, kind, binding) = (RESERVED_SHARED_SYMBOL, elf::STT_OBJECT, elf::STB_GLOBAL);
            add(Symbol { name, kind, binding, size: 4, ..BLANK });
        }
        self.strings = strings;
        self.section(SYMTAB).info = locals;
        self.section(SYMTAB).data = table.into();
    }

    /// The number of what a symbol means, if that is in the output.
    pub(super) fn number(&self, id: Id) -> Option<u32> {
        Some(self.numbers[self.names.target(self.program, id)]).filter(|&number| number != 0)
    }

    /// Four lists, each opened by a marker row: direct calls, the prototypes of functions whose
    /// addresses are taken, those of indirect calls, and who takes each address.
    pub(super) fn fill_call_graph(&mut self) {
        let program = self.program;
        let (mut strings, mut offsets) = (std::mem::take(&mut self.strings), FxHashMap::default());
        let mut text = |text: &'a str| *offsets.entry(text).or_insert_with(|| strings.add(text));
        let mut lists: [BTreeSet<(u32, u32)>; 4] = Default::default();
        for &(target, prototype) in &program.pointer_targets {
            lists[1].extend(self.number(target).map(|target| (target, text(prototype))));
        }
        for routine in self.live().map(|at| &program.routines[at]) {
            let own = self.numbers[routine.symbol];
            let row = |&id: &Id| Some((own, self.number(id)?));
            lists[0].extend(routine.calls.iter().filter_map(row));
            lists[2].extend(routine.indirect_calls.iter().map(|call| (own, text(call))));
            lists[3].extend(routine.addresses.iter().filter_map(row));
        }
        let (mut graph, mut prototypes) = (Vec::new(), Vec::new());
        for (rows, list) in lists.into_iter().zip(1i32..) {
            put!(graph, 0u32, -list);
            rows.into_iter().for_each(|(first, second)| put!(graph, first, second));
        }
        for &(id, at) in self.names.prototypes.iter().filter(|&&(id, _)| self.numbers[id] != 0) {
            put!(prototypes, self.numbers[id], text(program.prototypes[at].1));
        }
        self.strings = strings;
        self.section(CALL_GRAPH).data = graph.into();
        self.section(PROTOTYPES).data = prototypes.into();
    }
}
