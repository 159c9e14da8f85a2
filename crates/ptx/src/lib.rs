//! The PTX front end: text in, a checked [`Module`] out. Internal to warpsmith.
//!
//! A module holds no tree. Each function is a flat run of [`Instruction`]s whose names are already
//! dense indices and whose constants are already bits. What [`parse`] returns can be trusted:
//!
//! - modifiers form a legal combination for the opcode, the `.target` and the `.version`;
//! - operands have the count, kind and width that the combination demands ([`Opcode`] lists them);
//! - every label that is used is defined, and every direct call matches its callee.
//!
//! The exception is an opcode for which [`Opcode::is_checked`] is false: its names are resolved and
//! its target is checked, but its modifiers and operands are as they were written.

mod check;
mod constant;
mod cursor;
mod diagnostic;
mod instruction;
mod isa;
mod limits;
mod matrix;
mod modifiers;
mod module;
mod names;
mod opcode;
mod parser;
mod special;
pub mod texture;
mod types;

pub use diagnostic::{Diagnostic, Severity, Span};
pub use instruction::{Address, Base, Guard, Instruction, List, Operand, Selector};
pub use matrix::{Layout, Matrix, Shape};
pub use modifiers::{
    CacheOp, Compare, Completion, Eviction, Flag, Mode, Modifiers, Operation, Proxy, Rounding,
    Scope, Semantics,
};
pub use module::{
    Arch, ArchSuffix, DebugStrings, Directives, FuncId, Function, Initializer, Inlined, Label,
    LabelId, Linkage, LocalId, Location, Module, Param, Pointee, Pragma, RegId, Relocation,
    SourceFile, SourcePoint, Symbol, Target, VarId, Variable, Version,
};
pub use opcode::Opcode;
pub use special::{Axis, SpecialReg};
pub use types::{Space, Type};

/// Parses and checks one module. Its warnings are in [`Module::warnings`].
///
/// # Errors
/// The diagnostics found; at least one is an error.
pub fn parse(source: &[u8]) -> Result<Module<'_>, Vec<Diagnostic>> {
    parse_files(source, &[source.len()])
}

/// Parses files that lie end to end in `source` as one module. `ends` has the offset after each.
///
/// # Errors
/// As for [`parse`].
pub fn parse_files<'s>(source: &'s [u8], ends: &[usize]) -> Result<Module<'s>, Vec<Diagnostic>> {
    parser::Parser::new(source).run(ends)
}
