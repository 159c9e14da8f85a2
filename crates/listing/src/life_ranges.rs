//! The table of life ranges beside a listing: a group of columns for each register file in use.

use std::fmt::Write;

use cubin::raw::Section;
use sass::sm90::effects::{File, Register};
use sass::{PT, RZ};

use crate::RangeStyle;
use crate::blocks::blocks;
use crate::labels::{Labels, Place};
use crate::liveness::{self, Set, Step};

pub const LEGEND: &str = "\
Legend:
    ^       : Register assignment
    v       : Register usage
    x       : Register usage and reassignment
    :       : Register in use
    <space> : Register not in use
    #       : Number of occupied registers";

/// The columns of one register file.
struct Group {
    file: File,
    title: &'static str,
    /// The highest register in use, plus 1.
    registers: u8,
    /// The width of a count.
    digits: usize,
    width: usize,
}

fn width_of(number: u8) -> usize {
    number.max(1).ilog10() as usize + 1
}

pub struct Ranges {
    style: RangeStyle,
    groups: Vec<Group>,
    steps: Vec<Step>,
    pub blank: String,
}

impl Ranges {
    pub fn new(section: &Section, labels: &Labels, style: RangeStyle) -> Self {
        let first = labels.places(section).get(&0);
        let is_kernel =
            first.is_some_and(|place| place.symbols.iter().any(|symbol| symbol.is_kernel()));
        let steps = liveness::steps(labels.chip, section, &blocks(section, labels), is_kernel);
        let touched = steps.iter().fold(Set::default(), |all, step| all | step.reads | step.writes);
        let files = [
            (File::General, "GPR", RZ),
            (File::Predicate, "PRED", PT),
            (File::Uniform, "UGPR", labels.chip.uniform_registers()),
            (File::UniformPredicate, "UPRED", PT),
        ];
        let groups = files.into_iter().filter_map(|(file, title, end)| {
            let registers = (0..end).rfind(|&number| touched.has(Register { file, number }))? + 1;
            let digits = width_of(registers);
            let columns = match style {
                RangeStyle::Count => 0,
                RangeStyle::Narrow => usize::from(registers) + 1,
                RangeStyle::Wide => (0..registers).map(|number| 1 + width_of(number)).sum(),
            };
            let width = (digits + columns + 3).max(title.len() + 4);
            Some(Group { file, title, registers, digits, width })
        });
        let mut ranges = Self { style, groups: groups.collect(), steps, blank: String::new() };
        ranges.blank = ranges.row(|_| String::new());
        ranges
    }

    fn row(&self, cell: impl Fn(&Group) -> String) -> String {
        let mut row = String::from("|");
        for group in &self.groups {
            let _ = write!(row, "{:^1$} |", cell(group), group.width - 1);
        }
        row
    }

    fn rule(&self, stroke: &str) -> String {
        self.groups.iter().fold("+".into(), |rule, group| rule + &stroke.repeat(group.width) + "+")
    }

    /// A count and a mark for each register.
    fn cell(&self, group: &Group, count: &str, mark: impl Fn(u8) -> String) -> String {
        let (digits, numbers) = (group.digits, 0..group.registers);
        let mut cell = format!(" {count:>digits$}");
        match self.style {
            RangeStyle::Count => {}
            RangeStyle::Narrow => cell.extend([" ".into()].into_iter().chain(numbers.map(mark))),
            RangeStyle::Wide => {
                numbers.for_each(|n| _ = write!(cell, " {:>1$}", mark(n), width_of(n)))
            }
        }
        cell + " "
    }

    pub fn header(&self) -> Vec<String> {
        let mut rows = vec![self.rule("-"), self.row(|group| group.title.into())];
        if self.style == RangeStyle::Narrow {
            for (unit, count) in [(100, ""), (10, ""), (1, "#")] {
                rows.push(self.row(|group| match group.registers > unit || unit == 1 {
                    true => self.cell(group, count, |number| (number / unit % 10).to_string()),
                    false => String::new(),
                }));
            }
        } else {
            rows.push(self.row(|group| self.cell(group, "#", |number| number.to_string())));
        }
        rows.push(self.rule("-"));
        rows
    }

    fn marks(&self, step: &Step) -> String {
        let occupied = step.live | step.reads | step.writes;
        self.row(|group| {
            let register = |number| Register { file: group.file, number };
            let count =
                (0..group.registers).filter(|&number| occupied.has(register(number))).count();
            let mark = |number| match [step.reads, step.writes, step.live]
                .map(|set| set.has(register(number)))
            {
                [true, true, _] => "x",
                [true, false, _] => "v",
                [false, true, _] => "^",
                [false, false, true] => ":",
                [false, false, false] => " ",
            };
            if count == 0 {
                String::new()
            } else {
                self.cell(group, &count.to_string(), |n| mark(n).into())
            }
        })
    }

    pub fn at_instruction(&self, index: usize) -> String {
        self.marks(&self.steps[index])
    }

    /// The row beside line `line` of those that head instruction `index`.
    pub fn at_label(&self, index: usize, place: &Place, line: usize) -> String {
        match self.steps.get(index) {
            None => self.rule("-"),
            Some(_) if !place.symbols.is_empty() && line == 0 && index > 0 => self.rule("."),
            Some(_) if !place.symbols.is_empty() => self.blank.clone(),
            Some(step) => self.marks(&Step::passing(step.live | step.reads | step.writes)),
        }
    }
}
