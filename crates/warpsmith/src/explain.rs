//! Puts a kernel's use of registers into words, line by line.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use codegen::RegisterUse;
use debuginfo::SourceMap;

use crate::diagnostic::printable;

/// The most lines in each list.
const LISTED: usize = 12;
/// The most bytes of a PTX statement that are shown.
const STATEMENT_BYTES: usize = 60;

/// A line of the source, or else of the PTX.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Line<'s> {
    Source(&'s [u8], u32),
    Ptx(u32),
    Unknown,
}

pub struct Explainer<'a> {
    pub map: &'a SourceMap<'a>,
    pub ptx: &'a [u8],
}

impl Explainer<'_> {
    fn line(&self, origin: u32) -> Line<'_> {
        match self.map.source_line(origin) {
            _ if origin == 0 => Line::Unknown,
            Some((path, line)) => Line::Source(path, line),
            None => Line::Ptx(self.map.ptx_line(origin)),
        }
    }

    fn describe(&self, origin: u32) -> String {
        match self.line(origin) {
            Line::Source(path, line) => format!("{}:{line}", printable(path)),
            Line::Ptx(line) => {
                let rest = &self.ptx[origin as usize..];
                let end = |byte: &u8| b";\n".contains(byte);
                let statement = rest[..rest.len().min(STATEMENT_BYTES)].split(end).next();
                let statement = printable(statement.unwrap_or_default());
                format!("line {line}: {}", Vec::from_iter(statement.split_whitespace()).join(" "))
            }
            Line::Unknown => "the compiler's own code".to_owned(),
        }
    }

    /// How many of the origins each line has, most first.
    fn list(&self, title: String, origins: &[u32]) -> String {
        let mut groups = BTreeMap::new();
        for &origin in origins {
            groups.entry(self.line(origin)).or_insert((0, origin)).0 += 1;
        }
        let mut groups: Vec<(usize, u32)> = groups.into_values().collect();
        groups.sort_by_key(|&(count, _)| Reverse(count));
        let (listed, rest) = groups.split_at(groups.len().min(LISTED));
        let mut text = if groups.is_empty() { String::new() } else { title + "\n" };
        for &(count, origin) in listed {
            text += &format!("{count:>7}  {}\n", self.describe(origin));
        }
        if !rest.is_empty() {
            let count: usize = rest.iter().map(|&(count, _)| count).sum();
            text += &format!("{count:>7}  on {} other lines\n", rest.len());
        }
        text
    }

    pub fn explain(&self, usage: &RegisterUse, registers: u32, cap: u32) -> String {
        let (live, peak) = (usage.live.len(), self.describe(usage.peak));
        let mut text = format!("It has {registers} registers of the {cap} allowed.\n");
        text += &self.list(
            format!("The most words are live at {peak}\nThese {live} come from:"),
            &usage.live,
        );
        text += &self.list("Spill stores, in words:".to_owned(), &usage.spill_stores);
        text + &self.list("Spill loads, in words:".to_owned(), &usage.spill_loads)
    }
}
