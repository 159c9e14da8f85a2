//! The driver's part: loading a module, managing memory, and checking and starting launches.

use ptx::{FuncId, Linkage, Module, Space, Symbol};

use crate::Choices;
use crate::block::{self, Grid, Memory};
use crate::error::{Result, fail, line_at};
use crate::memory::{self, Arena};

const BUFFER_ALIGN: u32 = 256;
const MAX_THREADS: u64 = 1024;
const MAX_CLUSTER_BLOCKS: u64 = 16;
const FIRST_FUNCTION_ADDRESS: u64 = 0x1000_0000;

/// How a [`Device`] behaves.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// A launch fails after this many instructions, summed over its threads.
    pub instruction_limit: u64,
    /// Makes it an error to read a register, or shared or local memory, that was never written.
    /// Compilers emit such reads where the value does not matter, so it is off by default.
    pub refuse_unwritten: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { instruction_limit: 500_000_000, refuse_unwritten: false }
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

/// An abstract GPU with one module loaded.
pub struct Device<'s> {
    module: Module<'s>,
    options: Options,
    choices: Choices,
    global: Arena,
    constant: Arena,
    /// The address of each variable in its own space. Shared ones are placed at each launch.
    variables: Vec<u64>,
    launches: u64,
    services: services::Services,
}

pub(crate) fn function_address(id: FuncId) -> u64 {
    FIRST_FUNCTION_ADDRESS + u64::from(id.0)
}

pub(crate) fn function_at(module: &Module<'_>, address: u64) -> Option<FuncId> {
    let index = address.checked_sub(FIRST_FUNCTION_ADDRESS)?;
    (index < module.functions.len() as u64).then_some(FuncId(index as u32))
}

impl<'s> Device<'s> {
    /// Parses and loads a PTX module.
    pub fn load(source: &'s [u8], options: Options) -> Result<Self> {
        let module = match ptx::parse(source) {
            Ok(module) => module,
            Err(diagnostics) => {
                let mut errors = diagnostics.iter().filter(|d| d.severity > ptx::Severity::Warning);
                let Some(error) = errors.next() else { fail!(Launch, "the PTX is invalid") };
                let line = line_at(source, error.span.unwrap_or_default().start);
                fail!(Launch, "line {line}: {}", error.message);
            }
        };
        let [global, constant] = [Space::Global, Space::Const].map(|s| Arena::new(s, false));
        let variables = vec![0; module.variables.len()];
        let (choices, services) = Default::default();
        let mut device =
            Self { module, options, choices, global, constant, variables, launches: 0, services };
        device.place_variables()?;
        Ok(device)
    }

    fn place_variables(&mut self) -> Result {
        let Self { module, global, constant, variables, .. } = self;
        for (variable, address) in module.variables.iter().zip(&mut *variables) {
            *address = match variable.space {
                Space::Global => {
                    global.allocate(variable.size, variable.align.max(BUFFER_ALIGN))?
                }
                Space::Const => constant.allocate(variable.size, variable.align)?,
                _ => continue,
            };
        }
        for (variable, &address) in module.variables.iter().zip(&*variables) {
            let bytes = match variable.space {
                Space::Global => global.write(address, variable.size as usize)?,
                Space::Const => constant.write(address, variable.size as usize)?,
                _ => continue,
            };
            bytes.fill(0);
            let Some(initializer) = &variable.initializer else { continue };
            bytes[..initializer.bytes.len()].copy_from_slice(&initializer.bytes);
            for relocation in &initializer.relocations {
                let target = match relocation.symbol {
                    Symbol::Function(id) => function_address(id),
                    Symbol::Variable(id) if relocation.generic => {
                        memory::to_generic(module[id].space, variables[id.index()])
                    }
                    Symbol::Variable(id) => variables[id.index()],
                };
                let value = target.wrapping_add_signed(relocation.addend).to_le_bytes();
                let (first, size) = (relocation.byte.unwrap_or(0).into(), relocation.size.into());
                bytes[relocation.offset as usize..][..size]
                    .copy_from_slice(&value[first..][..size]);
            }
        }
        Ok(())
    }

    /// Sets how later launches answer what PTX leaves open.
    pub fn choose(&mut self, choices: Choices) {
        self.choices = choices;
    }

    /// What the kernels have printed since this was last asked.
    pub fn take_output(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.services.output)
    }

    /// Makes a buffer holding `bytes`, and returns its address, a multiple of 256.
    pub fn allocate(&mut self, bytes: &[u8]) -> Result<u64> {
        let address = self.global.allocate(bytes.len() as u64, BUFFER_ALIGN)?;
        self.global.write(address, bytes.len())?.copy_from_slice(bytes);
        Ok(address)
    }

    /// Device memory, to read or to write.
    pub fn memory(&mut self, address: u64, size: usize) -> Result<&mut [u8]> {
        match memory::from_generic(address) {
            (Space::Const, address) => self.constant.write(address, size),
            _ => self.global.write(address, size),
        }
    }

    /// The address and size of a module's variable, as `cuModuleGetGlobal` gives them.
    pub fn variable(&self, name: &str) -> Option<(u64, usize)> {
        let mut variables = self.module.variables.iter().zip(&self.variables);
        let (variable, &address) =
            variables.find(|(v, _)| v.name == name && v.space != Space::Shared)?;
        Some((memory::to_generic(variable.space, address), variable.size as usize))
    }

    /// Runs a kernel to its end, and returns how many instructions its threads executed.
    pub fn launch(&mut self, launch: &Launch<'_>) -> Result<u64> {
        let Some(id) = self.module.kernels().find(|&id| self.module[id].name == launch.kernel)
        else {
            fail!(Launch, "the module has no kernel '{}'", launch.kernel);
        };
        let shared = self.place_shared(launch.dynamic_shared_bytes)?;
        let kernel = &self.module[id];
        let ptx::Directives { reqnctapercluster, blocksareclusters, .. } = kernel.directives;
        let unit = reqnctapercluster.filter(|_| blocksareclusters).unwrap_or([1; 3]);
        let grid = [0, 1, 2].map(|axis| launch.grid[axis].saturating_mul(unit[axis]));
        let launch = &Launch { grid, ..launch.clone() };
        check(kernel, launch)?;
        let (mut params, mut param_addresses) = (Arena::new(Space::Param, false), Vec::new());
        for (param, bytes) in kernel.locals.iter().zip(launch.args) {
            let address = params.allocate(param.size, param.align.max(16))?;
            params.write(address, bytes.len())?.copy_from_slice(bytes);
            param_addresses.push(address);
        }
        self.launches += 1;
        let grid = Grid {
            module: &self.module,
            kernel,
            launch,
            cluster: launch.cluster.or(kernel.directives.reqnctapercluster),
            options: self.options,
            choices: self.choices,
            variables: &self.variables,
            param_addresses: &param_addresses,
            id: self.launches,
        };
        let (global, constant) = (&mut self.global, &self.constant);
        let (shared, services) = (vec![shared], &mut self.services);
        block::run_grid(&grid, &mut Memory { global, constant, params, shared, services })
    }

    fn place_shared(&mut self, dynamic_bytes: u32) -> Result<Arena> {
        let mut shared = Arena::new(Space::Shared, self.options.refuse_unwritten);
        let dynamic = shared.allocate(dynamic_bytes.into(), 1024)?;
        for (variable, address) in self.module.variables.iter().zip(&mut self.variables) {
            *address = match (variable.space, variable.linkage) {
                (Space::Shared, Linkage::Extern) => dynamic,
                (Space::Shared, _) => shared.allocate(variable.size, variable.align)?,
                _ => continue,
            };
        }
        Ok(shared)
    }
}

/// Refuses what the driver would refuse.
fn check(kernel: &ptx::Function<'_>, launch: &Launch<'_>) -> Result {
    let ptx::Function { name, directives, .. } = kernel;
    let volume = |shape: [u32; 3]| shape.iter().fold(1u64, |v, &n| v.saturating_mul(n.into()));
    let (block, most) = (launch.block, directives.maxntid.map_or(MAX_THREADS, volume));
    if !(1..=most.min(MAX_THREADS)).contains(&volume(block))
        || directives.reqntid.is_some_and(|required| required != block)
    {
        fail!(Launch, "'{name}' cannot run in blocks of {block:?} threads");
    }
    if launch.grid.contains(&0) || launch.grid[1].max(launch.grid[2]) > 0xffff {
        fail!(Launch, "there can be no grid of {:?} blocks", launch.grid);
    }
    if let Some(shape) = launch.cluster.or(directives.reqnctapercluster)
        && (volume(shape) > MAX_CLUSTER_BLOCKS
            || directives.reqnctapercluster.is_some_and(|required| required != shape)
            || (0..3).any(|axis| !launch.grid[axis].is_multiple_of(shape[axis])))
    {
        fail!(Launch, "'{name}' cannot run {:?} blocks in clusters of {shape:?}", launch.grid);
    }
    let params = kernel.locals.iter().take(kernel.params.len());
    let wanted: Vec<u64> = params.map(|param| param.size).collect();
    let given: Vec<u64> = launch.args.iter().map(|bytes| bytes.len() as u64).collect();
    if wanted != given {
        fail!(Launch, "'{name}' takes parameters of {wanted:?} bytes, but was given {given:?}");
    }
    Ok(())
}
