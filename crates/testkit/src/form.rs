//! Runs the PTX files that state their own result.

use std::io::Write;

use specimens::written::{DYNAMIC_SHARED_BYTES, Header};

use crate::Report;
use crate::machine::{Bench, Machine, interpreter};

/// The launch and the result that a file states.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Form(Header);

impl Form {
    pub fn parse(ptx: &str) -> Result<Self, String> {
        Header::parse(ptx).map(Self)
    }

    /// Runs `cubin` in the emulator and compares what it wrote.
    pub fn run(&self, cubin: &[u8], trace: Option<&mut dyn Write>) -> Result<Report, String> {
        let mut bench = Bench::new(cubin, emu::Options::default().stack_bytes, trace)?;
        self.run_on(&mut bench)?;
        Ok(bench.report)
    }

    /// Runs `ptx` in the interpreter and compares what it wrote.
    pub fn interpret(&self, ptx: &[u8]) -> Result<(), String> {
        self.run_on(&mut interpreter(ptx)?)
    }

    fn run_on(&self, bench: &mut impl Machine) -> Result<(), String> {
        let Some(threads) = self.0.threads else { return Ok(()) };
        let out = bench.allocate(&self.0.buffer())?;
        bench.launch(&emu::Launch {
            kernel: "k",
            grid: [1; 3],
            block: [threads, 1, 1],
            cluster: None,
            dynamic_shared_bytes: DYNAMIC_SHARED_BYTES,
            args: &[out.to_le_bytes().to_vec()],
        })?;
        let written = bench.memory(out, 4 * self.0.wanted.len())?.as_chunks().0;
        let pairs = written.iter().map(|word| u32::from_le_bytes(*word)).zip(&self.0.wanted);
        let wrong = pairs.enumerate().filter(|&(_, (got, &want))| got != want);
        let wrong: Vec<_> =
            wrong.map(|(i, (got, want))| format!("[{i}] is {got:#x}, not {want:#x}")).collect();
        if wrong.is_empty() {
            return Ok(());
        }
        Err(format!("{} wrong words: {}", wrong.len(), wrong[..wrong.len().min(6)].join("; ")))
    }
}
