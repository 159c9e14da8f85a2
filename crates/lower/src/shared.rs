//! Places shared variables.
//!
//! A function that is not inlined has one code for all kernels, so the variables that it names are
//! *common*: each has one offset in every kernel that may reach it. A kernel's own come after those.

use std::collections::BTreeMap;

use ptx::{Diagnostic, FuncId, Linkage, Module, VarId};
use sass::sm90::abi;

use crate::call_graph::CallGraph;
use crate::layout;
use crate::plan::Plan;

/// The least alignment of dynamic shared memory.
const DYNAMIC_ALIGN: u32 = 16;

/// The shared memory of one routine.
#[derive(Clone, Default)]
pub(crate) struct SharedMemory {
    /// Dynamic variables have no entry.
    offsets: BTreeMap<VarId, u64>,
    end: u64,
    align: u32,
    is_dynamic: bool,
}

impl SharedMemory {
    fn add(&mut self, module: &Module, id: VarId, offset: u64) {
        self.align = self.align.max(module[id].align);
        if module[id].linkage == Linkage::Extern {
            self.is_dynamic = true;
        } else {
            self.offsets.insert(id, offset);
            self.end = self.end.max(offset.saturating_add(module[id].size));
        }
    }

    fn add_own(&mut self, module: &Module, graph: &CallGraph) {
        for id in graph.shared_variables() {
            if !self.offsets.contains_key(&id) {
                self.add(module, id, aligned(self.end, module[id].align));
            }
        }
    }

    /// Where a variable lies. All dynamic ones start at the same place.
    pub fn offset(&self, id: VarId) -> u32 {
        let dynamic = || aligned(self.end, self.align.max(DYNAMIC_ALIGN));
        self.offsets.get(&id).copied().unwrap_or_else(dynamic) as u32
    }

    /// Tells the cubin about a kernel's shared memory.
    pub fn declare(
        &self,
        module: &Module,
        target: cubin::Target,
        info: &mut cubin::Kernel,
    ) -> Result<(), Diagnostic> {
        let limit = match target {
            cubin::Target::Sm90a => crate::chip_of(target).platform().most_shared_bytes(),
            _ => abi::MAX_STATIC_SHARED_BYTES,
        };
        let (name, bytes) = (&info.name, self.end);
        if bytes > limit.into() {
            let message = format!(
                "Entry function '{name}' uses too much shared data: {bytes} bytes exceed the limit of {limit}"
            );
            let advice = "More is possible as dynamic shared memory: declare an .extern .shared array and size it at launch.";
            let variables: Vec<_> = self.offsets.keys().map(|&id| &module[id]).collect();
            return Err(layout::overflow(module, &variables, message, advice));
        }
        (info.shared_bytes, info.shared_align) = (bytes as u32, self.align);
        info.dynamic_shared = self.is_dynamic;
        Ok(())
    }
}

fn aligned(offset: u64, align: u32) -> u64 {
    offset.checked_next_multiple_of(align.max(1).into()).unwrap_or(u64::MAX)
}

/// The window starts after the reserved bytes, so no greater alignment can be kept.
pub(crate) fn check_alignment(module: &Module, graph: &CallGraph) -> Result<(), Diagnostic> {
    let limit = abi::RESERVED_SHARED_BYTES;
    match graph.shared_variables().iter().map(|&id| &module[id]).find(|v| v.align > limit) {
        None => Ok(()),
        Some(variable) => Err(Diagnostic::error(
            variable.span,
            format!("Shared variable '{}' is aligned to more than {limit} bytes", variable.name),
        )),
    }
}

/// The common variables: as functions see them, and as each kernel that has any does.
#[derive(Default)]
pub(crate) struct Common {
    all: SharedMemory,
    kernels: BTreeMap<FuncId, SharedMemory>,
}

impl Common {
    /// Costs a walk of the call graph for each common variable.
    pub fn new(module: &Module, plan: &Plan) -> Common {
        let mut common = Common::default();
        if plan.functions().is_empty()
            || plan.is_relocatable()
            || module.variables.iter().all(|v| v.space != ptx::Space::Shared)
        {
            return common;
        }
        let mut users: BTreeMap<VarId, Vec<(usize, ())>> = BTreeMap::new();
        for &function in plan.functions() {
            for id in CallGraph::new(module, plan, function).shared_variables() {
                users.entry(id).or_default().push((function.index(), ()));
            }
        }
        let callers = plan.graph().reversed();
        for (id, users) in users {
            let reaches = callers.spread(users);
            let kernels =
                || plan.kernels().iter().filter(|kernel| reaches[kernel.index()].is_some());
            let end =
                kernels().filter_map(|kernel| common.kernels.get(kernel)).map(|k| k.end).max();
            let offset = aligned(end.unwrap_or(0), module[id].align);
            common.all.add(module, id, offset);
            kernels().for_each(|&k| common.kernels.entry(k).or_default().add(module, id, offset));
        }
        // Dynamic memory that functions name starts after the static memory of all their kernels.
        let (mut end, mut align) = (0, common.all.align.max(DYNAMIC_ALIGN));
        for (&id, kernel) in common.kernels.iter_mut().filter(|(_, kernel)| kernel.is_dynamic) {
            kernel.add_own(module, &CallGraph::new(module, plan, id));
            (end, align) = (end.max(kernel.end), align.max(kernel.align));
        }
        let dynamic = common.kernels.values_mut().filter(|kernel| kernel.is_dynamic);
        dynamic.chain([&mut common.all]).for_each(|memory| memory.end = aligned(end, align));
        common
    }

    pub fn of_functions(&self) -> &SharedMemory {
        &self.all
    }

    pub fn of_kernel(&self, module: &Module, id: FuncId, graph: &CallGraph) -> SharedMemory {
        let mut memory = self.kernels.get(&id).cloned().unwrap_or_default();
        memory.add_own(module, graph);
        memory
    }
}
