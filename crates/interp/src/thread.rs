//! One thread: its call stack, its registers and what it waits for.

use ptx::{Function, Instruction, Operand, RegId, Space};

use crate::block::Grid;
use crate::choices::Products;
use crate::error::{Error, Place, Result, fail, line_at};
use crate::memory::{Arena, GARBAGE};

/// One activation of a function.
pub struct Frame<'a> {
    pub function: &'a Function<'a>,
    /// The index of the next instruction.
    pub next: usize,
    registers: Vec<u128>,
    /// Empty unless reads of unwritten registers are refused.
    written: Vec<bool>,
    /// The address of each of the function's locals.
    pub locals: Vec<u64>,
    /// How many objects the local memory had before this frame.
    pub first_object: usize,
}

impl<'a> Frame<'a> {
    /// `placed` has the addresses of the first locals, which are a kernel's parameters.
    pub fn new(
        function: &'a Function<'a>,
        placed: &[u64],
        stack: &mut Arena,
        refuse_unwritten: bool,
    ) -> Result<Self> {
        let (first_object, mut locals) = (stack.object_count(), placed.to_vec());
        for local in &function.locals[placed.len()..] {
            locals.push(stack.allocate(local.size, local.align)?);
        }
        let registers: Vec<u128> =
            function.registers.iter().map(|t| low(GARBAGE, t.bits())).collect();
        let written = vec![false; if refuse_unwritten { registers.len() } else { 0 }];
        Ok(Self { function, next: 0, registers, written, locals, first_object })
    }

    pub fn get(&self, reg: RegId) -> Result<u128> {
        if self.written.get(reg.index()) == Some(&false) {
            fail!(Undefined, "reads a register that was never written");
        }
        Ok(self.registers[reg.index()])
    }

    /// Keeps as many bits as the register has.
    pub fn set(&mut self, reg: RegId, value: u128) {
        self.registers[reg.index()] = low(value, self.function[reg].bits());
        if let Some(written) = self.written.get_mut(reg.index()) {
            *written = true;
        }
    }

    /// Writes a destination. A pair takes `value` and `second`.
    pub fn assign(&mut self, destination: Operand, value: u128, second: bool) {
        match destination {
            Operand::Reg(reg) | Operand::Selected { reg, .. } => self.set(reg, value),
            Operand::Pair(pair) => {
                let elements = self.function.elements(pair);
                self.assign(elements[0], value, false);
                self.assign(elements[1], second.into(), false);
            }
            _ => {}
        }
    }

    /// The instruction that is running, or being waited at.
    pub fn current(&self) -> Option<&'a Instruction> {
        self.function.instructions.get(self.next.saturating_sub(1))
    }
}

/// The low `bits` bits.
pub fn low(value: u128, bits: u32) -> u128 {
    value & u128::MAX >> (128 - bits)
}

/// Whether a thread can run. The operands of the instruction that it waits at have been read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Running,
    /// At an operation of the lanes in `mask`; with none, of whichever lanes come to it together.
    InWarp {
        mask: Option<u32>,
        sources: [u64; 3],
    },
    /// At a barrier of `count` threads, or of all. It is `counted` once its whole warp has come.
    AtBarrier {
        id: usize,
        count: Option<u32>,
        vote: bool,
        counted: bool,
    },
    AtClusterBarrier,
    Exited,
}

pub struct Thread<'a> {
    pub frame: Frame<'a>,
    pub callers: Vec<Frame<'a>>,
    pub local: Arena,
    pub state: State,
    pub carry: bool,
    /// Its position in the block, counted with x fastest.
    pub rank: u32,
    pub block: [u32; 3],
    /// Its block's position in the cluster.
    pub cluster_rank: u32,
    /// How often it has arrived at the cluster's barrier.
    pub cluster_arrivals: u32,
    /// Set when what it waits for has not happened, to end its turn.
    pub gives_way: bool,
    pub clock: u64,
    pub products: Products,
}

impl<'a> Thread<'a> {
    pub fn new(grid: &Grid<'a>, block: [u32; 3], cluster_rank: u32, rank: u32) -> Result<Self> {
        let strict = grid.options.refuse_unwritten;
        let mut local = Arena::new(Space::Local, strict);
        let frame = Frame::new(grid.kernel, grid.param_addresses, &mut local, strict)?;
        let (callers, state, products) = (Vec::new(), State::Running, Products::default());
        Ok(Self {
            frame,
            callers,
            local,
            state,
            carry: false,
            rank,
            block,
            cluster_rank,
            cluster_arrivals: 0,
            gives_way: false,
            clock: 0,
            products,
        })
    }

    pub fn index(&self, grid: &Grid<'_>) -> [u32; 3] {
        let [width, height, _] = grid.launch.block;
        [self.rank % width, self.rank / width % height, self.rank / width / height]
    }

    /// Gives an error this thread's place.
    pub fn blame(&self, grid: &Grid<'_>, error: Error) -> Error {
        let offset = self.frame.current().map_or(self.frame.function.span.start, |i| i.offset);
        let line = line_at(grid.module.source, offset);
        let place = Place { block: self.block, thread: self.index(grid), offset, line };
        Error { place: Some(place), ..error }
    }
}
