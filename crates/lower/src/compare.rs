//! Integer comparisons, and selections of any type.

use ir::Operand;
use ptx::{Opcode as Ptx, Type};
use sass::mods::Compare;

use crate::bits::table_of;
use crate::lowerer::{Lowerer, Statement};
use crate::words::{Words, ZERO, imm, single};

pub(crate) fn integer_comparison(s: Statement) -> Compare {
    match s.modifiers.compare() {
        Some(ptx::Compare::Lt) => Compare::Lt,
        Some(ptx::Compare::Le) => Compare::Le,
        Some(ptx::Compare::Gt) => Compare::Gt,
        Some(ptx::Compare::Ge) => Compare::Ge,
        Some(ptx::Compare::Ne) => Compare::Ne,
        _ => Compare::Eq,
    }
}

impl Lowerer<'_> {
    pub fn setp(&mut self, s: Statement) {
        let holds = self.comparison(s, s.modifiers.ty());
        let first = self.combined(s, holds);
        let has_second = matches!(s.operands[0], ptx::Operand::Pair(_));
        let second = if has_second { self.combined(s, holds.negated()) } else { Operand::UNDEF };
        self.write_both(&s.operands[0], [first, second]);
    }

    pub fn set(&mut self, s: Statement) {
        let holds = self.comparison(s, s.modifiers.source_type());
        let holds = self.combined(s, holds);
        let truth = match s.modifiers.ty() {
            Type::F32 => 1f32.to_bits(),
            Type::Bf16 => 1f32.to_bits() >> 16,
            Type::F16 => 0x3c00,
            _ => u32::MAX,
        };
        let result = self.b.select(holds, imm(truth), ZERO);
        self.write(&s.operands[0], single(result));
    }

    fn comparison(&mut self, s: Statement, ty: Type) -> Operand {
        let [x, y] = [1, 2].map(|i| self.extended(&s.operands[i], ty));
        match ty.bits() {
            64 => self.b.compare64(integer_comparison(s), ty.is_signed(), x, y),
            _ => self.b.compare(integer_comparison(s), ty.is_signed(), x[0], y[0]),
        }
    }

    fn combined(&mut self, s: Statement, holds: Operand) -> Operand {
        let Some(operation) = s.modifiers.operation() else { return holds };
        let other = self.predicate(&s.operands[3]);
        self.b.pred_logic(table_of(operation), holds, other)
    }

    /// `selp` and `slct` by an integer.
    pub fn choose(&mut self, s: Statement) {
        let [x, y] = [1, 2].map(|i| self.source(&s.operands[i]));
        let condition = if s.opcode == Ptx::Selp {
            self.predicate(&s.operands[3])
        } else {
            let selector = self.word(&s.operands[3]);
            self.b.compare(Compare::Ge, true, selector, ZERO)
        };
        let result = match s.modifiers.ty().bits() {
            64 => self.b.select64(condition, x, y),
            _ => single(self.b.select(condition, x[0], y[0])),
        };
        self.write(&s.operands[0], result);
    }
}
