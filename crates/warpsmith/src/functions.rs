//! Device functions that get code of their own. They go through the back end as kernels do.

use codegen::{Nearby, NearbyRelocation};
use cubin::{CodeRelocation, Linkage, Symbol};
use lower::{Inlining, Plan};
use ptx::{FuncId, Module};
use sass::sm90::abi;

use crate::bounds::Bounds;
use crate::{FunctionReport, KernelReport, Options};

pub fn plan(module: &Module, kernels: &[(FuncId, Bounds)], options: &Options) -> Plan {
    let inlining = match options.optimize {
        _ if options.debugging.force_calls => Inlining::Never,
        true => Inlining::Eager,
        false => Inlining::Sparing,
    };
    Plan::new(
        module,
        &Vec::from_iter(kernels.iter().map(|&(id, _)| id)),
        inlining,
        options.relocatable,
    )
}

/// A function must fit in the registers of every kernel that may call it.
pub fn add_jobs(plan: &Plan, module_cap: Option<u32>, jobs: &mut Vec<(FuncId, Bounds)>) {
    let caps = plan.least_of_callers(jobs.iter().map(|&(id, bounds)| (id, bounds.registers)));
    jobs.extend(plan.functions().iter().zip(caps).map(|(&id, cap)| {
        let registers = cap.or(module_cap).unwrap_or(abi::MAX_REGISTERS);
        (id, Bounds { registers, stated_registers: None, max_threads: None, block_threads: None })
    }));
}

/// What one routine's code needs from its module.
pub struct Needs {
    pub relocations: Vec<NearbyRelocation>,
    pub subroutines: Vec<cubin::Function>,
}

/// Completes the relocations of the routines, which are all still among the kernels. Returns the
/// subroutines, each once, which are to follow the other functions.
fn meet_needs(
    image: &mut cubin::Module,
    kernels: usize,
    needs: Vec<Needs>,
) -> Vec<cubin::Function> {
    let linkage = if image.object.is_some() { Linkage::Weak } else { Linkage::Local };
    let (mut all, first) = (Vec::<cubin::Function>::new(), image.kernels.len() - kernels);
    for (index, Needs { relocations, subroutines }) in needs.into_iter().enumerate() {
        let place = |function: cubin::Function| {
            all.iter().position(|known| known.name == function.name).unwrap_or_else(|| {
                all.push(cubin::Function { linkage, ..function });
                all.len() - 1
            })
        };
        let places = Vec::from_iter(subroutines.into_iter().map(place));
        let own = index.checked_sub(kernels).map_or(Symbol::Kernel(index), Symbol::Function);
        let list = &mut image.kernels[index].code_relocations;
        for NearbyRelocation { offset, field, target, addend } in relocations {
            let target = match target {
                Nearby::Itself => own,
                Nearby::Subroutine(at) => Symbol::Function(first + places[at]),
            };
            list.push(CodeRelocation { offset, field, target, addend });
        }
        list.sort_by_key(|relocation| relocation.offset);
    }
    all
}

/// Moves what follows the first `kernels` in both lists to the functions, and gives the kernels
/// their totals.
pub fn separate(
    image: &mut cubin::Module,
    reports: &mut Vec<KernelReport>,
    kernels: usize,
    needs: Vec<Needs>,
) -> Vec<FunctionReport> {
    let subroutines = meet_needs(image, kernels, needs);
    image.functions.extend(image.kernels.drain(kernels..).map(cubin::Function::from));
    image.functions.extend(subroutines);
    if !image.functions.is_empty() && image.object.is_none() {
        image.total_resources();
        for (report, kernel) in reports.iter_mut().zip(&image.kernels) {
            (report.registers, report.barriers) = (kernel.registers, kernel.barriers);
            report.stack_bytes = kernel.stack_bytes;
        }
    }
    let function_report = |report: KernelReport| FunctionReport {
        name: report.name,
        registers: report.registers,
        frame_bytes: report.frame_bytes,
        spill_store_bytes: report.spill_store_bytes,
        spill_load_bytes: report.spill_load_bytes,
        compile_time: report.compile_time,
    };
    reports.drain(kernels..).map(function_report).collect()
}
