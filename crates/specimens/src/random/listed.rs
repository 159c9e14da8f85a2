//! Statements made from the list of supported forms, so that each meets other code.
//!
//! Sources are brought into the range that the form defines. PTX leaves the bits of a NaN open, so
//! one may reach only float variables; elsewhere it is replaced.

use std::sync::LazyLock;

use super::control::Region;
use super::expression::Class;
use super::memory::SLOT_BYTES;
use super::{Generator, INPUT_BYTES};
use crate::forms::kind::{Class as Values, Format, Kind};
use crate::forms::list::{Form, Memory, Place, all_forms};
use crate::forms::operands::constant;

/// The registers that the list's own text names.
pub const SCRATCH: &str =
    ".reg .b16 %half; .reg .b32 %word, %group; .reg .b64 %address; .reg .b128 %wide, %other;";
/// The most that a form reads or writes.
const CELL_BYTES: u32 = 16;

/// The supported forms whose result PTX defines exactly.
pub fn exact_forms() -> &'static [Form] {
    static FORMS: LazyLock<Vec<Form>> =
        LazyLock::new(|| all_forms().into_iter().filter(|form| !form.is_approximate()).collect());
    &FORMS
}

/// The class of register that holds the bits of a kind.
fn holder(kind: Kind) -> Class {
    match (kind.class, kind.register_bits()) {
        (Values::Predicate, _) => Class::Predicate,
        (_, 16) => Class::Half,
        (_, 32) => Class::Word,
        _ => Class::Double,
    }
}

fn float_class(kind: Kind) -> Option<Class> {
    match kind.class {
        Values::Float(Format::F32) => Some(Class::F32),
        Values::Float(Format::F64) => Some(Class::F64),
        _ => None,
    }
}

fn needs_all_threads(form: &Form) -> bool {
    form.has("sync") || form.has("aligned") || form.section == "Warps and barriers"
}

/// Whether the sign or the payload of a NaN among its sources can show.
fn exposes_nans(form: &Form) -> bool {
    form.memory.is_some() || form.opcode() == "copysign" || form.has("xorsign")
}

fn may_be_contracted(form: &Form) -> bool {
    form.opcode() == "mul" && !["rn", "rz", "rm", "rp"].into_iter().any(|mode| form.has(mode))
}

impl Generator {
    pub(super) fn listed_form(&mut self, region: &Region) {
        let (index, form) = self.draw_form(region);
        let sources: Vec<String> = (0..form.sources.len()).map(|i| self.source(form, i)).collect();
        let place = form.memory.as_ref().map(|memory| self.place_for(form, memory));
        let (space, address) = place.unwrap_or_default();
        let is_plain = !form.text.contains(';') && !needs_all_threads(form);
        let guard = if is_plain { self.guard() } else { String::new() };
        // A `.tf32` needs an untyped register.
        let may_stay_float = self.mix.floats && !may_be_contracted(form) && !form.has("tf32");
        let stays_float = may_stay_float && self.percent(60);
        let class =
            |&kind: &Kind| float_class(kind).filter(|_| stays_float).unwrap_or(holder(kind));
        let classes: Vec<Class> = form.results.iter().map(class).collect();
        let results: Vec<String> = classes.iter().map(|&class| self.temporary(class)).collect();
        for (&class, result) in classes.iter().zip(&results).filter(|_| !guard.is_empty()) {
            let old = self.leaf(class);
            self.line(format!("mov.{} {result}, {old};", class.ty()));
        }
        if form.text.contains("%group") {
            self.emit("and.b32 {1r}, %me, 3; shl.b32 %group, 0x11111111, {1r}");
        }
        for instruction in form.with_operands(&sources, &results, &address).split(';') {
            self.line(format!("{guard}{};", instruction.trim()));
        }
        self.replace_nans_in_memory(form, &space, &address);
        for ((&kind, class), result) in form.results.iter().zip(classes).zip(results) {
            if class == holder(kind) {
                self.replace_nans(kind, &result);
            }
            let variable = self.variable(class);
            self.line(format!("mov.{} {variable}, {result};", class.ty()));
            self.fold(class, &variable);
        }
        if region.is_outermost() && !self.scope.may_exit && guard.is_empty() {
            self.program.forms.push(index);
        }
    }

    fn draw_form(&mut self, region: &Region) -> (usize, &'static Form) {
        let has_all_threads = region.is_uniform && !self.scope.may_exit;
        loop {
            let index = self.below(exact_forms().len() as u32) as usize;
            let form = &exact_forms()[index];
            let needs_cell = matches!(form.memory, Some(Memory { place: Place::Cell { .. }, .. }));
            if (has_all_threads || !needs_all_threads(form))
                && (self.scope.has_private_memory || !needs_cell)
                && (self.sm >= 90 || form.is_legal_on(self.sm))
            {
                return (index, form);
            }
        }
    }

    /// One of the values that the form is tested with on its own.
    fn listed_constant(&mut self, kind: Kind) -> u64 {
        let value = constant(kind, 0, self.below(16) as usize, self.rng.u64(..));
        // The least integer over -1 is undefined.
        let is_minus_one = value.count_ones() == kind.bits();
        if kind.class == Values::Divisor && is_minus_one { value - 2 } else { value }
    }

    fn source(&mut self, form: &Form, index: usize) -> String {
        let (kind, depth) = (form.sources[index], self.below(2));
        let class = holder(kind);
        let (ty, letter, bits) = (class.ty(), class.letter(), class.bits());
        let template = match kind.class {
            Values::Predicate => return self.value(class, depth),
            _ if self.percent(25) => {
                let value = self.listed_constant(kind);
                match form.literal(index, value) {
                    Some(literal) => return literal,
                    None => format!("mov.{ty} {{=}}, {value:#x}"),
                }
            }
            Values::Float(_) | Values::Integer | Values::Shift if self.percent(85) => {
                let float = float_class(kind).filter(|_| self.mix.floats && !exposes_nans(form));
                return self.value(float.unwrap_or(class), depth);
            }
            Values::Divisor => format!(
                "and.{ty} {{1{letter}}}, {{{letter}}}, {{-3|253}}; max.u{bits} {{=}}, {{1{letter}}}, 1"
            ),
            Values::Few => format!("and.{ty} {{=}}, {{{letter}}}, {{1|3}}"),
            Values::Count | Values::Shift => "and.b32 {=}, {r}, {31|63|255}".to_owned(),
            Values::Lane | Values::Bit => "and.b32 {=}, {r}, 31".to_owned(),
            _ => {
                let [a, b] = [(); 2].map(|()| self.listed_constant(kind));
                format!("selp.{ty} {{=}}, {a:#x}, {b:#x}, {{p}}")
            }
        };
        let name = self.temporary(class);
        self.emit(&template.replace("{=}", &name));
        name
    }

    /// The state space of a cell, with its dot, and the address as the form takes it.
    fn place_for(&mut self, form: &Form, memory: &Memory) -> (String, String) {
        let (space, base, class, extent) = match memory.place {
            Place::Cell { space, is_generic: true } => {
                let pointer = self.generic_pointer(space);
                if form.text.contains('<') {
                    return (String::new(), pointer);
                }
                (String::new(), pointer, Class::Double, SLOT_BYTES)
            }
            Place::Cell { space, .. } => {
                let class = if space == "shared" { Class::Word } else { Class::Double };
                (format!(".{space}"), format!("%{space}"), class, SLOT_BYTES)
            }
            Place::Table => {
                let base = self.temporary(Class::Double);
                self.line(format!("mov.u64 {base}, table;"));
                (String::new(), base, Class::Double, 64)
            }
            Place::Input => (String::new(), "%out".to_owned(), Class::Double, INPUT_BYTES),
            _ => return (String::new(), "%out".to_owned()),
        };
        let address = self.address(&base, class, extent, CELL_BYTES);
        (space, address.trim_matches(['[', ']']).to_owned())
    }

    fn replace_nans_in_memory(&mut self, form: &Form, space: &str, address: &str) {
        let is_float = |kind: &&Kind| matches!(kind.class, Values::Float(_));
        let updates = form.sources.iter().filter(is_float);
        for (index, &kind) in (0..).zip(updates).filter(|_| form.section == "Atomics") {
            let (value, bits) = (self.temporary(holder(kind)), kind.bits());
            let address = format!("[{address}+{}]", index * bits / 8);
            self.line(format!("ld{space}.b{bits} {value}, {address};"));
            self.replace_nans(kind, &value);
            self.line(format!("st{space}.b{bits} {address}, {value};"));
        }
    }

    /// Sets all the bits of each lane of `name` that holds a NaN.
    fn replace_nans(&mut self, kind: Kind, name: &str) {
        let Values::Float(format) = kind.class else { return };
        let (bits, letter) = (kind.bits(), holder(kind).letter());
        let lane = u64::MAX >> (64 - kind.lane_bits);
        for shift in (0..kind.lanes).map(|index| index * kind.lane_bits) {
            let [magnitude, infinity, all] =
                [lane >> 1, format.infinity(), lane].map(|x| x << shift);
            self.emit(&format!(
                "and.b{bits} {{1{letter}}}, {name}, {magnitude:#x}; \
                 setp.gt.u{bits} {{2p}}, {{1{letter}}}, {infinity:#x}; \
                 @{{2p}} or.b{bits} {name}, {name}, {all:#x}"
            ));
        }
    }
}
