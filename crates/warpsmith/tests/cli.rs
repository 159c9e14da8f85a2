//! The `ptxas` command, as its callers use it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

const PROGRAM: &str = env!("CARGO_BIN_EXE_warpsmith");
const HEADER: &str = ".version 8.0\n.target sm_90\n.address_size 64\n";

/// A kernel that holds `values` words at once. Its statements start on line 6.
fn kernel(name: &str, values: usize) -> String {
    let load = |i| format!("ld.volatile.global.u32 %r{i}, [%a+{}];\n", 4 * i);
    let store = |i| format!("st.volatile.global.u32 [%a+{}], %r{i};\n", 4 * i);
    let body: String = (0..values).map(load).chain((0..values).map(store)).collect();
    format!(
        ".visible .entry {name}(.param .u64 p) {{\n.reg .b32 %r<{values}>; .reg .b64 %a;\n\
         ld.param.u64 %a, [p];\n{body}ret;\n}}\n"
    )
}

/// A fresh folder that holds `k.ptx`, in which commands run.
struct Folder(PathBuf);

struct Outcome {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Folder {
    fn new(test: &str) -> Self {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cli").join(test);
        let _ = fs::remove_dir_all(&path);
        fs::create_dir_all(&path).unwrap();
        let folder = Self(path);
        folder.write("k.ptx", format!("{HEADER}{}", kernel("k", 2)));
        folder
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.0.join(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> Option<Vec<u8>> {
        fs::read(self.0.join(name)).ok()
    }

    fn run(&self, command: &mut Command, stdin: &[u8]) -> Outcome {
        command
            .current_dir(&self.0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child.stdin.take().unwrap().write_all(stdin).unwrap();
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Outcome {
            status: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    fn ptxas(&self, arguments: &str) -> Outcome {
        self.run(Command::new(PROGRAM).arg("ptxas").args(arguments.split_whitespace()), b"")
    }

    /// Runs a command that must succeed, and gives its standard error.
    fn passes(&self, arguments: &str) -> String {
        let outcome = self.ptxas(arguments);
        assert_eq!(outcome.status, 0, "{arguments}: {}", outcome.stderr);
        outcome.stderr
    }

    fn fails(&self, arguments: &str) -> String {
        let outcome = self.ptxas(arguments);
        assert_eq!(outcome.status, 255, "{arguments}: {}", outcome.stderr);
        outcome.stderr
    }

    fn cubin(&self, arguments: &str) -> Vec<u8> {
        let _ = fs::remove_file(self.0.join("elf.o"));
        self.passes(arguments);
        self.read("elf.o").unwrap()
    }
}

#[test]
fn the_banner_suits_its_readers() {
    let outcome = Folder::new("banner").ptxas("--version");
    let lines: Vec<_> = outcome.stdout.lines().collect();
    assert_eq!((outcome.status, lines.len()), (0, 5));
    assert_eq!(lines[3], "Cuda compilation tools, release 13.0, V13.0.88");
    assert!(lines[4].starts_with(concat!("warpsmith ", env!("CARGO_PKG_VERSION"), " (build ")));
    assert!(outcome.stdout.is_ascii());
    assert_eq!(
        (outcome.stdout.matches("release").count(), outcome.stdout.matches('V').count()),
        (1, 2)
    );
}

#[test]
fn queries_print_to_standard_output() {
    let folder = Folder::new("queries");
    let help = folder.ptxas("");
    assert!(
        help.status == 0
            && help.stdout.contains("'sm_90a'")
            && help.stdout == folder.ptxas("-h").stdout
    );
    let versions = folder.ptxas("--list-version").stdout;
    assert!(versions.starts_with("1.0\n1.1\n") && versions.ends_with("8.8\n9.0\n"));
    assert!(folder.ptxas("--list-passes").stdout.contains("optional"));
}

#[test]
fn the_version_probe_of_xla_finds_two_apostrophes() {
    let mut command = Command::new(PROGRAM);
    let outcome = Folder::new("probe")
        .run(command.args(["ptxas", "--input-as-string", ".version 99.99"]), b"");
    let line = "ptxas application ptx input, line 1; fatal   : Unsupported .version 99.99; current version is '9.0'";
    assert_eq!((outcome.status, outcome.stderr.lines().next()), (255, Some(line)));
    assert_eq!(outcome.stderr.matches('\'').count(), 2);
}

#[test]
fn every_spelling_gives_the_same_cubin() {
    let folder = Folder::new("spellings");
    let expected = folder.cubin("-arch=sm_90 k.ptx");
    folder.write("inner", "\u{feff}--gpu-name \"sm_90\"\r\n");
    folder.write("outer", "-optf inner 'k.ptx'");
    for arguments in [
        "k.ptx --gpu-name sm_90 -m64 -O3",
        "--gpu-name=sm_90 --opt-level 4 --fmad true k.ptx --output-file elf.o",
        "-arch sm_90 -lineinfo -suppress-debug-info -v --regAllocOptLevel=2 -dlcm=ca k.ptx -o=elf.o",
        "--options-file outer",
    ] {
        assert!(folder.cubin(arguments) == expected, "{arguments}");
    }
    let source = folder.read("k.ptx").unwrap();
    folder.run(Command::new(PROGRAM).args(["ptxas", "-arch=sm_90", "-", "-o", "piped"]), &source);
    assert!(folder.read("piped") == Some(expected.clone()));
    assert!(warpsmith::compile(source, &warpsmith::Options::default()).unwrap().cubin == expected);
}

#[test]
fn bad_command_lines_are_fatal() {
    let folder = Folder::new("bad-lines");
    folder.write("loop", "-optf loop");
    for (arguments, message) in [
        ("-foo", "Unknown option 'foo'"),
        ("-arch", "argument expected after '-arch'"),
        ("-v=1", "no argument expected after '-v'"),
        ("-arch=sm_100 k.ptx", "Value 'sm_100' is not defined for option 'gpu-name'"),
        ("-m32 k.ptx", "Value '32' is not defined for option 'machine'"),
        ("--fmad=maybe k.ptx", "'maybe': expected true or false"),
        ("-optf loop", "More than 64 options files"),
        ("-arch=sm_90", "No input file"),
        ("-arch=sm_90 absent.ptx", "Input file 'absent.ptx' could not be opened"),
        ("-arch=sm_90 k.ptx -o absent/k.cubin", "Output file 'absent/k.cubin' could not be opened"),
        ("-arch=sm_90 -ewp k.ptx", "Option '--extensible-whole-program' is not supported"),
        ("-arch=sm_90 -dlcm=cg k.ptx", "Option '--def-load-cache' is not supported"),
        ("-arch=sm_90 -g -O3 k.ptx", "Optimized debugging not supported"),
        ("-arch=sm_90 -e other k.ptx", "Unknown function other"),
        ("-arch=sm_90 --disable-pass=absent k.ptx", "There is no pass called 'absent'"),
    ] {
        let stderr = folder.fails(arguments);
        assert!(stderr.starts_with(&format!("ptxas fatal   : {message}")), "{arguments}: {stderr}");
    }
    assert_eq!(folder.read("elf.o"), None);
}

#[test]
fn an_error_shows_its_cause_and_spares_the_old_output() {
    let folder = Folder::new("error");
    folder.write(
        "bad.ptx",
        format!("{HEADER}{}", kernel("k", 2).replace("ret;", "\tadd.u32 %r0, %a, 1;")),
    );
    folder.write("old.cubin", "old");
    let expected = "\
ptxas bad.ptx, line 11; error   : Arguments mismatch for instruction 'add'
   11 |     add.u32 %r0, %a, 1;
      |                  ^^
      = expected a register or a constant that fits .u32, found a .b64 register
ptxas fatal   : Ptx assembly aborted due to errors
";
    assert_eq!(folder.fails("-arch=sm_90 bad.ptx -o old.cubin"), expected);
    assert_eq!(folder.read("old.cubin").unwrap(), b"old");
}

#[test]
fn a_virtual_architecture_only_checks() {
    let folder = Folder::new("check");
    assert_eq!(folder.passes("-arch=compute_100 -c k.ptx -o out"), "");
    assert_eq!(folder.read("out"), None);
    assert!(folder.fails("-arch=compute_80 k.ptx").starts_with("ptxas k.ptx, line 2; fatal"));
}

#[test]
fn several_files_share_a_namespace() {
    let folder = Folder::new("files");
    folder.write("second.ptx", format!("{HEADER}{}", kernel("second", 1)));
    let names = |bytes: Vec<u8>| {
        cubin::read(&bytes).unwrap().kernels.into_iter().map(|it| it.name).collect::<Vec<_>>()
    };
    assert_eq!(names(folder.cubin("-arch=sm_90 k.ptx second.ptx")), ["k", "second"]);
    assert_eq!(names(folder.cubin("-arch=sm_90 k.ptx second.ptx -e second")), ["second"]);
    let stderr = folder.fails("-arch=sm_90 second.ptx k.ptx ./k.ptx");
    assert!(
        stderr.starts_with("ptxas ./k.ptx, line 4; error   : Duplicate definition of 'k'"),
        "{stderr}"
    );
}

#[test]
fn spills_are_reported_as_ptxas_does() {
    let folder = Folder::new("spills");
    folder.write("wide.ptx", format!("{HEADER}{}", kernel("wide", 60)));
    let arguments = "-arch=sm_90a wide.ptx -maxrregcount=32 --warn-on-spills";
    let stderr = folder.passes(&format!("{arguments} -v"));
    let shape: Vec<_> =
        stderr.split(|c: char| c.is_ascii_digit()).filter(|part| !part.is_empty()).collect();
    let expected = "\
ptxas warning : Registers are spilled to local memory in function 'wide', N bytes spill stores, N bytes spill loads
ptxas info    : N bytes gmem
ptxas info    : Compiling entry function 'wide' for 'sm_Na'
ptxas info    : Function properties for wide
    N bytes stack frame, N bytes spill stores, N bytes spill loads
ptxas info    : Used N registers, used N barriers, N bytes cumulative stack size
ptxas info    : Compile time = N.N ms
";
    assert_eq!(shape.join("N"), expected);
    assert!(cubin::read(&folder.read("elf.o").unwrap()).unwrap().kernels[0].registers <= 32);
    assert!(
        folder
            .fails(&format!("{arguments} -Werror -o strict"))
            .starts_with("ptxas error   : Registers are")
    );
    assert_eq!(folder.read("strict"), None);
    assert_eq!(folder.passes(&format!("{arguments} -w")), "");
}

#[test]
fn what_is_adjusted_is_warned_of() {
    let folder = Folder::new("warnings");
    for (arguments, words) in [
        ("-arch=sm_90a", "incompatible redefinition for option 'gpu-name'"),
        ("-maxrregcount=16", "to lower bound of 24"),
    ] {
        let stderr = folder.passes(&format!("-arch=sm_90 k.ptx {arguments}"));
        assert!(stderr.starts_with("ptxas warning : ") && stderr.contains(words), "{stderr}");
    }
    assert_eq!(folder.passes("-arch=sm_90 -arch=sm_90 -lineinfo -suppress-debug-info k.ptx"), "");
}

#[test]
fn line_tables_follow_the_options_and_no_file() {
    let folder = Folder::new("lines");
    folder.write("k.ptx", format!("{HEADER}.file 1 \"a.cu\"\n.entry k() {{ .loc 1 3 1 ret; }}"));
    let cubin = |options| {
        assert_eq!(folder.passes(&format!("-arch=sm_90 k.ptx {options}")), "");
        folder.read("elf.o").unwrap()
    };
    let has =
        |options, name| cubin::raw::Cubin::parse(&cubin(options)).unwrap().section(name).is_some();
    assert!(has("-lineinfo", ".debug_line") && !has("-lineinfo", ".debug_info"));
    assert!(has("-g", ".debug_info") && !has("-g -suppress-debug-info", ".debug_line"));
    let before = cubin("-lineinfo");
    folder.write("a.cu", "now it exists");
    assert_eq!(cubin("-lineinfo"), before);
}

#[test]
fn threads_do_not_change_the_output() {
    let folder = Folder::new("threads");
    let kernels: String = (1..20).map(|i| kernel(&format!("k{i}"), i * 7 % 23 + 1)).collect();
    folder.write("many.ptx", format!("{HEADER}{kernels}"));
    assert!(
        folder.cubin("-arch=sm_90 many.ptx --threads=1")
            == folder.cubin("-arch=sm_90 many.ptx --threads=5")
    );
}

#[test]
fn passes_can_be_timed_and_dumped() {
    let folder = Folder::new("passes");
    let timed = folder.passes("-arch=sm_90 k.ptx --time-passes");
    assert!(
        ["parse", "lower", "write", "total"]
            .iter()
            .all(|stage| timed.contains(&format!(": {stage} ")))
    );
    assert!(folder.passes("-arch=sm_90 k.ptx --dump-after=all").contains("// after ssa\n"));
    assert!(folder.cubin("-arch=sm_90 k.ptx --serialize") != folder.cubin("-arch=sm_90 k.ptx"));
    assert!(folder.cubin("-arch=sm_90 k.ptx --verify") == folder.cubin("-arch=sm_90 k.ptx"));
}

#[cfg(unix)]
#[test]
fn links_work_as_the_command_and_as_the_output() {
    let folder = Folder::new("links");
    std::os::unix::fs::symlink(PROGRAM, folder.0.join("ptxas")).unwrap();
    std::os::unix::fs::symlink("real.cubin", folder.0.join("link.cubin")).unwrap();
    let mut command = Command::new(folder.0.join("ptxas"));
    assert_eq!(
        folder.run(command.args(["-arch=sm_90", "k.ptx", "-o", "link.cubin"]), b"").status,
        0
    );
    assert!(folder.0.join("link.cubin").is_symlink());
    assert!(folder.read("real.cubin") == Some(folder.cubin("-arch=sm_90 k.ptx")));
    assert_eq!(folder.passes("-arch=sm_90 k.ptx -o /dev/null"), "");
}

#[test]
fn every_option_of_nvidias_ptxas_is_known() {
    let Some(tools) = env::var_os("WARPSMITH_CUDA_BIN") else {
        assert!(
            env::var_os("WARPSMITH_REQUIRE_ORACLES").is_none(),
            "WARPSMITH_CUDA_BIN is not set"
        );
        // Unlike eprintln!, this is not captured by the test runner.
        let _ =
            writeln!(io::stderr(), "skipped: the options of ptxas (WARPSMITH_CUDA_BIN is not set)");
        return;
    };
    let folder = Folder::new("oracle");
    let theirs =
        |option| folder.run(Command::new(Path::new(&tools).join("ptxas")).arg(option), b"").stdout;
    let (help, ours) = (theirs("--help"), folder.ptxas("--help").stdout);
    let headings: Vec<_> = help.lines().filter(|line| line.starts_with("--")).collect();
    assert!(headings.len() > 40);
    for heading in headings {
        let (long, short) =
            (heading.split(' ').next().unwrap(), &heading[heading.rfind('(').unwrap()..]);
        let lists = |line: &str| {
            line.starts_with(&format!("  {long} ")) && line.ends_with(short.trim_end())
        };
        assert!(ours.lines().any(lists), "{heading}");
    }
    assert_eq!(folder.ptxas("--list-version").stdout, theirs("--list-version"));
}
