//! The code of one kernel or function, decoded, and where each instruction can lead.

use std::collections::BTreeMap;

use cubin::IndirectBranch;
use sass::mods::{Absolute, BranchMode};
use sass::sm90::abi;
use sass::{Chip, DecodeError, Instruction, Opcode, OperandKind, PT};

use crate::Hazard;

const SIZE: usize = abi::INSTRUCTION_BYTES as usize;

/// An instruction's index in its routine.
pub type Pc = usize;

pub struct Routine<'a> {
    pub chip: Chip,
    name: &'a str,
    /// A word that does not decode is a fault only if it can be reached.
    words: Vec<Result<Instruction, DecodeError>>,
    indirect_targets: BTreeMap<Pc, Vec<Pc>>,
    /// For the start of each subroutine, where its calls return to.
    returns: BTreeMap<Pc, Vec<Pc>>,
    is_join: Vec<bool>,
}

fn relative_target(instruction: &Instruction, pc: Pc) -> Option<Pc> {
    let offset = instruction.srcs.iter().find_map(|operand| match operand.kind {
        OperandKind::Target(offset) if !instruction.mods.has(Absolute) => Some(offset),
        _ => None,
    })?;
    Some((pc + 1).wrapping_add_signed((offset / SIZE as i64) as isize))
}

/// Whether some thread may pass over a jump.
fn is_conditional(instruction: &Instruction) -> bool {
    let mut operands = instruction.srcs.iter().chain([&instruction.guard]);
    let has_mode = instruction.opcode == Opcode::Bra && !instruction.mods.has(BranchMode::Plain);
    has_mode
        || operands.any(|operand| match operand.kind {
            OperandKind::Pred(number) | OperandKind::UPred(number) => number != PT || operand.neg,
            _ => false,
        })
}

impl<'a> Routine<'a> {
    pub fn new(chip: Chip, name: &'a str, code: &[u8], branches: &[IndirectBranch]) -> Self {
        let words = code.as_chunks().0.iter().map(|word| chip.decode(u128::from_le_bytes(*word)));
        let words: Vec<_> = words.collect();
        let pc_at = |offset: &u32| *offset as usize / SIZE;
        let indirect_targets: BTreeMap<_, Vec<_>> = branches
            .iter()
            .map(|branch| (pc_at(&branch.offset), branch.targets.iter().map(pc_at).collect()))
            .collect();
        let mut joins: Vec<Pc> = indirect_targets.values().flatten().copied().collect();
        let mut returns: BTreeMap<Pc, Vec<Pc>> = BTreeMap::new();
        for (pc, word) in words.iter().enumerate() {
            let Ok(instruction) = word else { continue };
            match (instruction.opcode, relative_target(instruction, pc)) {
                (Opcode::Bra, Some(target)) => joins.push(target),
                (Opcode::Call, Some(target)) => {
                    joins.extend([target, pc + 1]);
                    returns.entry(target).or_default().push(pc + 1);
                }
                _ => {}
            }
        }
        let mut is_join = vec![false; words.len()];
        joins.into_iter().filter(|&pc| pc < words.len()).for_each(|pc| is_join[pc] = true);
        Self { chip, name, words, indirect_targets, returns, is_join }
    }

    /// Whether control can arrive at `pc` by a jump.
    pub fn is_join(&self, pc: Pc) -> bool {
        self.is_join.get(pc) == Some(&true)
    }

    pub fn fetch(&self, pc: Pc) -> Result<&Instruction, Hazard> {
        match self.words.get(pc) {
            Some(Ok(instruction)) => Ok(instruction),
            Some(Err(error)) => Err(self.fault(pc, &format!("does not decode: {error}"))),
            None => Err(self.fault(pc, "is past the end of the code")),
        }
    }

    /// Replaces `targets` by the instructions that can follow the one at `pc`.
    pub fn successors(&self, pc: Pc, targets: &mut Vec<Pc>) -> Result<(), Hazard> {
        let instruction = self.fetch(pc)?;
        targets.clear();
        let mut goes_on = is_conditional(instruction);
        match (instruction.opcode, relative_target(instruction, pc)) {
            (Opcode::Bra | Opcode::Call, Some(target)) => targets.push(target),
            (Opcode::Brx, _) => match self.indirect_targets.get(&pc) {
                Some(declared) => targets.extend(declared),
                None => return Err(self.fault(pc, "has no list of targets in the cubin")),
            },
            // A subroutine lies in one piece, so the nearest start before a return is its own.
            (Opcode::Ret, _) => {
                targets.extend(self.returns.range(..=pc).next_back().into_iter().flat_map(|r| r.1))
            }
            (Opcode::Exit, _) => {}
            (Opcode::Bpt, _) if instruction.srcs[0].kind == OperandKind::Imm(1) => {}
            _ => goes_on = true,
        }
        targets.extend(goes_on.then_some(pc + 1));
        if targets.iter().any(|&target| target >= self.words.len()) {
            return Err(self.fault(pc, "leads out of the code"));
        }
        Ok(())
    }

    /// The instruction as in a listing: its offset, then its text.
    pub fn describe(&self, pc: Pc) -> String {
        let offset = (pc * SIZE) as u64;
        match self.words.get(pc) {
            Some(Ok(word)) => format!("`/*{offset:04x}*/ {}`", self.chip.print(word, offset)),
            _ => format!("the word at {offset:#x}"),
        }
    }

    pub fn fault(&self, pc: Pc, problem: &str) -> Hazard {
        let message = format!("{} {problem}", self.describe(pc));
        Hazard { routine: self.name.to_owned(), offset: (pc * SIZE) as u32, message }
    }
}
