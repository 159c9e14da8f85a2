//! Runs the tensor forms, and compares the outputs with the interpreter's or with a GPU's record.
//!
//! `tensor-digest.txt` has a line for each form: a hash of its text, then one of its output.

use std::collections::HashMap;
use std::path::Path;

use gpu::Gpu;
use launch::{Interpreter, Machine, OnGpu, splitmix64};
use testkit::Assembler;

use super::TensorForm;
use super::scene::HEADER;
use crate::Result;
use crate::batch::{FORMS_PER_BATCH, assemble, compile, in_parallel};

const RECORD: &str = include_str!("../../tensor-digest.txt");
const INSTRUCTION_LIMIT: u64 = 10_000_000;

/// What turns a form into an output, on the CPU.
#[derive(Clone, Copy)]
pub enum Runner<'a> {
    Interpreter,
    Warpsmith,
    Ptxas(&'a Assembler),
}

fn digest(output: &[u8]) -> String {
    let words = output.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
    format!("{:08x}", words.fold(0, |hash, word| splitmix64(hash ^ word)) as u32)
}

fn key(form: &TensorForm) -> String {
    format!("{:08x}", form.key())
}

fn name(form: &TensorForm) -> String {
    format!("k{}", key(form))
}

fn module(forms: &[TensorForm]) -> String {
    let header = specimens::retarget(HEADER, forms.first().map_or(90, |form| form.sm));
    forms.iter().fold(header, |ptx, form| ptx + &form.scene().kernel(&name(form)))
}

fn run(form: &TensorForm, mut machine: impl Machine) -> Result<Vec<u8>> {
    form.scene().run(&mut machine, &name(form))
}

fn interpret(form: &TensorForm) -> Result<Vec<u8>> {
    let ptx = module(std::slice::from_ref(form));
    run(form, Interpreter::load(ptx.as_bytes(), INSTRUCTION_LIMIT)?)
}

fn emulate(form: &TensorForm, cubin: &[u8]) -> Result<Vec<u8>> {
    run(form, emu::Device::load(cubin, emu::Options::default()).map_err(|e| e.to_string())?)
}

/// A cubin for each form. Starting ptxas is slow, so there they share one.
fn cubins(forms: &[TensorForm], ptxas: Option<&Assembler>) -> Vec<Result<Vec<u8>>> {
    let Some(ptxas) = ptxas else {
        return forms.chunks(1).map(|form| compile(&module(form))).collect();
    };
    let cubin = assemble(ptxas, &module(forms));
    let checked = cubin.and_then(|cubin| {
        let module = cubin::read(&cubin).map_err(|error| error.to_string())?;
        hazard::check_module(&module).map(|()| cubin).map_err(|hazard| hazard.to_string())
    });
    match checked {
        Err(_) if forms.len() > 1 => {
            forms.chunks(1).flat_map(|one| cubins(one, Some(ptxas))).collect()
        }
        checked => vec![checked; forms.len()],
    }
}

/// A line for each form whose output is not what a GPU gave.
pub fn check(forms: &[TensorForm], runner: Runner<'_>) -> Vec<String> {
    let record: HashMap<_, _> = RECORD.lines().filter_map(|line| line.split_once(' ')).collect();
    let outputs = |forms: &[TensorForm]| -> Vec<_> {
        let cubins = match runner {
            Runner::Interpreter => return forms.iter().map(interpret).collect(),
            Runner::Warpsmith => cubins(forms, None),
            Runner::Ptxas(ptxas) => cubins(forms, Some(ptxas)),
        };
        forms.iter().zip(cubins).map(|(form, cubin)| emulate(form, &cubin?)).collect()
    };
    let failure = |(form, output): (&TensorForm, Result<Vec<u8>>)| {
        let problem = match (output, record.get(&*key(form))) {
            (Err(fault), _) => fault,
            (Ok(output), Some(&recorded)) if digest(&output) == recorded => return None,
            (Ok(output), Some(recorded)) => format!("gives {}, not {recorded}", digest(&output)),
            (_, None) => "not recorded on a GPU yet".to_owned(),
        };
        Some(format!("{}: {problem}", form.text))
    };
    let (batches, mut failures): (Vec<_>, _) =
        (forms.chunks(FORMS_PER_BATCH).collect(), Vec::new());
    let check_batch = |forms: &&[TensorForm]| {
        forms.iter().zip(outputs(forms)).filter_map(failure).collect::<Vec<_>>()
    };
    in_parallel(&batches, check_batch, |found| failures.extend(found));
    failures.sort();
    failures
}

fn difference(got: &Result<Vec<u8>>, expected: &Result<Vec<u8>>) -> Option<String> {
    let words = |bytes: &[u8]| bytes.as_chunks().0.iter().map(|&w| u32::from_le_bytes(w)).collect();
    let (got, expected): (Vec<_>, Vec<_>) = match (got, expected) {
        (Ok(got), Ok(expected)) => (words(got), words(expected)),
        (Err(fault), _) => return Some(fault.lines().next().unwrap_or_default().to_owned()),
        (_, Err(fault)) => return Some(format!("the interpreter failed: {fault}")),
    };
    let wrong: Vec<_> = (0..got.len()).filter(|&index| got[index] != expected[index]).collect();
    let show = |&i: &usize| format!("[{:#x}] is {:#x}, not {:#x}", 4 * i, got[i], expected[i]);
    let shown: Vec<_> = wrong.iter().take(3).map(show).collect();
    (!wrong.is_empty()).then(|| format!("{} words differ: {}", wrong.len(), shown.join("; ")))
}

/// Prints where warpsmith's code or ptxas's differs from the interpreter, and says whether neither
/// does. `record` gets the hashes of what ptxas's code gave, or warpsmith's where that is known to
/// be wrong.
pub fn compare(
    forms: &[TensorForm],
    ptxas: &Assembler,
    emulates: bool,
    record: Option<&Path>,
) -> Result<bool> {
    let open = || (!emulates).then(|| Gpu::open(90)).transpose().map_err(|e| e.to_string());
    let (mut gpu, mut failures, mut lines) = (Ok(open()?), [0; 2], Vec::new());
    let prepare = |&forms: &&[TensorForm]| {
        let both = cubins(forms, None).into_iter().zip(cubins(forms, Some(ptxas)));
        let job =
            |(form, both): (&TensorForm, _)| (form.clone(), interpret(form), <[_; 2]>::from(both));
        forms.iter().zip(both).map(job).collect::<Vec<_>>()
    };
    in_parallel(&forms.chunks(FORMS_PER_BATCH).collect::<Vec<_>>(), prepare, |jobs| {
        for (form, expected, cubins) in jobs {
            for (index, (who, cubin)) in ["warpsmith", "ptxas"].into_iter().zip(cubins).enumerate()
            {
                if who == "ptxas" && form.is_known_ptxas_bug() {
                    continue;
                }
                let is_run = cubin.is_ok();
                let got = cubin.and_then(|cubin| match gpu.as_ref().map_err(String::clone)? {
                    Some(gpu) => run(&form, OnGpu::load(gpu, &cubin)?),
                    None => emulate(&form, &cubin),
                });
                if let Some(problem) = difference(&got, &expected) {
                    println!("{who}: {}\n    {problem}", form.text);
                    failures[index] += 1;
                }
                match got {
                    Ok(output) if who == "ptxas" || form.is_known_ptxas_bug() => {
                        lines.push(key(&form) + " " + &digest(&output) + "\n")
                    }
                    Err(_) if is_run => {
                        // A fault ruins the context, which must go before another is made.
                        drop(std::mem::replace(&mut gpu, Ok(None)));
                        gpu = open();
                    }
                    _ => {}
                }
            }
        }
    });
    let (gpu, [ours, theirs]) = (gpu?, failures);
    let machine = gpu.as_ref().map_or("emulator", Gpu::name);
    println!("{machine}: {} forms; warpsmith fails {ours} and ptxas {theirs}", forms.len());
    if let Some(path) = record {
        lines.sort();
        let title = format!("# Written by `cargo xtask forms tensor --record` on an {machine}.\n");
        std::fs::write(path, title + &lines.concat())
            .map_err(|e| format!("{}: {e}", path.display()))?;
    }
    Ok(failures == [0; 2])
}
