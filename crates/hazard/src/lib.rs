//! Internal to warpsmith: checks that stall counts, scoreboards and reuse flags order every
//! register access, on every path through finished code.
//!
//! The latencies are the emulator's, not the scheduler's. Every branch is taken to go both ways,
//! and two guards exclude each other only if they test one predicate in opposite senses. Code that
//! is reached through a relocation is checked on its own, so nothing may be in flight at either end.

mod accesses;
mod flight;
mod routine;

use std::collections::BTreeSet;
use std::fmt;

use flight::Flight;
use routine::Routine;
use sass::Chip;

/// An access that hardware would not order, or code that cannot be followed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hazard {
    pub routine: String,
    /// The byte offset of the instruction that comes too early.
    pub offset: u32,
    pub message: String,
}

impl fmt::Display for Hazard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "in '{}', {}", self.routine, self.message)
    }
}

impl std::error::Error for Hazard {}

/// Checks every kernel and function of a module.
pub fn check_module(module: &cubin::Module) -> Result<(), Hazard> {
    let chip = emu::chip_of(module);
    module.kernels.iter().try_for_each(|kernel| check_kernel(chip, kernel))?;
    module.functions.iter().try_for_each(|function| check_function(chip, function))
}

pub fn check_function(chip: Chip, function: &cubin::Function) -> Result<(), Hazard> {
    check(&Routine::new(chip, &function.name, &function.code, &[]))
}

/// Checks code for sm_75 to sm_90.
pub fn check_kernel(chip: Chip, kernel: &cubin::Kernel) -> Result<(), Hazard> {
    check(&Routine::new(chip, &kernel.name, &kernel.code, &kernel.indirect_branches))
}

/// Sweeps the code in address order until what is in flight at each join stops growing.
fn check(routine: &Routine) -> Result<(), Hazard> {
    let mut at_joins = std::collections::HashMap::from([(0, Flight::default())]);
    let mut stale = BTreeSet::from([0]);
    let (mut pc, mut targets) = (0, Vec::new());
    while let Some(&start) = stale.range(pc..).next().or(stale.first()) {
        stale.remove(&start);
        let mut flight = at_joins[&start].clone();
        pc = start;
        loop {
            flight.issue(routine, pc)?;
            flight.check_handover(routine, pc)?;
            routine.successors(pc, &mut targets)?;
            pc += 1;
            for &target in targets.iter().filter(|&&target| routine.is_join(target)) {
                let is_new = !at_joins.contains_key(&target);
                if at_joins.entry(target).or_default().absorb(&flight) || is_new {
                    stale.insert(target);
                }
            }
            if !targets.contains(&pc) || routine.is_join(pc) {
                break;
            }
        }
    }
    Ok(())
}
