//! Calls that are not inlined, and the fixed registers in which their operands travel.

use sass::sm90::abi;

use crate::{Function, Inst, Op, Operand};

/// The position of the *stack word* among the operands of `Enter`, `Call` and `Return`. It is
/// `Undef` unless the stack pointer has to be read or moved.
pub const STACK_WORD: usize = 0;
/// The position of the first argument or result. Each takes the register after the last one's.
pub const FIRST_WORD: usize = 1;

/// The register of the operand at `position` among the results, or the sources.
pub fn register_at(position: usize) -> u8 {
    if position == STACK_WORD { 0 } else { abi::FIRST_ARGUMENT + (position - FIRST_WORD) as u8 }
}

/// What may happen before a call returns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Conduct {
    /// Threads may wait for others of their warp.
    pub syncs: bool,
    /// Memory may be read in a way that sees what other threads do.
    pub polls: bool,
    /// Threads may stop holding up the caller's convergence barrier while they have a copy of it
    /// saved. Restored, that copy would name threads that have long gone on.
    pub outdates_barriers: bool,
}

#[derive(Clone, Debug)]
pub struct CallSite {
    /// `None` for a call through a pointer, which then follows the arguments as an aligned pair.
    pub target: Option<cubin::Symbol>,
    pub conduct: Conduct,
    pub returns: bool,
    /// The callee is the driver's, and known to overwrite no register past the arguments'.
    pub is_driver: bool,
    /// Where the stack pointer is saved, counted from the stack word that replaces it.
    pub link_offset: u32,
    /// The convergence barrier at which threads that call different functions meet again.
    pub barrier: Option<u8>,
}

impl CallSite {
    /// Whether the call overwrites this general register.
    pub fn clobbers(&self, register: u8) -> bool {
        let is_reached = !self.is_driver || register < abi::FIRST_ARGUMENT + abi::ARGUMENT_WORDS;
        is_reached && !abi::is_preserved(register) || register & !1 == abi::RETURN_ADDRESS
    }
}

impl Inst {
    /// Whether this passes control between functions, with operands in fixed registers.
    pub fn is_boundary(&self) -> bool {
        matches!(self.op, Op::Enter | Op::Call | Op::Return)
    }
}

impl Function {
    /// The index in [`Function::calls`] of a `Call`.
    pub fn site_index(&self, inst: &Inst) -> Option<usize> {
        let last = self.operands.srcs(inst).last().filter(|_| inst.op == Op::Call);
        last.map(|index: &Operand| index.data as usize)
    }

    pub fn site(&self, inst: &Inst) -> Option<&CallSite> {
        self.site_index(inst).map(|index| &self.calls[index])
    }

    /// Whether it may keep tables and literals in the kernel's constant bank.
    pub fn has_own_bank(&self) -> bool {
        !self.is_callee && !self.is_relocatable
    }

    /// Whether it can count on nothing from its caller but what NVIDIA's ABI promises.
    pub fn has_unknown_callers(&self) -> bool {
        self.is_callee && self.is_relocatable
    }

    /// Whether uniform registers that it or its kernel has set outlast its calls. That other code
    /// preserves any is known only of Hopper.
    pub fn keeps_uniforms(&self) -> bool {
        !(self.has_unknown_callers() || self.follows_abi() && self.chip.is_before_hopper())
    }

    /// Where this block's shared memory starts.
    pub fn shared_base(&self) -> Operand {
        if self.chip.is_before_hopper() { Operand::ZERO } else { Operand::SHARED_BASE }
    }

    /// Whether the calling convention binds this code, as a caller or as a callee.
    pub fn follows_abi(&self) -> bool {
        self.is_callee || !self.calls.is_empty()
    }
}
