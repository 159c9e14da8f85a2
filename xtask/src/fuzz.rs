//! `cargo xtask fuzz`: checks the compiler on random kernels, and reduces those that fail.

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use fuzz::{Failure, Isolated, Outcome, Program, SETTINGS, Setting, Stage};
use testkit::Assembler;

/// Loading a module costs a GPU far more than running one of these kernels.
const KERNELS_PER_MODULE: usize = 32;
/// How long a kernel may take on a GPU.
const PATIENCE: Duration = Duration::from_secs(3);
/// A run stops after this many faults and hangs on a GPU, since each costs seconds.
const MOST_RESTARTS: usize = 8;
/// The failures that are reduced.
const MOST_REDUCED: usize = 16;

pub fn command() -> Command {
    let option = |name: &'static str, help: &'static str| Arg::new(name).long(name).help(help);
    let switch = |name, help| option(name, help).action(ArgAction::SetTrue);
    Command::new("fuzz").about("Compare random kernels with the PTX interpreter").args([
        option("seeds", "The seeds from A up to, but not including, B")
            .value_name("A..B")
            .value_parser(parse_seeds)
            .required(true),
        crate::target::argument().conflicts_with("gpu"),
        switch("gpu", "Run them on a GPU, not in the emulator"),
        switch("isolated", "Run the emulator in another process, as a GPU is run")
            .conflicts_with("gpu"),
        switch("all-settings", "Compile each at every setting, not at one that its seed picks"),
        option("ptxas", "Test this assembler, not the built-in one").value_name("COMMAND"),
        option("failures", "Where to write failing kernels")
            .value_name("DIR")
            .value_parser(value_parser!(PathBuf))
            .default_value("target/fuzz"),
        switch("print", "Run nothing; print the kernels as one module"),
        switch("no-reduce", "Write failing kernels whole"),
    ])
}

/// The other process of `--gpu` and `--isolated`.
pub fn server_command() -> Command {
    Command::new("fuzz-server").hide(true).arg(Arg::new("device").value_parser(["gpu", "emulator"]))
}

pub fn serve(arguments: &ArgMatches) -> Result<bool, String> {
    let is_gpu = arguments.get_one::<String>("device").is_some_and(|device| device == "gpu");
    let served = if is_gpu { fuzz::serve_gpu() } else { fuzz::serve_emulator() };
    served.map(|()| true).map_err(|error| error.to_string())
}

fn parse_seeds(text: &str) -> Result<Range<u64>, String> {
    match text.split_once("..").map(|(start, end)| (start.parse(), end.parse())) {
        Some((Ok(start), Ok(end))) if start < end => Ok(start..end),
        _ => Err("expected a range that is not empty, such as 0..1000".to_owned()),
    }
}

fn expected(seed: u64, ptx: &str) -> Result<Vec<u32>, String> {
    fuzz::interpret(ptx).map_err(|error| format!("the kernel of seed {seed} is faulty: {error}"))
}

/// Kernels that share a module, and the settings that it is compiled at.
struct Batch {
    seeds: Vec<u64>,
    settings: &'static [Setting],
}

fn batches(seeds: Range<u64>, all_settings: bool) -> Vec<Batch> {
    let mut batches = Vec::new();
    for (index, setting) in SETTINGS.chunks(1).enumerate() {
        let is_picked = |seed: &u64| seed % SETTINGS.len() as u64 == index as u64;
        let seeds: Vec<u64> = seeds.clone().filter(is_picked).collect();
        let settings = if all_settings { &SETTINGS } else { setting };
        let batch = |seeds: &[u64]| Batch { seeds: seeds.to_vec(), settings };
        batches.extend(seeds.chunks(KERNELS_PER_MODULE).map(batch));
    }
    batches.sort_by_key(|batch| batch.seeds[0]);
    batches
}

/// What became of one seed.
struct Verdict {
    seed: u64,
    instructions: usize,
    forms: Vec<usize>,
    failure: Option<(Setting, Failure)>,
}

struct Fuzzer<'a> {
    sm: u32,
    /// A program and its arguments; empty for the built-in compiler.
    command: Vec<&'a str>,
    /// None for the emulator in this process.
    device: Option<Mutex<Isolated>>,
    restarts: AtomicUsize,
}

impl Fuzzer<'_> {
    fn assemble(&self, ptx: &str, setting: Setting) -> Result<Vec<u8>, Failure> {
        let Some((program, arguments)) = self.command.split_first() else {
            return fuzz::compile(ptx, setting);
        };
        let options = setting.to_string();
        // Only warpsmith has `--force-spills`.
        let options = options.split(' ').filter(|option| !option.starts_with("--"));
        let arguments: Vec<&str> = arguments.iter().copied().chain(options).collect();
        let cubin = forms::assemble(&Assembler::new(program, &arguments), ptx);
        cubin.map_err(|message| Failure { stage: Stage::Compile, message })
    }

    fn launch(&self, cubin: &[u8], count: usize) -> Result<Vec<Outcome>, String> {
        let Some(device) = &self.device else { return Ok(fuzz::emulate(cubin, count)) };
        let mut device = device.lock().expect("no thread panics with the device");
        if self.restarts.load(Ordering::Relaxed) >= MOST_RESTARTS {
            return Err(format!("stopped after {MOST_RESTARTS} faults and hangs"));
        }
        let outcomes = device.run(cubin, count)?;
        let restarts = outcomes.iter().filter(|outcome| outcome.is_err()).count();
        self.restarts.fetch_add(restarts, Ordering::Relaxed);
        Ok(outcomes)
    }

    /// If the module does not compile, each program is tried alone.
    fn run(&self, programs: &[Program], setting: Setting) -> Result<Vec<Outcome>, String> {
        match self.assemble(&Program::join(programs), setting) {
            Ok(cubin) => self.launch(&cubin, programs.len()),
            Err(failure) if programs.len() == 1 => Ok(vec![Err(failure)]),
            Err(failure) => {
                let alone = programs.chunks(1).map(|program| self.run(program, setting));
                let mut outcomes = alone.collect::<Result<Vec<_>, _>>()?.concat();
                if outcomes.iter().all(Result::is_ok) {
                    outcomes[0] = Err(failure);
                }
                Ok(outcomes)
            }
        }
    }

    fn test(&self, Batch { seeds, settings }: &Batch) -> Result<Vec<Verdict>, String> {
        let programs: Vec<Program> =
            seeds.iter().map(|&seed| fuzz::generate_for(seed, self.sm)).collect();
        let (mut verdicts, mut wanted) = (Vec::new(), Vec::new());
        for (&seed, program) in seeds.iter().zip(&programs) {
            let (instructions, forms) = (program.instruction_count(), program.forms.clone());
            verdicts.push(Verdict { seed, instructions, forms, failure: None });
            wanted.push(expected(seed, &program.text())?);
        }
        for &setting in *settings {
            let outcomes = self.run(&programs, setting)?.into_iter().zip(&wanted);
            for (verdict, (outcome, wanted)) in verdicts.iter_mut().zip(outcomes) {
                if let Err(failure) = fuzz::compare(outcome, wanted) {
                    println!("seed {} at {setting}: {}", verdict.seed, failure.message);
                    verdict.failure.get_or_insert((setting, failure));
                }
            }
        }
        Ok(verdicts)
    }

    fn reduce(&self, program: Program, setting: Setting, stage: Stage) -> Program {
        fuzz::reduce(program, stage, |ptx| {
            let lost = |message| Failure { stage: Stage::Fault, message };
            self.launch(&self.assemble(ptx, setting)?, 1).map_err(lost)?.remove(0)
        })
    }

    /// Writes a failing kernel under a header with its result, and says where.
    fn save(&self, verdict: &Verdict, folder: &Path, reduces: bool) -> Result<String, String> {
        let (seed, mut program) = (verdict.seed, fuzz::generate_for(verdict.seed, self.sm));
        let (setting, Failure { stage, .. }) = verdict.failure.as_ref().ok_or("it passed")?;
        // Each try at a fault or a hang would cost a new process.
        if reduces && !matches!(stage, Stage::Fault | Stage::Hang) {
            program = self.reduce(program, *setting, *stage);
        }
        let (ptx, path) = (program.text(), folder.join(format!("{seed}.ptx")));
        let title = format!("Seed {seed} fails at {setting}.");
        let text = fuzz::with_header(&title, &ptx, &expected(seed, &ptx)?);
        let written = std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, text));
        written.map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        Ok(format!("{}: {} instructions", path.display(), program.instruction_count()))
    }
}

fn start_device(arguments: &ArgMatches) -> Result<Option<Isolated>, String> {
    let device = match (arguments.get_flag("gpu"), arguments.get_flag("isolated")) {
        (true, _) => "gpu",
        (_, true) => "emulator",
        _ => return Ok(None),
    };
    let program = std::env::current_exe().map_err(|error| error.to_string())?;
    let mut command = std::process::Command::new(program);
    command.args(["fuzz-server", device]);
    Isolated::start(command, PATIENCE).map(Some)
}

fn summary(verdicts: &[Verdict], sm: u32) -> String {
    let mut sizes: Vec<usize> = verdicts.iter().map(|verdict| verdict.instructions).collect();
    sizes.sort_unstable();
    let median = sizes.get(sizes.len() / 2).unwrap_or(&0);
    let passed = || verdicts.iter().filter(|verdict| verdict.failure.is_none());
    let forms: HashSet<_> = passed().flat_map(|verdict| &verdict.forms).collect();
    format!(
        "{} of {} kernels passed; median {median} instructions; {} of {} exact forms ran",
        passed().count(),
        verdicts.len(),
        forms.len(),
        fuzz::exact_forms().iter().filter(|form| form.is_legal_on(sm)).count()
    )
}

/// Returns whether every kernel passed.
pub fn run(arguments: &ArgMatches) -> Result<bool, String> {
    let seeds = arguments.get_one::<Range<u64>>("seeds").ok_or("--seeds is needed")?.clone();
    let sm = crate::target::of(arguments).number();
    if arguments.get_flag("print") {
        print!(
            "{}",
            Program::join(&seeds.map(|seed| fuzz::generate_for(seed, sm)).collect::<Vec<_>>())
        );
        return Ok(true);
    }
    let folder = arguments.get_one::<PathBuf>("failures").ok_or("--failures is needed")?;
    let command = arguments.get_one::<String>("ptxas").map_or("", String::as_str);
    let (start, device) = (Instant::now(), start_device(arguments)?);
    let name = device.as_ref().map_or("emulator".to_owned(), |device| device.name.clone());
    let fuzzer = Fuzzer {
        sm,
        command: command.split_whitespace().collect(),
        device: device.map(Mutex::new),
        restarts: AtomicUsize::new(0),
    };
    let (mut verdicts, mut errors) = (Vec::new(), Vec::new());
    forms::in_parallel(
        &batches(seeds, arguments.get_flag("all-settings")),
        |batch| fuzzer.test(batch),
        |tested| tested.map_or_else(|error| errors.push(error), |more| verdicts.extend(more)),
    );
    println!("{name}, {:.1} s: {}", start.elapsed().as_secs_f64(), summary(&verdicts, sm));

    verdicts.retain(|verdict| verdict.failure.is_some());
    verdicts.sort_by_key(|verdict| verdict.instructions);
    let reduced = if arguments.get_flag("no-reduce") { 0 } else { MOST_REDUCED };
    // The reducer repeats a panic many times.
    std::panic::set_hook(Box::new(|_| {}));
    fuzzer.restarts.store(0, Ordering::Relaxed);
    forms::in_parallel(
        &verdicts.iter().enumerate().collect::<Vec<_>>(),
        |&(index, verdict)| fuzzer.save(verdict, folder, index < reduced),
        |saved| saved.map_or_else(|error| errors.push(error), |line| println!("{line}")),
    );
    errors.dedup();
    if errors.is_empty() { Ok(verdicts.is_empty()) } else { Err(errors.join("\n")) }
}
