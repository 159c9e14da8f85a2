//! Who calls whom, and what a kernel therefore needs.
//!
//! A call through a pointer may reach any function whose address is taken and whose prototype has
//! the same sizes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::{CodeField, CodeRelocation, Graph, Module, Symbol, Uses};

/// The sizes of the result and the parameters in a prototype such as `#ilb16`.
pub fn prototype_sizes(prototype: &str) -> Vec<u64> {
    let letters = prototype.split('|').next().unwrap_or_default().trim_start_matches('#');
    let mut sizes = Vec::new();
    for (at, letter) in letters.char_indices().filter(|(_, letter)| !letter.is_ascii_digit()) {
        let digits = letters[at + letter.len_utf8()..].split(|c: char| !c.is_ascii_digit()).next();
        sizes.push(digits.and_then(|digits| digits.parse().ok()).unwrap_or(match letter {
            'b' => 1,
            'h' => 2,
            'i' | 'f' => 4,
            'l' | 'd' => 8,
            'x' => 16,
            _ => 0,
        }));
    }
    sizes
}

/// What the call graph knows of a kernel or a function.
struct Node<'a> {
    relocations: &'a [CodeRelocation],
    indirect_calls: &'a [String],
    registers: u32,
    barriers: u32,
    frame_bytes: u32,
}

impl Module {
    fn nodes(&self) -> Vec<Node<'_>> {
        macro_rules! node {
            ($routine:expr) => {
                Node {
                    relocations: &$routine.code_relocations,
                    indirect_calls: &$routine.indirect_calls,
                    registers: $routine.registers,
                    barriers: $routine.barriers,
                    frame_bytes: $routine.frame_bytes,
                }
            };
        }
        let kernels = self.kernels.iter().map(|kernel| node!(kernel));
        kernels.chain(self.functions.iter().map(|function| node!(function))).collect()
    }

    /// A symbol's place among the kernels, then the functions, then the externs.
    pub fn routine_index(&self, symbol: Symbol) -> Option<usize> {
        let (kernels, functions) = (self.kernels.len(), self.functions.len());
        match symbol {
            Symbol::Kernel(index) if index < kernels => Some(index),
            Symbol::Function(index) if index < functions => Some(kernels + index),
            Symbol::Extern(index) if index < self.externs.len() => {
                Some(kernels + functions + index)
            }
            _ => None,
        }
    }

    /// Nodes are numbered by [`Module::routine_index`]; one for each kind of prototype follows.
    pub(crate) fn call_graph(&self) -> Graph {
        let nodes = self.nodes();
        let mut edges = vec![Vec::new(); nodes.len() + self.externs.len()];
        let mut classes = BTreeMap::new();
        let mut class_of = |prototype: &str, edges: &mut Vec<Vec<usize>>| {
            *classes.entry(prototype_sizes(prototype)).or_insert_with(|| {
                edges.push(Vec::new());
                edges.len() - 1
            })
        };
        for (index, node) in nodes.iter().enumerate() {
            let calls = node.relocations.iter().filter(|r| r.field == CodeField::Call);
            edges[index].extend(calls.filter_map(|call| self.routine_index(call.target)));
            for prototype in node.indirect_calls {
                let class = class_of(prototype, &mut edges);
                edges[index].push(class);
            }
        }
        for (symbol, prototype) in &self.pointer_targets {
            let class = class_of(prototype, &mut edges);
            edges[class].extend(self.routine_index(*symbol));
        }
        Graph(edges)
    }

    /// Gives each kernel the registers, barriers and stack of all that it may call. A recursion
    /// counts once: the context's stack limit has to cover its depth.
    pub fn total_resources(&mut self) {
        let (graph, nodes) = (self.call_graph(), self.nodes());
        let callers = graph.reversed();
        let most = |amount: fn(&Node) -> u32| {
            let mut seeds: Vec<_> = nodes.iter().map(amount).enumerate().collect();
            seeds.sort_by_key(|&(_, amount)| Reverse(amount));
            callers.spread(seeds)
        };
        let (registers, barriers) = (most(|node| node.registers), most(|node| node.barriers));
        let order = graph.postorder(0..self.kernels.len());
        let mut stacks = vec![0u32; graph.0.len()];
        for &node in &order {
            let deepest = graph.0[node].iter().map(|&callee| stacks[callee]).max().unwrap_or(0);
            stacks[node] = deepest.saturating_add(nodes.get(node).map_or(0, |n| n.frame_bytes));
        }
        // That left out the edges which close cycles, and a kernel may enter a cycle anywhere.
        let mut deepest_first: Vec<_> = order.iter().map(|&node| (node, stacks[node])).collect();
        deepest_first.retain(|&(node, _)| node >= self.kernels.len());
        deepest_first.sort_by_key(|&(_, bytes)| Reverse(bytes));
        let beneath = callers.spread(deepest_first);
        let uses = self.functions.iter().fold(Uses::default(), |all, function| all | function.uses);
        for (index, kernel) in self.kernels.iter_mut().enumerate() {
            if !graph.0[index].is_empty() {
                kernel.uses = kernel.uses | uses;
            }
            kernel.registers = registers[index].unwrap_or(0);
            kernel.barriers = barriers[index].unwrap_or(0);
            kernel.stack_bytes = kernel.frame_bytes.saturating_add(beneath[index].unwrap_or(0));
        }
    }

    /// For each kernel the externs that it may reach, and for each function those that it calls.
    /// In an object, each has only those that it names.
    pub(crate) fn externs_used(&self) -> Vec<Vec<usize>> {
        let first = self.kernels.len() + self.functions.len();
        let mut used = vec![Vec::new(); first];
        if self.externs.is_empty() {
            return used;
        }
        if self.object.is_some() {
            for (used, node) in used.iter_mut().zip(self.nodes()) {
                let named = node.relocations.iter().filter_map(|r| self.routine_index(r.target));
                used.extend(BTreeSet::from_iter(named.filter_map(|at| at.checked_sub(first))));
            }
            return used;
        }
        let callers = self.call_graph().reversed();
        for index in 0..self.externs.len() {
            let reached = callers.spread([(first + index, ())]);
            let kernels = (0..self.kernels.len()).filter(|&kernel| reached[kernel].is_some());
            let direct = callers.0[first + index].iter().copied().filter(|&node| node < first);
            kernels.chain(direct).for_each(|node| used[node].push(index));
        }
        used.iter_mut().for_each(Vec::dedup);
        used
    }
}
