//! Rules that a binary must keep. One that meets no kernel, or cannot be judged, is broken too.

use std::collections::HashSet;
use std::fmt;
use std::io::{self, Write};

use fatbin::{Arch, Kind};
use serde::{Deserialize, Deserializer, de};

use crate::table::count;
use crate::{Code, Module, Outcome, Pattern, Report};

const LOAD_BITS: [u32; 6] = [8, 16, 32, 64, 128, 256];

/// Demands on some kernels. The keys of a rules file are also the flags of `check`.
#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Rule {
    /// Empty for all, as is `arch`.
    #[serde(deserialize_with = "one_or_many")]
    pub kernel: Vec<Pattern>,
    #[serde(deserialize_with = "archs")]
    pub arch: Vec<Arch>,
    #[serde(deserialize_with = "archs")]
    pub sass: Vec<Arch>,
    #[serde(deserialize_with = "archs")]
    pub runs_on: Vec<Arch>,
    pub keeps_ptx: bool,
    pub no_spills: bool,
    pub tensor_cores: bool,
    pub max_registers: Option<u32>,
    pub max_stack: Option<u32>,
    pub max_shared: Option<u32>,
    pub min_occupancy: Option<u32>,
    pub load_bits: Option<u32>,
}

fn one_or_many<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Pattern>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string or a list of strings")]
    enum Words {
        One(Pattern),
        Many(Vec<Pattern>),
    }
    match Words::deserialize(from)? {
        Words::One(word) => Ok(vec![word]),
        Words::Many(words) if words.is_empty() => Err(de::Error::custom("the list is empty")),
        Words::Many(words) => Ok(words),
    }
}

fn archs<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Arch>, D::Error> {
    let parse = |Pattern(word): &Pattern| word.parse().map_err(de::Error::custom);
    one_or_many(from)?.iter().map(parse).collect()
}

/// Reads the `[[rule]]` tables of a TOML file.
pub fn parse(text: &str) -> Result<Vec<Rule>, String> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct File {
        #[serde(default)]
        rule: Vec<toml::Spanned<Rule>>,
    }
    let text = text.trim_start_matches('\u{feff}');
    let at = |offset: usize, why: &str| {
        let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        format!("line {line}: {}", fatbin::printable(why.as_bytes()))
    };
    let file: File = toml::from_str(text)
        .map_err(|error| at(error.span().map_or(0, |span| span.start), error.message()))?;
    if file.rule.is_empty() {
        return Err("it has no [[rule]]".to_owned());
    }
    let checked = |rule: toml::Spanned<Rule>| match rule.get_ref().validate() {
        Ok(()) => Ok(rule.into_inner()),
        Err(why) => Err(at(rule.span().start, &why)),
    };
    file.rule.into_iter().map(checked).collect()
}

/// One thing that a rule asks for.
#[derive(Clone, Copy)]
enum Demand {
    Sass(Arch),
    RunsOn(Arch),
    KeepsPtx,
    Code(CodeDemand),
}

#[derive(Clone, Copy)]
enum CodeDemand {
    NoSpills,
    TensorCores,
    MaxRegisters(u32),
    MaxStack(u32),
    MaxShared(u32),
    MinOccupancy(u32),
    LoadBits(u32),
}

impl fmt::Display for Demand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Demand::Sass(gpu) => write!(f, "sass {gpu}"),
            Demand::RunsOn(gpu) => write!(f, "runs-on {gpu}"),
            Demand::KeepsPtx => write!(f, "keeps-ptx"),
            Demand::Code(CodeDemand::NoSpills) => write!(f, "no-spills"),
            Demand::Code(CodeDemand::TensorCores) => write!(f, "tensor-cores"),
            Demand::Code(CodeDemand::MaxRegisters(most)) => write!(f, "max-registers {most}"),
            Demand::Code(CodeDemand::MaxStack(most)) => write!(f, "max-stack {most}"),
            Demand::Code(CodeDemand::MaxShared(most)) => write!(f, "max-shared {most}"),
            Demand::Code(CodeDemand::MinOccupancy(least)) => write!(f, "min-occupancy {least}"),
            Demand::Code(CodeDemand::LoadBits(bits)) => write!(f, "load-bits {bits}"),
        }
    }
}

/// What rules came to on one file.
#[derive(Debug, Default)]
pub struct Judgement {
    /// How many times a demand was put to a kernel.
    pub checks: usize,
    /// Each names the demand, and then the kernel.
    pub failures: Vec<String>,
}

impl Judgement {
    pub fn write(&self, out: &mut dyn Write, file: &str) -> io::Result<()> {
        self.failures.iter().try_for_each(|failure| writeln!(out, "{file}: {failure}"))?;
        match self.failures.len() {
            0 => writeln!(out, "{file}: passed {}", count(self.checks, "check")),
            failures => writeln!(out, "{file}: {}", count(failures, "failure")),
        }
    }
}

impl Rule {
    pub fn validate(&self) -> Result<(), String> {
        let demands = self.demands();
        Err(if demands.is_empty() {
            "the rule demands nothing".to_owned()
        } else if self.load_bits.is_some_and(|bits| !LOAD_BITS.contains(&bits)) {
            format!("load-bits must be one of {LOAD_BITS:?}")
        } else if self.min_occupancy.is_some_and(|percent| percent > 100) {
            "min-occupancy is a percentage, from 0 to 100".to_owned()
        } else {
            return Ok(());
        })
    }

    fn demands(&self) -> Vec<Demand> {
        let about_code = [
            self.no_spills.then_some(CodeDemand::NoSpills),
            self.tensor_cores.then_some(CodeDemand::TensorCores),
            self.max_registers.map(CodeDemand::MaxRegisters),
            self.max_stack.map(CodeDemand::MaxStack),
            self.max_shared.map(CodeDemand::MaxShared),
            self.min_occupancy.map(CodeDemand::MinOccupancy),
            self.load_bits.map(CodeDemand::LoadBits),
        ];
        (self.sass.iter().copied().map(Demand::Sass))
            .chain(self.runs_on.iter().copied().map(Demand::RunsOn))
            .chain(self.keeps_ptx.then_some(Demand::KeepsPtx))
            .chain(about_code.into_iter().flatten().map(Demand::Code))
            .collect()
    }

    /// `report` must hold every image and kernel of its file.
    pub fn judge(&self, report: &Report, judgement: &mut Judgement) {
        let names = || report.modules.iter().filter(|it| it.is_loaded()).flat_map(|it| &it.names);
        let picked: HashSet<&str> = (names().filter(|name| Pattern::admit(&self.kernel, name)))
            .map(|name| name.mangled.as_str())
            .collect();
        let mut unmatched = Vec::from_iter(
            (self.kernel.iter().filter(|pattern| !names().any(|name| pattern.matches(name))))
                .map(|Pattern(text)| format!("no kernel matches '{}'", text.escape_debug())),
        );
        if names().next().is_none() {
            unmatched = vec!["the file has no kernel".to_owned()];
        }
        for demand in self.demands() {
            let mut trial = Trial { rule: self, demand, picked: &picked, judgement };
            unmatched.iter().for_each(|why| trial.fail(why));
            trial.run(report);
        }
    }
}

/// One demand, put to the kernels that its rule picks.
struct Trial<'a> {
    rule: &'a Rule,
    demand: Demand,
    picked: &'a HashSet<&'a str>,
    judgement: &'a mut Judgement,
}

impl Trial<'_> {
    fn fail(&mut self, why: &str) {
        self.judgement.failures.push(format!("{}: {why}", self.demand));
    }

    fn record(&mut self, subject: impl Fn() -> String, fault: Option<String>) {
        self.judgement.checks += 1;
        if let Some(why) = fault {
            self.fail(&format!("{}: {why}", subject()));
        }
    }

    fn run(&mut self, report: &Report) {
        let modules = report.modules.iter();
        let faults: Vec<Option<&str>> = match self.demand {
            Demand::Code(demand) => {
                return modules.filter(|it| it.is_loaded()).for_each(|it| self.code(it, demand));
            }
            Demand::KeepsPtx => report
                .keeps_ptx()
                .iter()
                .map(|has| (!has).then_some("has no portable PTX"))
                .collect(),
            Demand::RunsOn(gpu) => (report.outcomes(gpu.number).iter())
                .map(|&it| (it == Outcome::Fails).then_some("has no code for that GPU"))
                .collect(),
            Demand::Sass(gpu) => (modules.map(|module| module.taken(gpu.number)))
                .map(|taken| match taken {
                    None => Some("has no code for that GPU"),
                    Some(image) if image.kind != Kind::Cubin => Some("has only PTX for that GPU"),
                    Some(image) if !gpu.suffix().is_empty() && image.arch != gpu => {
                        Some("has only code for another target")
                    }
                    Some(_) => None,
                })
                .collect(),
        };
        for (module, fault) in report.modules.iter().zip(faults).filter(|(it, _)| it.is_loaded()) {
            self.images(module, fault);
        }
    }

    /// A module's images can differ in their kernels, so the one that is taken must have each.
    fn images(&mut self, module: &Module, fault: Option<&str>) {
        let taken = match self.demand {
            Demand::Sass(gpu) | Demand::RunsOn(gpu) => module.taken(gpu.number),
            _ => None,
        };
        let present: Option<HashSet<&str>> = (taken.filter(|image| image.digest.is_some()))
            .map(|image| image.kernels.iter().map(|it| it.name.mangled.as_str()).collect());
        let is_named = !self.rule.kernel.is_empty();
        for name in module.names.iter().filter(|name| self.picked.contains(name.mangled.as_str())) {
            // Libraries leave kernels out of some targets on purpose, so only a named one is missed.
            let is_absent =
                present.as_ref().is_some_and(|all| !all.contains(name.mangled.as_str()));
            let absence = (is_named && is_absent).then_some("is not in the image for that GPU");
            self.record(|| name.demangled.clone(), fault.or(absence).map(str::to_owned));
        }
    }

    fn code(&mut self, module: &Module, demand: CodeDemand) {
        // Each architecture that the rule names must have code to judge.
        let all = [None];
        let named: Vec<_> = self.rule.arch.iter().copied().map(Some).collect();
        for wanted in if named.is_empty() { &all[..] } else { &named } {
            let mut judged = HashSet::new();
            let images =
                module.images.iter().filter(|it| wanted.is_none_or(|a| a.includes(it.arch)));
            for (image, kernel) in images.flat_map(|it| it.kernels.iter().map(move |k| (it, k))) {
                let name = &kernel.name;
                if let Some(code) = &kernel.code
                    && self.picked.contains(name.mangled.as_str())
                {
                    judged.insert(&name.mangled);
                    self.record(
                        || format!("{} on {}", name.demangled, image.arch),
                        demand.fault(code),
                    );
                }
            }
            let target = wanted.map_or(String::new(), |arch| format!(" for {arch}"));
            for name in module.names.iter().filter(|name| !judged.contains(&name.mangled)) {
                if self.picked.contains(name.mangled.as_str()) {
                    let why = format!("cannot be judged: it has no machine code{target}");
                    self.record(|| name.demangled.clone(), Some(why));
                }
            }
        }
    }
}

impl CodeDemand {
    fn fault(self, code: &Code) -> Option<String> {
        self.judge(code).unwrap_or_else(|why| Some(format!("cannot be judged: {why}")))
    }

    /// The fault, if there is one. An error says why nobody can tell.
    fn judge(self, code: &Code) -> Result<Option<String>, &'static str> {
        const UNLINKED: &str = "the code is not linked yet";
        const FOREIGN: &str = "warpsmith does not know this architecture";
        let fault = match self {
            CodeDemand::NoSpills => {
                let spills = code
                    .spills
                    .ok_or("it uses local memory, and the cubin does not mark spills")?;
                let (stored, loaded) = (spills.store_bytes, spills.load_bytes);
                return Ok((spills.exist())
                    .then(|| format!("spills {stored} bytes, and loads {loaded} back")));
            }
            CodeDemand::TensorCores => {
                let has_none = code.census.ok_or(FOREIGN)?.tensor() == 0;
                return Ok(has_none.then(|| "has no tensor-core instruction".to_owned()));
            }
            CodeDemand::LoadBits(bits) => {
                let census = code.census.ok_or(FOREIGN)?;
                return Ok(match census.loads.widest() {
                    widest if widest >= bits || census.bulk_copies > 0 => None,
                    0 => Some("has no global load".to_owned()),
                    widest => Some(format!("its widest global load has {widest} bits")),
                });
            }
            CodeDemand::MaxRegisters(most) => {
                (code.registers > most).then(|| format!("uses {} registers", code.registers))
            }
            CodeDemand::MaxShared(most) => (code.shared_bytes > most.into())
                .then(|| format!("declares {} bytes of shared memory", code.shared_bytes)),
            CodeDemand::MaxStack(most) => match code.stack_bytes {
                Some(bytes) => {
                    (bytes > most.into()).then(|| format!("has a stack of {bytes} bytes"))
                }
                None if code.relocatable => None,
                None => Some("its stack has no known bound".to_owned()),
            },
            CodeDemand::MinOccupancy(least) => {
                let occupancy = code.occupancy.ok_or(FOREIGN)?;
                let (percent, limit) = (occupancy.percent, occupancy.limit.name());
                let threads = code.block_threads;
                (percent < least).then(|| {
                    format!("reaches {percent}% in blocks of {threads}, limited by {limit}")
                })
            }
        };
        // Linking can only add to these.
        if fault.is_none() && code.relocatable { Err(UNLINKED) } else { Ok(fault) }
    }
}
