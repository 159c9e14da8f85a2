//! A module's code, relocated and decoded, as one array.

use cubin::{CodeField, CodeRelocation, Module, Symbol};
use sass::mods::Absolute;
use sass::sm90::abi;
use sass::{Chip, DecodeError, Instruction, Mods, Opcode, Operand};

use crate::error::{Result, fail};

const CODE_BASE: u64 = 0x6e12_3456_0000;
const WORD_BYTES: u64 = 16;

/// An instruction's index in the [`Program`].
pub type Pc = usize;

pub struct Program {
    pub chip: Chip,
    /// A word that does not decode is an error only if it runs.
    words: Vec<std::result::Result<Instruction, DecodeError>>,
    /// The start and name of each kernel, function and extern.
    routines: Vec<(Pc, String)>,
    first_extern: Pc,
}

pub fn chip_of(module: &Module) -> Chip {
    Chip::from_number(module.target.number().into()).unwrap_or_default()
}

/// Each of the driver's functions is one return, at which the emulator does its work.
fn service_word(chip: Chip) -> u128 {
    let sources = [Operand::reg(abi::RETURN_ADDRESS), Operand::target(0)];
    let mut word = Instruction::new(Opcode::Ret, Mods::of(Absolute), &[], &sources);
    word.control.stall = 15;
    chip.encode(&word).expect("a return has this form")
}

impl Program {
    /// `variables` has the address of each of the module's variables.
    pub fn new(module: &Module, variables: &[u64]) -> Result<Self> {
        let chip = chip_of(module);
        let kernels = module.kernels.iter().map(|k| (&k.name, &k.code, &k.code_relocations));
        let functions = module.functions.iter().map(|f| (&f.name, &f.code, &f.code_relocations));
        let (mut words, mut routines, mut relocations) = (Vec::new(), Vec::new(), Vec::new());
        for (name, code, own_relocations) in kernels.chain(functions) {
            let start = words.len();
            routines.push((start, name.clone()));
            relocations.extend(own_relocations.iter().map(|relocation| (start, relocation)));
            words.extend(code.as_chunks().0.iter().map(|word| u128::from_le_bytes(*word)));
            // Running off the end of a routine must not enter the next one.
            words.push(0);
        }
        let first_extern = words.len();
        for name in &module.externs {
            routines.push((words.len(), name.clone()));
            words.push(service_word(chip));
        }
        let mut program = Self { chip, words: Vec::new(), routines, first_extern };
        for (start, &CodeRelocation { offset, field, target, addend }) in relocations {
            let Some(word) = words.get_mut(start + offset as usize / WORD_BYTES as usize) else {
                fail!(Launch, "the relocation at {offset:#x} is outside the module's code");
            };
            let target = program.address_of(module, variables, target);
            let address = u128::from(target.wrapping_add_signed(addend));
            *word |= match field {
                CodeField::Low32 | CodeField::HandleLow => (address & 0xffff_ffff) << 32,
                CodeField::High32 | CodeField::HandleHigh => address >> 32 << 32,
                CodeField::Call if chip.is_before_hopper() => address >> 2 << 34,
                CodeField::Call => (address >> 2 & 0xff) << 16 | address >> 10 << 34,
                CodeField::Offset32 | CodeField::Offset16 => {
                    fail!(Launch, "the relocation at {offset:#x} is one for the linker")
                }
            };
        }
        program.words = words.into_iter().map(|word| chip.decode(word)).collect();
        Ok(program)
    }

    pub fn address_of(&self, module: &Module, variables: &[u64], symbol: Symbol) -> u64 {
        match symbol {
            Symbol::Variable(index) => variables[index],
            _ => module.routine_index(symbol).map_or(0, |at| Self::address(self.routines[at].0)),
        }
    }

    /// Whether `pc` stands for one of the driver's functions.
    pub fn is_extern(&self, pc: Pc) -> bool {
        pc >= self.first_extern
    }

    pub fn entry(&self, kernel: usize) -> Pc {
        self.routines[kernel].0
    }

    pub fn address(pc: Pc) -> u64 {
        CODE_BASE + WORD_BYTES * pc as u64
    }

    pub fn pc_at(&self, address: u64) -> Result<Pc> {
        let offset = address.wrapping_sub(CODE_BASE);
        if !offset.is_multiple_of(WORD_BYTES) || offset / WORD_BYTES >= self.words.len() as u64 {
            fail!(Illegal, "the target {address:#x} is not an instruction");
        }
        Ok((offset / WORD_BYTES) as Pc)
    }

    pub fn fetch(&self, pc: Pc) -> Result<&Instruction> {
        match &self.words[pc] {
            Ok(instruction) => Ok(instruction),
            Err(error) => fail!(Illegal, "{error}"),
        }
    }

    fn routine(&self, pc: Pc) -> &(Pc, String) {
        &self.routines[self.routines.partition_point(|&(start, _)| start <= pc) - 1]
    }

    pub fn routine_name(&self, pc: Pc) -> &str {
        &self.routine(pc).1
    }

    /// The instruction as in a listing: its offset in its routine, then its text.
    pub fn describe(&self, pc: Pc) -> String {
        let offset = WORD_BYTES * (pc - self.routine(pc).0) as u64;
        match &self.words[pc] {
            Ok(instruction) => format!("/*{offset:04x}*/ {}", self.chip.print(instruction, offset)),
            Err(_) => format!("/*{offset:04x}*/"),
        }
    }
}
