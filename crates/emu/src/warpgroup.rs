//! Checks the registers of a warpgroup's multiplications, which no scoreboard guards.
//!
//! They belong to a multiplication from its issue until a `WARPGROUP.DEPBAR` covers its group. Only
//! a later one may use the accumulator meanwhile, and as an accumulator. What anything else wrote
//! reaches a multiplication only across a `WARPGROUP.ARRIVE`.

use sass::mods::EndsGroup;
use sass::sm90::effects::is_warpgroup_product;
use sass::{Instruction, Opcode, OperandKind};

use crate::registers::RegisterSet;

/// `WARPGROUP.DEPBAR` can let fewer groups than this go on.
const MOST_GROUPS: u8 = 8;

#[derive(Clone)]
struct Product {
    pc: usize,
    /// A, and the metadata of a sparse one.
    factors: RegisterSet,
    results: RegisterSet,
    /// The groups that have ended since it issued, its own included.
    groups: u8,
}

/// The multiplications that may be under way.
#[derive(Clone, Default)]
pub struct Products {
    running: Vec<Product>,
    /// The registers written since the last `WARPGROUP.ARRIVE`.
    unfenced: RegisterSet,
}

impl Products {
    /// Checks and notes an instruction that reads and writes these registers, and `has_waited` if a
    /// scoreboard that it names was raised. `describe` names the instruction at another `pc`.
    pub fn issue(
        &mut self,
        (pc, instruction): (usize, &Instruction),
        [reads, writes]: [RegisterSet; 2],
        has_waited: bool,
        describe: impl Fn(usize) -> String,
    ) -> Result<(), String> {
        let (reads, writes) = (reads.general_only(), writes.general_only());
        let is_product = is_warpgroup_product(instruction.opcode);
        if is_product && has_waited {
            return Err("waits for a scoreboard, which only a NOP before it may do".to_owned());
        }
        let (taken, replaced) =
            if is_product { (reads - writes, RegisterSet::default()) } else { (reads, writes) };
        for old in &self.running {
            let clashes = [
                ("reads", old.results & taken, "written"),
                ("overwrites", old.results & replaced, "written"),
                ("overwrites", old.factors & writes, "read"),
            ];
            for (verb, registers, action) in clashes {
                if let Some(register) = registers.iter().next() {
                    let other = describe(old.pc);
                    return Err(format!(
                        "{verb} {register} with no WARPGROUP.DEPBAR until {other} has {action} it"
                    ));
                }
            }
        }
        match (instruction.opcode, instruction.srcs.first().map(|source| source.kind)) {
            (Opcode::WarpgroupArrive, _) => self.unfenced = RegisterSet::default(),
            (Opcode::WarpgroupDepbar, Some(OperandKind::Imm(allowed))) => {
                self.running.retain(|old| u32::from(old.groups) <= allowed);
            }
            _ if is_product => {
                if let Some(register) = (self.unfenced & reads).iter().next() {
                    return Err(format!(
                        "reads {register} with no WARPGROUP.ARRIVE after its write"
                    ));
                }
                self.running.retain(|old| old.pc != pc);
                self.running.push(Product { pc, factors: taken, results: writes, groups: 0 });
                let ends = u8::from(instruction.mods.has(EndsGroup));
                for product in &mut self.running {
                    product.groups = MOST_GROUPS.min(product.groups + ends);
                }
            }
            _ => self.unfenced = self.unfenced | writes,
        }
        Ok(())
    }

    /// Takes on what is under way on another path. Returns whether that was news.
    pub fn absorb(&mut self, other: &Self) -> bool {
        let mut grew = !(other.unfenced - self.unfenced).is_empty();
        self.unfenced = self.unfenced | other.unfenced;
        for new in &other.running {
            match self.running.iter_mut().find(|old| old.pc == new.pc) {
                Some(old) if old.groups <= new.groups => continue,
                Some(old) => old.groups = new.groups,
                None => self.running.push(new.clone()),
            }
            grew = true;
        }
        grew
    }
}
