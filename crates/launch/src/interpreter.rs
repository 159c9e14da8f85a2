//! The PTX interpreter as a [`Machine`], and running one plan on it with several sets of choices.

use std::time::Duration;

use interp::Choices;

use crate::machine::message;
use crate::{Launch, Machine, Outcome, Plan, Result, execute};

/// Another order of threads may spin for longer, but not by more than this.
const SLOWDOWN: u64 = 8;
const SPARE_INSTRUCTIONS: u64 = 1 << 20;

/// The interpreter with a module loaded.
pub struct Interpreter<'s> {
    device: interp::Device<'s>,
    /// The most instructions that a launch has run.
    longest: u64,
}

impl<'s> Interpreter<'s> {
    /// The limit counts the instructions of all the threads of a launch.
    pub fn load(ptx: &'s [u8], instruction_limit: u64) -> Result<Self> {
        let options = interp::Options { instruction_limit, ..interp::Options::default() };
        Ok(Self { device: interp::Device::load(ptx, options).map_err(message)?, longest: 0 })
    }
}

impl Machine for Interpreter<'_> {
    fn allocate(&mut self, bytes: &[u8]) -> Result<u64> {
        self.device.allocate(bytes).map_err(message)
    }

    fn variable(&self, name: &str) -> Option<(u64, usize)> {
        self.device.variable(name)
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result {
        self.device.memory(address, bytes.len()).map_err(message)?.copy_from_slice(bytes);
        Ok(())
    }

    fn read(&mut self, address: u64, size: usize) -> Result<Vec<u8>> {
        Ok(self.device.memory(address, size).map_err(message)?.to_vec())
    }

    fn launch(&mut self, launch: &Launch<'_>) -> Result<Option<Duration>> {
        let Launch { kernel, grid, block, cluster, dynamic_shared_bytes, args } = *launch;
        let launch = interp::Launch { kernel, grid, block, cluster, dynamic_shared_bytes, args };
        self.longest = self.longest.max(self.device.launch(&launch).map_err(message)?);
        Ok(None)
    }

    fn take_output(&mut self) -> Vec<u8> {
        self.device.take_output()
    }
}

/// Runs a plan on the interpreter, first plainly and then with other choices.
pub struct Interpretation<'a> {
    ptx: &'a [u8],
    plan: &'a Plan,
    instruction_limit: u64,
    reorder_blocks: bool,
}

impl<'a> Interpretation<'a> {
    pub fn new(ptx: &'a [u8], plan: &'a Plan, instruction_limit: u64) -> Self {
        Self { ptx, plan, instruction_limit, reorder_blocks: true }
    }

    /// Runs with the choices of that number, 0 being the plain reading.
    pub fn run(&mut self, number: u32) -> Result<Outcome> {
        let mut machine = Interpreter::load(self.ptx, self.instruction_limit)?;
        machine.device.choose(Choices { number, reorder_blocks: self.reorder_blocks });
        let outcome = execute(self.plan, &mut machine);
        if number == 0 {
            self.instruction_limit = SLOWDOWN * machine.longest + SPARE_INSTRUCTIONS;
        } else if outcome.is_err() && self.reorder_blocks {
            // Some kernels wait for earlier blocks, and rely on GPUs starting those first.
            self.reorder_blocks = false;
            return self.run(number);
        } else if let Err(error) = outcome {
            return Err(format!("with other choices for what PTX leaves open: {error}"));
        }
        outcome
    }
}
