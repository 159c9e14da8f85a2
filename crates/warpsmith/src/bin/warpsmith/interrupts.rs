//! Holds back the signals that end a process, while it has a file to clean up.

use std::sync::atomic::{AtomicI32, Ordering};

/// The signal that was held back, or 0.
static PENDING: AtomicI32 = AtomicI32::new(0);

/// Whether a signal waits for the end of [`deferred`].
pub fn is_pending() -> bool {
    PENDING.load(Ordering::Relaxed) != 0
}

/// Runs `work` to its end. A signal that came meanwhile then has its usual effect.
pub fn deferred<T>(work: impl FnOnce() -> T) -> T {
    holding([libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGXFSZ], work)
}

/// As [`deferred`], for Ctrl-C alone.
pub fn deferred_from_terminal<T>(work: impl FnOnce() -> T) -> T {
    holding([libc::SIGINT], work)
}

#[allow(unsafe_code, reason = "the standard library has no signals")]
fn holding<T, const N: usize>(signals: [libc::c_int; N], work: impl FnOnce() -> T) -> T {
    extern "C" fn note(signal: libc::c_int) {
        PENDING.store(signal, Ordering::Relaxed);
    }
    let hold = |signal| {
        // SAFETY: the handler only stores to an atomic, which is allowed at any moment.
        let before = unsafe { libc::signal(signal, note as *const () as libc::sighandler_t) };
        if before == libc::SIG_IGN {
            // SAFETY: no handler is installed. An ignored signal, as under `nohup`, stays so.
            unsafe { libc::signal(signal, before) };
        }
        (signal, before)
    };
    let held = signals.map(hold);
    let result = work();
    for (signal, before) in held {
        // SAFETY: this restores what the process had.
        unsafe { libc::signal(signal, before) };
    }
    if let signal @ 1.. = PENDING.swap(0, Ordering::Relaxed) {
        // SAFETY: raising a signal touches no memory.
        unsafe { libc::raise(signal) };
    }
    result
}
