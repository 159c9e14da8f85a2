//! Encodes register-only instructions from templates, which is several times quicker than the table.

use ir::{Inst, Kind, Op, Operand, Operands};
use sass::sm90::Template;
use sass::{Chip, Control, Mods, Opcode};

const SLOTS: usize = 64;
/// A template costs about as much as encoding this many instructions, so it waits for as many.
const BREAK_EVEN: u8 = 8;

#[derive(Clone, Copy)]
struct Entry {
    key: (Opcode, Mods, usize),
    seen: u8,
    template: Option<Template>,
}

pub struct Templates {
    chip: Chip,
    entries: Vec<Entry>,
}

impl Templates {
    pub fn new(chip: Chip) -> Templates {
        let unused = Entry { key: (Opcode::Nop, Mods::NONE, 0), seen: 0, template: None };
        Templates { chip, entries: vec![unused; SLOTS] }
    }

    /// The word for `inst`, if it is of a kind that has a template by now.
    pub fn encode(&mut self, operands: &Operands, inst: &Inst, control: Control) -> Option<u128> {
        let Op::Hw(opcode) = inst.op else { return None };
        if inst.is_guarded() || inst.joined != 0 || inst.dst_count() != 1 || inst.src_count() > 3 {
            return None;
        }
        let mut numbers = [0; 4];
        for (number, &operand) in numbers.iter_mut().zip(operands.all(inst)) {
            *number = match operand.kind {
                Kind::Gpr if operand.is_bare() => operand.data as u8,
                Kind::Imm if operand == Operand::ZERO => sass::RZ,
                _ => return None,
            };
        }
        let key = (opcode, inst.mods, inst.src_count());
        let hash = (inst.mods.bits() << 8 | opcode as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let entry = &mut self.entries[(hash >> (u64::BITS - SLOTS.ilog2())) as usize];
        if entry.key != key {
            *entry = Entry { key, seen: 0, template: None };
        }
        if entry.seen < BREAK_EVEN {
            entry.seen += 1;
            entry.template = (entry.seen == BREAK_EVEN)
                .then(|| Template::new(self.chip, opcode, inst.mods, key.2))
                .flatten();
        }
        entry.template.as_ref()?.fill(numbers, control)
    }
}
