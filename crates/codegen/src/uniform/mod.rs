//! Moves work and values to the uniform datapath, where that pays.
//!
//! Needs legalised SSA whose converged blocks are marked. Two kinds of value go there: the
//! descriptors of warpgroup products, with the arithmetic that a loop does for them, and invariants
//! that a loop can read straight from a uniform register, which frees a register and a bank.
//!
//! A warp has one set of uniform registers, so they are written only in converged blocks. Each value
//! keeps one register for life. If none is free it stays where it was, and any operand that is then
//! in the wrong file is moved, so no choice can be wrong. Afterwards no code may be removed as dead:
//! uniform registers are not values. Linear, for nests of bounded depth.

mod assign;
mod choose;
mod rewrite;

use ir::{Function, Inst, Op, Operand};
use sass::Opcode;

use crate::analysis::Uniformity;
use crate::cfg::Structure;

const MAX_DEPTH: u32 = 16;

/// Where a value is kept.
#[derive(Clone, Copy, PartialEq)]
enum Home {
    Vector,
    /// Made as before, and then copied to a uniform register for those that can read it there.
    Imported,
    /// Made by a uniform instruction, or by a phi of a loop.
    Computed,
    /// Only descriptors take it, so each is made from this value and constant directly.
    Sum(Operand, u32),
}

/// Returns whether anything changed.
pub fn use_uniform_datapath(
    function: &mut Function,
    structure: &Structure,
    facts: &Uniformity,
) -> bool {
    let deepest = function.block_ids().map(|id| structure.depth(id)).max().unwrap_or(0);
    let is_plain = !function.follows_abi() && !function.blocks.iter().any(crate::huge::is_huge);
    if !is_plain || !(1..=MAX_DEPTH).contains(&deepest) {
        return false;
    }
    let Some(mut homes) = choose::choose(function, structure, facts) else { return false };
    let registers = assign::assign(function, structure, &mut homes);
    rewrite::rewrite(function, structure, &homes, &registers);
    true
}

/// Whether the whole warp runs all of the block together.
fn is_steady(block: &ir::Block) -> bool {
    let may_part = |inst: &Inst| inst.is(Opcode::Yield) || inst.is(Opcode::Nanosleep);
    block.is_converged && !block.insts.iter().any(may_part)
}

/// The instruction of the uniform datapath that does the same.
fn twin_of(inst: &Inst) -> Option<Opcode> {
    use Opcode::*;
    let Op::Hw(opcode) = inst.op else { return None };
    let twin = match opcode {
        Iadd3 => Uiadd3,
        Imad => Uimad,
        Lea => Ulea,
        Lop3 => Ulop3,
        Shf => Ushf,
        Sel => Usel,
        Isetp => Uisetp,
        Mov => Umov,
        _ => return None,
    };
    (!inst.is_guarded()).then_some(twin)
}

/// The words of a product's descriptors, or nothing for any other instruction.
fn descriptors<'a>(function: &'a Function, inst: &Inst) -> &'a [Operand] {
    if inst.accumulates() { &function.operands.srcs(inst)[ir::product::DESCRIPTORS] } else { &[] }
}
