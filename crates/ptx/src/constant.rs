//! Literals and constant expressions, which follow C with 64-bit integers and doubles.

use std::cmp::Ordering;

use crate::cursor::{Cursor, continues_name, text};
use crate::diagnostic::{Fallible, error, fatal};
use crate::{Span, Type, limits};

const WARP_SIZE: u64 = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Constant {
    Signed(i64),
    Unsigned(u64),
    Double(f64),
    /// A `0f` literal, whose bits are kept exactly. It takes no part in arithmetic.
    Single(u32),
}
use Constant::{Double, Signed, Single, Unsigned};

impl Constant {
    #[inline]
    pub fn integer(self) -> Option<u64> {
        match self {
            Signed(value) => Some(value as u64),
            Unsigned(value) => Some(value),
            Double(_) | Single(_) => None,
        }
    }

    /// The bits of this constant as an operand of type `ty`, if it can be one.
    #[inline]
    pub fn to_bits(self, ty: Type) -> Option<u64> {
        match (self, ty) {
            (Single(bits), Type::F32 | Type::B32) => Some(bits.into()),
            (Single(bits), Type::F64) => Some(f64::from(f32::from_bits(bits)).to_bits()),
            (Double(value), Type::F32) => Some((value as f32).to_bits().into()),
            (Double(value), Type::F64 | Type::B64) => Some(value.to_bits()),
            (_, Type::Pred) => self.integer().map(|value| u64::from(value != 0)),
            _ if ty.is_float() => None,
            _ => self.integer().map(|value| value & u64::MAX >> 64u32.saturating_sub(ty.bits())),
        }
    }

    /// As [`Self::to_bits`], but any float also fits `.b32` and `.b64`. So it is in initialisers,
    /// vectors and calls.
    pub fn to_bits_loosely(self, ty: Type) -> Option<u64> {
        self.to_bits(match (self.integer(), ty) {
            (None, Type::B32) => Type::F32,
            (None, Type::B64) => Type::F64,
            _ => ty,
        })
    }
}

/// The binary operators with their precedence; where one begins another, the longer is first.
const OPERATORS: [(&str, u8); 18] = [
    ("||", 1),
    ("&&", 2),
    ("|", 3),
    ("^", 4),
    ("&", 5),
    ("==", 6),
    ("!=", 6),
    ("<<", 8),
    (">>", 8),
    ("<=", 7),
    (">=", 7),
    ("<", 7),
    (">", 7),
    ("+", 9),
    ("-", 9),
    ("*", 10),
    ("/", 10),
    ("%", 10),
];

impl Cursor<'_> {
    /// Reads a constant expression.
    #[inline]
    pub fn constant(&mut self) -> Fallible<Constant> {
        let first = self.unary(0)?;
        if matches!(self.peek(), b',' | b';' | b']' | b'}' | b'.') {
            return Ok(first);
        }
        self.conditional(first, 0)
    }

    /// Reads a constant expression that must be an integer.
    #[inline]
    pub fn integer(&mut self) -> Fallible<u64> {
        let start = self.start();
        let value = self.constant()?.integer();
        value.ok_or_else(|| fatal(self.span_from(start), "Integer constant expression expected"))
    }

    /// Reads a literal with any minus sign, if one comes next. An operator may yet follow it.
    pub fn signed_literal(&mut self) -> Option<Constant> {
        let negative = self.eat(b'-');
        match self.peek().is_ascii_digit().then(|| self.literal().ok())?? {
            value if !negative => Some(value),
            Signed(value) => Some(Signed(-value)),
            _ => None,
        }
    }

    /// Reads one integer literal.
    pub fn integer_literal(&mut self) -> Fallible<u64> {
        let before = *self;
        if self.peek().is_ascii_digit()
            && let Some(value) = self.literal()?.integer()
        {
            return Ok(value);
        }
        *self = before;
        Err(self.expected("an integer"))
    }

    pub fn u32_literal(&mut self) -> Fallible<u32> {
        let start = self.start();
        let value = self.integer_literal()?;
        u32::try_from(value)
            .map_err(|_| fatal(self.span_from(start), format!("Value {value} exceeds 32 bits")))
    }

    fn check_depth(&mut self, depth: u32) -> Fallible<()> {
        let limit = limits::EXPRESSION_DEPTH;
        if depth <= limit {
            return Ok(());
        }
        Err(fatal(Span::at(self.start()), format!("Expression is nested more than {limit} deep")))
    }

    fn expression(&mut self, depth: u32) -> Fallible<Constant> {
        self.check_depth(depth)?;
        let first = self.unary(depth)?;
        self.conditional(first, depth)
    }

    fn conditional(&mut self, first: Constant, depth: u32) -> Fallible<Constant> {
        let condition = self.binary(first, 1, depth)?;
        let span = Span::at(self.start());
        if !self.eat(b'?') {
            return Ok(condition);
        }
        let yes = self.expression(depth + 1)?;
        self.expect(b':')?;
        let no = self.expression(depth + 1)?;
        let chosen = if condition.integer().ok_or_else(|| mismatch(span))? != 0 { yes } else { no };
        match (yes, no, chosen.integer()) {
            (Signed(_), Signed(_), _) | (Double(_), Double(_), _) => Ok(chosen),
            (Signed(_) | Unsigned(_), Signed(_) | Unsigned(_), Some(value)) => Ok(Unsigned(value)),
            _ => Err(mismatch(span)),
        }
    }

    /// Applies to `left` the operators that follow, while their precedence is at least `least`.
    fn binary(&mut self, mut left: Constant, least: u8, depth: u32) -> Fallible<Constant> {
        loop {
            let span = Span::at(self.start());
            let rest = &self.source[self.position..];
            let found = OPERATORS.iter().find(|(symbol, _)| rest.starts_with(symbol.as_bytes()));
            let Some(&(symbol, precedence)) = found.filter(|found| found.1 >= least) else {
                return Ok(left);
            };
            self.position += symbol.len();
            let first = self.unary(depth + 1)?;
            let right = self.binary(first, precedence + 1, depth + 1)?;
            left = apply(symbol, left, right, span)?;
        }
    }

    #[inline]
    fn unary(&mut self, depth: u32) -> Fallible<Constant> {
        if self.peek().is_ascii_digit() { self.literal() } else { self.prefixed(depth) }
    }

    fn prefixed(&mut self, depth: u32) -> Fallible<Constant> {
        self.check_depth(depth)?;
        let span = Span::at(self.start());
        let as_integer = |value: Constant| value.integer().ok_or_else(|| mismatch(span));
        match self.peek() {
            b'.' if self.byte(self.position + 1).is_ascii_digit() => self.decimal_float(),
            b'(' => {
                self.position += 1;
                let cast = self.word(|word| matches!(word, "s64" | "u64").then(|| word == "s64"));
                if let Some(signed) = cast {
                    self.expect(b')')?;
                    let value = as_integer(self.unary(depth + 1)?)?;
                    return Ok(if signed { Signed(value as i64) } else { Unsigned(value) });
                }
                let value = self.expression(depth + 1)?;
                self.expect(b')')?;
                Ok(value)
            }
            operator @ (b'+' | b'-' | b'!' | b'~') => {
                self.position += 1;
                Ok(match (operator, self.unary(depth + 1)?) {
                    (b'+', value) => value,
                    (b'-', Signed(value)) => Signed(value.wrapping_neg()),
                    (b'-', Unsigned(value)) => Unsigned(value.wrapping_neg()),
                    (b'-', Double(value)) => Double(-value),
                    (b'!', value) => Signed((as_integer(value)? == 0).into()),
                    (_, value) => Unsigned(!as_integer(value)?),
                })
            }
            _ if self.eat_name("WARP_SZ") => Ok(Signed(WARP_SIZE as i64)),
            _ => Err(self.expected("a value")),
        }
    }

    /// Reads the digits at the cursor. Like ptxas, it keeps the low 64 bits of a longer number.
    #[inline]
    fn digits(&mut self, radix: u32) -> u64 {
        let mut value = 0u64;
        while let Some(digit) = char::from(self.byte(self.position)).to_digit(radix) {
            value = value.wrapping_mul(radix.into()).wrapping_add(digit.into());
            self.position += 1;
        }
        value
    }

    fn literal(&mut self) -> Fallible<Constant> {
        let start = self.position;
        let kind = if self.byte(start) == b'0' { self.byte(start + 1) | 0x20 } else { 0 };
        let (value, well_formed) = if matches!(kind, b'x' | b'b' | b'f' | b'd') {
            self.position += 2;
            let bits = self.digits(if kind == b'b' { 2 } else { 16 });
            let count = self.position - start - 2;
            match kind {
                b'f' => (Single(bits as u32), count == 8),
                b'd' => (Double(f64::from_bits(bits)), count == 16),
                _ => (self.signedness(bits), count > 0),
            }
        } else {
            let mut value = self.digits(10);
            if matches!(self.byte(self.position), b'.' | b'e' | b'E') {
                self.position = start;
                return self.decimal_float();
            }
            if self.byte(start) == b'0' {
                self.position = start;
                value = self.digits(8);
            }
            (self.signedness(value), true)
        };
        if well_formed && !continues_name(self.byte(self.position)) {
            return Ok(value);
        }
        self.position = start;
        Err(self.expected("a well-formed number"))
    }

    #[inline]
    fn signedness(&mut self, value: u64) -> Constant {
        let suffixed = self.byte(self.position) == b'U';
        self.position += usize::from(suffixed);
        if suffixed || value > i64::MAX as u64 { Unsigned(value) } else { Signed(value as i64) }
    }

    fn decimal_float(&mut self) -> Fallible<Constant> {
        let start = self.position;
        self.digits(10);
        if self.byte(self.position) == b'.' {
            self.position += 1;
            self.digits(10);
        }
        if self.byte(self.position) | 0x20 == b'e' {
            self.position += 1 + usize::from(matches!(self.byte(self.position + 1), b'+' | b'-'));
            self.digits(10);
        }
        match text(&self.source[start..self.position]).parse() {
            Ok(value) if !continues_name(self.byte(self.position)) => Ok(Double(value)),
            _ => {
                self.position = start;
                Err(self.expected("a well-formed number"))
            }
        }
    }
}

fn mismatch(span: Span) -> Box<crate::Diagnostic> {
    error(span, "Constant expression type mismatch")
}

fn apply(operator: &str, left: Constant, right: Constant, span: Span) -> Fallible<Constant> {
    let division_by_zero = || fatal(span, "Constant expression has division by zero");
    if let (Double(a), Double(b)) = (left, right) {
        return match operator {
            "+" => Ok(Double(a + b)),
            "-" => Ok(Double(a - b)),
            "*" => Ok(Double(a * b)),
            "/" if b == 0.0 => Err(division_by_zero()),
            "/" => Ok(Double(a / b)),
            _ => compare(operator, a.partial_cmp(&b)).ok_or_else(|| mismatch(span)),
        };
    }
    let (a, b) = left.integer().zip(right.integer()).ok_or_else(|| mismatch(span))?;
    let signed = matches!((left, right), (Signed(_), Signed(_)));
    let typed = |value: u64| if signed { Signed(value as i64) } else { Unsigned(value) };
    Ok(match (operator, left) {
        ("/" | "%", _) if b == 0 => return Err(division_by_zero()),
        ("+", _) => typed(a.wrapping_add(b)),
        ("-", _) => typed(a.wrapping_sub(b)),
        ("*", _) => typed(a.wrapping_mul(b)),
        ("/", _) if signed => Signed((a as i64).wrapping_div(b as i64)),
        ("/", _) => Unsigned(a / b),
        // Unlike C, PTX takes a remainder of the unsigned values.
        ("%", _) => Unsigned(a % b),
        ("<<", Signed(a)) => Signed(a.wrapping_shl(b as u32)),
        ("<<", _) => Unsigned(a.wrapping_shl(b as u32)),
        (">>", Signed(a)) => Signed(a.wrapping_shr(b as u32)),
        (">>", _) => Unsigned(a.wrapping_shr(b as u32)),
        ("&", _) => typed(a & b),
        ("|", _) => typed(a | b),
        ("^", _) => typed(a ^ b),
        ("&&", _) => Signed((a != 0 && b != 0).into()),
        ("||", _) => Signed((a != 0 || b != 0).into()),
        _ => {
            let order = if signed { (a as i64).cmp(&(b as i64)) } else { a.cmp(&b) };
            compare(operator, Some(order)).ok_or_else(|| mismatch(span))?
        }
    })
}

fn compare(operator: &str, order: Option<Ordering>) -> Option<Constant> {
    let holds = match operator {
        "==" => order.is_some_and(Ordering::is_eq),
        "!=" => !order.is_some_and(Ordering::is_eq),
        "<" => order.is_some_and(Ordering::is_lt),
        "<=" => order.is_some_and(Ordering::is_le),
        ">" => order.is_some_and(Ordering::is_gt),
        ">=" => order.is_some_and(Ordering::is_ge),
        _ => return None,
    };
    Some(Signed(holds.into()))
}
