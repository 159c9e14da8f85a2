//! The operations, each with its operands and modifiers.

macro_rules! opcodes {
    ($($(#[$doc:meta])* $name:ident $text:literal,)*) => {
        /// An operation.
        ///
        /// Each is documented as `[destinations] <- [sources]`, then its groups from [`crate::mods`].
        /// Operands in parentheses may be left off the end when encoding and take a neutral value;
        /// the decoder gives them all. `p`, `q`, `ci` and `co` are predicates, and `64` marks a pair.
        /// In arithmetic `a` is a register, and one of `b` and `c` may instead be an immediate, a
        /// constant or a uniform register.
        ///
        /// A memory access starts with `base, ur, offset`, where the offset is a signed 24-bit `Imm`.
        /// For global and generic memory `base` is a pair and `ur` the descriptor pair, or URZ for
        /// none; `Addressing` can make `ur` an address instead. For shared and local memory the
        /// address is the sum of all three, and `ur` may be URZ.
        ///
        /// [`crate::sm90::src_width`] and [`crate::sm90::dst_width`] give the length of each tuple.
        ///
        /// The uniform datapath's opcodes mirror their namesakes with `UReg` and `UPred` operands.
        /// They take an immediate, but no constant.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[repr(u8)]
        pub enum Opcode {
            $($(#[$doc])* $name,)*
        }

        impl Opcode {
            /// Every opcode, in order.
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            /// The mnemonic.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$name => $text,)*
                }
            }
        }
    };
}

opcodes! {
    /// `[d, (co1), (co2)] <- [a, b, c, (ci1), (ci2)]`; `Extended`, which the carries in need.
    Iadd3 "IADD3",
    /// `[d] <- [a, b]`: a sum; `b` may be negated. `Packed`.
    Viadd "VIADD",
    /// `[d] <- [a, b, c, (ci)]`: `a * b + c`; `c` may be negated. `Signed`, `Extended`.
    Imad "IMAD",
    /// `[d64, (co)] <- [a, b, c64, (ci)]`; `Signed`, `Extended`.
    ImadWide "IMAD.WIDE",
    /// `[d, (co)] <- [a, b, c64, (ci)]`: the high word of `a * b + c64`. `Signed`, `Extended`.
    ImadHi "IMAD.HI",
    /// `[d, (co)] <- [a, b, c, shift Imm, (ci)]`: `(a << shift) + b`, or with `High` the high word of
    /// `c:a << shift`, plus `b`. `c` is RZ when unused. `High`, `Extended`, `SignExtend`.
    Lea "LEA",
    /// `[d, (p)] <- [a, b, c, (q)]`: `p` is `d != 0 || q`, or `&&` with `Conjoin`. `Lut`.
    Lop3 "LOP3",
    /// `[p, (q)] <- [a, b, c]`, all predicates; `c` may be uniform. `Lut`, `SecondLut`.
    Plop3 "PLOP3",
    /// `[p, (q)] <- [a, b, c]`: `Plop3` on the sign bits of three registers. `Lut`, `SecondLut`.
    Plop3Sign "PLOP3",
    /// `[d] <- [lo, shift, hi]`: a funnel shift. `Right`, `Wrap`, `ShiftType`, `High`.
    Shf "SHF",
    /// `[d] <- [a, selector, b]`; `PrmtMode`.
    Prmt "PRMT",
    /// `[d] <- [a, b, p]`: `a` if `p`, else `b`.
    Sel "SEL",
    /// `[d] <- [a, b, p]`: `Sel` with float `neg` and `abs`. `Ftz`.
    Fsel "FSEL",
    /// `[d] <- [b]`.
    Mov "MOV",
    /// `[p, (q)] <- [a, b, (accumulate), (low)]`: `p = compare op accumulate`, `q = !compare op
    /// accumulate`. `Compare`, `Signed`, `BoolOp`; `Extended` takes the low words' result in `low`.
    Isetp "ISETP",
    /// `[d] <- [a, b, min]`: the minimum if the predicate `min`, else the maximum.
    /// `Signed`, `Packed`, `Relu`.
    Vimnmx "VIMNMX",
    /// `[d] <- [a, b, min]`: what came before `Vimnmx`, which ptxas now prefers. `Signed`.
    Imnmx "IMNMX",
    /// `[d] <- [a, b, c, min]`: `Vimnmx` of three. `Signed`, `Packed`, `Relu`.
    Vimnmx3 "VIMNMX3",
    /// `[d] <- [a, b, c, min]`: `Vimnmx` of `a + b` and `c`. `Signed`, `Packed`, `Relu`.
    Viaddmnmx "VIADDMNMX",
    /// `[d] <- [b]`.
    Iabs "IABS",
    /// `[d, (p)] <- [a, b, c]`: `|a - b| + c`. `Signed`.
    Vabsdiff "VABSDIFF",
    /// `[d, (p)] <- [a, b, c]`: `|a - b|` in each byte. `Signed`, `Accumulate`.
    Vabsdiff4 "VABSDIFF4",
    /// `[d] <- [b]`.
    Popc "POPC",
    /// `[d, (p)] <- [b]`: PTX's `bfind`. `Signed`, `ShiftAmount`.
    Flo "FLO",
    /// `[d] <- [b]`.
    Brev "BREV",
    /// `[d] <- [a, bits]`: extends the low `bits` of `a`. `Signed`, `Wrap`.
    Sgxt "SGXT",
    /// `[d] <- [position, length]`: a mask. `Wrap`.
    Bmsk "BMSK",
    /// `[d] <- [a, b, c]`: a dot product plus `c`. `DotMode`, `Signed`, `SignedB`.
    Idp "IDP",
    /// `[d] <- [a, mask]`: `a`, with the bits of `mask` in one byte replaced by P0 to P6, which it
    /// reads implicitly. `BytePosition`.
    P2r "P2R",
    /// `[] <- [a, mask]`: implicitly writes the predicates in `mask` from a byte of `a` (`swizzle`).
    R2p "R2P",

    /// `[d] <- [a, b]`; `Ftz`, `Round`, `Sat`.
    Fadd "FADD",
    /// `[d] <- [a, b]`; `Ftz`, `Scale`, `Round`, `Sat`.
    Fmul "FMUL",
    /// `[d] <- [a, b, c]`; `Ftz`, `Round`, `Sat`.
    Ffma "FFMA",
    /// `[p, (q)] <- [a, b, (accumulate)]`; `Compare`, `Ftz`, `BoolOp`.
    Fsetp "FSETP",
    /// `[d] <- [a, b, (accumulate)]`: 1.0 or 0.0. `Compare`, `Ftz`, `BoolOp`.
    Fset "FSET",
    /// `[d] <- [a, b, min]`; `Ftz`, `PropagateNan`, `XorSign`.
    Fmnmx "FMNMX",
    /// `[p] <- [a, b]`: true if `a / b` needs the slow path.
    Fchk "FCHK",
    /// `[d] <- [b]`; `MufuOp`, and `SrcType` `F32`, `F16` or `Bf16`, which is also the result's type.
    Mufu "MUFU",
    /// `[d64] <- [a64, b64]`; `Round`.
    Dadd "DADD",
    /// `[d64] <- [a64, b64]`; `Round`.
    Dmul "DMUL",
    /// `[d64] <- [a64, b64, c64]`; `Round`.
    Dfma "DFMA",
    /// `[p, (q)] <- [a64, b64, (accumulate)]`; `Compare`, `BoolOp`. `Compare::F` is `.MIN` and
    /// `Compare::T` is `.MAX`: `p` says that `a` is the one to pick, and `q` that both are NaN.
    Dsetp "DSETP",
    /// `[d] <- [a, b]`, in two lanes, with swizzles. `Bf16`, `Ftz`, `Sat`.
    Hadd2 "HADD2",
    /// `[d] <- [a, b]`: an f32 sum of binary16 values. To convert, `a` is `-RZ` and `b` has the
    /// swizzle `H0H0` or `H1H1`. `Ftz`, `Sat`.
    Hadd2F32 "HADD2.F32",
    /// `[d] <- [a, b]`; `Bf16`, `Ftz`, `Sat`.
    Hmul2 "HMUL2",
    /// `[d] <- [a, b, c]`; `Bf16`, `Ftz`, `Sat`, `Relu`.
    Hfma2 "HFMA2",
    /// `[d] <- [a, b, c]`: `Hfma2` on another pipe, without swizzles. `Bf16`, `Ftz`, `Sat`, `Relu`.
    Hfma2Mma "HFMA2.MMA",
    /// `[d] <- [a, b, min]`; `Bf16`, `Ftz`, `PropagateNan`, `XorSign`.
    Hmnmx2 "HMNMX2",
    /// `[d] <- [a, b, c, min]`: `Hmnmx2` of three registers; `c` takes no swizzle.
    Vhmnmx "VHMNMX",
    /// `[d] <- [a, b, (accumulate)]`; `Bf16`, `BoolFloat`, `Compare`, `Ftz`, `BoolOp`.
    Hset2 "HSET2",
    /// `[p low lane, (q high lane)] <- [a, b, (accumulate)]`; `Bf16`, `Compare`, `BothHalves`, `Ftz`,
    /// `BoolOp`.
    Hsetp2 "HSETP2",

    /// `[d] <- [b]`: float to float of another size. `Ftz`, `DstType`, `SrcType`, `Round`.
    F2f "F2F",
    /// `[d] <- [b]`: float to integer, saturating. `Ftz`, `DstType`, `SrcType`, `Round`, `Ntz`.
    F2i "F2I",
    /// `[d] <- [b]`: integer to float. `DstType`, `SrcType`, `Round`.
    I2f "I2F",
    /// `[d] <- [b]`: a fixed-latency `I2f` to f32. `SrcType` `U32` or `S32`; `Round` `Rn` or `Rz`.
    I2fp "I2FP",
    /// `[d] <- [b]`: rounds to an integral float. `Ftz`, `SrcType` (also the result's), `Round`.
    Frnd "FRND",
    /// `[d] <- [a, b, (c)]`: converts and packs, `a` above `b`. `DstType`, `SrcType`, `Round` (`Rn`,
    /// `Rz`), `Relu`, `SatFinite`. From `F32` to `F16` or `Bf16`, `c` is RZ. To `E4m3` or `E5m2`, which
    /// need `SatFinite`, the low half of `c` becomes the high half of `d`. From a packed source, and
    /// to `Tf32`, only `b` is converted and `a` is RZ, as with `Merge`.
    F2fp "F2FP",
    /// `[d] <- [a, b, c]`: two f32 to saturated bytes, `a` above `b`, below the low half of `c`.
    /// `DstType` `U8` or `S8`, `Round` (`Rn`, `Rz`), `Ntz`, `Relu`.
    F2ip "F2IP",
    /// `[d] <- [b]`: saturates an s32. `DstType` `U8`, `S8`, `U16` or `S16`.
    I2i "I2I",
    /// `[d] <- [a, b, c]`: `cvt.pack.sat` of two s32. `DstType` as `I2i`; with 16 bits `c` is RZ.
    /// `FourBits` and `TwoBits` narrow `U8` and `S8`.
    I2ip "I2IP",

    /// `[d] <- [special register]`.
    S2r "S2R",
    /// `[d] <- [special register]`: a clock or zero, at fixed latency. `Width` `B32` or `B64`.
    Cs2r "CS2R",
    /// `[ud] <- [special register]`.
    S2ur "S2UR",
    /// `[ud, (p)] <- [a]`: `a` must be the same in all active threads. `BoolOp::Or` is
    /// `R2UR.OR`, which ptxas uses in loops that serve one thread at a time.
    R2ur "R2UR",

    /// As `Iadd3`.
    Uiadd3 "UIADD3",
    /// `[ud64] <- [a64, b64, c64]`.
    Uiadd3Wide "UIADD3.64",
    /// As `Imad`.
    Uimad "UIMAD",
    /// As `ImadWide`.
    UimadWide "UIMAD.WIDE",
    /// As `Lea`.
    Ulea "ULEA",
    /// As `Lop3`.
    Ulop3 "ULOP3",
    /// As `Plop3`.
    Uplop3 "UPLOP3",
    /// As `Plop3Sign`.
    Uplop3Sign "UPLOP3",
    /// As `Shf`.
    Ushf "USHF",
    /// As `Prmt`, without modes.
    Uprmt "UPRMT",
    /// As `Sel`.
    Usel "USEL",
    /// As `Mov`.
    Umov "UMOV",
    /// As `Isetp`.
    Uisetp "UISETP",
    /// As `Popc`.
    Upopc "UPOPC",
    /// As `Flo`.
    Uflo "UFLO",
    /// As `Brev`.
    Ubrev "UBREV",
    /// As `Sgxt`.
    Usgxt "USGXT",
    /// As `Bmsk`.
    Ubmsk "UBMSK",
    /// As `P2r`.
    Up2ur "UP2UR",
    /// As `R2p`.
    Ur2up "UR2UP",
    /// `[ud] <- [Const, (index UReg)]`; `Width` up to `B64`.
    Uldc "ULDC",

    /// `[d] <- [index, Const]`: with an index register the offset is signed. `Width` up to `B64`.
    Ldc "LDC",
    /// `[d] <- [base64, ur64, offset]`; `Width`, `Order`, `Scope`, `Eviction`, `Prefetch`.
    Ldg "LDG",
    /// `[] <- [base64, ur64, offset, data]`; `Width`, `Order`, `Scope`, `Eviction`.
    Stg "STG",
    /// `[d] <- [base, ur, offset]`; `Width`.
    Lds "LDS",
    /// `[] <- [base, ur, offset, data]`; `Width`.
    Sts "STS",
    /// `[d] <- [base, ur, offset]`; `Width`, `Eviction`.
    Ldl "LDL",
    /// `[] <- [base, ur, offset, data]`; `Width`, `Eviction`.
    Stl "STL",
    /// As `Ldg`, at a generic address.
    Ld "LD",
    /// As `Stg`, at a generic address.
    St "ST",
    /// `[d, (p)] <- [base64, ur64, offset, data]`; `AtomOp`, `AtomType`, `Order`, `Scope`, `Eviction`.
    /// `Cas` takes `compare, new` as its data and has no descriptor: any `ur` decodes as URZ.
    Atomg "ATOMG",
    /// `[d] <- [base, ur, offset, data]`; `AtomOp`, `AtomType` (integers; 64 bits only to exchange or
    /// compare). `Cas`, `Cast` and `CastSpin` take `compare, new` as their data and URZ as `ur`.
    Atoms "ATOMS",
    /// As `Atomg`, at a generic address. `p` is false where the hardware lacks the operation for
    /// that memory (floats and 64 bits in shared memory), and then nothing was done.
    Atom "ATOM",
    /// `[] <- [base64, ur64, offset, data]`: `Atomg` without a result, an exchange or a comparison.
    Red "REDG",
    /// `[d] <- [base, ur64, offset]`: `multimem.ld_reduce`. `AtomOp`, `AtomType`, and an `Addressing`
    /// other than `Described`.
    Ldgmc "LDGMC",
    /// `[p, (d)] <- [base64, URZ, offset]`: whether a generic address lies in the `Space`.
    Qspc "QSPC",
    /// `[] <- [base64, URZ, offset]`; `CacheOp`.
    Cctl "CCTL",
    /// `[] <- [base, URZ, offset]`: prefetches local memory into L1.
    Cctll "CCTLL.PF1",
    /// `[] <- []`: invalidates L1.
    CctlIvall "CCTL.IVALL",
    /// `[] <- []`; `SeqCst`, `Scope`.
    Membar "MEMBAR",
    /// `[] <- []`: follows a `Membar` wider than the block.
    Errbar "ERRBAR",
    /// `[] <- []`: follows `Errbar`.
    Cgaerrbar "CGAERRBAR",

    /// `[d] <- [a, b, c]`: `a * b + c` over a warp's fragments. `MmaShape`, `DstType` `F32` or `F16`,
    /// `SrcType` `F16`, `Bf16` or `Tf32`. `Sparse` adds the sources `metadata, selector Imm`.
    Hmma "HMMA",
    /// As `Hmma`, to s32. `MmaShape`, `SrcType` and `SecondType` `U8` or `S8`, `Sat`, `Sparse`.
    Imma "IMMA",
    /// As `Hmma`, on f64 and with a scoreboard. `MmaShape`, `Round`.
    Dmma "DMMA",
    /// As `Hmma`, counting the bits of `a & b`. `MmaShape`.
    Bmma "BMMA",
    /// `[d] <- [base, ur, offset]`: `ldmatrix`. `Width` `B32`, `B64` or `B128` for one, two or four
    /// matrices; `Transpose`.
    Ldsm "LDSM",
    /// `[] <- [base, ur, offset, data]`: `stmatrix`, with the modifiers of `Ldsm`.
    Stsm "STSM",
    /// `[d] <- [a]`: `movmatrix`.
    Movm "MOVM.16.MT88",
    /// `[d] <- [a, descriptors, c, (accumulate)]`: `wgmma.mma_async`. `descriptors` is four uniform
    /// registers, A's pair and then B's; `a` is RZ unless A is in registers. `c` counts only if the
    /// uniform predicate `accumulate` holds. `ColumnTiles`, `DstType` `F32` or `F16`, `SrcType` `F16`,
    /// `Bf16` or `Tf32`, `NegateA`, `NegateB`, `TransposeA`, `TransposeB`, `EndsGroup`. `Sparse` adds
    /// the sources `metadata, selector Imm`.
    Hgmma "HGMMA",
    /// As `Hgmma`, without transposes. `SrcType` and `SecondType` `E4m3` or `E5m2`.
    Qgmma "QGMMA",
    /// As `Hgmma`, to s32. `ColumnTiles`, `SrcType` and `SecondType` `U8` or `S8`, `Sat`, `EndsGroup`,
    /// `Sparse`.
    Igmma "IGMMA",
    /// As `Hgmma`, counting the bits of `a & b`. `ColumnTiles`, `EndsGroup`.
    Bgmma "BGMMA",
    /// `[] <- []`: `wgmma.fence`.
    WarpgroupArrive "WARPGROUP.ARRIVE",
    /// `[] <- [groups Imm]`: `wgmma.wait_group`. It takes no wait mask.
    WarpgroupDepbar "WARPGROUP.DEPBAR.LE",

    /// `[] <- [base64, ur64, offset, shared base, shared offset, (p)]`: `cp.async`, which writes zeros
    /// unless `p`. The offsets have 12 and 20 bits. `Width`, `Bypass`, `ZeroFill`, `Prefetch`,
    /// `Eviction`, `SharedUniform`, `Addressing`.
    Ldgsts "LDGSTS",
    /// `[] <- []`: keeps its write scoreboard raised until each earlier `Ldgsts` is done.
    Ldgdepbar "LDGDEPBAR",
    /// `[] <- [base, ur, offset]`: signals an mbarrier once each earlier `Ldgsts` is done.
    /// `Transaction`.
    Arrives "ARRIVES.LDGSTSBAR.64",
    /// `[state64] <- [base, ur, offset, count]`; `Arrival`, `NoResult`, `NoComplete`, `OptOut`.
    SyncsArrive "SYNCS.ARRIVE.TRANS64",
    /// `[p] <- [base, ur, offset, parity]`: whether the phase named by bit 31 of `parity` is over.
    /// `TryWait`.
    SyncsPhasechk "SYNCS.PHASECHK.TRANS64",
    /// `[old ud64] <- [RZ, ur, offset, new ur64]`: sets an mbarrier, on the uniform datapath.
    SyncsExch "SYNCS.EXCH.64",
    /// `[] <- [base, ur, offset]`: `mbarrier.inval`.
    SyncsInvalidate "SYNCS.CCTL.IV",
    /// `[] <- [base64, URZ, offset, data]`: `st.async`. `base64` holds the address and then the
    /// mbarrier's. `Width`.
    Stas "STAS",
    /// As `Stas`: `red.async`. `AtomOp`, `AtomType`.
    Redas "REDAS",
    /// `[] <- []`: `fence.proxy.async`. `Space` `Global` or `Shared`.
    Fence "FENCE.VIEW.ASYNC",
    /// `[] <- [to64, from, size, (policy64)]`: `cp.async.bulk`, all in uniform registers. A shared `to64`
    /// holds the address and then the mbarrier's; a global `from` is a pair. `size` counts 16 bytes,
    /// and has the mask of `Multicast` in its high half. `Route`.
    Ublkcp "UBLKCP",
    /// As `Ublkcp`, from shared memory. `Route`, `AtomOp`, `AtomType`: `F16x2` and `Bf16x2` for halves,
    /// and `F32` keeps subnormals unless `Ftz`.
    Ublkred "UBLKRED",
    /// `[] <- [from64, size, (policy64)]`: prefetches into L2.
    Ublkpf "UBLKPF.L2",
    /// `[] <- [block, map64, (extra), (policy64)]`: `cp.async.bulk.tensor` to shared memory, all in
    /// uniform registers. `block` holds the address, the mbarrier's, and the coordinates. `extra` packs
    /// the operands of `Multicast` and `Im2col`, and is URZ without them. `Rank`.
    Utmaldg "UTMALDG",
    /// `[] <- [block, map64, (URZ), (policy64)]`: the same from shared memory; `block` holds the address
    /// and the coordinates. `Rank`, `Im2col`.
    Utmastg "UTMASTG",
    /// As `Utmastg`, with an `AtomOp`.
    Utmaredg "UTMAREDG",
    /// As `Utmaldg`, into L2: `block` holds only the coordinates. `Rank`, `Im2col`.
    Utmapf "UTMAPF.L2",
    /// `[] <- [map64]`; `CacheOp` `PrefetchL1` or `Invalidate`, for the cache of tensor maps.
    Utmacctl "UTMACCTL",
    /// `[] <- []`: keeps a scoreboard raised for the earlier bulk copies to global memory.
    Utmacmdflush "UTMACMDFLUSH",
    /// `[(uniform p)] <- [registers Imm]`: `setmaxnreg`. `p` says that a request was met. `Release`.
    Usetmaxreg "USETMAXREG",

    /// `[d, more, (resident p)] <- [coordinates, parameters, header ur64, index Imm]`: samples a texture.
    /// `d` takes two of the `Components` and `more` the rest. `parameters` holds those in use of the
    /// level, the offsets, the depth and the sample, or is RZ. `Geometry`, `Level`, `DstType` `F32` or
    /// `F16`, `TexelOffset`, `DepthCompare`, `Eviction`, `NoDependents`.
    Tex "TEX",
    /// As `Tex`, at integer coordinates. `Level` `Zero` or `Given`, `Multisample`, `ClampCoordinates`.
    Tld "TLD",
    /// As `Tex`, for one `Channel` of four texels.
    Tld4 "TLD4",
    /// As `Tex`, with gradients as the parameters. The offsets go with the coordinates.
    Txd "TXD",
    /// `[d, more] <- [level, header ur64, index Imm]`; `TextureQuery`, `Components`.
    Txq "TXQ",
    /// `[d, (resident p)] <- [coordinates, header UReg, index Imm]`: reads a surface. `Geometry`,
    /// `Width`, `ByteAddress` or `Formatted`, `Border`, `Order`, `Scope`, `Eviction`.
    Suld "SULD",
    /// `[] <- [coordinates, data, header UReg, index Imm]`, with the modifiers of `Suld`.
    Sust "SUST",
    /// As `Sust`, with an `AtomOp` and an integer `AtomType`. `ByFormat`.
    Sured "SURED",
    /// `[d, (resident p)] <- [coordinates, data, header UReg, index Imm]`: `Sured` with a result.
    Suatom "SUATOM",

    /// `[] <- [barrier, (threads), (p)]`: each a register or an immediate, but two registers must be
    /// the same one, holding `threads << 16 | barrier`. `Imm(0)` threads, the default, is the whole block. Reductions read `p`. `BarMode`.
    Bar "BAR",
    /// `[d, (p)] <- []`: the count, or the truth, that the last reducing `Bar` gave.
    B2r "B2R",
    /// `[d, (p)] <- [a, lane, clamp]`: the last two are registers or immediates. `ShflMode`.
    Shfl "SHFL",
    /// `[ballot, (p)] <- [q]`, over the active threads. `VoteMode`.
    Vote "VOTE",
    /// `[uniform ballot, (uniform p)] <- [q]`; `VoteMode`.
    Voteu "VOTEU",
    /// `[d, (p)] <- [a]`; `VoteMode` `Any`, or `All`, which writes `p`. `Width` `B32` or `B64`.
    Match "MATCH",
    /// `[ud] <- [a]`; `ReduxOp`, `Signed`.
    Redux "REDUX",
    /// `[uniform lane, p] <- [(q)]`: picks one of the active threads in which `q` holds.
    Elect "ELECT",
    /// `[] <- [mask]`: a register, or `Imm(0xffff_ffff)`. With `Collective`, `[mask, Target]`, the
    /// target being the instruction after `Endcollective`. A register also takes `Exclusive`.
    /// Before Hopper the mask is any immediate or a register, and there is no `Collective`.
    Warpsync "WARPSYNC",
    /// `[] <- []`.
    Endcollective "ENDCOLLECTIVE",
    /// `[] <- [Barrier, Target]`: the target is the instruction after the `Bsync`.
    Bssy "BSSY",
    /// `[] <- [Barrier]`.
    Bsync "BSYNC",
    /// `[] <- [Barrier, (p)]`.
    Break "BREAK",
    /// `[d] <- [Barrier]`, which takes `Clear`, or `[Barrier] <- [a]`.
    Bmov "BMOV",
    /// `[] <- []`: a whole warp arrives at its cluster's barrier.
    UcgabarArv "UCGABAR_ARV",
    /// `[] <- []`: waits until the whole cluster has arrived.
    UcgabarWait "UCGABAR_WAIT",
    /// `[] <- []`: lets the grids that depend on this one start.
    Preexit "PREEXIT",
    /// `[] <- []`: waits for the grids that this one depends on, and for what they wrote.
    Acqbulk "ACQBULK",
    /// `[] <- []`.
    Yield "YIELD",
    /// `[] <- [Target, (p), (mask UReg)]`: taken if the guard and `p` hold. `BranchMode`; `Diverged`
    /// and `Converged` may name the threads in question by `mask`. With `Uniform`, a uniform
    /// predicate in place of `mask` is one more condition.
    Bra "BRA",
    /// `[] <- [a64, Target, (p)]`: branches to the target plus `a64`.
    Brx "BRX",
    /// As `Brx`, with a uniform pair.
    Brxu "BRXU",
    /// `[] <- [Target, (p)]`, or `[a64, Target, (p)]` to add a register. With `Absolute` the target
    /// counts from zero. It saves no return address.
    Call "CALL",
    /// `[] <- [a64, Target, (p)]`: returns to the target plus `a64`. `Absolute`, as in `Call`.
    Ret "RET",
    /// `[d64] <- [Target]`: the absolute address of the target. Before Hopper it has no source, and
    /// gives its own address.
    Lepc "LEPC",
    /// `[ud64] <- []`: reads the program counter.
    Ulepc "ULEPC",
    /// `[d64] <- []`: where the warp's local memory lies.
    Getlmembase "GETLMEMBASE",
    /// `[] <- [a64]`.
    Setlmembase "SETLMEMBASE",
    /// `[] <- [bytes Imm]`: sets the size of the block's shared memory.
    Usetshmsz "USETSHMSZ",
    /// `[d] <- []` or `[] <- [a]`: moves a word of the address at which a thread resumes. `High`.
    Rpcmov "RPCMOV.32",
    /// `[] <- [(p)]`.
    Exit "EXIT",
    /// `[] <- [(code Imm)]`: `BPT.TRAP`. The default code, 1, is PTX's `trap`.
    Bpt "BPT",
    /// `[] <- [events Imm]`: signals performance-monitor events.
    Pmtrig "PMTRIG",
    /// `[] <- [nanoseconds]`; `UntilPhase`.
    Nanosleep "NANOSLEEP",
    /// `[] <- [scoreboard Imm, count Imm, (mask Imm)]`: waits until the scoreboard is at most `count`
    /// and those in `mask` are clear.
    Depbar "DEPBAR",
    /// `[] <- [mask Imm]`: waits until the scoreboards in `mask` are clear.
    DepbarClear "DEPBAR",
    /// `[] <- []`.
    Nop "NOP",

    /// `[d64] <- [a64, b64, c64]`: one `Step` of Turing's `mma.m8n8k4`. `DstType`, `SrcType` (that of
    /// `c`), `TransposeA`, `TransposeB`.
    Hmma884 "HMMA.884",
    /// As `Hmma`, on Ada and later. `SrcType` and `SecondType` `E4m3` or `E5m2`.
    Qmma "QMMA",

    /// `[ud] <- [Const, index UReg]`: Blackwell's `Uldc`, with a scoreboard. `Width`.
    Ldcu "LDCU",
    /// `[d] <- [a, b, c, min]`: `Fmnmx` of three.
    Fmnmx3 "FMNMX3",
    /// As `Redux`, at fixed latency, for `Min` and `Max`.
    Credux "CREDUX",
    /// `[] <- []`: `SyncsInvalidate` for every mbarrier.
    SyncsInvalidateAll "SYNCS.CCTL.IVALL",
    /// `[d64] <- [a]`: widens a matrix of 4-bit numbers to bytes.
    MovmWiden "MOVM.U4TO8.M832",
    /// `[d64, (co)] <- [a64, b64, (ci)]`; `Extended`.
    Iadd64 "IADD.64",
    /// `[d64, (p), (q)] <- [a64, b64, min, predicate]`; `Signed`.
    Imnmx64 "IMNMX",
    /// As `Isetp`, on pairs.
    Isetp64 "ISETP",
    /// `[d64] <- [b64]`, or `[low Imm, high Imm]`.
    Mov64 "MOV.64",
    /// As `Sel`, on pairs.
    Sel64 "SEL.64",
    /// As `ImadHi`.
    UimadHi "UIMAD.HI",
    /// As `Imnmx64`.
    Uimnmx64 "UIMNMX",
    /// As `Isetp64`.
    Uisetp64 "UISETP",
    /// As `Mov64`.
    Umov64 "UMOV.64",
    /// As `Sel64`.
    Usel64 "USEL.64",
    /// As `Vimnmx`.
    Uvimnmx "UVIMNMX",
    /// As `Iabs`.
    Uiabs "UIABS",
    /// As `Fadd`.
    Ufadd "UFADD",
    /// As `Fmul`.
    Ufmul "UFMUL",
    /// As `Ffma`.
    Uffma "UFFMA",
    /// As `Fsel`.
    Ufsel "UFSEL",
    /// As `Fmnmx`.
    Ufmnmx "UFMNMX",
    /// As `Fsetp`.
    Ufsetp "UFSETP",
    /// As `F2i`.
    Uf2i "UF2I",
    /// As `I2f`.
    Ui2f "UI2F",
    /// As `I2fp`.
    Ui2fp "UI2FP",
    /// As `I2i`.
    Ui2i "UI2I",
    /// As `Cs2r`, to uniform registers.
    Cs2ur "CS2UR",
}

/// A pattern for the opcodes that only Blackwell has, which are listed but neither made nor run.
#[macro_export]
macro_rules! blackwell_opcodes {
    () => {
        $crate::Opcode::Ldcu
            | $crate::Opcode::Fmnmx3
            | $crate::Opcode::Credux
            | $crate::Opcode::SyncsInvalidateAll
            | $crate::Opcode::MovmWiden
            | $crate::Opcode::Iadd64
            | $crate::Opcode::Imnmx64
            | $crate::Opcode::Isetp64
            | $crate::Opcode::Mov64
            | $crate::Opcode::Sel64
            | $crate::Opcode::UimadHi
            | $crate::Opcode::Uimnmx64
            | $crate::Opcode::Uisetp64
            | $crate::Opcode::Umov64
            | $crate::Opcode::Usel64
            | $crate::Opcode::Uvimnmx
            | $crate::Opcode::Uiabs
            | $crate::Opcode::Ufadd
            | $crate::Opcode::Ufmul
            | $crate::Opcode::Uffma
            | $crate::Opcode::Ufsel
            | $crate::Opcode::Ufmnmx
            | $crate::Opcode::Ufsetp
            | $crate::Opcode::Uf2i
            | $crate::Opcode::Ui2f
            | $crate::Opcode::Ui2fp
            | $crate::Opcode::Ui2i
            | $crate::Opcode::Cs2ur
    };
}
