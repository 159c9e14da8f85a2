//! Reads a whole-program cubin, ours or ptxas's, back into a module.

use std::collections::HashMap;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, Rela64, SectionHeader64, Sym64};
use object::read::elf::{FileHeader, Rela, SectionHeader, SectionTable, Sym, SymbolTable};
use object::read::{SectionIndex, SymbolIndex};

use crate::format::{self, attribute, compat};
use crate::{
    CodeRelocation, Error, Function, Kernel, Linkage, Module, RESERVED_SHARED, Relocation, Routine,
    Space, Target, Variable, info, refuse,
};

type Header = FileHeader64<LE>;

fn damaged(error: object::Error) -> Error {
    Error(format!("not a valid cubin: {error}"))
}

/// Parses a cubin. Objects made for the linker, and references to code that the driver
/// supplies (`vprintf`, `malloc`), are refused.
pub fn read(bytes: &[u8]) -> Result<Module, Error> {
    let header = Header::parse(bytes).map_err(damaged)?;
    let ident = header.e_ident();
    if header.e_machine(LE) != format::MACHINE || ident.abi_version != format::ABI_VERSION {
        refuse!("not a cubin of ELF ABI version 8");
    }
    if header.e_type(LE) != elf::ET_EXEC {
        refuse!("the cubin is an object for the linker, not a whole program");
    }
    let sm = header.e_flags(LE) >> 8 & 0xff;
    if sm != u32::from(format::SM) {
        refuse!("the cubin is for sm_{sm}, not sm_90");
    }
    let sections = header.sections(LE, bytes).map_err(damaged)?;
    let mut by_name = HashMap::new();
    for section in sections.iter() {
        by_name.insert(sections.section_name(LE, section).map_err(damaged)?, section);
    }
    let symbols = sections.symbols(LE, bytes, elf::SHT_SYMTAB).map_err(damaged)?;
    let (routines, variables) = (HashMap::new(), HashMap::new());
    let mut reader = Reader { bytes, sections, by_name, symbols, routines, variables };
    let mut module = Module::default();
    reader.read_target(&mut module)?;
    reader.read_code(&mut module)?;
    reader.read_variables(&mut module)?;
    Ok(module)
}

struct Reader<'a> {
    bytes: &'a [u8],
    sections: SectionTable<'a, Header>,
    by_name: HashMap<&'a [u8], &'a SectionHeader64<LE>>,
    symbols: SymbolTable<'a, Header>,
    /// What each symbol became, by its index.
    routines: HashMap<u32, Routine>,
    variables: HashMap<u32, usize>,
}

impl<'a> Reader<'a> {
    fn section(&self, name: &str) -> Option<&'a SectionHeader64<LE>> {
        self.by_name.get(name.as_bytes()).copied()
    }

    /// A section's bytes; none if it is absent.
    fn data(&self, name: &str) -> Result<&'a [u8], Error> {
        self.section(name).map_or(Ok(&[]), |s| s.data(LE, self.bytes).map_err(damaged))
    }

    fn relocations(&self, subject: &str) -> Result<Vec<&'a Rela64<LE>>, Error> {
        let Some(section) = self.section(&format!(".rela{subject}")) else { return Ok(Vec::new()) };
        let entries: &[Rela64<LE>] = section.data_as_array(LE, self.bytes).map_err(damaged)?;
        let mut entries: Vec<_> = entries.iter().collect();
        entries.sort_by_key(|entry| entry.r_offset(LE));
        Ok(entries)
    }

    fn symbol(&self, index: u32) -> Result<(&'a Sym64<LE>, String), Error> {
        let symbol = self.symbols.symbol(SymbolIndex(index as usize)).map_err(damaged)?;
        let name = self.symbols.symbol_name(LE, symbol).map_err(damaged)?;
        Ok((symbol, String::from_utf8_lossy(name).into_owned()))
    }

    fn unsupported<T>(&self, section: &str, entry: &Rela64<LE>) -> Result<T, Error> {
        let (kind, name) = (entry.r_type(LE, false), self.symbol(entry.r_sym(LE, false))?.1);
        refuse!("{section} refers to '{name}' by relocation {kind:#x}, which is not supported")
    }

    fn read_target(&self, module: &mut Module) -> Result<(), Error> {
        let records = info::parse_records(self.data(".nv.compat")?)?;
        if records.contains(&(compat::ACCELERATED_TARGET, vec![1])) {
            module.target = Target::Sm90a;
        }
        if let Some(&[low, high]) = self.data(".note.nv.cuinfo")?.get(26..28) {
            module.ptx_sm = Some(u16::from_le_bytes([low, high])).filter(|&sm| sm != format::SM);
        }
        Ok(())
    }

    fn read_code(&mut self, module: &mut Module) -> Result<(), Error> {
        let mut sizes = HashMap::new();
        for (id, words) in info::parse_records(self.data(".nv.info")?)? {
            if let [symbol, value] = words[..] {
                sizes.insert((id, symbol), value);
            }
        }
        for section in self.sections.iter() {
            if section.sh_flags(LE) & u64::from(elf::SHF_EXECINSTR) == 0 {
                continue;
            }
            let index = section.sh_info(LE);
            let (symbol, name) = self.symbol(index)?;
            let size = |id| sizes.get(&(id, index)).copied().unwrap_or(0);
            let (registers, frame_bytes) =
                (size(attribute::REGISTERS), size(attribute::FRAME_SIZE));
            let code = section.data(LE, self.bytes).map_err(damaged)?.to_vec();
            let linkage = linkage(symbol);
            if symbol.st_other() & format::STO_ENTRY == 0 {
                self.routines.insert(index, Routine::Function(module.functions.len()));
                let rest = Function::default();
                module.functions.push(Function {
                    name,
                    linkage,
                    code,
                    registers,
                    frame_bytes,
                    ..rest
                });
            } else {
                self.routines.insert(index, Routine::Kernel(module.kernels.len()));
                let stack_bytes = size(attribute::MIN_STACK_SIZE);
                let rest = self.kernel_attributes(name)?;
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
        for kernel in &mut module.kernels {
            kernel.code_relocations = self.code_relocations(&kernel.name)?;
        }
        for function in &mut module.functions {
            function.code_relocations = self.code_relocations(&function.name)?;
        }
        Ok(())
    }

    fn kernel_attributes(&self, name: String) -> Result<Kernel, Error> {
        let records = self.data(&format!(".nv.info.{name}"))?;
        let constants = self.data(&format!(".nv.constant2.{name}"))?.to_vec();
        let shared = self.section(&format!(".nv.shared.{name}"));
        let mut kernel = Kernel { name, constants, ..Kernel::default() };
        info::apply_kernel_records(records, &mut kernel)?;
        if let Some(shared) = shared {
            kernel.shared_bytes = (shared.sh_size(LE) as u32).saturating_sub(RESERVED_SHARED);
            kernel.shared_align = shared.sh_addralign(LE) as u32;
            // The file shows dynamic shared memory only as a section with nothing static in it.
            kernel.dynamic_shared = kernel.shared_bytes == 0;
        }
        Ok(kernel)
    }

    fn code_relocations(&self, name: &str) -> Result<Vec<CodeRelocation>, Error> {
        let section = format!(".text.{name}");
        let convert = |entry: &Rela64<LE>| {
            let field = format::R_CODE.iter().find(|(_, kind)| *kind == entry.r_type(LE, false));
            let target = self.routines.get(&entry.r_sym(LE, false));
            let (Some(&(field, _)), Some(&target)) = (field, target) else {
                return self.unsupported(&section, entry);
            };
            let (offset, addend) = (entry.r_offset(LE) as u32, entry.r_addend(LE));
            Ok(CodeRelocation { offset, field, target, addend })
        };
        self.relocations(&section)?.into_iter().map(convert).collect()
    }

    fn read_variables(&mut self, module: &mut Module) -> Result<(), Error> {
        const HOMES: [&str; 3] = [".nv.constant3", ".nv.global.init", ".nv.global"];
        // (home, offset, size, symbol), in the order of the module's variables.
        let mut places = Vec::new();
        for (index, symbol) in (0..).zip(self.symbols.iter()) {
            if symbol.st_type() != elf::STT_OBJECT || symbol.is_undefined(LE) {
                continue;
            }
            let section = SectionIndex(symbol.st_shndx(LE).into());
            let section = self.sections.section(section).map_err(damaged)?;
            let name = self.sections.section_name(LE, section).map_err(damaged)?;
            if let Some(home) = HOMES.iter().position(|home| home.as_bytes() == name) {
                places.push((home, symbol.st_value(LE), symbol.st_size(LE), index));
            }
        }
        places.sort_unstable();
        for &(home, offset, size, index) in &places {
            self.variables.insert(index, module.variables.len());
            module.variables.push(self.variable(HOMES[home], offset, size, index)?);
        }
        for (home, section) in HOMES.into_iter().enumerate() {
            for entry in self.relocations(section)? {
                let (at, kind) = (entry.r_offset(LE), entry.r_type(LE, false));
                let after = places.partition_point(|place| (place.0, place.1) <= (home, at));
                let holder = after.checked_sub(1).filter(|&i| places[i].0 == home);
                let target = self.variables.get(&entry.r_sym(LE, false));
                let (Some(holder), Some(&variable), format::R_ADDRESS | format::R_GENERIC_ADDRESS) =
                    (holder, target, kind)
                else {
                    return self.unsupported(section, entry);
                };
                module.variables[holder].relocations.push(Relocation {
                    offset: at - places[holder].1,
                    variable,
                    addend: entry.r_addend(LE),
                    generic: kind == format::R_GENERIC_ADDRESS,
                });
            }
        }
        for (slot, entry) in (0..).zip(self.relocations(".nv.constant4")?) {
            let is_plain = entry.r_offset(LE) == 8 * slot && entry.r_addend(LE) == 0;
            match self.variables.get(&entry.r_sym(LE, false)) {
                Some(&variable) if is_plain => module.address_table.push(variable),
                _ => return self.unsupported(".nv.constant4", entry),
            }
        }
        Ok(())
    }

    fn variable(&self, home: &str, offset: u64, size: u64, index: u32) -> Result<Variable, Error> {
        let (symbol, name) = self.symbol(index)?;
        let init = match home {
            ".nv.global" => Some(&[][..]),
            _ => self.data(home)?.get(offset as usize..).and_then(|rest| rest.get(..size as usize)),
        };
        let Some(init) = init else { refuse!("variable '{name}' lies outside {home}") };
        // The file keeps no alignment for a variable: take the most that its place allows.
        let section_align = self.section(home).map_or(1, |s| s.sh_addralign(LE).max(1));
        let is_const = home == ".nv.constant3";
        Ok(Variable {
            name,
            linkage: linkage(symbol),
            space: if is_const { Space::Const { offset: offset as u32 } } else { Space::Global },
            size,
            align: 1 << (offset | section_align).trailing_zeros().min(31),
            init: init.to_vec(),
            managed: symbol.st_other() & format::STO_MANAGED != 0,
            relocations: Vec::new(),
        })
    }
}

fn linkage(symbol: &Sym64<LE>) -> Linkage {
    match symbol.st_bind() {
        elf::STB_LOCAL => Linkage::Local,
        elf::STB_WEAK => Linkage::Weak,
        _ => Linkage::Global,
    }
}
