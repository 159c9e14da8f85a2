//! Support for warpsmith's tests: finding the oracles, and running cubins against known results.
//!
//! Failures are plain messages, since all that a test does with one is show it.

mod buffer;
mod case;
mod form;
mod oracle;

use std::io::Write;
use std::path::Path;

pub use case::Case;
pub use form::Form;
pub use oracle::{Assembler, cuda_tool, shared_folder};

/// What a run that passed used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// The largest register count among the kernels launched.
    pub registers: u32,
    /// The largest stack among them.
    pub stack_bytes: u32,
    pub warp_instructions: u64,
    pub stall_cycles: u64,
}

/// An emulated device that keeps a [`Report`] of its launches.
struct Bench<'a> {
    device: emu::Device,
    trace: Option<&'a mut dyn Write>,
    report: Report,
}

impl<'a> Bench<'a> {
    fn new(
        cubin: &[u8],
        stack_bytes: u32,
        trace: Option<&'a mut dyn Write>,
    ) -> Result<Self, String> {
        let options = emu::Options { stack_bytes, ..emu::Options::default() };
        let device = emu::Device::load(cubin, options).map_err(|error| error.to_string())?;
        Ok(Self { device, trace, report: Report::default() })
    }

    fn launch(&mut self, launch: &emu::Launch<'_>) -> Result<(), String> {
        let trace = self.trace.as_mut().map(|trace| trace as &mut dyn Write);
        let stats = self.device.launch(launch, trace).map_err(|error| error.to_string())?;
        self.report.warp_instructions += stats.warp_instructions;
        self.report.stall_cycles += stats.stall_cycles;
        for kernel in self.device.module().kernels.iter().filter(|k| k.name == launch.kernel) {
            self.report.registers = self.report.registers.max(kernel.registers);
            self.report.stack_bytes = self.report.stack_bytes.max(kernel.stack_bytes);
        }
        Ok(())
    }

    fn memory(&mut self, address: u64, size: usize) -> Result<&mut [u8], String> {
        self.device.memory(address, size).map_err(|error| error.to_string())
    }
}

fn read_file(path: &Path) -> Result<Vec<u8>, String> {
    std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
}
