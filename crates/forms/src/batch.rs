//! The cases of a few forms as one module, and running them on any machine.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::thread;

use launch::{Launch, Machine};
use specimens::forms::case::{BLOCK, Case, Column, HEADER};
use testkit::Assembler;

use crate::{Form, Result};

/// Enough to repay starting an assembler and filling the operands' arrays.
pub const FORMS_PER_BATCH: usize = 16;

/// A module whose kernel `k<i>` is `cases[i]`.
pub struct Batch<'f> {
    pub cases: Vec<Case<'f>>,
    pub ptx: String,
}

/// The operands' arrays that have been computed, by column and length.
pub type Columns<'f> = HashMap<(Column<'f>, usize), Vec<u8>>;

impl<'f> Batch<'f> {
    pub fn new(forms: &'f [Form], sm: u32) -> Self {
        let cases: Vec<_> = forms.iter().flat_map(Case::all).collect();
        let kernels =
            cases.iter().enumerate().map(|(index, case)| case.kernel(&format!("k{index}")));
        Self { ptx: specimens::retarget(HEADER, sm) + &kernels.collect::<String>(), cases }
    }
}

/// Compiles with warpsmith, for the PTX's own target.
pub fn compile(ptx: &str) -> Result<Vec<u8>> {
    let mut options = warpsmith::Options::default();
    options.arch =
        warpsmith::Arch::from_name(specimens::target_of(ptx)).ok_or("no such architecture")?;
    options.verify = true;
    options.threads = Some(NonZeroUsize::MIN);
    warpsmith::compile(ptx, &options).map(|output| output.cubin).map_err(|error| error.to_string())
}

/// Compiles with another assembler.
pub fn assemble(assembler: &Assembler, ptx: &str) -> Result<Vec<u8>> {
    let file = tempfile::NamedTempFile::with_suffix(".ptx").map_err(|error| error.to_string())?;
    std::fs::write(&file, ptx).map_err(|error| error.to_string())?;
    assembler.assemble(file.path(), specimens::target_of(ptx))
}

/// Runs `produce` for each item on every core, and `consume` on this thread, in any order.
pub fn in_parallel<I: Sync, T: Send>(
    items: &[I],
    produce: impl Fn(&I) -> T + Sync,
    consume: impl FnMut(T),
) {
    let (next, (sender, receiver)) = (AtomicUsize::new(0), mpsc::sync_channel(4));
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, NonZeroUsize::get) {
            let (next, produce, sender) = (&next, &produce, sender.clone());
            scope.spawn(move || {
                while let Some(item) = items.get(next.fetch_add(1, Ordering::Relaxed))
                    && sender.send(produce(item)).is_ok()
                {}
            });
        }
        drop(sender);
        receiver.into_iter().for_each(consume);
    });
}

/// A machine with a batch loaded, and the arrays that it holds so far.
pub struct Bench<'m, 'f> {
    machine: Box<dyn Machine + 'm>,
    inputs: HashMap<(Column<'f>, usize), u64>,
    outputs: HashMap<usize, u64>,
}

impl<'m, 'f> Bench<'m, 'f> {
    pub fn new(machine: impl Machine + 'm) -> Self {
        Self { machine: Box::new(machine), inputs: HashMap::new(), outputs: HashMap::new() }
    }

    pub fn emulator(cubin: &[u8]) -> Result<Self> {
        let device = emu::Device::load(cubin, emu::Options::default());
        device.map(Self::new).map_err(|error| error.to_string())
    }

    /// Runs the batch's kernel `index`, and gives its rows of results with NaNs made alike.
    pub fn run(
        &mut self,
        index: usize,
        case: &Case<'f>,
        rows: usize,
        columns: &mut Columns<'f>,
    ) -> Result<Vec<u64>> {
        let outputs = case.outputs();
        let zeros = vec![0; 8 * outputs.len() * rows];
        let out = match self.outputs.get(&zeros.len()) {
            Some(&address) => self.machine.write(address, &zeros).map(|()| address)?,
            None => self.machine.allocate(&zeros)?,
        };
        self.outputs.insert(zeros.len(), out);
        let mut args = vec![case.uniforms(), out.to_le_bytes().to_vec()];
        for column in case.columns() {
            let key = (column, rows);
            if !self.inputs.contains_key(&key) {
                let values = (0..rows).flat_map(|row| column.value(row).to_le_bytes());
                let bytes = columns.entry(key).or_insert_with(|| values.collect());
                self.inputs.insert(key, self.machine.allocate(bytes)?);
            }
            args.push(self.inputs[&key].to_le_bytes().to_vec());
        }
        let threads = rows / case.rounds;
        self.machine.launch(&Launch {
            kernel: &format!("k{index}"),
            grid: [threads.div_ceil(BLOCK) as u32, 1, 1],
            block: [threads.min(BLOCK) as u32, 1, 1],
            cluster: None,
            dynamic_shared_bytes: 0,
            args: &args,
        })?;
        let bytes = self.machine.read(out, zeros.len())?;
        let words = bytes.as_chunks().0.iter().zip(outputs.iter().cycle());
        Ok(words.map(|(&word, kind)| kind.canonical(u64::from_le_bytes(word))).collect())
    }
}

/// The rows at which `is_wrong` holds: how many, and the first with its operands and `results`.
pub fn describe(
    case: &Case<'_>,
    results: &[(&str, &[u64])],
    is_wrong: impl Fn(usize) -> bool,
) -> Option<String> {
    let width = case.outputs().len();
    let rows = results[0].1.len() / width;
    let mut wrong = (0..rows).filter(|&row| is_wrong(row));
    let row = wrong.next()?;
    let show =
        |(name, words): &(&str, &[u64])| format!("{name} {:x?}", &words[row * width..][..width]);
    let shown: Vec<String> = results.iter().map(show).collect();
    let (count, inputs) = (1 + wrong.count(), case.inputs(row, rows));
    Some(format!("{count} of {rows} rows; {inputs:x?} gives {}", shown.join(", ")))
}

/// Describes where the first two of `results` differ.
pub fn difference(case: &Case<'_>, results: &[(&str, &[u64])]) -> Option<String> {
    let (left, right, width) = (results[0].1, results[1].1, case.outputs().len());
    let differs = |row| left[row * width..][..width] != right[row * width..][..width];
    if left == right { None } else { describe(case, results, differs) }
}
