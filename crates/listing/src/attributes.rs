//! What the words in the payload of an attribute mean.

use cubin::raw::names::ATTRIBUTES;

/// A part of a payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Byte,
    Half,
    Word,
    /// A word with the index of a symbol.
    Symbol,
    /// A word with an offset in the code of the function that the section describes.
    Offset,
}

impl Field {
    pub fn bytes(self) -> usize {
        match self {
            Self::Byte => 1,
            Self::Half => 2,
            Self::Word | Self::Symbol | Self::Offset => 4,
        }
    }
}

/// How a payload is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// These fields, then bytes.
    Once(&'static [Field]),
    /// Any number of entries with these fields.
    Entries(&'static [Field]),
    /// For each indirect branch: its offset, a word, the number of targets, and their offsets.
    Branches,
    /// Pairs of words. When the first is 1, the second is the offset of a spill or a reload.
    Annotations,
}

pub fn layout(id: u8) -> Layout {
    use Field::{Byte, Half, Offset, Symbol, Word};
    use Layout::{Entries, Once};
    match ATTRIBUTES.name(id.into()).unwrap_or_default() {
        "REGCOUNT" | "FRAME_SIZE" | "MIN_STACK_SIZE" | "MAX_STACK_SIZE" => Once(&[Symbol, Word]),
        "PARAM_CBANK" => Once(&[Symbol, Half, Half]),
        "KPARAM_INFO" | "KPARAM_INFO_V2" => Once(&[Word, Half, Half]),
        "MAX_THREADS" | "REQNTID" | "CTA_PER_CLUSTER" => Once(&[Word, Word, Word]),
        "CUDA_API_VERSION" | "SW_WAR" | "CRS_STACK_SIZE" | "MAX_CLUSTER_RANK" | "LANGUAGE" => {
            Once(&[Word])
        }
        "EXTERNS" => Entries(&[Symbol]),
        "COOP_GROUP_MASK_REGIDS" => Entries(&[Word]),
        "UNUSED_LOAD_BYTE_OFFSET" => Entries(&[Offset, Word]),
        "ATOM16_EMUL_INSTR_REG_MAP" | "INSTR_REG_MAP" => Entries(&[Offset, Half, Half]),
        "MBARRIER_INSTR_OFFSETS" => Entries(&[Offset, Word, Word, Half, Byte, Byte]),
        "INDIRECT_BRANCH_TARGETS" => Layout::Branches,
        "ANNOTATIONS" => Layout::Annotations,
        "SYSCALL_OFFSETS" | "STACK_CANARY_TRAP_OFFSETS" | "LOCAL_CTA_ASYNC_STORE_OFFSETS" => {
            Entries(&[Offset])
        }
        name if name.ends_with("_INSTR_OFFSETS") => Entries(&[Offset]),
        _ => Once(&[]),
    }
}

/// One entry of [`Layout::Branches`].
pub struct Branch {
    pub offset: u32,
    pub flags: u32,
    pub targets: Vec<u32>,
}

/// The entries of [`Layout::Branches`], unless the last is cut short.
pub fn branches(mut words: &[u32]) -> Option<Vec<Branch>> {
    let mut branches = Vec::new();
    while let Some((&[offset, flags, count], rest)) = words.split_first_chunk() {
        let targets;
        (targets, words) = rest.split_at_checked(count as usize)?;
        branches.push(Branch { offset, flags, targets: targets.to_vec() });
    }
    words.is_empty().then_some(branches)
}
