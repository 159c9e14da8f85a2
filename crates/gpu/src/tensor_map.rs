//! Tensor maps, as the driver encodes them.

use std::ffi::c_int;

use emu::{TensorBox, TensorElement, TensorMap};

use crate::{Error, Gpu, Result};

#[repr(C, align(128))]
struct Encoded([u8; TensorMap::BYTES]);

/// The `CUtensorMapDataType`.
fn data_type(element: TensorElement) -> c_int {
    match element {
        TensorElement::F64 => 8,
        TensorElement::Bf16 => 9,
        TensorElement::F32Ftz => 10,
        other => other as c_int,
    }
}

impl Gpu {
    pub fn tensor_map(&self, map: &TensorMap) -> Result<Vec<u8>> {
        let TensorMap { element, address, dims, strides, steps, part, swizzle } = map;
        let rank = dims.len();
        let fits = match part {
            TensorBox::Tile(lengths) => lengths.len() == rank,
            TensorBox::Im2col { lower, upper, .. } => {
                [lower.len() + 2, upper.len() + 2] == [rank; 2]
            }
        };
        if !fits || strides.len() + 1 != rank || steps.len() != rank {
            return Err(Error("the lists of a tensor map differ in their rank".to_owned()));
        }
        let (driver, mut encoded) = (self.enter()?, Encoded([0; TensorMap::BYTES]));
        let (out, kind, rank) = (encoded.0.as_mut_ptr().cast(), data_type(*element), rank as u32);
        let (dims, strides, steps) = (dims.as_ptr(), strides.as_ptr(), steps.as_ptr());
        let swizzle = (swizzle / 16).checked_ilog2().unwrap_or(0) as c_int;
        // SAFETY: `out` has the size and alignment of a map, and each list has the length that the
        // rank calls for. The driver does not follow the address.
        let status = unsafe {
            match part {
                TensorBox::Tile(lengths) => (driver.encode_tiled)(
                    out,
                    kind,
                    rank,
                    *address,
                    dims,
                    strides,
                    lengths.as_ptr(),
                    steps,
                    0,
                    swizzle,
                    0,
                    0,
                ),
                TensorBox::Im2col { channels, pixels, lower, upper } => (driver.encode_im2col)(
                    out,
                    kind,
                    rank,
                    *address,
                    dims,
                    strides,
                    lower.as_ptr(),
                    upper.as_ptr(),
                    *channels,
                    *pixels,
                    steps,
                    0,
                    swizzle,
                    0,
                    0,
                ),
            }
        };
        driver.check("encode a tensor map", status)?;
        Ok(encoded.0.to_vec())
    }
}
