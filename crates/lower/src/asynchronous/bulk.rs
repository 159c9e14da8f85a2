//! Bulk copies, plain and of tensors.

use ir::Operand;
use ptx::{Flag, Mode, Opcode as Ptx, Space};
use sass::mods::{Im2col, Multicast, Rank, Route};
use sass::{Mods, Opcode};

use crate::atomic::{atom_op, atom_type};
use crate::lowerer::{Lowered, Lowerer, Statement};
use crate::words::{Words, ZERO, imm};

impl Lowerer<'_> {
    pub(super) fn bulk_copy(&mut self, s: Statement) -> Lowered {
        let mut sources = Vec::new();
        let (opcode, mods, size) = if s.opcode == Ptx::CpAsyncBulkPrefetch {
            sources.extend(self.generic_address(s, &s.operands[0])?);
            (Opcode::Ublkpf, Mods::NONE, &s.operands[1])
        } else {
            let route = match (s.modifiers.space(), s.modifiers.source_space()) {
                (Some(Space::Global), _) => Route::SharedToGlobal,
                (_, Some(Space::Global)) => Route::GlobalToShared,
                _ => Route::SharedToShared,
            };
            sources.extend(match route {
                Route::SharedToGlobal => self.generic_address(s, &s.operands[0])?,
                _ => [
                    self.shared_address(s, &s.operands[0])?,
                    self.shared_address(s, &s.operands[3])?,
                ],
            });
            match route {
                Route::GlobalToShared => sources.extend(self.generic_address(s, &s.operands[1])?),
                _ => sources.push(self.shared_address(s, &s.operands[1])?),
            }
            let mods = Mods::of(route).with_if(s.modifiers.has(Flag::Multicast), Multicast);
            let (opcode, mods) = match s.modifiers.operation() {
                None => (Opcode::Ublkcp, mods),
                Some(operation) => {
                    let ty = atom_type(
                        operation,
                        s.modifiers.ty(),
                        s.modifiers.ty().bits().div_ceil(32) as usize,
                    );
                    (Opcode::Ublkred, mods.with(atom_op(operation)).with(ty))
                }
            };
            (opcode, mods, &s.operands[2])
        };
        let size = self.word(size);
        let units = self.b.shr(false, size, imm(4));
        sources.push(self.with_mask(s, units));
        self.start_bulk(s, opcode, mods, sources);
        Ok(())
    }

    pub(super) fn tensor_copy(&mut self, s: Statement) -> Lowered {
        let mut mods = Mods::of(Rank::ALL[s.modifiers.dimensions() as usize - 1])
            .with_if(matches!(s.modifiers.mode(), Some(Mode::Im2col | Mode::Im2colNoOffs)), Im2col)
            .with_if(s.modifiers.has(Flag::Multicast), Multicast);
        let mut sources = Vec::new();
        let (opcode, tensor, offsets) = match s.modifiers.operation() {
            _ if s.opcode == Ptx::CpAsyncBulkPrefetchTensor => (Opcode::Utmapf, 0, 1),
            _ if s.modifiers.space() != Some(Space::Global) => {
                sources.extend([
                    self.shared_address(s, &s.operands[0])?,
                    self.shared_address(s, &s.operands[2])?,
                ]);
                (Opcode::Utmaldg, 1, 3)
            }
            operation => {
                sources.push(self.shared_address(s, &s.operands[1])?);
                mods = operation.map_or(mods, |operation| mods.with(atom_op(operation)));
                (if operation.is_some() { Opcode::Utmaredg } else { Opcode::Utmastg }, 0, 0)
            }
        };
        let tensor = self.elements(&s.operands[tensor]);
        sources.extend(self.elements(&tensor[1]).iter().map(|coordinate| self.word(coordinate)));
        sources.extend(self.generic_address(s, &tensor[0])?);
        let extra = match s.modifiers.mode() {
            Some(Mode::Im2col) => {
                let offsets = self.elements(&s.operands[offsets]);
                let bits = 16 / offsets.len() as u32;
                let packed = offsets.iter().rev().fold(ZERO, |higher, offset| {
                    let (higher, offset) = (self.b.shl(higher, imm(bits)), self.word(offset));
                    self.b.merge(offset, imm((1 << bits) - 1), higher)
                });
                self.with_mask(s, packed)
            }
            _ if mods.has(Multicast) => self.with_mask(s, ZERO),
            _ => Operand::UNDEF,
        };
        sources.push(extra);
        self.start_bulk(s, opcode, mods, sources);
        Ok(())
    }

    /// `low`, with the mask of a multicast in its upper half.
    fn with_mask(&mut self, s: Statement, low: Operand) -> Operand {
        let at = s.operands.len() - 1 - usize::from(s.modifiers.has(Flag::CacheHint));
        let mask = if s.modifiers.has(Flag::Multicast) { self.word(&s.operands[at]) } else { ZERO };
        self.b.pack(&[low, mask], 16)
    }

    fn start_bulk(&mut self, s: Statement, opcode: Opcode, mods: Mods, mut sources: Vec<Operand>) {
        if let Some(policy) = s.operands.last().filter(|_| s.modifiers.has(Flag::CacheHint)) {
            sources.extend(self.source(policy));
        }
        self.one_at_a_time(opcode, mods, &sources);
    }
}
