//! The command's side of a long compilation: a line of progress, and make's job slots.

use std::io::{self, IsTerminal};
use std::sync::{Arc, Mutex, Once};
use std::time::{Duration, Instant};
use std::{env, iter};

use warpsmith::{Host, Progress};

use crate::complain;
use crate::files::Text;

/// A compilation that ends sooner shows nothing.
const QUIET: Duration = Duration::from_millis(500);
/// Parsing more than this outlasts [`QUIET`], and reports nothing meanwhile.
const LONG_INPUT_BYTES: usize = 100 << 20;
/// Many kernels report faster than anyone reads.
const REDRAW: Duration = Duration::from_millis(100);
/// Keeps the line within 80 columns, as a wrapped one cannot be erased.
const NAME_CHARACTERS: usize = 20;
const ERASE_LINE: &str = "\r\x1b[K";

/// Dropping it erases the line and gives the slots back.
#[derive(Debug)]
pub struct CommandHost {
    inputs: Arc<Vec<Text>>,
    parsed: Once,
    started: Instant,
    quiet: Duration,
    drawn: Mutex<Option<Instant>>,
    has_terminal: bool,
    slots: Mutex<Vec<jobserver::Acquired>>,
}

impl CommandHost {
    pub fn new(started: Instant, inputs: Arc<Vec<Text>>) -> Self {
        let input_bytes: usize = inputs.iter().map(|text| text.bytes().len()).sum();
        Self {
            inputs,
            parsed: Once::new(),
            started,
            quiet: if input_bytes < LONG_INPUT_BYTES { QUIET } else { Duration::ZERO },
            drawn: Mutex::default(),
            has_terminal: io::stderr().is_terminal()
                && env::var_os("TERM").is_none_or(|name| name != "dumb"),
            slots: Mutex::default(),
        }
    }
}

impl Host for CommandHost {
    fn grant_threads(&self, wanted: usize) -> usize {
        #[allow(unsafe_code, reason = "make passes its pipe as bare descriptor numbers")]
        // SAFETY: no file of ours is open now, so a pipe with such a number was inherited.
        let found = unsafe { jobserver::Client::from_env_ext(true) };
        let (Ok(client), Ok(mut slots)) = (found.client, self.slots.lock()) else { return wanted };
        slots.extend(iter::from_fn(|| client.try_acquire().ok().flatten()).take(wanted));
        slots.len()
    }

    fn progress(&self, progress: &Progress) {
        if progress.stage != "parse" {
            self.parsed.call_once(|| self.inputs.iter().for_each(Text::set_aside));
        }
        if !self.has_terminal || self.started.elapsed() < self.quiet {
            return;
        }
        let &Progress { stage, kernel, kernels_done, kernels, .. } = progress;
        let Ok(mut drawn) = self.drawn.try_lock() else { return };
        if kernels > 1 && drawn.is_some_and(|drawn| drawn.elapsed() < REDRAW) {
            return;
        }
        *drawn = Some(Instant::now());
        let mut line =
            format!("{ERASE_LINE}ptxas: {:.1} s, ", self.started.elapsed().as_secs_f32());
        if kernels > 1 {
            line += &format!("{kernels_done} of {kernels} kernels, ");
        }
        if let Some(name) = kernel {
            line += &format!("{name:.NAME_CHARACTERS$}: ");
        }
        complain(&(line + stage));
    }
}

impl Drop for CommandHost {
    fn drop(&mut self) {
        if self.drawn.get_mut().is_ok_and(|drawn| drawn.is_some()) {
            complain(ERASE_LINE);
        }
    }
}
