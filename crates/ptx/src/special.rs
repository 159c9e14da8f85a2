//! The predefined, read-only registers.

use crate::isa::Since;
use crate::types::Type;

/// One component of a three-dimensional special register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    X,
    Y,
    Z,
}

/// A special register. The unused `.w` component of a vector arrives as an immediate zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpecialReg {
    Tid(Axis),
    Ntid(Axis),
    Ctaid(Axis),
    Nctaid(Axis),
    Clusterid(Axis),
    Nclusterid(Axis),
    ClusterCtaid(Axis),
    ClusterNctaid(Axis),
    ClusterCtarank,
    ClusterNctarank,
    IsExplicitCluster,
    Laneid,
    Warpid,
    Nwarpid,
    Smid,
    Nsmid,
    Gridid,
    LanemaskEq,
    LanemaskLe,
    LanemaskLt,
    LanemaskGe,
    LanemaskGt,
    Clock,
    ClockHi,
    Clock64,
    Globaltimer,
    GlobaltimerLo,
    GlobaltimerHi,
    /// `%pm0` to `%pm7`.
    Pm(u8),
    /// `%pm0_64` to `%pm7_64`.
    Pm64(u8),
    /// `%envreg0` to `%envreg31`.
    Envreg(u8),
    TotalSmemSize,
    AggrSmemSize,
    DynamicSmemSize,
    ReservedSmemOffsetBegin,
    ReservedSmemOffsetEnd,
    ReservedSmemOffsetCap,
    /// `%reserved_smem_offset_0` and `_1`.
    ReservedSmemOffset(u8),
    CurrentGraphExec,
}

impl SpecialReg {
    /// The register's own type. An instruction may read it through a narrower one.
    pub const fn ty(self) -> Type {
        use SpecialReg::*;
        match self {
            IsExplicitCluster => Type::Pred,
            Gridid | Clock64 | Globaltimer | Pm64(_) | CurrentGraphExec => Type::U64,
            _ => Type::U32,
        }
    }

    /// The three-dimensional register called `name`.
    pub(crate) fn vector(name: &str) -> Option<fn(Axis) -> Self> {
        use SpecialReg::*;
        Some(match name {
            "%tid" => Tid,
            "%ntid" => Ntid,
            "%ctaid" => Ctaid,
            "%nctaid" => Nctaid,
            "%clusterid" => Clusterid,
            "%nclusterid" => Nclusterid,
            "%cluster_ctaid" => ClusterCtaid,
            "%cluster_nctaid" => ClusterNctaid,
            _ => return None,
        })
    }

    /// The scalar register called `name`.
    pub(crate) fn scalar(name: &str) -> Option<Self> {
        use SpecialReg::*;
        let numbered = |prefix, suffix, count| {
            let number = name.strip_prefix(prefix)?.strip_suffix(suffix)?.parse::<u8>().ok()?;
            (number < count).then_some(number)
        };
        Some(match name {
            "%cluster_ctarank" => ClusterCtarank,
            "%cluster_nctarank" => ClusterNctarank,
            "%is_explicit_cluster" => IsExplicitCluster,
            "%laneid" => Laneid,
            "%warpid" => Warpid,
            "%nwarpid" => Nwarpid,
            "%smid" => Smid,
            "%nsmid" => Nsmid,
            "%gridid" => Gridid,
            "%lanemask_eq" => LanemaskEq,
            "%lanemask_le" => LanemaskLe,
            "%lanemask_lt" => LanemaskLt,
            "%lanemask_ge" => LanemaskGe,
            "%lanemask_gt" => LanemaskGt,
            "%clock" => Clock,
            "%clock_hi" => ClockHi,
            "%clock64" => Clock64,
            "%globaltimer" => Globaltimer,
            "%globaltimer_lo" => GlobaltimerLo,
            "%globaltimer_hi" => GlobaltimerHi,
            "%total_smem_size" => TotalSmemSize,
            "%aggr_smem_size" => AggrSmemSize,
            "%dynamic_smem_size" => DynamicSmemSize,
            "%reserved_smem_offset_begin" => ReservedSmemOffsetBegin,
            "%reserved_smem_offset_end" => ReservedSmemOffsetEnd,
            "%reserved_smem_offset_cap" => ReservedSmemOffsetCap,
            "%current_graph_exec" => CurrentGraphExec,
            _ => numbered("%pm", "", 8)
                .map(Pm)
                .or_else(|| numbered("%pm", "_64", 8).map(Pm64))
                .or_else(|| numbered("%envreg", "", 32).map(Envreg))
                .or_else(|| numbered("%reserved_smem_offset_", "", 2).map(ReservedSmemOffset))?,
        })
    }

    /// Whether `mov` may read fewer bits than it has, as old PTX did.
    pub(crate) const fn may_be_narrowed(self) -> bool {
        use SpecialReg::*;
        matches!(self, Tid(_) | Ntid(_) | Ctaid(_) | Nctaid(_) | Gridid)
    }

    pub(crate) const fn since(self) -> Since {
        use SpecialReg::*;
        match self {
            Clusterid(_) | Nclusterid(_) | ClusterCtaid(_) | ClusterNctaid(_) | ClusterCtarank
            | ClusterNctarank | IsExplicitCluster => Since(90, 78),
            AggrSmemSize => Since(90, 81),
            ReservedSmemOffsetBegin
            | ReservedSmemOffsetEnd
            | ReservedSmemOffsetCap
            | ReservedSmemOffset(_) => Since(80, 76),
            CurrentGraphExec => Since(50, 80),
            Pm64(_) => Since(50, 40),
            Globaltimer | GlobaltimerLo | GlobaltimerHi => Since(30, 31),
            ClockHi => Since(20, 50),
            TotalSmemSize | DynamicSmemSize => Since(20, 41),
            _ => Since(0, 0),
        }
    }
}
