//! Reads a whole-program cubin, ours or ptxas's, back into a module.

use std::collections::HashMap;

use object::elf;

use crate::format::{self, attribute};
use crate::raw::{self, Cubin};
use crate::{
    CodeField, CodeRelocation, Error, Function, Kernel, Linkage, Module, Relocation, Space, Symbol,
    Target, Variable, info, refuse,
};

/// Parses a cubin. Objects made for the linker are refused.
pub fn read(bytes: &[u8]) -> Result<Module, Error> {
    let cubin = Cubin::parse(bytes)?;
    if cubin.header.abi_version != format::ABI_VERSION {
        refuse!("not a cubin of ELF ABI version 8");
    }
    if cubin.header.kind != elf::ET_EXEC {
        refuse!("the cubin is an object for the linker, not a whole program");
    }
    let Some(target) = Target::of(cubin.arch) else {
        refuse!("the cubin is for {}, not for sm_75, sm_80, sm_86, sm_89 or sm_90", cubin.arch)
    };
    let ptx_sm = cubin.ptx_target().map(|sm| sm as u16).filter(|&sm| sm != target.number());
    let mut module = Module { target, ptx_sm, ..Module::default() };
    let mut reader = Reader { cubin: &cubin, target, symbols: HashMap::new() };
    reader.read_code(&mut module)?;
    reader.read_variables(&mut module)?;
    for section in cubin.code() {
        let relocations = reader.code_relocations(section)?;
        match reader.symbols.get(&section.function_symbol()) {
            Some(&Symbol::Kernel(i)) => module.kernels[i].code_relocations = relocations,
            Some(&Symbol::Function(i)) => module.functions[i].code_relocations = relocations,
            _ => refuse!("{} holds no function", section.name),
        }
    }
    reader.read_prototypes(&mut module);
    Ok(module)
}

struct Reader<'a> {
    cubin: &'a Cubin<'a>,
    target: Target,
    /// What each symbol became, by its index.
    symbols: HashMap<u32, Symbol>,
}

impl Reader<'_> {
    fn relocations(&self, subject: &str) -> Result<Vec<raw::Relocation>, Error> {
        self.cubin
            .section(subject)
            .map_or(Ok(Vec::new()), |section| self.cubin.completed_relocations_of(section))
    }

    fn unsupported<T>(&self, section: &str, entry: raw::Relocation) -> Result<T, Error> {
        let (kind, name) = (entry.kind, self.cubin.symbol(entry.symbol)?.name);
        refuse!("{section} refers to '{name}' by relocation {kind:#x}, which is not supported")
    }

    fn read_code(&mut self, module: &mut Module) -> Result<(), Error> {
        let mut sizes = HashMap::new();
        for record in self.cubin.records(".nv.info")? {
            if let [symbol, value] = record.words()[..] {
                sizes.insert((record.id, symbol), value);
            }
        }
        for section in self.cubin.code() {
            let index = section.function_symbol();
            let symbol = self.cubin.symbol(index)?;
            let name = symbol.name.to_owned();
            let size = |id| sizes.get(&(id, index)).copied().unwrap_or(0);
            let (registers, frame_bytes) =
                (size(attribute::REGISTERS), size(attribute::FRAME_SIZE));
            let code = section.data.to_vec();
            let linkage = linkage(symbol);
            if !symbol.is_kernel() {
                self.symbols.insert(index, Symbol::Function(module.functions.len()));
                let rest = self.kernel_attributes(section, name)?.into();
                module.functions.push(Function { linkage, code, registers, frame_bytes, ..rest });
            } else {
                self.symbols.insert(index, Symbol::Kernel(module.kernels.len()));
                let stack_bytes = size(attribute::MIN_STACK_SIZE);
                let rest = self.kernel_attributes(section, name)?;
                module.kernels.push(Kernel {
                    linkage,
                    code,
                    registers,
                    frame_bytes,
                    stack_bytes,
                    ..rest
                });
            }
        }
        for (index, symbol) in (0..).zip(&self.cubin.symbols) {
            if symbol.kind == elf::STT_FUNC && symbol.section == 0 {
                self.symbols.insert(index, Symbol::Extern(module.externs.len()));
                module.externs.push(symbol.name.to_owned());
            }
        }
        Ok(())
    }

    /// Reads the second and third lists of the call graph; relocations tell the rest.
    fn read_prototypes(&self, module: &mut Module) {
        let (strings, mut list) = (self.cubin.data(".strtab"), 0);
        for row in self.cubin.data(".nv.callgraph").as_chunks().0 {
            let row = u64::from_le_bytes(*row);
            let (symbol, value) = (row as u32, (row >> 32) as u32);
            let prototype = || {
                let rest = strings.get(value as usize..).unwrap_or_default();
                String::from_utf8_lossy(rest.split(|&byte| byte == 0).next().unwrap_or(rest)).into()
            };
            match (list, self.symbols.get(&symbol)) {
                _ if symbol == 0 => list = value.wrapping_neg(),
                (2, Some(&symbol)) => module.pointer_targets.push((symbol, prototype())),
                (3, Some(&Symbol::Kernel(i))) => module.kernels[i].indirect_calls.push(prototype()),
                (3, Some(&Symbol::Function(i))) => {
                    module.functions[i].indirect_calls.push(prototype())
                }
                _ => {}
            }
        }
    }

    fn kernel_attributes(&self, code: &raw::Section, name: String) -> Result<Kernel, Error> {
        let info = self.cubin.section_of(code, &format!(".nv.info.{name}"));
        let records = info.map_or(Ok(Vec::new()), |info| self.cubin.records_in(info))?;
        let constants = self.cubin.data(&format!(".nv.constant2.{name}")).to_vec();
        let shared = self.cubin.section(&format!(".nv.shared.{name}"));
        let mut kernel = Kernel { name, constants, ..Kernel::default() };
        info::apply_kernel_records(&records, &mut kernel)?;
        if let Some(shared) = shared {
            kernel.shared_bytes =
                (shared.size as u32).saturating_sub(self.target.reserved_shared());
            kernel.shared_align = shared.align as u32;
            // The file shows dynamic shared memory only as a section with nothing static in it.
            kernel.dynamic_shared = kernel.shared_bytes == 0;
        }
        Ok(kernel)
    }

    fn code_relocations(&self, section: &raw::Section) -> Result<Vec<CodeRelocation>, Error> {
        let convert = |entry: raw::Relocation| {
            let older = [(CodeField::Call, format::R_CALL_BEFORE_HOPPER)];
            let field = format::R_CODE.iter().chain(&older).find(|(_, kind)| *kind == entry.kind);
            let target = self.symbols.get(&entry.symbol);
            let (Some(&(field, _)), Some(&target), Some(addend)) = (field, target, entry.addend)
            else {
                return self.unsupported(section.name, entry);
            };
            Ok(CodeRelocation { offset: entry.offset as u32, field, target, addend })
        };
        self.cubin.completed_relocations_of(section)?.into_iter().map(convert).collect()
    }

    fn read_variables(&mut self, module: &mut Module) -> Result<(), Error> {
        const HOMES: [&str; 3] = [".nv.constant3", ".nv.global.init", ".nv.global"];
        // (home, offset, size, symbol), in the order of the module's variables.
        let mut places = Vec::new();
        for (index, symbol) in (0..).zip(&self.cubin.symbols) {
            if symbol.kind != elf::STT_OBJECT {
                continue;
            }
            let Some(section) = self.cubin.sections.get(symbol.section as usize) else {
                refuse!("variable '{}' lies in no section", symbol.name);
            };
            if let Some(home) = HOMES.iter().position(|&home| home == section.name) {
                places.push((home, symbol.value, symbol.size, index));
            }
        }
        places.sort_unstable();
        for &(home, offset, size, index) in &places {
            self.symbols.insert(index, Symbol::Variable(module.variables.len()));
            module.variables.push(self.variable(HOMES[home], offset, size, index)?);
        }
        for (home, section) in HOMES.into_iter().enumerate() {
            for entry in self.relocations(section)? {
                let (at, kind) = (entry.offset, entry.kind);
                let after = places.partition_point(|place| (place.0, place.1) <= (home, at));
                let holder = after.checked_sub(1).filter(|&i| places[i].0 == home);
                let target = self.symbols.get(&entry.symbol);
                let (
                    Some(holder),
                    Some(&target),
                    format::R_ADDRESS | format::R_GENERIC_ADDRESS | format::R_KERNEL_HANDLE,
                    Some(addend),
                ) = (holder, target, kind, entry.addend)
                else {
                    return self.unsupported(section, entry);
                };
                module.variables[holder].relocations.push(Relocation {
                    offset: at - places[holder].1,
                    target,
                    addend,
                    generic: kind == format::R_GENERIC_ADDRESS,
                });
            }
        }
        for (slot, entry) in (0..).zip(self.relocations(".nv.constant4")?) {
            let is_plain = entry.offset == 8 * slot && entry.addend == Some(0);
            match self.symbols.get(&entry.symbol) {
                Some(&target) if is_plain => module.address_table.push(target),
                _ => return self.unsupported(".nv.constant4", entry),
            }
        }
        Ok(())
    }

    fn variable(&self, home: &str, offset: u64, size: u64, index: u32) -> Result<Variable, Error> {
        let symbol = self.cubin.symbol(index)?;
        let name = symbol.name.to_owned();
        let init = match home {
            ".nv.global" => Some(&[][..]),
            _ => self
                .cubin
                .data(home)
                .get(offset as usize..)
                .and_then(|rest| rest.get(..size as usize)),
        };
        let Some(init) = init else { refuse!("variable '{name}' lies outside {home}") };
        // The file keeps no alignment for a variable: take the most that its place allows.
        let section_align = self.cubin.section(home).map_or(1, |s| s.align.max(1));
        let is_const = home == ".nv.constant3";
        Ok(Variable {
            name,
            linkage: linkage(symbol),
            space: if is_const { Space::Const { offset: offset as u32 } } else { Space::Global },
            size,
            align: 1 << (offset | section_align).trailing_zeros().min(31),
            init: init.to_vec(),
            managed: symbol.other & format::STO_MANAGED != 0,
            relocations: Vec::new(),
        })
    }
}

fn linkage(symbol: &raw::Symbol) -> Linkage {
    match symbol.binding {
        elf::STB_LOCAL => Linkage::Local,
        elf::STB_WEAK => Linkage::Weak,
        _ => Linkage::Global,
    }
}
