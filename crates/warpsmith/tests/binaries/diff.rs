use serde_json::Value;

use crate::{Folder, ptx};

/// Compares `k.cubin` with a build of edited PTX.
fn after_edit(folder: &Folder, from: &str, to: &str) -> (i32, String) {
    assert!(ptx().contains(from));
    folder.write("new.ptx", ptx().replace(from, to));
    folder.ok("ptxas -arch=sm_90 new.ptx -o new.cubin");
    let outcome = folder.run("diff k.cubin new.cubin");
    (outcome.status, outcome.stdout)
}

#[test]
fn each_kind_of_change_is_told() {
    let folder = Folder::new();
    let same = "0 kernels changed, 0 added, 0 removed, 2 the same.\n";
    assert_eq!(folder.ok("diff k.cubin k.cubin"), same);
    for (from, to, status, wanted) in [
        ("s[4096]", "s[8192]", 1, "copy<4>(float4*)\n      shared        4096 -> 8192\n\n1 kernel"),
        ("[s+64]", "[s+68]", 1, "copy<4>(float4*)\n      other code, with the same figures\n"),
        ("hoard", "stash", 1, "- sm_90   hoard\n+ sm_90   stash\n\n0 kernels changed, 1 added"),
        ("counter = 5", "counter = 6", 0, "2 the same.\nThe images differ elsewhere"),
    ] {
        let outcome = after_edit(&folder, from, to);
        assert!(outcome.0 == status && outcome.1.contains(wanted), "{outcome:?}");
    }
}

#[test]
fn a_lost_target_is_a_difference() {
    let outcome = Folder::new().run("diff k.fatbin k.cubin --json");
    let json: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!((outcome.status, &json["same_kernels"]), (1, &2.into()));
    assert_eq!([&json["images"][0]["what"], &json["images"][0]["new"]], ["ptx sm_75", "none"]);
}

#[test]
fn namesakes_in_several_modules_pair_up_in_any_order() {
    let folder = Folder::new();
    after_edit(&folder, "s[4096]", "s[8192]");
    folder.ok("fatbinary --create=new.fatbin new.cubin new.ptx");
    let [old, new] = ["k.fatbin", "new.fatbin"].map(|name| folder.read(name));
    folder.write("a", [&old[..], &new].concat());
    folder.write("b", [&new[..], &old].concat());
    assert!(folder.ok("diff a b").contains("0 added, 0 removed, 4 the same."));
}
