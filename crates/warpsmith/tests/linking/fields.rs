//! Our linker beside nvlink, field by field: no emulator reads all that the driver does.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use cubin::format::{self, attribute};
use cubin::raw::{Cubin, Section};
use testkit::{Assembler, cuda_tool};

use crate::objects::{Linker, object};
use crate::{HEADER, declaration, function, kernel, tests};

const REL: u32 = 9;
const RELA: u32 = 4;

/// What a cubin says, with names in place of numbers and in no order.
#[derive(Default)]
struct Facts {
    exact: BTreeSet<String>,
    /// nvlink leaves some of these out, as those of a weak function's second copy.
    at_least: BTreeSet<String>,
}

/// The instructions that hold a shared variable's offset, which each linker chooses for itself.
fn shared_offsets(objects: &[&[u8]]) -> BTreeSet<(String, u64)> {
    let mut places = BTreeSet::new();
    for cubin in objects.iter().map(|bytes| Cubin::parse(bytes).unwrap()) {
        for code in cubin.code() {
            let all = cubin.relocations_of(code).unwrap().into_iter();
            let shared =
                all.filter(|it| cubin.symbols[it.symbol as usize].other & format::STO_SHARED != 0);
            places.extend(shared.map(|it| (code.name.to_owned(), it.offset)));
        }
    }
    places
}

/// Without the number that tells apart our local symbols of one name.
fn plain(name: &str) -> &str {
    name.rsplit_once('.')
        .filter(|(_, end)| end.parse::<u32>().is_ok())
        .map_or(name, |(start, _)| start)
}

fn facts(bytes: &[u8], unsettled: &BTreeSet<(String, u64)>) -> Facts {
    let (cubin, mut facts) = (Cubin::parse(bytes).unwrap(), Facts::default());
    let section = |index: u32| plain(cubin.sections[index as usize].name);
    for symbol in cubin.symbols.iter().filter(|symbol| symbol.kind != 3) {
        let symbol = cubin::raw::Symbol { name: plain(symbol.name), ..*symbol };
        facts.exact.insert(format!(
            "{:?} in {}",
            cubin::raw::Symbol { section: 0, ..symbol },
            section(symbol.section)
        ));
    }
    facts.exact.insert(format!(
        "{:x} {}",
        cubin.header.flags & 0xff_ffff,
        section(cubin.header.flags >> 24)
    ));
    // Each describes the copy of a weak function that lost in its own way, and one is an empty stub.
    let is_free =
        |it: &Section| it.name.contains("debug") || it.size == 0 || it.name == ".nv.prototype";
    for it in cubin.sections.iter().filter(|it| !is_free(it)) {
        let owner = if it.flags & 0x40 != 0 { section(it.info) } else { "" };
        let align = if it.name.starts_with(".nv.shared") { 0 } else { it.align };
        let header = (it.kind, it.flags, section(it.link), owner, align, it.entry_size);
        facts.exact.insert(format!("{} {header:x?}", plain(it.name)));
        facts.add_contents(&cubin, it, unsettled);
    }
    for (symbol, text) in pairs(cubin.data(".nv.prototype")) {
        facts.at_least.insert(format!(
            "prototype {} {}",
            name(&cubin, symbol),
            string(&cubin, text)
        ));
    }
    facts
}

fn pairs(bytes: &[u8]) -> impl Iterator<Item = (u32, u32)> {
    bytes
        .as_chunks()
        .0
        .iter()
        .map(|row| u64::from_le_bytes(*row))
        .map(|it| (it as u32, (it >> 32) as u32))
}

fn string(cubin: &Cubin, offset: u32) -> String {
    String::from_utf8_lossy(cubin::raw::until_nul(&cubin.data(".strtab")[offset as usize..])).into()
}

/// An alias goes by the name of its function.
fn name<'a>(cubin: &Cubin<'a>, index: u32) -> &'a str {
    let symbol = cubin.symbols[index as usize];
    let home = cubin.sections[symbol.section as usize].name;
    plain(home.strip_prefix(".text.").unwrap_or(symbol.name))
}

impl Facts {
    fn add_contents(
        &mut self,
        cubin: &Cubin,
        section: &Section,
        unsettled: &BTreeSet<(String, u64)>,
    ) {
        let title = plain(section.name);
        let mut add = |is_exact, fact: String| {
            if is_exact { &mut self.exact } else { &mut self.at_least }
                .insert(format!("{title}: {fact}"));
        };
        match section.kind {
            REL | RELA => cubin.relocations_in(section).unwrap().into_iter().for_each(|it| {
                add(
                    true,
                    format!("{:x?} {}", (it.offset, it.kind, it.addend), name(cubin, it.symbol)),
                );
            }),
            format::SHT_INFO | format::SHT_COMPAT => {
                for record in cubin.records_in(section).unwrap() {
                    use attribute::*;
                    match (record.id, &record.words()[..]) {
                        (EXTERNS, all) => all
                            .iter()
                            .for_each(|&it| add(false, format!("needs {}", name(cubin, it)))),
                        // nvlink does not pass this up to kernels, and sets its top bit for an alias.
                        (SPARSE_MMA_MASK, _) => {}
                        (
                            REGISTERS | FRAME_SIZE | MIN_STACK_SIZE | PARAM_BANK,
                            &[symbol, value],
                        ) => {
                            add(
                                true,
                                format!("{:#x} {} {value:#x}", record.id, name(cubin, symbol)),
                            );
                        }
                        _ => add(true, format!("{record:x?}")),
                    }
                }
            }
            format::SHT_CALL_GRAPH => {
                let mut list = 0;
                for (from, to) in pairs(section.data) {
                    match list {
                        _ if from == 0 => list = to.wrapping_neg(),
                        1 | 4 if from != to && name(cubin, from) == name(cubin, to) => {}
                        1 | 4 => {
                            add(true, format!("{list} {} {}", name(cubin, from), name(cubin, to)))
                        }
                        _ => add(
                            list == 3,
                            format!("{list} {} {}", name(cubin, from), string(cubin, to)),
                        ),
                    }
                }
            }
            _ if title.ends_with("tab")
                || title.ends_with("tkinfo")
                || title.starts_with(".nv.shared") => {}
            _ => {
                add(true, format!("{} bytes", section.size));
                for (offset, bytes) in (0..).step_by(16).zip(section.data.chunks(16)) {
                    let is_settled = !unsettled.contains(&(title.to_owned(), offset));
                    add(
                        true,
                        format!(
                            "{offset:#x} {:02x?}",
                            if is_settled { bytes } else { &bytes[..4] }
                        ),
                    );
                }
            }
        }
    }
}

/// Fails unless both linkers make the same program of `objects`.
pub fn assert_alike(nvlink: &Path, arch: &str, objects: &[&[u8]], what: &str) {
    let [ours, theirs] =
        [Linker::Ours, Linker::Nvidias(nvlink)].map(|linker| linker.link(arch, objects).unwrap());
    let shared = |bytes| {
        Cubin::parse(bytes)
            .unwrap()
            .resources()
            .unwrap()
            .iter()
            .map(|it| it.shared_bytes)
            .sum::<u64>()
    };
    assert!(shared(&ours) <= shared(&theirs), "{what}: more shared memory");
    let unsettled = shared_offsets(objects);
    let (ours, theirs) = (facts(&ours, &unsettled), facts(&theirs, &unsettled));
    let only_theirs =
        theirs.exact.difference(&ours.exact).chain(theirs.at_least.difference(&ours.at_least));
    let differences = (
        Vec::from_iter(ours.exact.difference(&theirs.exact).take(9)),
        Vec::from_iter(only_theirs.take(9)),
    );
    assert!(
        differences.0.is_empty() && differences.1.is_empty(),
        "{what}: ours, then theirs: {differences:#?}"
    );
}

#[test]
fn the_branch_tables_of_functions_go_to_each_kernel() {
    let (Some(ptxas), Some(nvlink)) = (cuda_tool("ptxas"), cuda_tool("nvlink")) else { return };
    let table = |count| {
        let labels = Vec::from_iter((0..count).map(|at| format!("L{at}")));
        let cases = labels
            .iter()
            .enumerate()
            .map(|(at, label)| format!("{label}: st.volatile.global.u32 [%a+{}], 1;", 4 * at));
        format!(
            "mov.u32 %r1, %tid.x; T: .branchtargets {}; brx.idx %r1, T; {}",
            labels.join(","),
            String::from_iter(cases)
        )
    };
    let [f, g] = ["f", "g"].map(|name| format!("call (%r0), {name}, (%a);"));
    let main = declaration("f")
        + &declaration("g")
        + &kernel("a", "", &(table(3) + &f))
        + &kernel("b", "", &(f + &g))
        + &kernel("c", "", &(table(7) + &g));
    let library = function(".visible", "f", &table(4)) + &function(".visible", "g", &table(5));
    let folder = tempfile::tempdir().unwrap();
    let [main, library] = [main, library].map(|text| {
        fs::write(folder.path().join("k.ptx"), format!("{HEADER}{text}")).unwrap();
        Assembler::new(&ptxas, &["-c"]).assemble(&folder.path().join("k.ptx"), "sm_90").unwrap()
    });
    assert_alike(&nvlink, "sm_90", &[&main, &library], "tables");
}

/// The program that `tests/gpu/link_mixes.sh` runs, in each of its mixes.
#[test]
fn a_program_with_a_device_side_launch_links_alike() {
    let Some(bin) = cuda_tool("") else { return };
    let folder = tempfile::tempdir().unwrap();
    let forms = ["main", "parts", "archived"].map(|name| {
        let (source, ptx) =
            (tests().join(format!("gpu/linked/{name}.cu")), folder.path().join("k.ptx"));
        let mut nvcc = Command::new(bin.join("nvcc"));
        assert!(
            nvcc.args(["-arch=sm_90", "-rdc=true", "-ptx", "-o"])
                .args([&ptx, &source])
                .status()
                .unwrap()
                .success()
        );
        [
            Assembler::new(bin.join("ptxas"), &["-c"]).assemble(&ptx, "sm_90").unwrap(),
            object(&ptx, "sm_90", |_| {}),
        ]
    });
    let archive = fs::read(bin.join("../lib/libcudadevrt.a")).unwrap();
    let images = warpsmith::read_fatbins(&archive).unwrap().concat();
    let runtime = images
        .iter()
        .find(|image| image.arch() == warpsmith::Arch::SM_90)
        .unwrap()
        .contents()
        .unwrap();
    for mix in 0..8 {
        let objects =
            [&forms[0][mix & 1][..], &forms[1][mix >> 1 & 1], &forms[2][mix >> 2], &runtime];
        assert_alike(&bin.join("nvlink"), "sm_90", &objects, &format!("mix {mix}"));
    }
}
