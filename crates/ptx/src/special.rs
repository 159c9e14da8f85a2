//! The predefined, read-only registers.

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
}
