//! Launch files: a [`Plan`] as JSON.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::element::Count;
use crate::fill::Fill;
use crate::tensor_map::TensorMapSpec;
use crate::{Argument, Buffer, Element, Plan, ReadFile, Result, Signature, Tolerance, npy};

/// Which of two plans to take from a file that has both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    Small,
    Large,
}

/// Other keys at this level are the author's own notes.
#[derive(Deserialize)]
#[serde(expecting = "an object with \"buffers\" and \"launches\"")]
struct PlanSpec {
    buffers: Option<Entries<BufferSpec>>,
    launches: Option<Vec<CallSpec>>,
    small: Option<Box<PlanSpec>>,
    large: Option<Box<PlanSpec>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a buffer, such as {\"dtype\": \"f32\", \"count\": 8}")]
struct BufferSpec {
    dtype: Option<Element>,
    count: Option<Count>,
    fill: Option<Fill>,
    npy: Option<String>,
    #[serde(default)]
    output: bool,
    #[serde(default)]
    symbol: bool,
    #[serde(default)]
    unordered: bool,
    /// NaNs need no notice: their payloads are never compared.
    #[serde(rename = "nan")]
    _nan: Option<bool>,
    tolerance: Option<Tolerance>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a launch, such as {\"block\": 32, \"args\": []}")]
struct CallSpec {
    kernel: Option<String>,
    grid: Option<Dimensions>,
    block: Option<Dimensions>,
    shared: Option<Count>,
    cluster: Option<Dimensions>,
    #[serde(default)]
    args: Vec<ArgumentSpec>,
}

enum ArgumentSpec {
    Scalar(Vec<u8>),
    Buffer(String),
    Struct(Vec<ArgumentSpec>),
    TensorMap(TensorMapSpec),
}

/// A number, or a list of them.
struct Dimensions(Vec<u32>);

/// An object's entries, in the order of the file.
struct Entries<T>(Vec<(String, T)>);

/// Reads a `T` whose shape no derived reader has.
struct Reader<T>(PhantomData<T>);

type Read<T, E> = std::result::Result<T, E>;

impl<'de, T: Deserialize<'de>> Visitor<'de> for Reader<Entries<T>> {
    type Value = Entries<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with an entry for each name")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Read<Entries<T>, A::Error> {
        let mut entries: Vec<(String, T)> = Vec::new();
        while let Some(name) = map.next_key::<String>()? {
            if entries.iter().any(|(earlier, _)| *earlier == name) {
                return Err(de::Error::custom(format!("{name:?} is defined twice")));
            }
            entries.push((name, map.next_value()?));
        }
        Ok(Entries(entries))
    }
}

impl<'de> Visitor<'de> for Reader<ArgumentSpec> {
    type Value = ArgumentSpec;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an argument, such as {\"i32\": 5} or {\"buffer\": \"x\"}")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Read<ArgumentSpec, A::Error> {
        let not_one_key = || de::Error::custom("an argument has exactly one key");
        let argument = match map.next_key::<String>()?.ok_or_else(not_one_key)?.as_str() {
            "buffer" => ArgumentSpec::Buffer(map.next_value()?),
            "struct" => ArgumentSpec::Struct(map.next_value()?),
            "tensormap" => ArgumentSpec::TensorMap(map.next_value()?),
            name => {
                let element: Element = name.parse().map_err(de::Error::custom)?;
                let bits = element.encode(map.next_value()?).map_err(de::Error::custom)?;
                ArgumentSpec::Scalar(bits.to_le_bytes()[..element.bytes()].to_vec())
            }
        };
        map.next_key::<IgnoredAny>()?.map_or(Ok(argument), |_| Err(not_one_key()))
    }
}

impl<'de> Deserialize<'de> for Dimensions {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Read<Self, D::Error> {
        let lengths = match serde_json::Value::deserialize(from)? {
            serde_json::Value::Array(lengths) => lengths,
            length => vec![length],
        };
        let narrow = |length| Count::deserialize(length).map(Count::narrow);
        lengths.into_iter().map(narrow).collect::<Read<_, _>>().map(Self).map_err(de::Error::custom)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Entries<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Read<Self, D::Error> {
        from.deserialize_map(Reader::<Self>(PhantomData))
    }
}

impl<'de> Deserialize<'de> for ArgumentSpec {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Read<Self, D::Error> {
        from.deserialize_map(Reader::<Self>(PhantomData))
    }
}

impl BufferSpec {
    fn build(self, name: &str, read: ReadFile<'_>) -> Result<Buffer> {
        let buffer = match (self.npy, self.dtype, self.count, self.fill) {
            (Some(path), None, None, None) => npy::load(name, &path, read)?,
            (Some(_), ..) => return Err("\"npy\" gives the dtype, count and fill".to_owned()),
            (None, Some(element), Some(Count(count)), fill) => {
                Buffer::new(name, element, fill.unwrap_or(Fill::ZERO).generate(element, count)?)
            }
            (None, ..) => return Err("it needs \"dtype\" and \"count\", or \"npy\"".to_owned()),
        };
        let Self { output, symbol, unordered, tolerance, .. } = self;
        Ok(Buffer { output, symbol, unordered, tolerance, ..buffer })
    }
}

impl ArgumentSpec {
    fn build(self, buffers: &[Buffer]) -> Result<Argument> {
        let find = |name: &str| {
            let index = buffers.iter().position(|buffer| buffer.name == name);
            index.ok_or_else(|| format!("\"buffers\" has no {name:?}"))
        };
        match self {
            Self::Scalar(bytes) => Ok(Argument::Scalar(bytes)),
            Self::Buffer(name) => find(&name).map(Argument::Buffer),
            Self::TensorMap(spec) => {
                let index = find(&spec.buffer)?;
                Ok(Argument::TensorMap(index, spec.build(&buffers[index])?))
            }
            Self::Struct(fields) => Self::build_all(fields, buffers).map(Argument::Struct),
        }
    }

    fn build_all(specs: Vec<Self>, buffers: &[Buffer]) -> Result<Vec<Argument>> {
        specs.into_iter().map(|spec| spec.build(buffers)).collect()
    }
}

impl CallSpec {
    fn add_to(self, plan: &mut Plan, kernels: &[Signature]) -> Result {
        let kernel = Signature::find(kernels, self.kernel.as_deref())?;
        let args = ArgumentSpec::build_all(self.args, &plan.buffers)?;
        let shapes =
            [&self.grid, &self.block, &self.cluster].map(|shape| shape.as_ref().map(|s| &s.0[..]));
        plan.push_call(kernel, shapes, self.shared.map_or(0, Count::narrow), args)
    }
}

/// The file as UTF-8. Windows tools write a byte order mark, and some write UTF-16.
fn text(bytes: &[u8]) -> Result<String> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = rest.as_chunks().0.iter().map(|&pair| unit(pair)).collect();
        String::from_utf16(&units).map_err(|_| "it is not valid UTF-16".to_owned())
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => Ok(String::from_utf8_lossy(rest).into_owned()),
    }
}

/// Puts quotes around the `NaN` and `Infinity` that Python writes, and that JSON lacks.
fn quote_non_finite(json: &str) -> String {
    let (mut quoted, mut rest) = (String::with_capacity(json.len()), json);
    let (mut in_string, mut is_escaped) = (false, false);
    while let Some(first) = rest.chars().next() {
        let mut words = ["NaN", "Infinity", "-Infinity"].into_iter();
        if let Some(word) = words.find(|word| !in_string && rest.starts_with(word)) {
            quoted.extend(["\"", word, "\""]);
            rest = &rest[word.len()..];
            continue;
        }
        in_string ^= first == '"' && !is_escaped;
        is_escaped = first == '\\' && !is_escaped;
        quoted.push(first);
        rest = &rest[first.len_utf8()..];
    }
    quoted
}

fn complaint(error: serde_json::Error) -> String {
    let advice = " (JSON has no comments or trailing commas)";
    format!("{error}{}", if error.is_syntax() { advice } else { "" })
}

impl Plan {
    /// Reads a launch file for a module that has these kernels.
    pub fn from_json(
        json: &[u8],
        size: Option<Size>,
        kernels: &[Signature],
        read: ReadFile<'_>,
    ) -> Result<Self> {
        let spec: PlanSpec =
            serde_json::from_str(&quote_non_finite(&text(json)?)).map_err(complaint)?;
        let spec = match (size, spec.launches.is_some()) {
            (None, true) => spec,
            (None, false) => *spec.small.ok_or("it has no \"launches\"")?,
            (Some(Size::Small), _) => *spec.small.ok_or("it has no \"small\" size")?,
            (Some(Size::Large), _) => *spec.large.ok_or("it has no \"large\" size")?,
        };
        let mut plan = Self::default();
        for (name, buffer) in spec.buffers.map_or(Vec::new(), |entries| entries.0) {
            Buffer::check_name(&name)?;
            plan.buffers
                .push(buffer.build(&name, read).map_err(|e| format!("buffer {name}: {e}"))?);
        }
        let calls = spec.launches.filter(|calls| !calls.is_empty());
        for (number, call) in (1..).zip(calls.ok_or("it has no \"launches\"")?) {
            call.add_to(&mut plan, kernels).map_err(|e| format!("launch {number}: {e}"))?;
        }
        Ok(plan)
    }
}
