//! `.debug_frame`, which tells an unwinder that a kernel is the outermost frame.

use cubin::DebugSection;

use crate::Routine;
use crate::encode::{Encode, section};

/// Opens an entry whose length and offsets have 64 bits.
const LONG_FORMAT: [u8; 4] = [0xff; 4];
const COMMON_ENTRY: [u8; 8] = [0xff; 8];
const VERSION: u8 = 3;
const NO_RETURN_ADDRESS: u64 = u32::MAX as u64;
/// R1, as NVIDIA numbers registers in DWARF.
const STACK_REGISTER: u64 = 0x500_0001;
const DEFINE_FRAME: u8 = 0x0c;
const SAME_VALUE: u8 = 0x08;

fn entry(out: &mut DebugSection, write: impl FnOnce(&mut DebugSection)) {
    let start = out.bytes.len();
    out.raw(&LONG_FORMAT);
    out.raw(&[0; 8]);
    write(out);
    out.bytes.resize(out.bytes.len().next_multiple_of(8), 0);
    let length = (out.bytes.len() - start - 12) as u64;
    out.bytes[start + 4..][..8].copy_from_slice(&length.to_le_bytes());
}

pub fn kernel_frames(routines: &[Routine]) -> DebugSection {
    let mut out = section(".debug_frame", Vec::new());
    entry(&mut out, |out| {
        out.raw(&COMMON_ENTRY);
        // No augmentation; code counts in fours, and data in fours downwards.
        out.raw(&[VERSION, 0, 4]);
        out.signed(-4);
        out.unsigned(NO_RETURN_ADDRESS);
        out.raw(&[DEFINE_FRAME]);
        out.unsigned(STACK_REGISTER);
        out.raw(&[0, SAME_VALUE]);
        out.unsigned(STACK_REGISTER);
    });
    for (index, routine) in routines.iter().enumerate().filter(|(_, routine)| routine.is_kernel) {
        entry(&mut out, |out| {
            out.start_of(".debug_frame");
            out.raw(&[0; 4]);
            out.address(index, 0);
            out.raw(&u64::from(routine.bytes).to_le_bytes());
        });
    }
    out
}
