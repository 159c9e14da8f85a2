//! Keeps other instructions off the registers of a warpgroup's products.
//!
//! Needs finished code. No scoreboard guards a product: it owns its registers from its issue until a
//! wait covers its group, and a `WARPGROUP.ARRIVE` must come between any other use of them and its
//! issue. This pass adds whatever waits and arrivals the registers, as allocated, still lack. A wait
//! cannot cover a group that has not ended; if one would have to, each product is run on its own.
//! Blocks are swept until what is in flight settles, which is soon: a register's age only falls.

use ir::{Block, Function, Inst, Kind, Op, Operand, Operands, product};
use sass::mods::EndsGroup;
use sass::{Mods, Opcode};

/// How many groups have ended since a product took a register, its own included.
type Age = u8;
const LANDED: Age = Age::MAX;
/// A wait can leave at most seven groups pending, so all older ones are alike.
const OLDEST: Age = 8;

#[derive(Clone, PartialEq)]
struct InFlight {
    written: [Age; 256],
    read: [Age; 256],
}

/// Returns the origin of the first instruction that made products wait where the PTX does not.
pub fn protect_products(function: &mut Function) -> Option<u32> {
    if !function.blocks.iter().flat_map(|block| &block.insts).any(Inst::is_warpgroup_product) {
        return None;
    }
    function.blocks.iter_mut().for_each(merge_commits);
    let entries = in_flight_at_entry(function);
    let Function { blocks, operands, .. } = function;
    let mut waits = Vec::new();
    for (number, (block, mut state)) in blocks.iter().zip(entries).enumerate() {
        for (at, inst) in block.insts.iter().enumerate() {
            let age = state.youngest_disturbed(operands, inst);
            if age != LANDED {
                waits.push((number, at, age, inst.origin));
                state.wait(age.saturating_sub(1));
            }
            state.step(operands, inst);
        }
    }
    let unended = waits.iter().find(|&&(_, _, age, _)| age == 0);
    if unended.is_some() {
        blocks.iter_mut().for_each(|block| serialize(operands, block));
    } else {
        for &(number, at, age, origin) in waits.iter().rev() {
            blocks[number].insts.insert(at, wait(operands, age - 1, origin));
        }
    }
    blocks.iter_mut().for_each(|block| add_arrivals(operands, block));
    unended.or(waits.first()).map(|&(.., origin)| origin)
}

fn wait(operands: &mut Operands, pending: Age, origin: u32) -> Inst {
    operands.make(Opcode::WarpgroupDepbar, Mods::NONE, &[], &[Operand::imm(pending.into())], origin)
}

fn registers(words: &[Operand]) -> impl Iterator<Item = usize> {
    words.iter().filter(|word| word.kind == Kind::Gpr).map(|word| word.data as usize)
}

/// The sources that a product reads while it is in flight.
fn held_sources<'a>(operands: &'a Operands, inst: &Inst) -> &'a [Operand] {
    &operands.srcs(inst)[product::METADATA..]
}

/// Lets the last product before a commit end the group itself.
fn merge_commits(block: &mut Block) {
    let mut open: Option<usize> = None;
    let mut kept: Vec<Inst> = Vec::with_capacity(block.insts.len());
    for &inst in &block.insts {
        match open {
            _ if inst.accumulates() => open = Some(kept.len()),
            Some(last) if inst.is_warpgroup_product() => {
                kept[last].mods = kept[last].mods.with(EndsGroup);
                open = None;
                continue;
            }
            _ if inst.is(Opcode::WarpgroupDepbar) => open = None,
            _ => {}
        }
        kept.push(inst);
    }
    block.insts = kept;
}

fn in_flight_at_entry(function: &Function) -> Vec<InFlight> {
    let mut entries =
        vec![InFlight { written: [LANDED; 256], read: [LANDED; 256] }; function.blocks.len()];
    let mut is_stale = vec![true; function.blocks.len()];
    while is_stale.contains(&true) {
        for (at, block) in function.blocks.iter().enumerate() {
            if std::mem::take(&mut is_stale[at]) {
                let mut state = entries[at].clone();
                block.insts.iter().for_each(|inst| state.step(&function.operands, inst));
                for succ in &block.succs {
                    is_stale[succ.index()] |= entries[succ.index()].absorb(&state);
                }
            }
        }
    }
    entries
}

impl InFlight {
    fn ages(&mut self) -> impl Iterator<Item = &mut Age> {
        self.written.iter_mut().chain(&mut self.read)
    }

    /// Returns whether anything changed.
    fn absorb(&mut self, other: &InFlight) -> bool {
        let before = self.clone();
        self.ages()
            .zip(other.written.iter().chain(&other.read))
            .for_each(|(age, &theirs)| *age = theirs.min(*age));
        *self != before
    }

    fn wait(&mut self, pending: Age) {
        self.ages().filter(|age| **age > pending).for_each(|age| *age = LANDED);
    }

    fn step(&mut self, operands: &Operands, inst: &Inst) {
        if inst.is(Opcode::WarpgroupDepbar) {
            self.wait(operands.srcs(inst)[0].data as Age);
        } else if inst.is_warpgroup_product() {
            registers(operands.dsts(inst)).for_each(|at| self.written[at] = 0);
            registers(held_sources(operands, inst)).for_each(|at| self.read[at] = 0);
            if inst.mods.has(EndsGroup) {
                self.ages().filter(|age| **age < OLDEST).for_each(|age| *age += 1);
            }
        }
    }

    /// The age of the youngest product that `inst` must wait for.
    fn youngest_disturbed(&self, operands: &Operands, inst: &Inst) -> Age {
        if matches!(inst.op, Op::Hw(Opcode::Usetmaxreg | Opcode::Call | Opcode::Ret)) {
            return self.written.into_iter().chain(self.read).fold(LANDED, Age::min);
        }
        // Products add to one accumulator in the order of their issue.
        let kept_apart = if inst.accumulates() { operands.srcs(inst) } else { operands.all(inst) };
        let results = registers(kept_apart).map(|at| self.written[at]);
        results.chain(registers(operands.dsts(inst)).map(|at| self.read[at])).fold(LANDED, Age::min)
    }
}

fn serialize(operands: &mut Operands, block: &mut Block) {
    for mut inst in std::mem::take(&mut block.insts) {
        if inst.accumulates() {
            inst.mods = inst.mods.with(EndsGroup);
            block.insts.extend([inst, wait(operands, 0, inst.origin)]);
        } else {
            block.insts.push(inst);
        }
    }
}

/// Gives each product an arrival in its own block, after all other uses of its registers. The
/// arrival gets those registers as its sources, so that it waits for them.
fn add_arrivals(operands: &mut Operands, block: &mut Block) {
    if !block.insts.iter().any(Inst::accumulates) {
        return;
    }
    // For each register, how many instructions lie up to its last other write, and other access.
    let (mut written, mut accessed) = ([0; 256], [0; 256]);
    let mut arrival = None;
    for inst in std::mem::take(&mut block.insts) {
        let here = block.insts.len();
        if inst.is(Opcode::WarpgroupArrive) {
            arrival = Some(here);
        } else if inst.accumulates() {
            let own = [operands.dsts(&inst), held_sources(operands, &inst)].concat();
            let (results, sources) = own.split_at(inst.dst_count());
            let last_uses = registers(results)
                .map(|at| accessed[at])
                .chain(registers(sources).map(|at| written[at]));
            let earliest = last_uses.max().unwrap_or(0);
            let at = *arrival.insert(arrival.filter(|&at| at >= earliest).unwrap_or(here));
            if at == here {
                block.insts.push(operands.make(
                    Opcode::WarpgroupArrive,
                    Mods::NONE,
                    &[],
                    &[],
                    inst.origin,
                ));
            }
            let mut awaited = [operands.srcs(&block.insts[at]), &own].concat();
            awaited.retain(|word| word.kind == Kind::Gpr);
            awaited.sort_unstable_by_key(|word| word.data);
            awaited.dedup();
            operands.rewrite(&mut block.insts[at], Opcode::WarpgroupArrive, Mods::NONE, &awaited);
        } else {
            registers(operands.dsts(&inst)).for_each(|at| written[at] = here + 1);
            registers(operands.all(&inst)).for_each(|at| accessed[at] = here + 1);
        }
        block.insts.push(inst);
    }
}
