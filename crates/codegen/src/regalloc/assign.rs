//! The allocator's state, and its walk through the instructions.

use std::ops::Range;

use arrayvec::ArrayVec;
use ir::{BlockId, File, Function, Inst, Kind, Operand, Phi, Value};
use sass::Opcode;
use sass::sm90::abi;

use super::anchors::Anchors;
use super::banks::Rivals;
use super::calls::Crossings;
use super::hints::Hints;
use super::next_use::{DEAD, NextUses};
use super::prefetch::RELOAD_LEAD;
use super::register_set::RegisterSet;
use super::transfer::Transfer;
use crate::analysis::Liveness;
use crate::cfg::Structure;
use crate::huge::is_huge;
use crate::register_limits::limit_set_by;

pub const NOWHERE: u8 = u8::MAX;
/// For about this many instructions, overwriting what a memory access reads would wait for it.
const LATE_READ_SPAN: u32 = 24;
const PRODUCT_READ_SPAN: u32 = 4;

pub struct Limits {
    /// Registers beyond this many are taken only to avoid a spill.
    pub preferred: u32,
    pub cap: u32,
    pub reserved: Option<u8>,
    /// Whether pressure comes near enough to the cap to plan for spills.
    pub may_spill: bool,
    /// The cap at the top of each block, if it varies.
    pub by_block: Option<Vec<u32>>,
}

#[derive(Clone, Copy)]
pub struct ValueState {
    pub register: u8,
    /// For the first value of a web, the register that all of the web wants.
    pub home: u8,
    /// Whether `source` already holds the value, or will without a store.
    pub is_saved: bool,
    pub block: BlockId,
    /// What to reload from: a constant, a twin in the next file, or nothing while never spilled.
    pub source: Operand,
}

/// The words of any tuple but a warpgroup's accumulator.
pub type Tuple = ArrayVec<Value, 8>;

/// Which value each occupied register holds at some point.
pub type Residents = Vec<(Value, u8)>;

pub struct Allocator<'a> {
    pub function: &'a mut Function,
    pub structure: &'a Structure,
    pub liveness: &'a Liveness,
    pub transfer: Transfer,
    pub limits: Limits,
    pub hints: Hints,
    pub rivals: Rivals,
    pub anchors: Anchors,
    pub crossings: Crossings,
    pub next: NextUses,
    /// For a loop's header, the loop's highest pressure.
    pub pressures: Vec<u32>,
    pub values: Vec<ValueState>,
    pub occupants: [Value; 256],
    /// The registers that may be named so far, and those of them that hold nothing.
    pub usable: RegisterSet,
    pub free: RegisterSet,
    /// The position at which a value that wants each register will be defined.
    pub wanted_at: [u32; 256],
    /// The position until which a memory access may still be reading each register.
    pub busy_until: [u32; 256],
    pub named: u32,
    pub position: u32,
    pub block: BlockId,
    pub output: Vec<Inst>,
    pub entries: Vec<Residents>,
    pub exits: Vec<Residents>,
    /// Each block's phis in this file.
    pub phis: Vec<Vec<Phi>>,
    /// The values that have twins.
    pub spilled: Vec<Value>,
}

impl<'a> Allocator<'a> {
    pub fn new(
        function: &'a mut Function,
        structure: &'a Structure,
        liveness: &'a Liveness,
        file: File,
        limits: Limits,
        mut pressures: Vec<u32>,
    ) -> Allocator<'a> {
        for id in function.block_ids().rev() {
            let inside = if structure.is_header(id) { structure.parent(id) } else { id };
            if let Some(header) = structure.loop_of(inside) {
                pressures[header.index()] = pressures[header.index()].max(pressures[id.index()]);
            }
        }
        let mut usable = RegisterSet::below(limits.preferred);
        limits.reserved.inspect(|&reserved| usable.remove(reserved));
        let unplaced = ValueState {
            register: NOWHERE,
            home: NOWHERE,
            is_saved: false,
            block: BlockId::NONE,
            source: Operand::UNDEF,
        };
        let blocks = function.blocks.len();
        let hints = Hints::new(function, liveness, file);
        let limit_at =
            |block: usize| limits.by_block.as_ref().map_or(limits.cap, |caps| caps[block]);
        Allocator {
            anchors: if file == File::Gpr {
                Anchors::new(function, &hints, limit_at)
            } else {
                Anchors::default()
            },
            rivals: if file == File::Gpr {
                Rivals::new(function, &hints)
            } else {
                Rivals::default()
            },
            hints,
            crossings: Crossings::default(),
            next: NextUses::new(function, structure, liveness, file, limits.may_spill),
            values: vec![unplaced; function.value_count()],
            transfer: Transfer { file, origin: 0 },
            occupants: [Value::NONE; 256],
            usable,
            free: usable,
            wanted_at: [0; 256],
            busy_until: [0; 256],
            named: 0,
            position: 0,
            block: BlockId::ENTRY,
            output: Vec::new(),
            entries: vec![Vec::new(); blocks],
            exits: vec![Vec::new(); blocks],
            phis: vec![Vec::new(); blocks],
            spilled: Vec::new(),
            function,
            structure,
            liveness,
            limits,
            pressures,
        }
    }

    /// Returns how many registers were named.
    pub fn run(mut self) -> u32 {
        self.extend_to(self.anchors.top.next_multiple_of(abi::REGISTER_GRANULE));
        self.study_calls();
        for id in self.function.block_ids() {
            self.block = id;
            if let Some(caps) = &self.limits.by_block {
                self.limit_to(caps[id.index()]);
            }
            self.position = self.hints.block_starts[id.index()];
            self.next.enter(self.function, self.structure, self.liveness, id);
            self.enter_block();
            let prefetches = is_huge(&self.function[id])
                && self.transfer.file == File::Gpr
                && self.pressures[id.index()] >= self.limits.cap;
            let mut insts = std::mem::take(&mut self.function[id].insts);
            self.output.reserve(insts.len());
            for (index, inst) in insts.iter().enumerate() {
                self.position += 1;
                if let Some(upcoming) = insts.get(index + RELOAD_LEAD).filter(|_| prefetches) {
                    self.prefetch(upcoming);
                }
                if inst.is_boundary() {
                    self.allocate_boundary(inst);
                    continue;
                }
                self.allocate_inst(inst);
                if let Some(cap) =
                    limit_set_by(self.function, inst).filter(|_| self.limits.by_block.is_some())
                {
                    self.limit_to(cap);
                }
                self.output.push(*inst);
            }
            insts.clear();
            self.function[id].insts = std::mem::replace(&mut self.output, insts);
            self.next.leave(self.function, self.liveness, id);
            let residents = self.residents();
            residents.iter().for_each(|&(_, register)| self.release(register));
            self.exits[id.index()] = residents;
        }
        self.connect_blocks();
        self.named
    }

    /// Lets at least `count` registers be named, as far as the cap allows.
    pub fn extend_to(&mut self, count: u32) {
        self.limits.preferred = count.max(self.limits.preferred).min(self.limits.cap);
        let mut more = RegisterSet::below(self.limits.preferred) & !self.usable;
        self.limits.reserved.inspect(|&reserved| more.remove(reserved));
        (self.usable, self.free) = (self.usable | more, self.free | more);
    }

    /// Changes the cap, and empties the registers beyond it.
    fn limit_to(&mut self, cap: u32) {
        self.limits.cap = cap;
        self.extend_to(cap);
        let beyond = !RegisterSet::below(cap);
        (self.usable & !self.free & beyond)
            .iter()
            .for_each(|register| self.vacate(register, beyond));
        (self.usable, self.free) = (self.usable & !beyond, self.free & !beyond);
    }

    pub fn residents(&self) -> Residents {
        let taken = self.usable & !self.free;
        let mut residents = Residents::with_capacity(taken.len() as usize);
        residents
            .extend(taken.iter().map(|register| (self.occupants[register as usize], register)));
        residents
    }

    pub fn register_of(&self, value: Value) -> u8 {
        self.values[value.index()].register
    }

    pub fn occupy(&mut self, register: u8, value: Value) {
        debug_assert!(self.free.contains(register));
        self.free.remove(register);
        self.occupants[register as usize] = value;
        self.values[value.index()].register = register;
        self.named = self.named.max(u32::from(register) + 1);
    }

    pub fn release(&mut self, register: u8) {
        let value = std::mem::replace(&mut self.occupants[register as usize], Value::NONE);
        self.values[value.index()].register = NOWHERE;
        self.free.insert(register);
    }

    /// Puts a new value in a register, which the rest of its web will then want.
    pub fn define(&mut self, register: u8, value: Value) {
        self.occupy(register, value);
        self.values[value.index()].block = self.block;
        let home = &mut self.values[self.hints[value].web.index()].home;
        if *home == NOWHERE || self.position == self.hints.block_starts[self.block.index()] {
            *home = register;
        }
        if self.hints[value].next_start != 0 {
            self.wanted_at[*home as usize] = self.hints[value].next_start;
        }
    }

    /// The value's stand-in in the next file, or the constant that it is.
    pub fn source_of(&mut self, value: Value) -> Operand {
        if self.values[value.index()].source == Operand::UNDEF {
            self.values[value.index()].source = self.function.new_value(self.transfer.spill_file());
            self.spilled.push(value);
        }
        self.values[value.index()].source
    }

    /// Takes a live value out of its register. Outside its own block, the store comes later.
    pub fn evict(&mut self, register: u8) {
        let value = self.occupants[register as usize];
        let twin = self.source_of(value);
        let state = &mut self.values[value.index()];
        if state.block == self.block && !std::mem::replace(&mut state.is_saved, true) {
            self.output.push(self.transfer.spill(
                &mut self.function.operands,
                twin,
                self.transfer.register(register),
            ));
            self.busy_until[register as usize] = self.position + LATE_READ_SPAN;
        }
        self.release(register);
    }

    /// Brings a live value into a free register, from another or from its source.
    pub fn bring(&mut self, register: u8, value: Value) {
        let (transfer, from) = (self.transfer, self.register_of(value));
        let operands = &mut self.function.operands;
        if from == NOWHERE {
            self.output.push(transfer.reload(
                operands,
                transfer.register(register),
                self.values[value.index()].source,
            ));
        } else {
            self.output.push(transfer.copy(
                operands,
                transfer.register(register),
                transfer.register(from),
            ));
            self.release(from);
        }
        self.occupy(register, value);
    }

    fn allocate_inst(&mut self, inst: &Inst) {
        let kind: Kind = self.transfer.file.into();
        if !self.function.operands.all(inst).iter().any(|operand| operand.kind == kind) {
            return;
        }
        self.transfer.origin = inst.origin;
        let mut all = ArrayVec::<Operand, { ir::MAX_OPERANDS }>::new();
        all.extend(self.function.operands.all(inst).iter().copied());
        let results = inst.dst_count();
        let values_in = |range: Range<usize>| {
            all[range].iter().filter(|word| word.kind == kind).map(|word| Value(word.data))
        };

        // Tuples first: they may push single words aside.
        let mut read = RegisterSet::EMPTY;
        if inst.accumulates() && kind == Kind::Gpr {
            self.gather_product(inst, &all, &mut read);
        } else if inst.joined != 0 {
            let is_tuple = |group: &Range<usize>| {
                group.start >= results && group.len() > 1 && all[group.start].kind == kind
            };
            let mut tuples: ArrayVec<_, 8> = inst.groups().filter(is_tuple).collect();
            tuples.sort_by_key(|group| std::cmp::Reverse(group.len()));
            for group in tuples {
                self.gather_tuple(&values_in(group).collect::<Tuple>(), &mut read);
            }
        }
        values_in(results..all.len())
            .map(|value| self.register_of(value))
            .filter(|&at| at != NOWHERE)
            .for_each(|at| read.insert(at));
        for value in values_in(results..all.len()) {
            if self.register_of(value) == NOWHERE {
                let register = self.find_register(value, read, RegisterSet::EMPTY);
                self.bring(register, value);
                read.insert(register);
            }
        }
        for used in
            self.function.operands.uses_mut(inst).iter_mut().filter(|used| used.kind == kind)
        {
            used.data = self.values[used.data as usize].register.into();
        }
        if inst.addressed_space().is_some() || inst.is(Opcode::Shfl) || inst.is_warp_product() {
            let until = self.position
                + if inst.is_warp_product() { PRODUCT_READ_SPAN } else { LATE_READ_SPAN };
            read.iter().for_each(|register| self.busy_until[register as usize] = until);
        }
        let mut freed = RegisterSet::EMPTY;
        for value in values_in(results..all.len()) {
            if !self.next.pass(value) && self.register_of(value) != NOWHERE {
                freed.insert(self.register_of(value));
                self.release(self.register_of(value));
            }
        }

        // Results that overwrite an old content have no choice, so they go first.
        let mut written = RegisterSet::EMPTY;
        for index in 0..self.function.operands.olds(inst).len() {
            let old = self.function.operands.olds(inst)[index];
            if old.kind == kind && all[index].kind == kind {
                self.define(old.data as u8, Value(all[index].data));
                written.insert(old.data as u8);
            }
        }
        for group in inst
            .groups()
            .take_while(|group| group.start < results)
            .filter(|group| all[group.start].kind == kind)
        {
            if self.register_of(Value(all[group.start].data)) != NOWHERE {
                continue;
            }
            let words: Tuple = values_in(group).collect();
            self.clear_anchors(&words, written, read);
            let first = match words[..] {
                [only] => self.find_register(only, written, freed),
                _ => self.clear_window(&words, written, read),
            };
            for (&value, register) in words.iter().zip(first..) {
                self.define(register, value);
                written.insert(register);
            }
        }
        for (index, word) in all[..results].iter().enumerate().filter(|(_, word)| word.kind == kind)
        {
            let (value, register) = (Value(word.data), self.register_of(Value(word.data)));
            self.function.operands.dsts_mut(inst)[index].data = register.into();
            self.next.pass(value);
            if self.next.distance[value.index()] == DEAD {
                // An unused word of a load is written all the same, when the others are.
                if inst.addressed_space().is_some() {
                    self.busy_until[register as usize] = self.position + LATE_READ_SPAN;
                }
                self.release(register);
            }
        }
        if inst.is(Opcode::Mov)
            && !inst.is_guarded()
            && matches!(all[1].kind, Kind::Imm | Kind::Const | Kind::SharedBase)
        {
            let state = &mut self.values[all[0].data as usize];
            (state.source, state.is_saved) = (all[1], true);
        }
    }
}
