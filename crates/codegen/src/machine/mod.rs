//! From allocated code to bytes: the passes that know about addresses and cycles.

mod calls;
mod collective;
mod emit;
mod finish;
mod layout;
mod scoreboards;
mod stalls;
mod templates;
mod uniform;
mod warpgroups;

pub use calls::expand_calls;
pub use collective::{
    expand_collectives, is_collective_sync, make_room_for_collectives, settle_collectives,
};
pub use emit::{emit, origins};
pub use finish::{finish, reload_uniforms};
pub use layout::lay_out;
pub use scoreboards::assign_scoreboards;
pub use stalls::{assign_stalls, serialize, split_long_stalls};
pub use uniform::move_uniform_operands;
pub use warpgroups::protect_products;

use ir::{Inst, Kind, Op, Operand};
use sass::Opcode;
use sass::sm90::abi;

/// The uniform registers that hold one thing for the whole kernel, and one for passing through.
const DESCRIPTOR: u8 = abi::FIRST_UNIFORM_REGISTER;
const SHARED_BASE: u8 = DESCRIPTOR + 2;
const UNIFORM_SCRATCH: u8 = SHARED_BASE + 1;
/// Those that hold the operands of instructions which take no others.
const UNIFORM_OPERANDS: std::ops::Range<u8> = 8..48;

const fn uniform(number: u8) -> Operand {
    Operand::new(Kind::Uniform, number as u32)
}

/// The size of the one numbering that [`resource`] gives to the registers of all files.
const RESOURCES: usize = 320;

fn resource(operand: &Operand) -> Option<usize> {
    let first = match operand.kind {
        Kind::Gpr => 0,
        Kind::Pred => 256,
        // Only the first is used, and it takes the number of PT.
        Kind::UniformPred => 263,
        Kind::Uniform if operand.data != u32::from(sass::URZ) => 264,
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
