//! `.debug_info` for a debugger: one unit, which names the line table and each routine.
//!
//! The entries in the PTX are left out. They place variables in PTX registers and in memory that
//! the compiler does not keep, so a debugger would show wrong values.

use cubin::DebugSection;

use crate::encode::{Encode, section};
use crate::{Routine, SourceMap};

const VERSION: u16 = 2;
const ADDRESS_BYTES: u8 = 8;
const C_PLUS_PLUS: u8 = 4;

const UNIT: u8 = 1;
const SUBPROGRAM: u8 = 2;

#[rustfmt::skip]
const ABBREVIATIONS: &[u8] = &[
    UNIT, 0x11, 1,          // a compilation unit, with children
    0x25, 0x08,             // producer: a string
    0x13, 0x0b,             // language: a byte
    0x03, 0x08,             // name: a string
    0x10, 0x06,             // line table: an offset
    0, 0,
    SUBPROGRAM, 0x2e, 0,    // a subprogram, without
    0x11, 0x01,             // start: an address
    0x12, 0x01,             // end: an address
    0x87, 0x40, 0x08,       // linkage name: a string
    0x03, 0x08,             // name: a string
    0x3f, 0x0c,             // external: a flag
    0, 0,
    0,
];

pub fn describe(map: &SourceMap, routines: &[Routine]) -> [DebugSection; 2] {
    let mut out = section(".debug_info", Vec::new());
    out.counted(|out| {
        out.raw(&VERSION.to_le_bytes());
        out.start_of(".debug_abbrev");
        out.raw(&[ADDRESS_BYTES, UNIT]);
        out.string(b"warpsmith");
        out.raw(&[C_PLUS_PLUS]);
        out.string(map.files[0].path);
        out.start_of(".debug_line");
        for (index, routine) in routines.iter().enumerate() {
            out.raw(&[SUBPROGRAM]);
            out.address(index, 0);
            out.address(index, routine.bytes);
            out.string(routine.name.as_bytes());
            out.string(routine.name.as_bytes());
            out.raw(&[1]);
        }
        out.raw(&[0]);
    });
    [section(".debug_abbrev", ABBREVIATIONS.to_vec()), out]
}
