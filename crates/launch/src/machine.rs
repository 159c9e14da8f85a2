//! What the GPU, the emulator and the interpreter have in common, and running a plan on one.

use std::time::Duration;

use emu::TensorMap;

use crate::{Argument, Launch, Plan, Result};

/// Something that has a module loaded and can run its kernels.
pub trait Machine {
    /// Makes a buffer holding `bytes`, and gives its address.
    fn allocate(&mut self, bytes: &[u8]) -> Result<u64>;
    /// The address and size of one of the module's variables.
    fn variable(&self, name: &str) -> Option<(u64, usize)>;
    fn write(&mut self, address: u64, bytes: &[u8]) -> Result;
    fn read(&mut self, address: u64, size: usize) -> Result<Vec<u8>>;
    /// The bytes of a tensor map for this machine.
    fn tensor_map(&self, map: &TensorMap) -> Result<Vec<u8>> {
        Ok(map.encode())
    }
    /// Runs a kernel to its end. Only a GPU gives a time.
    fn launch(&mut self, launch: &Launch<'_>) -> Result<Option<Duration>>;
    /// What the kernels have printed. On a GPU, the driver writes that to standard output itself.
    fn take_output(&mut self) -> Vec<u8> {
        Vec::new()
    }
}

/// What a plan left behind.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// Of each buffer.
    pub contents: Vec<Vec<u8>>,
    pub addresses: Vec<u64>,
    /// Of each launch.
    pub times: Vec<Option<Duration>>,
    pub printed: Vec<u8>,
}

/// Places the buffers, runs the launches in order, and reads the buffers back.
pub fn execute(plan: &Plan, machine: &mut dyn Machine) -> Result<Outcome> {
    let mut outcome = Outcome::default();
    for buffer in &plan.buffers {
        let (name, given) = (&buffer.name, buffer.initial.len());
        outcome.addresses.push(match buffer.symbol.then(|| machine.variable(name)) {
            None => machine.allocate(&buffer.initial)?,
            Some(Some((address, size))) if size == given => {
                machine.write(address, &buffer.initial)?;
                address
            }
            Some(Some((_, size))) => {
                return Err(format!("the variable {name} has {size} bytes, not {given}"));
            }
            Some(None) => return Err(format!("the module has no variable {name}")),
        });
    }
    for call in &plan.calls {
        let bytes = |arg: &Argument| arg.bytes(&outcome.addresses, &|map| machine.tensor_map(map));
        let args = call.args.iter().map(bytes).collect::<Result<Vec<_>>>()?;
        outcome.times.push(machine.launch(&Launch {
            kernel: &call.kernel,
            grid: call.grid,
            block: call.block,
            cluster: call.cluster,
            dynamic_shared_bytes: call.dynamic_shared_bytes,
            args: &args,
        })?);
    }
    for (buffer, &address) in plan.buffers.iter().zip(&outcome.addresses) {
        outcome.contents.push(machine.read(address, buffer.initial.len())?);
    }
    outcome.printed = machine.take_output();
    Ok(outcome)
}

impl Machine for emu::Device {
    fn allocate(&mut self, bytes: &[u8]) -> Result<u64> {
        Ok(self.allocate(bytes))
    }

    fn variable(&self, name: &str) -> Option<(u64, usize)> {
        self.variable(name)
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result {
        self.memory(address, bytes.len()).map_err(message)?.copy_from_slice(bytes);
        Ok(())
    }

    fn read(&mut self, address: u64, size: usize) -> Result<Vec<u8>> {
        Ok(self.memory(address, size).map_err(message)?.to_vec())
    }

    fn launch(&mut self, launch: &Launch<'_>) -> Result<Option<Duration>> {
        self.launch(launch, None).map(|_| None).map_err(message)
    }

    fn take_output(&mut self) -> Vec<u8> {
        self.take_output()
    }
}

/// A module on a GPU, with the memory that was allocated for it.
pub struct OnGpu<'gpu> {
    gpu: &'gpu gpu::Gpu,
    module: gpu::Module<'gpu>,
    allocations: Vec<gpu::Memory<'gpu>>,
}

impl<'gpu> OnGpu<'gpu> {
    pub fn load(gpu: &'gpu gpu::Gpu, cubin: &[u8]) -> Result<Self> {
        let module = gpu::Module::load(gpu, cubin).map_err(message)?;
        Ok(Self { gpu, module, allocations: Vec::new() })
    }
}

impl Machine for OnGpu<'_> {
    fn allocate(&mut self, bytes: &[u8]) -> Result<u64> {
        let memory = self.gpu.allocate(bytes).map_err(message)?;
        let address = memory.address();
        self.allocations.push(memory);
        Ok(address)
    }

    fn variable(&self, name: &str) -> Option<(u64, usize)> {
        self.module.variable(name)
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result {
        self.gpu.write(address, bytes).map_err(message)
    }

    fn read(&mut self, address: u64, size: usize) -> Result<Vec<u8>> {
        self.gpu.read(address, size).map_err(message)
    }

    fn tensor_map(&self, map: &TensorMap) -> Result<Vec<u8>> {
        self.gpu.tensor_map(map).map_err(message)
    }

    fn launch(&mut self, launch: &Launch<'_>) -> Result<Option<Duration>> {
        let Launch { kernel, grid, block, cluster, dynamic_shared_bytes, args } = *launch;
        let launch = gpu::Launch { kernel, grid, block, cluster, dynamic_shared_bytes, args };
        self.module.launch(&launch).map(Some).map_err(message)
    }
}

pub(crate) fn message(error: impl std::error::Error) -> String {
    error.to_string()
}
