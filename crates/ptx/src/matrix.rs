//! The shapes, layouts and fragments of the tensor instructions.

use crate::types::words;
use crate::{Flag, Mode, Modifiers, Opcode, Type};

/// The `.mMnNkK` of a product: A is `m` by `k`, and B is `k` by `n`. `k` is 0 in `.m8n8`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub m: u32,
    pub n: u32,
    pub k: u32,
}

words! {
    /// Whether a matrix lies row by row or column by column.
    Layout { Row = "row", Col = "col", }
}

words! {
    /// The matrices of `D = A * B + C`, in the order of their operands.
    Matrix { D = "d", A = "a", B = "b", C = "c", }
}

impl Shape {
    pub(crate) fn from_name(word: &str) -> Option<Self> {
        let number = |digits: &str| digits.parse().ok().filter(|_| !digits.starts_with(['0', '+']));
        let (m, rest) = word.strip_prefix('m')?.split_once('n')?;
        let (n, k) = match rest.split_once('k') {
            Some((n, k)) => (n, number(k)?),
            None => (rest, 0),
        };
        let shape = Self { m: number(m)?, n: number(n)?, k };
        (Self::unpack(shape.pack()) == Some(shape)).then_some(shape)
    }

    /// Twelve bits that are never all zero. Only the shapes that may exist survive the round trip.
    pub(crate) const fn pack(self) -> u16 {
        let m = self.m.trailing_zeros().wrapping_sub(3) & 3;
        (m << 10 | (self.k.trailing_zeros() & 15) << 6 | (self.n / 8) & 63) as u16
    }

    pub(crate) const fn unpack(bits: u16) -> Option<Self> {
        let (m, n, k) = (8 << (bits >> 10 & 3), (bits as u32 & 63) * 8, 1 << (bits >> 6 & 15));
        if n == 0 { None } else { Some(Self { m, n, k: k & !1 }) }
    }
}

impl Modifiers {
    /// The matrix that `wmma.load` or `wmma.store` moves.
    pub const fn matrix(self) -> Option<Matrix> {
        match self.mode() {
            Some(Mode::A) => Some(Matrix::A),
            Some(Mode::B) => Some(Matrix::B),
            Some(Mode::C) => Some(Matrix::C),
            Some(Mode::D) => Some(Matrix::D),
            _ => None,
        }
    }

    /// The type of one matrix's elements, also where the instruction leaves it unsaid: the halves
    /// of `wmma.mma.f32.f32`, or the C of `wgmma`, which is its D.
    ///
    /// # Panics
    /// If the instruction has no type.
    pub const fn element_type(self, matrix: Matrix) -> Type {
        let types = match self.types() {
            [Some(d), Some(a), Some(b), Some(c)] => [d, a, b, c],
            [Some(d), Some(a), Some(b), None] => [d, a, b, d],
            [Some(d), Some(c), ..] => [d, Type::F16, Type::F16, c],
            _ => [self.ty(); 4],
        };
        types[matrix as usize]
    }

    /// How many registers each thread gives to one matrix of `opcode`. They have 64 bits for `.f64`
    /// and otherwise 32.
    ///
    /// # Panics
    /// If the instruction has no type or no shape.
    pub fn fragment_registers(self, opcode: Opcode, matrix: Matrix) -> u32 {
        let (Shape { m, n, k }, ty) = (self.shape(), self.element_type(matrix));
        let elements = match matrix {
            Matrix::A if self.has(Flag::Sparse) => m * k / 2,
            Matrix::A => m * k,
            Matrix::B => k * n,
            Matrix::C | Matrix::D => m * n,
        };
        let threads = match opcode {
            Opcode::WgmmaMma => 128,
            // A warp computes four of these products at once.
            Opcode::Mma if (m, k, self.element_type(Matrix::A)) == (8, 4, Type::F16) => 8,
            Opcode::Mma => 32,
            // Sized for sm_70, where several threads held each element.
            _ if ty == Type::F16 && matches!(matrix, Matrix::A | Matrix::B) => return 8,
            _ => 32,
        };
        elements * ty.bits() / threads / ty.bits().max(32)
    }
}
