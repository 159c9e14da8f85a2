//! The instructions of PTX, with the operands that each has after checking.
//!
//! Operands are in PTX's order. Below, `d` is a destination register, `a`, `b` and `c` are
//! registers or immediates, `p` is a predicate, and `{x}` may be absent. An opcode with no comment
//! has `d` and then its sources.

use crate::types::words;

words! {
    /// What an instruction does. Words that change the operands are part of the opcode.
    Opcode {
        Add = "add", Addc = "addc", Sub = "sub", Subc = "subc",
        Mul = "mul", Mad = "mad", Madc = "madc", Mul24 = "mul24", Mad24 = "mad24", Sad = "sad",
        Div = "div", Rem = "rem", Abs = "abs", Neg = "neg", Min = "min", Max = "max",
        Dp4a = "dp4a", Dp2a = "dp2a",

        Popc = "popc", Clz = "clz", Bfind = "bfind", Fns = "fns", Brev = "brev",
        Bfe = "bfe", Bfi = "bfi", Szext = "szext", Bmsk = "bmsk", Prmt = "prmt",
        /// With `.pred`, as for `or`, `xor`, `not` and `mov`, a source may be `Not` or `Imm`.
        And = "and",
        Or = "or", Xor = "xor", Not = "not", Cnot = "cnot",
        /// `d, a, b, c, Imm`; with an [`Operation`](crate::Operation), `Pair(d, p), a, b, c, Imm, q`.
        Lop3 = "lop3",
        Shf = "shf", Shl = "shl", Shr = "shr",

        Fma = "fma", Rcp = "rcp", Sqrt = "sqrt", Rsqrt = "rsqrt", Sin = "sin", Cos = "cos",
        Lg2 = "lg2", Ex2 = "ex2", Tanh = "tanh", Testp = "testp", Copysign = "copysign",

        /// `d, a, b {, c}`, where `c` is `Reg`, `Not` or `Imm` and comes with an operation.
        Set = "set",
        /// `p` or `Pair(p, q)`, then as for `set`. Either destination may be `Sink`.
        Setp = "setp",
        /// `d, a, b, c`, where `c` is `Reg`, `Not` or `Imm`.
        Selp = "selp",
        Slct = "slct",

        /// `d, a`. The source may also be `Special`, `Function`, or the `Address` of a variable.
        /// With `.vN` both sides are `Vector`s. Without it, one `Vector` side packs or unpacks
        /// equal parts, lowest first; a destination part may be `Sink`.
        Mov = "mov",
        /// `d, a {, b}`. Integer registers may be wider than their type; `a` may be `Special`.
        Cvt = "cvt",
        CvtPack = "cvt.pack",
        /// `d, a`, where `a` may be the `Address` of a variable.
        Cvta = "cvta",
        Isspacep = "isspacep", Mapa = "mapa", Getctarank = "getctarank",

        /// `d, Address {, policy}`. With `.vN`, `d` is a `Vector` that may hold `Sink`s. Registers
        /// may be wider than the type.
        Ld = "ld",
        Ldu = "ldu",
        /// `Address, a {, policy}`, like `ld`.
        St = "st",
        /// `d, Address, b {, c} {, policy}`. `d` may be `Sink`; with `.vN`, `d` and `b` are `Vector`s.
        Atom = "atom",
        /// `Address, b {, policy}`.
        Red = "red",
        /// `Address`.
        Prefetch = "prefetch",
        Prefetchu = "prefetchu",
        /// `Address, Imm`.
        Applypriority = "applypriority",
        Discard = "discard",
        /// `d {, fraction}`, or `d, Address, size, size`, or `d, property`, by mode.
        Createpolicy = "createpolicy",
        Membar = "membar", Fence = "fence",
        /// No operands, or `Address, Imm` for an acquire of a tensor map. Also `membar.proxy`.
        FenceProxy = "fence.proxy",

        /// `a {, b}`. `bar.sync` arrives as this with `Flag::Aligned`, and so for the next two.
        BarrierSync = "barrier.sync",
        /// `a, b`.
        BarrierArrive = "barrier.arrive",
        /// `d, a {, b}, c`, where `c` is `Reg`, `Not` or `Imm`.
        BarrierRed = "barrier.red",
        /// `mask`.
        BarWarpSync = "bar.warp.sync",
        BarrierClusterArrive = "barrier.cluster.arrive",
        BarrierClusterWait = "barrier.cluster.wait",
        /// `d` or `Pair(d, p)`, then `a, b, c`, and `mask` if it has `Flag::Sync`.
        Shfl = "shfl",
        /// `d, a`, and `mask` if it has `Flag::Sync`. `a` is `Reg`, `Not` or `Imm`.
        Vote = "vote",
        /// `d` or `Pair(d, p)`, then `a, mask`. `d` may be `Sink`.
        Match = "match",
        /// `d, a, mask`.
        Redux = "redux",
        /// `Pair(d, p), mask`. `d` may be `Sink`.
        Elect = "elect",
        Activemask = "activemask", Griddepcontrol = "griddepcontrol",

        /// `Label`.
        Bra = "bra",
        /// `index, List` of `Label`s.
        BrxIdx = "brx.idx",
        /// Always `List(results), callee, List(arguments)`. The callee is a `Function`; or a `Reg`,
        /// and then a fourth operand is a `Function` that is a prototype, or a `List` of the
        /// possible `Function`s. A result or argument is a `Reg`, an `Imm`, a `Sink`, or the
        /// `Address` of a `.param` variable, whichever way the callee declares it.
        Call = "call",
        Ret = "ret", Exit = "exit", Trap = "trap", Brkpt = "brkpt",
        Nanosleep = "nanosleep", Pmevent = "pmevent", Setmaxnreg = "setmaxnreg",
        Stacksave = "stacksave", Stackrestore = "stackrestore", Alloca = "alloca",

        /// Any operand of a video instruction may be `Selected`.
        Vadd = "vadd",
        Vsub = "vsub", Vabsdiff = "vabsdiff", Vmin = "vmin", Vmax = "vmax",
        Vshl = "vshl", Vshr = "vshr", Vmad = "vmad", Vset = "vset",
        Vadd2 = "vadd2", Vsub2 = "vsub2", Vavrg2 = "vavrg2", Vabsdiff2 = "vabsdiff2",
        Vmin2 = "vmin2", Vmax2 = "vmax2", Vset2 = "vset2",
        Vadd4 = "vadd4", Vsub4 = "vsub4", Vavrg4 = "vavrg4", Vabsdiff4 = "vabsdiff4",
        Vmin4 = "vmin4", Vmax4 = "vmax4", Vset4 = "vset4",

        /// `D, A, B, C`, each a `Vector` of `Reg`s and `Imm`s (in `D`, `Sink`s); with `Flag::Sparse`
        /// then `metadata, Imm selector`. One-bit forms count ones after their `Operation`.
        Mma = "mma",
        /// `Vector, Address {, stride}`, for [`Modifiers::matrix`](crate::Modifiers::matrix).
        WmmaLoad = "wmma.load",
        /// `Address, Vector {, stride}`.
        WmmaStore = "wmma.store",
        /// As `mma`.
        WmmaMma = "wmma.mma",
        /// `Vector D, A, descriptor of B`, where `A` is a `Vector` or a descriptor; with
        /// `Flag::Sparse` then `metadata, Imm selector`; then `scale-d` (`Reg`, `Not` or `Imm`). Float
        /// forms go on with the `Imm` scales of A and B (1, or -1 in 32 bits), and 16-bit ones with
        /// the `Imm` transposes of A, if it is a descriptor, and of B.
        WgmmaMma = "wgmma.mma_async",
        WgmmaFence = "wgmma.fence", WgmmaCommitGroup = "wgmma.commit_group",
        /// `Imm`.
        WgmmaWaitGroup = "wgmma.wait_group",
        /// `Vector, Address`, with one element for each matrix.
        Ldmatrix = "ldmatrix",
        /// `Address, Vector`.
        Stmatrix = "stmatrix",
        Movmatrix = "movmatrix",

        /// `Address to, Address from, Imm size {, rest} {, policy}`. `rest` is the size of the source
        /// (a 32-bit `Reg` or `Imm`), or a predicate (`Reg` or `Not`) that says to ignore it.
        CpAsync = "cp.async",
        CpAsyncCommitGroup = "cp.async.commit_group",
        /// `Imm`.
        CpAsyncWaitGroup = "cp.async.wait_group",
        CpAsyncWaitAll = "cp.async.wait_all",
        /// `Address`.
        CpAsyncMbarrierArrive = "cp.async.mbarrier.arrive",
        /// `Address to, Address from, size {, Address mbarrier} {, mask} {, policy}`. The barrier
        /// comes with `Completion::Mbarrier`, and the 16-bit mask with `Flag::Multicast`.
        CpAsyncBulk = "cp.async.bulk",
        /// As `cp.async.bulk`.
        CpReduceAsyncBulk = "cp.reduce.async.bulk",
        /// `Address, size {, policy}`.
        CpAsyncBulkPrefetch = "cp.async.bulk.prefetch",
        /// To shared memory: `Address to, tensor, Address mbarrier {, Vector offsets} {, mask}
        /// {, policy}`, with 16-bit offsets under `Mode::Im2col`. From it: `tensor, Address from
        /// {, policy}`. A tensor is `List(Address of the map, Vector of coordinates)`, and the map's
        /// address is generic.
        CpAsyncBulkTensor = "cp.async.bulk.tensor",
        /// `tensor, Address from {, policy}`.
        CpReduceAsyncBulkTensor = "cp.reduce.async.bulk.tensor",
        /// `tensor {, Vector offsets} {, policy}`.
        CpAsyncBulkPrefetchTensor = "cp.async.bulk.prefetch.tensor",
        CpAsyncBulkCommitGroup = "cp.async.bulk.commit_group",
        /// `Imm`.
        CpAsyncBulkWaitGroup = "cp.async.bulk.wait_group",
        /// `Address, a, Address mbarrier`. With `.vN`, `a` is a `Vector`.
        StAsync = "st.async",
        /// `Address, b, Address mbarrier`.
        RedAsync = "red.async",

        /// `Address, count`.
        MbarrierInit = "mbarrier.init",
        /// `Address`.
        MbarrierInval = "mbarrier.inval",
        /// `Address, bytes`.
        MbarrierExpectTx = "mbarrier.expect_tx",
        MbarrierCompleteTx = "mbarrier.complete_tx",
        /// `state, Address {, count}`. `state` may be `Sink`. With `Flag::ExpectTx` the count is of
        /// bytes, and one thread arrives.
        MbarrierArrive = "mbarrier.arrive",
        MbarrierArriveDrop = "mbarrier.arrive_drop",
        /// `p, Address, state`; with `Flag::Parity`, a 32-bit parity in place of the state.
        MbarrierTestWait = "mbarrier.test_wait",
        /// As `mbarrier.test_wait`, then `{, nanoseconds}`.
        MbarrierTryWait = "mbarrier.try_wait",
        /// `d, state`.
        MbarrierPendingCount = "mbarrier.pending_count",

        /// `Address {, Imm dimension}, value`. The [`Mode`](crate::Mode) is the field.
        TensormapReplace = "tensormap.replace",
        /// `Address to, Address from, Imm`.
        TensormapCpFenceproxy = "tensormap.cp_fenceproxy",
        /// `d, Address`. With `.vN`, `d` is a `Vector`.
        MultimemLdReduce = "multimem.ld_reduce",
        /// `Address, b`.
        MultimemSt = "multimem.st",
        MultimemRed = "multimem.red",

        /// `List results, List place, detail, offsets, depth`, with a `Sink` for what is absent.
        /// The last result is the predicate after `|`. The place holds the handle, the sampler and
        /// the coordinates, and a handle is a register or the `Address` of a reference. The detail
        /// is the level, or a `Vector` of both gradients.
        Tex = "tex",
        Tld4 = "tld4",
        /// `d, handle, level`.
        Txq = "txq",
        Suq = "suq",
        /// `d, List place`. With `.vN`, `d` is a `Vector`.
        Suld = "suld",
        /// `List place, b`.
        Sust = "sust",
        Sured = "sured",
        /// `p, a`.
        Istypep = "istypep",

        // From here on, opcodes are recognised but not checked.
        StBulk = "st.bulk", Tcgen05 = "tcgen05", Clusterlaunchcontrol = "clusterlaunchcontrol",
    }
}

impl Opcode {
    pub const fn all() -> &'static [Self] {
        Self::ALL
    }

    /// Whether it reads, writes or queries a texture or a surface.
    pub const fn takes_handle(self) -> bool {
        Self::Tex as u8 <= self as u8 && self as u8 <= Self::Sured as u8
    }

    /// False for the instructions of later chips, of which only the names and the target are checked.
    pub const fn is_checked(self) -> bool {
        (self as u8) < Self::StBulk as u8
    }
}
