//! A report as tables and sentences, for a terminal.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use fatbin::{Arch, Kind, Verdict};

use crate::table::{self, count, size};
use crate::{Census, Code, Finding, Module, Outcome, Report, Widths};

/// How many kernels or modules a list names before it only counts.
const NAMED: usize = 5;
const NAME_CHARACTERS: usize = 72;
/// Stands for what the cubin does not say.
const UNKNOWN: &str = "?";

pub(crate) const IMAGE_HEADINGS: &str = "IMAGE TARGET COUNT> STORED> UNPACKED> COMPRESSION";
pub(crate) const KERNEL_HEADINGS: &str =
    "TARGET REGS> SPILLS> STACK> SHARED> BLOCK> OCCUPANCY LOADS FMA> TENSOR DIVERGENT> KERNEL";

/// With `in_full`, no name is shortened and no list cut.
pub fn write(out: &mut dyn Write, report: &Report, in_full: bool) -> io::Result<()> {
    let (named, width) = if in_full { (usize::MAX, usize::MAX) } else { (NAMED, NAME_CHARACTERS) };
    writeln!(out, "{}\n", headline(report))?;
    table::write(out, IMAGE_HEADINGS, &image_rows(report))?;
    if let Some(gpu) = report.gpu {
        loading(out, report, gpu, named)?;
    }
    let mut kernels: Vec<_> = report.compiled().collect();
    kernels.sort_by_key(|&(arch, name, _)| (&name.demangled, arch));
    let rows: Vec<_> = kernels
        .iter()
        .map(|&(arch, name, code)| kernel_row(arch, name.shortened(width), code))
        .collect();
    if !rows.is_empty() {
        writeln!(out)?;
        table::write(out, KERNEL_HEADINGS, &rows)?;
    }
    let mut uncompiled: BTreeSet<_> = report.kernels().map(|(_, k)| &k.name.demangled).collect();
    kernels.iter().for_each(|(_, name, _)| _ = uncompiled.remove(&name.demangled));
    if !uncompiled.is_empty() {
        writeln!(out, "\nKernels that are here only as PTX:")?;
        uncompiled.iter().try_for_each(|name| writeln!(out, "  {name}"))?;
    }
    report.findings.iter().try_for_each(|it| finding(out, it, named, width))
}

pub(crate) fn headline(report: &Report) -> String {
    let kernels: BTreeSet<_> =
        report.modules.iter().flat_map(|m| &m.names).map(|n| &n.mangled).collect();
    let (modules, images) = (report.modules.len(), report.images().count());
    let counts = [count(modules, "module"), count(images, "image"), count(kernels.len(), "kernel")];
    format!("{}: {} with {}", report.file, report.format, counts.join(", "))
}

/// Counts and sizes of the images of one kind and target.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Total {
    pub count: usize,
    pub stored_bytes: u64,
    pub bytes: u64,
    pub methods: BTreeSet<&'static str>,
}

pub(crate) fn totals(report: &Report) -> BTreeMap<(Kind, Arch), Total> {
    let mut totals = BTreeMap::<_, Total>::new();
    for image in report.images() {
        let total = totals.entry((image.kind, image.arch)).or_default();
        total.count += 1;
        total.stored_bytes += image.stored_bytes;
        total.bytes = total.bytes.saturating_add(image.bytes);
        total.methods.insert(image.compression.name());
    }
    totals
}

pub(crate) fn image_rows(report: &Report) -> Vec<Vec<String>> {
    let row = |((kind, arch), total): ((Kind, Arch), Total)| {
        let methods = Vec::from_iter(total.methods).join(", ");
        let (stored, unpacked) = (size(total.stored_bytes), size(total.bytes));
        vec![kind.to_string(), arch.to_string(), total.count.to_string(), stored, unpacked, methods]
    };
    totals(report).into_iter().map(row).collect()
}

pub(crate) fn kernel_row(arch: Arch, name: String, code: &Code) -> Vec<String> {
    let known = |text: Option<String>| text.unwrap_or(UNKNOWN.to_owned());
    let counted = |describe: fn(Census) -> String| known(code.census.map(describe));
    vec![
        arch.to_string(),
        code.registers.to_string(),
        known(code.spills.map(|spills| spills.store_bytes.to_string())),
        known(code.stack_bytes.map(|bytes| bytes.to_string())),
        code.shared_bytes.to_string(),
        code.block_threads.to_string(),
        known(code.occupancy.map(|it| match it.percent {
            100 => "100%".to_owned(),
            percent => format!("{percent:3}% {}", it.limit.name()),
        })),
        counted(loads),
        counted(|census| census.fma.to_string()),
        counted(tensor),
        counted(|census| census.divergent_regions.to_string()),
        name,
    ]
}

fn listed(parts: impl Iterator<Item = String>) -> String {
    let parts: Vec<_> = parts.collect();
    if parts.is_empty() { "-".to_owned() } else { parts.join(" ") }
}

fn each_width(widths: Widths) -> impl Iterator<Item = String> {
    Vec::from_iter(widths.iter()).into_iter().map(|(bits, count)| format!("{count}x{bits}"))
}

pub(crate) fn loads(census: Census) -> String {
    let bulk = (census.bulk_copies > 0).then(|| format!("{}xTMA", census.bulk_copies));
    listed(each_width(census.loads).chain(bulk))
}

pub(crate) fn stores(census: Census) -> String {
    listed(each_width(census.stores))
}

pub(crate) fn tensor(census: Census) -> String {
    let kinds = [(census.mma, "mma"), (census.wgmma, "wgmma"), (census.tcgen05, "tcgen05")];
    listed(
        kinds.iter().filter(|(count, _)| *count > 0).map(|(count, kind)| format!("{count} {kind}")),
    )
}

/// What the GPU does with each module. Modules with the same images share a paragraph.
fn loading(out: &mut dyn Write, report: &Report, gpu: Arch, named: usize) -> io::Result<()> {
    let mut groups = BTreeMap::<_, Vec<&Module>>::new();
    for module in &report.modules {
        let images = module.images.iter().map(|it| (it.kind, it.arch, it.verdict, &it.ptx_version));
        if let Some(outcome) = module.outcome {
            groups.entry((outcome, Vec::from_iter(images))).or_default().push(module);
        }
    }
    for ((outcome, images), modules) in &groups {
        let title = |module: &&Module| match module.member.as_ref().or(module.source.as_ref()) {
            Some(name) => name.clone(),
            None => format!("#{}", module.number),
        };
        let more = (modules.len() > named).then(|| "…".to_owned());
        let titles = Vec::from_iter(modules.iter().take(named).map(title).chain(more)).join(", ");
        let subject = match groups.len() {
            1 => "the code".to_owned(),
            _ => format!("the code of {} ({titles})", count(modules.len(), "module")),
        };
        let what = match outcome {
            Outcome::Runs => "runs as it is",
            Outcome::Compiles => "is compiled from PTX when it is first loaded",
            Outcome::Relinks => {
                "is linked again from its relocatable parts when it is first loaded"
            }
            Outcome::Fails => "FAILS: there is no kernel image for this GPU",
        };
        writeln!(out, "\nOn {gpu}, {subject} {what}.")?;
        for &(kind, arch, verdict, version) in images {
            let reason = verdict.map_or("", Verdict::reason);
            write!(out, "  {kind:<5} {arch:<7}  {reason}")?;
            match version.as_ref().filter(|_| verdict == Some(Verdict::Taken)) {
                Some(version) => writeln!(out, ", by a driver that knows PTX {version}"),
                None => writeln!(out),
            }?;
        }
    }
    Ok(())
}

fn finding(out: &mut dyn Write, finding: &Finding, named: usize, width: usize) -> io::Result<()> {
    writeln!(out, "\n{}\n{}", finding.summary, finding.advice)?;
    for case in finding.kernels.iter().take(named) {
        let colon = if case.detail.is_empty() { "" } else { ": " };
        writeln!(out, "  {:<7} {}{colon}{}", case.arch, case.name.shortened(width), case.detail)?;
    }
    match finding.kernels.len().saturating_sub(named) {
        0 => Ok(()),
        more => writeln!(out, "  and {more} more; --full lists them"),
    }
}
