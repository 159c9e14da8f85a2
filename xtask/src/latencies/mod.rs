//! `cargo xtask latencies`: finds on a GPU the least gap that two dependent instructions need.
//!
//! It prints a table with the worst case of each pair of pipes, which a test in the `sass` crate
//! holds the scheduler's figures against.

mod experiment;
mod kernel;
mod samples;

use std::collections::BTreeMap;

use clap::{Arg, ArgAction, ArgMatches};
use gpu::{Gpu, Launch, Module};
use sass::sm90::{self, timing};

use experiment::Experiment;
use kernel::{FIRST_DIGEST, LONGEST_STALL, ROW_WORDS, Trial};

/// One warp issues as fast as it can; many contend for the pipes.
const BLOCK_SIZES: [u32; 3] = [32, 256, 1024];
/// After this many kernels have faulted, something is wrong with all of them.
const MOST_FAULTS: usize = 20;

pub fn command() -> clap::Command {
    clap::Command::new("latencies")
        .about("Measure on a GPU the gaps that dependent instructions need, and print the table")
        .arg(
            Arg::new("each")
                .long("each")
                .action(ArgAction::SetTrue)
                .help("Report each experiment on standard error"),
        )
}

fn describe(experiment: &Experiment) -> String {
    let [first, second] =
        [&experiment.first, &experiment.second.instruction].map(|i| sm90::print(i, 0));
    format!("{}: {first} ; {second}", experiment.kind)
}

/// Whether each trial gave every thread what the first did.
fn agreement(rows: &[u8], trials: usize) -> Vec<bool> {
    let rows = rows.as_chunks::<4>().0.chunks(ROW_WORDS);
    let agrees = |trial| rows.clone().all(|row| row[FIRST_DIGEST + trial] == row[FIRST_DIGEST]);
    (0..trials).map(agrees).collect()
}

/// The least gap from which on all trials are right, or `None` if the order makes no difference.
fn measure(gpu: &Gpu, buffer: u64, experiment: &Experiment) -> Result<Option<u8>, String> {
    let spaced = (1..=LONGEST_STALL).flat_map(|cycles| {
        let stall = |keep_warp| Trial::Stall { cycles, keep_warp };
        [stall(true), stall(false), Trial::Filled { cycles }]
    });
    let trials: Vec<Trial> = [Trial::Apart, Trial::Reversed].into_iter().chain(spaced).collect();
    let module =
        Module::load(gpu, &kernel::build(experiment, &trials)?).map_err(|e| e.to_string())?;
    let (mut least, mut is_telling) = (1, false);
    for threads in BLOCK_SIZES {
        let (args, block) = (&kernel::arguments(buffer), [threads, 1, 1]);
        let launch = Launch {
            kernel: "k",
            grid: [1; 3],
            block,
            cluster: None,
            dynamic_shared_bytes: 0,
            args,
        };
        let rows =
            module.launch(&launch).and_then(|_| gpu.read(buffer, 4 * ROW_WORDS * threads as usize));
        let agreement = agreement(&rows.map_err(|error| error.to_string())?, trials.len());
        for (trial, _) in trials.iter().zip(agreement).filter(|(_, agrees)| !agrees) {
            match *trial {
                Trial::Stall { cycles, .. } | Trial::Filled { cycles } => {
                    least = least.max(cycles + 1)
                }
                Trial::Apart | Trial::Reversed => is_telling = true,
            }
        }
    }
    Ok(is_telling.then_some(least))
}

pub fn run(arguments: &ArgMatches) -> Result<bool, String> {
    let experiments = experiment::all();
    let mut rest = experiments.iter().peekable();
    let mut table: BTreeMap<(&str, String), BTreeMap<String, u8>> = BTreeMap::new();
    let (mut name, mut faults, mut blind) = (String::new(), 0, 0);
    // A fault spoils the context, so the experiments after it get a new one.
    while rest.peek().is_some() && faults < MOST_FAULTS {
        let gpu = Gpu::open(90).map_err(|error| error.to_string())?;
        let rows = vec![0; 4 * ROW_WORDS * sm90::abi::MAX_THREADS_PER_BLOCK as usize];
        let buffer = gpu.allocate(&rows).map_err(|error| error.to_string())?;
        name = gpu.name().to_owned();
        for experiment in rest.by_ref() {
            let outcome = measure(&gpu, buffer.address(), experiment);
            if arguments.get_flag("each") {
                eprintln!("{} => {outcome:?}", describe(experiment));
            }
            let pair = [&experiment.first, &experiment.second.instruction];
            let [first, second] = pair.map(|i| format!("{:?}", timing::pipe(i.opcode, i.mods)));
            match outcome {
                Ok(None) => blind += 1,
                Ok(Some(gap)) => {
                    let row = table.entry((experiment.kind, first)).or_default();
                    row.entry(second).and_modify(|worst| *worst = gap.max(*worst)).or_insert(gap);
                }
                Err(error) => {
                    eprintln!("{}: {error}", describe(experiment));
                    faults += 1;
                    break;
                }
            }
        }
    }
    let telling = experiments.len() - rest.count() - blind - faults;
    println!("# From `cargo xtask latencies` on an {name}: the worst of {telling} experiments.");
    println!("# A dependence, the first pipe, and the least safe gap before each second pipe.");
    for ((kind, first), row) in table {
        let gaps: Vec<_> = row.iter().map(|(second, gap)| format!("{second}={gap}")).collect();
        println!("{kind} {first} {}", gaps.join(" "));
    }
    eprintln!("{telling} measured, {blind} gave the same in either order, {faults} faulted");
    Ok(faults == 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn experiments_are_legal_and_notice_the_wrong_order() {
        let experiments = experiment::all();
        let (mut blind, mut failures) = (Vec::new(), Vec::new());
        for experiment in &experiments {
            let cubin = kernel::build(experiment, &[Trial::Apart, Trial::Reversed]).unwrap();
            let mut device = emu::Device::load(&cubin, emu::Options::default()).unwrap();
            let size = 4 * ROW_WORDS * 32;
            let buffer = device.allocate(&vec![0; size]);
            let (args, block) = (&kernel::arguments(buffer), [32, 1, 1]);
            let launch = emu::Launch {
                kernel: "k",
                grid: [1; 3],
                block,
                cluster: None,
                dynamic_shared_bytes: 0,
                args,
            };
            if let Err(error) = device.launch(&launch, None) {
                failures.push(format!("{}: {error}", describe(experiment)));
            } else if agreement(device.memory(buffer, size).unwrap(), 2)[1] {
                blind.push(describe(experiment));
            }
        }
        assert!(failures.is_empty(), "{}", failures.join("\n"));
        // A few operands do not reach the result, such as the low word of a double in a comparison.
        let (count, all) = (blind.len(), experiments.len());
        assert!(count * 10 < all, "{count} of {all}:\n{}", blind.join("\n"));
    }
}
