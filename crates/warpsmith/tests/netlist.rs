//! The flow of `examples/netlist` gives Icarus Verilog's results. Needs yosys, Icarus and numpy.

use std::path::Path;
use std::process::Command;

#[test]
fn a_verilog_design_simulates_as_in_icarus() {
    if !(["yosys", "iverilog"].into_iter().all(testkit::has_program)
        && testkit::has_python_module("numpy"))
    {
        return;
    }
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("netlist");
    let script = |name: &str| {
        let mut command = Command::new("python3");
        command.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/netlist"));
        command.args(["-B", name]);
        command
    };
    let run = |command: &mut Command| {
        let output = command.arg(&folder).output().unwrap();
        let [printed, said] = [output.stdout, output.stderr].map(|o| String::from_utf8(o).unwrap());
        assert!(output.status.success(), "{printed}{said}");
        printed
    };
    let mut prepare = script("prepare.py");
    prepare.args(["--set=WIDTH=12", "checked_multiplier.v"]);
    let nvcc = testkit::cuda_tool("nvcc");
    if let Some(nvcc) = &nvcc {
        prepare.arg("--nvcc").arg(nvcc);
    }
    run(&mut prepare);
    let printed = run(script("simulate.py").args(["--warpsmith", env!("CARGO_BIN_EXE_warpsmith")]));
    assert_eq!(printed.matches("results equal").count(), 3 + nvcc.iter().len(), "{printed}");
    assert!(printed.contains("faults change product and alarm"), "{printed}");
}
