//! Instruction selection: passes that fit SSA code to the machine's instructions.

mod addresses;
mod balance;
mod bit_tests;
mod combine;
mod expand;
mod guards;
mod legalize;
mod narrow;
mod textures;
mod vectorize;

pub use addresses::fold_addresses;
pub use balance::{Load, balance_pipes};
pub use bit_tests::fuse_bit_tests;
pub use combine::{combine, fuse_multiply_adds};
pub use expand::expand_wide;
pub use guards::selects_to_guards;
pub use legalize::{commute, legalize};
pub use narrow::narrow_multiplications;
pub use textures::settle_textures;

use ir::{Inst, Operand, Operands};

/// A copy of an instruction's sources, to read while the pool changes.
pub type Sources = arrayvec::ArrayVec<Operand, 24>;

fn sources(operands: &Operands, inst: &Inst) -> Sources {
    operands.srcs(inst).iter().copied().collect()
}
