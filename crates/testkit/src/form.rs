//! PTX files that state their own result.
//!
//! A comment such as `k<<<1,32>>>(out) given u32: 1 2; writes u32: 3 0x4` says that kernel `k`,
//! run as one block of 32 threads on a buffer that starts with 1 and 2, leaves 3 and 4 there.
//! `given` is optional. A list may go on over further comment lines that hold only numbers.

use std::io::Write;

use crate::Report;
use crate::machine::{Bench, Machine, interpreter};

const BUFFER_WORDS: usize = 256;
const DYNAMIC_SHARED_BYTES: u32 = 1024;

/// The launch and the result that a file states.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Form {
    /// None if the file states no launch, and so need only load.
    threads: Option<u32>,
    given: Vec<u32>,
    wanted: Vec<u32>,
}

fn number(word: &str) -> Result<u32, String> {
    let parsed = word.strip_prefix("0x").map_or(word.parse(), |hex| u32::from_str_radix(hex, 16));
    parsed.map_err(|_| format!("`{word}` in the header is not a u32"))
}

fn numbers(text: &str) -> Result<Vec<u32>, String> {
    text.split_whitespace().filter(|&word| word != "//").map(number).collect()
}

/// The numbers that open the first line, and those of the comment lines that continue the list.
fn leading_numbers(text: &str) -> Vec<u32> {
    let mut lines = text.lines();
    let words = lines.next().unwrap_or("").split_whitespace();
    let first = words.map_while(|word| number(word.trim_end_matches(['.', ';', ','])).ok());
    let rest = lines.map_while(|line| numbers(line.strip_prefix("//")?).ok());
    first.chain(rest.flatten()).collect()
}

impl Form {
    pub fn parse(ptx: &str) -> Result<Self, String> {
        let Some((_, header)) = ptx.split_once("k<<<1,") else {
            return Ok(Self { threads: None, given: Vec::new(), wanted: Vec::new() });
        };
        let (threads, rest) = header.split_once(">>>(out)").ok_or("the header lacks `>>>(out)`")?;
        let (before, wanted) =
            rest.split_once("writes u32:").ok_or("the header lacks `writes u32:`")?;
        let given = before.split_once("given u32:").and_then(|(_, list)| list.split(';').next());
        let (given, wanted) = (numbers(given.unwrap_or(""))?, leading_numbers(wanted));
        if wanted.is_empty() {
            return Err("the header states no result".to_owned());
        }
        Ok(Self { threads: Some(number(threads)?), given, wanted })
    }

    /// Runs `cubin` in the emulator and compares what it wrote.
    pub fn run(&self, cubin: &[u8], trace: Option<&mut dyn Write>) -> Result<Report, String> {
        let mut bench = Bench::new(cubin, emu::Options::default().stack_bytes, trace)?;
        self.run_on(&mut bench)?;
        Ok(bench.report)
    }

    /// Runs `ptx` in the interpreter and compares what it wrote.
    pub fn interpret(&self, ptx: &[u8]) -> Result<(), String> {
        self.run_on(&mut interpreter(ptx)?)
    }

    fn run_on(&self, bench: &mut impl Machine) -> Result<(), String> {
        let Some(threads) = self.threads else { return Ok(()) };
        let mut bytes: Vec<u8> = self.given.iter().flat_map(|word| word.to_le_bytes()).collect();
        bytes.resize(4 * BUFFER_WORDS.max(self.given.len()).max(self.wanted.len()), 0);
        let out = bench.allocate(&bytes)?;
        bench.launch(&emu::Launch {
            kernel: "k",
            grid: [1; 3],
            block: [threads, 1, 1],
            cluster: None,
            dynamic_shared_bytes: DYNAMIC_SHARED_BYTES,
            args: &[out.to_le_bytes().to_vec()],
        })?;
        let written = bench.memory(out, 4 * self.wanted.len())?.as_chunks().0;
        let pairs = written.iter().map(|word| u32::from_le_bytes(*word)).zip(&self.wanted);
        let wrong = pairs.enumerate().filter(|&(_, (got, &want))| got != want);
        let wrong: Vec<_> =
            wrong.map(|(i, (got, want))| format!("[{i}] is {got:#x}, not {want:#x}")).collect();
        if wrong.is_empty() {
            return Ok(());
        }
        Err(format!("{} wrong words: {}", wrong.len(), wrong[..wrong.len().min(6)].join("; ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_are_parsed() {
        let form =
            Form::parse("// k<<<1,4>>>(out) given u32: 1 0x10; writes u32: 7\n// 8 9\n// 1 more");
        assert_eq!(form, Ok(Form { threads: Some(4), given: vec![1, 16], wanted: vec![7, 8, 9] }));
        assert!(Form::parse("// k<<<1,4>>>(out) writes u32: seven").is_err());
    }
}
