//! Two builds, compared kernel by kernel.
//!
//! Kernels pair up by target and demangled name, since a mangled name can hold a hash of its file.
//! If each build has one target only, they pair up whatever those are.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use fatbin::{Arch, Kind};
use serde::Serialize;

use crate::table::{count, size};
use crate::text::{self, Total};
use crate::{Code, JSON_VERSION, Kernel, Report};

#[derive(Debug, Serialize)]
pub struct Difference {
    version: u32,
    images: Vec<Change>,
    kernels: Vec<KernelChange>,
    same_kernels: usize,
    /// Whether the images differ in any byte, be it in data, debug tables or notes.
    contents_differ: bool,
    #[serde(skip)]
    targets_differ: bool,
}

#[derive(Debug, Serialize)]
struct Change {
    what: String,
    old: String,
    new: String,
}

#[derive(Debug, Serialize)]
struct KernelChange {
    status: Status,
    /// As `sm_90`, or `compute_90` for PTX.
    target: String,
    demangled: String,
    /// Empty if only the instructions differ, and none of the figures.
    changes: Vec<Change>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Status {
    Changed,
    Added,
    Removed,
}

type Target = (Kind, Arch);

fn label((kind, arch): Target) -> String {
    match kind {
        Kind::Ptx => format!("compute_{}{}", arch.number, arch.suffix()),
        _ => arch.to_string(),
    }
}

/// PTX counts only for kernels that have no machine code.
fn kernels(report: &Report) -> Vec<(Target, &Kernel)> {
    let compiled: BTreeSet<_> = report.compiled().map(|(_, name, _)| &name.mangled).collect();
    let all = report.kernels().map(|(image, kernel)| ((image.kind, image.arch), kernel));
    all.filter(|(_, it)| it.code.is_some() || !compiled.contains(&it.name.mangled)).collect()
}

fn figures(code: &Code) -> [(&'static str, Option<String>); 13] {
    let number = |value: u64| Some(value.to_string());
    let census = code.census;
    [
        ("registers", number(code.registers.into())),
        ("spill stores", code.spills.and_then(|spills| number(spills.store_bytes))),
        ("spill loads", code.spills.and_then(|spills| number(spills.load_bytes))),
        ("stack", code.stack_bytes.and_then(number)),
        ("shared", number(code.shared_bytes)),
        ("block", number(code.block_threads.into())),
        ("occupancy", code.occupancy.map(|it| format!("{}%", it.percent))),
        ("instructions", census.and_then(|it| number(it.instructions))),
        ("loads", census.map(text::loads)),
        ("stores", census.map(text::stores)),
        ("FMA", census.and_then(|it| number(it.fma))),
        ("tensor", census.map(text::tensor)),
        ("divergent", census.and_then(|it| number(it.divergent_regions))),
    ]
}

fn changes(old: &Kernel, new: &Kernel) -> Vec<Change> {
    let (Some(old), Some(new)) = (&old.code, &new.code) else { return Vec::new() };
    let shown = |figure: Option<String>| figure.unwrap_or("?".to_owned());
    (figures(old).into_iter().zip(figures(new)).filter(|(old, new)| old != new))
        .map(|((what, old), (_, new))| Change {
            what: what.into(),
            old: shown(old),
            new: shown(new),
        })
        .collect()
}

impl Difference {
    pub fn between(old: &Report, new: &Report) -> Difference {
        let digests = |report: &Report| Vec::from_iter(report.images().map(|image| image.digest));
        let totals = [old, new].map(text::totals);
        let mut difference = Difference {
            version: JSON_VERSION,
            images: image_changes(&totals),
            kernels: Vec::new(),
            same_kernels: 0,
            contents_differ: digests(old) != digests(new),
            targets_differ: !totals[0].keys().eq(totals[1].keys()),
        };
        let sides = [old, new].map(kernels);
        let has_one_target = |side: &Vec<(Target, _)>| side.iter().all(|it| it.0 == side[0].0);
        let ignores_arch = sides.iter().all(has_one_target);
        let mut pairs = BTreeMap::<_, [Vec<_>; 2]>::new();
        for (index, side) in sides.iter().enumerate() {
            for &((kind, arch), kernel) in side {
                let key = (&kernel.name.demangled, kind, (!ignores_arch).then_some(arch));
                pairs.entry(key).or_default()[index].push(((kind, arch), kernel));
            }
        }
        pairs.into_values().for_each(|namesakes| difference.compare(namesakes));
        difference
    }

    /// Several modules can have a kernel of one name. Those that stayed the same pair up first.
    fn compare(&mut self, [mut olds, mut news]: [Vec<(Target, &Kernel)>; 2]) {
        let identity = |kernel: &Kernel| (kernel.digest, kernel.code.as_ref().map(figures));
        // For each identity, how many more the old build has than the new.
        let mut surplus = BTreeMap::<_, isize>::new();
        for (side, step) in [(&olds, 1), (&news, -1)] {
            side.iter()
                .for_each(|(_, kernel)| *surplus.entry(identity(kernel)).or_default() += step);
        }
        self.same_kernels += olds.len();
        for (side, step) in [(&mut olds, 1), (&mut news, -1)] {
            side.retain(|(_, kernel)| {
                let left = surplus.entry(identity(kernel)).or_default();
                let is_unpaired = left.signum() == step;
                *left -= if is_unpaired { step } else { 0 };
                is_unpaired
            });
        }
        self.same_kernels -= olds.len();

        for index in 0..olds.len().max(news.len()) {
            let (status, (target, kernel), changes) = match (olds.get(index), news.get(index)) {
                (Some(old), Some(&new)) => (Status::Changed, new, changes(old.1, new.1)),
                (Some(&old), None) => (Status::Removed, old, Vec::new()),
                (None, _) => (Status::Added, news[index], Vec::new()),
            };
            let demangled = kernel.name.demangled.clone();
            self.kernels.push(KernelChange { status, target: label(target), demangled, changes });
        }
    }

    /// Whether any kernel differs, or the set of targets.
    pub fn matters(&self) -> bool {
        !self.kernels.is_empty() || self.targets_differ
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        for Change { what, old, new } in &self.images {
            writeln!(out, "{what}: {old} -> {new}")?;
        }
        let mut is_spaced = self.images.is_empty();
        for kernel in &self.kernels {
            if !std::mem::replace(&mut is_spaced, true) {
                writeln!(out)?;
            }
            let mark = ['~', '+', '-'][kernel.status as usize];
            writeln!(out, "{mark} {:<7} {}", kernel.target, kernel.demangled)?;
            for Change { what, old, new } in &kernel.changes {
                writeln!(out, "      {what:<13} {old} -> {new}")?;
            }
            if kernel.status == Status::Changed && kernel.changes.is_empty() {
                writeln!(out, "      other code, with the same figures")?;
            }
        }
        if !self.images.is_empty() || !self.kernels.is_empty() {
            writeln!(out)?;
        }
        let with = |status| self.kernels.iter().filter(|kernel| kernel.status == status).count();
        let (added, removed) = (with(Status::Added), with(Status::Removed));
        let (changed, same) = (count(with(Status::Changed), "kernel"), self.same_kernels);
        writeln!(out, "{changed} changed, {added} added, {removed} removed, {same} the same.")?;
        if self.contents_differ && !self.matters() {
            writeln!(out, "The images differ elsewhere: in data, PTX, debug tables or notes.")?;
        }
        Ok(())
    }
}

fn image_changes([old, new]: &[BTreeMap<Target, Total>; 2]) -> Vec<Change> {
    let describe = |total: Option<&Total>| {
        total.map_or("none".to_owned(), |total| match total.count {
            1 => size(total.stored_bytes),
            images => format!("{} in {images}", size(total.stored_bytes)),
        })
    };
    let targets: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let change = |target @ &(kind, arch): &Target| Change {
        what: format!("{kind} {arch}"),
        old: describe(old.get(target)),
        new: describe(new.get(target)),
    };
    targets.into_iter().map(change).filter(|change| change.old != change.new).collect()
}
