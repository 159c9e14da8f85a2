//! What deserves a look, in plain words.

use std::sync::Arc;

use fatbin::{Arch, Compression, Format, Kind};
use serde::Serialize;

use crate::table::{count, size};
use crate::{Code, Image, Module, Name, Report, Role, as_text};

/// Fewer instructions than this say little about a kernel.
const MANY: u64 = 8;
const LOW_OCCUPANCY_PERCENT: u32 = 25;
/// Smaller savings are not worth a build option.
const LARGE_PLAIN_BYTES: u64 = 8 << 20;

#[derive(Debug, Serialize)]
pub struct Finding {
    pub id: &'static str,
    pub summary: String,
    pub advice: &'static str,
    /// Empty if it is about the whole file.
    pub kernels: Vec<Case>,
}

#[derive(Debug, Serialize)]
pub struct Case {
    #[serde(serialize_with = "as_text")]
    pub arch: Arch,
    #[serde(flatten)]
    pub name: Arc<Name>,
    pub detail: String,
    /// The worst cases come first.
    #[serde(skip)]
    weight: u64,
}

fn is_checked_only_offline(image: &Image) -> bool {
    let target = cubin::Target::of(image.arch).filter(|target| !target.is_run_on_hardware());
    target.is_some() && image.tool.as_deref() == Some("warpsmith")
}

pub fn all(report: &Report) -> Vec<Finding> {
    let mut findings = about_file(report);
    // Given a GPU, a test sees how that one runs the code.
    let mut note = |id, summary: &str, advice, test: fn(u32, &Code) -> Option<(u64, String)>| {
        let mut kernels = Vec::new();
        for (image, kernel) in report.kernels() {
            let gpu = report.gpu.unwrap_or(image.arch).number;
            if let Some((weight, detail)) = kernel.code.as_ref().and_then(|code| test(gpu, code)) {
                kernels.push(Case {
                    arch: image.arch,
                    name: Arc::clone(&kernel.name),
                    detail,
                    weight,
                });
            }
        }
        kernels.sort_by_key(|case| std::cmp::Reverse(case.weight));
        if !kernels.is_empty() {
            findings.push(Finding { id, summary: summary.to_owned(), advice, kernels });
        }
    };
    note(
        "spills",
        "Registers are spilled to local memory.",
        "Raise the register cap or the launch bounds, or keep fewer values alive at once.",
        |_, code| {
            let spills = code.spills.filter(|spills| spills.exist())?;
            let (stored, loaded) = (spills.store_bytes, spills.load_bytes);
            Some((stored + loaded, format!("{stored} bytes stored, {loaded} loaded")))
        },
    );
    note(
        "local-memory",
        "Local memory is used, which is as slow as global memory.",
        "The usual cause is an array indexed at run time, or a call such as printf.",
        |_, code| {
            let bytes = code.stack_bytes.filter(|&bytes| bytes > 0)?;
            let cause = match code.spills {
                Some(spills) if spills.exist() => return None,
                Some(_) => "",
                None => ", perhaps spills",
            };
            Some((bytes, format!("{bytes} bytes for each thread{cause}")))
        },
    );
    note(
        "unbounded-stack",
        "The stack has no known bound.",
        "The code recurses or calls through pointers. Set cudaLimitStackSize high enough.",
        |_, code| (code.stack_bytes.is_none() && !code.relocatable).then(|| (0, String::new())),
    );
    note(
        "low-occupancy",
        "Few warps fit on a multiprocessor, so little hides the wait for memory.",
        "Use less of what limits them, or try another block size.",
        |_, code| {
            // Matrix kernels trade warps for registers on purpose.
            let is_matrix = code.census.is_some_and(|census| census.tensor() > 0);
            let low = code.occupancy.filter(|it| it.percent < LOW_OCCUPANCY_PERCENT)?;
            let (percent, threads, limit) = (low.percent, code.block_threads, low.limit.name());
            let detail = format!("{percent}% in blocks of {threads}, limited by {limit}");
            (!is_matrix || low.blocks == 0).then_some(((100 - percent).into(), detail))
        },
    );
    note(
        "narrow-loads",
        "There are many global loads, and none is wider than 32 bits.",
        "If a thread reads neighbouring elements, an aligned vector type loads 128 bits at once.",
        |_, code| {
            let loads = code.census.filter(|census| census.bulk_copies == 0)?.loads;
            (loads.count() >= MANY && loads.widest() <= 32)
                .then(|| (loads.count(), count(loads.count(), "load")))
        },
    );
    note(
        "slow-doubles",
        "Double precision is mixed into single, on a GPU where it is 32 to 64 times slower.",
        "A literal such as 0.5, without the f, makes a whole expression double.",
        |gpu, code| {
            let census = code.census.filter(|_| !matches!(gpu, 80 | 90 | 100))?;
            let (doubles, all) = (census.doubles, census.fma + census.multiplies + census.adds);
            (doubles > 0 && 2 * doubles < all)
                .then(|| (doubles, format!("{doubles} of {all} operations")))
        },
    );
    note(
        "older-tensor-path",
        "Tensor cores are used through mma, which cannot reach Hopper's full rate.",
        "wgmma can; it needs sm_90a.",
        |gpu, code| {
            let census = code.census.filter(|census| gpu == 90 && census.wgmma == 0)?;
            (census.mma >= MANY).then(|| (census.mma, count(census.mma, "instruction")))
        },
    );
    findings
}

fn about_file(report: &Report) -> Vec<Finding> {
    let mut findings = Vec::new();
    let loaded = report.modules.iter().filter(|module| module.is_loaded()).count();
    let keeps_ptx = report.keeps_ptx();
    let mut note = |id, what: &str, advice, test: &dyn Fn(&Module) -> bool| {
        let found = report.modules.iter().filter(|m| m.is_loaded() && test(m)).count();
        let summary = match found {
            0 => return,
            _ if found == loaded => format!("The code {what}."),
            _ => format!("The code of {found} of {loaded} modules {what}."),
        };
        findings.push(Finding { id, summary, advice, kernels: Vec::new() });
    };
    if !matches!(report.format, Format::Cubin | Format::Ptx) {
        note(
            "no-ptx",
            "has no portable PTX, so later generations of GPU cannot run it",
            "Add a target such as -gencode arch=compute_90,code=compute_90.",
            &|module| !keeps_ptx[module.number - 1],
        );
        note(
            "no-sass",
            "has no machine code, so each new machine must compile it first",
            "Add a target such as -gencode arch=compute_90,code=sm_90.",
            &|module| module.images.iter().all(|image| image.kind != Kind::Cubin),
        );
    }
    note(
        "debug",
        "is a debug build, which runs several times slower",
        "For line numbers alone, use -lineinfo in place of -G.",
        &|module| module.images.iter().any(|image| image.debug),
    );
    note(
        "no-fma",
        "was compiled with -fmad=false, so products and sums are not fused",
        "Unless that is wanted for exact rounding, drop the option.",
        &|module| {
            let mut options = module.images.iter().filter_map(|image| image.tool_options.as_ref());
            options.any(|options| options.contains("-fmad false"))
        },
    );
    note(
        "offline-target",
        "was made by warpsmith for a target that is checked only offline",
        "Run `warpsmith selftest` on such a GPU before you rely on it.",
        &|module| module.images.iter().any(is_checked_only_offline),
    );
    note(
        "relocatable",
        "is not linked yet",
        "Registers, stack and shared memory can still grow.",
        &|module| module.role == Role::Relocatable,
    );
    let plain = report.images().filter(|image| image.compression == Compression::Plain);
    let plain_bytes: u64 = plain.map(|image| image.stored_bytes).sum();
    if plain_bytes >= LARGE_PLAIN_BYTES && !matches!(report.format, Format::Cubin | Format::Ptx) {
        findings.push(Finding {
            id: "uncompressed",
            summary: format!("{} of the code is not compressed.", size(plain_bytes)),
            advice: "--compress-mode=size makes it several times smaller.",
            kernels: Vec::new(),
        });
    }
    findings
}
