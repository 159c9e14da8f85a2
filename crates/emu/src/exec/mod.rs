//! What each instruction computes. This file reads and writes operands, and picks the family.

mod collective;
mod control;
mod convert;
mod copy;
mod float;
mod integer;
mod matrix;
mod mbarrier;
mod memory;
mod mufu;
mod service;
mod tensor;
mod texture;
mod warpgroup;

use std::array::from_fn;

use sass::mods::{BoolOp, BranchMode, Group, Modifier};
use sass::sm90::abi;
use sass::{Instruction, Opcode, Operand, OperandKind, PT, RZ};

pub use self::control::{Arrival, Flow, follow};
use crate::block::Grid;
use crate::error::{Result, fail};
use crate::memory::GlobalMemory;
use crate::program::Pc;
use crate::registers::{Accesses, Lanes, Register, garbage, has_lane, lanes_of, lanes_where};
use crate::shared::SharedMemory;
use crate::warp::Warp;

/// One execution of an instruction by a part of a warp.
pub struct Step<'a> {
    pub grid: &'a Grid<'a>,
    pub instruction: &'a Instruction,
    pub pc: Pc,
    /// The threads at this instruction, whatever its guard.
    pub active: u32,
    pub accesses: Accesses,
    pub warp: &'a mut Warp,
    pub block_id: [u32; 3],
    /// The block's, in its cluster.
    pub rank: u32,
    pub shared: &'a mut SharedMemory,
    pub spare_registers: &'a mut u32,
    pub global: &'a mut GlobalMemory,
    pub clock: u64,
}

impl Step<'_> {
    pub fn execute(&mut self) -> Result<Flow> {
        use Opcode::*;
        self.await_groups(self.instruction.control.wait_mask, 0);
        self.accesses.lanes = self.active & self.condition(self.instruction.guard);
        // `BRA.DIV` counts a false guard as divergence.
        let tests_guard = self.instruction.opcode == Bra && self.has(BranchMode::Diverged);
        if self.lanes() == 0 && !tests_guard {
            return Ok(Flow::Next);
        }
        self.check_constants()?;
        match self.instruction.opcode {
            Iadd3 | Uiadd3 => self.iadd3(),
            Uiadd3Wide => self.iadd3_wide(),
            Viadd => self.viadd(),
            Imad | Uimad => self.imad(),
            ImadWide | UimadWide | ImadHi => self.imad_wide(),
            Lea | Ulea => self.lea(),
            Lop3 | Ulop3 => self.lop3(),
            Plop3 | Uplop3 | Plop3Sign | Uplop3Sign => self.plop3(),
            Shf | Ushf => self.shf(),
            Prmt | Uprmt => self.prmt(),
            Sel | Usel => self.sel(),
            Mov | Umov => self.unary(|b| b),
            Isetp | Uisetp => self.isetp(),
            Imnmx | Vimnmx | Vimnmx3 | Viaddmnmx => self.integer_min_max(),
            Iabs => self.unary(|b| (b as i32).unsigned_abs()),
            Vabsdiff | Vabsdiff4 => self.absolute_difference()?,
            Popc | Upopc => self.unary(u32::count_ones),
            Flo | Uflo => self.flo()?,
            Brev | Ubrev => self.unary(u32::reverse_bits),
            Sgxt | Usgxt => self.sgxt(),
            Bmsk | Ubmsk => self.bmsk(),
            Idp => self.idp(),
            P2r | Up2ur => self.p2r(),
            R2p | Ur2up => self.r2p(),

            Fadd | Fmul | Ffma | Dadd | Dmul | Dfma | Hmul2 | Hfma2 | Hfma2Mma => {
                self.float_arithmetic();
            }
            Hadd2 => {
                self.require_exact_halves()?;
                self.float_arithmetic();
            }
            Hadd2F32 => self.hadd2_f32(),
            Fsel => self.fsel(),
            Fmnmx | Hmnmx2 => self.float_min_max(),
            Vhmnmx => self.half_min_max3(),
            Fsetp | Dsetp => self.fsetp(),
            Fset | Hset2 => self.fset(),
            Hsetp2 => self.hsetp2(),
            Fchk => self.fchk(),
            Mufu => self.mufu()?,

            F2f | F2i | I2f | I2fp | Frnd | I2i => self.convert()?,
            F2fp => self.f2fp()?,
            F2ip | I2ip => self.pack_bytes()?,

            S2r | Cs2r | S2ur => self.special_register()?,
            R2ur => self.r2ur()?,
            Shfl => self.shfl(),
            Vote | Voteu => self.vote(),
            Match => self.match_values(),
            Redux => self.redux(),
            Elect => self.elect(),
            B2r => self.b2r(),

            Ldc | Uldc => self.load_constant()?,
            Ldg | Lds | Ldl | Ld => self.load()?,
            Stg | Sts | Stl | St => self.store()?,
            Atomg | Atoms | Atom | Red => self.atomic()?,
            Ldgmc => self.load_multimem()?,
            Qspc => self.qspc()?,
            // Memory is coherent here, so only the operands of cache controls and fences matter.
            Cctl | Cctll => _ = self.places()?,
            CctlIvall | Membar | Errbar | Cgaerrbar | Fence | Pmtrig | Nop => {}
            // Grids run one after another.
            Preexit | Acqbulk => {}

            Hmma | Imma | Bmma | Dmma | Qmma => self.mma()?,
            Ldsm => self.ldsm()?,
            Stsm => self.stsm()?,
            Movm => self.movm()?,
            Hgmma | Qgmma | Igmma | Bgmma => self.warpgroup_mma()?,
            WarpgroupArrive => self.require_whole_warp()?,
            WarpgroupDepbar | DepbarClear => self.warpgroup_wait()?,
            Usetmaxreg => return self.set_register_limit(),

            Ldgsts => self.ldgsts()?,
            Ldgdepbar => self.warp.copies.close(self.instruction.control.write_scoreboard),
            Stas | Redas => self.store_remotely()?,
            Ublkcp | Ublkred => self.bulk_copy()?,
            Utmaldg => self.tensor_load()?,
            Utmastg | Utmaredg => self.tensor_store()?,
            Ublkpf | Utmapf | Utmacctl => self.prefetch(),
            Utmacmdflush => self.warp.bulk_stores.close(self.instruction.control.read_scoreboard),
            Depbar => self.depbar(),
            SyncsExch => self.mbarrier_exchange()?,
            SyncsInvalidate => self.mbarrier_invalidate()?,
            SyncsArrive => self.mbarrier_arrive()?,
            SyncsPhasechk => return self.mbarrier_test(),
            Arrives => self.arrive_after_copies()?,
            UcgabarArv | UcgabarWait => return self.cluster_barrier(),

            Tex | Tld | Tld4 | Txd | Txq | Suld | Sust | Sured => self.texture()?,

            Bssy => self.bssy(),
            Bmov => self.bmov(),
            Rpcmov => self.rpcmov(),
            Lepc => self.lepc(),
            Bar => return self.bar(),
            Warpsync => return self.warpsync(),
            Endcollective => return Ok(Flow::EndCollective),
            Bsync => return Ok(Flow::Bsync(self.convergence_barrier(self.src(0)))),
            Break => return Ok(self.leave_barrier()),
            Yield => return Ok(Flow::Yield),
            Nanosleep => return Ok(self.nanosleep()),
            Bra => return self.bra(),
            Ret if self.grid.program.is_extern(self.pc) => return self.service(),
            Brx | Call | Ret => return self.jump(),
            Exit => return Ok(self.exit()),
            Ulepc
            | Brxu
            | Getlmembase
            | Setlmembase
            | Usetshmsz
            | Suatom
            | Hmma884
            | sass::blackwell_opcodes!() => {
                fail!(Unsupported, "{} is not modelled", self.instruction.opcode.name())
            }
            Bpt => fail!(Trap, "the kernel trapped"),
        }
        Ok(Flow::Next)
    }

    /// The threads that execute.
    fn lanes(&self) -> u32 {
        self.accesses.lanes
    }

    fn first_lane(&self) -> usize {
        self.lanes().trailing_zeros() as usize
    }

    fn has(&self, modifier: impl Modifier) -> bool {
        self.instruction.mods.has(modifier)
    }

    fn get<G: Group>(&self) -> G {
        self.instruction.mods.get()
    }

    /// Source `index`; RZ in a form that lacks it.
    fn src(&self, index: usize) -> Operand {
        self.instruction.srcs.get(index).copied().unwrap_or(Operand::RZ)
    }

    fn bank(&self, bank: u8) -> &[u8] {
        self.grid.banks.get(usize::from(bank)).copied().unwrap_or_default()
    }

    /// Loads check their own addresses, which may have an index.
    fn check_constants(&self) -> Result {
        for operand in &self.instruction.srcs {
            if let OperandKind::Const { bank, offset } = operand.kind
                && usize::from(offset) >= self.bank(bank).len()
                && !matches!(self.instruction.opcode, Opcode::Ldc | Opcode::Uldc)
            {
                fail!(Memory, "constant bank {bank} has only {:#x} bytes", self.bank(bank).len());
            }
        }
        Ok(())
    }

    /// Four bytes of a constant bank, garbage where they lie past its end.
    fn constant(&self, bank: u8, offset: usize) -> u32 {
        let byte = |at: usize| self.bank(bank).get(at).copied().unwrap_or(garbage(at) as u8);
        u32::from_le_bytes(from_fn(|i| byte(offset + i)))
    }

    /// Word `word` of source `index`, with no modifier applied.
    fn word(&mut self, index: usize, word: u8) -> Lanes {
        let scalar = match self.src(index).kind {
            OperandKind::Reg(first) if first.saturating_add(word) < RZ => {
                self.accesses.reads.insert(Register::General(first + word));
                let row = self.warp.registers.general.get(usize::from(first + word));
                return row.copied().unwrap_or_default();
            }
            OperandKind::UReg(first) if first.saturating_add(word) < abi::UNIFORM_REGISTERS => {
                self.accesses.reads.insert(Register::Uniform(first + word));
                self.warp.registers.uniform[usize::from(first + word)]
            }
            OperandKind::Imm(value) if word == 0 => value,
            OperandKind::Const { bank, offset } => {
                self.constant(bank, usize::from(offset) + 4 * usize::from(word))
            }
            _ => 0,
        };
        [scalar; 32]
    }

    fn raw(&mut self, index: usize) -> Lanes {
        self.word(index, 0)
    }

    fn raw64(&mut self, index: usize) -> Lanes<u64> {
        let (low, high) = (self.word(index, 0), self.word(index, 1));
        from_fn(|lane| u64::from(high[lane]) << 32 | u64::from(low[lane]))
    }

    /// The lanes in which a predicate operand is true, and its register unless that is PT.
    fn truth(&self, operand: Operand) -> (u32, Option<Register>) {
        let files = &self.warp.registers;
        let (mask, register) = match operand.kind {
            OperandKind::Pred(n @ ..PT) => {
                (files.predicates[usize::from(n)], Some(Register::Predicate(n)))
            }
            OperandKind::UPred(n @ ..PT) => {
                let mask = if files.uniform_predicates[usize::from(n)] { u32::MAX } else { 0 };
                (mask, Some(Register::UniformPredicate(n)))
            }
            _ => (u32::MAX, None),
        };
        (if operand.neg { !mask } else { mask }, register)
    }

    fn read_predicate(&mut self, operand: Operand) -> u32 {
        let (mask, register) = self.truth(operand);
        if let Some(register) = register {
            self.accesses.reads.insert(register);
        }
        mask
    }

    /// Source `index` as a predicate, one bit for each lane.
    fn predicate(&mut self, index: usize) -> u32 {
        self.read_predicate(self.src(index))
    }

    /// Reads a guard or a branch condition.
    fn condition(&mut self, operand: Operand) -> u32 {
        let (mask, register) = self.truth(operand);
        if let Some(register) = register {
            self.accesses.conditions.insert(register);
        }
        mask
    }

    /// Writes word `word` of destination `index`. A uniform register takes the first lane's value.
    fn set_word(&mut self, index: usize, word: u8, value: impl Fn(usize) -> u32) {
        match self.instruction.dsts.get(index).map(|operand| operand.kind) {
            Some(OperandKind::Reg(first)) if first.saturating_add(word) < RZ => {
                self.accesses.writes.insert(Register::General(first + word));
                let rows = &mut self.warp.registers.general;
                let Some(row) = rows.get_mut(usize::from(first + word)) else { return };
                for lane in lanes_of(self.accesses.lanes) {
                    row[lane] = value(lane);
                }
            }
            Some(OperandKind::UReg(first))
                if first.saturating_add(word) < abi::UNIFORM_REGISTERS =>
            {
                self.accesses.writes.insert(Register::Uniform(first + word));
                self.warp.registers.uniform[usize::from(first + word)] = value(self.first_lane());
            }
            _ => {}
        }
    }

    /// Writes the first destination.
    fn set(&mut self, value: impl Fn(usize) -> u32) {
        self.set_word(0, 0, value);
    }

    /// Writes the first destination, as a pair if `wide`.
    fn set_wide(&mut self, wide: bool, value: impl Fn(usize) -> u64) {
        let mut values = [0; 32];
        for lane in lanes_of(self.lanes()) {
            values[lane] = value(lane);
        }
        self.set_word(0, 0, |lane| values[lane] as u32);
        if wide {
            self.set_word(0, 1, |lane| (values[lane] >> 32) as u32);
        }
    }

    fn write_predicate(&mut self, kind: OperandKind, value: impl Fn(usize) -> bool) {
        let lanes = self.lanes();
        match kind {
            OperandKind::Pred(n @ ..PT) => {
                self.accesses.writes.insert(Register::Predicate(n));
                let mask = &mut self.warp.registers.predicates[usize::from(n)];
                *mask = *mask & !lanes | lanes_where(lanes, value);
            }
            OperandKind::UPred(n @ ..PT) => {
                self.accesses.writes.insert(Register::UniformPredicate(n));
                self.warp.registers.uniform_predicates[usize::from(n)] = value(self.first_lane());
            }
            _ => {}
        }
    }

    fn set_predicate(&mut self, index: usize, value: impl Fn(usize) -> bool) {
        if let Some(operand) = self.instruction.dsts.get(index) {
            self.write_predicate(operand.kind, value);
        }
    }

    /// Whether a predicate result from destination `index` on is kept.
    fn keeps_predicate(&self, index: usize) -> bool {
        let kept =
            |d: &Operand| matches!(d.kind, OperandKind::Pred(..PT) | OperandKind::UPred(..PT));
        self.instruction.dsts.iter().skip(index).any(kept)
    }

    /// Refuses a predicate result whose meaning has not been established on hardware.
    fn refuse_predicate_result(&self) -> Result {
        if self.keeps_predicate(1) {
            fail!(Unsupported, "the meaning of this predicate result is not known");
        }
        Ok(())
    }

    /// Combines the lanes in which a comparison held with its predicate, source 2.
    fn accumulate(&mut self, held: u32) -> u32 {
        let other = self.predicate(2);
        match self.get() {
            BoolOp::And => held & other,
            BoolOp::Or => held | other,
            BoolOp::Xor => held ^ other,
        }
    }

    /// Writes a comparison's two results.
    fn set_comparison(&mut self, first: u32, second: u32) {
        let (first, second) = (self.accumulate(first), self.accumulate(second));
        self.set_predicate(0, |lane| has_lane(first, lane));
        self.set_predicate(1, |lane| has_lane(second, lane));
    }
}
