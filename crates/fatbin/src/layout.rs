//! The bytes of a fatbin, as seen in the output of fatbinary 13.0.
//!
//! A fatbin is a header and then entries. An entry is a header, its strings, and a payload.

pub const MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
pub const VERSION: u16 = 1;
pub const HEADER_BYTES: usize = 16;
pub const ENTRY_VERSION: u16 = 0x101;
pub const ENTRY_BYTES: usize = 64;
/// Payloads and strings are padded to a multiple of this.
pub const ALIGN: usize = 8;

/// A little-endian number at a fixed place in a header.
#[derive(Clone, Copy)]
pub struct Field {
    offset: usize,
    bytes: usize,
}

const fn field(offset: usize, bytes: usize) -> Field {
    Field { offset, bytes }
}

impl Field {
    pub fn get(self, header: &[u8]) -> u64 {
        let mut value = [0; 8];
        value[..self.bytes].copy_from_slice(&header[self.offset..][..self.bytes]);
        u64::from_le_bytes(value)
    }

    pub fn set(self, header: &mut [u8], value: u64) {
        header[self.offset..][..self.bytes].copy_from_slice(&value.to_le_bytes()[..self.bytes]);
    }
}

pub mod fatbin {
    use super::{Field, field};

    pub const VERSION: Field = field(4, 2);
    pub const HEADER_SIZE: Field = field(6, 2);
    pub const ENTRIES_SIZE: Field = field(8, 8);
}

pub mod entry {
    use super::{Field, field};

    pub const KIND: Field = field(0, 2);
    pub const VERSION: Field = field(2, 2);
    pub const HEADER_SIZE: Field = field(4, 4);
    pub const PAYLOAD_SIZE: Field = field(8, 8);
    pub const COMPRESSED_SIZE: Field = field(16, 4);
    /// Where an [`EXTRA_OFFSET`] and [`EXTRA_SIZE`] are, or 0. They give the compiler's options for
    /// PTX and LTO IR, and a copy of `.nv.compat` for a cubin.
    pub const EXTRA: Field = field(20, 4);
    pub const MINOR: Field = field(24, 2);
    pub const MAJOR: Field = field(26, 2);
    pub const ARCH: Field = field(28, 4);
    pub const NAME_OFFSET: Field = field(32, 4);
    pub const NAME_SIZE: Field = field(36, 4);
    pub const FLAGS: Field = field(40, 8);
    pub const UNPACKED_SIZE: Field = field(56, 8);

    pub const EXTRA_OFFSET: Field = field(0, 4);
    pub const EXTRA_SIZE: Field = field(4, 4);
    pub const EXTRA_BYTES: usize = 8;
}

pub mod kind {
    pub const PTX: u16 = 1;
    pub const CUBIN: u16 = 2;
    pub const LTO: u16 = 8;
}

pub mod flag {
    pub const IS_64_BIT: u64 = 0x1;
    pub const DEBUG: u64 = 0x2;
    pub const LINUX: u64 = 0x10;
    pub const MAC: u64 = 0x20;
    pub const WINDOWS: u64 = 0x40;
    pub const LZ4: u64 = 0x2000;
    pub const ZSTD: u64 = 0x8000;
    pub const COMPRESSION: u64 = 0xf000;
    pub const SCRAMBLED: u64 = 0x1_0000;
    pub const EXACT_TARGET: u64 = 0x10_0000;
    pub const FAMILY_TARGET: u64 = 0x20_0000;
    /// Set on cubins from sm_100 on.
    pub const SECOND_FORM: u64 = 0x100_0000;
}
