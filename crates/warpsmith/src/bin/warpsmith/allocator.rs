//! The system's allocator, asking for huge pages behind large blocks.
//!
//! A giant kernel touches gigabytes once each. With small pages, a quarter of its compile time goes
//! to page faults. Small inputs never reach the threshold, and so pay nothing.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};

const PAGE: usize = 4096;
const LARGE: usize = 4 << 20;

pub struct HugePages;

#[allow(unsafe_code, reason = "an allocator is unsafe to implement; the gain is given above")]
// SAFETY: every request goes unchanged to `System`, and its answer unchanged to the caller.
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        prepare_thread();
        advise(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        advise(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        advise(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}

#[allow(unsafe_code, reason = "the standard library has no `madvise`")]
fn advise(block: *mut u8, size: usize) -> *mut u8 {
    if size >= LARGE && !block.is_null() {
        // Covering the block's pages whole keeps its mapping in one piece, so it can still grow.
        let lead = block.addr() % PAGE;
        // SAFETY: this advice changes no contents and no access rights, and failing is harmless.
        unsafe { libc::madvise(block.wrapping_sub(lead).cast(), lead + size, libc::MADV_HUGEPAGE) };
    }
    block
}

/// Whether [`expect_small_blocks`] has set the system's allocator up.
static EXPECTS_MUCH: AtomicBool = AtomicBool::new(false);

thread_local!(static IS_PREPARED: Cell<bool> = const { Cell::new(false) });

/// Each thread has a heap of its own, and can only reach it by allocating.
fn prepare_thread() {
    if !IS_PREPARED.get() && EXPECTS_MUCH.load(Ordering::Relaxed) {
        IS_PREPARED.set(true);
        // The heap grows by this block, and keeps the advice when it is free again.
        drop(std::hint::black_box(Vec::<u8>::with_capacity(30 << 20)));
    }
}

/// Puts huge pages behind each thread's first 30 MiB of small blocks too, if `bytes` of them in all
/// repay that. It saves a quarter of the time to link a thousand objects, and a tenth of the time
/// to compile a large module.
#[allow(unsafe_code, reason = "the standard library has no `mallopt`")]
pub fn expect_small_blocks(bytes: usize) {
    #[cfg(target_env = "gnu")]
    if bytes >= LARGE / 2 {
        const MOST_FROM_HEAP: i32 = 32 << 20;
        // SAFETY: these settings only choose where blocks come from, and when memory goes back.
        unsafe {
            libc::mallopt(libc::M_MMAP_THRESHOLD, MOST_FROM_HEAP);
            libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * MOST_FROM_HEAP);
        }
        EXPECTS_MUCH.store(true, Ordering::Relaxed);
    }
}
