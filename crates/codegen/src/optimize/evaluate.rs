//! Computes integer instructions whose sources are all immediates.

use ir::{Inst, Op, Operand};
use sass::mods::{Compare, Extended, High, Lut, PrmtMode, Right, ShiftType, Signed, Wrap};
use sass::{Mods, Opcode};

use crate::truth_table;

/// The result of `inst`, low word first, if its sources are known and we can compute it.
pub fn evaluate(inst: &Inst, srcs: &[Operand]) -> Option<u64> {
    if inst.mods.has(Extended) || !srcs.iter().all(|src| src.kind == ir::Kind::Imm && !src.abs) {
        return None;
    }
    let word = |index: usize| {
        if srcs[index].neg { srcs[index].data.wrapping_neg() } else { srcs[index].data }
    };
    let pair = |index: usize| {
        let bits = u64::from(srcs[index].data) | u64::from(srcs[index + 1].data) << 32;
        if srcs[index].neg { bits.wrapping_neg() } else { bits }
    };
    let mods = inst.mods;
    let product =
        || (widen(word(0), mods).wrapping_mul(widen(word(1), mods)) as u64).wrapping_add(pair(2));
    let narrow = match (inst.op, inst.dst_count()) {
        (Op::Add64, _) => return Some(pair(0).wrapping_add(pair(2))),
        (Op::Mul64, _) => return Some(pair(0).wrapping_mul(pair(2))),
        (Op::Shl64, _) => return Some(pair(0) << word(2)),
        (Op::Hw(Opcode::ImadWide), 2) => return Some(product()),
        (Op::Hw(opcode), 1) => match opcode {
            Opcode::Iadd3 => word(0).wrapping_add(word(1)).wrapping_add(word(2)),
            Opcode::Imad => word(0).wrapping_mul(word(1)).wrapping_add(word(2)),
            Opcode::ImadHi => (product() >> 32) as u32,
            Opcode::Lop3 => truth_table::apply(mods.get::<Lut>().0, [word(0), word(1), word(2)]),
            Opcode::Shf => funnel_shift(mods, word(0), word(1), word(2)),
            Opcode::Prmt if mods.has(PrmtMode::Index) => permute(word(0), word(1), word(2)),
            Opcode::Iabs => (word(0) as i32).unsigned_abs(),
            Opcode::Popc if !srcs[0].neg => word(0).count_ones(),
            Opcode::Brev => word(0).reverse_bits(),
            _ => return None,
        },
        _ => return None,
    };
    Some(narrow.into())
}

fn widen(word: u32, mods: Mods) -> i64 {
    if mods.has(Signed) { i64::from(word as i32) } else { i64::from(word) }
}

/// An integer comparison.
pub fn compare(mods: Mods, a: u32, b: u32) -> bool {
    let (a, b) = (widen(a, mods), widen(b, mods));
    match mods.get() {
        Compare::Lt => a < b,
        Compare::Eq => a == b,
        Compare::Le => a <= b,
        Compare::Gt => a > b,
        Compare::Ne => a != b,
        Compare::Ge => a >= b,
        other => other == Compare::T,
    }
}

fn funnel_shift(mods: Mods, low: u32, count: u32, high: u32) -> u32 {
    let kind: ShiftType = mods.get();
    let limit = if matches!(kind, ShiftType::U64 | ShiftType::S64) { 64 } else { 32 };
    let count = if mods.has(Wrap) { count % limit } else { count.min(limit) };
    let bits = u64::from(high) << 32 | u64::from(low);
    let is_signed = matches!(kind, ShiftType::S32 | ShiftType::S64);
    let wide = if is_signed { i128::from(bits as i64) } else { i128::from(bits) };
    let shifted = if mods.has(Right) { wide >> count } else { wide << count };
    (shifted >> if mods.has(High) { 32 } else { 0 }) as u32
}

/// Picks four of the eight bytes of `a` and `b`, or their signs, as `Prmt` does.
pub fn permute(a: u32, selector: u32, b: u32) -> u32 {
    let bytes = (u64::from(b) << 32 | u64::from(a)).to_le_bytes();
    u32::from_le_bytes([0, 4, 8, 12].map(|shift| {
        let byte = bytes[(selector >> shift & 7) as usize];
        if selector >> shift & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 }
    }))
}
