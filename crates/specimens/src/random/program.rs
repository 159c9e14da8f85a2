//! A generated kernel as lines of text, with the cuts that leave it well defined, and the reducer.

use std::ops::Range;

/// A simplification: the lines of `range` give way to `replacement`, except for those of `kept`.
#[derive(Clone, Debug)]
pub(crate) struct Cut {
    pub range: Range<usize>,
    pub kept: Range<usize>,
    pub replacement: String,
}

/// A PTX module with one kernel, `k(out)`.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// A line that has been cut is empty, so that positions never change.
    pub(crate) lines: Vec<String>,
    pub(crate) cuts: Vec<Cut>,
    /// The lines before this one are the same in every program.
    pub(crate) first_function: usize,
    /// The places in [`exact_forms`](super::exact_forms) of the forms that every thread runs.
    pub forms: Vec<usize>,
}

/// The name of the kernel at `index` in a module from [`Program::join`].
pub fn kernel_name(index: usize) -> String {
    if index == 0 { "k".to_owned() } else { format!("k{index}") }
}

fn text_of(lines: &[String]) -> String {
    let lines = lines.iter().filter(|line| !line.is_empty());
    lines.flat_map(|line| [if is_instruction(line) { "  " } else { "" }, line, "\n"]).collect()
}

impl Program {
    pub fn text(&self) -> String {
        text_of(&self.lines)
    }

    /// One module with the kernels of programs from different seeds.
    pub fn join(programs: &[Self]) -> String {
        let text = |(index, program): (usize, &Self)| {
            let first = if index == 0 { 0 } else { program.first_function };
            let entry = format!(".entry {}(", kernel_name(index));
            text_of(&program.lines[first..]).replace(".entry k(", &entry)
        };
        programs.iter().enumerate().map(text).collect()
    }

    pub fn instruction_count(&self) -> usize {
        self.lines.iter().filter(|line| is_instruction(line)).count()
    }

    /// Makes every cut after which `still_fails` holds. A cut may remove a label or a definition
    /// that is still used, so `still_fails` must refuse text that is invalid or reads such a value.
    pub fn reduce(mut self, mut still_fails: impl FnMut(&str) -> bool) -> Self {
        let mut cuts = std::mem::take(&mut self.cuts);
        // Going backwards removes uses before their definitions, and a whole before its parts.
        cuts.sort_by_key(|cut| (usize::MAX - cut.range.end, cut.range.start, cut.kept.len()));
        loop {
            let before = cuts.len();
            cuts.retain(|cut| {
                let mut smaller = self.clone();
                if !smaller.apply(cut) {
                    return false;
                }
                let accepted = still_fails(&smaller.text());
                if accepted {
                    self = smaller;
                }
                !accepted
            });
            if cuts.len() == before {
                return self;
            }
        }
    }

    /// Returns whether there was anything left to cut.
    fn apply(&mut self, cut: &Cut) -> bool {
        let mut changed = false;
        for index in cut.range.clone().filter(|index| !cut.kept.contains(index)) {
            changed |= !std::mem::take(&mut self.lines[index]).is_empty();
        }
        if changed && !cut.replacement.is_empty() {
            self.lines[cut.range.start].clone_from(&cut.replacement);
        }
        changed
    }
}

fn is_instruction(line: &str) -> bool {
    line.ends_with(';') && !line.starts_with('.')
}
