//! ptxas's cubins of the judge's cases pass, and stop passing when their stalls or waits are cut.

use testkit::{Assembler, Case, cuda_tool, shared_folder};
use warpsmith_hazard::check_module;

/// ptxas refuses `-O1` for PTX that has debug information.
const DEBUG_CASE: &str = "debug_pathfinder";
const STALL: u128 = 15 << 105;
const WAITS: u128 = 63 << 116;

fn check_cases(level: &str) {
    let (Some(ptxas), Some(shared)) = (cuda_tool("ptxas"), shared_folder()) else { return };
    let mut failures = Vec::new();
    for case in Case::all(&shared).unwrap() {
        let options = if case.name() == DEBUG_CASE { &[][..] } else { &[level] };
        let cubin = Assembler::new(&ptxas, options).assemble(&case.ptx(), case.arch()).unwrap();
        let module = cubin::read(&cubin).unwrap();
        failures.extend(check_module(&module).err().map(|e| format!("{}: {e}", case.name())));
        for (cleared, set) in [(STALL, 1 << 105), (WAITS, 0)] {
            let mut module = module.clone();
            for word in module.kernels.iter_mut().flat_map(|k| k.code.as_chunks_mut().0) {
                *word = (u128::from_le_bytes(*word) & !cleared | set).to_le_bytes();
            }
            if check_module(&module).is_ok() {
                failures.push(format!("{} passes without the bits {cleared:#x}", case.name()));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn cases_at_o0() {
    check_cases("-O0");
}

#[test]
fn cases_at_o1() {
    check_cases("-O1");
}

#[test]
fn cases_at_o3() {
    check_cases("-O3");
}
