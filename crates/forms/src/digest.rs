//! The record of a GPU's answers, and checking the interpreter and the emulator against it.
//!
//! Each exactly specified form has a line: a hash of its results in all its cases, then its text.
//! Approximate forms have none, and are held to the manual's bounds.

use std::collections::HashMap;

use launch::{Interpreter, splitmix64};

use crate::approximate::out_of_bounds;
use crate::batch::{Batch, Bench, Columns, FORMS_PER_BATCH, compile, in_parallel};
use crate::{Form, Result};

/// The rows of each case that are recorded.
pub const ROWS: usize = 512;

const RECORD: &str = include_str!("../digest.txt");

/// Adds the results of a case to its form's hash.
pub fn absorb(hash: u64, results: &[u64]) -> u64 {
    results.iter().fold(hash, |hash, &word| splitmix64(hash ^ word))
}

pub fn line(form: &Form, hash: u64) -> String {
    format!("{:08x} {}", hash as u32, form.text)
}

fn check_batch<'f>(
    batch: &Batch<'f>,
    mut bench: Bench<'_, 'f>,
    record: &HashMap<&str, &str>,
) -> Vec<String> {
    let (mut failures, mut columns) = (Vec::new(), Columns::new());
    let cases: Vec<_> = batch.cases.iter().enumerate().collect();
    for cases in cases.chunk_by(|(_, a), (_, b)| std::ptr::eq(a.form, b.form)) {
        let form = cases[0].1.form;
        let hash = cases.iter().try_fold(0, |hash, &(index, case)| {
            let results = bench.run(index, case, ROWS, &mut columns);
            let results = results.map_err(|fault| format!("{case}: {fault}"))?;
            match form.is_approximate().then(|| out_of_bounds(case, "", &results)).flatten() {
                Some(rows) => Err(format!("{case}: out of bounds in {rows}")),
                None => Ok(absorb(hash, &results)),
            }
        });
        failures.extend(match (hash, record.get(&*form.text)) {
            (Err(failure), _) => Some(failure),
            _ if form.is_approximate() => None,
            (Ok(hash), Some(&recorded)) if recorded == line(form, hash) => None,
            (_, Some(_)) => Some(format!("{}: not what the GPU gave", form.text)),
            (_, None) => Some(format!("{}: not recorded on a GPU yet", form.text)),
        });
    }
    failures
}

fn check(
    forms: &[Form],
    sm: u32,
    run: impl Fn(&Batch<'_>, &HashMap<&str, &str>) -> Result<Vec<String>> + Sync,
) -> Vec<String> {
    let record = RECORD.lines().filter_map(|line| Some((line.split_once(' ')?.1, line))).collect();
    let (batches, mut failures): (Vec<_>, Vec<_>) =
        (forms.chunks(FORMS_PER_BATCH).collect(), Vec::new());
    let run =
        |forms: &&[Form]| run(&Batch::new(forms, sm), &record).unwrap_or_else(|error| vec![error]);
    in_parallel(&batches, run, |more| failures.extend(more));
    failures.sort();
    failures
}

/// The forms for which the interpreter does not give the hardware's answers.
pub fn check_interpreter(forms: &[Form]) -> Vec<String> {
    check(forms, 90, |batch, record| {
        Ok(check_batch(
            batch,
            Bench::new(Interpreter::load(batch.ptx.as_bytes(), u64::MAX)?),
            record,
        ))
    })
}

/// The forms for which warpsmith's code for `sm`, in the emulator, does not give Hopper's answers.
pub fn check_emulator(forms: &[Form], sm: u32) -> Vec<String> {
    check(forms, sm, |batch, record| {
        Ok(check_batch(batch, Bench::emulator(&compile(&batch.ptx)?)?, record))
    })
}
