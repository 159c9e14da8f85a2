//! A warpgroup's multiplications, of which each warp does its own 16 rows, and `USETMAXREG`.

use std::ops::Range;

use sass::mods::{
    ColumnTiles, EndsGroup, NegateA, NegateB, Release, Sparse, TransposeA, TransposeB,
};
use sass::{OperandKind, RZ};

use super::matrix::{Element, Matrix};
use super::{Flow, Step};
use crate::error::{Result, fail};
use crate::groups::WARPGROUP_COUNTER;
use crate::memory::swizzled;
use crate::shared::{Access, Ticket, in_block};

const WARPS: u32 = 4;
/// Each row of A has this many bits along K.
const ROW_BITS: usize = 256;

/// A matrix in shared memory.
struct Described {
    descriptor: u64,
    element: Element,
    is_transposed: bool,
    is_negated: bool,
}

impl Described {
    /// The address of the byte that holds an element.
    fn address(&self, row: usize, k: usize) -> u32 {
        let [start, leading, stride] =
            [0, 16, 32].map(|at| (self.descriptor >> at) as u32 % 0x4000 * 16);
        let width = [16, 128, 64, 32][(self.descriptor >> 62) as usize];
        // Memory holds groups of eight lines, each `width` bytes long.
        let (line, along) = if self.is_transposed { (k, row) } else { (row, k) };
        let (line, along) = (line as u32, (along * self.element.bits() / 8) as u32);
        let (next_group, next_piece) =
            if self.is_transposed && width == 16 { (leading, stride) } else { (stride, leading) };
        let offset =
            line / 8 * next_group + line % 8 * width + along / width * next_piece + along % width;
        let phase = (self.descriptor >> 49 & 7) as u32 * 128;
        swizzled((start + offset).wrapping_sub(phase), width).wrapping_add(phase)
    }
}

impl Step<'_> {
    fn described_factor(
        &mut self,
        matrix: &Described,
        rows: Range<usize>,
        depth: usize,
        ticket: Ticket,
    ) -> Result<Matrix> {
        // Unoptimised code ends a group with a product of null descriptors, and drops the result.
        if matrix.descriptor == 0 {
            return Ok(vec![vec![f64::NAN; depth]; rows.len()]);
        }
        let bits = matrix.element.bits();
        let mut element = |row: usize, k: usize| {
            let address = in_block(matrix.address(row, k), self.rank);
            let bytes = self.shared.bytes(address, bits.div_ceil(8), Access::ReadLater(ticket))?;
            let word = bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
            let value = matrix.element.value(word >> (k * bits % 8));
            Ok(if matrix.is_negated { -value } else { value })
        };
        rows.map(|row| (0..depth).map(|k| element(row, k)).collect()).collect()
    }

    /// A's descriptor is the first of the two.
    fn described(&mut self, number: u8, element: Element) -> Described {
        let [low, high] = [0, 1].map(|word| u64::from(self.word(1, 2 * number + word)[0]));
        let (is_transposed, is_negated) = match number {
            0 => (self.has(TransposeA), self.has(NegateA)),
            _ => (self.has(TransposeB), self.has(NegateB)),
        };
        Described { descriptor: high << 32 | low, element, is_transposed, is_negated }
    }

    pub(super) fn warpgroup_mma(&mut self) -> Result {
        self.require_whole_warp()?;
        // An empty group ends with a multiplication that has no result.
        if self.instruction.dsts[0].kind != OperandKind::Reg(RZ) {
            let ticket = self.shared.start(self.pc);
            self.warp.products.add(ticket);
            let [a, b, _] = self.matrix_elements();
            let (stored, top) = (ROW_BITS / a.bits(), (16 * (self.warp.index % WARPS)) as usize);
            let a = if self.src(0).kind == OperandKind::Reg(RZ) {
                let a = self.described(0, a);
                self.described_factor(&a, top..top + 16, stored, ticket)?
            } else {
                self.factor(0, a, [16, stored])
            };
            let (b, columns) = (self.described(1, b), 8 * usize::from(self.get::<ColumnTiles>().0));
            let depth = stored << u8::from(self.has(Sparse));
            let b = self.described_factor(&b, 0..columns, depth, ticket)?;
            let accumulates = self.predicate(3) != 0;
            self.multiply(&a, &b, accumulates, 4);
        }
        if self.has(EndsGroup) {
            self.warp.products.close(Some(WARPGROUP_COUNTER));
        }
        Ok(())
    }

    pub(super) fn warpgroup_wait(&mut self) -> Result {
        let allowed = self.raw(0)[0] as usize;
        self.warp.products.wait(1 << WARPGROUP_COUNTER, allowed, self.shared);
        self.require_whole_warp()
    }

    /// Registers move through a pool, which starts empty.
    pub(super) fn set_register_limit(&mut self) -> Result<Flow> {
        self.require_whole_warp()?;
        let (wanted, held) = (self.raw(0)[0], self.warp.register_limit.next_multiple_of(8));
        if wanted != held && self.has(Release) != (wanted < held) {
            fail!(Illegal, "a warp with {held} registers cannot go to {wanted} this way");
        }
        let left = (*self.spare_registers + held).checked_sub(wanted);
        self.set_predicate(0, |_| left.is_some());
        let Some(left) = left else { return Ok(Flow::Poll) };
        (*self.spare_registers, self.warp.register_limit) = (left, wanted);
        self.warp.registers.resize(wanted);
        Ok(Flow::Next)
    }
}
