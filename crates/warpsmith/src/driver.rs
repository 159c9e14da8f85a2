//! The whole compilation: parse the module, then lower and compile each kernel, then write the cubin.

use std::borrow::Cow;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use codegen::parallel;
use lower::Layout;
use ptx::{FuncId, Module, Span, Type};

use crate::bounds::{self, Bounds};
use crate::functions::{self, Needs};
use crate::tracing::{Trace, Tracer};
use crate::{
    Arch, Diagnostic, Error, ErrorKind, KernelReport, Location, Options, Output, Progress, Severity,
};

/// The PTX instructions that it takes to repay the start of a thread.
const INSTRUCTIONS_PER_THREAD: usize = 2000;
/// From this many PTX instructions, one kernel repays threads of its own.
const GIANT_KERNEL: usize = 200_000;
/// The failed kernels that are reported.
const MOST_FAILURES: usize = 20;

/// The input files, end to end.
pub struct Sources<'a> {
    text: Cow<'a, [u8]>,
    ends: Vec<usize>,
}

impl<'a> Sources<'a> {
    pub fn new(files: &[&'a [u8]]) -> Self {
        if let [] | [_] = files {
            let text = files.first().copied().unwrap_or_default();
            return Self { text: Cow::Borrowed(text), ends: vec![text.len()] };
        }
        // The newline gives even an empty file an offset of its own.
        let (mut text, mut ends) = (Vec::new(), Vec::new());
        for file in files {
            text.extend_from_slice(file);
            text.push(b'\n');
            ends.push(text.len());
        }
        Self { text: Cow::Owned(text), ends }
    }

    fn locate(&self, span: Span) -> Location {
        let (start, end) = (span.start as usize, span.end as usize);
        let file = self.ends.partition_point(|&end| end <= start).min(self.ends.len() - 1);
        let base = file.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        Location::new(
            file,
            &self.text[base..self.ends[file]],
            start - base..end.saturating_sub(base),
        )
    }

    fn publish(&self, diagnostics: Vec<ptx::Diagnostic>) -> Vec<Diagnostic> {
        let publish = |diagnostic: ptx::Diagnostic| Diagnostic {
            severity: match diagnostic.severity {
                ptx::Severity::Warning => Severity::Warning,
                ptx::Severity::Error => Severity::Error,
                ptx::Severity::Fatal => Severity::Fatal,
            },
            message: diagnostic.message,
            note: diagnostic.note,
            input: None,
            location: diagnostic.span.map(|span| self.locate(span)),
        };
        diagnostics.into_iter().map(publish).collect()
    }

    fn error(&self, diagnostics: Vec<ptx::Diagnostic>) -> Error {
        Error {
            kind: ErrorKind::Compile,
            diagnostics: self.publish(diagnostics),
            dumps: String::new(),
        }
    }

    fn parse(&self) -> Result<Module<'_>, Error> {
        ptx::parse_files(&self.text, &self.ends).map_err(|errors| self.error(errors))
    }
}

fn fatal(message: String) -> ptx::Diagnostic {
    ptx::Diagnostic::new(ptx::Severity::Fatal, None, message)
}

pub fn check(sources: &Sources, arch: Arch) -> Result<Vec<Diagnostic>, Error> {
    let module = sources.parse()?;
    check_target(&module, arch).map_err(|error| sources.error(vec![error]))?;
    Ok(sources.publish(module.warnings))
}

fn check_target(module: &Module, arch: Arch) -> Result<(), ptx::Diagnostic> {
    let target = module.target;
    if target.arch.runs_on(arch.0) {
        return Ok(());
    }
    let message = format!("PTX for .target {} cannot be assembled for {arch}", target.arch);
    Err(ptx::Diagnostic::fatal(target.span, message))
}

pub fn compile(sources: &Sources, options: &Options) -> Result<Output, Error> {
    let fail = |error| sources.error(vec![error]);
    check_pass_names(options).map_err(fail)?;
    let mut timings = Timings::default();
    let mut tracker =
        Tracker { options, lists_origins: false, kernels: 0, done: AtomicUsize::new(0) };
    tracker.announce("parse", None);
    let mut module = timings.measure("parse", || sources.parse())?;
    let target = options.arch.cubin_target().ok_or_else(|| {
        let problem = fatal(format!("Cannot generate code for {}", options.arch));
        let error = fail(problem.with_note(format!(
            "warpsmith generates code for {}: name one with -arch",
            crate::internal::TARGETS
        )));
        Error { kind: ErrorKind::Target, ..error }
    })?;
    check_target(&module, options.arch).map_err(fail)?;

    let mut diagnostics = std::mem::take(&mut module.warnings);
    if options.warn_on_doubles {
        diagnostics.extend(uses_of_doubles(&module));
    }
    let module_cap = bounds::module_cap(options, &mut diagnostics);
    let bounded =
        |id: FuncId| (id, Bounds::new(&module[id], module_cap, options, &mut diagnostics));
    let mut jobs: Vec<_> =
        select_kernels(&module, options).map_err(fail)?.into_iter().map(bounded).collect();
    let place = || Layout::new(&module, functions::plan(&module, &jobs, options));
    let (layout, kernel_count) = (timings.measure("lower", place).map_err(fail)?, jobs.len());
    functions::add_jobs(layout.plan(), module_cap, &mut jobs);
    tracker.kernels = jobs.len();
    let mut tracer = timings.measure("lines", || Tracer::new(&module, options));
    tracker.lists_origins = tracer.needs_origins();
    let outcomes = compile_kernels(&mut module, &layout, &jobs, &tracker);

    let mut image = layout.into_cubin(&module);
    image.target = target;
    image.ptx_sm = Some(module.target.arch.number).filter(|&number| number < options.arch.0.number);
    let (mut kernels, mut dumps, mut failures) = (Vec::new(), String::new(), Vec::new());
    let mut needs = Vec::new();
    for outcome in outcomes {
        dumps += &outcome.dumps;
        diagnostics.extend(outcome.warning);
        for (stage, time) in outcome.timings.0 {
            timings.add(stage, time);
        }
        match outcome.kernel {
            Ok((kernel, mut report, trace, own_needs)) => {
                needs.push(own_needs);
                report.register_use = tracer.add(trace, kernel.registers);
                image.kernels.push(kernel);
                kernels.push(report);
            }
            // A fault in a function is met again in each kernel that calls it.
            Err(error) if failures.len() < MOST_FAILURES && !failures.contains(&error) => {
                failures.push(error)
            }
            Err(_) => {}
        }
    }
    if !failures.is_empty() {
        diagnostics.append(&mut failures);
        return Err(Error {
            kind: ErrorKind::Compile,
            diagnostics: sources.publish(diagnostics),
            dumps,
        });
    }
    let functions = functions::separate(&mut image, &mut kernels, kernel_count, needs);
    image.debug_sections = timings.measure("lines", || tracer.sections(&image));
    tracker.announce("write", None);
    let cubin = timings.measure("write", || cubin::write(&image));
    let globals = image.variables.iter().filter(|variable| variable.space == cubin::Space::Global);
    let globals = globals.filter(|variable| variable.linkage != cubin::Linkage::Extern);
    Ok(Output {
        cubin: cubin.map_err(|error| fail(fatal(format!("Cannot write the cubin: {error}"))))?,
        kernels,
        functions,
        global_bytes: globals.map(|variable| variable.size).sum(),
        warnings: sources.publish(diagnostics),
        timings: if options.debugging.time_passes { timings.0 } else { Vec::new() },
        dumps,
    })
}

fn check_pass_names(options: &Options) -> Result<(), ptx::Diagnostic> {
    let find = |name: &str| {
        let pass = codegen::passes().find(|pass| pass.name == name);
        pass.ok_or_else(|| fatal(format!("There is no pass called '{}'", name.escape_debug())))
    };
    for name in options.debugging.dump_after.iter().filter(|name| *name != "all") {
        find(name)?;
    }
    for name in &options.debugging.disabled_passes {
        if !find(name)?.optional {
            return Err(fatal(format!("The pass '{name}' is required, and cannot be disabled")));
        }
    }
    Ok(())
}

fn select_kernels(module: &Module, options: &Options) -> Result<Vec<FuncId>, ptx::Diagnostic> {
    let wanted = &options.entries;
    let is_wanted =
        |&id: &FuncId| wanted.is_empty() || wanted.iter().any(|name| name == module[id].name);
    let kernels: Vec<_> = module.kernels().filter(is_wanted).collect();
    match wanted.iter().find(|&name| !kernels.iter().any(|&id| module[id].name == name)) {
        Some(name) => Err(fatal(format!("Unknown function {}", name.escape_debug()))),
        None => Ok(kernels),
    }
}

/// A warning at the first double-precision instruction of each function.
fn uses_of_doubles<'a>(module: &'a Module) -> impl Iterator<Item = ptx::Diagnostic> + 'a {
    module.functions.iter().filter_map(|function| {
        let mut instructions = function.instructions.iter();
        let first = instructions
            .find(|instruction| instruction.modifiers.types().contains(&Some(Type::F64)))?;
        let message = format!(
            "Program is doing double precision computations in function '{}'",
            function.name
        );
        Some(ptx::Diagnostic::warning(first.span(), message))
    })
}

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
fn compile_kernels(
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
    let mut outcomes = parallel::map(
        &ordinary,
        threads,
        |&(_, (id, _))| size(id),
        |&(place, (id, bounds))| {
            let lowered = lower_kernel(module, layout, id, tracker);
            (place, tracker.count(generate_code(lowered, &module[id], bounds, tracker, 1)))
        },
    );
    for (place, (id, bounds)) in giant {
        let lowered = lower_kernel(module, layout, id, tracker);
        // Its syntax tree is as large as all that the back end will need.
        module.functions[id.index()].drop_body();
        let outcome = generate_code(lowered, &module[id], bounds, tracker, threads);
        outcomes.push((place, tracker.count(outcome)));
    }
    outcomes.sort_by_key(|&(place, _)| place);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}

/// Tells the host, if there is one, where the work stands.
struct Tracker<'a> {
    options: &'a Options,
    lists_origins: bool,
    kernels: usize,
    done: AtomicUsize,
}

impl Tracker<'_> {
    fn announce(&self, stage: &'static str, kernel: Option<&str>) {
        if let Some(host) = &self.options.host {
            let kernels_done = self.done.load(Ordering::Relaxed);
            host.progress(&Progress { stage, kernel, kernels_done, kernels: self.kernels });
        }
    }

    fn count(&self, outcome: Outcome) -> Outcome {
        self.done.fetch_add(1, Ordering::Relaxed);
        outcome
    }
}

/// What came of one kernel.
struct Outcome {
    kernel: Result<(cubin::Kernel, KernelReport, Trace, Needs), ptx::Diagnostic>,
    warning: Option<ptx::Diagnostic>,
    timings: Timings,
    dumps: String,
}

/// A lowered kernel, and the time that lowering took.
type Lowered = (Result<lower::Kernel, ptx::Diagnostic>, Duration);

fn lower_kernel(module: &Module, layout: &Layout, id: FuncId, tracker: &Tracker) -> Lowered {
    tracker.announce("lower", Some(module[id].name));
    let (start, options) = (Instant::now(), tracker.options);
    let target = options.arch.cubin_target().unwrap_or_default();
    let lowering = lower::Options { fmad: options.fmad, target };
    (lower::lower_kernel(module, layout, id, &lowering), start.elapsed())
}

fn generate_code(
    (lowered, lowering_time): Lowered,
    &ptx::Function { name, span, .. }: &ptx::Function,
    bounds: Bounds,
    tracker: &Tracker,
    threads: usize,
) -> Outcome {
    let options = tracker.options;
    let (start, mut timings) = (Instant::now(), Timings(vec![("lower", lowering_time)]));
    let lowered = match lowered {
        Ok(lowered) => lowered,
        Err(error) => {
            return Outcome { kernel: Err(error), warning: None, timings, dumps: String::new() };
        }
    };
    let (debugging, chip) = (&options.debugging, lowered.function.chip);
    let back_end = codegen::Options {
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
    };
    let announce = |pass| tracker.announce(pass, Some(name));
    let code = match codegen::compile(lowered.function, &back_end, &announce) {
        Ok(code) => code,
        Err(codegen::Error { message, origin, dumps }) => {
            let error = ptx::Diagnostic::fatal(origin.map_or(span, Span::at), message);
            return Outcome { kernel: Err(error), warning: None, timings, dumps };
        }
    };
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
        shared_bytes: code.shared_bytes.unwrap_or(lowered.info.shared_bytes),
        shared_align: lowered.info.shared_align.max(code.shared_bytes.map_or(0, |_| 4)),
        code_relocations: code.relocations,
        constants: code.jump_table.iter().flat_map(|target| target.to_le_bytes()).collect(),
        indirect_branches: branches
            .map(|(offset, targets)| cubin::IndirectBranch { offset, targets })
            .collect(),
        barriers: lowered.info.barriers.max(code.uses_barrier.into()),
        ..lowered.info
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
        let error = ptx::Diagnostic::fatal(span, message);
        return Outcome { kernel: Err(error), warning: None, timings, dumps: code.dumps };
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
        compile_time: lowering_time + start.elapsed(),
        timings: if debugging.time_passes { timings.0.clone() } else { Vec::new() },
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

/// The time in each stage, in the order in which they first ran.
#[derive(Default)]
struct Timings(Vec<(&'static str, Duration)>);

impl Timings {
    fn add(&mut self, stage: &'static str, time: Duration) {
        match self.0.iter_mut().find(|(name, _)| *name == stage) {
            Some((_, total)) => *total += time,
            None => self.0.push((stage, time)),
        }
    }

    fn measure<T>(&mut self, stage: &'static str, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.add(stage, start.elapsed());
        result
    }
}
