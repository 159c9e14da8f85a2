//! `warpsmith selftest`: holds our code for built-in and random kernels to the interpreter.

use std::ffi::OsString;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fs, process, thread};

use clap::ArgMatches;
use launch::{Argument, Buffer, Call, Element, Interpretation, Plan};
use specimens::{random, written};
use warpsmith::Arch;

use super::runner::{Runner, number_of};
use super::{Failure, KERNEL_FAILED, options, shown};
use crate::{VERSION, files, print, ptxas};

const SETTINGS: [&str; 4] = ["-O3", "-O0", "-maxrregcount=24", "--force-spills --force-calls"];
const RANDOM_KERNELS: u32 = 1000;
/// Unless the user gives their number, no random kernel starts after this long.
const TIME_ALLOWED: Duration = Duration::from_secs(45);
/// A kernel that takes this long has hung.
const PATIENCE: Duration = Duration::from_secs(20);
const MOST_FAILURES_SHOWN: usize = 5;

/// A kernel `k(out)` for one block.
struct Specimen {
    name: String,
    ptx: String,
    plan: Plan,
    /// How much of the buffer is the result.
    result_bytes: usize,
}

fn plan(threads: u32, initial: Vec<u8>, dynamic_shared_bytes: u32) -> Plan {
    let buffer = Buffer {
        name: "out".to_owned(),
        element: Element::Unsigned { bytes: 4 },
        shape: vec![initial.len() as u64 / 4],
        initial,
        output: true,
        symbol: false,
        unordered: false,
        tolerance: None,
    };
    let call = Call {
        kernel: "k".to_owned(),
        grid: [1; 3],
        block: [threads, 1, 1],
        cluster: None,
        dynamic_shared_bytes,
        args: vec![Argument::Buffer(0)],
    };
    Plan { buffers: vec![buffer], calls: vec![call] }
}

impl Specimen {
    fn written(name: &str, ptx: &str) -> Result<Self, String> {
        let header = written::Header::parse(ptx)?;
        let plan =
            plan(header.threads.unwrap_or(1), header.buffer(), written::DYNAMIC_SHARED_BYTES);
        let result_bytes = 4 * header.wanted.len();
        Ok(Self { name: name.to_owned(), ptx: ptx.to_owned(), plan, result_bytes })
    }

    fn random(seed: u64, sm: u32) -> Self {
        Self {
            name: format!("seed-{seed}"),
            ptx: random::generate_for(seed, sm).text(),
            plan: plan(random::THREADS, random::initial_buffer(), 0),
            result_bytes: random::BUFFER_BYTES,
        }
    }

    /// The result that its PTX means.
    fn meaning(&self) -> Result<Vec<u8>, String> {
        let outcome = Interpretation::new(self.ptx.as_bytes(), &self.plan, u64::MAX).run(0);
        let outcome =
            outcome.map_err(|error| format!("cannot interpret {}: {error}", self.name))?;
        Ok(outcome.contents[0][..self.result_bytes].to_vec())
    }
}

fn compile(ptx: &str, arch: Arch, setting: &str) -> Result<Vec<u8>, String> {
    let arch = format!("-arch={arch}");
    let words = [arch.as_str()].into_iter().chain(setting.split(' '));
    let options = ptxas::compile_options(words.map(OsString::from).collect())?;
    warpsmith::compile(ptx, &options).map(|output| output.cubin).map_err(|error| error.to_string())
}

fn compare(got: &[u8], wanted: &[u8]) -> Result<(), String> {
    let pairs = got.as_chunks::<4>().0.iter().zip(wanted.as_chunks().0).enumerate();
    let mut wrong = pairs.filter(|(_, (got, wanted))| got != wanted);
    let Some((index, (&got, &wanted))) = wrong.next() else { return Ok(()) };
    let [got, wanted] = [got, wanted].map(u32::from_le_bytes);
    Err(format!("{} wrong words; [{index}] is {got:#x}, not {wanted:#x}", 1 + wrong.count()))
}

/// Ends the process if a launch that it is told of does not end. Nothing else stops a GPU's kernel.
fn watchdog() -> mpsc::Sender<Option<String>> {
    let (sender, launches) = mpsc::channel();
    thread::spawn(move || {
        while let Ok(Some(name)) = launches.recv() {
            if launches.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                print(&format!("FAILED {name}: no end after {} s\n", PATIENCE.as_secs()));
                process::exit(KERNEL_FAILED);
            }
        }
    });
    sender
}

struct Bench<'a> {
    runner: Runner,
    watchdog: mpsc::Sender<Option<String>>,
    folder: Option<&'a Path>,
    runs: usize,
    failures: usize,
    has_faulted: bool,
}

impl Bench<'_> {
    /// Runs the code for `ptx`, which stands for the specimen's, at each of `settings`.
    fn test(&mut self, specimen: &Specimen, ptx: &str, settings: &[&str]) -> Result<(), String> {
        let wanted = specimen.meaning()?;
        for setting in settings {
            if self.has_faulted {
                break;
            }
            let title = format!("{} at {setting}", specimen.name);
            let cubin = compile(ptx, self.runner.own_arch(), setting);
            let verdict = match &cubin {
                Ok(cubin) => {
                    let _ = self.watchdog.send(Some(title.clone()));
                    let outcome = self.runner.run(cubin, &specimen.plan)?;
                    let _ = self.watchdog.send(None);
                    self.has_faulted = outcome.is_err() && self.runner.is_gpu();
                    outcome.and_then(|outcome| compare(&outcome.contents[0], &wanted))
                }
                Err(refusal) => Err(refusal.clone()),
            };
            self.runs += 1;
            if let Err(reason) = verdict {
                self.failures += 1;
                if self.failures <= MOST_FAILURES_SHOWN || self.has_faulted {
                    print(&format!("FAILED {title}: {}\n", reason.trim_end()));
                }
                self.save(specimen, cubin.as_deref().ok())?;
            }
        }
        Ok(())
    }

    fn save(&self, specimen: &Specimen, cubin: Option<&[u8]>) -> Result<(), String> {
        let Some(folder) = self.folder else { return Ok(()) };
        let write = |ending, bytes| {
            let path = folder.join(format!("{}.{ending}", specimen.name));
            let written = fs::create_dir_all(folder).and_then(|()| files::write(&path, bytes));
            written.map_err(|error| format!("cannot write {}: {error}", shown(&path)))
        };
        write("ptx", specimen.ptx.as_bytes())?;
        cubin.map_or(Ok(()), |cubin| write("cubin", cubin))
    }

    /// Does one part of the test, and prints its line of the report.
    fn part(
        &mut self,
        title: &str,
        work: impl FnOnce(&mut Self) -> Result<(), String>,
    ) -> Result<(), String> {
        let (runs, failures) = (self.runs, self.failures);
        work(self)?;
        let (runs, failures) = (self.runs - runs, self.failures - failures);
        print(&format!("{title:<18}{} of {runs} runs match the interpreter\n", runs - failures));
        Ok(())
    }
}

pub fn selftest(matches: &ArgMatches) -> Result<i32, Failure> {
    let (start, runner) = (Instant::now(), Runner::choose(matches)?);
    let sm = number_of(runner.own_arch());
    print(&format!("warpsmith {VERSION}\ntesting code for sm_{sm} {}\n", runner.place));
    let folder = options::path(matches, "save");
    let mut bench =
        Bench { runner, watchdog: watchdog(), folder, runs: 0, failures: 0, has_faulted: false };

    bench.part("built-in kernels", |bench| {
        let mut legal = written::KERNELS.iter().filter(|(_, ptx)| specimens::suits(ptx, sm));
        legal.try_for_each(|(name, ptx)| {
            let ptx = specimens::retarget(ptx, sm);
            bench.test(&Specimen::written(name, &ptx)?, &ptx, &SETTINGS)
        })
    })?;
    bench.part("random kernels", |bench| {
        let first = u64::from(*matches.get_one::<u32>("seed").expect("it has a default"));
        let count = matches.get_one::<u32>("random").copied();
        for seed in first..first + u64::from(count.unwrap_or(RANDOM_KERNELS)) {
            if bench.has_faulted || count.is_none() && start.elapsed() > TIME_ALLOWED {
                break;
            }
            let specimen = Specimen::random(seed, sm);
            let ptx = match matches.get_flag("plant-fault") {
                true => specimen.ptx.replace("popc.b", "clz.b"),
                false => specimen.ptx.clone(),
            };
            bench.test(&specimen, &ptx, &[SETTINGS[seed as usize % SETTINGS.len()]])?;
        }
        Ok(())
    })?;

    let seconds = start.elapsed().as_secs_f64();
    if bench.failures > 0 {
        let how = if bench.has_faulted { ", and stopped at the fault" } else { "" };
        print(&format!(
            "FAILED {} of {} runs in {seconds:.0} s{how}\n",
            bench.failures, bench.runs
        ));
        return Ok(KERNEL_FAILED);
    }
    let caveat = if bench.runner.is_gpu() { "" } else { ", which says nothing of a GPU" };
    Ok(print(&format!("passed in {seconds:.0} s{caveat}\n")))
}
