//! From allocated code to bytes: the passes that know about addresses and cycles.

mod arrivals;
mod calls;
mod collective;
mod earlier;
mod emit;
mod finish;
mod layout;
mod offload;
mod scoreboards;
mod shared_spills;
mod split;
mod stalls;
mod subroutines;
mod templates;
mod uniform;
mod warpgroups;

pub use arrivals::delay_arrivals;
pub use calls::expand_calls;
pub use collective::{
    expand_collectives, is_collective_sync, make_room_for_collectives, settle_collectives,
};
pub use earlier::adapt_to_earlier_chip;
pub use emit::{emit, origins};
pub use finish::{finish, reload_uniforms};
pub use layout::lay_out;
pub use offload::offload_integer_pipe;
pub use scoreboards::assign_scoreboards;
pub use shared_spills::{make_room_for_shared_spills, spill_to_shared};
pub use stalls::{add_nops, assign_stalls, serialize};
pub use uniform::{copy_to_uniform, move_uniform_operands, needs_uniform_operands};
pub use warpgroups::protect_products;

use std::ops::Range;

use ir::{Inst, Kind, Op, Operand};
use sass::Opcode;
use sass::sm90::abi;

/// The uniform registers that hold one thing for the whole kernel, and one for passing through.
const DESCRIPTOR: u8 = abi::FIRST_UNIFORM_REGISTER;
const SHARED_BASE: u8 = DESCRIPTOR + 2;
const UNIFORM_SCRATCH: u8 = SHARED_BASE + 1;
/// Those that hold the operands of instructions which take no others.
pub const UNIFORM_OPERANDS: Range<u8> = 8..24;
/// Those that the uniform datapath uses for descriptors and for values. Its scratch follows.
pub const UNIFORM_DESCRIPTORS: Range<u8> = 24..40;
pub const UNIFORM_VALUES: Range<u8> = 40..60;
pub const UNIFORM_PREDICATES: Range<u8> = 1..4;

const fn uniform(number: u8) -> Operand {
    Operand::new(Kind::Uniform, number as u32)
}

/// The size of the one numbering that [`resource`] gives to the registers of all files.
const RESOURCES: usize = 336;

fn resource(operand: &Operand) -> Option<usize> {
    // A test for the commonest kind is better predicted than a jump on all of them.
    if operand.kind == Kind::Gpr {
        return Some(operand.data as usize);
    }
    let first = match operand.kind {
        Kind::Pred => 256,
        Kind::UniformPred if operand.data != u32::from(sass::PT) => 264,
        Kind::Uniform if operand.data != u32::from(sass::URZ) => 272,
        _ => return None,
    };
    Some(first + operand.data as usize)
}

fn opcode_of(inst: &Inst) -> Opcode {
    match inst.op {
        Op::Hw(opcode) => opcode,
        Op::Switch => Opcode::Brx,
        Op::Address => Opcode::Mov,
        other => unreachable!("{other:?} is gone after layout"),
    }
}
