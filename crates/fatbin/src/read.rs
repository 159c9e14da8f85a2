//! Reads the headers of a fatbin.

use cubin::raw::until_nul;

use crate::layout::{self, entry, fatbin, flag};
use crate::{Arch, Error, Features, Image, Kind, refuse};

/// The images of the fatbin that `bytes` begin with, and its length. `offset` is its place in the file.
pub fn images(bytes: &[u8], offset: usize) -> Result<(Vec<Image<'_>>, usize), Error> {
    if !bytes.starts_with(&layout::MAGIC) {
        refuse!("the bytes at offset {offset:#x} are not the start of a fatbin");
    }
    if bytes.len() < layout::HEADER_BYTES {
        refuse!("the fatbin at offset {offset:#x} is cut short in its header");
    }
    let version = fatbin::VERSION.get(bytes);
    if version != u64::from(layout::VERSION) {
        refuse!("the fatbin at offset {offset:#x} has the unknown version {version}");
    }
    let mut at = fatbin::HEADER_SIZE.get(bytes) as usize;
    if at < layout::HEADER_BYTES {
        refuse!("the fatbin at offset {offset:#x} has a header of only {at} bytes");
    }
    let end = fatbin::ENTRIES_SIZE.get(bytes).saturating_add(at as u64);
    let Some(bytes) = bytes.get(..end as usize) else {
        let left = bytes.len();
        refuse!("the fatbin at offset {offset:#x} is cut short: it has {left} of {end} bytes");
    };
    let mut images = Vec::new();
    while at < bytes.len() {
        let (image, length) = image(&bytes[at..], offset + at).map_err(|why| {
            Error(format!("the fatbin entry at offset {:#x} is damaged: {why}", offset + at))
        })?;
        images.push(image);
        at += length;
    }
    Ok((images, at))
}

fn image(bytes: &[u8], offset: usize) -> Result<(Image<'_>, usize), &'static str> {
    let fixed = bytes.get(..layout::ENTRY_BYTES).ok_or("its header is cut short")?;
    let header = part(bytes, 0, entry::HEADER_SIZE.get(fixed));
    let header = header.filter(|h| h.len() >= fixed.len()).ok_or("its header's size is wrong")?;
    let payload = part(bytes, header.len() as u64, entry::PAYLOAD_SIZE.get(fixed));
    let payload = payload.ok_or("its payload runs past the end of the fatbin")?;
    let name = part(header, entry::NAME_OFFSET.get(fixed), entry::NAME_SIZE.get(fixed));
    let name = name.ok_or("its name lies outside its header")?;

    let kind = Kind::from_number(entry::KIND.get(fixed) as u16);
    let options = match entry::EXTRA.get(fixed) {
        at @ 1.. if matches!(kind, Kind::Ptx | Kind::Lto) => {
            let place = part(header, at, entry::EXTRA_BYTES as u64);
            let follow = |at| part(header, entry::EXTRA_OFFSET.get(at), entry::EXTRA_SIZE.get(at));
            place.and_then(follow).ok_or("its options lie outside its header")?
        }
        _ => &[],
    };
    let flags = entry::FLAGS.get(fixed);
    let (stored, size) = if flags & flag::COMPRESSION == 0 {
        (payload, payload.len() as u64)
    } else {
        let stored = part(payload, 0, entry::COMPRESSED_SIZE.get(fixed));
        (stored.ok_or("its compressed size exceeds its payload")?, entry::UNPACKED_SIZE.get(fixed))
    };
    let features = match (flags & flag::EXACT_TARGET, flags & flag::FAMILY_TARGET) {
        (0, 0) => Features::Portable,
        (0, _) => Features::Family,
        _ => Features::Exact,
    };
    let image = Image {
        kind,
        arch: Arch { number: entry::ARCH.get(fixed) as u32, features },
        version: (entry::MAJOR.get(fixed) as u16, entry::MINOR.get(fixed) as u16),
        name: until_nul(name),
        options: until_nul(options),
        stored,
        size,
        offset,
        flags,
        header,
    };
    Ok((image, header.len() + payload.len()))
}

fn part(bytes: &[u8], offset: u64, size: u64) -> Option<&[u8]> {
    bytes.get(offset as usize..)?.get(..size as usize)
}
