//! The smallest parts of an instruction's text: registers, integers, and sums in brackets.

use std::ops::RangeInclusive;

use crate::OperandKind::{Barrier, Const, Pred, Reg, UPred, UReg};
use crate::{OperandKind, PT, ParseError, RZ, URZ};

/// Gives the value of a label.
pub type Labels<'a> = &'a dyn Fn(&str) -> Option<i64>;

/// What would have fitted where `rest` bytes were left.
#[derive(Clone, Copy)]
pub(super) struct Expected {
    pub rest: usize,
    wanted: &'static str,
}

impl Expected {
    pub fn explain(self, text: &str) -> ParseError {
        ParseError::Expected { column: text.len() - self.rest, wanted: self.wanted }
    }
}

/// An address. A register that it lacks is the one that reads as zero.
pub(super) struct Sum {
    pub base: u8,
    pub uniform: u8,
    pub offset: u32,
}

/// A position in the text. Copy it to look ahead.
#[derive(Clone, Copy)]
pub(super) struct Scanner<'a> {
    text: &'a str,
    labels: Labels<'a>,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str, labels: Labels<'a>) -> Self {
        Self { text, labels }
    }

    /// The bytes that are left.
    pub fn rest(&self) -> usize {
        self.text.len()
    }

    pub fn expected(&self, wanted: &'static str) -> Expected {
        Expected { rest: self.rest(), wanted }
    }

    pub fn sees(&self, prefix: &str) -> bool {
        self.text.starts_with(prefix)
    }

    pub fn eat(&mut self, prefix: &str) -> bool {
        self.text.strip_prefix(prefix).map(|rest| self.text = rest).is_some()
    }

    pub fn require(&mut self, prefix: &str, wanted: &'static str) -> Result<(), Expected> {
        if self.eat(prefix) { Ok(()) } else { Err(self.expected(wanted)) }
    }

    pub fn skip_spaces(&mut self) {
        self.text = self.text.trim_ascii_start();
    }

    /// Passes spaces, and a comma if there is one.
    pub fn comma(&mut self) -> bool {
        self.skip_spaces();
        let found = self.eat(",");
        self.skip_spaces();
        found
    }

    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a str {
        let length = self.text.bytes().position(|byte| !wanted(byte)).unwrap_or(self.rest());
        let (taken, rest) = self.text.split_at(length);
        self.text = rest;
        taken
    }

    /// All up to the next space or comma.
    pub fn word(&mut self) -> &'a str {
        self.skip_spaces();
        self.take_while(|byte| byte != b',' && !byte.is_ascii_whitespace())
    }

    pub fn register(&mut self) -> Option<OperandKind> {
        let mut ahead = *self;
        let name = ahead.take_while(|byte| byte.is_ascii_alphanumeric());
        let (file, digits) =
            name.split_at(name.find(|c: char| c.is_ascii_digit()).unwrap_or(name.len()));
        let kind = match (file, digits.parse::<u8>().ok()) {
            ("RZ", None) if digits.is_empty() => Reg(RZ),
            ("URZ", None) if digits.is_empty() => UReg(URZ),
            ("PT", None) if digits.is_empty() => Pred(PT),
            ("UPT", None) if digits.is_empty() => UPred(PT),
            ("R", Some(number)) if number != RZ => Reg(number),
            ("UR", Some(number)) if number != URZ => UReg(number),
            ("P", Some(number @ ..PT)) => Pred(number),
            ("UP", Some(number @ ..PT)) => UPred(number),
            ("B", Some(number)) => Barrier(number),
            _ => return None,
        };
        *self = ahead;
        Some(kind)
    }

    pub fn sees_number(&self) -> bool {
        let unsigned = self.text.strip_prefix(['-', '+']).unwrap_or(self.text);
        unsigned.starts_with(|first: char| first.is_ascii_digit() || first == '`')
            || unsigned.starts_with("INF")
            || unsigned.starts_with("QNAN")
    }

    /// Whether a number comes that can only be an integer.
    pub fn sees_bits(&self) -> bool {
        self.sees("0x") || self.sees("`")
    }

    pub fn integer(&mut self, range: RangeInclusive<i64>) -> Result<i64, Expected> {
        let before = *self;
        let value = if self.eat("`(") {
            let name = self.take_while(|byte| byte != b')');
            self.require(")", "a closing parenthesis")?;
            // Placed after the label, to outrank the complaints of forms that take none here.
            (self.labels)(name)
                .ok_or(Expected { rest: before.rest() - 2, wanted: "a label that is defined" })?
        } else {
            let sign = if self.eat("-") { -1 } else { 1 };
            let radix = if self.eat("0x") { 16 } else { 10 };
            let digits = self.take_while(|byte| byte.is_ascii_alphanumeric());
            sign * i64::from_str_radix(digits, radix).or(Err(before.expected("an integer")))?
        };
        if range.contains(&value) { Ok(value) } else { Err(before.expected("a smaller integer")) }
    }

    pub fn byte(&mut self) -> Result<u8, Expected> {
        self.integer(0..=u8::MAX.into()).map(|value| value as u8)
    }

    /// 64 bits, in hexadecimal.
    pub fn long_value(&mut self) -> Result<u64, Expected> {
        let wrong = self.expected("a hexadecimal number of up to 64 bits");
        let digits = self.word().strip_prefix("0x").ok_or(wrong)?;
        u64::from_str_radix(digits, 16).or(Err(wrong))
    }

    /// 32 bits, with or without a sign.
    pub fn word_value(&mut self) -> Result<u32, Expected> {
        self.integer(i32::MIN.into()..=u32::MAX.into()).map(|value| value as u32)
    }

    /// `[R+UR+offset]`, with any of its terms. The general register must have `suffix`.
    pub fn sum(&mut self, suffix: &str, base: bool, uniform: bool) -> Result<Sum, Expected> {
        self.require("[", "an address")?;
        let mut sum = Sum { base: RZ, uniform: URZ, offset: 0 };
        let (mut takes_base, mut takes_uniform) = (base, uniform);
        loop {
            self.skip_spaces();
            let before = *self;
            match self.register() {
                Some(Reg(number)) if takes_base && self.eat(suffix) => sum.base = number,
                Some(UReg(number)) if takes_uniform => {
                    (sum.uniform, takes_uniform) = (number, false)
                }
                Some(_) => return Err(before.expected("an address of another form")),
                None => {
                    sum.offset = self.word_value()?;
                    break;
                }
            }
            takes_base = false;
            self.skip_spaces();
            if !self.eat("+") && !self.sees("-") {
                break;
            }
        }
        self.skip_spaces();
        self.require("]", "a closing bracket").map(|()| sum)
    }

    /// `c[bank][sum]`: the constant at the sum's offset, and the sum.
    pub fn constant(&mut self, base: bool, uniform: bool) -> Result<(OperandKind, Sum), Expected> {
        self.require("c[", "a constant")?;
        let bank = self.byte()?;
        self.require("]", "a closing bracket")?;
        self.skip_spaces();
        let (before, sum) = (*self, self.sum("", base, uniform)?);
        if !(i16::MIN.into()..=u16::MAX.into()).contains(&(sum.offset as i32)) {
            return Err(before.expected("an offset inside the bank"));
        }
        Ok((Const { bank, offset: sum.offset as u16 }, sum))
    }
}
