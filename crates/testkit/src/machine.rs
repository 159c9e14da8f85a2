//! The two things that run a kernel on the CPU: the emulator for cubins, the interpreter for PTX.

use std::io::Write;

use crate::Report;

/// A device with a module loaded.
pub trait Machine {
    fn allocate(&mut self, bytes: &[u8]) -> Result<u64, String>;
    fn variable(&self, name: &str) -> Option<(u64, usize)>;
    fn launch(&mut self, launch: &emu::Launch<'_>) -> Result<(), String>;
    fn memory(&mut self, address: u64, size: usize) -> Result<&mut [u8], String>;
}

/// An emulated device that keeps a [`Report`] of its launches.
pub struct Bench<'a> {
    device: emu::Device,
    trace: Option<&'a mut dyn Write>,
    pub report: Report,
}

impl<'a> Bench<'a> {
    pub fn new(
        cubin: &[u8],
        stack_bytes: u32,
        trace: Option<&'a mut dyn Write>,
    ) -> Result<Self, String> {
        let options = emu::Options { stack_bytes, ..emu::Options::default() };
        let device = emu::Device::load(cubin, options).map_err(|error| error.to_string())?;
        Ok(Self { device, trace, report: Report::default() })
    }
}

impl Machine for Bench<'_> {
    fn allocate(&mut self, bytes: &[u8]) -> Result<u64, String> {
        Ok(self.device.allocate(bytes))
    }

    fn variable(&self, name: &str) -> Option<(u64, usize)> {
        self.device.variable(name)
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

pub fn interpreter(ptx: &[u8]) -> Result<impl Machine, String> {
    interp::Device::load(ptx, interp::Options::default()).map_err(|error| error.to_string())
}

impl Machine for interp::Device<'_> {
    fn allocate(&mut self, bytes: &[u8]) -> Result<u64, String> {
        self.allocate(bytes).map_err(|error| error.to_string())
    }

    fn variable(&self, name: &str) -> Option<(u64, usize)> {
        self.variable(name)
    }

    fn launch(&mut self, launch: &emu::Launch<'_>) -> Result<(), String> {
        let emu::Launch { kernel, grid, block, cluster, dynamic_shared_bytes, args } = *launch;
        let launch = interp::Launch { kernel, grid, block, cluster, dynamic_shared_bytes, args };
        self.launch(&launch).map(drop).map_err(|error| error.to_string())
    }

    fn memory(&mut self, address: u64, size: usize) -> Result<&mut [u8], String> {
        self.memory(address, size).map_err(|error| error.to_string())
    }
}
