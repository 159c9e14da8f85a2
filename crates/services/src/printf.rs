//! `vprintf`: C's conversions, with each value in a buffer at a multiple of its size.

use crate::Caller;

/// Widths and precisions are cut to this.
const MAX_FIELD: usize = 4096;
const DEFAULT_PRECISION: usize = 6;

/// At most `limit` bytes of a C string.
pub fn string(address: u64, limit: usize, caller: &mut dyn Caller) -> Result<Vec<u8>, String> {
    if address == 0 {
        return Ok(b"(null)".iter().copied().take(limit).collect());
    }
    let mut text = Vec::new();
    while text.len() < limit {
        match caller.byte(address.wrapping_add(text.len() as u64))? {
            0 => break,
            byte => text.push(byte),
        }
    }
    Ok(text)
}

struct Values<'a> {
    next: u64,
    count: u64,
    caller: &'a mut dyn Caller,
}

impl Values<'_> {
    fn take(&mut self, size: u64) -> Result<u64, String> {
        let start = self.next.wrapping_add(size - 1) / size * size;
        (self.next, self.count) = (start.wrapping_add(size), self.count + 1);
        let mut places = (0..size).rev();
        places.try_fold(0, |all, at| Ok(all << 8 | u64::from(self.caller.byte(start + at)?)))
    }

    /// A width or a precision: digits, or a star that takes a value.
    fn number(&mut self, rest: &mut &[u8]) -> Result<i64, String> {
        if let Some(tail) = rest.strip_prefix(b"*") {
            *rest = tail;
            return Ok((self.take(4)? as i32).into());
        }
        let add = |number: i64, digit: &u8| (number * 10 + i64::from(digit - b'0')).min(1 << 32);
        Ok(eat(rest, b"0123456789").iter().fold(0, add))
    }
}

fn eat<'a>(rest: &mut &'a [u8], set: &[u8]) -> &'a [u8] {
    let eaten;
    (eaten, *rest) = rest.split_at(rest.iter().take_while(|byte| set.contains(byte)).count());
    eaten
}

/// Appends the text, and gives the number of values that it took.
pub fn format(
    out: &mut Vec<u8>,
    format: u64,
    values: u64,
    caller: &mut dyn Caller,
) -> Result<u64, String> {
    let format = string(format, usize::MAX, caller)?;
    let (mut rest, mut values) = (&format[..], Values { next: values, count: 0, caller });
    while let Some(at) = rest.iter().position(|&byte| byte == b'%') {
        out.extend(&rest[..at]);
        let whole = &rest[at..];
        rest = &whole[1..];
        let flags = eat(&mut rest, b"-+ #0");
        let width = values.number(&mut rest)?;
        let has_precision = !eat(&mut rest, b".").is_empty();
        let precision = if has_precision { values.number(&mut rest)? } else { -1 };
        let precision = usize::try_from(precision).ok().map(|digits| digits.min(MAX_FIELD));
        let length = eat(&mut rest, b"hlzjt");
        let letter = rest.split_off_first().copied().unwrap_or(0);
        match (Conversion { flags, precision, length, letter }).convert(&mut values)? {
            Some(field) => field.pad(out, flags, width),
            None if letter == b'%' => out.push(letter),
            None => out.extend(&whole[..whole.len() - rest.len()]),
        }
    }
    out.extend(rest);
    Ok(values.count)
}

struct Field {
    /// A sign or a radix, which zeros come after.
    prefix: String,
    body: Vec<u8>,
    takes_zeros: bool,
}

impl Field {
    fn text(body: Vec<u8>) -> Field {
        Field { prefix: String::new(), body, takes_zeros: false }
    }

    fn pad(self, out: &mut Vec<u8>, flags: &[u8], width: i64) {
        let wanted = (width.unsigned_abs() as usize).min(MAX_FIELD);
        let room = wanted.saturating_sub(self.prefix.len() + self.body.len());
        let [before, zeros, after] = match () {
            () if width < 0 || flags.contains(&b'-') => [0, 0, room],
            () if self.takes_zeros && flags.contains(&b'0') => [0, room, 0],
            () => [room, 0, 0],
        };
        out.extend(format!("{:before$}{}{:0<zeros$}", "", self.prefix, "").bytes());
        out.extend(self.body);
        out.resize(out.len() + after, b' ');
    }
}

struct Conversion<'a> {
    flags: &'a [u8],
    precision: Option<usize>,
    length: &'a [u8],
    letter: u8,
}

impl Conversion<'_> {
    fn convert(&self, values: &mut Values) -> Result<Option<Field>, String> {
        let mut field = match self.letter {
            b'c' => return Ok(Some(Field::text(vec![values.take(4)? as u8]))),
            b's' => {
                let limit = self.precision.unwrap_or(usize::MAX);
                return Ok(Some(Field::text(string(values.take(8)?, limit, values.caller)?)));
            }
            b'p' => match values.take(8)? {
                0 => Field::text("(nil)".into()),
                address => Field::text(format!("{address:#x}").into()),
            },
            b'd' | b'i' | b'u' | b'o' | b'x' | b'X' => self.integer(values)?,
            b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A' => {
                self.float(f64::from_bits(values.take(8)?))
            }
            _ => return Ok(None),
        };
        if self.letter.is_ascii_uppercase() {
            field.prefix.make_ascii_uppercase();
            field.body.make_ascii_uppercase();
        }
        Ok(Some(field))
    }

    fn has(&self, flag: u8) -> bool {
        self.flags.contains(&flag)
    }

    fn sign(&self, is_negative: bool) -> &'static str {
        [(is_negative, "-"), (self.has(b'+'), "+"), (self.has(b' '), " ")]
            .into_iter()
            .find_map(|(holds, sign)| holds.then_some(sign))
            .unwrap_or_default()
    }

    fn integer(&self, values: &mut Values) -> Result<Field, String> {
        let unused_bits = match self.length {
            b"hh" => 56,
            b"h" => 48,
            b"" => 32,
            _ => 0,
        };
        let high = values.take(if unused_bits == 0 { 8 } else { 4 })? << unused_bits;
        let (value, signed) = (high >> unused_bits, high as i64 >> unused_bits);
        let is_marked = self.has(b'#') && value != 0;
        let (prefix, digits) = match self.letter {
            b'd' | b'i' => (self.sign(signed < 0), signed.unsigned_abs().to_string()),
            b'u' => ("", value.to_string()),
            b'o' => ("", format!("{}{value:o}", if is_marked { "0" } else { "" })),
            _ => (if is_marked { "0x" } else { "" }, format!("{value:x}")),
        };
        let least = self.precision.unwrap_or(1);
        let body = if value == 0 { "0".repeat(least) } else { format!("{digits:0>least$}") };
        Ok(Field {
            prefix: prefix.into(),
            body: body.into(),
            takes_zeros: self.precision.is_none(),
        })
    }

    fn float(&self, value: f64) -> Field {
        let (mut prefix, size) = (self.sign(value.is_sign_negative()).to_owned(), value.abs());
        let precision = self.precision.unwrap_or(DEFAULT_PRECISION);
        let fixed = |digits: usize| (format!("{size:.digits$}"), String::new());
        let split = |digits: usize| {
            let text = format!("{size:.digits$e}");
            let (mantissa, exponent) = text.split_once('e').unwrap_or_default();
            (mantissa.to_owned(), exponent.parse::<i64>().unwrap_or(0))
        };
        let scientific =
            |(mantissa, exponent): (String, i64)| (mantissa, format!("e{exponent:+03}"));
        let letter = self.letter.to_ascii_lowercase();
        let (mut digits, suffix) = match letter {
            _ if !value.is_finite() => {
                return Field { prefix, ..Field::text(size.to_string().to_lowercase().into()) };
            }
            b'f' => fixed(precision),
            b'e' => scientific(split(precision)),
            b'g' => match split(precision.max(1) - 1) {
                (_, exponent) if (-4..precision.max(1) as i64).contains(&exponent) => {
                    fixed((precision.max(1) as i64 - 1 - exponent) as usize)
                }
                parts => scientific(parts),
            },
            _ => {
                prefix += "0x";
                hexadecimal(size, self.precision)
            }
        };
        let is_trimmed =
            letter == b'g' && !self.has(b'#') || letter == b'a' && self.precision.is_none();
        if is_trimmed && digits.contains('.') {
            digits.truncate(digits.trim_end_matches('0').len());
        }
        digits.truncate(digits.trim_end_matches('.').len());
        if self.has(b'#') && !digits.contains('.') {
            digits.push('.');
        }
        Field { prefix, body: (digits + &suffix).into(), takes_zeros: true }
    }
}

/// The digits and the exponent of `%a`.
fn hexadecimal(size: f64, precision: Option<usize>) -> (String, String) {
    const DIGITS: usize = 13;
    let (field, fraction) = ((size.to_bits() >> 52) as i64, size.to_bits() & ((1 << 52) - 1));
    let exponent = if size == 0.0 { 0 } else { field.max(1) - 1023 };
    let wanted = precision.unwrap_or(DIGITS);
    let unit = 1u64 << (4 * DIGITS.saturating_sub(wanted));
    let significand = u64::from(field != 0) << 52 | fraction;
    let to_even = if unit > 1 { unit / 2 - 1 + significand / unit % 2 } else { 0 };
    let text = format!("{:014x}", (significand + to_even) / unit * unit);
    (format!("{}.{:0<wanted$.wanted$}", &text[..1], &text[1..]), format!("p{exponent:+}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Caller for Vec<u8> {
        fn byte(&mut self, address: u64) -> Result<u8, String> {
            self.get(address as usize).copied().ok_or_else(|| "out of bounds".to_owned())
        }

        fn allocate(&mut self, _: u64, _: u32) -> Result<u64, String> {
            Err("there is no heap".to_owned())
        }

        fn release(&mut self, _: u64) {}
    }

    /// The expected texts are those of the C library.
    #[test]
    fn conversions_match_c() {
        let float = f64::to_bits;
        for (text, value, wanted) in [
            ("%d%%", -7i64 as u64, "-7%"),
            ("%+05d", 42, "+0042"),
            ("%-6.3u|", 42, "042   |"),
            ("%hhd", 255, "-1"),
            ("%#llX", 0xab << 32, "0XAB00000000"),
            ("%#o", 8, "010"),
            ("%*d", 3 | 5 << 32, "  5"),
            ("%3c", 65, "  A"),
            ("%.3s", 8, "%.3"),
            ("%s", 0, "(null)"),
            ("%p", 0x1f0, "0x1f0"),
            ("%08.2f", float(-2.5), "-0002.50"),
            ("%E", float(1234.5), "1.234500E+03"),
            ("%g", float(100.0), "100"),
            ("%g", float(1e-5), "1e-05"),
            ("%#.3g", float(999.9), "1.00e+03"),
            ("%05f", float(f64::INFINITY), "  inf"),
            ("%a", float(0.75), "0x1.8p-1"),
            ("%.1a", float(1.97), "0x2.0p+0"),
            ("%y", 0, "%y"),
        ] {
            let mut memory = [&value.to_le_bytes(), text.as_bytes(), &[0]].concat();
            let mut out = Vec::new();
            format(&mut out, 8, 0, &mut memory).unwrap();
            assert_eq!(String::from_utf8_lossy(&out), wanted, "{text}");
        }
    }
}
