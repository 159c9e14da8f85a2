//! The dotted words after an opcode, sorted into typed fields.

use crate::texture::TextureModifiers;
use crate::types::{Space, Type, words};
use crate::{Layout, Opcode, Shape};

words! {
    /// A rounding mode. Those ending in `i` round to an integral value.
    Rounding {
        Rn = "rn", Rna = "rna", Rz = "rz", Rm = "rm", Rp = "rp",
        Rni = "rni", Rzi = "rzi", Rmi = "rmi", Rpi = "rpi",
    }
}

words! {
    /// A comparison. The unsigned spellings `.lo`, `.ls`, `.hi` and `.hs` arrive as `Lt`, `Le`,
    /// `Gt` and `Ge`: the type gives the signedness.
    Compare {
        Eq = "eq", Ne = "ne", Lt = "lt", Le = "le", Gt = "gt", Ge = "ge",
        Equ = "equ", Neu = "neu", Ltu = "ltu", Leu = "leu", Gtu = "gtu", Geu = "geu",
        Num = "num", Nan = "nan",
    }
}

words! {
    /// The threads that an ordering concerns. `membar.gl` arrives as `Gpu`.
    Scope { Cta = "cta", Cluster = "cluster", Gpu = "gpu", Sys = "sys", }
}

words! {
    /// The memory ordering of an access or a fence.
    Semantics {
        Weak = "weak", Volatile = "volatile", Relaxed = "relaxed", Acquire = "acquire",
        Release = "release", AcqRel = "acq_rel", Sc = "sc",
    }
}

words! {
    /// The operation of `atom`, `red`, `redux` and `bar.red`; the combining step of `set`, `setp`
    /// and `lop3`; the second step of a video instruction.
    Operation {
        And = "and", Or = "or", Xor = "xor", Add = "add", Min = "min", Max = "max",
        Inc = "inc", Dec = "dec", Cas = "cas", Exch = "exch", Popc = "popc",
    }
}

words! {
    /// Which variant of its opcode an instruction is. No instruction has two.
    Mode {
        // mul, mad, madc, mul24, mad24, dp2a
        Lo = "lo", Hi = "hi", Wide = "wide",
        // shf
        Left = "l", Right = "r",
        // shfl
        Up = "up", Down = "down", Bfly = "bfly", Idx = "idx",
        // vote, match; `vote.uni` arrives as `Flag::Uni` with no mode
        All = "all", Any = "any", Ballot = "ballot",
        // prmt
        F4e = "f4e", B4e = "b4e", Rc8 = "rc8", Ecl = "ecl", Ecr = "ecr", Rc16 = "rc16",
        // testp
        Finite = "finite", Infinite = "infinite", Number = "number", NotANumber = "notanumber",
        Normal = "normal", Subnormal = "subnormal",
        // createpolicy
        Fractional = "fractional", Range = "range", Cvt = "cvt",
        // vmad
        Shr7 = "shr7", Shr15 = "shr15",
        // griddepcontrol
        LaunchDependents = "launch_dependents", Wait = "wait",
        // wmma.load, wmma.store
        A = "a", B = "b", C = "c", D = "d",
        // tensor copies; `.tile` is the default, and arrives as no mode
        Im2col = "im2col", Im2colNoOffs = "im2col_no_offs",
        // tensormap.replace
        GlobalAddress = "global_address", Rank = "rank", BoxDim = "box_dim",
        GlobalDim = "global_dim", GlobalStride = "global_stride", ElementStride = "element_stride",
        Elemtype = "elemtype", InterleaveLayout = "interleave_layout",
        SwizzleMode = "swizzle_mode", FillMode = "fill_mode",
    }
}

words! {
    /// The cache operator of a load or a store.
    CacheOp { Ca = "ca", Cg = "cg", Cs = "cs", Lu = "lu", Cv = "cv", Wb = "wb", Wt = "wt", }
}

words! {
    /// An eviction priority, as written after `L1::` or `L2::`.
    Eviction {
        Normal = "evict_normal", Unchanged = "evict_unchanged", First = "evict_first",
        Last = "evict_last", NoAllocate = "no_allocate",
    }
}

words! {
    /// The proxies that `fence.proxy` orders.
    Proxy {
        Alias = "alias", Async = "async",
        TensormapGeneric = "tensormap::generic", AsyncGeneric = "async::generic",
    }
}

words! {
    /// A modifier that is simply present or absent.
    Flag {
        Ftz = "ftz", NoFtz = "noftz", Sat = "sat", SatFinite = "satfinite", Relu = "relu",
        Approx = "approx", Full = "full", Cc = "cc", NaN = "NaN", XorSign = "xorsign",
        Abs = "abs", Oob = "oob", Clamp = "clamp", Wrap = "wrap", ShiftAmt = "shiftamt",
        Uni = "uni", Sync = "sync", Aligned = "aligned", To = "to", Nc = "nc", Mmio = "mmio",
        CacheHint = "L2::cache_hint", L1 = "L1", L2 = "L2", Tensormap = "tensormap",
        MbarrierInit = "mbarrier_init", SyncRestrict = "sync_restrict::shared::cluster",
        SyncRestrictCta = "sync_restrict::shared::cta", PlusOne = "po", Mask = "mask",
        ParamEntry = "param::entry", ParamFunc = "param::func",
        /// `.sp`, and also `.sp::ordered_metadata`.
        Sparse = "sp",
        OrderedMetadata = "sp::ordered_metadata", Trans = "trans",
        Multicast = "multicast::cluster", Read = "read", NoInc = "noinc",
        NoComplete = "noComplete", ExpectTx = "expect_tx", Parity = "parity", AccF32 = "acc::f32",
        CompleteTx = "mbarrier::complete_tx::bytes", BulkGroup = "bulk_group",
    }
}

/// How the end of an asynchronous operation is made known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    Mbarrier,
    BulkGroup,
}

pub(crate) const FLAG_BYTES: usize = 6;

/// The modifiers of one instruction. What was not written is `None`: no default is filled in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Modifiers {
    flags: [u8; FLAG_BYTES],
    types: [Option<Type>; 4],
    spaces: [Option<Space>; 2],
    l2_evictions: [Option<Eviction>; 2],
    l1_eviction: Option<Eviction>,
    rounding: Option<Rounding>,
    compare: Option<Compare>,
    scope: Option<Scope>,
    semantics: Option<Semantics>,
    operation: Option<Operation>,
    mode: Option<Mode>,
    cache: Option<CacheOp>,
    proxy: Option<Proxy>,
    /// From the low end: the logarithm of the vector's length (2 bits), the prefetch size (2 bits),
    /// and the number of matrices or dimensions.
    sizes: u8,
    /// A packed shape, with two bits for each layout above it; or the modifiers of a texture.
    geometry: u16,
}

impl Modifiers {
    pub const fn has(self, flag: Flag) -> bool {
        self.flags[flag as usize / 8] >> (flag as u8 % 8) & 1 != 0
    }

    /// The first type: the only one of most instructions, the destination's for `cvt` and `set`.
    ///
    /// # Panics
    /// If the instruction has no type, as `bra` has none.
    pub const fn ty(self) -> Type {
        self.types[0].expect("this opcode has a type")
    }

    /// The second type: the source's for `cvt` and `set`, the selector's for `slct`.
    ///
    /// # Panics
    /// If the instruction has fewer than two types.
    pub const fn source_type(self) -> Type {
        self.types[1].expect("this opcode has two types")
    }

    /// The types in the order written.
    pub const fn types(self) -> [Option<Type>; 4] {
        self.types
    }

    /// The first state space; `None` means a generic address.
    pub const fn space(self) -> Option<Space> {
        self.spaces[0]
    }

    /// The second state space: the source of a copy.
    pub const fn source_space(self) -> Option<Space> {
        self.spaces[1]
    }

    /// The `N` of `.vN`, or 1.
    pub const fn vector(self) -> u32 {
        1 << (self.sizes & 3)
    }

    /// The `N` of `.xN`, or 0.
    pub const fn matrices(self) -> u32 {
        self.sizes as u32 >> 4
    }

    /// The `N` of `.Nd`, or 0.
    pub const fn dimensions(self) -> u32 {
        self.sizes as u32 >> 4
    }

    /// # Panics
    /// If the instruction has no shape.
    pub const fn shape(self) -> Shape {
        Shape::unpack(self.geometry).expect("this opcode has a shape")
    }

    /// The layouts in the order written: those of A and B, or of the matrix that is moved.
    pub const fn layouts(self) -> [Option<Layout>; 2] {
        const CODES: [Option<Layout>; 4] = [None, Some(Layout::Row), Some(Layout::Col), None];
        [CODES[self.geometry as usize >> 12 & 3], CODES[self.geometry as usize >> 14]]
    }

    pub const fn texture(self) -> TextureModifiers {
        TextureModifiers(self.geometry)
    }

    pub const fn completion(self) -> Option<Completion> {
        match (self.has(Flag::CompleteTx), self.has(Flag::BulkGroup)) {
            (true, _) => Some(Completion::Mbarrier),
            (_, true) => Some(Completion::BulkGroup),
            _ => None,
        }
    }

    pub const fn rounding(self) -> Option<Rounding> {
        self.rounding
    }

    pub const fn compare(self) -> Option<Compare> {
        self.compare
    }

    pub const fn scope(self) -> Option<Scope> {
        self.scope
    }

    pub const fn semantics(self) -> Option<Semantics> {
        self.semantics
    }

    pub const fn operation(self) -> Option<Operation> {
        self.operation
    }

    pub const fn mode(self) -> Option<Mode> {
        self.mode
    }

    pub const fn cache(self) -> Option<CacheOp> {
        self.cache
    }

    pub const fn proxy(self) -> Option<Proxy> {
        self.proxy
    }

    pub const fn l1_eviction(self) -> Option<Eviction> {
        self.l1_eviction
    }

    pub const fn l2_eviction(self) -> Option<Eviction> {
        self.l2_evictions[0]
    }

    /// The second priority of `createpolicy`.
    pub const fn secondary_l2_eviction(self) -> Option<Eviction> {
        self.l2_evictions[1]
    }

    /// The size in `.L2::64B`, `.L2::128B` or `.L2::256B`.
    pub const fn prefetch_bytes(self) -> Option<u32> {
        match self.sizes >> 2 & 3 {
            0 => None,
            code => Some(32 << code),
        }
    }

    pub(crate) fn set(&mut self, flag: Flag) {
        self.flags[flag as usize / 8] |= 1 << (flag as u8 % 8);
    }

    /// Records one word, and says whether it is known.
    pub(crate) fn add(&mut self, word: &str, opcode: Opcode) -> bool {
        if opcode.takes_handle()
            && let Some(TextureModifiers(bits)) = TextureModifiers::from_word(word)
        {
            self.geometry |= bits;
            return true;
        }
        let compares = matches!(opcode, Opcode::Set | Opcode::Setp);
        let word = match word {
            // These leave no choice.
            "tile" | "b1024" => return true,
            "popc" if opcode != Opcode::BarrierRed => return true,
            "lo" if compares => "lt",
            "hi" if compares => "gt",
            "ls" => "le",
            "hs" => "ge",
            "gl" => "gpu",
            "shared::cta" => "shared",
            _ => word,
        };
        let eviction = |level| word.strip_prefix(level).and_then(Eviction::from_name);
        if let Some(ty) = Type::from_name(word) {
            append(&mut self.types, ty);
        } else if let Some(space) = Space::from_name(word) {
            append(&mut self.spaces, space);
        } else if let Some(flag) = Flag::from_name(word) {
            self.set(flag);
            if matches!(flag, Flag::ParamEntry | Flag::ParamFunc) {
                append(&mut self.spaces, Space::Param);
            } else if flag == Flag::OrderedMetadata {
                self.set(Flag::Sparse);
            }
        } else if let Some(priority) = eviction("L2::") {
            append(&mut self.l2_evictions, priority);
        } else if let Some(index) = ["v2", "v4", "v8"].iter().position(|&size| size == word) {
            self.sizes |= index as u8 + 1;
        } else if let Some(index) =
            ["L2::64B", "L2::128B", "L2::256B"].iter().position(|&size| size == word)
        {
            self.sizes |= (index as u8 + 1) << 2;
        } else if let [b'x', digit @ (b'1' | b'2' | b'4')] | [digit @ b'1'..=b'5', b'd'] =
            word.as_bytes()
        {
            self.sizes |= (digit - b'0') << 4;
        } else if let Some(shape) = Shape::from_name(word) {
            self.geometry |= shape.pack();
        } else if let Some(layout) = Layout::from_name(word) {
            self.geometry |=
                (layout as u16 + 1) << if self.layouts()[0].is_none() { 12 } else { 14 };
        } else {
            return fill(&mut self.rounding, Rounding::from_name(word))
                || fill(&mut self.compare, Compare::from_name(word))
                || fill(&mut self.mode, Mode::from_name(word))
                || fill(&mut self.operation, Operation::from_name(word))
                || fill(&mut self.scope, Scope::from_name(word))
                || fill(&mut self.semantics, Semantics::from_name(word))
                || fill(&mut self.cache, CacheOp::from_name(word))
                || fill(&mut self.proxy, Proxy::from_name(word))
                || fill(&mut self.l1_eviction, eviction("L1::"));
        }
        true
    }
}

fn append<T>(slots: &mut [Option<T>], value: T) {
    if let Some(slot) = slots.iter_mut().find(|slot| slot.is_none()) {
        *slot = Some(value);
    }
}

fn fill<T: Copy>(slot: &mut Option<T>, value: Option<T>) -> bool {
    *slot = value.or(*slot);
    value.is_some()
}
