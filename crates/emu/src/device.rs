//! The driver's part: loading a module, managing memory, and checking and starting launches.

use std::io::Write;
use std::sync::Arc;

use cubin::{Kernel, Module, Space, Symbol};
use sass::Chip;
use sass::sm90::abi::{self, before_hopper};

use crate::block::{self, Grid};
use crate::error::{Result, fail};
use crate::memory::{self, GlobalMemory};
use crate::program::Program;

const BUFFER_ALIGN: u64 = 256;
const MAX_VARIABLE_BYTES: u64 = 1 << 32;
const MAX_STACK_BYTES: u32 = 512 * 1024;
const MAX_CLUSTER_BLOCKS: u64 = 16;
const MULTIPROCESSORS: u32 = 132;

/// How a [`Device`] behaves.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// A launch fails after this many warp instructions.
    pub instruction_limit: u64,
    /// The least stack that a thread gets, as `cuCtxSetLimit` sets it.
    pub stack_bytes: u32,
    /// Units in the last place added to each inexact `MUFU` result. A routine that refines such a
    /// result should give the same answers at -1, 0 and 1.
    pub mufu_error: i32,
    /// For tests of a compiler: texture and surface instructions are no error, but give hashes of
    /// their operands, and writes add theirs to the buffer that the first parameter points to.
    pub hashes_textures: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            instruction_limit: 20_000_000,
            stack_bytes: 1024,
            mufu_error: 0,
            hashes_textures: false,
        }
    }
}

/// The arguments of `cuLaunchKernelEx`.
#[derive(Clone, Debug)]
pub struct Launch<'a> {
    pub kernel: &'a str,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// The blocks in a cluster, if the launch and not the kernel says so.
    pub cluster: Option<[u32; 3]>,
    pub dynamic_shared_bytes: u32,
    /// The bytes of each parameter.
    pub args: &'a [Vec<u8>],
}

/// What a launch did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    /// Instructions issued, each counted once for a warp or for a diverged part of one.
    pub warp_instructions: u64,
    /// The sum of their stall counts.
    pub stall_cycles: u64,
}

/// An emulated GPU with one module loaded.
pub struct Device {
    module: Module,
    program: Arc<Program>,
    options: Options,
    memory: GlobalMemory,
    /// The generic address of each variable.
    variables: Vec<u64>,
    /// Banks 0 and 3 have generic addresses too, so they live in global memory.
    driver_bank: u64,
    user_bank: u64,
    launches: u64,
}

impl Device {
    /// Loads a cubin.
    pub fn load(cubin: &[u8], options: Options) -> Result<Self> {
        let module = match cubin::read(cubin) {
            Ok(module) => module,
            Err(error) => fail!(Launch, "{error}"),
        };
        let mut memory = GlobalMemory::default();
        let ends = module.variables.iter().map(|variable| match variable.space {
            Space::Const { offset } => (u64::from(offset) + variable.size).next_multiple_of(16),
            Space::Global | Space::Shared => 0,
        });
        let bank_align = abi::BANK_BYTES.into();
        let user_bank = memory.allocate(vec![0; ends.max().unwrap_or(0) as usize], bank_align);
        let driver_bank = memory.allocate(vec![0; abi::BANK_BYTES as usize], bank_align);
        let mut variables = Vec::new();
        for variable in &module.variables {
            if variable.size > MAX_VARIABLE_BYTES {
                fail!(Unsupported, "variable '{}' is larger than 4 GiB", variable.name);
            }
            let align = BUFFER_ALIGN.max(variable.align.into());
            variables.push(match variable.space {
                Space::Const { offset } => user_bank + u64::from(offset),
                Space::Global | Space::Shared => {
                    memory.allocate(vec![0; variable.size as usize], align)
                }
            });
        }
        let program = Arc::new(Program::new(&module, &variables)?);
        let mut device = Self {
            module,
            program,
            options,
            memory,
            variables,
            driver_bank,
            user_bank,
            launches: 0,
        };
        device.initialise_variables()?;
        Ok(device)
    }

    fn initialise_variables(&mut self) -> Result {
        for (variable, &address) in self.module.variables.iter().zip(&self.variables) {
            self.memory.bytes(address, variable.init.len())?.copy_from_slice(&variable.init);
            for relocation in &variable.relocations {
                let space = match relocation.target {
                    Symbol::Variable(index) => self.module.variables[index].space,
                    _ => Space::Global,
                };
                let target = match space {
                    Space::Const { offset } if !relocation.generic => offset.into(),
                    _ => self.address_of(relocation.target),
                };
                let value = target.wrapping_add_signed(relocation.addend).to_le_bytes();
                self.memory.bytes(address + relocation.offset, 8)?.copy_from_slice(&value);
            }
        }
        Ok(())
    }

    fn address_of(&self, symbol: Symbol) -> u64 {
        self.program.address_of(&self.module, &self.variables, symbol)
    }

    /// What the kernels have printed since this was last asked.
    pub fn take_output(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.memory.services.output)
    }

    pub fn module(&self) -> &Module {
        &self.module
    }

    /// Makes a buffer holding `bytes`, and returns its address, a multiple of 256.
    pub fn allocate(&mut self, bytes: &[u8]) -> u64 {
        self.memory.allocate(bytes.to_vec(), BUFFER_ALIGN)
    }

    /// Device memory, to read or to write.
    pub fn memory(&mut self, address: u64, size: usize) -> Result<&mut [u8]> {
        self.memory.bytes(address, size)
    }

    /// The address and size of a module's variable, as `cuModuleGetGlobal` gives them.
    pub fn variable(&self, name: &str) -> Option<(u64, usize)> {
        let index = self.module.variables.iter().position(|variable| variable.name == name)?;
        Some((self.variables[index], self.module.variables[index].size as usize))
    }

    /// Runs a kernel to its end. `trace` gets a line for each instruction, with its results.
    pub fn launch(&mut self, launch: &Launch<'_>, trace: Option<&mut dyn Write>) -> Result<Stats> {
        let Some(index) = self.module.kernels.iter().position(|k| k.name == launch.kernel) else {
            fail!(Launch, "the module has no kernel '{}'", launch.kernel);
        };
        let kernel = &self.module.kernels[index];
        let unit = kernel.cluster_shape.filter(|_| kernel.blocks_are_clusters).unwrap_or([1; 3]);
        let grid = [0, 1, 2].map(|axis| launch.grid[axis].saturating_mul(unit[axis]));
        let launch = &Launch { grid, ..launch.clone() };
        check(self.program.chip, kernel, launch)?;
        let is_older = self.program.chip.is_before_hopper();
        if is_older && launch.cluster.is_some() {
            fail!(Launch, "{} has no clusters", self.program.chip);
        }
        self.launches += 1;
        let driver_bank = self.driver_bank_contents(kernel, launch);
        self.memory.bytes(self.driver_bank, driver_bank.len())?.copy_from_slice(&driver_bank);
        let user_bank = self.memory.buffer(self.user_bank).to_vec();
        let addresses = self.module.address_table.iter().map(|&symbol| self.address_of(symbol));
        let addresses: Vec<u8> = addresses.flat_map(u64::to_le_bytes).collect();
        // ptxas declares the largest possible stack when recursion leaves the size unknown.
        let declared_stack = if kernel.stack_bytes == u32::MAX { 0 } else { kernel.stack_bytes };
        let grid = Grid {
            program: &self.program,
            entry: self.program.entry(index),
            kernel,
            launch,
            cluster: launch.cluster.or(kernel.cluster_shape),
            options: self.options,
            banks: [&driver_bank, &[], &kernel.constants, &user_bank, &addresses],
            shared_bytes: kernel.shared_bytes + launch.dynamic_shared_bytes,
            stack_bytes: declared_stack.max(self.options.stack_bytes).min(MAX_STACK_BYTES),
        };
        block::run_grid(&grid, &mut self.memory, trace)
    }

    fn driver_bank_contents(&self, kernel: &Kernel, launch: &Launch<'_>) -> Vec<u8> {
        let chip = self.program.chip;
        let (platform, base) =
            (chip.platform(), self.module.target.param_base(kernel.param_bytes()));
        let base = usize::from(base);
        let mut bank = memory::garbage_bytes(base + kernel.param_bytes() as usize);
        let mut put = |offset: u16, words: &[u32]| {
            let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
            bank[offset.into()..][..bytes.len()].copy_from_slice(&bytes);
        };
        let pair = |value: u64| [value as u32, (value >> 32) as u32];
        put(abi::NTID, &launch.block);
        put(abi::NCTAID, &launch.grid);
        put(abi::LOCAL_BASE, &pair(memory::LOCAL_WINDOW));
        put(abi::STACK_POINTER, &[memory::STACK_TOP]);
        put(abi::DYNAMIC_SHARED_SIZE, &[launch.dynamic_shared_bytes]);
        put(abi::GRID_ID, &pair(self.launches));
        put(abi::NSMID, &[MULTIPROCESSORS]);
        put(abi::RESERVED_SHARED_SIZE, &[abi::RESERVED_SHARED_BYTES]);
        put(platform.env_registers, &[0; 32]);
        put(platform.constant_base, &pair(self.user_bank));
        put(platform.current_graph_exec, &pair(0));
        platform.global_descriptor.inspect(|&place| put(place, &pair(memory::DESCRIPTOR)));
        if let Some(size) = platform.bank_size {
            put(size, &[base as u32 + kernel.param_bytes()]);
            put(before_hopper::SHARED_BASE, &pair(memory::EARLIER_SHARED_WINDOW));
            put(before_hopper::DRIVER_BANK_BASE, &pair(self.driver_bank));
        } else {
            put(abi::MOST_SHARED_SIZE, &[platform.shared_bytes_per_sm]);
            let explicit = launch.cluster.or(kernel.cluster_shape);
            let cluster = explicit.unwrap_or([1; 3]);
            put(abi::IS_EXPLICIT_CLUSTER, &[explicit.is_some().into()]);
            put(abi::CLUSTER_NCTAID, &cluster);
            put(abi::CLUSTER_RECIPROCALS, &cluster.map(|n| reciprocal_above(n).to_bits()));
            put(abi::NCLUSTERID, &[0, 1, 2].map(|axis| launch.grid[axis] / cluster[axis]));
            put(abi::CLUSTER_NCTARANK, &[cluster.iter().product()]);
            put(abi::PARAMETER_ADDRESS, &pair(self.driver_bank + base as u64));
            let end = self.driver_bank + base as u64 + u64::from(kernel.param_bytes());
            put(abi::PARAMETER_END, &pair(end));
        }
        for (param, bytes) in kernel.params.iter().zip(launch.args) {
            bank[base + param.offset as usize..][..bytes.len()].copy_from_slice(bytes);
        }
        bank
    }
}

/// Rounded up, so that a multiple of `n` times it does not fall short of the quotient.
fn reciprocal_above(n: u32) -> f32 {
    let nearest = 1.0 / n as f32;
    if f64::from(nearest) * f64::from(n) < 1.0 { nearest.next_up() } else { nearest }
}

/// Refuses what the driver would refuse.
fn check(chip: Chip, kernel: &Kernel, launch: &Launch<'_>) -> Result {
    let Kernel { name, registers, .. } = kernel;
    let volume = |shape: [u32; 3]| shape.iter().fold(1u64, |v, &n| v.saturating_mul(n.into()));
    let (block, threads) = (launch.block, volume(launch.block));
    let most = kernel.max_threads.map_or(u64::MAX, volume).min(abi::MAX_THREADS_PER_BLOCK.into());
    if !(1..=most).contains(&threads) || kernel.required_threads.is_some_and(|r| r != block) {
        fail!(Launch, "'{name}' cannot run in blocks of {block:?} threads");
    }
    if launch.grid.contains(&0) || launch.grid[1].max(launch.grid[2]) > 0xffff {
        fail!(Launch, "there can be no grid of {:?} blocks", launch.grid);
    }
    // Each quarter of a multiprocessor has its own registers, so warps count in fours.
    let allotted = u64::from(*registers).next_multiple_of(abi::REGISTER_GRANULE.into());
    let needed = allotted * threads.next_multiple_of(4 * u64::from(abi::WARP_SIZE));
    if *registers > abi::MAX_REGISTERS || needed > abi::REGISTERS_PER_SM.into() {
        fail!(Launch, "'{name}' has too many registers ({registers}) for {threads} threads");
    }
    let shared = u64::from(kernel.shared_bytes) + u64::from(launch.dynamic_shared_bytes);
    if shared > chip.platform().most_shared_bytes().into() {
        fail!(Launch, "'{name}' asks for {shared} bytes of shared memory");
    }
    match launch.cluster.or(kernel.cluster_shape) {
        None if kernel.explicit_cluster => fail!(Launch, "'{name}' must be given a cluster shape"),
        None => {}
        Some(shape) => {
            let most = kernel.max_cluster_rank.map_or(MAX_CLUSTER_BLOCKS, u64::from);
            if volume(shape) > most.min(MAX_CLUSTER_BLOCKS)
                || kernel.cluster_shape.is_some_and(|required| required != shape)
                || (0..3).any(|axis| !launch.grid[axis].is_multiple_of(shape[axis]))
            {
                fail!(
                    Launch,
                    "'{name}' cannot run {:?} blocks in clusters of {shape:?}",
                    launch.grid
                );
            }
        }
    }
    let wanted: Vec<usize> = kernel.params.iter().map(|param| param.size as usize).collect();
    let given: Vec<usize> = launch.args.iter().map(Vec::len).collect();
    if wanted != given {
        fail!(Launch, "'{name}' takes parameters of {wanted:?} bytes, but was given {given:?}");
    }
    Ok(())
}
