//! Finds whether a warp's threads may meet at different instructions.
//!
//! PTX lets the two sides of a branch each hold a `shfl.sync`, and the threads exchange values all
//! the same. The machine's instruction sees only the threads that run it, so such a kernel has its
//! `Warpsync`s marked `Collective`, for `machine::collective` to expand. Linear.

use ir::{BlockId, Effect, Function, Inst, Op, Operand};
use sass::mods::{Collective, VoteMode};
use sass::{Mods, Opcode};

use crate::cfg::Structure;

/// Threads meet only at sites of one kind: the operation after the `Warpsync`, if there is one.
type Kind = Option<(Op, Mods)>;

struct Site {
    block: BlockId,
    position: usize,
    kind: Kind,
    mask: Operand,
    /// An aligned barrier, which the whole warp reaches at this one instruction.
    is_aligned: bool,
}

/// Where the operation that the `Warpsync` at `sync` serves lies, if it serves one.
pub fn operation_of(function: &Function, insts: &[Inst], sync: usize) -> Option<usize> {
    let is_collective = |&at: &usize| function.operands.effect(&insts[at]) == Effect::Collective;
    (sync + 1..insts.len()).find(is_collective).filter(|&at| {
        insts[at].origin == insts[sync].origin
            && (insts[at].is_exchange()
                || matches!(
                    insts[at].op,
                    Op::Hw(Opcode::Bar | Opcode::UcgabarArv | Opcode::UcgabarWait)
                ))
    })
}

/// Marks the sites at which threads may be missing, if those may be at another site of the same
/// kind. Returns the first block that can then no longer count as whole.
pub fn mark(function: &mut Function, structure: &Structure, is_whole: &[bool]) -> Option<BlockId> {
    if is_whole.iter().all(|&whole| whole) {
        return None;
    }
    let sites = find_sites(function);
    // The other site may be in a caller or in a callee.
    let is_open = function.is_callee || function.calls.iter().any(|site| site.conduct.syncs);
    let waiting =
        if is_open { BlockId::ENTRY } else { first_exposed(structure, is_whole, &sites)? };
    // A thread that waits in a collective is not waited for at convergence barriers.
    let first = outermost_loop(structure, waiting).unwrap_or(waiting);
    let is_marked = |site: &&Site| site.block >= first || !is_whole[site.block.index()];
    for site in sites.iter().filter(is_marked).filter(|site| !site.is_aligned) {
        function[site.block].insts[site.position].mods = Mods::of(Collective);
    }
    Some(first)
}

fn find_sites(function: &Function) -> Vec<Site> {
    let mut sites = Vec::new();
    for block in function.block_ids() {
        let insts = &function[block].insts;
        for (position, sync) in insts.iter().enumerate().filter(|(_, i)| i.is(Opcode::Warpsync)) {
            let kind = operation_of(function, insts, position).map(|at| match insts[at] {
                // Under a mask that is not constant, this vote is a ballot.
                vote if vote.is(Opcode::Vote) && vote.mods.has(VoteMode::All) => {
                    (vote.op, Mods::of(VoteMode::Any))
                }
                other => (other.op, other.mods),
            });
            let is_aligned = function.aligned_barriers.contains(&sync.origin);
            let mask = function.operands.srcs(sync)[0];
            sites.push(Site { block, position, kind, mask, is_aligned });
        }
    }
    sites
}

fn outermost_loop(structure: &Structure, block: BlockId) -> Option<BlockId> {
    let outer = |&header: &BlockId| structure.loop_of(structure.parent(header));
    std::iter::successors(structure.loop_of(block), outer).last()
}

/// The sites in the order in which threads come to them. Those in a loop are listed twice, since
/// threads that skip one may come round to an earlier one.
fn tour<'a>(structure: &Structure, sites: &'a [Site]) -> Vec<&'a Site> {
    let (mut tour, mut rest) = (Vec::new(), sites);
    while let Some(first) = rest.first() {
        let header = outermost_loop(structure, first.block);
        let end = header.map_or(first.block.index() + 1, |header| structure.scope(header).end);
        let (group, later) = rest.split_at(rest.partition_point(|site| site.block.index() < end));
        tour.extend(group.iter().chain(if header.is_some() { group } else { &[] }));
        rest = later;
    }
    tour
}

/// The block of the first site whose missing threads may go on to another site of its kind.
fn first_exposed(structure: &Structure, is_whole: &[bool], sites: &[Site]) -> Option<BlockId> {
    // For each kind, the latest site at which threads may still be waiting.
    let mut open: Vec<&Site> = Vec::new();
    for site in tour(structure, sites) {
        if !site.is_aligned {
            if let Some(at) = open.iter().position(|earlier| earlier.kind == site.kind) {
                let earlier = open.swap_remove(at);
                if can_meet(structure, earlier, site) {
                    return open.iter().chain([&earlier]).map(|site| site.block).min();
                }
            }
            open.extend((!is_whole[site.block.index()]).then_some(site));
        }
        // No thread gets past here while another waits for it elsewhere.
        if is_whole[site.block.index()] && site.mask.as_imm() == Some(u32::MAX) {
            open.clear();
        }
    }
    None
}

fn can_meet(structure: &Structure, earlier: &Site, later: &Site) -> bool {
    // Threads that pass the earlier site on the way meet there, unless they pass it in another group.
    let is_on_the_way = structure.encloses(earlier.block, later.block);
    !is_on_the_way || earlier.mask != later.mask
}
