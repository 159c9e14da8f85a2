//! Cuts runs of instructions out of laid-out blocks, for passes that add control flow late. Linear.

use std::ops::Range;

use ir::{Block, BlockId, Function, Inst, Op, Operands};
use sass::Opcode;

use crate::cfg::link_predecessors;

/// The blocks that stand for one run.
#[derive(Clone, Copy)]
pub struct Places {
    pub middle: BlockId,
    /// What follows the run.
    pub after: BlockId,
    /// Where [`Pieces::cold`] will be.
    pub cold: BlockId,
}

/// What takes the place of a run.
pub struct Pieces {
    /// Ends what comes before the run. It may branch to the cold block.
    pub head: Vec<Inst>,
    pub middle: Block,
    /// Goes after all the other code.
    pub cold: Option<Block>,
}

/// `runs` has a list for each block, in order.
pub fn replace_runs(
    function: &mut Function,
    runs: Vec<Vec<Range<usize>>>,
    mut replace: impl FnMut(&mut Function, &[Inst], Places) -> Pieces,
) {
    // Each run cuts its block in three.
    let mut starts = vec![0];
    runs.iter().for_each(|runs| starts.push(starts[starts.len() - 1] + 1 + 2 * runs.len() as u32));
    let (mut blocks, mut cold_blocks) = (Vec::new(), Vec::new());
    for (mut block, runs) in std::mem::take(&mut function.blocks).into_iter().zip(runs) {
        retarget(&mut function.operands, &mut block, &starts);
        let mut done = 0;
        for run in runs {
            let [middle, after] = [1, 2].map(|step| BlockId::new(blocks.len() + step));
            let cold = BlockId(starts[starts.len() - 1] + cold_blocks.len() as u32);
            let pieces =
                replace(function, &block.insts[run.clone()], Places { middle, after, cold });
            let insts = [&block.insts[done..run.start], &pieces.head].concat();
            let succs = pieces.cold.iter().map(|_| cold).chain([middle]).collect();
            blocks.extend([Block { insts, succs, ..Block::default() }, pieces.middle]);
            cold_blocks.extend(pieces.cold);
            done = run.end;
        }
        block.insts.drain(..done);
        blocks.push(block);
    }
    blocks.append(&mut cold_blocks);
    function.blocks = blocks;
    link_predecessors(function);
}

fn retarget(operands: &mut Operands, block: &mut Block, starts: &[u32]) {
    block.preds.clear();
    block.succs.iter_mut().for_each(|succ| succ.0 = starts[succ.index()]);
    for inst in &block.insts {
        let target = match inst.op {
            Op::Hw(Opcode::Bra) => &mut operands.srcs_mut(inst)[0],
            Op::Hw(Opcode::Bssy) if inst.src_count() > 1 => &mut operands.srcs_mut(inst)[1],
            _ => continue,
        };
        target.data = starts[target.data as usize];
    }
}
