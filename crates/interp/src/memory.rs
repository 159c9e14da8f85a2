//! The state spaces, each a run of objects with gaps between them.
//!
//! No two spaces share an address, so an address tells its space. The generic address of anything
//! that is not global is its own plus [`WINDOW`].

use std::ops::Range;

use ptx::Space;

use crate::error::{Result, fail};

pub const WINDOW: u64 = 0x7f00_0000_0000;
const RANK_SHIFT: u32 = 24;
const GAP: u64 = 16;
/// What memory and registers hold before they are written.
pub const GARBAGE: u128 = u128::MAX / 255 * 0xcd;

fn extent(space: Space) -> Range<u64> {
    match space {
        Space::Shared => 0x400..0x100_0000,
        Space::SharedCluster => 0x400..0x1000_0000,
        Space::Const => 0x2100_0000..0x2200_0000,
        Space::Param => 0x2200_0000..0x2300_0000,
        Space::Local => 0x2300_0000..0x2340_0000,
        Space::Global => 0x10_0000_0000..0x11_0000_0000,
    }
}

/// The space that a generic address falls in, and its address there.
pub fn from_generic(address: u64) -> (Space, u64) {
    let own = address.wrapping_sub(WINDOW);
    let mut windows = [Space::SharedCluster, Space::Const, Space::Param, Space::Local].into_iter();
    windows.find(|&s| extent(s).contains(&own)).map_or((Space::Global, address), |s| (s, own))
}

/// The rank of the block that an address in shared memory, generic or not, belongs to.
pub fn rank_of(address: u64) -> u32 {
    (address >> RANK_SHIFT) as u8 as u32
}

/// The same place in the block of another rank.
pub fn in_block(address: u64, rank: u32) -> u64 {
    address ^ u64::from(rank_of(address) ^ rank) << RANK_SHIFT
}

pub fn to_generic(space: Space, address: u64) -> u64 {
    if space == Space::Global { address } else { address.wrapping_add(WINDOW) }
}

/// The contents of one state space.
#[derive(Clone, Debug)]
pub struct Arena {
    space: Space,
    bytes: Vec<u8>,
    /// For each byte, whether it has been written. Empty unless that is tracked.
    written: Vec<bool>,
    tracks_writes: bool,
    /// As offsets into `bytes`, ascending.
    objects: Vec<Range<usize>>,
}

impl Arena {
    pub fn new(space: Space, tracks_writes: bool) -> Self {
        Self { space, bytes: Vec::new(), written: Vec::new(), tracks_writes, objects: Vec::new() }
    }

    /// Makes an object full of garbage, and returns its address.
    pub fn allocate(&mut self, size: u64, align: u32) -> Result<u64> {
        let Range { start: base, end: limit } = extent(self.space);
        let address = (base + self.bytes.len() as u64 + GAP).next_multiple_of(align.max(1).into());
        if address.saturating_add(size) > limit {
            let (space, megabytes) = (self.space.name(), (limit - base) >> 20);
            fail!(Runaway, "{size} more bytes of .{space} memory would pass {megabytes} MiB");
        }
        let start = (address - base) as usize;
        self.objects.push(start..start + size as usize);
        self.fit_to_objects();
        Ok(address)
    }

    /// Leaves nothing to access of the object at `address`.
    pub fn release(&mut self, address: u64) {
        let start = (address - extent(self.space).start) as usize;
        if let Ok(index) = self.objects.binary_search_by_key(&start, |object| object.start) {
            self.objects[index].end = start;
        }
    }

    pub fn object_count(&self) -> usize {
        self.objects.len()
    }

    /// Frees all but the first `count` objects.
    pub fn truncate(&mut self, count: usize) {
        self.objects.truncate(count);
        self.fit_to_objects();
    }

    fn fit_to_objects(&mut self) {
        let end = self.objects.last().map_or(0, |object| object.end);
        self.bytes.resize(end, GARBAGE as u8);
        self.written.resize(if self.tracks_writes { end } else { 0 }, false);
    }

    fn locate(&self, address: u64, size: usize) -> Result<Range<usize>> {
        let (space, base) = (self.space.name(), extent(self.space).start);
        let start = address.wrapping_sub(base);
        let before = self.objects.partition_point(|object| object.start as u64 <= start);
        let Some(object) = self.objects[..before].last().filter(|_| start >> 32 == 0) else {
            fail!(Memory, "out of bounds: {address:#x} is not an address in .{space} memory");
        };
        let (offset, length) = (start as usize - object.start, object.len());
        if offset.saturating_add(size) > length {
            fail!(
                Memory,
                "out of bounds: {size} bytes at offset {offset} of a .{space} object of {length}"
            );
        }
        Ok(start as usize..start as usize + size)
    }

    /// Bytes that may not have been written yet.
    pub fn peek(&self, address: u64, size: usize) -> Result<&[u8]> {
        Ok(&self.bytes[self.locate(address, size)?])
    }

    pub fn read(&self, address: u64, size: usize) -> Result<&[u8]> {
        let range = self.locate(address, size)?;
        if self.tracks_writes && self.written[range.clone()].contains(&false) {
            fail!(Undefined, "reads .{} memory that was never written", self.space.name());
        }
        Ok(&self.bytes[range])
    }

    pub fn write(&mut self, address: u64, size: usize) -> Result<&mut [u8]> {
        let range = self.locate(address, size)?;
        if self.tracks_writes {
            self.written[range.clone()].fill(true);
        }
        Ok(&mut self.bytes[range])
    }
}

pub fn little_endian(bytes: &[u8]) -> u128 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u128::from(byte))
}
