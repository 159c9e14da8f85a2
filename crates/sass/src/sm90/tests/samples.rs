//! Random instances of the table's forms, the same on every run.

use crate::sm90::alignment;
use crate::sm90::encode::encode_as;
use crate::sm90::form::{Form, Place, Slot, layout};
use crate::sm90::table::all_forms;
use crate::{Chip, Control, Instruction, Mods, Operand, OperandKind, RZ, SpecialReg, URZ};

pub struct Random(fastrand::Rng, Chip);

impl Random {
    pub fn new(chip: Chip) -> Self {
        Self(fastrand::Rng::with_seed(90), chip)
    }

    fn one_in(&mut self, count: u8) -> bool {
        self.0.u8(..count) == 0
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.0.usize(..items.len())]
    }

    /// Often a value that listings treat specially.
    fn word(&mut self) -> u32 {
        match self.0.u8(..5) {
            0 => {
                self.pick(&[0, 1, 2, u32::MAX, 0x7f80_0000, 0xffc0_0000, 0x7ff0_0000, 0x7c00_3c00])
            }
            1 => 1 << self.0.u8(..32),
            2 => self.0.f32().mul_add(8.0, -4.0).powi(self.0.i32(-20..20)).to_bits(),
            _ => self.0.u32(..),
        }
    }

    fn register(&mut self, span: u8, zero: u8, count: u8) -> u8 {
        let (step, span) = (alignment(span), span.min(count));
        if self.one_in(5) { zero } else { self.0.u8(..=(count - span) / step) * step }
    }

    fn operand(&mut self, slot: &Slot, mods: Mods, layout: u8) -> Operand {
        let span = slot.span.registers(mods);
        let reg = self.register(span, RZ, RZ);
        let ureg = self.register(span, URZ, self.1.uniform_registers());
        let (word, small) = (self.word(), self.0.u8(..8));
        let constant =
            Operand::constant(small, word as u16 & !(4 * u16::from(alignment(span)) - 1));
        let plain = match (slot.place, slot.default) {
            (Place::Implied | Place::IgnoredUReg, Some(default)) => return default,
            (_, Some(default)) if !slot.is_used(mods) || self.one_in(3) => return default,
            (Place::UReg(_) | Place::NonzeroUReg(_) | Place::OptionalUReg { .. }, _) => {
                Operand::ureg(ureg)
            }
            (Place::AnyPred(_), _) if self.0.bool() => Operand::upred(small),
            (Place::Pred(_) | Place::AnyPred(_), _) => Operand::pred(small),
            (Place::UPred(_) | Place::InvertedUPred(_), _) => Operand::upred(small),
            (Place::Barrier(_), _) => Operand::barrier(self.0.u8(..16)),
            (Place::Unsigned { bits, .. }, _) => Operand::imm(word & u32::MAX >> (32 - bits)),
            (Place::Signed { bits, .. }, _) => {
                Operand::imm((word as i32 >> 32u8.saturating_sub(bits)) as u32)
            }
            (Place::Scoreboard(_), _) => Operand::imm(word % 6),
            (Place::Scoreboards, _) => Operand::imm(word % 64),
            (Place::Special, _) => {
                let known: Vec<_> =
                    (0..256).filter(|&n| SpecialReg::name_of(self.1, n).is_some()).collect();
                Operand::imm(self.pick(&known))
            }
            (Place::Const | Place::LongConst, _) => constant,
            (Place::SplitTarget | Place::Target { .. }, _) => {
                Operand::target(i64::from(word as i32 >> 8) * 16)
            }
            _ => match slot.wide_layouts() {
                Some([imm, _, _]) if imm == layout => Operand::imm(word),
                Some([_, from_bank, _]) if from_bank == layout => constant,
                Some([_, _, uniform]) if uniform == layout || slot.uniform => Operand::ureg(ureg),
                _ => Operand::reg(reg),
            },
        };
        if matches!(plain.kind, OperandKind::Imm(_)) {
            return plain;
        }
        Operand {
            kind: plain.kind,
            neg: slot.marks.neg != 0 && self.one_in(3),
            abs: slot.marks.abs != 0 && self.one_in(3),
            swizzle: self.pick(slot.swizzles.by_code(mods)),
        }
    }

    /// An attempt at an instance of `form`, which may break one of its rules.
    fn attempt(&mut self, form: &Form) -> Instruction {
        let mods = Mods::from_bits(form.fields.iter().fold(0, |mods, field| match field.choices {
            [] => mods | self.0.u64(..) & field.mods_mask,
            choices => mods | choices[self.0.usize(..choices.len())].mods,
        }));
        let layout = self.0.u8(layout::REGISTERS..=layout::C_UNIFORM);
        let mut instruction = Instruction::new(form.opcode, mods, &[], &[]);
        instruction.dsts.extend(form.dsts.iter().map(|slot| self.operand(slot, mods, layout)));
        let mut reuse = 0;
        for (index, slot) in form.srcs.iter().enumerate() {
            let operand = match slot.place {
                Place::SameReg(_) => instruction.srcs[index - 1],
                _ => self.operand(slot, mods, layout),
            };
            let reusable = slot.reuse != 0 && matches!(operand.kind, OperandKind::Reg(_));
            reuse |= u8::from(reusable && slot.is_used(mods) && self.one_in(3)) << index;
            instruction.srcs.push(operand);
        }
        if self.0.bool() {
            let number = self.0.u8(..7);
            let guard = if form.uniform { Operand::upred(number) } else { Operand::pred(number) };
            instruction.guard = Operand { neg: self.0.bool(), ..guard };
        }
        instruction.control = Control {
            stall: self.0.u8(1..=11),
            keep_warp: reuse != 0 || self.0.bool(),
            wait_mask: if form.can_wait { self.0.u8(..64) } else { 0 },
            reuse,
            ..Control::default()
        };
        instruction
    }
}

/// `count` legal instances of every form, each with its form and its word in that form.
pub fn instances(chip: Chip, count: usize) -> Vec<(&'static Form, Instruction, u128)> {
    let mut random = Random::new(chip);
    let mut all = Vec::new();
    for form in all_forms(chip) {
        let attempts = (0..count * 100).map(|_| random.attempt(form));
        let legal =
            attempts.filter_map(|i| encode_as(chip, form, &i).ok().map(|word| (form, i, word)));
        let before = all.len();
        all.extend(legal.take(count));
        assert_eq!(
            all.len() - before,
            count,
            "{:?} has too few legal instances on {chip}",
            form.opcode
        );
    }
    all
}
