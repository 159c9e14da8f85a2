//! DWARF's basic encodings.

use cubin::{DebugAddress, DebugSection};

pub fn section(name: &str, bytes: Vec<u8>) -> DebugSection {
    DebugSection { name: name.to_owned(), bytes, addresses: Vec::new(), starts: Vec::new() }
}

pub trait Encode {
    fn raw(&mut self, bytes: &[u8]);
    /// The address `addend` bytes into a routine's code.
    fn address(&mut self, routine: usize, addend: u32);
    /// Four bytes for the offset at which this module's part of a section starts.
    fn start_of(&mut self, section: &'static str);
    /// What `write` adds, after its length in four bytes.
    fn counted(&mut self, write: impl FnOnce(&mut Self));

    fn unsigned(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.raw(&[value as u8 | 0x80]);
            value >>= 7;
        }
        self.raw(&[value as u8]);
    }

    fn signed(&mut self, mut value: i64) {
        while !(-0x40..0x40).contains(&value) {
            self.raw(&[value as u8 | 0x80]);
            value >>= 7;
        }
        self.raw(&[value as u8 & 0x7f]);
    }

    /// A NUL inside the text would end it early, and so derail the reader.
    fn string(&mut self, text: &[u8]) {
        text.split(|&byte| byte == 0).for_each(|part| self.raw(part));
        self.raw(&[0]);
    }
}

impl Encode for DebugSection {
    fn raw(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    fn address(&mut self, routine: usize, addend: u32) {
        self.addresses.push(DebugAddress { offset: self.bytes.len() as u64, routine, addend });
        // For readers of a cubin that is not loaded, which apply no relocations.
        self.raw(&u64::from(addend).to_le_bytes());
    }

    fn start_of(&mut self, section: &'static str) {
        self.starts.push((self.bytes.len() as u64, section));
        self.raw(&[0; 4]);
    }

    fn counted(&mut self, write: impl FnOnce(&mut Self)) {
        let start = self.bytes.len();
        self.raw(&[0; 4]);
        write(self);
        let length = (self.bytes.len() - start - 4) as u32;
        self.bytes[start..][..4].copy_from_slice(&length.to_le_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_take_seven_bits_a_byte() {
        let mut out = section("", Vec::new());
        [127, 128, 12857].into_iter().for_each(|value| out.unsigned(value));
        [63, 64, -64, -65].into_iter().for_each(|value| out.signed(value));
        assert_eq!(out.bytes, [0x7f, 0x80, 1, 0xb9, 100, 0x3f, 0xc0, 0, 0x40, 0xbf, 0x7f]);
    }
}
