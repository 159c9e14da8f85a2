//! Runs every case as warpsmith and as ptxas compile it, and compares both with the interpreter.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use gpu::Gpu;
use launch::{Interpreter, OnGpu};
use specimens::forms::case::Case;
use testkit::Assembler;

use crate::approximate::out_of_bounds;
use crate::batch::{self, Batch, Bench, Columns, FORMS_PER_BATCH, difference};
use crate::ptxas_bugs::is_known_ptxas_bug;
use crate::{Form, Result, digest};

/// Operands that are hard to round get this many times the rows.
const HARD_FACTOR: usize = 16;

/// How to compare.
pub struct Settings {
    pub ptxas: Assembler,
    pub sm: u32,
    pub rows: usize,
    pub emulate: bool,
    pub record: Option<PathBuf>,
}

/// What is amiss in a case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Finding {
    Fault,
    WarpsmithDiffers,
    InterpreterDiffers,
    PtxasDiffers,
    /// Not a failure: see [`is_known_ptxas_bug`].
    KnownPtxasBug,
}

/// A batch with the work done that needs no GPU.
struct Prepared<'f> {
    batch: Batch<'f>,
    ours: Result<Vec<u8>>,
    theirs: Result<Vec<u8>>,
    expected: Vec<Result<Vec<u64>>>,
}

impl Settings {
    fn rows(&self, case: &Case<'_>) -> usize {
        if case.is_hard { HARD_FACTOR * self.rows } else { self.rows }
    }

    fn prepare<'f>(&self, forms: &'f [Form]) -> Prepared<'f> {
        let (batch, mut columns) = (Batch::new(forms, self.sm), Columns::new());
        let mut bench = Interpreter::load(batch.ptx.as_bytes(), u64::MAX).map(Bench::new);
        let interpret = |(index, case): (usize, &Case<'f>)| {
            bench.as_mut().map_err(|e| e.clone())?.run(index, case, self.rows(case), &mut columns)
        };
        let expected = batch.cases.iter().enumerate().map(interpret).collect();
        drop(bench);
        let (ours, theirs) = (batch::compile(&batch.ptx), batch::assemble(&self.ptxas, &batch.ptx));
        Prepared { batch, ours, theirs, expected }
    }
}

fn judge(
    case: &Case<'_>,
    ours: &[u64],
    theirs: &[u64],
    expected: &[u64],
) -> Option<(Finding, String)> {
    let by_ptxas =
        if is_known_ptxas_bug(case) { Finding::KnownPtxasBug } else { Finding::PtxasDiffers };
    let [ours, theirs, expected] =
        [("warpsmith", ours), ("ptxas", theirs), ("interpreter", expected)];
    if case.form.is_approximate() {
        let check =
            |finding, (name, words)| out_of_bounds(case, name, words).map(|rows| (finding, rows));
        return (check(Finding::WarpsmithDiffers, ours))
            .or_else(|| check(Finding::InterpreterDiffers, expected))
            .or_else(|| check(by_ptxas, theirs))
            // Constants may be folded more exactly, but otherwise the same hardware does the work.
            .or_else(|| {
                let rows = difference(case, &[ours, theirs]).filter(|_| !case.has_immediate())?;
                Some((Finding::WarpsmithDiffers, rows))
            });
    }
    match difference(case, &[ours, expected, theirs]) {
        Some(rows) if ours.1 == theirs.1 => Some((Finding::InterpreterDiffers, rows)),
        Some(rows) => Some((Finding::WarpsmithDiffers, rows)),
        None => difference(case, &[theirs, ours]).map(|rows| (by_ptxas, rows)),
    }
}

/// The results so far.
#[derive(Default)]
struct Tally<'f> {
    columns: Columns<'f>,
    cases: usize,
    /// For each finding and form, a line for each case.
    findings: BTreeMap<(Finding, &'f str), Vec<String>>,
    hashes: HashMap<&'f str, u64>,
}

impl<'f> Tally<'f> {
    fn note(&mut self, finding: Finding, case: &Case<'f>, detail: &str) {
        self.findings
            .entry((finding, &case.form.text))
            .or_default()
            .push(format!("{case}: {detail}"));
    }

    /// Runs the cases from `*next` on, up to the first fault.
    fn run(
        &mut self,
        job: &Prepared<'f>,
        next: &mut usize,
        gpu: Option<&Gpu>,
        settings: &Settings,
    ) -> Result {
        let load = |name: &str, cubin: &Result<Vec<u8>>| {
            let bench = cubin.as_ref().map_err(String::clone).and_then(|cubin| match gpu {
                Some(gpu) => OnGpu::load(gpu, cubin).map(Bench::new),
                None => Bench::emulator(cubin),
            });
            bench.map_err(|error| format!("{name}: {error}"))
        };
        let (mut our_bench, mut their_bench) =
            (load("warpsmith", &job.ours)?, load("ptxas", &job.theirs)?);
        while let Some(case) = job.batch.cases.get(*next) {
            let mut run = |name: &str, bench: &mut Bench<'_, 'f>, rows| {
                bench
                    .run(*next, case, rows, &mut self.columns)
                    .map_err(|error| format!("{name}: {error}"))
            };
            let recorded = run("warpsmith", &mut our_bench, digest::ROWS)?;
            let ours = run("warpsmith", &mut our_bench, settings.rows(case))?;
            let theirs = run("ptxas", &mut their_bench, settings.rows(case))?;
            let hash = self.hashes.entry(&case.form.text).or_default();
            *hash = digest::absorb(*hash, &recorded);
            let finding = match &job.expected[*next] {
                Ok(expected) => judge(case, &ours, &theirs, expected),
                Err(error) => Some((Finding::Fault, format!("interpreter: {error}"))),
            };
            if let Some((finding, detail)) = finding {
                self.note(finding, case, &detail);
            }
            *next += 1;
        }
        Ok(())
    }

    /// The digest, without the forms whose answers are in doubt.
    fn record(&self, forms: &[Form], gpu: &Gpu) -> String {
        let doubts = [Finding::Fault, Finding::WarpsmithDiffers];
        let is_sure =
            |form: &&Form| doubts.iter().all(|&d| !self.findings.contains_key(&(d, &*form.text)));
        let forms = forms.iter().filter(|form| !form.is_approximate()).filter(is_sure);
        let lines: String =
            forms.map(|form| digest::line(form, self.hashes[&*form.text]) + "\n").collect();
        format!("# Written by `cargo xtask forms compare --record` on an {}.\n{lines}", gpu.name())
    }
}

/// Prints what differs, and says whether all is well.
pub fn compare(forms: &[Form], settings: &Settings) -> Result<bool> {
    let open = || (!settings.emulate).then(|| Gpu::open(90)).transpose().map_err(|e| e.to_string());
    let (mut gpu, mut tally) = (Ok(open()?), Tally::default());
    let batches: Vec<&[Form]> = forms.chunks(FORMS_PER_BATCH).collect();
    batch::in_parallel(
        &batches,
        |forms| settings.prepare(forms),
        |job| {
            let mut next = 0;
            while next < job.batch.cases.len()
                && let Ok(current) = &gpu
                && let Err(fault) = tally.run(&job, &mut next, current.as_ref(), settings)
            {
                tally.note(Finding::Fault, &job.batch.cases[next], &fault);
                next += 1;
                if job.ours.is_ok() && job.theirs.is_ok() {
                    // A fault ruins the context, which must go before another is made.
                    drop(std::mem::replace(&mut gpu, Ok(None)));
                    gpu = open();
                }
            }
            tally.cases += next;
        },
    );
    let mut counts = BTreeMap::new();
    for ((finding, _), lines) in &tally.findings {
        println!("{finding:?} ({} cases): {}", lines.len(), lines[0]);
        *counts.entry(*finding).or_insert(0) += 1;
    }
    let gpu = gpu?;
    let (machine, rows) = (gpu.as_ref().map_or("emulator", Gpu::name), settings.rows);
    println!(
        "{machine}: {} forms, {} kernels of {rows} rows; forms with findings: {counts:?}",
        forms.len(),
        tally.cases
    );
    if let (Some(path), Some(gpu)) = (&settings.record, &gpu) {
        std::fs::write(path, tally.record(forms, gpu))
            .map_err(|e| format!("{}: {e}", path.display()))?;
    }
    Ok(counts.keys().all(|&finding| finding == Finding::KnownPtxasBug))
}
