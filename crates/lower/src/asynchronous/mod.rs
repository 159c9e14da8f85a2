//! Copies that run beside the thread, and the mbarriers and groups by which it awaits them.

mod ampere;
mod bulk;
mod copy;
mod mbarrier;
mod tensor_map;

use ir::Operand;
use ptx::Opcode as Ptx;
use sass::{Mods, Opcode};

use crate::lowerer::{Lowered, Lowerer, Statement};

impl Lowerer<'_> {
    pub fn asynchronous(&mut self, s: Statement) -> Lowered {
        use Ptx::*;
        match s.opcode {
            CpAsync => self.copy(s),
            MbarrierInit
            | MbarrierInval
            | MbarrierArrive
            | MbarrierArriveDrop
            | MbarrierTestWait
            | MbarrierPendingCount
            | CpAsyncMbarrierArrive
                if self.b.chip().is_before_hopper() =>
            {
                self.branching_around(|this| this.ampere_mbarrier(s))
            }
            StAsync | RedAsync => self.remote_store(s),
            MbarrierExpectTx | MbarrierCompleteTx | MbarrierArrive | MbarrierArriveDrop
                if !s.modifiers.has(ptx::Flag::NoComplete) =>
            {
                self.arrive(s)
            }
            // The rest concern the warp as a whole, so no guard can leave threads out of them.
            _ => self.branching_around(|this| match s.opcode {
                CpAsyncCommitGroup
                | CpAsyncWaitGroup
                | CpAsyncWaitAll
                | CpAsyncBulkCommitGroup
                | CpAsyncBulkWaitGroup => {
                    this.group(s);
                    Ok(())
                }
                CpAsyncBulk | CpReduceAsyncBulk | CpAsyncBulkPrefetch => this.bulk_copy(s),
                CpAsyncBulkTensor | CpReduceAsyncBulkTensor | CpAsyncBulkPrefetchTensor => {
                    this.tensor_copy(s)
                }
                TensormapReplace | TensormapCpFenceproxy | Prefetch | FenceProxy => {
                    this.tensor_map(s)
                }
                _ => this.mbarrier(s),
            }),
        }
    }

    /// Loops until `serve` has served every thread. It gives the predicate of those that it did.
    pub fn serving_each(&mut self, serve: impl FnOnce(&mut Self) -> Operand) {
        let (again, done) = (self.b.new_block(), self.b.new_block());
        self.b.function[again].keep_rolled = true;
        self.b.function.takes_turns = true;
        self.b.jump(again);
        self.b.continue_in(again);
        let is_served = serve(self);
        self.b.branch(is_served, done, again);
        self.b.continue_in(done);
    }

    /// Has each thread in turn run an instruction that takes its sources from uniform registers.
    fn one_at_a_time(&mut self, opcode: Opcode, mods: Mods, sources: &[Operand]) {
        self.serving_each(|this| {
            let is_elected = this.b.test(Opcode::Elect, Mods::NONE, &[]);
            this.effect(opcode, mods, &[&[is_elected], sources].concat());
            is_elected
        });
    }
}
