//! Finds the code that the kernels need, and who calls whom.
//!
//! Variables all stay, since the host may name any of them, and so do the functions that they point
//! to. A call through a pointer may reach any live function whose address is taken and whose
//! prototype has the same sizes. Only what is live must be defined.

use std::collections::BTreeSet;

use cubin::{Graph, format};
use rustc_hash::FxHashMap;
use sass::sm90::abi;

use crate::objects::{Id, Program, Role, is_common, is_shared};
use crate::resolve::Names;
use crate::{Error, Result};

/// The place of the shared memory that the system reserves, which the driver defines.
pub const RESERVED_SHARED_SYMBOL: &str = ".nv.reservedSmem.offset0";

pub struct Reach {
    pub is_live: Vec<bool>,
    /// The live ones, as numbers of routines. Later steps number kernels by their place here.
    pub kernels: Vec<usize>,
    /// The routines, then a node for each kind of pointer to one.
    pub calls: Graph,
    pub callers: Graph,
    /// The undefined symbols that are left to the driver.
    pub imports: BTreeSet<Id>,
}

/// Whether an undefined symbol stands for a number that the linker knows.
pub fn is_built_in(name: &str) -> bool {
    name == format::CONSTANT_SIZE_SYMBOL || name.starts_with("__UFT") || name.starts_with("__UDT")
}

struct Search<'p, 'a> {
    program: &'p Program<'a>,
    names: &'p Names,
    is_live: Vec<bool>,
    unvisited: Vec<usize>,
    /// Each with the first symbol of a live object that names it.
    undefined: FxHashMap<Id, Id>,
}

impl Search<'_, '_> {
    fn need(&mut self, id: Id) {
        let target = self.names.meanings[id];
        let symbol = self.program.symbol(target);
        match self.program.role(target) {
            Role::Code(routine) if !std::mem::replace(&mut self.is_live[routine], true) => {
                self.unvisited.push(routine);
            }
            Role::None if !is_common(symbol) && !is_shared(symbol) && !is_built_in(symbol.name) => {
                self.undefined.entry(target).or_insert(id);
            }
            _ => {}
        }
    }

    fn need_targets_in(&mut self, section: Id) {
        for relocation in self.program.relocations(section) {
            self.need(Id { index: relocation.symbol, ..section });
        }
    }
}

pub fn find(program: &Program, names: &Names, wanted: &[String]) -> Result<Reach> {
    let (is_live, unvisited) = (vec![false; program.routines.len()], Vec::new());
    let mut search = Search { program, names, is_live, unvisited, undefined: FxHashMap::default() };
    for routine in program.routines.iter().filter(|routine| routine.is_kernel) {
        let name = program.symbol(routine.symbol).name;
        if wanted.is_empty() || wanted.iter().any(|part| name.contains(part)) {
            search.need(routine.symbol);
        }
    }
    for (section, _) in program.sections().filter(|(_, role)| matches!(role, Role::Data(_))) {
        search.need_targets_in(section);
    }
    while let Some(routine) = search.unvisited.pop() {
        search.need_targets_in(program.routines[routine].code);
        program.routines[routine].calls.iter().for_each(|&callee| search.need(callee));
    }

    let Search { is_live, undefined, .. } = search;
    let imports = imports(program, names, undefined)?;
    let is_kernel = |&routine: &usize| is_live[routine] && program.routines[routine].is_kernel;
    let kernels = (0..is_live.len()).filter(is_kernel).collect();
    let calls = call_graph(program, names, &is_live);
    Ok(Reach { is_live, kernels, callers: calls.reversed(), calls, imports })
}

fn imports(program: &Program, names: &Names, undefined: FxHashMap<Id, Id>) -> Result<BTreeSet<Id>> {
    // ptxas states the registers of a call into the driver after a bar in the prototype.
    let marked = program.prototypes.iter().filter(|(_, prototype)| prototype.contains('|'));
    let marked = BTreeSet::from_iter(marked.map(|&(id, _)| names.meanings[id]));
    let is_drivers = |id: Id| {
        let name = program.symbol(id).name;
        marked.contains(&id) || abi::is_driver_function(name) || name == RESERVED_SHARED_SYMBOL
    };
    let missing = undefined.iter().filter(|(target, _)| !is_drivers(**target));
    let explain = |user: Id| {
        let is_runtime = program.symbol(user).name.starts_with("__cudaCDP");
        let advice = if is_runtime { "; it is in libcudadevrt.a" } else { "" };
        format!("Undefined reference to {}{advice}", program.describe(user))
    };
    let users = BTreeSet::from_iter(missing.map(|(_, &user)| user));
    Error::unless_empty(users.into_iter().map(explain).collect())?;
    Ok(undefined.into_keys().collect())
}

fn call_graph(program: &Program, names: &Names, is_live: &[bool]) -> Graph {
    let mut edges = vec![Vec::new(); is_live.len()];
    let mut kinds = FxHashMap::default();
    let mut kind_of = |prototype, edges: &mut Vec<Vec<usize>>| {
        *kinds.entry(cubin::prototype_sizes(prototype)).or_insert_with(|| {
            edges.push(Vec::new());
            edges.len() - 1
        })
    };
    let function = |id| match program.role(names.meanings[id]) {
        Role::Code(at) if is_live[at] && !program.routines[at].is_kernel => Some(at),
        _ => None,
    };
    for (at, routine) in program.routines.iter().enumerate().filter(|&(at, _)| is_live[at]) {
        edges[at].extend(routine.calls.iter().filter_map(|&callee| function(callee)));
        for prototype in &routine.indirect_calls {
            let kind = kind_of(prototype, &mut edges);
            edges[at].push(kind);
        }
    }
    for &(target, prototype) in &program.pointer_targets {
        let kind = kind_of(prototype, &mut edges);
        edges[kind].extend(function(target));
    }
    Graph(edges)
}

/// Finds the kernels that may run some routines, at the cost of their callers only.
pub struct Ascent<'r> {
    reach: &'r Reach,
    /// The last search that came by each node.
    seen: Vec<usize>,
    searches: usize,
}

impl<'r> Ascent<'r> {
    pub fn new(reach: &'r Reach) -> Self {
        Ascent { reach, seen: vec![0; reach.callers.0.len()], searches: 0 }
    }

    /// As places in [`Reach::kernels`].
    pub fn kernels(&mut self, routines: &[usize]) -> Vec<usize> {
        self.searches += 1;
        let (mut unvisited, mut kernels) = (routines.to_vec(), Vec::new());
        while let Some(node) = unvisited.pop() {
            if std::mem::replace(&mut self.seen[node], self.searches) == self.searches {
                continue;
            }
            match &self.reach.callers.0[node][..] {
                [] => kernels.extend(self.reach.kernels.binary_search(&node).ok()),
                callers => unvisited.extend(callers),
            }
        }
        kernels
    }
}
