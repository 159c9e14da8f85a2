//! The passes, in order. Being a row here gives a pass its timing, its dump and its off switch.

use std::fmt::Write;
use std::time::Instant;

use ir::Function;
use sass::Control;
use sass::sm90::abi;

use crate::analysis::{Demand, Uniformity};
use crate::cfg::{self, Structure};
use crate::check::Checker;
use crate::converge::{self, Barrier};
use crate::huge;
use crate::occupancy::Budget;
use crate::regalloc::{self, Allocation};
use crate::{
    Code, Error, Options, RegisterUse, machine, optimize, register_limits, schedule, select, ssa,
    uniform,
};

/// A pass, as the command line lists it.
#[derive(Clone, Copy, Debug)]
pub struct PassInfo {
    pub name: &'static str,
    /// Whether the code is right without it.
    pub optional: bool,
    pub summary: &'static str,
}

/// A kernel on its way through the passes.
struct Job<'a> {
    options: &'a Options,
    budget: Budget,
    function: Function,
    structure: Structure,
    /// From legalisation to scheduling. A pass that changes what is live drops it.
    demand: Option<Demand>,
    uniformity: Option<Uniformity>,
    barriers: Vec<Barrier>,
    lengths_before_allocation: Vec<usize>,
    allocation: Allocation,
    collective_area: Option<u32>,
    controls: Vec<Control>,
    code: Code,
    checker: Option<Checker>,
    failure: Option<Error>,
}

struct Pass(PassInfo, fn(&mut Job));

const fn required(name: &'static str, summary: &'static str, run: fn(&mut Job)) -> Pass {
    Pass(PassInfo { name, optional: false, summary }, run)
}

const fn optional(name: &'static str, summary: &'static str, run: fn(&mut Job)) -> Pass {
    Pass(PassInfo { name, optional: true, summary }, run)
}

const PASSES: &[Pass] = &[
    required("cfg", "make the control flow reducible and order it", |job| {
        if job.function.trades_registers && job.options.max_registers >= abi::MAX_REGISTERS {
            register_limits::drop_trades(&mut job.function);
        }
        job.structure = cfg::normalize_lowered(&mut job.function)
    }),
    optional("promote", "keep a very small frame in registers", |job| {
        optimize::promote_frame(&mut job.function, &job.structure)
    }),
    required("ssa", "put values in SSA form", |job| {
        ssa::construct(&mut job.function, &job.structure)
    }),
    optional("map-logic", "cover large networks of gates with three-input lookups", |job| {
        if huge::map_logic(&mut job.function, job.options.threads) {
            optimize::remove_dead_code(&mut job.function);
            huge::compact(&mut job.function);
        }
    }),
    required("dead-code", "remove unused results", |job| {
        optimize::remove_dead_code(&mut job.function)
    }),
    required("simplify", "fold constants and number values", |job| job.simplify()),
    required("textures", "find the texture handles that a warp shares", |job| {
        if job.function.has_textures {
            select::settle_textures(&mut job.function, &job.structure);
            job.simplify();
        }
    }),
    required("contract", "fuse float multiplies and adds", |job| {
        select::fuse_multiply_adds(&mut job.function, &job.structure)
    }),
    optional("if-convert", "replace short branches by guards and selects", |job| {
        if optimize::if_convert(&mut job.function) {
            job.structure = cfg::normalize(&mut job.function);
            job.simplify();
        }
    }),
    optional("lone", "take no turns where only one thread of a warp can be", |job| {
        if optimize::drop_lone_elections(&mut job.function, &job.structure) {
            job.simplify();
        }
    }),
    optional("unroll", "overlap the loads of a short loop's rounds", |job| {
        if optimize::unroll_loops(&mut job.function, &job.structure) {
            job.simplify();
        }
    }),
    optional("atomics", "have one thread add for its warp", |job| {
        optimize::aggregate_atomics(&mut job.function)
    }),
    optional("addresses", "fold offsets and merge neighbouring accesses", |job| {
        select::fold_addresses(&mut job.function, &job.structure);
        optimize::remove_dead_code(&mut job.function);
    }),
    required("expand", "split 64-bit arithmetic", |job| {
        if select::expand_wide(&mut job.function) {
            job.simplify();
        }
    }),
    optional("combine", "merge instructions that the machine does in one", |job| {
        select::combine(&mut job.function)
    }),
    required("sweep", "remove what selection left unused", |job| {
        optimize::remove_dead_code(&mut job.function)
    }),
    optional("narrow", "make addresses beside tensor cores with shifts", |job| {
        select::narrow_multiplications(&mut job.function, &job.structure)
    }),
    optional("guards", "turn selects into guarded writes", |job| {
        select::selects_to_guards(&mut job.function)
    }),
    required("legalize", "fit operands to the machine's forms", |job| {
        select::legalize(&mut job.function);
        job.failure = register_limits::check_room(&job.function, job.budget.cap).err();
    }),
    optional("recompute", "compute cheap values again after the busiest loop", |job| {
        let Some(demand) = job.take_demand() else { return };
        match optimize::recompute_late(&mut job.function, &job.structure, job.budget, &demand) {
            true => optimize::remove_dead_code(&mut job.function),
            false => job.demand = Some(demand),
        }
    }),
    optional("rederive", "compute values again where their sources are at hand", |job| {
        let Some(demand) = job.take_demand() else { return };
        let Job { function, structure, budget, .. } = job;
        match optimize::rederive_values(function, structure, *budget, &demand) {
            true => optimize::remove_dead_code(function),
            false => job.demand = Some(demand),
        }
    }),
    optional("relieve", "reorder blocks that need too many registers", |job| {
        let Some(mut demand) = job.take_demand() else { return };
        schedule::relieve_blocks(&mut job.function, &job.structure, &mut job.budget, &mut demand);
        job.demand = Some(demand);
    }),
    optional("sink", "load after the wait for wgmma where its registers are in the way", |job| {
        let Some(mut demand) = job.take_demand() else { return };
        schedule::relieve_products(&mut job.function, job.budget, &mut demand);
        job.demand = Some(demand);
    }),
    optional("postpone", "make predicates later where too many are live", |job| {
        let Some(mut demand) = job.take_demand() else { return };
        schedule::relieve_predicates(&mut job.function, job.budget, &mut demand);
        job.demand = Some(demand);
    }),
    optional("squeeze", "spill a little rather than rule out the largest blocks", |job| {
        let Some(demand) = job.take_demand() else { return };
        let function = &job.function;
        if let Some(cap) = job.budget.nearly_met_cap(demand.peak())
            && !(function.follows_abi() || function.trades_registers)
            && register_limits::check_room(function, cap).is_ok()
        {
            (job.budget.cap, job.budget.floor) = (cap, job.budget.floor.min(cap));
        }
        job.demand = Some(demand);
    }),
    optional("hoist", "move invariants out of loops", |job| {
        let Some(demand) = job.take_demand() else { return };
        if !optimize::hoist_invariants(&mut job.function, &job.structure, job.budget, &demand) {
            job.demand = Some(demand);
        }
    }),
    optional("advance", "start loads before a branch that comes back to them", |job| {
        let Some(mut demand) = job.take_demand() else { return };
        if !schedule::advance_loads(&mut job.function, &job.structure, job.budget, &mut demand) {
            job.demand = Some(demand);
        }
    }),
    required("converge", "decide where a warp's threads meet again", |job| {
        let may_part = job.function.blocks.len() > 1 || !job.function.calls.is_empty();
        job.uniformity = may_part.then(|| Uniformity::new(&job.function, &job.structure));
        let values = job.function.value_count();
        job.barriers =
            converge::place_barriers(&mut job.function, &job.structure, job.uniformity.as_ref());
        job.demand.take_if(|_| job.function.value_count() != values);
    }),
    optional("datapath", "compute what a warp shares on the uniform datapath", |job| {
        if let Some(uniformity) = job.uniformity.take()
            && uniform::use_uniform_datapath(&mut job.function, &job.structure, &uniformity)
        {
            job.demand = None;
        }
    }),
    optional("bit-tests", "have logic say whether its result is zero", |job| {
        select::fuse_bit_tests(&mut job.function)
    }),
    optional("balance", "share integer work between two pipes", |job| {
        select::balance_pipes(&mut job.function)
    }),
    optional("locality", "reorder huge blocks to spill less", |job| {
        if huge::reorder_for_locality(&mut job.function, &mut job.budget, job.options.threads) {
            job.demand = None;
            huge::compact(&mut job.function);
        }
    }),
    optional("schedule", "order instructions within a register target", |job| {
        let Some(demand) = job.take_demand() else { return };
        schedule::schedule_values(&mut job.function, &job.structure, job.budget, demand)
    }),
    required("allocate", "assign registers and spill", |job| {
        job.lengths_before_allocation =
            job.function.blocks.iter().map(|block| block.insts.len()).collect();
        if job.options.force_spills {
            job.budget.starve(&job.function);
        }
        machine::make_room_for_shared_spills(&mut job.function, &mut job.budget);
        let explains = job.options.explain_registers;
        let usage = explains.then(|| RegisterUse::before_allocation(&job.function));
        job.allocation = regalloc::allocate(&mut job.function, &job.structure, job.budget);
        job.code.register_use = usage.map(|usage| usage.with_spills(&job.function));
        // Warpgroups can trade only what the launch has given them.
        let named =
            if job.function.trades_registers { job.budget.cap } else { job.allocation.registers };
        job.code.registers = named + abi::RESERVED_REGISTERS;
    }),
    optional("reschedule", "order the allocator's copies and spills", |job| {
        schedule::schedule_registers(
            &mut job.function,
            &job.lengths_before_allocation,
            job.allocation.slots,
        );
    }),
    optional("lockstep", "keep warps in step through huge blocks", |job| {
        job.code.uses_barrier = huge::keep_warps_in_step(&mut job.function)
    }),
    required("finish", "place spills and add the prologue", |job| {
        if let Some(start) = job.function.shared_spill_start {
            job.code.shared_bytes = machine::spill_to_shared(
                &mut job.function,
                &job.structure,
                &mut job.allocation,
                job.budget,
                start,
            );
            job.code.registers = job.allocation.registers + abi::RESERVED_REGISTERS;
        }
        machine::expand_calls(&mut job.function, &job.barriers, &mut job.code);
        job.collective_area = machine::make_room_for_collectives(&mut job.function, &mut job.code);
        job.failure = machine::finish(&mut job.function, job.allocation.slots, &mut job.code).err()
    }),
    optional("offload", "give the multiplier the copies and selects that it can do", |job| {
        machine::offload_integer_pipe(&mut job.function)
    }),
    required("warpgroups", "keep other work off the registers of wgmma", |job| {
        job.code.serialized_at = machine::protect_products(&mut job.function)
    }),
    required("uniform", "move operands into uniform registers", |job| {
        machine::move_uniform_operands(&mut job.function)
    }),
    required("layout", "order blocks, and add branches and barriers", |job| {
        machine::lay_out(&mut job.function, &job.structure, &job.barriers)
    }),
    required("collectives", "let threads meet at different instructions", |job| {
        if let Some(area) = job.collective_area {
            match machine::expand_collectives(&mut job.function, area) {
                Ok(subroutines) => job.code.subroutines = subroutines,
                Err(error) => job.failure = Some(error),
            }
        }
    }),
    required("earlier", "follow the habits of the chips before Hopper", |job| {
        if job.function.chip.is_before_hopper() {
            machine::adapt_to_earlier_chip(&mut job.function)
        }
    }),
    required("scoreboards", "guard variable latencies", |job| {
        machine::reload_uniforms(&mut job.function);
        job.controls = machine::assign_scoreboards(&job.function)
    }),
    optional("arrivals", "keep waits from between wgmma's fence and its products", |job| {
        machine::delay_arrivals(&mut job.function, &mut job.controls)
    }),
    required("stalls", "cover fixed latencies", |job| {
        machine::assign_stalls(&job.function, &mut job.controls);
        if job.options.serialize {
            machine::serialize(&job.function, &mut job.controls);
        } else if job.collective_area.is_some() {
            machine::settle_collectives(&job.function, &mut job.controls)
        }
        machine::add_nops(&mut job.function, &mut job.controls);
    }),
    required("emit", "encode", |job| {
        if job.options.list_origins {
            job.code.origins = machine::origins(&job.function);
        }
        job.failure = machine::emit(&job.function, &job.controls, &mut job.code).err()
    }),
];

impl<'a> Job<'a> {
    fn new((function, options): (Function, &'a Options)) -> Self {
        Job {
            options,
            budget: Budget::of(&function, options),
            function,
            structure: Structure::default(),
            demand: None,
            uniformity: None,
            barriers: Vec::new(),
            lengths_before_allocation: Vec::new(),
            allocation: Allocation::default(),
            collective_area: None,
            controls: Vec::new(),
            code: Code::default(),
            checker: options.verify.then(Checker::default),
            failure: None,
        }
    }

    fn wants(&self, pass: &PassInfo) -> bool {
        let Options { optimize, disabled_passes, .. } = self.options;
        let is_enabled = || *optimize && disabled_passes.iter().all(|name| name != pass.name);
        self.failure.is_none() && (!pass.optional || is_enabled())
    }

    fn run(&mut self, Pass(info, run): &Pass, announce: impl FnOnce()) {
        if !self.wants(info) {
            return;
        }
        announce();
        let started = Instant::now();
        run(self);
        if self.options.time_passes {
            self.code.timings.push((info.name, started.elapsed()));
        }
        self.review(info.name);
        self.code.time += started.elapsed();
    }

    fn finish(self) -> Result<Code, Error> {
        match self.failure {
            None => Ok(self.code),
            Some(error) => Err(Error { dumps: self.code.dumps, ..error }),
        }
    }

    /// Simplifies, follows any branch that became constant, and removes what is left unused.
    fn simplify(&mut self) {
        optimize::simplify(&mut self.function, &self.structure);
        if cfg::has_constant_branch(&self.function) {
            self.structure = cfg::normalize(&mut self.function);
            optimize::simplify(&mut self.function, &self.structure);
        }
        optimize::remove_dead_code(&mut self.function);
    }

    /// Nothing if all blocks are tiny or huge, which leaves the passes that use it no work.
    fn take_demand(&mut self) -> Option<Demand> {
        let has_work = self.function.blocks.iter().any(schedule::is_worth_ordering);
        self.demand.take().or_else(|| has_work.then(|| Demand::new(&self.function)))
    }

    /// Dumps and checks what a pass has left, if the options ask for that.
    fn review(&mut self, name: &str) {
        if self.failure.is_some() {
            return;
        }
        if self.options.dump_after.iter().any(|wanted| wanted == name || wanted == "all") {
            // Writing to a string cannot fail.
            let _ = write!(self.code.dumps, "// after {name}\n{}\n", self.function);
        }
        if let Some(checker) = &mut self.checker {
            self.failure =
                checker.after(name, &self.function, &self.structure, self.allocation).err();
        }
    }
}

/// Every pass, in the order in which they run.
pub fn passes() -> impl Iterator<Item = PassInfo> {
    PASSES.iter().map(|pass| pass.0)
}

/// Compiles kernels fresh from lowering, each as if it were alone. `announce` is told of each pass
/// that is about to run, and of the kernel's place.
///
/// A pass does all of them before the next begins. The passes are far larger than a processor's
/// caches of code and of branches, which one small kernel would refill at every step.
pub fn compile<'a>(
    kernels: Vec<(Function, &'a Options)>,
    announce: &'a dyn Fn(&'static str, usize),
) -> impl Iterator<Item = Result<Code, Error>> + 'a {
    let mut jobs: Vec<Job> = kernels.into_iter().map(Job::new).collect();
    jobs.iter_mut().for_each(|job| job.review("lower"));
    let (last, earlier) = PASSES.split_last().expect("there are passes");
    for pass in earlier {
        for (place, job) in jobs.iter_mut().enumerate() {
            job.run(pass, || announce(pass.0.name, place));
        }
    }
    // Each kernel is handed over as soon as it is done.
    jobs.into_iter().enumerate().map(move |(place, mut job)| {
        job.run(last, || announce(last.0.name, place));
        job.finish()
    })
}
