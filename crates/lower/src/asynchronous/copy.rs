//! `cp.async`, its groups, and stores to another block's shared memory.

use ir::{Operand, groups};
use ptx::{CacheOp, Flag, Opcode as Ptx};
use sass::mods::Bypass;
use sass::{Mods, Opcode};

use crate::atomic::{atom_op, atom_type};
use crate::lowerer::{Lowered, Lowerer, Statement};
use crate::memory::{prefetch_size, width, with_data};
use crate::words::{Words, ZERO, imm};

/// The most groups that a wait can leave pending.
const MAX_PENDING_GROUPS: u32 = 63;

impl Lowerer<'_> {
    pub(super) fn copy(&mut self, s: Statement) -> Lowered {
        let to = self.shared_address(s, &s.operands[0])?;
        let mut from = self.generic_address(s, &s.operands[1])?;
        let size = self.word(&s.operands[2]).data;
        let mods = Mods::of(width(size, false))
            .with(prefetch_size(s.modifiers))
            .with_if(s.modifiers.cache() == Some(CacheOp::Cg), Bypass);
        let has_rest = s.operands.len() > 3 + usize::from(s.modifiers.has(Flag::CacheHint));
        let mut missing = ZERO;
        let reads = match has_rest.then(|| self.word(&s.operands[3])) {
            None => Operand::TRUE,
            Some(ignores) if matches!(ignores.kind, ir::Kind::Pred | ir::Kind::True) => {
                ignores.negated()
            }
            Some(given) => {
                // The address's low bits, which alignment leaves free, count the bytes to clear.
                missing = self.b.sub(ZERO, given);
                missing = self.b.and(missing, imm(size - 1));
                from = self.b.add64(from, [missing, ZERO]);
                self.b.nonzero(given)
            }
        };
        self.effect(Opcode::Ldgsts, mods, &[from[0], from[1], ZERO, to, ZERO, reads, missing]);
        Ok(())
    }

    pub(super) fn group(&mut self, s: Statement) {
        let is_bulk = matches!(s.opcode, Ptx::CpAsyncBulkCommitGroup | Ptx::CpAsyncBulkWaitGroup);
        let pending = s.operands.first().map(|count| self.word(count).data.min(MAX_PENDING_GROUPS));
        if pending.is_none() {
            self.effect(
                if is_bulk { Opcode::Utmacmdflush } else { Opcode::Ldgdepbar },
                Mods::NONE,
                &[],
            );
        }
        if pending.is_some() || s.opcode == Ptx::CpAsyncWaitAll {
            let board = if is_bulk { groups::BULK_COPIES } else { groups::COPIES };
            self.effect(
                Opcode::Depbar,
                Mods::NONE,
                &[imm(board.into()), imm(pending.unwrap_or(0))],
            );
            if is_bulk && !s.modifiers.has(Flag::Read) {
                self.effect(Opcode::CctlIvall, Mods::NONE, &[]);
            }
        }
    }

    pub(super) fn remote_store(&mut self, s: Statement) -> Lowered {
        let ty = s.modifiers.ty();
        let parts = [
            self.shared_address(s, &s.operands[0])?,
            self.shared_address(s, &s.operands[2])?,
            ZERO,
        ];
        let bytes = ty.bytes() * s.modifiers.vector();
        if bytes > 16 {
            return Err(self.unsupported(s));
        }
        let words = self.gather(self.elements(&s.operands[1]), ty.bits())?;
        let (opcode, mods) = match s.modifiers.operation() {
            Some(operation) => (
                Opcode::Redas,
                Mods::of(atom_op(operation)).with(atom_type(operation, ty, bytes as usize / 4)),
            ),
            None => (Opcode::Stas, Mods::of(width(bytes, false))),
        };
        self.effect(opcode, mods, &with_data(parts, &words[..bytes as usize / 4]));
        Ok(())
    }
}
