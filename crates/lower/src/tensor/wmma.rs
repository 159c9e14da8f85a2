//! `wmma`: fragments are those of `mma`, laid end to end, whichever way the matrix lies in memory.
//!
//! The machine's products have eight columns, so `m8n32` is computed transposed: B leads, in the
//! place of A. Where PTX gives a fragment more registers than it needs, the words repeat.

use ir::Operand;
use ptx::{Layout, Matrix, Modifiers, Shape, Type};
use sass::mods::Transpose;
use sass::{Mods, Opcode, SpecialReg, Swizzle};

use super::emulated::{to_halves, to_single};
use super::mma::Product;
use super::{Fragment, element_words};
use crate::address::{Memory, Parts, Place};
use crate::lowerer::{Lowered, Lowerer, Statement};
use crate::memory::{width, with_data};
use crate::words::{Words, ZERO, imm};

fn is_transposed(shape: Shape) -> bool {
    shape.n > shape.m
}

/// How a fragment covers its matrix. A group of lanes holds parts of one *line*.
struct Tiling {
    /// The first line of each tile, and its first element in that line.
    tiles: Vec<[u32; 2]>,
    /// The consecutive elements of a line that one lane holds in a tile.
    run: u32,
    bits: u32,
    /// Whether lines are contiguous in memory.
    is_along: bool,
    /// The length of what is contiguous, which is the default stride.
    leading: u32,
}

impl Tiling {
    fn new(modifiers: &Modifiers) -> Tiling {
        let (shape, bits) = (modifiers.shape(), modifiers.ty().bits());
        let Shape { m, n, k } = shape;
        let flips = is_transposed(shape);
        let (lines, length, lines_are_rows, run, leads) = match modifiers.matrix() {
            Some(Matrix::A) => (m, k, true, (32 / bits).max(1), !flips),
            Some(Matrix::B) => (n, k, false, (32 / bits).max(1), flips),
            _ => (m.max(n), m.min(n), !flips, 2, true),
        };
        let band = if leads { lines.min(16) } else { 8 };
        let tiles = (0..lines).step_by(band as usize).flat_map(|first| {
            let in_band =
                move |start| (first..first + band).step_by(8).map(move |line| [line, start]);
            (0..length).step_by(4 * run as usize).flat_map(in_band)
        });
        let is_along = lines_are_rows == (modifiers.layouts()[0] == Some(Layout::Row));
        Tiling {
            tiles: tiles.collect(),
            run,
            bits,
            is_along,
            leading: if is_along { length } else { lines },
        }
    }

    fn bytes(&self, elements: u32) -> u32 {
        elements * self.bits / 8
    }

    /// Whether tiles of halves are moved as they lie in memory, and transposed in registers.
    fn turns_tiles(&self) -> bool {
        !self.is_along && self.bits == 16
    }
}

/// A matrix in memory.
struct Stored {
    memory: Memory,
    start: Parts,
    /// In bytes.
    stride: Operand,
}

impl Lowerer<'_> {
    pub(super) fn wmma(&mut self, s: Statement) {
        let size = element_words(s.modifiers.ty());
        let [a, b, mut c] = [1, 2, 3].map(|at| self.fragment(&s.operands[at], size));
        let [given, wanted] = [Matrix::C, Matrix::D].map(|matrix| s.modifiers.element_type(matrix));
        if (given, wanted) == (Type::F16, Type::F32) {
            let halves = c.iter().flat_map(|&word| [(word, Swizzle::H0H0), (word, Swizzle::H1H1)]);
            c = halves.map(|(word, half)| to_single(&mut self.b, word, half)).collect();
        }
        let shape @ Shape { m, n, k } = s.modifiers.shape();
        let (leading, other) = if is_transposed(shape) { (&b, &a) } else { (&a, &b) };
        let whole = Product::new(s.modifiers, [leading, other, &c]);
        let (rows, bits) = (m.max(n).min(16), whole.factors[0].bits());
        let words_of = |lines: u32| (lines * k * bits / (32 * 32)) as usize;
        let pairs = leading.chunks(words_of(rows)).take((m.max(n) / rows) as usize).flat_map(|a| {
            other.chunks(words_of(8)).take((m.min(n) / 8) as usize).map(move |b| (a, b))
        });
        let sum = if given == wanted { wanted } else { Type::F32 };
        let mut result = Fragment::new();
        for ((a, b), c) in pairs.zip(c.chunks(c.len() / (m * n / rows / 8) as usize)) {
            result.extend(Product { rows, sum, a, b, c, ..whole }.compute(&mut self.b));
        }
        if sum != wanted {
            result = to_halves(&mut self.b, &result);
        }
        self.write_fragment(&s.operands[0], &result, size);
    }

    pub(super) fn wmma_load(&mut self, s: Statement) -> Lowered {
        let tiling = Tiling::new(s.modifiers);
        let stored = self.stored(s, &s.operands[1], &tiling)?;
        let has_whole_rows =
            tiling.bytes(tiling.run) == 4 && (tiling.is_along || tiling.turns_tiles());
        let words = if stored.memory == Memory::Shared && has_whole_rows {
            self.load_tiles(&stored, &tiling)
        } else {
            let (bytes, places) = self.pieces(&stored, &tiling);
            let mut words = Fragment::new();
            for place in places {
                let piece = self.fresh_fragment(bytes.div_ceil(4) as usize);
                self.b.emit(stored.memory.load(), Mods::of(width(bytes, false)), &piece, &place);
                words.extend(piece);
            }
            if bytes == 1 {
                words = words.chunks(4).map(|bytes| self.b.pack(bytes, 8)).collect();
            }
            self.turned(words, &tiling)
        };
        self.write_fragment(&s.operands[0], &words, element_words(s.modifiers.ty()));
        Ok(())
    }

    pub(super) fn wmma_store(&mut self, s: Statement) -> Lowered {
        let tiling = Tiling::new(s.modifiers);
        let stored = self.stored(s, &s.operands[0], &tiling)?;
        let words = self.fragment(&s.operands[1], element_words(s.modifiers.ty()));
        let words = self.turned(words, &tiling);
        let (bytes, places) = self.pieces(&stored, &tiling);
        for (place, piece) in places.into_iter().zip(words.chunks(bytes as usize / 4)) {
            self.effect(
                stored.memory.store(),
                Mods::of(width(bytes, false)),
                &with_data(place, piece),
            );
        }
        Ok(())
    }

    fn stored(&mut self, s: Statement, address: &ptx::Operand, tiling: &Tiling) -> Lowered<Stored> {
        let Place::Memory(memory, start) = self.place(s, address)? else {
            return Err("A matrix must lie in global or shared memory".to_owned());
        };
        let elements = s.operands.get(2).map_or(imm(tiling.leading), |stride| self.word(stride));
        let stride = match tiling.bits {
            bits @ 8.. => self.b.mad(elements, imm(bits / 8), ZERO),
            bits => self.b.shr(false, elements, imm((8 / bits).ilog2())),
        };
        Ok(Stored { memory, start, stride })
    }

    fn turned(&mut self, words: Fragment, tiling: &Tiling) -> Fragment {
        let turn =
            |word| if tiling.turns_tiles() { self.b.unary(Opcode::Movm, word) } else { word };
        words.into_iter().map(turn).collect()
    }

    /// `from`, moved on by a number of strides.
    fn stepped(&mut self, stored: &Stored, from: Parts, strides: Operand) -> Parts {
        if stored.memory == Memory::Shared {
            return [self.b.mad(strides, stored.stride, from[0]), ZERO, from[2]];
        }
        let distance = self.b.mul_wide(false, strides, stored.stride);
        let [low, high] = self.b.add64([from[0], from[1]], distance);
        [low, high, from[2]]
    }

    fn shifted(&mut self, stored: &Stored, from: Parts, bytes: Operand) -> Parts {
        let [low, high] = match stored.memory {
            Memory::Shared => [self.b.add(from[0], bytes), ZERO],
            _ => self.b.add64([from[0], from[1]], [bytes, ZERO]),
        };
        [low, high, from[2]]
    }

    /// The size of this lane's accesses, and their addresses in the order of the fragment.
    fn pieces(&mut self, stored: &Stored, tiling: &Tiling) -> (u32, Vec<Parts>) {
        let lane = self.b.special(SpecialReg::LaneId);
        let (group, member) = (self.b.shr(false, lane, imm(2)), self.b.and(lane, imm(3)));
        let is_by_run = tiling.is_along || tiling.turns_tiles();
        let bytes = tiling.bytes(if is_by_run { tiling.run } else { 1 });
        let (strides, index) = match is_by_run {
            true => (group, member),
            false => (self.b.mad(member, imm(tiling.run), ZERO), group),
        };
        let within = self.b.mad(index, imm(bytes), ZERO);
        let own = self.stepped(stored, stored.start, strides);
        let own = self.shifted(stored, own, within);
        let mut places = Vec::new();
        for &[line, first] in &tiling.tiles {
            for element in first..first + if is_by_run { 1 } else { tiling.run } {
                let (strides, along) =
                    if tiling.is_along { (line, element) } else { (element, line) };
                let place = self.stepped(stored, own, imm(strides));
                places.push(self.shifted(stored, place, imm(tiling.bytes(along))));
            }
        }
        (bytes, places)
    }

    /// Loads up to four tiles at a time. Each eight lanes give the addresses of one tile's rows.
    fn load_tiles(&mut self, stored: &Stored, tiling: &Tiling) -> Fragment {
        let lane = self.b.special(SpecialReg::LaneId);
        let corner = |tile: usize| match tiling.tiles[tile] {
            [line, first] if tiling.is_along => [line, tiling.bytes(first)],
            [line, first] => [first, tiling.bytes(line)],
        };
        let count = tiling.tiles.len().min(4);
        let (mut strides, mut bytes) = (self.b.and(lane, imm(7)), ZERO);
        for (shift, tile) in [(3, 1), (4, 2)].into_iter().filter(|&(_, tile)| tile < count) {
            let bit = self.b.shr(false, lane, imm(shift));
            let bit = self.b.and(bit, imm(1));
            strides = self.b.mad(bit, imm(corner(tile)[0]), strides);
            bytes = self.b.mad(bit, imm(corner(tile)[1]), bytes);
        }
        let own = self.stepped(stored, stored.start, strides);
        let own = self.shifted(stored, own, bytes);
        let mods = Mods::of(width(4 * count as u32, false)).with_if(!tiling.is_along, Transpose);
        let words = self.fresh_fragment(tiling.tiles.len());
        for (at, part) in words.chunks(count).enumerate() {
            let [strides, bytes] = corner(at * count).map(imm);
            let place = self.stepped(stored, own, strides);
            let place = self.shifted(stored, place, bytes);
            self.b.emit(Opcode::Ldsm, mods, part, &place);
        }
        words
    }
}
