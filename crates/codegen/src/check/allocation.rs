//! Proves that allocated code gives each instruction the values that it had in SSA form.
//!
//! It works backwards, after Rideau and Leroy. A source is a need: this place must hold that value.
//! Moves, swaps, spills and reloads pass a need on to another place, and an edge renames a phi to
//! its argument. The value's definition meets the need; any other write, or the entry, fails it.
//! Order within a block is free, so scheduled code is checked in the same way.
//!
//! Each need crosses each block once, and a sweep walks only the blocks that have new ones.

use std::collections::{HashMap, HashSet};

use ir::{BlockId, Effect, Function, Inst, Kind, Op, Operand};
use sass::mods::{Compare, Eviction, Lut};
use sass::sm90::abi;
use sass::{Mods, Opcode};

use super::{Checked, Fault};
use crate::regalloc::Allocation;

const ZERO: Operand = Operand::ZERO;
const TRUE: Operand = Operand::TRUE;

/// What an instruction does that only moves contents. A word holds a predicate as zero or not.
enum Move {
    Copy(Operand),
    Xor(Operand, Operand),
}

fn as_move(function: &Function, inst: &Inst) -> Option<Move> {
    use Opcode::{Imad, Isetp, Lop3, Mov, Plop3, Sel};
    if inst.is_guarded() || inst.dst_count() != 1 {
        return None;
    }
    let plain = |word: Operand| Some(word).filter(|word| word.is_bare());
    let is_allocated = |word: Operand| word.is_value() && word.is_bare();
    let table = inst.mods.get::<Lut>().0;
    let source = match (inst.op, function.operands.srcs(inst)) {
        (Op::Copy | Op::Spill | Op::Reload | Op::Hw(Mov), &[source]) => plain(source)?,
        (Op::Hw(Imad), &[ZERO, ZERO, source]) if inst.mods == Mods::NONE => plain(source)?,
        (Op::Hw(Plop3), &[source, TRUE, TRUE]) if table == 0xf0 => plain(source)?,
        (Op::Hw(Lop3), &[a, b, ZERO]) | (Op::Hw(Plop3), &[a, b, TRUE])
            if table == 0xf0 ^ 0xcc && is_allocated(a) && is_allocated(b) =>
        {
            return Some(Move::Xor(a, b));
        }
        (Op::Hw(Sel), &[ZERO, one, test]) if one == Operand::imm(1) => plain(test.negated())?,
        (Op::Hw(Isetp), &[word, ZERO]) if inst.mods == Mods::of(Compare::Ne) => plain(word)?,
        _ => return None,
    };
    Some(Move::Copy(source))
}

/// The source of an instruction that copies within a file, or sets a register to a constant.
fn copied(function: &Function, inst: &Inst) -> Option<Operand> {
    match as_move(function, inst)? {
        Move::Copy(source) if !inst.is(Opcode::Sel) && !inst.is(Opcode::Isetp) => Some(source),
        _ => None,
    }
}

/// The program before allocation. A copy is no instruction here, only another name for its source.
struct Original<'a> {
    function: &'a Function,
    insts: HashMap<u32, (BlockId, &'a Inst)>,
    meanings: HashMap<Operand, Operand>,
    definitions: HashMap<Operand, &'a Inst>,
    phis: HashMap<Operand, (BlockId, &'a [Operand])>,
}

impl<'a> Original<'a> {
    fn new(function: &'a Function) -> Self {
        let (insts, meanings, definitions, phis) = Default::default();
        let mut this = Original { function, insts, meanings, definitions, phis };
        for id in function.block_ids() {
            this.phis.extend(function[id].phis.iter().map(|phi| (phi.dst, (id, &phi.args[..]))));
            for inst in &function[id].insts {
                let dsts = function.operands.dsts(inst);
                if let Some(source) = copied(function, inst) {
                    this.meanings.insert(dsts[0], this.meaning(source));
                } else if !function.operands.all(inst).is_empty() {
                    this.insts.insert(inst.identity(), (id, inst));
                    if let [only] = *dsts {
                        this.definitions.insert(only, inst);
                    }
                }
            }
        }
        this.meanings.remove(&Operand::UNDEF);
        this
    }

    fn meaning(&self, word: Operand) -> Operand {
        *self.meanings.get(&word.bare()).unwrap_or(&word.bare())
    }

    /// Whether `inst`, which reads no register, computes `value` again.
    fn is_recomputed(&self, value: Operand, function: &Function, inst: &Inst) -> bool {
        self.definitions.get(&value).is_some_and(|first| {
            let uses = self.function.operands.uses(first);
            (first.op, first.mods) == (inst.op, inst.mods)
                && uses == function.operands.uses(inst)
                && uses.iter().all(|used| !used.is_value())
                && self.function.operands.effect(first) == Effect::Pure
        })
    }
}

/// A value or constant that some place must hold, and the instruction that will read it.
#[derive(Clone, Copy)]
struct Need<'a> {
    value: Operand,
    reader: (BlockId, &'a Inst),
}

/// The needs at one point in a block.
#[derive(Default)]
struct Needs<'a> {
    places: HashMap<Operand, Vec<Need<'a>>>,
    /// In the middle of a swap, a value is the exclusive or of several places.
    mixed: Vec<(Vec<Operand>, Need<'a>)>,
}

impl<'a> Needs<'a> {
    fn add(&mut self, place: Operand, need: Need<'a>) {
        if need.value.kind == Kind::Undef {
            return;
        }
        let known = self.places.entry(place).or_default();
        if known.iter().all(|other| other.value != need.value) {
            known.push(need);
        }
    }

    /// Passes what is needed of `place` on to the exclusive or of `sources`.
    fn redirect(&mut self, place: Operand, sources: &[Operand]) {
        let own = self.places.remove(&place).unwrap_or_default();
        self.mixed.extend(own.into_iter().map(|need| (vec![place], need)));
        for (mut places, need) in std::mem::take(&mut self.mixed) {
            if places.contains(&place) {
                for toggled in [place].iter().chain(sources) {
                    match places.iter().position(|other| other == toggled) {
                        Some(at) => _ = places.swap_remove(at),
                        None => places.push(*toggled),
                    }
                }
            }
            match places[..] {
                [only] => self.add(only, need),
                _ => self.mixed.push((places, need)),
            }
        }
    }

    /// Ends the needs of `place`, and gives one that its new content does not meet.
    fn write(&mut self, place: Operand, meets: impl Fn(Operand) -> bool) -> Option<Need<'a>> {
        let mixed = self.mixed.iter().find(|(places, _)| places.contains(&place));
        let own = self.places.remove(&place).unwrap_or_default();
        own.into_iter().find(|need| !meets(need.value)).or(mixed.map(|&(_, need)| need))
    }
}

struct Proof<'a> {
    original: Original<'a>,
    function: &'a Function,
}

pub(super) fn check(before: &Function, function: &Function, allocation: Allocation) -> Checked {
    let proof = Proof { original: Original::new(before), function };
    proof.check_instructions_kept()?;
    check_stack_pointer(function, allocation)?;
    let mut arriving: Vec<Needs> = function.blocks.iter().map(|_| Needs::default()).collect();
    let mut seen = HashSet::new();
    let mut is_first_sweep = true;
    while is_first_sweep || arriving.iter().any(|needs| !needs.places.is_empty()) {
        for id in function.block_ids().rev() {
            let mut needs = std::mem::take(&mut arriving[id.index()]);
            if !is_first_sweep && needs.places.is_empty() {
                continue;
            }
            for inst in function[id].insts.iter().rev() {
                proof.step_back(id, inst, &mut needs, is_first_sweep)?;
            }
            if let Some(&(_, need)) = needs.mixed.first() {
                return Err(proof.unmet(need, format!("a swap in {id} is incomplete")));
            }
            // Sorted, so that the same fault is the one reported each time.
            let mut places: Vec<_> = needs.places.into_iter().collect();
            places.sort_unstable_by_key(|(place, _)| (place.kind as u8, place.data));
            for (place, need) in places.iter().flat_map(|(p, all)| all.iter().map(|n| (*p, *n))) {
                if id == BlockId::ENTRY {
                    return Err(
                        proof.unmet(need, format!("on some path nothing puts it in {place}"))
                    );
                }
                let phi = proof.original.phis.get(&need.value).filter(|(home, _)| *home == id);
                for (edge, &pred) in before[id].preds.iter().enumerate() {
                    let value =
                        phi.map_or(need.value, |(_, args)| proof.original.meaning(args[edge]));
                    if seen.insert((pred, place, value)) {
                        arriving[pred.index()].add(place, Need { value, ..need });
                    }
                }
            }
        }
        is_first_sweep = false;
    }
    Ok(())
}

fn check_stack_pointer(function: &Function, allocation: Allocation) -> Checked {
    let operands = &function.operands;
    let insts =
        || function.block_ids().flat_map(|id| function[id].insts.iter().map(move |i| (id, i)));
    let has_frame =
        insts().any(|(_, inst)| operands.uses(inst).iter().any(|u| u.kind == Kind::Frame));
    let stack = Operand::new(Kind::Gpr, abi::STACK_REGISTER.into());
    match insts().find(|(_, inst)| operands.dsts(inst).contains(&stack)) {
        Some((id, inst)) if has_frame || allocation.slots > 0 || function.follows_abi() => {
            Err(Fault::at(function, id, inst, "overwrites the stack pointer".to_owned()))
        }
        _ => Ok(()),
    }
}

impl<'a> Proof<'a> {
    fn original_of(&self, inst: &Inst) -> Option<(BlockId, &'a Inst)> {
        let has_operands = !self.function.operands.all(inst).is_empty();
        self.original.insts.get(&inst.identity()).copied().filter(|_| has_operands)
    }

    /// Every instruction is still there, once, in its block, with only its registers changed.
    fn check_instructions_kept(&self) -> Checked {
        let (before, function) = (self.original.function, self.function);
        let edges = |function: &'a Function| function.blocks.iter().map(|block| &block.succs);
        if !edges(before).eq(edges(function)) {
            return Err(Fault::in_block(BlockId::ENTRY, "starts another graph than it did"));
        }
        let unnamed =
            |word: &Operand| if word.is_value() { Operand { data: 0, ..*word } } else { *word };
        let form = |function: &'a Function, inst: &Inst| {
            let operands = &function.operands;
            let words = operands.dsts(inst).iter().chain(operands.srcs(inst)).copied();
            words.chain([operands.guard(inst)]).map(move |word| unnamed(&word))
        };
        let mut found = HashSet::new();
        for id in function.block_ids() {
            for inst in &function[id].insts {
                let Some((home, old)) = self.original_of(inst) else { continue };
                let is_same = (home, old.op, old.mods, old.joined)
                    == (id, inst.op, inst.mods, inst.joined)
                    && form(before, old).eq(form(function, inst));
                if !is_same || !found.insert(inst.identity()) {
                    let problem = format!("is not `{}`, as it was", before.describe(old));
                    return Err(Fault::at(function, id, inst, problem));
                }
            }
        }
        let lost = self.original.insts.iter().filter(|(identity, _)| !found.contains(identity));
        match lost.min_by_key(|(identity, _)| **identity) {
            Some((_, &(id, inst))) => Err(Fault::at(before, id, inst, "is lost".to_owned())),
            None => Ok(()),
        }
    }

    fn step_back(
        &self,
        block: BlockId,
        inst: &'a Inst,
        needs: &mut Needs<'a>,
        adds_sources: bool,
    ) -> Checked {
        let (operands, original) = (&self.function.operands, &self.original);
        let places = operands.dsts(inst);
        let clobbered = |need: Option<Need>| match need {
            None => Ok(()),
            Some(need) => {
                let writer = self.function.describe(inst);
                Err(self.unmet(need, format!("gets what `{writer}` in {block} writes")))
            }
        };
        // The cache may drop a slot that is read for the last time.
        if inst.op == Op::Reload && inst.mods.has(Eviction::LastUse) {
            clobbered(needs.write(operands.srcs(inst)[0], |_| false))?;
        }
        let Some((_, old)) = self.original_of(inst) else {
            match as_move(self.function, inst) {
                Some(Move::Xor(a, b)) => needs.redirect(places[0], &[a, b]),
                Some(Move::Copy(source)) if source.is_value() => {
                    needs.redirect(places[0], &[source])
                }
                Some(Move::Copy(constant)) => clobbered(needs.write(places[0], |v| v == constant))?,
                None => {
                    let meets = |value| original.is_recomputed(value, self.function, inst);
                    places.iter().try_for_each(|&place| clobbered(needs.write(place, meets)))?;
                }
            }
            return Ok(());
        };
        let before = &original.function.operands;
        for (&place, &result) in places.iter().zip(before.dsts(old)) {
            clobbered(needs.write(place, |value| value == result))?;
        }
        if let Some(site) = self.function.site(inst) {
            let last_scratch = if site.is_driver { 15 } else { u8::MAX };
            let is_lost =
                |&n: &u8| matches!(n, 20 | 21) || n <= last_scratch && !abi::is_preserved(n);
            let general = (0..u8::MAX).filter(is_lost).map(|n| Operand::new(Kind::Gpr, n.into()));
            let predicates = (0..abi::PREDICATES).map(|n| Operand::new(Kind::Pred, n.into()));
            general
                .chain(predicates)
                .try_for_each(|lost| clobbered(needs.write(lost, |_| false)))?;
        }
        if adds_sources {
            let sources = operands.srcs(inst).iter().copied().zip(before.srcs(old).iter().copied());
            // Where the guard fails, a result is whatever its own register held.
            let kept = places.iter().copied().zip(before.olds(old).iter().copied());
            let guard = [(operands.guard(inst), before.guard(old))];
            for (place, word) in sources.chain(kept).chain(guard) {
                if place.is_value() {
                    let need = Need { value: original.meaning(word), reader: (block, inst) };
                    needs.add(place.bare(), need);
                }
            }
        }
        Ok(())
    }

    fn unmet(&self, need: Need, instead: String) -> Fault {
        let (block, reader) = need.reader;
        let problem = format!("needs what was {} before allocation, but {instead}", need.value);
        Fault::at(self.function, block, reader, problem)
    }
}
