//! The special registers of a machine with one multiprocessor, whose clock counts instructions.

use ptx::SpecialReg;

use super::Step;
use crate::block::WARP_SIZE;
use crate::error::{Result, fail};

const WARPS_PER_MULTIPROCESSOR: u32 = 64;

impl Step<'_, '_, '_> {
    pub(super) fn special(&self, special: SpecialReg) -> Result<u64> {
        use SpecialReg::*;
        let (thread, launch) = (&self.thread, self.grid.launch);
        let lane = thread.rank % WARP_SIZE as u32;
        let cluster = self.grid.cluster.unwrap_or([1; 3]);
        let below = (1 << lane) - 1;
        let value = match special {
            Tid(axis) => thread.index(self.grid)[axis as usize],
            Ntid(axis) => launch.block[axis as usize],
            Ctaid(axis) => thread.block[axis as usize],
            Nctaid(axis) => launch.grid[axis as usize],
            Clusterid(axis) => thread.block[axis as usize] / cluster[axis as usize],
            Nclusterid(axis) => launch.grid[axis as usize] / cluster[axis as usize],
            ClusterCtaid(axis) => thread.block[axis as usize] % cluster[axis as usize],
            ClusterNctaid(axis) => cluster[axis as usize],
            ClusterCtarank => thread.cluster_rank,
            ClusterNctarank => cluster.iter().product(),
            Nsmid => 1,
            Smid | Pm(_) | Pm64(_) | Envreg(_) | CurrentGraphExec => 0,
            IsExplicitCluster => self.grid.cluster.is_some().into(),
            Laneid => lane,
            Warpid => thread.rank / WARP_SIZE as u32,
            Nwarpid => WARPS_PER_MULTIPROCESSOR,
            LanemaskEq => 1 << lane,
            LanemaskLt => below,
            LanemaskLe => below | 1 << lane,
            LanemaskGe => !below,
            LanemaskGt => !below << 1,
            Gridid => return Ok(self.grid.id),
            Clock64 | Globaltimer => return Ok(thread.clock),
            Clock | GlobaltimerLo => thread.clock as u32,
            ClockHi | GlobaltimerHi => (thread.clock >> 32) as u32,
            DynamicSmemSize => launch.dynamic_shared_bytes,
            TotalSmemSize
            | AggrSmemSize
            | ReservedSmemOffsetBegin
            | ReservedSmemOffsetEnd
            | ReservedSmemOffsetCap
            | ReservedSmemOffset(_) => {
                fail!(Unsupported, "this register depends on how an assembler lays out memory")
            }
        };
        Ok(value.into())
    }
}
