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
    kind: Kind,
}

enum Kind {
    /// A fault ruins a context, so there is none between a fault and the next run.
    Gpu(Option<Gpu>),
    Emulator {
        instruction_limit: u64,
    },
}

fn open_gpu() -> Result<Gpu, String> {
    let gpu = Gpu::open(SM).and_then(|gpu| gpu.set_stack_bytes(STACK_BYTES).map(|()| gpu));
    gpu.map_err(|error| error.to_string())
}

impl Runner {
    pub fn choose(matches: &ArgMatches) -> Result<Self, String> {
        let wanted = matches.get_one::<String>("on").map(String::as_str);
        let kind = Kind::Emulator { instruction_limit: options::limit(matches) };
        if wanted == Some("emulator") {
            return Ok(Self { place: "in the emulator".to_owned(), kind });
        }
        match open_gpu() {
            Ok(gpu) => Ok(Self {
                place: format!("on the GPU ({})", gpu.name()),
                kind: Kind::Gpu(Some(gpu)),
            }),
            Err(why) if wanted.is_some() => Err(format!("there is no GPU to run on: {why}")),
            Err(why) => Ok(Self { place: format!("in the emulator (no GPU: {why})"), kind }),
        }
    }

    pub fn is_gpu(&self) -> bool {
        matches!(self.kind, Kind::Gpu(_))
    }

    /// Runs a plan on a freshly loaded module. The inner error is the cubin's fault.
    pub fn run(&mut self, cubin: &[u8], plan: &Plan) -> Result<Result<Outcome, String>, String> {
        Ok(match self.kind {
            Kind::Gpu(ref mut idle) => {
                let gpu = idle.take().map_or_else(open_gpu, Ok)?;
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
