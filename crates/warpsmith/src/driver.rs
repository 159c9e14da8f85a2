//! The whole compilation: parse the module, then lower and compile each kernel, then write the cubin.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use lower::Layout;
use ptx::{FuncId, Module, Span, Type};

use crate::bounds::{self, Bounds};
use crate::kernels::{Tracker, compile_kernels};
use crate::tracing::Tracer;
use crate::{Arch, Diagnostic, Error, ErrorKind, Location, Options, Output, Severity, functions};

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
    let mut tracker = Tracker::new(options);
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

/// The time in each stage, in the order in which they first ran.
#[derive(Default)]
pub struct Timings(pub Vec<(&'static str, Duration)>);

impl Timings {
    fn add(&mut self, stage: &'static str, time: Duration) {
        match self.0.iter_mut().find(|(name, _)| *name == stage) {
            Some((_, total)) => *total += time,
            None => self.0.push((stage, time)),
        }
    }

    pub fn measure<T>(&mut self, stage: &'static str, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.add(stage, start.elapsed());
        result
    }
}
