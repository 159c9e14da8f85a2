//! What a cubin says, as plain data with no trace of the ELF container.

/// Past this many bytes, parameters have a wider record, and before Hopper another place.
pub const MAX_SMALL_PARAM_BYTES: u32 = 0x1100;

/// On Hopper, the bytes at the start of shared memory that belong to the system.
pub const RESERVED_SHARED: u32 = 0x400;

/// A whole program, which `cuModuleLoadData` takes, or an object for the linker.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Module {
    pub target: Target,
    /// The number in the PTX's `.target`, if older than the chip's.
    pub ptx_sm: Option<u16>,
    pub kernels: Vec<Kernel>,
    /// Set for an object. Those are written, but not read back.
    pub object: Option<Object>,
    /// Functions kept outside the kernels.
    pub functions: Vec<Function>,
    /// The functions that the driver supplies, such as `vprintf`, or that other objects do.
    pub externs: Vec<String>,
    /// The functions whose addresses are taken, with their prototypes.
    pub pointer_targets: Vec<(Symbol, String)>,
    /// Variables in global and constant memory. Others name them by index in this list.
    pub variables: Vec<Variable>,
    /// Constant bank 4: the driver puts the address of `address_table[i]` at `c[4][8 * i]`.
    pub address_table: Vec<Symbol>,
    pub debug_sections: Vec<DebugSection>,
}

/// A section that only debuggers and profilers read, such as `.debug_line`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DebugSection {
    pub name: String,
    pub bytes: Vec<u8>,
    pub addresses: Vec<DebugAddress>,
    /// The places that hold the start of a debug section, which a linker moves, with its name.
    pub starts: Vec<(u64, &'static str)>,
}

/// Eight bytes of a [`DebugSection`] that hold an address in some code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DebugAddress {
    pub offset: u64,
    /// A position among the kernels, followed by the functions.
    pub routine: usize,
    pub addend: u32,
}

/// What only the linker needs to know.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Object {
    /// The linker checks that all objects agree on these.
    pub prototypes: Vec<(Symbol, String)>,
    /// The externs that are kernels, in order.
    pub extern_kernels: Vec<usize>,
    /// Further names of functions, which are given by index.
    pub aliases: Vec<(String, Linkage, usize)>,
}

/// The chip that the code is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Target {
    Sm75,
    Sm80,
    Sm86,
    Sm89,
    #[default]
    Sm90,
    Sm90a,
}

impl Target {
    pub const ALL: [Self; 6] =
        [Self::Sm75, Self::Sm80, Self::Sm86, Self::Sm89, Self::Sm90, Self::Sm90a];

    pub fn arch(self) -> crate::Arch {
        let features =
            if self == Self::Sm90a { crate::Features::Exact } else { crate::Features::Portable };
        crate::Arch { number: self.number().into(), features }
    }

    pub fn of(arch: crate::Arch) -> Option<Self> {
        Self::ALL.into_iter().find(|target| target.arch() == arch)
    }

    pub const fn is_before_hopper(self) -> bool {
        self.number() < crate::format::SM
    }

    /// Whether warpsmith's code for it has been run on such a GPU.
    pub const fn is_run_on_hardware(self) -> bool {
        matches!(self, Self::Sm90 | Self::Sm90a)
    }

    /// Where a kernel's parameters start in constant bank 0. Their alignment counts from the start
    /// of the bank.
    pub const fn param_base(self, param_bytes: u32) -> u16 {
        match param_bytes {
            _ if !self.is_before_hopper() => 0x210,
            ..=MAX_SMALL_PARAM_BYTES => 0x160,
            _ => 0x1a80,
        }
    }

    /// The bytes of a kernel's shared section that come before its variables.
    pub const fn reserved_shared(self) -> u32 {
        if self.is_before_hopper() { 0 } else { RESERVED_SHARED }
    }

    /// The number in the target's name.
    pub const fn number(self) -> u16 {
        match self {
            Self::Sm75 => 75,
            Self::Sm80 => 80,
            Self::Sm86 => 86,
            Self::Sm89 => 89,
            Self::Sm90 | Self::Sm90a => 90,
        }
    }
}

/// Who can see a symbol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Linkage {
    Local,
    #[default]
    Global,
    Weak,
    /// A variable of an object that the linker gives room, once for all that declare it.
    Common,
    /// A variable that another object defines.
    Extern,
}

/// An entry point. The functions it calls usually lie inside its own code.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Kernel {
    pub name: String,
    pub linkage: Linkage,
    /// Written as given: the closing branch and the NOP padding are the compiler's job.
    pub code: Vec<u8>,
    /// The declared count: the highest register used, plus 3.
    pub registers: u32,
    /// Local memory of the kernel's own frame.
    pub frame_bytes: u32,
    /// Local memory of the deepest call chain, the kernel's frame included.
    pub stack_bytes: u32,
    /// Static shared memory, without [`RESERVED_SHARED`].
    pub shared_bytes: u32,
    /// The largest alignment of any shared variable, dynamic ones included.
    pub shared_align: u32,
    /// Whether dynamic shared memory is used. It starts at [`Kernel::dynamic_shared_offset`].
    pub dynamic_shared: bool,
    /// The highest block barrier used, plus 1.
    pub barriers: u32,
    pub params: Vec<Param>,
    /// `.maxntid`
    pub max_threads: Option<[u32; 3]>,
    /// `.reqntid`
    pub required_threads: Option<[u32; 3]>,
    /// `.reqnctapercluster`
    pub cluster_shape: Option<[u32; 3]>,
    /// `.explicitcluster`
    pub explicit_cluster: bool,
    /// `.blocksareclusters`: a launch counts its grid in clusters.
    pub blocks_are_clusters: bool,
    /// Written, but not read back: the code itself shows them.
    pub uses: Uses,
    /// `.maxclusterrank`
    pub max_cluster_rank: Option<u32>,
    /// `.maxnreg` or `-maxrregcount`
    pub max_registers: Option<u32>,
    /// Byte offsets of the EXIT instructions. Only tools read them.
    pub exit_offsets: Vec<u32>,
    /// Likewise of the spills and reloads. Written, but not read back.
    pub spill_offsets: Vec<u32>,
    /// The kernel's own constant bank 2: branch tables and literals.
    pub constants: Vec<u8>,
    pub indirect_branches: Vec<IndirectBranch>,
    pub code_relocations: Vec<CodeRelocation>,
    /// The prototypes of its calls through pointers, such as `#il` for `int (*)(long)`.
    pub indirect_calls: Vec<String>,
}

/// The parts of the chip whose use a cubin declares.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Uses {
    pub bulk_copies: bool,
    pub tensor_maps: bool,
    /// Or surfaces.
    pub textures: bool,
    pub warpgroup_products: bool,
    pub mbarriers: bool,
    /// `setmaxnreg`
    pub register_trades: bool,
    /// From bit 0, the sparse forms of `QGMMA`, `HGMMA`, `IGMMA`, `BGMMA`, `HMMA` and `IMMA`.
    pub sparse_products: u16,
}

impl Kernel {
    /// The size of the parameter block.
    pub fn param_bytes(&self) -> u32 {
        self.params.iter().map(|p| p.offset.saturating_add(p.size)).max().unwrap_or(0)
    }

    /// Where dynamic shared memory starts, counted from the end of [`RESERVED_SHARED`].
    pub fn dynamic_shared_offset(&self) -> u32 {
        if !self.dynamic_shared {
            return self.shared_bytes;
        }
        self.shared_bytes.checked_next_multiple_of(self.shared_align.max(16)).unwrap_or(u32::MAX)
    }
}

/// A function in a section of its own, reached by absolute calls.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Function {
    pub name: String,
    pub linkage: Linkage,
    pub code: Vec<u8>,
    pub registers: u32,
    pub frame_bytes: u32,
    pub barriers: u32,
    pub uses: Uses,
    pub exit_offsets: Vec<u32>,
    /// Likewise of the spills and reloads. Written, but not read back.
    pub spill_offsets: Vec<u32>,
    pub code_relocations: Vec<CodeRelocation>,
    pub indirect_calls: Vec<String>,
}

impl std::ops::BitOr for Uses {
    type Output = Uses;

    fn bitor(self, other: Uses) -> Uses {
        Uses {
            bulk_copies: self.bulk_copies | other.bulk_copies,
            textures: self.textures | other.textures,
            tensor_maps: self.tensor_maps | other.tensor_maps,
            warpgroup_products: self.warpgroup_products | other.warpgroup_products,
            mbarriers: self.mbarriers | other.mbarriers,
            register_trades: self.register_trades | other.register_trades,
            sparse_products: self.sparse_products | other.sparse_products,
        }
    }
}

/// Keeps what applies to a function.
impl From<Kernel> for Function {
    fn from(kernel: Kernel) -> Function {
        Function {
            name: kernel.name,
            linkage: kernel.linkage,
            code: kernel.code,
            registers: kernel.registers,
            frame_bytes: kernel.frame_bytes,
            barriers: kernel.barriers,
            uses: kernel.uses,
            exit_offsets: kernel.exit_offsets,
            spill_offsets: kernel.spill_offsets,
            code_relocations: kernel.code_relocations,
            indirect_calls: kernel.indirect_calls,
        }
    }
}

/// An instruction field that the driver fills with an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CodeRelocation {
    /// The instruction's byte offset.
    pub offset: u32,
    pub field: CodeField,
    pub target: Symbol,
    pub addend: i64,
}

/// Which part of an address goes where in an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CodeField {
    /// The low half, as a 32-bit immediate.
    Low32,
    /// The high half, as a 32-bit immediate.
    High32,
    /// The target of CALL.ABS.
    Call,
    /// A shared variable's offset, or [`Symbol::ConstantBytes`], as a 32-bit immediate.
    Offset32,
    /// A constant's offset in its bank, as an immediate.
    Offset16,
    /// The halves of the handle by which a kernel is launched from the device.
    HandleLow,
    HandleHigh,
}

/// Something that has an address, by its index in one of the module's lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Symbol {
    Kernel(usize),
    Function(usize),
    Extern(usize),
    Variable(usize),
    /// The size of the linked program's constant bank 3.
    ConstantBytes,
}

/// A kernel parameter, found `offset` bytes after [`Target::param_base`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Param {
    pub offset: u32,
    pub size: u32,
}

/// A BRX instruction and where it may go, as byte offsets in the code.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IndirectBranch {
    pub offset: u32,
    pub targets: Vec<u32>,
}

/// Where a variable lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// Global memory, at an address that the driver picks.
    Global,
    /// Constant bank 3. The compiler picks the offset, since code has it built in.
    Const { offset: u32 },
    /// Only in an object: the linker places it.
    Shared,
}

/// A module-scope `.global` or `.const` variable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    pub name: String,
    pub linkage: Linkage,
    pub space: Space,
    pub size: u64,
    pub align: u32,
    /// The first bytes of the initial value; the rest is zero.
    pub init: Vec<u8>,
    pub managed: bool,
    pub relocations: Vec<Relocation>,
}

/// Eight bytes of a variable's initial value that hold an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    /// Where the address goes, from the start of the variable that holds it.
    pub offset: u64,
    pub target: Symbol,
    pub addend: i64,
    /// `generic(x)`, as opposed to the address within the state space of `x`.
    pub generic: bool,
}
