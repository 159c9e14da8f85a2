//! The commands that make and examine binaries, as their users run them.

mod asm;
mod builds;
mod check;
mod clang;
mod cuobjdump;
mod damage;
mod diff;
mod fatbinary;
mod help;
mod inspect;
mod nvdisasm;
mod nvlink;
mod oracle;
mod projects;
mod targets;
mod toolkit;

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

const PROGRAM: &str = env!("CARGO_BIN_EXE_warpsmith");

/// `copy` moves 128 bits through shared memory, and `hoard` holds 40 words at once.
fn ptx() -> String {
    let load = |i| format!("ld.volatile.global.u32 %r{i}, [%a+{}];\n", 4 * i);
    let store = |i| format!("st.volatile.global.u32 [%a+{}], %r{i};\n", 4 * i);
    let hoard: String = (0..40).map(load).chain((0..40).map(store)).collect();
    format!(
        "// Two kernels.\n.version 8.0\n.target sm_75\n.address_size 64\n\
         .global .u32 counter = 5;\n\
         .visible .entry _Z4copyILi4EEvP6float4(.param .u64 p) .maxntid 128 {{\n\
         \t.reg .b32 %r<5>;  .reg .b64 \t%a; .shared .align 16 .b8 s[4096];\n\
         ld.param.u64 %a, [p]; ld.global.v4.u32 {{%r0, %r1, %r2, %r3}}, [%a];\n\
         st.shared.v4.u32 [s], {{%r0, %r1, %r2, %r3}}; bar.sync 0;\n\
         ld.shared.u32 %r4, [s+64]; st.global.u32 [counter], %r4; ret;\n}}\n\
         .visible .entry hoard(.param .u64 p) {{\n.reg .b32 %r<40>; .reg .b64 %a;\n\
         ld.param.u64 %a, [p];\n{hoard}ret;\n}}\n"
    )
}

/// A fresh folder with `k.ptx`, `k.cubin`, and `k.fatbin` that holds both. Commands run in it.
struct Folder(tempfile::TempDir);

#[derive(Debug)]
struct Outcome {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("k.ptx", ptx());
        folder.ok("ptxas -arch=sm_90 k.ptx -o k.cubin");
        folder.ok("fatbinary --create=k.fatbin k.cubin k.ptx");
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    /// Copies a file of the repository here, under its own name.
    fn take(&self, path: &str) {
        let name = path.rsplit('/').next().unwrap();
        self.write(name, fs::read(repository().join(path)).unwrap());
    }

    fn script(&self, name: &str, body: &str) {
        // Another thread's child could hold a file that we wrote open, and then it would not run.
        self.write("script", format!("#!/bin/sh\nset -e\n{body}\n"));
        self.tool("install", &format!("-D script {name}"));
    }

    fn edit(&self, name: &str, from: &str, to: &str) {
        let text = String::from_utf8(self.read(name)).unwrap();
        assert!(text.contains(from), "{text}");
        self.write(name, text.replace(from, to));
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn command(&self, program: impl AsRef<OsStr>, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).args(arguments.split_whitespace());
        command.env("CUDA_HOME", self.path("cuda")).env("XDG_CACHE_HOME", self.path("cache"));
        command
    }

    fn run(&self, arguments: &str) -> Outcome {
        outcome(&mut self.command(PROGRAM, arguments))
    }

    /// Runs warpsmith, which must succeed, and gives its output.
    fn ok(&self, arguments: &str) -> String {
        self.tool(PROGRAM, arguments)
    }

    fn tool(&self, program: impl AsRef<OsStr>, arguments: &str) -> String {
        let outcome = outcome(&mut self.command(program, arguments));
        assert_eq!(outcome.status, 0, "{arguments}: {outcome:?}");
        outcome.stdout
    }

    /// Runs warpsmith, which must fail with `status` and a message that has `cause` in it.
    fn refused(&self, arguments: &str, status: i32, cause: &str) {
        let outcome = self.run(arguments);
        assert_eq!(outcome.status, status, "{arguments}: {outcome:?}");
        assert!(outcome.stderr.contains(cause), "{arguments}: {outcome:?}");
    }

    /// Compiles `k.o` from the C file for `k.fatbin`. False if there is no C compiler.
    fn host_object(&self, options: &str) -> bool {
        testkit::has_program("cc") && {
            self.ok(&format!("fatbinary {options} --embedded-fatbin=k.fatbin.c k.fatbin"));
            self.write(
                "fatbinary_section.h",
                "typedef struct { int magic, version; const unsigned long long *data; void *more; }\
                 __fatBinC_Wrapper_t;",
            );
            self.write(
                "k.c",
                "#include \"k.fatbin.c\"\n\
                 int main(void) { return (unsigned)*__fatDeviceText.data != 0xba55ed50; }",
            );
            self.tool("cc", "-Wall -Werror -c k.c -o k.o");
            true
        }
    }
}

fn repository() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn outcome(command: &mut Command) -> Outcome {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    let status = output.status.code().expect("no signal ends it");
    Outcome { status, stdout: text(output.stdout), stderr: text(output.stderr) }
}
