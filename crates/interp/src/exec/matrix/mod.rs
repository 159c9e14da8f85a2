//! The matrix instructions, done for a whole warp once all its threads have come.
//!
//! A warpgroup's product is four independent ones, of 16 rows each.

mod layout;
mod product;
mod tile;

use ptx::{Flag, Matrix, Modifiers, Opcode, Operand, Type};

pub use self::layout::swizzle;
use super::Step;
use crate::block::{Grid, Memory, WARP_SIZE};
use crate::error::{Result, fail};
use crate::thread::{State, Thread, low};

/// The threads of a warp, all at one instruction.
struct Warp<'x, 'a, 'm> {
    grid: &'x Grid<'a>,
    memory: &'x mut Memory<'m>,
    threads: &'x mut [Thread<'a>],
    opcode: Opcode,
    modifiers: Modifiers,
    operands: &'a [Operand],
}

pub fn is_matrix_operation(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(opcode, Mma | WmmaLoad | WmmaStore | WmmaMma | WgmmaMma)
        || matches!(opcode, Ldmatrix | Stmatrix | Movmatrix)
}

pub fn perform<'a>(grid: &Grid<'a>, memory: &mut Memory<'_>, threads: &mut [Thread<'a>]) -> Result {
    let waiting = threads.iter().filter(|thread| thread.state != State::Exited);
    let places: Vec<_> = waiting.filter_map(|thread| thread.frame.current()).collect();
    if places.len() < WARP_SIZE || places.iter().any(|other| other.offset != places[0].offset) {
        fail!(Undefined, "all {WARP_SIZE} threads of a warp must come to this one instruction");
    }
    let ptx::Instruction { opcode, modifiers, .. } = *places[0];
    let operands = threads[0].frame.function.operands(places[0]);
    threads.iter_mut().for_each(|thread| thread.state = State::Running);
    let mut warp = Warp { grid, memory, threads, opcode, modifiers, operands };
    match opcode {
        Opcode::WmmaLoad | Opcode::WmmaStore => warp.move_tile(),
        Opcode::Ldmatrix | Opcode::Stmatrix => warp.move_rows(),
        Opcode::Movmatrix => warp.transpose(),
        Opcode::WgmmaMma => warp.warpgroup_product(),
        _ => warp.warp_product(),
    }
}

/// The bits of a register that holds elements of this type.
fn register_bits(ty: Type) -> u32 {
    ty.bits().max(32)
}

impl<'a, 'm> Warp<'_, 'a, 'm> {
    fn lane(&mut self, lane: usize) -> Step<'_, 'a, 'm> {
        let Self { grid, opcode, modifiers, operands, .. } = *self;
        Step {
            grid,
            memory: self.memory,
            thread: &mut self.threads[lane],
            opcode,
            modifiers,
            operands,
        }
    }

    fn scalar(&mut self, lane: usize, index: usize) -> Result<u128> {
        let operand = self.operands[index];
        self.lane(lane).read(operand)
    }

    /// The elements that a thread has in operand `index`, as bits.
    fn unpack(&mut self, lane: usize, index: usize, ty: Type) -> Result<Vec<u64>> {
        let (step, mut elements) = (self.lane(lane), Vec::new());
        for &register in step.elements(index) {
            let (value, shifts) = (step.read(register)?, 0..register_bits(ty));
            let parts = shifts.step_by(ty.bits() as usize).map(|shift| value >> shift);
            elements.extend(parts.map(|part| low(part, ty.bits()) as u64));
        }
        Ok(elements)
    }

    /// Sets a thread's first operand. Elements repeat if the registers have room for more.
    fn pack(&mut self, lane: usize, ty: Type, elements: &[u64]) {
        let step = self.lane(lane);
        let groups = elements.chunks((register_bits(ty) / ty.bits()) as usize).cycle();
        for (&register, group) in step.elements(0).iter().zip(groups) {
            let value =
                group.iter().rev().fold(0, |all, &part| all << ty.bits() | u128::from(part));
            step.thread.frame.assign(register, value, false);
        }
    }

    fn fragment(&self, matrix: Matrix) -> layout::Fragment {
        let mut shape = self.modifiers.shape();
        if self.opcode == Opcode::WgmmaMma {
            shape.m = 16;
        }
        if matrix == Matrix::A && self.modifiers.has(Flag::Sparse) {
            shape.k /= 2;
        }
        layout::Fragment::new(self.opcode, self.modifiers, matrix, shape)
    }
}
