//! Generated contents of buffers. The same description gives the same bytes everywhere.

use serde::Deserialize;

use crate::element::{Count, Number};
use crate::{Element, MOST_BUFFER_BYTES, Result};

/// Random fills repeat after this many elements.
const PERIOD: u64 = 1_048_573;

/// How to make a buffer's elements.
#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", deny_unknown_fields)]
pub enum Fill {
    Const {
        value: Number,
    },
    List {
        values: Vec<Number>,
    },
    Index {},
    /// Every byte 0xff, so that an element that was never written shows.
    Poison {},
    Bits {
        #[serde(default)]
        seed: Count,
    },
    Uniform {
        lo: Number,
        hi: Number,
        #[serde(default)]
        seed: Count,
    },
    Int {
        lo: Number,
        hi: Number,
        scale: Option<Number>,
        #[serde(default)]
        seed: Count,
    },
    Ramp {
        step: Count,
        #[serde(default)]
        seed: Count,
    },
}

/// A well-mixed function of `x`.
pub fn splitmix64(x: u64) -> u64 {
    let z = x.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

impl Fill {
    pub const ZERO: Self = Self::Const { value: Number::Integer(0) };

    pub fn generate(&self, element: Element, count: u64) -> Result<Vec<u8>> {
        let size = count.saturating_mul(element.bytes() as u64);
        if size > MOST_BUFFER_BYTES {
            return Err(format!("{count} elements of {element} are more than the limit of 16 GiB"));
        }
        if let Self::List { values } = self
            && values.len() as u64 != count
        {
            return Err(format!("{} values are given for {count} elements", values.len()));
        }
        let mut bytes = Vec::new();
        bytes
            .try_reserve_exact(size as usize)
            .map_err(|_| format!("no memory for {size} bytes"))?;
        for index in 0..count {
            element.put(self.element(element, index)?, &mut bytes);
        }
        Ok(bytes)
    }

    fn element(&self, element: Element, index: u64) -> Result<u64> {
        let hash = |Count(seed): Count| splitmix64(seed.wrapping_add(index % PERIOD));
        match *self {
            Self::Const { value } => element.encode(value),
            Self::List { ref values } => element.encode(values[index as usize]),
            Self::Index {} => Ok(element.wrap(Number::Integer(index.into()))),
            Self::Poison {} => Ok(u64::MAX),
            Self::Bits { seed } => Ok(hash(seed)),
            Self::Uniform { .. } if !element.is_float() => {
                Err(format!("a \"uniform\" fill makes floats; for {element} use \"int\""))
            }
            Self::Uniform { lo, hi, .. } if !(hi.to_f64() - lo.to_f64()).is_finite() => {
                Err(format!("{lo} to {hi} is not a finite range"))
            }
            Self::Uniform { lo, hi, seed } => {
                let fraction = (hash(seed) >> 11) as f64 / (1u64 << 53) as f64;
                element.encode(Number::Float(lo.to_f64() + (hi.to_f64() - lo.to_f64()) * fraction))
            }
            Self::Int { lo: Number::Integer(lo), hi: Number::Integer(hi), scale, seed }
                if lo <= hi =>
            {
                let value = lo + i128::from(hash(seed)) % hi.saturating_sub(lo).saturating_add(1);
                element.encode(match scale.unwrap_or(Number::Integer(1)) {
                    Number::Integer(scale) => Number::Integer(value.saturating_mul(scale)),
                    Number::Float(scale) => Number::Float(value as f64 * scale),
                })
            }
            Self::Int { lo, hi, .. } => Err(format!("{lo} to {hi} is not a range of integers")),
            Self::Ramp { step: Count(0), .. } => Err("a ramp needs a step above 0".to_owned()),
            Self::Ramp { step: Count(step), seed: Count(seed) } => {
                let step = i128::from(step);
                let jitter = i128::from(splitmix64(seed.wrapping_add(index))) % step;
                element.encode(Number::Integer(i128::from(index) * step + jitter))
            }
        }
    }
}
