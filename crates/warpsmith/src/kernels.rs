//! Lowers and compiles a module's kernels, in batches and on several threads.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use codegen::parallel;
use lower::Layout;
use ptx::{FuncId, Module, Span};

use crate::bounds::Bounds;
use crate::driver::Timings;
use crate::functions::Needs;
use crate::tracing::Trace;
use crate::{KernelReport, Options, Progress};

/// The PTX instructions that it takes to repay the start of a thread.
const INSTRUCTIONS_PER_THREAD: usize = 2000;
/// From this many PTX instructions, one kernel repays threads of its own.
const GIANT_KERNEL: usize = 200_000;
/// A batch is full with this many instructions. Those of a larger one would crowd the data cache.
const BATCH_INSTRUCTIONS: usize = 8000;
/// With fewer, the thread that gets the last one keeps the others waiting.
const BATCHES_PER_THREAD: usize = 4;

fn thread_count(module: &Module, options: &Options) -> usize {
    let instructions: usize =
        module.functions.iter().map(|function| function.instructions.len()).sum();
    match (options.threads, instructions / INSTRUCTIONS_PER_THREAD) {
        (Some(threads), _) => threads.get(),
        (None, 0 | 1) => 1,
        (None, repaid) => thread::available_parallelism().map_or(1, NonZeroUsize::get).min(repaid),
    }
}

/// A kernel that is most of a large module gets every thread; the rest go side by side.
pub fn compile_kernels(
    module: &mut Module,
    layout: &Layout,
    jobs: &[(FuncId, Bounds)],
    tracker: &Tracker,
) -> Vec<Outcome> {
    let options = tracker.options;
    let size = |id: FuncId| module[id].instructions.len();
    let total: usize = jobs.iter().map(|&(id, _)| size(id)).sum();
    let (giant, ordinary): (Vec<_>, Vec<_>) = jobs
        .iter()
        .copied()
        .enumerate()
        .partition(|&(_, (id, _))| size(id) >= GIANT_KERNEL.max(total / 4 * 3));
    let usable = if giant.is_empty() { ordinary.len() } else { usize::MAX };
    let threads = match (thread_count(module, options).min(usable), &options.host) {
        (wanted @ 2.., Some(host)) => wanted.min(1 + host.grant_threads(wanted - 1)),
        (wanted, _) => wanted,
    };
    let shared = &*module;
    let batches = batches(&ordinary, threads, size);
    let cost = |batch: &&[Task]| batch.iter().map(|&(_, (id, _))| size(id)).sum();
    let compile_batch = |batch: &&[Task]| {
        let (mut outcomes, mut waiting, mut instructions) = (Vec::new(), Vec::new(), 0);
        for &task in *batch {
            let lowered = lower_kernel(shared, layout, task, tracker);
            instructions += lowered.kernel.as_ref().map_or(0, |it| it.function.inst_count());
            waiting.push(lowered);
            // Inlining can make a kernel far larger than its text.
            if instructions >= BATCH_INSTRUCTIONS {
                outcomes.extend(generate_code(std::mem::take(&mut waiting), shared, tracker, 1));
                instructions = 0;
            }
        }
        outcomes.extend(generate_code(waiting, shared, tracker, 1));
        outcomes
    };
    let outcomes = parallel::map(&batches, threads, cost, compile_batch);
    let mut outcomes: Vec<_> = outcomes.into_iter().flatten().collect();
    for task @ (_, (id, _)) in giant {
        let lowered = lower_kernel(module, layout, task, tracker);
        // Its syntax tree is as large as all that the back end will need.
        module.functions[id.index()].drop_body();
        outcomes.extend(generate_code(vec![lowered], module, tracker, threads));
    }
    outcomes.sort_by_key(|&(place, _)| place);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}

/// A kernel to compile, with its place among them all.
type Task = (usize, (FuncId, Bounds));

/// Runs of neighbours, which tend to be alike and so to take the same branches in the compiler.
fn batches(tasks: &[Task], threads: usize, size: impl Fn(FuncId) -> usize) -> Vec<&[Task]> {
    let total: usize = tasks.iter().map(|&(_, (id, _))| size(id)).sum();
    let share = if threads > 1 { total / (threads * BATCHES_PER_THREAD) } else { total };
    let mut filled = 0;
    let fills = |&(_, (id, _)): &Task| {
        filled += size(id);
        let is_full = filled >= BATCH_INSTRUCTIONS.min(share);
        filled = if is_full { 0 } else { filled };
        is_full
    };
    tasks.split_inclusive(fills).collect()
}

/// Tells the host, if there is one, where the work stands.
pub struct Tracker<'a> {
    options: &'a Options,
    pub lists_origins: bool,
    pub kernels: usize,
    done: AtomicUsize,
}

impl<'a> Tracker<'a> {
    pub fn new(options: &'a Options) -> Self {
        Tracker { options, lists_origins: false, kernels: 0, done: AtomicUsize::new(0) }
    }

    pub fn announce(&self, stage: &'static str, kernel: Option<&str>) {
        if let Some(host) = &self.options.host {
            let kernels_done = self.done.load(Ordering::Relaxed);
            host.progress(&Progress { stage, kernel, kernels_done, kernels: self.kernels });
        }
    }
}

/// What came of one kernel.
pub struct Outcome {
    pub kernel: Result<(cubin::Kernel, KernelReport, Trace, Needs), ptx::Diagnostic>,
    pub warning: Option<ptx::Diagnostic>,
    pub timings: Timings,
    pub dumps: String,
}

impl Outcome {
    fn failure(error: ptx::Diagnostic, dumps: String) -> Outcome {
        Outcome { kernel: Err(error), warning: None, timings: Timings::default(), dumps }
    }
}

struct Lowered {
    task: Task,
    kernel: Result<lower::Kernel, ptx::Diagnostic>,
    time: Duration,
}

fn lower_kernel(module: &Module, layout: &Layout, task: Task, tracker: &Tracker) -> Lowered {
    let (_, (id, _)) = task;
    tracker.announce("lower", Some(module[id].name));
    let (start, options) = (Instant::now(), tracker.options);
    let target = options.arch.cubin_target().unwrap_or_default();
    let lowering = lower::Options { fmad: options.fmad, target };
    let kernel = lower::lower_kernel(module, layout, id, &lowering);
    Lowered { task, kernel, time: start.elapsed() }
}

fn generate_code(
    batch: Vec<Lowered>,
    module: &Module,
    tracker: &Tracker,
    threads: usize,
) -> Vec<(usize, Outcome)> {
    let (mut outcomes, mut functions, mut rest) = (Vec::new(), Vec::new(), Vec::new());
    for Lowered { task: (place, (id, bounds)), kernel, time } in batch {
        match kernel {
            Err(error) => outcomes.push((place, Outcome::failure(error, String::new()))),
            Ok(lower::Kernel { function, info }) => {
                let (source, chip) = (&module[id], function.chip);
                rest.push((place, Facts { source, bounds, chip, info, lowering_time: time }));
                functions.push(function);
            }
        }
    }
    let options: Vec<_> =
        rest.iter().map(|(_, it)| back_end(it.bounds, tracker, threads)).collect();
    let names: Vec<_> = rest.iter().map(|(_, it)| it.source.name).collect();
    let announce = |pass, at: usize| tracker.announce(pass, Some(names[at]));
    tracker.done.fetch_add(outcomes.len(), Ordering::Relaxed);
    let codes = codegen::compile(functions.into_iter().zip(&options).collect(), &announce);
    for ((place, facts), code) in rest.into_iter().zip(codes) {
        let outcome = match code {
            Ok(code) => describe(code, facts, tracker.options),
            Err(codegen::Error { message, origin, dumps }) => {
                let span = origin.map_or(facts.source.span, Span::at);
                Outcome::failure(ptx::Diagnostic::fatal(span, message), dumps)
            }
        };
        outcomes.push((place, outcome));
        tracker.done.fetch_add(1, Ordering::Relaxed);
    }
    outcomes
}

fn back_end(bounds: Bounds, tracker: &Tracker, threads: usize) -> codegen::Options {
    let (options, debugging) = (tracker.options, &tracker.options.debugging);
    codegen::Options {
        max_registers: bounds.registers,
        block_threads: bounds.block_threads,
        threads,
        optimize: options.optimize,
        disabled_passes: debugging.disabled_passes.clone(),
        dump_after: debugging.dump_after.clone(),
        time_passes: debugging.time_passes,
        serialize: debugging.serialize,
        verify: options.verify,
        force_spills: debugging.force_spills,
        list_origins: tracker.lists_origins,
        explain_registers: options.explain_registers,
    }
}

/// What is known of a kernel before the back end has run.
struct Facts<'a> {
    source: &'a ptx::Function<'a>,
    bounds: Bounds,
    chip: sass::Chip,
    info: cubin::Kernel,
    lowering_time: Duration,
}

/// Puts the code together with what the cubin and the reports say of it.
fn describe(code: codegen::Code, facts: Facts, options: &Options) -> Outcome {
    let Facts { source: &ptx::Function { name, span, .. }, bounds, chip, info, lowering_time } =
        facts;
    let (start, mut timings) = (Instant::now(), Timings(vec![("lower", lowering_time)]));
    timings.0.extend(code.timings);
    let branches = code.indirect_branches.into_iter();
    let kernel = cubin::Kernel {
        code: code.bytes,
        registers: code.registers,
        frame_bytes: code.frame_bytes,
        stack_bytes: code.frame_bytes,
        max_threads: bounds.max_threads,
        max_registers: bounds.stated_registers,
        exit_offsets: code.exit_offsets,
        spill_offsets: code.spill_offsets,
        uses: code.uses,
        shared_bytes: code.shared_bytes.unwrap_or(info.shared_bytes),
        shared_align: info.shared_align.max(code.shared_bytes.map_or(0, |_| 4)),
        code_relocations: code.relocations,
        constants: code.jump_table.iter().flat_map(|target| target.to_le_bytes()).collect(),
        indirect_branches: branches
            .map(|(offset, targets)| cubin::IndirectBranch { offset, targets })
            .collect(),
        barriers: info.barriers.max(code.uses_barrier.into()),
        ..info
    };
    if options.verify
        && let Err(hazard) = timings.measure("hazards", || {
            let mut subroutines = code.subroutines.iter();
            hazard::check_kernel(chip, &kernel)?;
            subroutines.try_for_each(|function| hazard::check_function(chip, function))
        })
    {
        let (name, problem) = (hazard.routine, hazard.message);
        let message = format!("Verification of '{name}' failed after 'emit': {problem}");
        return Outcome::failure(ptx::Diagnostic::fatal(span, message), code.dumps);
    }
    let report = KernelReport {
        name: kernel.name.clone(),
        registers: kernel.registers,
        barriers: kernel.barriers,
        shared_bytes: kernel.shared_bytes,
        stack_bytes: kernel.stack_bytes,
        frame_bytes: kernel.frame_bytes,
        spill_store_bytes: code.spill_store_bytes,
        spill_load_bytes: code.spill_load_bytes,
        register_use: String::new(),
        compile_time: lowering_time + code.time + start.elapsed(),
        timings: if options.debugging.time_passes { timings.0.clone() } else { Vec::new() },
    };
    let warning = code.serialized_at.map(|origin| {
        let message = format!(
            "Potential Performance Loss: wgmma.mma_async instructions in '{name}' are serialized"
        );
        let note =
            "this needs a register of a product that may still be running, so a wait was added";
        ptx::Diagnostic::new(
            ptx::Severity::Warning,
            Some(if origin == 0 { span } else { Span::at(origin) }),
            message,
        )
        .with_note(note)
    });
    let (origins, register_use) = (code.origins, code.register_use);
    let trace = Trace { start: span.start, origins, register_use, register_cap: bounds.registers };
    let needs = Needs { relocations: code.nearby_relocations, subroutines: code.subroutines };
    Outcome { kernel: Ok((kernel, report, trace, needs)), warning, timings, dumps: code.dumps }
}
