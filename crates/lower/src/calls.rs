//! Inlines calls, and gives each copy of a function its own registers, labels and variables.

use ir::{BlockId, Builder, Operand, address};
use ptx::{Base, Diagnostic, FuncId, Function, LocalId, Param, Space};
use sass::{Mods, Opcode};

use crate::kernel::Context;
use crate::lowerer::{Lowered, Lowerer, Statement};
use crate::summary::Summary;
use crate::words::{Words, ZERO, imm};

/// The local memory that a thread can have.
pub(crate) const MAX_FRAME_BYTES: u64 = 512 * 1024;
pub(crate) const FRAME_ALIGN: u32 = 16;

/// Where a `.param` or `.local` variable lives.
#[derive(Clone, Copy)]
pub(crate) enum Home {
    /// In consecutive values, from this one.
    Values(Operand),
    /// In the frame, at the first address from `offset` that is a multiple of `align`.
    Frame { offset: u32, align: u32 },
    /// At this offset among the kernel's parameters.
    KernelParam(u32),
    /// In the caller's memory, at this local address.
    At(Operand),
}

/// One copy of a function.
pub(crate) struct Activation<'a> {
    pub function: &'a Function<'a>,
    pub summary: &'a Summary,
    /// The next instruction, and the next of the summary's targets.
    pub position: usize,
    pub next_target: usize,
    /// The blocks of the targets are consecutive.
    pub first_target: BlockId,
    /// Where a `ret` goes, if any is not at the end.
    pub return_block: Option<BlockId>,
    /// What holds each word of each register; undefined until it is mentioned.
    pub words: Vec<Operand>,
    pub homes: Vec<Home>,
    /// The flag that `.cc` instructions write.
    pub carry: Operand,
    /// Where a callee's frame starts.
    frame_end: u32,
    /// Where the call in progress goes if its guard fails.
    skip_block: Option<BlockId>,
    /// The top of the stack at its start, if it moves that.
    first_top: Option<Operand>,
}

impl<'a> Activation<'a> {
    /// `given` has the homes that the first variables have already.
    pub fn new(
        context: &'a Context<'a>,
        b: &mut Builder,
        id: FuncId,
        frame_start: u32,
        given: &[Option<Home>],
    ) -> Result<Self, Diagnostic> {
        let (function, summary) = (&context.module[id], context.graph.summary(id));
        let first_target = BlockId::new(b.function.blocks.len());
        for target in &summary.targets {
            let block = b.new_block();
            b.function[block].keep_rolled = target.keep_rolled;
        }
        let mut homes = Vec::with_capacity(function.locals.len());
        let mut frame_end = u64::from(frame_start);
        for (local, &in_memory) in function.locals.iter().zip(&summary.in_memory) {
            if let Some(&Some(home)) = given.get(homes.len()) {
                homes.push(home);
                continue;
            }
            if local.space == Space::Param && local.size == 0 {
                let message =
                    format!("Parameter '{}' has no fixed size, which is not supported", local.name);
                return Err(Diagnostic::error(local.span, message));
            }
            if !in_memory && local.size <= MAX_FRAME_BYTES {
                homes.push(Home::Values(b.gpr()));
                for _ in 1..local.size.div_ceil(4) {
                    b.gpr();
                }
                continue;
            }
            // Parameters are copied by words, and vectors may be wider than their declared type.
            let align = local.align.max(4);
            let offset = frame_end.next_multiple_of(align.min(FRAME_ALIGN).into());
            frame_end =
                (offset + u64::from(align.saturating_sub(FRAME_ALIGN))).saturating_add(local.size);
            if frame_end > MAX_FRAME_BYTES {
                let message = format!(
                    "Variable '{}' takes a thread's local memory to {frame_end} bytes; the limit is {MAX_FRAME_BYTES}",
                    local.name
                );
                return Err(Diagnostic::error(local.span, message));
            }
            homes.push(Home::Frame { offset: offset as u32, align });
        }
        let frame_end = frame_end as u32;
        b.function.frame_bytes =
            b.function.frame_bytes.max(frame_end.next_multiple_of(FRAME_ALIGN));
        Ok(Activation {
            function,
            summary,
            position: 0,
            next_target: 0,
            first_target,
            return_block: None,
            words: vec![Operand::UNDEF; summary.first_words[function.registers.len()] as usize],
            homes,
            carry: b.pred(),
            frame_end,
            skip_block: None,
            first_top: None,
        })
    }
}

/// The value that holds word `index` of a variable whose values start at `first`.
pub(crate) fn nth_value(first: Operand, index: usize) -> Operand {
    Operand { data: first.data + index as u32, ..first }
}

pub(crate) fn as_operand(param: Param) -> ptx::Operand {
    match param {
        Param::Reg(reg) => ptx::Operand::Reg(reg),
        Param::Local(id) => {
            ptx::Operand::Address(ptx::Address { base: Base::Local(id), offset: 0 })
        }
    }
}

impl<'a> Lowerer<'a> {
    /// Starts on the callee's body, if it is inlined.
    pub fn call(&mut self, s: Statement<'a>) -> Result<(), Diagnostic> {
        let refuse = |message| Diagnostic::error(s.inst.span(), message);
        let (id, arguments) = match s.operands {
            [_, ptx::Operand::Function(id), arguments]
                if self.context.layout.plan().is_inlined(*id) =>
            {
                (id, arguments)
            }
            _ => return self.branching_around(|this| this.call_out(s)).map_err(refuse),
        };
        self.active.skip_block = self.skip_unless_guard();
        let mut other =
            Activation::new(self.context, &mut self.b, *id, self.active.frame_end, &[])?;
        other.first_top =
            self.stack_top.filter(|_| other.summary.grows_stack).map(|top| self.snapshot(top));
        let params = &other.function.params;
        for (argument, &param) in self.elements(arguments).iter().zip(params) {
            self.transfer(argument, &mut other, &as_operand(param)).map_err(refuse)?;
        }
        self.callers.push(std::mem::replace(&mut self.active, other));
        Ok(())
    }

    /// Ends the active function, and hands its results to `caller`.
    pub fn return_to(&mut self, mut caller: Activation<'a>) -> Lowered {
        let call = &caller.function.instructions[caller.position - 1];
        self.b.origin = call.offset;
        self.guard = Operand::TRUE;
        if let Some(block) = self.active.return_block {
            self.fall_into(block);
        }
        if let ptx::Operand::List(results) = caller.function.operands(call)[0] {
            let (returns, results) =
                (&self.active.function.returns, caller.function.elements(results));
            for (&param, result) in returns.iter().zip(results) {
                self.transfer(&as_operand(param), &mut caller, result)?;
            }
        }
        if let Some((top, first)) = self.stack_top.zip(self.active.first_top) {
            self.b.copy(top, first);
        }
        self.active = caller;
        if let Some(block) = self.active.skip_block.take() {
            self.fall_into(block);
        }
        Ok(())
    }

    /// Copies `source`, of the active function, to `destination`, of the `other`.
    fn transfer(
        &mut self,
        source: &ptx::Operand,
        other: &mut Activation<'a>,
        destination: &ptx::Operand,
    ) -> Lowered {
        let (count, is_predicate) = match *destination {
            ptx::Operand::Reg(reg) => (
                other.function[reg].bits().div_ceil(32) as usize,
                other.function[reg] == ptx::Type::Pred,
            ),
            ptx::Operand::Address(ptx::Address { base: Base::Local(id), .. }) => {
                (other.function[id].size.div_ceil(4) as usize, false)
            }
            _ => return Ok(()),
        };
        for index in 0..count {
            let word = self.read_transferred(source, index, is_predicate)?;
            // The word may be a variable's own value, which no register can adopt.
            self.first_unclaimed = self.b.function.value_count() as u32;
            std::mem::swap(&mut self.active, other);
            let written = self.write_transferred(destination, index, word);
            std::mem::swap(&mut self.active, other);
            written?;
        }
        Ok(())
    }

    pub fn read_transferred(
        &mut self,
        source: &ptx::Operand,
        index: usize,
        is_predicate: bool,
    ) -> Lowered<Operand> {
        Ok(match *source {
            ptx::Operand::Address(ptx::Address { base: Base::Local(id), .. })
                if self.active.function[id].space == Space::Param =>
            {
                self.read_variable(id, index)
            }
            ptx::Operand::Address(_) | ptx::Operand::Special(_) | ptx::Operand::Function(_) => {
                self.any_source(source)?[index.min(1)]
            }
            _ if is_predicate => self.predicate(source),
            _ => self.word_at(source, index),
        })
    }

    fn read_variable(&mut self, id: LocalId, index: usize) -> Operand {
        if index as u64 >= self.active.function[id].size.div_ceil(4) {
            return ZERO;
        }
        let byte = 4 * index as u32;
        match self.active.homes[id.index()] {
            Home::Values(first) => nth_value(first, index),
            Home::Frame { offset, align } => {
                let base = self.frame_address(offset, align);
                self.b.word(Opcode::Ldl, Mods::NONE, &[base, ZERO, imm(byte)])
            }
            Home::At(base) => self.b.word(Opcode::Ldl, Mods::NONE, &[base, ZERO, imm(byte)]),
            Home::KernelParam(offset) => self.kernel_param_word(offset + byte),
        }
    }

    pub fn write_transferred(
        &mut self,
        destination: &ptx::Operand,
        index: usize,
        word: Operand,
    ) -> Lowered {
        match *destination {
            ptx::Operand::Reg(reg) => self.write_word(reg, index, word),
            ptx::Operand::Address(ptx::Address { base: Base::Local(id), .. }) => {
                match self.active.homes[id.index()] {
                    Home::Values(first) => self.b.copy(nth_value(first, index), word),
                    Home::Frame { offset, align } => {
                        let sources: [_; address::DATA + 1] =
                            [self.frame_address(offset, align), ZERO, imm(4 * index as u32), word];
                        self.effect(Opcode::Stl, Mods::NONE, &sources);
                    }
                    Home::At(base) => self.effect(
                        Opcode::Stl,
                        Mods::NONE,
                        &[base, ZERO, imm(4 * index as u32), word],
                    ),
                    Home::KernelParam(_) => {
                        return Err("A kernel parameter cannot be written".to_owned());
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// The local-space address of a variable in the frame.
    pub fn frame_address(&mut self, offset: u32, align: u32) -> Operand {
        if align <= FRAME_ALIGN {
            return self.b.add(Operand::FRAME, imm(offset));
        }
        let end = self.b.add(Operand::FRAME, imm(offset + align - FRAME_ALIGN));
        self.b.and(end, imm(align.wrapping_neg()))
    }
}
