//! The messages of a compilation, in the forms that ptxas's callers parse.

use std::cmp::Reverse;
use std::path::Path;
use std::time::Duration;

use super::journal::{self, Entry};
use super::ptxas_options::Request;
use crate::{Diagnostic, FunctionReport, KernelReport, Output, Severity};

/// Collects the messages, so that they go out in one write.
pub struct Report<'a> {
    request: &'a Request,
    text: String,
    failed: bool,
    kernels: Option<usize>,
}

/// A message that names no place.
pub fn line(kind: &str, message: &str) -> String {
    format!("ptxas {kind:<8}: {message}\n")
}

/// A path with nothing in it that a terminal would act on.
pub fn shown(path: &Path) -> String {
    path.to_string_lossy().replace(char::is_control, "\u{fffd}")
}

impl<'a> Report<'a> {
    pub fn new(request: &'a Request) -> Self {
        let mut report = Self { request, text: String::new(), failed: false, kernels: None };
        for warning in &request.warnings {
            report.warning(warning);
        }
        report
    }

    pub fn has_failed(&self) -> bool {
        self.failed
    }

    /// Notes the outcome in the journal, and gives all the text.
    pub fn finish(self) -> String {
        // XLA asks which PTX we know by passing a string that must fail.
        if self.failed && !self.request.files.is_empty() {
            let is_error = |line: &&str| line.contains("error   :") || line.contains("fatal   :");
            journal::record(Entry::Failed(self.text.lines().find(is_error).unwrap_or_default()));
        } else if let Some(kernels) = self.kernels {
            journal::record(Entry::Compiled { kernels });
        }
        self.text
    }

    pub fn text(&mut self, text: &str) {
        self.text += text;
    }

    pub fn fatal(&mut self, message: &str) {
        self.message(Severity::Fatal, message);
    }

    fn warning(&mut self, message: &str) {
        self.message(Severity::Warning, message);
    }

    fn info(&mut self, message: &str) {
        self.text += &line("info", message);
    }

    fn message(&mut self, severity: Severity, message: &str) {
        if let Some(kind) = self.admit(severity) {
            self.text += &line(kind, message);
        }
    }

    /// The word under which a message is printed, if it is. An error marks the run as failed.
    fn admit(&mut self, severity: Severity) -> Option<&'static str> {
        let kind = match severity {
            Severity::Warning if self.request.no_warnings => return None,
            Severity::Warning if !self.request.warnings_are_errors => return Some("warning"),
            Severity::Fatal => "fatal",
            _ => "error",
        };
        self.failed = true;
        Some(kind)
    }

    pub fn diagnostics(&mut self, diagnostics: &[Diagnostic]) {
        for diagnostic in diagnostics {
            let Some(kind) = self.admit(diagnostic.severity) else { continue };
            let place = diagnostic.location.as_ref().map(|location| {
                let file = match self.request.files.get(location.file) {
                    Some(path) if path == "-" => "stdin".to_owned(),
                    Some(path) => shown(Path::new(path)),
                    None => "application ptx input".to_owned(),
                };
                format!("{file}, line {}; ", location.line)
            });
            let (place, message) = (place.unwrap_or_default(), &diagnostic.message);
            self.text += &format!("ptxas {place}{kind:<8}: {message}\n{}", diagnostic.details());
        }
    }

    pub fn output(&mut self, output: &Output) {
        self.kernels = Some(output.kernels.len());
        self.text(&output.dumps);
        self.diagnostics(&output.warnings);
        let kernels = output.kernels.iter().map(Frame::of_kernel);
        for frame in kernels.chain(output.functions.iter().map(Frame::of_function)) {
            self.resource_warnings(&frame);
        }
        if self.request.verbose {
            let arch = self.request.options.arch;
            if !arch.is_run_on_hardware() {
                self.info(&format!(
                    "Code for {arch} is checked only offline; `warpsmith selftest` tests it on a GPU"
                ));
            }
            self.info(&format!("{} bytes gmem", output.global_bytes));
            for kernel in &output.kernels {
                self.resources(kernel);
            }
            for function in &output.functions {
                self.properties(&Frame::of_function(function));
                self.compile_time(function.compile_time);
            }
        }
        for kernel in output.kernels.iter().filter(|kernel| !kernel.register_use.is_empty()) {
            let lines = kernel.register_use.trim_end().replace('\n', "\n    ");
            self.info(&format!("Register use of '{}'\n    {lines}", kernel.name));
        }
        self.timings(&output.timings);
        if output.kernels.len() > 1 && !output.timings.is_empty() {
            let mut kernels = Vec::from_iter(&output.kernels);
            kernels.sort_by_key(|kernel| Reverse(kernel.compile_time));
            kernels.into_iter().for_each(|kernel| self.kernel_timings(kernel));
        }
    }

    /// One line, with the slowest stage first.
    fn kernel_timings(&mut self, kernel: &KernelReport) {
        let mut timings = kernel.timings.clone();
        timings.sort_by_key(|&(_, time)| Reverse(time));
        let part = |(stage, time)| format!("{stage} {:.3}", milliseconds(time));
        let parts = timings.into_iter().map(part).collect::<Vec<_>>().join(", ");
        let total = milliseconds(kernel.compile_time);
        self.info(&format!("'{}' {total:.3} ms: {parts}", kernel.name));
    }

    fn resource_warnings(&mut self, frame: &Frame) {
        let Frame { name, bytes, .. } = frame;
        if self.request.warn_on_local_memory && *bytes > 0 {
            self.warning(&format!(
                "Local memory used for function '{name}', size of stack frame: {bytes} bytes"
            ));
        }
        if self.request.warn_on_spills && frame.spilled != [0, 0] {
            self.warning(&format!(
                "Registers are spilled to local memory in function '{name}', {}",
                frame.spills()
            ));
        }
    }

    fn resources(&mut self, kernel: &KernelReport) {
        let KernelReport { name, registers, barriers, stack_bytes, shared_bytes, .. } = kernel;
        self.info(&format!(
            "Compiling entry function '{name}' for '{}'",
            self.request.options.arch
        ));
        self.properties(&Frame::of_kernel(kernel));
        let mut used = format!("Used {registers} registers, used {barriers} barriers");
        if *stack_bytes > 0 {
            used += &format!(", {stack_bytes} bytes cumulative stack size");
        }
        if *shared_bytes > 0 {
            used += &format!(", {shared_bytes} bytes smem");
        }
        self.info(&used);
        self.compile_time(kernel.compile_time);
    }

    fn properties(&mut self, frame: &Frame) {
        let (Frame { name, bytes, .. }, spills) = (frame, frame.spills());
        self.info(&format!(
            "Function properties for {name}\n    {bytes} bytes stack frame, {spills}"
        ));
    }

    fn compile_time(&mut self, time: Duration) {
        self.info(&format!("Compile time = {:.3} ms", milliseconds(time)));
    }

    fn timings(&mut self, timings: &[(&str, Duration)]) {
        if timings.is_empty() {
            return;
        }
        let total = timings.iter().map(|&(_, time)| time).sum();
        for &(stage, time) in timings.iter().chain(&[("total", total)]) {
            let share = 100.0 * time.div_duration_f64(total);
            self.info(&format!("{stage:<20} {:>10.3} ms {share:>5.1}%", milliseconds(time)));
        }
    }
}

/// The local memory of a kernel or a function.
struct Frame<'a> {
    name: &'a str,
    bytes: u32,
    /// Stored, and loaded.
    spilled: [u32; 2],
}

impl<'a> Frame<'a> {
    fn of_kernel(kernel: &'a KernelReport) -> Self {
        let spilled = [kernel.spill_store_bytes, kernel.spill_load_bytes];
        Self { name: &kernel.name, bytes: kernel.frame_bytes, spilled }
    }

    fn of_function(function: &'a FunctionReport) -> Self {
        let spilled = [function.spill_store_bytes, function.spill_load_bytes];
        Self { name: &function.name, bytes: function.frame_bytes, spilled }
    }

    fn spills(&self) -> String {
        let [stored, loaded] = self.spilled;
        format!("{stored} bytes spill stores, {loaded} bytes spill loads")
    }
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}
