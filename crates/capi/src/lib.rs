//! warpsmith behind the C interfaces of nvJitLink and nvPTXCompiler. The headers in `include` say
//! what each function does, and what its caller must promise.

#![allow(unsafe_code, reason = "this is a C interface")]
#![deny(clippy::undocumented_unsafe_blocks)]

mod jit_link;
mod link_options;
mod ptx_compiler;

use std::ffi::{CStr, c_char};
use std::panic::{self, AssertUnwindSafe};

use warpsmith::internal::VERSION;
use warpsmith::internal::journal::{self, Entry};

/// The release of CUDA whose interfaces these are.
const CUDA_VERSION: [u32; 2] = [13, 0];

/// Does `work`. A panic becomes the text of an error.
fn shielded<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|_| {
        journal::record(Entry::Failed("internal error"));
        format!("Internal error in warpsmith {VERSION}. Please report it, with the input.\n")
    })
}

/// # Safety
/// `text` is null or a C string.
unsafe fn string(text: *const c_char) -> Option<String> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}

/// None if a pointer is null.
///
/// # Safety
/// `list` is null, or holds `count` pointers as [`string`] takes them.
unsafe fn strings(count: usize, list: *const *const c_char) -> Option<Vec<String>> {
    // SAFETY: the caller's promise.
    (0..count)
        .map(|index| unsafe { string((!list.is_null()).then(|| *list.add(index))?) })
        .collect()
}

/// Whether there was a place to store `values` in.
///
/// # Safety
/// `place` is null, or has room for them.
unsafe fn store<T: Copy>(place: *mut T, values: &[T]) -> bool {
    if !place.is_null() {
        // SAFETY: the caller's promise.
        unsafe { place.copy_from_nonoverlapping(values.as_ptr(), values.len()) };
    }
    !place.is_null()
}

/// Text that ends in a NUL, unless it is empty. Callers make exactly as much room as its size says.
#[derive(Default)]
struct Log(Vec<u8>);

impl Log {
    fn add(&mut self, text: &str) {
        if !text.is_empty() {
            self.0.pop();
            self.0.extend(text.bytes().filter(|&byte| byte != 0).chain([0]));
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_panic_becomes_a_message() {
        assert!(
            super::shielded(|| panic!("planted"))
                .is_err_and(|text| text.contains("Internal error"))
        );
    }
}
