//! Loads, stores and atomics without races.
//!
//! Each thread owns a slot in global, shared and local memory. All threads read the input and a
//! constant table. Atomics on common cells commute, and what they return is used only in
//! sums that telescope.

use super::expression::Class;
use super::{Generator, INPUT_BYTES, THREADS};

pub(super) const SLOT_BYTES: u32 = 32;
const PRIVATE_SPACES: [&str; 3] = ["global", "shared", "local"];

impl Generator {
    /// The same for every seed, so that kernels can share a module.
    pub(super) fn declare_memory(&mut self) {
        let mut rng = fastrand::Rng::with_seed(0);
        let words: Vec<String> = (0..16).map(|_| format!("{:#x}", rng.u32(..))).collect();
        let slots = SLOT_BYTES * THREADS;
        for line in [
            format!(".const .align 16 .b32 table[16] = {{{}}};", words.join(", ")),
            format!(".global .align 16 .b8 global_slots[{slots}];"),
            format!(".shared .align 16 .b8 shared_slots[{slots}];"),
            format!(".shared .align 16 .b32 board[{THREADS}];"),
            format!(".shared .align 8 .b64 gates[{THREADS}];"),
        ] {
            self.removable(|g| g.line(line));
        }
    }

    pub(super) fn initialise_private_memory(&mut self) {
        let addresses = [
            format!(
                "mov.u64 {{1d}}, global_slots; mul.wide.u32 {{2d}}, %me, {SLOT_BYTES}; \
                 add.s64 %global, {{1d}}, {{2d}}"
            ),
            format!("mov.u32 {{1r}}, shared_slots; mad.lo.s32 %shared, %me, {SLOT_BYTES}, {{1r}}"),
            "mov.u64 %local, local_slot".to_owned(),
        ];
        self.removable(|g| g.line(format!(".local .align 16 .b8 local_slot[{SLOT_BYTES}];")));
        for (space, address) in PRIVATE_SPACES.iter().zip(addresses) {
            self.removable(|g| g.emit(&address));
            for offset in (0..SLOT_BYTES).step_by(16) {
                let store =
                    format!("st.{space}.v4.b32 [%{space}+{offset}], <{{r}}, {{r}}, %me, {{r}}>");
                self.removable(|g| g.emit(&store));
            }
        }
    }

    pub(super) fn fold_private_memory(&mut self) {
        for space in PRIVATE_SPACES {
            for offset in (0..SLOT_BYTES).step_by(8) {
                self.removable(|g| {
                    let value = g.temporary(Class::Double);
                    g.line(format!("ld.{space}.b64 {value}, [%{space}+{offset}];"));
                    g.fold(Class::Double, &value);
                });
            }
        }
    }

    /// An address of `size` aligned bytes among the `extent` that follow `base`.
    pub(super) fn address(&mut self, base: &str, class: Class, extent: u32, size: u32) -> String {
        if self.percent(50) {
            return format!("[{base}+{}]", size * self.below(extent / size));
        }
        let (sum, bits, steps) = (self.temporary(class), class.bits(), extent / 2 / size);
        // The offset is split so that the register alone may point outside the slot.
        let bias = self.pick(&[0, 0, 0, 16, -64, 0x7f_fff0, 0x100_0000, -0x80_0010]);
        let bias = if class == Class::Word { bias % 128 } else { bias };
        let scale = if class == Class::Word { "mul.lo.s32" } else { "mul.wide.$32" };
        let letter = class.letter();
        self.emit(&format!(
            "and.b32 {{1r}}, {{r}}, {}; {scale} {{2{letter}}}, {{1r}}, {size}; \
             add.s{bits} {{3{letter}}}, {base}, {{2{letter}}}; add.s{bits} {sum}, {{3{letter}}}, {bias}",
            steps - 1
        ));
        format!("[{sum}+{}]", (size * self.below(steps + 1)) as i32 - bias)
    }

    pub(super) fn generic_pointer(&mut self, space: &str) -> String {
        let name = self.temporary(Class::Double);
        match space {
            "shared" => {
                self.emit(&format!("cvt.u64.u32 {{1d}}, %shared; cvta.shared.u64 {name}, {{1d}}"))
            }
            _ => self.line(format!("cvta.{space}.u64 {name}, %{space};")),
        }
        name
    }

    /// The state space with its dot, the base register and its class, for one of the thread's slots.
    fn private_slot(&mut self, spaces: &[&str]) -> (String, String, Class) {
        let space = self.pick(spaces);
        if self.percent(75) {
            let class = if space == "shared" { Class::Word } else { Class::Double };
            return (format!(".{space}"), format!("%{space}"), class);
        }
        let mut pointer = self.generic_pointer(space);
        if self.percent(50) {
            let other = self.pick(spaces);
            let (other, either) = (self.generic_pointer(other), self.temporary(Class::Double));
            self.emit(&format!("selp.b64 {either}, {pointer}, {other}, {{p}}"));
            pointer = either;
        }
        (String::new(), pointer, Class::Double)
    }

    pub(super) fn access(&mut self) {
        let (space, base, class, extent, store) = match self.below(12) {
            0 if self.percent(50) => return self.common_atomic(),
            0 => return self.telescoping_atomic(),
            1 if self.scope.has_private_memory => return self.private_atomic(),
            4.. if self.scope.has_private_memory => {
                let (space, base, class) = self.private_slot(&PRIVATE_SPACES);
                let volatile = if space != ".local" && self.percent(8) { ".volatile" } else { "" };
                (format!("{volatile}{space}"), base, class, SLOT_BYTES, self.percent(50))
            }
            2 | 4 => {
                let base = self.temporary(Class::Double);
                self.line(format!("mov.u64 {base}, table;"));
                (".const".to_owned(), base, Class::Double, 64, false)
            }
            _ => {
                let space = self.pick(&[".global", ".global.nc"]).to_owned();
                (space, "%out".to_owned(), Class::Double, INPUT_BYTES, false)
            }
        };
        let bytes = self.pick(&[1, 2, 4, 4, 4, 8]);
        let lanes = self.pick(&[1, 1, 2, 4]).min(16 / bytes);
        let holders = [Class::Double, Class::Word, Class::Half];
        let holders = &holders[..holders.iter().filter(|c| c.bits() >= 8 * bytes).count()];
        let holder = if lanes == 1 { self.pick(holders) } else { holders[holders.len() - 1] };
        let ty = format!("{}{}", self.pick(&["u", "s"]), 8 * bytes);
        let address = self.address(&base, class, extent, bytes * lanes);
        let mut values: Vec<String> = Vec::new();
        for _ in 0..lanes {
            let mut value = if store { self.value(holder, 1) } else { self.variable(holder) };
            if !store && values.contains(&value) {
                value = self.temporary(holder);
                self.line(holder.set_to_constant(&value));
            }
            values.push(value);
        }
        let access = |vector: &str, address: &str, value: &str| match store {
            true => format!("st{space}{vector}.{ty} {address}, {value}"),
            false => format!("ld{space}{vector}.{ty} {value}, {address}"),
        };
        if lanes > 1 && self.percent(60) {
            let vector =
                access(&format!(".v{lanes}"), &address, &format!("<{}>", values.join(", ")));
            self.emit(&format!("{{?}}{vector}"));
        } else {
            // Neighbouring scalar accesses invite merging.
            for (lane, value) in (0..).zip(&values) {
                let address = address.replace(']', &format!("+{}]", lane * bytes));
                self.removable(|g| g.emit(&format!("{{?}}{}", access("", &address, value))));
            }
        }
        if !store && self.percent(60) {
            values.iter().for_each(|value| self.fold(holder, value));
        }
    }

    fn common_atomic(&mut self) {
        let (operation, offset, letter) = self.pick(&[
            ("add.u32", 0, 'r'),
            ("xor.b32", 4, 'r'),
            ("max.u32", 8, 'r'),
            ("min.s32", 12, 'r'),
            ("add.u64", 16, 'd'),
            ("max.s64", 24, 'd'),
        ]);
        let (cell, value) = (INPUT_BYTES + offset, letter.to_ascii_uppercase());
        let start = match self.percent(50) {
            true => format!("red.global.{operation}"),
            false => format!("atom.global.{operation} {{1{letter}}},"),
        };
        self.emit(&format!("{{?}}{start} [%out+{cell}], {{{value}}}"));
    }

    /// Sums the change that each update makes to the square of a cell, so order does not matter.
    fn telescoping_atomic(&mut self) {
        let (operation, offset) = self.pick(&[("add.u32", 32), ("add.u32", 36), ("xor.b32", 40)]);
        let (cell, total, guard) = (INPUT_BYTES + offset, INPUT_BYTES + 44, self.guard());
        let operand = self.pick(&["1", "{#r}", "%u0", "{r}"]);
        self.emit(&format!(
            "mov.b32 {{1r}}, {operand}; mov.b32 {{2r}}, 0; \
             {guard}atom.global.{operation} {{2r}}, [%out+{cell}], {{1r}}; \
             {operation} {{3r}}, {{2r}}, {{1r}}; mul.lo.s32 {{4r}}, {{2r}}, {{2r}}; \
             mul.lo.s32 {{5r}}, {{3r}}, {{3r}}; sub.s32 {{6r}}, {{5r}}, {{4r}}; \
             {guard}red.global.add.u32 [%out+{total}], {{6r}}"
        ));
    }

    /// Starts a pointer, and returns the template that reads through it and moves it, 11 times at
    /// most.
    pub(super) fn start_walk(&mut self) -> String {
        let (pointer, stride) = (self.temporary(Class::Double), self.pick(&[4, -4]));
        self.emit(&format!(
            "and.b32 {{1r}}, {{r}}, 3; mad.wide.u32 {{2d}}, {{1r}}, 4, %out; \
             add.s64 {pointer}, {{2d}}, 56"
        ));
        format!(
            "ld.global{{||.nc}}.u32 {{1r}}, [{pointer}+{{-2..2*4}}]; \
             add.s64 {pointer}, {pointer}, {stride}; ld.global.u32 {{2r}}, [{pointer}]; \
             mad.lo.u32 %hash, %hash, 33, {{1r}}; xor.b32 %hash, %hash, {{2r}}"
        )
    }

    fn private_atomic(&mut self) {
        let (space, base, class) = self.private_slot(&PRIVATE_SPACES[..2]);
        let (operation, holder, operands) = self.pick(&[
            ("{add.u|min.s|max.u|and.b|or.b|xor.b|exch.b|inc.u|dec.u}32", Class::Word, "{R}"),
            ("{add.u|min.s|max.u|and.b|xor.b|exch.b}64", Class::Double, "{D}"),
            ("cas.b32", Class::Word, "{R}, {R}"),
            ("cas.b64", Class::Double, "{D}, {D}"),
        ]);
        let address = self.address(&base, class, SLOT_BYTES, holder.bits() / 8);
        let old = self.variable(holder);
        self.emit(&format!("{{?}}atom{space}.{operation} {old}, {address}, {operands}"));
        self.fold(holder, &old);
    }
}
