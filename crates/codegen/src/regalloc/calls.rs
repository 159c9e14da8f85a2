//! `Enter`, `Call` and `Return`, whose operands have fixed registers.
//!
//! Before a call, one parallel copy puts the arguments in place and takes the values that live on
//! to preserved registers. A value that finds none is spilled as usual if its one store is no more
//! frequent than the call. Otherwise it is saved around this call alone, so that a rare call costs
//! the code around it nothing.

use ir::call::{CallSite, register_at};
use ir::{BlockId, File, Function, Inst, Op, Operand, Value};
use sass::sm90::abi;

use super::assign::{Allocator, NOWHERE};
use super::next_use::DEAD;
use super::parallel_copy::{Step, sequence};
use super::register_set::RegisterSet;

/// Code that calls or is called names the registers up to the return address.
pub const ABI_REGISTERS: u32 = abi::RETURN_ADDRESS as u32 + 2;
/// Neither an argument nor preserved.
const SPARE: u32 = 3;
/// In the tenths of an instruction that placement counts in.
const CLOBBERED: u32 = 20;
const NEEDS_SAVING: u32 = 13;
const WASTES_A_REFUGE: u32 = 2;

/// Which values would rather be in preserved registers. Empty in a kernel without calls.
#[derive(Default)]
pub struct Crossings {
    /// For the first value of each web, whether any of it may be live across a call.
    crosses: Vec<bool>,
    clobbered: RegisterSet,
    /// The cost of a preserved register to a value that has no need of one.
    needless_cost: u32,
}

fn clobbered_by(site: &CallSite) -> RegisterSet {
    let mut set = RegisterSet::EMPTY;
    (0..u8::MAX).filter(|&register| site.clobbers(register)).for_each(|at| set.insert(at));
    set
}

/// The registers beyond its live values that code wants, because calls overwrite them.
pub fn lost_to_calls(function: &Function) -> u32 {
    let calls_functions = function.calls.iter().any(|site| site.returns && !site.is_driver);
    if calls_functions { abi::ARGUMENT_WORDS.into() } else { 0 }
}

/// Undoes any reordering that has put something before a callee's `Enter`.
pub fn put_enter_first(function: &mut Function) {
    let insts = &mut function[BlockId::ENTRY].insts;
    if let Some(at) = insts.iter().position(|inst| inst.op == Op::Enter) {
        insts[..=at].rotate_right(1);
    }
}

impl Allocator<'_> {
    /// Finds the values that cross calls, and gives the others' webs the registers they are passed in.
    pub fn study_calls(&mut self) {
        let function = &*self.function;
        if !function.follows_abi() || self.transfer.file != File::Gpr {
            return;
        }
        let boundaries = || {
            let blocks = function.blocks.iter().zip(&self.hints.block_starts);
            let insts = blocks.flat_map(|(block, &start)| block.insts.iter().zip(start + 1..));
            insts.filter(|(inst, _)| inst.is_boundary())
        };
        let sites = boundaries().filter_map(|(inst, at)| Some((function.site(inst)?, at)));
        let sites: Vec<_> = sites.filter(|(site, _)| site.returns).collect();
        let mut crosses = vec![false; self.values.len()];
        for hints in (0..crosses.len() as u32).map(|number| self.hints[Value(number)]) {
            let next = sites.get(sites.partition_point(|&(_, at)| at <= hints.start));
            crosses[hints.web.index()] |= next.is_some_and(|&(_, at)| at < hints.end);
        }
        for (inst, _) in boundaries() {
            for (position, word) in function.operands.srcs(inst).iter().enumerate() {
                let Some(web) = word.value().map(|value| self.hints[value].web) else { continue };
                if !crosses[web.index()] && self.values[web.index()].home == NOWHERE {
                    self.values[web.index()].home = register_at(position);
                }
            }
        }
        let widest = sites.iter().map(|&(site, _)| site).min_by_key(|site| site.is_driver);
        self.crossings = Crossings {
            crosses,
            clobbered: widest.map_or(RegisterSet::EMPTY, clobbered_by),
            needless_cost: match (function.is_callee, widest) {
                (true, _) => NEEDS_SAVING,
                (false, Some(_)) => WASTES_A_REFUGE,
                (false, None) => 0,
            },
        };
    }

    fn crosses(&self, value: Value) -> bool {
        self.crossings.crosses.get(self.hints[value].web.index()) == Some(&true)
    }

    /// What calls add to the cost of keeping `value` in `register`.
    #[inline]
    pub fn call_cost(&self, register: u8, value: Value) -> u32 {
        match self.crossings.needless_cost {
            0 => 0,
            _ if self.crosses(value) => {
                self.crossings.clobbered.contains(register) as u32 * CLOBBERED
            }
            cost => abi::is_preserved(register) as u32 * cost,
        }
    }

    /// Allocates a boundary instruction, and adds it to the output.
    pub fn allocate_boundary(&mut self, inst: &Inst) {
        self.transfer.origin = inst.origin;
        let (transfer, operands) = (self.transfer, &self.function.operands);
        let placed = |words: &[Operand]| -> Vec<(usize, Value)> {
            let words = words.iter().enumerate();
            words.filter_map(|(at, word)| Some((at, word.value_in(transfer.file)?))).collect()
        };
        let (sources, results) = (placed(operands.srcs(inst)), placed(operands.dsts(inst)));
        let mut lost = match (self.function.site(inst), transfer.file) {
            (None, _) => RegisterSet::EMPTY,
            (Some(site), File::Gpr) => clobbered_by(site),
            (Some(_), _) => self.usable,
        };
        let (mut copies, mut loads) = (Vec::new(), Vec::new());
        for &(position, value) in &sources {
            let register = register_at(position);
            match self.register_of(value) {
                NOWHERE => loads.push((register, self.values[value.index()].source)),
                from if from != register => copies.push((register.into(), from.into())),
                _ => {}
            }
            self.function.operands.srcs_mut(inst)[position].data = register.into();
            lost.insert(register);
        }
        for &(_, value) in &sources {
            if !self.next.pass(value) && self.register_of(value) != NOWHERE {
                self.release(self.register_of(value));
            }
        }
        let saved = self.shelter(lost, &mut copies);
        let (operands, output) = (&mut self.function.operands, &mut self.output);
        sequence(&copies, Some(SPARE), |step| {
            if let Step::Copy { dst, src } = step {
                let [dst, src] = [dst, src].map(|number| transfer.register(number as u8));
                output.push(transfer.copy(operands, dst, src));
            }
        });
        for (register, source) in loads {
            output.push(transfer.reload(operands, transfer.register(register), source));
        }
        output.push(*inst);

        for &(position, value) in &results {
            let register = register_at(position);
            self.function.operands.dsts_mut(inst)[position].data = register.into();
            self.define(register, value);
            self.next.pass(value);
            if self.next.distance[value.index()] == DEAD {
                self.release(register);
            }
        }
        for (value, mut register, twin) in saved {
            if !self.free.contains(register) {
                register = self.find_register(value, RegisterSet::EMPTY, RegisterSet::EMPTY);
            }
            let operands = &mut self.function.operands;
            self.output.push(transfer.reload(operands, transfer.register(register), twin));
            self.occupy(register, value);
        }
        // Moving now, rather than at the next call, keeps the copy out of any loop in between.
        for (_, value) in results {
            let from = self.register_of(value);
            if from != NOWHERE
                && self.crosses(value)
                && let Some(refuge) = self.refuge(from, self.crossings.clobbered)
            {
                self.bring(refuge, value);
                self.values[self.hints[value].web.index()].home = refuge;
            }
        }
    }

    /// A free register outside `lost`. One of the same parity may keep a pair together.
    fn refuge(&self, from: u8, lost: RegisterSet) -> Option<u8> {
        let open = self.free & !lost;
        let alike = open.iter().take(3).find(|register| (register ^ from) & 1 == 0);
        alike.or_else(|| open.iter().next())
    }

    /// Empties the `lost` registers, by adding to `copies` or by spilling. Returns the values that
    /// must be brought back after the call, each with its register and its twin.
    fn shelter(
        &mut self,
        lost: RegisterSet,
        copies: &mut Vec<(u32, u32)>,
    ) -> Vec<(Value, u8, Operand)> {
        let mut exposed = self.residents();
        exposed.retain(|&(_, register)| lost.contains(register));
        exposed.sort_by_key(|&(value, _)| self.next.distance[value.index()]);
        let mut saved = Vec::new();
        for (value, register) in exposed {
            let state = self.values[value.index()];
            let is_constant = state.is_saved && !state.source.is_value();
            if let Some(refuge) = self.refuge(register, lost).filter(|_| !is_constant) {
                copies.push((refuge.into(), register.into()));
                self.release(register);
                self.occupy(refuge, value);
            } else if state.source != Operand::UNDEF
                || state.block == self.block
                || self.structure.depth(state.block) < self.structure.depth(self.block)
            {
                self.evict(register);
            } else {
                let (transfer, twin) =
                    (self.transfer, self.function.new_value(self.transfer.spill_file()));
                let operands = &mut self.function.operands;
                self.output.push(transfer.spill(operands, twin, transfer.register(register)));
                self.release(register);
                saved.push((value, register, twin));
            }
        }
        saved
    }
}
