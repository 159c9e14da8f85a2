//! Builds a fatbin, with the headers that fatbinary 13.0 writes.

use std::borrow::Cow;

use cubin::raw::{Cubin, until_nul};

use crate::layout::{self, entry, fatbin, flag};
use crate::{Arch, Error, Features, Image, Kind, MOST_IMAGE_BYTES, Packing};
use crate::{compress, ptx_text, refuse};

const LTO_MAGIC: [u8; 4] = 0x7f4e_43ed_u32.to_le_bytes();
/// From this architecture on, a cubin's entry repeats its `.nv.compat`.
const FIRST_WITH_SECOND_FORM: u32 = 100;

/// An image to add.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a> {
    pub kind: Kind,
    pub arch: Arch,
    pub contents: &'a [u8],
    pub name: &'a [u8],
    /// What PTX or LTO IR is to be compiled with.
    pub options: &'a [u8],
    pub is_debug: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Writer {
    entries: Vec<u8>,
}

impl Writer {
    /// Refuses contents that are not of the kind and architecture that `input` names.
    pub fn add(&mut self, input: Input<'_>, packing: Packing) -> Result<(), Error> {
        let Input { kind, arch, contents, name, options, is_debug } = input;
        let mut flags = flag::IS_64_BIT | flag::LINUX | if is_debug { flag::DEBUG } else { 0 };
        flags |= match arch.features {
            Features::Portable => 0,
            Features::Family => flag::FAMILY_TARGET,
            Features::Exact => flag::EXACT_TARGET,
        };
        let (mut payload, mut extra) = (Cow::Borrowed(contents), Some(options));
        let (major, minor) = match kind {
            Kind::Cubin => {
                let cubin = Cubin::parse(contents)?;
                if cubin.arch.number != arch.number {
                    refuse!("the cubin is for {}, not {arch}", cubin.arch);
                }
                extra = None;
                if arch.number >= FIRST_WITH_SECOND_FORM {
                    flags |= flag::SECOND_FORM;
                    extra = cubin.section(".nv.compat").map(|section| section.data);
                }
                (1, cubin.header.abi_version.into())
            }
            Kind::Ptx => {
                let text = until_nul(contents);
                let Some((version, _)) = ptx_text::header(text) else {
                    refuse!("not PTX: it does not begin with .version");
                };
                if contents[text.len()..].iter().any(|&byte| byte != 0) {
                    refuse!(
                        "the PTX has a NUL at offset {}, where it would be cut off",
                        text.len()
                    );
                }
                payload = ptx_text::strip(text).into();
                payload.to_mut().push(0);
                version
            }
            Kind::Lto => match contents.strip_prefix(&LTO_MAGIC) {
                Some(&[major, minor, ..]) => (major.into(), minor.into()),
                _ => refuse!("not LTO IR"),
            },
            Kind::Other(number) => refuse!("there is no kind of image with the number {number}"),
        };

        let mut header = vec![0; layout::ENTRY_BYTES];
        entry::KIND.set(&mut header, kind.number().into());
        entry::VERSION.set(&mut header, layout::ENTRY_VERSION.into());
        entry::MAJOR.set(&mut header, major.into());
        entry::MINOR.set(&mut header, minor.into());
        entry::ARCH.set(&mut header, arch.number.into());
        entry::FLAGS.set(&mut header, flags);
        if !name.is_empty() {
            entry::NAME_OFFSET.set(&mut header, layout::ENTRY_BYTES as u64);
            entry::NAME_SIZE.set(&mut header, name.len() as u64);
            append_string(&mut header, name);
        }
        if let Some(extra) = extra {
            let at = header.len();
            header.resize(at + entry::EXTRA_BYTES, 0);
            entry::EXTRA.set(&mut header, at as u64);
            entry::EXTRA_OFFSET.set(&mut header[at..], (at + entry::EXTRA_BYTES) as u64);
            entry::EXTRA_SIZE.set(&mut header[at..], extra.len() as u64);
            // A cubin has empty options there, and its records follow them.
            header.extend((kind == Kind::Cubin).then_some(0));
            append_string(&mut header, extra);
        }
        let size = header.len() as u64;
        entry::HEADER_SIZE.set(&mut header, size);
        // LTO IR is compressed already.
        self.pack(header, &payload, if kind == Kind::Lto { Packing::Plain } else { packing })
    }

    /// Adds an image of another file. Without a `packing`, or if it is LTO IR, it stays as it is.
    pub fn copy(&mut self, image: &Image<'_>, packing: Option<Packing>) -> Result<(), Error> {
        let &Image { kind, arch, name, options, stored, .. } = image;
        if image.header.is_empty() {
            let input = Input { kind, arch, contents: stored, name, options, is_debug: false };
            return self.add(input, packing.unwrap_or(Packing::Plain));
        }
        match packing.filter(|_| kind != Kind::Lto && !image.is_scrambled()) {
            Some(packing) => self.pack(image.header.to_vec(), &image.payload()?, packing)?,
            None => self.append(image.header.to_vec(), stored),
        }
        Ok(())
    }

    pub fn finish(self) -> Vec<u8> {
        let mut out = layout::MAGIC.to_vec();
        out.resize(layout::HEADER_BYTES, 0);
        fatbin::VERSION.set(&mut out, layout::VERSION.into());
        fatbin::HEADER_SIZE.set(&mut out, layout::HEADER_BYTES as u64);
        fatbin::ENTRIES_SIZE.set(&mut out, self.entries.len() as u64);
        out.extend(self.entries);
        out
    }

    fn pack(&mut self, mut header: Vec<u8>, payload: &[u8], packing: Packing) -> Result<(), Error> {
        if payload.len() as u64 > MOST_IMAGE_BYTES {
            refuse!("the image has {} bytes; the limit is {MOST_IMAGE_BYTES}", payload.len());
        }
        let packed = compress::pack(packing, payload);
        let (method, packed_size, size) = match &packed {
            None => (0, 0, 0),
            Some(packed) if packing == Packing::Lz4 => (flag::LZ4, packed.len(), payload.len()),
            Some(packed) => (flag::ZSTD, packed.len(), payload.len()),
        };
        let flags = entry::FLAGS.get(&header) & !flag::COMPRESSION | method;
        entry::FLAGS.set(&mut header, flags);
        entry::COMPRESSED_SIZE.set(&mut header, packed_size as u64);
        entry::UNPACKED_SIZE.set(&mut header, size as u64);
        self.append(header, packed.as_deref().unwrap_or(payload));
        Ok(())
    }

    fn append(&mut self, mut header: Vec<u8>, stored: &[u8]) {
        let padded = stored.len().next_multiple_of(layout::ALIGN);
        entry::PAYLOAD_SIZE.set(&mut header, padded as u64);
        self.entries.extend(header);
        self.entries.extend(stored);
        self.entries.resize(self.entries.len() + padded - stored.len(), 0);
    }
}

/// At least one NUL follows a string.
fn append_string(header: &mut Vec<u8>, text: &[u8]) {
    header.extend(text);
    header.resize((header.len() + 1).next_multiple_of(layout::ALIGN), 0);
}
