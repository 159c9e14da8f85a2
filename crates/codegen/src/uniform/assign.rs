//! Gives the chosen values their uniform registers, by a linear scan.
//!
//! Loops are ranges of blocks, so a value lives from its definition to its last use, or to the end of
//! the outermost loop that holds a use and not the definition.

use ir::{BlockId, File, Function, Kind, Operand, Value};

use super::Home;
use crate::cfg::Structure;
use crate::machine::{
    UNIFORM_OPERANDS, UNIFORM_PREDICATES, UNIFORM_VALUES, needs_uniform_operands,
};

/// Positions count instructions, with one more for each block's top and one for its end.
struct Life {
    value: Value,
    start: u32,
    end: u32,
    block: BlockId,
    /// For a loop's phi, its next value and the end of the loop.
    carried: Option<(Operand, u32)>,
}

/// Returns each value's register. One that gets none goes back to the vector datapath.
pub fn assign(function: &Function, structure: &Structure, homes: &mut [Home]) -> Vec<Operand> {
    let (lives, numbers) = measure(function, structure, homes);
    let mut free: Vec<_> =
        UNIFORM_VALUES.map(|at| (Operand::new(Kind::Uniform, at.into()), 0)).collect();
    let is_shared = |block: &ir::Block| {
        let is_steady = super::is_steady(block);
        block.insts.iter().any(|it| needs_uniform_operands(it) && !(is_steady && it.accumulates()))
    };
    if !function.blocks.iter().any(is_shared) {
        free.extend(UNIFORM_OPERANDS.map(|at| (Operand::new(Kind::Uniform, at.into()), 0)));
    }
    free.extend(UNIFORM_PREDICATES.map(|at| (Operand::new(Kind::UniformPred, at.into()), 0)));

    let mut registers = vec![Operand::UNDEF; homes.len()];
    for life in &lives {
        let value = life.value.index();
        if registers[value] != Operand::UNDEF {
            continue;
        }
        // A phi shares its register with its next value, so that a round needs no copy.
        let heir = life.carried.and_then(|(next, loop_end)| {
            let heir = lives.get(numbers[next.value()?.index()] as usize)?;
            let is_free = registers[heir.value.index()] == Operand::UNDEF && heir.carried.is_none();
            (is_free && heir.start >= life.end).then_some((heir.value, heir.end.max(loop_end)))
        });
        if life.carried.is_some() && heir.is_none() {
            homes[value] = Home::Vector;
            continue;
        }
        let is_predicate = function.files[value] == File::Pred;
        let suitable =
            free.iter_mut().filter(|(it, _)| (it.kind == Kind::UniformPred) == is_predicate);
        // The one that has rested longest leaves the scheduler most freedom.
        match suitable.min_by_key(|(_, taken_until)| *taken_until).filter(|it| it.1 < life.start) {
            Some((register, taken_until)) => {
                let (last, end) = heir.unwrap_or((life.value, life.end));
                (registers[value], registers[last.index()], *taken_until) =
                    (*register, *register, end);
            }
            None => homes[value] = Home::Vector,
        }
    }
    registers
}

/// The lives of the chosen values in order of their starts, and each value's place among them.
fn measure(function: &Function, structure: &Structure, homes: &[Home]) -> (Vec<Life>, Vec<u32>) {
    let mut ends = Vec::with_capacity(function.blocks.len());
    for block in &function.blocks {
        ends.push(ends.last().unwrap_or(&0) + block.insts.len() as u32 + 2);
    }
    let (mut lives, mut numbers) = (Vec::<Life>::new(), vec![u32::MAX; homes.len()]);
    let read = |lives: &mut [Life], numbers: &[u32], used: Operand, block, mut position: u32| {
        let Some(value) = used.value() else { return };
        let value =
            if let Home::Sum(base, _) = homes[value.index()] { Value(base.data) } else { value };
        let Some(life) = lives.get_mut(numbers[value.index()] as usize) else { return };
        let mut around = structure.loop_of(block);
        while let Some(header) = around.filter(|&header| !structure.encloses(header, life.block)) {
            position = ends[structure.latch(header).index()];
            around = structure.loop_of(structure.parent(header));
        }
        life.end = life.end.max(position);
    };
    for block in function.block_ids() {
        let top = ends[block.index()] - function[block].insts.len() as u32 - 1;
        let define = |lives: &mut Vec<Life>, numbers: &mut [u32], dst: Operand, start, carried| {
            let is_chosen =
                |it: &Value| matches!(homes[it.index()], Home::Imported | Home::Computed);
            if let Some(value) = dst.value().filter(is_chosen) {
                numbers[value.index()] = lives.len() as u32;
                lives.push(Life { value, start, end: start.max(top), block, carried });
            }
        };
        for phi in &function[block].phis {
            // The block before a loop ends by writing its first value.
            let carried = (homes[phi.dst.data as usize] == Home::Computed).then(|| {
                let latch = structure.latch(block);
                (phi.args[usize::from(function[block].preds[1] == latch)], ends[latch.index()])
            });
            define(&mut lives, &mut numbers, phi.dst, top - 1, carried);
        }
        for (inst, position) in function[block].insts.iter().zip(top + 1..) {
            let operands = &function.operands;
            operands
                .uses(inst)
                .iter()
                .for_each(|&it| read(&mut lives, &numbers, it, block, position));
            operands
                .dsts(inst)
                .iter()
                .for_each(|&it| define(&mut lives, &mut numbers, it, position, None));
        }
    }
    for block in &function.blocks {
        for (&arg, &pred) in block.phis.iter().flat_map(|phi| phi.args.iter().zip(&block.preds)) {
            read(&mut lives, &numbers, arg, pred, ends[pred.index()]);
        }
    }
    (lives, numbers)
}
