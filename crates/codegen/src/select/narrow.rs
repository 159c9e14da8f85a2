//! Scales by a power of two with two `LEA`s, in place of one `IMAD.WIDE`, beside the tensor cores.
//!
//! While a product runs on Hopper, a wide multiplication holds up its scheduler, and with it the
//! next product. That costs Triton's matmuls up to 13%. Needs SSA. Linear.

use ir::{File, Function, Inst, Kind, Operand, Operands};
use sass::mods::{Extended, High, SignExtend, Signed};
use sass::{Mods, Opcode};

use crate::cfg::Structure;

const ZERO: Operand = Operand::ZERO;

pub fn narrow_multiplications(function: &mut Function, structure: &Structure) {
    if function.chip.is_before_hopper() {
        return;
    }
    let has = |function: &Function, id, is_product: fn(&Inst) -> bool| {
        structure.loop_of(id).is_some() && function[id].insts.iter().any(is_product)
    };
    // The long products of other warpgroups also run beside the code outside the loop.
    let is_everywhere = function.block_ids().any(|id| has(function, id, Inst::accumulates));
    for id in function.block_ids() {
        if !is_everywhere && !has(function, id, Inst::is_warp_product) {
            continue;
        }
        for inst in std::mem::take(&mut function[id].insts) {
            match shift_of(&function.operands, &inst) {
                Some(shift) => {
                    let halves = halves(function, &inst, shift);
                    function[id].insts.extend(halves)
                }
                None => function[id].insts.push(inst),
            }
        }
    }
}

/// The power of two by which a plain wide multiplication scales a register.
fn shift_of(operands: &Operands, inst: &Inst) -> Option<u32> {
    let is_plain = inst.is(Opcode::ImadWide)
        && inst.mods.without(Signed) == Mods::NONE
        && inst.dst_count() == 2
        && !inst.is_guarded();
    let srcs = is_plain.then(|| operands.srcs(inst))?;
    // As a signed factor, the highest power is negative.
    let factor = srcs[1].as_imm().filter(|&it| it.is_power_of_two() && it < 1 << 31)?;
    (srcs[0].kind == Kind::Gpr && srcs.iter().all(|src| src.is_bare())).then(|| factor.ilog2())
}

fn halves(function: &mut Function, inst: &Inst, shift: u32) -> [Inst; 2] {
    let carry = function.new_value(File::Pred);
    let operands = &mut function.operands;
    let (dsts, srcs) = (operands.dsts(inst), operands.srcs(inst));
    let (low, high, index, base) = (dsts[0], dsts[1], srcs[0], [srcs[2], srcs[3]]);
    let (count, origin) = (Operand::imm(shift), inst.origin);
    let upper = Mods::of(High).with(Extended).with_if(inst.mods.has(Signed), SignExtend);
    [
        operands.make(
            Opcode::Lea,
            Mods::NONE,
            &[low, carry],
            &[index, base[0], ZERO, count],
            origin,
        ),
        operands.make(Opcode::Lea, upper, &[high], &[index, base[1], ZERO, count, carry], origin),
    ]
}
