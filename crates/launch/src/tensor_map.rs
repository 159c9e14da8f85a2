//! A tensor map in a launch file.

use emu::{TensorBox, TensorElement, TensorMap};
use serde::Deserialize;

use crate::{Buffer, Element, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a tensor map, with \"buffer\", \"dims\" and \"box\"")]
pub struct TensorMapSpec {
    pub buffer: String,
    dims: Vec<u32>,
    #[serde(default)]
    strides: Vec<u64>,
    #[serde(rename = "box")]
    lengths: Vec<u32>,
    #[serde(default)]
    swizzle: u32,
}

fn tensor_element(element: Element) -> TensorElement {
    match element {
        Element::F16 => TensorElement::F16,
        Element::Bf16 => TensorElement::Bf16,
        Element::F32 => TensorElement::F32,
        Element::F64 => TensorElement::F64,
        Element::Signed { bytes: 8 } => TensorElement::S64,
        Element::Signed { bytes: 4 } => TensorElement::S32,
        other => match other.bytes() {
            8 => TensorElement::U64,
            4 => TensorElement::U32,
            2 => TensorElement::U16,
            _ => TensorElement::U8,
        },
    }
}

impl TensorMapSpec {
    /// Refuses what the driver would, and a tensor that is larger than its buffer.
    pub fn build(self, buffer: &Buffer) -> Result<TensorMap> {
        let Self { dims, strides, lengths, swizzle, .. } = self;
        let (rank, size) = (dims.len(), buffer.element.bytes() as u64);
        let require = |holds: bool, rule: &str| {
            if holds { Ok(()) } else { Err(format!("a tensor map needs {rule}")) }
        };
        require((1..=5).contains(&rank) && !dims.contains(&0), "1 to 5 \"dims\", none of them 0")?;
        require(strides.len() == rank - 1, "\"strides\" for all dimensions but the first")?;
        let is_stride = |&stride: &u64| stride.is_multiple_of(16) && stride < 1 << 40;
        require(strides.iter().all(is_stride), "\"strides\" that are multiples of 16 below 2^40")?;
        let has_box = lengths.len() == rank && lengths.iter().all(|n| (1..=256).contains(n));
        require(has_box, "a \"box\" with a length of 1 to 256 in each dimension")?;
        let row = u64::from(lengths[0]) * size;
        require(row.is_multiple_of(16), "a \"box\" whose rows are multiples of 16 bytes")?;
        let holds_row = matches!(swizzle, 32 | 64 | 128) && row <= swizzle.into();
        require(swizzle == 0 || holds_row, "a \"swizzle\" of 0, 32, 64 or 128 that holds a row")?;
        let reach = |(&dim, &stride): (&u32, &u64)| u128::from(dim - 1) * u128::from(stride);
        let last: u128 = dims.iter().zip([size].iter().chain(&strides)).map(reach).sum();
        require(last < buffer.initial.len() as u128, "a buffer that holds the whole tensor")?;
        Ok(TensorMap {
            element: tensor_element(buffer.element),
            address: 0,
            dims: dims.into_iter().map(u64::from).collect(),
            strides,
            steps: vec![1; rank],
            part: TensorBox::Tile(lengths),
            swizzle,
        })
    }
}
