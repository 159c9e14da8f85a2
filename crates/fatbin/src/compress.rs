//! Packs and unpacks payloads. No size in a header is trusted.

use std::borrow::Cow;
use std::fmt;

use crate::MOST_IMAGE_BYTES;

/// The most bytes that one compressed byte can stand for.
const MOST_LZ4_GROWTH: u64 = 255;
const MOST_ZSTD_GROWTH: u64 = 1 << 15;

/// How a payload is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Compression {
    Plain,
    /// One raw block.
    Lz4,
    /// One frame.
    Zstd,
    Unknown,
}

/// How to store a payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    Plain,
    Lz4,
    Zstd { level: i32 },
}

impl Compression {
    pub fn name(self) -> &'static str {
        match self {
            Compression::Plain => "none",
            Compression::Lz4 => "lz4",
            Compression::Zstd => "zstd",
            Compression::Unknown => "unknown",
        }
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The compressed bytes; none if `packing` asks for none, or if they would be no fewer.
pub fn pack(packing: Packing, bytes: &[u8]) -> Option<Vec<u8>> {
    let packed = match packing {
        Packing::Plain => return None,
        Packing::Lz4 => lz4_flex::block::compress(bytes),
        Packing::Zstd { level } => {
            let mut packed = Vec::with_capacity(zstd_safe::compress_bound(bytes.len()));
            zstd_safe::compress(&mut packed, bytes, level).ok()?;
            packed
        }
    };
    (packed.len() < bytes.len()).then_some(packed)
}

/// An error goes on from "the image ...".
pub fn unpack(compression: Compression, stored: &[u8], size: u64) -> Result<Cow<'_, [u8]>, String> {
    let most_growth = match compression {
        Compression::Plain => return Ok(stored.into()),
        Compression::Lz4 => MOST_LZ4_GROWTH,
        Compression::Zstd => MOST_ZSTD_GROWTH,
        Compression::Unknown => return Err("is compressed in an unknown way".into()),
    };
    let lie = |truth: String| format!("claims to unpack to {size} bytes, but {truth}");
    if size > MOST_IMAGE_BYTES {
        return Err(lie(format!("the limit is {MOST_IMAGE_BYTES}")));
    }
    if size > stored.len() as u64 * most_growth {
        return Err(lie(format!("its {} bytes cannot hold so many", stored.len())));
    }
    if compression == Compression::Zstd
        && let Ok(Some(framed)) = zstd_safe::get_frame_content_size(stored)
        && framed != size
    {
        return Err(lie(format!("its zstd frame says {framed}")));
    }
    let mut bytes = Vec::new();
    bytes
        .try_reserve_exact(size as usize)
        .map_err(|_| lie("that much memory is not free".into()))?;
    let unpacked = if compression == Compression::Zstd {
        zstd_safe::decompress(&mut bytes, stored)
            .map_err(|code| zstd_safe::get_error_name(code).into())
    } else {
        bytes.resize(size as usize, 0);
        lz4_flex::block::decompress_into(stored, &mut bytes).map_err(|error| error.to_string())
    };
    match unpacked {
        Ok(count) if count as u64 == size => Ok(bytes.into()),
        Ok(count) => Err(lie(format!("it holds {count}"))),
        Err(why) => Err(lie(format!("{} fails on it: {why}", compression.name()))),
    }
}
