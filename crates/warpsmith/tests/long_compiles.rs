//! What the `ptxas` command does while a compilation takes long: progress, job slots and Ctrl-C.

#![cfg(target_os = "linux")]

use std::io::{Read, Write};
use std::num::NonZeroUsize;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, thread};

use rustix::process::{Pid, Signal, kill_process};
use rustix::pty;
use warpsmith::{Host, Options, Progress};

fn kernels(count: usize) -> Vec<u8> {
    let shape = giant::SHAPES.iter().find(|shape| shape.name == "kernels").unwrap();
    let mut text = Vec::new();
    (shape.write)(&mut text, count).unwrap();
    text
}

/// A fresh folder that holds `k.ptx`, and a command that runs in it.
fn ptxas(test: &str, ptx: &[u8], arguments: &[&str]) -> (PathBuf, Command) {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("long-compiles").join(test);
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("k.ptx"), ptx).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_warpsmith"));
    command.args(["ptxas", "-arch=sm_90"]).args(arguments).current_dir(&folder);
    command.env("TERM", "xterm").env_remove("CARGO_MAKEFLAGS").env_remove("MAKEFLAGS");
    (folder, command)
}

/// Compiles from an input that is slow to come, which counts as time spent.
fn compile_slowly(test: &str, stderr: Stdio) -> Vec<u8> {
    let (_, mut command) = ptxas(test, b"", &["-"]);
    let mut child = command.stdin(Stdio::piped()).stderr(stderr).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    // This is more than a pipe holds, so the command has started once it is written.
    input.write_all(&[kernels(1), vec![b'\n'; 1 << 20]].concat()).unwrap();
    thread::sleep(Duration::from_millis(600));
    drop(input);
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    output.stderr
}

#[test]
fn progress_shows_on_a_terminal_only_and_is_erased() {
    assert_eq!(compile_slowly("pipe", Stdio::piped()), b"");
    let screen = pty::openpt(pty::OpenptFlags::RDWR | pty::OpenptFlags::CLOEXEC).unwrap();
    pty::unlockpt(&screen).unwrap();
    let flags = pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY | pty::OpenptFlags::CLOEXEC;
    compile_slowly("terminal", pty::ioctl_tiocgptpeer(&screen, flags).unwrap().into());
    let mut shown = Vec::new();
    // A terminal that nobody has open ends with an error.
    let _ = fs::File::from(screen).read_to_end(&mut shown);
    let shown = String::from_utf8(shown).unwrap();
    assert!(
        shown.contains(" s, parse\r") && shown.contains(" s, circuit: allocate\r"),
        "{shown:?}"
    );
    assert!(shown.ends_with("write\r\x1b[K") && !shown.contains('\n'), "{shown:?}");
}

#[test]
fn each_kernel_has_its_own_timings() {
    let (_, mut command) = ptxas("timings", &kernels(2), &["k.ptx", "--time-passes"]);
    let said = String::from_utf8(command.output().unwrap().stderr).unwrap();
    for name in ["'circuit' ", "'kernel1' "] {
        let line = said.lines().find(|line| line.contains(name)).unwrap();
        assert!(line.contains(" lower ") && line.contains(" allocate "), "{line}");
    }
}

/// The most threads that the command is seen to have, under a make with these free slots.
fn most_threads(option: &str, free_slots: Option<usize>) -> usize {
    let (_, mut command) = ptxas("threads", &kernels(2000), &["k.ptx", option]);
    let make = free_slots.map(|slots| jobserver::Client::new(slots).unwrap());
    make.iter().for_each(|make| make.configure_make(&mut command));
    let mut child = command.spawn().unwrap();
    let mut most = 0;
    while child.try_wait().unwrap().is_none() {
        most = most.max(fs::read_dir(format!("/proc/{}/task", child.id())).unwrap().count());
        thread::sleep(Duration::from_millis(1));
    }
    assert!(child.wait().unwrap().success());
    assert_eq!(make.map(|make| make.available().unwrap()), free_slots, "slots were kept");
    most
}

#[test]
fn threads_keep_to_the_options_and_to_the_slots_of_make() {
    assert_eq!(most_threads("--threads=1", None), 1);
    assert_eq!(most_threads("--split-compile=3", None), 3);
    assert_eq!(most_threads("--threads=8", Some(0)), 1);
    assert_eq!(most_threads("--threads=8", Some(2)), 3);
    assert_eq!(most_threads("--threads=2", Some(5)), 2);
}

/// Ctrl-C, unless the tests run as a background job, whose children all ignore it.
fn interrupt() -> Signal {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:")).unwrap();
    let ignored = u64::from_str_radix(mask.trim(), 16).unwrap();
    if ignored >> (Signal::INT.as_raw() - 1) & 1 == 0 { Signal::INT } else { Signal::TERM }
}

#[test]
fn ctrl_c_during_the_write_leaves_only_the_old_file() {
    let ptx = [&kernels(1)[..], b".global .b8 large[200000000] = {1};"].concat();
    let is_caught_writing = |_| {
        let (folder, mut command) = ptxas("interrupt", &ptx, &["k.ptx", "-o", "k.cubin"]);
        fs::write(folder.join("k.cubin"), "old").unwrap();
        let files = || fs::read_dir(&folder).unwrap().count();
        let mut child = command.spawn().unwrap();
        while child.try_wait().unwrap().is_none() {
            if files() > 2 {
                kill_process(Pid::from_child(&child), interrupt()).unwrap();
                break;
            }
        }
        let signal = child.wait().unwrap().signal();
        let size = fs::metadata(folder.join("k.cubin")).unwrap().len();
        assert!(files() == 2 && (size == 3 || size > 200_000_000));
        fs::remove_dir_all(&folder).unwrap();
        signal == Some(interrupt().as_raw()) && size == 3
    };
    assert!((0..10).any(is_caught_writing));
}

/// Grants no thread, and notes the rest.
#[derive(Debug, Default)]
struct Recorder(Mutex<Vec<String>>);

impl Host for Recorder {
    fn grant_threads(&self, wanted: usize) -> usize {
        self.0.lock().unwrap().push(format!("{wanted} threads"));
        0
    }

    fn progress(&self, progress: &Progress) {
        let &Progress { stage, kernel, kernels_done, kernels, .. } = progress;
        if ["parse", "emit", "write"].contains(&stage) {
            let name = kernel.unwrap_or("-");
            self.0.lock().unwrap().push(format!("{stage} {name} {kernels_done}/{kernels}"));
        }
    }
}

#[test]
fn a_host_hears_of_each_stage_and_is_asked_only_for_threads_that_have_work() {
    let (host, mut options) = (Arc::new(Recorder::default()), Options::default());
    options.host = Some(host.clone());
    options.threads = NonZeroUsize::new(8);
    warpsmith::compile(kernels(2), &options).unwrap();
    let heard = ["parse - 0/0", "1 threads", "emit kernel1 0/2", "emit circuit 1/2", "write - 2/2"];
    assert_eq!(*host.0.lock().unwrap(), heard);
}
