//! Damaged containers get an error that gives the place, within a small memory limit.

use crate::{Folder, PROGRAM};

const COMMANDS: [&str; 6] = [
    "cuobjdump -xelf all",
    "cuobjdump -res-usage",
    "nvdisasm",
    "inspect",
    "check --no-spills",
    "diff k.cubin",
];
const MEMORY_KIB: u32 = 200_000;
/// Where the first entry of a fatbin claims its unpacked size.
const CLAIM: usize = 16 + 56;

fn assert_refused(folder: &Folder, bytes: &[u8], cause: &str) {
    folder.write("bad", bytes);
    for command in COMMANDS {
        let script = format!("ulimit -v {MEMORY_KIB}; exec \"$0\" {command} bad");
        let outcome = crate::outcome(folder.command("sh", "-c").args([&script, PROGRAM]));
        assert!(matches!(outcome.status, 1 | 2), "{command}: {outcome:?}");
        assert!(outcome.stderr.contains("bad: "), "{command}: {outcome:?}");
        assert!(outcome.stderr.contains(cause), "{command}: {outcome:?}");
        assert!(!folder.path("bad.1.sm_90.cubin").exists());
    }
}

#[test]
fn cut_files() {
    let folder = Folder::new();
    for (name, cause) in [("k.fatbin", "is cut short"), ("k.cubin", "not a valid cubin")] {
        let bytes = folder.read(name);
        for length in [40, bytes.len() / 2, bytes.len() - 1] {
            assert_refused(&folder, &bytes[..length], cause);
        }
    }
    if folder.host_object("") {
        let bytes = folder.read("k.o");
        assert_refused(&folder, &bytes[..bytes.len() / 2], "not a valid 64-bit ELF file");
    }
}

#[test]
fn false_sizes_in_a_later_image() {
    let folder = Folder::new();
    for mode in ["speed", "size"] {
        folder.ok(&format!("fatbinary --create=one --compress-all --compress-mode={mode} k.cubin"));
        let whole = folder.read("one");
        for claim in [1u64, 1 << 30, u64::MAX] {
            let mut lying = whole.clone();
            lying[CLAIM..][..8].copy_from_slice(&claim.to_le_bytes());
            let cause = format!("{:#x} claims to unpack to {claim} bytes", whole.len() + 16);
            assert_refused(&folder, &[&whole[..], &lying].concat(), &cause);
        }
    }
}
