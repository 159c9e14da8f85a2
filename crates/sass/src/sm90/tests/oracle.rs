//! The table against NVIDIA's tools: nvdisasm's text and ptxas's words.
//!
//! `WARPSMITH_CUDA_BIN` names the folder of the tools and `WARPSMITH_SHARED` that of the judge's cases.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use super::samples::instances;
use crate::sm90::timing::{self, Pipe, Read};
use crate::sm90::{decode, dst_width, src_width};
use crate::{Chip, Instruction, Operand, OperandKind, RZ};

const NOP: u128 = 0x000f_c000_0000_0000_0000_0000_0000_7918;

/// The folder that `variable` names, or a visible note that `test` is skipped.
fn folder(variable: &str, test: &str) -> Option<PathBuf> {
    let path = env::var_os(variable).map(PathBuf::from);
    if path.is_none() {
        assert!(env::var_os("WARPSMITH_REQUIRE_ORACLES").is_none(), "{test} needs {variable}");
        // Past the harness, which hides what a passing test prints.
        writeln!(std::io::stderr(), "skipped: {test}, as {variable} is not set").unwrap();
    }
    path
}

/// nvdisasm's text for each word, or nothing where it refuses one.
fn disassemble(tools: &Path, chip: Chip, words: &[u128]) -> Vec<Option<String>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut refused = vec![false; words.len()];
    // One bad word empties the listing, so those named are replaced and it is run again.
    for _ in 0..8 {
        let kept = words.iter().zip(&refused).map(|(&word, &bad)| if bad { NOP } else { word });
        fs::write(&file, kept.flat_map(u128::to_le_bytes).collect::<Vec<_>>()).unwrap();
        let mut nvdisasm = Command::new(tools.join("nvdisasm"));
        let name = format!("SM{}{}", chip.number(), if chip.is_blackwell() { "a" } else { "" });
        let output = nvdisasm.args(["-b", &name, "-raw"]).arg(file.path()).output().unwrap();
        if output.status.success() {
            let mut texts = vec![None; words.len()];
            for (address, text, _) in
                String::from_utf8_lossy(&output.stdout).lines().filter_map(parse_line)
            {
                texts[address / 16] = (!refused[address / 16]).then(|| text.to_owned());
            }
            return texts;
        }
        for complaint in String::from_utf8_lossy(&output.stderr).split("at address 0x").skip(1) {
            let digits = complaint.split(|c: char| !c.is_ascii_hexdigit()).next().unwrap();
            refused[usize::from_str_radix(digits, 16).unwrap() / 16] = true;
        }
    }
    panic!("nvdisasm keeps refusing the words");
}

/// Splits `/*address*/ text ; rest`.
fn parse_line(line: &str) -> Option<(usize, &str, &str)> {
    let (address, rest) = line.trim_start().strip_prefix("/*")?.split_once("*/")?;
    let (text, rest) = rest.split_once(';')?;
    Some((usize::from_str_radix(address, 16).ok()?, text.trim(), rest))
}

/// The instruction words of the cubin that ptxas makes of `ptx`.
fn ptxas_words(tools: &Path, ptx: &Path) -> Vec<u128> {
    let cubin = tempfile::NamedTempFile::new().unwrap();
    let mut ptxas = Command::new(tools.join("ptxas"));
    let output = ptxas.arg("-arch=sm_90a").arg(ptx).arg("-o").arg(cubin.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let mut nvdisasm = Command::new(tools.join("nvdisasm"));
    let listing = nvdisasm.args(["-c", "-hex"]).arg(cubin.path()).output().unwrap().stdout;
    words_of(&String::from_utf8_lossy(&listing))
}

fn words_of(listing: &str) -> Vec<u128> {
    let halves = listing.split("/* 0x").skip(1);
    let halves: Vec<_> =
        halves.map(|text| u128::from_str_radix(&text[..16], 16).unwrap()).collect();
    halves.chunks_exact(2).map(|pair| pair[1] << 64 | pair[0]).collect()
}

/// Fails unless every word decodes, encodes to itself and prints as nvdisasm prints it.
fn check(tools: &Path, chip: Chip, words: &[u128]) {
    assert!(!words.is_empty());
    let mut faults = BTreeMap::<u128, Vec<String>>::new();
    for (index, (&word, theirs)) in words.iter().zip(disassemble(tools, chip, words)).enumerate() {
        let ours = match chip.decode(word) {
            Ok(instruction) if chip.encode(&instruction) == Ok(word) => {
                chip.print(&instruction, index as u64 * 16)
            }
            Ok(instruction) => format!("{:?} encodes to another word", instruction.opcode),
            Err(error) => error.to_string(),
        };
        let theirs = theirs.unwrap_or_else(|| "refused".into());
        if ours != theirs {
            faults.entry(word & 0x1ff).or_default().push(format!("{ours}  <>  {theirs}"));
        }
    }
    let examples = faults
        .values()
        .map(|list| format!("{} x {}", list.len(), list[..list.len().min(4)].join("\n    ")));
    assert!(
        faults.is_empty(),
        "ours <> nvdisasm's on {chip}:\n{}",
        examples.collect::<Vec<_>>().join("\n")
    );
}

#[test]
fn random_instances_match_nvdisasm() {
    let Some(tools) = folder("WARPSMITH_CUDA_BIN", "random instances against nvdisasm") else {
        return;
    };
    for chip in Chip::ALL {
        let instances = instances(chip, if chip == Chip::Sm90 { 300 } else { 40 });
        check(&tools, chip, &instances.iter().map(|&(_, _, word)| word).collect::<Vec<_>>());
    }
}

/// The words of each of the judge's cases.
fn judge_cases(tools: &Path, shared: &Path) -> Vec<Vec<u128>> {
    let cases = fs::read_dir(shared.join("judge/cases")).unwrap().map(|case| case.unwrap().path());
    cases.map(|case| ptxas_words(tools, &case.join("kernel.ptx"))).collect()
}

/// Lowers `gaps` to the fewest cycles that `words` leave between a register's write and its read.
fn measure_gaps(words: &[u128], gaps: &mut HashMap<(Pipe, Pipe), u32>) {
    let registers = |operand: &Operand, width: u8| match operand.kind {
        OperandKind::Reg(first) if first != RZ => first..first + width,
        _ => 0..0,
    };
    let (mut now, mut written) = (0, HashMap::<u8, (Pipe, u32)>::new());
    for &word in words {
        let Instruction { opcode, mods, guard, dsts, srcs, control } = decode(word).unwrap();
        let pipe = timing::pipe(opcode, mods);
        let reads =
            srcs.iter().enumerate().flat_map(|(i, src)| registers(src, src_width(opcode, mods, i)));
        for &(producer, then) in reads.filter_map(|register| written.get(&register)) {
            let gap = gaps.entry((producer, pipe)).or_insert(u32::MAX);
            *gap = (now - then).min(*gap);
        }
        for register in
            dsts.iter().take(1).flat_map(|dst| registers(dst, dst_width(opcode, mods, 0)))
        {
            written.insert(register, (pipe, now));
        }
        // Past a branch or a guard, the next instruction may not be the one that reads.
        if pipe == Pipe::Control || guard != Operand::PT {
            written.clear();
        }
        now += u32::from(control.stall);
    }
}

#[test]
fn ptxas_agrees_on_words_and_latencies() {
    use Pipe::{Alu, Double, Fma, Imad};
    let test = "ptxas's words for the judge's cases";
    let Some(tools) = folder("WARPSMITH_CUDA_BIN", test) else { return };
    let Some(shared) = folder("WARPSMITH_SHARED", test) else { return };
    let cases = judge_cases(&tools, &shared);
    check(&tools, Chip::Sm90, &cases.concat());

    let mut gaps = HashMap::new();
    cases.iter().for_each(|words| measure_gaps(words, &mut gaps));
    // The pairs that the cases hold often enough for the least gap to show.
    let common = [
        (Alu, Alu),
        (Alu, Fma),
        (Alu, Imad),
        (Alu, Double),
        (Fma, Alu),
        (Fma, Fma),
        (Imad, Alu),
        (Imad, Imad),
        (Double, Double),
        (Double, Alu),
    ];
    for pair @ (producer, consumer) in common {
        let ours = timing::read_after_write(producer, consumer, Read::Register);
        assert_eq!(gaps[&pair], ours.into(), "{pair:?}");
    }
}
