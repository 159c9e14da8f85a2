//! Global memory, and the generic address space that also shows shared and local memory.

use crate::error::{Result, fail};
use crate::registers::garbage;

/// Each buffer has a slot of the address space to itself, so a stray access hits nothing.
const SLOT_SHIFT: u32 = 34;
const FIRST_SLOT: u64 = 0x7000_0000_0000 >> SLOT_SHIFT;

pub const SHARED_WINDOW: u64 = 0x6f01_0000_0000;
/// Before Hopper, the low word of the window need not be zero.
pub const EARLIER_SHARED_WINDOW: u64 = 0x6f03_fd00_0000;
pub const LOCAL_WINDOW: u64 = 0x6f02_fe00_0000;
const WINDOW_BYTES: u64 = 1 << 24;
/// The shared window shows each block of a cluster.
const CLUSTER_BYTES: u64 = 16 * WINDOW_BYTES;
/// The stack grows down from this local address.
pub const STACK_TOP: u32 = 0xff_fdc0;
/// What the driver leaves in bank 0 for `desc[URn]`. Any value would do.
pub const DESCRIPTOR: u64 = 0x0de5_c000_0de5_c001;

/// Code may also build a descriptor, as `createpolicy` does. Those start with the digit 1.
pub fn is_descriptor(value: u64) -> bool {
    value == DESCRIPTOR || value >> 60 == 1
}

/// An address within one state space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Global(u64),
    Shared(u32),
    Local(u32),
}

impl Place {
    pub fn of_generic(address: u64) -> Self {
        match [SHARED_WINDOW, EARLIER_SHARED_WINDOW, LOCAL_WINDOW]
            .map(|start| address.wrapping_sub(start))
        {
            [offset @ ..CLUSTER_BYTES, ..] | [_, offset @ ..WINDOW_BYTES, _] => {
                Self::Shared(offset as u32)
            }
            [.., offset @ ..WINDOW_BYTES] => Self::Local(offset as u32),
            _ => Self::Global(address),
        }
    }
}

/// Where a shared address lies when the 16-byte pieces of rows of `width` bytes are swizzled.
pub fn swizzled(address: u32, width: u32) -> u32 {
    address ^ address >> 3 & (width - 16)
}

pub fn garbage_bytes(count: usize) -> Vec<u8> {
    (0..count.div_ceil(4)).flat_map(|i| garbage(i).to_le_bytes()).take(count).collect()
}

/// The `size` bytes at `address`, in memory that starts at `base`.
pub fn slice<'a>(
    space: &str,
    bytes: &'a mut [u8],
    base: u64,
    address: u64,
    size: usize,
) -> Result<&'a mut [u8]> {
    let end = base + bytes.len() as u64;
    if address < base || address.saturating_add(size as u64) > end {
        fail!(
            Memory,
            "{size} bytes at {space} address {address:#x} are outside {base:#x}..{end:#x}"
        );
    }
    Ok(&mut bytes[(address - base) as usize..][..size])
}

#[derive(Default)]
pub struct GlobalMemory {
    /// Address and contents, by slot.
    buffers: Vec<(u64, Vec<u8>)>,
    /// The driver's heap, and its buffer for `printf`.
    pub services: services::Services,
}

impl GlobalMemory {
    pub fn allocate(&mut self, bytes: Vec<u8>, align: u64) -> u64 {
        let slot = (FIRST_SLOT + self.buffers.len() as u64) << SLOT_SHIFT;
        let below_boundary = bytes.len() as u64 / 2 / align * align;
        let address = slot + (1 << (SLOT_SHIFT - 1)) - below_boundary;
        self.buffers.push((address, bytes));
        address
    }

    /// Leaves nothing to access at a buffer's address.
    pub fn release(&mut self, address: u64) {
        self.buffers[Self::slot(address)].1 = Vec::new();
    }

    fn slot(address: u64) -> usize {
        (address >> SLOT_SHIFT).wrapping_sub(FIRST_SLOT) as usize
    }

    /// The whole buffer that was allocated at `address`.
    pub fn buffer(&self, address: u64) -> &[u8] {
        self.buffers.get(Self::slot(address)).map_or(&[], |(_, bytes)| bytes)
    }

    pub fn bytes(&mut self, address: u64, size: usize) -> Result<&mut [u8]> {
        match self.buffers.get_mut(Self::slot(address)) {
            Some((base, bytes)) => slice("global", bytes, *base, address, size),
            None => fail!(Memory, "global address {address:#x} is in no buffer"),
        }
    }
}
