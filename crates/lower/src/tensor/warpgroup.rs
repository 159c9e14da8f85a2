//! `wgmma`, whose products run beside the warpgroup's other work, and `setmaxnreg`.

use ir::{Op, Operand, product};
use ptx::{Flag, Matrix, Opcode as Ptx, Type};
use sass::mods::{ColumnTiles, NegateA, NegateB, Release, Sat, Sparse, TransposeA, TransposeB};
use sass::{Mods, Opcode};

use super::mma::with_types;
use crate::lowerer::{Lowerer, Statement};
use crate::words::imm;

/// The most groups that a wait can leave pending.
const MAX_PENDING_GROUPS: u32 = 7;

impl Lowerer<'_> {
    pub(super) fn warpgroup(&mut self, s: Statement) {
        match s.opcode {
            Ptx::WgmmaFence => self.effect(Opcode::WarpgroupArrive, Mods::NONE, &[]),
            Ptx::WgmmaCommitGroup => {
                let (mods, sources) = product::commit();
                self.effect(Opcode::Hgmma, mods, &sources);
            }
            Ptx::WgmmaWaitGroup => {
                let pending = self.word(&s.operands[0]).data.min(MAX_PENDING_GROUPS);
                self.effect(Opcode::WarpgroupDepbar, Mods::NONE, &[imm(pending)]);
            }
            Ptx::Setmaxnreg => self.set_register_limit(s),
            _ => self.warpgroup_product(s),
        }
    }

    fn warpgroup_product(&mut self, s: Statement) {
        let factors = [Matrix::A, Matrix::B].map(|matrix| s.modifiers.element_type(matrix));
        let tiles = ColumnTiles((s.modifiers.shape().n / 8) as u8);
        let mut mods = with_types(Mods::of(tiles), factors, s.modifiers.ty())
            .with_if(s.modifiers.has(Flag::SatFinite), Sat);
        let mut sources = vec![Operand::UNDEF; product::A];
        let is_a_described = !matches!(s.operands[1], ptx::Operand::Vector(_));
        if is_a_described {
            sources[..2].copy_from_slice(&self.source(&s.operands[1]));
        } else {
            sources.extend(self.fragment(&s.operands[1], 1));
        }
        sources[2..4].copy_from_slice(&self.source(&s.operands[2]));
        let mut rest = &s.operands[3..];
        if s.modifiers.has(Flag::Sparse) {
            sources[product::METADATA] = self.word(&rest[0]);
            sources[product::SELECTOR] = self.word(&rest[1]);
            (mods, rest) = (mods.with(Sparse), &rest[2..]);
        }
        sources[product::ACCUMULATES] = self.predicate(&rest[0]);
        let choices: Vec<u32> = rest[1..].iter().map(|choice| self.word(choice).data).collect();
        if let [scale_a, scale_b, ref transposes @ ..] = choices[..] {
            mods = mods.with_if(scale_a != 1, NegateA).with_if(scale_b != 1, NegateB);
            mods = mods.with_if(is_a_described && transposes.first() == Some(&1), TransposeA);
            mods = mods.with_if(transposes.last() == Some(&1), TransposeB);
        }
        let opcode = match factors[0] {
            Type::B1 => Opcode::Bgmma,
            Type::U8 | Type::S8 => Opcode::Igmma,
            Type::E4m3 | Type::E5m2 => Opcode::Qgmma,
            _ => Opcode::Hgmma,
        };
        let olds = self.fragment(&s.operands[0], 1);
        let results = self.fresh_fragment(olds.len());
        self.b.accumulate(opcode, mods, &results, &sources, &olds);
        self.write_fragment(&s.operands[0], &results, 1);
    }

    fn set_register_limit(&mut self, s: Statement) {
        let count = [self.word(&s.operands[0])];
        self.b.function.trades_registers = true;
        if s.modifiers.operation() == Some(ptx::Operation::Dec) {
            self.b.emit(Op::Limit, Mods::NONE, &[], &count);
            return self.effect(Opcode::Usetmaxreg, Mods::of(Release), &count);
        }
        let (again, granted) = (self.b.new_block(), self.b.new_block());
        self.fall_into(again);
        let is_granted = self.b.test(Opcode::Usetmaxreg, Mods::NONE, &count);
        self.b.branch(is_granted, granted, again);
        self.b.continue_in(granted);
        self.b.emit(Op::Limit, Mods::NONE, &[], &count);
    }
}
