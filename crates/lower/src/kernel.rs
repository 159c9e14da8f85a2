//! Lowers one kernel or function, and works out what the cubin says about it.

use ptx::{Diagnostic, FuncId, Function, Module, Param, VarId};
use sass::sm90::abi;

use crate::Options;
use crate::call_graph::CallGraph;
use crate::layout::{self, Layout};
use crate::lowerer::Lowerer;
use crate::shared::{self, SharedMemory};

/// A lowered kernel, or a function, to which only some of `info` applies.
pub struct Kernel {
    pub function: ir::Function,
    /// Its name, linkage, parameters, shared memory, barriers and launch directives. What depends
    /// on the machine code is left for the back end.
    pub info: cubin::Kernel,
}

/// What stays the same while a kernel and its callees are lowered.
pub(crate) struct Context<'a> {
    pub module: &'a Module<'a>,
    pub layout: &'a Layout,
    pub options: &'a Options,
    pub graph: CallGraph,
    pub info: cubin::Kernel,
    shared: &'a SharedMemory,
}

impl Context<'_> {
    pub fn shared_offset(&self, variable: VarId) -> u32 {
        self.shared.offset(variable)
    }
}

/// Lowers the kernel or function `id`, with the callees that the plan inlines.
///
/// # Errors
/// At the first statement that is not supported, or if the kernel exceeds a limit.
pub fn lower_kernel(
    module: &Module,
    layout: &Layout,
    id: FuncId,
    options: &Options,
) -> Result<Kernel, Diagnostic> {
    let kernel = &module[id];
    let directives = &kernel.directives;
    let graph = CallGraph::new(module, layout.plan(), id);
    shared::check_alignment(module, &graph)?;
    let mut info = cubin::Kernel {
        name: kernel.name.to_owned(),
        linkage: layout::linkage(kernel.linkage),
        params: if kernel.is_kernel { place_params(kernel, options.target)? } else { Vec::new() },
        max_threads: directives.maxntid,
        required_threads: directives.reqntid,
        cluster_shape: directives.reqnctapercluster,
        explicit_cluster: directives.explicitcluster,
        blocks_are_clusters: directives.blocksareclusters,
        max_cluster_rank: directives.maxclusterrank,
        max_registers: directives.maxnreg,
        ..cubin::Kernel::default()
    };
    let own;
    let shared = if kernel.is_kernel && !layout.plan().is_relocatable() {
        own = layout.common().of_kernel(module, id, &graph);
        own.declare(module, options.target, &mut info)?;
        &own
    } else {
        layout.common().of_functions()
    };
    let context = Context { module, layout, options, graph, info, shared };
    let (mut function, barriers, indirect_calls) = Lowerer::run(&context, id)?;
    function.warps_lie_in_rows =
        directives.reqntid.is_some_and(|[x, y, z]| x % abi::WARP_SIZE == 0 || (y, z) == (1, 1));
    // Dynamic shared memory starts where the static ends, and other objects may add to that.
    let is_settled = !context.info.dynamic_shared && !layout.plan().is_relocatable();
    if is_settled && kernel.pragmas.iter().any(|pragma| pragma.text == "enable_smem_spilling") {
        function.shared_spill_start = Some(context.info.shared_bytes.next_multiple_of(4));
    }
    Ok(Kernel { function, info: cubin::Kernel { barriers, indirect_calls, ..context.info } })
}

/// Where parameters start depends on their size, which in turn depends a little on that place.
pub(crate) fn place_params(
    kernel: &Function,
    target: cubin::Target,
) -> Result<Vec<cubin::Param>, Diagnostic> {
    let base_for = |params: &[cubin::Param]| {
        target.param_base(params.last().map_or(0, |last| last.offset + last.size))
    };
    let mut base = target.param_base(0);
    for _ in 0..2 {
        let params = place_params_at(kernel, base.into())?;
        if base_for(&params) == base {
            return Ok(params);
        }
        base = base_for(&params);
    }
    let message = format!(
        "The parameters of '{}' take about {} bytes, and their alignment suits neither place for them: add padding",
        kernel.name,
        cubin::MAX_SMALL_PARAM_BYTES
    );
    Err(Diagnostic::error(kernel.span, message))
}

fn place_params_at(kernel: &Function, base: u64) -> Result<Vec<cubin::Param>, Diagnostic> {
    let mut end = base;
    let mut params = Vec::with_capacity(kernel.params.len());
    for &param in &kernel.params {
        let Param::Local(id) = param else {
            return Err(Diagnostic::error(
                kernel.span,
                "The parameters of a kernel must be in .param space",
            ));
        };
        let variable = &kernel[id];
        let start = end.next_multiple_of(variable.align.max(1).into());
        end = start.saturating_add(variable.size);
        if end - base > abi::MAX_PARAMETER_BYTES.into() {
            let message = format!(
                "Entry function '{}' uses too much parameter space: {} bytes exceed the limit of {}",
                kernel.name,
                end - base,
                abi::MAX_PARAMETER_BYTES
            );
            return Err(Diagnostic::error(variable.span, message));
        }
        params.push(cubin::Param { offset: (start - base) as u32, size: variable.size as u32 });
    }
    Ok(params)
}
