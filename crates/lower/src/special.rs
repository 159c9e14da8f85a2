//! PTX's special registers, from the machine's own and from constant bank 0.

use ir::Operand;
use ptx::{Axis, SpecialReg as Ptx};
use sass::mods::{DstType, Ntz, Round, SrcType, Width};
use sass::sm90::abi;
use sass::{Mods, Opcode, SpecialReg};

use crate::lowerer::{Lowered, Lowerer};
use crate::words::{Pair, Words, ZERO, constant_pair, imm, low_mask};

/// Word `index` of the launch values that start at `offset`.
fn launch_value(offset: u16, index: u16) -> Operand {
    Operand::constant(abi::DRIVER_BANK, offset + 4 * index)
}

impl Lowerer<'_> {
    pub fn special_register(&mut self, register: Ptx) -> Lowered<Pair> {
        let (chip, b) = (self.b.chip(), &mut self.b);
        let word = match register {
            Ptx::Tid(axis) => {
                b.special([SpecialReg::TidX, SpecialReg::TidY, SpecialReg::TidZ][axis as usize])
            }
            Ptx::Ctaid(axis) => self.block_index(axis),
            Ptx::Ntid(axis) => match self.context.info.required_threads {
                Some(shape) => imm(shape[axis as usize]),
                None => launch_value(abi::NTID, axis as u16),
            },
            Ptx::Nctaid(axis) => launch_value(abi::NCTAID, axis as u16),
            Ptx::Clusterid(axis) => self.cluster_index(axis),
            Ptx::Nclusterid(axis) => launch_value(abi::NCLUSTERID, axis as u16),
            Ptx::ClusterCtaid(axis) => {
                let (block, cluster) = (self.block_index(axis), self.cluster_index(axis));
                let first =
                    self.b.mad(cluster, launch_value(abi::CLUSTER_NCTAID, axis as u16), ZERO);
                self.b.sub(block, first)
            }
            Ptx::ClusterNctaid(axis) => launch_value(abi::CLUSTER_NCTAID, axis as u16),
            Ptx::ClusterCtarank => b.special(SpecialReg::CgaCtaId),
            Ptx::ClusterNctarank => launch_value(abi::CLUSTER_NCTARANK, 0),
            Ptx::IsExplicitCluster => b.equal(launch_value(abi::IS_EXPLICIT_CLUSTER, 0), imm(1)),
            Ptx::Laneid => b.special(SpecialReg::LaneId),
            Ptx::Warpid => self.second_byte(SpecialReg::VirtId, 7),
            Ptx::Nwarpid if chip.is_before_hopper() => {
                imm(chip.platform().threads_per_sm / abi::WARP_SIZE)
            }
            Ptx::Nwarpid => self.second_byte(SpecialReg::VirtCfg, 8),
            Ptx::Smid => b.special(SpecialReg::VirtualSmId),
            Ptx::Nsmid => launch_value(abi::NSMID, 0),
            Ptx::LanemaskEq => b.special(SpecialReg::EqMask),
            Ptx::LanemaskLe => b.special(SpecialReg::LeMask),
            Ptx::LanemaskLt => b.special(SpecialReg::LtMask),
            Ptx::LanemaskGe => b.special(SpecialReg::GeMask),
            Ptx::LanemaskGt => b.special(SpecialReg::GtMask),
            Ptx::Clock => b.unary(Opcode::Cs2r, imm(SpecialReg::ClockLo as u32)),
            Ptx::ClockHi => b.unary(Opcode::Cs2r, imm(SpecialReg::ClockHi as u32)),
            Ptx::GlobaltimerLo => b.unary(Opcode::Cs2r, imm(SpecialReg::GlobalTimerLo as u32)),
            Ptx::GlobaltimerHi => b.unary(Opcode::Cs2r, imm(SpecialReg::GlobalTimerHi as u32)),
            Ptx::Clock64 => {
                return Ok(b.wide(
                    Opcode::Cs2r,
                    Mods::of(Width::B64),
                    &[imm(SpecialReg::ClockLo as u32)],
                ));
            }
            Ptx::Globaltimer => {
                return Ok(b.wide(
                    Opcode::Cs2r,
                    Mods::of(Width::B64),
                    &[imm(SpecialReg::GlobalTimerLo as u32)],
                ));
            }
            Ptx::Gridid => return Ok(constant_pair(abi::DRIVER_BANK, abi::GRID_ID)),
            Ptx::CurrentGraphExec => {
                return Ok(constant_pair(abi::DRIVER_BANK, chip.platform().current_graph_exec));
            }
            Ptx::Envreg(index) => launch_value(chip.platform().env_registers, index.into()),
            Ptx::DynamicSmemSize => launch_value(abi::DYNAMIC_SHARED_SIZE, 0),
            Ptx::TotalSmemSize if chip.platform().reserved_shared_bytes == 0 => {
                b.special(SpecialReg::SharedSize)
            }
            Ptx::TotalSmemSize => {
                let size = b.special(SpecialReg::SharedSize);
                b.sub(size, launch_value(abi::RESERVED_SHARED_SIZE, 0))
            }
            Ptx::Pm(_) | Ptx::Pm64(_) => {
                return Err("The performance counters %pm0 to %pm7 are not supported".to_owned());
            }
            Ptx::AggrSmemSize => {
                let size = b.special(SpecialReg::SharedSize);
                b.extreme(true, false, size, launch_value(abi::MOST_SHARED_SIZE, 0))
            }
            Ptx::ReservedSmemOffsetBegin
            | Ptx::ReservedSmemOffsetEnd
            | Ptx::ReservedSmemOffsetCap
            | Ptx::ReservedSmemOffset(_) => {
                return Err(
                    "The special registers that describe reserved shared memory are not supported"
                        .to_owned(),
                );
            }
        };
        Ok([word, ZERO])
    }

    fn block_index(&mut self, axis: Axis) -> Operand {
        self.b.special([SpecialReg::CtaIdX, SpecialReg::CtaIdY, SpecialReg::CtaIdZ][axis as usize])
    }

    /// The driver supplies the reciprocal of the cluster's size.
    fn cluster_index(&mut self, axis: Axis) -> Operand {
        let block = self.block_index(axis);
        let block = self.b.word(Opcode::I2fp, Mods::of(SrcType::U32), &[block]);
        let scaled = self.b.word(
            Opcode::Fmul,
            Mods::NONE,
            &[block, launch_value(abi::CLUSTER_RECIPROCALS, axis as u16)],
        );
        self.b.word(Opcode::F2i, Mods::of(DstType::U32).with(Round::Rz).with(Ntz), &[scaled])
    }

    fn second_byte(&mut self, register: SpecialReg, bits: u32) -> Operand {
        let word = self.b.special(register);
        let shifted = self.b.shr(false, word, imm(8));
        self.b.and(shifted, imm(low_mask(bits)))
    }
}
