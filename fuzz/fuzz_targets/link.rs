//! Any objects must give a cubin that can be read, or an error. The input is cut at each ELF header.

#![no_main]

use warpsmith::{Input, LinkOptions};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let starts = (1..bytes.len()).filter(|&at| bytes[at..].starts_with(b"\x7fELF"));
    let cuts = Vec::from_iter([0].into_iter().chain(starts).chain([bytes.len()]));
    let inputs = cuts.windows(2).map(|cut| Input::bytes("object", &bytes[cut[0]..cut[1]]));
    if let Ok(linked) = warpsmith::link(&Vec::from_iter(inputs), &LinkOptions::default()) {
        cubin::raw::Cubin::parse(&linked.cubin).unwrap();
    }
});
