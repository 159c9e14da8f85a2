//! Functions and their control-flow graphs.

use std::collections::BTreeSet;
use std::ops::{Index, IndexMut};

use smallvec::SmallVec;

use crate::call::CallSite;
use crate::{File, Inst, Operand, Operands, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BlockId(pub u32);

impl BlockId {
    pub const ENTRY: BlockId = BlockId(0);
    /// Marks "no block" in dense tables.
    pub const NONE: BlockId = BlockId(u32::MAX);

    pub fn new(index: usize) -> BlockId {
        BlockId(index as u32)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The blocks at the other ends of a block's edges. Most have few, which then need no allocation.
pub type Edges = SmallVec<[BlockId; 4]>;

/// Takes `args[i]` when control arrives from the block's `preds[i]`.
#[derive(Clone, Debug)]
pub struct Phi {
    pub dst: Operand,
    pub args: SmallVec<[Operand; 2]>,
}

/// A basic block. With no successor it ends the thread, or returns; with several, all distinct, its last
/// instruction is a terminator. A guarded `Exit` may stand anywhere.
#[derive(Clone, Default)]
pub struct Block {
    pub phis: Vec<Phi>,
    pub insts: Vec<Inst>,
    pub preds: Edges,
    pub succs: Edges,
    /// Rarely run: laid out after the rest, and never run speculatively.
    pub cold: bool,
    /// Proven to be run by all of a warp's live threads together.
    pub is_converged: bool,
    /// The source asks that the loop this block heads stay rolled.
    pub keep_rolled: bool,
}

impl Block {
    /// The number of instructions before the terminator.
    pub fn body_len(&self) -> usize {
        self.insts.len() - self.insts.last().is_some_and(Inst::is_terminator) as usize
    }

    /// Adds `inst` before the terminator.
    pub fn append(&mut self, inst: Inst) {
        self.insts.insert(self.body_len(), inst);
    }
}

/// A kernel or a device function, with the callees that are inlined into it.
#[derive(Clone, Default)]
pub struct Function {
    pub name: String,
    pub chip: sass::Chip,
    /// It is entered by a call.
    pub is_callee: bool,
    /// Another compiler's code may call it, or be called by it.
    pub is_relocatable: bool,
    pub calls: Vec<CallSite>,
    /// The parts of addresses that `Address` instructions name.
    pub references: Vec<(cubin::Symbol, cubin::CodeField)>,
    pub blocks: Vec<Block>,
    pub operands: Operands,
    /// The file of each value.
    pub files: Vec<File>,
    /// The entries of all `Switch` tables, each a position among its block's successors.
    pub jump_table: Vec<u32>,
    /// Likewise for the tables that the constant bank has no room for.
    pub ladder: Vec<u32>,
    /// Words that the back end keeps in the kernel's constant bank, after the jump table.
    pub constants: Vec<u32>,
    /// Bytes of local variables, which lie upwards from [`Operand::FRAME`], aligned to 16.
    pub frame_bytes: u32,
    /// Whether `alloca` may take local memory below the frame.
    pub grows_stack: bool,
    /// Where spills may start in shared memory, if the source allows them there.
    pub shared_spill_start: Option<u32>,
    /// Whether the threads of a warp differ only in the low five bits of `%tid.x`.
    pub warps_lie_in_rows: bool,
    /// Whether any instruction [takes a handle](Inst::takes_handle).
    pub has_textures: bool,
    /// The origin of the last statement that ends a block by ending the thread.
    pub last_exit: u32,
    /// The origins of the block barriers that a whole warp reaches at one instruction.
    pub aligned_barriers: BTreeSet<u32>,
    /// The origins of the `elect.sync` statements.
    pub elections: BTreeSet<u32>,
    /// Whether any loop serves a warp's threads in turn.
    pub takes_turns: bool,
    /// Whether there is an [`Op::Limit`](crate::Op::Limit).
    pub trades_registers: bool,
}

impl Function {
    pub fn new_value(&mut self, file: File) -> Operand {
        self.files.push(file);
        Operand::of(file, Value(self.files.len() as u32 - 1))
    }

    pub fn value_count(&self) -> usize {
        self.files.len()
    }

    pub fn new_block(&mut self) -> BlockId {
        self.blocks.push(Block::default());
        BlockId::new(self.blocks.len() - 1)
    }

    pub fn block_ids(&self) -> impl DoubleEndedIterator<Item = BlockId> + use<> {
        (0..self.blocks.len() as u32).map(BlockId)
    }

    /// The entries of the table of a `Switch`.
    pub fn table_of(&self, switch: &Inst) -> Option<&[u32]> {
        let &[_, _, start, length] = self.operands.srcs(switch) else { return None };
        let table =
            if switch.mods.has(sass::mods::Absolute) { &self.jump_table } else { &self.ladder };
        table.get(start.data as usize..)?.get(..length.data as usize)
    }

    pub fn inst_count(&self) -> usize {
        self.blocks.iter().map(|block| block.insts.len()).sum()
    }
}

impl Index<BlockId> for Function {
    type Output = Block;

    fn index(&self, id: BlockId) -> &Block {
        &self.blocks[id.index()]
    }
}

impl IndexMut<BlockId> for Function {
    fn index_mut(&mut self, id: BlockId) -> &mut Block {
        &mut self.blocks[id.index()]
    }
}
