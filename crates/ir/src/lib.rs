//! Internal to warpsmith: the compiler's intermediate representation.
//!
//! One IR runs from lowering to emission. Its values are 32-bit scalars and predicates, and its
//! operations are the machine's, plus a few pseudo-operations that keep 64-bit arithmetic whole
//! until addresses have been matched. It passes through three states:
//!
//! 1. As lowered, a value may be written many times and any source may be any kind of operand.
//! 2. In SSA form, each value has one definition, which dominates its uses.
//! 3. Once allocated, a value's number is its register.

mod asynchronous;
mod builder;
pub mod call;
mod effects;
mod function;
mod instruction;
mod operand;
mod print;
mod texture;

pub use asynchronous::{groups, product};
pub use builder::Builder;
pub use effects::{Effect, Space};
pub use function::{Block, BlockId, Edges, Function, Phi};
pub use instruction::{Inst, MAX_OPERANDS, Op, Operands, address};
pub use operand::{File, Kind, Operand, Value};
