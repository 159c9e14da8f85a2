//! The driver's functions. Each leaves garbage in every register that it may overwrite.

use sass::sm90::abi;
use services::{Caller, Failure, Service};

use super::{Flow, Step};
use crate::error::{Result, fail};
use crate::memory::{Place, garbage_bytes};
use crate::registers::{Register, garbage, lanes_of};
use crate::shared::Access;

struct Lane<'s, 'a> {
    step: &'s mut Step<'a>,
    lane: usize,
}

impl Caller for Lane<'_, '_> {
    fn byte(&mut self, address: u64) -> std::result::Result<u8, String> {
        let bytes = self.step.bytes(self.lane, Place::of_generic(address), 1, Access::Read);
        bytes.map(|bytes| bytes[0]).map_err(|error| error.message)
    }

    fn allocate(&mut self, size: u64, align: u32) -> std::result::Result<u64, String> {
        Ok(self.step.global.allocate(garbage_bytes(size as usize), align.into()))
    }

    fn release(&mut self, address: u64) {
        self.step.global.release(address);
    }
}

impl Step<'_> {
    pub(super) fn service(&mut self) -> Result<Flow> {
        let name = self.grid.program.routine_name(self.pc);
        let Some(service) = Service::named(name) else {
            fail!(Unsupported, "the driver's function '{name}' is not modelled");
        };
        let first = usize::from(abi::FIRST_ARGUMENT);
        let chip = self.grid.program.chip;
        let end = match chip.platform().has_gentle_driver_calls {
            true => abi::FIRST_ARGUMENT + abi::ARGUMENT_WORDS,
            false => (self.warp.register_limit - abi::RESERVED_REGISTERS) as u8,
        };
        let scratch = (0..end)
            .filter(|&register| register != abi::STACK_REGISTER && !abi::is_preserved(register));
        for lane in lanes_of(self.lanes()) {
            let word = |at: usize| u64::from(self.warp.registers.general[first + at][lane]);
            let arguments = [0, 2, 4, 6].map(|at| word(at + 1) << 32 | word(at));
            let mut services = std::mem::take(&mut self.global.services);
            let outcome = services.call(service, arguments, &mut Lane { step: self, lane });
            self.global.services = services;
            let result = match outcome {
                Ok(result) => result,
                Err(Failure::Assertion(message)) => fail!(Trap, "lane {lane}: {message}"),
                Err(Failure::Memory(message)) => fail!(Memory, "{message}"),
            };
            let general = &mut self.warp.registers.general;
            for register in scratch.clone().map(usize::from) {
                general[register][lane] = garbage(register << 5 | lane);
            }
            general[first][lane] = result as u32;
            if service == Service::Malloc {
                general[first + 1][lane] = (result >> 32) as u32;
            }
        }
        let (lanes, files) = (self.lanes(), &mut self.warp.registers);
        files.predicates[..abi::PREDICATES.into()].iter_mut().for_each(|mask| *mask ^= lanes);
        let preserved = if chip.is_before_hopper() {
            abi::UNIFORM_REGISTERS
        } else {
            abi::FIRST_PRESERVED_UNIFORM
        };
        (0..preserved.into()).for_each(|at| files.uniform[at] = garbage(at));
        for lane in lanes_of(lanes) {
            let scratch = &mut self.warp.barriers[..abi::FIRST_PRESERVED_BARRIER.into()];
            scratch.iter_mut().for_each(|members| members[lane] = u32::MAX);
        }
        for register in scratch.map(Register::General) {
            self.accesses.reads.insert(register);
            self.accesses.writes.insert(register);
        }
        self.jump()
    }
}
