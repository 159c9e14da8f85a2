//! A CMake project under `warpsmith exec`, built through sccache.

use std::fs;

use testkit::has_program;

use crate::builds::with_nvidias;
use crate::{Folder, Outcome, PROGRAM, outcome};

const PROJECT: &str = "\
cmake_minimum_required(VERSION 3.18)
project(twice LANGUAGES CUDA)
add_executable(app 2mm.cu)
";

/// Owns the sccache server whose socket and cache are in its folder.
struct Cached(Folder);

impl Cached {
    fn run(&self, program: &str, arguments: &str) -> Outcome {
        let mut command = self.0.command(program, arguments);
        command.env("SCCACHE_DIR", self.0.path("objects")).env("SCCACHE_CONF", self.0.path("conf"));
        // With this set, sccache refuses to run any compiler.
        command.env_remove("CARGO_INCREMENTAL");
        outcome(command.env("SCCACHE_SERVER_UDS", self.0.path("socket")))
    }

    /// Builds from nothing. Gives the summary of `exec`, and how often the cache lacked something.
    fn build(&self) -> (String, u64) {
        self.run("sccache", "--zero-stats");
        let built = self.run("./warpsmith", "exec -- cmake --build build --clean-first");
        assert_eq!(built.status, 0, "{built:?}");
        let stats = self.run("sccache", "--show-stats --stats-format json").stdout;
        let stats: serde_json::Value = serde_json::from_str(&stats).unwrap();
        let misses = stats["stats"]["cache_misses"]["counts"].as_object().unwrap();
        (built.stderr, misses.values().filter_map(serde_json::Value::as_u64).sum())
    }
}

impl Drop for Cached {
    fn drop(&mut self) {
        self.run("sccache", "--stop-server");
    }
}

#[test]
fn a_second_build_hits_the_cache_unless_warpsmith_has_changed() {
    let has_tools = || ["cmake", "make", "sccache", "strip"].into_iter().all(has_program);
    let Some(folder) = with_nvidias().filter(|_| has_tools()) else { return };
    folder.take("examples/2mm.cu");
    folder.write("CMakeLists.txt", PROJECT);
    folder.write("conf", "");
    folder.tool("strip", &format!("{PROGRAM} -o warpsmith"));
    let cached = Cached(folder);
    let folder = &cached.0;
    assert_eq!(cached.run("sccache", "--start-server").status, 0);
    let options = "-DCMAKE_CUDA_ARCHITECTURES=90 -DCMAKE_CUDA_COMPILER_LAUNCHER=sccache";
    let configured = cached.run("./warpsmith", &format!("exec -- cmake -B build {options}"));
    assert_eq!(configured.status, 0, "{configured:?}");

    // cudafe++, cicc, ptxas and the host compiler.
    let (summary, misses) = cached.build();
    assert!(summary.contains("compiled 2 kernels") && misses == 4, "{misses} {summary}");
    let (summary, misses) = cached.build();
    assert!(summary.contains("compiled 0 kernels") && misses == 0, "{misses} {summary}");
    assert!(folder.ok("inspect build/app --json").contains("\"tool\": \"warpsmith\""));

    folder.write("other", [folder.read("warpsmith"), vec![0]].concat());
    fs::remove_file(folder.path("warpsmith")).unwrap();
    folder.tool("install", "other warpsmith");
    let (summary, misses) = cached.build();
    assert!(summary.contains("compiled 2 kernels") && misses == 1, "{misses} {summary}");
}
