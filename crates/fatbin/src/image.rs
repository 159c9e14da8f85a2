//! One piece of device code, and what its header says about it.

use std::borrow::Cow;
use std::fmt;

use crate::layout::{flag, kind};
use crate::{Arch, Compression, Error, compress, refuse};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Cubin,
    Ptx,
    /// NVVM IR, for link-time optimisation.
    Lto,
    Other(u16),
}

impl Kind {
    pub fn named(name: &str) -> Option<Kind> {
        [Kind::Cubin, Kind::Ptx, Kind::Lto].into_iter().find(|kind| kind.name() == name)
    }

    /// As NVIDIA's tools have it.
    pub fn name(self) -> &'static str {
        match self {
            Kind::Cubin => "elf",
            Kind::Ptx => "ptx",
            Kind::Lto => "nvvm",
            Kind::Other(_) => "unknown",
        }
    }

    pub(crate) fn from_number(number: u16) -> Kind {
        match number {
            kind::CUBIN => Kind::Cubin,
            kind::PTX => Kind::Ptx,
            kind::LTO => Kind::Lto,
            other => Kind::Other(other),
        }
    }

    pub(crate) fn number(self) -> u16 {
        match self {
            Kind::Cubin => kind::CUBIN,
            Kind::Ptx => kind::PTX,
            Kind::Lto => kind::LTO,
            Kind::Other(number) => number,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Kind::Cubin => "cubin",
            Kind::Ptx => "ptx",
            Kind::Lto => "lto",
            Kind::Other(_) => "other",
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Image<'a> {
    pub kind: Kind,
    pub arch: Arch,
    /// Major and minor: the `.version` of PTX, or 1 and the ELF ABI of a cubin.
    pub version: (u16, u16),
    /// Usually the source file's name, or empty. It can hold any bytes.
    pub name: &'a [u8],
    /// For PTX and LTO IR, the options to compile it with. It can hold any bytes.
    pub options: &'a [u8],
    /// The payload as it lies in the file.
    pub stored: &'a [u8],
    /// What the header claims that [`Self::contents`] will give.
    pub size: u64,
    /// Where the entry begins in the file.
    pub offset: usize,
    pub(crate) flags: u64,
    /// With its strings; empty for a file that is only a cubin or PTX.
    pub(crate) header: &'a [u8],
}

impl<'a> Image<'a> {
    pub fn compression(&self) -> Compression {
        match self.flags & flag::COMPRESSION {
            0 => Compression::Plain,
            flag::LZ4 => Compression::Lz4,
            flag::ZSTD => Compression::Zstd,
            _ => Compression::Unknown,
        }
    }

    /// Whether NVIDIA's tools have obfuscated the payload, as they do with LTO IR.
    pub fn is_scrambled(&self) -> bool {
        self.flags & flag::SCRAMBLED != 0
    }

    pub fn is_debug(&self) -> bool {
        self.flags & flag::DEBUG != 0
    }

    pub fn is_64_bit(&self) -> bool {
        self.flags & flag::IS_64_BIT != 0
    }

    /// The system that it was built for.
    pub fn host(&self) -> &'static str {
        let hosts = [(flag::LINUX, "linux"), (flag::MAC, "mac"), (flag::WINDOWS, "windows")];
        hosts.iter().find(|(bit, _)| self.flags & bit != 0).map_or("unknown", |(_, name)| name)
    }

    /// The unpacked bytes. Those of PTX stop before the first NUL.
    pub fn contents(&self) -> Result<Cow<'a, [u8]>, Error> {
        let mut bytes = self.payload()?;
        if let Some(end) = (self.kind == Kind::Ptx).then(|| memchr::memchr(0, &bytes)).flatten() {
            match &mut bytes {
                Cow::Borrowed(bytes) => *bytes = &bytes[..end],
                Cow::Owned(bytes) => bytes.truncate(end),
            }
        }
        Ok(bytes)
    }

    /// Says that the cubin in this image is damaged.
    pub fn blame(&self, error: cubin::Error) -> Error {
        if self.header.is_empty() {
            return error.into();
        }
        Error(format!("in the {} image at offset {:#x}: {error}", self.arch, self.offset))
    }

    pub(crate) fn payload(&self) -> Result<Cow<'a, [u8]>, Error> {
        let (arch, offset) = (self.arch, self.offset);
        if self.is_scrambled() {
            refuse!("the {arch} image at offset {offset:#x} is obfuscated");
        }
        compress::unpack(self.compression(), self.stored, self.size)
            .map_err(|why| Error(format!("the {arch} image at offset {offset:#x} {why}")))
    }
}
