//! Counts the kinds of instruction in machine code, for every GPU from Turing to Blackwell.
//!
//! This needs no decoder. The operation is in the low nine bits of a word and an access's width in
//! three more, and those numbers have hardly changed. A test compares the counts with nvdisasm's
//! listing on each architecture.

use std::ops::{AddAssign, RangeInclusive};

use serde::Serialize;

const KNOWN: RangeInclusive<u32> = 75..=121;
const OPERATION_BITS: u128 = 0x1ff;
const WIDTH_SHIFT: u32 = 73;

/// How many accesses have each width, in bits for one thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Widths([u64; 6]);

impl Widths {
    fn add(&mut self, bits: u32) {
        self.0[(bits / 8).ilog2() as usize] += 1;
    }

    /// The widths that occur, from the narrowest, with their counts.
    pub fn iter(&self) -> impl Iterator<Item = (u32, u64)> {
        (0..).map(|step| 8 << step).zip(self.0).filter(|&(_, count)| count > 0)
    }

    pub fn count(&self) -> u64 {
        self.0.iter().sum()
    }

    pub fn widest(&self) -> u32 {
        self.iter().last().map_or(0, |(bits, _)| bits)
    }
}

impl Serialize for Widths {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl AddAssign for Widths {
    fn add_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(count, more)| *count += more);
    }
}

macro_rules! census {
    ($($(#[$doc:meta])* $field:ident: $type:ty,)*) => {
        /// Counts of instructions as they stand in the code, however often each one runs.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
        pub struct Census {
            $($(#[$doc])* pub $field: $type,)*
        }

        impl AddAssign for Census {
            fn add_assign(&mut self, other: Self) {
                $(self.$field += other.$field;)*
            }
        }
    };
}

census! {
    /// All but `NOP`.
    instructions: u64,
    /// From global or generic addresses, asynchronous copies included.
    loads: Widths,
    stores: Widths,
    /// Those loads and stores whose state space the compiler did not know.
    generic_accesses: u64,
    /// Loads by the tensor memory accelerator, and its plain copies.
    bulk_copies: u64,
    local_accesses: u64,
    /// Fused multiply-adds, in single or double precision.
    fma: u64,
    multiplies: u64,
    adds: u64,
    /// Those of the three above that are in double precision.
    doubles: u64,
    /// Tensor-core instructions of one warp.
    mma: u64,
    /// Hopper's, of four warps.
    wgmma: u64,
    /// Blackwell's, on tensor memory.
    tcgen05: u64,
    /// Places where a warp may split and has to be joined again: `BSSY`.
    divergent_regions: u64,
}

pub enum LocalAccess {
    Load { bytes: u32 },
    Store { bytes: u32 },
}

fn width(word: u128) -> u32 {
    [8, 8, 16, 16, 32, 64, 128, 128][(word >> WIDTH_SHIFT & 7) as usize]
}

/// What the instruction at `offset` does to local memory.
pub fn local_access(code: &[u8], offset: u32) -> Option<LocalAccess> {
    let word = u128::from_le_bytes(*code.get(offset as usize..)?.first_chunk()?);
    match word & OPERATION_BITS {
        0x183 => Some(LocalAccess::Load { bytes: width(word) / 8 }),
        0x187 => Some(LocalAccess::Store { bytes: width(word) / 8 }),
        _ => None,
    }
}

impl Census {
    /// None for an architecture whose instructions we do not know.
    pub fn of(code: &[u8], arch: u32) -> Option<Census> {
        if !KNOWN.contains(&arch) {
            return None;
        }
        let mut census = Census::default();
        code.as_chunks().0.iter().for_each(|word| census.count(u128::from_le_bytes(*word), arch));
        Some(census)
    }

    pub fn tensor(&self) -> u64 {
        self.mma + self.wgmma + self.tcgen05
    }

    fn count(&mut self, word: u128, arch: u32) {
        let operation = word & OPERATION_BITS;
        let has_paired_floats = arch / 10 == 10;
        self.instructions += u64::from(operation != 0x118);
        self.doubles += u64::from(matches!(operation, 0x28 | 0x29 | 0x2b));
        self.generic_accesses += u64::from(matches!(operation, 0x180 | 0x185));
        match operation {
            0x180 | 0x181 => self.loads.add(width(word)), // LD, LDG
            0x185 | 0x186 => self.stores.add(width(word)), // ST, STG
            0x17e if arch >= 100 => self.loads.add(256),
            0x17f if arch >= 100 => self.stores.add(256),
            0x1ae if arch >= 100 => self.loads.add(32 << (word >> (WIDTH_SHIFT + 1) & 3)), // LDGSTS
            0x1ae => self.loads.add(width(word)),
            0x1b4 | 0x1ba => self.bulk_copies += 1, // UTMALDG, UBLKCP
            0x183 | 0x187 => self.local_accesses += 1, // LDL, STL
            0x23 | 0x2b => self.fma += 1,           // FFMA, DFMA
            0x20 | 0x28 => self.multiplies += 1,    // FMUL, DMUL
            0x21 | 0x29 => self.adds += 1,          // FADD, DADD
            0x49 if has_paired_floats => self.fma += 1,
            0x4a if has_paired_floats => self.multiplies += 1,
            0x4b if has_paired_floats => self.adds += 1,
            0x36 if arch == 75 => self.mma += 1, // HMMA.884
            // IMMA, HMMA, BMMA, DMMA, QMMA, OMMA
            0x37 | 0x3c | 0x3d | 0x3f | 0x7a | 0x7f => self.mma += 1,
            0x1f0..=0x1f3 if arch == 90 => self.wgmma += 1,
            0x1ea => self.tcgen05 += 1,
            0x145 => self.divergent_regions += 1,
            _ => {}
        }
    }
}
