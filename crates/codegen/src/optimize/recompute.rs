//! Computes cheap values again after the code that needs most registers, instead of keeping them.
//!
//! Needs legalised SSA. Front ends work out a kernel's output addresses from the thread's index before
//! its main loop, and those would hold registers throughout. A value is cheap if a few pure
//! instructions make it from at most one other value, which many of them tend to share. Only code
//! outside loops grows. Linear.

use ir::{BlockId, Effect, File, Function, Inst, Kind, Operand, Value};
use sass::Opcode;
use sass::sm90::timing;

use crate::analysis::Demand;
use crate::cfg::Structure;
use crate::occupancy::Budget;

const MAX_INSTRUCTIONS: u8 = 10;

#[derive(Clone, Copy)]
struct Recipe {
    inst: Inst,
    /// The instructions that make the value, counting shared ones each time.
    size: u8,
    /// The one value that they start from, or `Value::NONE`.
    leaf: Value,
}

/// Returns whether anything changed, which leaves dead code.
pub fn recompute_late(
    function: &mut Function,
    structure: &Structure,
    budget: Budget,
    demand: &Demand,
) -> bool {
    let (pressures, peak) = (&demand.pressures, demand.peak());
    if peak + 4 < budget.step(0) {
        return false;
    }
    let is_crowded =
        |&at: &usize| pressures[at] + 2 >= peak && structure.depth(BlockId::new(at)) > 0;
    let Some(crowded) = (0..pressures.len()).rfind(is_crowded).map(BlockId::new) else {
        return false;
    };
    let mut cook = Cook {
        recipes: find_recipes(function, structure, crowded),
        copies: vec![(BlockId::NONE, Operand::UNDEF); function.value_count()],
        structure,
        output: Vec::new(),
    };
    let values = function.value_count();
    for id in function.block_ids().filter(|&id| id > crowded && structure.depth(id) == 0) {
        for inst in std::mem::take(&mut function[id].insts) {
            cook.rename_uses(function, id, &inst);
            cook.output.push(inst);
        }
        function[id].insts = std::mem::take(&mut cook.output);
    }
    function.value_count() > values
}

/// The cheap values that are made outside loops and before `crowded`.
fn find_recipes(
    function: &Function,
    structure: &Structure,
    crowded: BlockId,
) -> Vec<Option<Recipe>> {
    let operands = &function.operands;
    let mut recipes: Vec<Option<Recipe>> = vec![None; function.value_count()];
    for block in function.block_ids().take(crowded.index()).filter(|&id| structure.depth(id) == 0) {
        for &inst in &function[block].insts {
            let is_quick = matches!(inst.op, ir::Op::Hw(opcode) if opcode == Opcode::S2r || !timing::is_variable(opcode, inst.mods));
            if !is_quick
                || operands.effect(&inst) != Effect::Pure
                || operands.all(&inst).iter().any(|word| word.kind == Kind::Pred)
            {
                continue;
            }
            let mut sources = operands.uses(&inst).iter().filter_map(|used| used.value());
            let recipe =
                sources.try_fold(Recipe { inst, size: 1, leaf: Value::NONE }, |recipe, source| {
                    let (size, leaf) =
                        recipes[source.index()].map_or((0, source), |part| (part.size, part.leaf));
                    let agrees = leaf == Value::NONE || [Value::NONE, leaf].contains(&recipe.leaf);
                    let size = recipe.size + size;
                    (agrees && size <= MAX_INSTRUCTIONS).then_some(Recipe {
                        size,
                        leaf: leaf.min(recipe.leaf),
                        ..recipe
                    })
                });
            operands
                .dsts(&inst)
                .iter()
                .filter_map(|dst| dst.value())
                .for_each(|value| recipes[value.index()] = recipe);
        }
    }
    recipes
}

struct Cook<'a> {
    structure: &'a Structure,
    recipes: Vec<Option<Recipe>>,
    /// Each value's latest copy, and the block that makes it.
    copies: Vec<(BlockId, Operand)>,
    output: Vec<Inst>,
}

impl Cook<'_> {
    /// Recurses no deeper than a recipe is long.
    fn rename_uses(&mut self, function: &mut Function, block: BlockId, inst: &Inst) {
        for at in 0..function.operands.uses(inst).len() {
            let used = function.operands.uses(inst)[at];
            let Some(value) = used.value_in(File::Gpr) else { continue };
            let Some(recipe) = self.recipes.get(value.index()).copied().flatten() else { continue };
            let made_in = self.copies[value.index()].0;
            if made_in == BlockId::NONE || !self.structure.encloses(made_in, block) {
                let copy = function.operands.duplicate(&recipe.inst);
                self.rename_uses(function, block, &copy);
                for at in 0..copy.dst_count() {
                    if let Some(result) = function.operands.dsts(&copy)[at].value() {
                        let fresh = function.new_value(File::Gpr);
                        function.operands.dsts_mut(&copy)[at] = fresh;
                        self.copies[result.index()] = (block, fresh);
                    }
                }
                self.output.push(copy);
            }
            function.operands.uses_mut(inst)[at] = used.replaced_by(self.copies[value.index()].1);
        }
    }
}
