//! Where cubins run: on a GPU, or in the emulator.

use clap::ArgMatches;
use gpu::Gpu;
use launch::{OnGpu, Outcome, Plan, execute};

use super::options;

const SM: u16 = 90;
/// For kernels that recurse, whose need no assembler knows.
const STACK_BYTES: u32 = 8192;

/// A machine that runs cubins.
pub struct Runner {
    /// How to name it after "ran".
    pub place: String,
    /// Whether it is a GPU that warpsmith does not compile for. Its context is then current.
    pub is_foreign: bool,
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

impl Runner {
    pub fn choose(matches: &ArgMatches) -> Result<Self, String> {
        let wanted = matches.get_one::<String>("on").map(String::as_str);
        let kind = Kind::Emulator { instruction_limit: options::limit(matches) };
        if wanted == Some("emulator") {
            return Ok(Self { place: "in the emulator".to_owned(), is_foreign: false, kind });
        }
        let gpus = gpu::architectures().unwrap_or_default();
        let foreign = gpus.first().filter(|_| !gpus.contains(&SM.into())).map(|&sm| sm as u16);
        let allows_jit = matches.try_get_one::<bool>("driver-jit").ok().flatten();
        let sm = foreign.filter(|_| allows_jit == Some(&true)).unwrap_or(SM);
        let advice =
            if foreign.is_some() && allows_jit == Some(&false) { "; see --driver-jit" } else { "" };
        match open_gpu(sm).map_err(|why| why + advice) {
            Ok(gpu) => Ok(Self {
                place: format!("on the GPU ({})", gpu.name()),
                is_foreign: foreign.is_some(),
                kind: Kind::Gpu(sm, Some(gpu)),
            }),
            Err(why) if wanted.is_some() => Err(format!("there is no GPU to run on: {why}")),
            Err(why) => Ok(Self {
                place: format!("in the emulator (no GPU: {why})"),
                is_foreign: false,
                kind,
            }),
        }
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
