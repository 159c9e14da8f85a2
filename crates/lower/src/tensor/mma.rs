//! `mma`: one multiplication by a warp.

use ir::{Builder, Operand};
use ptx::{Flag, Matrix, Modifiers, Operation, Rounding, Type};
use sass::mods::{DstType, MmaShape, Nibbles, Round, Sat, SecondType, Sparse, SrcType, Xor};
use sass::{Chip, Mods, Opcode};

use super::{Fragment, element_words, emulated};
use crate::lowerer::{Lowerer, Statement};

/// `a * b + c`, for an A of `rows` by `depth` and a B of eight columns.
#[derive(Clone, Copy)]
pub(super) struct Product<'a> {
    pub rows: u32,
    pub depth: u32,
    /// The element types of A and B.
    pub factors: [Type; 2],
    /// The element type of C and of the result.
    pub sum: Type,
    pub a: &'a [Operand],
    pub b: &'a [Operand],
    pub c: &'a [Operand],
    /// The metadata and the selector of a sparse A.
    pub sparsity: Option<[Operand; 2]>,
    pub saturates: bool,
    pub rounding: Option<Rounding>,
    /// Whether single bits are multiplied by exclusive or.
    pub is_xor: bool,
}

impl<'a> Product<'a> {
    /// The dense product that `modifiers` describe.
    pub fn new(modifiers: &Modifiers, [a, b, c]: [&'a [Operand]; 3]) -> Product<'a> {
        Product {
            rows: modifiers.shape().m,
            depth: modifiers.shape().k,
            factors: [Matrix::A, Matrix::B].map(|matrix| modifiers.element_type(matrix)),
            sum: modifiers.element_type(Matrix::D),
            a,
            b,
            c,
            sparsity: None,
            saturates: modifiers.has(Flag::SatFinite),
            rounding: modifiers.rounding(),
            is_xor: modifiers.operation() == Some(Operation::Xor),
        }
    }

    pub fn compute(self, b: &mut Builder) -> Fragment {
        let (chip, is_dense) = (b.chip(), self.sparsity.is_none());
        match self.factors[0] {
            Type::E4m3 | Type::E5m2 if !chip.has(Opcode::Qmma) => emulated::of_fp8(b, self),
            Type::U4 | Type::S4 if !(chip.is_before_hopper() && is_dense) => {
                emulated::of_nibbles(b, self)
            }
            Type::B1 if self.is_xor && !chip.is_before_hopper() => {
                emulated::of_differing_bits(b, self)
            }
            // The machine has this shape too, but it needs sixteen aligned registers and is no faster.
            Type::F64 if self.depth == 16 => emulated::in_two_steps(b, self),
            Type::F16 if chip == Chip::Sm75 && self.depth == 16 => emulated::in_two_steps(b, self),
            Type::U8 | Type::S8 if chip == Chip::Sm75 && self.rows == 16 => {
                emulated::by_eight_rows(b, self)
            }
            _ => {
                let result: Fragment = self.c.iter().map(|_| b.gpr()).collect();
                let sparsity = self.sparsity.as_ref().map_or(&[][..], |words| words);
                let (opcode, mods) = self.instruction();
                b.emit(opcode, mods, &result, &[self.a, self.b, self.c, sparsity].concat());
                result
            }
        }
    }

    fn instruction(&self) -> (Opcode, Mods) {
        let size = (self.rows as u16, self.depth as u16);
        let shape = MmaShape::ALL.iter().find(|shape| shape.rows_and_depth() == size);
        let mods = Mods::of(*shape.expect("the parser admits only the machine's shapes"))
            .with_if(self.sparsity.is_some(), Sparse);
        match self.factors[0] {
            Type::B1 => (Opcode::Bmma, mods.with_if(self.is_xor, Xor)),
            Type::E4m3 | Type::E5m2 => (Opcode::Qmma, with_types(mods, self.factors, self.sum)),
            Type::F64 => {
                let round = match self.rounding {
                    Some(Rounding::Rz) => Round::Rz,
                    Some(Rounding::Rm) => Round::Rm,
                    Some(Rounding::Rp) => Round::Rp,
                    _ => Round::Rn,
                };
                (Opcode::Dmma, mods.with(round))
            }
            ty @ (Type::U8 | Type::S8 | Type::U4 | Type::S4) => {
                let mods = with_types(mods, self.factors, self.sum).with_if(self.saturates, Sat);
                (Opcode::Imma, mods.with_if(ty.bits() == 4, Nibbles))
            }
            _ => (Opcode::Hmma, with_types(mods, self.factors, self.sum)),
        }
    }
}

/// Adds the modifiers that name the element types, for a warp's product or a warpgroup's.
pub(super) fn with_types(mods: Mods, [a, b]: [Type; 2], sum: Type) -> Mods {
    let mods = mods.with_if(sum == Type::F16, DstType::F16).with(match a {
        Type::F16 => SrcType::F16,
        Type::Bf16 => SrcType::Bf16,
        Type::Tf32 => SrcType::Tf32,
        Type::E4m3 => SrcType::E4m3,
        Type::E5m2 => SrcType::E5m2,
        Type::U8 | Type::U4 => SrcType::U8,
        Type::S8 | Type::S4 => SrcType::S8,
        _ => return mods,
    });
    match b {
        Type::S8 | Type::S4 => mods.with(SecondType::S8),
        Type::E4m3 => mods.with(SecondType::E4m3),
        Type::E5m2 => mods.with(SecondType::E5m2),
        _ => mods,
    }
}

impl Lowerer<'_> {
    pub(super) fn mma(&mut self, s: Statement) {
        let size = element_words(s.modifiers.ty());
        let [a, b, c] = [1, 2, 3].map(|at| self.fragment(&s.operands[at], size));
        let sparsity =
            s.modifiers.has(Flag::Sparse).then(|| [4, 5].map(|at| self.word(&s.operands[at])));
        let product = Product { sparsity, ..Product::new(s.modifiers, [&a, &b, &c]) };
        let is_by_quad_pairs = (product.rows, product.factors[0]) == (8, Type::F16);
        if is_by_quad_pairs
            || sparsity.is_some() && matches!(product.factors[0], Type::E4m3 | Type::E5m2)
        {
            self.gather_warp(s);
        }
        let result = if is_by_quad_pairs {
            emulated::by_quad_pairs(&mut self.b, product, s.modifiers)
        } else {
            product.compute(&mut self.b)
        };
        self.write_fragment(&s.operands[0], &result, size);
    }
}
