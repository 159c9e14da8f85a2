//! Compiles a kernel, runs it, and compares its buffer with the interpreter's.

use std::fmt;
use std::num::NonZeroUsize;
use std::panic;

use specimens::random::{BUFFER_BYTES, THREADS, initial_buffer, input};

use crate::{Program, kernel_name};

/// A kernel that runs more warp instructions in the emulator has hung.
const INSTRUCTION_LIMIT: u64 = 20_000_000;
/// Enough for the largest frames, with what recursion and `alloca` add.
pub(crate) const STACK_BYTES: u32 = 16384;

/// One way to compile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Setting {
    optimize: bool,
    max_registers: Option<u32>,
    force_spills: bool,
    force_calls: bool,
}

/// The settings that kernels are checked at. Every level above 0 runs the same passes.
pub const SETTINGS: [Setting; 7] = [
    Setting { optimize: false, ..USUAL },
    USUAL,
    Setting { max_registers: Some(64), force_calls: true, ..USUAL },
    Setting { max_registers: Some(32), ..USUAL },
    Setting { max_registers: Some(24), ..USUAL },
    Setting { optimize: false, max_registers: Some(24), ..USUAL },
    Setting { force_spills: true, force_calls: true, ..USUAL },
];
const USUAL: Setting =
    Setting { optimize: true, max_registers: None, force_spills: false, force_calls: false };

/// Shows the setting as options of `ptxas`.
impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.optimize { "-O3" } else { "-O0" })?;
        f.write_str(if self.force_spills { " --force-spills" } else { "" })?;
        f.write_str(if self.force_calls { " --force-calls" } else { "" })?;
        self.max_registers.map_or(Ok(()), |cap| write!(f, " -maxrregcount={cap}"))
    }
}

/// The step at which a kernel failed. The reducer keeps it the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Panic,
    Compile,
    Run(emu::ErrorKind),
    /// In another process, which tells only a message.
    Fault,
    Hang,
    Compare,
}

/// A fault of the compiler.
#[derive(Clone, Debug)]
pub struct Failure {
    pub stage: Stage,
    pub message: String,
}

/// The buffer that a kernel left.
pub type Outcome = Result<Vec<u32>, Failure>;

pub(crate) fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

/// The buffer that a generated kernel must leave. It is an error if that depends on anything that
/// the kernel did not write.
pub fn interpret(ptx: &str) -> Result<Vec<u32>, interp::Error> {
    let options = interp::Options { instruction_limit: 20_000_000, refuse_unwritten: true };
    let mut device = interp::Device::load(ptx.as_bytes(), options)?;
    let out = device.allocate(&initial_buffer())?;
    device.launch(&interp::Launch {
        kernel: "k",
        grid: [1; 3],
        block: [THREADS, 1, 1],
        cluster: None,
        dynamic_shared_bytes: 0,
        args: &[out.to_le_bytes().to_vec()],
    })?;
    Ok(words(device.memory(out, BUFFER_BYTES)?))
}

/// Runs one kernel of the loaded module in the emulator, and gives the bytes that it leaves.
pub(crate) fn launch(device: &mut emu::Device, index: usize) -> Result<Vec<u8>, emu::Error> {
    let out = device.allocate(&initial_buffer());
    let launch = emu::Launch {
        kernel: &kernel_name(index),
        grid: [1; 3],
        block: [THREADS, 1, 1],
        cluster: None,
        dynamic_shared_bytes: 0,
        args: &[out.to_le_bytes().to_vec()],
    };
    device.launch(&launch, None)?;
    Ok(device.memory(out, BUFFER_BYTES)?.to_vec())
}

pub(crate) fn emulator_options(instruction_limit: u64) -> emu::Options {
    emu::Options { instruction_limit, stack_bytes: STACK_BYTES, ..emu::Options::default() }
}

/// What each of the first `count` kernels of a cubin leaves in the emulator.
pub fn emulate(cubin: &[u8], count: usize) -> Vec<Outcome> {
    let failure =
        |error: emu::Error| Failure { stage: Stage::Run(error.kind), message: error.to_string() };
    let options = emulator_options(INSTRUCTION_LIMIT);
    let mut device = match emu::Device::load(cubin, options) {
        Ok(device) => device,
        Err(error) => return vec![Err(failure(error)); count],
    };
    let run = |index| launch(&mut device, index).map(|bytes| words(&bytes)).map_err(failure);
    (0..count).map(run).collect()
}

/// Compiles with warpsmith for the PTX's own target, and turns a panic into a failure.
pub fn compile(ptx: &str, setting: Setting) -> Result<Vec<u8>, Failure> {
    let compiled = panic::catch_unwind(|| {
        let mut options = warpsmith::Options::default();
        options.arch =
            warpsmith::Arch::from_name(specimens::target_of(ptx)).unwrap_or(options.arch);
        options.optimize = setting.optimize;
        options.max_registers = setting.max_registers;
        options.debugging.force_spills = setting.force_spills;
        options.debugging.force_calls = setting.force_calls;
        options.verify = true;
        options.threads = Some(NonZeroUsize::MIN);
        warpsmith::compile(ptx, &options)
    });
    match compiled {
        Ok(Ok(output)) => Ok(output.cubin),
        Ok(Err(error)) => Err(Failure { stage: Stage::Compile, message: error.to_string() }),
        Err(payload) => {
            let text = payload.downcast_ref::<String>().map(String::as_str);
            let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
            Err(Failure { stage: Stage::Panic, message: format!("panic: {text}") })
        }
    }
}

/// Checks that a kernel left `expected` in its buffer.
pub fn compare(outcome: Outcome, expected: &[u32]) -> Result<(), Failure> {
    let got = outcome?;
    let mut wrong = (0..got.len()).filter(|&index| got[index] != expected[index]);
    let Some(first) = wrong.next() else { return Ok(()) };
    let (count, got, wanted) = (1 + wrong.count(), got[first], expected[first]);
    let message = format!("{count} wrong words; [{first}] is {got:#x}, not {wanted:#x}");
    Err(Failure { stage: Stage::Compare, message })
}

/// Shrinks a program for as long as `run`, which compiles and runs PTX, fails at `stage`.
pub fn reduce(program: Program, stage: Stage, run: impl Fn(&str) -> Outcome) -> Program {
    program.reduce(|ptx| {
        let Ok(expected) = interpret(ptx) else { return false };
        compare(run(ptx), &expected).is_err_and(|failure| failure.stage == stage)
    })
}

/// A kernel with a header that states its launch and its result, as in `tests/kernels`.
pub fn with_header(title: &str, ptx: &str, expected: &[u32]) -> String {
    let list = |words: &[u32]| -> String {
        let row = |row: &[u32]| row.iter().map(|word| format!(" {word:#x}")).collect::<String>();
        words.chunks(8).map(|words| format!("\n//{}", row(words))).collect()
    };
    let (given, writes) = (list(&input()), list(expected));
    format!("// {title}\n// k<<<1,{THREADS}>>>(out) given u32:{given}; writes u32:{writes}\n{ptx}")
}
