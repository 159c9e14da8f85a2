//! Calls of the driver's functions.

use ptx::Function;
use services::{Caller, Failure, Service};

use super::Step;
use super::control::{as_param, pass};
use crate::error::{Result, fail};
use crate::memory::{from_generic, little_endian};

impl Caller for Step<'_, '_, '_> {
    fn byte(&mut self, address: u64) -> std::result::Result<u8, String> {
        let (space, address) = from_generic(address);
        self.get(space, address, 1).map(|bytes| bytes[0]).map_err(|error| error.message)
    }

    fn allocate(&mut self, size: u64, align: u32) -> std::result::Result<u64, String> {
        self.memory.global.allocate(size, align).map_err(|error| error.message)
    }

    fn release(&mut self, address: u64) {
        self.memory.global.release(address);
    }
}

impl Step<'_, '_, '_> {
    pub(super) fn service(&mut self, callee: &Function) -> Result {
        let Some(service) = Service::named(callee.name) else {
            fail!(Unsupported, "calls '{}', which has no body", callee.name);
        };
        let mut arguments = [0; 4];
        for (value, &argument) in arguments.iter_mut().zip(self.elements(2)) {
            *value = little_endian(&self.argument(argument)?) as u64;
        }
        let mut services = std::mem::take(self.memory.services);
        let outcome = services.call(service, arguments, self);
        *self.memory.services = services;
        let bytes = match outcome {
            Ok(result) => result.to_le_bytes(),
            Err(Failure::Assertion(message)) => fail!(Trap, "{message}"),
            Err(Failure::Memory(message)) => fail!(Memory, "{message}"),
        };
        let result = self.elements(0).first().copied().and_then(as_param);
        pass(&mut self.thread.local, &mut self.thread.frame, result, &bytes)
    }
}
