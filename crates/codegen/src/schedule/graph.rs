//! The dependences between a block's instructions.
//!
//! Edges are linear in the block: stores form a chain in each memory, so an access needs an edge
//! only from the last store that it may alias, which is sought among a bounded number.

use ir::{Effect, Inst, Kind, Op, Operand, Operands, Space, Value, address};
use sass::mods::{Eviction, Width};
use sass::sm90::timing::{self, Pipe, Read};
use sass::{Chip, Opcode};

use crate::analysis::Lists;

const MAX_STORES_PASSED: usize = 16;
/// About how long a memory instruction takes to read its registers.
const LATE_READ: u16 = 12;
/// About how long the products of the block before go on.
const EARLIER_PRODUCTS: u16 = 256;
const NONE: u32 = u32::MAX;
const PREDICATE_SLOTS: usize = 8;
const REGISTER_SLOTS: usize = 256;
/// Uniform predicates and registers come first, under either naming.
const UNIFORM_SLOTS: usize = PREDICATE_SLOTS + sass::URZ as usize + 1;

/// What operands name.
pub enum Naming {
    /// SSA values. `replaces` maps the next value of each loop variable to its current one: if the
    /// two are never live together they can share a register.
    Values {
        replaces: Vec<Value>,
        /// The results of warpgroup products, which only a wait makes readable.
        is_awaited: Vec<bool>,
    },
    Registers {
        slots: u32,
    },
}

#[derive(Clone, Copy)]
pub struct Node {
    pub pipe: Pipe,
    latency: u16,
    /// The cycles from the top of the block before it can issue, for the sake of earlier blocks.
    pub delay: u16,
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub to: u32,
    pub latency: u16,
}

/// The last writer of a value or register, and the head of its list of readers since.
#[derive(Clone, Copy)]
struct History {
    block: u32,
    writer: u32,
    last_read: u32,
}

#[derive(Default)]
struct MemoryHistory {
    stores: Vec<u32>,
    loads_since_store: Vec<u32>,
}

pub struct Graph {
    pub chip: Chip,
    pub nodes: Vec<Node>,
    pub successors: Lists<Edge>,
    naming: Naming,
    edges: Vec<(u32, Edge)>,
    block: u32,
    histories: Vec<History>,
    /// A reader, and the read before it.
    reads: Vec<(u32, u32)>,
    memories: [MemoryHistory; 3],
    /// The accesses that the next ordered instruction must follow.
    since_ordered: Vec<u32>,
    last_ordered: u32,
    last_exit: u32,
    last_exchange: u32,
    /// The last instruction that may part or gather the warp, and the warp-wide ones since.
    last_regrouping: u32,
    since_regrouping: Vec<u32>,
}

impl Default for Edge {
    fn default() -> Edge {
        Edge { to: NONE, latency: 0 }
    }
}

impl Graph {
    pub fn new(chip: Chip, naming: Naming) -> Graph {
        let names = match &naming {
            Naming::Values { replaces, .. } => replaces.len(),
            Naming::Registers { slots } => PREDICATE_SLOTS + REGISTER_SLOTS + *slots as usize,
        };
        Graph {
            chip,
            nodes: Vec::new(),
            successors: Lists::default(),
            naming,
            edges: Vec::new(),
            block: 0,
            histories: vec![
                History { block: 0, writer: NONE, last_read: NONE };
                UNIFORM_SLOTS + names
            ],
            reads: Vec::new(),
            memories: Default::default(),
            since_ordered: Vec::new(),
            last_ordered: NONE,
            last_exit: NONE,
            last_exchange: NONE,
            last_regrouping: NONE,
            since_regrouping: Vec::new(),
        }
    }

    pub fn build(&mut self, operands: &Operands, insts: &[Inst]) {
        self.block += 1;
        self.nodes.clear();
        self.edges.clear();
        self.reads.clear();
        self.since_ordered.clear();
        self.memories = Default::default();
        (self.last_ordered, self.last_exit, self.last_exchange) = (NONE, NONE, NONE);
        self.last_regrouping = NONE;
        self.since_regrouping.clear();
        let (mut wall, mut arrival, mut wait, mut product) = (NONE, NONE, NONE, NONE);
        // About the cycles that the products since the last wait take: one for each result.
        let mut work = 0;
        for (inst, node) in insts.iter().zip(0..) {
            self.nodes.push(describe(self.chip, inst));
            self.add_edge(wall, node, 0);
            // Registers change hands at these, in ways that no operand shows.
            let hands_over = matches!(self.naming, Naming::Registers { .. })
                && (inst.is(Opcode::WarpgroupArrive) || inst.is(Opcode::WarpgroupDepbar));
            if inst.is_boundary() || inst.op == Op::Limit || hands_over {
                (wall.wrapping_add(1)..node).for_each(|earlier| self.add_edge(earlier, node, 0));
                wall = node;
            }
            if arrival != NONE || wait != NONE {
                self.add_warpgroup_edges(operands, inst, node, [arrival, wait]);
            }
            match inst.op {
                Op::Hw(Opcode::WarpgroupArrive) => arrival = node,
                Op::Hw(Opcode::WarpgroupDepbar) => {
                    // A wait that leaves groups pending is taken to be for those of long ago.
                    let is_for_all = operands.srcs(inst)[0] == Operand::ZERO;
                    self.add_edge(product, node, if is_for_all { work } else { 0 });
                    if is_for_all && product == NONE && wait == NONE {
                        self.nodes[node as usize].delay = EARLIER_PRODUCTS;
                    }
                    (wait, work) = (node, 0);
                }
                _ if inst.accumulates() => {
                    (product, work) = (node, work.saturating_add(inst.dst_count() as u16))
                }
                _ => {}
            }
            self.add_operand_edges(operands, inst, node);
            self.add_effect_edges(operands, insts, node);
        }
        self.successors.regroup(insts.len(), &self.edges);
    }

    fn add_edge(&mut self, from: u32, to: u32, latency: u16) {
        if from != NONE && from != to {
            self.edges.push((from, Edge { to, latency }));
        }
    }

    fn history(&mut self, operand: Operand) -> &mut History {
        let first = match (&self.naming, operand.kind) {
            (_, Kind::UniformPred) => 0,
            (_, Kind::Uniform) => PREDICATE_SLOTS,
            (Naming::Values { .. }, _) | (_, Kind::Pred) => UNIFORM_SLOTS,
            (_, Kind::Gpr) => UNIFORM_SLOTS + PREDICATE_SLOTS,
            _ => UNIFORM_SLOTS + PREDICATE_SLOTS + REGISTER_SLOTS,
        };
        let history = &mut self.histories[first + operand.data as usize];
        if history.block != self.block {
            *history = History { block: self.block, writer: NONE, last_read: NONE };
        }
        history
    }

    /// Keeps what makes a product's operands above its arrival, and what reads its results below a
    /// wait. All else may fill the time between.
    fn add_warpgroup_edges(
        &mut self,
        operands: &Operands,
        inst: &Inst,
        node: u32,
        [arrival, wait]: [u32; 2],
    ) {
        let Naming::Values { is_awaited, .. } = &self.naming else { return };
        let words = || operands.uses(inst).iter().filter(|used| used.kind == Kind::Gpr);
        if !inst.accumulates() {
            let reads_result = words().any(|word| is_awaited[word.data as usize]);
            return self.add_edge(if reads_result { wait } else { NONE }, node, 0);
        }
        for &word in words().filter(|_| arrival != NONE) {
            let writer = self.history(word).writer;
            self.add_edge(if writer < arrival { writer } else { NONE }, arrival, 0);
        }
    }

    fn add_operand_edges(&mut self, operands: &Operands, inst: &Inst, node: u32) {
        let pipe = self.nodes[node as usize].pipe;
        let uses = operands.uses(inst);
        for (index, &used) in uses.iter().enumerate().filter(|(_, used)| is_named(used)) {
            let read = self.reads.len() as u32;
            let history = self.history(used);
            let (writer, before) =
                (history.writer, std::mem::replace(&mut history.last_read, read));
            self.reads.push((node, before));
            let Some(&producer) = self.nodes.get(writer as usize) else { continue };
            let latency = match used.kind {
                Kind::Slot => 1,
                Kind::Uniform => {
                    self.chip.read_after_write(producer.pipe, pipe, Read::Uniform).into()
                }
                Kind::Gpr if producer.pipe == Pipe::Warpgroup => 1,
                _ if producer.pipe.is_variable() => producer.latency,
                Kind::Gpr => self.chip.read_after_write(producer.pipe, pipe, Read::Register).into(),
                _ if inst.is_guarded() && index == uses.len() - 1 => {
                    self.chip.read_after_write(producer.pipe, pipe, Read::Guard).into()
                }
                _ => self.chip.read_after_write(producer.pipe, pipe, Read::Predicate).into(),
            };
            self.add_edge(writer, node, latency);
        }
        // A last reload may discard what it read.
        if inst.op == Op::Reload && inst.mods.has(Eviction::LastUse) {
            self.follow_readers(uses[0], node);
            // That forgot the readers, so the slot's next store must follow this as it does a write.
            self.history(uses[0]).writer = node;
        }
        if let Naming::Values { .. } = self.naming {
            operands
                .olds(inst)
                .iter()
                .filter(|old| old.is_value())
                .for_each(|&old| self.follow_readers(old, node));
        }
        for &dst in operands.dsts(inst).iter().filter(|dst| is_named(dst)) {
            match &self.naming {
                _ if dst.is_uniform() => self.follow_readers(dst, node),
                Naming::Values { replaces, .. } if replaces[dst.data as usize] == Value::NONE => {}
                Naming::Values { replaces, .. } => {
                    self.follow_readers(Operand::new(dst.kind, replaces[dst.data as usize].0), node)
                }
                Naming::Registers { .. } => self.follow_readers(dst, node),
            }
            let earlier = std::mem::replace(&mut self.history(dst).writer, node);
            self.add_edge(earlier, node, 1);
        }
    }

    /// Keeps `node`, which overwrites `operand`, after those that read it.
    fn follow_readers(&mut self, operand: Operand, node: u32) {
        let mut read = std::mem::replace(&mut self.history(operand).last_read, NONE);
        while let Some(&(reader, before)) = self.reads.get(read as usize) {
            let is_late =
                operand.kind == Kind::Gpr && self.nodes[reader as usize].pipe == Pipe::Memory;
            self.add_edge(reader, node, if is_late { LATE_READ } else { 0 });
            read = before;
        }
    }

    fn add_effect_edges(&mut self, operands: &Operands, insts: &[Inst], node: u32) {
        let inst = &insts[node as usize];
        match operands.effect(inst) {
            Effect::Pure => return,
            Effect::WarpWide => {
                self.since_regrouping.push(node);
                return self.add_edge(self.last_regrouping, node, 0);
            }
            _ if inst.is_terminator() => return,
            Effect::ReadOnly => return self.add_edge(self.last_exit, node, 0),
            Effect::Load(space) => {
                for memory in memories(space) {
                    let stores = &self.memories[memory].stores;
                    let must_follow = |&(passed, &store): &(usize, &u32)| {
                        passed == MAX_STORES_PASSED
                            || self.may_alias(operands, &insts[store as usize], inst)
                    };
                    let store = stores
                        .iter()
                        .rev()
                        .enumerate()
                        .find(must_follow)
                        .map_or(NONE, |(_, &store)| store);
                    self.add_edge(store, node, 0);
                    self.memories[memory].loads_since_store.push(node);
                }
            }
            Effect::Store(space) => {
                for memory in memories(space) {
                    while let Some(load) = self.memories[memory].loads_since_store.pop() {
                        self.add_edge(load, node, 0);
                    }
                    self.add_edge(
                        self.memories[memory].stores.last().copied().unwrap_or(NONE),
                        node,
                        0,
                    );
                    self.memories[memory].stores.push(node);
                }
            }
            _ if inst.is_exchange() => {
                let before = std::mem::replace(&mut self.last_exchange, node);
                self.add_edge(before, node, 0);
            }
            Effect::Ordered | Effect::Collective => {
                while let Some(access) = self.since_ordered.pop() {
                    self.add_edge(access, node, 0);
                }
                if matches!(
                    inst.op,
                    Op::Hw(
                        Opcode::Warpsync
                            | Opcode::Yield
                            | Opcode::Nanosleep
                            | Opcode::Exit
                            | Opcode::Call
                    )
                ) {
                    while let Some(wide) = self.since_regrouping.pop() {
                        self.add_edge(wide, node, 0);
                    }
                    self.last_regrouping = node;
                }
                let before = std::mem::replace(&mut self.last_ordered, node);
                if inst.is(Opcode::Exit) || inst.is(Opcode::Bpt) {
                    self.last_exit = node;
                }
                return self.add_edge(before, node, 0);
            }
        }
        self.add_edge(self.last_ordered, node, 0);
        self.since_ordered.push(node);
    }

    fn may_alias(&self, operands: &Operands, store: &Inst, load: &Inst) -> bool {
        // What a copy writes may not be read before a wait.
        if store.is(Opcode::Ldgsts) || store.is(Opcode::Ldgdepbar) {
            return false;
        }
        let is_plain = !load.is(Opcode::Ldsm)
            && matches!(store.op, Op::Hw(Opcode::Stg | Opcode::Sts | Opcode::Stl | Opcode::St));
        // One register may hold different addresses at different times.
        if !is_plain
            || store.addressed_space() != load.addressed_space()
            || matches!(self.naming, Naming::Registers { .. })
        {
            return true;
        }
        let extent = |inst: &Inst| {
            let start = operands.srcs(inst)[address::OFFSET].data as i32;
            start..start + i32::from(inst.mods.get::<Width>().bytes())
        };
        let (written, read) = (extent(store), extent(load));
        !store.mods.has(sass::mods::Order::Weak)
            || operands.srcs(store)[..address::OFFSET] != operands.srcs(load)[..address::OFFSET]
            || (written.start < read.end && read.start < written.end)
    }
}

fn is_named(operand: &Operand) -> bool {
    operand.is_value() || operand.is_uniform()
}

fn memories(space: Space) -> std::ops::Range<usize> {
    match space {
        Space::Global => 0..1,
        Space::Shared => 1..2,
        Space::Local => 2..3,
        Space::Generic => 0..3,
    }
}

fn describe(chip: Chip, inst: &Inst) -> Node {
    let opcode = match inst.op {
        Op::Hw(opcode) => opcode,
        Op::Spill => Opcode::Stl,
        Op::Reload => Opcode::Ldl,
        Op::Address => Opcode::Mov,
        _ => Opcode::Bra,
    };
    let pipe = chip.pipe(opcode, inst.mods);
    Node {
        pipe,
        latency: if pipe.is_variable() { timing::typical_latency(opcode, inst.mods) } else { 0 },
        delay: 0,
    }
}
