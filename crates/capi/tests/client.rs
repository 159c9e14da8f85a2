//! A C program uses the library, and the emulator runs what it links.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

#[test]
fn a_c_program_compiles_and_links() {
    if !testkit::has_program("cc") {
        return;
    }
    let (folder, root) = (tempfile::tempdir().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")));
    let here = |name| folder.path().join(name);
    let library = env::current_exe().unwrap().with_file_name("libwarpsmith_jit.so");
    symlink(&library, here("libnvJitLink.so.13")).unwrap();
    let mut cc = Command::new("cc");
    cc.args(["-Wall", "-Werror", "-I"]).args([
        root.join("include"),
        root.join("tests/client.c"),
        library,
    ]);
    assert!(cc.args(["-ldl", "-o"]).arg(here("client")).status().unwrap().success());

    fs::write(here("journal"), "").unwrap();
    let [main, library] =
        ["main", "library"].map(|name| root.join(format!("../../tests/objects/{name}.ptx")));
    let mut client = Command::new(here("client"));
    client.args([&main, &library]).current_dir(&folder).env("LD_LIBRARY_PATH", folder.path());
    let output = client.env("WARPSMITH_JOURNAL", here("journal")).output().unwrap();
    assert!(output.status.success(), "{output:?}");

    let form = testkit::Form::parse(&fs::read_to_string(main).unwrap()).unwrap();
    form.run(&fs::read(here("linked.cubin")).unwrap(), None).unwrap();
    let journal = fs::read_to_string(here("journal")).unwrap();
    assert!(journal.starts_with("compiled 0\ncompiled 1\nfailed "), "{journal}");
}
