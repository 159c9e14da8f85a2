//! Runs kernels in a child process, which is replaced when one of them faults or hangs.
//!
//! A fault spoils a process's use of the driver, and only ending the process stops a kernel. Both
//! sides write frames: a 32-bit length, a 32-bit number and that many bytes.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use specimens::random::{BUFFER_BYTES, THREADS, initial_buffer};

use crate::check::{STACK_BYTES, emulator_options, launch, words};

use crate::{Failure, Outcome, Stage, kernel_name};

const TIME_TO_START: Duration = Duration::from_secs(60);
/// The numbers of the child's frames: the device's name or a buffer, or else a message.
const DONE: u32 = 0;
const FAILED: u32 = 1;

type Frame = (u32, Vec<u8>);

fn write_frame(to: &mut impl Write, number: u32, bytes: &[u8]) -> io::Result<()> {
    to.write_all(&[&(bytes.len() as u32).to_le_bytes(), &number.to_le_bytes(), bytes].concat())?;
    to.flush()
}

fn read_frame(from: &mut impl Read) -> Option<Frame> {
    let mut head = [[0; 4]; 2];
    from.read_exact(head.as_flattened_mut()).ok()?;
    let [length, number] = head.map(u32::from_le_bytes);
    let mut bytes = vec![0; length as usize];
    from.read_exact(&mut bytes).ok().map(|()| (number, bytes))
}

struct Server {
    child: Child,
    requests: ChildStdin,
    replies: Receiver<Frame>,
}

impl Server {
    fn reply(&self, patience: Duration) -> Result<Vec<u8>, Failure> {
        let (stage, message) = match self.replies.recv_timeout(patience) {
            Ok((DONE, bytes)) => return Ok(bytes),
            Ok((_, message)) => (Stage::Fault, String::from_utf8_lossy(&message).into_owned()),
            Err(RecvTimeoutError::Timeout) => (Stage::Hang, format!("no end after {patience:?}")),
            Err(RecvTimeoutError::Disconnected) => (Stage::Fault, "the process died".to_owned()),
        };
        Err(Failure { stage, message })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // It may have ended by itself.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// A device behind a command that calls [`serve_gpu`] or [`serve_emulator`].
pub struct Isolated {
    command: Command,
    /// How long one kernel may take.
    patience: Duration,
    server: Option<Server>,
    /// The device's own name for itself.
    pub name: String,
}

impl Isolated {
    pub fn start(mut command: Command, patience: Duration) -> Result<Self, String> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut isolated = Self { command, patience, server: None, name: String::new() };
        isolated.server = Some(isolated.spawn()?);
        Ok(isolated)
    }

    fn spawn(&mut self) -> Result<Server, String> {
        let mut child = self.command.spawn().map_err(|error| format!("cannot start: {error}"))?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let ((requests, mut output), (sender, replies)) =
            (pipes.expect("both are piped"), mpsc::channel());
        thread::spawn(move || {
            while read_frame(&mut output).is_some_and(|frame| sender.send(frame).is_ok()) {}
        });
        let server = Server { child, requests, replies };
        let name = server.reply(TIME_TO_START).map_err(|failure| failure.message)?;
        self.name = String::from_utf8_lossy(&name).into_owned();
        Ok(server)
    }

    /// What each of the first `count` kernels of a cubin leaves. An error means that the device is
    /// lost.
    pub fn run(&mut self, cubin: &[u8], count: usize) -> Result<Vec<Outcome>, String> {
        let mut outcomes = Vec::new();
        while outcomes.len() < count {
            let mut server = self.server.take().map_or_else(|| self.spawn(), Ok)?;
            // If the child has died, its reply says so.
            let _ = write_frame(&mut server.requests, outcomes.len() as u32, &[])
                .and_then(|()| write_frame(&mut server.requests, count as u32, cubin));
            let is_sound = (outcomes.len()..count).all(|_| {
                outcomes.push(server.reply(self.patience).map(|bytes| words(&bytes)));
                outcomes.last().is_some_and(Result::is_ok)
            });
            self.server = is_sound.then_some(server);
        }
        Ok(outcomes)
    }
}

/// The next cubin from the parent, and which of its kernels to run.
fn request() -> Option<(Vec<u8>, Range<usize>)> {
    let ((first, _), (count, cubin)) =
        (read_frame(&mut io::stdin())?, read_frame(&mut io::stdin())?);
    Some((cubin, first as usize..count as usize))
}

type Served = Result<(), Box<dyn std::error::Error>>;

fn reply(bytes: &[u8]) -> Served {
    Ok(write_frame(&mut io::stdout(), DONE, bytes)?)
}

fn serve(work: impl FnOnce() -> Served) -> io::Result<()> {
    work().or_else(|error| write_frame(&mut io::stdout(), FAILED, error.to_string().as_bytes()))
}

/// Answers an [`Isolated`] on standard input and output, up to the first fault.
pub fn serve_gpu() -> io::Result<()> {
    serve(|| {
        let (gpu, initial) = (gpu::Gpu::open(90)?, initial_buffer());
        gpu.set_stack_bytes(STACK_BYTES)?;
        let buffer = gpu.allocate(&initial)?;
        reply(gpu.name().as_bytes())?;
        while let Some((cubin, kernels)) = request() {
            let module = gpu::Module::load(&gpu, &cubin)?;
            for index in kernels {
                gpu.write(buffer.address(), &initial)?;
                module.launch(&gpu::Launch {
                    kernel: &kernel_name(index),
                    grid: [1; 3],
                    block: [THREADS, 1, 1],
                    cluster: None,
                    dynamic_shared_bytes: 0,
                    args: &[buffer.address().to_le_bytes().to_vec()],
                })?;
                reply(&gpu.read(buffer.address(), BUFFER_BYTES)?)?;
            }
        }
        Ok(())
    })
}

/// Stands in for [`serve_gpu`] in tests. Like a GPU, it runs an endless kernel for ever.
pub fn serve_emulator() -> io::Result<()> {
    serve(|| {
        reply(b"emulator")?;
        while let Some((cubin, kernels)) = request() {
            let options = emulator_options(u64::MAX);
            let mut device = emu::Device::load(&cubin, options)?;
            for index in kernels {
                reply(&launch(&mut device, index)?)?;
            }
        }
        Ok(())
    })
}
