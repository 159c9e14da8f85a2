//! The numbers that NVIDIA adds to ELF, as seen in the output of ptxas 13.0.

use crate::CodeField;

pub const MACHINE: u16 = 190;
pub const OS_ABI: u8 = 0x41;
pub const ABI_VERSION: u8 = 8;
/// Cubins for chips before this one differ in their sections and records.
pub const SM: u16 = 90;
pub const CUDA_VERSION: u32 = 130;

pub const SHT_INFO: u32 = 0x7000_0000;
pub const SHT_CALL_GRAPH: u32 = 0x7000_0001;
pub const SHT_PROTOTYPES: u32 = 0x7000_0002;
pub const SHT_GLOBAL: u32 = 0x7000_0007;
pub const SHT_GLOBAL_INIT: u32 = 0x7000_0008;
pub const SHT_SHARED: u32 = 0x7000_000a;
pub const SHT_RELOCATION_ACTIONS: u32 = 0x7000_000b;
/// Plus the bank's number.
pub const SHT_CONSTANT: u32 = 0x7000_0064;
pub const SHT_COMPAT: u32 = 0x7000_0086;
/// In an object, the kinds for global, local, shared and reserved shared memory, which like NOBITS
/// take no room in the file.
pub const SHT_UNSTORED: [u32; 4] = [0x7000_0007, 0x7000_0009, 0x7000_000a, 0x7000_0015];
/// What `.nv.rel.action` holds: the fields of the newest kind of relocation.
pub const RELOCATION_ACTIONS: &[u8] = b"\x73\0\0\0\0\0\0\0\0\0\0\x11\x25\0\x05\x36";
pub const SHF_TOOL_NOTE: u32 = 0x200_0000;
pub const SHF_CUDA_NOTE: u32 = 0x100_0000;

pub const NOTE_OWNER: &[u8; 12] = b"NVIDIA Corp\0";
pub const NOTE_TOOL: u32 = 2000;
pub const NOTE_CUDA: u32 = 1000;

/// The type of a variable's symbol in an object.
pub const STT_VARIABLE: u8 = 13;
/// An object's name for the size of the linked program's constant bank 3.
pub const CONSTANT_SIZE_SYMBOL: &str = ".nv.ptx.const0.size";

pub const STO_GLOBAL: u8 = 0x20;
pub const STO_SHARED: u8 = 0x40;
pub const STO_CONSTANT: u8 = 0x80;
pub const STO_MANAGED: u8 = 0x04;
pub const STO_ENTRY: u8 = 0x10;
pub const STO_RESERVED_SHARED: u8 = 0xa0;

pub const R_ADDRESS_32: u32 = 1;
pub const R_ADDRESS: u32 = 2;
/// A call's target, where it is in one piece.
pub const R_CALL_BEFORE_HOPPER: u32 = 0x3a;
pub const R_GENERIC_ADDRESS: u32 = 4;
pub const R_KERNEL_HANDLE: u32 = 0x23;
pub const R_CODE: [(CodeField, u32); 7] = [
    (CodeField::Low32, 0x38),
    (CodeField::High32, 0x39),
    (CodeField::Call, 0x4b),
    (CodeField::Offset32, 0x37),
    (CodeField::Offset16, 0x3b),
    (CodeField::HandleLow, 0x3e),
    (CodeField::HandleHigh, 0x3f),
];

/// The formats of a record.
pub mod record {
    pub const FLAG: u8 = 1;
    pub const BYTE: u8 = 2;
    pub const HALF: u8 = 3;
    pub const SIZED: u8 = 4;
}

/// Record ids in `.nv.info` sections.
pub mod attribute {
    pub const MAX_THREADS: u8 = 0x05;
    pub const PARAM_BANK: u8 = 0x0a;
    pub const EXTERNS: u8 = 0x0f;
    pub const REQUIRED_THREADS: u8 = 0x10;
    pub const FRAME_SIZE: u8 = 0x11;
    pub const MIN_STACK_SIZE: u8 = 0x12;
    pub const PARAM: u8 = 0x17;
    pub const PARAM_BYTES: u8 = 0x19;
    pub const MAX_REGISTERS: u8 = 0x1b;
    pub const EXIT_OFFSETS: u8 = 0x1c;
    pub const CALL_STACK_SIZE: u8 = 0x1e;
    pub const MAX_STACK_SIZE: u8 = 0x23;
    pub const REGISTERS: u8 = 0x2f;
    pub const INDIRECT_BRANCHES: u8 = 0x34;
    pub const AMPERE_WORKAROUND: u8 = 0x35;
    pub const SOFTWARE_WORKAROUNDS: u8 = 0x36;
    pub const CUDA_VERSION: u8 = 0x37;
    pub const CLUSTER_SHAPE: u8 = 0x3d;
    pub const MBARRIERS: u8 = 0x38;
    pub const REGISTER_TRADES: u8 = 0x54;
    pub const EXPLICIT_CLUSTER: u8 = 0x3e;
    pub const MAX_CLUSTER_RANK: u8 = 0x3f;
    pub const RESERVED_SHARED_USED: u8 = 0x41;
    pub const LARGE_PARAM: u8 = 0x45;
    pub const BARRIERS: u8 = 0x4c;
    pub const SPARSE_MMA_MASK: u8 = 0x50;
    pub const ANNOTATIONS: u8 = 0x55;
    /// The kind of annotation that marks a spill or a refill.
    pub const SPILL_ANNOTATION: u32 = 1;
    pub const BLOCKS_ARE_CLUSTERS: u8 = 0x5b;
    pub const ISA_VERSION: u8 = 0x5f;
}

/// Record ids in `.nv.compat`.
pub mod compat {
    pub const ISA_CLASS: u8 = 2;
    pub const TENSOR_MAP: u8 = 3;
    pub const TCGEN05: u8 = 5;
    pub const OPPORTUNISTIC_FINALIZATION: u8 = 6;
    pub const ISA_VERSION: u8 = 7;
    pub const ACCELERATED_TARGET: u8 = 9;
    pub const FAST_FINALIZATION: u8 = 11;
}
