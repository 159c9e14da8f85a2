//! The instructions of a section one by one, for a caller that lays them out itself.

use cubin::raw::{Cubin, Section};
use sass::RZ;
use sass::sm90::effects::{File, Register};

use crate::blocks::blocks;
use crate::code::{Code, WORD_BYTES};
use crate::labels::Labels;
use crate::{Error, liveness};

pub struct Row {
    /// Empty if it has none.
    pub label: String,
    pub text: String,
    /// The general registers that are in use there.
    pub live_registers: u32,
}

/// The rows of any section with code in one cubin.
pub struct Rows<'a> {
    cubin: &'a Cubin<'a>,
    labels: Labels<'a>,
}

impl<'a> Rows<'a> {
    pub fn new(cubin: &'a Cubin<'a>) -> Result<Self, Error> {
        Ok(Self { cubin, labels: Labels::new(cubin)? })
    }

    pub fn of_kernel(&self, section: &Section<'a>) -> Result<Vec<Row>, Error> {
        let code = Code::labelled(self.cubin, section, &self.labels)?;
        let steps =
            liveness::steps(self.labels.chip, section, &blocks(section, &self.labels), true);
        let row = |(index, step): (usize, &liveness::Step)| {
            let label =
                self.labels.name(section.index, WORD_BYTES * index as u64).filter(|_| index > 0);
            let (text, in_use) = (code.text(index), step.live | step.reads | step.writes);
            let live =
                (0..RZ).filter(|&number| in_use.has(Register { file: File::General, number }));
            Row {
                label: label.map(|name| name.to_string()).unwrap_or_default(),
                text: [text.guard, text.body.trim_end()].concat(),
                live_registers: live.count() as u32,
            }
        };
        Ok(steps.iter().enumerate().map(row).collect())
    }
}
