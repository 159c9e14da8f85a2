//! A shortcut for encoding the commonest instructions: unguarded, with single registers throughout.

use super::encode::{control_bits, select};
use super::form::Form;
use super::{dst_width, src_width};
use crate::{Chip, Control, Instruction, Mods, Opcode, Operand, RZ};

/// The word of an instruction with one result and up to three sources, and where their registers go.
/// It is found by asking the encoder, so it cannot disagree with the table.
#[derive(Clone, Copy)]
pub struct Template {
    form: &'static Form,
    word: u128,
    positions: [u8; 4],
    sources: usize,
}

impl Template {
    /// `None` unless every operand can be any single register.
    pub fn new(chip: Chip, opcode: Opcode, mods: Mods, sources: usize) -> Option<Template> {
        if sources > 3
            || dst_width(opcode, mods, 0) != 1
            || (0..sources).any(|index| src_width(opcode, mods, index) != 1)
        {
            return None;
        }
        let encode = |numbers: [u8; 4]| {
            let operands = numbers.map(Operand::reg);
            select(chip, &Instruction::new(opcode, mods, &operands[..1], &operands[1..=sources]))
                .ok()
        };
        let (form, word) = encode([0; 4])?;
        let mut positions = [0; 4];
        for (index, position) in positions.iter_mut().enumerate().take(sources + 1) {
            let mut numbers = [0; 4];
            numbers[index] = RZ;
            let difference = encode(numbers)?.1 ^ word;
            *position = difference.trailing_zeros() as u8;
            if difference == 0 || difference >> *position != RZ.into() {
                return None;
            }
        }
        Some(Template {
            form,
            word: word ^ control_bits(form, Control::default(), &[]).ok()?,
            positions,
            sources,
        })
    }

    /// The word for these registers, the result's first. `None` if the encoder would refuse.
    #[inline]
    pub fn fill(&self, numbers: [u8; 4], control: Control) -> Option<u128> {
        let control = control_bits(self.form, control, &[Operand::RZ; 3][..self.sources]).ok()?;
        Some((0..=self.sources).fold(self.word | control, |word, index| {
            word | u128::from(numbers[index]) << self.positions[index]
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn templates_agree_with_the_encoder() {
        let control = Control {
            stall: 2,
            keep_warp: true,
            wait_mask: 5,
            write_scoreboard: Some(3),
            ..Control::default()
        };
        let numbers = [7, 254, RZ, 130];
        let operands = numbers.map(Operand::reg);
        let mut found = 0;
        for (opcode, sources) in
            Opcode::ALL.iter().flat_map(|&opcode| (0..4).map(move |sources| (opcode, sources)))
        {
            let Some(template) = Template::new(Chip::Sm90, opcode, Mods::NONE, sources) else {
                continue;
            };
            let instruction = Instruction {
                control,
                ..Instruction::new(opcode, Mods::NONE, &operands[..1], &operands[1..=sources])
            };
            assert_eq!(
                template.fill(numbers, control),
                crate::sm90::encode(&instruction).ok(),
                "{opcode:?}"
            );
            found += 1;
        }
        assert!(found > 20);
    }
}
