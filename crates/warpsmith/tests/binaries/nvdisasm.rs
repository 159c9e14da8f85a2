//! The `nvdisasm` command.

use std::io::Read;
use std::process::Stdio;

use testkit::{Assembler, cuda_tool, shared_folder};

use crate::{Folder, PROGRAM};

const NOP: u128 = 0x000f_c000_0000_0000_0000_0000_0000_7918;
const BRANCH_TO_ITSELF: u128 = 0x000f_c000_0383_ffff_ffff_fffc_00fc_7947;

/// A loop, a jump table, a call and inlined lines.
pub const FLOW: &str = r#".version 8.0
.target sm_90
.address_size 64
.file 1 "flow.cu"
.func (.reg .u32 y) square(.reg .u32 x) { mul.lo.u32 y, x, x; ret; }
.visible .entry flow(.param .u64 p) {
    .reg .u32 %i, %sum, %t, %v; .reg .u64 %a; .reg .pred %more;
    .loc 1 3 0
    ld.param.u64 %a, [p]; mov.u32 %t, %tid.x; mov.u32 %i, 0; mov.u32 %sum, 0;
again:
    .pragma "nounroll";
    .loc 1 5 0
    ld.volatile.global.u32 %v, [%a]; add.u32 %sum, %sum, %v; add.u32 %i, %i, 1;
    setp.lt.u32 %more, %i, %t; @%more bra again;
    cases: .branchtargets one, two, done;
    .loc 1 7 0
    brx.idx %v, cases;
one: st.volatile.global.u32 [%a+4], %i; bra done;
two: call (%sum), square, (%sum); st.volatile.global.u32 [%a+12], %t;
done: st.global.u32 [%a+8], %sum; ret;
}
"#;

fn with_flow() -> Folder {
    let folder = Folder::new();
    folder.write("flow.ptx", FLOW);
    folder.ok("ptxas -arch=sm_90 -lineinfo flow.ptx -o flow.cubin");
    folder
}

fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in\n{text}"));
}

#[test]
fn a_listing_has_labels_lines_and_control_codes() {
    let folder = with_flow();
    let whole = folder.ok("nvdisasm flow.cubin");
    assert_has(
        &whole,
        &["EIATTR_REGCOUNT", "index@(flow)", "\n.L_x_0:\n", "(*\"BRANCH_TARGETS .L_x_"],
    );
    let code = folder.ok("nvdisasm -c -g -ctrl flow.cubin");
    assert_has(
        &code,
        &["BRA `(.L_x_", "//## File \"flow.cu\", line 5\n", "// stall=", " write=", " wait="],
    );
    assert!(!code.contains("EIATTR") && !whole.contains("//##") && !whole.contains("stall="));
}

#[test]
fn bare_words_and_unknown_ones() {
    let folder = Folder::new();
    folder.write("words", [NOP, BRANCH_TO_ITSELF, NOP | 1 << 40].map(u128::to_le_bytes).concat());
    let listing = folder.ok("nvdisasm -b SM90 -base 0x100 words");
    let lines: Vec<_> = listing
        .lines()
        .skip(2)
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    assert_eq!(
        lines,
        [
            "/*0100*/ NOP;",
            "/*0110*/ BRA 0x110;",
            "/*0120*/ .dword 0x0000010000007918, 0x000fc00000000000 ;"
        ]
    );
    assert_has(
        &folder.ok("nvdisasm -b SM90a -hex words"),
        &["/* 0x0000000000007918 */\n", "/* 0x000fc00000000000 */\n"],
    );
    folder.write("cut", [0; 20]);
    folder.refused("nvdisasm -b SM90 cut", 1, "cut: it ends inside an instruction");
    folder.refused("nvdisasm -b SM70 words", 1, "sm_70 is not known");
    folder.refused("nvdisasm k.ptx", 1, "it holds no cubin");
}

#[test]
fn a_graph_has_an_edge_for_each_way_on() {
    let graph = with_flow().ok("nvdisasm -bbcfg flow.cubin");
    let edges = graph.lines().filter_map(|line| line.split_once(" -> "));
    let edges: Vec<_> =
        edges.map(|(from, to)| [from, to].map(|end| end.split(':').next().unwrap())).collect();
    assert!(edges.iter().any(|[from, to]| from == to), "no loop in {edges:?}");
    assert!(
        edges.iter().any(|[from, _]| edges.iter().filter(|[other, _]| other == from).count() == 3)
    );
    edges.iter().flatten().for_each(|node| assert_has(&graph, &[&format!("\n{node}\n[label=")]));
}

#[test]
fn life_ranges_count_what_is_held() {
    let listing = Folder::new().ok("nvdisasm -c -lrm count -fun hoard k.cubin");
    let counts =
        listing.lines().filter_map(|line| line.split('|').nth(1)?.trim().parse::<u32>().ok());
    // Forty words and an address.
    assert_eq!(counts.max(), Some(42), "{listing}");
}

#[test]
fn functions_are_chosen_in_any_container() {
    let folder = Folder::new();
    let alone = folder.ok("nvdisasm -c -fun hoard k.cubin");
    assert!(alone.contains("\nhoard:\n") && !alone.contains("_Z4copy"));
    std::os::unix::fs::symlink(PROGRAM, folder.path("nvdisasm")).unwrap();
    assert!(folder.tool(folder.path("nvdisasm"), "-c -fun hoard k.fatbin").ends_with(&alone));
    if folder.host_object("--compress-all") {
        assert!(folder.ok("nvdisasm -c -fun hoard k.o").ends_with(&alone));
    }
    folder.refused("nvdisasm -fun 9999 k.cubin", 1, "no function has the name or index \"9999\"");
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let folder = Folder::new();
    folder.write("words", NOP.to_le_bytes().repeat(50_000));
    let mut command = folder.command(PROGRAM, "nvdisasm -b SM90 words");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &[][..]));
}

#[test]
fn the_text_is_nvidias() {
    let (Some(nvdisasm), Some(ptxas), Some(cuobjdump)) =
        (cuda_tool("nvdisasm"), cuda_tool("ptxas"), cuda_tool("cuobjdump"))
    else {
        return;
    };
    let folder = with_flow();
    folder.tool(ptxas, "-arch=sm_90 -lineinfo flow.ptx -o theirs.cubin");
    for options in ["", "-c -hex", "-c -g", "-c -gi", "-c -gp", "-c -sf", "-cfg", "-bbcfg -poff"] {
        let arguments = format!("{options} theirs.cubin");
        // NVIDIA's graphs lose the text of this directive.
        let theirs = folder
            .tool(&nvdisasm, &arguments)
            .replace(r"\<no\ object\>", r#"@\"STO_CUDA_ENTRY\ STV_DEFAULT\""#);
        assert_eq!(folder.ok(&format!("nvdisasm {arguments}")), theirs, "{options}");
    }
    assert_eq!(folder.ok("nvdisasm -c flow.cubin"), folder.tool(&nvdisasm, "-c flow.cubin"));
    assert_eq!(
        folder.ok("cuobjdump -sass theirs.cubin"),
        folder.tool(cuobjdump, "-sass theirs.cubin")
    );
}

/// For each instruction, the marks of the registers that it reads and writes.
fn accesses(listing: &str) -> Vec<(&str, String)> {
    // NVIDIA's tool follows the calling convention, and marks the last two's predicates otherwise.
    let differs =
        |text: &str| ["CALL", "RET", "P2R", "LDGSTS"].iter().any(|name| text.contains(name));
    let (mut rows, mut counts) = (Vec::new(), Vec::new());
    for (text, table) in listing.lines().filter_map(|line| line.split_once("// |")) {
        let cells = table.split('|');
        if table.contains('#') {
            counts = cells.filter_map(|cell| cell.find('#')).collect();
        } else if text.contains("/*") && !differs(text) {
            let marks = cells
                .zip(&counts)
                .map(|(cell, &at)| cell[at + 1..].replace(':', " ").trim_end().to_owned());
            let marks: Vec<_> = marks.enumerate().filter(|(_, marks)| !marks.is_empty()).collect();
            rows.extend((!marks.is_empty()).then(|| (text.trim(), format!("{marks:?}"))));
        }
    }
    rows
}

/// This holds the table's operand widths against NVIDIA's.
#[test]
fn each_instruction_touches_the_registers_that_nvidias_tool_marks() {
    let (Some(nvdisasm), Some(ptxas), Some(shared)) =
        (cuda_tool("nvdisasm"), cuda_tool("ptxas"), shared_folder())
    else {
        return;
    };
    let folder = Folder::new();
    folder.write(
        "texture.ptx",
        ".version 8.0\n.target sm_90a\n.address_size 64\n\
         .entry k(.param .u64 p) { .reg .b32 %r<4>; .reg .b64 %h; ld.param.u64 %h, [p];\n\
         ld.global.v4.b32 {%r0, %r1, %r2, %r3}, [%h];\n\
         tex.level.3d.v4.f32.f32 {%r0, %r1, %r2, %r3}, [%h, {%r0, %r1, %r2, %r3}], %r3;\n\
         tex.grad.2d.v4.f32.f32 {%r0, %r1, %r2, %r3}, [%h, {%r0, %r1}], {%r2, %r3}, {%r3, %r2};\n\
         sust.b.2d.v2.b32.trap [%h, {%r0, %r1}], {%r2, %r3}; }",
    );
    let cases = ["tma_transpose", "wgmma_specialised_gemm", "mma_pipelined_gemm", "convert_bits"];
    let sources = cases.map(|case| shared.join("judge/cases").join(case).join("kernel.ptx"));
    for source in sources.into_iter().chain([folder.path("texture.ptx")]) {
        folder.write(
            "theirs.cubin",
            Assembler::new(&ptxas, &[]).assemble(&source, "sm_90a").unwrap(),
        );
        let ours = folder.ok("nvdisasm -c -lrm narrow theirs.cubin");
        let theirs = folder.tool(&nvdisasm, "-c -lrm narrow theirs.cubin");
        let (ours, theirs) = (accesses(&ours), accesses(&theirs));
        assert!(ours.len() > 5 && ours.len() == theirs.len(), "{}", source.display());
        ours.iter().zip(&theirs).for_each(|(ours, theirs)| assert_eq!(ours, theirs));
    }
}
