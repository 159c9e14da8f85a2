use serde_json::{Value, json};

use crate::{Folder, PROGRAM};

fn report(folder: &Folder, arguments: &str) -> Value {
    serde_json::from_str(&folder.ok(&format!("inspect --json {arguments}"))).unwrap()
}

#[test]
fn the_table_has_a_row_for_each_image_and_kernel() {
    let text = Folder::new().ok("inspect k.fatbin");
    let row = |ending: &str| -> Vec<&str> {
        text.lines().find(|line| line.ends_with(ending)).unwrap().split_whitespace().collect()
    };
    assert!(text.starts_with("k.fatbin: fatbin with 1 module, 2 images, 2 kernels\n"), "{text}");
    assert_eq!(row("zstd")[..3], ["ptx", "sm_75", "1"]);
    assert_eq!(row("copy<4>(float4*)")[2..8], ["0", "0", "4096", "128", "100%", "1x128"]);
    assert_eq!(row("  hoard")[5..9], ["256", "62%", "registers", "40x32"]);
    assert!(text.contains("none is wider than 32 bits") && text.contains("hoard: 40 loads"));
}

#[test]
fn json_has_the_figures_of_the_kernels_asked_for() {
    let report = report(&Folder::new(), "k.fatbin --kernel copy --arch sm_90");
    let [cubin, ptx] = &report["modules"][0]["images"].as_array().unwrap()[..] else { panic!() };
    assert_eq!((&ptx["ptx_version"], &ptx["kernels"]), (&json!("8.0"), &json!([])));
    let [kernel] = &cubin["kernels"].as_array().unwrap()[..] else { panic!("{cubin}") };
    assert_eq!(kernel["name"], "_Z4copyILi4EEvP6float4");
    assert_eq!(kernel["demangled"], "copy<4>(float4*)");
    assert_eq!(
        kernel["code"]["occupancy"],
        json!({"blocks": 16, "percent": 100, "limit": "warps"})
    );
    assert_eq!(kernel["code"]["census"]["loads"], json!({"128": 1}));
    assert_eq!(kernel["code"]["spills"], json!({"store_bytes": 0, "load_bytes": 0}));
}

#[test]
fn a_gpu_runs_compiles_or_fails_with_reasons() {
    let folder = Folder::new();
    for (gpu, outcome, verdicts) in [
        ("sm_90", "runs", ["taken", "outranked"]),
        ("8.6", "compiles", ["too-new", "taken"]),
        ("sm_120", "compiles", ["other-family", "taken"]),
        ("sm_70", "fails", ["too-new", "too-new"]),
    ] {
        let module = &report(&folder, &format!("k.fatbin --gpu {gpu}"))["modules"][0];
        assert_eq!(module["outcome"], outcome);
        assert_eq!([0, 1].map(|index| module["images"][index]["verdict"].clone()), verdicts);
    }
    let text = folder.ok("inspect k.fatbin --gpu sm_86");
    assert!(text.contains("On sm_86, the code is compiled from PTX"), "{text}");
    assert!(text.contains("  ptx   sm_75    is taken, by a driver that knows PTX 8.0\n"), "{text}");
}

#[test]
fn slips_are_errors() {
    let folder = Folder::new();
    folder.refused("inspect k.fatbin --kernel cop", 2, "no kernel matches 'cop'");
    folder.refused("inspect k.fatbin --arch sm_80", 2, "there is no image for sm_80");
    folder.refused("inspect k.fatbin --gpu h100", 2, "'h100' is not an architecture");
    folder.refused(&format!("inspect {PROGRAM}"), 2, "it has no device code");
}

#[test]
fn the_page_links_lines_and_keeps_text_as_text() {
    let folder = Folder::new();
    folder.write("shown.cu", "one\n</script><b>two\n");
    folder.write(".hidden.cu", "secret\n");
    folder.edit("k.ptx", "ld.global.v4", "\n.loc 1 2 0\nld.global.v4");
    folder.edit("k.ptx", "bar.sync", "\n.loc 2 1 0\nbar.sync");
    folder.edit(
        "k.ptx",
        ".global .u32",
        ".file 1 \"shown.cu\"\n.file 2 \".hidden.cu\"\n.global .u32",
    );
    folder.ok("ptxas -arch=sm_90 -lineinfo k.ptx -o k.cubin");
    folder.ok("inspect k.cubin --kernel copy --html k.html");

    let page = String::from_utf8(folder.read("k.html")).unwrap();
    assert!(!page.contains("<b>") && !page.contains("secret") && !page.contains("://"));
    let data = page.split_once("application/json\">").unwrap().1.split_once("</script>").unwrap().0;
    let kernel = &serde_json::from_str::<Value>(data).unwrap()["kernels"][0];
    let is_load = |it: &&Value| it["text"].as_str().unwrap().starts_with("LDG.E.128");
    let load = kernel["code"].as_array().unwrap().iter().find(is_load).unwrap();
    let linked = |pane: &str| &kernel[pane][load[pane][0].as_u64().unwrap() as usize];
    assert_eq!(linked("source"), &json!([2, "</script><b>two"]));
    assert!(linked("ptx")[1].as_str().unwrap().starts_with("ld.global.v4"), "{kernel}");
    assert!(load["live"].as_u64().unwrap() >= 4);
}
