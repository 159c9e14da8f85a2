//! Keeps variables in the frame when far too many are live through far too many blocks.
//!
//! Later passes cost the values live into each block, which may be the square of the input. Most of
//! those would be spilled anyway. A demoted variable is loaded by each block that reads it and stored
//! by each that writes it, so it is live into none. Needs a normalised graph, before SSA form.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use ir::{BlockId, File, Function, Inst, Kind, Operand, Operands, Value};
use sass::mods::Compare;
use sass::{Mods, Opcode};

use crate::analysis::Liveness;
use crate::cfg::Structure;

/// Half as many again as there are registers, so that only a kernel that must spill has more.
const LIVE_PER_BLOCK: usize = 384;
/// Once that is exceeded, this many stay: they leave registers for each block's own work.
const KEPT_PER_BLOCK: usize = 128;
/// A few long blocks can afford any number.
const LIVE_PER_INSTRUCTION: usize = 8;
const NOT_DEMOTED: u32 = u32::MAX;

/// The liveness of all variables, after demoting enough of them for it to be of linear size.
pub fn bound_liveness(function: &mut Function, structure: &Structure) -> Liveness {
    let (blocks, insts) = (function.blocks.len(), function.inst_count());
    let room = |per_block| per_block * blocks + LIVE_PER_INSTRUCTION * insts;
    if let Ok(liveness) = Liveness::within(function, None, room(LIVE_PER_BLOCK), |_| 0) {
        return liveness;
    }
    let mentions = find_mentions(function);
    let idleness = |variable: Value| {
        let Mentions { first, last, blocks } = mentions[variable.index()];
        (last - first + 1) / blocks
    };
    let kept = Liveness::within(function, None, room(KEPT_PER_BLOCK), idleness);
    let demoted = kept.err().unwrap_or_default();
    let offsets = place_in_frame(function, structure, &demoted, &mentions);
    access_through_frame(function, &offsets);
    Liveness::new(function, None)
}

/// The blocks that name a variable.
#[derive(Clone, Copy, Default)]
struct Mentions {
    first: u32,
    last: u32,
    blocks: u32,
}

fn find_mentions(function: &Function) -> Vec<Mentions> {
    let mut all = vec![Mentions::default(); function.value_count()];
    for id in function.block_ids() {
        let operands = function[id].insts.iter().flat_map(|inst| function.operands.all(inst));
        for variable in operands.filter_map(|operand| operand.value()) {
            let mentions = &mut all[variable.index()];
            if mentions.blocks == 0 {
                *mentions = Mentions { first: id.0, last: id.0, blocks: 1 };
            } else if mentions.last != id.0 {
                (mentions.last, mentions.blocks) = (id.0, mentions.blocks + 1);
            }
        }
    }
    all
}

/// Gives each variable its offset. Outside loops every edge runs forwards, so a word is free again
/// after the last block, or outermost loop, that names its variable.
fn place_in_frame(
    function: &mut Function,
    structure: &Structure,
    demoted: &[Value],
    mentions: &[Mentions],
) -> Vec<u32> {
    let mut outermost: Vec<u32> = Vec::with_capacity(function.blocks.len());
    for id in function.block_ids() {
        let is_inner = structure.depth(id) > u32::from(structure.is_header(id));
        outermost.push(if is_inner { outermost[structure.parent(id).index()] } else { id.0 });
    }
    let lifetime = |variable: &Value| {
        let Mentions { first, last, .. } = mentions[variable.index()];
        (outermost[first as usize], outermost[last as usize], variable.index())
    };
    let mut lifetimes: Vec<_> = demoted.iter().map(lifetime).collect();
    lifetimes.sort_unstable();
    let mut offsets = vec![NOT_DEMOTED; function.value_count()];
    let mut words = BinaryHeap::new();
    for (start, end, variable) in lifetimes {
        offsets[variable] = match words.peek() {
            Some(&Reverse((busy_until, offset))) if busy_until < start => {
                words.pop();
                offset
            }
            _ => {
                let offset = function.frame_bytes.next_multiple_of(4);
                function.frame_bytes = offset + 4;
                offset
            }
        };
        words.push(Reverse((end, offsets[variable])));
    }
    offsets
}

fn access_through_frame(function: &mut Function, offsets: &[u32]) {
    // Carries a predicate to and from memory.
    let word = function.new_value(File::Gpr);
    let is_demoted = |operand: &Operand| {
        operand.value().is_some_and(|variable| offsets[variable.index()] != NOT_DEMOTED)
    };
    let mut held_in = vec![BlockId::NONE; offsets.len()];
    let mut last_write = vec![0; offsets.len()];
    let Function { blocks, operands, .. } = function;
    let mut named = Vec::new();
    for (block, id) in blocks.iter_mut().zip((0..).map(BlockId)) {
        let insts = std::mem::take(&mut block.insts);
        for (at, inst) in insts.iter().enumerate() {
            let written = operands.dsts(inst).iter().filter(|dst| is_demoted(dst));
            written.for_each(|dst| last_write[dst.data as usize] = at);
        }
        for (at, inst) in insts.into_iter().enumerate() {
            let access = |operand: Operand| Access {
                variable: Operand::new(operand.kind, operand.data),
                offset: Operand::imm(offsets[operand.data as usize]),
                word,
                origin: inst.origin,
            };
            // A warp's sync stays next to the exchange that it is for.
            let sync = block.insts.pop_if(|last| last.is(Opcode::Warpsync) && inst.is_exchange());
            named.extend(operands.uses(&inst).iter().copied().filter(is_demoted));
            for used in named.drain(..) {
                if std::mem::replace(&mut held_in[used.data as usize], id) != id {
                    access(used).load(operands, &mut block.insts);
                }
            }
            block.insts.extend(sync.into_iter().chain([inst]));
            named.extend(operands.dsts(&inst).iter().copied().filter(is_demoted));
            for dst in named.drain(..) {
                held_in[dst.data as usize] = id;
                if last_write[dst.data as usize] == at {
                    access(dst).store(operands, &mut block.insts);
                }
            }
        }
    }
}

struct Access {
    variable: Operand,
    offset: Operand,
    word: Operand,
    origin: u32,
}

impl Access {
    fn load(self, operands: &mut Operands, insts: &mut Vec<Inst>) {
        let Access { variable, offset, word, origin } = self;
        let address = [Operand::FRAME, Operand::ZERO, offset];
        if variable.kind == Kind::Pred {
            insts.push(operands.make(Opcode::Ldl, Mods::NONE, &[word], &address, origin));
            let (differs, pair) = (Mods::of(Compare::Ne), [word, Operand::ZERO]);
            insts.push(operands.make(Opcode::Isetp, differs, &[variable], &pair, origin));
        } else {
            insts.push(operands.make(Opcode::Ldl, Mods::NONE, &[variable], &address, origin));
        }
    }

    fn store(self, operands: &mut Operands, insts: &mut Vec<Inst>) {
        let Access { mut variable, offset, word, origin } = self;
        if variable.kind == Kind::Pred {
            let choice = [Operand::imm(1), Operand::ZERO, variable];
            insts.push(operands.make(Opcode::Sel, Mods::NONE, &[word], &choice, origin));
            variable = word;
        }
        let srcs = [Operand::FRAME, Operand::ZERO, offset, variable];
        insts.push(operands.make(Opcode::Stl, Mods::NONE, &[], &srcs, origin));
    }
}
