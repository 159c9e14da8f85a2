//! Numbers as nvdisasm writes them, and floats read back from that text.

use std::fmt::Write;

use super::form::Number;
use crate::Mods;
use crate::mods::{Bf16, MufuOp, SrcType};

/// A float whose sign, exponent and leading fraction fill the top `bits` of a word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Float {
    exponent_bits: u32,
    pub bits: u32,
}

const F16: Float = Float { exponent_bits: 5, bits: 16 };
const BF16: Float = Float { exponent_bits: 8, bits: 16 };
const F32: Float = Float { exponent_bits: 8, bits: 32 };
const F64_HIGH: Float = Float { exponent_bits: 11, bits: 32 };

/// What an immediate B or C holds.
#[derive(Clone, Copy)]
pub(super) enum Notation {
    Unsigned,
    Signed,
    Float(Float),
    /// The high half, then the low half.
    Pair(Float),
}

impl Notation {
    /// Whether other bits have the same text.
    pub fn hides_some(self, bits: u32) -> bool {
        let is_nan = |format: Float, bits| bits & (format.sign() - 1) > format.infinity();
        match self {
            Self::Unsigned | Self::Signed => false,
            Self::Float(format) => is_nan(format, bits) || u64::from(bits) >> format.bits != 0,
            Self::Pair(format) => is_nan(format, bits >> 16) || is_nan(format, bits),
        }
    }
}

impl Number {
    #[inline]
    pub(super) fn notation(self, mods: Mods) -> Notation {
        match self {
            Self::Unsigned => Notation::Unsigned,
            Self::Signed => Notation::Signed,
            Self::F32 => Notation::Float(F32),
            Self::F64 => Notation::Float(F64_HIGH),
            Self::HalfPair => Notation::Pair(if mods.has(Bf16) { BF16 } else { F16 }),
            Self::Converted => match mods.get() {
                SrcType::F32 if matches!(mods.get(), MufuOp::Rcp64h | MufuOp::Rsq64h) => {
                    Notation::Float(F64_HIGH)
                }
                SrcType::F32 => Notation::Float(F32),
                SrcType::F64 => Notation::Float(F64_HIGH),
                SrcType::F16 => Notation::Float(F16),
                SrcType::Bf16 => Notation::Float(BF16),
                SrcType::S8 | SrcType::S16 | SrcType::S32 | SrcType::S64 => Notation::Signed,
                _ => Notation::Unsigned,
            },
        }
    }
}

#[inline]
pub(super) fn push_decimal(out: &mut String, number: u8) {
    let digit = |value: u8| char::from(b'0' + value % 10);
    if number >= 100 {
        out.push(digit(number / 100));
    }
    if number >= 10 {
        out.push(digit(number / 10));
    }
    out.push(digit(number));
}

/// Appends `value` in lower-case hexadecimal, with zeros in front up to `least` digits.
#[inline]
pub fn push_hex_digits(out: &mut String, value: u64, least: u32) {
    let digits = (u64::BITS - value.leading_zeros()).div_ceil(4).max(least).min(16);
    for place in (0..digits).rev() {
        out.push(char::from(b"0123456789abcdef"[(value >> (4 * place)) as usize & 15] & 0x7f));
    }
}

#[inline]
pub(super) fn push_hex(out: &mut String, value: u64) {
    out.push_str("0x");
    push_hex_digits(out, value, 1);
}

#[inline]
pub(super) fn push_signed_hex(out: &mut String, value: i64) {
    if value < 0 {
        out.push('-');
    }
    push_hex(out, value.unsigned_abs());
}

/// Appends an immediate operand B or C.
pub(super) fn push_immediate(out: &mut String, bits: u32, notation: Notation) {
    match notation {
        Notation::Unsigned => push_hex(out, bits.into()),
        Notation::Signed => push_signed_hex(out, (bits as i32).into()),
        Notation::Float(format) => format.push(out, bits),
        Notation::Pair(format) => {
            format.push(out, bits >> 16);
            out.push_str(", ");
            format.push(out, bits);
        }
    }
}

impl Float {
    fn fraction_bits(self) -> u32 {
        self.bits - 1 - self.exponent_bits
    }

    fn bias(self) -> i32 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    fn infinity(self) -> u32 {
        ((1 << self.exponent_bits) - 1) << self.fraction_bits()
    }

    fn sign(self) -> u32 {
        1 << (self.bits - 1)
    }

    /// The value of a finite number without its sign.
    fn magnitude(self, bits: u32) -> f64 {
        let (exponent, one) = ((bits >> self.fraction_bits()) as i32, 1 << self.fraction_bits());
        let significand = f64::from(bits % one) / f64::from(one) + f64::from(exponent.min(1));
        significand * power_of_two(exponent.max(1) - self.bias())
    }

    fn push(self, out: &mut String, bits: u32) {
        let (negative, bits) = (bits & self.sign() != 0, bits & (self.sign() - 1));
        if bits >= self.infinity() {
            out.push(if negative { '-' } else { '+' });
            out.push_str(match bits >> (self.fraction_bits() - 1) & 1 {
                _ if bits == self.infinity() => "INF ",
                1 => "QNAN ",
                _ => "SNAN ",
            });
        } else if bits == 0 {
            out.push_str(if negative { "-0.0 " } else { "0" });
        } else {
            out.push_str(if negative { "-" } else { "" });
            push_positive(out, self.magnitude(bits));
        }
    }

    /// The bits of a number in decimal, rounded to the nearest. `QNAN` has no payload.
    ///
    /// An f64 is refused unless its high word holds all of it, as rounding would lose half its digits.
    pub fn parse(self, text: &str) -> Result<u32, &'static str> {
        let sign = if text.starts_with('-') { self.sign() } else { 0 };
        let text = text.strip_prefix(['-', '+']).unwrap_or(text);
        let value: f64 = match text {
            "INF" => return Ok(sign | self.infinity()),
            "QNAN" => return Ok(sign | self.infinity() | 1 << (self.fraction_bits() - 1)),
            _ if !text.starts_with(|first: char| first.is_ascii_digit()) => return Err("a number"),
            _ if self == F32 => text.parse::<f32>().or(Err("a number"))?.into(),
            _ => text.parse().or(Err("a number"))?,
        };
        let exponent = ((value.to_bits() >> 52) as i32 - 1023).clamp(1 - self.bias(), self.bias());
        let units = value / power_of_two(exponent) * f64::from(1 << self.fraction_bits());
        let below = ((exponent + self.bias() - 1) as u32) << self.fraction_bits();
        match below.saturating_add(units.round_ties_even() as u32) {
            bits if bits >= self.infinity() => Err("a number that its type can hold"),
            _ if self == F64_HIGH && units.fract() != 0.0 => Err("an f64 whose low word is zero"),
            bits => Ok(sign | bits),
        }
    }
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// C's `%.20e` for a large value, and `%.20g` otherwise.
fn push_positive(out: &mut String, value: f64) {
    if value < 1e9 && value.fract() == 0.0 {
        let _ = write!(out, "{}", value as u32);
        return;
    }
    let start = out.len();
    let _ = write!(out, "{value:.*e}", if value < 1e9 { 19 } else { 20 });
    let mark = out.rfind('e').unwrap_or(start);
    let exponent: i32 = out[mark + 1..].parse().unwrap_or(0);
    out.truncate(mark);
    if (-4..9).contains(&exponent) {
        out.remove(start + 1);
        match usize::try_from(exponent) {
            Ok(whole_digits) => out.insert(start + whole_digits + 1, '.'),
            Err(_) => out.insert_str(start, &"0.000"[..(1 - exponent) as usize]),
        }
    }
    if value < 1e9 {
        out.truncate(out.trim_end_matches('0').trim_end_matches('.').len());
    }
    if !(-4..9).contains(&exponent) {
        let _ = write!(out, "e{exponent:+03}");
    }
}
