//! Which thread holds which element of a matrix, and where a warpgroup finds one in memory.

use ptx::{Layout, Matrix, Modifiers, Opcode, Shape, Type};

/// How one matrix is spread over a warp. For `wmma`, whose layouts PTX leaves open, the accumulators
/// follow ptxas.
#[derive(Clone, Copy)]
pub struct Fragment {
    matrix: Matrix,
    pub ty: Type,
    pub rows: u32,
    pub columns: u32,
    /// For `mma.m8n8k4` on halves, which does four products with eight threads each.
    quads: Option<Layout>,
}

impl Fragment {
    pub fn new(opcode: Opcode, modifiers: Modifiers, matrix: Matrix, shape: Shape) -> Self {
        let (rows, columns) = match matrix {
            Matrix::A => (shape.m, shape.k),
            Matrix::B => (shape.k, shape.n),
            Matrix::C | Matrix::D => (shape.m, shape.n),
        };
        let in_quads =
            opcode == Opcode::Mma && shape.m == 8 && modifiers.element_type(Matrix::A) == Type::F16;
        let quads = modifiers.layouts()[usize::from(matrix == Matrix::B)].filter(|_| in_quads);
        Self { matrix, ty: modifiers.element_type(matrix), rows, columns, quads }
    }

    /// How many independent matrices the warp holds.
    pub fn copies(self) -> u32 {
        if self.quads.is_some() { 4 } else { 1 }
    }

    /// The elements that each thread holds.
    pub fn count(self) -> u32 {
        self.copies() * self.rows * self.columns / 32
    }

    /// Which of the matrices a thread's element `i` belongs to, its row and its column.
    pub fn position(self, lane: u32, i: u32) -> [u32; 3] {
        if let Some(layout) = self.quads {
            let [row, column] = self.position_in_quad(layout, lane, i);
            return [lane % 16 / 4, row, column];
        }
        let (group, member) = (lane / 4, lane % 4);
        let per_register = (32 / self.ty.bits()).max(1);
        let (register, along) = (i / per_register, member * per_register + i % per_register);
        let (bands, span) = (self.rows / 8, 4 * per_register);
        match self.matrix {
            Matrix::A => [0, group + register % bands * 8, register / bands * span + along],
            Matrix::B => {
                let depth = self.rows / span;
                [0, register % depth * span + along, group + register / depth * 8]
            }
            _ if (self.rows, self.columns) == (8, 32) => [0, 2 * member + i % 2, group + i / 2 * 8],
            _ => [0, group + i / 2 % bands * 8, i / 2 / bands * 8 + 2 * member + i % 2],
        }
    }

    fn position_in_quad(self, layout: Layout, lane: u32, i: u32) -> [u32; 2] {
        let (member, upper) = (lane % 4, lane / 16 * 4);
        match (self.matrix, layout) {
            (Matrix::A, Layout::Row) => [member + upper, i],
            (Matrix::A, Layout::Col) => [i + upper, member],
            (Matrix::B, Layout::Row) => [member, i + upper],
            (Matrix::B, Layout::Col) => [i, member + upper],
            _ if self.ty == Type::F16 => [member + upper, i],
            _ => [(lane & 1) + (i & 2) + upper, (i & 4) + (lane & 2) + (i & 1)],
        }
    }

    /// The column that an element stored at `row` and `stored` of a sparse A stands for.
    pub fn dense_column(self, [row, stored]: [u32; 2], selector: u32, metadata: &[u32]) -> u32 {
        // Two bits place one unit among four. A unit is half a tf32, or two 4-bit elements.
        let (bits, unit_bits) = (self.ty.bits(), self.ty.bits().clamp(8, 16));
        let (unit, units) = (stored * bits / unit_bits, self.columns * bits / unit_bits);
        let (threads, lower) = (units / 8, row / 8);
        let (member, field) = match unit_bits {
            16 => (unit / 8, 8 * lower + unit % 8),
            _ => (2 * (unit / 16) + lower, unit % 16),
        };
        let word = metadata[(row % 8 * 4 + selector * threads + member) as usize];
        let dense_unit = unit / 2 * 4 + (word >> (2 * field) & 3);
        dense_unit * unit_bits / bits + if bits == 4 { stored % 2 } else { 0 }
    }
}

/// Exchanges the 16-byte chunks of each row of `span` bytes, by the number of the 128-byte line.
pub fn swizzle(address: u64, span: u64, first_line: u64) -> u64 {
    let line = (address / 128).wrapping_sub(first_line);
    address ^ (line % (span / 16) * 16)
}

/// The shared address of the byte with an element of a described matrix. `outer` is along M or N.
pub fn described_address(
    descriptor: u64,
    bits: u32,
    transposed: bool,
    [outer, k]: [u32; 2],
) -> u64 {
    let field = |at: u32| (descriptor >> at & 0x3fff) << 4;
    let (leading, stride) = (field(16), field(32));
    let span = match descriptor >> 62 {
        0 => 16,
        mode => 256 >> mode,
    };
    let [outer, k, bits] = [outer, k, bits].map(u64::from);
    let (outer_byte, k_byte) = (outer * bits / 8, k * bits / 8);
    let offset = match (transposed, span) {
        (false, _) => {
            outer / 8 * stride + outer % 8 * span + k_byte / span * leading + k_byte % span
        }
        (true, 16) => outer_byte / 16 * stride + outer_byte % 16 + k / 8 * leading + k % 8 * 16,
        (true, _) => {
            outer_byte / span * leading + outer_byte % span + k / 8 * stride + k % 8 * span
        }
    };
    swizzle(field(0) + offset, span, descriptor >> 49 & 7)
}
