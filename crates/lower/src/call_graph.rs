//! Gathers the functions that are inlined into one kernel or callee.

use std::collections::BTreeMap;

use ptx::{FuncId, Module, Operand, VarId};

use crate::linkage::Area;
use crate::plan::Plan;
use crate::summary::Summary;

/// The functions whose code makes up one routine.
pub(crate) struct CallGraph {
    summaries: BTreeMap<FuncId, Summary>,
    /// Their size in PTX instructions, with one copy of each.
    pub written_size: u64,
    /// The room that the calls which are not inlined need at the bottom of the frame.
    pub outgoing_bytes: u64,
}

impl CallGraph {
    pub fn new(module: &Module, plan: &Plan, root: FuncId) -> CallGraph {
        let mut graph =
            CallGraph { summaries: BTreeMap::new(), written_size: 0, outgoing_bytes: 0 };
        let mut pending = vec![root];
        while let Some(id) = pending.pop() {
            if graph.summaries.contains_key(&id) {
                continue;
            }
            let (function, summary) = (&module[id], Summary::new(module, &module[id]));
            for &position in &summary.calls {
                match function.operands(&function.instructions[position as usize]) {
                    &[_, Operand::Function(callee), _] if plan.is_inlined(callee) => {
                        pending.push(callee)
                    }
                    operands => {
                        let room =
                            Area::of(module, function, operands).map_or(0, |area| area.room());
                        graph.outgoing_bytes = graph.outgoing_bytes.max(room);
                    }
                }
            }
            graph.written_size += function.instructions.len() as u64;
            graph.summaries.insert(id, summary);
        }
        graph
    }

    pub fn summary(&self, function: FuncId) -> &Summary {
        &self.summaries[&function]
    }

    pub fn grows_stack(&self) -> bool {
        self.summaries.values().any(|summary| summary.grows_stack)
    }

    /// The shared variables that any of the functions names, in order of declaration.
    pub fn shared_variables(&self) -> Vec<VarId> {
        let mut ids: Vec<_> =
            self.summaries.values().flat_map(|summary| &summary.shared).copied().collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    }
}
