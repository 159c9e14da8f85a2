//! The types of scalars and of buffers' elements, and numbers as users write them.

use std::fmt;
use std::str::FromStr;

use half::{bf16, f16};
use serde::{Deserialize, Deserializer, de};

use crate::Result;

/// An element type. Values are passed around as their bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Signed { bytes: usize },
    Unsigned { bytes: usize },
    F16,
    Bf16,
    F32,
    F64,
}

/// A number before it has a type. Integers stay exact.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i128),
    Float(f64),
}

impl Number {
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(value) => value.fmt(f),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}

impl FromStr for Number {
    type Err = String;

    fn from_str(text: &str) -> Result<Self> {
        let integer = match text.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).map(i128::from),
            None => text.parse(),
        };
        let number = integer.map(Self::Integer).or_else(|_| text.parse().map(Self::Float));
        number.map_err(|_| format!("{text:?} is not a number"))
    }
}

/// A JSON number, or a string for what JSON cannot say, such as `"inf"` and `"0xff"`.
impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
        match serde_json::Value::deserialize(from)? {
            serde_json::Value::String(text) => text.parse(),
            other => other.to_string().parse(),
        }
        .map_err(de::Error::custom)
    }
}

/// A whole number, also when written as `8.0` or `1e6`.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(try_from = "Number")]
pub struct Count(pub u64);

impl TryFrom<Number> for Count {
    type Error = String;

    fn try_from(number: Number) -> Result<Self> {
        let count = Element::Unsigned { bytes: 8 }.encode(number);
        count.map(Self).map_err(|_| format!("{number} is not a whole number from 0 up"))
    }
}

impl Count {
    /// A count that is too large stays too large.
    pub fn narrow(self) -> u32 {
        self.0.try_into().unwrap_or(u32::MAX)
    }
}

impl FromStr for Element {
    type Err = String;

    fn from_str(name: &str) -> Result<Self> {
        Self::all().find(|element| element.to_string() == name).ok_or_else(|| {
            format!("{name:?} is not a type; use i8 to i64, u8 to u64, f16, bf16, f32 or f64")
        })
    }
}

impl<'de> Deserialize<'de> for Element {
    fn deserialize<D: Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
        String::deserialize(from)?.parse().map_err(de::Error::custom)
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let family = match self {
            Self::Signed { .. } => "i",
            Self::Unsigned { .. } => "u",
            Self::Bf16 => "bf",
            Self::F16 | Self::F32 | Self::F64 => "f",
        };
        write!(f, "{family}{}", 8 * self.bytes())
    }
}

impl Element {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        let integers = [1, 2, 4, 8].map(|bytes| [Self::Signed { bytes }, Self::Unsigned { bytes }]);
        integers.into_iter().flatten().chain([Self::F16, Self::Bf16, Self::F32, Self::F64])
    }

    pub fn bytes(self) -> usize {
        match self {
            Self::Signed { bytes } | Self::Unsigned { bytes } => bytes,
            Self::F16 | Self::Bf16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    pub fn is_float(self) -> bool {
        !matches!(self, Self::Signed { .. } | Self::Unsigned { .. })
    }

    pub(crate) fn all_ones(self) -> u64 {
        u64::MAX >> (64 - 8 * self.bytes())
    }

    /// The bits of a number that this type can hold. Floats round to nearest.
    pub(crate) fn encode(self, number: Number) -> Result<u64> {
        let bits = self.wrap(number);
        let fits = match number {
            _ if self.is_float() => self.value(bits).is_finite() || !number.to_f64().is_finite(),
            Number::Integer(value) => self.integer(bits) == value,
            Number::Float(value) => self.value(bits) == value,
        };
        if fits { Ok(bits) } else { Err(format!("{number} does not fit {self}")) }
    }

    /// The bits of any number. Integers wrap around.
    pub(crate) fn wrap(self, number: Number) -> u64 {
        match (self, number) {
            (Self::F16, _) => f16::from_f32(number.to_f64() as f32).to_bits().into(),
            (Self::Bf16, _) => bf16::from_f32(number.to_f64() as f32).to_bits().into(),
            (Self::F32, _) => (number.to_f64() as f32).to_bits().into(),
            (Self::F64, _) => number.to_f64().to_bits(),
            (_, Number::Integer(value)) => value as u64 & self.all_ones(),
            (_, Number::Float(value)) => value as i128 as u64 & self.all_ones(),
        }
    }

    pub(crate) fn integer(self, bits: u64) -> i128 {
        match self {
            Self::Signed { bytes } => {
                ((bits << (64 - 8 * bytes)) as i64 >> (64 - 8 * bytes)).into()
            }
            _ => bits.into(),
        }
    }

    pub fn value(self, bits: u64) -> f64 {
        match self {
            Self::F16 => f16::from_bits(bits as u16).to_f64(),
            Self::Bf16 => bf16::from_bits(bits as u16).to_f64(),
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::F64 => f64::from_bits(bits),
            _ => self.integer(bits) as f64,
        }
    }

    /// The value in decimal, with enough digits to tell it from its neighbours.
    pub fn show(self, bits: u64) -> String {
        match self {
            Self::F64 => format!("{:?}", self.value(bits)),
            _ if self.is_float() => format!("{:?}", self.value(bits) as f32),
            _ => self.integer(bits).to_string(),
        }
    }

    /// The bits of the element at `index`.
    pub fn get(self, bytes: &[u8], index: usize) -> u64 {
        let element = &bytes[index * self.bytes()..][..self.bytes()];
        element.iter().rev().fold(0, |all, &byte| all << 8 | u64::from(byte))
    }

    pub(crate) fn put(self, bits: u64, bytes: &mut Vec<u8>) {
        bytes.extend_from_slice(&bits.to_le_bytes()[..self.bytes()]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encode(element: &str, number: &str) -> Result<u64> {
        element.parse::<Element>()?.encode(number.parse()?)
    }

    #[test]
    fn numbers_must_fit() {
        assert_eq!(encode("i8", "-128"), Ok(0x80));
        assert_eq!(encode("u64", "18446744073709551615"), Ok(u64::MAX));
        assert_eq!(encode("u32", "1e3"), Ok(1000));
        assert_eq!(encode("f16", "-inf"), Ok(0xfc00));
        for (element, number) in [("i8", "128"), ("u8", "-1"), ("i32", "1.5"), ("f16", "1e6")] {
            assert!(encode(element, number).unwrap_err().contains("does not fit"));
        }
    }
}
