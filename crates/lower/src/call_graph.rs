//! Finds the functions that a kernel calls, and refuses what cannot be inlined.

use std::collections::BTreeMap;

use ptx::{Diagnostic, FuncId, Module, Operand, VarId};

use crate::summary::Summary;

/// The most instructions that inlining may add to a kernel beyond one copy of each function.
const MAX_INLINED_INSTRUCTIONS: u64 = 1 << 24;

struct Node {
    summary: Summary,
    /// Its size with all calls inlined; `None` while its callees are being visited.
    expanded_size: Option<u64>,
}

/// The functions reachable from one kernel.
pub(crate) struct CallGraph {
    nodes: BTreeMap<FuncId, Node>,
    /// The kernel's size, in PTX instructions, with all calls inlined.
    pub expanded_size: u64,
}

/// A function on the path from the kernel.
struct Visit {
    function: FuncId,
    next_call: usize,
    size: u64,
}

impl CallGraph {
    pub fn new(module: &Module, kernel: FuncId) -> Result<CallGraph, Diagnostic> {
        let mut graph = CallGraph { nodes: BTreeMap::new(), expanded_size: 0 };
        let mut path = vec![graph.add(module, kernel)];
        let mut written_size = module[kernel].instructions.len() as u64;
        while let Some(visit) = path.last_mut() {
            let caller = &module[visit.function];
            let Some(&position) = graph.summary(visit.function).calls.get(visit.next_call) else {
                graph.expanded_size = visit.size;
                graph
                    .nodes
                    .entry(visit.function)
                    .and_modify(|node| node.expanded_size = Some(visit.size));
                path.pop();
                continue;
            };
            let call = &caller.instructions[position as usize];
            let refuse = |message: String| Err(Diagnostic::error(call.span(), message));
            let Operand::Function(id) = caller.operands(call)[1] else {
                return refuse("Calls through function pointers are not supported".to_owned());
            };
            let name = module[id].name;
            match graph.nodes.get(&id).map(|node| node.expanded_size) {
                Some(Some(size)) => {
                    visit.size = visit.size.saturating_add(size);
                    visit.next_call += 1;
                    if visit.size > written_size + MAX_INLINED_INSTRUCTIONS {
                        return refuse(format!(
                            "Inlining '{name}' makes '{}' grow by more than the limit of {MAX_INLINED_INSTRUCTIONS} instructions",
                            caller.name
                        ));
                    }
                }
                Some(None) => {
                    return refuse(format!(
                        "The call to '{name}' is recursive, which is not supported"
                    ));
                }
                None if !module[id].is_defined => {
                    return refuse(format!(
                        "Unresolved extern function '{name}': only functions defined in this module can be called"
                    ));
                }
                None => {
                    written_size += module[id].instructions.len() as u64;
                    path.push(graph.add(module, id));
                }
            }
        }
        Ok(graph)
    }

    fn add(&mut self, module: &Module, function: FuncId) -> Visit {
        let summary = Summary::new(module, &module[function]);
        let size = summary.size;
        self.nodes.insert(function, Node { summary, expanded_size: None });
        Visit { function, next_call: 0, size }
    }

    pub fn summary(&self, function: FuncId) -> &Summary {
        &self.nodes[&function].summary
    }

    /// The shared variables that any of the functions names, in order of declaration.
    pub fn shared_variables(&self) -> Vec<VarId> {
        let mut ids: Vec<_> =
            self.nodes.values().flat_map(|node| &node.summary.shared).copied().collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    }
}
