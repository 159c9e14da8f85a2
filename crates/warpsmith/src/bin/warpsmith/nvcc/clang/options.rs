//! nvcc's options, as words for clang and for our own tools. One that is not here is refused.

use std::env;
use std::ffi::OsString;

use super::targets::Flags;
use crate::arguments::{self, Spec, table};
use crate::complain;
use crate::nvcc::log;

/// Where a build ends.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Goal {
    Preprocessed,
    Rule,
    Ptx,
    Cubin,
    Fatbin,
    Object,
    DeviceLink,
    Archive,
    #[default]
    Program,
}

#[derive(Clone, Copy)]
enum Action {
    Make(Goal),
    /// Each item of the list follows this option of clang's, in all compilations.
    Compile(&'static str),
    /// The same, for the host's and the device's linker.
    Link(&'static str),
    /// Stands for these options of nvcc's.
    Means(&'static str),
    Arch,
    Code,
    Gencode,
    Relocatable,
    Language,
    Standard,
    HostLevel,
    HostDebug,
    DeviceDebug,
    LineInfo,
    Ftz,
    PreciseDivision,
    PreciseRoots,
    Fmad,
    FastMath,
    Registers,
    Stream,
    Quiet,
    Strict,
    Compiler,
    Linker,
    Ptxas,
    Nvlink,
    Fatbinary,
    HostCompiler,
    Runtime,
    Shared,
    Run,
    RunArguments,
    WritesRule,
    RuleFile,
    Machine,
    Version,
    /// clang needs no such option, or the driver has noted it.
    NoEffect,
}
use Action::*;

const TABLE: &[Spec<Action>] = table! {
    "preprocess" "E" "" => Make(Goal::Preprocessed);
    "generate-dependencies" "M" "" => Make(Goal::Rule);
    "generate-nonsystem-dependencies" "MM" "" => Make(Goal::Rule);
    "ptx" "ptx" "" => Make(Goal::Ptx);
    "cubin" "cubin" "" => Make(Goal::Cubin);
    "fatbin" "fatbin" "" => Make(Goal::Fatbin);
    "compile" "c" "" => Make(Goal::Object);
    "device-c" "dc" "" => Means("-c -rdc=true");
    "device-w" "dw" "" => Means("-c -rdc=false");
    "device-link" "dlink" "" => Make(Goal::DeviceLink);
    "lib" "lib" "" => Make(Goal::Archive);
    "link" "link" "" => Make(Goal::Program);
    "shared" "shared" "" => Shared;
    "run" "run" "" => Run;
    "run-args" "run-args" "WORD,..." => RunArguments;
    "gpu-architecture" "arch" "ARCH" => Arch;
    "gpu-code" "code" "CODE,..." => Code;
    "generate-code" "gencode" "SPEC..." => Gencode;
    "relocatable-device-code" "rdc" "true|false" => Relocatable;
    "include-path" "I" "DIR,..." => Compile("-I");
    "system-include" "isystem" "DIR,..." => Compile("-isystem");
    "pre-include" "include" "FILE,..." => Compile("-include");
    "define-macro" "D" "MACRO,..." => Compile("-D");
    "undefine-macro" "U" "MACRO,..." => Compile("-U");
    "library" "l" "NAME,..." => Link("-l");
    "library-path" "L" "DIR,..." => Link("-L");
    "x" "x" "c|c++|cu" => Language;
    "std" "std" "STANDARD" => Standard;
    "optimize" "O" "N" => HostLevel;
    "debug" "g" "" => HostDebug;
    "device-debug" "G" "" => DeviceDebug;
    "generate-line-info" "lineinfo" "" => LineInfo;
    "use_fast_math" "use_fast_math" "" => FastMath;
    "ftz" "ftz" "true|false" => Ftz;
    "prec-div" "prec-div" "true|false" => PreciseDivision;
    "prec-sqrt" "prec-sqrt" "true|false" => PreciseRoots;
    "fmad" "fmad" "true|false" => Fmad;
    "maxrregcount" "maxrregcount" "N" => Registers;
    "resource-usage" "res-usage" "" => Means("-Xptxas=-v -Xnvlink=-v");
    "default-stream" "default-stream" "legacy|null|per-thread" => Stream;
    "disable-warnings" "w" "" => Quiet;
    "Werror" "Werror" "KIND,..." => Strict;
    "compiler-options" "Xcompiler" "OPTION,..." => Compiler;
    "linker-options" "Xlinker" "OPTION,..." => Linker;
    "ptxas-options" "Xptxas" "OPTION,..." => Ptxas;
    "nvlink-options" "Xnvlink" "OPTION,..." => Nvlink;
    "fatbin-options" "Xfatbin" "OPTION,..." => Fatbinary;
    "compiler-bindir" "ccbin" "PROGRAM" => HostCompiler;
    "cudart" "cudart" "none|shared|static" => Runtime;
    "generate-dependencies-with-compile" "MD" "" => WritesRule;
    "generate-nonsystem-dependencies-with-compile" "MMD" "" => WritesRule;
    "dependency-output" "MF" "FILE" => RuleFile;
    "machine" "m" "N" => Machine;
    "version" "V" "" => Version;
    "output-file" "o" "FILE" => NoEffect;
    "output-directory" "odir" "DIR" => NoEffect;
    "dependency-target-name" "MT" "TARGET" => NoEffect;
    "generate-dependency-targets" "MP" "" => NoEffect;
    "expt-relaxed-constexpr" "expt-relaxed-constexpr" "" => NoEffect;
    "expt-extended-lambda" "expt-extended-lambda" "" => NoEffect;
    "extended-lambda" "extended-lambda" "" => NoEffect;
    "Wno-deprecated-gpu-targets" "Wno-deprecated-gpu-targets" "" => NoEffect;
    "allow-unsupported-compiler" "allow-unsupported-compiler" "" => NoEffect;
    "forward-unknown-to-host-compiler" "forward-unknown-to-host-compiler" "" => NoEffect;
    "diag-suppress" "diag-suppress" "NUMBER,..." => NoEffect;
};

#[derive(Default)]
pub struct Options {
    pub goal: Goal,
    pub inputs: Vec<String>,
    pub targets: Flags,
    floats: Floats,
    pub language: Option<String>,
    pub standard: Option<String>,
    pub is_relocatable: bool,
    pub is_shared: bool,
    pub is_debug: bool,
    pub runs: bool,
    pub wants_version: bool,
    pub writes_rule: bool,
    pub rule_file: Option<String>,
    pub runtime: Option<String>,
    pub host_compiler: Option<String>,
    /// For every compilation, and then for those of one side.
    pub common: Vec<String>,
    pub host: Vec<String>,
    pub device: Vec<String>,
    /// `-L` and `-l`.
    pub libraries: Vec<String>,
    pub linker: Vec<String>,
    pub ptxas: Vec<String>,
    pub nvlink: Vec<String>,
    pub fatbinary: Vec<String>,
    pub run_arguments: Vec<String>,
}

/// What was asked of 32-bit floats.
#[derive(Default)]
struct Floats {
    is_fast: bool,
    flushes: Option<bool>,
    divides_precisely: Option<bool>,
    roots_precisely: Option<bool>,
}

impl Floats {
    /// Unlike nvcc, clang by default takes libdevice's approximate square root.
    fn words(&self) -> impl Iterator<Item = &'static str> + use<> {
        let division = match self.divides_precisely.unwrap_or(!self.is_fast) {
            true => "-mllvm -nvvm-reflect-add=__CUDA_PREC_DIV=1",
            false if self.is_fast => "-mllvm -nvptx-prec-divf32=0",
            false => "-mllvm -nvptx-prec-divf32=1",
        };
        let roots = match self.roots_precisely.unwrap_or(!self.is_fast) {
            true => "-mllvm -nvvm-reflect-add=__CUDA_PREC_SQRT=1",
            false => "-mllvm -nvptx-prec-sqrtf32=0",
        };
        let flush = self.flushes.unwrap_or(self.is_fast).then_some("-fgpu-flush-denormals-to-zero");
        let functions = self.is_fast.then_some("-fgpu-approx-transcendentals");
        [division, roots].into_iter().chain(flush).chain(functions)
    }
}

pub fn names() -> impl Iterator<Item = clap::Arg> {
    TABLE.iter().map(arguments::completion)
}

fn add(list: &mut Vec<String>, words: &str) {
    list.extend(words.split(' ').map(str::to_owned));
}

/// The items of a list. A comma in double quotes or after a backslash is part of one.
fn items(list: &str) -> Vec<String> {
    let (mut items, mut item, mut is_quoted) = (Vec::new(), String::new(), false);
    let mut characters = list.chars().peekable();
    while let Some(character) = characters.next() {
        is_quoted ^= character == '"';
        match character {
            '\\' => item.push(characters.next_if_eq(&',').unwrap_or(character)),
            ',' if !is_quoted => items.push(std::mem::take(&mut item)),
            _ => item.push(character),
        }
    }
    items.into_iter().chain([item]).filter(|item| !item.is_empty()).collect()
}

/// Puts an `=` into `-Idir` and the like, unless the word is the value of the option before it.
fn unglued(words: Vec<String>) -> Vec<OsString> {
    let mut is_value = false;
    let unglue = |word: String| {
        let name = word.split('=').next().and_then(|it| it.strip_prefix('-'));
        let is_named = |it: &&Spec<_>| {
            name.is_some_and(|name| name == it.short || name.strip_prefix('-') == Some(it.long))
        };
        let spec = TABLE.iter().find(is_named);
        let awaits_value = spec.is_some_and(|it| !it.value.is_empty()) && !word.contains('=');
        let was_value = is_value;
        is_value = awaits_value && !was_value;
        match word.split_at_checked(2) {
            Some((option @ ("-I" | "-D" | "-U" | "-L" | "-l"), value))
                if !was_value && spec.is_none() && !word.starts_with("-lto") =>
            {
                format!("{option}={value}").into()
            }
            _ => word.into(),
        }
    };
    words.into_iter().map(unglue).collect()
}

impl Options {
    pub fn parse(words: &[String]) -> Result<Options, String> {
        let from = |variable| log::words(&env::var(variable).unwrap_or_default());
        let words = [&from("NVCC_PREPEND_FLAGS")?, words, &from("NVCC_APPEND_FLAGS")?].concat();
        let mut options = Options::default();
        options.read(words)?;
        options.floats.words().for_each(|words| add(&mut options.device, words));
        Ok(options)
    }

    fn read(&mut self, words: Vec<String>) -> Result<(), String> {
        let parsed = arguments::parse(TABLE, unglued(words))
            .map_err(|why| format!("with clang as the front end: {why}"))?;
        parsed.warnings.iter().for_each(|text| complain(&format!("warpsmith nvcc: {text}\n")));
        self.inputs.extend(parsed.inputs.iter().map(|it| it.to_string_lossy().into_owned()));
        let mut options = parsed.options.iter();
        options.try_for_each(|(spec, value)| self.apply(spec, &value.to_string_lossy()))
    }

    fn apply(&mut self, spec: &Spec<Action>, value: &str) -> Result<(), String> {
        if spec.value.contains('|') && !spec.value.split('|').any(|choice| choice == value) {
            return Err(arguments::undefined(spec, value));
        }
        let owned = Some(value.to_owned());
        // A shell reads what nvcc passes on, so an item may be several words.
        let passed = || -> Result<Vec<String>, String> {
            let words: Result<Vec<_>, _> = items(value).iter().map(|it| log::words(it)).collect();
            Ok(words.map_err(|why| format!("in -{}, {why}", spec.short))?.concat())
        };
        let each = |option: &'static str| {
            items(value).into_iter().flat_map(move |item| [option.to_owned(), item])
        };
        match spec.action {
            Make(goal) if self.goal != Goal::Program && self.goal != goal => {
                return Err("More than one compilation phase specified".to_owned());
            }
            Make(goal) => self.goal = goal,
            Compile(option) => self.common.extend(each(option)),
            Link(option) => {
                self.libraries.extend(items(value).iter().map(|item| format!("{option}{item}")));
            }
            Means(words) => self.read(words.split(' ').map(str::to_owned).collect())?,
            Arch => self.targets.arch = owned,
            Code => self.targets.codes.extend(items(value.trim_matches(['[', ']', '"']))),
            Gencode => self.targets.gencodes.extend(owned),
            Relocatable => self.is_relocatable = value == "true",
            Language => self.language = owned,
            Standard => self.standard = Some(format!("-std={value}")),
            HostLevel => self.host.push(format!("-O{value}")),
            HostDebug => add(&mut self.host, "-g"),
            DeviceDebug => self.is_debug = true,
            LineInfo => {
                add(&mut self.device, "-gline-directives-only");
                add(&mut self.ptxas, "--generate-line-info");
            }
            Fmad if value == "false" => {
                add(&mut self.device, "-ffp-contract=off");
                add(&mut self.ptxas, "--fmad=false");
            }
            Ftz => self.floats.flushes = Some(value == "true"),
            PreciseDivision => self.floats.divides_precisely = Some(value == "true"),
            PreciseRoots => self.floats.roots_precisely = Some(value == "true"),
            FastMath => self.floats.is_fast = true,
            Registers => self.ptxas.push(format!("-maxrregcount={value}")),
            Stream if value == "per-thread" => {
                add(&mut self.common, "-DCUDA_API_PER_THREAD_DEFAULT_STREAM=1");
            }
            Quiet => add(&mut self.common, "-w"),
            Strict if value.contains("all-warnings") => {
                add(&mut self.common, "-Werror");
                add(&mut self.ptxas, "--warning-as-error");
            }
            Compiler => {
                self.common.extend(passed()?);
                self.linker.extend(passed()?);
            }
            Linker => {
                self.linker.extend(passed()?.into_iter().flat_map(|it| ["-Xlinker".into(), it]));
            }
            Ptxas => self.ptxas.extend(passed()?),
            Nvlink => self.nvlink.extend(passed()?),
            Fatbinary => self.fatbinary.extend(passed()?),
            RunArguments => self.run_arguments.extend(passed()?),
            HostCompiler => self.host_compiler = owned,
            Runtime => self.runtime = owned,
            Shared => self.is_shared = true,
            Run => self.runs = true,
            WritesRule => self.writes_rule = true,
            RuleFile => self.rule_file = owned,
            Machine if value != "64" => return Err(arguments::undefined(spec, value)),
            Version => self.wants_version = true,
            Fmad | Stream | Strict | Machine | NoEffect => {}
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_glued_listed_or_apart() {
        let line =
            r#"-Ia,b -DX=1\,2 -D Y="3,4" -lineinfo -lm -Xptxas -lineinfo -Xlinker -L. -dc a.cu"#;
        let options = Options::parse(&Vec::from_iter(line.split(' ').map(String::from))).unwrap();
        assert_eq!(options.common.join(" "), r#"-I a -I b -D X=1,2 -D Y="3,4""#);
        assert_eq!(options.libraries, ["-lm"]);
        assert_eq!(options.ptxas, ["--generate-line-info", "-lineinfo"]);
        assert_eq!(options.linker, ["-Xlinker", "-L."]);
        assert!(options.is_relocatable && options.goal == Goal::Object);
    }
}
