//! The control-flow graph in Graphviz's language: a cluster for each function, a record for each node.
//!
//! A node is a basic block, or else a run of them that is entered only at its top. Code that no
//! function reaches is left out.

use std::fmt::Write as _;
use std::io::{self, Write};

use cubin::raw::Section;

use crate::blocks::{Block, blocks};
use crate::code::{Code, WORD_BYTES};
use crate::symbols::{self, Heading};
use crate::{GraphStyle, Listing};

pub fn write(listing: &Listing, style: GraphStyle, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "digraph f {{")?;
    let mut unnamed = 0;
    for (section, code) in listing.code() {
        let blocks = blocks(section, &listing.labels);
        let mut names = Vec::with_capacity(blocks.len());
        for block in &blocks {
            let name =
                listing.labels.name(section.index, WORD_BYTES * block.instructions.start as u64);
            names.push(match name {
                _ if !block.is_reached => None,
                Some(name) => Some(name.to_string().replace(['"', '\\'], "_")),
                None if style.basic_blocks || block.starts_function => {
                    unnamed += 1;
                    Some(format!("BB{}", unnamed - 1))
                }
                None => None,
            });
        }
        let graph = Graph { listing, section, code, style, blocks: &blocks, names: &names };
        for (index, name) in
            names.iter().enumerate().filter_map(|(i, name)| Some((i, name.as_ref()?)))
        {
            if blocks[index].starts_function {
                writeln!(
                    out,
                    "{}subgraph \"cluster_{name}\" {{",
                    if index == 0 { "" } else { "}\n" }
                )?;
            }
            out.write_all(graph.node(index, name).as_bytes())?;
        }
        if !blocks.is_empty() {
            writeln!(out, "}}")?;
        }
    }
    writeln!(out, "}}")
}

struct Graph<'a> {
    listing: &'a Listing<'a>,
    section: &'a Section<'a>,
    code: &'a Code<'a>,
    style: GraphStyle,
    blocks: &'a [Block],
    /// For each block that starts a node.
    names: &'a [Option<String>],
}

impl Graph<'_> {
    fn node(&self, first: usize, name: &str) -> String {
        let (mut label, mut edges) = (String::from("<entry>"), String::new());
        let mut edge = |port: &str, side: char, to: usize| {
            if let Some(to) = &self.names[to] {
                let _ =
                    writeln!(edges, "\"{name}\":{port}:{side} -> \"{to}\":entry:n [style=solid];");
            }
        };
        let labels = &self.listing.labels;
        let start = WORD_BYTES * self.blocks[first].instructions.start as u64;
        if let Some(place) = labels.places(self.section).get(&start) {
            let headings = symbols::headings(place, labels, true);
            headings.iter().map(Heading::with_tabs).for_each(|line| push_line(&mut label, &line));
        }
        let (mut port, mut exits) = (String::from("entry"), 0);
        for (index, block) in self.blocks.iter().enumerate().skip(first) {
            if index > first {
                port = format!("exitpost{}", exits - 1);
                let _ = write!(label, "|<{port}>");
            }
            for instruction in block.instructions.clone() {
                if block.jump.is_some() && instruction + 1 == block.instructions.end {
                    (port, exits) = (format!("exit{exits}"), exits + 1);
                    let _ = write!(label, "|<{port}>");
                }
                push_line(&mut label, &self.instruction(instruction));
            }
            block.targets.iter().for_each(|&target| edge(&port, 'e', target));
            if !block.falls_through {
                break;
            } else if self.names[index + 1].is_some() {
                edge(&port, 's', index + 1);
                break;
            }
        }
        format!(
            "node [fontname=\"Courier\",fontsize=10,shape=Mrecord];\n\"{name}\"\n[label=\"{{{label}}}\"]\n{edges}"
        )
    }

    fn instruction(&self, index: usize) -> String {
        let text = self.code.text(index);
        let offset = if self.style.offsets {
            format!("{:04x}: ", WORD_BYTES * index as u64)
        } else {
            String::new()
        };
        let note = self.code.notes.get(&index).map_or(String::new(), |note| format!(" {note}"));
        format!("{offset}  {}{}{note};", text.guard, text.body)
    }
}

/// Appends a left-aligned line to a record's label.
fn push_line(label: &mut String, line: &str) {
    for character in line.chars() {
        if " []{}<>|\"\\".contains(character) {
            label.push('\\');
        }
        label.push(character);
    }
    label.push_str("\\l");
}
