//! Unpacks the images of a fatbin, and works out the facts about their kernels.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use cubin::raw::{Cubin, Resources, attribute};
use fatbin::{Arch, Binary, Fatbin, Kind, Verdict, printable};

use crate::census::{self, LocalAccess};
use crate::occupancy::reserved_shared_bytes;
use crate::{Census, Code, Image, Kernel, Module, Name, Occupancy, Pattern, Role, Spills};

/// The first release whose ptxas is known to mark every spill.
const MARKS_SPILLS: u32 = 130;
/// Calls followed in one cubin, summed over its kernels.
const MOST_CALLS: usize = 20_000_000;

/// What to look at.
#[derive(Clone, Debug)]
pub struct Scope {
    /// Empty for all, as is `kernels`.
    pub archs: Vec<Arch>,
    pub kernels: Vec<Pattern>,
    /// Look only at what this GPU would load.
    pub gpu: Option<Arch>,
    /// The block size of a kernel that states none.
    pub block_threads: u32,
}

impl Default for Scope {
    fn default() -> Self {
        Scope { archs: Vec::new(), kernels: Vec::new(), gpu: None, block_threads: 256 }
    }
}

impl Module {
    /// Modules can be read in any order, and on any thread.
    pub fn read(binary: &Binary, fatbin: &Fatbin, scope: &Scope) -> Result<Module, String> {
        let targets = fatbin.images.iter().map(|image| (image.kind, image.arch));
        let verdicts = scope.gpu.map(|gpu| fatbin::verdicts(targets, gpu.number));
        let mut survey = Survey { scope, names: Vec::new(), by_mangled: HashMap::new() };
        let is_readable = |image: &fatbin::Image| {
            matches!(image.kind, Kind::Cubin | Kind::Ptx) && !image.is_scrambled()
        };
        let mut images = Vec::new();
        for (index, stored) in fatbin.images.iter().enumerate() {
            let mut image = Image::header(stored, verdicts.as_ref().map(|all| all[index]));
            let is_asked_for = image.verdict.is_none_or(|verdict| verdict == Verdict::Taken)
                && (scope.archs.is_empty() || scope.archs.iter().any(|a| a.includes(image.arch)));
            if is_asked_for && is_readable(stored) && !fatbin.is_linker_input {
                survey.examine(stored, &mut image)?;
            }
            images.push(image);
        }
        // Whether a module matters at all depends on the names of its kernels.
        if images.iter().all(|image| image.digest.is_none())
            && let Some(stored) = fatbin.images.iter().find(|image| is_readable(image))
        {
            survey.examine(stored, &mut Image::header(stored, None))?;
        }
        let has_objects = images
            .iter()
            .flat_map(|image| &image.kernels)
            .any(|kernel| kernel.code.as_ref().is_some_and(|code| code.relocatable));
        let source = fatbin.images.iter().map(|image| image.name).find(|name| !name.is_empty());
        Ok(Module {
            number: 0,
            member: fatbin.member.map(|index| printable(binary.members[index])),
            source: source.map(|name| printable(name.trim_ascii())),
            role: match fatbin.is_relocatable || has_objects {
                _ if fatbin.is_linker_input => Role::LinkerInput,
                true => Role::Relocatable,
                false => Role::Finished,
            },
            outcome: None,
            images,
            names: survey.names,
        })
    }
}

impl Image {
    fn header(image: &fatbin::Image, verdict: Option<Verdict>) -> Image {
        let (major, minor) = image.version;
        Image {
            kind: image.kind,
            arch: image.arch,
            ptx_version: (image.kind == Kind::Ptx).then(|| format!("{major}.{minor}")),
            compression: image.compression(),
            stored_bytes: image.stored.len() as u64,
            bytes: image.size,
            debug: image.is_debug(),
            verdict,
            tool: None,
            tool_options: None,
            kernels: Vec::new(),
            digest: None,
        }
    }
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

struct Survey<'s> {
    scope: &'s Scope,
    names: Vec<Arc<Name>>,
    /// A name recurs in each image, and demangling is slow. None if it was not asked for.
    by_mangled: HashMap<String, Option<Arc<Name>>>,
}

impl Survey<'_> {
    fn wanted(&mut self, mangled: &str) -> Option<Arc<Name>> {
        if !self.by_mangled.contains_key(mangled) {
            let name = Arc::new(Name::new(mangled));
            self.names.push(Arc::clone(&name));
            let name = Some(name).filter(|name| Pattern::admit(&self.scope.kernels, name));
            self.by_mangled.insert(mangled.to_owned(), name);
        }
        self.by_mangled[mangled].clone()
    }

    fn examine(&mut self, stored: &fatbin::Image, image: &mut Image) -> Result<(), String> {
        let contents = stored.contents().map_err(|error| error.to_string())?;
        image.digest = Some(digest(&contents));
        if stored.kind == Kind::Ptx {
            for (name, place) in fatbin::ptx_kernels(&contents) {
                let digest = digest(&contents[place]);
                image.kernels.extend(self.wanted(name).map(|name| Kernel {
                    name,
                    code: None,
                    digest,
                }));
            }
            return Ok(());
        }
        let damaged = |error| stored.blame(error).to_string();
        let cubin = Cubin::parse(&contents).map_err(damaged)?;
        let tool = cubin.tools().last();
        image.tool = tool.map(|tool| printable(tool.name));
        image.tool_options = tool.map(|tool| printable(tool.options.trim_ascii()));
        let functions = cubin.resources().map_err(damaged)?;
        let mut calls = Calls::new(&cubin, &functions);
        for (index, function) in functions.iter().enumerate().filter(|(_, f)| f.is_kernel) {
            if let Some(name) = self.wanted(function.name) {
                let total = calls.total(index)?;
                let code = Some(self.code(&cubin, function, &total));
                image.kernels.push(Kernel { name, code, digest: total.digest });
            }
        }
        Ok(())
    }

    fn code(&self, cubin: &Cubin, kernel: &Resources, total: &Tally) -> Code {
        let arch = cubin.arch.number;
        let counts_reserved = arch >= 90 && !cubin.is_object();
        let reserved = if counts_reserved { reserved_shared_bytes(arch) } else { 0 };
        let shared_bytes = kernel.shared_bytes.saturating_sub(reserved);
        let shape = kernel.attribute(attribute::REQUIRED_THREADS);
        let shape = shape.or_else(|| kernel.attribute(attribute::MAX_THREADS));
        let block_threads = shape.map_or(self.scope.block_threads, |lengths| {
            lengths.into_iter().fold(1, u32::saturating_mul)
        });
        let stack_bytes = kernel.stack_bytes.filter(|_| !cubin.is_object());
        let stack_bytes = stack_bytes.map(|bytes| kernel.local_bytes.saturating_add(bytes.into()));
        let has_no_local =
            stack_bytes == Some(0) || total.census.is_some_and(|all| all.local_accesses == 0);
        let marks_spills = cubin.toolkit() >= Some(MARKS_SPILLS)
            && cubin.tools().all(|tool| matches!(tool.name, b"ptxas" | b"nvlink" | b"warpsmith"));
        let gpu = self.scope.gpu.map_or(arch, |gpu| gpu.number);
        Code {
            bytes: total.bytes,
            registers: kernel.registers,
            stack_bytes,
            spills: (has_no_local || marks_spills || total.spills.exist()).then_some(total.spills),
            shared_bytes,
            barriers: kernel.barriers,
            block_threads,
            occupancy: Occupancy::on(
                gpu,
                block_threads,
                kernel.registers,
                shared_bytes,
                kernel.barriers,
            ),
            census: total.census,
            relocatable: cubin.is_object(),
        }
    }
}

/// What adds up over a kernel and its callees.
#[derive(Clone, Copy)]
struct Tally {
    bytes: u64,
    spills: Spills,
    census: Option<Census>,
    digest: u64,
}

impl Tally {
    fn of(function: &Resources, arch: u32) -> Tally {
        let code = function.code.data;
        let mut spills = Spills::default();
        for offset in function.marked_spills() {
            match census::local_access(code, offset) {
                Some(LocalAccess::Load { bytes }) => spills.load_bytes += u64::from(bytes),
                Some(LocalAccess::Store { bytes }) => spills.store_bytes += u64::from(bytes),
                None => {}
            }
        }
        let banks: Vec<_> = function.banks.iter().map(|(_, bank)| bank.data).collect();
        let census = Census::of(code, arch);
        Tally { bytes: code.len() as u64, spills, census, digest: digest((code, banks)) }
    }

    fn add(&mut self, other: Tally) {
        self.bytes += other.bytes;
        self.spills.load_bytes += other.spills.load_bytes;
        self.spills.store_bytes += other.spills.store_bytes;
        if let (Some(census), Some(more)) = (&mut self.census, other.census) {
            *census += more;
        }
        self.digest = self.digest.wrapping_add(other.digest);
    }
}

/// The call graph of one cubin, by index of function.
struct Calls<'f> {
    arch: u32,
    functions: &'f [Resources<'f>],
    callees: Vec<Vec<usize>>,
    tallies: Vec<Option<Tally>>,
    followed: usize,
}

impl<'f> Calls<'f> {
    fn new(cubin: &Cubin, functions: &'f [Resources<'f>]) -> Self {
        let by_symbol: HashMap<u32, usize> =
            functions.iter().map(|function| function.code.function_symbol()).zip(0..).collect();
        let mut callees = vec![Vec::new(); functions.len()];
        for (caller, callee) in cubin.calls() {
            if let (Some(&caller), Some(&callee)) = (by_symbol.get(&caller), by_symbol.get(&callee))
            {
                callees[caller].push(callee);
            }
        }
        let tallies = vec![None; functions.len()];
        Calls { arch: cubin.arch.number, functions, callees, tallies, followed: 0 }
    }

    fn own(&mut self, function: usize) -> Tally {
        *self.tallies[function]
            .get_or_insert_with(|| Tally::of(&self.functions[function], self.arch))
    }

    fn total(&mut self, kernel: usize) -> Result<Tally, String> {
        let mut total = self.own(kernel);
        let (mut seen, mut pending) = (HashSet::from([kernel]), self.callees[kernel].clone());
        while let Some(callee) = pending.pop() {
            self.followed += 1;
            if self.followed > MOST_CALLS {
                return Err(format!("the kernels of one cubin reach more than {MOST_CALLS} calls"));
            }
            if seen.insert(callee) {
                total.add(self.own(callee));
                pending.extend(&self.callees[callee]);
            }
        }
        Ok(total)
    }
}
