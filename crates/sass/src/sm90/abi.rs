//! What the hardware and the driver fix: limits, constant banks and the layout of bank 0.
//!
//! What differs between the chips that code is made for is in [`Platform`].

use crate::Chip;

/// The size of every instruction.
pub const INSTRUCTION_BYTES: u32 = 16;
/// Threads in a warp.
pub const WARP_SIZE: u32 = 32;
/// The most general registers that a kernel may declare.
pub const MAX_REGISTERS: u32 = 255;
/// A kernel declares this many registers beyond those that it names.
pub const RESERVED_REGISTERS: u32 = 2;
/// A thread's registers are allotted in multiples of this.
pub const REGISTER_GRANULE: u32 = 8;
/// The 32-bit registers of one multiprocessor.
pub const REGISTERS_PER_SM: u32 = 65_536;
pub const MAX_THREADS_PER_BLOCK: u32 = 1024;
/// UR0 to UR62.
pub const UNIFORM_REGISTERS: u8 = 63;
/// ptxas leaves the uniform registers below this one alone.
pub const FIRST_UNIFORM_REGISTER: u8 = 4;
/// P0 to P6, and as many uniform predicates.
pub const PREDICATES: u8 = 7;
/// B0 to B15.
pub const CONVERGENCE_BARRIERS: u8 = 16;
/// The barriers that `BAR` can name.
pub const BLOCK_BARRIERS: u8 = 16;
pub const SCOREBOARDS: u8 = 6;
/// The register that holds the stack pointer.
pub const STACK_REGISTER: u8 = 1;
/// A call's arguments, and its result, start in this register.
pub const FIRST_ARGUMENT: u8 = 4;
/// The registers that arguments may take.
pub const ARGUMENT_WORDS: u8 = 12;
/// The pair in which a caller leaves the address to return to.
pub const RETURN_ADDRESS: u8 = 20;
/// A function leaves the uniform registers from this one alone.
pub const FIRST_PRESERVED_UNIFORM: u8 = 36;
/// A function restores the convergence barriers from this one.
pub const FIRST_PRESERVED_BARRIER: u8 = 6;

/// Whether a function restores this general register, if it writes it.
pub const fn is_preserved(register: u8) -> bool {
    matches!(register, 2 | 16..32) || register >= 32 && register & 4 != 0
}

/// Whether the driver supplies this function.
pub fn is_driver_function(name: &str) -> bool {
    let graph_functions = [
        "Launch",
        "SetConditional",
        "KernelNodeSetEnabled",
        "KernelNodeSetGridDim",
        "KernelNodeSetParam",
        "KernelNodeUpdatesApply",
    ];
    ["vprintf", "vfprintf", "malloc", "free", "__assertfail", "__profile"].contains(&name)
        || name.starts_with("__cuda_syscall")
        || name.strip_prefix("cudaGraph").is_some_and(|rest| graph_functions.contains(&rest))
}

/// On Hopper, shared variables start after this many bytes.
pub const RESERVED_SHARED_BYTES: u32 = 0x400;
/// A shared address holds the block's rank in its cluster from this bit up.
pub const SHARED_RANK_SHIFT: u32 = 24;
/// The most shared memory that a kernel may declare statically.
pub const MAX_STATIC_SHARED_BYTES: u32 = 48 * 1024;
pub const MAX_PARAMETER_BYTES: u32 = 32_764;

/// The bank of launch values and kernel parameters.
pub const DRIVER_BANK: u8 = 0;
/// The bank of a kernel's own tables.
pub const KERNEL_BANK: u8 = 2;
/// The bank of `.const` variables.
pub const USER_BANK: u8 = 3;
/// The bank of the addresses of globals and external functions.
pub const ADDRESS_BANK: u8 = 4;
pub const BANK_BYTES: u32 = 0x1_0000;

/// In bank 0: `%ntid`, x, y and z.
pub const NTID: u16 = 0x00;
/// In bank 0: `%nctaid`, x, y and z.
pub const NCTAID: u16 = 0x0c;
/// In bank 0: the 64-bit generic address of local memory.
pub const LOCAL_BASE: u16 = 0x20;
/// In bank 0: the initial stack pointer.
pub const STACK_POINTER: u16 = 0x28;
/// In bank 0: `%dynamic_smem_size`.
pub const DYNAMIC_SHARED_SIZE: u16 = 0x2c;
/// In bank 0: the 64-bit `%gridid`.
pub const GRID_ID: u16 = 0x30;
/// In bank 0: `%nsmid`.
pub const NSMID: u16 = 0x10c;
/// In bank 0, after Turing: what `SR_SMEMSZ` counts beyond `%total_smem_size`.
pub const RESERVED_SHARED_SIZE: u16 = 0x114;
/// In bank 0: the limit of `%aggr_smem_size`.
pub const MOST_SHARED_SIZE: u16 = 0x13c;
/// In bank 0: `%is_explicit_cluster`.
pub const IS_EXPLICIT_CLUSTER: u16 = 0x140;
/// In bank 0: `%cluster_nctaid`, x, y and z.
pub const CLUSTER_NCTAID: u16 = 0x144;
/// In bank 0: the f32 factors that take `%ctaid` to `%clusterid`.
pub const CLUSTER_RECIPROCALS: u16 = 0x150;
/// In bank 0: `%nclusterid`, x, y and z.
pub const NCLUSTERID: u16 = 0x15c;
/// In bank 0: `%cluster_nctarank`.
pub const CLUSTER_NCTARANK: u16 = 0x188;
/// In bank 0: the 64-bit generic address of the parameters.
pub const PARAMETER_ADDRESS: u16 = 0x198;
/// In bank 0: the 64-bit generic address at which the parameters end.
pub const PARAMETER_END: u16 = 0x1a0;
/// In Hopper's bank 0: the 64-bit descriptor that global and generic accesses name.
pub const GLOBAL_DESCRIPTOR: u16 = 0x208;
/// In Hopper's bank 0: the kernel's parameters.
pub const PARAMETER_BASE: u16 = 0x210;

/// What bank 0 has before Hopper, in place of the clusters' values and the parameters' addresses.
pub mod before_hopper {
    /// The 64-bit generic address of shared memory.
    pub const SHARED_BASE: u16 = 0x18;
    /// The 64-bit generic address of the bank itself.
    pub const DRIVER_BANK_BASE: u16 = 0x40;
}

/// The facts that differ between chips.
#[derive(Clone, Copy, Debug)]
pub struct Platform {
    pub threads_per_sm: u32,
    pub blocks_per_sm: u32,
    pub shared_bytes_per_sm: u32,
    /// The shared memory that the system takes from each block.
    pub reserved_shared_bytes: u32,
    /// Whether the driver's functions overwrite no register past the arguments'.
    pub has_gentle_driver_calls: bool,
    /// In bank 0: `%envreg0` to `%envreg31`.
    pub env_registers: u16,
    /// In bank 0: the 64-bit generic address of [`USER_BANK`].
    pub constant_base: u16,
    /// In bank 0: the 64-bit `%current_graph_exec`.
    pub current_graph_exec: u16,
    /// In bank 0: the 64-bit descriptor that global and generic accesses name, if they do.
    pub global_descriptor: Option<u16>,
    /// In bank 0, before Hopper: the size of the bank.
    pub bank_size: Option<u16>,
}

impl Platform {
    /// The most shared memory that one block can have.
    pub const fn most_shared_bytes(&self) -> u32 {
        self.shared_bytes_per_sm - self.reserved_shared_bytes
    }
}

const HOPPER: Platform = Platform {
    threads_per_sm: 2048,
    blocks_per_sm: 32,
    shared_bytes_per_sm: 228 << 10,
    reserved_shared_bytes: RESERVED_SHARED_BYTES,
    has_gentle_driver_calls: true,
    env_registers: 0x40,
    constant_base: 0xd0,
    current_graph_exec: 0x190,
    global_descriptor: Some(GLOBAL_DESCRIPTOR),
    bank_size: None,
};
const SM_80: Platform = Platform {
    shared_bytes_per_sm: 164 << 10,
    env_registers: 0x88,
    constant_base: 0x50,
    current_graph_exec: 0x130,
    global_descriptor: Some(0x118),
    bank_size: Some(0x12c),
    ..HOPPER
};
const SM_86: Platform =
    Platform { threads_per_sm: 1536, blocks_per_sm: 16, shared_bytes_per_sm: 100 << 10, ..SM_80 };
const SM_89: Platform = Platform { blocks_per_sm: 24, ..SM_86 };
const TURING: Platform = Platform {
    threads_per_sm: 1024,
    shared_bytes_per_sm: 64 << 10,
    reserved_shared_bytes: 0,
    has_gentle_driver_calls: false,
    current_graph_exec: 0x120,
    global_descriptor: None,
    bank_size: Some(0x114),
    ..SM_86
};

impl Chip {
    /// Blackwell, for which no code is made, gets Hopper's.
    pub const fn platform(self) -> &'static Platform {
        match self {
            Self::Sm75 => &TURING,
            Self::Sm80 => &SM_80,
            Self::Sm86 => &SM_86,
            Self::Sm89 => &SM_89,
            Self::Sm90 | Self::Sm100 | Self::Sm120 => &HOPPER,
        }
    }
}
