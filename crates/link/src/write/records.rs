//! The attributes: the objects' own, with new numbers for symbols and totals for kernels.

use std::collections::{BTreeMap, BTreeSet};

use cubin::format::{attribute, compat};
use cubin::raw::{Record, Value};
use cubin::{Features, Records};

use super::{MODULE_INFO, Writer};
use crate::objects::{Id, Role};
use crate::reach::Ascent;
use crate::totals::Total;

/// The stack size of a kernel that may recurse.
const UNBOUNDED: u32 = u32::MAX;

/// Of the records with one id, the one with the highest value, in the order of the first of each.
fn highest<'a>(records: impl Iterator<Item = Record<'a>>) -> Records {
    let mut kept = Vec::<Record>::new();
    for record in records {
        match kept.iter_mut().find(|other| other.id == record.id) {
            Some(other) if record.words() > other.words() => *other = record,
            Some(_) => {}
            None => kept.push(record),
        }
    }
    let mut out = Records::default();
    kept.into_iter().for_each(|record| out.push(record));
    out
}

impl Writer<'_, '_> {
    pub(super) fn compatibility(&self) -> Records {
        let program = self.program;
        let is_exact = program.arch.features == Features::Exact;
        let exact = Record { id: compat::ACCELERATED_TARGET, value: Value::Byte(is_exact.into()) };
        // What ptxas says of finishing one object for another GPU does not hold for the program.
        let others = program.compatibility.iter().filter(|it| it.id != compat::FAST_FINALIZATION);
        highest([exact].into_iter().chain(others.copied()))
    }

    pub(super) fn fill_records(&mut self, totals: &[Total]) {
        let program = self.program;
        let mut module = highest(program.records.iter().copied());
        for (at, externs) in self.live().zip(self.externs()) {
            let (routine, total) = (&program.routines[at], self.total_of(at, totals));
            let symbol = self.numbers[routine.symbol];
            module.words(attribute::FRAME_SIZE, &[symbol, routine.frame_bytes]);
            module.words(
                attribute::REGISTERS,
                &[symbol, total.map_or(routine.registers, |it| it.registers)],
            );
            if let Some(total) = total {
                module.words(
                    attribute::MIN_STACK_SIZE,
                    &[symbol, total.stack_bytes.unwrap_or(UNBOUNDED)],
                );
            }
            let mut records = self.records_of(at, total);
            records.list(attribute::EXTERNS, &Vec::from_iter(externs));
            self.section(self.routines[at].info).data = records.0.into();
        }
        self.section(MODULE_INFO).data = module.0.into();
    }

    fn records_of(&self, at: usize, total: Option<&Total>) -> Records {
        let unbounded = UNBOUNDED.to_le_bytes();
        let totals = total.into_iter().flat_map(|total| {
            [
                (attribute::BARRIERS, total.barriers > 0, Value::Byte(total.barriers as u8)),
                (attribute::MBARRIERS, total.mbarriers > 0, Value::Half(total.mbarriers as u16)),
                (
                    attribute::SPARSE_MMA_MASK,
                    total.sparse_products > 0,
                    Value::Half(total.sparse_products as u16),
                ),
                (attribute::RESERVED_SHARED_USED, total.uses_reserved_shared, Value::Flag),
                (attribute::CALL_STACK_SIZE, total.stack_bytes.is_none(), Value::Sized(&unbounded)),
            ]
        });
        let totals = Vec::from_iter(
            totals.filter_map(|(id, applies, value)| applies.then_some(Record { id, value })),
        );
        let mut out = Records::default();
        for &record in &self.program.routines[at].records {
            match (record.id, record.value) {
                (id, _) if id == attribute::EXTERNS || totals.iter().any(|it| it.id == id) => {}
                (attribute::PARAM_BANK, Value::Sized(&[_, _, _, _, a, b, c, d])) => {
                    let bank = self.section_symbols[self.routines[at].parameters as usize];
                    out.words(attribute::PARAM_BANK, &[bank, u32::from_le_bytes([a, b, c, d])]);
                }
                _ => out.push(record),
            }
        }
        totals.into_iter().for_each(|record| out.push(record));
        out
    }

    /// For each live routine, what the driver must load for it: its own functions, and the kernels
    /// that may be launched. A kernel lists those of its callees too.
    fn externs(&self) -> Vec<BTreeSet<u32>> {
        let program = self.program;
        let is_extern = |&id: &Id| match program.role(id) {
            Role::Code(routine) => program.routines[routine].is_kernel,
            _ => self.reach.imports.contains(&id) && program.symbol(id).is_function(),
        };
        let (mut all, mut users) = (BTreeMap::new(), BTreeMap::<u32, Vec<usize>>::new());
        for at in self.live() {
            let routine = &program.routines[at];
            let listed = routine.records.iter().filter(|record| record.id == attribute::EXTERNS);
            let symbols = program.input(routine.code).cubin.symbols.len();
            let listed = listed.flat_map(Record::words).filter(|&index| (index as usize) < symbols);
            let ids = listed
                .map(|index| Id { index, ..routine.code })
                .chain(routine.addresses.iter().copied());
            let externs = ids.map(|id| self.names.meanings[id]).filter(is_extern);
            let externs = BTreeSet::from_iter(externs.filter_map(|id| self.number(id)));
            externs.iter().for_each(|&number| users.entry(number).or_default().push(at));
            all.insert(at, externs);
        }
        let mut ascent = Ascent::new(self.reach);
        for (number, users) in users {
            for kernel in ascent.kernels(&users) {
                all.entry(self.reach.kernels[kernel]).or_default().insert(number);
            }
        }
        all.into_values().collect()
    }
}
