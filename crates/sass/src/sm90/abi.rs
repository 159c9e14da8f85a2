//! What the hardware and the driver fix on sm_90: limits, constant banks and the layout of bank 0.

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
pub const MAX_THREADS_PER_SM: u32 = 2048;
pub const MAX_BLOCKS_PER_SM: u32 = 32;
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

/// Whether the driver supplies this function. Those overwrite no register past the arguments'.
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

/// Shared variables start after this many bytes.
pub const RESERVED_SHARED_BYTES: u32 = 0x400;
/// A shared address holds the block's rank in its cluster from this bit up.
pub const SHARED_RANK_SHIFT: u32 = 24;
/// The most shared memory that a kernel may declare statically.
pub const MAX_STATIC_SHARED_BYTES: u32 = 48 * 1024;
/// The shared memory of one multiprocessor.
pub const SHARED_BYTES_PER_SM: u32 = 228 * 1024;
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
/// In bank 0: `%envreg0` to `%envreg31`.
pub const ENV_REGISTERS: u16 = 0x40;
/// In bank 0: the 64-bit generic address of [`USER_BANK`].
pub const CONSTANT_BASE: u16 = 0xd0;
/// In bank 0: `%nsmid`.
pub const NSMID: u16 = 0x10c;
/// In bank 0: what `SR_SMEMSZ` counts beyond `%total_smem_size`.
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
/// In bank 0: the 64-bit `%current_graph_exec`.
pub const CURRENT_GRAPH_EXEC: u16 = 0x190;
/// In bank 0: the 64-bit generic address of the parameters.
pub const PARAMETER_ADDRESS: u16 = 0x198;
/// In bank 0: the 64-bit generic address at which the parameters end.
pub const PARAMETER_END: u16 = 0x1a0;
/// In bank 0: the 64-bit descriptor that global and generic accesses name.
pub const GLOBAL_DESCRIPTOR: u16 = 0x208;
/// In bank 0: the kernel's parameters. Their alignment counts from the start of the bank.
pub const PARAMETER_BASE: u16 = 0x210;

/// What differs before Hopper, where bank 0 has no clusters and shared memory starts at 0.
pub mod before_hopper {
    /// In bank 0: the 64-bit generic address of shared memory.
    pub const SHARED_BASE: u16 = 0x18;
    /// In bank 0: the 64-bit generic address of the bank itself.
    pub const DRIVER_BANK_BASE: u16 = 0x40;
    pub const CONSTANT_BASE: u16 = 0x50;
    pub const ENV_REGISTERS: u16 = 0x88;
    /// Turing has no descriptors.
    pub const GLOBAL_DESCRIPTOR: u16 = 0x118;
    pub const TURING_GRAPH_EXEC: u16 = 0x120;
    pub const CURRENT_GRAPH_EXEC: u16 = 0x130;
    /// In bank 0: the size of the bank.
    pub const BANK_SIZE: u16 = 0x12c;
    pub const TURING_BANK_SIZE: u16 = 0x114;
    pub const PARAMETER_BASE: u16 = 0x160;
    /// More than this, and ptxas puts the parameters elsewhere.
    pub const MAX_PARAMETER_BYTES: u32 = 4096;
}
