//! Which bits of each value are known to be zero.

use ir::{Function, Inst, Kind, Op, Operand, Operands};
use sass::mods::{Extended, High, Lut, PrmtMode, Right, ShiftType, Signed, Width};
use sass::sm90::abi;
use sass::{Opcode, SpecialReg};

use crate::cfg::Structure;
use crate::truth_table;

const MAX_SWEEPS: usize = 4;

pub struct KnownZeros(Vec<u32>);

impl KnownZeros {
    /// Nothing known yet; a pass adds to it as it walks forwards.
    pub fn new(function: &Function) -> KnownZeros {
        KnownZeros(vec![0; function.value_count()])
    }

    /// Analyses a whole SSA function, and finds the alignment that loops preserve by first assuming
    /// that they preserve all of it.
    pub fn analyze(function: &Function, structure: &Structure) -> KnownZeros {
        let mut known = KnownZeros(vec![u32::MAX; function.value_count()]);
        for sweep in 0..=MAX_SWEEPS {
            let headers = || function.block_ids().filter(|&id| structure.is_header(id));
            for id in function.block_ids() {
                for phi in &function[id].phis {
                    let zeros = match structure.is_header(id) {
                        true if sweep == MAX_SWEEPS => 0,
                        true => {
                            low_mask((known.common(&phi.args) & known.of(phi.dst)).trailing_ones())
                        }
                        false => known.common(&phi.args),
                    };
                    known.set(phi.dst, zeros);
                }
                function[id].insts.iter().for_each(|inst| known.record(&function.operands, inst));
            }
            if headers()
                .flat_map(|id| &function[id].phis)
                .all(|phi| known.of(phi.dst) & !known.common(&phi.args) == 0)
            {
                break;
            }
        }
        known
    }

    #[inline]
    pub fn of(&self, operand: Operand) -> u32 {
        let zeros = match operand.kind {
            Kind::Gpr => self.0.get(operand.data as usize).copied().unwrap_or(0),
            Kind::Imm => !operand.data,
            Kind::SharedBase => low_mask(abi::RESERVED_SHARED_BYTES.trailing_zeros()),
            Kind::Frame => 15,
            _ => 0,
        };
        if operand.neg { low_mask(zeros.trailing_ones()) } else { zeros }
    }

    /// The zeros that all of `operands` have.
    pub fn common(&self, operands: &[Operand]) -> u32 {
        operands.iter().fold(u32::MAX, |zeros, &operand| zeros & self.of(operand))
    }

    pub fn set(&mut self, operand: Operand, zeros: u32) {
        let at = operand.data as usize;
        if at >= self.0.len() {
            self.0.resize(at + 1, 0);
        }
        self.0[at] = zeros;
    }

    pub fn record(&mut self, operands: &Operands, inst: &Inst) {
        if let (&[dst], []) = (operands.dsts(inst), operands.olds(inst)) {
            if dst.kind == Kind::Gpr {
                self.set(dst, self.of_first_result(inst, operands.srcs(inst)));
            }
            return;
        }
        for (index, &dst) in
            operands.dsts(inst).iter().enumerate().filter(|(_, dst)| dst.kind == Kind::Gpr)
        {
            let computed =
                if index == 0 { self.of_first_result(inst, operands.srcs(inst)) } else { 0 };
            let kept = operands.olds(inst).get(index).map_or(u32::MAX, |&old| self.of(old));
            self.set(dst, computed & kept);
        }
    }

    fn of_first_result(&self, inst: &Inst, srcs: &[Operand]) -> u32 {
        let zeros = |index: usize| self.of(srcs[index]);
        let largest = |index: usize| u64::from(!zeros(index));
        let aligned = |index: usize| zeros(index).trailing_ones();
        let bounded = |largest: u64| {
            u32::try_from(largest).map_or(0, |largest| !low_mask(32 - largest.leading_zeros()))
        };
        let mods = inst.mods;
        let opcode = match inst.op {
            Op::Hw(opcode) => opcode,
            Op::Add64 => return low_mask(aligned(0).min(aligned(2))),
            Op::Mul64 => return low_mask(aligned(0) + aligned(2)),
            Op::Shl64 => return low_mask(aligned(0) + srcs[2].data),
            _ => return 0,
        };
        match opcode {
            Opcode::Iadd3 | Opcode::Imad | Opcode::ImadWide if mods.has(Extended) => 0,
            Opcode::Iadd3 => {
                low_mask(self.common(srcs).trailing_ones())
                    | bounded(largest(0) + largest(1) + largest(2))
            }
            Opcode::Imad | Opcode::ImadWide => {
                low_mask((aligned(0) + aligned(1)).min(aligned(2)))
                    | bounded(largest(0) * largest(1) + largest(2))
            }
            Opcode::Lop3 if srcs[1].is_value() && zeros(0) | zeros(1) == 0 => 0,
            Opcode::Lop3 => {
                // For each source, the bits that may be zero and those that may be one.
                let may_be = |at: usize| [!srcs[at].as_imm().unwrap_or(0), !zeros(at)];
                let (a, b, c, table) = (may_be(0), may_be(1), may_be(2), mods.get::<Lut>().0);
                // Where the result may be one, for each two bits of the table that `c` picks from.
                let by_c = [0, c[0], c[1], c[0] | c[1]];
                let row = |first: u8| by_c[usize::from(table >> first & 3)];
                !(a[0] & (b[0] & row(0) | b[1] & row(2)) | a[1] & (b[0] & row(4) | b[1] & row(6)))
            }
            Opcode::Shf if mods.has(Right) && mods.has(High) && mods.has(ShiftType::U32) => {
                match srcs[1].as_imm() {
                    Some(count @ 0..32) => !(!zeros(2) >> count),
                    _ => bounded(largest(2)),
                }
            }
            Opcode::Prmt if mods.has(PrmtMode::Index) => srcs[1]
                .as_imm()
                .map_or(0, |selector| !crate::optimize::permute(!zeros(0), selector, !zeros(2))),
            Opcode::Sel => zeros(0) & zeros(1),
            Opcode::Vimnmx if mods.without(Signed) == sass::Mods::NONE => {
                bounded(largest(0).max(largest(1)))
            }
            Opcode::Popc => !0x3f,
            Opcode::Ldg | Opcode::Lds | Opcode::Ldl | Opcode::Ld | Opcode::Ldc => {
                match mods.get() {
                    Width::U8 => !0xff,
                    Width::U16 => !0xffff,
                    _ => 0,
                }
            }
            Opcode::S2r => match SpecialReg::from_number(srcs[0].data) {
                Some(SpecialReg::LaneId) => !(abi::WARP_SIZE - 1),
                Some(SpecialReg::TidX | SpecialReg::TidY | SpecialReg::TidZ) => {
                    !(abi::MAX_THREADS_PER_BLOCK - 1)
                }
                _ => 0,
            },
            _ => 0,
        }
    }

    /// If `inst` is an `or` or `xor` that only sets bits known to be zero, the sum that it equals.
    pub fn as_disjoint_sum(&self, inst: &Inst, srcs: &[Operand]) -> Option<(Operand, u32)> {
        let is_union = inst.is(Opcode::Lop3)
            && [truth_table::OR, truth_table::XOR].contains(&inst.mods.get::<Lut>().0);
        let bits =
            srcs.get(1)?.as_imm().filter(|&bits| is_union && bits & !self.of(srcs[0]) == 0)?;
        Some((srcs[0], bits))
    }
}

fn low_mask(bits: u32) -> u32 {
    1u32.checked_shl(bits).map_or(u32::MAX, |power| power - 1)
}
