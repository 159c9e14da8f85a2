//! Finds natural loops, after Havlak: innermost first, collapsing each into its header.

use ir::{BlockId, Function};

/// The nest of loops. A loop is named by its header.
pub struct Loops {
    /// The innermost loop that holds each block, or `NONE`. A header is in its own loop.
    pub innermost: Vec<BlockId>,
    /// For a header, the next loop out.
    pub outer: Vec<BlockId>,
}

impl Loops {
    /// Needs blocks in reverse postorder. Gives `None` if a cycle can be entered in several places.
    pub fn find(function: &Function) -> Option<Loops> {
        let count = function.blocks.len();
        let mut loops =
            Loops { innermost: vec![BlockId::NONE; count], outer: vec![BlockId::NONE; count] };
        let mut collapsed: Vec<BlockId> = function.block_ids().collect();
        let mut work = Vec::new();
        for header in function.block_ids().rev() {
            work.extend(function[header].preds.iter().filter(|&&pred| pred >= header));
            if !work.is_empty() {
                loops.innermost[header.index()] = header;
            }
            while let Some(block) = work.pop() {
                let member = representative(&mut collapsed, block);
                if member < header {
                    return None;
                } else if member == header {
                    continue;
                }
                collapsed[member.index()] = header;
                let is_header = loops.innermost[member.index()] == member;
                (if is_header { &mut loops.outer } else { &mut loops.innermost })[member.index()] =
                    header;
                work.extend(function[member].preds.iter().filter(|&&pred| pred < member));
            }
        }
        Some(loops)
    }
}

fn representative(collapsed: &mut [BlockId], mut block: BlockId) -> BlockId {
    while collapsed[block.index()] != block {
        let parent = collapsed[block.index()];
        collapsed[block.index()] = collapsed[parent.index()];
        block = parent;
    }
    block
}
