//! `warpsmith toolkit` and `exec`, and the fallback to NVIDIA's tools.

use crate::{Folder, PROGRAM, outcome};

/// A toolkit whose ptxas says what it was asked.
fn with_stand_ins() -> Folder {
    let folder = Folder::new();
    folder.script("cuda/bin/ptxas", r#"echo theirs "$@""#);
    folder.script("cuda/bin/nvcc", "");
    folder.script("cuda/lib/libcudart.so", "");
    folder.write("cuda/bin/nvcc.profile", "");
    folder
}

#[test]
fn only_foreign_targets_go_to_nvidias_ptxas() {
    let folder = with_stand_ins();
    for _ in 0..2 {
        folder.ok("toolkit mine");
    }
    assert!(
        folder.path("mine/bin/nvcc").exists() && folder.path("mine/lib64/libcudart.so").exists()
    );
    let ptxas = folder.path("mine/bin/ptxas");
    assert_eq!(folder.tool(&ptxas, "-arch=sm_100 --gpu-name sm_90a k.ptx"), "");
    assert_eq!(folder.tool(&ptxas, "--gpu-name sm_100 k.ptx"), "theirs --gpu-name sm_100 k.ptx\n");

    let forbidden =
        outcome(folder.command(&ptxas, "-arch=sm_100").env("WARPSMITH_NO_FALLBACK", "1"));
    assert_eq!((forbidden.status, forbidden.stdout.as_str()), (255, ""));
    assert!(forbidden.stderr.contains("does not compile sm_100"), "{forbidden:?}");
    folder.refused("ptxas -arch=sm_100 k.ptx", 255, "sm_100");
    folder.refused("toolkit cuda", 2, "cuda is not empty");
}

#[test]
fn exec_counts_what_was_compiled_and_keeps_the_status() {
    let folder = with_stand_ins();
    folder.write("bad.ptx", crate::ptx().replace("bar.sync", "bar.sink"));
    let script = r#"ptxas -arch=sm_90 k.ptx; "$TRITON_PTXAS_BLACKWELL_PATH" -arch=sm_90a k.ptx
        "$CUDA_ROOT/bin/ptxas" -arch=sm_90 bad.ptx; ptxas --input-as-string ".version 99.99"
        ptxas -arch=sm_120 k.ptx; exit 3"#;
    let outcome = outcome(folder.command(PROGRAM, "exec -- sh -c").arg(script));
    let summary = "warpsmith: compiled 4 kernels in 2 files; 1 failed; \
                   1 step for other targets went to NVIDIA's tools\n  ptxas bad.ptx, line 9; error";
    assert!(outcome.status == 3 && outcome.stderr.contains(summary), "{outcome:?}");
    folder.refused("exec true", 0, "Nothing called ptxas");
    folder.refused("exec ./none", 127, "cannot run ./none");
}

#[test]
fn an_sccache_server_may_call_ptxas_by_our_own_name() {
    let folder = Folder::new();
    folder.ok("-arch=sm_90 k.ptx -o remote.cubin");
    assert_eq!(folder.read("remote.cubin"), folder.read("k.cubin"));
    folder.refused("-arch=sm_90", 2, "there is no command");
}

#[test]
fn python_gets_our_library_only_with_numba_cuda() {
    if !["python3", "cc"].into_iter().all(testkit::has_program) {
        return;
    }
    let folder = Folder::new();
    folder.tool("install", &format!("-Ds {PROGRAM} prefix/bin/warpsmith"));
    folder.tool("mkdir", "-p prefix/lib site/numba");
    folder.write("jit.c", "int stand_in;");
    folder.tool("cc", "-shared jit.c -o prefix/lib/libwarpsmith_jit.so");
    folder.write("site/numba/cuda.py", "");
    folder.write("site/sitecustomize.py", "print('theirs')");
    let script = "import ctypes, numba; show = lambda: print(hasattr(ctypes.CDLL(None), 'stand_in'))\n\
                  show(); from numba import cuda; show()";
    let mut command = folder.command(folder.path("prefix/bin/warpsmith"), "exec -- python3 -c");
    let outcome = outcome(command.arg(script).env("PYTHONPATH", folder.path("site")));
    assert_eq!(outcome.stdout, "theirs\nFalse\nTrue\n", "{outcome:?}");
}

#[test]
fn a_mirror_of_conda_leads_back_to_our_tools_and_leaves_python_out() {
    let folder = with_stand_ins();
    for file in ["conda-meta/history", "bin/python", "targets/linux/include/cuda.h"] {
        folder.script(&format!("cuda/{file}"), "");
    }
    folder.ok("toolkit mine");
    let banner = folder.tool(folder.path("mine/targets/linux/../../bin/ptxas"), "--version");
    assert!(banner.contains("warpsmith"), "{banner}");
    assert!(folder.path("mine/targets/linux/include/cuda.h").exists());
    assert!(folder.path("mine/bin/nvcc").exists() && !folder.path("mine/bin/python").exists());
}
