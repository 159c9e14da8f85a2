//! Decides which values would be better off in uniform registers.

use ir::{BlockId, Function, Inst, Kind, Operand};
use sass::Opcode;

use super::rewrite::place_for_uniform;
use super::{Home, descriptors, is_steady, twin_of};
use crate::analysis::{Uniformity, use_counts};
use crate::cfg::Structure;

const FEW_INVARIANTS: usize = 6;

/// Where a value is made that a whole warp makes together, and alike.
#[derive(Clone, Copy)]
struct Site {
    block: BlockId,
    /// An index among the block's instructions, or among its phis.
    index: u32,
    is_phi: bool,
}

/// Gives each value's home, or nothing if there is no work.
pub fn choose(function: &Function, structure: &Structure, facts: &Uniformity) -> Option<Vec<Home>> {
    let mut sites = vec![None; function.value_count()];
    let (mut wanted, mut deepest_product) = (Vec::new(), None);
    for block in function.block_ids().filter(|&id| is_steady(&function[id])) {
        let mut note = |dsts: &[Operand], index, is_phi| {
            let uniform = dsts.iter().filter(|&&dst| !facts.is_divergent(structure, dst, block));
            let site = Some(Site { block, index, is_phi });
            uniform.filter_map(|dst| dst.value()).for_each(|value| sites[value.index()] = site);
        };
        function[block].phis.iter().zip(0..).for_each(|(phi, at)| note(&[phi.dst], at, true));
        for (inst, at) in function[block].insts.iter().zip(0..) {
            note(function.operands.dsts(inst), at, false);
            deepest_product =
                deepest_product.max(inst.accumulates().then(|| structure.depth(block)));
            wanted.extend(descriptors(function, inst).iter().filter(|word| word.is_value()));
        }
    }
    let mut homes = vec![Home::Vector; function.value_count()];
    if let Some(depth) = deepest_product {
        find_sums(function, &sites, &mut wanted, &mut homes);
        follow_sources(function, structure, facts, &sites, (wanted, depth.max(1)), &mut homes);
    }
    // Descriptors gain most, so they are left most of the registers.
    let room = if deepest_product.is_some() { FEW_INVARIANTS } else { usize::MAX };
    let has_invariants = import_invariants(function, structure, &sites, &mut homes, room);
    (deepest_product.is_some() || has_invariants).then_some(homes)
}

fn maker<'a>(function: &'a Function, site: &Site) -> Option<&'a Inst> {
    (!site.is_phi).then(|| &function[site.block].insts[site.index as usize])
}

/// Marks the words that are a value plus a constant, and has that value wanted in their place.
fn find_sums(
    function: &Function,
    sites: &[Option<Site>],
    words: &mut [Operand],
    homes: &mut [Home],
) {
    let mut other_uses = use_counts(function);
    words.iter().for_each(|word| other_uses[word.data as usize] -= 1);
    for word in words.iter_mut().filter(|word| other_uses[word.data as usize] == 0) {
        let sum = sites[word.data as usize].and_then(|site| maker(function, &site));
        let sum = sum.filter(|sum| sum.is(Opcode::Iadd3) && !sum.is_guarded());
        if let Some(&[_, base, addend, Operand::ZERO]) = sum.map(|sum| function.operands.all(sum))
            && let (Kind::Gpr, false, Some(addend)) = (base.kind, base.neg, addend.as_imm())
        {
            homes[word.data as usize] = Home::Sum(base, addend);
            *word = base;
        }
    }
}

/// Has the loops of this depth compute what is `wanted` on the uniform datapath, from whatever they must import.
fn follow_sources(
    function: &Function,
    structure: &Structure,
    facts: &Uniformity,
    sites: &[Option<Site>],
    (mut wanted, depth): (Vec<Operand>, u32),
    homes: &mut [Home],
) {
    let is_shared = |words: &[Operand], block| {
        !words.iter().any(|&word| facts.is_divergent(structure, word, block))
    };
    while let Some(word) = wanted.pop() {
        let Some(value) = word.value().filter(|it| homes[it.index()] == Home::Vector) else {
            continue;
        };
        let Some(site) = sites[value.index()] else { continue };
        homes[value.index()] = match maker(function, &site) {
            _ if structure.depth(site.block) < depth => Home::Imported,
            None if structure.is_header(site.block) && word.kind == Kind::Gpr => {
                let latch = structure.latch(site.block);
                let edge = usize::from(function[site.block].preds[1] == latch);
                wanted.push(function[site.block].phis[site.index as usize].args[edge]);
                Home::Computed
            }
            Some(inst)
                if twin_of(inst).is_some()
                    && inst.dst_count() == 1
                    && is_shared(function.operands.srcs(inst), site.block) =>
            {
                wanted.extend(function.operands.srcs(inst));
                Home::Computed
            }
            _ => Home::Imported,
        };
    }
}

/// Imports each value that a deeper loop reads, if all of its readers could do without a register.
fn import_invariants(
    function: &Function,
    structure: &Structure,
    sites: &[Option<Site>],
    homes: &mut [Home],
    room: usize,
) -> bool {
    let mut is_read_deeper = vec![false; sites.len()];
    let mut needs_register = vec![false; sites.len()];
    for id in function.block_ids() {
        let args = function[id].phis.iter().flat_map(|phi| &phi.args);
        args.filter_map(|arg| arg.value()).for_each(|arg| needs_register[arg.index()] = true);
        for inst in &function[id].insts {
            let mut has_room = true;
            for (at, used) in function.operands.uses(inst).iter().enumerate() {
                let Some(site) = used.value().and_then(|value| sites[value.index()]) else {
                    continue;
                };
                let value = used.data as usize;
                let fits = has_room
                    && !needs_register[value]
                    && structure.depth(id) > structure.depth(site.block)
                    && place_for_uniform(inst, function.operands.srcs(inst), at).is_some();
                has_room &= !fits;
                is_read_deeper[value] |= fits;
                // A reader beside the definition ends its register's life soon enough.
                needs_register[value] |= !fits && id != site.block;
            }
        }
    }
    let mut found = 0;
    for (value, home) in homes.iter_mut().enumerate() {
        if is_read_deeper[value] && !needs_register[value] && *home == Home::Vector && found < room
        {
            (*home, found) = (Home::Imported, found + 1);
        }
    }
    found > 0
}
