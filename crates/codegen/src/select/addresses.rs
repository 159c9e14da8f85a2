//! Folds additions into the addresses of memory accesses, then has neighbouring accesses merged.
//!
//! Needs simplified SSA with 64-bit additions still whole. Linear.

use ir::{Function, Inst, Kind, Op, Operand, Operands, address};
use sass::Opcode;

use super::vectorize::merge_accesses;
use crate::analysis::{Definitions, KnownZeros};
use crate::cfg::Structure;

/// The longest chain of additions that is followed.
const MAX_STEPS: usize = 4;

pub fn fold_addresses(function: &mut Function, structure: &Structure) {
    let is_narrow = |inst: &Inst| {
        inst.is(Opcode::Ldgsts)
            || inst.addressed_space().is_some_and(|space| !space.has_wide_addresses())
    };
    let has_narrow = function.blocks.iter().flat_map(|block| &block.insts).any(is_narrow);
    let mut folder = Folder {
        zeros: if has_narrow {
            KnownZeros::analyze(function, structure)
        } else {
            KnownZeros::new(function)
        },
        definitions: Definitions::new(function),
        is_carried: vec![false; function.value_count()],
    };
    for id in function.block_ids() {
        if structure.is_header(id) {
            let args =
                function[id].phis.iter().flat_map(|phi| &phi.args).filter_map(|arg| arg.value());
            args.for_each(|arg| folder.is_carried[arg.index()] = true);
        }
        let Function { blocks, operands, .. } = function;
        for inst in &blocks[id.index()].insts {
            match inst.addressed_space() {
                Some(space) if space.has_wide_addresses() => _ = folder.fold_wide(operands, inst),
                Some(_) => _ = (0..MAX_STEPS).try_for_each(|_| folder.fold_narrow(operands, inst)),
                None if inst.is(Opcode::Ldc) => _ = folder.fold_index(operands, inst),
                None => {}
            }
            if inst.is(Opcode::Ldgsts) {
                (0..MAX_STEPS).try_for_each(|_| folder.fold_destination(operands, inst));
            }
            let may_be_sum =
                |inst: &Inst| inst.is(Opcode::Lop3) && operands.srcs(inst)[1].kind == Kind::Imm;
            if matches!(inst.op, Op::Add64 | Op::Hw(Opcode::Iadd3)) || may_be_sum(inst) {
                folder.definitions.record(operands, *inst, id);
            }
        }
    }
    if has_narrow {
        merge_accesses(function, &folder.zeros);
    }
}

struct Folder {
    zeros: KnownZeros,
    definitions: Definitions,
    /// The next values of loop variables. Reaching past one would keep the last value alive too.
    is_carried: Vec<bool>,
}

impl Folder {
    fn sum(&self, operands: &Operands, operand: Operand) -> Option<(Operand, Operand)> {
        let inst = self
            .definitions
            .of(operand)
            .filter(|inst| inst.dst_count() == 1 && !self.is_carried[operand.data as usize])?;
        match operands.srcs(&inst) {
            &[a, b, Operand::ZERO] if inst.is(Opcode::Iadd3) && !a.neg && !b.neg => Some((a, b)),
            srcs => {
                self.zeros.as_disjoint_sum(&inst, srcs).map(|(a, bits)| (a, Operand::imm(bits)))
            }
        }
    }

    fn fold_wide(&self, operands: &mut Operands, inst: &Inst) -> Option<()> {
        let srcs = operands.srcs(inst);
        let sum = self.definitions.of_pair(operands, [srcs[address::BASE], srcs[address::HIGH]])?;
        let (Op::Add64, &[low, high, addend_low, addend_high]) = (sum.op, operands.srcs(&sum))
        else {
            return None;
        };
        let addend = i64::from(addend_low.as_imm()?) | i64::from(addend_high.as_imm()?) << 32;
        let offset = addend
            .checked_add(i64::from(srcs[address::OFFSET].data as i32))
            .filter(|&offset| inst.takes_offset(offset))?;
        if !self.is_carried[srcs[address::BASE].data as usize] {
            operands.srcs_mut(inst)[..address::DATA].copy_from_slice(&[
                low,
                high,
                Operand::imm(offset as u32),
            ]);
        }
        Some(())
    }

    fn fold_narrow(&self, operands: &mut Operands, inst: &Inst) -> Option<()> {
        let Op::Hw(opcode) = inst.op else { return None };
        let &[base, addend, offset] = operands.srcs(inst).first_chunk()?;
        let is_fixed = matches!(base.kind, Kind::SharedBase | Kind::Imm) && base != Operand::ZERO;
        let (rest, term) = if is_fixed { (Operand::ZERO, base) } else { self.sum(operands, base)? };
        let takes_uniform = || {
            opcode != Opcode::Atoms
                || !matches!(
                    inst.mods.get(),
                    sass::mods::AtomOp::Cas
                        | sass::mods::AtomOp::Cast
                        | sass::mods::AtomOp::CastSpin
                )
        };
        let folded = match term.kind {
            Kind::SharedBase if addend == Operand::ZERO && takes_uniform() => [rest, term, offset],
            Kind::Imm => {
                let sum = i64::from(term.data as i32) + i64::from(offset.data as i32);
                address::fits(sum).then_some([rest, addend, Operand::imm(sum as u32)])?
            }
            _ => return None,
        };
        operands.srcs_mut(inst)[..address::DATA].copy_from_slice(&folded);
        Some(())
    }

    /// Folds into the shared address of a copy, which follows its global one.
    fn fold_destination(&self, operands: &mut Operands, inst: &Inst) -> Option<()> {
        let &[base, offset] = operands.srcs(inst)[address::DATA..].first_chunk()?;
        let (rest, term) = self.sum(operands, base)?;
        let offset = term.as_imm()?.checked_add(offset.data).filter(|&offset| offset < 1 << 19)?;
        operands.srcs_mut(inst)[address::DATA..][..2]
            .copy_from_slice(&[rest, Operand::imm(offset)]);
        Some(())
    }

    fn fold_index(&self, operands: &mut Operands, inst: &Inst) -> Option<()> {
        let (index, term) = self.sum(operands, operands.srcs(inst)[0])?;
        let (bank, offset) = operands.srcs(inst)[1].bank_and_offset();
        let offset = i16::try_from(i64::from(term.as_imm()? as i32) + i64::from(offset))
            .ok()
            .filter(|&offset| offset >= 0)?;
        operands.srcs_mut(inst).copy_from_slice(&[index, Operand::constant(bank, offset as u16)]);
        Some(())
    }
}
