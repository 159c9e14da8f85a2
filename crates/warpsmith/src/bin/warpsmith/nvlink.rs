//! `warpsmith nvlink`: the command line and the messages of NVIDIA's device linker.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use warpsmith::internal::{Details, Dialect, link_as};
use warpsmith::{Arch, Diagnostic, Input, LinkOptions, Linked, LinkedKernel, Severity};

use crate::arguments::{self, Arguments, Spec, table};
use crate::binaries::write_file;
use crate::toolkit::journal::{self, Entry};
use crate::{FAILURE, complain, print};

/// About the memory that linking a small object takes.
const BYTES_PER_INPUT: usize = 32 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Arch,
    Output,
    Register,
    Library,
    LibraryPath,
    Kernels,
    MaxRegisters,
    Ptxas,
    Verbose,
    NoWarnings,
    NoStackWarning,
    NoArchWarning,
    WarningsAreErrors,
    Help,
    Version,
    NoEffect,
    Lacking,
}

const TABLE: &[Spec<Action>] = table! {
    "arch" "arch" "NAME" "The target, such as sm_90." => Action::Arch;
    "output-file" "o" "FILE" "Write the cubin." => Action::Output;
    "library" "l" "NAME,..." "Link the archive libNAME.a too, if there is one." => Action::Library;
    "library-path" "L" "DIR,..." "Where archives are." => Action::LibraryPath;
    "register-link-binaries" "" "FILE" "Write the list of modules, as C." => Action::Register;
    "kernels-used" "kernels-used" "TEXT,..." "Keep only the kernels with one of these in their names." => Action::Kernels;
    "maxrregcount" "maxrregcount" "N" "The most registers, for inputs that are PTX." => Action::MaxRegisters;
    "Xptxas" "Xptxas" "OPTION,..." "Options for inputs that are PTX." => Action::Ptxas;
    "verbose" "v" "" "Print the images that were taken, and each kernel's resources." => Action::Verbose;
    "disable-warnings" "w" "" "Print no warnings." => Action::NoWarnings;
    "suppress-stack-size-warning" "suppress-stack-size-warning" "" "Do not warn of recursion." => Action::NoStackWarning;
    "suppress-arch-warning" "suppress-arch-warning" "" "Do not warn of inputs with no code for the target." => Action::NoArchWarning;
    "warning-as-error" "Werror" "" "Make every warning an error." => Action::WarningsAreErrors;
    "options-file" "optf" "FILE,..." "Read more options from files." => Action::Help;
    "help" "h" "" "Print this text." => Action::Help;
    "version" "V" "" "Print the version." => Action::Version;

    "Ofast-compile" "Ofc" "LEVEL" => Action::NoEffect;
    "Xnvvm" "Xnvvm" "OPTION,..." => Action::NoEffect;
    "cpu-arch" "cpu-arch" "NAME" => Action::NoEffect;
    "debug" "g" "" => Action::NoEffect;
    "disable-infos" "disable-infos" "" => Action::NoEffect;
    "dlto" "dlto" "" => Action::NoEffect;
    "extra-warnings" "extrawarn" "" => Action::NoEffect;
    "host-ccbin" "" "PROGRAM" => Action::NoEffect;
    "ignore-host-info" "ignore-host-info" "" => Action::NoEffect;
    "keep-system-libraries" "keep-system-libraries" "" => Action::NoEffect;
    "link-time-opt" "lto" "" => Action::NoEffect;
    "machine" "m" "N" => Action::NoEffect;
    "nvvmpath" "nvvmpath" "DIR" => Action::NoEffect;
    "report-arch" "report-arch" "" => Action::NoEffect;
    "shared" "shared" "" => Action::NoEffect;
    "split-compile" "split-compile" "N" => Action::NoEffect;
    "split-compile-extended" "split-compile-extended" "N" => Action::NoEffect;
    "suppress-debug-info" "suppress-debug-info" "" => Action::NoEffect;
    "use-host-info" "use-host-info" "" => Action::NoEffect;
    "variables-used" "variables-used" "TEXT,..." => Action::NoEffect;

    "device-stack-protector" "device-stack-protector" "" => Action::Lacking;
    "dump-callgraph" "dump-callgraph" "" => Action::Lacking;
    "dump-callgraph-no-demangle" "dump-callgraph-no-demangle" "" => Action::Lacking;
    "emit-ptx" "emit-ptx" "" => Action::Lacking;
    "gen-host-linker-script" "ghls" "KIND" => Action::Lacking;
    "preserve-relocs" "preserve-relocs" "" => Action::Lacking;
    "relocatable-link" "r" "" => Action::Lacking;
    "time" "time" "FILE" => Action::Lacking;
    "uidx-file" "uidx" "FILE" => Action::Lacking;
};

struct Request(Arguments<'static, Action>);

/// Runs the command, and gives its exit status.
pub fn run(arguments: Vec<OsString>) -> i32 {
    let parsed = arguments::parse(TABLE, arguments.into_iter().flat_map(unglue).collect());
    let outcome = parsed.map_err(|why| fatal(&why)).and_then(|parsed| Request(parsed).serve());
    outcome.unwrap_or_else(|text| {
        let first = text.lines().find(|line| !line.starts_with("nvlink warning"));
        journal::record(Entry::Failed(first.unwrap_or_default()));
        complain(&text);
        FAILURE
    })
}

pub fn names() -> impl Iterator<Item = clap::Arg> {
    TABLE.iter().map(arguments::completion)
}

/// Turns `-Ldir` and `-lname` into two words.
fn unglue(word: OsString) -> Vec<OsString> {
    match word.to_str().and_then(|text| text.split_at_checked(2)) {
        Some((option @ ("-L" | "-l"), value)) if !value.is_empty() && word != "-lto" => {
            vec![option.into(), value.trim_start_matches('=').into()]
        }
        _ => vec![word],
    }
}

fn line(kind: &str, message: &str) -> String {
    format!("nvlink {kind:<8}: {message}\n")
}

fn fatal(message: &str) -> String {
    line("fatal", message)
}

fn shown(kind: &str, diagnostic: &Diagnostic) -> String {
    let place = match (&diagnostic.input, &diagnostic.location) {
        (Some(input), Some(location)) => format!("{input}, line {}: ", location.line),
        (Some(input), None) => format!("{input}: "),
        _ => String::new(),
    };
    line(kind, &(place + &diagnostic.message)) + &diagnostic.details()
}

fn failure(error: warpsmith::Error) -> String {
    let kind = |it: &Diagnostic| if it.severity == Severity::Warning { "warning" } else { "error" };
    error.diagnostics.iter().map(|diagnostic| shown(kind(diagnostic), diagnostic)).collect()
}

fn help() -> String {
    let heading = |spec: &Spec<Action>| match spec.action {
        Action::NoEffect => "Accepted, with no effect",
        Action::Lacking => "Not supported, and so an error",
        _ => "Options",
    };
    let mut text =
        "Usage: nvlink [options] FILE...\n\nLinks the relocatable device code in cubins, \
        PTX, fatbins, host objects and archives.\n"
            .to_owned();
    for group in TABLE.chunk_by(|a, b| heading(a) == heading(b)) {
        text += &format!("\n{}:\n", heading(&group[0]));
        text.extend(group.iter().map(arguments::describe));
    }
    text + "\nExample:\n  warpsmith nvlink -arch=sm_90 main.cubin parts.ptx -L. -lmore -o app.cubin\n"
}

impl Request {
    fn values(&self, action: Action) -> impl Iterator<Item = &OsString> {
        self.0.options.iter().filter(move |(spec, _)| spec.action == action).map(|(_, value)| value)
    }

    fn has(&self, action: Action) -> bool {
        self.values(action).next().is_some()
    }

    fn items(&self, action: Action) -> Vec<String> {
        let lists = Vec::from_iter(self.values(action).map(|list| list.to_string_lossy()));
        lists.iter().flat_map(|list| list.split(',')).map(str::to_owned).collect()
    }

    /// An error is all the text to print.
    fn serve(&self) -> Result<i32, String> {
        if self.has(Action::Version) {
            return Ok(print(&arguments::banner("nvlink", "device linker")));
        } else if self.has(Action::Help) {
            return Ok(print(&help()));
        }
        let options = self.options().map_err(|why| fatal(&why))?;
        let output = self.values(Action::Output).next().ok_or(fatal("No output file; give -o"))?;
        let paths = self.paths();
        crate::allocator::expect_small_blocks(paths.len() * BYTES_PER_INPUT);
        let inputs =
            paths.iter().map(Input::file).collect::<Result<Vec<_>, _>>().map_err(failure)?;
        let (linked, details) = link_as(&inputs, &options, Dialect::Nvlink).map_err(failure)?;
        details.compiled.iter().for_each(|&kernels| journal::record(Entry::Compiled { kernels }));

        let warnings = self.warnings(&linked);
        if self.has(Action::WarningsAreErrors) && !warnings.is_empty() {
            return Err(warnings);
        }
        let list =
            self.values(Action::Register).next().map(|path| (path, module_list(&details, &paths)));
        if let Some((path, text)) = list {
            write_file(path.as_ref(), text?.as_bytes()).map_err(|why| fatal(&why))?;
        }
        write_file(output.as_ref(), &linked.cubin).map_err(|why| fatal(&why))?;
        let resources = self.has(Action::Verbose).then(|| resources(&linked, &details));
        complain(&(warnings + &resources.unwrap_or_default()));
        // The process is about to end, which frees these faster.
        std::mem::forget((inputs, linked));
        Ok(0)
    }

    fn options(&self) -> Result<LinkOptions, String> {
        if let Some((spec, _)) = self.0.options.iter().find(|it| it.0.action == Action::Lacking) {
            return Err(format!("Option '--{}' is not supported by warpsmith", spec.long));
        } else if self.0.inputs.is_empty() {
            return Err("No input files specified; see --help".to_owned());
        }
        let name =
            self.values(Action::Arch).next().ok_or("No target; give -arch")?.to_string_lossy();
        let target = Arch::from_name(&name.replacen("lto_", "sm_", 1));
        let mut options = LinkOptions::default();
        options.target = Some(target.ok_or_else(|| arguments::undefined(&TABLE[0], &name))?);
        options.kernels = self.items(Action::Kernels);
        let caps =
            self.items(Action::MaxRegisters).into_iter().map(|cap| format!("-maxrregcount={cap}"));
        let words = self.items(Action::Ptxas);
        let words = words.iter().flat_map(|list| list.split_whitespace()).map(str::to_owned);
        options.compiler.ptxas = caps.chain(words).collect();
        Ok(options)
    }

    /// A library that is not found may be the host's alone.
    fn paths(&self) -> Vec<PathBuf> {
        let folders = self.items(Action::LibraryPath);
        let archive = |name: String| {
            let file = name.strip_prefix(':').map_or(format!("lib{name}.a"), str::to_owned);
            folders.iter().map(|folder| Path::new(folder).join(&file)).find(|path| path.is_file())
        };
        let archives = self.items(Action::Library).into_iter().filter_map(archive);
        let mut seen = HashSet::new();
        let is_new = |path: &PathBuf| {
            path.extension().is_none_or(|ending| ending != "a")
                || path.canonicalize().ok().is_none_or(|real| seen.insert(real))
        };
        self.0.inputs.iter().map(PathBuf::from).chain(archives).filter(is_new).collect()
    }

    fn warnings(&self, linked: &Linked) -> String {
        if self.has(Action::NoWarnings) {
            return String::new();
        }
        let kind = if self.has(Action::WarningsAreErrors) { "error" } else { "warning" };
        let is_wanted = |it: &&Diagnostic| {
            !(self.has(Action::NoArchWarning) && it.message.starts_with("SM Arch"))
        };
        let mut text =
            String::from_iter(linked.warnings.iter().filter(is_wanted).map(|it| shown(kind, it)));
        for kernel in linked.kernels.iter().filter(|_| !self.has(Action::NoStackWarning)) {
            if kernel.stack_bytes.is_none() {
                let name = link::quoted(&kernel.name);
                text += &line(
                    kind,
                    &format!(
                        "Stack size for entry function {name} cannot be statically determined"
                    ),
                );
            }
        }
        text
    }
}

fn resources(linked: &Linked, details: &Details) -> String {
    let mut text: String = linked.choices.iter().map(ToString::to_string).collect();
    let _ = writeln!(
        text,
        "{} bytes gmem, {} bytes cmem[3]",
        details.global_bytes, details.constant_bytes
    );
    for LinkedKernel { name, registers, barriers, shared_bytes, stack_bytes, .. } in &linked.kernels
    {
        let stack = stack_bytes.unwrap_or(0);
        let _ = writeln!(
            text,
            "Function properties for '{name}':\n\
             used {registers} registers, used {barriers} barriers, {stack} stack, {shared_bytes} bytes smem"
        );
    }
    text.lines().map(|message| line("info", message)).collect()
}

/// The C that makes the host's side of each module known. One with no id is named after its path.
fn module_list(details: &Details, paths: &[PathBuf]) -> Result<String, String> {
    let mut text = format!("#define NUM_PRELINKED_OBJECTS {}\n", details.modules.len());
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_$".contains(&byte);
    for (input, id) in &details.modules {
        let path = std::path::absolute(&paths[*input]).unwrap_or_default();
        let bytes = id.as_deref().unwrap_or(path.as_os_str().as_encoded_bytes());
        let plain =
            String::from_iter(bytes.iter().map(|&it| if is_plain(it) { it.into() } else { '_' }));
        if id.as_ref().is_some_and(|id| id != plain.as_bytes()) {
            let name = crate::binaries::shown(&paths[*input]);
            return Err(fatal(&format!("The id of a module in '{name}' is not a name in C")));
        }
        let _ = writeln!(text, "DEFINE_REGISTER_FUNC({plain})");
    }
    Ok(text)
}
