//! Moves the busiest spill slots to shared memory, in a kernel whose source allows that.
//!
//! Needs allocated code that has left one register unnamed, which gets the thread's place in a slot.
//! It takes only what costs no resident block. Linear.

use ir::{BlockId, Function, Kind, Op, Operand};
use sass::sm90::abi;
use sass::{Mods, Opcode, SpecialReg};

use crate::cfg::Structure;
use crate::occupancy::Budget;
use crate::regalloc::Allocation;

/// The loops deeper than this all count alike.
const MAX_WEIGHED_DEPTH: u32 = 8;

/// Before allocation, keeps one register back, or gives up on shared memory where none can be spared.
pub fn make_room_for_shared_spills(function: &mut Function, budget: &mut Budget) {
    let mut least = *budget;
    if function.shared_spill_start.is_some()
        && !function.follows_abi()
        && !function.trades_registers
    {
        least.starve(function);
    }
    function.shared_spill_start.take_if(|_| least.cap == budget.cap);
    budget.cap -= u32::from(function.shared_spill_start.is_some());
}

/// Returns the kernel's static shared memory, if that has grown beyond `start`.
pub fn spill_to_shared(
    function: &mut Function,
    structure: &Structure,
    allocation: &mut Allocation,
    budget: Budget,
    start: u32,
) -> Option<u32> {
    let (threads, resident_blocks) = (budget.block_threads(), budget.largest_blocks());
    let (platform, base) = (function.chip.platform(), function.shared_base());
    let share =
        platform.shared_bytes_per_sm / resident_blocks.max(1) - platform.reserved_shared_bytes;
    let room = share.min(abi::MAX_STATIC_SHARED_BYTES).checked_sub(start)? / (4 * threads);
    let moved = Some(room.min(allocation.slots)).filter(|&moved| moved > 0)?;
    let ranks = rank_slots(function, structure, allocation.slots);
    let place = Operand::new(Kind::Gpr, allocation.registers);
    (allocation.registers, allocation.slots) = (allocation.registers + 1, allocation.slots - moved);

    let Function { blocks, operands, .. } = function;
    for inst in blocks.iter_mut().flat_map(|block| &mut block.insts) {
        let Some(slot) = operands.all_mut(inst).iter_mut().find(|it| it.kind == Kind::Slot) else {
            continue;
        };
        let rank = ranks[slot.data as usize];
        let offset = Operand::imm(start + rank.min(moved) * 4 * threads);
        slot.data = rank.saturating_sub(moved);
        *inst = match (inst.op, operands.all(inst)) {
            _ if rank >= moved => continue,
            (Op::Spill, &[_, word]) => operands.make(
                Opcode::Sts,
                Mods::NONE,
                &[],
                &[place, base, offset, word],
                inst.origin,
            ),
            (_, &[word, ..]) => {
                operands.make(Opcode::Lds, Mods::NONE, &[word], &[place, base, offset], inst.origin)
            }
            _ => continue,
        };
    }
    find_place(function, place);
    Some(start + moved * 4 * threads)
}

/// Each slot's place when the most used come first.
fn rank_slots(function: &Function, structure: &Structure, slots: u32) -> Vec<u32> {
    let mut weights = vec![0u64; slots as usize];
    for id in function.block_ids() {
        let all = function[id].insts.iter().flat_map(|inst| function.operands.all(inst));
        let weight = 8u64.pow(structure.depth(id).min(MAX_WEIGHED_DEPTH));
        all.filter(|it| it.kind == Kind::Slot).for_each(|it| weights[it.data as usize] += weight);
    }
    let mut order: Vec<usize> = (0..weights.len()).collect();
    order.sort_by_key(|&slot| std::cmp::Reverse(weights[slot]));
    let mut ranks = vec![0; order.len()];
    order.iter().zip(0..).for_each(|(&slot, rank)| ranks[slot] = rank);
    ranks
}

/// Starts the kernel by setting `place` to four times the thread's number in its block.
fn find_place(function: &mut Function, place: Operand) {
    let spare = Operand::new(Kind::Gpr, 0);
    let index = |register: SpecialReg| vec![Operand::imm(register as u32)];
    let step =
        |axis: u16| vec![place, Operand::constant(abi::DRIVER_BANK, abi::NTID + 4 * axis), spare];
    let steps = [
        (Opcode::S2r, place, index(SpecialReg::TidZ)),
        (Opcode::S2r, spare, index(SpecialReg::TidY)),
        (Opcode::Imad, place, step(1)),
        (Opcode::S2r, spare, index(SpecialReg::TidX)),
        (Opcode::Imad, place, step(0)),
        (Opcode::Imad, place, vec![place, Operand::imm(4), Operand::ZERO]),
    ];
    let insts = steps
        .map(|(opcode, dst, srcs)| function.operands.make(opcode, Mods::NONE, &[dst], &srcs, 0));
    function[BlockId::ENTRY].insts.splice(0..0, insts);
}
