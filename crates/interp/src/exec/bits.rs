//! Logic, shifts and the instructions that move or count bits.

use ptx::{Flag, Mode, Opcode};

use super::compare::combine;
use super::{Step, extend, number};
use crate::error::Result;
use crate::thread::low;

const NOT_FOUND: u128 = 0xffff_ffff;

/// `count` ones, for a count of at most 64.
fn ones(count: u32) -> u128 {
    (1 << count) - 1
}

impl Step<'_, '_, '_> {
    pub(super) fn bits(&self) -> Result<u128> {
        use Opcode::*;
        let (ty, [a, b, c, d]) = (self.modifiers.ty(), self.sources()?);
        let (width, clamps) = (ty.bits(), self.modifiers.has(Flag::Clamp));
        let amount = |value: u128| (if clamps { value.min(32) } else { value & 31 }) as u32;
        let in_width = |value: u128| (value as u32 & 0xff).min(width);
        Ok(match self.opcode {
            And => a & b,
            Or => a | b,
            Xor => a ^ b,
            Not => !a,
            Cnot => (a == 0).into(),
            Shl => a << b.min(64),
            Shr => (number(a, ty) >> b.min(64)) as u128,
            Shf if self.modifiers.mode() == Some(Mode::Left) => (b << 32 | a) << amount(c) >> 32,
            Shf => (b << 32 | a) >> amount(c),
            Popc => a.count_ones().into(),
            Clz => (a.leading_zeros() - (128 - width)).into(),
            Brev => a.reverse_bits() >> (128 - width),
            Bfind => match number(a, ty).max(!number(a, ty)).checked_ilog2() {
                None => NOT_FOUND,
                Some(bit) if self.modifiers.has(Flag::ShiftAmt) => (width - 1 - bit).into(),
                Some(bit) => bit.into(),
            },
            Fns => nth_set_bit(a as u32, b as u32, c as i32).map_or(NOT_FOUND, u128::from),
            Bfe if in_width(c) == 0 => 0,
            Bfe => {
                extend((number(a, ty) >> in_width(b)) as u128, in_width(c), ty.is_signed()) as u128
            }
            Bfi => {
                let field = ones(in_width(d)) << in_width(c);
                b & !field | a << in_width(c) & field
            }
            Szext if amount(b) == 0 => 0,
            Szext => extend(a, amount(b), ty.is_signed()) as u128,
            Bmsk => ones(amount(b)) << amount(a),
            _ => permute(b << 32 | a, c as u32, self.modifiers.mode()),
        })
    }

    pub(super) fn lop3(&mut self) -> Result {
        let [a, b, c, table, predicate] = self.sources()?;
        let literal = |value: u128, is_true: bool| if is_true { value } else { !value };
        let term =
            |row| literal(a, row & 4 != 0) & literal(b, row & 2 != 0) & literal(c, row & 1 != 0);
        let rows = (0..8).filter(|row| table >> row & 1 != 0);
        let value = low(rows.fold(0, |value, row| value | term(row)), 32);
        let flag = combine(self.modifiers.operation(), value != 0, predicate);
        self.thread.frame.assign(self.operands[0], value, flag);
        Ok(())
    }
}

fn nth_set_bit(mask: u32, base: u32, offset: i32) -> Option<u32> {
    let mut set = (0..32).filter(|bit| mask >> bit & 1 != 0);
    let skipped = offset.unsigned_abs().saturating_sub(1) as usize;
    match offset {
        0 => set.find(|&bit| bit == base),
        1.. => set.filter(|&bit| bit >= base).nth(skipped),
        _ => set.rev().filter(|&bit| bit <= base).nth(skipped),
    }
}

fn permute(bytes: u128, control: u32, mode: Option<Mode>) -> u128 {
    let choice = control & 3;
    let byte = |position: u32| {
        let selector = match mode {
            Some(Mode::F4e) => choice + position,
            Some(Mode::B4e) => choice.wrapping_sub(position) & 7,
            Some(Mode::Rc8) => choice,
            Some(Mode::Ecl) => choice.max(position),
            Some(Mode::Ecr) => choice.min(position),
            Some(Mode::Rc16) => (choice & 1) * 2 + position % 2,
            _ => control >> (4 * position) & 15,
        };
        let byte = (bytes >> (8 * (selector & 7))) as u8;
        if selector < 8 { byte } else { (byte as i8 >> 7) as u8 }
    };
    u32::from_le_bytes([0, 1, 2, 3].map(byte)).into()
}
