//! Code for Turing, Ampere and Ada, in the emulator and beside NVIDIA's tools.
//!
//! To keep this quick, the chips take turns where they are alike. `cargo xtask emulate --arch` and
//! `cargo xtask fuzz --arch` give one chip everything.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use cubin::format::{self, attribute};
use cubin::raw::{Cubin, Record, Section};
use sass::Chip;
use testkit::{Assembler, Case, Form, cuda_tool, shared_folder};
use warpsmith::{Arch, Options};

const CHIPS: [Chip; 4] = [Chip::Sm75, Chip::Sm80, Chip::Sm86, Chip::Sm89];

fn compile(ptx: &str, chip: Chip, change: fn(&mut Options)) -> Result<Vec<u8>, String> {
    let mut options = Options::default();
    (options.arch, options.verify) = (Arch::from_name(&chip.to_string()).unwrap(), true);
    change(&mut options);
    let output = warpsmith::compile(specimens::retarget(ptx, chip.number()), &options);
    output.map(|output| output.cubin).map_err(|error| error.to_string())
}

/// The judge's cases that are legal for `chip`, with their PTX.
fn cases_for(shared: &Path, chip: Chip) -> Vec<(Case, String)> {
    let with_ptx = |case: Case| {
        let ptx = fs::read_to_string(case.ptx()).unwrap();
        specimens::suits(&ptx, chip.number()).then_some((case, ptx))
    };
    Case::all(shared).unwrap().into_iter().filter_map(with_ptx).collect()
}

#[test]
fn cases_give_the_outputs_recorded_on_hopper() {
    let Some(shared) = shared_folder() else { return };
    for chip in CHIPS {
        let cases = cases_for(&shared, chip);
        assert_eq!(cases.len(), if chip == Chip::Sm75 { 49 } else { 57 });
        for (case, ptx) in cases {
            let result = compile(&ptx, chip, |_| {}).and_then(|cubin| case.run(&cubin, None));
            assert_eq!(result.err(), None, "{} on {chip}", case.name());
        }
    }
}

#[test]
fn kernels_write_what_they_state() {
    let settings: [fn(&mut Options); 3] = [
        |_| {},
        |options| options.optimize = false,
        |it| (it.debugging.force_spills, it.debugging.force_calls) = (true, true),
    ];
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/kernels");
    let mut paths = Vec::from_iter(folder.read_dir().unwrap().map(|file| file.unwrap().path()));
    paths.sort();
    let mut runs = 0;
    for (turn, path) in paths.iter().enumerate() {
        let ptx = fs::read_to_string(path).unwrap();
        let chips = [Chip::Sm75, CHIPS[1 + turn % 3]].into_iter();
        for chip in chips.filter(|&chip| specimens::suits(&ptx, chip.number())) {
            for (index, setting) in settings.into_iter().enumerate() {
                let cubin = compile(&ptx, chip, setting);
                let result = cubin.and_then(|cubin| Form::parse(&ptx)?.run(&cubin, None));
                assert_eq!(result.err(), None, "{} on {chip}, setting {index}", path.display());
                runs += 1;
            }
        }
    }
    assert!(runs > 500, "{runs}");
}

#[test]
fn an_instruction_of_a_later_chip_is_refused_at_its_line() {
    let kernel = |line| {
        format!(
            ".version 8.6\n.target sm_90\n.address_size 64\n.entry k() {{\n\
             .reg .b32 %r; .reg .b16 %h; .reg .pred %p;\n{line}\n}}\n"
        )
    };
    for (chip, line, needed) in [
        (Chip::Sm75, "redux.sync.add.u32 %r, %r, -1;", "sm_80"),
        (Chip::Sm80, "min.xorsign.abs.f32 %r, %r, %r;", "sm_86"),
        (Chip::Sm86, "cvt.rn.satfinite.e4m3x2.f32 %h, %r, %r;", "sm_89"),
        (Chip::Sm89, "elect.sync %r|%p, -1;", "sm_90"),
    ] {
        let refusal = compile(&kernel(line), chip, |_| {}).unwrap_err();
        assert!(refusal.contains("line 6") && refusal.contains(needed), "{refusal}");
    }
}

/// Records that list places in ptxas's code, and that the driver does without on Hopper.
const LEFT_OUT: [&str; 6] = [
    "EIATTR_COOP_GROUP_INSTR_OFFSETS",
    "EIATTR_COOP_GROUP_MASK_REGIDS",
    "EIATTR_INT_WARP_WIDE_INSTR_OFFSETS",
    "EIATTR_UNUSED_LOAD_BYTE_OFFSET",
    "EIATTR_SYSCALL_OFFSETS",
    "EIATTR_WMMA_USED",
];

/// The bits of a parameter's record that repeat its `.ptr` attribute.
const POINTEE: u32 = 0xfff;

/// A record, less the differences that `docs/targets.md` explains.
fn record_fact(record: &Record) -> Option<String> {
    use attribute::*;
    let name = cubin::raw::names::ATTRIBUTES.label(record.id.into());
    match record.id {
        _ if LEFT_OUT.contains(&name.as_str()) => None,
        CALL_STACK_SIZE | ANNOTATIONS | INDIRECT_BRANCHES => None,
        EXIT_OFFSETS | EXTERNS | MAX_REGISTERS => Some(name),
        PARAM => {
            Some(format!("{name} {:x?} {:x}", &record.words()[..2], record.words()[2] & !POINTEE))
        }
        // The first word is the number of a symbol.
        PARAM_BANK => Some(format!("{name} {:x?}", &record.words()[1..])),
        _ => Some(format!("{name} {:x?}", record.words())),
    }
}

/// The header, and what a cubin says of each kernel.
fn facts(bytes: &[u8]) -> BTreeSet<String> {
    let cubin = Cubin::parse(bytes).unwrap();
    let (flags, note) = (cubin.header.flags & 0xff_ffff, cubin.header.flags as usize >> 24);
    let start = format!("{:02x?} {flags:x} {}", &bytes[..24], cubin.sections[note].name);
    let mut facts = BTreeSet::from([start]);
    let header = |it: &Section| format!("{} {:x} {:x}", it.name, it.kind, it.flags);
    for kernel in cubin.symbols.iter().filter(|symbol| symbol.is_kernel()) {
        let code = &cubin.sections[kernel.section as usize];
        facts.insert(format!("{} at {}", header(code), code.align));
        for kind in [".nv.constant0", ".nv.shared"] {
            let section = cubin.section(&format!("{kind}.{}", kernel.name));
            facts.extend(section.map(|it| format!("{} of {} bytes", header(it), it.size)));
        }
        let records = cubin.records(&format!(".nv.info.{}", kernel.name)).unwrap();
        facts.extend(records.iter().filter_map(record_fact).map(|it| kernel.name.to_owned() + &it));
    }
    let kinds = [format::SHT_COMPAT, format::SHT_CALL_GRAPH, format::SHT_RELOCATION_ACTIONS];
    facts.extend(cubin.sections.iter().filter(|it| kinds.contains(&it.kind)).map(header));
    facts.insert(format!("{:x?}", cubin.data(".nv.rel.action")));
    facts
}

#[test]
fn metadata_is_that_of_ptxas() {
    let (Some(ptxas), Some(shared)) = (cuda_tool("ptxas"), shared_folder()) else { return };
    let mut differences = Vec::new();
    for (turn, chip) in CHIPS.into_iter().enumerate() {
        for (case, ptx) in cases_for(&shared, chip).into_iter().skip(turn).step_by(CHIPS.len()) {
            let theirs = Assembler::new(&ptxas, &[]).assemble_for(ptx.as_bytes(), chip).unwrap();
            let (ours, theirs) = (facts(&compile(&ptx, chip, |_| {}).unwrap()), facts(&theirs));
            differences.extend(ours.symmetric_difference(&theirs).map(|fact| {
                let whose = if ours.contains(fact) { "ours" } else { "theirs" };
                format!("{} on {chip}, only {whose}: {fact}", case.name())
            }));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
