//! Hands work to the multiplier in blocks that the integer pipe holds up.
//!
//! Needs finished code: the allocator's copies are among the work, and a select is a guarded move
//! only if it leaves its result in the register of a source. Linear.

use ir::{Function, Inst, Kind, Op, Operand, Operands};
use sass::mods::Extended;
use sass::{Mods, Opcode};

use crate::select::Load;

const ZERO: Operand = Operand::ZERO;
const ONE: Operand = Operand::imm(1);
/// A guard is read some cycles sooner than a source. This many instructions cover most of them.
const GUARD_LEAD: usize = 4;

/// An `IMAD` that does the work of another instruction.
struct Offer {
    at: usize,
    srcs: [Operand; 3],
    carry: Option<Operand>,
    guard: Option<Operand>,
}

pub fn offload_integer_pipe(function: &mut Function) {
    let Function { blocks, operands, chip, .. } = function;
    let mut offers = Vec::new();
    for block in blocks.iter_mut().filter(|block| !block.cold) {
        let mut load = Load::default();
        block.insts.iter().for_each(|inst| load.add(*chip, inst));
        // Nothing is gained beyond the point where the other pipe, or the issue slot, is the limit.
        let beyond_issue = load.integer - block.insts.len() as i64;
        let Ok(wanted @ 1..) =
            usize::try_from(((load.integer - load.multiplier) / 4).min(beyond_issue / 2))
        else {
            continue;
        };
        offers.clear();
        let mut fit_to_guard = [0; 8];
        for (at, inst) in block.insts.iter().enumerate() {
            let is_timely = |guard: Operand| fit_to_guard[guard.data as usize] <= at;
            offers.extend(offer(operands, inst, at).filter(|it| it.guard.is_none_or(is_timely)));
            for dst in operands.dsts(inst).iter().filter(|dst| dst.kind == Kind::Pred) {
                fit_to_guard[dst.data as usize] = at + GUARD_LEAD;
            }
        }
        // Those that are taken are spread evenly.
        let mut owed = offers.len() / 2;
        for offer in &offers {
            owed += wanted.min(offers.len());
            if owed >= offers.len() {
                owed -= offers.len();
                accept(operands, &mut block.insts[offer.at], offer);
            }
        }
    }
}

fn offer(operands: &Operands, inst: &Inst, at: usize) -> Option<Offer> {
    let (Op::Hw(opcode), &[dst], false) = (inst.op, operands.dsts(inst), inst.is_guarded()) else {
        return None;
    };
    let is_word =
        |it: Operand| matches!(it.kind, Kind::Gpr | Kind::Imm | Kind::Const) && it.is_bare();
    let is_register = |it: Operand| it.kind == Kind::Gpr && it.is_bare() || it == ZERO;
    let is_plain = inst.mods == Mods::NONE;
    let copy = |src, guard| Offer { at, srcs: [ZERO, ZERO, src], carry: None, guard };
    let sum = |srcs, carry| Offer { at, srcs, carry, guard: None };
    Some(match (opcode, operands.srcs(inst)) {
        (Opcode::Mov, &[src]) if is_plain && is_word(src) => copy(src, None),
        (Opcode::Iadd3, &[a, b, ZERO]) if is_plain && is_register(a) && is_register(b) => {
            sum([a, ONE, b], None)
        }
        (Opcode::Iadd3, &[a, b, ZERO, carry] | &[a, b, ZERO, carry, Operand::FALSE])
            if inst.mods == Mods::of(Extended) && is_register(a) && is_register(b) =>
        {
            sum([a, ONE, b], Some(carry))
        }
        (Opcode::Sel, &[a, b, p]) if is_plain && p.kind == Kind::Pred => match (a, b) {
            (ZERO, ONE) => sum([ZERO; 3], Some(p.negated())),
            _ if a == dst && is_word(b) => copy(b, Some(p.negated())),
            _ if b == dst && is_word(a) => copy(a, Some(p)),
            _ => return None,
        },
        _ => return None,
    })
}

fn accept(operands: &mut Operands, inst: &mut Inst, offer: &Offer) {
    let [a, b, c] = offer.srcs;
    match offer.carry {
        Some(carry) => operands.rewrite(inst, Opcode::Imad, Mods::of(Extended), &[a, b, c, carry]),
        None => operands.rewrite(inst, Opcode::Imad, Mods::NONE, &offer.srcs),
    }
    if let Some(guard) = offer.guard {
        let old = operands.dsts(inst)[0];
        operands.set_guard(inst, guard, &[old]);
    }
}
