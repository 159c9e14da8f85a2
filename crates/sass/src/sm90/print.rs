//! Writes an instruction as nvdisasm does.

use super::abi::{INSTRUCTION_BYTES, SCOREBOARDS};
use super::encode::select;
use super::form::{Form, Place, Slot, Span};
use super::number::{immediate, signed_hex};
use crate::OperandKind::{Barrier, Const, Imm, Pred, Reg, Target, UPred, UReg};
use crate::mods::{Absolute, Addressing, BarMode, Extended, Lut, SecondLut, SharedUniform};
use crate::{Instruction, Opcode, Operand, OperandKind, PT, RZ, SpecialReg, Swizzle, URZ};

/// nvdisasm's text for the instruction at `address`, without the closing semicolon.
///
/// Targets are addresses, not labels. An instruction that has no encoding is shown with the reason.
pub fn print(instruction: &Instruction, address: u64) -> String {
    match select(instruction) {
        Ok((form, _)) => Listing { form, instruction, address }.text(),
        Err(error) => format!("<{error}>"),
    }
}

struct Listing<'a> {
    form: &'static Form,
    instruction: &'a Instruction,
    address: u64,
}

impl Listing<'_> {
    fn text(&self) -> String {
        let Instruction { opcode, mods, guard, .. } = *self.instruction;
        let mut text = match guard.kind {
            Pred(PT) | UPred(PT) if !guard.neg => String::new(),
            Pred(number) | UPred(number) => {
                let kind = if self.form.uniform { UPred(number) } else { Pred(number) };
                format!("@{}{} ", if guard.neg { "!" } else { "" }, name(kind))
            }
            _ => String::new(),
        };
        text += opcode.name();
        text += self.imad_alias();
        let suffixes = self.form.fields.iter().filter(|field| !field.is_apart);
        text.extend(suffixes.filter_map(|field| field.choice(mods)).map(|c| c.text));

        let operands: Vec<String> = if self.form.syntax.is_empty() {
            let dsts = (0..self.form.dsts.len()).filter_map(|index| self.dst(index));
            dsts.chain((0..self.form.srcs.len()).filter_map(|index| self.src(index))).collect()
        } else {
            self.form.syntax.split(' ').filter_map(|token| self.token(token)).collect()
        };
        // A register and the target that it adds to are one operand, without a comma.
        let adds_register =
            self.form.srcs.get(1).is_some_and(|slot| slot.place == Place::SplitTarget)
                && matches!(self.form.srcs[0].span, Span::Two)
                && self.src(1).is_some();
        for (index, operand) in operands.iter().enumerate() {
            let joined = index == 0 || adds_register && index + 1 == operands.len();
            text += if joined { " " } else { ", " };
            text += operand;
        }
        text.truncate(text.trim_end().len());
        text
    }

    /// The name that a listing gives to an `IMAD` that only moves, adds or shifts.
    fn imad_alias(&self) -> &'static str {
        if self.instruction.opcode != Opcode::Imad || self.instruction.mods.has(Extended) {
            return "";
        }
        match [0, 1, 2].map(|index| self.source(index).kind) {
            [_, UReg(_), _] | [_, _, UReg(_)] => "",
            [Reg(RZ), _, _] | [_, Reg(RZ) | Imm(0), _] | [_, Imm(1), Reg(RZ)] => ".MOV",
            [_, Imm(1), _] => ".IADD",
            [_, Imm(factor), Reg(RZ)]
                if factor.is_power_of_two() && !matches!(factor, 0x1_0000 | 0x8000_0000) =>
            {
                ".SHL"
            }
            _ => "",
        }
    }

    fn source(&self, index: usize) -> Operand {
        let given = self.instruction.srcs.get(index).copied();
        given.or(self.form.srcs[index].default).unwrap_or(Operand::RZ)
    }

    fn token(&self, token: &str) -> Option<String> {
        let mods = self.instruction.mods;
        match token.as_bytes() {
            b"[shared]" => Some(self.shared_address()),
            b"[.64]" => Some(format!("[{}.64{}]", name(self.source(0).kind), self.added(2))),
            b"[]" => Some(self.memory_address()),
            b"c[]" => Some(self.indexed_constant()),
            b"lut" => Some(format!("{:#x}", mods.get::<Lut>().0)),
            b"lut2" => Some(format!("{:#x}", mods.get::<SecondLut>().0)),
            _ => self.pieces(token.as_bytes()).filter(|text| !text.is_empty()),
        }
    }

    fn pieces(&self, mut rest: &[u8]) -> Option<String> {
        let mut text = String::new();
        while let [first, tail @ ..] = rest {
            let index =
                tail.first().filter(|digit| digit.is_ascii_digit()).map(|d| usize::from(d - b'0'));
            match (first, index) {
                (b'd', Some(index)) => text += &self.dst(index)?,
                (b's', Some(index)) => text += &self.src(index)?,
                (b'm', Some(index)) => {
                    let field = self.form.fields.iter().filter(|field| field.is_apart).nth(index);
                    text += field
                        .and_then(|field| field.choice(self.instruction.mods))
                        .map_or("", |choice| choice.text);
                }
                _ => {
                    text.push(char::from(*first));
                    rest = tail;
                    continue;
                }
            }
            rest = &tail[1..];
        }
        Some(text)
    }

    fn added(&self, index: usize) -> String {
        match self.source(index).kind {
            Imm(offset @ 1..) => format!("+{}", signed_hex((offset as i32).into())),
            _ => String::new(),
        }
    }

    fn shared_address(&self) -> String {
        let [uniform, base, offset] = [1, 3, 4].map(|index| self.source(index).kind);
        match (self.instruction.mods.has(SharedUniform), base, offset) {
            (true, Reg(RZ), _) => format!("[{}{}]", name(uniform), self.added(4)),
            (true, ..) => format!("[{}+{}{}]", name(base), name(uniform), self.added(4)),
            (false, Reg(RZ), Imm(offset @ 1..)) => {
                format!("[{}]", signed_hex((offset as i32).into()))
            }
            (false, ..) => format!("[{}{}]", name(base), self.added(4)),
        }
    }

    fn dst(&self, index: usize) -> Option<String> {
        let slot = &self.form.dsts[index];
        self.operand(slot, self.instruction.dsts.get(index).copied().or(slot.default)?, false)
    }

    fn src(&self, index: usize) -> Option<String> {
        let (slot, operand) = (&self.form.srcs[index], self.source(index));
        let Instruction { opcode, mods, control, .. } = *self.instruction;
        match (opcode, index, operand.kind) {
            (Opcode::Bpt, _, Imm(0)) => None,
            (Opcode::Bar, 1, Imm(0)) if mods.has(BarMode::Arrive) => Some("0x0".into()),
            (Opcode::Bar, 1, Reg(RZ))
                if slot.place == Place::Reg(32) && !mods.has(BarMode::Arrive) =>
            {
                None
            }
            (Opcode::Call, 0, Target(address)) if mods.has(Absolute) => {
                Some(format!("{:#x}", address & ((1 << 57) - 1)))
            }
            (Opcode::Brx, 1, Target(0)) | (Opcode::R2p | Opcode::Ur2up, 1, Imm(0xff)) => None,
            (Opcode::Call, 1, Target(0)) if mods.has(Absolute) => None,
            (Opcode::Depbar, 2, Imm(mask @ 1..)) => {
                let waited = (0..SCOREBOARDS).rev().filter(|number| mask >> number & 1 != 0);
                Some(format!("{{{}}}", waited.map(|n| n.to_string()).collect::<Vec<_>>().join(",")))
            }
            _ => self.operand(slot, operand, control.reuse >> index & 1 != 0),
        }
    }

    fn operand(&self, slot: &Slot, operand: Operand, reused: bool) -> Option<String> {
        let Instruction { opcode, mods, .. } = *self.instruction;
        if !slot.is_used(mods) || slot.quiet && Some(operand) == slot.default {
            return None;
        }
        let mut text = match (slot.place, operand.kind) {
            (Place::B | Place::C | Place::LoneC, Imm(bits)) => {
                immediate(bits, self.form.number, mods)
            }
            (Place::Special, Imm(number)) => SpecialReg::from_number(number)?.name().into(),
            (Place::Scoreboard(_), Imm(number)) => format!("SB{number}"),
            (_, Target(offset)) if opcode != Opcode::Brx && !mods.has(Absolute) => {
                let next = self.address.wrapping_add(INSTRUCTION_BYTES.into());
                signed_hex(offset.wrapping_add_unsigned(next))
            }
            (_, kind) => name(kind),
        };
        let swizzle = match operand.swizzle {
            Swizzle::None if opcode == Opcode::Plop3Sign && slot.reuse != 0 => ".SIGN",
            Swizzle::None => "",
            Swizzle::H0H0 => ".H0_H0",
            Swizzle::H1H1 => ".H1_H1",
            Swizzle::H1 => ".H1",
            Swizzle::B1 => ".B1",
            Swizzle::B2 => ".B2",
            Swizzle::B3 => ".B3",
        };
        if slot.swizzles.by_code(mods).len() > 1 || opcode == Opcode::Plop3Sign {
            text = text.replace("][", "] [");
        }
        // Only the lanes of a general register are named outside the bars.
        let outside = matches!(operand.kind, Reg(_)) && (slot.reuse != 0 || !operand.abs);
        if !outside {
            text += swizzle;
        }
        if operand.abs {
            text = format!("|{text}|");
        }
        if reused {
            text += ".reuse";
        }
        if outside {
            text += swizzle;
        }
        if operand.neg {
            use Opcode::{Bra, Flo, Popc, Uflo, Upopc};
            let inverts = mods.has(Extended) || matches!(opcode, Popc | Flo | Upopc | Uflo | Bra);
            text.insert(
                0,
                match operand.kind {
                    Pred(_) | UPred(_) => '!',
                    _ if inverts => '~',
                    _ => '-',
                },
            );
        }
        Some(text)
    }

    fn memory_address(&self) -> String {
        let [base, uniform, offset] = [0, 1, 2].map(|index| self.source(index).kind);
        let offset = if let Imm(offset) = offset { offset as i32 } else { 0 };
        let added =
            if offset == 0 { String::new() } else { format!("+{}", signed_hex(offset.into())) };
        let slot = &self.form.srcs[1];
        match slot.place {
            Place::Implied | Place::IgnoredUReg => match self.form.srcs[2].place {
                _ if base == Reg(RZ)
                    && offset != 0
                    && matches!(self.form.opcode, Opcode::Ldsm | Opcode::Stsm) =>
                {
                    format!("[{}]", signed_hex(offset.into()))
                }
                Place::Signed { bits, .. } if base == Reg(RZ) && offset != 0 => {
                    format!("[{:#x}]", offset as u32 & u32::MAX >> (32 - bits))
                }
                _ => format!("[{}{added}]", name(base)),
            },
            _ if matches!(slot.span, Span::Two) => match (self.instruction.mods.get(), uniform) {
                (Addressing::UniformPlus32, _) => {
                    format!("[{}.U32+{}{added}]", name(base), name(uniform))
                }
                (Addressing::UniformPlus64, _) => {
                    format!("[{}.64+{}{added}]", name(base), name(uniform))
                }
                (_, UReg(first)) if self.instruction.mods.has(SharedUniform) => {
                    format!("desc[{}][{}.64{added}]", name(UReg(first + 1)), name(base))
                }
                _ => format!("desc[{}][{}.64{added}]", name(uniform), name(base)),
            },
            _ if base == Reg(RZ) => format!("[{}{added}]", name(uniform)),
            _ => format!("[{}+{}{added}]", name(base), name(uniform)),
        }
    }

    fn indexed_constant(&self) -> String {
        match [0, 1].map(|index| self.source(index).kind) {
            [index, Const { bank, offset }] | [Const { bank, offset }, index] => {
                match (index, offset) {
                    (_, 0) => format!("c[{bank:#x}][{}]", name(index)),
                    (Reg(RZ), _) => name(Const { bank, offset }),
                    _ => format!(
                        "c[{bank:#x}][{}+{}]",
                        name(index),
                        signed_hex((offset as i16).into())
                    ),
                }
            }
            [first, _] => name(first),
        }
    }
}

fn name(kind: OperandKind) -> String {
    match kind {
        Reg(RZ) => "RZ".into(),
        Reg(number) => format!("R{number}"),
        UReg(URZ) => "URZ".into(),
        UReg(number) => format!("UR{number}"),
        Pred(PT) => "PT".into(),
        Pred(number) => format!("P{number}"),
        UPred(PT) => "UPT".into(),
        UPred(number) => format!("UP{number}"),
        Barrier(number) => format!("B{number}"),
        Imm(value) => format!("{value:#x}"),
        Const { bank, offset } => format!("c[{bank:#x}][{}]", signed_hex((offset as i16).into())),
        Target(offset) => signed_hex(offset),
    }
}
