//! `warpsmith ptxas`: the command line and the messages of NVIDIA's ptxas.

mod host;

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use warpsmith::Error;
pub use warpsmith::internal::ptxas_options as options;
use warpsmith::internal::ptxas_report as report;

use crate::toolkit::journal::{self, Entry};
use crate::{FAILURE, arguments, files, print};
use host::CommandHost;
use options::{Query, Request};
use report::Report;

/// The front end's offsets have 32 bits.
pub const MOST_INPUT_BYTES: u64 = u32::MAX as u64 - 1;

const MEMORY_PER_INPUT_BYTE: usize = 10;
/// From here on memory is in large blocks, which should go back to the system when they are free.
const GIANT_INPUT_BYTES: usize = 32 << 20;

/// Runs the command, and gives its exit status.
pub fn run(arguments: Vec<OsString>) -> i32 {
    let request = match Request::parse(arguments) {
        Ok(request) => request,
        Err(message) => {
            journal::record(Entry::Failed(&message));
            crate::complain(&report::line("fatal", &message));
            return FAILURE;
        }
    };
    if let Some(query) = request.query {
        return print(&answer(query));
    }
    let mut report = Report::new(&request);
    if let Err(message) = assemble(&request, &mut report) {
        report.fatal(&message);
    }
    let status = if report.has_failed() { FAILURE } else { 0 };
    crate::complain(&report.finish());
    status
}

/// What these arguments ask of the compiler, for commands that name their own input.
pub fn compile_options(arguments: Vec<OsString>) -> Result<warpsmith::Options, String> {
    let request = Request::parse(arguments)?;
    match request.files.first() {
        Some(word) => Err(format!("{word:?} is not an option")),
        None => Ok(request.options),
    }
}

fn answer(query: Query) -> String {
    match query {
        Query::Help => options::help(),
        Query::Version => arguments::banner("ptxas", "PTX assembler"),
        Query::IsaVersions => ptx::Version::all().map(|version| format!("{version}\n")).collect(),
        Query::Passes => codegen::passes()
            .map(|pass| {
                let kind = if pass.optional { "optional" } else { "required" };
                format!("{:<20} {kind}  {}\n", pass.name, pass.summary)
            })
            .collect(),
    }
}

/// Errors in the PTX go to `report`. Any other is the text of a fatal error.
fn assemble(request: &Request, report: &mut Report) -> Result<(), String> {
    let started = Instant::now();
    let mut texts = Vec::new();
    for path in request.files.iter().map(Path::new) {
        let text = files::Text::open(path, MOST_INPUT_BYTES);
        texts.push(text.map_err(|error| {
            format!("Input file '{}' could not be opened: {error}", report::shown(path))
        })?);
    }
    let texts = Arc::new(texts);
    let strings = request.strings.iter().map(|text| text.as_encoded_bytes());
    let inputs: Vec<&[u8]> = texts.iter().map(files::Text::bytes).chain(strings).collect();
    if inputs.is_empty() {
        return Err("No input file; see --help".to_owned());
    }
    let input_bytes: usize = inputs.iter().map(|input| input.len()).sum();
    if input_bytes < GIANT_INPUT_BYTES {
        crate::allocator::expect_small_blocks(input_bytes * MEMORY_PER_INPUT_BYTE);
    }
    let refuse = |report: &mut Report, error: Error| {
        report.text(&error.dumps);
        report.diagnostics(&error.diagnostics);
        "Ptx assembly aborted due to errors".to_owned()
    };
    if request.check_only {
        let warnings = warpsmith::check(&inputs, request.options.arch)
            .map_err(|error| refuse(report, error))?;
        report.diagnostics(&warnings);
        return Ok(());
    }
    let compiled = {
        let mut options = request.options.clone();
        options.host = Some(Arc::new(CommandHost::new(started, Arc::clone(&texts))));
        warpsmith::compile_files(&inputs, &options)
    };
    let output = compiled.map_err(|error| refuse(report, error))?;
    report.output(&output);
    if report.has_failed() {
        return Ok(());
    }
    let path = request.output.as_deref().unwrap_or(Path::new("elf.o"));
    let written = files::write(path, &output.cubin);
    // The process is about to end, which frees these faster.
    std::mem::forget((texts, output));
    written.map_err(|error| {
        format!("Output file '{}' could not be opened: {error}", report::shown(path))
    })
}
