//! The facts about a binary.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::sync::Arc;

use fatbin::{Arch, Compression, Format, Kind, Verdict};
use serde::{Serialize, Serializer};

use crate::{Census, Finding, Name, Occupancy};

/// It grows only when a field of the JSON output goes or changes its meaning.
pub const JSON_VERSION: u32 = 1;

#[derive(Debug, Serialize)]
pub struct Report {
    pub version: u32,
    pub file: String,
    #[serde(serialize_with = "as_text")]
    pub format: Format,
    /// The GPU that verdicts and outcomes are about.
    #[serde(serialize_with = "as_optional_text")]
    pub gpu: Option<Arch>,
    pub modules: Vec<Module>,
    pub findings: Vec<Finding>,
}

/// One fatbin: the alternatives for the code of one source file, or of one device link.
#[derive(Debug, Serialize)]
pub struct Module {
    /// From 1, in the order of the file.
    pub number: usize,
    /// In an archive, the member that holds it.
    pub member: Option<String>,
    pub source: Option<String>,
    pub role: Role,
    pub outcome: Option<Outcome>,
    pub images: Vec<Image>,
    /// The kernels of its images, whether or not they were asked for.
    #[serde(skip)]
    pub names: Vec<Arc<Name>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Finished,
    /// Finished, and linked from modules that the file still has.
    Linked,
    /// One of those. The driver can link them again for another GPU.
    LinkerInput,
    /// Yet to be linked.
    Relocatable,
}

/// What happens when a GPU loads a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Fails,
    Relinks,
    Compiles,
    Runs,
}

#[derive(Debug, Serialize)]
pub struct Image {
    #[serde(serialize_with = "as_text")]
    pub kind: Kind,
    #[serde(serialize_with = "as_text")]
    pub arch: Arch,
    pub ptx_version: Option<String>,
    #[serde(serialize_with = "as_text")]
    pub compression: Compression,
    pub stored_bytes: u64,
    pub bytes: u64,
    pub debug: bool,
    #[serde(serialize_with = "as_optional_text")]
    pub verdict: Option<Verdict>,
    /// The program that wrote a cubin, if it says.
    pub tool: Option<String>,
    pub tool_options: Option<String>,
    /// Those that were asked for.
    pub kernels: Vec<Kernel>,
    /// Of all its bytes, if it was unpacked.
    #[serde(skip)]
    pub digest: Option<u64>,
}

#[derive(Debug, Serialize)]
pub struct Kernel {
    #[serde(flatten)]
    pub name: Arc<Name>,
    /// None in PTX.
    pub code: Option<Code>,
    /// Of its instructions and tables, and those of its callees.
    #[serde(skip)]
    pub digest: u64,
}

/// A compiled kernel, with the functions that it calls directly or through others.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Code {
    pub bytes: u64,
    pub registers: u32,
    /// None if the stack has no bound, or the code is yet to be linked.
    pub stack_bytes: Option<u64>,
    /// None if it uses local memory and the cubin does not say what for.
    pub spills: Option<Spills>,
    /// What it declares. A launch may add more.
    pub shared_bytes: u64,
    pub barriers: u32,
    /// The block size for which occupancy is reckoned.
    pub block_threads: u32,
    pub occupancy: Option<Occupancy>,
    pub census: Option<Census>,
    /// Whether the figures above can still grow when it is linked.
    pub relocatable: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Spills {
    pub store_bytes: u64,
    pub load_bytes: u64,
}

impl Spills {
    pub fn exist(self) -> bool {
        self != Spills::default()
    }
}

pub(crate) fn as_text<S: Serializer>(value: &impl Display, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(value)
}

fn as_optional_text<S: Serializer>(value: &Option<impl Display>, to: S) -> Result<S::Ok, S::Error> {
    value.as_ref().map(ToString::to_string).serialize(to)
}

impl Module {
    pub fn verdicts(&self, gpu: u32) -> Vec<Verdict> {
        fatbin::verdicts(self.images.iter().map(|image| (image.kind, image.arch)), gpu)
    }

    pub fn taken(&self, gpu: u32) -> Option<&Image> {
        let at = self.verdicts(gpu).iter().position(|&verdict| verdict == Verdict::Taken)?;
        Some(&self.images[at])
    }

    /// Whether the driver would load it. Modules with no kernel never matter.
    pub fn is_loaded(&self) -> bool {
        self.role != Role::LinkerInput && !self.names.is_empty()
    }
}

impl Report {
    /// `modules` are those of one file, in order.
    pub fn new(file: String, format: Format, gpu: Option<Arch>, mut modules: Vec<Module>) -> Self {
        let inputs = modules.iter().filter(|module| module.role == Role::LinkerInput);
        let linked: HashSet<_> = inputs.flat_map(|module| module.names.clone()).collect();
        for (number, module) in (1..).zip(&mut modules) {
            module.number = number;
            if module.role == Role::Finished && module.names.iter().any(|n| linked.contains(n)) {
                module.role = Role::Linked;
            }
        }
        let mut report =
            Report { version: JSON_VERSION, file, format, gpu, modules, findings: Vec::new() };
        if let Some(gpu) = gpu {
            let outcomes = report.outcomes(gpu.number);
            for (module, outcome) in report.modules.iter_mut().zip(outcomes) {
                module.outcome = module.is_loaded().then_some(outcome);
            }
        }
        report.findings = crate::findings::all(&report);
        report
    }

    /// One for each module.
    pub fn outcomes(&self, gpu: u32) -> Vec<Outcome> {
        let can_relink = self.all_inputs(|module| module.taken(gpu).is_some());
        let outcome = |module: &Module| match module.taken(gpu) {
            Some(image) if image.kind == Kind::Cubin => Outcome::Runs,
            Some(_) => Outcome::Compiles,
            None if can_relink(module) => Outcome::Relinks,
            None => Outcome::Fails,
        };
        self.modules.iter().map(outcome).collect()
    }

    /// For each module, whether it has PTX that GPUs yet to be made can compile.
    pub fn keeps_ptx(&self) -> Vec<bool> {
        let has_ptx = |module: &Module| {
            module
                .images
                .iter()
                .any(|image| image.kind == Kind::Ptx && image.arch.suffix().is_empty())
        };
        let inputs_have = self.all_inputs(has_ptx);
        self.modules.iter().map(|module| has_ptx(module) || inputs_have(module)).collect()
    }

    /// Gives a test of whether a module was linked from inputs that all pass `test`.
    fn all_inputs(&self, test: impl Fn(&Module) -> bool) -> impl Fn(&Module) -> bool {
        let mut all_pass = HashMap::new();
        for input in self.modules.iter().filter(|module| module.role == Role::LinkerInput) {
            *all_pass.entry(input.member.clone()).or_insert(true) &= test(input);
        }
        move |module| module.role == Role::Linked && all_pass.get(&module.member) == Some(&true)
    }

    pub fn images(&self) -> impl Iterator<Item = &Image> {
        self.modules.iter().flat_map(|module| &module.images)
    }

    pub fn kernels(&self) -> impl Iterator<Item = (&Image, &Kernel)> {
        self.images().flat_map(|image| image.kernels.iter().map(move |kernel| (image, kernel)))
    }

    /// The kernels that have machine code.
    pub fn compiled(&self) -> impl Iterator<Item = (Arch, &Name, &Code)> {
        self.kernels().filter_map(|(image, k)| Some((image.arch, &*k.name, k.code.as_ref()?)))
    }
}
