//! Attribute records: what `.nv.info` and `.nv.compat` sections hold.
//!
//! A record is a format byte, an id byte, then a 16-bit value or the length of a payload.

use crate::format::record::{BYTE, FLAG, HALF, SIZED};
use crate::format::{CUDA_VERSION, attribute, compat};
use crate::raw::{Record, Value};
use crate::{
    Error, Function, IndirectBranch, Kernel, MAX_SMALL_PARAM_BYTES, Param, Target, refuse,
};

const ISA_VERSION: u16 = 0x101;
const MAX_RECORD_WORDS: usize = u16::MAX as usize / 4;
const MAX_PARAM_BYTES: u32 = 32_764;
const PARAM_SIZE_SHIFT: u32 = 18;
const PARAM_IN_BANK: u32 = 0x1f000;
const UNKNOWN_COUNT: u16 = u16::MAX;
const NO_REGISTER_CAP: u32 = 255;

/// A section's records, as they are written.
#[derive(Default)]
pub struct Records(pub Vec<u8>);

impl Records {
    fn head(&mut self, format: u8, id: u8, value: u16) {
        self.0.extend([format, id]);
        self.0.extend(value.to_le_bytes());
    }

    pub fn push(&mut self, Record { id, value }: Record) {
        match value {
            Value::Flag => self.head(FLAG, id, 0),
            Value::Byte(value) => self.head(BYTE, id, value.into()),
            Value::Half(value) => self.head(HALF, id, value),
            Value::Sized(bytes) => {
                self.head(SIZED, id, bytes.len() as u16);
                self.0.extend(bytes);
            }
        }
    }

    pub fn words(&mut self, id: u8, words: &[u32]) {
        self.head(SIZED, id, 4 * words.len() as u16);
        self.0.extend(words.iter().flat_map(|word| word.to_le_bytes()));
    }

    /// As many records as the words need, which may be none.
    pub fn list(&mut self, id: u8, words: &[u32]) {
        words.chunks(MAX_RECORD_WORDS).for_each(|words| self.words(id, words));
    }

    fn spills(&mut self, offsets: &[u32]) {
        for offsets in offsets.chunks(MAX_RECORD_WORDS / 2) {
            let pairs = offsets.iter().flat_map(|&offset| [attribute::SPILL_ANNOTATION, offset]);
            self.words(attribute::ANNOTATIONS, &Vec::from_iter(pairs));
        }
    }

    fn optional(&mut self, id: u8, words: Option<[u32; 3]>) {
        if let Some(words) = words {
            self.words(id, &words);
        }
    }

    pub fn isa_version(&mut self, target: Target) {
        let version = if target.is_before_hopper() { 0 } else { ISA_VERSION };
        self.head(HALF, attribute::ISA_VERSION, version);
    }

    fn sparse_products(&mut self, target: Target, uses: crate::Uses) {
        if !target.is_before_hopper() {
            self.head(HALF, attribute::SPARSE_MMA_MASK, uses.sparse_products);
        }
    }

    /// What ptxas declares of every routine for the chip.
    fn workarounds(&mut self, target: Target) {
        match target {
            Target::Sm75 => self.words(attribute::SOFTWARE_WORKAROUNDS, &[1]),
            Target::Sm80 | Target::Sm86 => self.head(FLAG, attribute::AMPERE_WORKAROUND, 0),
            Target::Sm89 => {}
            Target::Sm90 | Target::Sm90a => self.words(attribute::SOFTWARE_WORKAROUNDS, &[8]),
        }
    }
}

pub fn compat_records(module: &crate::Module) -> Vec<u8> {
    let has = |feature: fn(&crate::Uses) -> bool| {
        module.kernels.iter().any(|kernel| feature(&kernel.uses))
            || module.functions.iter().any(|function| feature(&function.uses))
    };
    let isa_class = match has(|it| it.warpgroup_products) {
        true => 4,
        false => 1 + u16::from(has(|it| it.bulk_copies || it.tensor_maps || it.textures)),
    };
    let mut out = Records::default();
    out.head(BYTE, compat::ACCELERATED_TARGET, u16::from(module.target == Target::Sm90a));
    out.head(BYTE, compat::ISA_CLASS, isa_class);
    out.head(BYTE, compat::TCGEN05, 5);
    out.head(HALF, compat::ISA_VERSION, ISA_VERSION);
    out.head(BYTE, compat::TENSOR_MAP, has(|it| it.tensor_maps).into());
    out.head(BYTE, compat::OPPORTUNISTIC_FINALIZATION, 1);
    out.words(compat::FAST_FINALIZATION, &[0, 0]);
    out.0
}

pub fn function_records(target: Target, function: &Function, externs: &[u32]) -> Vec<u8> {
    let mut out = Records::default();
    out.words(attribute::CUDA_VERSION, &[CUDA_VERSION]);
    out.sparse_products(target, function.uses);
    if function.barriers > 0 {
        out.head(BYTE, attribute::BARRIERS, function.barriers as u16);
    }
    out.list(attribute::EXTERNS, externs);
    out.isa_version(target);
    out.spills(&function.spill_offsets);
    out.list(attribute::EXIT_OFFSETS, &function.exit_offsets);
    out.workarounds(target);
    out.0
}

/// `bank_symbol` is the section symbol of the kernel's constant bank 0.
pub fn kernel_records(
    target: Target,
    kernel: &Kernel,
    bank_symbol: u32,
    externs: &[u32],
) -> Result<Vec<u8>, Error> {
    let name = &kernel.name;
    let param_bytes = kernel.param_bytes();
    if param_bytes > MAX_PARAM_BYTES || kernel.params.len() > MAX_PARAM_BYTES as usize {
        refuse!("kernel '{name}' has {param_bytes} bytes of parameters; the limit is 32764");
    }
    let mut out = Records::default();
    out.words(attribute::CUDA_VERSION, &[CUDA_VERSION]);
    for (ordinal, param) in kernel.params.iter().enumerate().rev() {
        let place = param.offset << 16 | ordinal as u32;
        if param_bytes > MAX_SMALL_PARAM_BYTES {
            out.words(attribute::LARGE_PARAM, &[0, place, param.size]);
        } else {
            let size = param.size << PARAM_SIZE_SHIFT | PARAM_IN_BANK;
            out.words(attribute::PARAM, &[0, place, size]);
        }
    }
    if kernel.blocks_are_clusters {
        out.head(FLAG, attribute::BLOCKS_ARE_CLUSTERS, 0);
    }
    if kernel.explicit_cluster {
        out.head(FLAG, attribute::EXPLICIT_CLUSTER, 0);
    }
    out.optional(attribute::CLUSTER_SHAPE, kernel.cluster_shape);
    if let Some(rank) = kernel.max_cluster_rank {
        out.words(attribute::MAX_CLUSTER_RANK, &[rank]);
    }
    out.sparse_products(target, kernel.uses);
    if kernel.uses.register_trades {
        out.head(FLAG, attribute::REGISTER_TRADES, 0);
    }
    if kernel.uses.mbarriers {
        out.head(HALF, attribute::MBARRIERS, UNKNOWN_COUNT);
    }
    let cap = kernel.max_registers.map_or(NO_REGISTER_CAP, |cap| cap.min(NO_REGISTER_CAP));
    out.head(HALF, attribute::MAX_REGISTERS, cap as u16);
    match kernel.barriers {
        0 => {}
        count @ 1..=16 => out.head(BYTE, attribute::BARRIERS, count as u16),
        count => refuse!("kernel '{name}' uses {count} barriers; the limit is 16"),
    }
    out.list(attribute::EXTERNS, externs);
    out.isa_version(target);
    out.spills(&kernel.spill_offsets);
    out.list(attribute::EXIT_OFFSETS, &kernel.exit_offsets);
    indirect_branch_records(kernel, &mut out)?;
    out.optional(attribute::MAX_THREADS, kernel.max_threads);
    out.optional(attribute::REQUIRED_THREADS, kernel.required_threads);
    if !kernel.params.is_empty() {
        out.head(HALF, attribute::PARAM_BYTES, param_bytes as u16);
        let base = u32::from(target.param_base(param_bytes));
        out.words(attribute::PARAM_BANK, &[bank_symbol, param_bytes << 16 | base]);
    }
    out.workarounds(target);
    Ok(out.0)
}

fn indirect_branch_records(kernel: &Kernel, out: &mut Records) -> Result<(), Error> {
    let mut words = Vec::new();
    for branch in &kernel.indirect_branches {
        let count = branch.targets.len();
        if count + 3 > MAX_RECORD_WORDS {
            refuse!("a branch in '{}' has {count} targets; the limit is 16380", kernel.name);
        }
        if words.len() + count + 3 > MAX_RECORD_WORDS {
            out.words(attribute::INDIRECT_BRANCHES, &words);
            words.clear();
        }
        words.extend([branch.offset, 0, count as u32]);
        words.extend(&branch.targets);
    }
    if !words.is_empty() {
        out.words(attribute::INDIRECT_BRANCHES, &words);
    }
    Ok(())
}

/// Fills in what a kernel's own `.nv.info` section says.
pub fn apply_kernel_records(records: &[Record], kernel: &mut Kernel) -> Result<(), Error> {
    let mut params = Vec::new();
    for record in records {
        let (id, words) = (record.id, record.words());
        match (id, words.as_slice()) {
            (attribute::PARAM | attribute::LARGE_PARAM, &[_, place, size]) => {
                let small = id == attribute::PARAM;
                let size = if small { size >> PARAM_SIZE_SHIFT } else { size & 0xffff };
                params.push((place & 0xffff, Param { offset: place >> 16, size }));
            }
            (attribute::MAX_THREADS, &[x, y, z]) => kernel.max_threads = Some([x, y, z]),
            (attribute::REQUIRED_THREADS, &[x, y, z]) => kernel.required_threads = Some([x, y, z]),
            (attribute::CLUSTER_SHAPE, &[x, y, z]) => kernel.cluster_shape = Some([x, y, z]),
            (attribute::BLOCKS_ARE_CLUSTERS, _) => kernel.blocks_are_clusters = true,
            (attribute::EXPLICIT_CLUSTER, _) => kernel.explicit_cluster = true,
            (attribute::MAX_CLUSTER_RANK, &[rank]) => kernel.max_cluster_rank = Some(rank),
            (attribute::MAX_REGISTERS, &[cap]) if cap < NO_REGISTER_CAP => {
                kernel.max_registers = Some(cap);
            }
            (attribute::BARRIERS, &[count]) => kernel.barriers = count,
            (attribute::EXIT_OFFSETS, offsets) => kernel.exit_offsets.extend(offsets),
            (attribute::INDIRECT_BRANCHES, mut rest) => {
                while let Some((&[offset, _, count], tail)) = rest.split_first_chunk() {
                    let Some((targets, tail)) = tail.split_at_checked(count as usize) else {
                        refuse!("the branch targets of '{}' are cut short", kernel.name);
                    };
                    let targets = targets.to_vec();
                    kernel.indirect_branches.push(IndirectBranch { offset, targets });
                    rest = tail;
                }
            }
            _ => {}
        }
    }
    params.sort_by_key(|&(ordinal, _)| ordinal);
    kernel.params = params.into_iter().map(|(_, param)| param).collect();
    Ok(())
}
