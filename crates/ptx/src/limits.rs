//! The sizes beyond which a module is refused. `docs/ptxas.md` lists them for users.

/// Offsets are 32 bits wide.
pub const SOURCE_BYTES: usize = u32::MAX as usize - 1;
/// Nested `{ }` blocks in a function.
pub const BLOCK_DEPTH: usize = 256;
/// Nested parentheses and operators in a constant expression.
pub const EXPRESSION_DEPTH: u32 = 128;
pub const ARRAY_DIMENSIONS: usize = 32;
pub const VARIABLE_BYTES: u64 = 1 << 40;
/// The bytes up to the last initialised element, over all variables.
pub const INITIALIZED_BYTES: u64 = 1 << 30;
/// The names that `name<N>` may declare in a module outside `.reg`, where it is free.
pub const NUMBERED_VARIABLES: u64 = 1 << 16;
/// The entries of variables that indirect calls name as their targets, over all such calls.
pub const CALL_TABLE_ENTRIES: usize = 1 << 22;
/// The dotted words of one instruction.
pub const MODIFIERS: usize = 32;
/// The operands of one instruction, counting a vector or a list as one.
pub const OPERANDS: usize = 32;
/// Checking stops at this many errors.
pub const ERRORS: usize = 20;
