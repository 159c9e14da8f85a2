//! Immediates as nvdisasm writes them.

use super::form::Number;
use crate::Mods;
use crate::mods::{Bf16, MufuOp, SrcType};

pub(super) fn signed_hex(value: i64) -> String {
    format!("{}{:#x}", if value < 0 { "-" } else { "" }, value.unsigned_abs())
}

/// The text of an immediate operand B or C.
pub(super) fn immediate(bits: u32, number: Number, mods: Mods) -> String {
    let half = |bits: u32, is_bf16| {
        if is_bf16 { float(bits << 16, 8) } else { float(bits << 16, 5) }
    };
    match number {
        Number::Unsigned => format!("{bits:#x}"),
        Number::Signed => signed_hex((bits as i32).into()),
        Number::F32 => float(bits, 8),
        Number::F64 => float(bits, 11),
        Number::HalfPair => {
            format!("{}, {}", half(bits >> 16, mods.has(Bf16)), half(bits, mods.has(Bf16)))
        }
        Number::Converted => match mods.get() {
            SrcType::F32 if matches!(mods.get(), MufuOp::Rcp64h | MufuOp::Rsq64h) => {
                float(bits, 11)
            }
            SrcType::F32 => float(bits, 8),
            SrcType::F64 => float(bits, 11),
            SrcType::F16 => half(bits, false),
            SrcType::Bf16 => half(bits, true),
            SrcType::S8 | SrcType::S16 | SrcType::S32 | SrcType::S64 => {
                signed_hex((bits as i32).into())
            }
            _ => format!("{bits:#x}"),
        },
    }
}

/// A float whose sign, exponent and leading fraction fill `bits`.
fn float(bits: u32, exponent_bits: u32) -> String {
    let fraction_bits = 31 - exponent_bits;
    let fraction = bits & ((1 << fraction_bits) - 1);
    let exponent = (bits << 1 >> (fraction_bits + 1)) as i32;
    let negative = bits >> 31 != 0;
    if exponent == (1 << exponent_bits) - 1 {
        let name = match fraction >> (fraction_bits - 1) {
            _ if fraction == 0 => "INF",
            1 => "QNAN",
            _ => "SNAN",
        };
        return format!("{}{name} ", if negative { '-' } else { '+' });
    }
    if bits << 1 == 0 {
        return if negative { "-0.0 " } else { "0" }.into();
    }
    let bias = (1 << (exponent_bits - 1)) - 1;
    let significand =
        f64::from(fraction) / f64::from(1 << fraction_bits) + f64::from(exponent.min(1));
    let scale = f64::from_bits(((exponent.max(1) - bias + 1023) as u64) << 52);
    format!("{}{}", if negative { "-" } else { "" }, decimal(significand * scale))
}

/// C's `%.20e` for a large positive value, and `%.20g` otherwise.
fn decimal(value: f64) -> String {
    let large = value >= 1e9;
    let scientific = format!("{value:.*e}", if large { 20 } else { 19 });
    let (digits, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
    let exponent: i32 = exponent.parse().unwrap_or(0);
    let trimmed = |digits: &str| digits.trim_end_matches('0').trim_end_matches('.').to_owned();
    if large {
        format!("{digits}e{exponent:+03}")
    } else if exponent < -4 {
        format!("{}e{exponent:+03}", trimmed(digits))
    } else {
        trimmed(&format!("{value:.*}", (19 - exponent) as usize))
    }
}
