//! Where cubins run: on a GPU, or in the emulator.

use clap::ArgMatches;
use gpu::Gpu;
use launch::{OnGpu, Outcome, Plan, execute};
use warpsmith::Arch;

use super::options;

/// For kernels that recurse, whose need no assembler knows.
const STACK_BYTES: u32 = 8192;

/// A machine that runs cubins.
pub struct Runner {
    /// How to name it after "ran".
    pub place: String,
    /// What to compile for. None for a GPU that warpsmith does not compile for, whose context is
    /// then current.
    pub arch: Option<Arch>,
    kind: Kind,
}

enum Kind {
    /// A fault ruins a context, so there is none between a fault and the next run.
    Gpu(u16, Option<Gpu>),
    Emulator {
        instruction_limit: u64,
    },
}

fn open_gpu(sm: u16) -> Result<Gpu, String> {
    let gpu = Gpu::open(sm).and_then(|gpu| gpu.set_stack_bytes(STACK_BYTES).map(|()| gpu));
    gpu.map_err(|error| error.to_string())
}

/// The target with all the instructions of a GPU, if warpsmith compiles for it.
fn target_for(sm: u32) -> Option<Arch> {
    let target = cubin::Target::ALL.into_iter().rfind(|it| u32::from(it.number()) == sm)?;
    Arch::from_name(&target.arch().to_string())
}

/// The number in the name of a target.
pub fn number_of(arch: Arch) -> u32 {
    cubin::Arch::parse(&arch.to_string()).expect("a target has a number").number
}

impl Runner {
    pub fn choose(matches: &ArgMatches) -> Result<Self, String> {
        let wanted = matches.get_one::<String>("on").map(String::as_str);
        let named = matches.get_one::<Arch>("arch").copied();
        let emulator = |place| Self {
            place,
            arch: named.or(Some(Arch::SM_90A)),
            kind: Kind::Emulator { instruction_limit: options::limit(matches) },
        };
        if wanted == Some("emulator") {
            return Ok(emulator("in the emulator".to_owned()));
        }
        let gpus = gpu::architectures().unwrap_or_default();
        let newest = gpus.iter().copied().filter(|&sm| target_for(sm).is_some()).max();
        let ours = named.map(number_of).or(newest);
        let foreign = gpus.first().copied().filter(|_| ours.is_none());
        let allows_jit = matches.try_get_one::<bool>("driver-jit").ok().flatten();
        let sm = ours.or(foreign.filter(|_| allows_jit == Some(&true)));
        let sm = sm.unwrap_or_else(|| number_of(Arch::SM_90A));
        let advice =
            if foreign.is_some() && allows_jit == Some(&false) { "; see --driver-jit" } else { "" };
        match open_gpu(sm as u16).map_err(|why| why + advice) {
            Ok(gpu) => Ok(Self {
                place: format!("on the GPU ({})", gpu.name()),
                arch: named.or_else(|| target_for(sm)),
                kind: Kind::Gpu(sm as u16, Some(gpu)),
            }),
            Err(why) if wanted.is_some() => Err(format!("there is no GPU to run on: {why}")),
            Err(why) => Ok(emulator(format!("in the emulator (no GPU: {why})"))),
        }
    }

    /// The target, for the commands that have no `--driver-jit`.
    pub fn own_arch(&self) -> Arch {
        self.arch.expect("only --driver-jit opens a GPU that warpsmith does not compile for")
    }

    pub fn is_gpu(&self) -> bool {
        matches!(self.kind, Kind::Gpu(..))
    }

    /// Runs a plan on a freshly loaded module. The inner error is the cubin's fault.
    pub fn run(&mut self, cubin: &[u8], plan: &Plan) -> Result<Result<Outcome, String>, String> {
        Ok(match self.kind {
            Kind::Gpu(sm, ref mut idle) => {
                let gpu = idle.take().map_or_else(|| open_gpu(sm), Ok)?;
                let outcome = OnGpu::load(&gpu, cubin).and_then(|mut on| execute(plan, &mut on));
                *idle = outcome.is_ok().then_some(gpu);
                outcome
            }
            Kind::Emulator { instruction_limit } => {
                let options = emu::Options {
                    instruction_limit,
                    stack_bytes: STACK_BYTES,
                    ..Default::default()
                };
                let device = emu::Device::load(cubin, options).map_err(|error| error.to_string());
                device.and_then(|mut device| execute(plan, &mut device))
            }
        })
    }
}
