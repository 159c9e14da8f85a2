//! Edits of the graph that keep predecessor lists and phis in step.

use ir::{BlockId, Function, Phi};

/// Derives every block's predecessors from the successor lists.
pub fn link_predecessors(function: &mut Function) {
    function.blocks.iter_mut().for_each(|block| block.preds.clear());
    for id in function.block_ids() {
        for i in 0..function[id].succs.len() {
            let succ = function[id].succs[i];
            function[succ].preds.push(id);
        }
    }
}

/// Forgets the edge into `block` at `position` among its predecessors. The last takes its place.
pub fn remove_predecessor(function: &mut Function, block: BlockId, position: usize) {
    function[block].preds.swap_remove(position);
    for phi in &mut function[block].phis {
        phi.args.swap_remove(position);
    }
}

/// The blocks that can be reached, in reverse postorder. Untaken sides come before taken ones.
pub fn reverse_postorder(function: &Function) -> Vec<BlockId> {
    let mut seen = vec![false; function.blocks.len()];
    let mut order = Vec::with_capacity(seen.len());
    let mut stack = vec![(BlockId::ENTRY, 0)];
    seen[0] = true;
    while let Some((block, next)) = stack.last_mut() {
        if let Some(&succ) = function[*block].succs.get(*next) {
            *next += 1;
            if !std::mem::replace(&mut seen[succ.index()], true) {
                stack.push((succ, 0));
            }
        } else {
            order.push(*block);
            stack.pop();
        }
    }
    order.reverse();
    order
}

/// Renumbers the blocks in reverse postorder and drops those that cannot be reached.
pub fn sort_reachable(function: &mut Function) {
    let order = reverse_postorder(function);
    renumber(function, &order);
}

/// Keeps the blocks of `order`, in that order. Returns each old block's new number.
pub fn renumber(function: &mut Function, order: &[BlockId]) -> Vec<BlockId> {
    let mut new_id = vec![BlockId::NONE; function.blocks.len()];
    for (position, block) in order.iter().enumerate() {
        new_id[block.index()] = BlockId::new(position);
    }
    function.blocks = order.iter().map(|&id| std::mem::take(&mut function[id])).collect();
    for id in function.block_ids() {
        let block = &mut function[id];
        for other in block.succs.iter_mut().chain(&mut block.preds) {
            *other = new_id[other.index()];
        }
        for position in (0..block.preds.len()).rev() {
            if function[id].preds[position] == BlockId::NONE {
                remove_predecessor(function, id, position);
            }
        }
    }
    new_id
}

/// Gives each loop one entry edge and one back edge. Needs blocks in reverse postorder.
pub fn give_loops_single_edges(function: &mut Function) {
    let count = function.blocks.len();
    for header in function.block_ids() {
        let is_back = |pred: BlockId| pred >= header && pred.index() < count;
        let back_edges = function[header].preds.iter().filter(|&&pred| is_back(pred)).count();
        if back_edges == 0 {
            continue;
        }
        if function[header].preds.len() - back_edges > 1 {
            gather_edges(function, header, |pred| !is_back(pred));
        }
        if back_edges > 1 {
            gather_edges(function, header, is_back);
        }
    }
}

/// Routes the chosen edges into `target` through one new block.
fn gather_edges(function: &mut Function, target: BlockId, is_chosen: impl Fn(BlockId) -> bool) {
    let funnel = function.new_block();
    let preds = std::mem::take(&mut function[target].preds);
    let mut phis = std::mem::take(&mut function[target].phis);
    for phi in &mut phis {
        let dst = function.new_value(function.files[phi.dst.data as usize]);
        let pick = |chosen| {
            let edges = preds.iter().zip(&phi.args);
            edges.filter(|(pred, _)| is_chosen(**pred) == chosen).map(|(_, &arg)| arg).collect()
        };
        let (gathered, kept) = (pick(true), pick(false));
        function[funnel].phis.push(Phi { dst, args: gathered });
        phi.args = kept;
        phi.args.push(dst);
    }
    let (gathered, mut kept): (Vec<_>, Vec<_>) =
        preds.into_iter().partition(|&pred| is_chosen(pred));
    for &pred in &gathered {
        function[pred]
            .succs
            .iter_mut()
            .filter(|succ| **succ == target)
            .for_each(|succ| *succ = funnel);
    }
    kept.push(funnel);
    function[funnel].preds = gathered.into();
    function[funnel].succs = [target][..].into();
    function[target].preds = kept.into();
    function[target].phis = phis;
}

/// Puts a block on each edge that leads from a fork to a join, as a place for copies.
pub fn split_critical_edges(function: &mut Function) {
    for join in function.block_ids() {
        if function[join].preds.len() < 2 {
            continue;
        }
        for position in 0..function[join].preds.len() {
            let fork = function[join].preds[position];
            if function[fork].succs.len() > 1 {
                let middle = function.new_block();
                function[middle].preds = [fork][..].into();
                function[middle].succs = [join][..].into();
                function[middle].cold = function[fork].cold;
                function[join].preds[position] = middle;
                function[fork]
                    .succs
                    .iter_mut()
                    .filter(|succ| **succ == join)
                    .for_each(|succ| *succ = middle);
            }
        }
    }
}
