//! Both sides of a call that is not inlined, function addresses, and `alloca`.
//!
//! The stack pointer stays at the frame, whose bottom is kept for outgoing arguments. `alloca` moves
//! a separate *top* down from there; a call then puts its arguments below that, and moves the stack
//! pointer for its own duration.

use cubin::{CodeField, Symbol};
use ir::call::{CallSite, FIRST_WORD, STACK_WORD};
use ir::{BlockId, Builder, Op, Operand};
use ptx::{Base, FuncId, Function, Module, Opcode as Ptx, Param, Space, Type};
use sass::sm90::abi;
use sass::{Mods, Opcode};

use crate::calls::{FRAME_ALIGN, Home, MAX_FRAME_BYTES, as_operand};
use crate::convention::{Convention, Location, prototype, size_of};
use crate::lowerer::{Lowered, Lowerer, Statement};
use crate::plan::{is_driver_function, model_of};
use crate::words::{Pair, Words, ZERO, imm};

/// The least alignment of what `alloca` gives.
const ALLOCA_ALIGN: u32 = 8;

/// The stack that one call needs: its arguments, its result, then a word for the stack pointer.
pub(crate) struct Area {
    model: FuncId,
    convention: Convention,
    result_offset: u64,
    link_offset: u64,
    align: u32,
}

/// The size of an argument. Only the open array of a variadic function takes that of what is passed.
fn passed_size(caller: &Function, argument: &ptx::Operand, callee: &Function, param: Param) -> u64 {
    match (size_of(callee, param), *argument) {
        (0, ptx::Operand::Address(ptx::Address { base: Base::Local(id), .. })) => caller[id].size,
        (size, _) => size,
    }
}

impl Area {
    pub fn of(module: &Module, caller: &Function, operands: &[ptx::Operand]) -> Option<Area> {
        let (model, &ptx::Operand::List(arguments)) =
            (model_of(caller, operands)?, operands.get(2)?)
        else {
            return None;
        };
        let (callee, convention) = (&module[model], Convention::of(&module[model]));
        let pairs = caller.elements(arguments).iter().zip(&callee.params);
        let open = pairs.filter(|&(_, &param)| size_of(callee, param) == 0);
        let end = open.fold(convention.params.bytes, |end, (argument, &param)| {
            end.saturating_add(passed_size(caller, argument, callee, param))
        });
        let Convention { params, results } = &convention;
        let result_offset = end.min(u32::MAX.into()).next_multiple_of(results.align.into());
        let link_offset = result_offset + results.bytes.min(u32::MAX.into());
        let align = params.align.max(results.align).max(FRAME_ALIGN);
        Some(Area { model, convention, result_offset, link_offset, align })
    }

    /// What it takes of the frame.
    pub fn room(&self) -> u64 {
        let slack = self.align - FRAME_ALIGN;
        self.link_offset + u64::from(if slack > 0 { slack + 4 } else { 0 })
    }
}

/// What a callee has been given.
#[derive(Default)]
pub(crate) struct Incoming {
    words: Vec<Operand>,
    /// The homes of the parameters and the result that lie in the caller's memory.
    pub homes: Vec<Option<Home>>,
}

impl Incoming {
    /// Emits the `Enter` that starts `function`.
    pub fn receive(b: &mut Builder, function: &Function) -> Incoming {
        let convention = Convention::of(function);
        let mut words: Vec<_> =
            (0..FIRST_WORD + convention.params.word_count()).map(|_| b.gpr()).collect();
        let is_in_memory = |location: &Location| matches!(location, Location::Memory(_));
        if !convention.params.locations.iter().any(is_in_memory) {
            words[STACK_WORD] = Operand::UNDEF;
        }
        b.emit(Op::Enter, Mods::NONE, &words, &[]);
        let mut homes = vec![None; function.params.len() + function.returns.len()];
        for (params, passing, base) in [
            (&function.params, &convention.params, STACK_WORD),
            (&function.returns, &convention.results, FIRST_WORD),
        ] {
            for (&param, &location) in params.iter().zip(&passing.locations) {
                if let (Param::Local(id), Location::Memory(offset)) = (param, location) {
                    let address = b.add(words[base], imm(offset as u32));
                    homes[id.index()] = Some(Home::At(address));
                }
            }
        }
        Incoming { words, homes }
    }
}

/// The operands of a boundary instruction, and the memory that holds the rest of a list.
struct Carrier<'w> {
    words: &'w mut [Operand],
    memory: Operand,
}

impl<'a> Lowerer<'a> {
    /// Moves the active function's parameters from where they arrive to their homes.
    pub fn bind_parameters(&mut self) -> Lowered {
        let (function, mut words) = (self.active.function, self.incoming.words.clone());
        let carrier = Carrier { memory: words[STACK_WORD], words: &mut words };
        for (&param, location) in
            function.params.iter().zip(Convention::of(function).params.locations)
        {
            if !matches!((param, location), (Param::Local(_), Location::Memory(_))) {
                self.unload(&carrier, location, size_of(function, param), &as_operand(param))?;
            }
        }
        Ok(())
    }

    /// Ends a callee.
    pub fn return_from_routine(&mut self) -> Lowered {
        self.guard = Operand::TRUE;
        if let Some(block) = self.active.return_block {
            self.fall_into(block);
        }
        let (function, results) =
            (self.active.function, Convention::of(self.active.function).results);
        let mut words = vec![Operand::UNDEF; FIRST_WORD + results.word_count()];
        let memory = self.incoming.words.get(FIRST_WORD).copied().unwrap_or(Operand::UNDEF);
        let mut carrier = Carrier { words: &mut words, memory };
        for (&param, location) in function.returns.iter().zip(results.locations) {
            if !matches!((param, location), (Param::Local(_), Location::Memory(_))) {
                self.stow(&mut carrier, location, size_of(function, param), &as_operand(param))?;
            }
        }
        self.b.emit(Op::Return, Mods::NONE, &[], &words);
        Ok(())
    }

    pub fn call_out(&mut self, s: Statement<'a>) -> Lowered {
        let (module, plan) = (self.context.module, self.context.layout.plan());
        let caller = self.active.function;
        let area = Area::of(module, caller, s.operands).ok_or_else(|| self.unsupported(s))?;
        if area.room() > MAX_FRAME_BYTES {
            return Err(format!(
                "The call passes {} bytes through local memory; the limit is {MAX_FRAME_BYTES}",
                area.room()
            ));
        }
        let (callee, Convention { params, results }) = (&module[area.model], &area.convention);
        let is_direct = matches!(s.operands[1], ptx::Operand::Function(_));
        let target = is_direct.then(|| plan.symbol(module, area.model)).transpose()?;

        let base = self.area_base(&area);
        let mut sources = vec![Operand::UNDEF; FIRST_WORD + params.word_count()];
        if base != Operand::FRAME {
            sources[STACK_WORD] = base;
        }
        let mut result_memory = Operand::UNDEF;
        if area.convention.has_result_pointer() {
            result_memory = self.b.add(base, imm(area.result_offset as u32));
            sources[FIRST_WORD] = result_memory;
        }
        let mut carrier = Carrier { words: &mut sources, memory: base };
        let arguments = self.elements(&s.operands[2]).iter().zip(&callee.params);
        for ((argument, &param), &location) in arguments.zip(&params.locations) {
            self.stow(
                &mut carrier,
                location,
                passed_size(caller, argument, callee, param),
                argument,
            )?;
        }
        if !is_direct {
            sources.resize(FIRST_WORD + params.word_count().next_multiple_of(2), Operand::UNDEF);
            sources.extend(self.pointer(&s.operands[1])?);
            self.indirect_calls.insert(prototype(callee));
        }

        let is_driver = is_direct && is_driver_function(callee);
        let is_listed = matches!(s.operands.get(3), Some(ptx::Operand::List(_)));
        let returns = is_listed
            || !(callee.directives.noreturn || is_driver && callee.name == "__assertfail");
        sources.push(imm(self.b.function.calls.len() as u32));
        self.b.function.calls.push(CallSite {
            target,
            conduct: plan.conduct(module, area.model, is_direct),
            returns,
            is_driver: is_driver && self.b.function.chip.platform().has_gentle_driver_calls,
            link_offset: area.link_offset as u32,
            barrier: None,
        });
        let mut words = vec![Operand::UNDEF];
        words.extend((0..results.word_count()).map(|_| self.b.gpr()));
        self.b.emit(Op::Call, Mods::NONE, &words, &sources);
        if !returns {
            let block = self.b.current_block();
            self.b.function[block].cold = block != BlockId::ENTRY;
            self.end_block();
        }

        let carrier = Carrier { words: &mut words, memory: result_memory };
        let destinations = self.elements(&s.operands[0]).iter().zip(&callee.returns);
        for ((destination, &param), &location) in destinations.zip(&results.locations) {
            self.unload(&carrier, location, size_of(callee, param), destination)?;
        }
        Ok(())
    }

    /// The callee's first stack pointer.
    fn area_base(&mut self, area: &Area) -> Operand {
        match self.stack_top {
            Some(top) => self.below(top, imm(area.link_offset as u32 + 4), area.align),
            None if area.align == FRAME_ALIGN => Operand::FRAME,
            None => self.frame_address(0, area.align),
        }
    }

    fn below(&mut self, top: Operand, bytes: Operand, align: u32) -> Operand {
        let start = self.b.sub(top, bytes);
        self.b.and(start, imm(align.wrapping_neg()))
    }

    fn pointer(&mut self, operand: &ptx::Operand) -> Lowered<Pair> {
        match *operand {
            ptx::Operand::Reg(reg) if self.word_count(reg) == 2 => Ok(self.source(operand)),
            _ => Err("A function pointer must have 64 bits".to_owned()),
        }
    }

    fn is_predicate(&self, operand: &ptx::Operand) -> bool {
        matches!(*operand, ptx::Operand::Reg(reg) if self.active.function[reg] == Type::Pred)
    }

    /// Puts `bytes` of `source` where the convention wants them.
    fn stow(
        &mut self,
        carrier: &mut Carrier,
        location: Location,
        bytes: u64,
        source: &ptx::Operand,
    ) -> Lowered {
        for index in 0..bytes.div_ceil(4) as usize {
            let mut word = self.read_transferred(source, index, false)?;
            if self.is_predicate(source) {
                word = self.b.select(word, imm(1), ZERO);
            }
            match location {
                Location::Words(first) => carrier.words[FIRST_WORD + first + index] = word,
                Location::Memory(offset) => {
                    let offset = imm(offset as u32 + 4 * index as u32);
                    self.effect(Opcode::Stl, Mods::NONE, &[carrier.memory, ZERO, offset, word]);
                }
            }
        }
        Ok(())
    }

    /// Fills `destination` from where the convention has put it.
    fn unload(
        &mut self,
        carrier: &Carrier,
        location: Location,
        bytes: u64,
        destination: &ptx::Operand,
    ) -> Lowered {
        for index in 0..bytes.div_ceil(4) as usize {
            let mut word = match location {
                Location::Words(first) => carrier.words[FIRST_WORD + first + index],
                Location::Memory(offset) => {
                    let offset = imm(offset as u32 + 4 * index as u32);
                    self.b.word(Opcode::Ldl, Mods::NONE, &[carrier.memory, ZERO, offset])
                }
            };
            if self.is_predicate(destination) {
                word = self.b.nonzero(word);
            }
            self.first_unclaimed = self.b.function.value_count() as u32;
            self.write_transferred(destination, index, word)?;
        }
        Ok(())
    }

    pub fn function_address(&mut self, id: FuncId) -> Lowered<Pair> {
        let symbol = self.context.layout.plan().symbol(self.context.module, id)?;
        let fields = match self.context.module[id].is_kernel {
            true => [CodeField::HandleLow, CodeField::HandleHigh],
            false => [CodeField::Low32, CodeField::High32],
        };
        Ok(fields.map(|field| self.reference(symbol, field)))
    }

    /// The address of a variable that the linker places, in its own state space.
    pub fn linked_address(&mut self, symbol: Symbol, space: Space) -> Pair {
        match space {
            Space::Global => {
                [CodeField::Low32, CodeField::High32].map(|field| self.reference(symbol, field))
            }
            Space::Const => [self.reference(symbol, CodeField::Offset16), ZERO],
            _ => {
                let offset = self.reference(symbol, CodeField::Offset32);
                [self.b.add(offset, self.b.function.shared_base()), ZERO]
            }
        }
    }

    /// The size of the user's constant bank.
    pub fn constant_bytes(&mut self) -> Operand {
        match self.b.function.is_relocatable {
            true => self.reference(Symbol::ConstantBytes, CodeField::Offset32),
            false => imm(self.context.layout.constant_bytes()),
        }
    }

    /// The size of the running kernel's parameters.
    pub fn param_bytes(&mut self) -> Lowered<Operand> {
        let word = |offset| Operand::constant(abi::DRIVER_BANK, offset);
        Ok(match self.b.chip().platform().bank_size {
            _ if !self.b.function.is_callee => imm(self.context.info.param_bytes()),
            Some(size) => self.b.sub(word(size), imm(self.param_base()?.into())),
            None => self.b.sub(word(abi::PARAMETER_END), word(abi::PARAMETER_ADDRESS)),
        })
    }

    /// A part of an address that the loader supplies.
    fn reference(&mut self, symbol: Symbol, field: CodeField) -> Operand {
        let all = &mut self.b.function.references;
        let index = *self.references.entry((symbol, field)).or_insert_with(|| {
            all.push((symbol, field));
            all.len() as u32 - 1
        });
        self.b.word(Op::Address, Mods::NONE, &[imm(index)])
    }

    /// `alloca`, `stacksave` and `stackrestore`.
    pub fn stack_operation(&mut self, s: Statement) -> Lowered {
        let top = self.stack_top.ok_or_else(|| self.unsupported(s))?;
        let new_top = match s.opcode {
            Ptx::Stackrestore => self.word(&s.operands[0]),
            Ptx::Alloca => {
                let align = s.operands.get(2).and_then(|align| self.word(align).as_imm());
                let align = align.unwrap_or(ALLOCA_ALIGN);
                if !align.is_power_of_two() {
                    return Err(format!("The alignment {align} is not a power of two"));
                }
                let bytes = self.word(&s.operands[1]);
                self.below(top, bytes, align.max(ALLOCA_ALIGN))
            }
            _ => top,
        };
        self.assign(top, new_top);
        if s.opcode != Ptx::Stackrestore {
            let address = self.snapshot(top);
            self.write(&s.operands[0], [address, ZERO]);
        }
        Ok(())
    }
}
