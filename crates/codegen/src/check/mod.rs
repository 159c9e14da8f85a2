//! Checks the program after each pass, when [`Options::verify`](crate::Options::verify) is set.
//!
//! Nothing here calls an analysis that the passes use, so that one mistake cannot hide another.

mod allocation;
mod graph;
mod operands;
mod values;

use ir::{BlockId, Function, Inst};

use crate::Error;
use crate::cfg::Structure;
use crate::regalloc::Allocation;

/// What the passes so far have promised. Each stage keeps what still applies from those before.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    #[default]
    Lowered,
    Normalized,
    Ssa,
    Legal,
    Allocated,
    Finished,
    LaidOut,
}

/// A broken promise.
struct Fault {
    message: String,
    origin: Option<u32>,
}

type Checked<T = ()> = Result<T, Fault>;

impl Fault {
    fn in_block(block: BlockId, problem: impl std::fmt::Display) -> Fault {
        Fault { message: format!("{block} {problem}"), origin: None }
    }

    fn at(function: &Function, block: BlockId, inst: &Inst, problem: String) -> Fault {
        let message = format!("`{}` in {block} {problem}", function.describe(inst));
        Fault { message, origin: Some(inst.origin).filter(|&origin| origin != 0) }
    }
}

#[derive(Default)]
pub struct Checker {
    stage: Stage,
    /// The program as it last stood in SSA form, which the allocated one must still mean.
    unallocated: Function,
}

impl Checker {
    /// Checks the program as `pass` has left it.
    pub fn after(
        &mut self,
        pass: &str,
        function: &Function,
        structure: &Structure,
        allocation: Allocation,
    ) -> Result<(), Error> {
        self.stage = match pass {
            "cfg" => Stage::Normalized,
            "ssa" => Stage::Ssa,
            "legalize" => Stage::Legal,
            "allocate" => Stage::Allocated,
            "finish" => Stage::Finished,
            "layout" => Stage::LaidOut,
            _ => self.stage,
        };
        self.check(function, structure, allocation).map_err(|Fault { message, origin }| {
            let name = &function.name;
            Error::new(format!("Verification of '{name}' failed after '{pass}': {message}"), origin)
        })
    }

    fn check(
        &mut self,
        function: &Function,
        structure: &Structure,
        allocation: Allocation,
    ) -> Checked {
        let stage = self.stage;
        graph::check_edges(function, stage)?;
        operands::check(function, stage, allocation)?;
        if (Stage::Normalized..Stage::LaidOut).contains(&stage) {
            let dominators = graph::check_normal_form(function, structure)?;
            if (Stage::Ssa..Stage::Allocated).contains(&stage) {
                values::check(function, &dominators)?;
            }
        }
        match stage {
            Stage::Legal => self.unallocated.clone_from(function),
            Stage::Allocated => allocation::check(&self.unallocated, function, allocation)?,
            _ => {}
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
