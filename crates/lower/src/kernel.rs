//! Lowers one kernel, and works out what the cubin says about it.

use ptx::{Diagnostic, FuncId, Function, Linkage, Module, Param, VarId};
use sass::sm90::abi;

use crate::Options;
use crate::call_graph::CallGraph;
use crate::layout::{self, Layout};
use crate::lowerer::Lowerer;

/// A lowered kernel.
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
    /// The offsets of the static shared variables, in order of their ids.
    shared: Vec<(VarId, u32)>,
}

impl Context<'_> {
    /// Where a shared variable lies. All dynamic ones start at the same place.
    pub fn shared_offset(&self, variable: VarId) -> u32 {
        match self.shared.binary_search_by_key(&variable, |&(id, _)| id) {
            Ok(index) => self.shared[index].1,
            Err(_) => self.info.dynamic_shared_offset(),
        }
    }
}

/// Lowers the kernel `id` of `module`, with every function that it calls inlined.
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
    if directives.blocksareclusters {
        return Err(Diagnostic::error(
            kernel.span,
            "Directive '.blocksareclusters' is not supported",
        ));
    }
    let graph = CallGraph::new(module, id)?;
    let mut info = cubin::Kernel {
        name: kernel.name.to_owned(),
        linkage: layout::linkage(kernel.linkage),
        params: place_params(kernel)?,
        max_threads: directives.maxntid,
        required_threads: directives.reqntid,
        cluster_shape: directives.reqnctapercluster,
        explicit_cluster: directives.explicitcluster,
        max_cluster_rank: directives.maxclusterrank,
        max_registers: directives.maxnreg,
        ..cubin::Kernel::default()
    };
    let shared = place_shared(module, &graph, options.target, &mut info)?;
    let context = Context { module, layout, options, graph, info, shared };
    let (function, barriers) = Lowerer::run(&context, id)?;
    Ok(Kernel { function, info: cubin::Kernel { barriers, ..context.info } })
}

fn place_params(kernel: &Function) -> Result<Vec<cubin::Param>, Diagnostic> {
    let base = u64::from(abi::PARAMETER_BASE);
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

fn place_shared(
    module: &Module,
    graph: &CallGraph,
    target: cubin::Target,
    info: &mut cubin::Kernel,
) -> Result<Vec<(VarId, u32)>, Diagnostic> {
    let mut ids = graph.shared_variables();
    for variable in ids.iter().map(|&id| &module[id]) {
        // The window starts after the reserved bytes, so no greater alignment can be kept.
        if variable.align > abi::RESERVED_SHARED_BYTES {
            let limit = abi::RESERVED_SHARED_BYTES;
            let message = format!(
                "Shared variable '{}' is aligned to more than {limit} bytes",
                variable.name
            );
            return Err(Diagnostic::error(variable.span, message));
        }
        info.shared_align = info.shared_align.max(variable.align);
        info.dynamic_shared |= variable.linkage == Linkage::Extern;
    }
    ids.retain(|&id| module[id].linkage != Linkage::Extern);
    let variables: Vec<_> = ids.iter().map(|&id| &module[id]).collect();
    let (offsets, bytes) = layout::pack(&variables);
    let limit = match target {
        cubin::Target::Sm90a => abi::SHARED_BYTES_PER_SM - abi::RESERVED_SHARED_BYTES,
        cubin::Target::Sm90 => abi::MAX_STATIC_SHARED_BYTES,
    };
    if bytes > limit.into() {
        let name = &info.name;
        let message = format!(
            "Entry function '{name}' uses too much shared data: {bytes} bytes exceed the limit of {limit}"
        );
        let advice = "More is possible as dynamic shared memory: declare an .extern .shared array and size it at launch.";
        return Err(layout::overflow(module, &variables, message, advice));
    }
    info.shared_bytes = bytes as u32;
    Ok(ids.into_iter().zip(offsets).map(|(id, offset)| (id, offset as u32)).collect())
}
