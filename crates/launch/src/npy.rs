//! NumPy's `.npy` files, for arrays of plain numbers.

use half::bf16;

use crate::{Buffer, Element, ReadFile, Result};

const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy's code for a type, without its byte order.
fn code(element: Element) -> String {
    format!("{}{}", &element.to_string()[..1], element.bytes())
}

/// What follows `key` in the header, which is a Python dictionary.
fn field<'a>(header: &'a str, key: &str) -> Option<&'a str> {
    Some(header.split_once(key)?.1.split_once(':')?.1.trim_start())
}

pub(crate) fn load(name: &str, path: &str, read: ReadFile<'_>) -> Result<Buffer> {
    parse(name, &read(path)?).map_err(|error| format!("{path:?}: {error}"))
}

/// Makes a buffer of the array in a file.
pub fn parse(name: &str, file: &[u8]) -> Result<Buffer> {
    let damaged = "its header is damaged";
    let (length, rest) = match *file.strip_prefix(MAGIC).ok_or("it is not a .npy file")? {
        [1, _, a, b, ref rest @ ..] => (u32::from_le_bytes([a, b, 0, 0]), rest),
        [2 | 3, _, a, b, c, d, ref rest @ ..] => (u32::from_le_bytes([a, b, c, d]), rest),
        _ => return Err("its format is not version 1, 2 or 3".to_owned()),
    };
    let (header, data) = rest.split_at_checked(length as usize).ok_or(damaged)?;
    let header = String::from_utf8_lossy(header);
    let descr = field(&header, "descr").and_then(|d| d.split(['\'', '"']).nth(1)).ok_or(damaged)?;
    let wanted = descr.strip_prefix(['<', '>', '|', '=']).map(|code| code.replace("b1", "u1"));
    let element = Element::all().find(|&e| e != Element::Bf16 && wanted == Some(code(e)));
    let element = element.ok_or(format!("its type, {descr:?}, is not a plain integer or float"))?;
    let shape = field(&header, "shape").and_then(|s| s.strip_prefix('(')?.split_once(')'));
    let shape = shape.ok_or(damaged)?.0.split(',').map(str::trim).filter(|n| !n.is_empty());
    let shape: Vec<u64> = shape.map(|n| n.parse().ok()).collect::<Option<_>>().ok_or(damaged)?;
    if field(&header, "fortran_order").ok_or(damaged)?.starts_with("True") && shape.len() > 1 {
        return Err("it is in Fortran order; save numpy.ascontiguousarray of it".to_owned());
    }
    let size = shape.iter().fold(element.bytes() as u64, |size, &n| size.saturating_mul(n));
    if size != data.len() as u64 {
        return Err(format!("its shape needs {size} bytes, but it has {}", data.len()));
    }
    let mut data = data.to_vec();
    if descr.starts_with('>') {
        data.chunks_mut(element.bytes()).for_each(<[u8]>::reverse);
    }
    Ok(Buffer { shape, ..Buffer::new(name, element, data) })
}

/// A file with the buffer's type and shape. NumPy has no `bf16`, so that becomes `f32`.
pub fn write(buffer: &Buffer, contents: &[u8]) -> Vec<u8> {
    let widened = buffer.element == Element::Bf16;
    let code = code(if widened { Element::F32 } else { buffer.element });
    let shape: String = buffer.shape.iter().map(|length| format!("{length},")).collect();
    let header = format!("{{'descr': '<{code}', 'fortran_order': False, 'shape': ({shape}), }}");
    // The data starts at a multiple of 64 bytes.
    let before = MAGIC.len() + 4;
    let length = (before + header.len() + 1).next_multiple_of(64) - before;
    let header = format!("{header:0$}\n", length - 1);
    let mut file = [MAGIC, &[1, 0], &(length as u16).to_le_bytes(), header.as_bytes()].concat();
    if widened {
        let halves = contents.as_chunks().0.iter().map(|&pair| bf16::from_le_bytes(pair));
        file.extend(halves.flat_map(|half| half.to_f32().to_le_bytes()));
    } else {
        file.extend_from_slice(contents);
    }
    file
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(header: &str, data: &[u8]) -> Vec<u8> {
        [MAGIC, &[1, 0, header.len() as u8, 0], header.as_bytes(), data].concat()
    }

    #[test]
    fn big_endian_matrices_keep_their_values_and_shape() {
        let header = "{'descr': '>i2', 'fortran_order': False, 'shape': (2, 1), }";
        let buffer = parse("x", &file(header, &[0, 1, 0xff, 0xfe])).unwrap();
        let again = parse("x", &write(&buffer, &buffer.initial)).unwrap();
        assert_eq!(again.element, Element::Signed { bytes: 2 });
        assert_eq!((again.shape, again.initial), (vec![2, 1], vec![1, 0, 0xfe, 0xff]));
    }

    #[test]
    fn what_would_be_misread_is_refused() {
        for (header, complaint) in [
            ("{'descr': '<u1', 'fortran_order': True, 'shape': (2, 2)}", "Fortran"),
            ("{'descr': '<c8', 'fortran_order': False, 'shape': (1,)}", "not a plain"),
            ("{'descr': '<f4', 'fortran_order': False, 'shape': (2,)}", "needs 8 bytes"),
            ("{'descr': '<f4'}", "damaged"),
        ] {
            assert!(parse("x", &file(header, &[0; 4])).unwrap_err().contains(complaint));
        }
    }
}
