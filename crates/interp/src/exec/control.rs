//! Branches, calls and returns, and the start of a wait for other threads.

use ptx::{Base, Flag, Opcode, Operand, Param};

use super::Step;
use crate::block::{BARRIERS, WARP_SIZE};
use crate::device::function_at;
use crate::error::{Result, fail};
use crate::memory::{Arena, little_endian};
use crate::thread::{Frame, State};

const MAX_CALL_DEPTH: usize = 10_000;

/// Moves an argument or a result between frames. A register and a `.param` may stand for each other.
pub(super) fn pass(
    stack: &mut Arena,
    frame: &mut Frame<'_>,
    to: Option<Param>,
    bytes: &[u8],
) -> Result {
    match to {
        Some(Param::Reg(reg)) => frame.set(reg, little_endian(bytes)),
        Some(Param::Local(id)) => {
            let size = bytes.len().min(frame.function[id].size as usize);
            stack.write(frame.locals[id.index()], size)?.copy_from_slice(&bytes[..size]);
        }
        None => {}
    }
    Ok(())
}

pub(super) fn as_param(operand: Operand) -> Option<Param> {
    match operand {
        Operand::Reg(reg) => Some(Param::Reg(reg)),
        Operand::Address(ptx::Address { base: Base::Local(id), .. }) => Some(Param::Local(id)),
        _ => None,
    }
}

impl Step<'_, '_, '_> {
    pub(super) fn control(&mut self) -> Result {
        let target = match self.opcode {
            Opcode::Bra => self.operands[0],
            Opcode::BrxIdx => {
                let (index, table) = (self.read(self.operands[0])?, self.elements(1));
                let Some(&target) = table.get(index as usize) else {
                    fail!(Undefined, "index {index} is past the {} branch targets", table.len());
                };
                target
            }
            Opcode::Call => return self.call(),
            Opcode::Ret | Opcode::Exit => return self.leave(),
            other => fail!(Trap, "the kernel executed `{}`", other.name()),
        };
        if let Operand::Label(label) = target {
            self.thread.frame.next = self.thread.frame.function[label].position as usize;
        }
        Ok(())
    }

    /// A struct may have padding, so what was never written is passed too.
    fn contents(&self, param: Param) -> Result<Vec<u8>> {
        let frame = &self.thread.frame;
        Ok(match param {
            Param::Reg(reg) => frame.get(reg)?.to_le_bytes().to_vec(),
            Param::Local(id) => {
                let (address, size) = (frame.locals[id.index()], frame.function[id].size as usize);
                let bytes = self.thread.local.peek(address, size);
                bytes.or_else(|_| self.memory.params.peek(address, size))?.to_vec()
            }
        })
    }

    pub(super) fn argument(&self, operand: Operand) -> Result<Vec<u8>> {
        match as_param(operand) {
            Some(source) => self.contents(source),
            None => Ok(self.read(operand)?.to_le_bytes().to_vec()),
        }
    }

    fn call(&mut self) -> Result {
        let address = self.read(self.operands[1])? as u64;
        let Some(id) = function_at(self.grid.module, address) else {
            fail!(Undefined, "calls {address:#x}, which is no function");
        };
        let callee = &self.grid.module[id];
        if !callee.is_defined {
            return self.service(callee);
        }
        if self.thread.callers.len() == MAX_CALL_DEPTH {
            fail!(Runaway, "calls nest more than {MAX_CALL_DEPTH} deep");
        }
        let strict = self.grid.options.refuse_unwritten;
        let mut frame = Frame::new(callee, &[], &mut self.thread.local, strict)?;
        for (&argument, &param) in self.elements(2).iter().zip(&callee.params) {
            let bytes = self.argument(argument)?;
            if let Param::Local(id) = param
                && callee[id].size == 0
            {
                // The open array of a variadic function is as long as what is passed.
                let address = self.thread.local.allocate(bytes.len() as u64, callee[id].align)?;
                self.thread.local.write(address, bytes.len())?.copy_from_slice(&bytes);
                frame.locals[id.index()] = address;
                continue;
            }
            pass(&mut self.thread.local, &mut frame, Some(param), &bytes)?;
        }
        let caller = std::mem::replace(&mut self.thread.frame, frame);
        self.thread.callers.push(caller);
        Ok(())
    }

    fn leave(&mut self) -> Result {
        let Some(mut caller) = self.thread.callers.pop().filter(|_| self.opcode == Opcode::Ret)
        else {
            self.thread.state = State::Exited;
            return Ok(());
        };
        let function = caller.function;
        if let Some(&[Operand::List(results), ..]) = caller.current().map(|c| function.operands(c))
        {
            let returns = &self.thread.frame.function.returns;
            for (&result, &param) in function.elements(results).iter().zip(returns) {
                let bytes = self.contents(param)?;
                pass(&mut self.thread.local, &mut caller, as_param(result), &bytes)?;
            }
        }
        self.thread.local.truncate(self.thread.frame.first_object);
        self.thread.frame = caller;
        Ok(())
    }

    pub(super) fn barrier(&mut self) -> Result {
        let (operands, vote) = match (self.opcode, self.operands) {
            (Opcode::BarrierRed, [_, operands @ .., vote]) => (operands, self.read(*vote)? != 0),
            (_, operands) => (operands, false),
        };
        let read = |index: usize| operands.get(index).map(|&o| self.read(o)).transpose();
        let (id, count) = (read(0)?, read(1)?.map(|count| count as u32));
        if let Some(id) = id.filter(|&id| id >= BARRIERS as u128) {
            fail!(Undefined, "there is no barrier {id}");
        }
        if let Some(count) = count.filter(|count| !count.is_multiple_of(WARP_SIZE as u32)) {
            fail!(Undefined, "a barrier waits for {count} threads, which is not whole warps");
        }
        let id = id.unwrap_or(0) as usize;
        self.thread.state = State::AtBarrier { id, count, vote, counted: false };
        Ok(())
    }

    pub(super) fn cluster_barrier(&mut self) -> Result {
        match self.opcode {
            Opcode::BarrierClusterArrive => self.thread.cluster_arrivals += 1,
            _ => self.thread.state = State::AtClusterBarrier,
        }
        Ok(())
    }

    /// Waits for the rest of the warp, whose operands are read once all are there.
    pub(super) fn join_warp(&mut self) -> Result {
        self.thread.state = State::InWarp { mask: Some(u32::MAX), sources: [0; 3] };
        Ok(())
    }

    pub(super) fn collective(&mut self) -> Result {
        let has_mask = self.opcode == Opcode::BarWarpSync || self.modifiers.has(Flag::Sync);
        let mask = self.operands.last().filter(|_| has_mask);
        let mask = mask.map(|&mask| self.read(mask)).transpose()?.map(|mask| mask as u32);
        let lane = self.thread.rank % WARP_SIZE as u32;
        if let Some(mask) = mask.filter(|mask| mask >> lane & 1 == 0) {
            fail!(Undefined, "lane {lane} is not in its own mask {mask:#x}");
        }
        self.thread.state = State::InWarp { mask, sources: self.sources()?.map(|x| x as u64) };
        Ok(())
    }
}
