//! Tensor maps: the 128 bytes that tell a tensor copy where an array is and which box to move.
//!
//! The fields that `tensormap.replace` can set lie where ptxas's code puts them. The driver's other
//! bits are not known, so the fields of an im2col map have places of our own.

use std::array::from_fn;

/// The type of a tensor's elements, numbered as by `tensormap.replace`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TensorElement {
    U8,
    U16,
    U32,
    S32,
    U64,
    S64,
    F16,
    F32,
    F32Ftz,
    F64,
    Bf16,
}

/// The part of a tensor that one copy moves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TensorBox {
    /// Its length in each dimension.
    Tile(Vec<u32>),
    /// Some channels of a run of pixels. The corners move the bounds of each spatial dimension.
    Im2col { channels: u32, pixels: u32, lower: Vec<i32>, upper: Vec<i32> },
}

/// The arguments of `cuTensorMapEncodeTiled` or `cuTensorMapEncodeIm2col`, with no interleave and
/// zeros for what is out of bounds. Lists start with the innermost dimension.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorMap {
    pub element: TensorElement,
    pub address: u64,
    pub dims: Vec<u64>,
    /// In bytes, from the second dimension on.
    pub strides: Vec<u64>,
    /// How many elements apart those that are moved lie, in each dimension.
    pub steps: Vec<u32>,
    pub part: TensorBox,
    /// The bytes in a swizzled row, or 0.
    pub swizzle: u32,
}

impl TensorElement {
    const ALL: [Self; 11] = {
        use TensorElement::*;
        [U8, U16, U32, S32, U64, S64, F16, F32, F32Ftz, F64, Bf16]
    };

    pub fn bytes(self) -> u32 {
        use TensorElement::*;
        match self {
            U8 => 1,
            U16 | F16 | Bf16 => 2,
            U32 | S32 | F32 | F32Ftz => 4,
            U64 | S64 | F64 => 8,
        }
    }
}

/// Indices of 32-bit words.
const FORMAT: usize = 2;
const STRIDES: usize = 3;
const STRIDE_TOPS: usize = 7;
const DIMS: usize = 8;
const STEPS: usize = 13;
const PIXELS: usize = 16;
const LOWER: usize = 17;
const UPPER: usize = 20;
/// The index of a byte.
const BOX: usize = 0x37;

impl TensorMap {
    pub const BYTES: usize = 128;

    /// The map as the emulator and the interpreter read it.
    pub fn encode(&self) -> Vec<u8> {
        let mut words = [0; Self::BYTES / 4];
        (words[0], words[1]) = (self.address as u32, (self.address >> 32) as u32);
        let swizzle = (self.swizzle / 16).checked_ilog2().unwrap_or(0);
        let rank = self.dims.len() as u32;
        words[FORMAT] = (rank - 1) << 4 | (self.element as u32) << 7 | swizzle << 13;
        for (axis, stride) in self.strides.iter().enumerate() {
            words[STRIDES + axis] = (stride >> 4) as u32;
            words[STRIDE_TOPS] |= ((stride >> 36) as u32) << (4 * axis);
        }
        for (axis, (dim, step)) in self.dims.iter().zip(&self.steps).enumerate() {
            words[DIMS + axis] = (dim - 1) as u32;
            words[STEPS] |= (step - 1) << (3 * axis);
        }
        let lengths = match &self.part {
            TensorBox::Tile(lengths) => &lengths[..],
            TensorBox::Im2col { channels, pixels, lower, upper } => {
                words[PIXELS] = *pixels;
                for (axis, (&lower, &upper)) in lower.iter().zip(upper).enumerate() {
                    (words[LOWER + axis], words[UPPER + axis]) = (lower as u32, upper as u32);
                }
                std::slice::from_ref(channels)
            }
        };
        let mut bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        for (byte, length) in bytes[BOX..].iter_mut().zip(lengths) {
            *byte = (length - 1) as u8;
        }
        bytes
    }

    /// None for tf32 elements, an interleaved layout or a fill of NaNs.
    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let word = |index: usize| u32::from_le_bytes(from_fn(|i| bytes[4 * index + i]));
        let (format, wide) = (word(FORMAT), |index| u64::from(word(index)));
        let rank = (format >> 4 & 7) as usize + 1;
        if rank > 5 || format & 0x9800 != 0 {
            return None;
        }
        let stride =
            |axis| wide(STRIDES + axis) << 4 | (wide(STRIDE_TOPS) >> (4 * axis) & 15) << 36;
        let length = |axis: usize| u32::from(bytes[BOX + axis]) + 1;
        let corner = |at: usize| (2..rank).map(|axis| word(at + axis - 2) as i32).collect();
        Some(Self {
            element: *TensorElement::ALL.get((format >> 7 & 15) as usize)?,
            address: wide(1) << 32 | wide(0),
            dims: (0..rank).map(|axis| wide(DIMS + axis) + 1).collect(),
            strides: (0..rank - 1).map(stride).collect(),
            steps: (0..rank).map(|axis| (word(STEPS) >> (3 * axis) & 7) + 1).collect(),
            part: match word(PIXELS) {
                0 => TensorBox::Tile((0..rank).map(length).collect()),
                pixels => {
                    let (lower, upper) = (corner(LOWER), corner(UPPER));
                    TensorBox::Im2col { channels: length(0), pixels, lower, upper }
                }
            },
            swizzle: 16 << (format >> 13 & 3) & !16,
        })
    }
}
