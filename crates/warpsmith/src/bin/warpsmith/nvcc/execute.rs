//! Runs the steps of a plan: each as soon as its inputs exist, and only if they have changed.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use super::graph::{self, Node};
use super::plan::{Digests, Plan};
use super::step::{Step, Tool};
use super::{FAILURE, dependencies};
use crate::commands::Failure;
use crate::toolkit::exec::status_code;
use crate::toolkit::fallback;
use crate::{complain, interrupts};

/// How to run.
#[derive(Clone, Copy, Default)]
pub struct Manner {
    /// None or 0 for one on each core.
    pub threads: Option<usize>,
    pub verbose: bool,
    pub timing: bool,
}

impl Manner {
    fn threads(self) -> usize {
        match self.threads {
            Some(count @ 1..) => count,
            // make already keeps the cores busy.
            None if env::var_os("MAKEFLAGS").is_some() => 1,
            _ => thread::available_parallelism().map_or(1, usize::from),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Waiting,
    Running,
    Done,
}

/// Runs all steps but those that need a file in `stop_at`, and gives how many ran.
pub fn run(plan: &mut Plan, stop_at: &[String], manner: Manner) -> Result<usize, Failure> {
    let nodes = graph::nodes(&plan.steps);
    let mut run = Run {
        is_held: graph::downstream(&plan.steps, &nodes, stop_at),
        states: vec![State::Waiting; nodes.len()],
        intermediates: nodes.iter().flat_map(|node| node.inputs.clone()).collect(),
        times: Vec::new(),
        nodes,
        plan,
        manner,
    };
    run.plan.left_out.iter().for_each(|&index| run.states[index] = State::Done);
    let started = Instant::now();
    run.all()?;
    if manner.timing {
        complain(&timing(&run.times, started.elapsed()));
    }
    Ok(run.times.len())
}

struct Run<'p> {
    plan: &'p mut Plan,
    nodes: Vec<Node>,
    manner: Manner,
    is_held: Vec<bool>,
    states: Vec<State>,
    intermediates: HashSet<String>,
    times: Vec<(String, Duration)>,
}

impl Run<'_> {
    fn all(&mut self) -> Result<(), Failure> {
        let (sender, results) = mpsc::channel();
        let (threads, mut running, mut failure) = (self.manner.threads(), 0, None);
        loop {
            let may_start = failure.is_none() && running < threads && !interrupts::is_pending();
            let outcome = if let Some(index) = self.next().filter(|_| may_start) {
                self.begin(index).map(|job| {
                    let Some((read, job)) = job else { return };
                    let (sender, started) = (sender.clone(), Instant::now());
                    running += 1;
                    thread::spawn(move || sender.send((index, read, job(), started.elapsed())));
                })
            } else if running > 0 {
                let (index, read, output, time) = results.recv().expect("we hold a sender");
                running -= 1;
                self.finish(index, read, output, time)
            } else {
                let interruption = || Failure(FAILURE, "interrupted".to_owned());
                return failure.or(interrupts::is_pending().then(interruption)).map_or(Ok(()), Err);
            };
            failure = failure.or(outcome.err());
        }
    }

    fn next(&self) -> Option<usize> {
        let is_ready = |node: &Node| node.after.iter().all(|&it| self.states[it] == State::Done);
        let waiting = (0..self.nodes.len()).filter(|&it| self.states[it] == State::Waiting);
        waiting.filter(|&it| !self.is_held[it]).find(|&it| is_ready(&self.nodes[it]))
    }

    /// What the step reads and the work to do; none if it is up to date.
    fn begin(&mut self, index: usize) -> Result<Option<(Digests, Job)>, Failure> {
        let (plan, node) = (&mut *self.plan, &self.nodes[index]);
        let step = plan.steps[index].clone();
        let paths = node.inputs.iter().chain(&node.sources).filter(|_| plan.folder.is_some());
        let read: Digests =
            paths.filter_map(|it| Some((it.clone(), plan.digest_of(it)?))).collect();
        let outputs = step.outputs();
        let has_outputs = outputs.iter().all(|path| plan.directory.join(path).exists());
        if plan.done[index].as_ref() == Some(&read) && has_outputs && !graph::is_opaque(&step) {
            self.states[index] = State::Done;
            return Ok(None);
        }
        if let Some(path) = outputs.iter().find(|path| plan.is_edited(path)) {
            return Err(Failure(
                FAILURE,
                format!(
                    "{path:?} was edited, and {} would now write it again, since its own input changed. \
                 Undo one of the two changes, or delete this file",
                    step.name()
                ),
            ));
        }
        // Whatever an interrupted step leaves is no edit.
        plan.done[index] = None;
        outputs.iter().for_each(|&path| _ = plan.written.remove(path));
        plan.save()?;
        if self.manner.verbose {
            complain(&format!("#$ {step}\n"));
        }
        let job = job(plan, &step).map_err(|why| Failure(FAILURE, why))?;
        self.states[index] = State::Running;
        Ok(Some((read, job)))
    }

    fn finish(
        &mut self,
        index: usize,
        read: Digests,
        output: io::Result<Output>,
        time: Duration,
    ) -> Result<(), Failure> {
        let step = self.plan.steps[index].clone();
        let name = step.name();
        let output = output.map_err(|why| Failure(FAILURE, format!("cannot run {name}: {why}")))?;
        // Each step's messages come in one piece. Nobody need be reading them.
        let _ = (io::stdout().write_all(&output.stdout), io::stderr().write_all(&output.stderr));
        if !output.status.success() {
            let status = status_code(output.status);
            return Err(Failure(status, format!("{name} failed with status {status}")));
        }
        let kept = step.outputs().into_iter().filter(|_| self.plan.folder.is_some());
        for path in Vec::from_iter(kept.filter(|&path| self.intermediates.contains(path))) {
            let digest = self.plan.digest_of(path);
            self.plan.written.extend(digest.map(|digest| (path.to_owned(), digest)));
        }
        self.plan.done[index] = Some(read);
        self.states[index] = State::Done;
        let is_foreign = fallback::foreign_target(&step.arguments).is_some();
        let role = match &step.tool {
            Tool::Warpsmith(_) if is_foreign => " (NVIDIA's)",
            Tool::Program(_) if step.has("-E") => " -E",
            Tool::Program(_) if step.has("-S") => " -S",
            Tool::Program(_) if step.has("-c") && step.stdin.is_none() => " -c",
            _ => "",
        };
        self.times.push((format!("{name}{role}"), time));
        Ok(self.plan.save()?)
    }
}

type Job = Box<dyn FnOnce() -> io::Result<Output> + Send>;

fn job(plan: &Plan, step: &Step) -> Result<Job, String> {
    let mut command = match &step.tool {
        Tool::Dependencies => {
            let (step, directory) = (step.clone(), plan.directory.clone());
            return Ok(Box::new(move || dependencies::write(&step, &directory)));
        }
        Tool::Program(path) if path.contains('/') => Command::new(plan.directory.join(path)),
        Tool::Program(name) => Command::new(name),
        Tool::Warpsmith(name) => match fallback::foreign_target(&step.arguments) {
            Some(arch) => {
                fallback::announce(name, arch)?;
                Command::new(name)
            }
            None => {
                let program = env::current_exe().unwrap_or(PathBuf::from("warpsmith"));
                let mut command = Command::new(program);
                command.arg(name);
                command
            }
        },
    };
    command.args(&step.arguments).envs(&plan.environment).current_dir(&plan.directory);
    if graph::is_opaque(step) {
        command.stdin(Stdio::inherit()).stdout(Stdio::inherit()).stderr(Stdio::inherit());
    }
    let [stdin, stdout] =
        [&step.stdin, &step.stdout].map(|it| Some(plan.directory.join(it.as_ref()?)));
    Ok(Box::new(move || {
        if let Some(path) = stdin {
            command.stdin(fs::File::open(path)?);
        }
        let mut output = command.output()?;
        if let Some(path) = stdout.filter(|_| output.status.success()) {
            fs::write(path, std::mem::take(&mut output.stdout))?;
        }
        Ok(output)
    }))
}

fn timing(times: &[(String, Duration)], wall: Duration) -> String {
    let mut by_tool = BTreeMap::<&str, (Duration, usize)>::new();
    for (name, time) in times {
        let total = by_tool.entry(name).or_default();
        *total = (total.0 + *time, total.1 + 1);
    }
    let sum: Duration = times.iter().map(|(_, time)| time).sum();
    let mut rows = Vec::from_iter(by_tool);
    rows.sort_by_key(|&(_, (time, _))| std::cmp::Reverse(time));
    let mut text = format!("{:<20} {:>4} {:>8} {:>5}\n", "STEP", "RUNS", "SECONDS", "SHARE");
    for (name, (time, runs)) in rows {
        let (seconds, share) = (time.as_secs_f64(), 100.0 * time.div_duration_f64(sum));
        text += &format!("{name:<20} {runs:>4} {seconds:>8.2} {share:>4.0}%\n");
    }
    text + &format!("{:.2} s of steps in {:.2} s\n", sum.as_secs_f64(), wall.as_secs_f64())
}
