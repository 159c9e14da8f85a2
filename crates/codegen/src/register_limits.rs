//! How many registers may be named where, in a kernel that trades them among its warpgroups.

use ir::{Function, Inst, Op, Operand};
use sass::sm90::abi;
use sass::{Mods, Opcode};

use crate::Error;

/// Warpgroup products name no register below this one. ptxas's never do.
pub const FIRST_PRODUCT_REGISTER: u32 = 24;

/// The registers that may be named after `inst`, if it changes that.
pub fn limit_set_by(function: &Function, inst: &Inst) -> Option<u32> {
    let count = || function.operands.srcs(inst)[0].data.min(abi::MAX_REGISTERS);
    (inst.op == Op::Limit).then(|| count() - abi::RESERVED_REGISTERS)
}

/// Drops each `setmaxnreg`, for a kernel whose threads all start with every register.
pub fn drop_trades(function: &mut Function) {
    function.trades_registers = false;
    let Function { blocks, operands, .. } = function;
    for block in blocks {
        block.insts.retain_mut(|inst| match inst.op {
            Op::Hw(Opcode::Usetmaxreg) if inst.dst_count() == 1 => {
                operands.rewrite(inst, Op::Copy, Mods::NONE, &[Operand::TRUE]);
                true
            }
            Op::Limit | Op::Hw(Opcode::Usetmaxreg) => false,
            _ => true,
        });
    }
}

/// The limit at the top of each block, or nothing if it is `initial` throughout.
pub fn limits_at_entry(function: &Function, initial: u32) -> Option<Vec<u32>> {
    extreme_limits(function, initial, u32::min)
}

/// Of the limits that the paths to each block bring, the one that `pick` prefers.
fn extreme_limits(
    function: &Function,
    initial: u32,
    pick: fn(u32, u32) -> u32,
) -> Option<Vec<u32>> {
    if !function.trades_registers {
        return None;
    }
    let last_set =
        |block: &ir::Block| block.insts.iter().rev().find_map(|inst| limit_set_by(function, inst));
    let set: Vec<_> = function.blocks.iter().map(last_set).collect();
    let mut limits = vec![u32::MAX - pick(0, u32::MAX); function.blocks.len()];
    limits[0] = initial;
    // A block comes back only for another limit, of which there are few.
    let mut work = vec![0];
    while let Some(at) = work.pop() {
        let leaving = set[at].unwrap_or(limits[at]);
        for succ in &function.blocks[at].succs {
            if pick(leaving, limits[succ.index()]) != limits[succ.index()] {
                limits[succ.index()] = leaving;
                work.push(succ.index());
            }
        }
    }
    Some(limits)
}

/// Refuses an instruction that needs more registers than may be named where it stands.
pub fn check_room(function: &Function, initial: u32) -> Result<(), Error> {
    let limits = limits_at_entry(function, initial);
    let highest = extreme_limits(function, initial, u32::max);
    for (at, block) in function.blocks.iter().enumerate() {
        let [mut limit, mut most] =
            [&limits, &highest].map(|limits| limits.as_ref().map_or(initial, |limits| limits[at]));
        for inst in &block.insts {
            limit = limit_set_by(function, inst).unwrap_or(limit);
            if inst.is(Opcode::Usetmaxreg) && inst.mods.has(sass::mods::Release) && limit > most {
                let [wanted, most] = [limit, most].map(|n| n + abi::RESERVED_REGISTERS);
                let message = format!(
                    "setmaxnreg.dec cannot lower the registers to {wanted}: a thread has at most {most}"
                );
                return Err(Error::new(message, Some(inst.origin)));
            } else if inst.is(Opcode::Usetmaxreg) {
                most = function.operands.srcs(inst)[0].data - abi::RESERVED_REGISTERS;
            }
            if registers_needed(function, inst) > limit {
                // XLA looks for these words.
                let [has, needs] =
                    [limit, registers_needed(function, inst)].map(|n| n + abi::RESERVED_REGISTERS);
                let message = format!(
                    "(C7602) Insufficient registers ({has}) to compile instruction in function {}. \
                     Try to compile with register target of {needs} or higher",
                    function.name
                );
                return Err(Error::new(message, Some(inst.origin)));
            }
        }
    }
    Ok(())
}

/// The least limit under which `inst` can be allocated, or zero if any will do.
pub fn registers_needed(function: &Function, inst: &Inst) -> u32 {
    if inst.accumulates() {
        let sources = function.operands.srcs(inst);
        let a = (sources.len() - ir::product::A) as u32;
        let metadata = u32::from(sources[ir::product::METADATA] != Operand::UNDEF);
        let results = inst.dst_count() as u32;
        FIRST_PRODUCT_REGISTER
            + if a + metadata > 0 { results.next_multiple_of(4) } else { results }
            + a
            + metadata
    } else if inst.is(Opcode::Dmma) {
        // Two windows of eight, above the one that holds the stack pointer.
        24
    } else {
        0
    }
}
