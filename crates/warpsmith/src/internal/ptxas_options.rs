//! Every option of ptxas, what warpsmith does with it, and the help that says so.

use std::ffi::{OsStr, OsString};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use super::arguments::{self, Spec, table};
use crate::{Arch, DebugInfo, Options};

/// What a command line asks for.
#[derive(Default)]
pub struct Request {
    pub options: Options,
    pub query: Option<Query>,
    pub files: Vec<OsString>,
    pub strings: Vec<OsString>,
    pub output: Option<PathBuf>,
    pub check_only: bool,
    pub verbose: bool,
    pub warn_on_spills: bool,
    pub warn_on_local_memory: bool,
    pub warnings_are_errors: bool,
    pub no_warnings: bool,
    pub warnings: Vec<String>,
    level: Option<u32>,
    debug: bool,
    line_info: bool,
    no_debug_info: bool,
}

/// Something to print in place of compiling.
#[derive(Clone, Copy)]
pub enum Query {
    Help,
    Version,
    IsaVersions,
    Passes,
}

enum Action {
    Switch(fn(&mut Request)),
    Value(fn(&mut Request, &OsStr) -> Result<(), String>),
    /// Only a hint, or about something that warpsmith never does.
    NoEffect,
    /// Would change the result. The value given here, which asks for nothing, is accepted.
    Lacking(Option<&'static str>),
}
use Action::{Lacking, NoEffect, Switch, Value};

/// Stores a value that may have failed to parse.
macro_rules! set {
    ($($field:ident).+ = $parse:expr) => {
        Value(|request, value| {
            request.$($field).+ = $parse(value)?.into();
            Ok(())
        })
    };
}

/// Adds the items of a comma-separated list.
macro_rules! add {
    ($($field:ident).+) => {
        Value(|request, value| {
            request.$($field).+.extend(value.to_string_lossy().split(',').map(str::to_owned));
            Ok(())
        })
    };
}

const TABLE: &[Spec<Action>] = table! {
    "gpu-name" "arch" "NAME" "Generate code for 'sm_75', 'sm_80', 'sm_86', 'sm_89', 'sm_90' or 'sm_90a'. With compute_XX, only check the input."
        => Value(set_arch);
    "output-file" "o" "FILE" "Where to write the cubin; elf.o by default."
        => set!(output = |path| Ok::<_, String>(PathBuf::from(path)));
    "compile-only" "c" "" "Write an object for the linker, in place of a whole program."
        => Switch(|request| request.options.relocatable = true);
    "opt-level" "O" "N" "0 skips the optional passes. Any other level runs them all." => set!(level = number);
    "fmad" "fmad" "true|false" "Whether a multiply and an add may be fused; true by default."
        => set!(options.fmad = truth);
    "maxrregcount" "maxrregcount" "N" "The most registers for a kernel with no launch bounds of its own."
        => set!(options.max_registers = register_count);
    "maxntid" "maxntid" "X[,Y[,Z]]" "The .maxntid of kernels that have none." => set!(options.max_threads = shape);
    "minnctapersm" "minnctapersm" "N" "The .minnctapersm of kernels that have none."
        => set!(options.min_blocks = number);
    "override-directive-values" "override-directive-values" "" "Let the last three options win over directives."
        => Switch(|request| request.options.override_directives = true);
    "entry" "e" "NAME,..." "Compile only these kernels." => add!(options.entries);
    "input-as-string" "ias" "PTX..." "Take this text as an input." => Value(|request, text| {
        request.strings.push(text.to_owned());
        Ok(())
    });
    "options-file" "optf" "FILE,..." "Read more arguments from these files." => Switch(|_| ());
    "machine" "m" "N" "The address size, which must be 64." => Value(|_, bits| match number(bits)? {
        64 => Ok(()),
        _ => Err(undefined(bits, "machine")),
    });
    "generate-line-info" "lineinfo" "" "Write tables from code to source lines, for profilers and compute-sanitizer."
        => Switch(|request| request.line_info = true);
    "device-debug" "g" "" "As -O0, with line tables that cuda-gdb can break on. It cannot show variables."
        => Switch(|request| request.debug = true);
    "suppress-debug-info" "suppress-debug-info" "" "Write no debug sections."
        => Switch(|request| request.no_debug_info = true);
    "verbose" "v" "" "Print the resources of each kernel." => Switch(|request| request.verbose = true);
    "warn-on-spills" "warn-spills" "" "Warn of kernels that spill registers."
        => Switch(|request| request.warn_on_spills = true);
    "warn-on-local-memory-usage" "warn-lmem-usage" "" "Warn of kernels that use local memory."
        => Switch(|request| request.warn_on_local_memory = true);
    "warn-on-double-precision-use" "warn-double-usage" "" "Warn of functions that use doubles."
        => Switch(|request| request.options.warn_on_doubles = true);
    "warning-as-error" "Werror" "" "Make every warning an error." => Switch(|request| request.warnings_are_errors = true);
    "disable-warnings" "w" "" "Print no warnings." => Switch(|request| request.no_warnings = true);
    "split-compile" "split-compile" "N" "As --threads, except that 1 leaves the choice to warpsmith."
        => Value(|request, count| {
            let threads = thread_count(count)?.filter(|threads| threads.get() > 1);
            request.options.threads = threads.or(request.options.threads);
            Ok(())
        });
    "list-version" "version-ls" "" "Print the known PTX ISA versions."
        => Switch(|request| request.query = Some(Query::IsaVersions));
    "version" "V" "" "Print the version." => Switch(|request| request.query = Some(Query::Version));
    "help" "h" "" "Print this help." => Switch(|request| request.query = Some(Query::Help));

    "threads" "" "N" "Use at most N threads; 0 leaves the choice to warpsmith. The output is the same."
        => set!(options.threads = thread_count);
    "explain-registers" "" "" "Print what is live where each kernel needs most registers, and where it spills."
        => Switch(|request| request.options.explain_registers = true);
    "list-passes" "" "" "Print the passes of the back end." => Switch(|request| request.query = Some(Query::Passes));
    "time-passes" "" "" "Print the time that each pass takes, in all and in each kernel."
        => Switch(|request| request.options.debugging.time_passes = true);
    "dump-after" "" "PASS,..." "Print each kernel after these passes, or after all." => add!(options.debugging.dump_after);
    "disable-pass" "" "PASS,..." "Skip these optional passes." => add!(options.debugging.disabled_passes);
    "serialize" "" "" "Let every instruction finish before the next one starts."
        => Switch(|request| request.options.debugging.serialize = true);
    "force-spills" "" "" "Allow as few registers and predicates as will do."
        => Switch(|request| request.options.debugging.force_spills = true);
    "force-calls" "" "" "Inline no call that can be made."
        => Switch(|request| request.options.debugging.force_calls = true);
    "verify" "" "" "Check the result of each pass, and the timing of the finished code."
        => Switch(|request| request.options.verify = true);

    "Ofast-compile" "Ofc" "LEVEL" => NoEffect;
    "allow-expensive-optimizations" "allow-expensive-optimizations" "true|false" => NoEffect;
    "device-function-maxrregcount" "func-maxrregcount" "COUNT" => NoEffect;
    "disable-optimizer-constants" "disable-optimizer-consts" "" => NoEffect;
    "dont-merge-basicblocks" "no-bb-merge" "" => NoEffect;
    "g-tensor-memory-access-check" "g-tmem-access-check" "" => NoEffect;
    "gno-tensor-memory-access-check" "gno-tmem-access-check" "" => NoEffect;
    "optimize-float-atomics" "opt-fp-atomics" "" => NoEffect;
    "position-independent-code" "pic" "true|false" => NoEffect;
    "regAllocOptLevel" "regAllocOptLevel" "N" => NoEffect;
    "register-usage-level" "regUsageLevel" "N" => NoEffect;
    "return-at-end" "ret-end" "" => NoEffect;
    "suppress-async-bulk-multicast-advisory-warning" "suppress-async-bulk-multicast-advisory-warning" "" => NoEffect;
    "suppress-double-demote-warning" "suppress-double-demote-warning" "" => NoEffect;
    "suppress-sparse-mma-advisory-info" "suppress-sparse-mma-advisory-info" "" => NoEffect;
    "suppress-stack-size-warning" "suppress-stack-size-warning" "" => NoEffect;

    "compile-as-tools-patch" "astoolspatch" "" => Lacking(None);
    "compiler-annotations" "annotate" "" => Lacking(None);
    "def-load-cache" "dlcm" "OPERATOR" => Lacking(Some("ca"));
    "def-store-cache" "dscm" "OPERATOR" => Lacking(Some("wb"));
    "device-stack-protector" "device-stack-protector" "true|false" => Lacking(Some("false"));
    "extensible-whole-program" "ewp" "" => Lacking(None);
    "force-load-cache" "flcm" "OPERATOR" => Lacking(None);
    "force-store-cache" "fscm" "OPERATOR" => Lacking(None);
    "legacy-bar-warp-wide-behavior" "legacy-bar-warp-wide-behavior" "" => Lacking(None);
    "make-errors-visible-at-exit" "make-errors-visible-at-exit" "" => Lacking(None);
    "preserve-relocs" "preserve-relocs" "" => Lacking(None);
    "sanitize" "sanitize" "TOOL" => Lacking(None);
    "sp-bounds-check" "sp-bounds-check" "" => Lacking(None);
};

impl Request {
    /// # Errors
    /// The text of a fatal error.
    pub fn parse(arguments: Vec<OsString>) -> Result<Self, String> {
        let query = arguments.is_empty().then_some(Query::Help);
        let parsed = arguments::parse(TABLE, arguments)?;
        let mut request =
            Self { query, files: parsed.inputs, warnings: parsed.warnings, ..Self::default() };
        // The default of ptxas. Guessing Hopper would hand an unsuspecting caller the wrong code.
        request.options.arch = Arch::from_name("sm_75").expect("sm_75 is an architecture");
        let mut lacking = None;
        for (spec, value) in &parsed.options {
            match (&spec.action, spec.value) {
                (Switch(set), _) => set(&mut request),
                (Value(set), _) => set(&mut request, value)?,
                (NoEffect, "N") => _ = number(value)?,
                (NoEffect, "true|false") => _ = truth(value)?,
                (Lacking(harmless), _) if *harmless != value.to_str() || harmless.is_none() => {
                    lacking = lacking.or(Some(spec.long));
                }
                (NoEffect | Lacking(_), _) => {}
            }
        }
        if request.query.is_some() || request.check_only {
            return Ok(request);
        } else if let Some(name) = lacking {
            return Err(format!("Option '--{name}' is not supported by warpsmith"));
        } else if request.debug && request.level.is_some_and(|level| level > 0) {
            return Err("Optimized debugging not supported".to_owned());
        }
        request.options.optimize = !request.debug && request.level != Some(0);
        request.options.debug_info = match request {
            Self { no_debug_info: true, .. } => DebugInfo::None,
            Self { debug: true, .. } => DebugInfo::Debugger,
            Self { line_info: true, .. } => DebugInfo::Lines,
            _ => DebugInfo::AsInPtx,
        };
        Ok(request)
    }
}

fn set_arch(request: &mut Request, value: &OsStr) -> Result<(), String> {
    let name = value.to_string_lossy();
    request.check_only = name.starts_with("compute_");
    let arch = Arch::from_name(&name).filter(|arch| request.check_only || arch.is_supported());
    // XLA takes these words to mean that another compiler is needed.
    let refusal = || {
        undefined(value, "gpu-name") + "\n      = warpsmith generates code for " + super::TARGETS
    };
    request.options.arch = arch.ok_or_else(refusal)?;
    Ok(())
}

fn undefined(value: &OsStr, option: &str) -> String {
    format!(
        "Value '{}' is not defined for option '{option}'",
        value.to_string_lossy().escape_debug()
    )
}

fn expected(value: &OsStr, what: &str) -> String {
    format!("'{}': expected {what}", value.to_string_lossy().escape_debug())
}

fn number(value: &OsStr) -> Result<u32, String> {
    value.to_str().and_then(|text| text.parse().ok()).ok_or_else(|| expected(value, "a number"))
}

fn truth(value: &OsStr) -> Result<bool, String> {
    match value.to_string_lossy().to_ascii_lowercase().as_str() {
        "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err(expected(value, "true or false")),
    }
}

fn register_count(value: &OsStr) -> Result<u32, String> {
    match value.to_str() {
        Some("archmin") => Ok(24),
        Some("archmax") => Ok(255),
        _ => number(value),
    }
}

fn thread_count(value: &OsStr) -> Result<Option<NonZeroUsize>, String> {
    Ok(NonZeroUsize::new(number(value)? as usize))
}

fn shape(value: &OsStr) -> Result<[u32; 3], String> {
    let mut shape = [1; 3];
    for (index, length) in value.to_string_lossy().split(',').enumerate() {
        match (shape.get_mut(index), length.parse()) {
            (Some(slot), Ok(length @ 1..)) => *slot = length,
            _ => return Err(expected(value, "one to three positive numbers")),
        }
    }
    Ok(shape)
}

pub fn names() -> impl Iterator<Item = clap::Arg> {
    TABLE.iter().map(arguments::completion)
}

pub fn help() -> String {
    let heading = |spec: &Spec<Action>| match spec.action {
        NoEffect => "Accepted, with no effect",
        Lacking(_) => "Not supported, and so an error",
        _ if spec.short.is_empty() => "Options that only warpsmith has",
        _ => "Options",
    };
    let mut text = "Usage: ptxas [options] <ptx file>...\n\nCompiles PTX to a cubin. The file - is standard input.\n"
        .to_owned();
    for group in TABLE.chunk_by(|a, b| heading(a) == heading(b)) {
        text += &format!("\n{}:\n", heading(&group[0]));
        text.extend(group.iter().map(arguments::describe));
    }
    text + "\nExample:\n  warpsmith ptxas -arch=sm_90 -v kernel.ptx -o kernel.cubin\n"
}
