//! Edits of tensor maps, and the upkeep of the cache that holds them.

use ir::Operand;
use ptx::{Mode, Opcode as Ptx};
use sass::mods::{AtomOp, CacheOp, Width};
use sass::{Mods, Opcode, SpecialReg};

use crate::address::{Memory, Parts, Place};
use crate::lowerer::{Lowered, Lowerer, Statement};
use crate::memory::{strong, with_data};
use crate::words::{Words, ZERO, imm, low_mask};

/// Where a map's fields lie, in bytes.
const FORMAT: u32 = 0x08;
const STRIDES: u32 = 0x0c;
const STRIDE_TOPS: u32 = 0x1c;
const SIZES: u32 = 0x20;
/// Five steps of three bits, then from bit 24 the box's five sides of eight.
const STEPS_AND_BOX: u32 = 0x34;

/// The element types from this one on are f32 with a flag.
const FIRST_TF32_TYPE: u32 = 11;
const F32_TYPE: u32 = 7;

impl Lowerer<'_> {
    pub(super) fn tensor_map(&mut self, s: Statement) -> Lowered {
        match s.opcode {
            Ptx::TensormapReplace => self.replace_field(s)?,
            Ptx::TensormapCpFenceproxy => {
                let (to, from) = (
                    self.generic_address(s, &s.operands[0])?,
                    self.shared_address(s, &s.operands[1])?,
                );
                self.effect(Opcode::Warpsync, Mods::NONE, &[imm(u32::MAX)]);
                let lane = self.b.special(SpecialReg::LaneId);
                let own = self.b.shl(lane, imm(2));
                let (to, from) = (self.b.add64(to, [own, ZERO]), self.b.add(from, own));
                let word = self.b.word(Opcode::Lds, Mods::of(Width::B32), &[from, ZERO, ZERO]);
                let mods =
                    strong(s.modifiers.scope().unwrap_or(ptx::Scope::Gpu)).with(AtomOp::Exch);
                self.b.word(Opcode::Atomg, mods, &[to[0], to[1], ZERO, word]);
            }
            opcode => {
                let map = self.generic_address(s, &s.operands[0])?;
                let action =
                    if opcode == Ptx::Prefetch { CacheOp::PrefetchL1 } else { CacheOp::Invalidate };
                self.one_at_a_time(Opcode::Utmacctl, Mods::of(action), &map);
            }
        }
        Ok(())
    }

    fn replace_field(&mut self, s: Statement) -> Lowered {
        let Place::Memory(memory, parts) = self.place(s, &s.operands[0])? else {
            return Err(
                "A tensor map that is changed must lie in global or shared memory".to_owned()
            );
        };
        let [value, high] = self.source(&s.operands[s.operands.len() - 1]);
        let axis = if s.operands.len() == 3 { self.word(&s.operands[1]).data } else { 0 };
        let less_one = self.b.sub(value, imm(1));
        // Each field is its first bit, its length and its new content.
        let fields = match s.modifiers.mode() {
            Some(Mode::GlobalAddress) => vec![(0, 32, value), (32, 32, high)],
            Some(Mode::GlobalDim) => vec![(8 * SIZES + 32 * axis, 32, less_one)],
            Some(Mode::ElementStride) => vec![(8 * STEPS_AND_BOX + 3 * axis, 3, less_one)],
            Some(Mode::BoxDim) => vec![(8 * STEPS_AND_BOX + 24 + 8 * axis, 8, less_one)],
            // The innermost dimension has no stride, so there are only four.
            Some(Mode::GlobalStride) if axis == 4 => vec![],
            Some(Mode::GlobalStride) => {
                let [low, top] = self.b.shr64(false, [value, high], imm(4));
                vec![(8 * STRIDES + 32 * axis, 32, low), (8 * STRIDE_TOPS + 4 * axis, 4, top)]
            }
            Some(Mode::Rank) => vec![(8 * FORMAT + 4, 3, value)],
            Some(Mode::Elemtype) if value.data >= FIRST_TF32_TYPE => {
                vec![
                    (8 * FORMAT + 7, 4, imm(value.data - FIRST_TF32_TYPE + F32_TYPE)),
                    (8 * FORMAT + 16, 1, imm(1)),
                ]
            }
            Some(Mode::Elemtype) => vec![(8 * FORMAT + 7, 4, value)],
            Some(Mode::InterleaveLayout) => vec![(8 * FORMAT + 11, 2, value)],
            Some(Mode::SwizzleMode) => {
                vec![(8 * FORMAT + 13, 2, value), (8 * FORMAT + 22, 1, ZERO)]
            }
            _ => vec![(8 * FORMAT + 15, 1, value)],
        };
        fields.into_iter().for_each(|field| self.write_bits(memory, parts, field));
        Ok(())
    }

    fn write_bits(
        &mut self,
        memory: Memory,
        [low, high, offset]: Parts,
        (first, length, bits): (u32, u32, Operand),
    ) {
        let byte = imm(first / 32 * 4);
        let parts = match memory {
            Memory::Shared => [self.b.add(low, byte), high, offset],
            _ => {
                let [low, high] = self.b.add64([low, high], [byte, ZERO]);
                [low, high, offset]
            }
        };
        let mut word = self.b.shl(bits, imm(first % 32));
        if length < 32 {
            let old = self.b.word(memory.load(), Mods::of(Width::B32), &parts);
            word = self.b.merge(word, imm(low_mask(length) << (first % 32)), old);
        }
        self.effect(memory.store(), Mods::of(Width::B32), &with_data(parts, &[word]));
    }
}
