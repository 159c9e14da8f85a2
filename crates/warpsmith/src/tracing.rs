//! Traces compiled code back to its lines, for the debug sections and for people.

use codegen::RegisterUse;
use debuginfo::{Routine, SourceMap};

use crate::explain::Explainer;
use crate::{DebugInfo, Options};

/// What the back end says of where one routine's code came from.
pub struct Trace {
    /// The offset of its declaration in the PTX.
    pub start: u32,
    pub origins: Vec<(u32, u32)>,
    pub register_use: Option<RegisterUse>,
    pub register_cap: u32,
}

/// Collects the traces of a module. It costs nothing unless the options or the PTX ask for lines.
pub struct Tracer<'s> {
    debug_info: DebugInfo,
    ptx: &'s [u8],
    map: Option<SourceMap<'s>>,
    traces: Vec<Trace>,
}

impl<'s> Tracer<'s> {
    pub fn new(module: &ptx::Module<'s>, options: &Options) -> Self {
        let debug_info = options.debug_info.for_module(module);
        let needs_map = debug_info != DebugInfo::None || options.explain_registers;
        let map = needs_map.then(|| SourceMap::new(module));
        Self { debug_info, ptx: module.source, map, traces: Vec::new() }
    }

    pub fn needs_origins(&self) -> bool {
        self.debug_info != DebugInfo::None
    }

    /// Takes the trace of the cubin's next routine, and explains its registers if that was asked.
    pub fn add(&mut self, mut trace: Trace, registers: u32) -> String {
        let explain = |(map, usage)| {
            Explainer { map, ptx: self.ptx }.explain(&usage, registers, trace.register_cap)
        };
        let text = self.map.as_ref().zip(trace.register_use.take()).map(explain);
        self.traces.push(trace);
        text.unwrap_or_default()
    }

    pub fn sections(&self, image: &cubin::Module) -> Vec<cubin::DebugSection> {
        let Some(map) = self.map.as_ref().filter(|_| self.needs_origins()) else {
            return Vec::new();
        };
        let kernels = image.kernels.iter().map(|kernel| (&kernel.name, &kernel.code, true));
        let functions = image.functions.iter().map(|f| (&f.name, &f.code, false));
        let routines = kernels.chain(functions).zip(&self.traces);
        let routines = routines.map(|((name, code, is_kernel), Trace { start, origins, .. })| {
            Routine { name, is_kernel, start: *start, bytes: code.len() as u32, origins }
        });
        let for_debugger = self.debug_info == DebugInfo::Debugger;
        debuginfo::sections(map, &Vec::from_iter(routines), for_debugger, image.object.is_some())
    }
}
