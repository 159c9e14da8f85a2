//! Gives each kernel the registers, barriers and stack of all that it may call.

use std::cmp::Reverse;

use cubin::format::attribute;

use crate::objects::{Program, Routine};
use crate::reach::{Ascent, Reach};
use crate::{Error, Result};

const MOST_REGISTERS: u32 = 255;
/// A multiprocessor has four register files, each for a quarter of a block's warps.
const REGISTERS_PER_LANE: u64 = 512;
const THREADS_PER_ROUND: u64 = 128;
const REGISTER_STEP: u64 = 8;
const UNKNOWN_MBARRIERS: u32 = u16::MAX as u32;

#[derive(Clone, Debug, Default)]
pub struct Total {
    pub registers: u32,
    pub barriers: u32,
    pub mbarriers: u32,
    pub sparse_products: u32,
    pub uses_reserved_shared: bool,
    /// None if the kernel may recurse.
    pub stack_bytes: Option<u32>,
}

impl Routine<'_> {
    fn words(&self, id: u8) -> Option<Vec<u32>> {
        self.records.iter().find(|record| record.id == id).map(|record| record.words())
    }

    fn count(&self, id: u8) -> u32 {
        self.words(id).and_then(|words| words.first().copied()).unwrap_or(0)
    }

    /// With more registers, the kernel would break its cap or could not have its threads.
    fn register_cap(&self) -> u32 {
        let threads = [attribute::MAX_THREADS, attribute::REQUIRED_THREADS].map(|id| {
            self.words(id).into_iter().flatten().map(u64::from).fold(1, u64::saturating_mul)
        });
        let rounds = threads[0].max(threads[1]).div_ceil(THREADS_PER_ROUND).max(1);
        let room = (REGISTERS_PER_LANE / rounds / REGISTER_STEP * REGISTER_STEP) as u32;
        let stated = Some(self.count(attribute::MAX_REGISTERS)).filter(|&cap| cap > 0);
        stated.unwrap_or(MOST_REGISTERS).min(room).max(self.registers)
    }
}

/// In the order of [`Reach::kernels`].
pub fn add_up(program: &Program, reach: &Reach) -> Result<Vec<Total>> {
    let routines = &program.routines;
    let live = || (0..routines.len()).filter(|&routine| reach.is_live[routine]);
    // For each node, the routine at or below it that has most of something.
    let greediest = |amount: &dyn Fn(&Routine) -> u32| {
        let mut seeds = Vec::from_iter(live().map(|routine| (routine, routine)));
        seeds.sort_by_cached_key(|&(routine, _)| Reverse(amount(&routines[routine])));
        reach.callers.spread(seeds)
    };
    let registers = greediest(&|routine| routine.registers);
    let barriers = greediest(&|routine| routine.count(attribute::BARRIERS));
    let stacks = stacks(program, reach);

    let (mut totals, mut errors) = (Vec::new(), Vec::new());
    for &kernel in &reach.kernels {
        let [greedy, syncing] =
            [&registers, &barriers].map(|it| &routines[it[kernel].unwrap_or(kernel)]);
        let (registers, cap) = (greedy.registers, routines[kernel].register_cap());
        if registers > cap {
            let [kernel, callee] =
                [&routines[kernel], greedy].map(|it| program.describe(it.symbol));
            errors.push(format!(
                "Entry function {kernel} may have {cap} registers, but calls {callee}, which needs \
                 {registers}; compile that with -maxrregcount={cap}"
            ));
        }
        let (barriers, stack_bytes) = (syncing.count(attribute::BARRIERS), stacks[kernel]);
        totals.push(Total { registers, barriers, stack_bytes, ..Total::default() });
    }
    Error::unless_empty(errors)?;

    let mut ascent = Ascent::new(reach);
    for at in live() {
        let routine = &routines[at];
        let [mbarriers, sparse] =
            [attribute::MBARRIERS, attribute::SPARSE_MMA_MASK].map(|id| routine.count(id));
        let uses_reserved = routine.words(attribute::RESERVED_SHARED_USED).is_some();
        if mbarriers != 0 || sparse != 0 || uses_reserved {
            for kernel in ascent.kernels(&[at]) {
                let total = &mut totals[kernel];
                total.mbarriers = total.mbarriers.saturating_add(mbarriers).min(UNKNOWN_MBARRIERS);
                total.sparse_products |= sparse;
                total.uses_reserved_shared |= uses_reserved;
            }
        }
    }
    Ok(totals)
}

/// The stack that each node needs, unless it leads to a cycle.
fn stacks(program: &Program, reach: &Reach) -> Vec<Option<u32>> {
    let mut stacks = vec![None; reach.calls.0.len()];
    // A callee that has no figure by now either closes a cycle or leads to one.
    for node in reach.calls.postorder(reach.kernels.iter().copied()) {
        let deeper = |most: u32, &callee: &usize| Some(most.max(stacks[callee]?));
        let frame = program.routines.get(node).map_or(0, |routine| routine.frame_bytes);
        stacks[node] =
            reach.calls.0[node].iter().try_fold(0, deeper).and_then(|it| it.checked_add(frame));
    }
    stacks
}
