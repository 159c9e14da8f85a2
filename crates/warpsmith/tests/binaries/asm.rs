//! The `asm` command and its text form.

use std::fs;
use std::path::Path;

use testkit::{Assembler, Case, Form, cuda_tool, shared_folder};

use crate::Folder;
use crate::nvdisasm::FLOW;

const RECOMPUTE: asm::Options = asm::Options { recompute: true, check: true };
const AS_WRITTEN: asm::Options = asm::Options { recompute: false, check: true };

/// Takes the control codes off, and moves nearly all code by adding `NOP`s where nothing is pinned.
fn disturbed(text: &str) -> String {
    let (mut edited, may_move) = (String::new(), !text.contains(".pin"));
    for (number, line) in text.lines().enumerate() {
        match line.split_once(" ; ") {
            Some((instruction, _))
                if !line.contains("LDGDEPBAR") && !line.contains("UTMACMDFLUSH") =>
            {
                let filler = if may_move && number % 7 == 0 { "NOP\n" } else { "" };
                edited += &format!("{filler}{instruction}\n");
            }
            _ => edited += &format!("{line}\n"),
        }
    }
    edited
}

/// Checks the round trip, and gives the cubin of the [`disturbed`] text.
fn rebuilt(cubin: &[u8]) -> Result<Vec<u8>, String> {
    let text = asm::dump(cubin).map_err(|error| error.to_string())?;
    if asm::assemble(&text, AS_WRITTEN).map_err(|error| error.to_string())? != cubin {
        return Err("the round trip changes it".into());
    }
    asm::assemble(&disturbed(&text), RECOMPUTE).map_err(|error| format!("once disturbed, {error}"))
}

#[test]
fn our_kernels_survive_moving_and_recomputing() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/kernels");
    let run = |path: &Path| {
        let ptx = fs::read_to_string(path).unwrap();
        let mut options = warpsmith::Options::default();
        options.arch = warpsmith::Arch::SM_90A;
        let output = warpsmith::compile(&ptx, &options).map_err(|error| error.to_string())?;
        Form::parse(&ptx)?.run(&rebuilt(&output.cubin)?, None)
    };
    let paths: Vec<_> = folder.read_dir().unwrap().map(|file| file.unwrap().path()).collect();
    let failures: Vec<_> = paths
        .iter()
        .filter_map(|path| Some(format!("{}: {}", path.display(), run(path).err()?)))
        .collect();
    assert!(paths.len() > 50 && failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn ptxas_cubins_survive_moving_and_recomputing() {
    let (Some(ptxas), Some(shared)) = (cuda_tool("ptxas"), shared_folder()) else { return };
    let run = |case: &Case| {
        case.run(&rebuilt(&Assembler::new(&ptxas, &[]).assemble(&case.ptx(), case.arch())?)?, None)
    };
    let cases = Case::all(&shared).unwrap();
    let failures: Vec<_> = cases
        .iter()
        .filter_map(|case| Some(format!("{}: {}", case.name(), run(case).err()?)))
        .collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// A folder with the text of the example, and that text.
fn saxpy() -> (Folder, String) {
    let folder = Folder::new();
    folder.write("saxpy.ptx", include_str!("../../../../examples/saxpy.ptx"));
    folder.ok("ptxas -arch=sm_90 saxpy.ptx -o saxpy.cubin");
    let text = folder.ok("asm --dump saxpy.cubin");
    (folder, text)
}

/// `text` with `instruction` before its store, and the number of that line. `DATA` is what is stored.
fn before_the_store(text: &str, instruction: &str) -> (String, usize) {
    let (index, store) = text.lines().enumerate().find(|(_, line)| line.contains("STG")).unwrap();
    let data = store.split(" ;").next().unwrap().rsplit(' ').next().unwrap();
    (text.replace(store, &format!("{}\n{store}", instruction.replace("DATA", data))), index + 1)
}

#[test]
fn an_edit_changes_what_the_kernel_computes() {
    let (folder, text) = saxpy();
    folder.write(
        "edited.sass",
        before_the_store(&text, "FMUL DATA, DATA, -0.5").0.replace('\n', "\r\n"),
    );
    folder.ok("asm --recompute edited.sass -o edited.cubin");
    let report =
        folder.ok("run edited.cubin --on emulator --block 2 n=2 a=2.0 x=2xf32:index y=2xf32:100");
    assert!(report.contains("[-50.0, -51.0]"), "{report}");
}

#[test]
fn faults_name_their_line_and_leave_the_output_alone() {
    let (folder, text) = saxpy();
    folder.write("out", "old");
    for (instruction, lines_on, cause) in [
        ("FMUL DATA, DATA, 2", 0, ": the instruction has no control code"),
        ("FMUL DATA, DATA, 2 ; {stall=1}", 1, ": hazard: "),
        ("MOV R40, RZ ; {stall=15}", 0, ": R40 needs a REGCOUNT attribute of at least 43"),
        ("FMUL R0, P1, 2 ; {stall=1}", 0, ":10: expected a register"),
        ("NOP ; {stall=16}", 0, ":1: Nop: the stall is above 15"),
        ("NOP ; {stale=1}", 0, ":8: \"stale=1\" is not"),
        ("BRA `(nowhere) ; {stall=5}", 0, ":7: expected a label that is defined"),
        ("start:", 0, ":1: the label `start` is already defined"),
        (".pin 0x10", 0, ": this point has moved"),
        (".word 1", 0, ": a section with code takes no \".word\""),
        (".section 99 \"x\"", 0, ": expected the index"),
    ] {
        let (edited, line) = before_the_store(&text, instruction);
        folder.write("bad.sass", edited);
        folder.refused("asm bad.sass -o out", 1, &format!("bad.sass:{}{cause}", line + lines_on));
    }
    for (edited, cause) in [
        (text.replace(".version 1", ".version 2"), "the text has version 2"),
        (text.replacen(".string", ".zero 0xffffffffff //", 1), "would have more than"),
        (text.replacen("align=128", "align=0x10000000000", 1), "would have more than"),
        (String::new(), "expected `.version`"),
    ] {
        folder.write("bad.sass", edited);
        folder.refused("asm bad.sass -o out", 1, cause);
    }
    folder.refused("asm saxpy.cubin -o out", 2, "--dump writes it as text");
    folder.refused("asm --dump saxpy.ptx -o out", 2, "not a cubin");
    assert_eq!(folder.read("out"), b"old");

    folder.write("risky.sass", before_the_store(&text, "FMUL DATA, DATA, 2 ; {stall=1}").0);
    folder.ok("asm --no-check risky.sass -o out");
    folder.ok("asm --recompute risky.sass -o out");
}

#[test]
fn a_kernel_can_be_renamed() {
    let (folder, text) = saxpy();
    folder.write("renamed.sass", text.replace("saxpy\" type", "axpy_of_singles\" type"));
    folder.ok("asm renamed.sass -o renamed.cubin");
    assert_eq!(
        cubin::read(&folder.read("renamed.cubin")).unwrap().kernels[0].name,
        "axpy_of_singles"
    );
}

/// The first release's text must keep its meaning.
#[test]
fn version_1_still_assembles() {
    let text = include_str!("version_1.sass");
    Form::parse(text).unwrap().run(&asm::assemble(text, AS_WRITTEN).unwrap(), None).unwrap();
}

#[test]
fn no_damage_makes_a_reader_panic() {
    let mut options = warpsmith::Options::default();
    options.debug_info = warpsmith::DebugInfo::Lines;
    let cubin = warpsmith::compile(FLOW, &options).unwrap().cubin;
    let options = listing::Options {
        lines: Some(listing::Lines::Inlined),
        life_ranges: None,
        encodings: true,
        ..listing::Options::default()
    };
    let with_ranges =
        listing::Options { life_ranges: Some(listing::RangeStyle::Wide), ..options.clone() };
    let (mut listed, mut dumped) = (0, 0);
    for at in (0..cubin.len()).step_by(3) {
        let mut damaged = cubin.clone();
        damaged[at] ^= [0xff, 0x80, 0x10, 0x01][at % 4];
        dumped += usize::from(asm::dump(&damaged).is_ok());
        let Ok(parsed) = cubin::raw::Cubin::parse(&damaged) else { continue };
        if let Ok(listing) =
            listing::Listing::new(&parsed, if at % 2 == 0 { &options } else { &with_ranges })
        {
            listing.write(&mut std::io::sink()).unwrap();
            listing.write_graph(listing::GraphStyle::default(), &mut std::io::sink()).unwrap();
            listed += 1;
        }
    }
    let text = asm::dump(&cubin).unwrap();
    let refused = (0..text.len()).step_by(7).filter(|&at| {
        let junk = ["", "é", "-", "9999999999", "\"", "`(", "\n"][at / 7 % 7];
        asm::assemble(&format!("{}{junk}{}", &text[..at], &text[at + 1..]), RECOMPUTE).is_err()
    });
    assert!(refused.count() > 100 && listed > 100 && dumped > 100);
}
