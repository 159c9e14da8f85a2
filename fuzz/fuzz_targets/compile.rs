//! Any bytes must give a cubin or an error with a message: no panic, hang or runaway memory.

#![no_main]

use std::num::NonZeroUsize;

use warpsmith::Options;

libfuzzer_sys::fuzz_target!(|ptx: &[u8]| {
    // The length picks the options, so that an input stays a plain PTX file.
    let mut options = Options::default();
    options.optimize = ptx.len() % 4 != 1;
    options.max_registers = (ptx.len() % 4 == 2).then_some(24);
    options.explain_registers = ptx.len() % 8 == 2;
    options.threads = Some(NonZeroUsize::MIN);
    match warpsmith::compile(ptx, &options) {
        Ok(output) => assert!(output.cubin.starts_with(b"\x7fELF")),
        Err(error) => assert!(!error.to_string().is_empty()),
    }
});
