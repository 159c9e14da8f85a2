//! Memory fences, and the barriers of blocks, clusters and grids.

use ir::Operand;
use ptx::{Flag, Mode, Modifiers, Opcode as Ptx, Operation, Proxy, Scope, Semantics, Space};
use sass::mods::{self, BarMode, Order, SeqCst};
use sass::sm90::abi;
use sass::{Mods, Opcode};

use crate::lowerer::{Lowered, Lowerer, Statement};
use crate::words::{ONES, Words, ZERO, imm, single};

/// An earlier grid may write what `ld.global.nc` reads, so such loads must not rise above the wait.
pub(crate) fn order_read_only_loads(function: &mut ir::Function) {
    for inst in function.blocks.iter_mut().flat_map(|block| &mut block.insts) {
        if inst.is(Opcode::Ldg) && inst.mods.has(Order::Constant) {
            inst.mods = inst.mods.with(Order::Weak);
        }
    }
}

impl Lowerer<'_> {
    pub fn fence(&mut self, s: Statement) {
        let (scope, semantics) = match s.opcode {
            Ptx::FenceProxy if s.modifiers.proxy() == Some(Proxy::Alias) => {
                (Scope::Sys, Some(Semantics::Sc))
            }
            Ptx::FenceProxy if s.modifiers.proxy() == Some(Proxy::TensormapGeneric) => {
                let scope =
                    if s.modifiers.scope() == Some(Scope::Sys) { Scope::Sys } else { Scope::Gpu };
                (scope, Some(Semantics::Release))
            }
            _ if s.modifiers.has(Flag::SyncRestrict) => (Scope::Cta, None),
            _ if s.opcode == Ptx::FenceProxy || s.modifiers.has(Flag::SyncRestrictCta) => {
                return self.fence_copies(s.modifiers);
            }
            // Whatever follows an `mbarrier.init` waits for it anyway.
            _ if s.modifiers.has(Flag::MbarrierInit) => {
                self.b.emit(ir::Op::Fence, Mods::NONE, &[], &[]);
                return;
            }
            Ptx::Membar => (s.modifiers.scope().unwrap_or(Scope::Sys), Some(Semantics::Sc)),
            _ => (s.modifiers.scope().unwrap_or(Scope::Sys), s.modifiers.semantics()),
        };
        if semantics != Some(Semantics::Acquire) || scope == Scope::Cta {
            self.publish(scope, semantics == Some(Semantics::Sc));
        }
        if semantics != Some(Semantics::Release) {
            self.refresh(scope);
        }
    }

    /// Orders the thread's own accesses with those of asynchronous copies and products.
    fn fence_copies(&mut self, modifiers: &Modifiers) {
        let is_local =
            modifiers.space() == Some(Space::Shared) || modifiers.has(Flag::SyncRestrictCta);
        if modifiers.space() == Some(Space::Global) {
            return self.effect(Opcode::Fence, Mods::of(mods::Space::Global), &[]);
        }
        self.effect(
            Opcode::Membar,
            Mods::of(if is_local { mods::Scope::Cta } else { mods::Scope::Gpu }),
            &[],
        );
        self.effect(Opcode::Fence, Mods::of(mods::Space::Shared), &[]);
    }

    /// The fence that comes before an access, if it releases.
    pub fn release(&mut self, modifiers: &Modifiers) {
        if matches!(modifiers.semantics(), Some(Semantics::Release | Semantics::AcqRel)) {
            self.publish(modifiers.scope().unwrap_or(Scope::Gpu), false);
        }
    }

    /// The fence that comes after an access, if it acquires.
    pub fn acquire(&mut self, modifiers: &Modifiers) {
        if matches!(modifiers.semantics(), Some(Semantics::Acquire | Semantics::AcqRel)) {
            self.refresh(modifiers.scope().unwrap_or(Scope::Gpu));
        }
    }

    /// Waits until earlier accesses are visible to the threads of `scope`.
    pub fn publish(&mut self, scope: Scope, is_sequential: bool) {
        let reach = match scope {
            Scope::Cta => mods::Scope::Cta,
            Scope::Cluster | Scope::Gpu => mods::Scope::Gpu,
            Scope::Sys => mods::Scope::Sys,
        };
        self.effect(Opcode::Membar, Mods::of(reach).with_if(is_sequential, SeqCst), &[]);
        if scope != Scope::Cta {
            self.effect(Opcode::Errbar, Mods::NONE, &[]);
            if self.b.chip().has(Opcode::Cgaerrbar) {
                self.effect(Opcode::Cgaerrbar, Mods::NONE, &[]);
            }
        }
    }

    /// Drops what L1 holds, which only the block's own writes keep up to date.
    fn refresh(&mut self, scope: Scope) {
        if scope != Scope::Cta {
            self.effect(Opcode::CctlIvall, Mods::NONE, &[]);
        }
    }

    pub fn barrier(&mut self, s: Statement) -> Lowered {
        let mode = match (s.opcode, s.modifiers.operation()) {
            (Ptx::BarrierSync, _) => BarMode::Sync,
            (Ptx::BarrierArrive, _) => BarMode::Arrive,
            (_, Some(Operation::And)) => BarMode::RedAnd,
            (_, Some(Operation::Or)) => BarMode::RedOr,
            _ => BarMode::RedPopc,
        };
        let reduces = s.opcode == Ptx::BarrierRed;
        let operands = if reduces { &s.operands[1..s.operands.len() - 1] } else { s.operands };
        let last = u32::from(abi::BLOCK_BARRIERS) - 1;
        let mut barrier = self.word(&operands[0]);
        let mut threads = operands.get(1).map_or(ZERO, |operand| self.word(operand));
        if let Some(number) = barrier.as_imm() {
            barrier = imm(number & last);
        }
        self.barriers = self.barriers.max(barrier.as_imm().unwrap_or(last) + 1);
        if let Some(count) = threads.as_imm().filter(|&count| count > abi::MAX_THREADS_PER_BLOCK) {
            return Err(format!(
                "A barrier cannot wait for {count} threads; a block has at most {}",
                abi::MAX_THREADS_PER_BLOCK
            ));
        }
        if barrier.as_imm().is_none() && threads.as_imm().is_none() {
            // The machine reads one register, with the count in its upper half.
            let count = self.b.shl(threads, imm(16));
            barrier = self.b.merge(barrier, imm(last), count);
            threads = barrier;
        }
        self.gather_warp(s);
        if !reduces {
            self.effect(Opcode::Bar, Mods::of(mode), &[barrier, threads]);
            return Ok(());
        }
        let vote = self.predicate(&s.operands[s.operands.len() - 1]);
        self.effect(Opcode::Bar, Mods::of(mode), &[barrier, threads, vote]);
        let result = if mode == BarMode::RedPopc {
            self.b.word(Opcode::B2r, Mods::NONE, &[])
        } else {
            let truth = self.b.pred();
            self.b.emit(Opcode::B2r, Mods::NONE, &[Operand::UNDEF, truth], &[]);
            truth
        };
        self.write(&s.operands[0], single(result));
        Ok(())
    }

    /// The machine's barriers count warps, so a warp must come to one whole.
    pub fn gather_warp(&mut self, s: Statement) {
        if s.modifiers.has(Flag::Aligned) {
            self.b.function.aligned_barriers.insert(self.b.origin);
        }
        self.effect(Opcode::Warpsync, Mods::NONE, &[ONES]);
    }

    /// A block that was launched in no cluster has no cluster barrier, and uses its own.
    pub fn cluster_barrier(&mut self, s: Statement) -> Lowered {
        let [clustered, alone, done] = [(); 3].map(|()| self.b.new_block());
        let flag = Operand::constant(abi::DRIVER_BANK, abi::IS_EXPLICIT_CLUSTER);
        let is_clustered = self.b.equal(flag, imm(1));
        self.b.branch(is_clustered, clustered, alone);
        self.b.continue_in(clustered);
        let waits = s.opcode == Ptx::BarrierClusterWait;
        if !waits && s.modifiers.semantics() != Some(Semantics::Relaxed) {
            self.publish(Scope::Cluster, false);
        }
        self.gather_warp(s);
        self.effect(if waits { Opcode::UcgabarWait } else { Opcode::UcgabarArv }, Mods::NONE, &[]);
        if waits {
            self.refresh(Scope::Cluster);
        }
        self.b.jump(done);
        self.b.continue_in(alone);
        if waits {
            self.barriers = self.barriers.max(1);
            self.gather_warp(s);
            self.effect(Opcode::Bar, Mods::of(BarMode::Sync), &[ZERO, ZERO]);
        }
        self.fall_into(done);
        Ok(())
    }

    pub fn grid_dependency(&mut self, s: Statement) -> Lowered {
        let waits = s.modifiers.mode() == Some(Mode::Wait);
        self.awaits_grid |= waits;
        self.effect(if waits { Opcode::Acqbulk } else { Opcode::Preexit }, Mods::NONE, &[]);
        Ok(())
    }

    pub fn sleep(&mut self, s: Statement) -> Lowered {
        let nanoseconds = self.word(&s.operands[0]);
        self.effect(Opcode::Nanosleep, Mods::NONE, &[nanoseconds]);
        Ok(())
    }
}
