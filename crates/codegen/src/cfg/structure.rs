//! Numbers blocks so that dominance and loops are ranges.

use std::ops::Range;

use ir::{BlockId, Function};

use super::edit::renumber;
use super::loops::Loops;

/// The scope tree of a normalised function.
///
/// A block's parent is its nearest dominator that lies in no loop which the block is outside of.
/// Blocks are numbered in preorder of this tree. So every edge but a loop's back edge runs forwards;
/// a block's scope, all of which it dominates, is a range; and a loop is the scope of its header,
/// which ends with its latch. A header's parent is its preheader.
#[derive(Default)]
pub struct Structure {
    parent: Vec<BlockId>,
    scope_end: Vec<u32>,
    innermost_loop: Vec<BlockId>,
    depth: Vec<u32>,
}

impl Structure {
    /// Renumbers a reducible function whose blocks are in reverse postorder. Costs about one step
    /// per edge and loop that it leaves.
    pub(super) fn impose(function: &mut Function) -> Structure {
        let loops = Loops::find(function).expect("the graph was made reducible");
        let parent = scope_parents(function, &loops);
        let count = parent.len();
        let mut size = vec![1; count];
        for block in (1..count).rev() {
            size[parent[block].index()] += size[block];
        }
        let mut order = vec![BlockId::ENTRY; count];
        let mut next_child = vec![1; count];
        for block in 1..count {
            let position = next_child[parent[block].index()];
            next_child[parent[block].index()] += size[block];
            next_child[block] = position + 1;
            order[position as usize] = BlockId::new(block);
        }
        let new_id = renumber(function, &order);
        let renamed = |table: &[BlockId], old: BlockId| {
            *new_id.get(table[old.index()].index()).unwrap_or(&BlockId::NONE)
        };
        let mut structure = Structure::default();
        for (id, &old) in function.block_ids().zip(&order) {
            let (above, header) = (renamed(&parent, old), renamed(&loops.innermost, old));
            structure.parent.push(above);
            structure.scope_end.push(id.0 + size[old.index()]);
            structure.innermost_loop.push(header);
            structure
                .depth
                .push(structure.depth.get(above.index()).unwrap_or(&0) + (header == id) as u32);
        }
        structure
    }

    pub fn parent(&self, block: BlockId) -> BlockId {
        self.parent[block.index()]
    }

    /// The block itself and all below it; for a header, its loop.
    pub fn scope(&self, block: BlockId) -> Range<usize> {
        block.index()..self.scope_end[block.index()] as usize
    }

    /// Whether `inner` is in the scope of `outer`, which then dominates it.
    pub fn encloses(&self, outer: BlockId, inner: BlockId) -> bool {
        self.scope(outer).contains(&inner.index())
    }

    /// The blocks directly below `block`, in order.
    pub fn children(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        let scope = self.scope(block);
        let within = move |child: usize| (child < scope.end).then(|| BlockId::new(child));
        std::iter::successors(within(scope.start + 1), move |&child| within(self.scope(child).end))
    }

    /// The header of the innermost loop that holds `block`.
    pub fn loop_of(&self, block: BlockId) -> Option<BlockId> {
        Some(self.innermost_loop[block.index()]).filter(|&header| header != BlockId::NONE)
    }

    pub fn is_header(&self, block: BlockId) -> bool {
        self.innermost_loop[block.index()] == block
    }

    pub fn latch(&self, header: BlockId) -> BlockId {
        BlockId(self.scope_end[header.index()] - 1)
    }

    /// How many loops hold `block`.
    pub fn depth(&self, block: BlockId) -> u32 {
        self.depth[block.index()]
    }
}

fn scope_parents(function: &Function, loops: &Loops) -> Vec<BlockId> {
    let mut tree = Tree::new(function.blocks.len());
    for block in function.block_ids().skip(1) {
        let earlier = function[block].preds.iter().copied().filter(|&pred| pred < block);
        let mut above = earlier.reduce(|a, b| tree.meet(a, b)).expect("the block can be reached");
        let own = loops.innermost[block.index()];
        let around = if own == block { loops.outer[block.index()] } else { own };
        while loops.innermost[above.index()] != around {
            above = tree.parent[loops.innermost[above.index()].index()];
        }
        tree.add(block, above);
    }
    tree.parent
}

/// A tree that grows at its leaves, with Myers's jump pointers: a climb takes logarithmic time.
struct Tree {
    parent: Vec<BlockId>,
    jump: Vec<BlockId>,
    depth: Vec<u32>,
}

impl Tree {
    fn new(count: usize) -> Tree {
        let (parent, jump) = (vec![BlockId::NONE; count], vec![BlockId::ENTRY; count]);
        Tree { parent, jump, depth: vec![0; count] }
    }

    fn add(&mut self, leaf: BlockId, parent: BlockId) {
        let once = self.jump[parent.index()];
        let twice = self.jump[once.index()];
        let [low, middle, high] = [parent, once, twice].map(|block| self.depth[block.index()]);
        self.jump[leaf.index()] = if low - middle == middle - high { twice } else { parent };
        (self.parent[leaf.index()], self.depth[leaf.index()]) = (parent, low + 1);
    }

    /// The nearest common ancestor.
    fn meet(&self, mut a: BlockId, mut b: BlockId) -> BlockId {
        let depth = |block: BlockId| self.depth[block.index()];
        if depth(a) < depth(b) {
            (a, b) = (b, a);
        }
        while depth(a) > depth(b) {
            let far = self.jump[a.index()];
            a = if depth(far) >= depth(b) { far } else { self.parent[a.index()] };
        }
        while a != b {
            let overshoots = self.jump[a.index()] == self.jump[b.index()];
            let step = if overshoots { &self.parent } else { &self.jump };
            (a, b) = (step[a.index()], step[b.index()]);
        }
        a
    }
}
