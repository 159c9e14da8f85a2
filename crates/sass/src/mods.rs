//! Instruction modifiers: typed groups packed into one word.
//!
//! The zero value of each group is its default. Groups that never meet on one opcode share bits, so
//! ask only for a group that the opcode's documentation lists.

/// The modifiers of an instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Mods(u64);

/// A flag, or one value of a group.
pub trait Modifier: Copy {
    /// The bits of [`Mods`] that the group occupies.
    const MASK: u64;
    /// This value, in place.
    fn bits(self) -> u64;
}

/// A group of modifiers of which exactly one applies.
pub trait Group: Modifier {
    /// The group's value in `mods`.
    fn read(mods: Mods) -> Self;
}

impl Mods {
    /// Every group at its default.
    pub const NONE: Self = Self(0);

    pub fn of(modifier: impl Modifier) -> Self {
        Self::NONE.with(modifier)
    }

    /// Sets a flag, or replaces the value of a group.
    #[must_use]
    pub fn with<M: Modifier>(self, modifier: M) -> Self {
        Self(self.0 & !M::MASK | modifier.bits())
    }

    /// [`Mods::with`] when `condition` holds.
    #[must_use]
    pub fn with_if(self, condition: bool, modifier: impl Modifier) -> Self {
        if condition { self.with(modifier) } else { self }
    }

    /// Clears a flag, or returns a group to its default.
    #[must_use]
    pub fn without<M: Modifier>(self, _: M) -> Self {
        Self(self.0 & !M::MASK)
    }

    pub fn has<M: Modifier>(self, modifier: M) -> bool {
        self.0 & M::MASK == modifier.bits()
    }

    pub fn get<G: Group>(self) -> G {
        G::read(self)
    }

    pub const fn bits(self) -> u64 {
        self.0
    }

    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }
}

macro_rules! flags {
    ($($(#[$doc:meta])* $name:ident @ $bit:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct $name;

        impl $name {
            /// [`Mods::of`] for constants.
            pub const fn mods(self) -> Mods {
                Mods(1 << $bit)
            }
        }

        impl Modifier for $name {
            const MASK: u64 = 1 << $bit;
            fn bits(self) -> u64 {
                Self::MASK
            }
        }
    )*};
}

macro_rules! groups {
    ($($(#[$doc:meta])* $name:ident @ $shift:literal + $width:literal {
        $(#[$first_doc:meta])* $first:ident $(, $(#[$value_doc:meta])* $value:ident)* $(,)?
    })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum $name {
            $(#[$first_doc])*
            #[default]
            $first,
            $($(#[$value_doc])* $value,)*
        }

        impl $name {
            /// Every value, in order.
            pub const ALL: &[Self] = &[Self::$first $(, Self::$value)*];

            /// [`Mods::of`] for constants.
            pub const fn mods(self) -> Mods {
                Mods((self as u64) << $shift)
            }
        }

        const _: () = assert!($name::ALL.len() <= 1 << $width);

        impl Modifier for $name {
            const MASK: u64 = ((1 << $width) - 1) << $shift;
            fn bits(self) -> u64 {
                (self as u64) << $shift
            }
        }

        impl Group for $name {
            fn read(mods: Mods) -> Self {
                let index = (mods.0 & Self::MASK) >> $shift;
                Self::ALL.get(index as usize).copied().unwrap_or_default()
            }
        }
    )*};
}

macro_rules! bytes {
    ($($(#[$doc:meta])* $name:ident @ $shift:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub struct $name(pub u8);

        impl $name {
            /// [`Mods::of`] for constants.
            pub const fn mods(self) -> Mods {
                Mods((self.0 as u64) << $shift)
            }
        }

        impl Modifier for $name {
            const MASK: u64 = 0xff << $shift;
            fn bits(self) -> u64 {
                u64::from(self.0) << $shift
            }
        }

        impl Group for $name {
            fn read(mods: Mods) -> Self {
                Self((mods.0 >> $shift) as u8)
            }
        }
    )*};
}

flags! {
    /// Subnormal inputs and results become zero.
    Ftz @ 0;
    /// A float result is clamped to [0, 1]; an integer result to its type.
    Sat @ 1;
    /// Operands are signed; without it, `.U32`.
    Signed @ 2;
    /// `.X` or `.EX`: a further word of a wider operation, with a carry in.
    Extended @ 3;
    /// `.HI`.
    High @ 4;
    /// `SHF.R`; without it, `SHF.L`.
    Right @ 5;
    /// `.W`: a shift count or bit position wraps; without it, it is clamped.
    Wrap @ 6;
    /// A negative result becomes zero.
    Relu @ 7;
    /// The halves are bfloat16; without it, IEEE binary16.
    Bf16 @ 48;
    /// `.NAN`: a minimum or maximum is NaN when either input is.
    PropagateNan @ 49;
    /// `.XORSIGN`: the sign of a minimum or maximum is the xor of the inputs' signs.
    XorSign @ 50;
    /// `.BF`: true is 1.0; without it, all ones.
    BoolFloat @ 51;
    /// `.SATFINITE`: an overflow gives the largest finite value.
    SatFinite @ 52;
    /// `LEA.HI.SX32`: the high word is the sign of `a`.
    SignExtend @ 53;
    /// `FLO.SH`: the result counts from the top bit.
    ShiftAmount @ 54;
    /// `.16x2`: two 16-bit lanes.
    Packed @ 55;
    /// The second factor of `Idp` is signed. [`Signed`] speaks for the first.
    SignedB @ 56;
    /// `VABSDIFF4.ACC`: the four differences are added to `c`.
    Accumulate @ 57;
    /// `.NTZ`, which ptxas puts on every `F2i` from 32 bits or fewer: NaN converts to zero.
    Ntz @ 58;
    /// `WARPSYNC.COLLECTIVE`.
    Collective @ 59;
    /// `.ABS`: the address of a call or return is absolute; without it, `.REL`.
    Absolute @ 60;
    /// `BMOV.CLEAR`: the barrier is emptied once read.
    Clear @ 61;
    /// `MEMBAR.SC`; without it, `MEMBAR.ALL`, which is acquire and release.
    SeqCst @ 62;
    /// `HSETP2.H_AND`: one result, true when both lanes compare true.
    BothHalves @ 63;
    /// `F2FP.MERGE_C`: only `b` is converted, and the low half of `c` goes above it.
    Merge @ 47;
    /// `WARPSYNC.EXCLUSIVE`.
    Exclusive @ 47;
    /// `HFMA2.OOB`: the result is zero if a factor is the NaN that stands for "out of bounds".
    OutOfBounds @ 47;
    /// `.SP`: half of matrix A is zero, and a metadata register says which half.
    Sparse @ 47;
    /// `.MT88`: each matrix is transposed.
    Transpose @ 47;
    /// `gsb0`: a warpgroup's multiplication ends a group that `WarpgroupDepbar` can wait for.
    EndsGroup @ 48;
    /// `.negA`, for an A in shared memory. An A in registers takes `neg`.
    NegateA @ 49;
    NegateB @ 50;
    /// `.tnspA`: M, not K, is the contiguous dimension of A in shared memory.
    TransposeA @ 51;
    TransposeB @ 52;
    /// `LDGSTS.BYPASS`: the data is not kept in L1.
    Bypass @ 47;
    /// `LDGSTS.ZFILL`: the global address's bits below the size count trailing bytes to clear.
    ZeroFill @ 48;
    /// `Ldgsts` takes as `ur` a word to add to the shared address, then the descriptor's high word.
    SharedUniform @ 49;
    /// `ARRIVES.TRANSCNT`: it ends a transaction; without it, `.ARVCNT`, it is an arrival.
    Transaction @ 47;
    /// `SYNCS.TMASK`, which ptxas puts on `mbarrier.arrive.noComplete`.
    NoComplete @ 47;
    /// `SYNCS.RED`: there is no result, and the mbarrier may be another block's.
    NoResult @ 48;
    /// `SYNCS.OPTOUT`: `mbarrier.arrive_drop`.
    OptOut @ 49;
    /// `.TRYWAIT`: the thread may sleep for a while before the answer is no.
    TryWait @ 47;
    /// `NANOSLEEP.SYNCS`: an mbarrier that the thread has tried may end the sleep.
    UntilPhase @ 47;
    /// A bulk copy goes to several blocks of the cluster.
    Multicast @ 47;
    Im2col @ 48;
    /// `USETMAXREG.DEALLOC`; without it, `.TRY_ALLOC`.
    Release @ 47;
    /// `LOP3.PAND`.
    Conjoin @ 47;
    FourBits @ 47;
    TwoBits @ 48;
    /// `.AOFFI`: a word of packed offsets is added to the coordinates.
    TexelOffset @ 47;
    /// `.DC`: each texel is compared with a depth.
    DepthCompare @ 48;
    Multisample @ 49;
    /// `TLD.CL`.
    ClampCoordinates @ 50;
    /// `.NODEP`: no later texture access needs the result.
    NoDependents @ 51;
    /// `.B`, before Hopper: a texture's or surface's handle is in a general register.
    Bindless @ 52;
    /// `.SCR`, before Hopper: the words of a texture's two sources are shared evenly between them.
    Scattered @ 53;
    /// `.BA`: a surface's first coordinate counts bytes.
    ByteAddress @ 47;
    /// `.P`: texels are converted to or from the surface's format.
    Formatted @ 48;
    /// `.SD32` and `.SD64`: the surface's format says whether the values are signed.
    ByFormat @ 49;
    /// On Ampere and Ada, the descriptor holds a cache policy, and a listing shows it.
    Policy @ 51;
    /// Turing's `LDS` without `.U`, or its `NANOSLEEP` without `.WARP`.
    PerThread @ 51;
    /// `BAR` without `.DEFER_BLOCKING`, before Hopper.
    Blocking @ 51;
    /// `ATOMS` with RZ in the place of an operand C, which it does not have.
    FilledC @ 51;
    /// The factors of `Imma` have four bits.
    Nibbles @ 48;
    /// `Bmma` counts the bits of `a ^ b`.
    Xor @ 49;
    /// `.8x4`: four 8-bit lanes.
    Bytewise @ 56;
    /// `R2UR.BROADCAST`.
    Broadcast @ 47;
}

bytes! {
    /// A truth table over a = 0xf0, b = 0xcc and c = 0xaa.
    Lut @ 8;
    /// The truth table of the second result of `Plop3`.
    SecondLut @ 16;
    /// N of a warpgroup's multiplication, divided by 8.
    ColumnTiles @ 8;
    /// The components that a texture access gives, from bit 0 for red.
    Components @ 16;
}

groups! {
    /// The size of a memory access, and how a narrow load is extended.
    Width @ 8 + 3 { B32, U8, S8, U16, S16, B64, B128 }

    /// The ordering of a memory access. `Weak` and `Constant` take the default [`Scope`].
    Order @ 11 + 2 { Weak, Constant, Strong, Mmio }

    /// The threads that an ordering or a fence concerns. A cluster takes `Gpu`.
    Scope @ 13 + 3 { Cta, Sm, Gpu, Sys, Vc }

    /// The operation of an atomic.
    AtomOp @ 16 + 4 {
        Add, Min, Max, Inc, Dec, And, Or, Xor, Exch,
        /// Compare and swap: gives the old value.
        Cas,
        /// `ATOMS.CAST`: compare and store; gives 1 if it stored, else 0.
        Cast,
        /// `ATOMS.CAST.SPIN`: the same, but it may fail when lanes collide. For retry loops.
        CastSpin,
        /// `ATOMS.POPC.INC.32`: each thread adds one. No data operand.
        PopcInc,
        /// `LDGMC.F32ADD`: halves are summed in single precision.
        AddInF32,
        /// `ATOMS.ARRIVE.64`, on Ampere and Ada: each thread arrives at an mbarrier. No data operand.
        Arrive,
    }

    /// The type of an atomic. Floats round to nearest, and `F32` flushes subnormals.
    AtomType @ 20 + 4 {
        U32, S32, U64, S64, B128, F32, F64, F16x2, Bf16x2,
        F32x2, F32x4, F16x4, F16x8, Bf16x4, Bf16x8,
    }

    /// A rounding direction: nearest even, down, up, towards zero.
    Round @ 24 + 2 { Rn, Rm, Rp, Rz }

    /// A comparison. Integers take `F` to `Ge`, and `T`. A trailing `u` is also true on NaN.
    Compare @ 26 + 4 { F, Lt, Eq, Le, Gt, Ne, Ge, Num, Nan, Ltu, Equ, Leu, Gtu, Neu, Geu, T }

    /// How a comparison combines with its predicate source.
    BoolOp @ 30 + 2 { And, Or, Xor }

    /// The result type of a conversion.
    DstType @ 32 + 4 { F32, F16, Bf16, F64, U8, S8, U16, S16, U32, S32, U64, S64, E4m3, E5m2, Tf32 }

    /// The source type of a conversion.
    SrcType @ 36 + 4 { F32, F16, Bf16, F64, U8, S8, U16, S16, U32, S32, U64, S64, E4m3, E5m2, Tf32 }

    /// What a funnel shift shifts: it sets the count's limit and the fill of a right shift.
    ShiftType @ 40 + 2 { U32, S32, U64, S64 }

    /// The function of `Mufu`. `Sin` and `Cos` take turns, not radians. The `64h` functions map the
    /// high word of an f64 to the high word of the result.
    MufuOp @ 40 + 4 { Cos, Sin, Ex2, Lg2, Rcp, Rsq, Rcp64h, Rsq64h, Sqrt, Tanh }

    /// How `Prmt` reads its selector, as in PTX.
    PrmtMode @ 40 + 3 { Index, F4e, B4e, Rc8, Ecl, Ecr, Rc16 }

    /// A power of two that `Fmul` divides or multiplies by.
    Scale @ 40 + 3 { One, D2, D4, D8, M2, M4, M8 }

    /// `dp4a`, `dp2a.lo` or `dp2a.hi`.
    DotMode @ 40 + 2 { Four, TwoLow, TwoHigh }

    /// The byte of a register that `P2r` writes.
    BytePosition @ 40 + 2 { B0, B1, B2, B3 }

    ShflMode @ 40 + 2 { Idx, Up, Down, Bfly }

    /// `Eq` is PTX's `uni`. `Match` takes `All` and `Any`.
    VoteMode @ 40 + 2 { All, Any, Eq }

    ReduxOp @ 40 + 3 { And, Or, Xor, Sum, Min, Max }

    /// What `Bar` does. The result of a reduction is fetched by `B2r`.
    BarMode @ 40 + 3 { Sync, Arrive, RedPopc, RedAnd, RedOr }

    /// When a branch is taken, beyond its predicates.
    BranchMode @ 40 + 3 {
        Plain,
        /// `.U`: only if every active thread takes it.
        Uniform,
        /// `.DIV`: if the warp is diverged.
        Diverged,
        /// `.CONV`: if the warp is converged.
        Converged,
        /// `.U.ANY`: all active threads take it if any does.
        AnyThread,
    }

    /// The state space that `Qspc` asks about. `Cluster` is any shared memory of the cluster.
    Space @ 40 + 2 { Global, Local, Shared, Cluster }

    /// What `Cctl` does to a line.
    CacheOp @ 40 + 3 { PrefetchL1, PrefetchL2, WriteBack, Invalidate, Reset, DemoteL2, DiscardL2, PromoteL2 }

    /// The cache's priority for a line: `.EF`, `.EL`, `.LU`, `.EU`, `.NA`.
    Eviction @ 44 + 3 { Normal, First, Last, LastUse, Unchanged, NoAllocate }

    /// How much a load fetches into L2.
    Prefetch @ 40 + 2 { None, B64, B128, B256 }

    /// What `ur` is in a global or generic address.
    Addressing @ 24 + 2 {
        /// A descriptor, which adds nothing.
        Described,
        /// `[R.U32+UR]`: a 64-bit address, to which `base` adds one unsigned word.
        UniformPlus32,
        /// `[R.64+UR]`: a 64-bit number to add to `base`.
        UniformPlus64,
    }

    /// M, N and K of a warp's multiplication. K counts a `Sparse` matrix's zeros too.
    MmaShape @ 8 + 4 {
        M16n8k8, M16n8k4, M16n8k16, M16n8k32, M16n8k64, M16n8k128, M16n8k256,
        M8n8k4, M8n8k16, M8n8k32, M8n8k128,
    }

    /// The type of matrix B, where its elements are bytes. [`SrcType`] is that of A.
    SecondType @ 40 + 2 { U8, S8, E4m3, E5m2 }

    /// What `SyncsArrive` adds to the arrivals (`A`) and to the bytes expected (`T`). `R` is the
    /// register operand.
    Arrival @ 40 + 3 {
        /// `mbarrier.arrive.expect_tx`: one arrival, and the register's bytes.
        A1tr,
        A1t0,
        /// Expects one transaction, which an `Arrives` ends.
        A0t1,
        /// `mbarrier.expect_tx`.
        A0tr,
        /// `mbarrier.complete_tx`: the register's bytes have come.
        A0tx,
        Art0,
    }

    /// The rank of a tensor map.
    Rank @ 40 + 3 { D1, D2, D3, D4, D5 }

    /// The spaces of a bulk copy.
    Route @ 40 + 2 { GlobalToShared, SharedToGlobal, SharedToShared }

    /// The shape of a texture or a surface.
    Geometry @ 24 + 3 { D1, D2, D3, Cube, Array1d, Array2d, ArrayCube, Buffer }

    /// How a texture access picks its level of detail.
    Level @ 27 + 2 { Automatic, Zero, Bias, Given }

    /// The component that `Tld4` gathers.
    Channel @ 30 + 2 { Red, Green, Blue, Alpha }

    TextureQuery @ 40 + 2 { Size, Type, SamplePosition }

    /// What an access outside a surface does.
    Border @ 40 + 2 { Clamp, Zero, Trap }

    /// What the base of a shared address is multiplied by, before Hopper.
    Stride @ 40 + 2 { X1, X4, X8, X16 }

    /// The part of the product that `Hmma884` makes.
    Step @ 40 + 2 { S0, S1, S2, S3 }

    /// The kind of a convergence barrier, on Blackwell.
    Convergence @ 40 + 2 { Plain, Reliable, Reconvergent }
}

impl Width {
    /// The size of the access.
    pub const fn bytes(self) -> u8 {
        match self {
            Self::U8 | Self::S8 => 1,
            Self::U16 | Self::S16 => 2,
            Self::B32 => 4,
            Self::B64 => 8,
            Self::B128 => 16,
        }
    }

    /// The registers that hold the data.
    pub const fn registers(self) -> u8 {
        self.bytes().div_ceil(4)
    }
}

impl Stride {
    pub const fn factor(self) -> u32 {
        [1, 4, 8, 16][self as usize]
    }
}

impl MmaShape {
    /// M and K. N is always 8.
    pub const fn rows_and_depth(self) -> (u16, u16) {
        match self {
            Self::M16n8k4 => (16, 4),
            Self::M16n8k8 => (16, 8),
            Self::M16n8k16 => (16, 16),
            Self::M16n8k32 => (16, 32),
            Self::M16n8k64 => (16, 64),
            Self::M16n8k128 => (16, 128),
            Self::M16n8k256 => (16, 256),
            Self::M8n8k4 => (8, 4),
            Self::M8n8k16 => (8, 16),
            Self::M8n8k32 => (8, 32),
            Self::M8n8k128 => (8, 128),
        }
    }
}

impl Geometry {
    /// With an array's index, which comes first.
    pub const fn coordinates(self) -> u8 {
        match self {
            Self::D1 | Self::Buffer => 1,
            Self::D2 | Self::Array1d => 2,
            Self::D3 | Self::Cube | Self::Array2d => 3,
            Self::ArrayCube => 4,
        }
    }
}

impl Rank {
    pub const fn dimensions(self) -> u8 {
        self as u8 + 1
    }
}

impl AtomType {
    /// The registers that hold one value.
    pub const fn registers(self) -> u8 {
        match self {
            Self::U32 | Self::S32 | Self::F32 | Self::F16x2 | Self::Bf16x2 => 1,
            Self::U64 | Self::S64 | Self::F64 | Self::F32x2 | Self::F16x4 | Self::Bf16x4 => 2,
            Self::B128 | Self::F32x4 | Self::F16x8 | Self::Bf16x8 => 4,
        }
    }
}
