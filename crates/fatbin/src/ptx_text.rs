//! The little that a container needs to know about PTX: its comments, its header and its kernels.

use std::ops::Range;

use crate::Arch;

/// A token, a string, a comment or a run of blanks.
fn pieces(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let run = |is_part: fn(&u8) -> bool| text.iter().take_while(|byte| is_part(byte)).count();
        let length = match text {
            [] => return None,
            [b'/', b'/', ..] => memchr::memchr(b'\n', text).unwrap_or(text.len()),
            [b'/', b'*', rest @ ..] => {
                memchr::memmem::find(rest, b"*/").map_or(text.len(), |at| at + 4)
            }
            [b'"', ..] => string_length(text),
            [b' ' | b'\t', ..] => run(|byte| b" \t".contains(byte)),
            _ => run(|byte| byte.is_ascii_alphanumeric() || b"_$%.".contains(byte)).max(1),
        };
        let piece;
        (piece, text) = text.split_at(length);
        Some(piece)
    })
}

fn string_length(text: &[u8]) -> usize {
    let mut at = 1;
    while let Some(&byte) = text.get(at) {
        match byte {
            b'"' => return at + 1,
            b'\n' => return at,
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
    text.len()
}

fn is_comment(piece: &[u8]) -> bool {
    piece.starts_with(b"//") || piece.starts_with(b"/*")
}

fn tokens(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    pieces(text).filter(|piece| !is_comment(piece) && !piece[0].is_ascii_whitespace())
}

/// The `.version` that PTX begins with, and the architecture in its `.target`.
pub fn header(text: &[u8]) -> Option<((u16, u16), Option<Arch>)> {
    let mut tokens = tokens(text).map(|token| str::from_utf8(token).unwrap_or_default());
    tokens.next().filter(|&token| token == ".version")?;
    let (major, minor) = tokens.next()?.split_once('.')?;
    let version = (major.parse().ok()?, minor.parse().ok()?);
    let is_target = tokens.next() == Some(".target");
    let mut targets = tokens.take_while(|token| is_target && !token.starts_with('.'));
    Some((version, targets.find_map(Arch::parse)))
}

/// The kernels that PTX defines: the name of each, and its text from `.entry` to the last brace.
pub fn ptx_kernels(text: &[u8]) -> impl Iterator<Item = (&str, Range<usize>)> {
    let offset = |token: &[u8]| token.as_ptr().addr() - text.as_ptr().addr();
    let mut tokens = tokens(text);
    std::iter::from_fn(move || {
        loop {
            let start = offset(tokens.find(|&token| token == b".entry")?);
            let name = str::from_utf8(tokens.next()?).unwrap_or_default();
            let (mut depth, mut previous) = (0, &b""[..]);
            let last = tokens.find(|&token| {
                depth += i64::from(token == b"{") - i64::from(token == b"}");
                // Before the body, only a `.pragma` and its string end in a semicolon.
                let ends = token == b"}" || token == b";" && !previous.starts_with(b"\"");
                previous = token;
                ends && depth <= 0
            })?;
            if last == b"}" && !name.contains(char::is_control) {
                return Some((name, start..offset(last) + 1));
            }
        }
    })
}

/// Drops comments, indentation and repeated blanks, as NVIDIA's fatbinary does.
/// Lines keep their numbers.
pub fn strip(text: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(text.len() + 1);
    for piece in pieces(text) {
        let begins_line = out.last().is_none_or(|&last| last == b'\n');
        match piece {
            [b' ' | b'\t', ..] if begins_line => {}
            [blank @ (b' ' | b'\t'), ..] => out.push(*blank),
            [b'/', b'/', ..] => {}
            // One that is never closed stays, for the compiler to report.
            [b'/', b'*', inside @ .., b'*', b'/'] => {
                out.extend(inside.iter().filter(|&&byte| byte == b'\n'));
                if out.last().is_some_and(|last| !last.is_ascii_whitespace()) {
                    out.push(b' ');
                }
            }
            _ => out.extend(piece),
        }
    }
    out
}
