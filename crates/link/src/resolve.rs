//! Gives each name one definition, and checks that all objects agree on what it is.
//!
//! A strong definition beats a common one, and that a weak one. Of weak functions, the one with the
//! fewest registers wins, so that it suits any kernel's cap; otherwise the first does.

use std::cmp::Reverse;

use cubin::format::{self, STO_CONSTANT, STO_GLOBAL, STO_SHARED};
use cubin::raw::Symbol;
use object::elf;
use rustc_hash::FxHashMap;

use crate::objects::{Id, Program, Role, Table, is_common, is_shared};
use crate::{Error, Options, Result};

pub struct Names {
    /// For each symbol, the one that defines it, or else the first that declares it.
    pub meanings: Table<Id>,
    /// The largest size and alignment that any object gives a common or dynamic shared variable.
    pub room: FxHashMap<Id, (u64, u64)>,
    /// In the order of the objects.
    pub prototypes: Vec<(Id, usize)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Strength {
    Undefined,
    Weak(Reverse<u32>),
    Common,
    Strong,
}

fn strength(program: &Program, id: Id) -> Strength {
    let symbol = program.symbol(id);
    match (program.role(id), symbol.binding) {
        _ if is_common(symbol) => Strength::Common,
        (Role::None, _) => Strength::Undefined,
        (Role::Code(at), elf::STB_WEAK) => Strength::Weak(Reverse(program.routines[at].registers)),
        (_, elf::STB_WEAK) => Strength::Weak(Reverse(0)),
        _ => Strength::Strong,
    }
}

fn nature(symbol: &Symbol) -> &'static str {
    match symbol.other & (STO_GLOBAL | STO_SHARED | STO_CONSTANT) {
        _ if symbol.is_kernel() => "a kernel",
        _ if symbol.is_function() => "a device function",
        STO_SHARED => "a shared variable",
        STO_CONSTANT => "a constant variable",
        _ => "a global variable",
    }
}

/// Also gives the warnings.
pub fn resolve(program: &Program, options: &Options) -> Result<(Names, Vec<String>)> {
    let public = || program.symbols().filter(|(_, symbol)| symbol.binding != elf::STB_LOCAL);
    let (mut winners, mut errors) = (FxHashMap::default(), Vec::new());
    for (id, symbol) in public() {
        let winner = winners.entry(symbol.name).or_insert(id);
        match (strength(program, *winner), strength(program, id)) {
            (Strength::Strong, Strength::Strong) if *winner != id => {
                let (second, first) = (program.describe(id), program.input(*winner).name);
                errors.push(format!("Multiple definition of {second}, first defined in '{first}'"));
            }
            (old, new) if new > old => *winner = id,
            _ => {}
        }
    }
    let (meanings, room) = (program.for_symbols(|id| id), FxHashMap::default());
    let mut names = Names { meanings, room, prototypes: Vec::new() };
    for (id, symbol) in public() {
        names.meanings[id] = winners[symbol.name];
        errors.extend(disagreement(program, id, names.meanings[id]));
    }
    for (id, symbol) in program.symbols() {
        if is_common(symbol) || is_shared(symbol) && symbol.section == 0 {
            let room = names.room.entry(names.meanings[id]).or_insert((0, 1));
            *room = (room.0.max(symbol.size), room.1.max(symbol.value));
        }
    }
    let mut warnings = names.compare_prototypes(program);
    if !options.tolerates_prototypes {
        errors.append(&mut warnings);
    }
    Error::unless_empty(errors).map(|()| (names, warnings))
}

fn disagreement(program: &Program, id: Id, winner: Id) -> Option<String> {
    let (this, that) = (program.symbol(id), program.symbol(winner));
    let other = program.input(winner).name;
    let (here, there) = (nature(this), nature(that));
    if here != there {
        let name = program.describe(id);
        return Some(format!(
            "Memory space doesn't match: {name} is {here}, but {there} in '{other}'"
        ));
    }
    let fits = match (is_common(this), is_common(that)) {
        _ if this.kind != format::STT_VARIABLE || that.section == 0 => true,
        // An array may be declared without its length.
        _ if this.section == 0 && this.size == 0 => true,
        (_, true) => true,
        (true, false) => this.size <= that.size,
        (false, false) => this.size == that.size,
    };
    (!fits).then(|| {
        let (name, here, there) = (program.describe(id), this.size, that.size);
        format!("Size doesn't match: {name} has {here} bytes, but {there} in '{other}'")
    })
}

impl Names {
    /// What `id` means, with an alias replaced by the function that it names.
    pub fn target(&self, program: &Program, id: Id) -> Id {
        let id = self.meanings[id];
        match program.role(id) {
            Role::Code(at) if program.symbol(id).value == 0 => program.routines[at].symbol,
            _ => id,
        }
    }

    fn compare_prototypes(&mut self, program: &Program) -> Vec<String> {
        // What follows the bar lists the registers of a call into the driver.
        let signature = |at: usize| program.prototypes[at].1.split('|').next().unwrap_or_default();
        let (mut firsts, mut mismatches) = (FxHashMap::default(), Vec::new());
        for (at, &(id, _)) in program.prototypes.iter().enumerate() {
            let first = *firsts.entry(self.meanings[id]).or_insert(at);
            if first == at {
                self.prototypes.push((self.meanings[id], at));
            } else if signature(first) != signature(at) {
                let (name, other) = (program.describe(id), program.prototypes[first].0);
                let [here, there] = [at, first].map(|it| spelled(signature(it)));
                let other = program.input(other).name;
                mismatches.push(format!(
                    "Prototype doesn't match: {name} is {here}, but {there} in '{other}'"
                ));
            }
        }
        mismatches
    }
}

/// Turns a prototype such as `#ilb12` into `b32(b64, b8[12])`.
fn spelled(prototype: &str) -> String {
    let letters = prototype.trim_start_matches('#').chars().filter(|it| !it.is_ascii_digit());
    let name = |(letter, bytes): (char, u64)| match letter {
        'v' => "void".to_owned(),
        'f' | 'd' => format!("f{}", bytes.saturating_mul(8)),
        'b' if bytes > 1 => format!("b8[{bytes}]"),
        _ => format!("b{}", bytes.saturating_mul(8)),
    };
    let mut types = letters.zip(cubin::prototype_sizes(prototype)).map(name);
    format!("{}({})", types.next().unwrap_or_default(), Vec::from_iter(types).join(", "))
}
