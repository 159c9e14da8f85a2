//! Brings the control-flow graph into the shape that every other pass assumes.
//!
//! After [`normalize`] the graph is reducible; each loop has one entry edge and one back edge; no
//! edge runs from a block with several successors to one with several predecessors; only blocks
//! with several predecessors have phis; and blocks are numbered as [`Structure`] describes.

mod edit;
mod loops;
mod reducible;
mod structure;
mod tidy;

pub use edit::{link_predecessors, remove_predecessor, renumber};
pub use structure::Structure;
pub use tidy::{final_targets, has_constant_branch};

use ir::Function;

/// Normalises a function fresh from lowering, which has neither phis nor predecessor lists.
pub fn normalize_lowered(function: &mut Function) -> Structure {
    tidy::bypass_empty_blocks(function);
    reducible::make_reducible(function);
    link_predecessors(function);
    normalize(function)
}

/// Normalises a reducible function.
pub fn normalize(function: &mut Function) -> Structure {
    tidy::fold_constant_branches(function);
    edit::sort_reachable(function);
    if function.blocks.len() > 1 {
        tidy::merge_straight_lines(function);
        edit::give_loops_single_edges(function);
        edit::split_critical_edges(function);
        edit::sort_reachable(function);
    }
    Structure::impose(function)
}
