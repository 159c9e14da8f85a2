//! Plans a build for which clang reads the C++, so that none of NVIDIA's programs is needed.
//!
//! The steps mirror nvcc's: PTX for each virtual architecture, ptxas, fatbinary, the host's side of
//! the file with the fatbin embedded, a device link if any code is relocatable, and the host's link.

pub mod options;
mod setup;
mod targets;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::env;
use std::path::{Path, PathBuf};

use fatbin::Arch;

use super::log::Log;
use super::options::Request;
use super::step::{Step, Tool, file_name};
use super::{dependencies, digest};
use crate::binaries::File;
use crate::toolkit::{fallback, find};
use options::{Goal, Options};
use setup::Setup;
use targets::{Code, Image};

/// A list of words, from strings and from lists of them.
macro_rules! words {
    ($($part:expr),* $(,)?) => {{
        let mut words = Vec::<String>::new();
        $(Part::add_to(&$part, &mut words);)*
        words
    }};
}

trait Part {
    fn add_to(&self, words: &mut Vec<String>);
}

impl Part for &str {
    fn add_to(&self, words: &mut Vec<String>) {
        words.push((*self).to_owned());
    }
}

impl Part for String {
    fn add_to(&self, words: &mut Vec<String>) {
        words.push(self.clone());
    }
}

impl<P: Part> Part for Option<P> {
    fn add_to(&self, words: &mut Vec<String>) {
        self.iter().for_each(|part| part.add_to(words));
    }
}

impl Part for Vec<String> {
    fn add_to(&self, words: &mut Vec<String>) {
        words.extend_from_slice(self);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Language {
    Cuda,
    Ptx,
    C,
    Cpp,
    /// An object or a library, for the linkers.
    Binary,
}

struct Source<'a> {
    path: &'a str,
    language: Language,
    /// How the names of its intermediate files begin.
    stem: String,
}

struct Planner<'a> {
    request: &'a Request,
    options: &'a Options,
    setup: Setup,
    images: BTreeSet<Image>,
    /// How the paths of intermediate files begin.
    folder: String,
    steps: Vec<Step>,
}

/// The steps for `request`, with intermediate files in `folder`, or else in the current one.
pub fn plan(request: &Request, options: &Options, folder: Option<&str>) -> Result<Log, String> {
    let setup = Setup::find()?;
    let images = options.targets.images(matches!(options.goal, Goal::Ptx | Goal::Cubin))?;
    let folder = folder.map_or(String::new(), |folder| format!("{folder}/"));
    let mut planner = Planner { request, options, setup, images, folder, steps: Vec::new() };
    planner.build()?;
    let variables = planner.environment()?;
    Ok(Log { variables, steps: planner.steps, ..Log::default() })
}

fn stem(path: &str) -> &str {
    let name = file_name(path);
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}

impl<'a> Planner<'a> {
    fn build(&mut self) -> Result<(), String> {
        let (goal, sources) = (self.options.goal, self.sources()?);
        let gathers = matches!(goal, Goal::DeviceLink | Goal::Archive | Goal::Program);
        let names_output = self.request.output.is_some() || self.options.rule_file.is_some();
        if !gathers && names_output && sources.len() > 1 {
            return Err("-o and -MF need a single input file, unless the build links".to_owned());
        }
        let mut objects = Vec::new();
        for source in &sources {
            use Language::{Binary, C, Cpp, Cuda, Ptx};
            let result = match (goal, source.language) {
                (_, Binary) if gathers => source.path.to_owned(),
                (_, Cuda | C | Cpp) if gathers => {
                    self.object(source, self.intermediate(source, "o"))
                }
                (Goal::Object, Cuda | C | Cpp) => self.object(source, self.result(source, "o")),
                (Goal::Fatbin, Cuda | Ptx) => self.fatbin(source, self.result(source, "fatbin")),
                (Goal::Cubin, Cuda | Ptx) => self.only_cubin(source)?,
                (Goal::Ptx, Cuda) => {
                    self.ptx(source, self.only_arch()?, self.result(source, "ptx"))
                }
                (Goal::Preprocessed, Cuda | C | Cpp) => {
                    let output = self.request.output.as_ref().map(|_| self.output(""));
                    self.preprocess(source, self.archs().pop_last(), output);
                    continue;
                }
                (Goal::Rule, Cuda | C | Cpp) => {
                    let output = self.request.output.as_ref().map(|_| self.output(""));
                    self.rule(source, &format!("{}.o", stem(source.path)), output);
                    continue;
                }
                _ => return Err(format!("Don't know what to do with {:?}", source.path)),
            };
            if self.options.writes_rule && !matches!(source.language, Binary | Ptx) {
                let target = if gathers { self.output("a.out") } else { result.clone() };
                let beside = Path::new(&target).with_extension("d").to_string_lossy().into_owned();
                let is_shared = gathers && sources.len() > 1;
                let file = if is_shared { format!("{}.d", source.stem) } else { beside };
                self.rule(source, &target, Some(file));
            }
            objects.push(result);
        }
        match goal {
            Goal::DeviceLink => _ = self.device_link(&objects, self.output("a_dlink.o")),
            Goal::Archive => self.program("ar", words!["cr", self.output("a.a"), objects]),
            Goal::Program => self.link(objects, &sources),
            _ => {}
        }
        Ok(())
    }

    fn sources(&self) -> Result<Vec<Source<'a>>, String> {
        if self.options.inputs.is_empty() {
            return Err("No input files specified; see --help".to_owned());
        }
        let mut stems = HashSet::new();
        let source = |(index, path): (usize, &'a String)| {
            let extension = file_name(path).rsplit_once('.').map(|(_, extension)| extension);
            let language = match self.options.language.as_deref().or(extension) {
                Some("cu") => Language::Cuda,
                Some("ptx") => Language::Ptx,
                Some("c") => Language::C,
                Some("c++" | "cc" | "cpp" | "cxx") => Language::Cpp,
                Some("o" | "a" | "so") => Language::Binary,
                _ if path.contains(".so.") => Language::Binary,
                _ => return Err(format!("Don't know what to do with {path:?}")),
            };
            let mut stem = stem(path).to_owned();
            while !stems.insert(stem.clone()) {
                stem += &format!("-{index}");
            }
            Ok(Source { path, language, stem })
        };
        self.options.inputs.iter().enumerate().map(source).collect()
    }

    fn intermediate(&self, source: &Source, ending: &str) -> String {
        format!("{}{}.{ending}", self.folder, source.stem)
    }

    fn result(&self, source: &Source, ending: &str) -> String {
        self.output(&format!("{}.{ending}", stem(source.path)))
    }

    fn output(&self, default: &str) -> String {
        let folder = Path::new(self.request.output_folder.as_deref().unwrap_or_default());
        folder.join(self.request.output.as_deref().unwrap_or(default)).display().to_string()
    }

    fn archs(&self) -> BTreeSet<Arch> {
        self.images.iter().map(|image| image.source).collect()
    }

    fn only_arch(&self) -> Result<Arch, String> {
        match Vec::from_iter(self.archs())[..] {
            [arch] => Ok(arch),
            _ => Err("-ptx is not allowed when compiling for multiple GPU architectures".into()),
        }
    }

    fn program(&mut self, name: &str, arguments: Vec<String>) {
        self.steps.push(Step::new(Tool::Program(name.to_owned()), arguments));
    }

    fn ours(&mut self, name: &str, arguments: Vec<String>) {
        self.steps.push(Step::new(Tool::Warpsmith(name.to_owned()), arguments));
    }

    /// Adds a compilation of `source`, for the device's `arch` or else for the host.
    fn compile(&mut self, source: &Source, arch: Option<Arch>, action: Vec<String>) {
        let Options { common, host, standard, .. } = self.options;
        let (compiler, side) = match (source.language, arch) {
            (Language::C, _) => (self.host_compiler(), words!["-x", "c", *host]),
            (Language::Cpp, _) => (self.host_compiler(), words!["-x", "c++", *standard, *host]),
            (_, arch) => (self.setup.clang.clone(), self.cuda(source, arch)),
        };
        let [headers, cccl] = ["include", "include/cccl"].map(|name| self.setup.path(name));
        let system = words!["-isystem", cccl, "-isystem", headers];
        self.program(&compiler, words![*common, side, system, action]);
    }

    /// What clang needs to read one side of a CUDA file.
    fn cuda(&self, source: &Source, device: Option<Arch>) -> Vec<String> {
        let options = self.options;
        let numbers = BTreeSet::from_iter(self.archs().iter().map(|arch| 10 * arch.number));
        let list = Vec::from_iter(numbers.iter().map(u32::to_string)).join(",");
        // Both sides must give a file's private symbols the same names, and no other file may.
        let unit = format!("{:?} {:?}", std::path::absolute(source.path).ok(), self.request.words);
        let side = match device {
            None => words!["--cuda-host-only", "--cuda-gpu-arch=sm_90", options.host],
            Some(arch) => {
                let level = match options.is_debug {
                    true => words![options.device, "-O0", "-g", "--cuda-noopt-device-debug"],
                    false => words!["-O3", "-g0", options.device],
                };
                words!["--cuda-device-only", format!("--cuda-gpu-arch={arch}"), level]
            }
        };
        words![
            words!["-x", "cuda", side, options.standard, "--no-offload-new-driver"],
            options.is_relocatable.then_some("-fgpu-rdc"),
            format!("--cuda-path={}", self.setup.path("")),
            format!("-cuid={}", &digest(unit.as_bytes())[..16]),
            words!["-U__CUDA_ARCH_LIST__", format!("-D__CUDA_ARCH_LIST__={list}")],
            words!["-idirafter", self.setup.path("fallback"), "-include", "warpsmith_prelude.h"],
            words!["-Wno-unknown-cuda-version", "-Wno-pass-failed", "-Qunused-arguments"],
        ]
    }

    /// For plain C and C++, and the link. `-ccbin` may name a folder.
    fn host_compiler(&self) -> String {
        match &self.options.host_compiler {
            Some(folder) if Path::new(folder).is_dir() => format!("{folder}/g++"),
            named => named.as_ref().unwrap_or(&self.setup.clang).clone(),
        }
    }

    fn preprocess(&mut self, source: &Source, arch: Option<Arch>, output: Option<String>) {
        let output = output.map(|path| words!["-o", path]);
        self.compile(source, arch, words!["-E", source.path, output]);
    }

    /// A make rule with the headers of all sides. With no file, it goes to standard output.
    fn rule(&mut self, source: &Source, target: &str, file: Option<String>) {
        let devices = self.archs().into_iter().filter(|_| source.language == Language::Cuda);
        let mut texts = Vec::new();
        for arch in [None].into_iter().chain(devices.map(Some)) {
            let side = arch.map_or("host".to_owned(), |arch| Code::Ptx(arch).to_string());
            texts.push(self.intermediate(source, &format!("{side}.ii")));
            self.preprocess(source, arch, texts.last().cloned());
        }
        let arguments = dependencies::arguments(self.request, target, texts);
        let stdout = self.options.rule_file.clone().or(file);
        self.steps.push(Step { stdout, ..Step::new(Tool::Dependencies, arguments) });
    }

    fn ptx(&mut self, source: &Source, arch: Arch, output: String) -> String {
        self.compile(source, Some(arch), words!["-S", source.path, "-o", output]);
        output
    }

    /// The PTX file for each virtual architecture.
    fn all_ptx(&mut self, source: &Source) -> BTreeMap<Arch, String> {
        let archs = self.archs();
        let mut file = |arch| {
            let part =
                if archs.len() > 1 { format!("{}.", Code::Ptx(arch)) } else { String::new() };
            match source.language {
                Language::Ptx => source.path.to_owned(),
                _ => self.ptx(source, arch, self.intermediate(source, &(part + "ptx"))),
            }
        };
        archs.iter().map(|&arch| (arch, file(arch))).collect()
    }

    fn ptxas_options(&self) -> Vec<String> {
        let Options { is_relocatable, is_debug, ptxas, .. } = self.options;
        words![is_relocatable.then_some("--compile-only"), is_debug.then_some("-g"), *ptxas]
    }

    fn ptxas(&mut self, code: Code, ptx: &str, cubin: Option<&str>) {
        let output = cubin.map(|path| words!["-o", path]);
        self.ours("ptxas", words![format!("-arch={code}"), self.ptxas_options(), ptx, output]);
    }

    fn only_cubin(&mut self, source: &Source) -> Result<String, String> {
        let [Image { source: arch, code: code @ Code::Cubin(_) }] =
            Vec::from_iter(self.images.iter().copied())[..]
        else {
            return Err("-cubin needs one real architecture, such as -arch=sm_90".to_owned());
        };
        let (ptx, cubin) = (self.all_ptx(source), self.result(source, "cubin"));
        self.ptxas(code, &ptx[&arch], Some(&cubin));
        Ok(cubin)
    }

    fn fatbin(&mut self, source: &Source, output: String) -> String {
        let (files, mut entries) = (self.all_ptx(source), Vec::new());
        for Image { source: arch, code } in self.images.clone() {
            let ptx = &files[&arch];
            if let Code::Ptx(_) = code {
                // PTX that nothing assembles here would show its faults only when a GPU loads it.
                let is_alone = self.images.iter().filter(|it| it.source == arch).count() == 1;
                if is_alone && fallback::is_ours(arch) {
                    self.ptxas(code, ptx, None);
                }
                entries.push(entry(code, ptx));
            } else {
                let part =
                    if files.len() > 1 { format!("{}.", Code::Ptx(arch)) } else { "".into() };
                let cubin = self.intermediate(source, &format!("{part}{code}.cubin"));
                self.ptxas(code, ptx, Some(&cubin));
                entries.push(entry(code, &cubin));
            }
        }
        let stored = self.ptxas_options().join(" ");
        let arguments = words![
            format!("--create={output}"),
            (!stored.is_empty()).then(|| format!("--cmdline={stored}")),
            self.options.is_relocatable.then_some("--device-c"),
            self.options.is_debug.then_some("-g"),
            self.options.fatbinary,
            entries,
        ];
        self.ours("fatbinary", arguments);
        output
    }

    fn object(&mut self, source: &Source, output: String) -> String {
        let embedded = (source.language == Language::Cuda).then(|| {
            let fatbin = self.fatbin(source, self.intermediate(source, "fatbin"));
            words!["-Xclang", "-fcuda-include-gpubinary", "-Xclang", fatbin]
        });
        self.compile(source, None, words![embedded, "-c", source.path, "-o", output]);
        output
    }

    fn library_options(&self) -> Vec<String> {
        words![self.options.libraries, format!("-L{}", self.setup.libraries().display())]
    }

    /// How the paths of the device link's files begin. C names them, so they are kept plain.
    fn link_prefix(&self) -> String {
        let name = stem(&self.output("a")).replace(|it: char| !it.is_alphanumeric(), "_");
        format!("{}{name}_dlink", self.folder)
    }

    /// Links the relocatable code in `objects` into a host object of its own.
    fn device_link(&mut self, objects: &[String], output: String) -> String {
        let prefix = self.link_prefix();
        let (registered, embedded) = (format!("{prefix}.reg.c"), format!("{prefix}.fatbin.c"));
        let codes = BTreeSet::from_iter(self.images.iter().map(|image| image.code));
        let mut entries = Vec::new();
        let has_cubins = codes.iter().any(|code| matches!(code, Code::Cubin(_)));
        for code in codes.into_iter().filter(|it| matches!(it, Code::Cubin(_)) || !has_cubins) {
            let code = Code::Cubin(code.arch());
            let cubin = format!("{prefix}.{code}.cubin");
            let arguments = words![
                format!("--arch={code}"),
                format!("--register-link-binaries={registered}"),
                self.options.nvlink,
                objects.to_vec(),
                self.library_options(),
                words!["-lcudadevrt", "-o", cubin],
            ];
            self.ours("nvlink", arguments);
            entries.push(entry(code, &cubin));
        }
        self.ours("fatbinary", words!["-link", format!("--embedded-fatbin={embedded}"), entries]);
        let arguments = words![
            words!["-x", "c++", "-fPIC", "-w", "-I."],
            format!("-DREGISTERED=\"{registered}\""),
            format!("-DEMBEDDED=\"{embedded}\""),
            words!["-c", self.setup.path("register.cpp"), "-o", output],
        ];
        self.program(&self.host_compiler(), arguments);
        output
    }

    /// The archives that `-l` names.
    fn archives(&self) -> impl Iterator<Item = PathBuf> {
        let values =
            |option| self.options.libraries.iter().filter_map(move |it| it.strip_prefix(option));
        values("-l").filter_map(move |name| {
            let file = name.strip_prefix(':').map_or(format!("lib{name}.a"), str::to_owned);
            values("-L").map(|folder| Path::new(folder).join(&file)).find(|path| path.is_file())
        })
    }

    fn link(&mut self, mut objects: Vec<String>, sources: &[Source]) {
        let options = self.options;
        let binaries = sources.iter().filter(|source| source.language == Language::Binary);
        let mut given = binaries.map(|source| source.path.into()).chain(self.archives());
        let needs_device_link = options.is_relocatable || given.any(|it| is_relocatable(&it));
        drop(given);
        if needs_device_link {
            let linked = self.device_link(&objects, format!("{}.o", self.link_prefix()));
            objects.insert(0, linked);
        }
        let runtime = match options.runtime.as_deref() {
            Some("none") => None,
            Some("shared") => Some(words![self.setup.shared_runtime()]),
            _ => Some(words!["-lcudart_static", "-lrt", "-lpthread", "-ldl"]),
        };
        let output = self.output("a.out");
        let arguments = words![
            options.is_shared.then_some("-shared"),
            options.linker,
            words!["-Wl,--start-group", objects, self.library_options()],
            needs_device_link.then_some("-lcudadevrt"),
            words![runtime, "-Wl,--end-group", "-o", output],
        ];
        self.program(&self.host_compiler(), arguments);
        if options.runs {
            let program = Path::new(".").join(output).display().to_string();
            self.program(&program, options.run_arguments.clone());
        }
    }

    /// Puts NVIDIA's ptxas and nvlink on the `PATH`, if a step needs them.
    fn environment(&self) -> Result<BTreeMap<String, String>, String> {
        let ours = self.steps.iter().filter(|step| matches!(step.tool, Tool::Warpsmith(_)));
        let mut foreign = ours.filter_map(|step| fallback::foreign_target(&step.arguments));
        let Some(arch) = foreign.next().filter(|_| !self.request.explains) else {
            return Ok(BTreeMap::new());
        };
        let bin = self.setup.nvidias_tools().ok_or(format!(
            "warpsmith does not compile {arch}, and NVIDIA's ptxas is not there to do it; \
             give -arch=sm_90, or install the pip package nvidia-cuda-nvcc"
        ))?;
        let path = env::join_paths([bin].into_iter().chain(find::search_path()));
        let path = path.map_err(|why| format!("cannot put NVIDIA's ptxas on the PATH: {why}"))?;
        Ok([("PATH".to_owned(), path.to_string_lossy().into_owned())].into())
    }
}

/// An image, as fatbinary takes it.
fn entry(code: Code, path: &str) -> String {
    let kind = if let Code::Ptx(_) = code { "ptx" } else { "elf" };
    format!("--image3=kind={kind},sm={}{},file={path}", code.arch().number, code.arch().suffix())
}

/// A file that cannot be read is left to the host's linker to complain of.
fn is_relocatable(path: &Path) -> bool {
    let has_such_code = |binary: fatbin::Binary| binary.fatbins.iter().any(|it| it.is_relocatable);
    File::open(path).is_ok_and(|file| file.device_code().is_ok_and(has_such_code))
}
