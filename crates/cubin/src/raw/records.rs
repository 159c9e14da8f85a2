//! Splits `.nv.info` and `.nv.compat` sections into their records.

use crate::format::record;
use crate::{Error, refuse};

/// One attribute. [`names`](super::names) has the name for its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    pub id: u8,
    pub value: Value<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    Flag,
    Byte(u8),
    Half(u16),
    Sized(&'a [u8]),
}

impl Record<'_> {
    /// The whole 32-bit words of the value. A byte or a half is one word, and a flag is none.
    pub fn words(&self) -> Vec<u32> {
        match self.value {
            Value::Flag => Vec::new(),
            Value::Byte(value) => vec![value.into()],
            Value::Half(value) => vec![value.into()],
            Value::Sized(bytes) => {
                bytes.as_chunks().0.iter().map(|w| u32::from_le_bytes(*w)).collect()
            }
        }
    }
}

pub fn records(mut bytes: &[u8]) -> Result<Vec<Record<'_>>, Error> {
    let mut records = Vec::new();
    while let Some((&[format, id, low, high], rest)) = bytes.split_first_chunk() {
        let half = u16::from_le_bytes([low, high]);
        bytes = rest;
        let value = match format {
            record::FLAG => Value::Flag,
            record::BYTE => Value::Byte(low),
            record::HALF => Value::Half(half),
            record::SIZED => {
                let Some((payload, rest)) = bytes.split_at_checked(half.into()) else {
                    refuse!("attribute {id:#x} runs past the end of its section");
                };
                bytes = rest;
                Value::Sized(payload)
            }
            _ => refuse!("attribute {id:#x} has the unknown format {format}"),
        };
        records.push(Record { id, value });
    }
    if !bytes.is_empty() {
        refuse!("the last attribute is cut short");
    }
    Ok(records)
}
