//! The buffers of a judge case: their generated contents, and how outputs are compared.

use emu::TensorElement;
use half::{bf16, f16};
use serde_json::Value;

/// Random fills repeat after this many elements.
const PERIOD: u64 = 1_048_573;

/// An element type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Integer { bytes: usize },
    E4m3,
    F16,
    Bf16,
    F32,
    F64,
}

impl Element {
    pub fn named(name: &str) -> Result<Self, String> {
        Ok(match name {
            "i8" | "u8" => Self::Integer { bytes: 1 },
            "i16" | "u16" => Self::Integer { bytes: 2 },
            "i32" | "u32" => Self::Integer { bytes: 4 },
            "i64" | "u64" => Self::Integer { bytes: 8 },
            "e4m3" => Self::E4m3,
            "f16" => Self::F16,
            "bf16" => Self::Bf16,
            "f32" => Self::F32,
            "f64" => Self::F64,
            _ => return Err(format!("the type `{name}` is not supported")),
        })
    }

    fn bytes(self) -> usize {
        match self {
            Self::Integer { bytes } => bytes,
            Self::E4m3 => 1,
            Self::F16 | Self::Bf16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    fn encode(self, value: f64) -> u64 {
        match self {
            Self::Integer { .. } => value as i128 as u64,
            // Fills are exact, and an e4m3 is a half's bits with a bias that is 8 less.
            Self::E4m3 => {
                let half = u64::from(f16::from_f64(value / 256.0).to_bits());
                half >> 8 & 0x80 | half >> 7 & 0x7f
            }
            Self::F16 => f16::from_f32(value as f32).to_bits().into(),
            Self::Bf16 => bf16::from_f32(value as f32).to_bits().into(),
            Self::F32 => (value as f32).to_bits().into(),
            Self::F64 => value.to_bits(),
        }
    }

    fn encode_integer(self, value: i128) -> u64 {
        if let Self::Integer { .. } = self { value as u64 } else { self.encode(value as f64) }
    }

    fn encode_json(self, value: &Value) -> Result<u64, String> {
        integer(value).map(|n| self.encode_integer(n)).or_else(|_| Ok(self.encode(float(value)?)))
    }

    fn decode(self, bits: u64) -> f64 {
        match self {
            Self::Integer { .. } => bits as f64,
            Self::E4m3 if bits & 0x7f == 0x7f => f64::NAN,
            Self::E4m3 => 256.0 * Self::F16.decode((bits & 0x80) << 8 | (bits & 0x7f) << 7),
            Self::F16 => f16::from_bits(bits as u16).to_f64(),
            Self::Bf16 => bf16::from_bits(bits as u16).to_f64(),
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::F64 => f64::from_bits(bits),
        }
    }

    fn pack(self, elements: impl IntoIterator<Item = u64>) -> Vec<u8> {
        elements
            .into_iter()
            .flat_map(|bits| bits.to_le_bytes().into_iter().take(self.bytes()))
            .collect()
    }

    fn unpack(self, bytes: &[u8]) -> Vec<u64> {
        let element =
            |bytes: &[u8]| bytes.iter().rev().fold(0, |all, &byte| all << 8 | u64::from(byte));
        bytes.chunks(self.bytes()).map(element).collect()
    }

    /// A scalar argument's bytes.
    pub fn scalar(self, value: &Value) -> Result<Vec<u8>, String> {
        Ok(self.pack([self.encode_json(value)?]))
    }
}

pub fn integer(value: &Value) -> Result<i128, String> {
    let number = value.as_number().and_then(|number| number.as_i128());
    number.ok_or_else(|| format!("`{value}` is not an integer"))
}

fn float(value: &Value) -> Result<f64, String> {
    value.as_f64().ok_or_else(|| format!("`{value}` is not a number"))
}

fn splitmix64(x: u64) -> u64 {
    let z = x.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

/// A buffer's entry in `case.json`.
pub struct Buffer<'a> {
    spec: &'a Value,
    element: Element,
}

impl<'a> Buffer<'a> {
    pub fn new(spec: &'a Value) -> Result<Self, String> {
        Ok(Self { spec, element: Element::named(spec["dtype"].as_str().unwrap_or(""))? })
    }

    pub fn tensor_element(&self) -> TensorElement {
        match self.element {
            Element::F16 => TensorElement::F16,
            Element::Bf16 => TensorElement::Bf16,
            Element::F32 => TensorElement::F32,
            Element::F64 => TensorElement::F64,
            _ if self.spec["dtype"] == "i32" => TensorElement::S32,
            _ if self.spec["dtype"] == "i64" => TensorElement::S64,
            Element::Integer { bytes: 8 } => TensorElement::U64,
            Element::Integer { bytes: 4 } => TensorElement::U32,
            Element::Integer { bytes: 2 } => TensorElement::U16,
            _ => TensorElement::U8,
        }
    }

    pub fn is(&self, flag: &str) -> bool {
        self.spec[flag] == true
    }

    /// The contents before the first launch.
    pub fn initial(&self) -> Result<Vec<u8>, String> {
        let elements = (0..integer(&self.spec["count"])? as u64).map(|i| self.initial_element(i));
        Ok(self.element.pack(elements.collect::<Result<Vec<_>, _>>()?))
    }

    fn initial_element(&self, index: u64) -> Result<u64, String> {
        let (fill, element) = (&self.spec["fill"], self.element);
        let hash =
            |i: u64| integer(&fill["seed"]).map(|seed| splitmix64(i.wrapping_add(seed as u64)));
        Ok(match fill["kind"].as_str() {
            Some("poison") => u64::MAX,
            Some("const") => element.encode_json(&fill["value"])?,
            Some("bits") => hash(index % PERIOD)?,
            Some("uniform") => {
                let (low, high) = (float(&fill["lo"])?, float(&fill["hi"])?);
                let fraction = (hash(index % PERIOD)? >> 11) as f64 / (1u64 << 53) as f64;
                element.encode(low + (high - low) * fraction)
            }
            Some("int") => {
                let (low, high) = (integer(&fill["lo"])?, integer(&fill["hi"])?);
                let value = low + i128::from(hash(index % PERIOD)?) % (high - low + 1).max(1);
                match &fill["scale"] {
                    Value::Null => element.encode_integer(value),
                    scale if scale.is_f64() => element.encode(value as f64 * float(scale)?),
                    scale => element.encode_integer(value * integer(scale)?),
                }
            }
            Some("ramp") => {
                let step = integer(&fill["step"])?.max(1);
                element.encode_integer(i128::from(index) * step + i128::from(hash(index)?) % step)
            }
            _ => return Err(format!("unknown fill {fill}")),
        })
    }

    /// An output without what may rightly vary: NaN payloads and order.
    pub fn canonical(&self, bytes: &[u8]) -> Vec<u8> {
        let mut elements = self.element.unpack(bytes);
        let poison = u64::MAX >> (64 - 8 * self.element.bytes());
        for bits in &mut elements {
            if self.is("nan") && *bits != poison && self.element.decode(*bits).is_nan() {
                *bits = poison >> 1;
            }
        }
        if self.is("unordered") {
            elements.sort_unstable();
        }
        self.element.pack(elements)
    }

    /// Compares within the buffer's tolerance, or bit for bit if it has none.
    pub fn compare(&self, got: &[u8], want: &[u8]) -> Result<(), String> {
        let (got, want) = (self.element.unpack(got), self.element.unpack(want));
        if got.len() != want.len() {
            return Err(format!("{} elements, not {}", got.len(), want.len()));
        }
        let tolerance = |key| self.spec["tolerance"][key].as_f64().unwrap_or(f64::NAN);
        let (absolute, relative) = (tolerance("abs"), tolerance("rel"));
        let values = |i: usize| (self.element.decode(got[i]), self.element.decode(want[i]));
        let is_close = |(a, b): (f64, f64)| (a - b).abs() / (absolute + relative * b.abs()) <= 1.0;
        let mut wrong = (0..got.len()).filter(|&i| got[i] != want[i] && !is_close(values(i)));
        let Some(i) = wrong.next() else { return Ok(()) };
        let (count, total, (a, b)) = (1 + wrong.count(), got.len(), values(i));
        Err(format!(
            "{count}/{total} wrong, [{i}] is {a} ({:#x}), not {b} ({:#x})",
            got[i], want[i]
        ))
    }
}
