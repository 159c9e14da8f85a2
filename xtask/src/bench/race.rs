//! Runs several cubins of one kernel on the GPU, checks that they agree, and times them.

use std::fs;
use std::path::Path;
use std::time::Duration;

use launch::{OnGpu, Plan, Reference, Signature, Size, execute};

const WARM_UPS: usize = 3;
const RUNS: usize = 15;

pub fn plan(launches: &Path, cubin: &[u8], size: Size) -> Result<Plan, String> {
    let json = fs::read(launches).map_err(|error| format!("{}: {error}", launches.display()))?;
    let module = cubin::read(cubin).map_err(|error| error.to_string())?;
    let kernels: Vec<_> = module.kernels.iter().map(Signature::from).collect();
    Plan::from_json(&json, Some(size), &kernels, &|name| Err(format!("cannot read {name}")))
}

/// The median time of each cubin. All must give the results of the first.
pub fn race(gpu: &gpu::Gpu, launches: &Path, cubins: &[Vec<u8>]) -> Result<Vec<Duration>, String> {
    let mut plan = plan(launches, &cubins[0], Size::Large)?;
    let launches_in_a_run = plan.calls.len();
    plan.calls = std::iter::repeat_n(plan.calls, WARM_UPS + RUNS).flatten().collect();
    let run = |cubin| execute(&plan, &mut OnGpu::load(gpu, cubin)?);
    let expected = run(&cubins[0])?;
    let mut times = vec![expected.times.clone()];
    // The launch file's tolerances stand for what PTX leaves open, so there is nothing to vary.
    let mut as_recorded = |_| Ok(expected.clone());
    let mut reference = Reference::new(&plan, &mut as_recorded)?;
    for cubin in &cubins[1..] {
        let outcome = run(cubin)?;
        if let Some(difference) = reference.compare(&outcome)?.first {
            return Err(format!("the results differ: {difference:?}"));
        }
        times.push(outcome.times);
    }
    let median = |times: Vec<Option<Duration>>| {
        let runs = times.chunks(launches_in_a_run).skip(WARM_UPS);
        let mut runs: Vec<Duration> = runs.map(|run| run.iter().flatten().sum()).collect();
        runs.sort_unstable();
        runs[RUNS / 2]
    };
    Ok(times.into_iter().map(median).collect())
}
